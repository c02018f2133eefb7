//! Rows that wait to be added to their groups' moments. A tile of shuffled rows may have one row of each of a thousand
//! groups, and sums are quick to update only by many rows at once.

use crate::kernel::{LINE, Real, transpose};
use crate::tally::Renumbering;
use crate::tile::{Shape, Tile};

/// The rows of one tile. Each row's words lie together.
#[derive(Default)]
pub(super) struct HeldRows {
    pub groups: Vec<u32>,
    /// For each row: its numbers, their low words in double-double, its code in each category, and their values if any
    /// has some. A missing number is NaN.
    pub words: Vec<f64>,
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

/// Where the parts of a row are among its words.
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
        let numbers = shape.numbers();
        let mut words = Vec::with_capacity(tile.rows * width + LINE);
        words.resize(tile.rows * width, 0.0);
        transpose(tile.numbers.values(), tile.numbers.stride(), (numbers, tile.rows), &mut words, width);
        if R::PRECISE {
            transpose(
                tile.numbers.low_values(),
                tile.numbers.stride(),
                (numbers, tile.rows),
                &mut words[numbers..],
                width,
            );
        }
        for (category, levels) in tile.codes.iter().enumerate() {
            for (row, (words, &code)) in words.chunks_exact_mut(width).zip(levels).enumerate() {
                words[codes + category] = code.into();
                if let Some(slot) = words.get_mut(values + category) {
                    *slot = tile.value(category, row);
                }
            }
        }
        Self {
            groups: tile.groups.clone(),
            words,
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
        let mut with_gaps = Self { has_missing: true, are_left: true, ..Self::default() };
        if self.has_missing {
            let all = std::mem::take(self);
            for (words, &group) in all.words.chunks_exact(width).zip(&all.groups) {
                let to = if words.iter().any(|x| x.is_nan()) { &mut with_gaps } else { &mut *self };
                to.words.extend(words);
                to.groups.push(group);
            }
        }
        with_gaps
    }

    pub fn rows(&self) -> usize {
        self.groups.len()
    }

    /// The most memory that a row takes while it is held and sorted.
    pub fn row_bytes<R: Real>(shape: Shape) -> usize {
        /// Its weight, its time, its group and fold, and its place in the order.
        const MORE_WORDS: usize = 4;
        size_of::<f64>() * (Record::of::<R>(shape).width + MORE_WORDS)
    }

    pub fn bytes(&self) -> usize {
        size_of::<f64>() * (self.words.len() + self.weights.len() + self.times.len() + 2 * self.rows())
            + size_of_val(&self.periods[..])
    }

    /// Gives its groups and its levels the numbers that they have in another tally.
    pub fn renumber(&mut self, renumbering: &Renumbering, record: Record) {
        self.groups.iter_mut().for_each(|group| *group = renumbering.groups[*group as usize]);
        for (codes, word) in renumbering.levels.iter().zip(record.codes..) {
            for words in self.words.chunks_exact_mut(record.width) {
                words[word] = codes[words[word] as usize].into();
            }
        }
    }
}
