//! Applies a model to tiles, which the same encoder makes as in fitting.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};
use serde::Serialize;

use super::{Model, Scoring};
use crate::kernel::Real;
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::settings::{Missing, Reading};
use crate::source::blob::Found;
use crate::source::meaning::KnownLevels;
use crate::source::{Dataset, Input};
use crate::tally::{Group, Indicator, Tally};
use crate::terms::{Encoding, Recipe, Storage, Term};
use crate::tile::Tile;

/// From this many rows on, a column with no value in any is taken for a fault upstream.
const EMPTY_ROWS: u64 = 1000;

/// What one column lacked in the rows that were predicted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ColumnGaps {
    /// The column's name.
    pub name: String,
    /// The values that were filled with their training mean.
    pub filled: u64,
    /// The values whose level, or vector index, training never saw. They contribute 0.
    pub unseen: u64,
}

pub struct Predictor<'a> {
    pub model: &'a Model,
    pub encoding: Encoding,
    /// The model's levels.
    known: Tally,
    /// The same, for finding the level of a value.
    pub known_levels: Vec<KnownLevels<'a>>,
    /// For each feature in the encoder's order, its place in the model.
    places: Vec<u32>,
    is_strict: bool,
}

impl Model {
    pub(crate) fn recipe(&self) -> Recipe {
        let terms = self.columns.iter().map(|column| Term { name: column.name.clone(), role: column.role }).collect();
        Recipe { terms, degree: self.degree, interactions: self.interactions, ..Recipe::default() }
    }

    /// Opens rows to be scored, so that they are read as the training rows were.
    pub(crate) fn open<'a>(
        &self,
        input: &'a Input,
        files: Vec<Found>,
        recipe: &Recipe,
        reading: &Reading,
        workers: &Workers,
    ) -> Result<Dataset<'a>> {
        let mut dataset = Dataset::open(input, files, reading, &self.reading, workers)?;
        dataset.settle_times(recipe.time_columns())?;
        Ok(dataset)
    }

    pub(crate) fn known_levels<'a>(&self, column: &'a super::ModelColumn) -> KnownLevels<'a> {
        KnownLevels::new(&column.levels, column.role.naming(), self.reading.date_order)
    }

    pub(crate) fn levels(&self) -> Tally {
        let mut known = Tally::default();
        for (column, category) in self.columns.iter().filter(|column| column.role.has_levels()).zip(0..) {
            column.levels.iter().for_each(|level| _ = known.intern(Group::Category(category), level));
        }
        known
    }
}

impl<'a> Predictor<'a> {
    /// `recipe` is the model's own, with any targets, weight and window.
    pub fn new(model: &'a Model, recipe: Recipe, scoring: &Scoring) -> Self {
        let mut encoding = Encoding::new(
            Recipe { missing: scoring.missing.unwrap_or_default(), ..recipe },
            Storage::Sparse,
            usize::MAX,
        );
        let targets = model.targets.iter().map(|target| &target.name);
        encoding.request.other_names = targets.chain(&model.weight).chain(&model.time_column).cloned().collect();
        let categorical = model.columns.iter().filter(|column| column.role.has_levels());
        let known_levels = categorical.map(|column| model.known_levels(column)).collect();
        let (known, mut places) = (model.levels(), vec![0; model.features.len()]);
        encoding.features(&known).zip(0..).for_each(|(feature, place)| places[feature.index] = place);
        Self { model, encoding, known, known_levels, places, is_strict: scoring.missing != Some(Missing::Mean) }
    }

    pub fn bytes(&self) -> usize {
        self.model.bytes()
            + 4 * self.places.len()
            + self.known.bytes()
            + KnownLevels::BYTES_PER_LEVEL * self.known.indicators.len()
    }

    /// Fills a tile's gaps, and extends `levels` with the model's feature for each new indicator.
    pub fn prepare(&self, tile: &mut Tile, tally: &Tally, levels: &mut Vec<Option<u32>>) {
        let place = |indicator: &Indicator| {
            Some(self.places[self.encoding.shape.first_indicator() + self.known.indicators.get_index_of(indicator)?])
        };
        levels.extend(tally.since(levels.len()).map(place));
        tile.fill_gaps(|j| self.model.fills[j]);
    }

