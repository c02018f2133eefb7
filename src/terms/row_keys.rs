//! Random keys for rows that do not depend on where the rows lie. Folds and the sample are drawn by them.
//!
//! Such a key can only come from a row's values, so rows with equal values get equal keys. That is harmless for a measured
//! target with many digits, which tells its row from all others. But if all the rows of a level with the target 1 shared a
//! fold, a fit would be scored on just the outcomes that it never saw. So a row whose target may recur has no key, and is
//! drawn by its place.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A tile's first so many targets are searched for repeats, of which measured ones may have a few by chance.
const SEARCHED: usize = 128;
const CHANCE_REPEATS: usize = 2;

/// Whether a number has over two decimal places, as no count, label, cap or price has.
fn has_many_digits(value: f64) -> bool {
    let hundredths = value * 100.0;
    (hundredths - hundredths.round_ties_even()).abs() > 2.0 * f64::EPSILON * hundredths.abs()
}

/// The logarithm of a count has many digits too, but few values.
fn have_repeats(targets: &[f64]) -> bool {
    let searched = &targets[..targets.len().min(SEARCHED)];
    let mut distinct = Vec::from_iter(searched.iter().map(|target| target.to_bits()));
    distinct.sort_unstable();
    distinct.dedup();
    searched.len() - distinct.len() > CHANCE_REPEATS
}

/// The key of each row of a tile, given their first `targets`.
pub fn row_keys(targets: &[f64], seed: u64) -> impl Iterator<Item = Option<u64>> {
    let are_measured = !have_repeats(targets);
    targets.iter().map(move |&target| {
        (are_measured && has_many_digits(target)).then(|| xxh3_64_with_seed(&target.to_le_bytes(), seed))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_targets_that_cannot_recur_have_keys() {
        let count = |targets: &[f64]| row_keys(targets, 0).flatten().count();
        let prices = Vec::from_iter((0..5000).map(|cents| f64::from(cents * 142_857) / 100.0));
        assert_eq!(count(&prices), 0);
        assert_eq!(count(&Vec::from_iter((0..500).map(|row| f64::from(row % 40).ln_1p()))), 0);
        let mut measured = Vec::from_iter((1..=500).map(|row| f64::from(row).sin()));
        assert_eq!(count(&measured), 500);
        measured[300..].fill(99.9);
        assert_eq!(count(&measured), 300);
    }
}
