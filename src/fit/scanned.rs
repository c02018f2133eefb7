//! The closed form's run in two halves: `scan` accumulates the rows, and a scan is solved elsewhere or later.

use std::borrow::Cow;
use std::time::Instant;

use super::like;
use super::open::{Opened, open};
use super::plan::{Access, encoding_for_moments, goal_for};
use super::requests::check_room_to_store;
use super::run::Fit;
use super::solving::Solving;
use crate::model::{Solved, Survey};
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::scan::{Request, Scan};
use crate::settings::refusals::MOMENTS;
use crate::settings::{Goal, Options, Settings, Solver};
use crate::source::Input;

/// Why moments are solved in closed form.
pub(super) const REASON: &str = "the input is moments";

/// Accumulates the rows into moments, and stops there. They are kept in folds if the options name
/// folds or cross-validation. Given `.moments` files, it merges them.
pub fn scan(input: &Input, options: &Options) -> Result<Scan> {
    let settings = &Settings::for_scan(options)?;
    let workers = &options.resources.start_workers()?;
    match open(input, input.list_for_training(options)?.files, settings, workers)? {
        Opened::Rows(dataset, choice, settings) => {
            let encoding = encoding_for_moments(&choice.recipe, &settings, settings.scans_in_folds);
            let request = Request::of(&dataset, *choice, &settings).for_scan(&encoding, &settings)?;
            request.run_on(&dataset, None, workers)?.into_scan()
        }
        Opened::Moments(scan) => {
            scan.check_flags(settings)?;
            check_room_to_store(&scan, workers)?;
            Ok(*scan)
        }
    }
}

impl Scan {
    /// Fits the moments, with any penalty and any method that needs no rows.
    pub fn solve(&self, options: &Options) -> Result<Fit> {
        let started = Instant::now();
        let settings = &Settings::for_fit(options)?;
        let workers = &options.resources.start_workers()?;
        let mut scan = Cow::Borrowed(self);
        if self.choice.like.is_none()
            && let Some(model) = like::model_of(settings, workers.budget)?
        {
            like::give_to_scan(&model, scan.to_mut(), settings)?;
        }
        let mut fit = scan.solve_with(settings, workers)?;
        fit.summary.note_run(0, 0, 0, started);
        Ok(fit)
    }

    /// The objective that the options state, or the reason why these moments cannot honour them.
    pub(super) fn goal(&self, settings: &Settings) -> Result<Goal> {
        if let Some(taken) = &self.choice.like {
            taken.check(&self.choice.recipe.terms, settings)?;
        }
        settings.refuse_with(&[MOMENTS])?;
        let solver = if settings.solver == Solver::Auto { Solver::ClosedForm } else { settings.solver };
        let applied = Settings { pass: self.choice.recipe.pass.clone(), ..self.choice.applied_to(settings) };
        let goal = goal_for(solver, &applied, &self.choice.recipe.terms, Access::Moments)?;
        self.check_flags(settings)?;
        if goal.needs_folds && self.choice.recipe.pass.folds.is_none() {
            return Err(Error::options(
                "these moments have no folds to cross-validate; scan with --folds, or give --lambda evidence",
            ));
        }
        Ok(goal)
    }

    pub(super) fn solve_with(&self, settings: &Settings, workers: &Workers) -> Result<Fit> {
        let goal = self.goal(settings)?;
        let settings = &self.choice.applied_to(settings);
        let request = &Request::like(self, settings.reading.clone(), settings.max_levels);
        let solving = Solving { encoding: &request.encoding(), settings, workers, rows: None, request };
        let solved = Solved { reason: REASON.into(), ..solving.answer(&self.moments, &goal)? };
        workers.install(|| Fit::new(&solved, None, request, &Survey::default(), settings))
    }
}
