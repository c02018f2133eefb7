//! Sweeps over vectors as long as the features, shared between threads in fixed blocks.

use std::ops::Range;

use rayon::prelude::*;

use crate::kernel::{self, vectorised};
use crate::solve::store::products::add_scaled;

/// The blocks are fixed, so that no sum depends on the number of threads.
const BLOCK: usize = 1 << 14;

/// Sums what `term` makes of each block of `0..length`, in the order of the blocks.
pub fn sum<const N: usize>(length: usize, term: impl Fn(Range<usize>) -> [f64; N] + Sync) -> [f64; N] {
    let range_of = |block: usize| block * BLOCK..length.min((block + 1) * BLOCK);
    let blocks = (0..length.div_ceil(BLOCK)).into_par_iter();
    let parts: Vec<[f64; N]> = blocks.map(|block| term(range_of(block))).collect();
    let mut totals = [0.0; N];
    for part in parts {
        for (total, value) in totals.iter_mut().zip(part) {
            *total += value;
        }
    }
    totals
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let [total] = sum(a.len(), |range| [kernel::dot(&a[range.clone()], &b[range])]);
    total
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

/// Σⱼ weightⱼ·vⱼ, for each lane.
pub fn weighted_sum<const N: usize>(weights: &[f64], v: &[[f64; N]]) -> [f64; N] {
    sum(weights.len(), |range| {
        let mut sum = [0.0; N];
        vectorised!(for (&weight, v) in weights[range.clone()].iter().zip(&v[range]) {
            add_scaled(&mut sum, weight, v);
        });
        sum
    })
}
