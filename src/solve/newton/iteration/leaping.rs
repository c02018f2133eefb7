//! Better points than the end of Newton's own step.

use super::{Newton, Trial, square_of};
use crate::runtime::error::Result;
use crate::solve::Solution;
use crate::solve::newton::acceleration::{Penalised, have_same_signs};
use crate::solve::newton::line::Line;
use crate::solve::newton::quadratic::Gradient;

/// A level whose rows move by less than this may be running away, and is left to Newton's own steps.
const LEAST_CORRECTED_STEP: f64 = -0.9;

impl Newton {
    /// A step that moves the rows of a level by m, on average, asks for 1 + m times their counts and gives eᵐ times. With many small
    /// levels that is most of its error, so the unpenalised levels of the finest term move by ln(1 + m). `product` is Hδ.
    /// Returns whether there are any.
    pub(super) fn correct_levels(&mut self, solution: &Solution, product: &[f64]) -> bool {
        let mut is_corrected = false;
        let levels = (self.prior.means.len() - self.prior.is_finest.len()..).zip(&self.prior.is_finest);
        for (level, _) in
            levels.filter(|&(level, &is_finest)| is_finest && self.prior.is_free(level, &solution.targets[0].pick))
        {
            let mean = product[level] / square_of(solution, level);
            if mean.is_finite() && mean > LEAST_CORRECTED_STEP {
                self.point[level] += mean.ln_1p() - mean;
                is_corrected = true;
            }
        }
        is_corrected
    }

    /// Goes on from the end of `line`, to a better point if the earlier steps show one.
    pub(super) fn accelerate(&mut self, line: Line, gradient: Gradient) -> Result<()> {
        let width = self.width();
        let gradient_at = |point: &[f64]| {
            let of_targets = point.chunks(width).enumerate().map(|(target, point)| gradient(point, Some(target)));
            of_targets.collect::<Result<Vec<_>>>().map(|gradients| gradients.concat())
        };
        let pull = gradient_at(&line.to)?.into_iter().map(|entry| -entry).collect();
        let solution = Penalised { point: line.to.clone(), pull };
        let is_lasso = self.problem.goal.is_lasso();
        let is_on_its_piece = |point: &[f64]| !is_lasso || have_same_signs(point, &solution.point);
        let mut better = None;
        match self.pull.take().filter(|_| is_on_its_piece(&line.from)) {
            Some(pull) => {
                let at = Penalised { point: line.from.clone(), pull };
                let combined = self.history.extend(&at, gradient_at(&at.point)?, &solution);
                better = combined.filter(|combined| is_on_its_piece(&combined.point)).map(|to| (at.rise_to(&to), to));
            }
            None => self.history.clear(),
        }
        match better {
            Some((rise, Penalised { point, pull })) => {
                (self.point, self.pull, self.trial) =
                    (point, Some(pull), Trial::Beyond(line, rise, Some(solution.pull)));
            }
            None => (self.pull, self.trial) = (Some(solution.pull), Trial::OnLine(line)),
        }
        Ok(())
    }
}
