//! Unattended retraining: a fit, the quality gate, and publishing a model only when it has earned it.

mod gate;

use std::path::Path;
use std::time::Instant;

use crate::fit::Outcome;
use crate::fit::{self, Fit};
use crate::model::Model;
use crate::output::{Output, check_not_data, check_not_input};
use crate::runtime::error::Result;
use crate::settings::{Options, Settings};
use crate::source::Input;
use crate::state::State;

/// Fits a model and publishes it at `output`, which may be an `s3://` address.
///
/// A model that did not converge, or that the quality gate refuses, is saved beside `output`
/// instead: see the summary's `outcome`, or its [`failure`](crate::Summary::failure).
pub fn retrain(input: &Input, options: &Options, output: impl AsRef<Path>) -> Result<Fit> {
    publish(input, options, &output.as_ref().display().to_string(), |_| ())
}

/// As [`retrain`], with a last word on the model before it is saved.
pub(crate) fn publish(input: &Input, options: &Options, output: &str, amend: impl FnOnce(&mut Model)) -> Result<Fit> {
    let started = Instant::now();
    let settings = &Settings::for_fit(options)?;
    let reading = &settings.reading;
    let state = settings.state.as_deref().map(State::open).transpose()?;
    let workers = options.resources.start_workers()?;
    let listing = input.list_for_training(options)?;
    let held_out = crate::source::find(&settings.validation, reading)?.files;
    check_not_input(output, listing.files.iter().chain(&held_out), reading)?;
    check_not_data(output, Model::START, reading)?;
    // Whatever would keep the model from being saved or judged is found before the work is done.
    let destination = Output::create(output, reading)?;
    if !held_out.is_empty() {
        gate::previous(output, settings, workers.budget)?;
    }
    let mut fit = fit::attempt(input, listing, settings, &workers, state.as_ref())?;
    amend(&mut fit.model);
    if fit.summary.outcome == Outcome::Fitted {
        let previous = gate::previous(output, settings, workers.budget.reserve(fit.model.bytes(), "the model")?)?;
        fit.summary.movement = previous.iter().flat_map(|previous| gate::movement(previous, &fit)).collect();
        fit.summary.validation = gate::judge(&fit.model, previous.as_ref(), held_out, settings, &workers)?;
        if fit.summary.validation.iter().any(|validation| !validation.passed) {
            fit.summary.outcome = Outcome::Rejected;
        }
    }
    let suffix = match fit.summary.outcome {
        Outcome::Fitted => "",
        Outcome::Unconverged => ".unconverged",
        Outcome::Rejected => ".rejected",
    };
    let name = format!("{output}{suffix}");
    workers.monitor.check()?;
    let destination = if suffix.is_empty() { destination } else { Output::create_like(&name, output, reading)? };
    destination.finish(|writer| fit.model.write(writer))?;
    fit.summary.saved_as = Some(name);
    fit.summary.note_time(started);
    Ok(fit)
}
