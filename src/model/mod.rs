//! The fitted model: its file, and what is done with it.

mod bins;
mod build;
mod evaluate;
mod file;
mod predict;
mod predictor;

use clap::Args;
use serde::{Deserialize, Serialize};

pub use bins::{Bins, CELLS};
pub use build::Solved;
pub use evaluate::{Evaluation, Scores};
pub use predict::{Predicted, Predictions, quantile};
pub use predictor::ColumnGaps;

use crate::settings::{Missing, Reading, Resources, Solver};
use crate::solve::PathPoint;
use crate::source::meaning::Conventions;
use crate::tally::Skipped;
use crate::terms::{Role, SkippedColumn};

/// A fitted model. Its JSON file has these fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Model {
    format: String,
    version: u32,
    /// The rows that it was fitted to.
    pub rows: u64,
    /// The solver that fitted it.
    pub solver: Solver,
    /// The features' names.
    pub features: Vec<String>,
    /// One fit for each target.
    pub targets: Vec<Target>,
    pub(crate) columns: Vec<ModelColumn>,
    pub(crate) degree: u32,
    pub(crate) interactions: bool,
    /// The training mean of each feature that is neither a level nor part of a vector.
    pub(crate) fills: Vec<f64>,
    pub(crate) has_intercept: bool,
    pub(crate) standardized: bool,
    pub(crate) weight: Option<String>,
    pub(crate) time_column: Option<String>,
    #[serde(default, skip_serializing_if = "Conventions::is_empty")]
    pub(crate) reading: Conventions,
    pub(crate) training: Training,
    /// Whether `demo` wrote it, and so may replace it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) demo: bool,
}

impl Model {
    /// The columns that it predicts from.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// The name of the output column that holds a target's predictions.
    pub(crate) fn prediction_name(&self, target: &Target) -> String {
        if self.targets.len() == 1 { "prediction".to_owned() } else { format!("prediction_{}", target.name) }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ModelColumn {
    pub name: String,
    pub role: Role,
    /// The training rows in which it had no value.
    pub missing: u64,
    /// A missing value's level has the empty name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<String>,
}

/// What the report tells of the rows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Training {
    pub rows_skipped: Skipped,
    pub columns_skipped: Vec<SkippedColumn>,
    pub rank: Option<usize>,
    /// Some of the eigenvalues, each with its place counted from 1.
    pub spectrum: Vec<(usize, f64)>,
}

/// The fit of one target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// The target's name.
    pub name: String,
    /// The ridge penalty.
    pub lambda: f64,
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
    /// With a posterior, the coefficients' covariance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub covariance: Option<Vec<Vec<f64>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) intervals: Option<Intervals>,
    pub(crate) insight: Insight,
}

impl Target {
    /// How `held_out_rmse` was found: on rows that were held out by `cv`, `loo` or `holdout`, or else from the
    /// training error by `gcv`.
    pub fn estimated_by(&self) -> &str {
        match self.selected_by.as_str() {
            method @ ("cv" | "loo" | "holdout") => method,
            _ => "gcv",
        }
    }
}

/// A prediction's variance is the noise's, plus `centre_variance`, plus ‖`factor`(φ − `centres`)‖², plus
/// `unit_variance`/λ for each unseen level.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intervals {
    pub freedom: f64,
    pub centre_variance: f64,
    /// Version 1 has none, and so counts nothing for an unseen level.
    #[serde(default)]
    pub unit_variance: f64,
    pub centres: Vec<f64>,
    pub factor: Vec<Vec<f64>>,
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

/// What the report draws.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Insight {
    /// The mean prediction.
    pub mean: f64,
    pub columns: Vec<Influence>,
    pub features: Vec<Leading>,
    pub lambdas: Vec<f64>,
    /// GCV along the path, where lambda was not searched for.
    pub gcv: Vec<PathPoint>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Leading {
    pub feature: usize,
    /// The feature's own standard deviation.
    pub spread: f64,
    /// Its coefficient at each of the insight's lambdas.
    pub path: Vec<f64>,
}

/// The options of predicting and of scoring.
#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct Scoring {
    /// What to do about a missing value (default: mean, but a column with no value at all is an error)
    #[arg(long, value_name = "HOW")]
    pub missing: Option<Missing>,
    /// The rows to score, by their time. Predicting takes every row.
    #[arg(skip)]
    pub window: crate::settings::Window,
    /// How files are read.
    #[command(flatten)]
    pub reading: Reading,
    /// Threads, memory and progress.
    #[command(flatten)]
    pub resources: Resources,
}
