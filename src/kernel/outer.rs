//! The Gram update for wide tiles, in float64 or float32. There, dot products ask more of the level 2 cache than it gives,
//! so the tile is packed in strips of columns, a cache line abreast, and its rows are multiplied as outer products.
//!
//! Winograd's inner product ("A new algorithm for inner product", 1968) takes two rows a and b with one multiplication:
//!
//! ```text
//! aᵢaⱼ + bᵢbⱼ = (aᵢ + bⱼ)(bᵢ + aⱼ) − ξᵢ − ξⱼ,   where ξᵢ = aᵢbᵢ
//! ```
//!
//! Two rows are taken so and a third plainly, which keeps as many adders busy as multipliers. The sums aᵢ + bⱼ would lose the
//! smaller column, so each is first scaled to a norm near 1, by a power of two. That also fits any unit into float32.

use pulp::Simd;
use rayon::prelude::*;

use super::block::LINE;
use super::float::{Float, add_in_place};
use super::{Block, Kernel, Lanes, Real, prefetch, transpose};

/// The rows of the result that one thread takes at once. Their columns stay in the level 2 cache.
const BAND: usize = 96;
/// Winograd's sums start afresh after this many rows, a multiple of 3. Their rounding then stays near that of plain ones.
const RUN: usize = 171;

/// A tile in strips. Each strip lies where its columns did, and holds their values row after row.
struct Packed<'a, T> {
    values: &'a [T],
    /// The values that each column of the block had room for.
    stride: usize,
    rows: usize,
    /// What each column was divided by, or 0 if it is all 0. Its products are then exactly 0 too.
    scales: Vec<f64>,
    /// Each scaled column's sum of ξ over the pairs of rows that Winograd's product takes.
    corrections: Vec<f64>,
    sign: f64,
}

/// G ← G + `sign`·Σₖbₖbₖᵀ over the rows bₖ of `block`, which is overwritten by its packed form.
/// Each column is first passed to `finish`, in order.
pub(super) fn update<T: Float, R: Real>(
    kernel: Kernel,
    block: &mut Block,
    rows: usize,
    sign: f64,
    out: &mut [&mut [R]],
    finish: impl FnMut(&mut Block, usize),
) {
    let packed = Packed { sign, ..pack::<T>(kernel, block, rows, out.len(), finish) };
    // The last bands are the longest, so they are started first.
    out.par_chunks_mut(BAND).enumerate().rev().with_max_len(1).for_each(|(index, out)| {
        let first = index * BAND;
        // Each shape is the best of those whose sums stay in registers.
        with_isa!(kernel.isa, |simd| match (kernel.uses_winograd, super::has_32_registers(simd)) {
            (true, true) => packed.multiply::<_, R, 8, 2, true>(simd, first, out),
            (true, false) => packed.multiply::<_, R, 4, 2, true>(simd, first, out),
            (false, true) => packed.multiply::<_, R, 8, 3, false>(simd, first, out),
            (false, false) => packed.multiply::<_, R, 4, 3, false>(simd, first, out),
        })
    });
}

/// The power of two nearest the root of `square`. A square that is too small for float64 counts as 0.
fn scale_for(square: f64) -> f64 {
    const EXPONENT_BIAS: u64 = 1023;
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    if square < f64::MIN_POSITIVE {
        return 0.0;
    }
    let exponent = square.abs().to_bits() >> FRACTION_BITS;
    f64::from_bits((exponent + EXPONENT_BIAS).div_ceil(2) << FRACTION_BITS)
}

