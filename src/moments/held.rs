//! Rows that wait to be added to their groups' moments. A tile of shuffled rows may have one row of each of a thousand
//! groups, and sums are quick to update only by many rows at once.

use crate::kernel::{LINE, Real, transpose};
use crate::tally::Renumbering;
use crate::tile::{Shape, Tile};

/// The rows of one tile.
#[derive(Default)]
pub(super) struct HeldRows {
    /// The number of their file, once they have left their unit.
    pub file: usize,
    pub groups: Vec<u32>,
    /// A [`Record`] for each row. A missing number is NaN.
    pub records: Vec<f64>,
    pub has_missing: bool,
    /// Whether the flat sums have left these rows, as each has a gap.
    pub are_left: bool,
    /// Each of these is empty if the pass has none. The weights are those before decay.
    pub weights: Vec<f64>,
    pub half_life: Option<f64>,
    pub folds: Vec<u32>,
    pub periods: Vec<u32>,
    pub times: Vec<f64>,
}

/// The layout of a row: its numbers, their low halves in double-double, its code in each category, and their values if any
/// has some.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub codes: usize,
    pub values: usize,
    pub width: usize,
}

impl Record {
    pub fn of<R: Real>(shape: Shape) -> Self {
        let codes = shape.numbers() * if R::PRECISE { 2 } else { 1 };
        let values = codes + shape.categories;
        Self { codes, values, width: values + if shape.has_values { shape.categories } else { 0 } }
    }
}

impl HeldRows {
    /// A copy of a tile.
    pub fn new<R: Real>(tile: &Tile, shape: Shape) -> Self {
        let Record { codes, values, width } = Record::of::<R>(shape);
        let (numbers, stride) = (shape.numbers(), tile.numbers.stride());
        let mut records = Vec::with_capacity(tile.rows * width + LINE);
        records.resize(tile.rows * width, 0.0);
        transpose(tile.numbers.values(), stride, (numbers, tile.rows), &mut records, width);
        if R::PRECISE {
            transpose(tile.numbers.low_values(), stride, (numbers, tile.rows), &mut records[numbers..], width);
        }
        for (category, levels) in tile.codes.iter().enumerate() {
            for (row, (record, &code)) in records.chunks_exact_mut(width).zip(levels).enumerate() {
                record[codes + category] = code.into();
                if shape.has_values {
                    record[values + category] = tile.value(category, row);
                }
            }
        }
        Self {
            file: 0,
            groups: tile.groups.clone(),
            records,
            has_missing: !tile.missing.is_empty(),
            are_left: false,
            weights: if tile.decay.half_life.is_some() { tile.decay.weights.clone() } else { tile.weights.clone() },
            half_life: tile.decay.half_life,
            folds: tile.keys.clone(),
            periods: tile.periods.clone(),
            times: tile.decay.times.clone(),
        }
    }

    /// Whether its rows have no weights, folds or periods.
    pub fn is_plain(&self) -> bool {
        self.weights.is_empty() && self.half_life.is_none() && self.folds.is_empty() && self.periods.is_empty()
    }

    /// Takes out the rows that have a gap. It must be plain, with `width` numbers in a row and nothing else.
    pub fn split_off_gaps(&mut self, width: usize) -> Self {
        let mut with_gaps = Self { file: self.file, has_missing: true, are_left: true, ..Self::default() };
        if self.has_missing {
            let all = std::mem::take(self);
            for (record, &group) in all.records.chunks_exact(width).zip(&all.groups) {
                let to = if record.iter().any(|x| x.is_nan()) { &mut with_gaps } else { &mut *self };
                to.records.extend(record);
                to.groups.push(group);
            }
        }
        with_gaps
    }

    pub fn rows(&self) -> usize {
        self.groups.len()
    }

    pub fn bytes(&self) -> usize {
        size_of::<f64>() * (self.records.len() + self.weights.len() + self.times.len() + 2 * self.rows())
            + size_of_val(&self.periods[..])
    }

    /// Gives its groups and its levels the numbers that they have in another tally.
    pub fn renumber(&mut self, renumbering: &Renumbering, Record { codes, width, .. }: Record) {
        for group in &mut self.groups {
            *group = renumbering.groups[*group as usize];
        }
        for (new_codes, place) in renumbering.levels.iter().zip(codes..) {
            for record in self.records.chunks_exact_mut(width) {
                record[place] = new_codes[record[place] as usize].into();
            }
        }
    }
}
