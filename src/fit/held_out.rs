//! The errors of a finished fit on rows that it did not see, from bounded samples of the rows.
//!
//! Leave-one-out needs only the posterior. For errors on later rows, the same terms are fitted again to the rows before each of
//! a few times, or *origins*, and scored on the rows up to the next. A backtest has made such fits already.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::driver::Driver;
use super::plan::{Access, goal_for};
use super::rows::Rows;
use crate::measure::{AnyMeasure, Measure, Origin, RowErrors, ScoredRow};
use crate::model::{GroupSolution, Linear, PeriodFits, Posteriors, Solved};
use crate::runtime::error::{ErrorKind, Result};
use crate::runtime::workers::Workers;
use crate::scan::{AtFit, Request, Wanted};
use crate::settings::{Goal, Method, Rule, Solver};
use crate::solve::Solution;
use crate::terms::{Encoding, Recipe, SampleSize, Storage};

/// The errors that are kept of one fit, of each of several, and of all together.
const ERRORS_OF_ONE_FIT: usize = 1 << 16;
const ERRORS_OF_A_GROUP: usize = 1 << 12;
const MOST_ERRORS: usize = 1 << 19;
/// Many targets, many features or a small budget lower those, but not below this.
const FEWEST_ERRORS_KEPT: usize = 1 << 12;
/// The most numbers that they take, and the most of the budget.
const MOST_NUMBERS: usize = 1 << 23;
const SHARE_OF_THE_BUDGET: usize = 32;
/// The rows of a fit to earlier rows, and the most rows that are sampled for the sake of a small group.
const ROWS_OF_AN_EARLIER_FIT: usize = 1 << 19;
const MOST_ROWS_FOR_GROUPS: usize = 1 << 22;
/// The products that the leverages of a sample may take, and the moments of an earlier fit. Each is a few seconds.
const PRODUCTS_OF_LEVERAGES: u64 = 30_000_000_000;
const PRODUCTS_OF_MOMENTS: u64 = 100_000_000_000;
/// The units that errors come from, at least and at most. A backtest has two for each period, and an earlier fit twice the least.
const FEWEST_UNITS: usize = 32;
const MOST_UNITS: usize = 256;
/// The share of the rows that is before each origin.
const ORIGINS: [f64; 3] = [0.4, 0.6, 0.8];
/// Rows that are more half-lives old than this have under 1% of the weight.
const HALF_LIVES: f64 = 8.0;
const ALL_TIMES: Range<f64> = f64::NEG_INFINITY..f64::INFINITY;
const PURPOSE: &str = "learning the intervals";

/// A fit that is to learn from its errors.
pub(super) struct Learner<'a> {
    /// Its number among the model's fits, its group's values, and its rows.
    pub number: usize,
    pub values: &'a [String],
    pub rows: u64,
    pub posteriors: Posteriors<'a>,
}

/// The result of a pass.
pub(super) struct Measured {
    measure: Arc<AnyMeasure>,
    numbers: Vec<f64>,
}

impl Measured {
    /// The memory that it holds, with its rows once they are read.
    pub fn bytes(&self) -> usize {
        self.measure.bytes() + 3 * size_of_val(&self.numbers[..])
    }

    /// Its origins, and its rows.
    pub fn read(&mut self) -> (&[Origin], Vec<ScoredRow<'_>>) {
        let AnyMeasure::RowErrors(measure) = &*self.measure else { unreachable!("it is made with this measure") };
        (&measure.origins, measure.rows(&mut self.numbers))
    }
}

pub(super) struct HeldOutRows<'a> {
    pub driver: &'a Driver<'a>,
    pub rows: &'a dyn Rows,
    pub solved: &'a Solved,
    /// In the order of their values.
    pub learners: &'a [Learner<'a>],
}

/// The times that have these [`ORIGINS`] of `times` before them, as far as those differ.
fn cuts_of(mut times: Vec<f64>) -> Vec<f64> {
    times.sort_by(f64::total_cmp);
    let cut = |share: &f64| times.get((share * times.len() as f64) as usize).copied();
    let mut cuts = Vec::from_iter(ORIGINS.iter().filter_map(cut).filter(|&cut| cut > times[0]));
    cuts.dedup();
    cuts
}

/// The rows that `products` pay for, if each takes `per_row`.
fn rows_within(products: u64, per_row: usize) -> usize {
    ((products / per_row.max(1) as u64) as usize).max(FEWEST_ERRORS_KEPT)
}

