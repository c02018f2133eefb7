//! Predicts the rows of a table again with some of their values changed. Only the terms that change are made again.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use faer::Mat;
use rayon::prelude::*;

use super::table::Table;
use super::variables::Variable;
use crate::model::predictor::Predictor;
use crate::model::probabilities::probabilities_of;
use crate::model::{Model, Scoring, UnitCodes};
use crate::runtime::error::{Place, Result};
use crate::runtime::workers::Workers;
use crate::settings::{Link, Missing};
use crate::source::Batch;
use crate::source::meaning::Meaning;
use crate::terms::{Encoder, Slots, TermId};
use crate::tile::Tile;

/// The rows are shared among this many threads at most. A tile has at most that many rows, and about so many values.
const STRIPES: usize = 16;
const TILE_ROWS: usize = 512;
const TILE_VALUES: usize = 1 << 17;

/// What becomes of one variable in every row.
#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    Keep,
    /// It takes the value of another row.
    Shuffle,
    /// Its slots take these values.
    Set(&'a [f64]),
}

/// Some rows, predicted under one setting of the variables.
pub(super) struct Scored<'a> {
    /// The setting's number, and the rows' places in the table.
    pub setting: usize,
    pub rows: Range<usize>,
    /// A column for each output: the predictions, and the linear predictors.
    pub predictions: &'a Mat<f64>,
    pub linear: &'a Mat<f64>,
    pub tile: &'a Tile,
    pub codes: &'a UnitCodes,
}

pub(super) struct Averager<'a> {
    pub predictor: Predictor<'a>,
    pub table: Table,
    /// The names of each slot's levels.
    names: Vec<ArrayRef>,
    /// The targets that are shown, and those that their predictions take. Each probability of many classes takes them all.
    pub outputs: Vec<usize>,
    targets: Vec<usize>,
    /// The linear predictors of the rows as they are, with a column for each of the `targets`.
    base: Mat<f64>,
    workers: &'a Workers,
}

/// The function of one output's linear predictor that is shown, unless it is the softmax.
pub(super) fn link_of(model: &Model) -> Link {
    if model.response.has_class_probabilities() { Link::Logit } else { model.response.link() }
}

impl<'a> Averager<'a> {
    /// Rows that are made up are moved to the mean that training had.
    pub fn new(
        model: &'a Model,
        table: Table,
        outputs: Vec<usize>,
        is_made_up: bool,
        workers: &'a Workers,
    ) -> Result<Self> {
        let scoring = Scoring { missing: Some(Missing::Mean), ..Scoring::default() };
        let is_softmax = model.response.has_class_probabilities() && model.targets.len() > 2;
        let targets = if is_softmax { (0..model.targets.len()).collect() } else { outputs.clone() };
        let names_of =
            |names: &indexmap::IndexSet<Box<str>>| Arc::new(StringArray::from_iter_values(names)) as ArrayRef;
        let mut averager = Self {
            predictor: Predictor::new(model, &[], model.recipe(), &scoring),
            names: table.names.iter().map(names_of).collect(),
            base: Mat::zeros(table.rows, targets.len()),
            table,
            outputs,
            targets,
            workers,
        };
        let (terms, rows) = (Vec::from_iter(model.terms.each_term().map(|(id, _)| id)), averager.table.rows);
        let keep = |parts: &mut Vec<_>, rows: Range<usize>, _, _: &Tile, _: &UnitCodes, whole: Mat<f64>| {
            parts.push((rows, whole));
        };
        for (rows, whole) in averager.each_tile(&[], (&terms, true), &[Vec::new()], rows, keep)?.into_iter().flatten() {
            averager.base.subrows_mut(rows.start, rows.len()).copy_from(&whole);
        }
        for (column, &target) in averager.targets.iter().enumerate() {
            let base = averager.base.col_as_slice_mut(column);
            for (linear, effect) in base.iter_mut().zip(averager.table.of_sparse.get(target).into_iter().flatten()) {
                *linear += effect;
            }
            if is_made_up && model.groups.is_none() {
                let shift = model.targets[target].insight.mean - base.iter().sum::<f64>() / rows as f64;
                base.iter_mut().for_each(|linear| *linear += shift);
            }
        }
        Ok(averager)
    }

