//! The sums of the 0/1 columns: the levels of each categorical term, and the rows in which a dense feature is missing.
//! No such column is ever expanded. The cells of a cross, and the rows that lack a factor of a product, are kept in the
//! same way. Those can have other values than 1, and each sum below is then multiplied by them.
//!
//! | Block | Holds |
//! | --- | --- |
//! | a term's own diagonal | Σw for each level. Two levels of one term never share a row. |
//! | indicators × dense | Σw(x − origin) over each indicator's rows |
//! | indicators × indicators | Σw for each pair, in one [`PairTable`] for each two sets |

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::pairs::PairTable;
use crate::kernel::{Real, addresses, prefetch_all, prefetch_at};
use crate::tally::{Category, LevelId, Renumbering, Tally};
use crate::tile::{Shape, Tile};

/// How far ahead a merge prefetches.
const INDICATORS_AHEAD: usize = 8;
/// Threads share the merging and the settling of sparse tables that take this much memory.
const BYTES_WORTH_SHARING: usize = 1 << 20;

/// A set of indicators that are numbered together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndicatorSet(pub usize);

impl IndicatorSet {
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
    pub set: IndicatorSet,
    pub code: u32,
}

impl Indicator {
    pub fn missing(code: u32) -> Self {
        Self { set: IndicatorSet::MISSING, code }
    }

    /// The level that it is, unless it marks missing values.
    pub fn level(self) -> Option<LevelId> {
        Some(LevelId { category: Category(self.set.0.checked_sub(1)?), code: self.code })
    }
}

impl From<LevelId> for Indicator {
    fn from(level: LevelId) -> Self {
        Self { set: IndicatorSet::of_levels(level.category), code: level.code }
    }
}

/// The sums of one set's indicators.
#[derive(Clone, Default)]
pub struct SetSums<R> {
    /// Σw over each one's rows.
    pub weights: Vec<R>,
    /// Σw times the square of its value. Empty unless some indicator can have values, as it is otherwise the same.
    pub squares: Vec<R>,
    /// For each one in turn, Σw(x − origin) of every dense column.
    pub sums: Vec<R>,
}

#[derive(Clone)]
pub struct Indicators<R> {
    /// The number of dense columns.
    numbers: usize,
    pub has_values: bool,
    pub sets: Vec<SetSums<R>>,
    /// A table for each set with each set before it, and one for the missing values with each other.
    tables: Vec<PairTable<R>>,
}

/// The table of the set `later` with the set `earlier`, whose rows are those of `later`.
fn table_of(later: IndicatorSet, earlier: IndicatorSet) -> usize {
    if later == earlier { 0 } else { 1 + later.0 * (later.0 - 1) / 2 + earlier.0 }
}

impl<R: Real> Indicators<R> {
    pub fn new(shape: Shape) -> Self {
        Self {
            numbers: shape.numbers(),
            has_values: shape.has_values,
            sets: vec![SetSums::default(); shape.categories + 1],
            tables: vec![PairTable::default(); Self::table_count(shape.categories)],
        }
    }

    fn table_count(categories: usize) -> usize {
        1 + categories.saturating_mul(categories + 1) / 2
    }

    /// The most memory that the sums of `indicators` indicators take after `rows` rows.
    pub fn most_bytes(shape: Shape, indicators: usize, rows: usize) -> usize {
        let tables = Self::table_count(shape.categories);
        let every_pair = indicators.saturating_mul(indicators).saturating_mul(size_of::<R>()) / 2;
        let of_levels = tables - 1 - shape.categories;
        let pairs = of_levels.saturating_mul(rows).saturating_mul(PairTable::<R>::BYTES_PER_ROW).min(every_pair);
        let sums = indicators.saturating_mul((shape.numbers() + 1 + usize::from(shape.has_values)) * size_of::<R>());
        tables.saturating_mul(size_of::<PairTable<R>>()).saturating_add(pairs).saturating_add(sums)
    }

    pub fn bytes(&self) -> usize {
        let sums: usize = self.sets.iter().map(|set| set.weights.len() + set.squares.len() + set.sums.len()).sum();
        sums * size_of::<R>() + self.tables.iter().map(PairTable::bytes).sum::<usize>()
    }

