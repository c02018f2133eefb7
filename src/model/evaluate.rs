//! A model's errors on some rows, and what the report draws of them, in one streaming pass.

use std::collections::BTreeSet;

use faer::Mat;

use super::breakdown::Breakdown;
use super::classes::{Hits, Marker};
use super::dependence::{Sample, Sampler};
use super::deviance::class_log_odds;
use super::deviations::Deviations;
use super::evaluation::{Evaluation, Judged, Scores};
use super::linear::UnitCodes;
use super::losses::{ErrorSums, Errors, TargetRows};
use super::predictor::{Account, Accounting, Predicted, Predictor};
use super::quantiles::check_level;
use super::ranking::Ranking;
use super::{Bins, Model, Response, Scoring, Target, Timeline};
use crate::pass::{Each, Pass, Task};
use crate::runtime::error::Result;
use crate::runtime::unicode::caseless;
use crate::runtime::workers::Workers;
use crate::settings::{Clock, Loss, check_window};
use crate::source::meaning::KnownLevels;
use crate::source::{Batch, Input, Listing, Names};
use crate::tally::{OddsHistogram, Tally};
use crate::terms::Role;
use crate::tile::Tile;

/// The predictions that are told apart when the rows are cut into fifths, or ranked by a probability. Beyond that, near ones are taken together.
const PREDICTIONS_TOLD_APART: usize = 1 << 15;

/// What the report gathers of the rows beside their errors.
#[derive(Default)]
pub(crate) struct Drawings {
    /// One for each of the first few targets of numbers.
    pub bins: Vec<Bins>,
    pub timelines: Vec<Timeline>,
    /// The column of their times, if the rows have one.
    pub time_column: Option<String>,
    pub sample: Sample,
}

impl Drawings {
    pub fn new(model: &Model, targets: usize) -> Self {
        let bins = Vec::from_iter(model.numeric_targets().iter().take(targets).map(|target| Bins::new(model, target)));
        Self { timelines: vec![Timeline::default(); bins.len()], bins, ..Self::default() }
    }
}

struct Evaluate<'a> {
    predictor: Predictor<'a>,
    marker: Option<Marker<'a>>,
    /// The response whose loss is taken, and any threshold for that in place of each fit's own.
    judged_as: Response,
    threshold: Option<f64>,
    /// The dense features that are offsets.
    offsets: Vec<usize>,
    /// The place of each target that is ranked, with its value in the rows that should come first. A class has none, and
    /// nor has a probability's target, which is the share of its row that should.
    ranked: Vec<(usize, Option<f64>)>,
    /// What gives the intervals, if any are wanted.
    deviations: Option<Deviations>,
    /// Whether the errors are wanted for each group of the pass, which are then not only those of the model.
    has_breakdown: bool,
    /// For the report: what draws a sample, how many targets are drawn, and the tile's column for their time.
    sampler: Option<Sampler<'a>>,
    drawn_targets: usize,
    time: Option<usize>,
}

/// The scores of some rows.
struct Part {
    codes: UnitCodes,
    /// For each target column.
    errors: Vec<Errors>,
    hits: Hits,
    /// For each target that is ranked.
    rankings: Vec<Ranking>,
    /// For each target column, and in that for each fit. Only a model with groups adds to them.
    losses: Vec<Vec<ErrorSums>>,
    /// For each target with intervals, whether the rows lie in theirs, by their prediction.
    covered: Vec<Ranking>,
    /// For a breakdown: the unit's group of each row of the tile, and for each target column the loss of each such group.
    groups: Vec<u32>,
    by_group: Vec<Vec<ErrorSums>>,
    drawings: Drawings,
    /// For those, the time of each row of the tile, before any gap is filled.
    times: Vec<f64>,
}

impl Part {
    fn merge(&mut self, other: Self, sampler: Option<&Sampler>) {
        self.hits.merge(other.hits);
        for (ours, theirs) in self.errors.iter_mut().zip(&other.errors) {
            ours.merge(theirs);
        }
        for (ours, theirs) in
            self.rankings.iter_mut().zip(other.rankings).chain(self.covered.iter_mut().zip(other.covered))
        {
            ours.merge(theirs);
        }
        for (ours, theirs) in self.losses.iter_mut().flatten().zip(other.losses.into_iter().flatten()) {
            ours.merge(theirs);
        }
        let (ours, theirs) = (&mut self.drawings, other.drawings);
        ours.bins.iter_mut().zip(&theirs.bins).for_each(|(ours, theirs)| ours.merge(theirs));
        ours.timelines.iter_mut().zip(&theirs.timelines).for_each(|(ours, theirs)| ours.merge(theirs));
        if let Some(sampler) = sampler {
            sampler.merge(&mut ours.sample, theirs.sample);
        }
    }

