//! The quality gate: holds a new model to a floor and to the one that it would replace, on the validation rows.

use crate::fit::{Accuracies, Fit, Validation};
use crate::model::{Evaluation, GateRecord, Model, Scores, Scoring, Target};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::words::{counted, number, percent};
use crate::runtime::workers::Workers;
use crate::settings::{KeyColumn, Missing, Reading, Settings};
use crate::source::blob::Found;
use crate::source::{Input, Listing, find_one};

/// Two perfect fits differ by rounding alone, which is no regression. This share of the baseline RMSE allows for it.
const ROUNDING: f64 = 1e-11;
/// The error that a perfect fit estimates for itself is taken to be this share of the baseline.
const LEAST_ESTIMATE: f64 = 1e-6;
/// A model's error may be this many times its own estimate.
const MOST_TIMES_THE_ESTIMATE: f64 = 5.0;
const FEWEST_ROWS: u64 = 30;
/// Without a gate, a larger model is not read just to say how its successor differs.
const CHEAP_BYTES: u64 = 8 << 20;

/// The model at `output`. With a gate, one that cannot be read is an error, unless the gate is to be forced.
pub(super) fn previous(output: &str, settings: &Settings, budget: Budget) -> Result<Option<Model>> {
    let has_gate = !settings.validation.is_empty();
    let read = || {
        let file = find_one(output, &settings.reading)?.filter(|file| has_gate || file.size <= CHEAP_BYTES);
        Ok(file
            .map(|file| Model::read(&file, budget))
            .transpose()?
            .map(|model| model.renamed(&settings.reading.rename)))
    };
    if has_gate && !settings.is_forced { read() } else { Ok(read().unwrap_or(None)) }
}

/// The validation rows.
pub(super) struct Gate<'a> {
    pub files: Vec<Found>,
    pub settings: &'a Settings,
    pub workers: &'a Workers,
}

fn too_few_rows(rows: u64) -> Error {
    let rows = counted(rows, "usable row");
    Error::input(format!("--validate has {rows}, and the gate needs {FEWEST_ROWS} or more; name more files"))
}

/// The RMSE of the target called `name`. If none is called exactly that, case is ignored.
fn rmse_of(evaluation: &Evaluation, name: &str) -> Option<f64> {
    let targets = &evaluation.targets;
    let exact = targets.iter().rfind(|target| target.name == name);
    let in_any_case = || targets.iter().rfind(|target| target.name.to_lowercase() == name.to_lowercase());
    Some(exact.or_else(in_any_case)?.rmse)
}

