//! The sums of the 0/1 columns: the levels of each categorical term, and the rows in which a dense feature is missing.
//! No such column is ever expanded.
//!
//! | Block | Holds |
//! | --- | --- |
//! | a term's own diagonal | Σw for each level. Two levels of one term never share a row. |
//! | indicators × dense | Σw(x − origin) over each indicator's rows |
//! | indicators × indicators | Σw for each pair, in one [`PairTable`] for each two groups |

use super::pairs::PairTable;
use crate::kernel::Real;
use crate::tally::{Category, LevelId, Renumbering, Tally};

/// A set of indicators that are numbered together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group(pub usize);

impl Group {
    /// The indicators of missing values. Unlike the levels of a term, several can be 1 in one row.
    pub const MISSING: Self = Self(0);

    pub fn of_levels(category: Category) -> Self {
        Self(category.0 + 1)
    }

    /// The number of indicators that `tally` has found in it.
    fn size(self, tally: &Tally) -> usize {
        match self.0.checked_sub(1) {
            None => tally.missing.len(),
            Some(category) => tally.levels.count(Category(category)),
        }
    }

    fn renumbering(self, renumbering: &Renumbering) -> &[u32] {
        match self.0.checked_sub(1) {
            None => &renumbering.missing,
            Some(category) => renumbering.levels.get(category).map_or(&[], Vec::as_slice),
        }
    }
}

/// A 0/1 column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Indicator {
    pub group: Group,
    pub code: u32,
}

impl Indicator {
    pub fn missing(code: u32) -> Self {
        Self { group: Group::MISSING, code }
    }

    /// The level that it is, unless it marks missing values.
    pub fn level(self) -> Option<LevelId> {
        Some(LevelId { category: Category(self.group.0.checked_sub(1)?), code: self.code })
    }
}

impl From<LevelId> for Indicator {
    fn from(level: LevelId) -> Self {
        Self { group: Group::of_levels(level.category), code: level.code }
    }
}

/// The sums of one group's indicators.
#[derive(Clone, Default)]
pub struct GroupSums<R> {
    /// Σw over each one's rows.
    pub weights: Vec<R>,
    /// For each one in turn, Σw(x − origin) of every dense column.
    pub sums: Vec<R>,
}

#[derive(Clone)]
pub struct Indicators<R> {
    /// The number of dense columns.
    numbers: usize,
    pub groups: Vec<GroupSums<R>>,
    /// A table for each group with each group before it, and one for the missing values with each other.
    tables: Vec<PairTable<R>>,
}

/// The table of the group `later` with the group `earlier`, whose rows are those of `later`.
fn table_of(later: Group, earlier: Group) -> usize {
    if later == earlier { 0 } else { 1 + later.0 * (later.0 - 1) / 2 + earlier.0 }
}

impl<R: Real> Indicators<R> {
    pub fn new(numbers: usize, categories: usize) -> Self {
        let tables = Self::table_count(categories);
        Self { numbers, groups: vec![GroupSums::default(); categories + 1], tables: vec![PairTable::default(); tables] }
    }

    fn table_count(categories: usize) -> usize {
        1 + categories.saturating_mul(categories + 1) / 2
    }

    /// The memory that its tables take beside their cells.
    pub fn table_bytes(categories: usize) -> usize {
        Self::table_count(categories).saturating_mul(size_of::<PairTable<R>>())
    }

    /// The two groups of each table, in the order of the tables.
    fn group_pairs(&self) -> impl Iterator<Item = (Group, Group)> + use<R> {
        let of_two =
            (1..self.groups.len()).flat_map(|later| (0..later).map(move |earlier| (Group(later), Group(earlier))));
        std::iter::once((Group::MISSING, Group::MISSING)).chain(of_two)
    }

    /// Every indicator, group by group.
    pub fn all(&self) -> impl Iterator<Item = Indicator> + use<R> {
        let sizes = Vec::from_iter(self.groups.iter().map(|group| group.weights.len() as u32));
        let groups = sizes.into_iter().enumerate();
        groups.flat_map(|(group, size)| (0..size).map(move |code| Indicator { group: Group(group), code }))
    }

