//! Adds held rows to the moments of their groups. Each group numbers its own levels, so it takes only the memory that a
//! separate fit of its rows would. When rows are added depends only on the data.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::fast::RandomState;
use rayon::prelude::*;

use super::accumulate::Accumulator;
use super::flat::FlatSums;
use super::held::{HeldRows, Record};
use super::partitioned::{Key, Moments};
use super::sums::Sums;
use crate::kernel::{Real, addresses, prefetch_all, row_starts, transpose};
use crate::runtime::error::Result;
use crate::tally::{Category, LevelId, Levels, Product, Tally};
use crate::tile::{Decay, MissingValues, Parting, Shape, Tile, rows_for};

/// The flat sums are used for this many groups, once they take less memory than the held rows, or if the rows can
/// wait no longer. They always take less than moments of their own.
const GROUPS_FOR_FLAT: usize = 100;
const ROWS_FOR_FLAT: usize = 8;
/// The groups are shared among threads in this many runs, if there are that many rows.
const RUNS: usize = 32;
const ROWS_WORTH_SHARING: usize = 1 << 15;
/// How far ahead the rows of a group are prefetched.
const ROWS_AHEAD: usize = 24;

/// A held row: the number of its tile, and its own number there.
type Place = (u32, u32);

/// Makes tiles of held rows, for one group after another.
struct Gatherer<'a, R: Real> {
    held: &'a [HeldRows],
    /// Those that the rows' codes are of.
    levels: &'a Levels,
    shape: Shape,
    has_missing: bool,
    products_with_gaps: &'a [Product],
    accumulator: Accumulator<R>,
    tile: Tile,
    words: Vec<f64>,
    /// The present group's code for each category and code that it has met.
    codes: HashMap<(usize, u32), u32, RandomState>,
}

impl<R: Real> Gatherer<'_, R> {
    /// Fills the tile with the first `rows` of `places`, and counts them in their group's `tally`.
    fn gather(&mut self, places: &[Place], rows: usize, tally: &mut Tally) {
        let Self { held, shape, tile, words, .. } = self;
        let Record { codes, values, width } = Record::of::<R>(*shape);
        let words_of = |&(number, row): &Place| &held[number as usize].words[row as usize * width..][..width];
        words.resize(rows * width, 0.0);
        for (row, (place, to)) in places.iter().zip(words.chunks_exact_mut(width)).enumerate() {
            if let Some(soon) = places.get(row + ROWS_AHEAD) {
                prefetch_all(addresses(words_of(soon)));
            }
            to.copy_from_slice(words_of(place));
        }
        tile.rows = rows;
        tally.rows += rows as u64;

        let (numbers, stride) = (shape.numbers(), tile.numbers.stride());
        transpose(words, width, (rows, numbers), tile.numbers.values_mut(), stride);
        for column in (0..numbers).filter(|_| R::PRECISE) {
            let lows = words.iter().skip(numbers + column).step_by(width);
            tile.numbers.words_mut(column).1.iter_mut().zip(lows).for_each(|(to, &low)| *to = low);
        }
        tile.missing.clear();
        for feature in (0..shape.dense).filter(|_| self.has_missing) {
            let column = tile.numbers.column(feature);
            let rows = Vec::from_iter((0..rows as u32).filter(|&row| column[row as usize].is_nan()));
            if !rows.is_empty() {
                tile.missing.push(MissingValues {
                    feature,
                    indicator: tally.add_missing(feature, rows.len() as u64),
                    rows,
                });
            }
        }
        tile.partial_products.clear();
        for product in self.products_with_gaps {
            tally.add_product_gaps(product, tile);
        }

        tile.codes.resize_with(shape.categories, Vec::new);
        tile.values.resize_with(shape.categories, Vec::new);
        for category in (0..shape.categories).map(Category) {
            let own_code = |words: &[f64]| {
                let code = words[codes + category.0] as u32;
                let intern = || tally.levels.intern(category, self.levels.name(LevelId { category, code })).code;
                *self.codes.entry((category.0, code)).or_insert_with(intern)
            };
            tile.codes[category.0] = words.chunks_exact(width).map(own_code).collect();
            tally.levels.count_rows(category, &tile.codes[category.0]);
            tile.values[category.0].clear();
            tile.values[category.0]
                .extend(words.chunks_exact(width).filter_map(|words| words.get(values + category.0)));
        }
        self.gather_weights_and_folds(&places[..rows], tally);
    }

    fn gather_weights_and_folds(&mut self, places: &[Place], tally: &mut Tally) {
        let Self { held, tile, .. } = self;
        let rows = || places.iter().map(|&(number, row)| (&held[number as usize], row as usize));
        tile.weights.clear();
        if held.first().is_some_and(|first| !first.weights.is_empty()) {
            tile.weights.extend(rows().map(|(own, row)| own.weights.get(row).copied().unwrap_or(1.0)));
        }
        if let Some(half_life) = held.first().and_then(|first| first.half_life) {
            let times = Vec::from_iter(rows().map(|(own, row)| own.times.get(row).copied().unwrap_or(0.0)));
            times.iter().for_each(|&time| tally.note_newest(time));
            tile.decay = Decay { half_life: Some(half_life), times, weights: std::mem::take(&mut tile.weights) };
            tile.apply_decay();
        }
        tile.keys.clear();
        if held.first().is_some_and(|first| !first.folds.is_empty()) {
            tile.keys.extend(rows().map(|(own, row)| own.folds.get(row).copied().unwrap_or(0)));
        }
    }

    /// Adds the first `rows` of `places` to `group`.
    fn add(&mut self, places: &[Place], rows: usize, tile_rows: usize, group: &mut Moments<R>) {
        self.codes.clear();
        std::mem::swap(&mut self.accumulator.parts, &mut group.parts);
        for first in (0..rows).step_by(tile_rows) {
            self.gather(&places[first..], tile_rows.min(rows - first), &mut group.tally);
            self.accumulator.add(&mut self.tile, &group.tally);
        }
        std::mem::swap(&mut self.accumulator.parts, &mut group.parts);
    }
}

