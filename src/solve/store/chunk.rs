//! A chunk of encoded rows: dense values row by row, and sparse entries stripe by stripe.

use std::ops::Range;

use super::Space;
use super::shelf::{Array, Shelf};
use crate::kernel::{Double, prefetch, transpose};
use crate::runtime::error::Result;
use crate::tile::{Shape, Tile};

/// Threads own stripes of the sparse features, so each sum is taken in one order.
pub const STRIPES: usize = 16;
/// The values that a chunk is cut to. Small chunks let mini-batches mix rows from all over the input.
const VALUES: usize = 1 << 15;

#[derive(Default)]
struct Striped {
    ends: [u32; STRIPES],
    rows: Array<u16>,
    /// Each entry's place in its stripe.
    places: Array<u32>,
    /// Empty if all are 1.
    values: Array<f64>,
}

#[inline(always)]
fn span(ends: &[u32; STRIPES], stripe: usize) -> Range<usize> {
    let start = if stripe == 0 { 0 } else { ends[stripe - 1] };
    start as usize..ends[stripe] as usize
}

impl Striped {
    /// Sorts entries into stripes, keeping their order in each.
    fn new(rows: &[u16], features: &[u32], values: &[f64], shelf: &Shelf) -> Result<Self> {
        let mut ends = [0; STRIPES];
        features.iter().for_each(|&feature| ends[feature as usize % STRIPES] += 1);
        ends.iter_mut().fold(0, |start, next| start + std::mem::replace(next, start));
        let is_ones = values.iter().fold(true, |all, &value| all & (value == 1.0));
        let (mut sorted_rows, mut places) = (vec![0; rows.len()], vec![0; rows.len()]);
        let mut sorted_values = vec![0.0; if is_ones { 0 } else { rows.len() }];
        for (k, (&row, &feature)) in rows.iter().zip(features).enumerate() {
            let next = &mut ends[feature as usize % STRIPES];
            let at = std::mem::replace(next, *next + 1) as usize;
            (sorted_rows[at], places[at]) = (row, feature / STRIPES as u32);
            if !is_ones {
                sorted_values[at] = values[k];
            }
        }
        Ok(Self { ends, rows: shelf.put(sorted_rows)?, places: shelf.put(places)?, values: shelf.put(sorted_values)? })
    }
}

pub struct Chunk {
    pub rows: usize,
    pub is_held_out: bool,
    pub(super) exponent: i64,
    dense: Array<f64>,
    /// Empty if all are 1.
    weights: Array<f64>,
    /// Vectors, and levels.
    sparse: [Striped; 2],
    /// Each row's levels, until they are renumbered.
    codes: Vec<u32>,
}

/// Cuts a tile into chunks.
pub(super) fn cut(tile: &Tile, shape: Shape, shelf: &Shelf, chunks: &mut Vec<Chunk>) -> Result<()> {
    let (numbers, entries) = (shape.numbers(), &tile.sparse);
    let size = (VALUES / (numbers + shape.categories + entries.rows.len() / (2 * tile.rows))).max(1);
    let (mut by_row, is_sorted) = (vec![0.0; tile.rows * numbers], entries.rows.is_sorted());
    transpose(tile.numbers.values(), tile.numbers.stride(), (numbers, tile.rows), &mut by_row, numbers);
    for is_held_out in [false, true] {
        let members = Vec::from_iter((0..tile.rows).filter(|&row| (tile.keys.get(row) == Some(&0)) == is_held_out));
        for rows in members.chunks(members.len().div_ceil(members.len().div_ceil(size).max(1)).max(1)) {
            let vectors = if members.len() == tile.rows && is_sorted {
                let before = |row: usize| entries.rows.partition_point(|&other| usize::from(other) < row);
                let own = before(rows[0])..before(rows[0] + rows.len());
                let shifted = Vec::from_iter(entries.rows[own.clone()].iter().map(|row| row - rows[0] as u16));
                Striped::new(&shifted, &entries.features[own.clone()], &entries.values[own], shelf)?
            } else {
                let mut place = vec![None; tile.rows];
                rows.iter().enumerate().for_each(|(k, &row)| place[row] = Some(k as u16));
                let mut own = Vec::from_iter(entries.iter().filter_map(|(row, j, x)| Some((place[row]?, j as u32, x))));
                own.sort_by_key(|entry| entry.0);
                let (rows, features, values): (Vec<_>, Vec<_>, Vec<_>) = own.into_iter().collect();
                Striped::new(&rows, &features, &values, shelf)?
            };
            chunks.push(Chunk {
                rows: rows.len(),
                is_held_out,
                exponent: tile.weight_exponent,
                dense: shelf
                    .put(Vec::from_iter(rows.iter().map(|&row| &by_row[row * numbers..][..numbers])).concat())?,
                weights: shelf.put(rows.iter().filter_map(|&row| tile.weights.get(row).copied()).collect())?,
                sparse: [vectors, Striped::default()],
                codes: rows.iter().flat_map(|&row| tile.codes.iter().map(move |codes| codes[row])).collect(),
            });
        }
    }
    Ok(())
}

