//! The running sums of a CSV file's numeric columns, and how a line's numbers compare with them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::kernel::vectorised;

/// The sums that are taken side by side.
const LANES: usize = 8;
/// A sum of whole numbers may be off through rounding by at most this share of their absolute values.
const MAX_ROUNDED_SHARE: f64 = 0.02;
/// The relative error that adding in floating point may leave.
const FLOAT_ERROR: f64 = 1e-9;
/// Half a unit in the last place of a whole number.
const WHOLE: f64 = 0.5;

/// A number as a line shows it.
#[derive(Clone, Copy)]
pub struct Figure {
    pub value: f64,
    /// Half a unit in its last place.
    pub rounding: f64,
}

#[derive(Clone, Copy)]
struct ColumnSum {
    count: f64,
    sum: f64,
    /// The sum of the absolute values.
    size: f64,
    least: f64,
    most: f64,
}

impl ColumnSum {
    const EMPTY: Self = Self { count: 0.0, sum: 0.0, size: 0.0, least: f64::INFINITY, most: f64::NEG_INFINITY };

    /// Missing values are left out.
    fn of(values: &[f64]) -> Self {
        let (chunks, rest) = values.as_chunks::<LANES>();
        let mut last = [f64::NAN; LANES];
        last[..rest.len()].copy_from_slice(rest);
        let [counts, sums, sizes, least, most] = vectorised!({
            let mut lanes = [0.0, 0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY].map(|start| [start; LANES]);
            let [counts, sums, sizes, least, most] = &mut lanes;
            for chunks in [chunks, &[last]] {
                for chunk in chunks {
                    for (k, &value) in chunk.iter().enumerate() {
                        let or_zero = if value.is_nan() { 0.0 } else { value };
                        counts[k] += if value.is_nan() { 0.0 } else { 1.0 };
                        sums[k] += or_zero;
                        sizes[k] += or_zero.abs();
                        least[k] = if value < least[k] { value } else { least[k] };
                        most[k] = if value > most[k] { value } else { most[k] };
                    }
                }
            }
            lanes
        });
        let mut total = Self::EMPTY;
        for k in 0..LANES {
            total.merge(&Self { count: counts[k], sum: sums[k], size: sizes[k], least: least[k], most: most[k] });
        }
        total
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.size += other.size;
        self.least = self.least.min(other.least);
        self.most = self.most.max(other.most);
    }

    /// A spreadsheet adds the values that it holds, and may show each of them rounded.
    fn has_sum(&self, figure: Figure, may_round_whole: bool) -> bool {
        let drift = figure.rounding * self.count.sqrt();
        let slack = if figure.rounding < WHOLE {
            drift
        } else if may_round_whole {
            (drift + WHOLE).min(MAX_ROUNDED_SHARE * self.size)
        } else {
            0.0
        };
        (figure.value - self.sum).abs() <= slack + FLOAT_ERROR * self.size
    }

    fn has_mean(&self, figure: Figure) -> bool {
        (figure.value - self.sum / self.count).abs() <= figure.rounding + FLOAT_ERROR * self.size / self.count
    }
}

/// How the numbers of a line compare with those of some rows. A constant column is no evidence, as a row of data has
/// its mean, so it counts only in `constant_sums`.
#[derive(Default)]
pub struct Comparison {
    /// The columns that vary and in which the line has a number.
    pub columns: usize,
    /// Those in which it has their sum, their mean, or another number within their range, as an overall rate is.
    pub sums: usize,
    pub means: usize,
    pub rates: usize,
    /// The sums that are larger than any of their numbers.
    large_sums: usize,
    /// The columns in which its number is over twice as large as any of theirs.
    pub outliers: usize,
    /// Those in which it could be a sum of these rows and more: it is beyond their sum, or an outlier among both signs.
    beyond: usize,
    pub constant_sums: usize,
}

