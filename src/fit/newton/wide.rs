//! Newton's method for very wide data. The rows are read once, onto a tape. Each step stores them from there under its working
//! weights, and the dual or gradient descent solves that, the latter from the last coefficients and only as closely as it must.

use std::sync::Arc;

use super::fits::{Fits, problem};
use crate::fit::classes::classes_of;
use crate::fit::design::check_rows;
use crate::fit::plan::{InputFacts, Plan, Planner};
use crate::fit::rows::InputRows;
use crate::fit::run::Run;
use crate::fit::stored::StoredRows;
use crate::model::{ClassCounts, Reweighting, Solved};
use crate::pass::{Count, Each, Pass};
use crate::runtime::error::Result;
use crate::runtime::workers::Workers;
use crate::scan::Request;
use crate::settings::Settings;
use crate::solve::gradient::{Checkpoint, Journal, Limits};
use crate::solve::newton::{Newton, Prior};
use crate::tally::Tally;
use crate::terms::{Encoding, blame_classes};

/// Starts gradient descent from the point of Newton's method.
struct FromPoint<'a>(&'a Newton);

impl Journal for FromPoint<'_> {
    fn recall(&self, target: usize) -> Option<Checkpoint> {
        Some(Checkpoint { coefficients: self.0.coefficients(target).to_vec(), ..Checkpoint::default() })
    }

    fn keep(&self, _: usize, _: bool, _: &dyn Fn() -> Checkpoint) -> Result<()> {
        Ok(())
    }
}

/// Reads the rows onto the tape of `encoding`, and gives their classes if they have labels.
fn record(
    encoding: &Encoding,
    settings: &Settings,
    workers: &Workers,
    rows: &InputRows,
) -> Result<Option<ClassCounts>> {
    let mut total = Tally::default();
    let merge = |mut tally: Tally, ()| {
        tally.levels = tally.levels.only(encoding.layout.label);
        total.merge(&tally);
        Ok(())
    };
    let budget = workers.budget.less(encoding.tape.as_ref().map_or(0, |tape| tape.bytes()));
    Pass { dataset: rows.dataset, encoding, workers, budget }.run(
        "reading",
        &Count::default(),
        &mut Each { row_bytes: 0, merge },
    )?;
    check_rows(encoding, &total)?;
    encoding.layout.label.map(|_| classes_of(encoding, &total, settings)).transpose()
}

pub fn fit(request: &Request, settings: &Settings, workers: &Workers, rows: &InputRows, plan: Plan) -> Result<Solved> {
    let Plan { mut encoding, reason, .. } = plan;
    let tape = Arc::new(encoding.blank_tape(settings, workers.budget)?);
    encoding.use_tape(tape.clone());
    let classes = record(&encoding, settings, workers, rows)?;

    let workers = &workers.less(tape.bytes());
    let recipe = &request.choice.recipe.with_classes(classes.iter().flat_map(ClassCounts::names).collect());
    let facts = InputFacts { is_replayable: true, ..InputFacts::of(rows.dataset, &request.choice) };
    let planner = &Planner::new(facts, recipe, settings, workers.budget);
    let run = &Run { dataset: rows.dataset, settings, planner, workers, state: rows.state };
    let solved = planner.stored(&reason).and_then(|mut plan| {
        plan.encoding.use_tape(tape);
        iterate(run, plan, rows)
    });
    match classes {
        Some(classes) => {
            let solved = solved.map_err(|error| blame_classes(&classes.target, classes.rows.len(), error))?;
            Ok(Solved { classes: Some(classes), ..solved })
        }
        None => solved,
    }
}

fn iterate(run: &Run, plan: Plan, rows: &InputRows) -> Result<Solved> {
    let Run { settings, planner, workers, .. } = *run;
    let encoding = &plan.encoding;
    let first = StoredRows::new(run, &plan, &mut rows.watch(), None)?;
    let (solver, goal) = (first.solver, planner.goal(first.solver)?);
    let (mean_squares, loss) = (first.mean_squares.clone(), encoding.recipe.pass.loss);
    let prior = first
        .with_design(run, encoding, goal, |design| Prior::of_store(&first.store, mean_squares, design, goal, loss))?;
    let problem = problem(encoding, &first.tally, prior.means.len(), settings, (solver, goal), first.left)?;
    let mut fits = Fits::new(problem, first.tally.clone(), prior, encoding)?;
    drop(first);

    let run = &Run { workers: &workers.less(fits.bytes()), ..*run };
    let (unwatched, mut passes, mut is_precise) = (rows.again(None), 2, false);
    while fits.goes_on(encoding, settings)? {
        let working = fits.working(encoding, Reweighting::Working);
        let mut stored = StoredRows::new(run, &plan, &mut unwatched.watch(), Some(&working))?;
        fits.losses = std::mem::take(&mut stored.losses);
        (fits.steps, passes) = (fits.steps + 1, passes + 1);
        let newton = &mut fits.pooled;
        if !newton.accepts(&fits.losses, 0) {
            continue;
        }
        // Under the squared loss, the first step is the last.
        let tolerance = if loss.is_squared() { settings.tolerance } else { newton.inner_tolerance() };
        let limits = Limits { tolerance, max_passes: settings.max_passes, seed: settings.seed };
        let solution;
        (solution, is_precise) = stored.solve(run, &plan, &newton.goal(), limits, Some(&FromPoint(newton)))?;
        passes += solution.passes;
        let has_run_out = solution.targets.iter().any(|fitted| fitted.gap.is_some_and(|(_, is_met)| !is_met));
        workers.install(|| newton.advance(solution, &|theta, target| stored.store.gradient(theta, target)))?;
        if has_run_out {
            break;
        }
    }
    let mut solution = fits.finish();
    fits.pooled.complete(&mut solution);
    let Plan { mut encoding, reason, .. } = plan;
    encoding.tape = None;
    Ok(Solved {
        encoding,
        mean_squares: fits.pooled.prior.frozen.mean_squares.clone(),
        tally: fits.tally,
        solution,
        solver,
        reason,
        passes,
        is_precise,
        backtest: Vec::new(),
        period_fits: Vec::new(),
        classes: None,
        groups: Vec::new(),
    })
}
