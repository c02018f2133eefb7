//! Parallel mini-batch gradient descent that proves its answer, and the holdout search for lambda.

mod descent;
mod preconditioner;
mod vectors;

use self::descent::{Descent, Outcome, Problem};
use super::store::products::gather;
use super::store::{Statistics, Store};
use super::{Design, Fitted, Goal, PathPoint, Pick, Rule, Solution};
use crate::kernel::Real;
use crate::runtime::error::{Error, Result};
use crate::runtime::monitor::Event;
use crate::settings::Method;

/// The search needs each fit only roughly.
const SEARCH_TOLERANCE: f64 = 1e-3;
/// A smaller lambda must gain this share of the target's variance to count as better.
const WORTHWHILE: f64 = 1e-4;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub tolerance: f64,
    pub max_passes: usize,
    pub seed: u64,
}

/// How far the fit of one target has come.
#[derive(Debug, Clone, Default)]
pub struct Checkpoint {
    /// The lambdas that the search has scored on these very rows.
    pub scores: Vec<(f64, f64)>,
    /// Whether the coefficients are those of the search, or of the fit on all rows.
    pub is_searching: bool,
    /// By feature.
    pub coefficients: Vec<f64>,
}

/// Keeps progress from one run to the next.
pub trait Journal: Sync {
    fn recall(&self, target: usize) -> Option<Checkpoint>;
    /// May pass over progress that is not the last.
    fn keep(&self, target: usize, is_last: bool, progress: &dyn Fn() -> Checkpoint) -> Result<()>;
}

/// The memory that solving takes beside the stored rows.
pub fn memory(features: usize, dense: usize, targets: usize) -> usize {
    let low_rank = if preconditioner::is_worthwhile(dense, features) { 4 * preconditioner::RANK } else { 0 };
    features.saturating_add(1 << 12).saturating_mul(8 * (29 + low_rank + targets))
}

struct Run<'a> {
    store: &'a Store,
    limits: Limits,
    journal: Option<&'a dyn Journal>,
    target: usize,
    scores: Vec<(f64, f64)>,
    /// The scores of fits that ran out of passes. They are not kept, so the next run goes on with them.
    unfinished: Vec<(f64, f64)>,
    passes: usize,
}

impl Run<'_> {
    /// Descends from `theta` until the bound is met or the passes run out.
    fn descend(&mut self, problem: Problem, theta: &mut Vec<f64>, is_searching: bool) -> Result<Outcome> {
        let Limits { tolerance, max_passes, seed } = self.limits;
        let tolerance = if is_searching { SEARCH_TOLERANCE } else { tolerance };
        let (lambda, space) = (problem.lambda, self.store.space);
        let mut descent = Descent::new(problem, std::mem::take(theta), seed)?;
        let outcome = loop {
            let outcome = descent.pass(tolerance, max_passes);
            crate::runtime::budget::release_free_memory();
            let is_last = outcome.as_ref().map_or(true, |outcome| outcome.is_last && !is_searching);
            let progress = || Checkpoint {
                scores: self.scores.clone(),
                is_searching,
                coefficients: space.by_feature(&descent.theta),
            };
            self.journal.iter().try_for_each(|journal| journal.keep(self.target, is_last, &progress))?;
            let outcome @ Outcome { objective, gap, .. } = outcome?;
            self.store.monitor.tell(Event::Descent { pass: descent.passes, lambda, objective, gap });
            if outcome.is_last {
                break outcome;
            }
        };
        (*theta, self.passes) = (descent.theta, self.passes + descent.passes);
        Ok(outcome)
    }

    /// The squared error on the held-out rows of a fit to the others.
    fn score(&self, training: &Statistics, theta: &[f64]) -> Result<f64> {
        let shift = training.target_offsets[self.target] - f64::dot(&training.offsets, theta);
        let (mut error, mut weight) = (0.0, 0.0);
        self.store.read(&self.store.select(|chunk| chunk.is_held_out), |views| {
            for (view, predictions) in views.iter().zip(gather(views, theta.as_chunks::<1>().0)) {
                for (row, [prediction]) in view.rows.clone().zip(predictions) {
                    error += view.weight(row)
                        * (view.numbers(row)[view.space.dense + self.target] - shift - prediction).powi(2);
                    weight += view.weight(row);
                }
            }
        })?;
        Ok(error / weight)
    }

    /// Walks lambda down from where it shrinks everything, each fit starting from the last, until
    /// the error rises. Leaves the best fit in `best`.
    fn search(&mut self, training: &Statistics, goal: &Goal, best: &mut Vec<f64>) -> Result<Pick> {
        let diagonal = || {
            training
                .squares
                .iter()
                .enumerate()
                .map(|(j, square)| square / training.scale(j).powi(2))
                .filter(|&entry| entry > 0.0)
        };
        let (trace, least) = (diagonal().sum::<f64>().max(f64::MIN_POSITIVE), diagonal().fold(f64::MAX, f64::min));
        let margin = WORTHWHILE * training.target_squares[self.target] / training.sample.weight;
        let (mut theta, mut lowest) = (best.clone(), (f64::NAN, f64::INFINITY));
        let mut try_lambda = |lambda: f64, is_beside_best: bool| -> Result<(Option<f64>, (f64, f64))> {
            let known = self.scores.iter().find(|known| known.0 == lambda).map(|known| known.1);
            if is_beside_best {
                theta.clone_from(best);
            }
            let problem = Problem { store: self.store, statistics: training, target: self.target, lambda };
            let is_finished = known.is_some() || self.descend(problem, &mut theta, true)?.gap <= SEARCH_TOLERANCE;
            let score = known.map_or_else(|| self.score(training, &theta), Ok)?;
            let list = if is_finished { &mut self.scores } else { &mut self.unfinished };
            list.extend(known.is_none().then_some((lambda, score)));
            if score < lowest.1 {
                (lowest, *best) = ((lambda, score), theta.clone());
            }
            Ok((is_finished.then_some(score), lowest))
        };
        if let Some(grid) = &goal.grid {
            grid.iter().rev().try_for_each(|&lambda| try_lambda(lambda, false).map(drop))?;
        } else {
            let (mut lambda, mut last, mut centre);
            (lambda, last) = (10.0 * trace, f64::INFINITY);
            loop {
                let (score, lowest) = try_lambda(lambda, false)?;
                // Nothing is refined about a best that is itself unfinished.
                centre = if score.is_none() && lowest.0 == lambda { f64::NAN } else { lowest.0 };
                let Some(score) = score else { break };
                // Above the least diagonal entry, a flat stretch may only be waiting for a feature in small units.
                let is_settled = lambda < 0.1 * least && (last - score).abs() <= margin;
                if score > 1.01 * lowest.1 + margin || is_settled || lambda < 1e-8 * least.min(trace) {
                    break;
                }
                (lambda, last) = (lambda / 10.0, score);
            }
            for step in
                [10f64.sqrt(), 10f64.sqrt().sqrt()].into_iter().filter(|_| centre.is_finite()).collect::<Vec<_>>()
            {
                let above = try_lambda(centre * step, true)?.1.0;
                centre = if above == centre { try_lambda(centre / step, true)?.1.0 } else { above };
            }
        }
        let mut path = Vec::from_iter(self.scores.iter().chain(&self.unfinished).map(|&(lambda, score)| PathPoint {
            lambda,
            l1: None,
            score,
        }));
        path.sort_by(|a, b| a.lambda.total_cmp(&b.lambda));
        Pick::best_of(path, Method::Holdout)
    }
}

