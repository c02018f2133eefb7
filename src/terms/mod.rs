//! φ(x): which columns are used, the terms that are made of them, and the encoding of a batch of rows into a tile.
//! Fitting and prediction share all of it.
//!
//! To add a function of one column, such as a logarithm, see `function.rs`.

mod calendar;
mod cell_encoder;
mod cells;
mod choose;
mod clusters;
mod columns;
mod comparisons;
mod context;
mod crosses;
mod curve;
mod encoder;
mod encoding;
mod evaluate;
mod exact;
mod expression;
mod findings;
mod folds;
mod formula;
mod function;
mod grid;
mod hints;
mod kernel;
mod keys;
mod layout;
mod levels;
pub mod like;
mod matching;
mod penalties;
mod periods;
mod ranges;
mod references;
mod rows;
mod sampling;
mod spelling;
mod subset;
mod term;
#[cfg(test)]
mod tests;
mod times;
mod vectors;
mod watching;
mod word_encoder;
mod words;
mod zones;

pub use calendar::CalendarPart;
pub use cells::{GAP_CELL, cell_parts, is_whole_cell, knot_of};
pub use choose::{Choice, Like, NO_VALUES, SkippedColumn, TERM_OPTIONS, Writer, choose, key_column};
pub use columns::ColumnTerms;
pub use crosses::{Crossing, FAR_FROM_ZERO};
pub use curve::{Curve, Grid, KNOTS_ALONE, KNOTS_IN_A_CROSS, Knots, are_knots_valid, between_knots, place_knots};
pub use encoder::Encoder;
pub use encoding::{Encoding, Recipe};
pub use evaluate::crossed_numbers_at;
pub use exact::Exact;
pub use expression::{ColumnId, Expression};
pub use findings::{Findings, SetAside};
pub use formula::{Candidate, Scope, terms_of};
pub use function::Function;
pub use grid::step_for;
pub use hints::{blame_classes, blame_ids, blame_widest, check_levels, hints, is_amount};
pub use kernel::{Basis, LevelEmbedding, NumberEmbedding};
pub use keys::{check_one_spelling, group_name, naming_of, note_words, shown_group};
pub use layout::{Feature, Layout, Part, Place, Storage};
pub use matching::{excluded, matching};
pub use penalties::{NUMBERS, Penalties};
pub use periods::period_start;
pub use ranges::{USUAL_MARGIN, bounded_dot, widened};
pub use references::Coding;
pub use sampling::{FileRows, SampleSize, Sampling};
pub use spelling::{left_side, right_side};
pub use term::{Factor, Hashing, Kernel, Role, Term, TermId, Terms};
pub use watching::PROFILED;
pub use words::Vocabulary;
