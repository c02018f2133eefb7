//! Products with the stored rows X, for several vectors at once: XV shared by rows, and XᵀR shared
//! by columns. Either way each sum belongs to one thread, so the result does not depend on how many there are.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;
use rayon::prelude::*;

use super::{STRIPES, View};
use crate::kernel::vectorised;
use crate::runtime::error::Result;

/// Less work than this is not worth sharing.
const SHARED_FROM: usize = 1 << 16;
/// The dense columns whose sums stay in the level 1 cache.
pub(super) const COLUMN_BLOCK: usize = 256;
/// A number of items so large that one thread takes them all.
const UNSHARED: usize = usize::MAX / 2;

/// Zeroed values that start on a page, so that no small batch of lanes straddles a cache line.
pub struct Aligned<T> {
    map: MmapMut,
    bytes: usize,
    element: PhantomData<T>,
}

impl<T: bytemuck::Pod> Aligned<T> {
    pub fn new(length: usize) -> Result<Self> {
        let bytes = length * size_of::<T>();
        // A mapping cannot be empty.
        let mut map = MmapMut::map_anon(bytes.max(1))?;
        crate::runtime::system::ask_for_huge_pages(map.as_mut_ptr(), map.len());
        Ok(Self { map, bytes, element: PhantomData })
    }
}

impl<T: bytemuck::Pod> Deref for Aligned<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map[..self.bytes])
    }
}

impl<T: bytemuck::Pod> DerefMut for Aligned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map[..self.bytes])
    }
}

/// The least number of items that a thread takes at once.
fn grain(views: &[View]) -> usize {
    let work: usize = views.iter().map(View::work).sum();
    if work < SHARED_FROM { UNSHARED } else { 1 }
}

/// `to` += x·`from`.
#[inline(always)]
pub fn add_scaled<const N: usize>(to: &mut [f64; N], x: f64, from: &[f64; N]) {
    *to = std::array::from_fn(|lane| to[lane] + x * from[lane]);
}

/// Σⱼ rowⱼ·vⱼ for each lane, in four independent sums that hide the latency of an addition.
#[inline(always)]
fn dense_dot<const N: usize>(row: &[f64], v: &[[f64; N]]) -> [f64; N] {
    let (row, row_tail) = row[..v.len()].as_chunks::<4>();
    let (v, v_tail) = v.as_chunks::<4>();
    let mut sums = [[0.0; N]; 4];
    for (row, v) in row.iter().zip(v) {
        for k in 0..4 {
            add_scaled(&mut sums[k], row[k], &v[k]);
        }
    }
    let mut total = std::array::from_fn(|lane| (sums[0][lane] + sums[1][lane]) + (sums[2][lane] + sums[3][lane]));
    row_tail.iter().zip(v_tail).for_each(|(&x, v)| add_scaled(&mut total, x, v));
    total
}

/// XV, for each row of each view. A thread takes many views through one stripe before the next,
/// so that the stripe's part of V stays in its cache.
pub fn gather<const N: usize>(views: &[View], v: &[[f64; N]]) -> Vec<Vec<[f64; N]>> {
    let mut sums: Vec<Vec<[f64; N]>> = views.iter().map(|view| vec![[0.0; N]; view.rows.len()]).collect();
    let share = views.len().div_ceil(rayon::current_num_threads()).max(grain(views));
    views.par_chunks(share).zip(sums.par_chunks_mut(share)).for_each(|(views, sums)| {
        let (dense, sparse) = v.split_at(views[0].space.dense);
        vectorised!({
            if !dense.is_empty() {
                for (view, sums) in views.iter().zip(&mut *sums) {
                    for (sum, row) in sums.iter_mut().zip(view.rows.clone()) {
                        *sum = dense_dot(view.numbers(row), dense);
                    }
                }
            }
            for (stripe, v) in sparse.chunks_exact(views[0].space.stripe.max(1)).enumerate() {
                for (view, sums) in views.iter().zip(&mut *sums) {
                    let sums = &mut sums[..];
                    view.entries(
                        stripe,
                        v.as_ptr(),
                        #[inline(always)]
                        move |row, place, x| add_scaled(&mut sums[row], x, &v[place]),
                    );
                }
            }
        });
    });
    sums
}

/// Calls `add(block, xs, value)` with each row's value, and with its dense values from the block's first column on.
pub(super) fn scatter_blocks<B: Send, V: Sync>(
    views: &[View],
    values: &[Vec<V>],
    blocks: impl IndexedParallelIterator<Item = B>,
    add: impl Fn(&mut B, &[f64], &V) + Sync,
) {
    blocks.enumerate().with_min_len(grain(views)).for_each(|(number, mut block)| {
        vectorised!(for (view, values) in views.iter().zip(values) {
            for (row, value) in view.rows.clone().zip(values) {
                add(&mut block, &view.numbers(row)[number * COLUMN_BLOCK..], value);
            }
        })
    });
}

/// Calls `add(sum, x, value)` for each x of every feature, with the sum at its position and its row's value.
/// If `add` accumulates x·value, that is XᵀR.
pub fn scatter<T: Send, V: Sync>(
    views: &[View],
    values: &[Vec<V>],
    sums: &mut [T],
    add: impl Fn(&mut T, f64, &V) + Sync,
) {
    let Some(space) = views.first().map(|view| view.space) else { return };
    let (dense, sparse) = sums.split_at_mut(space.dense);
    scatter_blocks(
        views,
        values,
        dense.par_chunks_mut(COLUMN_BLOCK),
        #[inline(always)]
        |sums, row, value| {
            for (sum, &x) in sums.iter_mut().zip(row) {
                add(sum, x, value);
            }
        },
    );
    sparse.par_chunks_mut(space.stripe.max(1)).zip(0..STRIPES).with_min_len(grain(views)).for_each(|(sums, stripe)| {
        vectorised!(for (view, values) in views.iter().zip(values) {
            // The closure takes these by value, so that they stay in registers.
            let values = &values[..];
            let sums = &mut *sums;
            let add = &add;
            view.entries(
                stripe,
                sums.as_ptr(),
                #[inline(always)]
                move |row, place, x| add(&mut sums[place], x, &values[row]),
            );
        })
    });
}

/// A value for each row of each view.
pub fn per_row<V>(views: &[View], mut value: impl FnMut(&View, usize) -> V) -> Vec<Vec<V>> {
    views.iter().map(|view| view.rows.clone().map(|row| value(view, row)).collect()).collect()
}
