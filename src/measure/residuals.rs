//! A pass at a model: the residual sum of squares, taken from the rows.
//!
//! From moments the RSS is a difference of two sums, so in a nearly exact fit it has no correct digit left.

use serde::{Deserialize, Serialize};

use super::interface::{Codes, Measure};
use crate::model::Linear;
use crate::solve::{Solution, weight_factor};
use crate::tally::Tally;
use crate::terms::Encoding;
use crate::tile::Tile;

/// Each target's weighted sum of squared residuals.
#[derive(Serialize, Deserialize)]
pub struct SquaredResiduals {
    linear: Linear<'static>,
    /// The tile's column of the first target.
    first_target: usize,
    /// The time of the newest row, and the half-life.
    decay: Option<(f64, f64)>,
}

impl SquaredResiduals {
    /// `tally` is that of the moments that were solved.
    pub fn new(solution: &Solution, encoding: &Encoding, tally: &Tally) -> Self {
        Self {
            linear: Linear::of_solution(&encoding.layout, &tally.levels, solution, &[]),
            first_target: encoding.shape().dense,
            decay: tally.newest.zip(encoding.recipe.pass.half_life()),
        }
    }
}

impl Measure for SquaredResiduals {
    fn count(&self) -> usize {
        self.linear.targets()
    }

    fn bytes(&self) -> usize {
        self.linear.bytes()
    }

    fn scratch(&self, rows: usize) -> usize {
        self.linear.scratch(rows)
    }

    fn add(&self, tile: &mut Tile, tally: &Tally, codes: &mut Codes, sums: &mut [f64]) {
        self.linear.prepare(tile, tally, &mut codes.of_linear);
        let predictions = self.linear.predict(tile, &codes.of_linear);
        let factor = weight_factor(self.decay, tile.weight_exponent);
        for (target, sum) in sums.iter_mut().enumerate() {
            let values = tile.numbers.column(self.first_target + target);
            for (row, prediction) in predictions.col_as_slice(target).iter().enumerate() {
                *sum += tile.weight(row) * factor * (values[row] - prediction).powi(2);
            }
        }
    }
}
