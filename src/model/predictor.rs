//! Reads rows for a model, with the same encoder as in fitting, and counts what they lack.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use faer::Mat;
use serde::Serialize;

use super::lookout::Lookout;
use super::{Features, Linear, Model, Scoring, Shift, UnitCodes};
use crate::kernel::LINE;
use crate::pass::{Done, Merger};
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::settings::{Link, Missing, PassSettings, Reading};
use crate::source::blob::Found;
use crate::source::meaning::KnownLevels;
use crate::source::{Dataset, Input, PassedOver, Source};
use crate::tally::{Category, FarRows, Tally};
use crate::terms::{ColumnId, Crossing, Encoding, Factor, Recipe, Storage, TermId, cell_parts, naming_of};
use crate::tile::Tile;

/// From this many rows on, a column with no value in any is taken for a fault upstream.
const EMPTY_ROWS: u64 = 1000;
/// With many targets or classes, a tile is cut so that it has about this many predictions.
const PREDICTIONS_AT_ONCE: usize = 1 << 18;

/// What was predicted.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Predicted {
    /// The rows.
    pub rows: u64,
    /// Under `--by`, the rows that got the pooled model, as their group has none of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows_pooled: Option<u64>,
    /// The rows that have a value far outside training's range.
    pub rows_out_of_range: u64,
    /// The columns that had values filled, levels unseen, or values far outside training's range.
    pub columns: Vec<ColumnGaps>,
    /// The gross ways in which a file's rows differ from those of training, such as a changed unit.
    pub shifts: Vec<Shift>,
    /// What lay among the input's files, and was not read.
    pub files_passed_over: Vec<PassedOver>,
}

/// What one column lacked in the rows that were predicted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ColumnGaps {
    /// The column's name.
    pub name: String,
    /// The values that were filled with their training mean.
    pub filled: u64,
    /// The values whose level or vector index the model does not have, or the words that it does not. They contribute 0.
    pub unseen: u64,
    /// The values far outside training's range.
    #[serde(skip_serializing_if = "is_zero")]
    pub out_of_range: u64,
    /// Whether the column is free text, so that `unseen` counts words.
    #[serde(skip)]
    pub(crate) has_words: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The rows so far, on the way to a [`Predicted`].
#[derive(Default)]
pub struct Account {
    rows: u64,
    rows_pooled: u64,
    far: FarRows,
    lookout: Lookout,
    /// For each column: its gaps, which have no name yet, and the rows in which it had no value at all.
    columns: Vec<(ColumnGaps, u64)>,
}

/// A merger that adds each unit to the account before another takes it.
pub struct Accounting<'a, M> {
    pub predictor: &'a Predictor<'a>,
    pub account: &'a mut Account,
    pub merger: M,
}

impl<P, M: Merger<P>> Merger<P> for Accounting<'_, M> {
    fn held(&self) -> usize {
        self.merger.held()
    }

    fn result_bytes(&self, rows: u64) -> usize {
        self.merger.result_bytes(rows)
    }

    fn least_bytes(&self, rows: u64) -> usize {
        self.merger.least_bytes(rows)
    }

    fn merge(&mut self, source: &Source, done: Done<P>) -> Result<()> {
        self.predictor.count(&done.tally, self.account);
        self.merger.merge(source, done)
    }

    fn close(&mut self, source: &Source, _: bool) -> Result<()> {
        let (model, targets) = (self.predictor.model, &self.predictor.encoding.recipe.pass.targets);
        self.account.lookout.close_file(model, targets, source.file.as_ref().map(|_| source.name()));
        Ok(())
    }
}

/// A column in a cross, with the levels that training saw of it.
type CrossedColumn<'a> = (ColumnId, HashSet<Cow<'a, str>>);

