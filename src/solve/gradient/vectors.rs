//! Sweeps over vectors as long as the features, shared between threads in fixed blocks.

use std::ops::Range;

use rayon::prelude::*;

use crate::kernel::vectorised;

const BLOCK: usize = 1 << 14;

fn total<const N: usize>(parts: Vec<[f64; N]>) -> [f64; N] {
    parts.into_iter().fold([0.0; N], |sum, part| std::array::from_fn(|k| sum[k] + part[k]))
}

/// Sums what `term` makes of each block of `0..length`.
pub fn sum<const N: usize>(length: usize, term: impl Fn(Range<usize>) -> [f64; N] + Sync) -> [f64; N] {
    total(
        (0..length.div_ceil(BLOCK))
            .into_par_iter()
            .map(|block| term(block * BLOCK..length.min((block + 1) * BLOCK)))
            .collect(),
    )
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum(a.len(), |range| [crate::kernel::dot(&a[range.clone()], &b[range])])[0]
}

/// Calls `change` with each index and its element.
pub fn update<T: Send>(vector: &mut [T], change: impl Fn(usize, &mut T) + Sync) {
    vector.par_chunks_mut(BLOCK).enumerate().for_each(|(block, part)| {
        vectorised!(for (k, value) in part.iter_mut().enumerate() {
            change(block * BLOCK + k, value);
        })
    });
}

/// As [`update`], over two vectors at once.
pub fn update_both<A: Send, B: Send>(a: &mut [A], b: &mut [B], change: impl Fn(usize, &mut A, &mut B) + Sync) {
    a.par_chunks_mut(BLOCK).zip(b.par_chunks_mut(BLOCK)).enumerate().for_each(|(block, (a, b))| {
        vectorised!(for (k, (a, b)) in a.iter_mut().zip(b).enumerate() {
            change(block * BLOCK + k, a, b);
        })
    });
}

/// Σⱼ offsetⱼ·vⱼ, for each lane.
pub fn weighted_sum<const N: usize>(offsets: &[f64], v: &[[f64; N]]) -> [f64; N] {
    sum(offsets.len(), |range| {
        let mut sum = [0.0; N];
        vectorised!(for (&offset, v) in offsets[range.clone()].iter().zip(&v[range]) {
            crate::solve::store::products::add_scaled(&mut sum, offset, v);
        });
        sum
    })
}
