//! A column-major block of numbers, laid out for the kernels: every column starts on a cache
//! line and has at least one spare row.

use std::ops::Range;

use super::{Ahead, Double, Number, all_finite};

/// The values in a cache line, and in the widest vector register.
pub const LINE: usize = 8;
/// A block of this many columns is wide. Narrower ones are not worth sharing between threads, or packing.
pub const WIDE: usize = 192;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f64; LINE]);

#[derive(Clone, Default)]
pub struct Block {
    /// The values, or the high words of double-double values.
    high: Vec<Line>,
    /// The low words of double-double values. Empty in a float64 block.
    low: Vec<Line>,
    /// The number of values from the start of one column to the start of the next.
    stride: usize,
    columns: usize,
    /// The columns that their source, as it wrote them, found to be finite.
    finite: Vec<bool>,
    /// What the next rows will be read from.
    pub ahead: Ahead,
}

impl Block {
    /// Zeros, with room for `rows` rows and a spare one, in the precision of `R`.
    pub fn new<R: Number>(rows: usize, columns: usize) -> Self {
        let stride = Self::stride_for(rows);
        // The columns are rounded up to whole groups of `LINE`, so that each group can be packed in place.
        let lines = |count: usize| vec![Line([0.0; LINE]); count.div_ceil(LINE) * stride];
        Self {
            high: lines(columns),
            low: lines(if R::PRECISE { columns } else { 0 }),
            stride,
            columns,
            finite: vec![false; columns],
            ahead: Ahead::default(),
        }
    }

    /// The spare line also keeps columns of 512 rows from sharing cache sets.
    fn stride_for(rows: usize) -> usize {
        (rows + 1).next_multiple_of(LINE)
    }

    /// The bytes of a block of this shape.
    pub fn bytes<R: Number>(rows: usize, columns: usize) -> usize {
        let padded_columns = columns.saturating_add(LINE);
        let values = Self::stride_for(rows).saturating_mul(padded_columns);
        values.saturating_mul(size_of::<R>())
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn stride(&self) -> usize {
        self.stride
    }

    pub fn is_precise(&self) -> bool {
        !self.low.is_empty()
    }

    /// Records what is known of these columns, until [`forget`](Self::forget).
    #[inline]
    pub fn note_finite(&mut self, columns: Range<usize>, is_finite: bool) {
        self.finite[columns].fill(is_finite);
    }

    /// Whether the first `rows` values of column `j` are all finite.
    #[inline]
    pub fn is_finite(&self, j: usize, rows: usize) -> bool {
        debug_assert!(!self.finite[j] || all_finite(&self.column(j)[..rows]));
        self.finite[j] || all_finite(&self.column(j)[..rows])
    }

    /// Whether the Gram update fetches what is noted in `ahead`. A wide one has no cache to spare for it.
    pub fn looks_ahead(&self) -> bool {
        self.columns < WIDE
    }

    /// Drops what its source noted about the present rows.
    pub fn forget(&mut self) {
        self.finite.fill(false);
        self.ahead.clear();
    }

    /// Every column, `stride` apart.
    #[inline]
    pub fn values(&self) -> &[f64] {
        bytemuck::cast_slice(&self.high)
    }

    #[inline]
    pub fn values_mut(&mut self) -> &mut [f64] {
        bytemuck::cast_slice_mut(&mut self.high)
    }

    #[inline]
    pub fn low_values(&self) -> &[f64] {
        bytemuck::cast_slice(&self.low)
    }

    /// Column `j`, spare rows included.
    #[inline]
    pub fn column(&self, j: usize) -> &[f64] {
        &self.values()[j * self.stride..][..self.stride]
    }

    #[inline]
    pub fn column_mut(&mut self, j: usize) -> &mut [f64] {
        let (high, _) = self.words_mut(j);
        high
    }

    /// The high and the low words of column `j`. The low words are empty in a float64 block.
    #[inline]
    pub fn words_mut(&mut self, j: usize) -> (&mut [f64], &mut [f64]) {
        let lines = j * self.stride / LINE..(j + 1) * self.stride / LINE;
        let low = self.low.get_mut(lines.clone()).unwrap_or_default();
        (bytemuck::cast_slice_mut(&mut self.high[lines]), bytemuck::cast_slice_mut(low))
    }

    #[inline]
    pub fn get<R: Number>(&self, row: usize, j: usize) -> R {
        let at = j * self.stride + row;
        let low = if R::PRECISE { self.low_values()[at] } else { 0.0 };
        R::narrow(Double { high: self.values()[at], low })
    }

    #[inline]
    pub fn set<R: Number>(&mut self, row: usize, j: usize, value: R) {
        let (high, low) = self.words_mut(j);
        let value = value.widen();
        high[row] = value.high;
        if let Some(low) = low.get_mut(row) {
            *low = value.low;
        }
    }

    /// Zeroes from `rows` to the end of its cache line, as the Gram kernel reads whole vectors.
    pub(super) fn pad(&mut self, rows: usize, columns: usize) {
        let rows_in_line = rows % LINE;
        if rows_in_line == 0 {
            return;
        }
        let kept: [u64; LINE] = std::array::from_fn(|k| if k < rows_in_line { u64::MAX } else { 0 });
        for words in [&mut self.high, &mut self.low] {
            for column in words.chunks_exact_mut(self.stride / LINE).take(columns) {
                for (value, mask) in column[rows / LINE].0.iter_mut().zip(kept) {
                    *value = f64::from_bits(value.to_bits() & mask);
                }
            }
        }
    }

    /// Copies the chosen rows of column `j` to the top of that column of `to`.
    #[inline]
    pub fn gather(&self, j: usize, rows: &[u32], to: &mut Self) {
        let (high, low) = to.words_mut(j);
        let from_low = self.low_values().get(j * self.stride..).unwrap_or_default();
        for (from, to) in [(self.column(j), high), (from_low, low)] {
            // Rows are copied four at a time, and the last few one at a time.
            let (fours, rest) = rows.as_chunks::<4>();
            let (to_fours, _) = to.as_chunks_mut();
            to_fours.iter_mut().zip(fours).for_each(|(to, four)| *to = four.map(|row| from[row as usize]));
            let to_rest = to.iter_mut().skip(4 * fours.len());
            to_rest.zip(rest).for_each(|(to, &row)| *to = from[row as usize]);
        }
    }

    /// Moves the chosen rows, which ascend, to the top.
    pub fn retain(&mut self, rows: &[u32]) {
        for lines in [&mut self.high, &mut self.low] {
            for column in bytemuck::cast_slice_mut::<_, f64>(lines).chunks_exact_mut(self.stride) {
                for (to, &from) in rows.iter().enumerate() {
                    column[to] = column[from as usize];
                }
            }
        }
    }
}
