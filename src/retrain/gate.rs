//! Compares a new model with the one that it would replace.

use std::collections::HashMap;

use crate::fit::Fit;
use crate::fit::{Movement, Validation};
use crate::model::{Model, Scoring};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::settings::Options;
use crate::source::blob::Found;
use crate::source::{Input, Listing, find_one};

const DEFAULT_MAX_REGRESSION: f64 = 0.05;
/// Without a gate, a larger model is not read just to say how its successor differs.
const CHEAP_BYTES: u64 = 8 << 20;

/// The model at `output`. With a gate, one that cannot be read is an error.
pub(super) fn previous(output: &str, options: &Options, budget: Budget) -> Result<Option<Model>> {
    let file = || find_one(output, &options.reading);
    if options.retraining.validate.is_empty() {
        let cheap = file().ok().flatten().filter(|file| file.size <= CHEAP_BYTES);
        return Ok(cheap.and_then(|file| Model::read(&file, budget).ok()));
    }
    file()?.map(|file| Model::read(&file, budget)).transpose()
}

pub(super) fn judge(
    new: &Model,
    old: Option<&Model>,
    files: Vec<Found>,
    options: &Options,
    workers: &Workers,
) -> Result<Vec<Validation>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let (input, reading) =
        (Input::paths(&options.retraining.validate), crate::Reading { target_file: None, ..options.reading.clone() });
    let scoring = Scoring { reading, ..Scoring::default() };
    // Both are scored on the same rows with the same weights, those of the new model. Each reads them as it would in use.
    let score = |model: &Model| {
        let listing = Listing { files: files.clone(), ..Listing::default() };
        model.evaluate_on(&input, listing, new.weight.as_ref(), &scoring, workers, None)
    };
    let (ours, theirs) = (score(new)?, old.map(score).transpose()?);
    let is_same = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
    if theirs.as_ref().is_some_and(|theirs| {
        !theirs.targets.iter().any(|old| ours.targets.iter().any(|new| is_same(&old.name, &new.name)))
    }) {
        return Err(Error::input(
            "the model at --output has other targets, so the gate cannot compare; move it away, or give another --output",
        ));
    }
    let limit = 1.0 + options.retraining.max_regression.unwrap_or(DEFAULT_MAX_REGRESSION);
    let verdict = |(scores, target): (&crate::model::Scores, &crate::model::Target)| {
        let previous_rmse = theirs
            .iter()
            .flat_map(|theirs| &theirs.targets)
            .filter(|old| is_same(&old.name, &scores.name))
            .max_by_key(|old| old.name == scores.name)
            .map(|old| old.rmse);
        // Two perfect fits differ by rounding alone, which is no regression.
        let passed = previous_rmse.is_none_or(|old| scores.rmse <= limit * old + 1e-11 * target.baseline_rmse);
        Validation { target: scores.name.clone(), rows: ours.rows, rmse: scores.rmse, previous_rmse, passed }
    };
    Ok(ours.targets.iter().zip(&new.targets).map(verdict).collect())
}

pub(super) fn movement(old: &Model, fit: &Fit) -> Vec<Movement> {
    let (new, places) =
        (&fit.model, HashMap::<_, _, foldhash::fast::RandomState>::from_iter(old.features.iter().zip(0usize..)));
    let places = Vec::from_iter(new.features.iter().map(|name| places.get(name).copied()));
    let shared = places.iter().flatten().count();
    let of_target = |target: &crate::model::Target| {
        let earlier = old.targets.iter().find(|earlier| earlier.name == target.name)?;
        let was = |j: usize| places[j].map_or(0.0, |place| earlier.coefficients[place]);
        let shift = |j: usize| ((target.coefficients[j] - was(j)) * fit.spreads[j]).powi(2);
        let (moved, size) = (0..places.len())
            .fold((0.0, 0.0), |(moved, size), j| (moved + shift(j), size + (was(j) * fit.spreads[j]).powi(2)));
        let largest = (0..places.len()).max_by(|&a, &b| shift(a).total_cmp(&shift(b))).filter(|&j| shift(j) > 0.0);
        Some(Movement {
            target: target.name.clone(),
            previous_lambda: earlier.lambda,
            change: if moved == 0.0 { Some(0.0) } else { (size > 0.0).then(|| (moved / size).sqrt()) },
            largest: largest.map(|j| (new.features[j].clone(), was(j), target.coefficients[j])),
            features_added: places.len() - shared,
            features_removed: old.features.len().saturating_sub(shared),
        })
    };
    new.targets.iter().filter_map(of_target).collect()
}
