//! The centre and the spread of a column, for telling when it drifts. Unlike the moments, they are of the column as it is
//! read, and take no weights.

use serde::{Deserialize, Serialize};

use super::ties::Ties;
use crate::kernel::{LANES, Lanes, vectorised};

/// The fields are stored, in this order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    /// The rows that were looked at, and those of them that have a value.
    pub rows: u64,
    pub present: u64,
    pub mean: f64,
    /// The sum of squares about the mean. It is exactly 0 if all the values are the same.
    pub squares: f64,
    /// They are stored apart.
    #[serde(skip)]
    pub ties: Ties,
}

impl Spread {
    /// That of a column that is missing in so many rows.
    pub fn missing(rows: u64) -> Self {
        Self { rows, ..Self::default() }
    }

    pub fn of(values: &[f64]) -> Self {
        let rows = values.len() as u64;
        let Some(&origin) = values.iter().find(|value| !value.is_nan()) else { return Self::missing(rows) };
        let (whole, rest) = values.as_chunks::<LANES>();
        let last = Lanes::from_fn(|lane| rest.get(lane).copied().unwrap_or(f64::NAN));
        let [mut counts, mut sums, mut squares] = [Lanes::<f64>::default(); 3];
        vectorised!(for values in whole.iter().chain([&last.0]) {
            let shifted = Lanes::from_fn(|lane| if values[lane].is_nan() { 0.0 } else { values[lane] - origin });
            counts = Lanes::from_fn(|lane| counts.0[lane] + if values[lane].is_nan() { 0.0 } else { 1.0 });
            sums = sums.zip(&shifted, |sum, value| sum + value);
            squares.add_product(&shifted, &shifted);
        });
        let [count, sum, square] = [counts, sums, squares].map(|lanes| lanes.0.iter().sum::<f64>());
        let squares = (square - sum * sum / count).max(0.0);
        Self { rows, present: count as u64, mean: origin + sum / count, squares, ties: Ties::of(values) }
    }

    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.ties.merge(&other.ties);
        if other.present > 0 {
            let share = other.present as f64 / (self.present + other.present) as f64;
            let apart = other.mean - self.mean;
            self.squares += other.squares + self.present as f64 * share * apart * apart;
            self.mean += share * apart;
            self.present += other.present;
        }
    }

    /// The standard deviation.
    pub fn deviation(&self) -> f64 {
        (self.squares / self.present.max(1) as f64).sqrt()
    }
}
