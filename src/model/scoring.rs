//! The options of predicting and of scoring.

use clap::Args;

use super::Response;
use crate::settings::{Missing, Reading, Resources, Window};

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
    pub window: Window,
    /// Whether predictions come with a baseline and an effect for each term, which add up to them on the scale of the link or the transform.
    #[arg(skip)]
    pub explain: bool,
    /// Whether those effects are of the columns, each with all its terms.
    #[arg(skip)]
    pub explain_by_column: bool,
    /// Whether a file of predicted labels has each class's score too.
    #[arg(skip)]
    pub scores: bool,
    /// The probability of prediction intervals, such as 0.95. Predictions then have bounds, and an evaluation their coverage.
    #[arg(skip)]
    pub interval: Option<f64>,
    /// The columns by whose values an evaluation also gives the errors, as names or `*` patterns.
    #[arg(skip)]
    pub by: Vec<String>,
    /// Set by the quality gate.
    #[arg(skip)]
    pub(crate) trial: Option<Trial>,
    /// How files are read.
    #[command(flatten)]
    pub reading: Reading,
    /// Threads, memory and progress.
    #[command(flatten)]
    pub resources: Resources,
}

/// How the quality gate scores a model. The model goes without any column that a file lacks, and each class gets its AUC.
#[derive(Debug, Clone)]
pub(crate) struct Trial {
    /// The response whose loss is taken, and under Huber's the threshold, in place of the model's own.
    pub judged_as: Response,
    pub threshold: Option<f64>,
    /// The column of weights, in place of the model's own.
    pub weight: Option<String>,
    /// More columns to take as missing.
    pub unreadable: Vec<String>,
    /// The name and the higher value of each target of numbers that has just two values. These get an AUC too.
    pub binary: Vec<(String, f64)>,
}
