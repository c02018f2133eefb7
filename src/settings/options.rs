//! Every option, grouped by purpose. The command's flags and its help come from these definitions.
//!
//! The structs are `non_exhaustive`, so that options can be added: start from `default()`, and set fields.

use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use serde::{Serialize, Serializer};

use super::by_column::{Bounds, PenaltyFactor, Rename};
use super::loss::Loss;
use super::parse::{delimiter, size};
use crate::runtime::monitor::Monitor;
use crate::runtime::time::{self, DateOrder};
use crate::runtime::workers::Workers;

/// All that a fit can be told. The default is what `ridge-stream --input FILE` does.
#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct Options {
    /// Which columns are used, and how.
    #[command(flatten)]
    pub columns: Columns,
    /// The objective, and how its lambda is chosen.
    #[command(flatten)]
    pub penalty: Penalty,
    /// Folds for cross-validation, and precision.
    #[command(flatten)]
    pub folding: Folding,
    /// The solver and when it stops.
    #[command(flatten)]
    pub solving: Solving,
    /// Which rows count, by their time.
    #[command(flatten)]
    pub window: Window,
    /// The cache and the quality gate.
    #[command(flatten)]
    pub retraining: Retraining,
    /// How files are read.
    #[command(flatten)]
    pub reading: Reading,
    /// Threads, memory and progress.
    #[command(flatten)]
    pub resources: Resources,
}

/// Which columns are used, and how.
#[derive(Debug, Clone, Default, PartialEq, Args, Serialize)]
#[command(next_help_heading = "Columns", about = None, long_about = None)]
#[non_exhaustive]
pub struct Columns {
    /// The columns to predict (default: the one named y, target or label)
    #[arg(long, short, value_name = "COLS")]
    pub target: Vec<String>,
    /// Take the target's values as class labels, though they are numbers or booleans
    #[arg(long)]
    pub classes: bool,
    /// Fit one model for each value of these columns, and a pooled one for any other rows
    #[arg(long, value_name = "COLS")]
    pub by: Vec<String>,
    /// The terms, such as 'log(y) ~ . + s(x) + a:b', or auto to have curves and crosses chosen
    #[arg(long, value_name = "TEXT|auto", allow_hyphen_values = true)]
    pub formula: Option<String>,
    /// Take all that defines this model, but for lambda and the window of time
    #[arg(long, value_name = "MODEL")]
    #[serde(skip)]
    pub like: Option<PathBuf>,
    /// The columns to predict from, as names or * patterns (default: all other usable ones)
    #[arg(long, value_name = "COLS")]
    pub features: Vec<String>,
    /// Columns to leave out, as names or * patterns
    #[arg(long, value_name = "COLS")]
    pub exclude: Vec<String>,
    /// A column of row weights; a row of weight 0 is as if absent
    #[arg(long, value_name = "COL")]
    pub weight: Option<String>,
    /// A column that is added to the linear predictor as it is, such as the logarithm of an exposure
    #[arg(long, value_name = "COL")]
    pub offset: Option<String>,
    /// Columns whose numbers are codes: one indicator for each value
    #[arg(long, value_name = "COLS")]
    pub categorical: Vec<String>,
    /// Hash a column's levels into this many buckets
    #[arg(long, value_name = "COL=BUCKETS")]
    pub hash: Vec<Hashed>,
    /// The most levels that a column may have (default: as many as --memory holds)
    #[arg(long, value_name = "N")]
    #[serde(skip)]
    pub max_levels: Option<usize>,
    /// What to do about a missing feature value (default: mean)
    #[arg(long, value_name = "HOW")]
    pub missing: Option<Missing>,
    /// Add the powers 2 to D of each numeric column
    #[arg(long, value_name = "D")]
    pub degree: Option<u32>,
    /// Add the product of each pair of numeric columns
    #[arg(long)]
    pub interactions: bool,
    /// The zone of the features' times, such as Europe/Paris (default: the one that they are stored with)
    #[arg(long, value_name = "ZONE", value_parser = time::zone_name, allow_hyphen_values = true)]
    pub time_zone: Option<String>,
}

