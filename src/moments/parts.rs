//! The parts of some moments: the sums of the rows that have one key.

use std::collections::{BTreeMap, BTreeSet};

use super::sums::Sums;
use crate::kernel::Real;
use crate::tile::Tile;

/// What the rows of one part have in common beside their group. Each is 0 if the pass has none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub period: u32,
    pub fold: u32,
}

impl Key {
    #[inline(always)]
    pub(super) fn of(tile: &Tile, row: u32) -> Self {
        let value = |values: &[u32]| values.get(row as usize).copied().unwrap_or(0);
        Self { period: value(&tile.periods), fold: value(&tile.keys) }
    }
}

/// The sums of each key, in the order of the keys. A part exists only once it has a row.
///
/// They are boxed because the map makes room for eleven at a time, and each of a million groups may have just one.
#[derive(Clone, Default)]
pub struct Parts<R: Real>(BTreeMap<Key, Box<Sums<R>>>);

impl<R: Real> Parts<R> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.values().map(Sums::bytes).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Sums<R>)> + Clone {
        self.0.iter().map(|(key, sums)| (key, &**sums))
    }

    pub fn into_pairs(self) -> impl Iterator<Item = (Key, Sums<R>)> {
        self.0.into_iter().map(|(key, sums)| (key, *sums))
    }

    pub fn values(&self) -> impl Iterator<Item = &Sums<R>> + Clone {
        self.0.values().map(Box::as_ref)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Sums<R>> {
        self.0.values_mut().map(Box::as_mut)
    }

    pub fn get_or_insert_with(&mut self, key: Key, new: impl FnOnce() -> Sums<R>) -> &mut Sums<R> {
        self.0.entry(key).or_insert_with(|| Box::new(new()))
    }

    /// The folds that have rows, ascending.
    pub fn folds(&self) -> Vec<u32> {
        Vec::from_iter(BTreeSet::from_iter(self.0.keys().map(|key| key.fold)))
    }

    /// The periods that have rows, ascending.
    pub fn periods(&self) -> Vec<u32> {
        Vec::from_iter(BTreeSet::from_iter(self.0.keys().map(|key| key.period)))
    }

    /// Each fold of one period, with its sums.
    pub fn of_period(&self, period: u32) -> impl Iterator<Item = (u32, &Sums<R>)> {
        let keys = Key { period, fold: 0 }..=Key { period, fold: u32::MAX };
        self.0.range(keys).map(|(key, sums)| (key.fold, &**sums))
    }
}

impl<R: Real> FromIterator<(Key, Sums<R>)> for Parts<R> {
    fn from_iter<I: IntoIterator<Item = (Key, Sums<R>)>>(parts: I) -> Self {
        Self(parts.into_iter().map(|(key, sums)| (key, Box::new(sums))).collect())
    }
}