    /// Appends a target's predictions for a prepared tile.
    pub fn predict(&self, tile: &Tile, levels: &[Option<u32>], target: usize, to: &mut Vec<f64>) {
        let (target, start) = (&self.model.targets[target], to.len());
        let (dense, sparse) = self.places.split_at(self.encoding.shape.dense);
        to.resize(start + tile.rows, target.intercept);
        let (to, theta) = (&mut to[start..], |place: u32| target.coefficients[place as usize]);
        dense.iter().enumerate().for_each(|(j, &place)| f64::axpy(to, theta(place), tile.numbers.column(j)));
        tile.sparse.iter().for_each(|(row, j, x)| to[row] += x * theta(sparse[j]));
        for codes in &tile.codes {
            to.iter_mut().zip(codes).for_each(|(to, &code)| *to += levels[code as usize].map_or(0.0, theta));
        }
    }

    /// Appends the standard deviation of a new observation at each row, if there is a posterior.
    pub fn deviations(&self, tile: &Tile, levels: &[Option<u32>], target: usize, factor: &Mat<f64>, to: &mut Vec<f64>) {
        let (target, (dense, sparse)) = (&self.model.targets[target], self.places.split_at(self.encoding.shape.dense));
        let Some((intervals, noise)) = target.intervals.as_ref().zip(target.noise_variance) else { return };
        let mut x = Mat::from_fn(tile.rows, self.places.len(), |_, place| -intervals.centres[place]);
        dense
            .iter()
            .enumerate()
            .for_each(|(j, &place)| f64::axpy(x.col_as_slice_mut(place as usize), 1.0, tile.numbers.column(j)));
        tile.sparse.iter().for_each(|(row, j, value)| x[(row, sparse[j] as usize)] += value);
        // A feature that training never saw has a coefficient of 0, which is as uncertain as the prior says.
        let mut unseen_squares = vec![0.0; tile.rows];
        tile.unseen_squares.iter().for_each(|&(row, squares)| unseen_squares[row] += squares);
        for (row, &code) in tile.codes.iter().flat_map(|codes| codes.iter().enumerate()) {
            match levels[code as usize] {
                Some(place) => x[(row, place as usize)] += 1.0,
                None => unseen_squares[row] += 1.0,
            }
        }
        let unseen_variance = |row: usize| match intervals.unit_variance * unseen_squares[row] {
            0.0 => 0.0,
            scaled => scaled / target.lambda,
        };
        let mut turned = Mat::zeros(factor.nrows(), tile.rows);
        matmul(&mut turned, Accum::Replace, factor, x.transpose(), 1.0, Par::Seq);
        let variance = |row: usize| {
            noise
                + intervals.centre_variance
                + unseen_variance(row)
                + f64::dot(turned.col_as_slice(row), turned.col_as_slice(row))
        };
        to.extend((0..tile.rows).map(|row| variance(row).sqrt()));
    }

    /// Adds what a unit lacked to `gaps`, which has an entry for each column. Unseen levels are
    /// counted and forgotten, so that they cannot fill the memory.
    pub fn count_gaps(&self, tally: &Tally, gaps: &mut Vec<(ColumnGaps, u64)>) {
        let blank = |column: &super::ModelColumn| (ColumnGaps { name: column.name.clone(), filled: 0, unseen: 0 }, 0);
        gaps.extend(self.model.columns[gaps.len()..].iter().map(blank));
        for (((counts, empty), column), (fewest, all)) in
            gaps.iter_mut().zip(&self.model.columns).zip(self.encoding.gaps(tally))
        {
            counts.filled += if column.role.has_levels() { 0 } else { all };
            *empty += fewest;
        }
        let categories = Vec::from_iter((0..gaps.len()).filter(|&term| self.model.columns[term].role.has_levels()));
        for (indicator, count) in
            tally.indicators.iter().filter(|(indicator, _)| !self.known.indicators.contains_key(*indicator))
        {
            match indicator.0 {
                Group::Category(category) => gaps[categories[category as usize]].0.unseen += count,
                Group::Unseen(term) => gaps[term as usize].0.unseen += count,
                Group::Gaps(_) => {}
            }
        }
    }

    /// The columns that lacked anything in `rows` rows, or an error if one lacked everything.
    pub fn check_gaps(&self, gaps: Vec<(ColumnGaps, u64)>, rows: u64) -> Result<Vec<ColumnGaps>> {
        let is_lost = |((_, empty), column): &(&(ColumnGaps, u64), &super::ModelColumn)| {
            *empty == rows && 2 * column.missing < self.model.rows
        };
        match gaps.iter().zip(&self.model.columns).find(is_lost).filter(|_| self.is_strict && rows >= EMPTY_ROWS) {
            Some((_, column)) => {
                let message = format!(
                    "it has no value in any of {rows} rows, and had in training; restore it, or give --missing mean"
                );
                Err(Error::input(message).in_column(&column.name))
            }
            None => Ok(gaps
                .into_iter()
                .map(|(counts, _)| counts)
                .filter(|counts| counts.filled + counts.unseen > 0)
                .collect()),
        }
    }
}
