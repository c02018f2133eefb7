//! The fitted model, and predicting and scoring with it. Its file is in `format/`.

mod bins;
mod build;
mod evaluate;
mod fitted;
mod predict;
mod predictor;
mod scoring;
mod target;

pub use bins::{Bins, CELLS};
pub use build::Solved;
pub use evaluate::{Evaluation, Scores};
pub use fitted::Model;
pub(crate) use fitted::{Seen, Training};
pub use predict::{Predicted, Predictions, quantile};
pub use predictor::ColumnGaps;
pub use scoring::Scoring;
pub use target::{Influence, Target};
pub(crate) use target::{Insight, Intervals, Leading};
