//! The fitted model, and predicting and scoring with it. Its file is in `format/`.

mod bins;
mod build;
mod build_groups;
mod classes;
mod crosses;
mod drift;
mod evaluate;
mod explain;
mod fitted;
mod groups;
mod hits;
mod in_place;
mod predict;
mod predictor;
mod profile;
mod router;
mod scoring;
mod target;

pub use bins::{Bins, CELLS};
pub use build::Solved;
pub use build_groups::GroupSolution;
pub use classes::{ClassCounts, Confusion};
pub(crate) use drift::{Reference, Watch};
pub use drift::{Shift, ShiftKind};
pub use evaluate::{Evaluation, Scores};
pub use fitted::Model;
pub(crate) use fitted::{Seen, Training};
pub(crate) use groups::Groups;
pub use groups::{Group, GroupError, GroupErrors, GroupSummary, GroupTarget};
pub use predict::{Predicted, Predictions, quantile};
pub use predictor::ColumnGaps;
pub(crate) use profile::{GateRecord, Profile, Survey};
pub use scoring::Scoring;
pub use target::{BacktestPeriod, Influence, Target};
pub(crate) use target::{Insight, Intervals, Leading};
