//! The mean actual and predicted value in each stretch of time. The range is not known before the pass, so stretches are joined as it grows.

use std::collections::BTreeMap;

use crate::runtime::time::{DAY, HOUR, MINUTE};
use crate::tile::Tile;

/// Each length is a multiple of the one before. After the last, they double.
const LENGTHS: [f64; 10] =
    [1.0, 10.0, MINUTE, 10.0 * MINUTE, HOUR, 6.0 * HOUR, DAY, 7.0 * DAY, 28.0 * DAY, 364.0 * DAY];
const MOST_STRETCHES: usize = 240;

#[derive(Clone, Default)]
pub struct Timeline {
    /// The number of its length.
    step: usize,
    /// By their numbers from 1970: Σw, and Σw times the time, the actual value and the prediction.
    stretches: BTreeMap<i64, [f64; 4]>,
}

fn length_of(step: usize) -> f64 {
    let last = LENGTHS.len() - 1;
    LENGTHS[step.min(last)] * 2f64.powi(step.saturating_sub(last) as i32)
}

impl Timeline {
    /// The seconds in a stretch.
    pub fn length(&self) -> f64 {
        length_of(self.step)
    }

    fn add_at(&mut self, time: f64, more: [f64; 4]) {
        let sums = self.stretches.entry((time / self.length()).floor() as i64).or_default();
        sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
    }

    /// Adds the stretches of `other`, which are no longer than its own.
    fn add_all(&mut self, other: &Self) {
        for (&number, &sums) in &other.stretches {
            self.add_at((number as f64 + 0.5) * other.length(), sums);
        }
    }

    /// Takes longer stretches until they have at least this `step`, and are few enough.
    fn join(&mut self, step: usize) {
        while self.step < step || self.stretches.len() > MOST_STRETCHES {
            let finer = std::mem::replace(self, Self { step: self.step + 1, ..Self::default() });
            self.add_all(&finer);
        }
    }

    pub fn add(&mut self, tile: &Tile, times: &[f64], actual: &[f64], predicted: &[f64]) {
        for row in (0..tile.rows).filter(|&row| times[row].is_finite()) {
            self.add_at(
                times[row],
                [1.0, times[row], actual[row], predicted[row]].map(|value| value * tile.weight(row)),
            );
        }
        self.join(0);
    }

    pub fn merge(&mut self, other: &Self) {
        self.join(other.step);
        self.add_all(other);
        self.join(0);
    }

    /// The mean time, actual value and prediction of each stretch, in order.
    pub fn means(&self) -> Vec<[f64; 3]> {
        self.stretches
            .values()
            .map(|&[weight, time, actual, predicted]| [time, actual, predicted].map(|sum| sum / weight))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stretches_do_not_depend_on_how_the_rows_are_cut() {
        let times = Vec::from_iter((0..4000).map(|row| f64::from(row * 7919 % 4000 - 1000) * HOUR));
        let of_rows = |times: &[f64]| {
            let mut timeline = Timeline::default();
            timeline.add(&Tile { rows: times.len(), ..Tile::default() }, times, times, times);
            timeline
        };
        let mut merged = Timeline::default();
        times.chunks(37).for_each(|times| merged.merge(&of_rows(times)));
        assert_eq!((merged.length(), merged.means()), (DAY, of_rows(&times).means()));
        assert_eq!(merged.means()[1], [-972.5 * HOUR; 3]);
    }
}
