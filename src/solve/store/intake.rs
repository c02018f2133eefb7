//! Filling a store: workers add their tiles, and at the end the dense columns are centred.

use std::path::Path;

use rayon::prelude::*;

use super::products::{per_row, scatter_dense};
use super::shelf::Shelf;
use super::{Chunk, STRIPES, Space, Store, Window, chunk, spill_down_to};
use crate::kernel::Double;
use crate::runtime::error::Result;
use crate::runtime::monitor::Monitor;
use crate::solve::design::weight_factor;
use crate::tally::Tally;
use crate::tile::{Shape, Tile};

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
    pub fn renumber(&self, chunk: &mut Chunk, places: &[Vec<usize>]) -> Result<()> {
        chunk.place_levels(self.shape, places, &self.shelf)
    }

    /// Lowers the memory that rows may fill, and spills those of `chunks` that are beyond it.
    pub fn shrink(&self, room: usize, chunks: &mut [Chunk]) -> Result<()> {
        spill_down_to(room, chunks, &self.shelf)
    }

    /// Imputes the missing values and centres the dense columns. From now on at most `room` bytes stay in memory.
    /// `crossed` has, for each category, the dense columns of the numbers that its cells are crossed with.
    pub fn finish(
        self,
        mut chunks: Vec<Chunk>,
        tally: &Tally,
        half_life: Option<f64>,
        crossed: &[Vec<usize>],
        room: usize,
        monitor: &Monitor,
    ) -> Result<Store> {
        let Self { shape, shelf } = self;
        let window = Window::of(&chunks).chunks;
        let decay = tally.newest.zip(half_life);
        for chunk in &mut chunks {
            chunk.scale_weights(weight_factor(decay, chunk.exponent), &shelf)?;
        }
        let features = shape.first_indicator() + tally.levels.total();
        let stripe = (features - shape.dense).div_ceil(STRIPES);
        let space = Space { dense: shape.dense, numbers: shape.numbers(), stripe, features };
        let mut store =
            Store { chunks, shelf, space, window, centres: Vec::new(), ranges: Vec::new(), monitor: monitor.clone() };
        store.shrink(room)?;

        complete_crosses(&mut store, shape, tally, crossed)?;
        for column in column_sums(&store)? {
            store.centres.push(column.mean());
            store.ranges.push((column.greatest - column.least).max(0.0));
        }
        for chunks in store.chunks.chunks_mut(window) {
            chunks.par_iter_mut().try_for_each(|chunk| chunk.centre(&store.centres, &store.shelf))?;
        }
        Ok(store)
    }
}

/// Where a row lacks a number of a cross, it holds the product of the others. This multiplies that by the number's mean.
fn complete_crosses(store: &mut Store, shape: Shape, tally: &Tally, crossed: &[Vec<usize>]) -> Result<()> {
    let products = tally.products_with_gaps();
    let has_partial_cells = crossed.iter().flatten().any(|&column| tally.missing_rows(column) > 0);
    if products.is_empty() && !has_partial_cells {
        return Ok(());
    }
    let means = Vec::from_iter(column_sums(store)?.iter().map(|column| column.mean().high));
    let factors_of = |feature: usize| &crossed[tally.levels.in_order()[feature - shape.sparse].category.0][..];
    for chunks in store.chunks.chunks_mut(store.window) {
        chunks.par_iter_mut().try_for_each(|chunk| {
            if has_partial_cells {
                chunk.complete_cells(factors_of, &means, &store.shelf)?;
            }
            chunk.complete_products(&products, &means, &store.shelf)
        })?;
    }
    Ok(())
}

/// Sums over the values of a dense column that are not missing.
#[derive(Clone, Copy)]
struct ColumnSums {
    /// The value of the first of the heaviest rows, or NaN until there is one. Summing from it keeps the digits of a
    /// column with a large mean, and of one that varies only in rows of little weight.
    origin: f64,
    heaviest: f64,
    /// Σw(x − origin).
    sum: f64,
    /// Σw.
    weight: f64,
    least: f64,
    greatest: f64,
}

impl ColumnSums {
    const EMPTY: Self = Self {
        origin: f64::NAN,
        heaviest: 0.0,
        sum: 0.0,
        weight: 0.0,
        least: f64::INFINITY,
        greatest: f64::NEG_INFINITY,
    };

    #[inline(always)]
    fn add(&mut self, x: f64, weight: f64) {
        if x.is_nan() {
            return;
        }
        if self.origin.is_nan() {
            self.origin = x;
        }
        self.least = self.least.min(x);
        self.greatest = self.greatest.max(x);
        if weight > self.heaviest {
            self.sum -= self.weight * (x - self.origin);
            self.origin = x;
            self.heaviest = weight;
        }
        self.sum += weight * (x - self.origin);
        self.weight += weight;
    }

    /// The weighted mean, or 0 if every value is missing.
    fn mean(&self) -> Double {
        if self.origin.is_nan() { Double::default() } else { Double::sum(self.origin, self.sum / self.weight) }
    }
}

/// The sums of each dense feature and target, over all rows.
fn column_sums(store: &Store) -> Result<Vec<ColumnSums>> {
    let mut sums = vec![ColumnSums::EMPTY; store.space.numbers];
    store.read(&store.all_chunks(), |views| {
        let weights = per_row(views, |view, row| view.weight(row));
        scatter_dense(views, &weights, &mut sums, &|sums: &mut ColumnSums, x, &weight: &f64| sums.add(x, weight));
    })?;
    Ok(sums)
}
