//! Applies a model to tiles, which the same encoder makes as in fitting.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use serde::Serialize;

use super::router::Router;
use super::{Intervals, Model, Scoring};
use crate::kernel::{LINE, Real};
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::settings::{Missing, PassSettings, Reading};
use crate::solve::variance::Variances;
use crate::source::blob::Found;
use crate::source::meaning::KnownLevels;
use crate::source::{Dataset, Input};
use crate::tally::{Category, Levels, Tally};
use crate::terms::{ColumnId, Crossing, Encoding, Factor, Recipe, Storage, cell_parts, naming_of};
use crate::tile::Tile;

/// From this many targets on, they are predicted by one matrix product.
pub(super) const MANY_TARGETS: usize = 4;
/// From this many rows on, a column with no value in any is taken for a fault upstream.
const EMPTY_ROWS: u64 = 1000;
/// With many targets or classes, a tile is cut so that it has about this many predictions.
const PREDICTIONS_AT_ONCE: usize = 1 << 18;

/// What one column lacked in the rows that were predicted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ColumnGaps {
    /// The column's name.
    pub name: String,
    /// The values that were filled with their training mean.
    pub filled: u64,
    /// The values whose level or vector index the model does not have, or the words that it does not. They contribute 0.
    pub unseen: u64,
    /// Whether the column is free text, so that `unseen` counts words.
    #[serde(skip)]
    pub(crate) has_words: bool,
}

/// What one column has lacked so far.
#[derive(Clone, Copy, Default)]
pub struct Lacking {
    imputed: u64,
    unseen: u64,
    /// The rows in which it had no value at all.
    empty_rows: u64,
}

/// What the codes of one unit stand for in the model.
#[derive(Default)]
pub struct UnitCodes {
    /// The feature of each level, by term and code. An unseen level has none.
    levels: Vec<Vec<Option<u32>>>,
    groups: Vec<u32>,
}

/// A column in a cross, with the levels that training saw of it.
type CrossedColumn<'a> = (ColumnId, HashSet<Cow<'a, str>>);

pub struct Predictor<'a> {
    pub model: &'a Model,
    pub encoding: Encoding,
    /// The model's levels.
    levels: Levels,
    /// Those of each categorical column, for finding the level of a value.
    pub known_levels: Vec<Option<KnownLevels<'a>>>,
    /// By a category of cells and the place of one of its factors: that factor's column and levels, unless it is a term too.
    crossed_levels: BTreeMap<(Category, usize), CrossedColumn<'a>>,
    /// For each feature in the encoder's order, its place in the model.
    pub places: Vec<u32>,
    /// With many targets, a column for each of the coefficients of the dense features.
    dense_coefficients: Option<Mat<f64>>,
    pub router: Option<Router<'a>>,
    /// For the tile's column of each crossed number, its place among the model's.
    crossed: BTreeMap<usize, usize>,
    is_strict: bool,
}

impl Model {
    /// The recipe of a pass that makes its features, and nothing else.
    pub(crate) fn recipe(&self) -> Recipe {
        Recipe {
            terms: self.terms.clone(),
            pass: PassSettings { by: self.by().cloned().collect(), ..PassSettings::default() },
        }
    }

    /// The same with its targets, or its labels.
    pub(crate) fn recipe_with_targets(&self) -> Recipe {
        let mut recipe = self.recipe();
        recipe.pass.targets = self.target_columns();
        recipe.pass.label.clone_from(&self.label);
        recipe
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
        let mut dataset = Dataset::open(input, files, reading, &self.reading, &workers.less(self.bytes()))?;
        dataset.settle_times(recipe.time_columns())?;
        Ok(dataset)
    }
}

