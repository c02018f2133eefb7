//! Newton's method by the closed form. Each step asks for the moments of the working model, and solves them.

use std::borrow::Cow;
use std::sync::Arc;

use super::fits::{Fits, GroupFit, problem};
use crate::fit::classes::classes_of;
use crate::fit::design::{check_rows, with_design};
use crate::fit::groups::{GroupPlan, pooled_features, purpose, values_of};
use crate::fit::rows::{InputRows, Rows};
use crate::fit::solving::Solving;
use crate::kernel::Real;
use crate::model::{ClassCounts, GroupSolution, Reweighting, Solved, Working};
use crate::moments::{Moments, Precision};
use crate::runtime::error::{ErrorKind, Result};
use crate::runtime::monitor::Event;
use crate::runtime::shelf::Shelf;
use crate::runtime::workers::Workers;
use crate::scan::{Request, Wanted};
use crate::settings::{Goal, L1, Method, Rule, Settings, Solver};
use crate::solve::Design;
use crate::solve::newton::{Closeness, Newton, Prior, Problem, Quadratic};
use crate::source::blob::changed;
use crate::tally::{LevelId, Levels, Losses, Tally};
use crate::terms::{Encoding, SampleSize};

/// A fit starts from that of one row in this many, if those are at least that many, and that many for each feature.
const ROWS_PER_SAMPLED: u64 = 16;
const FEWEST_SAMPLED: u64 = 15_000;
const SAMPLED_PER_FEATURE: u64 = 50;
/// About the fewest units that they come from, how near their own optimum they are taken in standard errors, and in how many steps.
const SAMPLED_UNITS: usize = 2;
const DISTANCE_IN_A_SAMPLE: f64 = 2.0;
const STEPS_IN_A_SAMPLE: usize = 30;
/// While it is solved, the pooled fit keeps up to one part in this many of the budget for itself. The rest is spilled.
const SHARE_KEPT_IN_A_SOLVE: usize = 256;

/// Calls a generic function with moments in whichever precision they have.
macro_rules! in_precision {
    ($precision:expr, |$moments:ident| $body:expr) => {
        match $precision {
            Precision::Plain($moments) => $body,
            Precision::Precise($moments) => $body,
        }
    };
}

pub struct Exact<'a, 'r> {
    /// Its recipe has the folds, and no classes.
    request: Request,
    settings: &'a Settings,
    /// The rows, with nothing watching them.
    pub rows: InputRows<'r>,
    workers: &'a Workers,
}

/// The steps of some fits, once their first pass has been made.
struct Stepping<'a, 'r> {
    /// Its recipe has the classes.
    request: Request,
    encoding: Encoding,
    settings: &'a Settings,
    rows: &'a InputRows<'r>,
    /// Their budget is what the tape leaves.
    workers: Workers,
    is_precise: bool,
}

impl<'a, 'r> Exact<'a, 'r> {
    pub fn new(request: Request, settings: &'a Settings, rows: InputRows<'r>, workers: &'a Workers) -> Self {
        Self { request, settings, rows, workers }
    }

    /// The watch of `watched` sees the files in the first pass.
    pub fn fit(&self, watched: &InputRows, goal: &Goal) -> Result<Solved> {
        let Self { request, settings, rows, workers } = self;
        let recipe = &request.choice.recipe;
        // A tape must have all that any later pass asks for.
        let with_clusters = recipe.with_clusters(if rows.tape.is_some() { &settings.clusters } else { &[] });
        let first = request.asking(
            &with_clusters,
            Wanted::Moments { is_precise: settings.is_precise, goal: Some(goal.clone().into()) },
        );
        let moments =
            watched.run_onto(rows.tape.clone(), &first, &workers.less(rows.tape_bytes()))?.into_scan()?.moments;
        rows.count_as(watched);
        let of_labels = &request.encoding();
        check_rows(of_labels, moments.tally())?;
        let classes = of_labels.layout.label.map(|_| classes_of(of_labels, moments.tally(), settings)).transpose()?;
        let recipe = recipe.with_classes(classes.iter().flat_map(ClassCounts::names).collect());

        let mut stepping = Stepping::new(request.asking(&recipe, first.wanted), settings, rows, workers);
        let (mut fits, plan) = in_precision!(&moments, |moments| stepping.begin(moments, goal))?;
        drop(moments);
        stepping.drop_separated_levels(&mut fits, &plan)?;
        stepping.start_from_sample(&mut fits)?;
        let mut moments = stepping.iterate(&mut fits, &plan, settings)?;
        if fits.groups.is_empty() {
            // The pass for standard errors can read more units at once without them.
            in_precision!(&mut moments, |moments| *moments = Moments::default());
        }
        let solved = in_precision!(&moments, |moments| stepping.finish(fits, &plan, moments))?;
        Ok(Solved { classes, ..solved })
    }
}