/// The objective, and how its lambda is chosen.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Loss and penalty", about = None, long_about = None)]
#[non_exhaustive]
pub struct Penalty {
    /// squared, logistic, poisson, gamma, tweedie:P, quantile:Q or huber (default: squared)
    #[arg(long, value_name = "NAME")]
    pub loss: Option<Loss>,
    /// A number, or how to choose it: auto, gcv, cv, loo, evidence, by-term, forward or holdout (default: auto)
    #[arg(long, short, value_name = "VALUE|METHOD", allow_hyphen_values = true)]
    pub lambda: Option<Lambda>,
    /// The lambdas to choose among (default: the whole range that the data makes meaningful)
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', allow_hyphen_values = true)]
    pub lambda_grid: Option<Vec<f64>>,
    /// Pick the lambda with these degrees of freedom, the intercept not counted
    #[arg(long, value_name = "D", allow_hyphen_values = true)]
    pub df: Option<f64>,
    /// Pick the least lambda that keeps the scaled coefficients' norm within R
    #[arg(long, value_name = "R", allow_hyphen_values = true)]
    pub max_norm: Option<f64>,
    /// An L1 penalty: alone the lasso, with a numeric --lambda the elastic net
    #[arg(long, value_name = "VALUE|cv", allow_hyphen_values = true)]
    pub l1: Option<L1>,
    /// Multiply these columns' lambda by F; 0 leaves them unpenalised
    #[arg(long, value_name = "COLS=F")]
    pub penalty_factor: Vec<PenaltyFactor>,
    /// Keep these columns' coefficients between LO and HI; either may be empty
    #[arg(long, value_name = "COLS=LO:HI")]
    pub bounds: Vec<Bounds>,
    /// Fit through the origin
    #[arg(long)]
    pub no_intercept: bool,
    /// Penalise coefficients in the data's own units
    #[arg(long)]
    pub no_standardize: bool,
    /// Count a row of weight w as w rows in GCV, the evidence and the posterior
    #[arg(long)]
    pub frequency_weights: bool,
    /// Store standard errors and the covariance, which prediction intervals need
    #[arg(long)]
    pub posterior: bool,
    /// Standard errors that allow for unequal variances (HC1); they take one more pass
    #[arg(long)]
    pub robust: bool,
    /// Standard errors clustered by one column or two; they take one more pass
    #[arg(long, value_name = "COLS")]
    pub cluster: Vec<String>,
}

/// Folds for cross-validation, and precision.
#[derive(Debug, Clone, Default, PartialEq, Args, Serialize)]
#[command(next_help_heading = "Folds and precision", about = None, long_about = None)]
#[non_exhaustive]
pub struct Folding {
    /// The folds of cross-validation (default: 5)
    #[arg(long, value_name = "K")]
    pub folds: Option<u16>,
    /// Keep rows with one value of this column in one fold
    #[arg(long, value_name = "COL")]
    pub fold_column: Option<String>,
    /// Seeds the folds, the holdout, the mini-batches and the sample for a formula (default: 0)
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Sum and solve in double-double from the start
    #[arg(long)]
    pub precise: bool,
}

/// The solver and when it stops.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Solver", about = None, long_about = None)]
#[non_exhaustive]
pub struct Solving {
    /// The solver (default: auto)
    #[arg(long, value_name = "NAME")]
    pub solver: Option<Solver>,
    /// single multiplies wide rows in float32, which is quicker, unless rounding would show (default: double)
    #[arg(long, value_name = "NAME")]
    pub precision: Option<Arithmetic>,
    /// A fit that iterates stops this near the optimum, relatively (default: 1e-6; under --loss, 0.002 standard errors)
    #[arg(long, value_name = "GAP", allow_hyphen_values = true)]
    pub tolerance: Option<f64>,
    /// Such a fit gives up after this many passes (default: 1000)
    #[arg(long, value_name = "N")]
    pub max_passes: Option<usize>,
    /// Under --by, a group with fewer rows than this gets the pooled model (default: 10)
    #[arg(long, value_name = "N")]
    pub min_group_rows: Option<u64>,
    /// Where encoded rows go when they outgrow --memory (default: the system's temp folder)
    #[arg(long, value_name = "DIR")]
    pub temp_dir: Option<PathBuf>,
}

