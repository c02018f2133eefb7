//! A model's errors on some of the rows of its own input, on the scale that was fitted. Under another loss than the
//! squared one, a squared error is a deviance.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::linear::UnitCodes;
use super::predictor::Predictor;
use super::{Group, Model, Scoring};
use crate::pass::{Each, Pass, Task};
use crate::runtime::error::Result;
use crate::runtime::workers::Workers;
use crate::settings::{Loss, PassSettings};
use crate::solve::newton::expand_classes;
use crate::source::meaning::KnownLevels;
use crate::source::{Batch, Dataset};
use crate::tally::{LossSums, Tally};
use crate::terms::Recipe;

/// A standard error comes from the spread among this many random groups of rows (Wolter, 2007). The copies of a row have the
/// same error, and a hash of that keeps them in one group.
const GROUPS: usize = 32;

/// One target's weighted sums over some rows.
#[derive(Clone, Copy, Default)]
struct Sums {
    /// Of the weights and of the squared errors, in each random group.
    weights: [f64; GROUPS],
    squares: [f64; GROUPS],
    /// Of the squared errors of the mean in training.
    baseline: f64,
    worst: Worst,
}

impl Sums {
    fn add(&mut self, weight: f64, error: f64) {
        let group = xxh3_64(&(error as f32).to_le_bytes()) as usize % GROUPS;
        let square = weight * error * error;
        self.weights[group] += weight;
        self.squares[group] += square;
        self.worst.merge(Worst { square, rows: 1.0, next: 0.0 });
    }

    fn merge(&mut self, more: &Self) {
        for group in 0..GROUPS {
            self.weights[group] += more.weights[group];
            self.squares[group] += more.squares[group];
        }
        self.baseline += more.baseline;
        self.worst.merge(more.worst);
    }

    /// The errors of a model that has these sums, and those mean squares in `training` and as `expected`.
    fn errors(&self, training: f64, expected: f64) -> SquaredErrors {
        let weight: f64 = self.weights.iter().sum();
        let scored = self.squares.iter().sum::<f64>() / weight;
        let deviations = self.squares.iter().zip(self.weights).map(|(squares, weight)| squares - scored * weight);
        SquaredErrors {
            scored,
            standard_error: deviations.map(|deviation| deviation * deviation).sum::<f64>().sqrt() / weight,
            baseline: self.baseline / weight,
            worst: Worst { square: self.worst.square / weight, next: self.worst.next / weight, ..self.worst },
            training,
            expected,
        }
    }
}

/// The greatest of some squared errors, the number of rows that have it, as the copies of a row do, and the next greatest.
#[derive(Clone, Copy, Default)]
pub struct Worst {
    pub square: f64,
    pub rows: f64,
    pub next: f64,
}

impl Worst {
    fn merge(&mut self, other: Self) {
        if other.square == self.square {
            (self.rows, self.next) = (self.rows + other.rows, self.next.max(other.next));
        } else if other.square > self.square {
            *self = Self { next: other.next.max(self.square), ..other };
        } else {
            self.next = self.next.max(other.square);
        }
    }
}

/// One target's mean squared errors, under the pooled fit or under those of the groups.
#[derive(Clone, Copy)]
pub struct SquaredErrors {
    /// On the rows that were scored, with its standard error, and that of the mean in training.
    pub scored: f64,
    pub standard_error: f64,
    pub baseline: f64,
    /// The worst of those rows, by what each adds to `scored`.
    pub worst: Worst,
    /// On the rows that were fitted, and what those let one expect of new ones.
    pub training: f64,
    pub expected: f64,
}

/// For each target or class, a number of the pooled fit, and under `--by` one of the groups' fits together.
pub struct ByFit<T> {
    pub pooled: Vec<T>,
    pub of_groups: Vec<T>,
}

/// The deviance of a row that has these `targets` in a tile, and these `linear` predictors.
fn deviance_of_row(loss: Loss, targets: &[f64], mut linear: Vec<f64>, threshold: Option<f64>) -> f64 {
    match *targets {
        [target] => loss.deviance(target, linear[0], threshold.unwrap_or(0.0)),
        [_, second] => loss.deviance(f64::from(second > 0.0), linear[1], 0.0),
        _ => {
            let mut sums = LossSums::default();
            expand_classes(
                &mut linear,
                targets.iter().position(|&target| target > 0.0).unwrap_or(0),
                1.0,
                false,
                &mut sums,
            );
            sums.deviance
        }
    }
}

struct SumErrors<'a>(Predictor<'a>);

