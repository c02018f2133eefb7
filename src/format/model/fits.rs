//! The fits in a model's file. The pooled one is at the top. A group has fewer keys, as there may be a million of them.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::packed::Packed;
use super::posterior::{Listed, StoredIntervals, listed_or_packed, rows_of};
use crate::format::terms::require;
use crate::model::{BacktestPeriod, Details, Group, Influence, Insight, Leading, Target};
use crate::runtime::error::Result;
use crate::solve::{Inference, PathPoint};

/// Standard errors, of which one that is lacking is NaN here and `null` in JSON.
#[derive(Serialize)]
#[serde(transparent)]
struct StoredErrors<'a>(Cow<'a, [f64]>);

impl<'de> Deserialize<'de> for StoredErrors<'_> {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let errors = Vec::<Option<f64>>::deserialize(from)?;
        Ok(Self(errors.into_iter().map(|error| error.unwrap_or(f64::NAN)).collect()))
    }
}

impl<'a> StoredErrors<'a> {
    fn of(target: &'a Target) -> Option<Self> {
        target.std_errors.as_ref().map(|errors| Self(errors.into()))
    }

    fn restored(self) -> Vec<f64> {
        self.0.into_owned()
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredTarget<'a> {
    name: String,
    lambda: f64,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    lambdas: IndexMap<String, f64>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    variances: IndexMap<String, f64>,
    l1: f64,
    selected_by: String,
    intercept: f64,
    coefficients: Cow<'a, [f64]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    threshold: Option<f64>,
    rmse: f64,
    r2: Option<f64>,
    effective_df: Option<f64>,
    path: Vec<PathPoint>,
    held_out_rmse: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimated_by: Option<String>,
    baseline_rmse: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    objective_gap: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prior_precision: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    noise_precision: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    std_errors: Option<StoredErrors<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inference: Option<Inference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    intercept_std_error: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    noise_variance: Option<f64>,
    /// It is for other programs. It follows from the factor, and so is never read.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    covariance: Option<Vec<Vec<f64>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intervals: Option<StoredIntervals<'a>>,
    insight: StoredInsight,
}

#[derive(Serialize, Deserialize)]
struct StoredInsight {
    mean: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    held_out_baseline: Option<f64>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    mean_effects: Box<[f64]>,
    columns: Vec<Influence>,
    features: Vec<Leading>,
    lambdas: Vec<f64>,
    gcv: Vec<PathPoint>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    backtest: Vec<BacktestPeriod>,
}

impl<'a> StoredTarget<'a> {
    /// `is_listed` says whether its matrices are written as plain lists.
    pub fn of(target: &'a Target, is_listed: bool) -> Self {
        let (insight, intervals) = (&target.insight, target.intervals.as_ref());
        let has_covariance = is_listed && intervals.is_some_and(|intervals| !intervals.is_shared());
        Self {
            name: target.name.clone(),
            lambda: target.lambda,
            lambdas: target.lambdas.clone(),
            variances: target.variances.clone(),
            l1: target.l1,
            selected_by: target.selected_by.clone(),
            intercept: target.intercept,
            coefficients: Cow::Borrowed(&target.coefficients),
            threshold: target.threshold,
            rmse: target.rmse,
            r2: target.r2,
            effective_df: target.effective_df,
            path: target.path.clone(),
            held_out_rmse: target.held_out_rmse,
            estimated_by: target.measured_on.clone(),
            baseline_rmse: target.baseline_rmse,
            objective_gap: target.objective_gap,
            prior_precision: target.prior_precision,
            noise_precision: target.noise_precision,
            std_errors: StoredErrors::of(target),
            inference: target.inference.clone(),
            intercept_std_error: target.intercept_std_error,
            noise_variance: target.noise_variance,
            covariance: if has_covariance { target.covariance() } else { None },
            intervals: intervals.map(|intervals| StoredIntervals::of(intervals, is_listed)),
            insight: StoredInsight {
                mean: insight.mean,
                baseline: insight.baseline,
                held_out_baseline: insight.held_out_baseline,
                mean_effects: target.mean_effects.clone(),
                columns: insight.columns.clone(),
                features: insight.features.clone(),
                lambdas: insight.lambdas.clone(),
                gcv: insight.gcv.clone(),
                backtest: insight.backtest.clone(),
            },
        }
    }

