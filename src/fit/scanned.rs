//! The closed form's run in two halves: `scan` folds the rows, and a scan is solved elsewhere or later.

use std::time::Instant;

use super::folded::{self, Fold};
use super::pipeline::{Fit, finish};
use crate::fit::plan::{self, Rows};
use crate::kernel::Real;
use crate::model::Solved;
use crate::moments::{Moments, Precision};
use crate::pass::Pass;
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::scan::Scan;
use crate::settings::{Options, Solver};
use crate::solve::Goal;
use crate::source::Input;
use crate::terms::{Encoding, Storage};

/// Folds the rows into moments, and stops there. They are kept in folds if the options name
/// folds or cross-validation. Given `.moments` files, it merges them.
pub fn scan(input: &Input, options: &Options) -> Result<Scan> {
    fn fold<R: Real>(pass: Pass, sources: &mut Vec<u128>) -> Result<Moments<R>> {
        Fold::<R>::new(pass, None, usize::MAX, None)?.run("folding", sources)
    }
    plan::check_columns(options)?;
    let workers = &options.resources.start_workers()?;
    let files = input.list_for_training(options)?.files;
    if Scan::is_among(&files)? {
        let scan = Scan::load_all(&files, workers.budget)?;
        return scan.check_flags(options).map(|()| scan);
    }
    let (dataset, choice) = &plan::open(input, files, options, workers)?;
    let folding = &options.folding;
    let encoding = plan::folding(
        choice,
        options,
        options.penalty.needs_folds() || folding.folds.is_some() || folding.fold_column.is_some(),
    );
    dataset.check(&encoding.request)?;
    let (pass, mut sources) = (Pass { dataset, encoding: &encoding, workers, budget: workers.budget }, Vec::new());
    let moments = if folding.precise {
        Precision::Precise(fold(pass, &mut sources)?)
    } else {
        Precision::Plain(fold(pass, &mut sources)?)
    };
    Ok(Scan::new(choice, encoding, options, sources, moments, dataset.meaning.conventions()))
}

impl Scan {
    /// Fits the moments, with any penalty and any method that needs no rows.
    pub fn solve(&self, options: &Options) -> Result<Fit> {
        let started = Instant::now();
        let mut fit = self.solve_with(options, &options.resources.start_workers()?)?;
        fit.summary.note_run(0, 0, 0, started);
        Ok(fit)
    }

    /// The objective that the options state, or the reason why these moments cannot honour them.
    pub(crate) fn goal(&self, options: &Options) -> Result<Goal> {
        let solver = options.solving.solver.filter(|&solver| solver != Solver::Auto).unwrap_or(Solver::ClosedForm);
        let goal = plan::goal_for(solver, options, Rows::Folded)?;
        self.check_flags(options)?;
        if goal.needs_folds && self.choice.recipe.folds.is_none() {
            return Err(Error::options(
                "these moments have no folds to cross-validate; scan with --folds, or give --lambda evidence",
            ));
        }
        Ok(goal)
    }

    pub(super) fn solve_with(&self, options: &Options, workers: &Workers) -> Result<Fit> {
        let goal = self.goal(options)?;
        let solver = Solver::ClosedForm;
        let encoding =
            Encoding::new(self.choice.recipe.clone(), Storage::Dense, options.columns.max_levels.unwrap_or(usize::MAX));
        let (solution, is_precise) = match &self.moments {
            Precision::Plain(moments) => (folded::solve(moments, &encoding, &goal, options, workers, None)?, false),
            Precision::Precise(moments) => (folded::solve(moments, &encoding, &goal, options, workers, None)?, true),
        };
        if solution.is_doubtful {
            return Err(folded::too_rounded());
        }
        let (tally, reason) = (self.moments.tally().clone(), "the input is moments".to_owned());
        finish(
            Solved { encoding, tally, solution, solver, reason, passes: 0, is_precise, moments: None },
            &self.choice,
            &self.conventions,
            Vec::new(),
            options,
        )
    }
}
