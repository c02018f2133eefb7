//! Merges the sums of two sets of rows.

use super::sums::Sums;
use crate::kernel::{Double, Real};
use crate::tally::Renumbering;

impl<R: Real> Sums<R> {
    pub(super) fn move_origin(&mut self, column: usize, origin: f64) {
        let old = self.dense.origins[column];
        if old.is_nan() {
            return self.set_first_origin(column, origin);
        }
        if old == origin {
            return;
        }
        let shift = R::narrow(Double::sum(origin, -old));
        self.shift_missing(column, shift);
        self.dense.origins[column] = origin;
        self.dense.means[column] -= shift;
        let numbers = self.numbers();
        for set in &mut self.indicators.sets {
            for (sums, &weight) in set.sums.chunks_exact_mut(numbers).zip(&set.weights) {
                sums[column] -= shift * weight;
            }
        }
        // Both origins are values of the column.
        self.dense.varies[column] = true;
    }

    /// Under decay, a column that is constant in the newer rows takes that value as its origin. The weight of its older
    /// values fades until they are far smaller than the rounding that another origin would leave.
    fn follow_constants(&mut self, newer: &Self) {
        for (column, &origin) in newer.dense.origins.iter().enumerate() {
            if !newer.dense.varies[column] && !origin.is_nan() {
                self.move_origin(column, origin);
            }
        }
    }

    /// Gives both the same origins: those of the heavier side, which are nearer the joint means.
    fn share_origins(&mut self, other: &mut Self) {
        let is_heavier = self.weight.to_f64() >= other.weight.to_f64();
        let (heavy, light) = if is_heavier { (self, other) } else { (other, self) };
        for column in 0..heavy.numbers() {
            if heavy.dense.origins[column].is_nan() {
                heavy.set_first_origin(column, light.dense.origins[column]);
            }
            light.move_origin(column, heavy.dense.origins[column]);
        }
    }

    /// Adds the rows of `other`, by the pairwise update of Chan, Golub and LeVeque. With δ the difference of the means,
    ///
    /// ```text
    /// G = G₁ + G₂ + (W₁W₂/W) δδᵀ        mean = mean₁ + (W₂/W) δ
    /// ```
    ///
    /// `renumbering` gives the indicators of `other` their codes here. With none, they have the same.
    pub fn merge(&mut self, mut other: Self, renumbering: Option<&Renumbering>) {
        if other.rows == 0 {
            return;
        }
        other.indicators.settle();
        if self.rows > 0 && other.exponent > self.exponent {
            self.follow_constants(&other);
        } else if self.rows > 0 && self.exponent > other.exponent {
            other.follow_constants(self);
        }
        self.raise_exponent(other.exponent);
        other.raise_exponent(self.exponent);
        self.share_origins(&mut other);
        let share = other.weight / (self.weight + other.weight);
        let ours = &mut self.dense;
        let theirs = &other.dense;
        let apart = Vec::from_iter(theirs.means.iter().zip(&ours.means).map(|(&theirs, &ours)| theirs - ours));
        ours.gram.add_with_outer(&theirs.gram, self.weight * share, &apart);
        for (column, &apart) in apart.iter().enumerate() {
            ours.means[column] += share * apart;
            ours.varies[column] |= theirs.varies[column];
        }
        self.indicators.merge(&other.indicators, renumbering);
        self.rows += other.rows;
        self.weight += other.weight;
        self.square_weight += other.square_weight;
        self.log_weight += other.log_weight;
    }
}
