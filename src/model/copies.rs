//! Tells when a file has the rows of another. Targets that take many values are proof enough. Labels and rare events can
//! agree by chance, so then the other columns must agree too.

use indexmap::IndexMap;

use super::observed::FEWEST_VALUES;
use crate::runtime::hash::fingerprint;
use crate::tally::{Spread, Tally};

/// So many values of a column do not agree with those of another file by chance.
const TELLING_VALUES: u64 = 10;
/// The first so many levels and groups stand for all.
const LEVELS_HASHED: usize = 1000;

/// The files so far.
#[derive(Debug, Clone, Default)]
pub(crate) struct Copies {
    /// The number of the first file with each hash, and the hashes that came again.
    pub originals: IndexMap<u64, usize>,
    pub repeated: Vec<u64>,
    /// By the hash of a file's other columns, that of its targets.
    pub targets_by_columns: IndexMap<u64, u64>,
    /// Whether files have had the same columns with other targets, as a fixed panel has. Such columns prove nothing.
    pub has_fixed_columns: bool,
}

/// A hash of the times, the sums and the levels of all but the first target.
fn columns_digest(tally: &Tally) -> u64 {
    let mut levels = Vec::new();
    for all in [&tally.levels, &tally.groups] {
        levels.extend(all.in_order().iter().take(LEVELS_HASHED).map(|&level| (all.name(level), all.rows(level))));
    }
    fingerprint(&(tally.times, tally.spreads.get(1..), levels)) as u64
}

/// Whether a target has enough rows that differ from its commonest value for their places to be telling.
fn has_many_events(target: &Spread) -> bool {
    target.ties.varying() >= TELLING_VALUES
}

/// A number that stands for the validation rows. If it can, it does not depend on which features a model has.
pub(crate) fn rows_digest(tally: &Tally) -> u64 {
    if tally.spreads.first().is_some_and(has_many_events) {
        return tally.target_digest;
    }
    fingerprint(&(tally.target_digest, columns_digest(tally))) as u64
}

impl Copies {
    /// Adds the file with this number. If it is a copy, returns its hash and the number of the original.
    pub fn add(&mut self, number: usize, tally: &Tally, has_label: bool) -> Option<(u64, usize)> {
        let (target, columns) = tally.spreads.split_first()?;
        if target.squares == 0.0 || tally.rows < FEWEST_VALUES || tally.target_digest == 0 {
            return None;
        }
        let has_many_values = |column: &Spread| column.ties.untied() >= TELLING_VALUES;
        let mut digest = tally.target_digest;
        if has_label || !has_many_values(target) {
            let of_columns = columns_digest(tally);
            self.has_fixed_columns |= *self.targets_by_columns.entry(of_columns).or_insert(digest) != digest;
            let is_telling =
                has_many_events(target) || (!self.has_fixed_columns && columns.iter().any(has_many_values));
            if !is_telling {
                return None;
            }
            digest = fingerprint(&(digest, of_columns)) as u64;
        }
        let original = *self.originals.entry(digest).or_insert(number);
        if original == number {
            return None;
        }
        self.repeated.push(digest);
        Some((digest, original))
    }
}
