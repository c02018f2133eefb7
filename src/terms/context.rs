//! What every step of the encoder is given with a batch.

use super::encoding::Encoding;
use crate::runtime::error::Error;
use crate::source::Locate;
use crate::source::meaning::{KnownLevels, Meaning};

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub encoding: &'a Encoding,
    pub meaning: &'a Meaning,
    /// In scoring, the model's levels for each column that has any. In training there are none.
    pub known: &'a [Option<KnownLevels<'a>>],
    /// The row of the batch's arrays for each row of its tile.
    pub rows: &'a [u32],
    pub locate: Locate<'a>,
}

impl Context<'_> {
    /// An error in a row of the tile.
    pub fn error(self, row: usize, column: &str, message: impl std::fmt::Display) -> Error {
        Error::input(message).in_column(column).at((self.locate)(self.rows[row] as usize))
    }
}
