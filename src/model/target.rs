//! The fit of one target. The fields are the keys of the model's file, so none is renamed, and a new one is optional.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::solve::PathPoint;
use crate::solve::variance::{Covariance, ManyLevels};

/// The fit of one target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// The target's name.
    pub name: String,
    /// The ridge penalty. Under `by-term` it is the first of `lambdas`.
    pub lambda: f64,
    /// Under `by-term`, the penalty of the plain numbers, as `(numbers)`, and that of each other term.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub lambdas: IndexMap<String, f64>,
    /// The L1 penalty.
    pub l1: f64,
    /// `fixed`, or the method that chose the penalty.
    pub selected_by: String,
    /// The intercept.
    pub intercept: f64,
    /// One for each feature, in the data's own units.
    pub coefficients: Vec<f64>,
    /// The weighted error on the training rows.
    pub rmse: f64,
    /// R² on the training rows. A constant target has none.
    pub r2: Option<f64>,
    /// The degrees of freedom, the intercept's included. Gradient descent does not find them.
    pub effective_df: Option<f64>,
    /// The penalties that were tried, with their scores.
    pub path: Vec<PathPoint>,
    /// An estimate of the RMSE on new rows, by [`estimated_by`](Self::estimated_by).
    pub held_out_rmse: Option<f64>,
    /// The training RMSE of the mean alone, or of zero if there is no intercept.
    pub baseline_rmse: f64,
    /// Gradient descent's bound on the objective's relative distance from the optimum.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objective_gap: Option<f64>,
    /// Under `evidence`, the prior's precision α.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prior_precision: Option<f64>,
    /// Under `evidence`, the noise's precision β.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub noise_precision: Option<f64>,
    /// With a posterior, each coefficient's standard error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub std_errors: Option<Vec<f64>>,
    /// With a posterior, the intercept's standard error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intercept_std_error: Option<f64>,
    /// With a posterior, the noise variance of a row of mean weight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub noise_variance: Option<f64>,
    /// With a posterior, the coefficients' covariance, unless levels were eliminated, or many targets share one factor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub covariance: Option<Vec<Vec<f64>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) intervals: Option<Intervals>,
    pub(crate) insight: Insight,
}

impl Target {
    /// How `held_out_rmse` was found: on rows that were held out by `cv`, `loo`, `holdout` or `forward`, or else from the
    /// training error by `gcv`.
    pub fn estimated_by(&self) -> &str {
        match self.selected_by.as_str() {
            method @ ("cv" | "loo" | "holdout" | "forward") => method,
            _ => "gcv",
        }
    }
}

/// A prediction's variance is the noise's, plus `centre_variance`, plus that of the [`Covariance`], plus
/// `unit_variance` over the penalty for each unseen level.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intervals {
    pub freedom: f64,
    pub centre_variance: f64,
    /// Version 1 has none, and so counts nothing for an unseen level.
    #[serde(default)]
    pub unit_variance: f64,
    pub centres: Vec<f64>,
    pub factor: Vec<Vec<f64>>,
    /// If there is no factor, what each row of the model's shared one is multiplied by to give it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub row_scales: Vec<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offsets: Vec<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub levels: Option<ManyLevels>,
    /// The penalty on each of the model's groups of terms, unless all have lambda.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub penalties: Vec<f64>,
}

impl Intervals {
    /// Its factor, given the model's shared one.
    pub fn factor(&self, shared: &[Vec<f64>]) -> Cow<'_, [Vec<f64>]> {
        if self.row_scales.is_empty() {
            return Cow::Borrowed(&self.factor);
        }
        let scaled = |(row, scale): (&Vec<f64>, &f64)| row.iter().map(|entry| entry * scale).collect();
        shared.iter().zip(&self.row_scales).map(scaled).collect()
    }

    pub fn covariance<'a>(&'a self, factor: &'a [Vec<f64>]) -> Covariance<'a> {
        let Self { offsets, centres, levels, unit_variance, .. } = self;
        Covariance { factor, offsets, centres, levels: levels.as_ref(), unit_variance: *unit_variance }
    }

    /// The numbers that it holds.
    pub fn numbers(&self) -> usize {
        let of_levels = self.levels.as_ref().map_or(0, |levels| levels.covariance.bytes() / size_of::<f64>());
        (self.factor.len() + 3) * self.centres.len() + of_levels
    }
}

/// A column or a feature, with the standard deviation of its contribution to the prediction.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
        for own in lists.clone().flatten() {
            *squares.entry(&own.name).or_default() += own.spread.powi(2) / classes;
        }
        squares.sort_by(|_, a, _, b| b.total_cmp(a));
        squares.truncate(lists.map(<[Self]>::len).max().unwrap_or(0));
        squares.into_iter().map(|(name, square)| Self { name: name.clone(), spread: square.sqrt() }).collect()
    }
}

/// What the report draws.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Insight {
    /// The mean prediction.
    pub mean: f64,
    /// The mean contribution of each term of levels, of cells or of a vector. Version 1 has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mean_effects: Vec<f64>,
    pub columns: Vec<Influence>,
    pub features: Vec<Leading>,
    pub lambdas: Vec<f64>,
    /// GCV along the path, where lambda was not searched for.
    pub gcv: Vec<PathPoint>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backtest: Vec<BacktestPeriod>,
}

/// One target's error in one period, under a fit to all the rows before that. It is on the scale that was fitted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Leading {
    pub feature: usize,
    /// The feature's own standard deviation.
    pub spread: f64,
    /// Its coefficient at each of the insight's lambdas.
    pub path: Vec<f64>,
}