pub struct Predictor<'a> {
    pub model: &'a Model,
    pub encoding: Encoding,
    pub linear: Linear<'a>,
    /// The levels of each categorical column, for finding the level of a value.
    pub known_levels: Vec<Option<KnownLevels<'a>>>,
    /// By a category of cells and the place of one of its factors: that factor's column and levels, unless it is a term too.
    crossed_levels: BTreeMap<(Category, usize), CrossedColumn<'a>>,
    only_in_kernels: BTreeSet<ColumnId>,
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
        recipe.pass.label = self.label().cloned();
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
        encoding.limits = model.limits();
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
            places[feature.id.0] = place;
        }
        let mut linear = Linear::new(Features::new(layout, levels, places), Cow::Borrowed(model.fits()));
        for (term, cells) in model.cells_far_from_zero(layout) {
            for category in layout.categories_of(term) {
                linear.give_unseen_levels_a_slope(category, cells.clone());
            }
        }
        let only_in_kernels = layout.terms.columns_only_in_kernels();
        let is_strict = scoring.missing != Some(Missing::Mean);
        Self { model, encoding, linear, known_levels, crossed_levels, only_in_kernels, is_strict }
    }

    pub fn bytes(&self) -> usize {
        self.model.bytes_to_score()
    }

    /// The memory that predicting one tile takes.
    pub fn scratch(&self) -> usize {
        let rows = self.encoding.request.rows;
        // Beside the linear predictors, a deviance takes those of the baseline, and the probabilities of both.
        let copies = if self.model.loss().is_squared() { 0 } else { 3 };
        self.linear.scratch(rows) + copies * rows * self.model.targets.len() * size_of::<f64>()
    }

    /// The linear predictors of a prepared tile. An inverse link takes any size to a finite prediction, so under a link
    /// only a sum of opposite infinities fails.
    pub fn linear_predictors(&self, tile: &Tile, codes: &UnitCodes) -> Result<Mat<f64>> {
        /// The difference of two such scores is still finite.
        const LARGEST: f64 = f64::MAX / 4.0;
        let mut linear = self.linear.predict(tile, codes);
        let loss = self.model.loss();
        if loss.is_squared() {
            return Ok(linear);
        }
        for value in linear.col_iter_mut().flat_map(|column| column.iter_mut()) {
            if value.is_nan() || (value.is_infinite() && loss.link() == Link::Identity) {
                return Err(Error::input("a row's values are so large that its prediction overflows; correct them"));
            }
            *value = value.clamp(-LARGEST, LARGEST);
        }
        Ok(linear)
    }

    /// Adds a term's contribution to one target in the rows of a prepared tile. Sparse features are not counted.
    pub fn add_term(&self, tile: &Tile, codes: &UnitCodes, term: TermId, target: usize, to: &mut [f64]) {
        let layout = &self.encoding.layout;
        for feature in layout.numbers_of(term).take_while(|&feature| feature < layout.shape.dense) {
            self.linear.add_dense(tile, target, feature, to);
        }
        for category in layout.categories_of(term) {
            self.linear.add_levels(tile, codes, category, target, to);
        }
    }

    /// Adds a unit to the account. Unseen levels are counted and forgotten, so that they cannot fill the memory.
    fn count(&self, tally: &Tally, account: &mut Account) {
        let layout = &self.encoding.layout;
        let terms = &layout.terms;
        account.rows += tally.rows;
        account.far.merge(&tally.far);
        account.lookout.add(tally.rows, &tally.spreads);
        account.rows_pooled += self.linear.pooled_rows(tally);
        account.columns.resize_with(terms.columns.len(), Default::default);
        for (place, missing) in layout.missing_by_column(tally).into_iter().enumerate() {
            let (gaps, empty_rows) = &mut account.columns[place];
            *empty_rows += missing.rows;
            if !terms.columns[place].role.has_levels() {
                gaps.filled += missing.values;
            }
        }
        let mut add_unseen = |column: ColumnId, count: u64| {
            account.columns[column.index()].0.unseen += count;
            account.lookout.add_unseen(column.index(), count);
        };
        for (category, factor) in layout.categories() {
            let unseen = tally
                .levels
                .of(category)
                .filter(|&level| self.linear.features.levels.find(category, tally.levels.name(level)).is_none());
            add_unseen(factor.column(), unseen.map(|level| tally.levels.rows(level)).sum());
        }
        for (column, rows) in self.unseen_in_cells(tally) {
            add_unseen(column, rows);
        }
        for &column in &self.only_in_kernels {
            add_unseen(column, tally.kernel_gaps.get(&column.index()).map_or(0, |gaps| gaps.unseen));
        }
        for (&term, count) in &tally.unseen_indices {
            add_unseen(terms.terms[term].factors[0].column(), *count);
        }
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

    /// What was predicted, or an error if a column lacked everything.
    pub fn report(&self, account: Account, files_passed_over: Vec<PassedOver>) -> Result<Predicted> {
        let (model, rows) = (self.model, account.rows);
        let mut columns = Vec::new();
        for (((mut gaps, empty_rows), (id, column)), seen) in
            account.columns.into_iter().zip(model.terms.each_column()).zip(&model.seen)
        {
            gaps.out_of_range = account.far.by_column.get(&id.index()).copied().unwrap_or(0);
            let name = &column.name;
            let was_mostly_present = seen.missing.saturating_mul(2) < model.rows;
            if self.is_strict && rows >= EMPTY_ROWS && empty_rows == rows && was_mostly_present {
                let message = format!(
                    "it has no value in any of {rows} rows, and had in training; restore it, or give --missing mean"
                );
                return Err(Error::input(message).in_column(name));
            }
            if gaps.filled + gaps.unseen + gaps.out_of_range > 0 {
                columns.push(ColumnGaps { name: name.clone(), has_words: column.words.is_some(), ..gaps });
            }
        }
        let rows_pooled = model.groups.is_some().then_some(account.rows_pooled);
        let (rows_out_of_range, shifts) = (account.far.rows, account.lookout.shifts);
        Ok(Predicted { rows, rows_pooled, rows_out_of_range, columns, shifts, files_passed_over })
    }
}
