//! Tells whether two sets of rows are largely copies of each other, from the least hashes of each. This is the bottom-k
//! sketch of Broder's "On the resemblance and containment of documents" (1997).

use xxhash_rust::xxh3::xxh3_64;

/// Rows count as copies once one in this many of the hashes is shared.
const ONE_IN: usize = 16;

/// It is empty unless the rows have random folds.
#[derive(Debug, Clone, Default)]
pub struct RowSketch {
    /// The number of the folds.
    pub folds: u32,
    /// The least hashes of the rows, ascending, and each once.
    pub least: Vec<u64>,
}

impl RowSketch {
    pub const SIZE: usize = 64;

    #[inline]
    pub fn add(&mut self, hash: u64) {
        if self.least.get(Self::SIZE - 1).is_none_or(|&last| hash < last)
            && let Err(place) = self.least.binary_search(&hash)
        {
            self.least.insert(place, hash);
            self.least.truncate(Self::SIZE);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.folds = self.folds.max(other.folds);
        for &hash in &other.least {
            self.add(hash);
        }
    }

    /// Copies of a row that were read apart have one fold. If `later` has many copies of these `rows` rows, this gives a
    /// random rotation of its folds, which makes them independent again.
    pub fn rotation_for(&self, rows: u64, later: &Self) -> Option<impl Fn(u32) -> u32 + Copy + use<>> {
        let shared = later.least.iter().filter(|hash| self.least.binary_search(hash).is_ok()).count();
        if shared == 0 || ONE_IN * shared < later.least.len().min(self.least.len()) {
            return None;
        }
        let folds = self.folds;
        let step = (xxh3_64(bytemuck::bytes_of(&[rows, self.least[0]])) % u64::from(folds)) as u32;
        Some(move |fold| (fold + step) % folds)
    }
}
