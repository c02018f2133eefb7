//! Options as users give them, and the settings that they are resolved into.

mod checks;
mod options;

pub(crate) use checks::check_window;
pub(crate) use options::spelled;
pub use options::{
    Columns, Decimal, Folding, Hashed, L1, Lambda, Method, Missing, Options, Penalty, Reading, Resources, Retraining,
    Solver, Solving, TextEncoding, Window,
};