    /// The predictions of the outputs, from the linear predictors of the targets.
    fn predictions(&self, linear: &Mat<f64>) -> Mat<f64> {
        let model = self.predictor.model;
        if self.targets.len() > 2 && model.response.has_class_probabilities() {
            let probabilities = probabilities_of(linear);
            return Mat::from_fn(linear.nrows(), self.outputs.len(), |row, k| probabilities[(row, self.outputs[k])]);
        }
        let (link, transform) = (link_of(model), model.transform());
        let predict =
            |linear: f64| transform.map_or_else(|| link.inverse(linear), |transform| transform.inverse(linear));
        Mat::from_fn(linear.nrows(), linear.ncols(), |row, k| predict(linear[(row, k)]))
    }

    /// The predictions of its first rows as they are.
    pub fn unchanged(&self, rows: usize) -> Mat<f64> {
        self.predictions(&self.base.subrows(0, rows).to_owned())
    }

    /// The terms that change with any of some variables.
    pub fn terms_of(variables: &[&Variable]) -> Vec<TermId> {
        let mut terms = Vec::from_iter(variables.iter().flat_map(|variable| &variable.terms).copied());
        terms.sort_unstable();
        terms.dedup();
        terms
    }

    /// Predicts the first `rows` rows under each of some settings, which have a change for each of the `variables`. `add` takes
    /// the predictions into one of a few results, which depend only on the rows.
    pub fn run<T: Default + Send>(
        &self,
        variables: &[&Variable],
        settings: &[Vec<Change>],
        rows: usize,
        add: impl Fn(&mut T, Scored) + Sync,
    ) -> Result<Vec<T>> {
        // The first setting finds what the terms give as the rows are.
        let settings = [&[vec![Change::Keep; variables.len()]], settings].concat();
        let terms = (&Self::terms_of(variables)[..], variables.iter().any(|variable| variable.is_of_groups));
        let add = |(result, rest): &mut (T, Option<Mat<f64>>),
                   rows: Range<usize>,
                   setting: usize,
                   tile: &Tile,
                   codes: &UnitCodes,
                   of_terms: Mat<f64>| {
            let Some(setting) = setting.checked_sub(1) else {
                *rest = Some(self.base.subrows(rows.start, rows.len()) - of_terms);
                return;
            };
            let linear = &(of_terms + rest.as_ref().expect("the first setting has found it"));
            add(result, Scored { setting, rows, predictions: &self.predictions(linear), linear, tile, codes });
        };
        Ok(self.each_tile(variables, terms, &settings, rows, add)?.into_iter().map(|(result, _)| result).collect())
    }