fn pack<T: Float>(
    kernel: Kernel,
    block: &mut Block,
    rows: usize,
    columns: usize,
    mut finish: impl FnMut(&mut Block, usize),
) -> Packed<'_, T> {
    let stride = block.stride();
    let room = stride * size_of::<f64>() / size_of::<T>();
    let mut scales = Vec::with_capacity(columns + T::ABREAST);
    let mut corrections = Vec::with_capacity(columns + T::ABREAST);
    let needs_scaling = kernel.uses_winograd || kernel.is_single;
    let mut scratch = Block::new::<f64>(rows, LINE);
    for first in (0..columns.next_multiple_of(T::ABREAST)).step_by(LINE) {
        for j in first..columns.min(first + LINE) {
            finish(block, j);
        }
        // The lanes past the last column keep earlier values, whose products nothing uses.
        if first < columns {
            let shape = (LINE, rows.next_multiple_of(LINE));
            transpose(&block.values()[first * stride..], stride, shape, scratch.values_mut(), LINE);
        }
        let lines = &scratch.values().as_chunks().0[..rows];
        let lane = first % T::ABREAST;
        let strip = &mut bytemuck::cast_slice_mut::<_, T>(block.values_mut())[(first - lane) * room..];
        with_isa!(kernel.isa, |_simd| {
            let (squares, pairs) =
                if needs_scaling { squares_and_pairs(lines) } else { (Lanes([1.0; LINE]), Lanes::default()) };
            let scale = squares.0.map(scale_for);
            let factors = Lanes(scale.map(|scale| if scale == 0.0 { 0.0 } else { scale.recip() }));
            for (line, row) in lines.iter().zip(strip.chunks_exact_mut(T::ABREAST)) {
                row[lane..][..LINE]
                    .copy_from_slice(&std::array::from_fn::<T, LINE, _>(|k| T::rounded(line[k] * factors.0[k])));
            }
            scales.extend(scale);
            let correction = pairs.zip(&factors, |pair, factor| pair * factor * factor);
            corrections.extend(if kernel.uses_winograd { correction.0 } else { [0.0; LINE] });
        });
    }
    Packed { values: bytemuck::cast_slice(block.values()), stride: room, rows, scales, corrections, sign: 1.0 }
}

/// Each column's sum of squares, and its sum of ξ over the first two rows of every three.
#[inline(always)]
fn squares_and_pairs(rows: &[[f64; LINE]]) -> (Lanes<f64>, Lanes<f64>) {
    let (threes, rest) = rows.as_chunks::<3>();
    let mut squares = [Lanes::default(); 3];
    let mut pairs = Lanes::default();
    for three in threes {
        pairs.add_product(&Lanes(three[0]), &Lanes(three[1]));
        for k in 0..3 {
            squares[k].add_product(&Lanes(three[k]), &Lanes(three[k]));
        }
    }
    for &row in rest {
        squares[0].add_product(&Lanes(row), &Lanes(row));
    }
    (Lanes::from_fn(|lane| squares[0].0[lane] + squares[1].0[lane] + squares[2].0[lane]), pairs)
}