impl Gate<'_> {
    pub fn input(&self) -> (Input<'static>, Reading) {
        (Input::paths(&self.settings.validation), Reading { target_file: None, ..self.settings.reading.clone() })
    }

    pub fn check_rows(rows: u64) -> Result<()> {
        if rows < FEWEST_ROWS { Err(too_few_rows(rows)) } else { Ok(()) }
    }

    /// A model's errors. Each model reads the rows as it would in use, but goes without the columns that they lack, and
    /// without those `unreadable`. Both have the weights of the `new` one.
    fn score(&self, model: &Model, new: &Model, unreadable: &[String]) -> Result<Evaluation> {
        let (input, reading) = self.input();
        let goes_without = Some(unreadable.to_vec());
        let scoring = Scoring { reading, missing: Some(Missing::Mean), goes_without, ..Scoring::default() };
        let listing = Listing { files: self.files.clone(), ..Listing::default() };
        model.evaluate_on(&input, listing, new.weight.as_ref(), &scoring, self.workers, None)
    }

    /// The old model's errors. A column that has changed so that it can no longer read it is as good as gone.
    fn score_old(&self, old: &Model, new: &Model) -> Result<Evaluation> {
        let mut unreadable = Vec::new();
        let scores = loop {
            let error = match self.score(old, new, &unreadable) {
                Ok(scores) => break scores,
                Err(error) => error,
            };
            let is_to_blame =
                |name: &&str| old.columns().any(|own| own == *name) && unreadable.iter().all(|own| own != name);
            match error.column().filter(is_to_blame) {
                Some(name) if error.kind() == ErrorKind::Input => unreadable.push(name.to_owned()),
                _ => return Err(error),
            }
        };
        let has_same_labels = |(old, new): (&KeyColumn, &KeyColumn)| old.name.to_lowercase() == new.name.to_lowercase();
        let has_a_target =
            new.label.is_none() && new.targets.iter().any(|target| rmse_of(&scores, &target.name).is_some());
        if has_a_target || old.label.as_ref().zip(new.label.as_ref()).is_some_and(has_same_labels) {
            return Ok(scores);
        }
        Err(Error::input(
            "the model at --output has other targets, so the gate cannot compare; give --force, or another --output",
        ))
    }

    /// Why a target's error is not good enough, if it is not.
    fn refusal(&self, target: &Target, scores: &Scores, previous: Option<f64>, best: Option<f64>) -> Option<String> {
        let rounding = ROUNDING * scores.mean_rmse;
        let is_worse =
            |other: f64| scores.rmse.is_nan() || scores.rmse > (1.0 + self.settings.max_regression) * other + rounding;
        let rivals = [
            (previous, "the old model's"),
            (best, "the best published"),
            (Some(scores.mean_rmse), "the training mean's"),
        ];
        if let Some((other, name)) =
            rivals.into_iter().find_map(|(other, name)| Some((other.filter(|&other| is_worse(other))?, name)))
        {
            return Some(format!(
                "is worse on the validation rows: its RMSE is {}, and {name} is {}",
                number(scores.rmse),
                number(other)
            ));
        }
        let estimate = target.held_out_rmse.unwrap_or(target.rmse).max(LEAST_ESTIMATE * target.baseline_rmse);
        (scores.fitted_rmse > MOST_TIMES_THE_ESTIMATE * estimate + rounding).then(|| {
            let [found, estimate] = [scores.fitted_rmse, estimate].map(number);
            format!("has an RMSE of {found} on the validation rows, which is over {MOST_TIMES_THE_ESTIMATE} times the model's own estimate of {estimate}")
        })
    }

    /// Why a model's labels are not good enough, if they are not.
    fn refusal_of_labels(&self, own: &Accuracies, classes: usize, unseen: u64) -> Option<String> {
        let rivals = [
            (own.previous_accuracy, "the old model's"),
            (own.best_accuracy, "the best published"),
            (Some(own.baseline_accuracy), "the commonest class's"),
            (Some(1.0 / classes as f64), "a random guess's"),
        ];
        let is_worse = |other: &f64| own.accuracy + ROUNDING < (1.0 - self.settings.max_regression) * other;
        let (other, name) = rivals.into_iter().find_map(|(other, name)| Some((other.filter(is_worse)?, name)))?;
        let [accuracy, other] = [own.accuracy, other].map(percent);
        let cause = match unseen {
            0 => String::new(),
            rows => format!("; training never saw the label of {}", counted(rows, "row")),
        };
        Some(format!("is worse on the validation rows: its accuracy is {accuracy}, and {name} is {other}{cause}"))
    }

    /// Scores both models, and says for each target whether the new one may replace the old. `record` is the old
    /// model's, if it is of these same rows.
    pub fn judge(&self, fit: &Fit, old: Option<&Model>, record: Option<&GateRecord>) -> Result<Vec<Validation>> {
        let new = &fit.model;
        let new_scores = self.score(new, new, &[])?;
        Self::check_rows(new_scores.rows)?;
        let old_scores = match old.map(|old| self.score_old(old, new)).transpose() {
            Err(error) if self.settings.is_forced && error.kind() == ErrorKind::Input => None,
            scores => scores?,
        };
        let previous_lacked = Vec::from_iter(old_scores.iter().flat_map(|own| own.lacking.iter().cloned()));
        if let (Some(label), Some(accuracy)) = (&new.label, new_scores.accuracy) {
            let accuracies = Accuracies {
                accuracy,
                previous_accuracy: old_scores.and_then(|own| own.accuracy),
                best_accuracy: record.and_then(|record| record.best_accuracy),
                baseline_accuracy: new_scores.baseline_accuracy.unwrap_or(0.0),
            };
            let refusal = self.refusal_of_labels(&accuracies, new.targets.len(), new_scores.unseen_labels());
            return Ok(vec![Validation {
                target: label.name.clone(),
                rows: new_scores.rows,
                accuracies: Some(accuracies),
                rmse: f64::NAN,
                previous_rmse: None,
                best_rmse: None,
                mean_rmse: f64::NAN,
                previous_lacked,
                passed: refusal.is_none(),
                refusal,
            }]);
        }
        let verdict = |(scores, target): (&Scores, &Target)| {
            let previous_rmse = old_scores.as_ref().and_then(|old_scores| rmse_of(old_scores, &scores.name));
            let best_rmse = record.and_then(|record| record.best_rmse.get(&scores.name).copied());
            let refusal = self.refusal(target, scores, previous_rmse, best_rmse);
            Validation {
                target: scores.name.clone(),
                rows: new_scores.rows,
                accuracies: None,
                rmse: scores.rmse,
                previous_rmse,
                best_rmse,
                mean_rmse: scores.mean_rmse,
                previous_lacked: previous_lacked.clone(),
                passed: refusal.is_none(),
                refusal,
            }
        };
        Ok(new_scores.targets.iter().zip(&new.targets).map(verdict).collect())
    }
}
