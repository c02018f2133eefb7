//! Solves the moments of each group, as those of a separate fit are solved.

use rayon::prelude::*;

use super::plan::closed_form_memory;
use super::solving::Solving;
use crate::kernel::Real;
use crate::model::GroupSolution;
use crate::moments::Moments;
use crate::runtime::error::{Error, Result};
use crate::runtime::words::counted;
use crate::settings::Goal;
use crate::tally::{LevelId, Tally};
use crate::terms::{cell_parts, shown_group};

/// What a group's result takes, in its solution and in the model: for each target, and for each feature of that.
const BYTES_PER_TARGET: usize = 1200;
const BYTES_PER_COEFFICIENT: usize = 48;
/// A thread that waits for help with one group may start on others. Room is left for this many at once on each.
const AT_ONCE: usize = 4;

impl Solving<'_> {
    /// The fits of those groups of `whole` that have enough rows. `pooled` is the tally of the pooled fit.
    pub(super) fn solve_groups<R: Real>(
        &self,
        whole: &Moments<R>,
        pooled: &Tally,
        goal: &Goal,
    ) -> Result<Vec<GroupSolution>> {
        let groups = &whole.tally.groups;
        let mut chosen = groups.sorted(Tally::GROUPS);
        chosen.retain(|&group| groups.rows(group) >= self.settings.fewest_group_rows());
        let indicators =
            || chosen.iter().map(|group| whole.groups.get(group.code as usize).map_or(0, |own| own.tally.indicators()));
        let Some(most_indicators) = indicators().max() else { return Ok(Vec::new()) };

        let shape = self.encoding.shape();
        let results = indicators().map(|count| BYTES_PER_TARGET + BYTES_PER_COEFFICIENT * (shape.dense + count));
        let held = whole.bytes() + results.sum::<usize>() * shape.targets;
        let memory = closed_form_memory::<R>(self.encoding, most_indicators, Some(goal));
        self.workers.budget.reserve(held + memory, &format!("fitting {}", counted(chosen.len() as u64, "group")))?;
        let workers = &self.workers.less(held);
        let solving = Solving { workers, ..*self };

        let goal = &Goal { is_bare: true, ..goal.clone() };
        let solve = |group: &LevelId| {
            workers.monitor.check()?;
            let values = Vec::from_iter(cell_parts(groups.name(*group)).map(String::from));
            let solved = solving.solve_group(&whole.group(group.code as usize), pooled, goal);
            let in_group =
                |error: Error| Error::new(error.kind(), format!("in the group '{}', {error}", shown_group(&values)));
            let solved = solved.map_err(in_group)?;
            Ok(GroupSolution { values, ..solved })
        };
        let has_room = memory.saturating_mul(AT_ONCE * workers.threads()) <= workers.budget.free();
        let solved: Vec<Result<_>> = if has_room {
            workers.install(|| chosen.par_iter().map(solve).collect())
        } else {
            chosen.iter().map(solve).collect()
        };
        solved.into_iter().collect()
    }

    fn solve_group<R: Real>(&self, moments: &Moments<R>, pooled: &Tally, goal: &Goal) -> Result<GroupSolution> {
        let shape = self.encoding.shape();
        let classes = &self.encoding.recipe.pass.classes;
        let with_classes = (!classes.is_empty()).then(|| moments.with_classes(classes, shape));
        let moments = with_classes.as_ref().unwrap_or(moments);
        let mut solution = self.solve_checked(moments, goal)?;
        solution.targets.iter_mut().for_each(|fitted| fitted.pick.path = Vec::new());
        solution.eigenvalues = None;

        let levels = &moments.tally.levels;
        let number_of = |level: &LevelId| {
            let same =
                pooled.levels.find(level.category, levels.name(*level)).expect("its rows are among the pooled ones");
            shape.dense + pooled.levels.place(same)
        };
        let features = (0..shape.dense).chain(levels.in_order().iter().map(number_of)).collect();
        Ok(GroupSolution { values: Vec::new(), rows: moments.tally.rows, features, solution })
    }
}
