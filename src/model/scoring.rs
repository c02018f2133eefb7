//! The options of predicting and of scoring.

use clap::Args;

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
    /// Whether predictions come with a baseline and an effect for each term, which add up to them on the fitted scale.
    #[arg(skip)]
    pub explain: bool,
    /// Whether a file of predicted labels has each class's score too.
    #[arg(skip)]
    pub scores: bool,
    /// Set by the quality gate. The model then takes these columns as missing, and any that a file lacks.
    #[arg(skip)]
    pub(crate) goes_without: Option<Vec<String>>,
    /// Set by the quality gate. Scoring a classifier then finds the AUC of each class too.
    #[arg(skip)]
    pub(crate) ranks: bool,
    /// How files are read.
    #[command(flatten)]
    pub reading: Reading,
    /// Threads, memory and progress.
    #[command(flatten)]
    pub resources: Resources,
}
