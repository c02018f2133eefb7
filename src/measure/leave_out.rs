//! The errors of leave-one-out, which the solvers prepare.

use super::interface::{Codes, Measure};
use crate::solve::leave_out::LeaveOut;
use crate::tally::Tally;
use crate::tile::Tile;

impl Measure for LeaveOut {
    fn count(&self) -> usize {
        self.sums()
    }

    fn bytes(&self) -> usize {
        self.bytes()
    }

    fn scratch(&self, rows: usize) -> usize {
        self.scratch(rows)
    }

    fn add(&self, tile: &mut Tile, _: &Tally, codes: &mut Codes, numbers: &mut [f64]) {
        self.add(tile, &codes.places, numbers);
    }
}
