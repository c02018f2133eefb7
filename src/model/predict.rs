//! Predictions for every row of an input, in order: to memory, or streamed to a file.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, UInt32Array};
use ndarray::{Array2, ShapeBuilder};

use super::classes::best_classes;
use super::deviations::Deviations;
use super::explain::Explainer;
use super::linear::UnitCodes;
use super::predictor::{Account, Accounting, Predicted, Predictor};
use super::probabilities::probabilities_of;
use super::quantiles::check_level;
use super::{Model, Scoring};
use crate::output::kept::Kept;
use crate::output::table::{Piece, Table, TableFormat};
use crate::output::{Output, check_not_input};
use crate::pass::{Done, Merger, Pass, Task};
use crate::runtime::budget::{Budget, ROOM_TO_READ};
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::settings::Missing;
use crate::source::meaning::KnownLevels;
use crate::source::{Batch, Dataset, Form, Input, Listing, PassedOver, Source};
use crate::tally::Tally;

/// The most bytes of kept columns that are spelled out at once.
const KEPT_BYTES: usize = 1 << 20;
/// Room for this many bytes of each kept column is set aside for every row.
const NARROW_BYTES: usize = 32;

/// Predictions in memory: a row for each row of the input, and a column for each target.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Predictions {
    /// The predictions. For classes they are scores, of which the highest gives the label: see [`Model::classes`].
    pub values: Array2<f64>,
    /// If asked for, the standard deviation of a new observation about each.
    pub deviations: Option<Array2<f64>>,
    /// If the scoring has an `interval`, the lower bounds and the upper.
    pub bounds: Option<[Array2<f64>; 2]>,
    /// If the scoring asked to `explain`, each target's `baseline` and `effect_<term>` columns, with their names.
    pub effects: Vec<(String, Vec<f64>)>,
    /// What was filled or unseen.
    pub account: Predicted,
}

#[derive(Default)]
struct Part {
    codes: UnitCodes,
    rows: usize,
    /// The number of each row's class, if labels are written.
    classes: Vec<u32>,
    /// For each class whose probabilities are written.
    probabilities: Vec<Vec<f64>>,
    /// For each target, then again for any deviations, lower bounds and upper bounds, and then those of an explanation.
    columns: Vec<Vec<f64>>,
    kept: Vec<Kept>,
    /// The rows that have been taken out to be written.
    taken: usize,
    /// Those that the worker made ready. The others are too large to be held in that form.
    piece: Option<Result<Piece>>,
}

impl Part {
    fn rows_left(&self) -> usize {
        self.rows - self.taken
    }

    fn kept_bytes(&self) -> usize {
        self.kept.iter().map(|kept| kept.bytes).sum()
    }
}

/// Hands on the parts, and learns from each how much memory the next will take.
struct Handover<F> {
    /// The bytes of a row's numbers, and those of its kept columns once a part has shown them.
    row_bytes: usize,
    kept_bytes: Option<usize>,
    take: F,
}

impl<F: FnMut(Tally, Part) -> Result<()>> Merger<Part> for Handover<F> {
    fn held(&self) -> usize {
        0
    }

    fn result_bytes(&self, rows: u64) -> usize {
        self.kept_bytes.map_or(usize::MAX, |kept| (self.row_bytes + 2 * kept).saturating_mul(rows as usize))
    }

    fn least_bytes(&self, rows: u64) -> usize {
        self.row_bytes.saturating_mul(rows as usize)
    }

    fn merge(&mut self, _: &Source, done: Done<Part>) -> Result<()> {
        self.kept_bytes = self.kept_bytes.max(done.part.kept_bytes().checked_div(done.tally.rows as usize));
        (self.take)(done.tally, done.part)
    }
}

struct Predict<'a> {
    predictor: Predictor<'a>,
    /// The labels of the classes, if they are written, and the number of targets whose values are wanted.
    labels: Option<ArrayRef>,
    targets: usize,
    /// The names of the classes' probabilities, if those are written.
    probability_names: Vec<String>,
    deviations: Option<Deviations>,
    explainer: Option<Explainer>,
    /// The kept columns' names, and their arrays in the batch.
    kept: Vec<(String, usize)>,
    has_bounds: bool,
    format: Option<TableFormat>,
    budget: Budget,
}