    /// Adds the loss of each row of a prepared tile to that of its fit and to that of its group, if there are such.
    fn add_losses(&mut self, target: usize, tile: &Tile, losses: &[ErrorSums]) {
        for (row, &fit) in tile.groups.iter().enumerate() {
            self.losses[target][fit as usize].merge(losses[row]);
        }
        for (row, &group) in self.groups.iter().enumerate() {
            self.by_group[target][group as usize].merge(losses[row]);
        }
    }
}

impl Evaluate<'_> {
    /// The most memory that the rankings and the groups' losses of one part take.
    fn part_bytes(&self) -> usize {
        let model = self.predictor.model;
        size_of::<ErrorSums>() * model.fits().len() * model.target_columns().len()
            + self.ranked.len() * Ranking::bytes_at(self.capacity_for_aucs())
            + if self.judged_as.loss == Loss::Logistic { OddsHistogram::BYTES } else { 0 }
            + self.sampler.as_ref().map_or(0, Sampler::bytes)
            + self.with_intervals().len() * Ranking::bytes_at(self.capacity_for_fifths())
    }

    /// The targets that have intervals.
    fn with_intervals(&self) -> &[Target] {
        if self.deviations.is_some() { &self.predictor.model.targets } else { &[] }
    }

    fn capacity_for_fifths(&self) -> usize {
        let targets = self.predictor.model.targets.len();
        Ranking::capacity_for(targets).max(PREDICTIONS_TOLD_APART / targets)
    }

    /// The AUC of probabilities is a score in its own right, and so gets more bins than the gate needs for another.
    fn capacity_for_aucs(&self) -> usize {
        let capacity = Ranking::capacity_for(self.ranked.len());
        let is_logistic = self.judged_as.loss == Loss::Logistic;
        if is_logistic { capacity.max(PREDICTIONS_TOLD_APART / self.ranked.len().max(1)) } else { capacity }
    }

    /// The linear predictors of the model with only an intercept and the offsets, unless that is the training mean.
    fn baselines(&self, tile: &Tile) -> Option<Mat<f64>> {
        if self.judged_as.loss.is_squared() && self.offsets.is_empty() {
            return None;
        }
        let targets = &self.predictor.model.targets;
        let intercepts = Vec::from_iter(targets.iter().map(|target| target.insight.baseline_intercept()));
        let mut baselines = Mat::from_fn(tile.rows, targets.len(), |_, target| intercepts[target]);
        for &offset in &self.offsets {
            for target in 0..targets.len() {
                self.predictor.linear.add_dense(tile, target, offset, baselines.col_as_slice_mut(target));
            }
        }
        Some(baselines)
    }

    fn add_labels(&self, part: &mut Part, marker: &Marker, tile: &Tile, tally: &Tally, scores: &Mat<f64>) {
        let (actual, predicted) = marker.mark(tile, tally, scores, &mut part.hits);
        let odds = self.predictor.model.response.has_class_probabilities().then(|| class_log_odds(scores));
        let losses = match (&odds, self.baselines(tile)) {
            (Some(odds), Some(baselines)) if self.judged_as.has_class_probabilities() => {
                part.errors[0].of_loss.add_labels(tile, [scores, odds, &baselines], [&actual, &predicted])
            }
            _ => actual.iter().zip(&predicted).map(|(actual, predicted)| f64::from(actual != predicted)).collect(),
        };
        let losses = Vec::from_iter((0..tile.rows).map(|row| ErrorSums::of_row(tile.weight(row), losses[row])));
        for &loss in &losses {
            part.errors[0].total.merge(loss);
        }
        part.add_losses(0, tile, &losses);
        for (ranking, &(class, _)) in part.rankings.iter_mut().zip(&self.ranked) {
            let scores = odds.as_ref().unwrap_or(scores).col_as_slice(class);
            ranking.add_tile(tile, scores, |row| f64::from(actual[row] as usize == class));
        }
    }

    fn add_numbers(&self, part: &mut Part, tile: &Tile, linear: &Mat<f64>) {
        let actual_of = |target| &tile.numbers.column(self.predictor.encoding.shape().dense + target)[..tile.rows];
        for (ranking, &(target, higher)) in part.rankings.iter_mut().zip(&self.ranked) {
            let actual = actual_of(target);
            let share = |row: usize| higher.map_or(actual[row], |higher| f64::from(actual[row] == higher));
            ranking.add_tile(tile, linear.col_as_slice(target), share);
        }
        let model = self.predictor.model;
        let response = &model.response;
        let uncertainties = self.deviations.as_ref().map(|of| of.of_rows(&self.predictor, tile, &part.codes, linear));
        let baselines = self.baselines(tile);
        for target in 0..linear.ncols() {
            let (actual, linear) = (actual_of(target), linear.col_as_slice(target));
            let of_rows = uncertainties.iter().flat_map(|targets| &targets[target]);
            let bounds = &Vec::from_iter(of_rows.map(|row| row.bounds.map(|bound| response.prediction(bound))));
            if let Some(covered) = part.covered.get_mut(target) {
                let is_covered = |row: usize| (bounds[row][0]..=bounds[row][1]).contains(&actual[row]);
                covered.add_tile(tile, linear, |row| f64::from(is_covered(row)));
            }
            let predicted = &mut linear.to_vec();
            response.to_predictions(predicted, &mut []);
            let baseline = baselines.as_ref().map(|baselines| baselines.col_as_slice(target));
            let threshold = |row: usize| {
                let fit = &model.fits()[tile.groups.get(row).map_or(0, |&fit| fit as usize)];
                self.threshold.or(fit.targets[target].threshold).unwrap_or(f64::INFINITY)
            };
            let rows = TargetRows { tile, actual, linear, predicted, baseline, bounds };
            let losses = part.errors[target].add_numbers(&rows, [response, &self.judged_as], threshold);
            part.add_losses(target, tile, &losses);
            if let Some(bins) = part.drawings.bins.get_mut(target) {
                bins.add(actual, predicted);
            }
            if let Some(timeline) = part.drawings.timelines.get_mut(target).filter(|_| self.time.is_some()) {
                timeline.add(tile, &part.times, actual, predicted);
            }
        }
    }
}

