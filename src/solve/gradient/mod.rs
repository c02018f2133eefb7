//! Parallel mini-batch gradient descent that proves its answer, and the holdout search for lambda.

mod descent;
mod preconditioner;
mod problem;
mod run;
mod search;
mod vectors;

pub use run::{Checkpoint, Journal, Limits};

use self::run::{Run, Stage};
use super::store::{Statistics, Store};
use super::{Design, Fitted, Goal, Pick, Rule, Solution};
use crate::runtime::error::{Error, Result};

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
    let vectors = VECTORS + sketch_vectors + targets;
    features.saturating_add(SPARE_LENGTH).saturating_mul(size_of::<f64>() * vectors)
}

/// The statistics of the rows that are not held out, with the scales of all rows.
fn training_statistics(store: &Store, all: &Statistics, design: &Design, goal: &Goal) -> Result<Statistics> {
    let chunks = store.select(|chunk| !chunk.is_held_out);
    if chunks.is_empty() || chunks.len() == store.chunks.len() {
        return Err(Error::input("there are too few rows to hold a tenth out; give a number for --lambda"));
    }
    Ok(Statistics::new(store, chunks, design, goal)?.with_scales_of(all))
}

pub fn solve(
    store: &Store,
    design: &Design,
    goal: &Goal,
    limits: Limits,
    journal: Option<&dyn Journal>,
) -> Result<Solution> {
    let space = store.space;
    let all = Statistics::new(store, store.all_chunks(), design, goal)?;
    let mut solution = all.solution(store);
    let first = goal.leading_class.unwrap_or(0);
    for target in (first..design.shape.targets).chain(0..first) {
        let leader = solution.targets.first().filter(|_| goal.leading_class.is_some());
        let recalled = journal.and_then(|journal| journal.recall(target)).unwrap_or_default();
        let mut run = Run::new(store, limits, journal, target, &recalled.scores);
        let mut theta = space.by_position(&recalled.coefficients);
        let pick = if let Rule::Fixed(lambda) = goal.rule {
            Pick::given(lambda, "fixed")
        } else if let Some(leader) = leader {
            Pick::given(leader.pick.lambda, &leader.pick.by)
        } else {
            let training = training_statistics(store, &all, design, goal)?;
            // A fit that has seen the held-out rows must not start the search.
            let resumes_search = recalled.is_searching && !recalled.scores.is_empty();
            let start = if resumes_search { theta.clone() } else { vec![0.0; space.size()] };
            let found = search::choose_lambda(&mut run, &training, design, goal, start)?;
            if recalled.is_searching || recalled.coefficients.is_empty() {
                theta = found.theta;
            }
            found.pick
        };
        drop(recalled);
        if let Some(leader) = leader.filter(|_| design.shape.targets == 2) {
            // The target of one class is minus that of the other.
            theta = space.by_position(&leader.coefficients).into_iter().map(|coefficient| 0.0 - coefficient).collect();
        }
        let outcome = run.descend(&all, pick.lambda, &mut theta, Stage::Final)?;
        solution.passes += run.passes;
        // A search that ran out of passes while it was still gaining has not found its lambda.
        let is_cut_short = run.unfinished.iter().any(|trial| trial.lambda == pick.lambda);
        let has_converged = outcome.gap <= limits.tolerance && !is_cut_short;
        let influence = if design.group_count == 1 {
            vec![outcome.explained / all.sample.weight]
        } else {
            all.influence(store, design, &theta)?
        };
        solution.targets.push(Fitted {
            pick,
            intercept: all.intercept(store, target, &theta),
            coefficients: space.by_feature(&theta),
            rss: outcome.rss,
            total: all.target_squares[target],
            is_constant: store.ranges[space.dense + target] == 0.0,
            gap: Some((outcome.gap, has_converged)),
            influence,
            ..Fitted::default()
        });
    }
    solution.targets.rotate_right(first);
    Ok(solution)
}
