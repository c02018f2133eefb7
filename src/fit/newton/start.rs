//! Plans a fit by Newton's method, and decides whether its rows are kept on a tape.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::exact::Exact;
use super::wide;
use crate::fit::placing::placed_ahead;
use crate::fit::plan::{InputFacts, Planner};
use crate::fit::rows::InputRows;
use crate::model::Solved;
use crate::runtime::error::{ErrorKind, Result};
use crate::runtime::monitor::Event;
use crate::runtime::workers::Workers;
use crate::scan::Request;
use crate::settings::refusals::{OFFSET, READ_ONCE, SEVERAL_TARGETS, TRANSFORM, refuse};
use crate::settings::{Settings, Solver};
use crate::terms::{Encoding, Recipe, Storage};

/// `request` has what has been learnt of the rows.
pub fn fit(request: &Request, settings: &Settings, workers: &Workers, rows: &InputRows) -> Result<Solved> {
    let dataset = rows.dataset;
    if rows.state.is_some() && !dataset.is_replayable() {
        refuse(&["--state", READ_ONCE])?;
    }
    let pass = &request.choice.recipe.pass;
    let facts = [
        (OFFSET, request.choice.recipe.terms.has_offsets()),
        (SEVERAL_TARGETS, pass.targets.len() > 1),
        (TRANSFORM, pass.transform.is_some()),
    ];
    settings.refuse_with(&Vec::from_iter(facts.into_iter().filter(|&(_, holds)| holds).map(|(name, _)| name)))?;
    let mut recipe = request.choice.recipe.clone();
    if recipe.terms.has_grids() {
        // A row's linear predictor takes the ramps of each curve, so the knots come first.
        recipe = placed_ahead(request, rows, workers)?;
    }
    let request = &request.asking(&recipe, request.wanted.clone());
    let facts = InputFacts { is_replayable: true, ..rows.facts(&request.choice) };
    let planner = &Planner::new(facts, &recipe, settings, workers.budget);
    let plan = planner.plan()?;
    dataset.check(&plan.encoding.request)?;
    if plan.solver != Solver::ClosedForm {
        return wide::fit(request, settings, workers, rows, plan);
    }

    let mut in_folds = Recipe { terms: recipe.terms.clone(), pass: plan.encoding.recipe.pass.clone() };
    in_folds.pass.is_single = false;
    // With a state, most files are not read at all.
    let is_taped = rows.state.is_none() && rows.remote.is_none() && dataset.is_slow_to_read_again();
    let tape =
        || Encoding::new(in_folds.clone(), Storage::Dense, settings.max_levels).blank_tape(settings, workers.budget);
    let tape = is_taped.then(tape).transpose()?.map(Arc::new);
    let exact = Exact::new(request.asking(&in_folds, request.wanted.clone()), settings, rows.again(tape), workers);
    let solved = exact.fit(rows, planner.goal(Solver::ClosedForm)?);
    rows.passes.fetch_add(exact.rows.passes.load(Relaxed), Relaxed);
    drop(exact);
    let can_start_again = plan.encoding.shape().categories > 0 && planner.can_start_again() && dataset.is_replayable();
    match solved {
        Err(error) if error.kind() == ErrorKind::TooLarge && can_start_again => {
            let reason = "the levels' moments outgrew the budget";
            workers.monitor.tell(Event::Note(&format!("{reason}; starting again with another solver")));
            wide::fit(request, settings, workers, rows, planner.stored(reason)?)
        }
        solved => Ok(Solved { reason: plan.reason, ..solved? }),
    }
}