impl<'a, 'r> Stepping<'a, 'r> {
    fn new(request: Request, settings: &'a Settings, rows: &'a InputRows<'r>, workers: &Workers) -> Self {
        let workers = workers.less(rows.tape_bytes());
        Self { encoding: request.encoding(), request, settings, rows, workers, is_precise: settings.is_precise }
    }

    /// Calls `solve` with what solving takes at `working`, beside so many bytes that are `held`.
    fn solving<T>(
        &self,
        working: Option<Arc<Working>>,
        held: usize,
        solve: impl FnOnce(&Solving) -> Result<T>,
    ) -> Result<T> {
        let Self { encoding, settings, rows, .. } = self;
        let (request, workers) = (&Request { working, ..self.request.clone() }, &self.workers.less(held));
        solve(&Solving { encoding, settings, workers, rows: Some(*rows), request })
    }

    fn with_design<T>(&self, tally: &Tally, goal: &Goal, then: impl FnOnce(&Design) -> Result<T>) -> Result<T> {
        with_design(&self.encoding, tally, self.settings, goal, &[], then)
    }

    fn prior<R: Real>(&self, solving: &Solving, moments: &Moments<R>, goal: &Goal) -> Result<Prior> {
        let (loss, workers) = (self.encoding.recipe.pass.loss, solving.workers);
        self.with_design(&moments.tally, goal, |design| {
            Prior::of_moments(moments, design, goal, loss, workers, workers.budget)
        })
    }

    /// The moments of a group of `whole`, with its levels in the order that they have in `pooled`.
    fn group<R: Real>(solving: &Solving, whole: &Moments<R>, group: LevelId, pooled: &Tally) -> Result<Moments<R>> {
        let mut moments = solving.moments_of_group(whole, group).into_owned();
        moments.tally.levels.sort_like(&pooled.levels).ok_or_else(changed)?;
        Ok(moments)
    }

