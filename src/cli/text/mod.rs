//! The summaries that people read, line by line.

mod fit;
mod lines;
mod preview;
mod rows;
mod sorted;

pub use fit::summary;
pub use preview::preview;
pub use rows::{Scanned, evaluation, predicted, scanned};
