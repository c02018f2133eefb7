//! Sends moments to the solver that suits them.

use super::design::Design;
use super::leave_out::LeftOutPass;
use super::solution::Solution;
use super::system::Job;
use super::{closed, elimination};
use crate::kernel::Real;
use crate::moments::Moments;
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::runtime::workers::Workers;
use crate::settings::Goal;

/// Solves moments, by one spectrum or by elimination. `budget` is what they leave, and `pass` reads their rows again for
/// leave-one-out. The same moments, budget and answers from `pass` always lead to the same questions.
pub fn solve_moments<R: Real>(
    moments: &Moments<R>,
    design: &Design,
    goal: &Goal,
    workers: &Workers,
    budget: Budget,
    pass: LeftOutPass,
) -> Result<Solution> {
    let job = Job { moments, design, goal, workers };
    let solve = if elimination::is_needed(job, budget)? { elimination::solve } else { closed::solve };
    solve(job, budget, pass)
}
