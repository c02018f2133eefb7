//! Partial dependence (Friedman, 2001): the mean prediction over some rows when one column has the same value in all of them.
//! It counts all of a column's terms together, and is in the target's units.
//!
//! | File | Job |
//! | --- | --- |
//! | `sample`, `marginals` | The rows: a bounded sample of those given, or rows made up from what the model keeps |
//! | `table` | Those rows by columns |
//! | `variables`, `grid` | What is varied, and over which values |
//! | `averaging` | Predicts the rows again with some values changed |
//! | `bands` | How uncertain a curve is |
//! | `effects` | Finds the columns and the crosses that matter, and gives their curves |

mod averaging;
mod bands;
mod effects;
mod grid;
mod marginals;
mod sample;
mod table;
mod variables;

pub use bands::BandKind;
pub use effects::{Basis, ColumnEffect, Curve, Dependence, Effects, Interaction};
pub use grid::Points;
pub use sample::{Sample, Sampler};