impl<'a> Predict<'a> {
    fn new(model: &'a Model, scoring: &Scoring, with_deviations: bool, workers: &Workers) -> Result<Self> {
        if scoring.missing == Some(Missing::Drop) {
            return Err(Error::options(
                "predict gives a row for every row, so --missing drop cannot apply; give mean or error",
            ));
        }
        scoring.interval.map(check_level).transpose()?;
        let with_deviations = with_deviations || scoring.interval.is_some();
        model.response.check_outputs(with_deviations, scoring.scores)?;
        let predictor = Predictor::new(model, &[], model.recipe(), scoring);
        let budget = Budget::new(scoring.resources.memory).less(predictor.bytes());
        let deviations =
            with_deviations.then(|| Deviations::new(&predictor, scoring.interval, workers, budget)).transpose()?;
        let explainer = scoring.explain.then(|| Explainer::new(&predictor, scoring.explain_by_column)).transpose()?;
        Ok(Self {
            predictor,
            labels: None,
            targets: model.targets.len(),
            probability_names: Vec::new(),
            deviations,
            explainer,
            kept: Vec::new(),
            has_bounds: scoring.interval.is_some(),
            format: None,
            budget,
        })
    }

    /// Takes the next rows of a part: all if their kept columns are narrow, and else up to [`KEPT_BYTES`] of those.
    fn batch(&self, part: &mut Part) -> Result<RecordBatch> {
        let row_bytes: usize = part.kept.iter().map(|kept| kept.row_bytes).sum();
        let most_rows =
            if row_bytes <= NARROW_BYTES * part.kept.len() { usize::MAX } else { KEPT_BYTES.div_ceil(row_bytes) };
        let rows = part.taken..part.taken + part.rows_left().min(most_rows);
        part.taken = rows.end;
        let mut columns = Vec::new();
        for ((name, _), kept) in self.kept.iter().zip(&mut part.kept) {
            columns.push((name.clone(), kept.take(rows.len()).map_err(|error| error.in_column(name))?, true));
        }
        if let Some(labels) = &self.labels {
            let classes = UInt32Array::from(part.classes[rows.clone()].to_vec());
            columns.push(("prediction".into(), arrow::compute::take(labels, &classes, None)?, true));
        }
        for (name, values) in self.probability_names.iter().zip(&part.probabilities) {
            columns.push((name.clone(), Arc::new(Float64Array::from(values[rows.clone()].to_vec())), false));
        }
        let is_whole = rows.start == 0 && part.rows_left() == 0;
        let mut take = |column: usize| match part.columns.get_mut(column) {
            Some(values) if is_whole => std::mem::take(values),
            Some(values) => values[rows.clone()].to_vec(),
            None => Vec::new(),
        };
        let model = self.predictor.model;
        for (k, name) in model.output_names().take(self.targets).enumerate() {
            let mut values = take(k);
            let mut deviations = if self.deviations.is_some() { take(self.targets + k) } else { Vec::new() };
            let ends = self
                .has_bounds
                .then(|| [("_lower", take(2 * self.targets + k)), ("_upper", take(3 * self.targets + k))]);
            model.response.to_predictions(&mut values, &mut deviations);
            let of_interval = ends.map(|[lower, upper]| [("_std", deviations), lower, upper]);
            for (suffix, values) in std::iter::once(("", values)).chain(of_interval.into_iter().flatten()) {
                columns.push((format!("{name}{suffix}"), Arc::new(Float64Array::from(values)) as ArrayRef, false));
            }
        }
        for (column, name) in (self.first_effect()..self.columns()).zip(self.effect_names()) {
            columns.push((name.clone(), Arc::new(Float64Array::from(take(column))), false));
        }
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }

    /// Where an explanation starts among the columns of a part.
    fn first_effect(&self) -> usize {
        self.targets * (1 + self.deviations.iter().len() + 2 * usize::from(self.has_bounds))
    }

    fn columns(&self) -> usize {
        self.first_effect() + self.effect_names().len()
    }

    fn effect_names(&self) -> &[String] {
        self.explainer.as_ref().map_or(&[], |explainer| &explainer.names)
    }

