//! Encoded rows for the solvers that read them again and again. Rows are encoded once, into small
//! chunks that stay in memory while they fit and go to a spill file after that.

mod chunk;
pub mod products;
mod shelf;
mod statistics;

use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;

pub use chunk::{Chunk, STRIPES, View};
pub use statistics::Statistics;

use self::chunk::Buffers;
use self::shelf::Shelf;
use super::Design;
use crate::kernel::Double;
use crate::runtime::error::Result;
use crate::runtime::monitor::Monitor;
use crate::tile::{Shape, Tile};

/// The chunks that are read together, unless they would take more than this many bytes. Sparse
/// products want many, as they fetch each feature's sums once a window.
const WINDOW: usize = 32;
const SPARSE_WINDOW: usize = 256;
const WINDOW_BYTES: usize = 32 << 20;

/// Where features sit in a solver's vectors: the dense ones, then one stretch for each stripe.
/// Sparse feature k is in stripe k mod `STRIPES`, so frequent ones spread evenly over threads.
#[derive(Debug, Clone, Copy, Default)]
pub struct Space {
    pub dense: usize,
    /// A row's dense features and targets.
    pub numbers: usize,
    pub stripe: usize,
    pub features: usize,
}

impl Space {
    pub fn size(&self) -> usize {
        self.dense + STRIPES * self.stripe
    }

    pub fn position(&self, feature: usize) -> usize {
        feature.checked_sub(self.dense).map_or(feature, |k| self.dense + k % STRIPES * self.stripe + k / STRIPES)
    }

    pub fn by_feature(&self, vector: &[f64]) -> Vec<f64> {
        (0..self.features).map(|feature| vector[self.position(feature)]).collect()
    }

    pub fn by_position(&self, vector: &[f64]) -> Vec<f64> {
        let mut placed = vec![0.0; self.size()];
        vector.iter().enumerate().for_each(|(feature, &value)| placed[self.position(feature)] = value);
        placed
    }
}

/// What workers encode into.
pub struct Intake {
    shape: Shape,
    shelf: Shelf,
}

impl Intake {
    /// `room` bytes of rows may stay in memory.
    pub fn new(shape: Shape, room: usize, folder: Option<&Path>) -> Result<Self> {
        Ok(Self { shape, shelf: Shelf::new(room, folder)? })
    }

    /// Adds a tile's rows to `chunks`. Rows of fold 0 are held out, in chunks of their own.
    pub fn add(&self, tile: &Tile, chunks: &mut Vec<Chunk>) -> Result<()> {
        chunk::cut(tile, self.shape, &self.shelf, chunks)
    }

    /// Gives a chunk's levels the numbers that they have in the whole input.
    pub fn renumber(&self, chunk: &mut Chunk, indicators: &[usize]) -> Result<()> {
        chunk.place_levels(self.shape, indicators, &self.shelf)
    }

    /// Centres and fills the dense columns, and keeps at most `room` bytes in memory from now on.
    pub fn finish(self, mut chunks: Vec<Chunk>, design: &Design, room: usize, monitor: &Monitor) -> Result<Store> {
        let (shape, features) = (self.shape, design.groups.len());
        let window = Store::window_of(&chunks);
        chunks
            .iter_mut()
            .try_for_each(|chunk| chunk.scale_weights(design.weight_factor(chunk.exponent), &self.shelf))?;
        let space = Space {
            dense: shape.dense,
            numbers: shape.numbers(),
            stripe: (features - shape.dense).div_ceil(STRIPES),
            features,
        };
        let mut store = Store {
            chunks,
            shelf: self.shelf,
            space,
            window: window.0,
            centres: Vec::new(),
            varies: Vec::new(),
            monitor: monitor.clone(),
        };
        store.shrink(room)?;
        (store.centres, store.varies) = statistics::centres(&store)?;
        let Store { chunks, shelf, centres, .. } = &mut store;
        for window in chunks.chunks_mut(window.0) {
            window.par_iter_mut().try_for_each(|chunk| chunk.centre(centres, shelf))?;
        }
        Ok(store)
    }
}

pub struct Store {
    pub chunks: Vec<Chunk>,
    shelf: Shelf,
    pub space: Space,
    window: usize,
    /// What has been taken from each dense column: its mean over all rows.
    pub centres: Vec<Double>,
    pub varies: Vec<bool>,
    pub monitor: Monitor,
}

impl Store {
    /// About the most that reading a window takes.
    pub const READING_BYTES: usize = 2 * WINDOW_BYTES;

    /// The chunks in a window, and the memory that reading one takes.
    fn window_of(chunks: &[Chunk]) -> (usize, usize) {
        let largest = chunks.iter().map(Chunk::bytes).max().unwrap_or(0).max(1);
        let is_sparse = chunks.first().is_some_and(|chunk| chunk.values() < 4 * STRIPES * chunk.entries_in(0));
        let count = (WINDOW_BYTES / largest).clamp(2, if is_sparse { SPARSE_WINDOW } else { WINDOW });
        (count, count.min(chunks.len()) * (largest + largest / 4 + if is_sparse { 64 << 10 } else { 384 << 10 }))
    }

    /// The memory that a store of these chunks takes with all of them spilled.
    pub fn least_bytes(chunks: &[Chunk]) -> usize {
        Self::window_of(chunks).1 + 2 * size_of_val(chunks)
    }

    /// The memory that the dual takes to sort one stripe's entries.
    pub fn sparse_bytes(chunks: &[Chunk]) -> usize {
        (0..STRIPES)
            .map(|stripe| 64 * chunks.iter().map(|chunk| chunk.entries_in(stripe)).sum::<usize>())
            .max()
            .unwrap_or(0)
    }

    /// Spills chunks until at most `room` bytes of them are in memory.
    pub fn shrink(&mut self, room: usize) -> Result<()> {
        for chunk in self.chunks.iter_mut().rev().take_while(|_| self.shelf.held() > room) {
            chunk.evict(&self.shelf)?;
        }
        crate::runtime::budget::release_free_memory();
        Ok(())
    }

    /// The chunks that pass `test`.
    pub fn select(&self, test: impl Fn(&Chunk) -> bool) -> Vec<usize> {
        (0..self.chunks.len()).filter(|&k| test(&self.chunks[k])).collect()
    }

    pub fn rows(&self, chosen: &[usize]) -> usize {
        chosen.iter().map(|&k| self.chunks[k].rows).sum()
    }

    /// Reads the chosen chunks in that order, a window at a time.
    pub fn read(&self, chosen: &[usize], mut visit: impl FnMut(&[View])) -> Result<()> {
        let mut buffers = vec![Buffers::default(); self.window];
        for window in chosen.chunks(self.window) {
            self.monitor.check()?;
            let pairs = window.par_iter().zip(&mut buffers).with_min_len(if self.shelf.has_spilled() {
                1
            } else {
                SPARSE_WINDOW
            });
            visit(
                &pairs
                    .map(|(&k, buffers)| self.chunks[k].view(self.space, &self.shelf, buffers))
                    .collect::<Result<Vec<_>>>()?,
            );
        }
        Ok(())
    }

    /// Some dense columns of every row, row by row.
    pub fn columns(&self, columns: Range<usize>, to: &mut Vec<f64>) -> Result<()> {
        to.clear();
        self.monitor.check()?;
        self.chunks.iter().try_for_each(|chunk| chunk.columns(self.space.numbers, columns.clone(), &self.shelf, to))
    }
}