    /// Calls `add` for each tile and each setting in turn, with what some `terms` add to each target. If they are the `whole` model,
    /// the intercepts are added too.
    fn each_tile<T: Default + Send>(
        &self,
        variables: &[&Variable],
        (terms, is_whole): (&[TermId], bool),
        settings: &[Vec<Change>],
        rows: usize,
        add: impl Fn(&mut T, Range<usize>, usize, &Tile, &UnitCodes, Mat<f64>) + Sync,
    ) -> Result<Vec<T>> {
        let Self { predictor, table, .. } = self;
        let mut encoding = predictor.encoding.of_values(terms);
        let width = encoding.request.numbers + predictor.linear.targets();
        encoding.request.rows = (TILE_VALUES / width).clamp(1, TILE_ROWS.min(rows.div_ceil(2)).max(1));
        let (encoding, meaning) = (&encoding, &Meaning::default());
        let (height, needed) = (encoding.request.rows, table.slots.needed_for(encoding, terms));
        let of_stripe = |stripe: usize| {
            let (mut batch, mut codes, mut result) =
                (Batch::new::<f64>(&encoding.request), UnitCodes::default(), T::default());
            let mut encoder = Encoder::new(encoding, meaning, &predictor.known_levels, 0);
            for first in (stripe * height..rows).step_by(STRIPES * height) {
                let rows = first..rows.min(first + height);
                for (number, setting) in settings.iter().enumerate() {
                    self.workers.monitor.check()?;
                    Slots::clear(encoding, terms, &mut batch, rows.len());
                    for &slot in &needed {
                        let values =
                            self.values(slot, variables.iter().copied().zip(setting.iter().copied()), rows.clone());
                        table.slots.put(slot, values, &self.names[slot], encoding, &mut batch);
                    }
                    encoder.encode(&mut batch, &|row| Place::Row((first + row + 1) as u64))?;
                    predictor.linear.prepare(&mut batch.tile, &encoder.tally, &mut codes);
                    let of_terms = self.contributions(&batch.tile, &codes, terms, is_whole);
                    add(&mut result, rows.clone(), number, &batch.tile, &codes, of_terms);
                }
            }
            Ok(result)
        };
        self.workers.install(|| (0..STRIPES.min(rows.div_ceil(height))).into_par_iter().map(of_stripe).collect())
    }

    /// A slot's values in some rows, under these changes.
    fn values<'b>(
        &'b self,
        slot: usize,
        mut changes: impl Iterator<Item = (&'b Variable, Change<'b>)>,
        rows: Range<usize>,
    ) -> impl Iterator<Item = f64> + 'b {
        let of_slot = |(variable, change): (&Variable, Change<'b>)| {
            Some((variable.slots.iter().position(|&of| of == slot)?, change))
        };
        let (place, change) = changes.find_map(of_slot).unwrap_or((0, Change::Keep));
        let column = &self.table.columns[slot];
        rows.map(move |row| match change {
            Change::Keep => column[row],
            Change::Shuffle => column[(row + column.len() / 2) % column.len()],
            Change::Set(values) => values[place],
        })
    }

    fn contributions(&self, tile: &Tile, codes: &UnitCodes, terms: &[TermId], is_whole: bool) -> Mat<f64> {
        let fits = self.predictor.model.fits();
        let intercept = |row: usize, k: usize| {
            fits[tile.groups.get(row).map_or(0, |&fit| fit as usize)].targets[self.targets[k]].intercept
        };
        let mut sums =
            Mat::from_fn(tile.rows, self.targets.len(), |row, k| if is_whole { intercept(row, k) } else { 0.0 });
        for (k, &target) in self.targets.iter().enumerate() {
            terms.iter().for_each(|&term| self.predictor.add_term(tile, codes, term, target, sums.col_as_slice_mut(k)));
        }
        sums
    }

    /// About the nanoseconds that one row takes under one setting of some variables.
    pub fn cost(&self, variables: &[&Variable]) -> f64 {
        let (layout, targets) = (&self.predictor.encoding.layout, self.targets.len() as f64);
        let of_term = |term: TermId| {
            let numbers = if layout.is_vector(term) { 0.0 } else { layout.numbers_of(term).len() as f64 };
            let per_number = if layout.terms[term].kernel().is_some() { 4.0 } else { 1.0 };
            numbers * (per_number + targets / 4.0) + layout.categories_of(term).count() as f64 * (8.0 + 3.0 * targets)
        };
        let levels = (self.table.slots.all.len() - self.table.slots.numbers) as f64;
        let of_groups = if self.predictor.model.groups.is_some() { 2.0 } else { 1.0 };
        of_groups * (15.0 * targets + 2.0 * levels + Self::terms_of(variables).into_iter().map(of_term).sum::<f64>())
    }
}
