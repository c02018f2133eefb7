//! The pipeline: resolve the options, open the input, choose the columns, plan, pass, solve, and make the model.

use std::time::Instant;

use super::open::{Opened, open};
use super::plan::{InputFacts, Plan, Planner};
use super::run::{Fit, Run, Trail};
use super::{changes, classes, closed_form, stored};
use crate::model::{Reference, Solved, Watch};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::monitor::Event;
use crate::runtime::workers::Workers;
use crate::settings::{Options, Settings, Solver};
use crate::source::{Input, Listing};
use crate::state::State;
use crate::terms::{Choice, blame_classes};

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
            let planner = Planner::new(InputFacts::of(&dataset, &choice), &choice.recipe, &settings, workers.budget);
            let run = Run { dataset: &dataset, settings: &settings, planner: &planner, workers, state };
            fit_rows(&run, &choice, published)?
        }
    };
    fit.summary.files_passed_over = listing.passed_over;
    let (reused, notes) = state.map(State::finish).transpose()?.unwrap_or_default();
    fit.summary.note_run(files - reused, reused, bytes, started);
    fit.summary.notes.extend(notes);
    Ok(fit)
}

fn fit_rows(run: &Run, choice: &Choice, published: Option<&Reference>) -> Result<Fit> {
    let Run { dataset, settings, .. } = *run;
    let mut sources = Vec::new();
    let mut watch = Watch::new(published, settings);
    let solved = solve(run, choice, &mut sources, &mut watch)?;
    let recipe = solved.encoding.recipe.with_classes(Vec::new());
    let mut fit = Fit::new(solved, choice, &dataset.meaning.conventions(), sources, &watch.survey, settings)?;
    fit.summary.columns_lacking = changes::lacking(dataset, &recipe);
    fit.summary.shifts = watch.shifts;
    fit.trail = Some(Trail { settings: settings.clone(), recipe, survey: watch.survey, names: watch.names });
    Ok(fit)
}

/// Plans the run, and makes it: rows are accumulated for the closed form, or stored for the other solvers.
fn solve(run: &Run, choice: &Choice, sources: &mut Vec<u128>, watch: &mut Watch) -> Result<Solved> {
    let plan = run.planner.plan()?;
    run.dataset.check(&plan.encoding.request)?;
    if plan.solver != Solver::ClosedForm {
        return solve_stored(run, choice, plan, watch);
    }
    let can_start_again = plan.encoding.shape().categories > 0 && run.planner.can_start_again();
    match closed_form::run(run, plan, sources, watch) {
        Err(error) if error.kind() == ErrorKind::TooLarge && can_start_again => {
            let reason = "the levels' moments outgrew the budget";
            run.workers.monitor.tell(Event::Note(&format!("{reason}; starting again with another solver")));
            let solved = solve_stored(run, choice, run.planner.stored(reason)?, watch)?;
            Ok(Solved { passes: solved.passes + 1, ..solved })
        }
        solved => solved,
    }
}

/// Stored rows hold a target for each class, so the classes are found first, and the plan is made again for them.
fn solve_stored(run: &Run, choice: &Choice, plan: Plan, watch: &mut Watch) -> Result<Solved> {
    if choice.recipe.pass.label.is_none() {
        return stored::run(run, plan, watch);
    }
    let classes = classes::count_classes(&choice.recipe, run.dataset, run.settings, run.workers)?;
    let recipe = choice.recipe.with_classes(classes.names());
    let mut settings = run.settings.clone();
    settings.goal.leading_class = Some(classes.commonest());
    let planner = Planner::new(InputFacts::of(run.dataset, choice), &recipe, &settings, run.workers.budget);
    let run = &Run { settings: &settings, planner: &planner, ..*run };
    let solved = planner.stored(&plan.reason).and_then(|plan| stored::run(run, plan, watch));
    let solved = solved.map_err(|error| blame_classes(&classes.target, classes.rows.len(), error))?;
    Ok(Solved { passes: solved.passes + 1, classes: Some(classes), ..solved })
}