impl Task for Evaluate<'_> {
    type Precision = f64;
    type Part = Part;

    fn begin(&self) -> Part {
        let model = self.predictor.model;
        let capacity = self.capacity_for_aucs();
        let ranking = |&(target, _): &(usize, _)| Ranking::new(model.targets[target].insight.mean, capacity);
        let covered = |target: &Target| Ranking::new(target.insight.mean, self.capacity_for_fifths());
        Part {
            codes: UnitCodes::default(),
            errors: vec![Errors::default(); model.target_columns().len()],
            hits: Hits::default(),
            rankings: self.ranked.iter().map(ranking).collect(),
            losses: vec![vec![ErrorSums::default(); model.fits().len()]; model.target_columns().len()],
            covered: self.with_intervals().iter().map(covered).collect(),
            groups: Vec::new(),
            by_group: vec![Vec::new(); model.target_columns().len()],
            drawings: Drawings::new(model, self.drawn_targets),
            times: Vec::new(),
        }
    }

    fn begin_unit(&self, source: usize, unit: usize) -> Part {
        let mut part = self.begin();
        part.drawings.sample = Sampler::begin(source, unit);
        part
    }

    fn add(&self, part: &mut Part, batch: &mut Batch, tally: &Tally) -> Result<()> {
        if let Some(time) = self.time {
            batch.tile.numbers.column(time).clone_into(&mut part.times);
        }
        if self.has_breakdown {
            part.groups.clone_from(&batch.tile.groups);
            for losses in &mut part.by_group {
                losses.resize(tally.groups.total(), ErrorSums::default());
            }
        }
        match &self.sampler {
            Some(sampler) => sampler.add(&mut part.drawings.sample, &self.predictor, batch, tally, &mut part.codes)?,
            None => self.predictor.linear.prepare(&mut batch.tile, tally, &mut part.codes),
        }
        let tile = &batch.tile;
        let linear = self.predictor.linear_predictors(tile, &part.codes)?;
        match &self.marker {
            Some(marker) => self.add_labels(part, marker, tile, tally, &linear),
            None => self.add_numbers(part, tile, &linear),
        }
        Ok(())
    }

    fn known_levels(&self) -> &[Option<KnownLevels<'_>>] {
        &self.predictor.known_levels
    }

    fn scratch(&self) -> usize {
        let rows = self.predictor.encoding.request.rows;
        self.predictor.scratch() + self.part_bytes() + self.deviations.as_ref().map_or(0, |of| of.scratch(rows))
    }
}

