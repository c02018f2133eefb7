//! The Gram update, where a fit spends most of its arithmetic.
//!
//! Tiles are column-major, as Parquet and Arrow are, so the kernel takes dot products down the
//! columns, a small rectangle of them at a time, and a narrow tile is never repacked.

use std::ops::Range;

use pulp::Simd;
use rayon::prelude::*;

use super::block::WIDE;
use super::float::Float;
use super::{Ahead, Block, Double, Kernel, LINE, Real};

/// Whether an update adds to the matrix or subtracts from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Plus,
    Minus,
}

/// The columns that stay in the level 2 cache while every other column passes by.
const PANEL: usize = 48;
/// A tile of fewer than `NARROW` columns is multiplied in slices of about `SLICE` values. They fit the
/// level 1 cache, and the CPU drops prefetches while that cache waits for many lines.
const NARROW: usize = 32;
const SLICE: usize = 2400;
/// [`Panel::pace`] is a fixed-point number, in which this stands for one stretch.
const ONE_STRETCH: usize = 1 << 12;
/// The stretches of memory that one rectangle prefetches.
const PREFETCHES: usize = 2;
/// With more columns than this, tall rectangles go along the rows of the result and not down its columns.
const ROW_ORDER_ABOVE: usize = 24;

/// The symmetric rank-k update G ← G ± BᵀB: `out[i][j]` ±= column i · column j, for j ≤ i, as far as
/// the rows of `out` reach. None is shorter than the one before it. Each column is first passed to `finish`, in order.
pub(super) fn update<R: Real>(
    kernel: Kernel,
    block: &mut Block,
    rows: usize,
    sign: Sign,
    out: &mut [&mut [R]],
    mut finish: impl FnMut(&mut Block, usize),
) {
    let sign = if sign == Sign::Plus { 1.0 } else { -1.0 };
    let columns = out.len();
    let isa = kernel.isa;
    if kernel.is_single {
        return super::outer::update::<f32, R>(kernel, block, rows, sign, out, finish);
    }
    // With fewer lanes, Winograd's product gains under a tenth on the dot products, and has three times their rounding.
    if columns >= WIDE && !R::PRECISE && isa.lanes() == LINE {
        return super::outer::update::<f64, R>(kernel, block, rows, sign, out, finish);
    }
    for j in 0..columns {
        finish(block, j);
    }
    block.pad(rows, columns);
    let mut ahead = std::mem::take(&mut block.ahead);
    let update_panel = |index: usize, out: &mut [&mut [R]], rows: Range<usize>, ahead: &mut Ahead, pace: usize| {
        let panel = Panel { block, rows, first: index * PANEL, sign, pace };
        with_isa!(isa, |simd| panel.update(simd, out, ahead))
    };
    if columns < WIDE {
        let slices = if columns < NARROW { (rows * columns).div_ceil(SLICE).max(1) } else { 1 };
        let height = rows.div_ceil(slices).next_multiple_of(LINE).max(LINE);
        // The prefetches are spread evenly over the dot products. Rectangles overhang the diagonal,
        // so there are somewhat more of those than the triangle has entries.
        let products = slices * columns * (columns + 4) / 2;
        let stretches = ahead.stretches(height * size_of::<f64>());
        let pace = (stretches * ONE_STRETCH).div_ceil(products.max(1));
        for first_row in (0..rows).step_by(height) {
            let end_row = rows.min(first_row + height);
            for (index, out) in out.chunks_mut(PANEL).enumerate() {
                update_panel(index, out, first_row..end_row, &mut ahead, pace);
            }
        }
    } else {
        let panels = out.par_chunks_mut(PANEL).enumerate().with_max_len(1);
        panels.for_each(|(index, out)| update_panel(index, out, 0..rows, &mut Ahead::default(), 0));
    }
    // The queue's allocation is kept for the next tile.
    ahead.clear();
    block.ahead = ahead;
}

/// The rows of the result from `first` on, summed over some rows of the block.
struct Panel<'a> {
    block: &'a Block,
    rows: Range<usize>,
    first: usize,
    sign: f64,
    /// The stretches, each as long as a column, to prefetch for each dot product.
    pace: usize,
}

