//! Compares a new model with the one that it would replace.

use std::collections::HashMap;

use crate::fit::{Fit, Movement, Validation};
use crate::model::{Evaluation, Model, Scoring, Target};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::settings::{Reading, Settings};
use crate::source::blob::Found;
use crate::source::{Input, Listing, find_one};

/// Two perfect fits differ by rounding alone, which is no regression. This share of the baseline RMSE allows for it.
const ROUNDING: f64 = 1e-11;
/// Without a gate, a larger model is not read just to say how its successor differs.
const CHEAP_BYTES: u64 = 8 << 20;

/// The model at `output`. With a gate, one that cannot be read is an error.
pub(super) fn previous(output: &str, settings: &Settings, budget: Budget) -> Result<Option<Model>> {
    let file = find_one(output, &settings.reading);
    let has_gate = !settings.validation.is_empty();
    if has_gate {
        let Some(file) = file? else { return Ok(None) };
        return Ok(Some(Model::read(&file, budget)?));
    }
    match file {
        Ok(Some(file)) if file.size <= CHEAP_BYTES => Ok(Model::read(&file, budget).ok()),
        _ => Ok(None),
    }
}

/// Scores both models on the validation `files`, and says for each target whether the new one may replace the old.
pub(super) fn judge(
    new: &Model,
    old: Option<&Model>,
    files: Vec<Found>,
    settings: &Settings,
    workers: &Workers,
) -> Result<Vec<Validation>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let input = Input::paths(&settings.validation);
    let reading = Reading { target_file: None, ..settings.reading.clone() };
    let scoring = Scoring { reading, ..Scoring::default() };
    // Both are scored on the same rows with the same weights, those of the new model. Each reads them as it would in use.
    let score = |model: &Model| {
        let listing = Listing { files: files.clone(), ..Listing::default() };
        model.evaluate_on(&input, listing, new.weight.as_ref(), &scoring, workers, None)
    };
    let new_scores = score(new)?;
    let old_scores = old.map(score).transpose()?;
    if let Some(old_scores) = &old_scores {
        check_comparable(old_scores, &new_scores)?;
    }
    let limit = 1.0 + settings.max_regression;
    let mut verdicts = Vec::new();
    for (scores, target) in new_scores.targets.iter().zip(&new.targets) {
        let previous_rmse = old_scores.as_ref().and_then(|old_scores| rmse_of(old_scores, &scores.name));
        let passed = previous_rmse.is_none_or(|old| scores.rmse <= limit * old + ROUNDING * target.baseline_rmse);
        verdicts.push(Validation {
            target: scores.name.clone(),
            rows: new_scores.rows,
            rmse: scores.rmse,
            previous_rmse,
            passed,
        });
    }
    Ok(verdicts)
}

/// The RMSE of the target called `name`. If none is called exactly that, case is ignored.
fn rmse_of(evaluation: &Evaluation, name: &str) -> Option<f64> {
    let targets = &evaluation.targets;
    let exact = targets.iter().rfind(|target| target.name == name);
    let in_any_case = || targets.iter().rfind(|target| target.name.to_lowercase() == name.to_lowercase());
    Some(exact.or_else(in_any_case)?.rmse)
}

/// Fails if the models have no target in common.
fn check_comparable(old: &Evaluation, new: &Evaluation) -> Result<()> {
    if new.targets.iter().any(|target| rmse_of(old, &target.name).is_some()) {
        return Ok(());
    }
    Err(Error::input(
        "the model at --output has other targets, so the gate cannot compare; move it away, or give another --output",
    ))
}

/// How far the coefficients have moved, for each target that the old model also has.
pub(super) fn movement(old: &Model, fit: &Fit) -> Vec<Movement> {
    let old_index: HashMap<&String, usize, foldhash::fast::RandomState> = old.features.iter().zip(0..).collect();
    let old_indices: Vec<Option<usize>> = fit.model.features.iter().map(|name| old_index.get(name).copied()).collect();
    let shared = old_indices.iter().flatten().count();
    let mut movements = Vec::new();
    for target in &fit.model.targets {
        let Some(earlier) = old.targets.iter().find(|earlier| earlier.name == target.name) else { continue };
        let old_coefficient = |feature: usize| old_indices[feature].map_or(0.0, |index| earlier.coefficients[index]);
        let shift = Shift::measure(target, old_coefficient, fit);
        let largest = shift.largest.map(|feature| {
            let name = fit.model.features[feature].clone();
            (name, old_coefficient(feature), target.coefficients[feature])
        });
        movements.push(Movement {
            target: target.name.clone(),
            previous_lambda: earlier.lambda,
            change: shift.relative,
            largest,
            features_added: old_indices.len() - shared,
            features_removed: old.features.len().saturating_sub(shared),
        });
    }
    movements
}

/// The change in a target's coefficients θ, each scaled by its feature's spread s so that units do not matter.
struct Shift {
    /// ‖s(θ_new − θ_old)‖ / ‖sθ_old‖, unless that divides a change by 0.
    relative: Option<f64>,
    /// The feature that moved most, if any moved.
    largest: Option<usize>,
}

impl Shift {
    fn measure(target: &Target, old_coefficient: impl Fn(usize) -> f64, fit: &Fit) -> Self {
        let features = 0..fit.model.features.len();
        let squared_shift = |j: usize| ((target.coefficients[j] - old_coefficient(j)) * fit.spreads[j]).powi(2);
        let squared_size = |j: usize| (old_coefficient(j) * fit.spreads[j]).powi(2);
        let moved: f64 = features.clone().map(squared_shift).sum();
        let size: f64 = features.clone().map(squared_size).sum();
        let relative = if moved == 0.0 { Some(0.0) } else { (size > 0.0).then(|| (moved / size).sqrt()) };
        let largest = features.max_by(|&a, &b| squared_shift(a).total_cmp(&squared_shift(b)));
        Self { relative, largest: largest.filter(|&j| squared_shift(j) > 0.0) }
    }
}