impl<'a> Predictor<'a> {
    /// `recipe` is the model's own, with any targets, weight and window. If it has a label, `classes` are the model's.
    pub fn new(model: &'a Model, classes: &'a [String], mut recipe: Recipe, scoring: &Scoring) -> Self {
        recipe.pass.missing = scoring.missing.unwrap_or_default();
        if recipe.pass.missing == Missing::Mean {
            recipe.terms = model.terms_to_predict_with().unwrap_or(recipe.terms);
        }
        let crossing = if model.crossed_fills.is_empty() { Crossing::Unfilled } else { Crossing::Scored };
        let mut encoding = Encoding::with_crossing(recipe, Storage::Sparse, usize::MAX, crossing);
        encoding.request.other_names =
            model.target_columns().iter().chain(&model.weight).chain(&model.time_column).cloned().collect();
        let rows_in_cache = (PREDICTIONS_AT_ONCE / model.targets.len().max(1)).max(1).next_multiple_of(LINE);
        encoding.request.rows = encoding.request.rows.min(rows_in_cache);
        let layout = &encoding.layout;
        let mut known_levels = Vec::from_iter(layout.terms.columns.iter().map(|_| None));
        for factor in layout.terms.factors().filter(|factor| factor.is_categorical()) {
            known_levels[factor.column().index()].get_or_insert_with(|| model.known_levels(factor));
        }
        let known =
            |names: &'a [String], column| Some(KnownLevels::new(names, naming_of(column), model.reading.date_order));
        known_levels.extend(encoding.recipe.pass.label.iter().map(|label| known(classes, label)));
        if let Some(groups) = &model.groups {
            known_levels.extend(groups.levels.iter().zip(&groups.by).map(|(names, column)| known(names, column)));
        }
        let mut crossed_levels = BTreeMap::new();
        for ((category, term), cells) in layout.cell_categories().zip(&model.cells) {
            for (place, factor) in layout.terms[term].cell_factors().enumerate() {
                if !matches!(factor, Factor::Curve(_)) && layout.categories().all(|(_, plain)| plain != factor) {
                    let known = cells.iter().filter_map(|cell| cell_parts(cell).nth(place)).collect();
                    crossed_levels.insert((category, place), (factor.column(), known));
                }
            }
        }
        let levels = model.levels(layout);
        let mut places = vec![0; model.features.len()];
        for (feature, place) in layout.features(&levels).zip(0..) {
            places[feature.id] = place;
        }
        let is_strict = scoring.missing != Some(Missing::Mean);
        let router = Router::new(model, &places[..layout.shape.dense]);
        let dense_coefficients = (model.targets.len() >= MANY_TARGETS && router.is_none()).then(|| {
            let coefficient = |feature: usize, k: usize| model.targets[k].coefficients[places[feature] as usize];
            Mat::from_fn(layout.shape.dense, model.targets.len(), coefficient)
        });
        let crossed = layout.crossed.all().map(|(_, column)| column).zip(0..).collect();
        Self {
            model,
            encoding,
            levels,
            known_levels,
            crossed_levels,
            places,
            dense_coefficients,
            router,
            crossed,
            is_strict,
        }
    }

    pub fn bytes(&self) -> usize {
        self.model.bytes_to_score()
    }

    /// Imputes a tile's missing values, and extends `codes` to those that are new in `tally`.
    pub fn prepare(&self, tile: &mut Tile, tally: &Tally, codes: &mut UnitCodes) -> Result<()> {
        let level_places = &self.places[self.encoding.shape().first_indicator()..];
        self.levels.extend_places(&tally.levels, &mut codes.levels, |place| Some(level_places[place?]));
        match &self.router {
            Some(router) => router.prepare(tile, tally, &mut codes.groups),
            None => tile.impute(|feature| self.model.means[feature]),
        }
        let groups = std::mem::take(&mut tile.groups);
        let fills = |row: usize| self.model.crossed_fills_of(groups.get(row).map(|&group| group as usize));
        tile.complete_crosses(|row, column| fills(row)[self.crossed[&column]]);
        tile.groups = groups;
        Ok(())
    }