    /// The fits at their start, from the moments `of_pass` under the rows' own weights.
    fn begin<R: Real>(&self, of_pass: &Moments<R>, goal: &Goal) -> Result<(Fits, GroupPlan)> {
        let Self { encoding, settings, .. } = self;
        let (pass, shape) = (&encoding.recipe.pass, encoding.shape());
        let moments = match of_pass.has_labels(shape) {
            true => Cow::Owned(of_pass.with_classes(&pass.classes, shape)),
            false => Cow::Borrowed(of_pass),
        };
        let tally = &moments.tally;
        self.solving(None, of_pass.bytes() + tally.bytes(), |solving| {
            let budget = solving.workers.budget;
            let plan = solving.plan_groups(of_pass, goal);
            let features = (1 + plan.chosen.len()) * shape.dense + tally.levels.total() + plan.levels;
            let mut problem = problem(encoding, tally, features, settings, (Solver::ClosedForm, goal), budget)?;
            problem.keeps_sums = self.rows.state.is_some()
                && pass.by.is_empty()
                && problem.is_quadratic(shape.targets)
                && !goal.has_sandwich();
            let bytes = problem.bytes(features, shape.targets) + plan.chosen.len() * problem.bytes(0, shape.targets);
            let of_groups =
                if plan.chosen.is_empty() { "Newton's method".to_owned() } else { purpose(plan.chosen.len()) };
            budget.reserve(2 * bytes + plan.bytes(), &of_groups)?;
            let mut fits = Fits::new(problem, tally.clone(), self.prior(solving, &moments, goal)?, encoding)?;

            let of_groups = Arc::new(Problem { goal: goal.for_a_group(), ..Problem::clone(&fits.problem) });
            let begin = |solving: &Solving, place: usize| {
                let group = plan.chosen[place];
                let moments = Self::group(solving, of_pass, group, tally)?;
                let prior = self.prior(solving, &moments, &of_groups.goal)?;
                let features = pooled_features(shape, &moments.tally, tally);
                // A group that has only one outcome, or lacks a class, has no finite fit, and gets the pooled one.
                let is_finite = prior.constant_end(pass.loss).is_none() && prior.has_rows_left(&moments.tally);
                Ok(is_finite.then(|| GroupFit { group, features, newton: Newton::new(of_groups.clone(), prior) }))
            };
            fits.groups = solving.in_rounds(&plan, tally, goal, begin)?.into_iter().flatten().collect();
            let chosen = fits.groups.iter().map(|fit| fit.group).collect();
            Ok((fits, GroupPlan { chosen, ..plan }))
        })
    }

    /// Makes a pass at `working`.
    fn pass(&self, fits: &Fits, working: Arc<Working>) -> Result<Precision> {
        let wanted = Wanted::Moments { is_precise: self.is_precise, goal: Some(fits.problem.goal.clone().into()) };
        let request = Request { working: Some(working), wanted, ..self.request.clone() };
        let mut moments = self.rows.run(&request, &self.workers.less(fits.bytes()))?.into_scan()?.moments;
        in_precision!(&mut moments, |moments| {
            moments.losses.grow(1 + fits.groups.len());
            moments.tally.levels.sort_like(&fits.tally.levels).ok_or_else(changed)?
        });
        Ok(moments)
    }

    /// Dropping the rows of one level can leave another with all its targets at one end. Each look for those takes a pass.
    fn drop_separated_levels(&self, fits: &mut Fits, plan: &GroupPlan) -> Result<()> {
        while fits.all().any(|newton| newton.prior.needs_another_look) {
            let moments = self.pass(fits, fits.working(&self.encoding, Reweighting::Dropping))?;
            in_precision!(&moments, |moments| self.look_again(fits, plan, moments))?;
        }
        Ok(())
    }

    fn look_again<R: Real>(&self, fits: &mut Fits, plan: &GroupPlan, whole: &Moments<R>) -> Result<()> {
        let look = |newton: &Newton, moments: &Moments<R>| {
            self.with_design(&moments.tally, &newton.goal(), |design| {
                Ok(newton.without_separated_levels(moments, design))
            })
        };
        fits.pooled = look(&fits.pooled, whole)?;
        fits.groups = self.solving(None, fits.bytes() + whole.bytes(), |solving| {
            solving.in_rounds(plan, &fits.tally, &fits.problem.goal, |solving, place| {
                let fit = &fits.groups[place];
                let newton = look(&fit.newton, &Self::group(solving, whole, fit.group, &fits.tally)?)?;
                Ok(GroupFit { newton, ..fit.clone() })
            })
        })?;
        Ok(())
    }