/// The name of the time over which the rows are drawn, and its column in a tile. Without a time column it is the first time among the features.
fn drawn_time(predictor: &Predictor) -> Option<(String, usize)> {
    let encoding = &predictor.encoding;
    if let (Some(clock), Some(tile_column)) = (&encoding.recipe.pass.clock, encoding.time) {
        return Some((clock.column.clone(), tile_column));
    }
    let (id, column) = encoding.recipe.terms.each_column().find(|(_, column)| column.role == Role::Time)?;
    Some((column.name.clone(), encoding.tile_column(id)))
}

impl Model {
    /// The errors on rows that have the targets.
    pub fn evaluate(&self, input: &Input, scoring: &Scoring) -> Result<Evaluation> {
        self.evaluate_into(input, scoring, &scoring.resources.start_workers()?, None)
    }

    pub(crate) fn evaluate_into(
        &self,
        input: &Input,
        scoring: &Scoring,
        workers: &Workers,
        drawings: Option<&mut Drawings>,
    ) -> Result<Evaluation> {
        check_window(&scoring.window, scoring.window.time_column.is_some() || self.time_column.is_some())?;
        scoring.interval.map(check_level).transpose()?;
        self.response.check_outputs(scoring.interval.is_some(), false)?;
        self.evaluate_on(input, input.list(&scoring.reading)?, scoring, workers, drawings)
    }

    /// The response whose loss it is scored by. Classes without probabilities can only have their wrong labels counted.
    fn judged_as(&self, scoring: &Scoring) -> Response {
        match &scoring.trial {
            Some(trial) if !self.response.counts_wrong_labels() => trial.judged_as.clone(),
            _ => self.response.clone(),
        }
    }

    /// See [`Evaluate::ranked`].
    fn ranked_targets(&self, scoring: &Scoring, judged_as: &Response) -> Vec<(usize, Option<f64>)> {
        let is_logistic = judged_as.loss == Loss::Logistic;
        let all = (0..self.targets.len()).map(|place| (place, None));
        match &scoring.trial {
            // Two classes have the same AUC.
            None if is_logistic => all.skip(usize::from(self.targets.len() == 2)).collect(),
            None => Vec::new(),
            Some(_) if self.label().is_some() => all.collect(),
            Some(_) if is_logistic && self.targets.len() == 1 => all.collect(),
            Some(trial) => {
                let higher = |(place, target): (usize, &Target)| {
                    let (_, higher) = trial.binary.iter().find(|(name, _)| caseless(name) == caseless(&target.name))?;
                    Some((place, Some(*higher)))
                };
                self.targets.iter().enumerate().filter_map(higher).collect()
            }
        }
    }