    fn run(
        &self,
        dataset: &Dataset,
        files_passed_over: Vec<PassedOver>,
        workers: &Workers,
        held: usize,
        mut take: impl FnMut(Part) -> Result<()>,
    ) -> Result<Predicted> {
        let predictor = &self.predictor;
        let mut account = Account::default();
        dataset.check(&predictor.encoding.request)?;
        let posteriors = self.deviations.as_ref().map_or(0, |deviations| deviations.bytes);
        // If it is refused, that is by the pass, which knows what reading takes too.
        let budget = workers.budget.less(predictor.bytes() + posteriors + held + dataset.bytes());
        let merge = |tally: Tally, part: Part| if tally.rows > 0 { take(part) } else { Ok(()) };
        let numbers = self.columns() + self.probability_names.len();
        let copies = if self.format == Some(TableFormat::Csv) { 3 } else { 1 };
        let row_bytes = copies * (16 * numbers + NARROW_BYTES * (self.kept.len() + self.labels.iter().len()));
        let kept_bytes = self.kept.is_empty().then_some(0);
        Pass { dataset, encoding: &predictor.encoding, workers, budget }.run(
            "predicting",
            self,
            &mut Accounting {
                predictor,
                account: &mut account,
                merger: Handover { row_bytes, kept_bytes, take: merge },
            },
        )?;
        predictor.report(account, files_passed_over)
    }
}

impl Task for Predict<'_> {
    type Precision = f64;
    type Part = Part;

    fn begin(&self) -> Part {
        Part {
            columns: vec![Vec::new(); self.columns()],
            probabilities: vec![Vec::new(); self.probability_names.len()],
            kept: vec![Kept::default(); self.kept.len()],
            ..Part::default()
        }
    }

    fn add(&self, part: &mut Part, batch: &mut Batch, tally: &Tally) -> Result<()> {
        self.predictor.linear.prepare(&mut batch.tile, tally, &mut part.codes);
        if let Some(explainer) = &self.explainer {
            explainer.add(&self.predictor, &batch.tile, &part.codes, &mut part.columns[self.first_effect()..]);
        }
        let (values, of_deviations) = part.columns[..self.first_effect()].split_at_mut(self.targets);
        let predictions = self.predictor.linear_predictors(&batch.tile, &part.codes)?;
        part.rows += batch.tile.rows;
        if self.labels.is_some() {
            part.classes.extend(best_classes(&predictions));
        }
        if !part.probabilities.is_empty() {
            let probabilities = probabilities_of(&predictions);
            for (class, to) in part.probabilities.iter_mut().enumerate() {
                to.extend_from_slice(probabilities.col_as_slice(class));
            }
        }
        for (target, to) in values.iter_mut().enumerate() {
            to.extend_from_slice(predictions.col_as_slice(target));
        }
        if let Some(deviations) = &self.deviations {
            let response = &self.predictor.model.response;
            let (of_deviations, of_bounds) = of_deviations.split_at_mut(self.targets);
            let of_targets = deviations.of_rows(&self.predictor, &batch.tile, &part.codes, &predictions);
            for (target, rows) in of_targets.iter().enumerate() {
                of_deviations[target].extend(rows.iter().map(|row| row.deviation));
                for (side, to) in of_bounds.chunks_mut(self.targets).enumerate() {
                    to[target].extend(rows.iter().map(|row| response.prediction(row.bounds[side])));
                }
            }
        }
        for (to, (_, array)) in part.kept.iter_mut().zip(&self.kept) {
            to.push(batch.arrays[*array].clone())?;
        }
        if part.kept_bytes() > self.budget.free() / 2 {
            let in_all =
                part.kept_bytes().div_ceil(part.rows.max(1)).saturating_mul(part.rows.max(batch.unit_rows as usize));
            self.budget.reserve(in_all.saturating_mul(3) + ROOM_TO_READ, "keeping these columns of one row group")?;
        }
        Ok(())
    }

    fn end(&self, part: &mut Part) {
        part.piece = self.format.map(|format| self.batch(part).and_then(|batch| format.piece(batch)));
    }

    fn known_levels(&self) -> &[Option<KnownLevels<'_>>] {
        &self.predictor.known_levels
    }

    fn scratch(&self) -> usize {
        self.deviations.as_ref().map_or(0, |deviations| deviations.scratch(self.predictor.encoding.request.rows))
            + self.predictor.scratch()
            + self.explainer.as_ref().map_or(0, |explainer| explainer.scratch(self.predictor.encoding.request.rows))
            + if self.kept.is_empty() { 0 } else { 4 * KEPT_BYTES }
    }
}

impl Model {
    /// A prediction for each row and each target, or a score for each class. Columns are matched by name.
    pub fn predict(&self, input: &Input) -> Result<Array2<f64>> {
        Ok(self.predict_with(input, &Scoring::default(), false)?.values)
    }