impl Panel<'_> {
    /// Picks the largest rectangle whose sums stay in registers.
    #[inline(always)]
    fn update<S: Simd, R: Real>(&self, simd: S, out: &mut [&mut [R]], ahead: &mut Ahead) {
        if R::PRECISE {
            self.sweep::<S, R, 2, 2>(simd, out, ahead);
        } else if super::has_32_registers(simd) {
            self.sweep::<S, R, 6, 4>(simd, out, ahead);
        } else {
            self.sweep::<S, R, 3, 4>(simd, out, ahead);
        }
    }

    /// Covers the panel's part of the lower triangle with rectangles of `I` rows and `J` columns.
    #[inline(always)]
    fn sweep<S: Simd, R: Real, const I: usize, const J: usize>(
        &self,
        simd: S,
        out: &mut [&mut [R]],
        ahead: &mut Ahead,
    ) {
        let end = self.first + out.len();
        // The rectangle's longer side stays in the level 1 cache while the other streams past.
        let is_in_row_order = I > J && end > ROW_ORDER_ABOVE;
        let width = out[out.len() - 1].len();
        let mut i = self.first;
        let mut j = 0;
        // The stretches that should have been prefetched by now and are not, in fixed point.
        let mut due = 0;
        while i < end && j < width {
            due += self.pace * I * J;
            // With nothing to fetch, it asks for a column that it reads anyway.
            let current_column = self.block.values()[j * self.block.stride() + self.rows.start..].as_ptr().addr();
            let mut fetched = [current_column; PREFETCHES];
            for address in &mut fetched {
                if due >= ONE_STRETCH
                    && let Some(stretch) = ahead.take(self.rows.len() * size_of::<f64>())
                {
                    *address = stretch.start;
                    due -= ONE_STRETCH;
                }
            }
            // The last few rows take a shorter rectangle.
            match end - i {
                1 => self.rectangle::<S, R, 1, J>(simd, i, j, out, fetched),
                2 | 3 if I > 3 => self.rectangle::<S, R, 3, J>(simd, i, j, out, fetched),
                _ => self.rectangle::<S, R, I, J>(simd, i, j, out, fetched),
            }
            if is_in_row_order {
                if j + J < width.min(i + I) {
                    j += J;
                } else {
                    i += I;
                    j = 0;
                }
            } else if i + I < end {
                i += I;
            } else {
                j += J;
                i = j.max(self.first);
            }
        }
    }

    /// Updates the `I` × `J` entries from (`i`, `j`) on.
    /// A rectangle that overhangs the edge repeats the last column, and drops those sums.
    #[inline(always)]
    fn rectangle<S: Simd, R: Real, const I: usize, const J: usize>(
        &self,
        simd: S,
        i: usize,
        j: usize,
        out: &mut [&mut [R]],
        fetched: [usize; PREFETCHES],
    ) {
        let end = self.first + out.len();
        let high = self.block.values();
        let low = self.block.low_values();
        let left = self.columns::<S, I>(high, i, end);
        let right = self.columns::<S, J>(high, j, end);
        let mut sums = [[R::default(); J]; I];
        if R::PRECISE {
            let left_low = self.columns::<S, I>(low, i, end);
            let right_low = self.columns::<S, J>(low, j, end);
            precise_dots(simd, [left, left_low], [right, right_low], &mut sums);
        } else {
            dots(simd, left, right, &mut sums, fetched);
        }
        for (row, sums) in out[i - self.first..].iter_mut().zip(sums) {
            let row = row.get_mut(j..).unwrap_or_default();
            if let Some(entries) = row.first_chunk_mut::<J>() {
                for k in 0..J {
                    entries[k] += sums[k] * self.sign.into();
                }
            } else {
                for (entry, sum) in row.iter_mut().zip(sums) {
                    *entry += sum * self.sign.into();
                }
            }
        }
    }

    /// The panel's rows of the `N` columns from `first` on, as vectors. Column `end` − 1 stands in for any past it.
    #[inline(always)]
    fn columns<'a, S: Simd, const N: usize>(&self, words: &'a [f64], first: usize, end: usize) -> [&'a [S::f64s]; N] {
        let length = self.rows.len().next_multiple_of(S::F64_LANES);
        let mut columns = [&[][..]; N];
        for (k, column) in columns.iter_mut().enumerate() {
            let j = (first + k).min(end - 1);
            let start = j * self.block.stride() + self.rows.start;
            let (vectors, _) = S::as_simd_f64s(&words[start..][..length]);
            *column = vectors;
        }
        columns
    }
}

/// `out[i][j]` = `left[i]` · `right[j]`. It also prefetches a column's length from each address of `fetched`.
#[inline(always)]
fn dots<S: Simd, R: Real, const I: usize, const J: usize>(
    simd: S,
    left: [&[S::f64s]; I],
    right: [&[S::f64s]; J],
    out: &mut [[R; J]; I],
    fetched: [usize; PREFETCHES],
) {
    let length = left[0].len();
    assert!(left.iter().chain(&right).all(|column| column.len() == length));
    let mut sums = [[simd.splat_f64s(0.0); J]; I];
    for k in 0..length {
        for start in fetched {
            super::prefetch(start + k * size_of::<S::f64s>());
        }
        for j in 0..J {
            for i in 0..I {
                // SAFETY: every column has `length` vectors, as asserted above.
                let a = unsafe { *left[i].get_unchecked(k) };
                // SAFETY: the same assertion covers `right`.
                let b = unsafe { *right[j].get_unchecked(k) };
                sums[i][j] = f64::multiply_add(simd, a, b, sums[i][j]);
            }
        }
    }
    for i in 0..I {
        let totals = totals(simd, sums[i]);
        for j in 0..J {
            out[i][j] = totals[j].into();
        }
    }
}

