//! Parallel mini-batch gradient descent that proves its answer, and the holdout search for lambda.

mod descent;
mod preconditioner;
mod problem;
mod run;
mod search;
mod vectors;

use std::ops::Range;

pub use run::{Checkpoint, Journal, Limits};

use self::run::{Run, Stage};
use self::search::RoughFits;
use super::choose::{by_score, given, sharing};
use super::folds::too_few_to_hold_out;
use super::store::{Statistics, Store};
use super::{Design, Fitted, Goal, Pick, Rule, Solution};
use crate::runtime::error::Result;
use crate::settings::Method;

/// The memory that solving takes beside the stored rows.
pub fn memory(features: usize, dense: usize, targets: usize) -> usize {
    /// The vectors as long as the features that the descent, the search and the statistics hold.
    const VECTORS: usize = 29;
    /// The most copies of the preconditioner's sketch that exist at once.
    const SKETCH_COPIES: usize = 4;
    /// Added to the features, for what does not grow with them.
    const SPARE_LENGTH: usize = 1 << 12;

    let has_sketch = preconditioner::is_sketch_worthwhile(dense, features);
    let sketch_vectors = if has_sketch { SKETCH_COPIES * preconditioner::RANK } else { 0 };
    // Targets that share a lambda are searched together, each with its last fit, its best, and any that was saved.
    let vectors = VECTORS + sketch_vectors + 1 + 3 * targets.saturating_sub(1);
    features.saturating_add(SPARE_LENGTH).saturating_mul(size_of::<f64>() * vectors)
}

/// The statistics of the rows that are not held out, with the scales of all rows.
fn training_statistics(store: &Store, all: &Statistics, design: &Design, goal: &Goal) -> Result<Statistics> {
    let chunks = store.select(|chunk| !chunk.is_held_out);
    if chunks.is_empty() || chunks.len() == store.chunks.len() {
        return Err(too_few_to_hold_out());
    }
    Ok(Statistics::new(store, chunks, design, goal)?.with_scales_of(all))
}

struct Descents<'a> {
    store: &'a Store,
    design: &'a Design<'a>,
    goal: &'a Goal,
    limits: Limits,
    journal: Option<&'a dyn Journal>,
    all: Statistics,
}

impl<'a> Descents<'a> {
    /// For each of some targets that share a lambda: its run, its choice, and where its fit to all the rows starts.
    fn choose(&self, targets: Range<usize>) -> Result<Vec<(Run<'a>, Pick, Vec<f64>)>> {
        let Self { store, design, goal, limits, journal, .. } = *self;
        let recall = |target: usize| journal.and_then(|journal| journal.recall(target)).unwrap_or_default();
        let mut saved = Vec::from_iter(targets.clone().map(recall));
        let new_run = |(target, saved): (usize, &Checkpoint)| Run::new(store, limits, journal, target, &saved.scores);
        let mut runs = Vec::from_iter(targets.clone().zip(&saved).map(new_run));

        let (picks, mut thetas) = if let Rule::Fixed(lambda) = goal.rule {
            (given(goal, lambda, targets.clone()), vec![store.space.by_position(&[]); targets.len()])
        } else {
            let mut starts = Vec::new();
            for saved in &mut saved {
                let of_search = if saved.is_searching { std::mem::take(&mut saved.coefficients) } else { Vec::new() };
                // A fit that has seen the held-out rows must not start the search.
                starts.push(store.space.by_position(if saved.scores.is_empty() { &[] } else { &of_search }));
            }
            let training = training_statistics(store, &self.all, design, goal)?;
            let mut fits = RoughFits::new(store, design, &training, &mut runs, starts);
            (by_score(&mut fits, Method::Holdout, goal, targets.len())?, fits.best_thetas)
        };
        for (theta, saved) in thetas.iter_mut().zip(saved) {
            if !saved.coefficients.is_empty() {
                *theta = store.space.by_position(&saved.coefficients);
            }
        }
        Ok(runs.into_iter().zip(picks).zip(thetas).map(|((run, pick), theta)| (run, pick, theta)).collect())
    }

    /// Fits a target to all the rows, and adds it to `solution`.
    fn finish(&self, mut run: Run, pick: Pick, mut theta: Vec<f64>, solution: &mut Solution) -> Result<()> {
        let Self { store, design, ref all, .. } = *self;
        let target = run.target;
        let outcome = run.descend(all, pick.lambda, &mut theta, Stage::Final)?;
        // A search that ran out of passes while it was still gaining has not found its lambda.
        let has_converged = outcome.gap <= self.limits.tolerance && !run.is_cut_short_at(pick.lambda);
        let influence = if design.component_count == 1 {
            vec![outcome.explained / all.sample.weight]
        } else {
            all.influence(store, design, &theta)?
        };
        solution.passes += run.passes;
        solution.targets.push(Fitted {
            pick,
            intercept: all.intercept(store, target, &theta),
            coefficients: store.space.by_feature(&theta),
            rss: outcome.rss,
            total: all.target_squares[target],
            is_constant: store.ranges[store.space.dense + target] == 0.0,
            gap: Some((outcome.gap, has_converged)),
            influence,
            ..Fitted::default()
        });
        Ok(())
    }
}

pub fn solve(
    store: &Store,
    design: &Design,
    goal: &Goal,
    limits: Limits,
    journal: Option<&dyn Journal>,
) -> Result<Solution> {
    let all = Statistics::new(store, store.all_chunks(), design, goal)?;
    let mut solution = all.solution(store);
    let descents = Descents { store, design, goal, limits, journal, all };
    // Of two classes, the target of one is minus that of the other, and so is its fit.
    let is_mirrored = goal.shares_lambda && design.shape.targets == 2;
    for targets in sharing(goal, if is_mirrored { 1 } else { design.shape.targets }) {
        for (run, pick, theta) in descents.choose(targets)? {
            descents.finish(run, pick, theta, &mut solution)?;
        }
    }
    if is_mirrored {
        let first = &solution.targets[0];
        solution.targets.push(Fitted {
            pick: Pick { path: Vec::new(), ..first.pick.clone() },
            // Subtracting from 0 gives no -0.
            intercept: 0.0 - first.intercept,
            coefficients: first.coefficients.iter().map(|coefficient| 0.0 - coefficient).collect(),
            ..first.clone()
        });
    }
    Ok(solution)
}
