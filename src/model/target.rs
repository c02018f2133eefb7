//! The fit of one target.

use std::ops::Deref;
use std::sync::Arc;

use indexmap::IndexMap;

use super::intervals::Intervals;
use crate::solve::{Inference, PathPoint};

/// The fit of one target, to all the rows or to a group of them. The fields of its [`Details`] read as its own.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Target {
    /// The ridge penalty. Under `by-term` it is the first of `lambdas`.
    pub lambda: f64,
    /// The L1 penalty.
    pub l1: f64,
    /// The intercept.
    pub intercept: f64,
    /// One for each of the fit's features, in the data's own units.
    pub coefficients: Vec<f64>,
    /// Under Huber's loss, the size of a residual up to which it is squared.
    pub threshold: Option<f64>,
    /// The weighted error on the training rows. Under another loss than the squared one, this and the other RMSEs of a fit are
    /// roots of the mean deviance.
    pub rmse: f64,
    /// An estimate of the RMSE on new rows, by [`estimated_by`](Self::estimated_by).
    pub held_out_rmse: Option<f64>,
    /// The mean contribution of each term of levels, of cells or of a vector. Version 1 has none.
    pub(crate) mean_effects: Box<[f64]>,
    /// Groups without standard errors share these, so that a million of them stay small.
    pub(crate) details: Arc<Details>,
}

/// What describes the fit of a target. That of a group has its posterior and its standard errors, and the `name`,
/// `selected_by` and `baseline_rmse` of the pooled fit. Its other fields are empty.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Details {
    /// The target's name.
    pub name: String,
    /// Under `by-term`, the penalty of the plain numbers, as `(numbers)`, and that of each other term.
    pub lambdas: IndexMap<String, f64>,
    /// By REML, the variance of each random effect, and as `(residual)` that of the noise in a row of weight 1.
    pub variances: IndexMap<String, f64>,
    /// `fixed`, or the method that chose the penalty.
    pub selected_by: String,
    /// R² on the training rows. A constant target has none.
    pub r2: Option<f64>,
    /// The degrees of freedom, the intercept's included. Gradient descent does not find them.
    pub effective_df: Option<f64>,
    /// The penalties that were tried, with their scores.
    pub path: Vec<PathPoint>,
    /// The RMSE over all the training rows of the mean alone, or of zero if there is no intercept.
    pub baseline_rmse: f64,
    /// Gradient descent's bound on the objective's relative distance from the optimum.
    pub objective_gap: Option<f64>,
    /// Under `evidence`, the prior's precision α.
    pub prior_precision: Option<f64>,
    /// Under `evidence`, the noise's precision β.
    pub noise_precision: Option<f64>,
    /// Each coefficient's standard error, if the fit has any. It is NaN for an absorbed level, and for a coefficient that
    /// the data do not determine.
    pub std_errors: Option<Vec<f64>>,
    /// The intercept's standard error. There is none beside absorbed fixed effects.
    pub intercept_std_error: Option<f64>,
    /// How those were found, unless they are the posterior's.
    pub inference: Option<Inference>,
    /// With a posterior, the noise variance of a row of mean weight.
    pub noise_variance: Option<f64>,
    pub(crate) intervals: Option<Intervals>,
    pub(crate) insight: Insight,
    /// Under `auto`, the rows on which `held_out_rmse` was measured.
    pub(crate) measured_on: Option<String>,
}

/// A standard error that is lacking equals another such, although it is NaN.
impl PartialEq for Details {
    fn eq(&self, other: &Self) -> bool {
        fn parts(details: &Details) -> impl PartialEq {
            let Details {
                name,
                lambdas,
                variances,
                selected_by,
                r2,
                effective_df,
                path,
                baseline_rmse,
                objective_gap,
                prior_precision,
                noise_precision,
                std_errors,
                intercept_std_error,
                inference,
                noise_variance,
                intervals,
                insight,
                measured_on,
            } = details;
            let std_errors = std_errors.as_deref().map(known_errors);
            (
                (name, lambdas, variances, selected_by, r2, effective_df, path, baseline_rmse, objective_gap, insight),
                (
                    prior_precision,
                    noise_precision,
                    std_errors,
                    intercept_std_error,
                    inference,
                    noise_variance,
                    intervals,
                    measured_on,
                ),
            )
        }
        parts(self) == parts(other)
    }
}

/// Standard errors, with nothing in place of NaN.
fn known_errors(errors: &[f64]) -> Vec<Option<f64>> {
    errors.iter().map(|&error| known_error(error)).collect()
}

pub(super) fn known_error(error: f64) -> Option<f64> {
    if error.is_nan() { None } else { Some(error) }
}

impl Deref for Target {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.details
    }
}

impl Target {
    /// How `held_out_rmse` was found: on rows that were held out by `cv`, `loo`, `holdout` or `forward`, or else from the
    /// training error by `gcv`. Under `--formula auto` it is measured on rows that had no part in choosing the terms: the
    /// latest (`later-rows`), or some at random (`set-aside`).
    pub fn estimated_by(&self) -> &str {
        if let Some(rows) = &self.measured_on {
            return rows;
        }
        match self.selected_by.as_str() {
            method @ ("cv" | "loo" | "holdout" | "forward") => method,
            _ => "gcv",
        }
    }