    /// Makes room for the indicators that `tally` has found.
    pub fn grow(&mut self, tally: &Tally) {
        for (group, sums) in self.groups.iter_mut().enumerate() {
            let size = Group(group).size(tally);
            sums.weights.resize(size, R::default());
            sums.sums.resize(size * self.numbers, R::default());
        }
        for ((later, earlier), table) in self.group_pairs().zip(&mut self.tables) {
            table.grow(self.groups[later.0].weights.len(), self.groups[earlier.0].weights.len());
        }
    }

    /// Σw over the rows that have an indicator.
    #[inline]
    pub fn weight(&self, indicator: Indicator) -> R {
        self.groups[indicator.group.0].weights[indicator.code as usize]
    }

    /// Σw over the rows that have both.
    #[inline]
    pub fn joint_weight(&self, a: Indicator, b: Indicator) -> R {
        let later = a.max(b);
        let earlier = a.min(b);
        if a == b {
            self.weight(a)
        } else if a.group == b.group && a.group != Group::MISSING {
            R::default()
        } else {
            self.tables[table_of(later.group, earlier.group)].get((later.code, earlier.code))
        }
    }

    /// Adds to the weight of the rows that have both. Two levels of one term cannot be given.
    #[inline]
    pub fn add_joint_weight(&mut self, a: Indicator, b: Indicator, weight: R) {
        let later = a.max(b);
        let earlier = a.min(b);
        if a == b {
            self.groups[a.group.0].weights[a.code as usize] += weight;
        } else {
            self.tables[table_of(later.group, earlier.group)].add((later.code, earlier.code), weight);
        }
    }

    /// Adds each row's weight to its level of each term, and to each pair of those. One pair of terms at a time keeps
    /// to one table, and can prefetch from it.
    pub fn add_level_weights(&mut self, codes: &[Vec<u32>], weight: impl Fn(usize) -> R) {
        for (category, own) in codes.iter().enumerate() {
            let group = Group::of_levels(Category(category));
            let weights = &mut self.groups[group.0].weights;
            for (row, &code) in own.iter().enumerate() {
                weights[code as usize] += weight(row);
            }
            for (earlier, theirs) in codes[..category].iter().enumerate() {
                self.tables[table_of(group, Group::of_levels(Category(earlier)))].add_each(own, theirs, &weight);
            }
        }
    }

    /// Σw(x − origin) of each dense column, over an indicator's rows.
    #[inline]
    pub fn sums(&self, indicator: Indicator) -> &[R] {
        &self.groups[indicator.group.0].sums[indicator.code as usize * self.numbers..][..self.numbers]
    }

    /// The same, followed by the sums of the group's later indicators.
    #[inline(always)]
    pub fn sums_from_mut(&mut self, indicator: Indicator) -> &mut [R] {
        &mut self.groups[indicator.group.0].sums[indicator.code as usize * self.numbers..]
    }

    /// Each pair of different indicators that share a row, the later one first, with their weight. The order is not fixed.
    pub fn pairs(&self) -> impl Iterator<Item = (Indicator, Indicator, R)> {
        self.group_pairs().zip(&self.tables).flat_map(|((later, earlier), table)| {
            table.entries().map(move |((row, column), weight)| {
                (Indicator { group: later, code: row }, Indicator { group: earlier, code: column }, weight)
            })
        })
    }

    pub fn scale(&mut self, factor: R) {
        for group in &mut self.groups {
            for sum in group.weights.iter_mut().chain(&mut group.sums) {
                *sum = *sum * factor;
            }
        }
        for table in &mut self.tables {
            table.scale(factor);
        }
    }

    /// Adds the sums of `other`, whose indicators `renumbering` gives their codes here. With none, they have the same.
    pub fn merge(&mut self, other: &Self, renumbering: Option<&Renumbering>) {
        let numbers = self.numbers;
        let ours = |theirs: Indicator| match renumbering {
            Some(renumbering) => {
                Indicator { code: theirs.group.renumbering(renumbering)[theirs.code as usize], ..theirs }
            }
            None => theirs,
        };
        for theirs in other.all() {
            let own = ours(theirs);
            self.add_joint_weight(own, own, other.weight(theirs));
            R::axpy(&mut self.sums_from_mut(own)[..numbers], 1.0.into(), other.sums(theirs));
        }
        other.pairs().for_each(|(a, b, weight)| self.add_joint_weight(ours(a), ours(b), weight));
    }
}