    pub(crate) fn evaluate_on(
        &self,
        input: &Input,
        listing: Listing,
        scoring: &Scoring,
        workers: &Workers,
        drawings: Option<&mut Drawings>,
    ) -> Result<Evaluation> {
        let window = &scoring.window;
        let judged_as = self.judged_as(scoring);
        let mut recipe = self.recipe_with_targets();
        recipe.pass.loss = judged_as.loss;
        let time_column = window.time_column.clone().or(self.time_column.clone());
        let clock = time_column.map(|column| Clock { half_life: None, period: None, ..Clock::new(column, window) });
        recipe.pass.clock =
            clock.clone().filter(|clock| clock.has_window() || (drawings.is_some() && window.time_column.is_some()));
        let mut dataset = self.open(input, listing.files, &recipe, &scoring.reading, workers)?;
        if drawings.is_some() && recipe.pass.clock.is_none() {
            recipe.pass.clock = clock.filter(|clock| Names::of(&dataset.columns).find(&clock.column).is_some());
            dataset.settle_times(recipe.time_columns())?;
        }
        let mut weight = &self.weight;
        if let Some(trial) = &scoring.trial {
            weight = &trial.weight;
            dataset.allow_lacking(self.terms.columns_that_can_be_missing());
            for source in &mut dataset.sources {
                for name in &trial.unreadable {
                    source.go_without(name);
                }
            }
        }
        let dataset = &dataset;
        recipe.pass.weight = weight.clone().filter(|name| Names::of(&dataset.columns).find(name).is_some());
        let classes = Vec::from_iter(self.targets.iter().map(|target| target.name.clone()));
        let mut breakdown = Breakdown::new(&scoring.by, dataset, &mut recipe.pass)?;
        let predictor = Predictor::new(self, &classes, recipe, scoring);
        let budget = workers.budget.less(predictor.bytes());
        let deviations =
            scoring.interval.map(|level| Deviations::new(&predictor, Some(level), workers, budget)).transpose()?;
        let posteriors = deviations.as_ref().map_or(0, |deviations| deviations.bytes);
        let time = drawn_time(&predictor).filter(|_| drawings.is_some());
        let task = Evaluate {
            sampler: drawings.is_some().then(|| Sampler::new(&predictor, dataset, budget)).transpose()?,
            drawn_targets: drawings.as_ref().map_or(0, |drawings| drawings.bins.len()),
            time: time.as_ref().map(|&(_, tile_column)| tile_column),
            marker: predictor.encoding.layout.label.map(|label| Marker::new(self, label)),
            offsets: predictor.encoding.layout.offsets(),
            predictor,
            ranked: self.ranked_targets(scoring, &judged_as),
            judged_as: judged_as.clone(),
            threshold: scoring.trial.as_ref().and_then(|trial| trial.threshold),
            deviations,
            has_breakdown: breakdown.is_some(),
        };
        let encoding = &task.predictor.encoding;
        let budget =
            workers.budget.reserve(task.predictor.bytes() + posteriors + task.part_bytes(), "scoring this model")?;
        dataset.check(&encoding.request)?;

        let (mut counts, mut account, mut total) = (Tally::default(), Account::default(), task.begin());
        let merge = |tally: Tally, part: Part| {
            counts.merge_rows(&tally);
            if let Some(breakdown) = &mut breakdown {
                breakdown.add(&tally, &part.by_group, budget)?;
            }
            total.merge(part, task.sampler.as_ref());
            Ok(())
        };
        let budget = if task.has_breakdown { budget.less(Breakdown::share_of(budget)) } else { budget };
        let merger = Each { row_bytes: 0, merge };
        let merger = &mut Accounting { predictor: &task.predictor, account: &mut account, merger };
        Pass { dataset, encoding, workers, budget }.run("scoring", &task, merger)?;
        if counts.rows == 0 {
            return Err(counts.why_empty(encoding.request.window.is_some()));
        }
        let Part { errors, hits, rankings, losses, covered, drawings: mut gathered, .. } = total;
        if let (Some(drawings), Some(sampler)) = (drawings, &task.sampler) {
            sampler.finish(&mut gathered.sample);
            *drawings = Drawings { time_column: time.map(|(name, _)| name), ..gathered };
        }
        let mut aucs = vec![None; self.targets.len()];
        for (ranking, &(target, _)) in rankings.into_iter().zip(&task.ranked) {
            aucs[target] = ranking.auc();
        }
        let Predicted { rows, rows_pooled, rows_out_of_range, columns, shifts, files_passed_over } =
            task.predictor.report(account, listing.passed_over)?;
        let mut covered = covered.into_iter();
        let groups_of = |(place, target): (usize, &String)| match &breakdown {
            Some(breakdown) => self.group_errors(target, breakdown.losses(place), scoring),
            None => {
                let values = self.groups().iter().map(|group| &group.values[..]);
                self.group_errors(target, values.zip(losses[place][1..].iter().copied()), scoring)
            }
        };
        let groups = self.target_columns().iter().enumerate().filter_map(groups_of).collect();
        let loss_scores = |Errors { total, of_loss, .. }: &Errors| {
            let loss = judged_as.loss;
            (!loss.is_squared()).then(|| of_loss.scores(loss, total.weight, total.sum / total.weight, &aucs))
        };
        let scores_of = |(target, errors)| Scores::new(self, target, errors, loss_scores(errors), covered.next());
        let targets = Vec::from_iter(self.numeric_targets().iter().zip(&errors).map(scores_of));
        let judged =
            (0..errors.len()).map(|place| Judged::new(&judged_as, &errors[place], targets.get(place))).collect();
        Ok(Evaluation {
            rows,
            rows_skipped: counts.skipped.total(),
            interval: scoring.interval,
            probabilities: self.label().and_then(|_| loss_scores(&errors[0])),
            targets,
            judged,
            accuracy: self.label().map(|_| hits.right / hits.weight),
            baseline_accuracy: self.label().map(|_| hits.commonest / hits.weight),
            confusion: hits.confusion(self),
            rows_pooled,
            rows_out_of_range,
            groups,
            aucs,
            losses,
            columns,
            shifts,
            lacking: BTreeSet::from_iter(dataset.sources.iter().flat_map(|source| source.lacking.iter().cloned())),
            lines_skipped: counts.lines_left_out,
            files_passed_over,
        })
    }
}