    /// Moves the pooled fit to that of a sample, where that saves passes. The sample is read once, onto a tape. If it cannot be
    /// fitted, the usual start stays.
    fn start_from_sample(&self, fits: &mut Fits) -> Result<()> {
        let Self { encoding, settings, rows, .. } = self;
        let size = SampleSize {
            rows: fits.tally.rows / ROWS_PER_SAMPLED,
            of: fits.tally.rows,
            units: SAMPLED_UNITS,
            seed: settings.seed,
            is_shared: false,
        };
        let fewest = FEWEST_SAMPLED.max(SAMPLED_PER_FEATURE * fits.pooled.prior.means.len() as u64);
        let is_read_here = rows.tape.is_none() && rows.state.is_none() && rows.remote.is_none();
        let is_plain = is_read_here && encoding.recipe.pass.by.is_empty();
        if size.rows < fewest || !is_plain || fits.problem.loss.is_squared() {
            return Ok(());
        }
        let workers = &self.workers.less(fits.bytes());
        let sample = rows.again(Some(encoding.blank_tape(settings, workers.budget)?.into()));
        let mut goal = Goal { std_errors: None, is_bare: true, ..fits.problem.goal.clone() };
        if let Rule::Fixed(lambda) = &mut goal.rule {
            *lambda /= ROWS_PER_SAMPLED as f64;
        }
        if let Some(L1::Fixed(l1)) = &mut goal.l1 {
            *l1 /= ROWS_PER_SAMPLED as f64;
        }
        let fit_sample = || {
            let request = Request { sample: Some(size), ..self.request.clone() };
            let moments = sample.run(&request, &workers.less(sample.tape_bytes()))?.into_scan()?.moments;
            check_rows(encoding, moments.tally())?;
            let mut stepping = Stepping::new(request, settings, &sample, workers);
            let (mut of_sample, plan) = in_precision!(&moments, |moments| stepping.begin(moments, &goal))?;
            of_sample.pooled.end_at(Closeness::Distance(DISTANCE_IN_A_SAMPLE));
            stepping.iterate(
                &mut of_sample,
                &plan,
                &Settings { max_passes: STEPS_IN_A_SAMPLE, ..(*settings).clone() },
            )?;
            Ok(of_sample)
        };
        match fit_sample() {
            Ok(of_sample) if of_sample.pooled.is_done => {
                let features = pooled_features(encoding.shape(), &of_sample.tally, &fits.tally);
                fits.pooled.start_from(&of_sample.pooled, &features);
                Ok(())
            }
            Err::<_, crate::runtime::error::Error>(error)
                if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Io) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Takes steps until every fit has ended, and gives the moments of the last pass.
    fn iterate(&mut self, fits: &mut Fits, plan: &GroupPlan, limits: &Settings) -> Result<Precision> {
        fits.goes_on(&self.encoding, limits)?;
        loop {
            let working = fits.working(&self.encoding, Reweighting::Working);
            let moments = self.pass(fits, working.clone())?;
            let is_doubtful = in_precision!(&moments, |moments| self.step(fits, plan, working, moments))?;
            if is_doubtful {
                self.workers
                    .monitor
                    .tell(Event::Note("float64 rounding would show in this fit; going on in double-double"));
                self.is_precise = true;
            }
            if !fits.goes_on(&self.encoding, limits)? {
                return Ok(moments);
            }
        }
    }

    /// Advances each fit, and returns whether rounding has kept any from that.
    fn step<R: Real>(
        &self,
        fits: &mut Fits,
        plan: &GroupPlan,
        working: Arc<Working>,
        whole: &Moments<R>,
    ) -> Result<bool> {
        let losses = &whole.losses;
        let (held, Fits { pooled, groups, tally, problem, .. }) = (fits.bytes(), &mut *fits);
        // Only leave-one-out reads the rows again. Otherwise the moments' own levels serve during the solve.
        let working = Some(working).filter(|_| problem.goal.is_by(Method::Loo));
        let beside = if working.is_none() && groups.is_empty() { 0 } else { held };
        tally.levels = Levels::default();
        let shelf = &Shelf::new(self.workers.budget.free() / SHARE_KEPT_IN_A_SOLVE, self.settings.temp_dir.as_deref())?;
        let mut is_doubtful =
            self.solving(working.clone(), beside, |solving| advance(solving, pooled, whole, losses, 0, shelf))?;
        tally.levels.clone_from(&whole.tally.levels);
        let advanced = self.solving(working, 2 * held + whole.bytes(), |solving| {
            solving.in_rounds(plan, tally, &problem.goal, |solving, place| {
                if groups[place].newton.is_done {
                    return Ok(None);
                }
                let (mut newton, moments) =
                    (groups[place].newton.clone(), Self::group(solving, whole, groups[place].group, tally)?);
                let is_doubtful =
                    advance(solving, &mut newton, &moments, losses, 1 + place, &Shelf::new(usize::MAX, None)?)?;
                Ok(Some((Arc::new(newton), is_doubtful)))
            })
        })?;
        for (fit, advanced) in groups.iter_mut().zip(advanced) {
            if let Some((newton, of_group)) = advanced {
                fit.newton = Arc::unwrap_or_clone(newton);
                is_doubtful |= of_group;
            }
        }
        fits.losses.clone_from(losses);
        fits.steps += 1;
        Ok(is_doubtful)
    }

    /// The solutions with their standard errors. `whole` are the moments of the last pass.
    fn finish<R: Real>(&self, fits: Fits, plan: &GroupPlan, whole: &Moments<R>) -> Result<Solved> {
        let goal = &fits.problem.goal;
        let scores = goal.has_sandwich().then(|| fits.working(&self.encoding, Reweighting::Scores));
        let mut solution = fits.finish();
        let groups = self.solving(scores, fits.bytes() + whole.bytes(), |solving| {
            solving.add_std_errors(&mut solution, &fits.tally, goal, solving.workers.budget)?;
            solving.in_rounds(plan, &fits.tally, goal, |solving, place| {
                let GroupFit { group, features, newton } = &fits.groups[place];
                let tally = Self::group(solving, whole, *group, &fits.tally)?.tally;
                let mut solution = newton.finish(fits.losses.rows_dropped[1 + place], &tally.levels);
                solving.add_std_errors(&mut solution, &tally, &goal.for_a_group(), solving.workers.budget)?;
                newton.complete(&mut solution);
                Ok(GroupSolution::new(values_of(&fits.tally, *group), tally.rows, features.clone(), &solution))
            })
        })?;
        fits.pooled.complete(&mut solution);
        Ok(Solved {
            encoding: self.request.encoding(),
            mean_squares: fits.pooled.prior.frozen.mean_squares.clone(),
            tally: fits.tally,
            solution,
            solver: Solver::ClosedForm,
            reason: String::new(),
            passes: 0,
            is_precise: R::PRECISE,
            backtest: Vec::new(),
            period_fits: Vec::new(),
            classes: None,
            groups,
        })
    }
}

/// Advances the fit with this `number` by the `moments` of its working model. Returns whether rounding would show in their
/// solution, and it has stayed where it is.
fn advance<R: Real>(
    solving: &Solving,
    newton: &mut Newton,
    moments: &Moments<R>,
    losses: &Losses,
    number: usize,
    shelf: &Shelf,
) -> Result<bool> {
    if newton.is_done || !newton.accepts(losses, number) {
        return Ok(false);
    }
    let goal = &Goal { is_step: newton.is_far_from_its_end(), ..newton.goal() };
    let solve = |newton: &mut Newton, goal: &Goal| {
        let beside = |held: usize| Solving { workers: &solving.workers.less(held), ..*solving }.solve(moments, goal);
        newton.making_room(shelf, beside)
    };
    let solution = solve(newton, goal)?;
    if solution.is_doubtful {
        return Ok(true);
    }
    let Solving { encoding, workers, .. } = *solving;
    let decay = moments.tally.newest.zip(encoding.recipe.pass.half_life());
    workers.budget.reserve(moments.bytes() + Quadratic::bytes(moments, decay), "imputing and pooling the moments")?;
    let (frozen, cells) = (newton.prior.frozen.clone(), encoding.layout.partial_cells(&moments.tally));
    let quadratic = workers.install(|| Quadratic::new(moments, Some(&frozen.fills), decay, &cells));
    newton.advance(solution, &|theta, target| Ok(quadratic.gradient(theta, target)))?;
    if newton.is_done && goal.is_step {
        drop(quadratic);
        let solution = solve(newton, &Goal { is_step: false, ..goal.clone() })?;
        newton.end_with(solution);
    }
    Ok(false)
}