/// The sum of each vector's lanes. AVX-512 reduces four vectors for the price of two.
#[inline(always)]
fn totals<S: Simd, const J: usize>(simd: S, sums: [S::f64s; J]) -> [f64; J] {
    let mut totals = [0.0; J];
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = (&simd as &dyn std::any::Any).downcast_ref::<pulp::x86::V4>()
        && J == 4
    {
        use super::transpose::{EVEN_PAIRS, ODD_PAIRS};
        let avx = simd.avx512f;
        // `% J` keeps the indices in bounds where this branch is compiled but never taken.
        let a = bytemuck::cast(sums[0]);
        let b = bytemuck::cast(sums[1]);
        let c = bytemuck::cast(sums[2 % J]);
        let d = bytemuck::cast(sums[3 % J]);
        // Each round adds neighbouring parts, which halves the lanes that one sum is spread over.
        let ab = avx._mm512_add_pd(avx._mm512_unpacklo_pd(a, b), avx._mm512_unpackhi_pd(a, b));
        let cd = avx._mm512_add_pd(avx._mm512_unpacklo_pd(c, d), avx._mm512_unpackhi_pd(c, d));
        let even = avx._mm512_shuffle_f64x2::<EVEN_PAIRS>(ab, cd);
        let odd = avx._mm512_shuffle_f64x2::<ODD_PAIRS>(ab, cd);
        let halves = avx._mm512_add_pd(even, odd);
        let even = avx._mm512_shuffle_f64x2::<EVEN_PAIRS>(halves, halves);
        let odd = avx._mm512_shuffle_f64x2::<ODD_PAIRS>(halves, halves);
        let whole = avx._mm512_add_pd(even, odd);
        totals.copy_from_slice(&bytemuck::cast::<_, [f64; 8]>(whole)[..J]);
        return totals;
    }
    // Where the lanes are plain scalars, LLVM's SLP vectoriser (in Rust 1.95) mixes up these sums
    // unless it is kept from seeing them.
    let sums = if S::F64_LANES < 4 { std::hint::black_box(sums) } else { sums };
    for j in 0..J {
        totals[j] = simd.reduce_sum_f64s(sums[j]);
    }
    totals
}

/// Compensated dot products of double-double columns. Each product (by two-product) and each addition
/// (by two-sum) of the high words is split into its rounded value and its exact error, and the
/// errors are accumulated beside the sum.
#[inline(always)]
fn precise_dots<S: Simd, R: Real, const I: usize, const J: usize>(
    simd: S,
    [left, left_low]: [[&[S::f64s]; I]; 2],
    [right, right_low]: [[&[S::f64s]; J]; 2],
    out: &mut [[R; J]; I],
) {
    let mut sums = [[[simd.splat_f64s(0.0); 2]; J]; I];
    for k in 0..left[0].len() {
        for i in 0..I {
            for j in 0..J {
                let [high, low] = sums[i][j];
                let a = left[i][k];
                let b = right[j][k];
                let product = simd.mul_f64s(a, b);
                let error = simd.mul_add_f64s(a, b, simd.neg_f64s(product));
                let error = simd.mul_add_e_f64s(a, right_low[j][k], error);
                let error = simd.mul_add_e_f64s(left_low[i][k], b, error);
                let sum = simd.add_f64s(high, product);
                let added = simd.sub_f64s(sum, high);
                let lost_of_high = simd.sub_f64s(high, simd.sub_f64s(sum, added));
                let lost_of_product = simd.sub_f64s(product, added);
                let lost = simd.add_f64s(lost_of_high, lost_of_product);
                sums[i][j] = [sum, simd.add_f64s(low, simd.add_f64s(error, lost))];
            }
        }
    }
    for i in 0..I {
        for j in 0..J {
            let (high, low) = bytemuck::cast_slice::<_, f64>(&sums[i][j]).split_at(S::F64_LANES);
            let mut total = Double::default();
            for (&high, &low) in high.iter().zip(low) {
                total += Double::sum(high, low);
            }
            out[i][j] = R::narrow(total);
        }
    }
}
