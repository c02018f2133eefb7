//! Rows of a chunk that are in memory, as the products read them.

use std::ops::Range;

use super::{STRIPES, Space};
use crate::kernel::prefetch;

/// The sparse entries that are loaded at once.
const BATCH: usize = 8;
/// How many batches ahead the elements that entries refer to are prefetched.
const PREFETCH_DISTANCE: usize = 6;

/// Where a stripe's entries are, given where each stripe's entries end.
#[inline(always)]
pub(super) fn span(ends: &[u32; STRIPES], stripe: usize) -> Range<usize> {
    let start = if stripe == 0 { 0 } else { ends[stripe - 1] };
    start as usize..ends[stripe] as usize
}

/// Sparse entries. Within one stripe they are in the order of their rows.
#[derive(Clone, Copy)]
pub(super) struct Entries<'a> {
    pub rows: &'a [u16],
    pub places: &'a [u32],
    /// Empty if all are 1.
    pub values: &'a [f64],
}

impl Entries<'_> {
    fn part(self, range: Range<usize>) -> Self {
        Self {
            rows: &self.rows[range.clone()],
            places: &self.places[range.clone()],
            values: self.values.get(range).unwrap_or_default(),
        }
    }
}

/// The entries of every stripe, one stripe after another.
#[derive(Clone, Copy)]
pub(super) struct Stripes<'a> {
    pub ends: &'a [u32; STRIPES],
    pub entries: Entries<'a>,
}

/// Some rows of a chunk, in memory.
#[derive(Clone)]
pub struct View<'a> {
    pub rows: Range<usize>,
    /// The number of rows in the whole chunk.
    pub(super) height: usize,
    pub space: Space,
    pub(super) dense: &'a [f64],
    pub(super) weights: &'a [f64],
    /// The entries of sparse vectors, and then the indicators of levels.
    pub(super) sparse: [Stripes<'a>; 2],
}

impl View<'_> {
    /// Share `k` of `count` equal shares of the chunk's rows, where share 0 is the one at `rotation`.
    pub fn share(&self, k: usize, count: usize, rotation: usize) -> Self {
        let k = (k + rotation) % count;
        let start = self.height * k / count;
        let end = self.height * (k + 1) / count;
        Self { rows: start..end, ..self.clone() }
    }

    /// A row's dense features, then its targets.
    #[inline(always)]
    pub fn numbers(&self, row: usize) -> &[f64] {
        &self.dense[row * self.space.numbers..][..self.space.numbers]
    }

    #[inline(always)]
    pub fn target(&self, row: usize, target: usize) -> f64 {
        self.numbers(row)[self.space.dense + target]
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.get(row).copied().unwrap_or(1.0)
    }

    /// About how many values it has.
    pub fn work(&self) -> usize {
        let [vectors, levels] = &self.sparse;
        let chunk_values = self.dense.len() + vectors.entries.rows.len() + levels.entries.rows.len();
        chunk_values * self.rows.len() / self.height
    }

    /// Calls `visit` with each entry of a stripe: its row among these rows, its place and its value.
    /// The element of `by_place` that it will want is prefetched some entries before.
    #[inline(always)]
    pub fn entries<T>(&self, stripe: usize, by_place: *const T, mut visit: impl FnMut(usize, usize, f64)) {
        for stripes in &self.sparse {
            let mut part = stripes.entries.part(span(stripes.ends, stripe));
            if self.rows.len() < self.height {
                let before = |end: usize| part.rows.partition_point(|&row| usize::from(row) < end);
                part = part.part(before(self.rows.start)..before(self.rows.end));
            }
            let fetch = |place: &u32| prefetch(by_place as usize + *place as usize * size_of::<T>());
            let first_row = self.rows.start;
            let (row_batches, _) = part.rows.as_chunks::<BATCH>();
            let (place_batches, _) = part.places.as_chunks::<BATCH>();
            part.places.iter().take(BATCH * PREFETCH_DISTANCE).for_each(fetch);
            // A batch is loaded at once, so that no load of one entry waits behind the store of another.
            for (batch, (&rows, &places)) in row_batches.iter().zip(place_batches).enumerate() {
                place_batches.get(batch + PREFETCH_DISTANCE).into_iter().flatten().for_each(fetch);
                let packed_rows: [u64; 2] = bytemuck::cast(rows);
                let packed_places: [u64; 4] = bytemuck::cast(places);
                let row = |k: usize| bytemuck::cast::<_, [u16; 4]>(packed_rows[k / 4])[k % 4] as usize - first_row;
                let place = |k: usize| bytemuck::cast::<_, [u32; 2]>(packed_places[k / 2])[k % 2] as usize;
                if let Some(&values) = part.values.get(BATCH * batch..).and_then(<[f64]>::first_chunk::<BATCH>) {
                    for (k, value) in values.into_iter().enumerate() {
                        visit(row(k), place(k), value);
                    }
                } else {
                    for k in 0..BATCH {
                        visit(row(k), place(k), 1.0);
                    }
                }
            }
            for k in BATCH * row_batches.len()..part.rows.len() {
                let value = part.values.get(k).copied().unwrap_or(1.0);
                visit(usize::from(part.rows[k]) - first_row, part.places[k] as usize, value);
            }
        }
    }
}