    /// With a posterior, the covariance of the coefficients, unless levels were eliminated. Each call works it out.
    pub fn covariance(&self) -> Option<Vec<Vec<f64>>> {
        self.intervals.as_ref()?.covariance()
    }

    /// The error to expect on new rows. It is that of training if there is no estimate.
    pub(crate) fn expected_rmse(&self) -> f64 {
        self.held_out_rmse.unwrap_or(self.rmse)
    }

    /// The same for the model with no features.
    pub(crate) fn expected_baseline_rmse(&self) -> f64 {
        self.insight.held_out_baseline.unwrap_or(self.baseline_rmse)
    }

    pub(super) fn is_finite(&self) -> bool {
        let scalars = [self.intercept, self.rmse, self.lambda, self.baseline_rmse, self.insight.mean];
        let has_overflown = self.std_errors.iter().flatten().chain(&self.intercept_std_error).any(|x| x.is_infinite());
        !has_overflown && self.coefficients.iter().chain(&scalars).all(|x| x.is_finite())
    }

    /// About the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        const BLOCKS_BYTES: usize = 60;
        let of_posterior = self.intervals.as_ref().map_or(0, |intervals| size_of::<Details>() + intervals.bytes());
        let of_errors = if self.inference.is_some() { Details::bytes_with_errors(self.coefficients.len()) } else { 0 };
        size_of::<Self>() + BLOCKS_BYTES + size_of_val(&self.coefficients[..]) + of_posterior + of_errors
    }
}

impl Details {
    /// About the memory of those of a group, with so many standard errors.
    pub(super) fn bytes_with_errors(features: usize) -> usize {
        /// The blocks of its names, and of its counts of clusters.
        const BLOCKS_BYTES: usize = 400;
        size_of::<Self>() + BLOCKS_BYTES + size_of::<f64>() * features
    }

    /// What the groups share with the pooled fit that has these details.
    pub(crate) fn for_groups(&self) -> Arc<Self> {
        let (name, selected_by) = (self.name.clone(), self.selected_by.clone());
        Arc::new(Self { name, selected_by, baseline_rmse: self.baseline_rmse, ..Self::default() })
    }
}

/// A column or a feature, with the standard deviation of its contribution to the prediction.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Influence {
    /// Its name.
    pub name: String,
    /// That standard deviation, in the target's units.
    pub spread: f64,
}

impl Influence {
    /// What matters most to some classes together: the root mean square of each spread. There are as many as the longest
    /// of `lists` has.
    pub(crate) fn over_all<'a>(lists: impl Iterator<Item = &'a [Self]> + Clone) -> Vec<Self> {
        let classes = lists.clone().count() as f64;
        let mut squares = IndexMap::<&String, f64>::new();
        for influence in lists.clone().flatten() {
            *squares.entry(&influence.name).or_default() += influence.spread.powi(2) / classes;
        }
        squares.sort_by(|_, a, _, b| b.total_cmp(a));
        squares.truncate(lists.map(<[Self]>::len).max().unwrap_or(0));
        squares.into_iter().map(|(name, square)| Self { name: name.clone(), spread: square.sqrt() }).collect()
    }
}

/// What the report draws.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Insight {
    /// The mean linear predictor.
    pub mean: f64,
    /// Under another loss than the squared one, or with an offset: the intercept of the model that has no other fitted term.
    pub baseline: Option<f64>,
    /// The error of that model, or of the mean alone, measured or estimated as `held_out_rmse` was.
    pub held_out_baseline: Option<f64>,
    pub columns: Vec<Influence>,
    pub features: Vec<Leading>,
    pub lambdas: Vec<f64>,
    /// GCV along the path, where lambda was not searched for.
    pub gcv: Vec<PathPoint>,
    pub backtest: Vec<BacktestPeriod>,
}

impl Insight {
    /// The intercept of the model with no features.
    pub fn baseline_intercept(&self) -> f64 {
        self.baseline.unwrap_or(self.mean)
    }
}

/// One target's error in one period, under a fit to all the rows before that. It is on the scale that was fitted.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct BacktestPeriod {
    /// When the period starts, in ISO 8601 and UTC.
    pub start: String,
    /// The target's name.
    pub target: String,
    /// The rows of the period.
    pub rows: u64,
    /// The error on them.
    pub rmse: f64,
    /// That of the mean of the earlier rows.
    pub baseline_rmse: f64,
    /// Under `--posterior`, the share of them inside the 90% intervals that the earlier rows gave.
    pub coverage: Option<f64>,
}

/// The probability of the intervals of a backtest.
pub(crate) const BACKTEST_LEVEL: f64 = 0.9;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Leading {
    pub feature: usize,
    /// The feature's own standard deviation.
    pub spread: f64,
    /// Its coefficient at each of the insight's lambdas.
    pub path: Vec<f64>,
}
