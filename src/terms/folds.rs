//! Assigns rows to the folds of cross-validation. No assignment depends on another file, or on the number of threads.
//!
//! A random fold goes by the row's place. A hash of its values would not depend on how the rows are cut, but would put all
//! the copies of a row in one fold, and a fit would then be scored on just the outcomes that it never saw.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::settings::Folds;

/// The fold of the rows whose fold column has this value: an integer modulo the number of folds, and else its hash.
pub(super) fn fold_of_value(name: &str, folds: &Folds) -> u32 {
    let number = name.parse().unwrap_or_else(|_| i128::from(xxh3_64_with_seed(name.as_bytes(), folds.seed)));
    number.rem_euclid(folds.count.into()) as u32
}

/// Gives each K rows of a unit the K folds in a fresh random order. The folds are then balanced, and follow no period
/// in the order of the rows.
pub(super) struct RandomFolds {
    rng: fastrand::Rng,
    count: u32,
    /// The folds that the present K rows have not yet had.
    unused: Vec<u32>,
}

impl RandomFolds {
    /// The unit's first `targets` are in the seed, so that daily files with the same stores do not all get the same order.
    pub fn new(folds: &Folds, unit: usize, targets: &[f64]) -> Self {
        const SEEDING_ROWS: usize = 512;
        let of_rows = xxh3_64(bytemuck::cast_slice(&targets[..targets.len().min(SEEDING_ROWS)]));
        let seed = xxh3_64(bytemuck::bytes_of(&[folds.seed, unit as u64, of_rows]));
        Self { rng: fastrand::Rng::with_seed(seed), count: folds.count.into(), unused: Vec::new() }
    }

    pub fn next_fold(&mut self) -> u32 {
        if self.unused.is_empty() {
            self.unused.extend(0..self.count);
        }
        let place = self.rng.u32(..self.unused.len() as u32);
        self.unused.swap_remove(place as usize)
    }
}