/// Which rows count, by their time. Times are seconds since 1970.
#[derive(Debug, Clone, Default, Args, Serialize)]
#[command(next_help_heading = "Time", about = None, long_about = None)]
#[non_exhaustive]
pub struct Window {
    /// The column that holds each row's time; it is not a feature
    #[arg(long, value_name = "COL")]
    pub time_column: Option<String>,
    /// Use rows from this date or time on, UTC unless it names an offset
    #[arg(long, value_name = "DATE", value_parser = time::instant)]
    pub since: Option<f64>,
    /// Use rows before this date or time
    #[arg(long, value_name = "DATE", value_parser = time::instant)]
    pub until: Option<f64>,
    /// Halve a row's weight for each such span before the newest row, such as 30d or 12h
    #[arg(long, value_name = "SPAN", value_parser = time::span)]
    pub half_life: Option<f64>,
    /// Score each period of this length, such as 1w or 1mo, by a fit to all the rows before it
    #[arg(long, value_name = "SPAN", value_parser = time::period_span)]
    pub backtest: Option<f64>,
}

/// The cache and the quality gate.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Retraining", about = None, long_about = None)]
#[non_exhaustive]
pub struct Retraining {
    /// Keep each file's moments here, so that later runs read only what changed
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// Rows on which the new model must not be worse than the one that it replaces
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub validate: Vec<String>,
    /// How much worse its RMSE, accuracy or AUC there may be, as a fraction (default: 0.05)
    #[arg(long, value_name = "FRACTION", allow_hyphen_values = true)]
    pub max_regression: Option<f64>,
    /// Publish even if the gate refuses the model, and count from its score from now on
    #[arg(long)]
    pub force: bool,
}

/// How files are read.
#[derive(Debug, Clone, Default, PartialEq, Args, Serialize)]
#[command(next_help_heading = "Reading", about = None, long_about = None)]
#[non_exhaustive]
pub struct Reading {
    /// A .npy file of targets for a .npy input
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_presence")]
    pub target_file: Option<PathBuf>,
    /// The CSV field separator: one character, or "tab" (default: detected)
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// The CSV decimal mark (default: detected)
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<Decimal>,
    /// Which comes first in a date such as 03/04/2024 (default: detected)
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// The text encoding of CSV files, such as windows-1252 or shift_jis (default: UTF-8, or what a BOM says)
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<TextEncoding>,
    /// More words or numbers that stand for a missing value, in any format
    #[arg(long, value_name = "WORDS", value_delimiter = ',', allow_hyphen_values = true)]
    pub na_values: Vec<String>,
    /// Read the column OLD as NEW, in every file that has it
    #[arg(long, value_name = "OLD=NEW")]
    #[serde(skip)]
    pub rename: Vec<Rename>,
    /// Let credentials for S3, Google Cloud or Azure come from the instance metadata service
    #[arg(long)]
    #[serde(skip)]
    pub instance_credentials: bool,
}

/// Threads, memory and progress.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Resources", about = None, long_about = None)]
#[non_exhaustive]
pub struct Resources {
    /// Worker threads; the result does not depend on them (default: the cores allowed)
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// The memory budget, such as 512M or 4G (default: half of what the machine allows)
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<usize>,
    /// Hears of progress, and can cancel the run.
    #[arg(skip)]
    pub monitor: Monitor,
}

