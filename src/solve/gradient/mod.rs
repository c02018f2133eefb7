//! Parallel mini-batch gradient descent that proves its answer, and the holdout search for lambda.

mod descent;
mod preconditioner;
mod problem;
mod run;
mod search;
mod vectors;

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
    /// Those that the statistics hold only for the dense features.
    const DENSE_VECTORS: usize = 12;
    /// The most copies of the preconditioner's sketch that exist at once.
    const SKETCH_COPIES: usize = 4;
    /// Added to the features, for what does not grow with them.
    const SPARE_LENGTH: usize = 1 << 12;

    let has_sketch = preconditioner::is_sketch_worthwhile(dense, features);
    let sketch_vectors = if has_sketch { SKETCH_COPIES * preconditioner::RANK } else { 0 };
    // Targets that share a lambda are searched together, each with its last fit, its best, and any that was saved.
    let vectors = VECTORS + sketch_vectors + 1 + 3 * targets.saturating_sub(1);
    let values = features.saturating_add(SPARE_LENGTH).saturating_mul(vectors);
    values.saturating_add(dense.saturating_mul(DENSE_VECTORS)).saturating_mul(size_of::<f64>())
}

/// Searches for the lambda that `runs` share, on the rows that are not held out, with the scales of `all` the rows. Returns
/// the choice for each, and its fit there. It uses up the coefficients of any search that was `saved`.
fn search(
    runs: &mut [Run],
    saved: &mut [Checkpoint],
    all: &Statistics,
    design: &Design,
    goal: &Goal,
) -> Result<(Vec<Pick>, Vec<Vec<f64>>)> {
    let store = runs[0].store;
    let chunks = store.select(|chunk| !chunk.is_held_out);
    if chunks.is_empty() || chunks.len() == store.chunks.len() {
        return Err(too_few_to_hold_out());
    }
    let mut training = Statistics::new(store, chunks, design, goal)?;
    training.scales.clone_from(&all.scales);
    let mut starts = Vec::new();
    for saved in saved {
        let of_search = if saved.is_searching { std::mem::take(&mut saved.coefficients) } else { Vec::new() };
        // A fit that has seen the held-out rows must not start the search.
        starts.push(store.space.by_position(if saved.scores.is_empty() { &[] } else { &of_search }));
    }
    let targets = runs.len();
    let mut fits = RoughFits::new(design, &training, runs, starts);
    Ok((by_score(&mut fits, Method::Holdout, goal, targets)?, fits.best_thetas))
}

/// Fits a run's target to `all` the rows, from `theta`.
fn finish(run: &mut Run, pick: Pick, mut theta: Vec<f64>, all: &Statistics, design: &Design) -> Result<Fitted> {
    let outcome = run.descend(all, pick.lambda, &mut theta, Stage::Final, |_, _| Ok(false))?;
    // A search that ran out of passes while it was still gaining has not found its lambda.
    let gap = Some((outcome.gap, outcome.is_done && !run.is_cut_short_at(pick.lambda)));
    let influence = if design.component_count == 1 && design.columns.len() <= 1 {
        vec![outcome.explained / all.sample.weight]
    } else {
        all.influence(run.store, design, &theta)?
    };
    let total = all.target_squares[run.target];
    let mut fitted = Fitted { pick, rss: outcome.rss, total, gap, influence, ..Fitted::default() };
    all.set_coefficients(run.store, run.target, &theta, &mut fitted);
    Ok(fitted)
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
    // Of two classes, the target of one is minus that of the other, and so is its fit.
    let is_mirrored = goal.shares_lambda && design.shape.targets == 2;
    for targets in sharing(goal, if is_mirrored { 1 } else { design.shape.targets }) {
        let (mut saved, mut runs) = (Vec::new(), Vec::new());
        for target in targets.clone() {
            let checkpoint = journal.and_then(|journal| journal.recall(target)).unwrap_or_default();
            let finished = checkpoint.scores.clone();
            runs.push(Run { store, limits, journal, target, finished, unfinished: Vec::new(), passes: 0 });
            saved.push(checkpoint);
        }
        let (picks, thetas) = match goal.rule {
            Rule::Fixed(lambda) => (given(goal, lambda, targets), vec![store.space.by_position(&[]); runs.len()]),
            _ => search(&mut runs, &mut saved, &all, design, goal)?,
        };
        for (((run, saved), pick), mut theta) in runs.iter_mut().zip(saved).zip(picks).zip(thetas) {
            if !saved.coefficients.is_empty() {
                theta = store.space.by_position(&saved.coefficients);
            }
            drop(saved);
            solution.targets.push(finish(run, pick, theta, &all, design)?);
            solution.passes += run.passes;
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
