//! The centre and the spread of a column, for telling when it drifts. Unlike the moments, they are of the column as it is
//! read, and take no weights.

use super::ties::Ties;
use crate::kernel::{LANES, Lanes, vectorised};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Spread {
    /// The rows that were looked at, and those of them that have a value.
    pub rows: u64,
    pub present: u64,
    pub mean: f64,
    /// The sum of squares about the mean. It is exactly 0 if all the values are the same.
    pub squares: f64,
    pub ties: Ties,
}

impl Spread {
    /// That of a column that is missing in so many rows.
    pub fn missing(rows: u64) -> Self {
        Self { rows, ..Self::default() }
    }

    pub fn add(&mut self, values: &[f64]) {
        let rows = values.len() as u64;
        let Some(&origin) = values.iter().find(|value| !value.is_nan()) else {
            return self.merge(&Self::missing(rows));
        };
        let (whole, rest) = values.as_chunks::<LANES>();
        let last = Lanes::from_fn(|lane| rest.get(lane).copied().unwrap_or(f64::NAN));
        let [mut counts, mut zeros, mut sums, mut squares] = [Lanes::<f64>::default(); 4];
        let [mut lowest, mut highest] = [Lanes([origin; LANES]); 2];
        vectorised!(for &values in whole.iter().chain([&last.0]) {
            let values = Lanes(values);
            let shifted = Lanes::from_fn(|lane| if values.0[lane].is_nan() { 0.0 } else { values.0[lane] - origin });
            counts = counts.zip(&values, |count, value| count + if value.is_nan() { 0.0 } else { 1.0 });
            zeros = zeros.zip(&values, |count, value| count + if value == 0.0 { 1.0 } else { 0.0 });
            sums = sums.zip(&shifted, |sum, value| sum + value);
            squares.add_product(&shifted, &shifted);
            lowest = lowest.zip(&values, |least, value| if value < least { value } else { least });
            highest = highest.zip(&values, |greatest, value| if value > greatest { value } else { greatest });
        });
        let [count, zeros, sum, square] = [counts, zeros, sums, squares].map(|lanes| lanes.0.iter().sum::<f64>());
        let ends = [lowest.0.into_iter().fold(origin, f64::min), highest.0.into_iter().fold(origin, f64::max)];
        let ties = self.ties.of_more(values, count as u64, zeros as u64, ends);
        let squares = (square - sum * sum / count).max(0.0);
        self.merge(&Self { rows, present: count as u64, mean: origin + sum / count, squares, ties });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ties_of_many_tiles_are_those_that_a_plain_count_gives() {
        let mut rng = fastrand::Rng::with_seed(1);
        let values =
            Vec::from_iter((0..3000).map(|_| if rng.u8(..9) == 0 { f64::NAN } else { rng.i32(-90..90).into() }));
        let mut spread = Spread::default();
        for tile in values.chunks(21) {
            spread.add(tile);
        }
        let count = |wanted: f64| values.iter().filter(|&&value| value == wanted).count() as u64;
        let present = values.iter().filter(|value| !value.is_nan()).count() as u64;
        let (least, greatest) = ((-90.0, count(-90.0)), (89.0, count(89.0)));
        assert_eq!(spread.ties, Ties { values: present, zeros: count(0.0), least, greatest });
    }
}
