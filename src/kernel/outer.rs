//! The Gram update for wide tiles on 8-lane vectors. There, dot products ask more of the level 2
//! cache than it gives, so the tile is packed eight columns abreast and multiplied as outer products.

use pulp::Simd;
use rayon::prelude::*;

use super::block::LINE;
use super::{Block, Isa, Real, transpose};

/// The rows of the result that one thread takes at once. Their columns stay in the level 2 cache.
const BAND: usize = 96;
/// The groups of eight columns in a rectangle of sums.
const GROUPS: usize = 3;
/// The bytes to prefetch for each row of a rectangle, so that a band fetches `GROUPS` groups.
const STEP: usize = GROUPS * LINE * size_of::<f64>() / (BAND / LINE);

/// G ← G + `sign`·Σₖbₖbₖᵀ over the rows bₖ of `block`, which is overwritten by its packed form.
/// Each column is first passed to `finish`, in order.
pub(super) fn update<R: Real>(
    isa: Isa,
    block: &mut Block,
    rows: usize,
    sign: f64,
    out: &mut [&mut [R]],
    mut finish: impl FnMut(&mut Block, usize),
) {
    // The first group is packed to a spare one, and each later group to the place of the one before it.
    let columns = out.len();
    let stride = block.stride();
    let mut spare = Block::new::<f64>(rows, LINE);
    for first in (0..columns).step_by(LINE) {
        for j in first..columns.min(first + LINE) {
            finish(block, j);
        }
        let (before, group) = block.values_mut().split_at_mut(first * stride);
        let packed = if first == 0 { spare.values_mut() } else { &mut before[(first - LINE) * stride..] };
        transpose(group, stride, (LINE, rows.next_multiple_of(LINE)), packed, LINE);
    }
    let places = std::iter::once(spare.values()).chain(block.values().chunks(LINE * stride));
    let groups: Vec<&[f64]> = places.take(columns.div_ceil(LINE)).map(|group| &group[..LINE * rows]).collect();
    // The last bands are the longest, so they are started first.
    let bands = out.par_chunks_mut(BAND).enumerate().rev().with_max_len(1);
    bands.for_each(|(index, out)| with_isa!(isa, |simd| multiply(simd, &groups, index * BAND, sign, out)));
}

/// Updates the band of the result that starts at row `first`.
#[inline(always)]
fn multiply<S: Simd, R: Real>(simd: S, groups: &[&[f64]], first: usize, sign: f64, out: &mut [&mut [R]]) {
    for j in (0..out[out.len() - 1].len().div_ceil(LINE)).step_by(GROUPS) {
        // Each rectangle fetches its share of the groups that come next.
        let mut next = groups.get(j + GROUPS).unwrap_or(&groups[0]).as_ptr() as usize;
        for (out, i) in out.chunks_mut(LINE).zip(first / LINE..).filter(|(_, i)| *i >= j) {
            // Near the diagonal, fewer groups lie in the lower triangle.
            match i - j {
                0 => rectangle::<S, R, 1>(simd, groups, i, j, sign, out, &mut next),
                1 => rectangle::<S, R, 2>(simd, groups, i, j, sign, out, &mut next),
                _ => rectangle::<S, R, GROUPS>(simd, groups, i, j, sign, out, &mut next),
            }
        }
    }
}

/// Adds the products of group `i` with the `N` groups from `j` on. It prefetches from the address
/// `next`, and moves that on.
#[inline(always)]
fn rectangle<S: Simd, R: Real, const N: usize>(
    simd: S,
    groups: &[&[f64]],
    i: usize,
    j: usize,
    sign: f64,
    out: &mut [&mut [R]],
    next: &mut usize,
) {
    let (left, _) = groups[i].as_chunks::<LINE>();
    let mut right = [&[][..]; N];
    for n in 0..N {
        right[n] = &S::as_simd_f64s(groups[j + n]).0[..left.len()];
    }
    // The entries of the result are prefetched while their sums are being computed.
    for row in out.iter() {
        for n in 0..=N {
            super::prefetch(row.as_ptr() as usize + (j + n) * LINE * size_of::<R>());
        }
    }
    let mut sums = [[simd.splat_f64s(0.0); N]; LINE];
    for (k, left) in left.iter().enumerate() {
        super::prefetch(*next + k * STEP);
        for lane in 0..LINE {
            let factor = simd.splat_f64s(left[lane]);
            for n in 0..N {
                // SAFETY: each of `right` was cut to the length of `left`.
                let vector = unsafe { *right[n].get_unchecked(k) };
                sums[lane][n] = super::multiply_add(simd, factor, vector, sums[lane][n]);
            }
        }
    }
    *next += left.len() * STEP;
    for (row, sums) in out.iter_mut().zip(std::hint::black_box(sums)) {
        let entries = row[j * LINE..].iter_mut();
        let sums = bytemuck::cast_slice::<_, f64>(&sums);
        entries.zip(sums).for_each(|(entry, sum)| *entry += (sum * sign).into());
    }
}
