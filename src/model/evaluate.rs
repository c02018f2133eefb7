//! A model's errors on some rows, and their histograms for the report, in one streaming pass.

use std::collections::BTreeSet;

use serde::Serialize;

use super::bins::Bins;
use super::classes::Confusion;
use super::classes::UNSEEN;
use super::group_errors::GroupErrors;
use super::hits::{GroupLosses, Hits, Loss, Marker};
use super::linear::UnitCodes;
use super::predictor::{ColumnGaps, Predictor};
use super::ranking::{Auc, Ranking};
use super::{Model, Scoring};
use crate::pass::{Each, Pass, Task};
use crate::runtime::error::Result;
use crate::runtime::workers::Workers;
use crate::settings::{Clock, Transform, check_window};
use crate::source::meaning::KnownLevels;
use crate::source::{Batch, Input, Listing, Names, PassedOver};
use crate::tally::Tally;
use crate::terms::Function;

/// One target's errors. They are weighted if the rows have the model's weight column.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Scores {
    /// The target's name.
    pub name: String,
    /// The root of the mean squared error.
    pub rmse: f64,
    /// The mean absolute error.
    pub mae: f64,
    /// R², uncentred for a model without an intercept. A constant target has none.
    pub r2: Option<f64>,
    /// The RMSE on the scale that was fitted, and that of always predicting the training mean.
    #[serde(skip)]
    pub(crate) fitted_rmse: f64,
    #[serde(skip)]
    pub(crate) mean_rmse: f64,
    /// See [`Loss::rows_behind`].
    #[serde(skip)]
    pub(crate) rows_behind_error: f64,
}

/// A model's errors on some rows.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The rows scored.
    pub rows: u64,
    /// The rows that lacked a target, or had weight 0.
    pub rows_skipped: u64,
    /// Each target's errors. A model of classes has none.
    pub targets: Vec<Scores>,
    /// For classes, the share of the labels that are right. It is weighted if the rows have the model's weight column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
    /// The same for always giving the class that was the commonest in training.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline_accuracy: Option<f64>,
    /// For classes, the rows by their actual label, and then by the predicted one.
    #[serde(skip_serializing_if = "Confusion::is_empty")]
    pub confusion: Confusion,
    /// Under `--by`, the rows that got the pooled model, as their group has none of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows_pooled: Option<u64>,
    /// Under `--by`, how the errors of each target, or of the labels, spread among the groups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupErrors>,
    /// The columns that had values filled or levels unseen.
    pub columns: Vec<ColumnGaps>,
    /// The lines of CSV files that were left out as they are not data: totals and comments.
    pub lines_skipped: u64,
    /// What lay among the input's files, and was not read.
    pub files_passed_over: Vec<PassedOver>,
    /// The columns that the quality gate let the model go without.
    #[serde(skip)]
    pub(crate) lacking: BTreeSet<String>,
    /// For the gate: the AUC of each class that has one, and the errors of each group.
    #[serde(skip)]
    pub(crate) aucs: Vec<Option<Auc>>,
    #[serde(skip)]
    pub(crate) losses: GroupLosses,
}

#[derive(Clone, Copy, Default)]
struct Errors {
    weight: f64,
    squared: Loss,
    absolute: f64,
    /// The squared error on the scale that was fitted.
    fitted: f64,
    /// The target's mean, and its sum of squares about that.
    mean: f64,
    spread: f64,
}

impl Errors {
    fn of(actual: &[f64], predicted: &[f64], weight: impl Fn(usize) -> f64) -> Self {
        let sum = |term: &dyn Fn(f64, f64) -> f64| {
            actual.iter().zip(predicted).enumerate().map(|(row, (&y, &p))| weight(row) * term(y, p)).sum::<f64>()
        };
        let total = sum(&|_, _| 1.0);
        let mean = actual[0] + sum(&|y, _| y - actual[0]) / total;
        let mut squared = Loss::default();
        for (row, (y, p)) in actual.iter().zip(predicted).enumerate() {
            squared.add(weight(row), (y - p).powi(2));
        }
        Self {
            weight: total,
            squared,
            fitted: 0.0,
            absolute: sum(&|y, p| (y - p).abs()),
            mean,
            spread: sum(&|y, _| (y - mean).powi(2)),
        }
    }

