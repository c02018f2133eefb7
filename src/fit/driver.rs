//! The driver of a fit: it asks for a pass, solves, and asks again until the answer stands.
//!
//! | It reads the rows again | When |
//! | --- | --- |
//! | in float64, or in double-double | rounding would show in the solution |
//! | at a fit | a solver asks for the errors of leave-one-out |
//! | at each step of Newton's method | the loss is not the squared one, or there is an offset |
//! | to store them for another solver | the levels outgrow the closed form's budget |
//! | to store a target for each class | it has first counted the classes |
//! | to store the features of a curve on a grid | it has first placed the knots |

use super::classes::classes_of;
use super::design::check_rows;
use super::placing::placed_ahead;
use super::plan::{Plan, Planner};
use super::rows::{InputRows, Rows};
use super::run::Run;
use super::solving::Solving;
use super::{newton, stored};
use crate::model::Solved;
use crate::runtime::error::{ErrorKind, Result};
use crate::runtime::monitor::Event;
use crate::runtime::workers::Workers;
use crate::scan::{Request, Scan, Wanted};
use crate::settings::{Goal, Settings, Solver};
use crate::terms::{Encoding, Recipe, blame_classes};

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
    pub fn fit(&self, rows: &InputRows) -> Result<Driven> {
        let Self { request, settings, workers } = *self;
        let choice = &request.choice;
        if choice.recipe.is_iterated() {
            return Ok((newton::fit(request, settings, workers, rows)?, None));
        }
        let planner = &Planner::new(rows.facts(choice), &choice.recipe, settings, workers.budget);
        let plan = planner.plan()?;
        rows.dataset.check(&plan.encoding.request)?;
        if plan.solver != Solver::ClosedForm {
            return Ok((self.fit_stored(rows, planner, plan)?, None));
        }
        let can_start_again = plan.encoding.shape().categories > 0 && planner.can_start_again();
        let is_precise = settings.is_precise || (!rows.is_replayable() && keeps_more_digits(&plan.encoding));
        match self.fit_moments(rows, plan.encoding.recipe, planner.goal(Solver::ClosedForm)?, is_precise) {
            Ok((solved, scan)) => Ok((Solved { reason: plan.reason, ..solved }, scan)),
            Err(error) if error.kind() == ErrorKind::TooLarge && can_start_again => {
                let reason = "the levels' moments outgrew the budget";
                workers.monitor.tell(Event::Note(&format!("{reason}; starting again with another solver")));
                Ok((self.fit_stored(rows, planner, planner.stored(reason)?)?, None))
            }
            Err(error) => Err(error),
        }
    }

    /// Fits any rows by the closed form: it asks for their moments, solves, and does both again if rounding would show.
    pub fn fit_moments(
        &self,
        rows: &dyn Rows,
        mut recipe: Recipe,
        goal: &Goal,
        mut is_precise: bool,
    ) -> Result<Driven> {
        let Self { settings, workers, .. } = *self;
        loop {
            let request =
                &self.request.asking(&recipe, Wanted::Moments { is_precise, goal: Some(goal.clone().into()) });
            let scan = rows.run(request, workers)?.into_scan()?;
            let rows = rows.is_replayable().then_some(rows);
            let solving = Solving { encoding: &request.encoding(), settings, workers, rows, request };
            let solved = solving.answer(&scan.moments, goal)?;
            let is_single = recipe.pass.is_single;
            if !solved.solution.is_doubtful {
                return Ok((solved, if is_single { None } else { Some(scan) }));
            }
            let (float, next) = if is_single { ("float32", "float64") } else { ("float64", "double-double") };
            let note = format!("{float} rounding would show in this fit; reading again in {next}");
            workers.monitor.tell(Event::Note(&note));
            recipe.pass.is_single = false;
            is_precise = !is_single;
        }
    }

    /// Stored rows hold the ramps and hats of each curve, so the knots of any on a grid are placed first.
    fn fit_stored(&self, rows: &InputRows, planner: &Planner, plan: Plan) -> Result<Solved> {
        let Self { request, settings, workers } = *self;
        if !request.choice.recipe.terms.has_grids() {
            return self.store_and_fit(rows, planner, plan);
        }
        let recipe = &placed_ahead(request, rows, workers)?;
        let request = &request.asking(recipe, request.wanted.clone());
        let planner = &Planner::new(rows.facts(&request.choice), recipe, settings, workers.budget);
        Driver { request, ..*self }.store_and_fit(rows, planner, planner.stored(&plan.reason)?)
    }

    /// Stored rows hold a target for each class, so the classes are counted first, and the plan is made again for them.
    fn store_and_fit(&self, rows: &InputRows, planner: &Planner, plan: Plan) -> Result<Solved> {
        let Self { request, settings, workers } = *self;
        let run = Run { dataset: rows.dataset, settings, planner, workers, state: rows.state };
        let choice = &request.choice;
        if choice.recipe.pass.label.is_none() {
            return stored::run(&run, plan, &mut rows.watch());
        }
        let of_labels = Recipe { terms: Default::default(), pass: choice.recipe.pass.clone() };
        let counting = request.asking(&of_labels, Wanted::Moments { is_precise: false, goal: None });
        let labels = rows.run(&counting, workers)?.into_scan()?.moments;
        let encoding = &counting.encoding();
        check_rows(encoding, labels.tally())?;
        let classes = classes_of(encoding, labels.tally(), settings)?;

        let recipe = choice.recipe.with_classes(classes.names());
        let planner = Planner::new(rows.facts(choice), &recipe, settings, workers.budget);
        let run = Run { planner: &planner, ..run };
        let solved = planner.stored(&plan.reason).and_then(|plan| stored::run(&run, plan, &mut rows.watch()));
        let solved = solved.map_err(|error| blame_classes(&classes.target, classes.rows.len(), error))?;
        Ok(Solved { classes: Some(classes), ..solved })
    }
}
