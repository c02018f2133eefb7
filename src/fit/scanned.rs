//! The closed form's run in two halves: `scan` accumulates the rows, and a scan is solved elsewhere or later.

use std::borrow::Cow;
use std::time::Instant;

use super::accumulate::accumulate;
use super::closed_form::{keeps_more_digits, too_rounded};
use super::like;
use super::open::{Opened, open};
use super::plan::{Rows, encoding_for_moments, goal_for};
use super::run::Fit;
use super::solving::Solving;
use crate::model::{Survey, Watch};
use crate::moments::Precision;
use crate::pass::Pass;
use crate::runtime::error::{Error, Result};
use crate::runtime::words::counted;
use crate::runtime::workers::Workers;
use crate::scan::Scan;
use crate::settings::{Goal, Options, Settings, Solver};
use crate::source::Input;
use crate::terms::{Choice, Encoding, Storage};

/// Why moments are solved in closed form.
pub(super) const REASON: &str = "the input is moments";

fn check_room_to_store(moments: &Precision, workers: &Workers) -> Result<()> {
    let purpose = match moments.tally().groups.total() {
        0 => "storing these moments".into(),
        groups => format!("storing the moments of the {} that --by makes", counted(groups as u64, "group")),
    };
    workers.budget.reserve(moments.bytes() + moments.bytes_to_store(), &purpose).map(drop)
}

/// Accumulates the rows into moments, and stops there. They are kept in folds if the options name
/// folds or cross-validation. Given `.moments` files, it merges them.
pub fn scan(input: &Input, options: &Options) -> Result<Scan> {
    let settings = &Settings::for_scan(options)?;
    let workers = &options.resources.start_workers()?;
    let (dataset, choice, settings) = match open(input, input.list_for_training(options)?.files, settings, workers)? {
        Opened::Rows(dataset, choice, settings) => (dataset, *choice, settings),
        Opened::Moments(scan) => {
            scan.check_flags(settings)?;
            check_room_to_store(&scan.moments, workers)?;
            return Ok(*scan);
        }
    };
    let encoding = encoding_for_moments(&choice.recipe, &settings, settings.scans_in_folds);
    dataset.check(&encoding.request)?;
    let pass = Pass { dataset: &dataset, encoding: &encoding, workers, budget: workers.budget };
    let watch = &mut Watch::new(None, &settings);
    let (moments, sources) = if settings.is_precise || keeps_more_digits(&encoding) {
        accumulate(pass, None, None, watch).map(|total| (Precision::Precise(total.moments), total.digests))?
    } else {
        accumulate(pass, None, None, watch).map(|total| (Precision::Plain(total.moments), total.digests))?
    };
    check_room_to_store(&moments, workers)?;
    let choice = Choice { recipe: encoding.recipe, ..choice };
    Ok(Scan {
        choice,
        flags: settings.given_flags.clone(),
        sources,
        moments,
        conventions: dataset.meaning.conventions(),
    })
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
        let solver = if settings.solver == Solver::Auto { Solver::ClosedForm } else { settings.solver };
        let applied = Settings { pass: self.choice.recipe.pass.clone(), ..self.choice.applied_to(settings) };
        let goal = goal_for(solver, &applied, Rows::Moments)?;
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
        let encoding = Encoding::new(self.choice.recipe.clone(), Storage::Dense, settings.max_levels);
        let solving = Solving { encoding: &encoding, settings, workers, pass: None };
        let answer = match &self.moments {
            Precision::Plain(moments) => solving.answer(moments, &goal)?,
            Precision::Precise(moments) => solving.answer(moments, &goal)?,
        };
        if answer.solution.is_doubtful {
            return Err(too_rounded());
        }
        let solved = answer.solved(encoding, REASON.into(), self.is_precise());
        Fit::new(solved, &self.choice, &self.conventions, Vec::new(), &Survey::default(), settings)
    }
}
