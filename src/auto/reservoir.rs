//! Keeps the distinct rows that have the least hashes, each with the number of its copies. A row that is kept in the end
//! was kept all along, so its count is exact, and the result depends neither on the order of the rows nor on their cuts.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use foldhash::fast::RandomState;

use crate::runtime::hash::mixed;

/// What a row takes beside its values: its hash, its count, and its share of the table.
const WORDS_BESIDE: usize = 5;

pub struct Reservoir {
    /// The values in a row, and the most rows of the sample.
    width: usize,
    size: usize,
    /// No row with a hash above this can be among them.
    pub limit: u64,
    /// The hash and the number of copies of each row, its values, and its place by its hash.
    counts: Vec<(u64, u64)>,
    values: Vec<f64>,
    places: HashMap<u64, usize, RandomState>,
}

/// A number from 0 to 1.
fn fraction(hash: u64) -> f64 {
    (hash >> (u64::BITS - f64::MANTISSA_DIGITS)) as f64 * (f64::EPSILON / 2.0)
}

impl Reservoir {
    pub fn new(width: usize, size: usize) -> Self {
        Self { width, size, limit: u64::MAX, counts: Vec::new(), values: Vec::new(), places: HashMap::default() }
    }

    /// The memory that a row takes.
    pub fn row_bytes(width: usize) -> usize {
        (width + WORDS_BESIDE) * size_of::<f64>()
    }

    /// Adds so many `copies` of a row. Its `values` are taken only if it is new.
    #[inline]
    pub fn add(&mut self, hash: u64, copies: u64, values: impl Iterator<Item = f64>) {
        if hash > self.limit {
            return;
        }
        match self.places.entry(hash) {
            Entry::Occupied(place) => self.counts[*place.get()].1 += copies,
            Entry::Vacant(place) => {
                place.insert(self.counts.len());
                self.counts.push((hash, copies));
                self.values.extend(values);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (&(hash, copies), values) in other.counts.iter().zip(other.values.chunks(self.width)) {
            self.add(hash, copies, values.iter().copied());
            self.prune_if_full();
        }
    }

    pub fn prune_if_full(&mut self) {
        if self.counts.len() > self.size + self.size / 2 {
            self.prune();
            self.places.clear();
            self.places.extend(self.counts.iter().enumerate().map(|(place, &(hash, _))| (hash, place)));
        }
    }

    /// Drops the rows that are not among the least. It leaves the places out of date.
    fn prune(&mut self) {
        if self.counts.len() < self.size {
            return;
        }
        let mut hashes = Vec::from_iter(self.counts.iter().map(|&(hash, _)| hash));
        self.limit = self.limit.min(*hashes.select_nth_unstable(self.size - 1).1);
        let mut kept = 0;
        for row in 0..self.counts.len() {
            if self.counts[row].0 <= self.limit {
                self.counts[kept] = self.counts[row];
                self.values.copy_within(row * self.width..(row + 1) * self.width, kept * self.width);
                kept += 1;
            }
        }
        self.counts.truncate(kept);
        self.values.truncate(kept * self.width);
    }

    /// Frees all but the rows of the sample. No more can be added.
    pub fn close(&mut self) {
        self.places = HashMap::default();
        self.prune();
        self.counts.shrink_to_fit();
        self.values.shrink_to_fit();
    }

    /// The sample of a closed reservoir that has seen `population` rows, in random order. Each row comes in proportion to
    /// its copies.
    pub fn sample(&self, population: u64) -> Vec<&[f64]> {
        // If only a share of the distinct rows is kept, a very common one among them would crowd out the others.
        let share = fraction(self.limit);
        let common = population.div_ceil(self.size as u64);
        let capped = |copies: u64| copies.min(common.max((copies as f64 * share).ceil() as u64));
        let total: u64 = self.counts.iter().map(|&(_, copies)| capped(copies)).sum();
        let rate = (self.size as f64 / total as f64).min(1.0);
        let mut rows = Vec::new();
        for (&(hash, copies), values) in self.counts.iter().zip(self.values.chunks(self.width)) {
            let expected = capped(copies) as f64 * rate;
            let taken = expected as u64 + u64::from(fraction(mixed(hash)) < expected.fract());
            rows.extend((1..=taken).map(|copy| (mixed(hash.wrapping_add(copy)), values)));
        }
        rows.sort_unstable_by_key(|&(order, _)| order);
        rows.into_iter().map(|(_, values)| values).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: usize = 1000;

    /// The sample of rows of one value each, which are read `unit` at a time.
    fn sample(rows: &[u64], unit: usize) -> Vec<f64> {
        let mut all = Reservoir::new(1, SIZE);
        for rows in rows.chunks(unit) {
            let mut reservoir = Reservoir::new(1, SIZE);
            for &row in rows {
                reservoir.add(mixed(row + 1), 1, [row as f64].into_iter());
                reservoir.prune_if_full();
            }
            reservoir.close();
            all.merge(&reservoir);
        }
        all.close();
        all.sample(rows.len() as u64).concat()
    }

    #[test]
    fn the_sample_depends_on_neither_the_cuts_nor_the_order() {
        let mut rng = fastrand::Rng::with_seed(0);
        for distinct in [3, 999, 1000, 1001, 4000, u64::from(u32::MAX)] {
            let mut rows = Vec::from_iter((0..12_000).map(|_| rng.u64(..distinct)));
            let expected = sample(&rows, rows.len());
            assert!(expected.len().abs_diff(SIZE) < 100, "{distinct}: {}", expected.len());
            for unit in [1, 700, 5000] {
                rng.shuffle(&mut rows);
                assert_eq!(sample(&rows, unit), expected);
            }
        }
    }

    #[test]
    fn a_small_table_is_taken_whole() {
        let rows = Vec::from_iter((0..SIZE as u64).map(|row| row % 7 + row / 500 * row));
        let mut found = sample(&rows, 64);
        let mut expected = Vec::from_iter(rows.iter().map(|&row| row as f64));
        assert_ne!(found, expected);
        found.sort_by(f64::total_cmp);
        expected.sort_by(f64::total_cmp);
        assert_eq!(found, expected);
    }

    #[test]
    fn few_distinct_rows_keep_their_shares_throughout_the_sample() {
        let rows = Vec::from_iter((0..50_000).map(|row| u64::from(row % 10 < 3)));
        let found = sample(&rows, 4096);
        assert!((found.iter().sum::<f64>() - 300.0).abs() <= 1.0);
        assert!((found[..500].iter().sum::<f64>() - 150.0).abs() < 30.0);
    }

    #[test]
    fn a_common_row_does_not_crowd_out_the_others() {
        let least = (0..20_000).min_by_key(|row| mixed(row + 1)).unwrap();
        let rows = Vec::from_iter((0..20_000).chain([least; 5000]));
        let copies = sample(&rows, 4096).iter().filter(|&&row| row == least as f64).count();
        assert!((150..250).contains(&copies), "{copies}");
    }
}