    fn merge(&mut self, other: Self) {
        if other.weight > 0.0 {
            let apart = other.mean - self.mean;
            let share = other.weight / (self.weight + other.weight);
            self.spread += other.spread + self.weight * share * apart * apart;
            self.mean += share * apart;
            self.weight += other.weight;
            self.squared.merge(other.squared);
            self.absolute += other.absolute;
            self.fitted += other.fitted;
        }
    }
}

struct Evaluate<'a> {
    predictor: Predictor<'a>,
    marker: Option<Marker<'a>>,
    ranks: bool,
    /// Empty histograms, if any are wanted.
    bins: Vec<Bins>,
}

/// The scores of one unit.
struct Part {
    codes: UnitCodes,
    /// For each target of numbers.
    errors: Vec<Errors>,
    hits: Hits,
    losses: GroupLosses,
    bins: Vec<Bins>,
}

impl Evaluate<'_> {
    /// The most memory that the rankings and the groups' losses of one part take.
    fn part_bytes(&self) -> usize {
        let model = self.predictor.model;
        let losses = size_of::<Loss>() * model.fits().len() * model.target_columns().len();
        losses + if self.ranks { Hits::ranking_bytes(model) } else { 0 }
    }
}

impl Task for Evaluate<'_> {
    type Precision = f64;
    type Part = Part;

    fn begin(&self) -> Part {
        Part {
            codes: UnitCodes::default(),
            hits: if self.ranks { Hits::with_rankings(self.predictor.model) } else { Hits::default() },
            losses: GroupLosses::default(),
            errors: vec![Errors::default(); self.predictor.model.numeric_targets().len()],
            bins: self.bins.clone(),
        }
    }

    fn add(&self, part: &mut Part, batch: &mut Batch, tally: &Tally) -> Result<()> {
        let tile = &mut batch.tile;
        self.predictor.linear.prepare(tile, tally, &mut part.codes);
        let mut predictions = self.predictor.linear.predict(tile, &part.codes);
        if let Some(marker) = &self.marker {
            let misses = marker.mark(tile, tally, &predictions, &mut part.hits);
            part.losses.add(0, tile, |row| misses[row]);
        }
        for (target, errors) in part.errors.iter_mut().enumerate() {
            let actual = &tile.numbers.column(self.predictor.encoding.shape().dense + target)[..tile.rows];
            let predicted = predictions.col_as_slice_mut(target);
            let model = self.predictor.model;
            // A value that the transform does not take counts for nothing on its scale.
            let on_its_scale = |transform: Transform| {
                let errors =
                    Function::from(transform).apply(actual).into_iter().zip(&*predicted).map(|(y, p)| (y - p).powi(2));
                errors
                    .enumerate()
                    .filter(|(_, error)| error.is_finite())
                    .map(|(row, error)| tile.weight(row) * error)
                    .sum()
            };
            let fitted = model.transform().map(on_its_scale);
            model.response.to_predictions(predicted, &mut []);
            let in_tile = Errors::of(actual, predicted, |row| tile.weight(row));
            errors.merge(Errors { fitted: fitted.unwrap_or(in_tile.squared.sum), ..in_tile });
            part.losses.add(target, tile, |row| (actual[row] - predicted[row]).powi(2));
            if let Some(bins) = part.bins.get_mut(target) {
                bins.add(actual, predicted);
            }
        }
        Ok(())
    }

    fn known_levels(&self) -> &[Option<KnownLevels<'_>>] {
        &self.predictor.known_levels
    }

    fn scratch(&self) -> usize {
        self.predictor.scratch() + self.part_bytes()
    }
}

impl Model {
    /// The errors on rows that have the targets.
    pub fn evaluate(&self, input: &Input, scoring: &Scoring) -> Result<Evaluation> {
        self.evaluate_into(input, scoring, None)
    }

    pub(crate) fn evaluate_into(
        &self,
        input: &Input,
        scoring: &Scoring,
        bins: Option<&mut Vec<Bins>>,
    ) -> Result<Evaluation> {
        check_window(&scoring.window, scoring.window.time_column.is_some() || self.time_column.is_some())?;
        let workers = scoring.resources.start_workers()?;
        self.evaluate_on(input, input.list(&scoring.reading)?, self.weight.as_ref(), scoring, &workers, bins)
    }