    /// As [`predict`](Self::predict), with options, and with deviations if the model has a posterior.
    pub fn predict_with(&self, input: &Input, scoring: &Scoring, with_deviations: bool) -> Result<Predictions> {
        if !(with_deviations || scoring.explain || scoring.interval.is_some())
            && let Some(predictions) = self.predict_in_place(input, scoring)?
        {
            return Ok(predictions);
        }
        let workers = scoring.resources.start_workers()?;
        let task = Predict::new(self, scoring, with_deviations, &workers)?;
        let Listing { files, passed_over } = input.list(&scoring.reading)?;
        let dataset = self.open(input, files, &self.recipe(), &scoring.reading, &workers)?;
        let mut columns = task.begin().columns;
        // The count is only what the files declare, so it is not an error if there is no room for it.
        for column in &mut columns {
            column.try_reserve_exact(dataset.rows.unwrap_or(0) as usize).ok();
        }
        let account = task.run(&dataset, passed_over, &workers, 0, |part| {
            for (all, more) in columns.iter_mut().zip(part.columns) {
                all.extend(more);
            }
            Ok(())
        })?;
        let matrix = |columns: &[Vec<f64>]| {
            Array2::from_shape_vec((account.rows as usize, columns.len()).f(), columns.concat()).map_err(Error::input)
        };
        let effects = columns
            .drain(task.first_effect()..)
            .zip(task.effect_names())
            .map(|(values, name)| (name.clone(), values))
            .collect();
        let targets = self.targets.len();
        let bounds = columns.split_off(columns.len().min(2 * targets));
        let (values, deviations) = columns.split_at_mut(targets);
        for (k, values) in values.iter_mut().enumerate() {
            self.response.to_predictions(values, deviations.get_mut(k).map_or(&mut [], Vec::as_mut_slice));
        }
        Ok(Predictions {
            values: matrix(values)?,
            deviations: with_deviations.then(|| matrix(deviations)).transpose()?,
            bounds: if task.has_bounds {
                Some([matrix(&bounds[..targets])?, matrix(&bounds[targets..])?])
            } else {
                None
            },
            effects,
            account,
        })
    }

    /// Streams predictions to a Parquet or CSV file, or to stdout for `-`, after the columns that
    /// `keep` names. With `interval`, such as 0.95, each gets its deviation and its interval.
    pub fn predict_to(
        &self,
        input: &Input,
        output: &str,
        keep: &[String],
        interval: Option<f64>,
        scoring: &Scoring,
    ) -> Result<Predicted> {
        let scoring = &Scoring { interval: interval.or(scoring.interval), ..scoring.clone() };
        let format = TableFormat::of(output)?;
        let reading = &scoring.reading;
        let workers = scoring.resources.start_workers()?;
        let mut task = Predict {
            format: Some(format),
            labels: self.classes(),
            probability_names: self.probability_names(),
            ..Predict::new(self, scoring, false, &workers)?
        };
        if task.labels.is_some() && !scoring.scores {
            task.targets = 0;
        }
        let Listing { files, passed_over } = input.list(reading)?;
        check_not_input(output, &files, reading)?;
        let mut dataset = self.open(input, files, &self.recipe(), reading, &workers)?;
        // A file may lack a column that is only kept, but not one that the model needs.
        dataset.check(&task.predictor.encoding.request)?;
        let written = task.batch(&mut task.begin())?.schema();
        for j in crate::terms::matching(&dataset.columns, keep, "--keep")? {
            let request = &mut task.predictor.encoding.request;
            let name = &dataset.columns[j].name;
            if written.field_with_name(name).is_ok() {
                return Err(Error::options("the output has a column of this name already; leave it out of --keep")
                    .in_column(name));
            }
            request.columns.push((name.clone(), Form::Raw(request.arrays)));
            task.kept.push((name.clone(), request.arrays));
            request.arrays += 1;
        }
        for (name, _) in &task.kept {
            dataset.fill_with_nulls(name)?;
        }
        Output::create(output, reading)?.finish(|writer| {
            let mut table = Table::new(writer);
            let held = if format == TableFormat::Parquet { Table::BYTES } else { 0 };
            let predicted = task.run(&dataset, passed_over, &workers, held, |mut part| {
                if let Some(piece) = part.piece.take() {
                    table.add(piece?)?;
                }
                while part.rows_left() > 0 {
                    workers.monitor.check()?;
                    table.add(format.piece(task.batch(&mut part)?)?)?;
                }
                Ok(())
            })?;
            if predicted.rows == 0 {
                table.add(format.piece(task.batch(&mut task.begin())?)?)?;
            }
            table.finish().map(|()| predicted)
        })
    }
}
