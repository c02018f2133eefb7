//! The moments of each group. A group numbers its own levels, so it takes only the memory that a separate fit of its rows
//! would. That is why it has moments of its own, and is not a third field of the key of one set of parts.

use std::borrow::Cow;

use super::flat::FlatSums;
use super::partitioned::Moments;
use super::parts::{Key, Parts};
use super::sums::Sums;
use crate::kernel::Real;

impl<R: Real> Moments<R> {
    pub fn group_rows(&self, group: usize) -> u64 {
        self.groups.get(group).map_or(0, |moments| moments.tally.rows).saturating_add(self.flat.rows(group))
    }

    /// The moments of one group.
    pub fn group(&self, group: usize) -> Cow<'_, Self> {
        let moments = self.groups.get(group).map_or_else(Cow::default, Cow::Borrowed);
        let Some(part) = self.parts.values().next() else { return moments };
        if self.flat.rows(group) == 0 {
            return moments;
        }
        let mut flat = Self::default();
        flat.tally.rows = self.flat.rows(group);
        flat.parts = Parts::from_iter([(Key::default(), self.flat.get(group).centred(part.shape()))]);
        let mut moments = moments.into_owned();
        moments.merge(flat);
        Cow::Owned(moments)
    }

    /// Moves the flat sums to the moments of their groups.
    pub fn gather_groups(&mut self) {
        if self.flat.groups() > 0 {
            self.groups = (0..self.tally.groups.total()).map(|group| self.group(group).into_owned()).collect();
            self.flat = FlatSums::default();
        }
        self.settle();
    }

    /// The memory that the groups' moments take.
    pub(super) fn group_bytes(&self) -> usize {
        self.groups.iter().map(Self::bytes_as_group).sum()
    }

    /// All that it takes as the moments of a group, with its structs and the least size of each block. Its levels are in
    /// small lists that double as they grow, so on average they take half as much again as they use.
    pub fn bytes_as_group(&self) -> usize {
        /// The blocks of a tally's levels and of the map of parts, and those of a part's dense sums and of its indicators.
        const TALLY_BYTES: usize = 900;
        const MAP_BYTES: usize = 160;
        const PART_BYTES: usize = 250;
        const CATEGORY_BYTES: usize = 200;
        let categories = self.parts.values().next().map_or(0, Sums::categories);
        let of_tally = if categories > 0 { TALLY_BYTES + categories * CATEGORY_BYTES } else { 0 };
        let of_parts = MAP_BYTES + self.parts.len() * (size_of::<Sums<R>>() + PART_BYTES + categories * CATEGORY_BYTES);
        let growing = self.tally.bytes() + self.parts.values().map(|part| part.indicators.bytes()).sum::<usize>();
        size_of::<Self>() + of_tally + of_parts + self.bytes() + growing / 2
    }
}
