//! Exact ridge regression on data too big for memory.
//!
//! Rows are accumulated once into ΦᵀΦ and Φᵀy, and every answer comes from those: the coefficients,
//! the whole path of lambda, cross-validation, the posterior and the lasso. Very wide data goes to
//! the dual, or to gradient descent that proves its answer.
//!
//! ```
//! use ndarray::array;
//! use ridge_stream::{Input, Lambda, Options, fit};
//!
//! let x = array![[1.0], [2.0], [3.0], [4.0], [5.0]];
//! let y = array![3.0, 5.0, 7.0, 9.0, 11.0];
//! let mut options = Options::default();
//! options.penalty.lambda = Some(Lambda::Fixed(5.0));
//!
//! // Or `Input::paths(["events/*.parquet"])`, `Input::batches(..)`, `Input::stream(..)`.
//! let model = fit(&Input::arrays(x.view(), y.view())?, &options)?.model;
//! assert!((model.targets[0].coefficients[0] - 1.0).abs() < 1e-12);
//!
//! let predictions = model.predict(&Input::matrix(array![[6.0]].view()))?;
//! assert!((predictions[[0, 0]] - 10.0).abs() < 1e-12);
//! # Ok::<(), ridge_stream::Error>(())
//! ```
//!
//! [`fit`] returns a model, [`retrain`] also gates and publishes it, and [`scan`] stops at the
//! moments, which merge across machines. A [`Monitor`] hears of progress and can cancel a run.

#![warn(missing_docs)]

mod auto;
pub mod cli;
mod export;
mod fit;
mod format;
#[doc(hidden)]
pub mod kernel;
mod model;
mod moments;
mod output;
mod pass;
mod retrain;
mod runtime;
mod scan;
mod settings;
mod solve;
mod source;
mod state;
mod tally;
mod terms;
mod tile;

pub use export::{Dialect, Format, SqlOptions};
pub use fit::{
    Accuracies, Elimination, Filled, Fit, Lacking, Movement, Outcome, Preview, PreviewColumn, RefusedGroup, Summary,
    TargetSummary, Validation, fit, preview, scan,
};
pub use model::{
    BacktestPeriod, ClassCounts, ColumnGaps, Confusion, Contents, Details, Evaluation, Group, GroupError, GroupErrors,
    GroupSummary, Influence, Model, Predicted, Predictions, Scores, Scoring, Shift, ShiftKind, Target,
};
pub use retrain::retrain;
pub use runtime::allocator::HugePages;
pub use runtime::error::{Error, ErrorKind, Place, Result};
pub use runtime::monitor::{Event, Monitor};
pub use runtime::time::DateOrder;
pub use scan::{Request, Scan};
pub use settings::{
    Arithmetic, Bounds, Columns, Decimal, Folding, Hashed, L1, Lambda, Method, Missing, Options, Penalty,
    PenaltyFactor, Reading, Rename, Resources, Retraining, Solver, Solving, TextEncoding, Transform, Window,
};
pub use solve::{LevelMethod, PathPoint};
#[cfg(fuzzing)]
pub use source::check_verbatim_page;
pub use source::{Input, Number, PassedOver, SparseView};
pub use tally::Skipped;
pub use terms::SkippedColumn;