    /// The predictions for a prepared tile, on the scale that was fitted: a column for each target.
    pub fn predict(&self, tile: &Tile, codes: &UnitCodes) -> Mat<f64> {
        let targets = &self.model.targets;
        let mut predictions = match &self.router {
            Some(router) => {
                Mat::from_fn(tile.rows, targets.len(), |row, target| router.intercept(tile.groups[row], target))
            }
            None => Mat::from_fn(tile.rows, targets.len(), |_, target| targets[target].intercept),
        };
        if let Some(coefficients) = &self.dense_coefficients {
            let (values, stride) = (tile.numbers.values(), tile.numbers.stride());
            let features = MatRef::from_column_major_slice_with_stride(values, tile.rows, coefficients.nrows(), stride);
            matmul(&mut predictions, Accum::Add, features, coefficients, 1.0, Par::Seq);
        }
        for target in 0..targets.len() {
            let to = predictions.col_as_slice_mut(target);
            if self.dense_coefficients.is_none() {
                (0..self.encoding.shape().dense).for_each(|feature| self.add_dense(tile, target, feature, to));
            }
            self.each_sparse_effect(tile, target, |row, _, effect| to[row] += effect);
            self.encoding.layout.term_categories().for_each(|own| self.add_levels(tile, codes, own, target, to));
        }
        predictions
    }

    /// Adds the effect of one dense feature on a target.
    pub fn add_dense(&self, tile: &Tile, target: usize, feature: usize, to: &mut [f64]) {
        match &self.router {
            Some(router) => router.add_dense(tile, target, feature, to),
            None => {
                let theta = self.model.targets[target].coefficients[self.places[feature] as usize];
                f64::axpy(to, theta, tile.numbers.column(feature));
            }
        }
    }

    /// Calls `visit` with the row, the sparse feature and the effect of each stored entry.
    pub fn each_sparse_effect(&self, tile: &Tile, target: usize, mut visit: impl FnMut(usize, usize, f64)) {
        let places = &self.places[self.encoding.shape().dense..];
        let coefficients = &self.model.targets[target].coefficients;
        for (row, feature, x) in tile.sparse.iter() {
            let theta = match &self.router {
                Some(router) => router.coefficient(tile.groups[row], target, places[feature]),
                None => coefficients[places[feature] as usize],
            };
            visit(row, feature, x * theta);
        }
    }

    /// Adds the effect of each row's level in one category.
    pub fn add_levels(
        &self,
        tile: &Tile,
        codes: &UnitCodes,
        Category(category): Category,
        target: usize,
        to: &mut [f64],
    ) {
        let Some(places) = codes.levels.get(category) else { return };
        let coefficients = &self.model.targets[target].coefficients;
        for (row, (to, &code)) in to.iter_mut().zip(&tile.codes[category]).enumerate() {
            let theta = |place: u32| match &self.router {
                Some(router) => router.coefficient(tile.groups[row], target, place),
                None => coefficients[place as usize],
            };
            *to += tile.value(category, row) * places[code as usize].map_or(0.0, theta);
        }
    }

    /// The memory that predicting one tile takes.
    pub fn scratch(&self) -> usize {
        size_of::<f64>() * self.encoding.request.rows * self.model.targets.len()
    }

    /// What [`deviations`](Self::deviations) needs of a posterior.
    pub fn variances(&self, intervals: &Intervals) -> Variances {
        let factor = intervals.factor(&self.model.shared_factor);
        Variances::new(&intervals.covariance(&factor), self.encoding.shape(), |feature| self.places[feature] as usize)
    }

    /// Appends the standard deviation of a new observation at each row, if there is a posterior. The formula is that of
    /// [`Intervals`].
    pub fn deviations(
        &self,
        tile: &Tile,
        UnitCodes { levels, .. }: &UnitCodes,
        target: usize,
        posterior: &Variances,
        to: &mut Vec<f64>,
    ) {
        let target = &self.model.targets[target];
        let Some((intervals, noise)) = target.intervals.as_ref().zip(target.noise_variance) else { return };
        let mut variances =
            posterior.of_rows(tile, |term, code| levels[term][code as usize].map(|place| place as usize));

        // A feature that training never saw has a coefficient of 0, which is as uncertain as the prior says.
        let layout = &self.encoding.layout;
        let penalty_of = |term| intervals.penalties.get(layout.group_of(term)).copied().unwrap_or(target.lambda);
        let prior = |squares: f64, penalty: f64| match intervals.unit_variance * squares {
            0.0 => 0.0,
            scaled => scaled / penalty,
        };
        if !tile.unseen_squares.is_empty() {
            // A tile does not say which vector an index is of, so the weakest of their penalties stands for all.
            let vectors = layout.terms.each_term().map(|(term, _)| term).filter(|&term| layout.is_vector(term));
            let penalty = vectors.map(penalty_of).fold(f64::INFINITY, f64::min);
            tile.unseen_squares.iter().for_each(|&(row, squares)| variances[row] += prior(squares, penalty));
        }
        for (category, (codes, levels)) in tile.codes.iter().zip(levels).enumerate() {
            let penalty = penalty_of(layout.term_of(Category(category)));
            for (row, _) in codes.iter().enumerate().filter(|&(_, &code)| levels[code as usize].is_none()) {
                variances[row] += prior(tile.value(category, row).powi(2), penalty);
            }
        }
        to.extend(variances.into_iter().map(|variance| (noise + intervals.centre_variance + variance).sqrt()));
    }

