//! Moments while they are accumulated. Under `--by`, rows are held until their groups have enough to be summed together.
//! When that is depends only on the data. Held rows never leave this file's type: what it gives out is sums.
//!
//! The rows of several files may wait together, but each file's are added to a group in a step of their own. The sums
//! therefore have the bits that adding them after every file would give, and a later run can go on from any total.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::fast::RandomState;
use rayon::prelude::*;

use super::accumulate::Accumulator;
use super::flat::FlatSums;
use super::held::{HeldRows, Record};
use super::partitioned::Moments;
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

/// Replaces `to` with the value that each of `places` has in one `list` of the held rows. A pass may have no such list.
fn copy_held<T: Copy>(held: &[HeldRows], places: &[Place], list: impl Fn(&HeldRows) -> &Vec<T>, to: &mut Vec<T>) {
    to.clear();
    if !list(&held[0]).is_empty() {
        to.extend(places.iter().map(|&(number, row)| list(&held[number as usize])[row as usize]));
    }
}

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
    records: Vec<f64>,
    /// The present group's code for each category and code that it has met.
    codes: HashMap<(usize, u32), u32, RandomState>,
}

impl<R: Real> Gatherer<'_, R> {
    /// Fills the tile with the first `rows` of `places`, and counts them in their group's `tally`.
    fn gather(&mut self, places: &[Place], rows: usize, tally: &mut Tally) {
        let Self { held, shape, tile, records, .. } = self;
        let Record { codes, values, width } = Record::of::<R>(*shape);
        let record_at = |&(number, row): &Place| &held[number as usize].records[row as usize * width..][..width];
        records.resize(rows * width, 0.0);
        for (row, (place, to)) in places.iter().zip(records.chunks_exact_mut(width)).enumerate() {
            if let Some(soon) = places.get(row + ROWS_AHEAD) {
                prefetch_all(addresses(record_at(soon)));
            }
            to.copy_from_slice(record_at(place));
        }
        tile.rows = rows;
        tally.rows += rows as u64;

        let (numbers, stride) = (shape.numbers(), tile.numbers.stride());
        transpose(records, width, (rows, numbers), tile.numbers.values_mut(), stride);
        if R::PRECISE {
            for column in 0..numbers {
                for (low, record) in tile.numbers.words_mut(column).1.iter_mut().zip(records.chunks_exact(width)) {
                    *low = record[numbers + column];
                }
            }
        }
        tile.missing.clear();
        let features_with_gaps = if self.has_missing { shape.dense } else { 0 };
        for feature in 0..features_with_gaps {
            let column = tile.numbers.column(feature);
            let rows = Vec::from_iter((0..rows as u32).filter(|&row| column[row as usize].is_nan()));
            if !rows.is_empty() {
                let indicator = tally.add_missing(feature, rows.len() as u64);
                tile.missing.push(MissingValues { feature, indicator, rows });
            }
        }
        tile.partial_products.clear();
        for product in self.products_with_gaps {
            tally.add_product_gaps(product, tile);
        }

        tile.codes.resize_with(shape.categories, Vec::new);
        tile.values.resize_with(shape.categories, Vec::new);
        for (number, (tile_codes, tile_values)) in tile.codes.iter_mut().zip(&mut tile.values).enumerate() {
            let category = Category(number);
            tile_codes.clear();
            tile_values.clear();
            for record in records.chunks_exact(width) {
                let code = record[codes + number] as u32;
                let intern = || tally.levels.intern(category, self.levels.name(LevelId { category, code })).code;
                tile_codes.push(*self.codes.entry((number, code)).or_insert_with(intern));
                tile_values.extend(record.get(values + number));
            }
            tally.levels.count_rows(category, tile_codes);
        }
        self.gather_weights_and_keys(&places[..rows], tally);
    }

    fn gather_weights_and_keys(&mut self, places: &[Place], tally: &mut Tally) {
        let Self { held, tile, .. } = self;
        copy_held(held, places, |rows| &rows.weights, &mut tile.weights);
        copy_held(held, places, |rows| &rows.folds, &mut tile.keys);
        copy_held(held, places, |rows| &rows.periods, &mut tile.periods);
        if let Some(half_life) = held[0].half_life {
            let Decay { times, weights, .. } = &mut tile.decay;
            copy_held(held, places, |rows| &rows.times, times);
            std::mem::swap(weights, &mut tile.weights);
            for (row, &time) in times.iter().enumerate() {
                tally.note_newest(time);
                if let Some(&period) = tile.periods.get(row) {
                    tally.note_period(period, time);
                }
            }
            tile.decay.half_life = Some(half_life);
            tile.apply_decay();
        }
    }

    /// Adds the first `rows` of `places` to `group`. No tile has rows of two files.
    fn add(&mut self, places: &[Place], rows: usize, tile_rows: usize, group: &mut Moments<R>) {
        let held = self.held;
        let file_of = |&(number, _): &Place| held[number as usize].file;
        self.codes.clear();
        std::mem::swap(&mut self.accumulator.parts, &mut group.parts);
        let mut first = 0;
        while first < rows {
            let next = &places[first..rows.min(first + tile_rows)];
            let count = next.partition_point(|place| file_of(place) == file_of(&next[0]));
            self.gather(&places[first..], count, &mut group.tally);
            self.accumulator.add(&mut self.tile, &group.tally);
            first += count;
        }
        std::mem::swap(&mut self.accumulator.parts, &mut group.parts);
    }
}

