//! The closed form's run: accumulate the rows into moments, solve, and do both again if rounding would show.

use super::accumulate::Accumulate;
use super::design::{check_rows, with_design};
use super::plan::Plan;
use super::run::Run;
use crate::kernel::{Double, Real};
use crate::model::Solved;
use crate::moments::{Moments, Precision};
use crate::pass::{Each, Pass, Task};
use crate::runtime::error::{Error, Result};
use crate::runtime::monitor::Event;
use crate::runtime::workers::Workers;
use crate::settings::{Goal, Method, Rule, Settings, Solver};
use crate::solve::leave_out::LeaveOut;
use crate::solve::{Solution, closed};
use crate::source::Batch;
use crate::source::blob::changed;
use crate::tally::{Levels, Tally};
use crate::terms::Encoding;

/// The second pass of leave-one-out.
struct LeaveOutPass<'a> {
    leave_out: &'a LeaveOut,
    /// Those of the first pass.
    levels: &'a Levels,
    tile_rows: usize,
}

struct LeftOut {
    /// The sums of squared errors.
    errors: Vec<f64>,
    /// The place of each of the unit's levels among those of the first pass, by term and code.
    places: Vec<Vec<usize>>,
}

impl Task for LeaveOutPass<'_> {
    type Precision = f64;
    type Part = LeftOut;

    fn begin(&self) -> LeftOut {
        LeftOut { errors: vec![0.0; self.leave_out.sums()], places: Vec::new() }
    }

    fn add(&self, part: &mut LeftOut, batch: &mut Batch, tally: &Tally) -> Result<()> {
        self.levels.extend_places(&tally.levels, &mut part.places, |place| place.unwrap_or(usize::MAX));
        if part.places.iter().any(|places| places.contains(&usize::MAX)) {
            return Err(changed());
        }
        self.leave_out.add(&mut batch.tile, &part.places, &mut part.errors);
        Ok(())
    }

    fn scratch(&self) -> usize {
        self.leave_out.scratch(self.tile_rows)
    }
}

/// What solving moments takes.
pub struct Solving<'a> {
    pub encoding: &'a Encoding,
    pub settings: &'a Settings,
    pub workers: &'a Workers,
    /// A pass over the moments' rows, if they are at hand. Leave-one-out needs it.
    pub pass: Option<Pass<'a>>,
}

impl Solving<'_> {
    pub fn solve<R: Real>(&self, moments: &Moments<R>, goal: &Goal) -> Result<Solution> {
        self.check(&moments.tally, goal)?;
        let solution = self.solve_for(moments, goal)?;
        let can_read_again = self.pass.is_some_and(|pass| pass.dataset.is_replayable());
        if solution.is_doubtful && goal.is_auto && !can_read_again {
            // Rounding shows at the evidence's lambda and cannot be mended. It may not show at GCV's.
            return self.solve_for(moments, &Goal { rule: Rule::By(Method::Gcv), ..goal.clone() });
        }
        Ok(solution)
    }

    fn check(&self, tally: &Tally, goal: &Goal) -> Result<()> {
        check_rows(self.encoding, tally)?;
        let rows = tally.rows;
        let folds = self.encoding.parts();
        if goal.needs_folds && rows < folds as u64 {
            return Err(Error::input(format!(
                "there are fewer rows ({rows}) than folds ({folds}); lower --folds, or give a number for --lambda"
            )));
        }
        Ok(())
    }

    fn solve_for<R: Real>(&self, moments: &Moments<R>, goal: &Goal) -> Result<Solution> {
        let Self { encoding, workers, .. } = *self;
        let shape = encoding.shape();
        let features = shape.dense + moments.tally.indicators();
        let memory =
            moments.bytes(shape).saturating_add(closed::memory::<R>(features + shape.targets, shape.targets, goal));
        let budget = workers.budget.reserve(memory, &format!("the closed form, at {features} features,"))?;
        with_design(encoding, &moments.tally, self.settings, |design| {
            let prepared = workers.install(|| closed::Prepared::new(moments, design, goal))?;
            let mut errors = Vec::new();
            if let Some((leave_out, pass)) = workers.install(|| prepared.leave_out()).zip(self.pass) {
                errors.resize(leave_out.sums(), 0.0);
                let merge = |_, part: LeftOut| {
                    f64::axpy(&mut errors, 1.0, &part.errors);
                    Ok(())
                };
                let task = LeaveOutPass {
                    leave_out: &leave_out,
                    levels: &moments.tally.levels,
                    tile_rows: encoding.request.rows,
                };
                Pass { budget, ..pass }.run("leaving each row out", &task, &mut Each { row_bytes: 0, merge })?;
            }
            let solution = workers.install(|| prepared.solve(&errors, &workers.monitor))?;
            Ok(Solution { passes: usize::from(!errors.is_empty()), ..solution })
        })
    }
}

pub fn too_rounded() -> Error {
    Error::input("float64 rounding would show in this fit, and its rows cannot be read again; use --precise")
}

fn once<R: Real>(run: &Run, plan: &Plan, sources: &mut Vec<u128>) -> Result<(Precision, Solution)>
where
    Precision: From<Moments<R>>,
{
    let Run { dataset, settings, workers, state, planner } = *run;
    let encoding = &plan.encoding;
    let goal = planner.goal(Solver::ClosedForm)?;
    let pass = run.pass(encoding);
    let cache =
        state.map(|state| state.cache::<R>(&encoding.recipe, &dataset.meaning, &settings.reading)).transpose()?;
    sources.clear();
    let moments = Accumulate::<R>::new(pass, Some(goal), plan.feature_limit, cache)?.run(sources)?;
    let solution = Solving { encoding, settings, workers, pass: Some(pass) }.solve(&moments, goal)?;
    if let (Some(state), 1..) = (state, solution.passes) {
        state.note_all_read();
    }
    Ok((moments.into(), solution))
}

/// `sources` gets a hash of each file's moments.
pub fn run(run: &Run, plan: Plan, sources: &mut Vec<u128>) -> Result<Solved> {
    let mut is_precise = run.settings.is_precise;
    let mut passes = 0;
    loop {
        let (moments, solution) =
            if is_precise { once::<Double>(run, &plan, sources)? } else { once::<f64>(run, &plan, sources)? };
        passes += 1 + solution.passes;
        if !solution.is_doubtful {
            let tally = moments.tally().clone();
            let Plan { encoding, solver, reason, .. } = plan;
            return Ok(Solved {
                encoding,
                tally,
                solution,
                solver,
                reason,
                passes,
                is_precise,
                moments: Some(moments),
            });
        }
        if !run.dataset.is_replayable() {
            return Err(too_rounded());
        }
        run.workers
            .monitor
            .tell(Event::Note("float64 rounding would show in this fit; reading again in double-double"));
        is_precise = true;
    }
}
