//! The driver of a fit: it asks for a pass, solves, and asks again until the answer stands.
//!
//! | It reads the rows again | When |
//! | --- | --- |
//! | in float64, or in double-double | rounding would show in the solution |
//! | at a fit | a solver asks for the errors of leave-one-out |
//! | to store them for another solver | the levels outgrow the closed form's budget |
//! | to store a target for each class | it has first counted the classes |

use std::borrow::Cow;

use super::classes::classes_of;
use super::design::check_rows;
use super::plan::{InputFacts, Plan, Planner};
use super::rows::{Local, Rows};
use super::run::Run;
use super::solving::Solving;
use super::stored;
use crate::model::Solved;
use crate::moments::Precision;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::monitor::Event;
use crate::runtime::workers::Workers;
use crate::scan::{Request, Scan, Wanted};
use crate::settings::{Goal, Settings, Solver};
use crate::terms::{Encoding, Recipe, Storage, blame_classes};

/// The relative error of moments whose products were taken in float32. Each tile's is about this, and some of that averages out.
const SINGLE_ROUNDING: f64 = f32::EPSILON as f64 / 2.0;

/// Whether rows that cannot be read again are summed in double-double unasked. A cross is nearly a multiple of its other
/// factors if its number is far from 0, and crosses add up to their numbers, so float64 often cannot settle such a fit.
/// Past a hundred columns or so, those sums take many times as long as reading the rows.
pub fn keeps_more_digits(encoding: &Encoding) -> bool {
    const FEW_COLUMNS: usize = 128;
    let shape = encoding.shape();
    !encoding.layout.crossed.is_empty() && shape.head().saturating_add(shape.categories) <= FEW_COLUMNS
}

/// A finished solve, with the moments of the rows if this run has made them and they are exact.
pub type Driven = (Solved, Option<Scan>);

pub struct Driver<'a> {
    /// What has been learnt of the rows. Every request is made from it.
    pub request: &'a Request,
    pub settings: &'a Settings,
    pub workers: &'a Workers,
}

impl Driver<'_> {
    /// Plans a fit of rows that this process reads, and makes it. They are accumulated for the closed form, or stored for
    /// the other solvers.
    pub fn fit(&self, rows: &Local) -> Result<Driven> {
        let (mut solved, scan) = self.plan_and_fit(rows)?;
        solved.passes += rows.passes();
        Ok((solved, scan))
    }

    fn plan_and_fit(&self, rows: &Local) -> Result<Driven> {
        let Self { request, settings, workers } = *self;
        let choice = &request.choice;
        let planner = &Planner::new(InputFacts::of(rows.dataset, choice), &choice.recipe, settings, workers.budget);
        let plan = planner.plan()?;
        rows.dataset.check(&plan.encoding.request)?;
        if plan.solver != Solver::ClosedForm {
            return Ok((self.fit_stored(rows, planner, plan)?, None));
        }
        let can_start_again = plan.encoding.shape().categories > 0 && planner.can_start_again();
        let is_precise = settings.is_precise || (!rows.is_replayable() && keeps_more_digits(&plan.encoding));
        match self.fit_moments(rows, plan.encoding, planner.goal(Solver::ClosedForm)?, plan.reason, is_precise) {
            Err(error) if error.kind() == ErrorKind::TooLarge && can_start_again => {
                let reason = "the levels' moments outgrew the budget";
                workers.monitor.tell(Event::Note(&format!("{reason}; starting again with another solver")));
                Ok((self.fit_stored(rows, planner, planner.stored(reason)?)?, None))
            }
            driven => driven,
        }
    }

    /// Fits any rows by the closed form: it asks for their moments, solves, and does both again if rounding would show.
    pub fn fit_moments(
        &self,
        rows: &dyn Rows,
        mut encoding: Encoding,
        goal: &Goal,
        reason: String,
        mut is_precise: bool,
    ) -> Result<Driven> {
        let Self { request, settings, workers } = *self;
        loop {
            let wanted = Wanted::Moments { is_precise, goal: Some(goal.clone()) };
            let scan = rows.run(&request.asking(&encoding.recipe, wanted), workers)?.into_moments();
            let is_single = encoding.recipe.pass.is_single;
            let goal = &Goal { rounding: if is_single { SINGLE_ROUNDING } else { goal.rounding }, ..goal.clone() };
            let solving = Solving { encoding: &encoding, settings, workers, rows, request };
            let answer = match &scan.moments {
                Precision::Plain(moments) => solving.answer(moments, goal)?,
                Precision::Precise(moments) => solving.answer(moments, goal)?,
            };
            if !answer.solution.is_doubtful {
                let made = match scan {
                    Cow::Owned(scan) if !is_single => Some(scan),
                    _ => None,
                };
                return Ok((answer.solved(encoding, reason, is_precise), made));
            }
            let (lost, next, advice) = if is_single {
                ("float32 rounding would show in this fit", "float64", "drop --precision")
            } else {
                ("float64 rounding would show in this fit", "double-double", "use --precise")
            };
            if !rows.is_replayable() {
                return Err(Error::input(format!("{lost}, and its rows cannot be read again; {advice}")));
            }
            workers.monitor.tell(Event::Note(&format!("{lost}; reading again in {next}")));
            encoding.recipe.pass.is_single = false;
            is_precise = !is_single;
        }
    }

    /// Stored rows hold a target for each class, so the classes are counted first, and the plan is made again for them.
    fn fit_stored(&self, rows: &Local, planner: &Planner, plan: Plan) -> Result<Solved> {
        let Self { request, settings, workers } = *self;
        let run = Run { dataset: rows.dataset, settings, planner, workers, state: rows.state };
        let choice = &request.choice;
        if choice.recipe.pass.label.is_none() {
            return stored::run(&run, plan, &mut rows.watch());
        }
        let of_labels = Recipe { terms: Default::default(), pass: choice.recipe.pass.clone() };
        let tally = rows.run(&request.asking(&of_labels, Wanted::Counts), workers)?.into_counts();
        let of_labels = &Encoding::new(of_labels, Storage::Dense, usize::MAX);
        check_rows(of_labels, &tally)?;
        let classes = classes_of(of_labels, &tally, settings)?;

        let recipe = choice.recipe.with_classes(classes.names());
        let planner = Planner::new(InputFacts::of(rows.dataset, choice), &recipe, settings, workers.budget);
        let run = Run { planner: &planner, ..run };
        let solved = planner.stored(&plan.reason).and_then(|plan| stored::run(&run, plan, &mut rows.watch()));
        let solved = solved.map_err(|error| blame_classes(&classes.target, classes.rows.len(), error))?;
        Ok(Solved { classes: Some(classes), ..solved })
    }
}
