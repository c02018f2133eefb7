//! The pipeline: check the options, open the input, choose the columns, plan, pass, solve, and
//! make the model.

use std::time::Instant;

use super::{folded, stored};
use crate::fit::Summary;
use crate::fit::plan::{self, Planner};
use crate::model::{Model, Solved};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::monitor::Event;
use crate::runtime::workers::Workers;
use crate::scan::Scan;
use crate::settings::{Options, Solver};
use crate::source::meaning::Conventions;
use crate::source::{Input, Listing};
use crate::state::State;
use crate::terms::Choice;

/// A fitted model, and the account of its run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Fit {
    /// The model.
    pub model: Model,
    /// What the run read, chose and noticed.
    pub summary: Summary,
    /// The moments of the rows, if the closed form folded them. More rows can be merged in.
    pub scan: Option<Scan>,
    /// Each feature's standard deviation.
    pub(crate) spreads: Vec<f64>,
}

/// Fits a model. Nothing is written, unless the options name a state folder.
///
/// Gradient descent that runs out of passes is an error here; [`retrain`](crate::retrain) keeps its work.
pub fn fit(input: &Input, options: &Options) -> Result<Fit> {
    plan::goal_of(options)?;
    if !options.retraining.validate.is_empty() {
        return Err(Error::options("--validate compares with a saved model; use `retrain`, which is given one"));
    }
    let state = options.retraining.state.as_deref().map(State::open).transpose()?;
    let listing = input.list_for_training(options)?;
    let fit = attempt(input, listing, options, &options.resources.start_workers()?, state.as_ref())?;
    fit.summary.failure().map_or(Ok(fit), Err)
}

/// The pipeline, whatever its outcome.
pub(crate) fn attempt(
    input: &Input,
    Listing { files, passed_over }: Listing,
    options: &Options,
    workers: &Workers,
    state: Option<&State>,
) -> Result<Fit> {
    let (started, count, bytes) = (Instant::now(), files.len(), files.iter().map(|file| file.size).sum());
    let mut fit = if Scan::is_among(&files)? {
        Scan::load_all(&files, workers.budget)?.solve_with(options, workers)?
    } else {
        let (dataset, choice) = plan::open(input, files, options, workers)?;
        let planner = Planner { dataset: &dataset, choice: &choice, options, budget: workers.budget };
        let mut sources = Vec::new();
        let solved = solve(&planner, workers, state, &mut sources)?;
        finish(solved, &choice, &dataset.meaning.conventions(), sources, options)?
    };
    fit.summary.files_passed_over = passed_over;
    let (reused, notes) = state.map(State::finish).transpose()?.unwrap_or_default();
    fit.summary.note_run(count - reused, reused, bytes, started);
    fit.summary.notes.extend(notes);
    Ok(fit)
}

/// Plans the run, and makes it: rows are folded for the closed form, or stored for the other solvers.
fn solve(planner: &Planner, workers: &Workers, state: Option<&State>, sources: &mut Vec<u128>) -> Result<Solved> {
    let plan = planner.plan()?;
    planner.dataset.check(&plan.encoding.request)?;
    if plan.solver != Solver::ClosedForm {
        return stored::run(planner, plan, workers, state);
    }
    match folded::run(planner, plan, workers, state, sources) {
        Err(error) if error.kind() == ErrorKind::TooLarge && folded::has_way_out(planner) => {
            let reason = "the levels outgrew the closed form";
            workers.monitor.tell(Event::Note(&format!("{reason}; starting again with another solver")));
            let solved = stored::run(planner, planner.stored(reason)?, workers, state)?;
            Ok(Solved { passes: solved.passes + 1, ..solved })
        }
        solved => solved,
    }
}

pub(super) fn finish(
    solved: Solved,
    choice: &Choice,
    conventions: &Conventions,
    sources: Vec<u128>,
    options: &Options,
) -> Result<Fit> {
    let (model, spreads) = Model::new(&solved, choice, conventions, options)?;
    let summary = Summary::new(&solved, &model, choice);
    let scan = solved
        .moments
        .map(|moments| Scan::new(choice, solved.encoding, options, sources, moments, conventions.clone()));
    Ok(Fit { model, summary, scan, spreads })
}