impl<R: Real> Moments<R> {
    /// Whether the held rows are to be added to the flat sums. `tally` is its own.
    fn is_flat_due(&self, tally: &Tally, shape: Shape, patience: usize) -> bool {
        let groups = tally.groups.total();
        let has_enough = || !self.flat.is_empty() || self.held_rows() > ROWS_FOR_FLAT.min(patience) * groups;
        FlatSums::suits::<R>(shape)
            && groups >= GROUPS_FOR_FLAT
            && self.held.last().is_some_and(HeldRows::is_plain)
            && has_enough()
    }

    fn held_rows(&self) -> usize {
        self.held.iter().map(HeldRows::rows).sum()
    }

    /// Sums the held rows, as far as that is quick. They stay held while there are at most `patience` for each group. `tally`
    /// is its own, and `check` is asked for the memory that it would grow by.
    pub fn sum_held(
        &mut self,
        (tally, shape, folds): (&Tally, Shape, usize),
        patience: usize,
        check: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let groups = tally.groups.total();
        if self.is_flat_due(tally, shape, patience) {
            check(FlatSums::bytes_for(shape, groups).saturating_sub(self.flat.bytes()))?;
            for rows in self.held.iter_mut().filter(|rows| !rows.are_left) {
                self.flat.take(rows, shape, groups);
            }
            self.held.retain(|rows| rows.rows() > 0);
        }
        if self.held_rows() > patience * groups {
            self.check_new_groups(groups, shape, folds, &check)?;
            self.add_held(tally, shape, check)?;
        }
        Ok(())
    }

