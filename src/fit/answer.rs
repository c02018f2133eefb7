//! All that is solved from the moments of a run: the fit of each target or class, the backtest, and the groups' fits.

use super::classes::classes_of;
use super::design::check_rows;
use super::groups;
use super::plan::closed_form_memory;
use super::solving::Solving;
use crate::kernel::Real;
use crate::model::{BacktestPeriod, ClassCounts, GroupSolution, Model, Solved};
use crate::moments::Moments;
use crate::runtime::error::Result;
use crate::runtime::words::counted;
use crate::settings::{Goal, Method, Solver};
use crate::solve::Solution;
use crate::tally::Tally;
use crate::terms::{Encoding, Storage};

pub struct Answer {
    /// If it is doubtful, the parts below may be lacking.
    pub solution: Solution,
    backtest: Vec<BacktestPeriod>,
    groups: Vec<GroupSolution>,
    tally: Tally,
    mean_squares: Vec<f64>,
    /// The classes, and the encoding that has a target for each.
    classes: Option<(ClassCounts, Encoding)>,
}

impl Answer {
    /// `encoding` is that of the pass.
    pub fn solved(self, encoding: Encoding, reason: String, is_precise: bool) -> Solved {
        let Self { solution, backtest, groups, tally, mean_squares, classes } = self;
        let (classes, with_classes) = classes.unzip();
        Solved {
            encoding: with_classes.unwrap_or(encoding),
            tally,
            solution,
            solver: Solver::ClosedForm,
            reason,
            passes: 0,
            is_precise,
            mean_squares,
            backtest,
            classes,
            groups,
        }
    }
}

impl Solving<'_> {
    pub fn answer<R: Real>(&self, moments: &Moments<R>, goal: &Goal) -> Result<Answer> {
        if self.encoding.layout.label.is_none() {
            return self.answer_for_targets(moments, moments, goal);
        }
        check_rows(self.encoding, &moments.tally)?;
        let classes = classes_of(self.encoding, &moments.tally, self.settings)?;
        let names = classes.names();
        let encoding = Encoding::new(self.encoding.recipe.with_classes(names.clone()), Storage::Dense, usize::MAX);

        let workers = &self.workers.less(moments.bytes());
        let memory = closed_form_memory::<R>(&encoding, moments.tally.indicators() - names.len(), Some(goal));
        let purpose = format!("fitting {}", counted(names.len() as u64, "class"));
        workers.budget.reserve(memory, &purpose).map_err(|error| error.in_column(&classes.target))?;
        let solving = Solving { encoding: &encoding, workers, ..*self };
        let answer = solving.answer_for_targets(&moments.with_classes(&names, encoding.shape()), moments, goal)?;
        Ok(Answer { classes: Some((classes, encoding)), ..answer })
    }

    /// The most memory that solving these moments takes beside them. Its stages each ask for less, as they learn more.
    fn most_bytes<R: Real>(&self, moments: &Moments<R>, goal: &Goal) -> usize {
        /// The sums are pooled, split for validation and kept by the backtest, and each time their pairs are sorted too.
        const COPIES_IF_WHOLE: usize = 3;
        const COPIES_IF_IN_PARTS: usize = 6;
        let copies = if moments.parts.len() > 1 { COPIES_IF_IN_PARTS } else { COPIES_IF_WHOLE };
        let solver = closed_form_memory::<R>(self.encoding, moments.tally.indicators(), Some(goal));
        solver.saturating_add(copies * moments.pooled_bytes())
    }

    /// `moments` have a target for each class, if there are classes. The groups are those `of_pass`.
    fn answer_for_targets<R: Real>(&self, moments: &Moments<R>, of_pass: &Moments<R>, goal: &Goal) -> Result<Answer> {
        let held = moments.bytes();
        let plan = self.plan_groups(of_pass, goal);
        let to_make = Model::bytes_to_make(self.encoding, &moments.tally);
        let budget = self.workers.budget.expecting(held + plan.bytes() + to_make.max(self.most_bytes(moments, goal)));
        if of_pass.tally.groups.total() > 0 {
            budget.reserve(held + plan.bytes() + to_make, &groups::purpose(of_pass.tally.groups.total()))?;
        }
        let solving = Solving { workers: &self.workers.with_budget(budget), ..*self };
        let beside_moments = Solving { workers: &solving.workers.less(held), ..*self };

        let mut solution = solving.solve(moments, goal)?;
        let (mut backtest, mut solved) = (Vec::new(), Vec::new());
        if !solution.is_doubtful {
            backtest = beside_moments.backtest(moments, of_pass, goal, &solution)?;
            solved = beside_moments.solve_groups(&plan, of_pass, &moments.tally, goal)?;
            solution.is_doubtful = solved.iter().any(|group| group.is_doubtful);
        }
        // Only leave-one-out is sure to have the rows at hand. Any other fit must be the same from stored moments.
        if goal.is_by(Method::Loo) && !R::PRECISE && !solution.is_doubtful {
            let left = Solving { workers: &beside_moments.workers.less(plan.bytes()), ..*self };
            left.restore_rss(&mut solution, &moments.tally)?;
        }
        let tally = moments.tally.clone();
        let mean_squares = moments.mean_squares(&self.encoding.layout.partial_cells(&tally));
        Ok(Answer { solution, backtest, groups: solved, tally, mean_squares, classes: None })
    }
}