impl Resources {
    pub(crate) fn start_workers(&self) -> crate::runtime::error::Result<Workers> {
        Workers::new(self.threads, self.memory, self.monitor.clone())
    }
}

/// What to do about a missing feature value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Missing {
    /// Fill in the feature's training mean
    #[default]
    Mean,
    /// Skip the row
    Drop,
    /// Stop the run
    Error,
}

/// The precision in which the closed form multiplies the rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Arithmetic {
    /// Products in float32, and sums in float64.
    Single,
    /// Both in float64.
    Double,
}

/// The mark between a number's whole part and its fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Decimal {
    /// 1,234.5
    #[value(alias = ".")]
    Point,
    /// 1.234,5
    #[value(alias = ",")]
    Comma,
}

/// A text encoding. It is parsed from any of its labels in the WHATWG Encoding Standard.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TextEncoding(pub(crate) &'static encoding_rs::Encoding);

impl FromStr for TextEncoding {
    type Err = &'static str;
    fn from_str(label: &str) -> Result<Self, Self::Err> {
        let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        encoding.map(Self).ok_or("give a name such as windows-1252, latin1, utf-16le, shift_jis or gbk")
    }
}

/// The way to the optimum. All minimise the same objective.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Solver {
    /// Pick by shape and memory budget
    #[default]
    Auto,
    /// Exact, in one pass; memory grows as numeric features squared, and with the pairs of levels
    ClosedForm,
    /// Exact; memory grows as rows squared
    Dual,
    /// Mini-batch gradient descent to a proved bound; memory grows as features
    Gradient,
}

/// A way to choose lambda from the data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Method {
    /// The solver's own choice: `Evidence` for the closed form, `Loo` for the dual, `Holdout` for gradient descent.
    Auto,
    /// Generalised cross-validation.
    Gcv,
    /// K-fold cross-validation.
    Cv,
    /// Exact leave-one-out error.
    Loo,
    /// The marginal likelihood (empirical Bayes).
    Evidence,
    /// The error on a seeded tenth of the rows.
    Holdout,
    /// The marginal likelihood, with a lambda for each categorical column, list, curve and cross, and one for the plain
    /// numbers.
    #[value(alias = "by_term")]
    ByTerm,
    /// The error of the backtest, over all its periods.
    Forward,
}

/// The ridge penalty.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Lambda {
    /// This value, which is scikit-learn's `Ridge(alpha)`.
    Fixed(f64),
    /// The best value by this method.
    By(Method),
}

/// The L1 penalty.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum L1 {
    /// This value.
    Fixed(f64),
    /// The best value by K-fold cross-validation.
    Cv,
}

/// A column whose levels are hashed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hashed {
    /// The column's name.
    pub column: String,
    /// The number of buckets.
    pub buckets: u32,
}

/// A choice's name as it is typed.
pub(crate) fn spelled(choice: impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

impl FromStr for Lambda {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Ok(value) = text.parse() {
            return Ok(Self::Fixed(value));
        }
        let method = Method::from_str(text, true);
        method
            .map(Self::By)
            .map_err(|_| "give a number, or one of auto, gcv, cv, loo, evidence, by-term, forward and holdout")
    }
}

impl FromStr for L1 {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("cv") {
            return Ok(Self::Cv);
        }
        text.parse().map(Self::Fixed).map_err(|_| "give a number, or cv")
    }
}

impl FromStr for Hashed {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "give a column and a count, such as user=1000";
        let (column, buckets) = text.rsplit_once('=').ok_or(FORM)?;
        Ok(Self { column: column.to_owned(), buckets: buckets.parse().map_err(|_| FORM)? })
    }
}

impl Serialize for Hashed {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{}={}", self.column, self.buckets))
    }
}

impl Serialize for TextEncoding {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.0.name())
    }
}

/// Stored files hold no paths, so they say only whether one was given.
fn as_presence<S: Serializer>(path: &Option<PathBuf>, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bool(path.is_some())
}