    /// Adds what a unit lacked to `columns`. Unseen levels are counted and forgotten, so that they cannot fill the memory.
    pub fn count_lacking(&self, tally: &Tally, columns: &mut Vec<Lacking>) {
        let layout = &self.encoding.layout;
        let terms = &layout.terms;
        columns.resize(terms.columns.len(), Lacking::default());
        for ((lacking, column), missing) in columns.iter_mut().zip(&terms.columns).zip(layout.missing_by_column(tally))
        {
            lacking.empty_rows += missing.rows;
            if !column.role.has_levels() {
                lacking.imputed += missing.values;
            }
        }
        for (category, factor) in layout.categories() {
            let unseen = tally
                .levels
                .of(category)
                .filter(|&level| self.levels.find(category, tally.levels.name(level)).is_none());
            columns[factor.column().index()].unseen += unseen.map(|level| tally.levels.rows(level)).sum::<u64>();
        }
        for (column, rows) in self.unseen_in_cells(tally) {
            columns[column.index()].unseen += rows;
        }
        for (&term, count) in &tally.unseen_indices {
            columns[terms.terms[term].factors[0].column().index()].unseen += count;
        }
    }

    /// Under `--by`, the rows of a tally that get the pooled model.
    pub fn pooled_rows(&self, tally: &Tally) -> Option<u64> {
        self.router.as_ref().map(|router| router.pooled_rows(tally))
    }

    /// The rows with an unseen level, for each column that has levels only in cells. A new pair of known levels is not one.
    fn unseen_in_cells(&self, tally: &Tally) -> BTreeMap<ColumnId, u64> {
        let mut counts = BTreeMap::new();
        for (&(category, place), (column, known)) in &self.crossed_levels {
            let is_unseen = |cell: &str| cell_parts(cell).nth(place).is_some_and(|part| !known.contains(&part));
            let unseen = tally.levels.of(category).filter(|&cell| is_unseen(tally.levels.name(cell)));
            let count = counts.entry(*column).or_default();
            *count = unseen.map(|cell| tally.levels.rows(cell)).sum::<u64>().max(*count);
        }
        counts
    }

    /// The columns that lacked anything in `rows` rows, or an error if one lacked everything.
    pub fn check_lacking(&self, columns: Vec<Lacking>, rows: u64) -> Result<Vec<ColumnGaps>> {
        let mut gaps = Vec::new();
        for ((lacking, column), seen) in columns.into_iter().zip(&self.model.terms.columns).zip(&self.model.seen) {
            let name = &column.name;
            let was_mostly_present = seen.missing.saturating_mul(2) < self.model.rows;
            if self.is_strict && rows >= EMPTY_ROWS && lacking.empty_rows == rows && was_mostly_present {
                let message = format!(
                    "it has no value in any of {rows} rows, and had in training; restore it, or give --missing mean"
                );
                return Err(Error::input(message).in_column(name));
            }
            if lacking.imputed + lacking.unseen > 0 {
                let has_words = column.words.is_some();
                gaps.push(ColumnGaps {
                    name: name.clone(),
                    filled: lacking.imputed,
                    unseen: lacking.unseen,
                    has_words,
                });
            }
        }
        Ok(gaps)
    }
}
