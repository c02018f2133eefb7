//! Solves the moments of each group, as those of a separate fit are solved.

use std::borrow::Cow;

use super::plan::closed_form_memory;
use super::rounds::Rounds;
use super::solving::Solving;
use crate::kernel::Real;
use crate::model::GroupSolution;
use crate::moments::Moments;
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::runtime::words::counted;
use crate::runtime::workers::{Collector, Halt, Job, Need};
use crate::settings::Goal;
use crate::tally::{LevelId, Tally};
use crate::terms::{cell_parts, shown_group};

/// The groups are cut into about this many jobs for each thread, of at most that many groups.
const JOBS_PER_THREAD: usize = 16;
const MOST_IN_A_JOB: usize = 512;

/// The groups that have enough rows to be fitted, and the memory that fitting them takes.
pub(super) struct GroupPlan {
    chosen: Vec<LevelId>,
    /// What all their results hold, and what solving the largest takes.
    results: usize,
    solving: usize,
}

impl GroupPlan {
    /// The memory that it needs beside the moments.
    pub fn bytes(&self) -> usize {
        self.results.saturating_add(self.solving)
    }
}

/// What a refusal says that the memory was needed for.
pub(super) fn purpose(groups: usize) -> String {
    format!("fitting the {} that --by makes", counted(groups as u64, "group"))
}

/// Gathers the groups' solutions.
struct Solutions<'a> {
    plan: &'a GroupPlan,
    /// What the moments and all the results leave.
    budget: Budget,
    /// A group that waits for a pass has none.
    solved: Vec<Option<GroupSolution>>,
}

impl<J> Collector<J, Vec<Option<GroupSolution>>> for Solutions<'_> {
    fn admit(&self, _: &Job<J, Vec<Option<GroupSolution>>>) -> Result<(Budget, Need)> {
        Ok((self.budget, Need { running: self.plan.solving, ..Need::default() }))
    }

    fn merge(&mut self, solved: Vec<Option<GroupSolution>>) -> Result<()> {
        self.solved.extend(solved);
        Ok(())
    }

    fn can_repeat_jobs(&self) -> bool {
        true
    }

    fn purpose(&self) -> String {
        purpose(self.plan.chosen.len())
    }
}

impl Solving<'_> {
    pub(super) fn plan_groups<R: Real>(&self, whole: &Moments<R>, goal: &Goal) -> GroupPlan {
        let groups = &whole.tally.groups;
        let mut chosen = groups.sorted(Tally::GROUPS);
        chosen.retain(|&group| groups.rows(group) >= self.settings.fewest_group_rows());
        let shape = self.encoding.shape();
        let (mut results, mut most_indicators, mut most_bytes) = (0, 0, 0);
        let no_levels = Default::default();
        for group in &chosen {
            let own = whole.groups.get(group.code as usize);
            let indicators = own.map_or(0, |own| own.tally.indicators());
            results += GroupSolution::bytes(shape.dense + indicators, shape.targets);
            let (levels, bytes) = own.map_or((&no_levels, 0), |own| (&own.tally.levels, own.bytes()));
            results += GroupSolution::posterior_bytes(shape, levels, bytes, goal);
            most_indicators = most_indicators.max(indicators);
            most_bytes = most_bytes.max(own.map_or(0, Moments::bytes));
        }
        // The solver makes about two copies of a group's pairs of levels.
        let solving = closed_form_memory::<R>(self.encoding, most_indicators, Some(goal)) + 2 * most_bytes;
        GroupPlan { solving: if chosen.is_empty() { 0 } else { solving }, chosen, results }
    }

    /// The fits of the planned groups of `whole`. `pooled` is the tally of the pooled fit. The budget is what `whole` leaves.
    pub(super) fn solve_groups<R: Real>(
        &self,
        plan: &GroupPlan,
        whole: &Moments<R>,
        pooled: &Tally,
        goal: &Goal,
    ) -> Result<Vec<GroupSolution>> {
        if plan.chosen.is_empty() {
            return Ok(Vec::new());
        }
        let reading = &Solving { workers: &self.workers.less(plan.results), ..*self };
        let (mut rounds, budget) = Rounds::new(plan.chosen.len(), goal, reading.workers.budget, plan.solving);
        let solving = Solving { workers: &self.workers.with_budget(budget), ..*self };
        loop {
            let solved = solving.solve_round(plan, whole, pooled, goal, &rounds)?;
            if !rounds.answer(reading)? {
                return Ok(solved.into_iter().flatten().collect());
            }
        }
    }

    fn solve_round<R: Real>(
        &self,
        plan: &GroupPlan,
        whole: &Moments<R>,
        pooled: &Tally,
        goal: &Goal,
        rounds: &Rounds,
    ) -> Result<Vec<Option<GroupSolution>>> {
        let workers = self.workers;
        let goal = &Goal { is_bare: true, ..goal.clone() };
        let solve = |groups: &[LevelId], _, halt: &Halt| {
            let mut solved = Vec::with_capacity(groups.len());
            for &group in groups {
                halt.check()?;
                let values = Vec::from_iter(cell_parts(whole.tally.groups.name(group)).map(String::from));
                let in_group = |error: Error| {
                    Error::new(error.kind(), format!("in the group '{}', {error}", shown_group(&values)))
                };
                let moments = whole.group(group.code as usize);
                let solve = |solving: &Solving| solving.solve_group(&values, &moments, pooled, goal).map_err(in_group);
                solved.push(rounds.attempt(self, whole.tally.groups.name(group), solve)?);
            }
            Ok(solved)
        };
        let count = plan.chosen.len();
        let in_a_job = count.div_ceil(JOBS_PER_THREAD * workers.threads()).min(MOST_IN_A_JOB);
        let jobs_left =
            |so_far: &Solutions| plan.chosen[so_far.solved.len()..].chunks(in_a_job).map(|groups| Ok(Job::Run(groups)));
        let mut solutions = Solutions { plan, budget: workers.budget, solved: Vec::with_capacity(count) };
        workers.run(jobs_left, solve, &mut solutions)?;
        workers.budget.release_free_memory();
        Ok(solutions.solved)
    }

    fn solve_group<R: Real>(
        &self,
        values: &[String],
        moments: &Moments<R>,
        pooled: &Tally,
        goal: &Goal,
    ) -> Result<GroupSolution> {
        let shape = self.encoding.shape();
        let classes = &self.encoding.recipe.pass.classes;
        let with_classes = (!classes.is_empty()).then(|| moments.with_classes(classes, shape));
        let mut moments = with_classes.map_or(Cow::Borrowed(moments), Cow::Owned);
        // A group may have a cell only in rows that lack its number.
        for (category, cell) in self.encoding.layout.cells_only_in_part(&moments.tally) {
            moments.to_mut().tally.levels.intern(category, &cell);
        }
        let solution = self.solve_checked(&moments, goal)?;

        let levels = &moments.tally.levels;
        let number_of = |level: &LevelId| {
            let same =
                pooled.levels.find(level.category, levels.name(*level)).expect("its rows are among the pooled ones");
            shape.dense + pooled.levels.place(same)
        };
        let features = (0..shape.dense).chain(levels.in_order().iter().map(number_of)).collect();
        let mut solved = GroupSolution::new(values.to_vec(), moments.tally.rows, features, &solution);
        if goal.posterior {
            solved.keep_posteriors(solution, moments.mean_squares(&self.encoding.layout.partial_cells(&moments.tally)));
        }
        Ok(solved)
    }
}
