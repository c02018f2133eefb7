//! Assigns rows to the folds of cross-validation.
//!
//! A row's random fold is a hash of the seed and its numbers, so it does not matter which file or unit the row is in.
//! But copies of a row then share a fold. Where copies are common, as with a 0/1 target and a few levels, a fit would be
//! scored on just the outcomes that it never saw. So a unit with many copies draws its folds by the order of its rows
//! instead, and [`RowSketch`](crate::tally::RowSketch) finds the copies that lie in different units.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::encoding::{Arrival, Encoding};
use crate::kernel::vectorised;
use crate::runtime::hash::{mixed, stirred};
use crate::settings::Folds;
use crate::tally::Tally;
use crate::tile::Tile;

/// Copies are common once more than one in this many of a unit's rows is a copy of a recent one.
const ONE_IN: u64 = 32;
/// The slots of the table of recent rows.
const RECENT: usize = 1 << 13;

/// The fold of the rows whose fold column has this value: an integer modulo the number of folds, and else its hash.
pub(super) fn fold_of_value(name: &str, folds: &Folds) -> u32 {
    let number = name.parse().unwrap_or_else(|_| i128::from(xxh3_64_with_seed(name.as_bytes(), folds.seed)));
    number.rem_euclid(folds.count.into()) as u32
}

/// The random folds of one unit.
pub(super) struct RandomFolds {
    count: u32,
    salt: u64,
    /// The tile's columns that hold a row's numbers as they were read.
    columns: Vec<usize>,
    /// Those of the tile's rows.
    hashes: Vec<u64>,
    /// The hashes of recent rows, each in the slot that it picks itself.
    recent: Vec<u64>,
    copies: u64,
    /// A hash of all the rows that were drawn by their order.
    history: u64,
}

impl RandomFolds {
    pub fn new(folds: &Folds, encoding: &Encoding) -> Self {
        let mut columns = Vec::from_iter(encoding.target_columns().chain(encoding.weight).chain(encoding.time));
        for arrival in &encoding.arrivals {
            if let Arrival::Numbers(numbers) = arrival {
                columns.extend(numbers.clone());
            }
        }
        for &term in &encoding.vectors {
            columns.extend(encoding.layout.numbers_of(term).take_while(|&feature| feature < encoding.shape().dense));
        }
        Self {
            count: folds.count.into(),
            salt: xxh3_64(&folds.seed.to_le_bytes()),
            columns,
            hashes: Vec::new(),
            recent: vec![0; RECENT],
            copies: 0,
            history: 0,
        }
    }

    /// A row's hash comes from a sum over its numbers, to which a gap or a 0 adds nothing. So it does not depend on the
    /// order of the columns, nor on whether a file lacks a column or has it empty.
    fn hash_rows(&mut self, tile: &Tile) {
        let Self { columns, hashes, salt, .. } = self;
        let of_number = |x: f64| stirred(if x.abs() > 0.0 { x.to_bits() } else { 0 });
        hashes.clear();
        hashes.resize(tile.rows, *salt);
        for (row, feature, x) in tile.sparse.iter() {
            hashes[row] = hashes[row].wrapping_add(of_number(x).wrapping_mul(stirred(feature as u64 + 1)));
        }
        vectorised!({
            for &column in columns.iter() {
                for (hash, &x) in hashes.iter_mut().zip(tile.numbers.column(column)) {
                    *hash = hash.wrapping_add(of_number(x));
                }
            }
            for hash in hashes.iter_mut() {
                *hash = mixed(*hash);
            }
        })
    }

    /// Gives each row of `tile` its fold. `tally` has the unit's earlier rows.
    pub fn assign(&mut self, tile: &mut Tile, tally: &mut Tally) {
        self.hash_rows(tile);
        tally.sketch.folds = self.count;
        for &hash in &self.hashes {
            let slot = &mut self.recent[hash as usize % RECENT];
            self.copies += u64::from(*slot == hash);
            *slot = hash;
            tally.sketch.add(hash);
        }
        if ONE_IN * self.copies > tally.rows + tile.rows as u64 {
            for hash in &mut self.hashes {
                self.history = self.history.wrapping_add(*hash);
                *hash = mixed(self.history);
            }
        }
        tile.keys.clear();
        tile.keys
            .extend(self.hashes.iter().map(|&hash| ((u64::from(hash as u32) * u64::from(self.count)) >> 32) as u32));
    }
}
