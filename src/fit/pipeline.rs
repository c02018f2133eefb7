//! The pipeline: resolve the options, open the input, choose the columns, plan, pass, solve, and make the model.

use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::calibrate::calibrate;
use super::changes;
use super::driver::Driver;
use super::open::{Opened, open};
use super::rows::{InputRows, Rows};
use super::run::{Fit, Trail};
use super::set_aside::measure_errors;
use super::summary::Summary;
use crate::model::{Reference, Watch};
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::scan::Request;
use crate::settings::{Options, Settings};
use crate::source::{Input, Listing};
use crate::state::State;

/// Fits a model. Nothing is written, unless the options name a state folder.
///
/// Gradient descent that runs out of passes is an error here; [`retrain`](crate::retrain) keeps its work.
pub fn fit(input: &Input, options: &Options) -> Result<Fit> {
    let settings = Settings::for_fit(options)?;
    if !settings.validation.is_empty() {
        return Err(Error::options("--validate compares with a saved model; use `retrain`, which is given one"));
    }
    let state = settings.state.as_deref().map(State::open).transpose()?;
    let listing = input.list_for_training(options)?;
    let fit = attempt(input, listing, &settings, &options.resources.start_workers()?, state.as_ref(), None)?;
    fit.summary.failure().map_or(Ok(fit), Err)
}

/// The pipeline, whatever its outcome. Each file is held against the `published` model, if there is one.
pub(crate) fn attempt(
    input: &Input,
    listing: Listing,
    settings: &Settings,
    workers: &Workers,
    state: Option<&State>,
    published: Option<&Reference>,
) -> Result<Fit> {
    let started = Instant::now();
    let files = listing.files.len();
    let bytes = listing.files.iter().map(|file| file.size).sum();
    let mut fit = match open(input, listing.files, settings, workers)? {
        Opened::Moments(scan) => scan.solve_with(settings, workers)?,
        Opened::Rows(dataset, choice, settings) => {
            let workers = &workers.less(dataset.bytes());
            let request = &Request::of(&dataset, *choice, &settings);
            let rows = InputRows::new(&dataset, state, Watch::new(published, &settings));
            fit_rows(&Driver { request, settings: &settings, workers }, rows)?
        }
    };
    fit.summary.files_passed_over = listing.passed_over;
    if fit.summary.convergence.is_some() {
        fit.summary.files_stale = state.map(State::stale_files);
    }
    let (reused, notes) = state.map(State::finish).transpose()?.unwrap_or_default();
    fit.summary.note_run(files - reused, reused, bytes, started);
    fit.summary.notes.extend(notes);
    Ok(fit)
}

pub(super) fn fit_rows(driver: &Driver, rows: InputRows) -> Result<Fit> {
    let (mut solved, scan) = driver.fit(&rows)?;
    solved.passes += rows.passes.load(Relaxed);
    let mut calibration = None;
    if driver.settings.wants_intervals() && rows.is_replayable() {
        let workers = &driver.workers.less(scan.as_ref().map_or(0, |scan| scan.moments.bytes()));
        calibration = Some(calibrate(&Driver { workers, ..*driver }, &rows, &mut solved)?);
    }
    let mut watch = rows.watch();
    let survey = &watch.survey;
    let mut fit = driver.workers.install(|| Fit::new(&solved, scan, driver.request, survey, driver.settings))?;
    let workers = &driver.workers.less(solved.bytes() + fit.scan.as_ref().map_or(0, |scan| scan.moments.bytes()));
    if measure_errors(&Driver { workers, ..*driver }, rows.dataset, &solved, &mut fit.model)? {
        fit.summary = Summary::new(&solved, &fit.model, &driver.request.choice);
    }
    if let Some(calibration) = calibration {
        fit.summary.intervals = Some(calibration.give_to(&mut fit.model));
    }
    let recipe = solved.encoding.recipe.with_classes(Vec::new()).opened();
    fit.summary.columns_lacking = changes::lacking(rows.dataset, &recipe);
    fit.summary.shifts = take(&mut watch.shifts);
    let (survey, names) = (take(&mut watch.survey), take(&mut watch.names));
    fit.trail = Some(Trail { settings: driver.settings.clone(), recipe, survey, names });
    Ok(fit)
}
