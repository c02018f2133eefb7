//! Options as users give them, and the settings that they are resolved into, once, at the start of a run.

mod auto;
mod by_column;
mod checks;
pub mod formula;
mod goal;
pub mod loss;
mod options;
pub mod parse;
mod pass;
mod record;
pub mod refusals;
mod resolved;
mod transform;

pub use auto::Auto;
pub use by_column::{Bounds, Interval, PenaltyFactor, Rename};
pub use checks::check_window;
pub use goal::{DesignEffect, Frozen, Goal, Rule, StdErrors};
pub use loss::{Link, Loss};
pub(crate) use options::spelled;
pub use options::{
    Arithmetic, Columns, Decimal, Folding, Hashed, L1, Lambda, Method, Missing, Options, Penalty, Reading, Resources,
    Retraining, Solver, Solving, TextEncoding, Window,
};
pub use pass::{Clock, Flag, Folds, KeyColumn, PassSettings, Subset};
pub use record::Record;
pub use resolved::{DEFAULT_MIN_GROUP_ROWS, Settings};
pub use transform::Transform;