    /// The part of that which is in sparse tables.
    pub fn sparse_bytes(&self) -> usize {
        self.tables.iter().filter(|table| !table.is_dense()).map(PairTable::bytes).sum()
    }

    /// The two sets of each table, in the order of the tables.
    fn set_pairs(&self) -> impl Iterator<Item = (IndicatorSet, IndicatorSet)> + use<R> {
        let of_two = (1..self.sets.len())
            .flat_map(|later| (0..later).map(move |earlier| (IndicatorSet(later), IndicatorSet(earlier))));
        std::iter::once((IndicatorSet::MISSING, IndicatorSet::MISSING)).chain(of_two)
    }

    /// Every indicator, set by set.
    pub fn all(&self) -> impl Iterator<Item = Indicator> + use<R> {
        let sizes = Vec::from_iter(self.sets.iter().map(|set| set.weights.len() as u32));
        let sets = sizes.into_iter().enumerate();
        sets.flat_map(|(set, size)| (0..size).map(move |code| Indicator { set: IndicatorSet(set), code }))
    }

    /// Makes room for the indicators that `tally` has found.
    pub fn grow(&mut self, tally: &Tally) {
        for (set, sums) in self.sets.iter_mut().enumerate() {
            let size = IndicatorSet(set).size(tally);
            sums.weights.resize(size, R::default());
            sums.squares.resize(if self.has_values { size } else { 0 }, R::default());
            sums.sums.resize(size * self.numbers, R::default());
        }
        for ((later, earlier), table) in self.set_pairs().zip(&mut self.tables) {
            let rows = self.sets[later.0].weights.len();
            let columns = self.sets[earlier.0].weights.len();
            if earlier == IndicatorSet::MISSING {
                // Imputing looks up its cells, and it is no larger than the indicators' sums.
                table.grow_dense(rows, columns);
            } else {
                table.grow(rows, columns, tally.rows);
            }
        }
    }

    /// Sums each pair's weights. Until then, [`pairs`](Self::pairs) may give a pair more than once.
    pub fn settle(&mut self) {
        self.change_tables(self.sparse_bytes(), |_, table| table.settle());
    }

    /// Calls `change` with each table and its number, to work on so many `bytes`. On a worker's thread, the others help.
    fn change_tables(&mut self, bytes: usize, change: impl Fn(usize, &mut PairTable<R>) + Sync) {
        if bytes >= BYTES_WORTH_SHARING && rayon::current_thread_index().is_some() {
            self.tables.par_iter_mut().enumerate().with_max_len(1).for_each(|(number, table)| change(number, table));
        } else {
            self.tables.iter_mut().enumerate().for_each(|(number, table)| change(number, table));
        }
    }

    /// Lets [`joint_weight`](Self::joint_weight) be asked of any two levels of the chosen terms.
    pub fn make_dense(&mut self, is_chosen: impl Fn(IndicatorSet) -> bool) {
        for ((later, earlier), table) in self.set_pairs().zip(&mut self.tables) {
            if is_chosen(later) && is_chosen(earlier) {
                table.make_dense();
            }
        }
    }

    /// The codes of each two levels of the terms `a` and `b` that share a row, with their weight, in no fixed order.
    pub fn pairs_of(&self, a: IndicatorSet, b: IndicatorSet) -> impl Iterator<Item = (u32, u32, R)> {
        let entries = self.tables[table_of(a.max(b), a.min(b))].entries();
        entries.map(
            move |((later, earlier), weight)| if a > b { (later, earlier, weight) } else { (earlier, later, weight) },
        )
    }

    /// Calls `visit` with those of them that have one of these codes of `a`.
    #[inline]
    pub fn each_pair_of(
        &self,
        a: IndicatorSet,
        codes: Range<u32>,
        b: IndicatorSet,
        mut visit: impl FnMut(u32, u32, R),
    ) {
        let table = &self.tables[table_of(a.max(b), a.min(b))];
        if a > b {
            table.each_in(codes, 0..u32::MAX, |(later, earlier), weight| visit(later, earlier, weight));
        } else {
            table.each_in(0..u32::MAX, codes, |(later, earlier), weight| visit(earlier, later, weight));
        }
    }