pub fn solve(
    store: &Store,
    design: &Design,
    goal: &Goal,
    limits: Limits,
    journal: Option<&dyn Journal>,
) -> Result<Solution> {
    let (space, all) = (store.space, Statistics::new(store, store.select(|_| true), design, goal)?);
    let mut solution = all.solution(store);
    for target in 0..design.shape.targets {
        let recalled = journal.and_then(|journal| journal.recall(target)).unwrap_or_default();
        let mut run =
            Run { store, limits, journal, target, scores: recalled.scores, unfinished: Vec::new(), passes: 0 };
        let mut theta = space.by_position(&recalled.coefficients);
        let pick = if let Rule::Fixed(lambda) = goal.rule {
            Pick::given(lambda, "fixed")
        } else {
            let chunks = store.select(|chunk| !chunk.is_held_out);
            if chunks.is_empty() || chunks.len() == store.chunks.len() {
                return Err(Error::input("there are too few rows to hold a tenth out; give a number for --lambda"));
            }
            let training = Statistics::new(store, chunks, design, goal)?.with_scales_of(&all);
            // A fit that has seen the held-out rows must not start the search.
            let mut found =
                if recalled.is_searching && !run.scores.is_empty() { theta.clone() } else { vec![0.0; space.size()] };
            let pick = run.search(&training, goal, &mut found)?;
            if recalled.is_searching || recalled.coefficients.is_empty() {
                theta = found;
            }
            pick
        };
        drop(recalled.coefficients);
        let outcome =
            run.descend(Problem { store, statistics: &all, target, lambda: pick.lambda }, &mut theta, false)?;
        solution.passes += run.passes;
        // A search that ran out of passes while it was still gaining has not found its lambda.
        let is_cut_short = run.unfinished.iter().any(|&(lambda, _)| lambda == pick.lambda);
        solution.targets.push(Fitted {
            pick,
            intercept: all.intercept(store, target, &theta),
            coefficients: space.by_feature(&theta),
            rss: outcome.rss,
            total: all.target_squares[target],
            is_constant: !store.varies[space.dense + target],
            gap: Some((outcome.gap, outcome.gap <= limits.tolerance && !is_cut_short)),
            influence: match design.group_count {
                1 => vec![outcome.explained / all.sample.weight],
                _ => all.influence(store, design, &theta)?,
            },
            ..Fitted::default()
        });
    }
    Ok(solution)
}