#[derive(Clone, Default)]
pub(super) struct Buffers {
    dense: Vec<f64>,
    weights: Vec<f64>,
    sparse: [(Vec<u16>, Vec<u32>, Vec<f64>); 2],
}

impl Chunk {
    pub(super) fn place_levels(&mut self, shape: Shape, indicators: &[usize], shelf: &Shelf) -> Result<()> {
        let features = Vec::from_iter(
            std::mem::take(&mut self.codes).into_iter().map(|code| (shape.sparse + indicators[code as usize]) as u32),
        );
        let rows = Vec::from_iter((0..features.len()).map(|k| (k / shape.categories) as u16));
        self.sparse[1] = Striped::new(&rows, &features, &[], shelf)?;
        Ok(())
    }

    /// Its dense values and its sparse entries.
    pub fn values(&self) -> usize {
        self.dense.length() + self.sparse.iter().map(|sparse| sparse.rows.length()).sum::<usize>()
    }

    pub(super) fn entries_in(&self, stripe: usize) -> usize {
        self.sparse.iter().map(|sparse| span(&sparse.ends, stripe).len()).sum()
    }

    pub fn bytes(&self) -> usize {
        let sparse =
            self.sparse.iter().map(|sparse| sparse.rows.bytes() + sparse.places.bytes() + sparse.values.bytes());
        self.dense.bytes() + self.weights.bytes() + sparse.sum::<usize>()
    }

    pub(super) fn evict(&mut self, shelf: &Shelf) -> Result<()> {
        for sparse in &mut self.sparse {
            sparse.rows.evict(shelf).and(sparse.places.evict(shelf)).and(sparse.values.evict(shelf))?;
        }
        self.dense.evict(shelf).and(self.weights.evict(shelf))
    }

    pub(super) fn scale_weights(&mut self, factor: f64, shelf: &Shelf) -> Result<()> {
        self.weights.update(shelf, |weights| weights.iter_mut().for_each(|weight| *weight *= factor))
    }

    /// A gap becomes 0, which is its column's mean.
    pub(super) fn centre(&mut self, centres: &[Double], shelf: &Shelf) -> Result<()> {
        self.dense.update(shelf, |values| {
            for row in values.chunks_exact_mut(centres.len()) {
                row.iter_mut()
                    .zip(centres)
                    .for_each(|(x, centre)| *x = if x.is_nan() { 0.0 } else { (*x - centre.high) - centre.low });
            }
        })
    }

    pub(super) fn columns(
        &self,
        numbers: usize,
        columns: Range<usize>,
        shelf: &Shelf,
        to: &mut Vec<f64>,
    ) -> Result<()> {
        let mut buffer = Vec::new();
        for start in (0..self.rows).map(|row| row * numbers) {
            to.extend_from_slice(self.dense.part(start + columns.start..start + columns.end, shelf, &mut buffer)?);
        }
        Ok(())
    }

    pub(super) fn view<'a>(&'a self, space: Space, shelf: &Shelf, buffers: &'a mut Buffers) -> Result<View<'a>> {
        let mut sparse = [(&self.sparse[0].ends, Stripe::default()); 2];
        for ((to, from), (rows, places, values)) in sparse.iter_mut().zip(&self.sparse).zip(&mut buffers.sparse) {
            *to = (
                &from.ends,
                Stripe {
                    rows: from.rows.get(shelf, rows)?,
                    places: from.places.get(shelf, places)?,
                    values: from.values.get(shelf, values)?,
                },
            );
        }
        let (dense, weights) =
            (self.dense.get(shelf, &mut buffers.dense)?, self.weights.get(shelf, &mut buffers.weights)?);
        Ok(View { rows: 0..self.rows, height: self.rows, space, dense, weights, sparse })
    }
}