    /// Σw over the rows that have an indicator.
    #[inline]
    pub fn weight(&self, indicator: Indicator) -> R {
        self.sets[indicator.set.0].weights[indicator.code as usize]
    }

    /// A set's own diagonal of ΦᵀWΦ.
    #[inline]
    pub fn squares(&self, set: IndicatorSet) -> &[R] {
        let sums = &self.sets[set.0];
        if self.has_values { &sums.squares } else { &sums.weights }
    }

    /// Σw over the rows that have both. For levels of two terms, their table must have been made dense.
    #[inline]
    pub fn joint_weight(&self, a: Indicator, b: Indicator) -> R {
        let later = a.max(b);
        let earlier = a.min(b);
        if a == b {
            self.squares(a.set)[a.code as usize]
        } else if a.set == b.set && a.set != IndicatorSet::MISSING {
            R::default()
        } else {
            self.tables[table_of(later.set, earlier.set)].get((later.code, earlier.code))
        }
    }

    /// Adds to an indicator's entry of the diagonal, where that is kept apart from its weight.
    #[inline]
    pub fn add_square(&mut self, indicator: Indicator, square: R) {
        if let Some(sum) = self.sets[indicator.set.0].squares.get_mut(indicator.code as usize) {
            *sum += square;
        }
    }

    /// Adds to the weight of the rows that have both. Two levels of one term cannot be given.
    #[inline]
    pub fn add_joint_weight(&mut self, a: Indicator, b: Indicator, weight: R) {
        let later = a.max(b);
        let earlier = a.min(b);
        if a == b {
            self.sets[a.set.0].weights[a.code as usize] += weight;
        } else {
            self.tables[table_of(later.set, earlier.set)].add((later.code, earlier.code), weight);
        }
    }

    /// Adds each row's weight to its level of each term, and to each pair of those. One pair of terms at a time keeps
    /// to one table, and can prefetch from it.
    pub fn add_level_weights(&mut self, tile: &Tile, weight: impl Fn(usize) -> R) {
        for category in 0..tile.codes.len() {
            match tile.values_of(category) {
                [] => self.add_category(tile, category, &weight),
                values => {
                    let weighted =
                        Vec::from_iter(values.iter().enumerate().map(|(row, &value)| weight(row) * value.into()));
                    self.add_category(tile, category, |row| weighted[row]);
                }
            }
        }
    }

    /// Adds one category to its own sums and to its pairs with each earlier one. `weighted` is a row's weight times its value.
    fn add_category(&mut self, tile: &Tile, category: usize, weighted: impl Fn(usize) -> R) {
        let set = IndicatorSet::of_levels(Category(category));
        let codes = &tile.codes[category];
        let SetSums { weights, squares, .. } = &mut self.sets[set.0];
        for (row, &code) in codes.iter().enumerate() {
            weights[code as usize] += weighted(row);
        }
        if self.has_values {
            for (row, &code) in codes.iter().enumerate() {
                squares[code as usize] += weighted(row) * tile.value(category, row).into();
            }
        }
        for (earlier, earlier_codes) in tile.codes[..category].iter().enumerate() {
            let table = &mut self.tables[table_of(set, IndicatorSet::of_levels(Category(earlier)))];
            match tile.values_of(earlier) {
                [] => table.add_each(codes, earlier_codes, &weighted),
                values => table.add_each(codes, earlier_codes, |row| weighted(row) * values[row].into()),
            }
        }
    }

    /// Σw(x − origin) of each dense column, over an indicator's rows.
    #[inline]
    pub fn sums(&self, indicator: Indicator) -> &[R] {
        &self.sets[indicator.set.0].sums[indicator.code as usize * self.numbers..][..self.numbers]
    }

    /// The same, followed by the sums of the set's later indicators.
    #[inline(always)]
    pub fn sums_from_mut(&mut self, indicator: Indicator) -> &mut [R] {
        &mut self.sets[indicator.set.0].sums[indicator.code as usize * self.numbers..]
    }