    pub(crate) fn evaluate_on(
        &self,
        input: &Input,
        listing: Listing,
        weight: Option<&String>,
        scoring: &Scoring,
        workers: &Workers,
        mut bins: Option<&mut Vec<Bins>>,
    ) -> Result<Evaluation> {
        let window = &scoring.window;
        let mut recipe = self.recipe_with_targets();
        if window.since.is_some() || window.until.is_some() {
            let column = window.time_column.clone().or(self.time_column.clone());
            recipe.pass.clock =
                column.map(|column| Clock { half_life: None, period: None, ..Clock::new(column, window) });
        }
        let mut dataset = self.open(input, listing.files, &recipe, &scoring.reading, workers)?;
        if let Some(unreadable) = &scoring.goes_without {
            dataset.allow_lacking(self.terms.columns_that_can_be_missing());
            dataset.sources.iter_mut().for_each(|source| unreadable.iter().for_each(|name| source.go_without(name)));
        }
        let dataset = &dataset;
        recipe.pass.weight = weight.filter(|name| Names::of(&dataset.columns).find(name).is_some()).cloned();
        let classes = Vec::from_iter(self.targets.iter().map(|target| target.name.clone()));
        let predictor = Predictor::new(self, &classes, recipe, scoring);
        let task = Evaluate {
            marker: predictor.encoding.layout.label.map(|label| Marker::new(self, label)),
            predictor,
            ranks: scoring.ranks && self.label().is_some(),
            bins: bins.as_deref().cloned().unwrap_or_default(),
        };
        let encoding = &task.predictor.encoding;
        let budget = workers.budget.reserve(task.predictor.bytes() + task.part_bytes(), "scoring this model")?;
        dataset.check(&encoding.request)?;

        let mut total = Tally::default();
        let Part { errors: mut totals, mut hits, mut losses, .. } = task.begin();
        let mut rows_pooled = 0;
        let mut lacking = Vec::new();
        let merge = |tally: Tally, part: Part| {
            task.predictor.count_lacking(&tally, &mut lacking);
            total.merge_rows(&tally);
            hits.merge(part.hits);
            losses.merge(part.losses);
            rows_pooled += task.predictor.linear.pooled_rows(&tally);
            for (total, errors) in totals.iter_mut().zip(part.errors) {
                total.merge(errors);
            }
            for (bins, counted) in bins.iter_mut().flat_map(|bins| bins.iter_mut()).zip(&part.bins) {
                bins.merge(counted);
            }
            Ok(())
        };
        Pass { dataset, encoding, workers, budget }.run("scoring", &task, &mut Each { row_bytes: 0, merge })?;
        if total.rows == 0 {
            return Err(total.why_empty(encoding.request.window.is_some()));
        }
        let scores = |(target, errors): (&super::Target, Errors)| {
            let baseline =
                errors.spread + if self.has_intercept { 0.0 } else { errors.weight * errors.mean * errors.mean };
            let r2 = (errors.spread > 0.0).then(|| 1.0 - errors.squared.sum / baseline);
            Scores {
                name: target.name.clone(),
                rmse: errors.squared.error(self),
                rows_behind_error: errors.squared.rows_behind(),
                fitted_rmse: (errors.fitted / errors.weight).sqrt(),
                mean_rmse: (errors.spread / errors.weight
                    + (errors.mean - self.response.prediction(target.insight.mean)).powi(2))
                .sqrt(),
                mae: errors.absolute / errors.weight,
                r2,
            }
        };
        let targets = self.targets.iter().zip(totals).map(scores).collect();
        let columns = task.predictor.check_lacking(lacking, total.rows)?;
        Ok(Evaluation {
            rows: total.rows,
            rows_skipped: total.skipped.total(),
            targets,
            accuracy: self.label().map(|_| hits.right / hits.weight),
            baseline_accuracy: self.label().map(|_| hits.commonest / hits.weight),
            confusion: self.confusion(hits.pairs),
            rows_pooled: self.groups.is_some().then_some(rows_pooled),
            groups: losses.spreads(self),
            aucs: hits.rankings.into_iter().map(Ranking::auc).collect(),
            losses,
            columns,
            lacking: BTreeSet::from_iter(dataset.sources.iter().flat_map(|source| source.lacking.iter().cloned())),
            lines_skipped: total.lines_left_out,
            files_passed_over: listing.passed_over,
        })
    }
}

impl Evaluation {
    /// The rows whose label training never saw.
    pub(crate) fn unseen_labels(&self) -> u64 {
        self.confusion.get(UNSEEN).map_or(0, |row| row.values().sum())
    }
}
