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
//! The `examples` folder has a program for each of these.

#![warn(missing_docs)]

mod auto;
pub mod cli;
mod export;
mod fit;
mod format;
#[doc(hidden)]
pub mod kernel;
mod measure;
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
mod tape;
mod terms;
mod tile;

pub use fit::{Cluster, Fit, fit, fit_on, preview, scan};
pub use model::{Model, Scoring};
pub use retrain::{publish, retrain};
pub use runtime::allocator::HugePages;
pub use runtime::error::{Error, ErrorKind, Result};
pub use runtime::monitor::{Event, Monitor};
pub use scan::{Partial, Request, Scan};
pub use settings::{Lambda, Options};
pub use source::Input;
#[cfg(fuzzing)]
pub use source::check_verbatim_page;

/// The parts of [`Options`], their values, and how messages name them.
pub mod options {
    pub use crate::cli::phrases::{Mention, Phrase, Setting};
    pub use crate::runtime::time::DateOrder;
    pub use crate::settings::{
        Arithmetic, Bounds, Columns, Decimal, Folding, Hashed, L1, Loss, Method, Missing, Penalty, PenaltyFactor,
        Reading, Rename, Resources, Retraining, Solver, Solving, TextEncoding, Window, parse,
    };
}

/// What an [`Input`] holds, and what was left out of it.
pub mod input {
    pub use crate::runtime::error::Place;
    #[doc(hidden)]
    pub use crate::source::SparseView;
    pub use crate::source::{Number, PassedOver};
    pub use crate::tally::Skipped;
    pub use crate::terms::SkippedColumn;
}

/// What a [`Model`] holds.
pub mod fitted {
    pub use crate::model::{BacktestPeriod, Coefficient, Contents, Details, Group, Provenance, Target};
    pub use crate::settings::{StdErrors, Transform};
    pub use crate::solve::{Inference, PathPoint};
}

/// What a run reports: the summary of a [`Fit`], and the result of [`preview`].
pub mod summary {
    pub use crate::fit::{
        Accuracies, Convergence, Deviances, Elimination, Filled, IntervalMethod, IntervalSummary, Lacking,
        LossMeasures, Movement, Outcome, Preview, PreviewColumn, RefusedGroup, Summary, TargetSummary, Validation,
    };
    pub use crate::model::{
        ClassCounts, GroupError, GroupErrors, GroupScores, GroupSummary, Influence, Shift, ShiftKind,
    };
    pub use crate::solve::LevelMethod;
}

/// What predicting, evaluating and partial dependence return.
pub mod scoring {
    pub use crate::model::{BandKind, Basis, Curve, Dependence, Points};
    pub use crate::model::{ColumnGaps, Confusion, Coverage, Evaluation, LossScores, Predicted, Predictions, Scores};
    pub use crate::tally::CalibrationRow;
}

/// The other forms in which a [`Model`] can be written.
pub mod exports {
    pub use crate::export::{Dialect, Format, SqlOptions};
}
