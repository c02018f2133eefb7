//! The centre and the spread of a column, for telling when it drifts. Unlike the moments, they are of the column as it is
//! read, and take no weights.

use super::ties::Ties;
use crate::kernel::{Isa, Summary, summarise};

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
    /// Its mean and its squares without the one value that is furthest from the mean.
    pub fn less_its_extreme(mut self) -> Self {
        let [least, greatest] = [self.ties.least.0, self.ties.greatest.0];
        if self.present > 2 && self.squares > 0.0 {
            let extreme = if greatest - self.mean > self.mean - least { greatest } else { least };
            let mean = self.mean - (extreme - self.mean) / (self.present - 1) as f64;
            self.squares = (self.squares - (extreme - self.mean) * (extreme - mean)).max(0.0);
            (self.mean, self.rows, self.present) = (mean, self.rows - 1, self.present - 1);
        }
        self
    }

    /// That of a column that is missing in so many rows.
    pub fn missing(rows: u64) -> Self {
        Self { rows, ..Self::default() }
    }

    pub fn add(&mut self, values: &[f64]) {
        let rows = values.len() as u64;
        let Some(&origin) = values.iter().find(|value| !value.is_nan()) else {
            return self.merge(&Self::missing(rows));
        };
        let Summary { count, zeros, sum, squares, ends } = summarise(Isa::best(), values, origin);
        let ties = self.ties.of_more(values, count, zeros, ends);
        let shift = sum / count as f64;
        let squares = (squares - sum * shift).max(0.0);
        self.merge(&Self { rows, present: count, mean: origin + shift, squares, ties });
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