/// A recipe for the rows of these times, with no folds and no periods.
fn for_times(recipe: &Recipe, window: Range<f64>) -> Recipe {
    let mut recipe = recipe.clone();
    recipe.pass.folds = None;
    if let Some(clock) = &mut recipe.pass.clock {
        clock.window = window;
        clock.period = None;
    }
    recipe
}

impl HeldOutRows<'_> {
    /// The place among the learners of the fit with these values.
    pub fn learner_of(&self, values: &[String]) -> Option<usize> {
        self.learners.binary_search_by_key(&values, |learner| learner.values).ok()
    }

    /// The errors of the learners' rows, each left out in turn.
    pub fn leave_one_out(&self, workers: &Workers) -> Result<Measured> {
        let Solved { encoding, tally, solution, groups, .. } = self.solved;
        let bytes = self.learners.iter().map(|learner| learner.posteriors.leverages_bytes()).sum();
        workers.budget.reserve(bytes, PURPOSE)?;
        let mut is_known = vec![true; encoding.shape().first_indicator()];
        is_known.extend(tally.levels.in_order().iter().map(|&level| tally.levels.rows(level) > 1));
        let mut origin = Origin { is_known, ..self.origin(ALL_TIMES, self.solved, solution, groups, 0.0) };
        let leverages = |learner: &Learner| (learner.number as u32, learner.posteriors.leverages(encoding.shape()));
        origin.leverages = workers.install(|| self.learners.par_iter().map(leverages).collect());

        let most_rows = self.learners.iter().map(|learner| learner.posteriors.rows()).max().unwrap_or(0);
        let products = most_rows * (encoding.shape().dense + encoding.shape().categories);
        let recipe = &for_times(&encoding.recipe, self.recent_times());
        self.measure(vec![origin], recipe, self.most_errors(), rows_within(PRODUCTS_OF_LEVERAGES, products), workers)
    }

    /// For each origin, the errors of a fit to the rows before it on the rows up to the next. `times` are those of a sample of
    /// the recent rows. An origin is left out if the rows before it cannot be fitted.
    pub fn on_later_rows(&self, times: Vec<f64>, workers: &Workers) -> Result<Vec<Measured>> {
        let recent = self.recent_times();
        let cuts = cuts_of(times);
        let mut all = Vec::<Measured>::new();
        for (&cut, &next) in cuts.iter().zip(cuts.iter().skip(1).chain([&recent.end])) {
            let workers = &workers.less(all.iter().map(Measured::bytes).sum());
            let earlier = match self.fit_between(recent.start..cut, workers) {
                Err(error) if error.kind() == ErrorKind::Input => continue,
                earlier => earlier?,
            };
            let origin = self.origin(ALL_TIMES, &earlier, &earlier.solution, &earlier.groups, 0.0);
            let recipe = &for_times(&earlier.encoding.recipe, cut..next);
            drop(earlier);
            all.push(self.measure(vec![origin], recipe, self.most_errors() / cuts.len(), usize::MAX, workers)?);
        }
        Ok(all)
    }

    /// The errors of a backtest's fits on their periods, for the rows of every group.
    pub fn in_backtest(&self, periods: &[PeriodFits], workers: &Workers) -> Result<Measured> {
        let Solved { encoding, tally, .. } = self.solved;
        let other_rows = tally.rows - self.learners.iter().map(|learner| learner.rows).sum::<u64>();
        let mut budget = workers.budget;
        let mut origins = Vec::new();
        for PeriodFits { period, pooled, groups, .. } in periods {
            let rows = f64::from(*period)..f64::from(*period) + 1.0;
            let origin = self.origin(rows, self.solved, pooled, groups, other_rows.max(1) as f64);
            budget = budget.reserve(origin.linear.bytes(), PURPOSE)?;
            origins.push(origin);
        }
        self.measure(origins, &encoding.recipe, self.most_errors(), usize::MAX, workers)
    }

    /// The fits have the features of `like`. `others` is the crowding of the fits that are no learners.
    fn origin(
        &self,
        rows: Range<f64>,
        like: &Solved,
        solution: &Solution,
        groups: &[GroupSolution],
        others: f64,
    ) -> Origin {
        let linear = Linear::of_solution(&like.encoding.layout, &like.tally.levels, solution, groups);
        let crowding_of = |values| self.learner_of(values).map_or(others, |place| self.learners[place].rows as f64);
        let crowding = linear.fits().iter().map(|fit| crowding_of(&fit.values)).collect();
        let is_known = solution.means.iter().map(|&mean| mean != 0.0).collect();
        Origin { rows, linear, crowding, is_known, leverages: BTreeMap::new() }
    }

    /// The times of the rows that have weight enough to matter.
    fn recent_times(&self) -> Range<f64> {
        let Some(clock) = &self.solved.encoding.recipe.pass.clock else { return ALL_TIMES };
        let faded = self.solved.tally.newest.zip(clock.half_life).map(|(newest, half)| newest - HALF_LIVES * half);
        faded.map_or(clock.window.start, |faded| faded.max(clock.window.start))..clock.window.end
    }

    /// A request for a sample of `rows` rows, or of more if a small group needs them, but of no more than are `affordable`.
    fn sampling(&self, rows: usize, units: usize, affordable: usize) -> Request {
        let of = self.solved.tally.rows;
        let smallest = self.learners.iter().map(|learner| learner.rows).min().unwrap_or(of);
        let for_groups = (ERRORS_OF_A_GROUP as f64 * of as f64 / smallest as f64) as usize;
        let rows = rows.max(for_groups.min(MOST_ROWS_FOR_GROUPS)).min(affordable);
        let sample = SampleSize { rows: rows as u64, of, units, seed: self.driver.settings.seed, is_shared: false };
        Request { sample: Some(sample), ..self.driver.request.clone() }
    }

    /// Fits the same terms to a sample of the rows of these times. A curve of time gets the knots that it would have had then.
    fn fit_between(&self, window: Range<f64>, workers: &Workers) -> Result<Solved> {
        let settings = self.driver.settings;
        let recipe = for_times(&self.solved.encoding.recipe.opened(), window);
        let mut goal = goal_for(Solver::ClosedForm, settings, &recipe.terms, Access::Replayable)?;
        if goal.holds_parts_out() || goal.is_by(Method::Loo) {
            goal.rule = Rule::By(if goal.allows_zero() { Method::Gcv } else { Method::Evidence });
        }
        let goal = &Goal { posterior: false, is_bare: true, needs_folds: false, ..goal };
        let affordable = rows_within(PRODUCTS_OF_MOMENTS, self.solved.encoding.shape().dense.pow(2) / 2);
        let request = &self.sampling(ROWS_OF_AN_EARLIER_FIT, 2 * FEWEST_UNITS, affordable);
        let driver = Driver { request, settings, workers };
        Ok(driver.fit_moments(self.rows, recipe, goal, self.solved.is_precise)?.0)
    }

    /// The most errors that a pass keeps.
    fn most_errors(&self) -> usize {
        let wanted = (ERRORS_OF_A_GROUP * self.learners.len()).clamp(ERRORS_OF_ONE_FIT, MOST_ERRORS);
        let numbers = MOST_NUMBERS.min(self.driver.workers.budget.total() / SHARE_OF_THE_BUDGET / size_of::<f64>());
        let with_room = numbers / RowErrors::row_width(self.solved.encoding.shape().targets);
        wanted.min(with_room.max(FEWEST_ERRORS_KEPT)).min(self.solved.tally.rows as usize)
    }

    /// Makes a pass that keeps up to `most_errors` errors, from no more rows than are `affordable`.
    fn measure(
        &self,
        origins: Vec<Origin>,
        recipe: &Recipe,
        most_errors: usize,
        affordable: usize,
        workers: &Workers,
    ) -> Result<Measured> {
        let units = (2 * origins.len()).clamp(FEWEST_UNITS, MOST_UNITS);
        let encoding = &Encoding::new(recipe.clone(), Storage::Dense, usize::MAX);
        let measure = RowErrors::new(origins, most_errors, encoding, self.driver.settings.goal.counts_weights);
        // Learning from the numbers takes about twice as much again as they do.
        workers.budget.reserve(measure.bytes() + 3 * size_of::<f64>() * measure.count(), PURPOSE)?;
        let budget = workers.budget.reserve(measure.bytes(), PURPOSE)?;
        let measure = Arc::new(AnyMeasure::RowErrors(Box::new(measure)));
        let fit = AtFit { measure: measure.clone(), levels: Arc::default(), group: None };
        let request = self.sampling(most_errors, units, affordable).asking(recipe, Wanted::Measures(vec![fit]));
        let numbers = self.rows.run(&request, &workers.with_budget(budget))?.into_numbers()?.remove(0);
        Ok(Measured { measure, numbers })
    }
}
