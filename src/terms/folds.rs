//! Assigns rows to the folds of cross-validation. No assignment depends on another file, or on the number of threads.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::row_keys::row_keys;
use crate::settings::Folds;

/// A file with fewer rows than this for each fold is drawn by place, as keys could leave a fold empty.
const FEW_ROWS_A_FOLD: usize = 20;

/// The fold of the rows whose fold column has this value: an integer modulo the number of folds, and else its hash.
pub(super) fn fold_of_value(name: &str, folds: &Folds) -> u32 {
    let number = name.parse().unwrap_or_else(|_| i128::from(xxh3_64_with_seed(name.as_bytes(), folds.seed)));
    number.rem_euclid(folds.count.into()) as u32
}

/// The random folds of one unit. A row with a [key](super::row_keys) gets the fold of that key. Each K other rows get the K
/// folds in a fresh random order, so those are balanced, and follow no period in the order of the rows.
pub(super) struct RandomFolds {
    rng: fastrand::Rng,
    seed: u64,
    count: u32,
    /// The folds that the present K rows have not yet had.
    unused: Vec<u32>,
    is_small_file: bool,
}

impl RandomFolds {
    /// `targets` are those of the unit's first tile. The first is in the seed, so that small files do not all get the same
    /// order. One that recurs, as 0 or 1 does, would not tell the files apart, so then they all are.
    pub fn new(folds: &Folds, unit: usize, targets: &[f64]) -> Self {
        let recurs = targets[1..].contains(&targets[0]);
        let of_rows = if recurs { xxh3_64(bytemuck::cast_slice(targets)) } else { targets[0].to_bits() };
        let seed = xxh3_64(bytemuck::bytes_of(&[folds.seed, unit as u64, of_rows]));
        Self {
            rng: fastrand::Rng::with_seed(seed),
            seed: folds.seed,
            count: folds.count.into(),
            unused: Vec::new(),
            is_small_file: unit == 0 && targets.len() < FEW_ROWS_A_FOLD * usize::from(folds.count),
        }
    }

    /// Replaces `folds` with those of a tile's rows, given their first `targets`.
    pub fn assign(&mut self, targets: &[f64], folds: &mut Vec<u32>) {
        folds.clear();
        for key in row_keys(targets, self.seed) {
            folds.push(match key {
                // The sample goes by the key's high bits.
                Some(key) if !self.is_small_file => key as u32 % self.count,
                _ => self.next_by_place(),
            });
        }
    }

    fn next_by_place(&mut self) -> u32 {
        if self.unused.is_empty() {
            self.unused.extend(0..self.count);
        }
        let place = self.rng.u32(..self.unused.len() as u32);
        self.unused.swap_remove(place as usize)
    }
}