    /// Each pair of different indicators that share a row, the later one first, with their weight. The order is not fixed.
    pub fn pairs(&self) -> impl Iterator<Item = (Indicator, Indicator, R)> {
        self.set_pairs().zip(&self.tables).flat_map(|((later, earlier), table)| {
            table.entries().map(move |((row, column), weight)| {
                (Indicator { set: later, code: row }, Indicator { set: earlier, code: column }, weight)
            })
        })
    }

    /// Gives the rows of some levels to others of the same term. For each code, `moves` has the code that takes its rows,
    /// and what their values are multiplied by. The levels share no row, so their squares simply add up.
    pub fn move_rows(&mut self, set: IndicatorSet, moves: &[Option<(u32, R)>]) {
        let numbers = self.numbers;
        let SetSums { weights, squares, sums } = &mut self.sets[set.0];
        for (from, &destination) in moves.iter().enumerate() {
            let Some((to, factor)) = destination else { continue };
            let add = |values: &mut [R], from: usize, to: usize, factor: R| {
                let value = std::mem::take(&mut values[from]);
                values[to] += factor * value;
            };
            add(weights, from, to as usize, factor);
            add(squares, from, to as usize, factor * factor);
            for column in 0..numbers {
                add(sums, from * numbers + column, to as usize * numbers + column, factor);
            }
        }
        for other in (0..self.sets.len()).map(IndicatorSet).filter(|&other| other != set) {
            let mut pairs = Vec::from_iter(self.pairs_of(set, other).filter(|pair| moves[pair.0 as usize].is_some()));
            // Their own order depends on how the moments were merged.
            pairs.sort_unstable_by_key(|&(from, code, _)| (from, code));
            for (from, code, weight) in pairs {
                let Some((to, factor)) = moves[from as usize] else { continue };
                let partner = Indicator { set: other, code };
                self.add_joint_weight(Indicator { set, code: from }, partner, -weight);
                self.add_joint_weight(Indicator { set, code: to }, partner, factor * weight);
            }
        }
        self.settle();
    }

    pub fn scale(&mut self, factor: R) {
        for set in &mut self.sets {
            for sum in set.weights.iter_mut().chain(&mut set.squares).chain(&mut set.sums) {
                *sum = *sum * factor;
            }
        }
        for table in &mut self.tables {
            table.scale(factor);
        }
    }

    /// Adds the sums of `other`, which is settled. `renumbering` gives its indicators their codes here. With none, they
    /// have the same.
    pub fn merge(&mut self, other: &Self, renumbering: Option<&Renumbering>) {
        let numbers = self.numbers;
        let codes_of = |(set, sums): (usize, &SetSums<R>)| match renumbering {
            Some(renumbering) => Cow::Borrowed(IndicatorSet(set).renumbering(renumbering)),
            None => (0..sums.weights.len() as u32).collect(),
        };
        let codes = Vec::from_iter(other.sets.iter().enumerate().map(codes_of));
        for ((ours, theirs), codes) in self.sets.iter_mut().zip(&other.sets).zip(&codes) {
            for (k, (&weight, sums)) in theirs.weights.iter().zip(theirs.sums.chunks_exact(numbers)).enumerate() {
                if let Some(&soon) = codes.get(k + INDICATORS_AHEAD) {
                    prefetch_at(&ours.weights, soon as usize);
                    prefetch_all(addresses(&ours.sums[soon as usize * numbers..][..numbers]));
                }
                let code = codes[k];
                ours.weights[code as usize] += weight;
                for (sum, &more) in ours.sums[code as usize * numbers..].iter_mut().zip(sums) {
                    *sum += more;
                }
            }
            for (&code, &square) in codes.iter().zip(&theirs.squares) {
                ours.squares[code as usize] += square;
            }
        }
        // The missing values' own table is a lower triangle, which a renumbering does not keep.
        for ((row, column), weight) in other.tables[0].entries() {
            let [a, b] = [row, column].map(|code| Indicator::missing(codes[IndicatorSet::MISSING.0][code as usize]));
            self.add_joint_weight(a, b, weight);
        }
        let set_pairs = Vec::from_iter(self.set_pairs());
        self.change_tables(other.sparse_bytes(), |number, table| {
            let (later, earlier) = set_pairs[number];
            if later != earlier {
                table.merge(&other.tables[number], &codes[later.0], &codes[earlier.0]);
            }
        });
    }
}