    pub fn restored(self, shared_factor: &Arc<Vec<Vec<f64>>>) -> Result<Target> {
        let StoredInsight {
            mean,
            baseline,
            held_out_baseline,
            mean_effects,
            columns,
            features,
            lambdas,
            gcv,
            backtest,
        } = self.insight;
        let details = Details {
            name: self.name,
            lambdas: self.lambdas,
            variances: self.variances,
            selected_by: self.selected_by,
            measured_on: self.estimated_by,
            r2: self.r2,
            effective_df: self.effective_df,
            path: self.path,
            baseline_rmse: self.baseline_rmse,
            objective_gap: self.objective_gap,
            prior_precision: self.prior_precision,
            noise_precision: self.noise_precision,
            std_errors: self.std_errors.map(StoredErrors::restored),
            inference: self.inference,
            intercept_std_error: self.intercept_std_error,
            noise_variance: self.noise_variance,
            intervals: self.intervals.map(|intervals| intervals.restored(shared_factor)).transpose()?,
            insight: Insight { mean, baseline, held_out_baseline, columns, features, lambdas, gcv, backtest },
        };
        let Self { lambda, l1, intercept, coefficients, threshold, rmse, held_out_rmse, .. } = self;
        let (coefficients, details) = (coefficients.into(), details.into());
        Ok(Target { lambda, l1, intercept, coefficients, threshold, rmse, held_out_rmse, mean_effects, details })
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredGroup<'a> {
    values: Cow<'a, [String]>,
    rows: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    features: Option<Cow<'a, [u32]>>,
    fills: Box<[f64]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    crossed_fills: Box<[f64]>,
    targets: Box<[StoredGroupTarget<'a>]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    packed_shared_factor: Option<Box<Packed>>,
}

#[derive(Serialize, Deserialize)]
struct StoredGroupTarget<'a> {
    lambda: f64,
    /// Unless it is that of the pooled fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    l1: Option<f64>,
    intercept: f64,
    coefficients: Box<[f64]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    threshold: Option<f64>,
    rmse: f64,
    held_out_rmse: Option<f64>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    mean_effects: Box<[f64]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    std_errors: Option<StoredErrors<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inference: Option<Box<Inference>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    intercept_std_error: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    noise_variance: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    intervals: Option<Box<StoredIntervals<'a>>>,
}

impl<'a> StoredGroup<'a> {
    pub fn of(group: &'a Group, pooled: &Group) -> Self {
        let target = |(target, pooled): (&'a Target, &Target)| StoredGroupTarget {
            lambda: target.lambda,
            l1: (target.l1 != pooled.l1).then_some(target.l1),
            intercept: target.intercept,
            coefficients: target.coefficients[..].into(),
            threshold: target.threshold,
            rmse: target.rmse,
            held_out_rmse: target.held_out_rmse,
            mean_effects: target.mean_effects.clone(),
            std_errors: StoredErrors::of(target),
            inference: target.inference.clone().map(Box::new),
            intercept_std_error: target.intercept_std_error,
            noise_variance: target.noise_variance,
            intervals: target.intervals.as_ref().map(|intervals| StoredIntervals::of(intervals, false).into()),
        };
        Self {
            values: Cow::Borrowed(&group.values),
            rows: group.rows,
            features: group.features.as_ref().map(Cow::from),
            fills: group.fills.clone(),
            crossed_fills: group.crossed_fills.clone(),
            targets: group.targets.iter().zip(&pooled.targets).map(target).collect(),
            packed_shared_factor: listed_or_packed(group.shared_factor(), false).1.map(Box::new),
        }
    }

    /// See [`StoredIntervals::unpacked_bytes`].
    pub fn unpacked_bytes(&self) -> usize {
        let of_targets =
            self.targets.iter().flat_map(|target| &target.intervals).map(|intervals| intervals.unpacked_bytes());
        of_targets.chain(self.packed_shared_factor.as_deref().map(Packed::unpacked_bytes)).sum()
    }

    /// `shared` has, for each target of the pooled fit, its L1 penalty and the details that the groups share.
    pub fn restored(self, shared: &[(f64, Arc<Details>)]) -> Result<Group> {
        require(self.targets.len() == shared.len())?;
        let shared_factor = Arc::new(rows_of(Listed::default(), self.packed_shared_factor.map(|packed| *packed))?);
        let mut targets = Vec::with_capacity(shared.len());
        for (stored, (pooled_l1, shared)) in self.targets.into_iter().zip(shared) {
            let details = match stored.intervals {
                None if stored.std_errors.is_none() => shared.clone(),
                intervals => Arc::new(Details {
                    std_errors: stored.std_errors.map(StoredErrors::restored),
                    inference: stored.inference.map(|inference| *inference),
                    intercept_std_error: stored.intercept_std_error,
                    noise_variance: stored.noise_variance,
                    intervals: intervals.map(|intervals| intervals.restored(&shared_factor)).transpose()?,
                    ..Details::clone(shared)
                }),
            };
            let StoredGroupTarget {
                lambda,
                l1,
                intercept,
                coefficients,
                threshold,
                rmse,
                held_out_rmse,
                mean_effects,
                ..
            } = stored;
            let (l1, coefficients) = (l1.unwrap_or(*pooled_l1), coefficients.into());
            targets.push(Target {
                lambda,
                l1,
                intercept,
                coefficients,
                threshold,
                rmse,
                held_out_rmse,
                mean_effects,
                details,
            });
        }
        let Self { values, rows, features, fills, crossed_fills, .. } = self;
        Ok(Group {
            values: values.into(),
            rows,
            features: features.map(Cow::into_owned),
            fills,
            crossed_fills,
            targets,
        })
    }
}
