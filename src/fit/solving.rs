//! Solves moments, by one spectrum or by elimination. Leave-one-out reads their rows again.

use std::cell::Cell;

use super::design::{check_rows, with_design};
use crate::kernel::Real;
use crate::model::Model;
use crate::moments::Moments;
use crate::pass::{Each, Pass, Task};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::settings::{Goal, Method, Rule, Settings};
use crate::solve::leave_out::LeftOutErrors;
use crate::solve::{Design, Solution, closed, elimination};
use crate::source::Batch;
use crate::source::blob::changed;
use crate::tally::{Levels, Tally};
use crate::terms::Encoding;

/// The second pass of leave-one-out.
struct LeaveOutPass<'a> {
    leave_out: &'a dyn LeftOutErrors,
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
        let is_changed = Cell::new(false);
        self.levels.extend_places(&tally.levels, &mut part.places, |place| {
            is_changed.set(is_changed.get() || place.is_none());
            place.unwrap_or_default()
        });
        if is_changed.get() {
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
        check_rows(self.encoding, &moments.tally)?;
        let solution = self.solve_checked(moments, goal);
        self.workers.budget.release_free_memory();
        solution
    }

    /// The same for rows that are known to be fit for it.
    pub(super) fn solve_checked<R: Real>(&self, moments: &Moments<R>, goal: &Goal) -> Result<Solution> {
        // A group takes the folds that it has rows in. With only one, nothing can be held out.
        if !goal.is_bare {
            self.check_folds(moments.tally.rows, goal)?;
        } else if goal.is_by(Method::Cv) && moments.parts.len() == 1 {
            let rule = Rule::By(if goal.allows_zero() { Method::Gcv } else { Method::Evidence });
            return self.solve_checked(moments, &Goal { rule, needs_folds: false, ..goal.clone() });
        }
        let solution = self.solve_for(moments, goal)?;
        let can_read_again = self.pass.is_some_and(|pass| pass.dataset.is_replayable());
        if solution.is_doubtful && goal.is_auto && goal.is_by(Method::Evidence) && !can_read_again {
            // Rounding shows at the evidence's lambda and cannot be mended. It may not show at GCV's.
            return self.solve_for(moments, &Goal { rule: Rule::By(Method::Gcv), ..goal.clone() });
        }
        Ok(solution)
    }

    fn check_folds(&self, rows: u64, goal: &Goal) -> Result<()> {
        let folds = self.encoding.parts();
        if goal.needs_folds && rows < folds as u64 {
            return Err(Error::input(format!(
                "there are fewer rows ({rows}) than folds ({folds}); lower --folds, or give a number for --lambda"
            )));
        }
        Ok(())
    }

    pub(super) fn solve_for<R: Real>(&self, moments: &Moments<R>, goal: &Goal) -> Result<Solution> {
        let Self { encoding, workers, .. } = *self;
        let tally = &moments.tally;
        let purpose = format!("the closed form, at {} features,", encoding.layout.feature_count(&tally.levels));
        let budget = workers.budget.less(moments.bytes());
        // The model is made once the solver's memory is free again.
        budget.reserve(Model::bytes_to_make(encoding, tally), &purpose)?;
        let mut passes = 0;
        let mut leave_out = |errors: &dyn LeftOutErrors, budget| {
            passes += 1;
            self.leave_out(errors, &tally.levels, budget)
        };
        let solve = |design: &Design| {
            if elimination::is_needed(moments, design, goal) {
                return elimination::solve(moments, design, goal, workers, budget, &mut leave_out);
            }
            let shape = design.shape;
            let memory = closed::memory::<R>(shape.head() + tally.indicators(), shape.targets, goal);
            let budget = budget.reserve(memory, &purpose)?;
            let prepared = workers.install(|| closed::Prepared::new(moments, design, goal))?;
            let errors =
                workers.install(|| prepared.leave_out()).map(|errors| leave_out(&errors, budget)).transpose()?;
            workers.install(|| prepared.solve(&errors.unwrap_or_default(), &workers.monitor))
        };
        let mean_squares = moments.mean_squares(&encoding.layout.partial_cells(tally));
        let solution = with_design(encoding, tally, self.settings, goal, &mean_squares, solve)?;
        Ok(Solution { passes, ..solution })
    }

    /// The sums of a pass of leave-one-out. `levels` are those of the first pass.
    fn leave_out(&self, leave_out: &dyn LeftOutErrors, levels: &Levels, budget: Budget) -> Result<Vec<f64>> {
        let pass = self.pass.expect("the plan refuses leave-one-out without rows");
        let mut errors = vec![0.0; leave_out.sums()];
        let merge = |_, part: LeftOut| {
            f64::axpy(&mut errors, 1.0, &part.errors);
            Ok(())
        };
        let task = LeaveOutPass { leave_out, levels, tile_rows: self.encoding.request.rows };
        Pass { budget, ..pass }.run("leaving each row out", &task, &mut Each { row_bytes: 0, merge })?;
        Ok(errors)
    }
}
