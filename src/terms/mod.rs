//! φ(x): which columns are used, the terms that are made of them, and the encoding of a batch of rows into a tile.
//! Fitting and prediction share all of it.
//!
//! To add a function of one column, such as a logarithm, see `function.rs`.

mod choose;
mod encoder;
mod encoding;
mod evaluate;
mod folds;
mod function;
mod hints;
mod layout;
mod levels;
mod matching;
mod penalties;
mod rows;
mod term;
#[cfg(test)]
mod tests;
mod vectors;

pub use choose::{Choice, NO_VALUES, SkippedColumn, TERM_OPTIONS, choose};
pub use encoder::Encoder;
pub use encoding::{Encoding, Recipe};
pub use function::Function;
pub use hints::{blame_ids, check_levels, hints};
pub use layout::{Feature, Layout, Part, Place, Storage};
pub use matching::matching;
pub use penalties::Penalties;
pub use term::{ColumnId, Expression, Factor, Hashing, Role, Term, TermId, Terms};