impl Comparison {
    /// Whether the line has sums, and nothing else but means and a minority of rates.
    pub fn is_total(&self) -> bool {
        let matches = self.sums + self.means;
        self.sums > 0 && matches + self.rates == self.columns && matches > self.rates
    }

    /// Whether it is a total, and not so by chance, as a row can be where numbers of both signs cancel.
    pub fn is_plainly_total(&self) -> bool {
        self.is_total() && self.large_sums > 0
    }

    /// Whether the line could be a total of these rows and more.
    pub fn may_include_them(&self) -> bool {
        self.beyond > 0 || self.columns == 0
    }

    /// Whether it is an outlier in half of the columns or more.
    pub fn stands_out(&self) -> bool {
        self.outliers > 0 && 2 * self.outliers >= self.columns
    }
}

pub struct Sums {
    pub rows: usize,
    columns: Vec<ColumnSum>,
}

impl Sums {
    pub fn new(columns: usize) -> Self {
        Self { rows: 0, columns: vec![ColumnSum::EMPTY; columns] }
    }

    pub fn of(columns: &[Cow<[f64]>], rows: Range<usize>) -> Self {
        Self { rows: rows.len(), columns: columns.iter().map(|values| ColumnSum::of(&values[rows.clone()])).collect() }
    }

    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        for (column, other) in self.columns.iter_mut().zip(&other.columns) {
            column.merge(other);
        }
    }

    pub fn add(&mut self, figures: &[Option<Figure>]) {
        self.rows += 1;
        for (column, figure) in self.columns.iter_mut().zip(figures) {
            let Some(Figure { value, .. }) = *figure else { continue };
            column.merge(&ColumnSum { count: 1.0, sum: value, size: value.abs(), least: value, most: value });
        }
    }

    /// `may_round_whole` says whether a sum of whole numbers may be slightly off.
    pub fn compare(&self, figures: &[Option<Figure>], may_round_whole: bool) -> Comparison {
        let mut comparison = Comparison::default();
        for (column, figure) in self.columns.iter().zip(figures).filter(|(column, _)| column.count > 0.0) {
            let Some(figure) = *figure else { continue };
            let is_sum = column.has_sum(figure, may_round_whole);
            if column.least == column.most {
                comparison.constant_sums += usize::from(is_sum);
                continue;
            }
            comparison.columns += 1;
            let largest = column.least.abs().max(column.most.abs());
            let is_outlier = figure.value.abs() > 2.0 * largest;
            let has_both_signs = column.least < 0.0 && column.most > 0.0;
            comparison.outliers += usize::from(is_outlier);
            comparison.beyond +=
                usize::from(if has_both_signs { is_outlier } else { figure.value.abs() >= column.size });
            if is_sum {
                comparison.sums += 1;
                comparison.large_sums += usize::from(figure.value.abs() > largest);
            } else if column.has_mean(figure) {
                comparison.means += 1;
            } else if (column.least..=column.most).contains(&figure.value) {
                comparison.rates += 1;
            }
        }
        comparison
    }
}

/// Gathers the sums of a stream's blocks, which are read side by side, for its last block.
pub struct StreamSums {
    total: Sums,
    sender: Sender<Sums>,
    receiver: Receiver<Sums>,
}

impl StreamSums {
    pub fn new(columns: usize) -> Self {
        let (sender, receiver) = channel();
        Self { total: Sums::new(columns), sender, receiver }
    }

    /// Where one more block sends its sums. Those that have come are merged, so that they do not pile up.
    pub fn sender(&mut self) -> Sender<Sums> {
        for sums in self.receiver.try_iter() {
            self.total.merge(&sums);
        }
        self.sender.clone()
    }

    /// Waits until each block has sent its sums, or has failed. Units start in order, so all of those are under way.
    pub fn wait(mut self) -> Sums {
        drop(self.sender);
        for sums in self.receiver {
            self.total.merge(&sums);
        }
        self.total
    }
}