impl Task for SumErrors<'_> {
    type Precision = f64;
    type Part = (Vec<Sums>, UnitCodes);

    fn begin(&self) -> Self::Part {
        (vec![Sums::default(); self.0.model.targets.len()], UnitCodes::default())
    }

    fn add(&self, (sums, codes): &mut Self::Part, Batch { tile, .. }: &mut Batch, tally: &Tally) -> Result<()> {
        let Predictor { model, encoding, linear, .. } = &self.0;
        linear.prepare(tile, tally, codes);
        let predictions = linear.predict(tile, codes);
        if !model.loss().is_squared() || model.terms.has_offsets() {
            let offsets = encoding.layout.offsets();
            for row in 0..tile.rows {
                let offset: f64 = offsets.iter().map(|&offset| tile.numbers.column(offset)[row]).sum();
                let (fit, first) =
                    (&model.fits()[tile.groups.get(row).copied().unwrap_or(0) as usize], encoding.shape().dense);
                let targets =
                    Vec::from_iter((first..first + sums.len()).map(|column| tile.numbers.column(column)[row]));
                let alone = model.targets.iter().map(|target| target.insight.baseline.unwrap_or(0.0) + offset);
                let deviance =
                    |linear: Vec<f64>| deviance_of_row(model.loss(), &targets, linear, fit.targets[0].threshold);
                let (found, baseline) =
                    (deviance(predictions.row(row).iter().copied().collect()), deviance(alone.collect()));
                for sums in sums.iter_mut() {
                    sums.add(tile.weight(row), found.sqrt());
                    sums.baseline += tile.weight(row) * baseline;
                }
            }
            return Ok(());
        }
        for (target, sums) in sums.iter_mut().enumerate() {
            let values = tile.numbers.column(encoding.shape().dense + target);
            for (row, prediction) in predictions.col_as_slice(target).iter().enumerate() {
                sums.add(tile.weight(row), values[row] - prediction);
                sums.baseline += tile.weight(row) * (values[row] - model.targets[target].insight.mean).powi(2);
            }
        }
        Ok(())
    }

    fn known_levels(&self) -> &[Option<KnownLevels<'_>>] {
        &self.0.known_levels
    }

    fn scratch(&self) -> usize {
        self.0.scratch() + self.0.model.targets.len() * size_of::<Sums>()
    }
}

/// The mean over the rows of some fits of the square of a number that each has.
fn mean_square(fits: &[Group], number: impl Fn(&Group) -> f64) -> f64 {
    let rows: f64 = fits.iter().map(|fit| fit.rows as f64).sum();
    fits.iter().map(|fit| fit.rows as f64 * number(fit).powi(2)).sum::<f64>() / rows
}

impl Model {
    /// Its errors on the rows of `dataset` that `pass` reads. It is left as it was.
    pub(crate) fn errors_on(
        &mut self,
        dataset: &Dataset,
        pass: &PassSettings,
        workers: &Workers,
    ) -> Result<ByFit<SquaredErrors>> {
        let of_groups = if self.groups().is_empty() { Vec::new() } else { self.score(dataset, pass, workers)? };
        let (grouping, groups) = (self.groups.take(), self.contents.fits.split_off(1));
        let pooled = self.score(dataset, pass, workers);
        self.groups = grouping;
        self.contents.fits.extend(groups);
        Ok(ByFit { pooled: pooled?, of_groups })
    }

    fn score(&self, dataset: &Dataset, pass: &PassSettings, workers: &Workers) -> Result<Vec<SquaredErrors>> {
        let names = Vec::from_iter(self.targets.iter().map(|target| target.name.clone()));
        let classes = if self.label().is_some() { names.clone() } else { Vec::new() };
        let pass = PassSettings { classes, by: self.by().cloned().collect(), folds: None, ..pass.clone() };
        let scoring = Scoring { missing: Some(pass.missing), ..Scoring::default() };
        let task = SumErrors(Predictor::new(self, &names, Recipe { terms: self.terms.clone(), pass }, &scoring));
        let encoding = &task.0.encoding;
        let budget = workers.budget.reserve(task.0.bytes(), "scoring the rows that were set aside")?;
        dataset.check(&encoding.request)?;
        let (mut totals, _) = task.begin();
        let merge = |_: Tally, (sums, _): (Vec<Sums>, UnitCodes)| {
            totals.iter_mut().zip(&sums).for_each(|(total, more)| total.merge(more));
            Ok(())
        };
        Pass { dataset, encoding, workers, budget }.run("scoring", &task, &mut Each { row_bytes: 0, merge })?;
        let fits = if self.groups().is_empty() { self.fits() } else { self.groups() };
        let errors_of = |(target, sums): (usize, Sums)| {
            let training = mean_square(fits, |fit| fit.targets[target].rmse);
            sums.errors(training, mean_square(fits, |fit| fit.targets[target].expected_rmse()))
        };
        Ok(totals.into_iter().enumerate().map(errors_of).collect())
    }

    /// Puts mean squared errors that were measured on some `rows` in the place of its estimates.
    ///
    /// `baselines` has the RMSE of the mean alone on the same rows, if that may differ from the estimate that it has.
    pub(crate) fn note_errors(&mut self, rows: &str, errors: &ByFit<f64>, baselines: &[f64]) {
        let [pooled, groups @ ..] = &mut self.contents.fits[..] else { return };
        for (target, &baseline) in pooled.targets.iter_mut().zip(baselines) {
            Arc::make_mut(&mut target.details).insight.held_out_baseline = Some(baseline);
        }
        for (target, error) in pooled.targets.iter_mut().zip(&errors.pooled) {
            target.held_out_rmse = Some(error.sqrt());
            Arc::make_mut(&mut target.details).measured_on = Some(rows.to_owned());
        }
        // One group has too few such rows to go by. So the groups' own estimates are scaled, until together they are right.
        for (target, error) in errors.of_groups.iter().enumerate() {
            let scale = (error / mean_square(groups, |fit| fit.targets[target].expected_rmse())).sqrt();
            for target in groups.iter_mut().map(|group| &mut group.targets[target]) {
                target.held_out_rmse =
                    Some(if scale.is_finite() { scale * target.expected_rmse() } else { error.sqrt() });
            }
        }
    }
}
