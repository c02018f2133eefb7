//! Rows that wait to be added to their groups' moments. A tile of shuffled rows may have one row of each of a thousand
//! groups, and sums are quick to update only by many rows at once.

use serde::{Deserialize, Serialize};

use crate::kernel::{LINE, Real, transpose};
use crate::tally::Renumbering;
use crate::tile::{Shape, Tile};

/// The rows of one tile. Each row's words lie together. The fields are stored, in this order.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HeldRows {
    pub(super) groups: Vec<u32>,
    /// For each row: its numbers, their low words in double-double, its code in each category, and their values if any
    /// has some. A missing number is NaN.
    pub(super) words: Vec<f64>,
    pub(super) has_missing: bool,
    /// Whether the flat sums have left these rows, as each has a gap.
    pub(super) are_left: bool,
    /// Each of these is empty if the pass has none. The weights are those before decay.
    pub(super) weights: Vec<f64>,
    pub(super) half_life: Option<f64>,
    pub(super) folds: Vec<u32>,
    pub(super) times: Vec<f64>,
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
        for (category, own) in tile.codes.iter().enumerate() {
            for (row, (words, &code)) in words.chunks_exact_mut(width).zip(own).enumerate() {
                words[codes + category] = code.into();
                words.get_mut(values + category).into_iter().for_each(|to| *to = tile.value(category, row));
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
            times: tile.decay.times.clone(),
        }
    }

    /// Whether its rows have neither weights nor folds.
    pub(super) fn is_plain(&self) -> bool {
        self.weights.is_empty() && self.half_life.is_none() && self.folds.is_empty()
    }

    /// Takes out the rows that have a gap. It must be plain, with `width` numbers in a row and nothing else.
    pub(super) fn split_off_gaps(&mut self, width: usize) -> Self {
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

    pub fn groups(&self) -> &[u32] {
        &self.groups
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

    pub(super) fn bytes(&self) -> usize {
        size_of::<f64>() * (self.words.len() + self.weights.len() + self.times.len() + 2 * self.rows())
    }

    /// Gives its groups and its levels the numbers that they have in another tally.
    pub(super) fn renumber(&mut self, renumbering: &Renumbering, record: Record) {
        self.groups.iter_mut().for_each(|group| *group = renumbering.groups[*group as usize]);
        for (codes, word) in renumbering.levels.iter().zip(record.codes..) {
            for words in self.words.chunks_exact_mut(record.width) {
                words[word] = codes[words[word] as usize].into();
            }
        }
    }

    /// Whether rows from a stored file are such as a pass makes. `counts` has the number of levels in each category.
    pub fn are_valid<R: Real>(&self, shape: Shape, groups: usize, counts: &[usize], folds: usize) -> bool {
        let Record { codes, width, .. } = Record::of::<R>(shape);
        let are_known =
            |words: &[f64]| counts.iter().zip(&words[codes..]).all(|(&count, code)| (0.0..count as f64).contains(code));
        self.words.len() == self.rows() * width
            && [self.weights.len(), self.folds.len(), self.times.len()]
                .iter()
                .all(|length| [0, self.rows()].contains(length))
            && self.half_life.is_none_or(|half_life| half_life > 0.0 && self.times.len() == self.rows())
            && self.groups.iter().all(|&group| (group as usize) < groups)
            && self.weights.iter().all(|weight| (0.0..f64::INFINITY).contains(weight))
            && self.folds.iter().all(|&fold| (fold as usize) < folds)
            && self.words.chunks_exact(width).all(are_known)
    }
}
