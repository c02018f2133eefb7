//! A pass at a model: the residual sum of squares, taken from the rows.
//!
//! From moments the RSS is a difference of two sums, so in a nearly exact fit it has no correct digit left.

use super::solving::Solving;
use crate::model::Linear;
use crate::runtime::error::Result;
use crate::scan::{Codes, Measure};
use crate::solve::{Solution, weight_factor};
use crate::tally::Tally;
use crate::tile::Tile;

/// Each target's weighted sum of squared residuals.
struct SquaredResiduals {
    linear: Linear<'static>,
    /// The tile's column of the first target.
    first_target: usize,
    /// The time of the newest row, and the half-life.
    decay: Option<(f64, f64)>,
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

impl Solving<'_> {
    /// Replaces each RSS that is lost in rounding with that of the rows. `tally` is that of the moments that were solved.
    pub(super) fn restore_rss(&self, solution: &mut Solution, tally: &Tally) -> Result<()> {
        if !solution.targets.iter().any(|fitted| fitted.is_rss_lost_in_rounding()) {
            return Ok(());
        }
        let residuals = SquaredResiduals {
            linear: Linear::of_solution(&self.encoding.layout, &tally.levels, solution, &[]),
            first_target: self.encoding.shape().dense,
            decay: tally.newest.zip(self.encoding.recipe.pass.half_life()),
        };
        let budget = self.workers.budget.reserve(residuals.bytes(), "measuring the residuals")?;
        let sums = self.measure(residuals, &tally.levels, budget)?;
        for (fitted, sum) in solution.targets.iter_mut().zip(sums) {
            if fitted.is_rss_lost_in_rounding() {
                fitted.rss = sum;
            }
        }
        Ok(())
    }
}
