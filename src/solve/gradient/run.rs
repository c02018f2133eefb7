//! The descents that are made for one target, with their limits and their checkpoints.

use super::descent::{Descent, Outcome};
use super::problem::Problem;
use crate::runtime::budget::release_free_memory;
use crate::runtime::error::Result;
use crate::runtime::monitor::Event;
use crate::solve::store::{Statistics, Store};

/// The search needs each fit only roughly. The bound is loose at a small lambda, so a fit also ends once it has stalled:
/// when the last third of its passes, and at least this many, have gained less than that share of the objective.
const SEARCH_TOLERANCE: f64 = 1e-3;
const STALLED_PASSES: usize = 4;
const STALLED_GAIN: f64 = 1e-4;

fn has_stalled(objectives: &[f64]) -> bool {
    let Some((last, earlier)) = objectives.split_last() else { return false };
    let before = earlier.len().checked_sub(STALLED_PASSES.max(objectives.len() / 3));
    before.is_some_and(|before| earlier[before] - last <= STALLED_GAIN * last)
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub tolerance: f64,
    pub max_passes: usize,
    pub seed: u64,
}

/// How far the fit of one target has come.
#[derive(Debug, Clone, Default)]
pub struct Checkpoint {
    /// Each lambda that the search has scored on these very rows, with its score.
    pub scores: Vec<(f64, f64)>,
    /// Whether the coefficients are those of the search, or of the fit on all rows.
    pub is_searching: bool,
    /// By feature.
    pub coefficients: Vec<f64>,
}

/// Keeps progress from one run to the next.
pub trait Journal: Sync {
    fn recall(&self, target: usize) -> Option<Checkpoint>;
    /// Records progress. It may skip any but the last.
    fn keep(&self, target: usize, is_last: bool, progress: &dyn Fn() -> Checkpoint) -> Result<()>;
}

/// What a descent is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// To score a lambda, on the rows that are not held out.
    Search,
    /// To fit all rows at the chosen lambda.
    Final,
}

pub struct Run<'a> {
    pub store: &'a Store,
    pub limits: Limits,
    pub journal: Option<&'a dyn Journal>,
    pub target: usize,
    /// Each lambda that has been tried, with its mean squared error on the held-out rows.
    pub finished: Vec<(f64, f64)>,
    /// The trials that ran out of passes. They are not kept in the journal, so the next run goes on with them.
    pub unfinished: Vec<(f64, f64)>,
    pub passes: usize,
}

impl Run<'_> {
    /// Whether the search's fit at `lambda` ran out of passes.
    pub fn is_cut_short_at(&self, lambda: f64) -> bool {
        self.unfinished.iter().any(|&(tried, _)| tried == lambda)
    }

    /// Descends from `theta`, on the rows of `statistics`, until the bound is met or the passes run out. It also ends if
    /// `gives_up` says so, which is told the passes so far and the coefficients.
    pub fn descend(
        &mut self,
        statistics: &Statistics,
        lambda: f64,
        theta: &mut Vec<f64>,
        stage: Stage,
        mut gives_up: impl FnMut(usize, &[f64]) -> Result<bool>,
    ) -> Result<Outcome> {
        let tolerance = if stage == Stage::Search { SEARCH_TOLERANCE } else { self.limits.tolerance };
        let problem = Problem { store: self.store, statistics, target: self.target, lambda };
        let mut descent = Descent::new(problem, std::mem::take(theta), self.limits.seed)?;
        let mut objectives = Vec::new();
        loop {
            let result = descent.pass(tolerance, self.limits.max_passes);
            release_free_memory();
            let is_out_of_passes = descent.passes >= self.limits.max_passes;
            // Progress is kept even if the pass failed or was cancelled.
            let ends_run = match &result {
                Ok(outcome) => (outcome.is_done || is_out_of_passes) && stage == Stage::Final,
                Err(_) => true,
            };
            if let Some(journal) = self.journal {
                journal.keep(self.target, ends_run, &|| Checkpoint {
                    scores: self.finished.clone(),
                    is_searching: stage == Stage::Search,
                    coefficients: self.store.space.by_feature(&descent.theta),
                })?;
            }
            let mut outcome = result?;
            let Outcome { objective, gap, .. } = outcome;
            self.store.monitor.tell(Event::Descent { pass: descent.passes, lambda, objective, gap });
            objectives.push(objective);
            outcome.is_done |= stage == Stage::Search && has_stalled(&objectives);
            outcome.is_done = outcome.is_done || gives_up(descent.passes, &descent.theta)?;
            if outcome.is_done || is_out_of_passes {
                *theta = descent.theta;
                self.passes += descent.passes;
                return Ok(outcome);
            }
        }
    }
}
