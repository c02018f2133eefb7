//! Solves moments, by one spectrum or by elimination. Leave-one-out reads their rows again.

use std::sync::Arc;

use super::design::{check_rows, with_design};
use super::rows::Rows;
use crate::kernel::Real;
use crate::model::Model;
use crate::moments::Moments;
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::scan::{AtFit, Codes, Measure, Request, Wanted};
use crate::settings::{Goal, Method, Rule, Settings};
use crate::solve::leave_out::LeaveOut;
use crate::solve::{Design, Solution, can_validate, solve_moments};
use crate::tally::{Levels, Tally};
use crate::terms::Encoding;
use crate::tile::Tile;

impl Measure for LeaveOut {
    fn count(&self) -> usize {
        self.sums()
    }

    fn bytes(&self) -> usize {
        self.bytes()
    }

    fn scratch(&self, rows: usize) -> usize {
        self.scratch(rows)
    }

    fn add(&self, tile: &mut Tile, _: &Tally, codes: &mut Codes, numbers: &mut [f64]) {
        self.add(tile, &codes.places, numbers);
    }
}

/// What solving moments takes.
pub struct Solving<'a> {
    pub encoding: &'a Encoding,
    pub settings: &'a Settings,
    pub workers: &'a Workers,
    /// The moments' rows, and what has been learnt of them.
    pub rows: &'a dyn Rows,
    pub request: &'a Request,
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
        // A group takes the folds and periods that it has rows in. With only one, nothing can be held out.
        if !goal.is_bare {
            self.check_folds(moments.tally.rows, goal)?;
        } else if goal.holds_parts_out() && !goal.is_lasso() && !can_validate(moments, goal) {
            let rule = Rule::By(if goal.allows_zero() { Method::Gcv } else { Method::Evidence });
            return self.solve_checked(moments, &Goal { rule, needs_folds: false, ..goal.clone() });
        }
        let solution = self.solve_for(moments, goal)?;
        let can_read_again = self.rows.is_replayable();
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
        let mut leave_out = |errors: LeaveOut, budget| self.measure(errors, &tally.levels, budget);
        let solve = |design: &Design| solve_moments(moments, design, goal, workers, budget, &mut leave_out);
        let mean_squares = moments.mean_squares(&encoding.layout.partial_cells(tally));
        with_design(encoding, tally, self.settings, goal, &mean_squares, solve)
    }

    /// Makes a pass at a fit that has these `levels`, and gives the numbers of `measure`.
    pub fn measure(&self, measure: impl Measure + 'static, levels: &Levels, budget: Budget) -> Result<Vec<f64>> {
        let budget = budget.reserve(levels.bytes(), "reading the rows again")?;
        let at_fit = AtFit { measure: Arc::new(measure), levels: Arc::new(levels.clone()) };
        Ok(self.ask(Wanted::Measure(at_fit), budget)?.remove(0))
    }

    pub(super) fn ask(&self, wanted: Wanted, budget: Budget) -> Result<Vec<Vec<f64>>> {
        let request = self.request.asking(&self.encoding.recipe, wanted);
        Ok(self.rows.run(&request, &self.workers.with_budget(budget))?.into_measured())
    }
}