#[derive(Default)]
pub struct Pending<R: Real> {
    /// Its pooled parts and its tally have every row, but its groups lack those that are held.
    pub moments: Moments<R>,
    held: Vec<HeldRows>,
    /// The memory of the groups' moments, which takes long to count.
    group_bytes: usize,
}

impl<R: Real> From<Moments<R>> for Pending<R> {
    fn from(moments: Moments<R>) -> Self {
        Self { group_bytes: moments.group_bytes(), moments, held: Vec::new() }
    }
}

impl<R: Real> Pending<R> {
    /// The most memory that a row takes while it is held and sorted.
    pub fn row_bytes(shape: Shape) -> usize {
        /// Its weight, its time, its group and fold, and its place in the order.
        const BESIDE_RECORD: usize = 4;
        size_of::<f64>() * (Record::of::<R>(shape).width + BESIDE_RECORD)
    }

    pub fn bytes(&self) -> usize {
        let Moments { tally, parts, flat, .. } = &self.moments;
        let of_rows: usize = self.held.iter().map(HeldRows::bytes).sum();
        tally.bytes() + parts.bytes() + self.group_bytes + flat.bytes() + of_rows
    }

    pub fn held_rows(&self) -> usize {
        self.held.iter().map(HeldRows::rows).sum()
    }

    /// Holds the rows of a tile for their groups.
    pub fn hold(&mut self, tile: &Tile, shape: Shape) {
        self.held.push(HeldRows::new::<R>(tile, shape));
    }

    /// Whether any of its rows have been added to their groups.
    pub fn has_group_sums(&self) -> bool {
        !self.moments.groups.is_empty() || self.moments.flat.groups() > 0
    }

    /// Merges rows of the file with this number, but leaves the moments to be settled.
    pub fn append(&mut self, other: Self, file: usize, shape: Shape) {
        let changes_groups = !other.moments.groups.is_empty();
        let renumbering = self.moments.append(other.moments);
        for mut rows in other.held {
            if let Some(renumbering) = &renumbering {
                rows.renumber(renumbering, Record::of::<R>(shape));
            }
            self.held.push(HeldRows { file, ..rows });
        }
        if changes_groups {
            self.group_bytes = self.moments.group_bytes();
        }
    }

    /// Whether the held rows are to be added to the flat sums of so many groups.
    fn is_flat_due(&self, groups: usize, shape: Shape, patience: usize) -> bool {
        let has_enough = || self.moments.flat.groups() > 0 || self.held_rows() > ROWS_FOR_FLAT.min(patience) * groups;
        FlatSums::suits::<R>(shape)
            && groups >= GROUPS_FOR_FLAT
            && self.held.last().is_some_and(HeldRows::is_plain)
            && has_enough()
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
        if self.is_flat_due(groups, shape, patience) {
            let flat = &mut self.moments.flat;
            check(flat.bytes_to_grow(shape.numbers(), groups))?;
            flat.grow(shape.numbers(), groups);
            for rows in self.held.iter_mut().filter(|rows| !rows.are_left) {
                flat.take(rows);
            }
            self.held.retain(|rows| rows.rows() > 0);
        }
        if self.held_rows() > patience * groups {
            check(self.new_group_bytes(groups, shape, folds))?;
            self.add_held(tally, shape, check)?;
            self.group_bytes = self.moments.group_bytes();
        }
        Ok(())
    }

    /// The memory of the groups that the held rows will give their first moments, their levels aside.
    fn new_group_bytes(&self, groups: usize, shape: Shape, folds: usize) -> usize {
        let new = groups.saturating_sub(self.moments.groups.len());
        let parts = new.saturating_mul(folds).min(self.held_rows());
        let of_part = Moments::<R>::part_bytes(shape, 0, 0) + size_of::<Sums<R>>();
        (new * size_of::<Moments<R>>()).saturating_add(parts.saturating_mul(of_part))
    }

    /// Adds the held rows to the moments of their groups. After each group, `check` is told how much they have grown.
    fn add_held(&mut self, tally: &Tally, shape: Shape, check: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        let held = &std::mem::take(&mut self.held);
        let count = tally.groups.total();
        let groups = &mut self.moments.groups;
        let grown = AtomicUsize::new(count.saturating_sub(groups.len()) * Moments::<R>::default().bytes_as_group());
        groups.resize_with(count, Moments::default);

        // A counting sort, which keeps the order of each group's rows.
        let starts = row_starts(count, held.iter().flat_map(|rows| &rows.groups).map(|&group| group as usize));
        let mut next = starts.clone();
        let mut places = vec![(0, 0); starts[count]];
        for (rows, number) in held.iter().zip(0..) {
            for (&group, row) in rows.groups.iter().zip(0..) {
                places[next[group as usize]] = (number, row);
                next[group as usize] += 1;
            }
        }

        let parting =
            if held[0].folds.is_empty() && held[0].periods.is_empty() { Parting::Whole } else { Parting::Many };
        let longest = starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        let tile_rows = rows_for(shape.numbers(), Parting::Whole).min(longest).max(1);
        let run = if places.len() < ROWS_WORTH_SHARING { count } else { count.div_ceil(RUNS) };
        let levels = &tally.levels;
        let products_with_gaps = &tally.products_with_gaps();
        groups.par_chunks_mut(run).enumerate().try_for_each(|(number, groups)| {
            let mut gatherer = Gatherer {
                held,
                levels,
                shape,
                has_missing: held.iter().any(|rows| rows.has_missing),
                products_with_gaps,
                accumulator: Accumulator::new(shape, parting, tile_rows),
                tile: Tile::new::<R>(tile_rows, shape.numbers()),
                records: Vec::new(),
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