    /// Asks `check` for the memory of the groups that the held rows will give their first moments, their levels aside.
    fn check_new_groups(
        &self,
        groups: usize,
        shape: Shape,
        folds: usize,
        check: impl Fn(usize) -> Result<()>,
    ) -> Result<()> {
        let new = groups.saturating_sub(self.groups.len());
        let with_rows = new.min(self.held_rows());
        let parts = with_rows.saturating_mul(folds).min(self.held_rows());
        let of_part = Self::part_bytes(shape, 0, 0) + size_of::<Sums<R>>();
        check((new * size_of::<Self>()).saturating_add(parts.saturating_mul(of_part)))
    }

    /// The rows of a group that are not held.
    pub fn rows_summed(&self, group: usize, shape: Shape) -> u64 {
        let own = self.groups.get(group).map_or(0, |own| own.tally.rows);
        own.saturating_add(self.flat.own(group, shape).map_or(0, |(count, _)| count as u64))
    }

    /// The moments of one group, once no rows are held.
    pub fn group(&self, group: usize) -> Cow<'_, Self> {
        let own = self.groups.get(group).map_or_else(Cow::default, Cow::Borrowed);
        let shape = self.parts.values().next().map(Sums::shape);
        let Some(sums) = shape.and_then(|shape| self.flat.of(group, shape)) else { return own };
        let mut more = Self::default();
        more.tally.rows = sums.rows;
        more.parts.insert(Key::default(), sums);
        let mut own = own.into_owned();
        own.merge(more);
        Cow::Owned(own)
    }

    /// Puts every row in the moments of its group.
    pub fn gather_groups(&mut self, shape: Shape) {
        let tally = std::mem::take(&mut self.tally);
        self.add_held(&tally, shape, |_| Ok(())).expect("only its check can fail");
        if !self.flat.is_empty() {
            self.groups = (0..tally.groups.total()).map(|group| self.group(group).into_owned()).collect();
            self.flat = FlatSums::default();
        }
        self.tally = tally;
        self.settle();
    }

    /// Adds the held rows to the moments of their groups. After each group, `check` is told how much they have grown.
    fn add_held(&mut self, tally: &Tally, shape: Shape, check: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        let held = &std::mem::take(&mut self.held);
        let Some(first) = held.first() else { return Ok(()) };
        let count = tally.groups.total();
        let grown = AtomicUsize::new(count.saturating_sub(self.groups.len()) * Self::default().bytes_as_group());
        self.groups.resize_with(count, Self::default);

        // A counting sort, which keeps the order of each group's rows.
        let starts = row_starts(count, held.iter().flat_map(|own| &own.groups).map(|&group| group as usize));
        let mut next = starts.clone();
        let mut places = vec![(0, 0); starts[count]];
        for (own, number) in held.iter().zip(0..) {
            for (&group, row) in own.groups.iter().zip(0..) {
                places[next[group as usize]] = (number, row);
                next[group as usize] += 1;
            }
        }

        let parting = if first.folds.is_empty() { Parting::Whole } else { Parting::Many };
        let longest = starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        let tile_rows = rows_for(shape.numbers(), Parting::Whole).min(longest).max(1);
        let run = if places.len() < ROWS_WORTH_SHARING { count } else { count.div_ceil(RUNS) };
        let levels = &tally.levels;
        let products_with_gaps = &tally.products_with_gaps();
        self.groups.par_chunks_mut(run).enumerate().try_for_each(|(number, groups)| {
            let mut gatherer = Gatherer {
                held,
                levels,
                shape,
                has_missing: held.iter().any(|own| own.has_missing),
                products_with_gaps,
                accumulator: Accumulator::new(shape, parting, tile_rows),
                tile: Tile::new::<R>(tile_rows, shape.numbers()),
                words: Vec::new(),
                codes: HashMap::default(),
            };
            for (group, ends) in groups.iter_mut().zip(starts[number * run..].windows(2)) {
                let before = group.bytes_as_group();
                gatherer.add(&places[ends[0]..], ends[1] - ends[0], tile_rows, group);
                let more = group.bytes_as_group().saturating_sub(before);
                if more > 0 {
                    check(grown.fetch_add(more, Relaxed) + more)?;
                }
            }
            Ok(())
        })
    }
}