impl<T: Float> Packed<'_, T> {
    /// The values of column `j` and of those after it in its strip, from the first row to the last.
    #[inline(always)]
    fn column(&self, j: usize) -> &[T] {
        let lane = j % T::ABREAST;
        &self.values[(j - lane) * self.stride..][lane..self.rows.max(1) * T::ABREAST]
    }

    /// Updates the band of the result that starts at row `first`, in rectangles of `I` rows and `V` vectors.
    #[inline(always)]
    fn multiply<S: Simd, R: Real, const I: usize, const V: usize, const WINOGRAD: bool>(
        &self,
        simd: S,
        first: usize,
        out: &mut [&mut [R]],
    ) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        for j in (0..out[out.len() - 1].len()).step_by(V * lanes) {
            // Each rectangle fetches its share of the columns that come next.
            let mut next = self.values.as_ptr().wrapping_add((j + V * lanes) * self.stride).addr();
            for (out, i) in out.chunks_mut(I).zip((first..).step_by(I)) {
                let width = out[out.len() - 1].len();
                if width > j + (V - 1) * lanes {
                    self.rectangle::<S, R, I, V, WINOGRAD>(simd, i, j, out, &mut next);
                    continue;
                }
                // Near the diagonal, fewer vectors lie in the lower triangle.
                for j in (j..width).step_by(lanes) {
                    self.rectangle::<S, R, I, 1, WINOGRAD>(simd, i, j, out, &mut next);
                }
            }
        }
    }

    /// Adds the products of the `I` columns from `i` on with the `V` vectors of columns from `j` on. It prefetches from the
    /// address `next`, and moves that on.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "loops of fixed counts are unrolled, so the sums stay in registers")]
    fn rectangle<S: Simd, R: Real, const I: usize, const V: usize, const WINOGRAD: bool>(
        &self,
        simd: S,
        i: usize,
        j: usize,
        out: &mut [&mut [R]],
        next: &mut usize,
    ) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        assert!(i % T::ABREAST + I <= T::ABREAST && j.is_multiple_of(lanes));
        let left = self.column(i).as_ptr();
        let mut right = [left; V];
        for v in 0..V {
            right[v] = self.column(j + v * lanes).as_ptr();
        }
        // SAFETY: `column` checked that the strips have all the rows, and the assertion keeps each read within its row.
        let scalar = |row: usize, k: usize| T::splat(simd, unsafe { *left.add(row * T::ABREAST + k) });
        // SAFETY: the same holds for a vector, as a row of a strip is a whole number of those.
        let vector = |row: usize, v: usize| unsafe { right[v].add(row * T::ABREAST).cast::<T::Vector<S>>().read() };
        // The entries of the result are prefetched while their sums are being computed.
        for row in out.iter() {
            for entry in (0..=V * lanes).step_by(LINE) {
                prefetch(row.as_ptr().wrapping_add(j + entry).addr());
            }
        }
        let step = V * size_of::<T::Vector<S>>() * I / BAND;
        let zeros = [[T::splat(simd, T::zeroed()); V]; I];
        let mut totals = zeros;
        let mut row = 0;
        while row < self.rows {
            let end = if WINOGRAD { self.rows.min(row + RUN) } else { self.rows };
            let mut sums = zeros;
            while WINOGRAD && row + 3 <= end {
                prefetch(*next + row * step);
                for k in 0..I {
                    for v in 0..V {
                        sums[k][v] = T::multiply_add(simd, scalar(row + 2, k), vector(row + 2, v), sums[k][v]);
                    }
                }
                for k in 0..I {
                    for v in 0..V {
                        let first = T::add(simd, scalar(row, k), vector(row + 1, v));
                        let second = T::add(simd, scalar(row + 1, k), vector(row, v));
                        add_in_place::<T, S>(simd, [first, second], &mut sums[k][v]);
                    }
                }
                row += 3;
            }
            while row < end {
                prefetch(*next + row * step);
                for k in 0..I {
                    for v in 0..V {
                        sums[k][v] = T::multiply_add(simd, scalar(row, k), vector(row, v), sums[k][v]);
                    }
                }
                row += 1;
            }
            // This keeps the totals in memory, and the registers for the sums.
            for (total, sum) in std::hint::black_box(&mut totals).as_flattened_mut().iter_mut().zip(sums.as_flattened())
            {
                *total = T::add(simd, *total, *sum);
            }
        }
        *next += self.rows * step;
        for (k, (entries, totals)) in out.iter_mut().zip(&totals).enumerate() {
            self.add_sums(i + k, j, bytemuck::cast_slice(totals), entries.get_mut(j..).unwrap_or_default());
        }
    }

    /// Adds the `sums` of the scaled column `i` with those from `j` on to their `entries` of the result.
    #[inline(always)]
    fn add_sums<R: Real>(&self, i: usize, j: usize, sums: &[T], entries: &mut [R]) {
        let left_scale = self.sign * self.scales[i];
        let left_correction = self.corrections[i];
        let right = self.scales[j..].iter().zip(&self.corrections[j..]);
        for ((entry, &sum), (scale, correction)) in entries.iter_mut().zip(sums).zip(right) {
            *entry += ((sum.into() - (left_correction + correction)) * (left_scale * scale)).into();
        }
    }
}