/// Entries in the order of their rows.
#[derive(Clone, Copy, Default)]
pub struct Stripe<'a> {
    rows: &'a [u16],
    places: &'a [u32],
    values: &'a [f64],
}

impl Stripe<'_> {
    fn part(self, range: Range<usize>) -> Self {
        Self {
            rows: &self.rows[range.clone()],
            places: &self.places[range.clone()],
            values: self.values.get(range).unwrap_or_default(),
        }
    }
}

/// Some rows of a chunk, in memory.
#[derive(Clone)]
pub struct View<'a> {
    pub rows: Range<usize>,
    height: usize,
    pub space: Space,
    dense: &'a [f64],
    weights: &'a [f64],
    sparse: [(&'a [u32; STRIPES], Stripe<'a>); 2],
}

impl View<'_> {
    /// Share `k` of `count` equal shares of its rows, starting from a share that `turn` picks.
    pub fn share(&self, k: usize, count: usize, turn: usize) -> Self {
        let k = (k + turn) % count;
        Self { rows: self.height * k / count..self.height * (k + 1) / count, ..self.clone() }
    }

    /// A row's dense features, then its targets.
    #[inline(always)]
    pub fn numbers(&self, row: usize) -> &[f64] {
        &self.dense[row * self.space.numbers..][..self.space.numbers]
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.get(row).copied().unwrap_or(1.0)
    }

    /// About how many values it has.
    pub fn work(&self) -> usize {
        (self.dense.len() + self.sparse[0].1.rows.len() + self.sparse[1].1.rows.len()) * self.rows.len() / self.height
    }

    /// Calls `visit` with each entry of a stripe: its row among these, its place and its value.
    /// The element of `by_place` that it will want is fetched some entries before.
    #[inline(always)]
    pub fn entries<T>(&self, stripe: usize, by_place: *const T, mut visit: impl FnMut(usize, usize, f64)) {
        const LEAD: usize = 6;
        for (ends, all) in &self.sparse {
            let mut part = all.part(span(ends, stripe));
            if self.rows.len() < self.height {
                let before = |end: usize| part.rows.partition_point(|&row| usize::from(row) < end);
                part = part.part(before(self.rows.start)..before(self.rows.end));
            }
            let fetch = |place: &u32| prefetch(by_place as usize + *place as usize * size_of::<T>());
            let (first, (rows, places)) =
                (self.rows.start, (part.rows.as_chunks::<8>().0, part.places.as_chunks::<8>().0));
            let value = |k: usize| part.values.get(k).copied().unwrap_or(1.0);
            part.places.iter().take(8 * LEAD).for_each(fetch);
            // Eight entries are loaded at once, so that no load of one waits behind the store of another.
            for (group, (&rows, &own)) in rows.iter().zip(places).enumerate() {
                places.get(group + LEAD).into_iter().flatten().for_each(fetch);
                let (rows, own) = (bytemuck::cast::<_, [u64; 2]>(rows), bytemuck::cast::<_, [u64; 4]>(own));
                let entry = |k: usize| {
                    (
                        bytemuck::cast::<_, [u16; 4]>(rows[k / 4])[k % 4] as usize - first,
                        bytemuck::cast::<_, [u32; 2]>(own[k / 2])[k % 2] as usize,
                    )
                };
                match part.values.get(8 * group..).and_then(<[f64]>::first_chunk::<8>) {
                    Some(&values) => {
                        for (k, value) in values.into_iter().enumerate() {
                            visit(entry(k).0, entry(k).1, value);
                        }
                    }
                    None => {
                        for k in 0..8 {
                            visit(entry(k).0, entry(k).1, 1.0);
                        }
                    }
                }
            }
            for k in 8 * rows.len()..part.rows.len() {
                visit(usize::from(part.rows[k]) - first, part.places[k] as usize, value(k));
            }
        }
    }
}
