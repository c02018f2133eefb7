//! A fit from end to end: open the input, plan, make the pass, solve, and give an account of it.

mod design;
mod folded;
mod pipeline;
pub mod plan;
mod preview;
mod scanned;
mod stored;
mod summary;

pub(crate) use pipeline::attempt;
pub use pipeline::{Fit, fit};
pub use preview::{Preview, PreviewColumn, preview};
pub use scanned::scan;
pub use summary::{Filled, Movement, Outcome, Summary, TargetSummary, Validation};
