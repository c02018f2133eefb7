//! The pipeline: check the options, open the input, choose the columns, plan, pass, solve, and
//! make the model.

pub(crate) mod folded;
mod stored;

use std::time::Instant;

use crate::error::{Error, ErrorKind, Result};
use crate::features::{self, Choice, Encoding, Part, Role};
use crate::model::Model;
use crate::monitor::Event;
use crate::options::{Options, Solver};
use crate::plan::{self, Planner};
use crate::retrain::State;
use crate::scan::{Precision, Scan};
use crate::solve::{Design, Solution};
use crate::source::blob::Found;
use crate::source::{self, Dataset, Input};
use crate::summary::Summary;
use crate::tally::Tally;
use crate::workers::Workers;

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

/// What a solver's run leaves.
pub(crate) struct Solved {
    pub encoding: Encoding,
    pub tally: Tally,
    pub solution: Solution,
    pub solver: Solver,
    pub reason: String,
    pub passes: usize,
    pub is_precise: bool,
    pub moments: Option<Precision>,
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
    let fit =
        attempt(input, training_files(input, options)?, options, &Workers::new(&options.resources)?, state.as_ref())?;
    fit.summary.failure().map_or(Ok(fit), Err)
}

/// The input's files, less those kept for validation.
pub(crate) fn training_files(input: &Input, options: &Options) -> Result<Vec<Found>> {
    let (mut files, kept) =
        (input.files(&options.reading)?, source::find(&options.retraining.validate, &options.reading)?);
    let target_file = options.reading.target_file.as_ref().and_then(|path| path.canonicalize().ok());
    let count = files.len();
    files.retain(|file| kept.binary_search_by(|kept| kept.identity.cmp(&file.identity)).is_err());
    files.retain(|file| count == 1 || target_file.as_deref() != Some(file.identity.as_ref()));
    match files.is_empty() && count > 0 {
        true => {
            Err(Error::input("no file is left to train on, once those of --validate and --target-file are set aside"))
        }
        false => Ok(files),
    }
}

pub(crate) fn attempt(
    input: &Input,
    files: Vec<Found>,
    options: &Options,
    workers: &Workers,
    state: Option<&State>,
) -> Result<Fit> {
    let (started, count, bytes) = (Instant::now(), files.len(), files.iter().map(|file| file.size).sum());
    let mut fit = if Scan::is_among(&files)? {
        Scan::load_all(&files, workers.budget)?.solve_with(options, workers)?
    } else {
        let dataset = Dataset::open(input, files, &options.reading, workers)?;
        let choice = choose(&dataset, options, workers)?;
        let planner = Planner { dataset: &dataset, choice: &choice, options, budget: workers.budget };
        let plan = planner.plan()?;
        dataset.check(&plan.encoding.request)?;
        let solved = match plan.solver {
            Solver::ClosedForm => match folded::run(&planner, plan, workers, state) {
                Err(error) if error.kind() == ErrorKind::TooLarge && folded::has_way_out(&planner) => {
                    workers
                        .monitor
                        .tell(Event::Note("the levels outgrew the closed form; starting again with another solver"));
                    let solved =
                        stored::run(&planner, planner.stored("the levels outgrew the closed form")?, workers, state)?;
                    Solved { passes: solved.passes + 1, ..solved }
                }
                solved => solved?,
            },
            _ => stored::run(&planner, plan, workers, state)?,
        };
        finish(solved, &choice, options)?
    };
    let (reused, notes) = state.map(State::finish).transpose()?.unwrap_or_default();
    fit.summary.note_run(count - reused, reused, bytes, started);
    fit.summary.notes.extend(notes);
    Ok(fit)
}

/// Gives the columns their roles, and says so if the target is a guess.
pub(crate) fn choose(dataset: &Dataset, options: &Options, workers: &Workers) -> Result<Choice> {
    dataset.check_reading(&options.reading)?;
    let choice = features::choose(&dataset.columns, options).map_err(|error| match error.kind() {
        ErrorKind::Input => dataset.sources[0].blame(error),
        _ => error,
    })?;
    if choice.is_guessed {
        workers
            .monitor
            .tell(Event::Note(&format!("target: {} (guessed; name another with --target)", choice.recipe.targets[0])));
    }
    Ok(choice)
}

pub(crate) fn finish(solved: Solved, choice: &Choice, options: &Options) -> Result<Fit> {
    let (model, spreads) = Model::new(&solved, choice, options)?;
    let summary = Summary::new(&solved, &model, choice);
    let scan = solved.moments.map(|moments| Scan::new(choice, solved.encoding, options, Vec::new(), moments));
    Ok(Fit { model, summary, scan, spreads })
}

/// Fails unless a finished pass has left something to fit.
fn check_rows(encoding: &Encoding, tally: &Tally) -> Result<()> {
    features::check_levels(encoding, tally, true)?;
    if tally.rows > 0 { Ok(()) } else { Err(tally.why_empty(encoding.request.window.is_some())) }
}

/// Calls `solve` with what the solvers need to know of the features.
fn with_design<T>(encoding: &Encoding, tally: &Tally, options: &Options, solve: impl FnOnce(&Design) -> T) -> T {
    let (shape, terms) = (encoding.shape, &encoding.recipe.terms);
    let (mut standardised, mut groups) =
        (vec![false; shape.dense], vec![None; shape.first_indicator() + tally.indicators.len()]);
    for feature in encoding.features(tally) {
        let is_product = matches!(feature.part, Part::Product(_));
        groups[feature.index] = Some(if is_product { terms.len() } else { feature.term } as u32);
        if let Some(flag) = standardised.get_mut(feature.index) {
            *flag = !options.penalty.no_standardize && !matches!(terms[feature.term].role, Role::Vector { .. });
        }
    }
    let is_everywhere = tally.indicators.iter().map(|(_, &count)| count == tally.rows).collect();
    let (group_count, decay) =
        (terms.len() + usize::from(encoding.recipe.interactions), tally.newest.zip(encoding.recipe.half_life()));
    solve(&Design {
        shape,
        standardised,
        groups,
        group_count,
        is_everywhere,
        decay,
        name: &|j| encoding.number_name(j),
    })
}
