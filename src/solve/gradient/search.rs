//! The holdout search for lambda. It walks lambda down from where it shrinks everything, each fit
//! starting from the last, until the error on the held-out rows rises. Then it refines the best lambda.

use super::run::{Run, Stage, Trial};
use crate::kernel::dot;
use crate::runtime::error::Result;
use crate::settings::Method;
use crate::solve::store::Statistics;
use crate::solve::store::products::gather;
use crate::solve::{Design, Goal, PathPoint, Pick};

/// The ratio of one lambda of the walk to the next.
const STEP: f64 = 10.0;
/// A smaller lambda must gain this share of the target's variance to count as better.
const WORTHWHILE: f64 = 1e-4;
/// The error has risen once it is this many times the best.
const RISEN: f64 = 1.01;
/// A flat error ends the walk only below this share of the Hessian's least diagonal entry.
const SETTLED_BELOW: f64 = 0.1;
/// The walk always ends below this share of that entry.
const LOWEST_LAMBDA: f64 = 1e-8;

/// The chosen lambda, and the fit at it to the rows that are not held out.
pub struct Found {
    pub pick: Pick,
    pub theta: Vec<f64>,
}

/// Searches the goal's grid, or else all lambdas. The first fit starts from `start`.
pub fn choose_lambda(
    run: &mut Run,
    training: &Statistics,
    design: &Design,
    goal: &Goal,
    start: Vec<f64>,
) -> Result<Found> {
    let best = Trial { lambda: f64::NAN, score: f64::INFINITY };
    let mut search = Search { run, training, theta: start.clone(), best, best_theta: start };
    if let Some(grid) = &goal.grid {
        for &lambda in grid.iter().rev() {
            search.try_lambda(lambda)?;
        }
    } else {
        let can_refine = search.walk_down(design)?;
        if can_refine && search.best.lambda.is_finite() {
            search.refine()?;
        }
    }
    let trials = search.run.finished.iter().chain(&search.run.unfinished);
    let mut path: Vec<PathPoint> =
        trials.map(|&Trial { lambda, score }| PathPoint { lambda, l1: None, score }).collect();
    path.sort_by(|a, b| a.lambda.total_cmp(&b.lambda));
    Ok(Found { pick: Pick::best_of(path, Method::Holdout)?, theta: search.best_theta })
}

struct Search<'a, 'run> {
    run: &'a mut Run<'run>,
    training: &'a Statistics,
    /// Where the next fit starts.
    theta: Vec<f64>,
    best: Trial,
    best_theta: Vec<f64>,
}

impl Search<'_, '_> {
    /// The positive entries of some features on the diagonal of the scaled Hessian, without its penalty.
    fn diagonal(&self, features: impl Iterator<Item = usize>) -> impl Iterator<Item = f64> {
        let positions = features.map(|feature| self.run.store.space.position(feature));
        positions.map(|j| self.training.squares[j] / self.training.scale(j).powi(2)).filter(|&entry| entry > 0.0)
    }

    /// The least of those. The words of a text count as their mean, as they have one unit however rare they are.
    fn least_entry(&self, design: &Design) -> f64 {
        let others = (0..design.features()).filter(|feature| !design.words.iter().any(|words| words.contains(feature)));
        let means = design.words.iter().map(|words| self.diagonal(words.clone()).sum::<f64>() / words.len() as f64);
        self.diagonal(others).chain(means.filter(|&mean| mean > 0.0)).fold(f64::MAX, f64::min)
    }

    /// Lowers lambda a step at a time. Returns whether the best lambda is worth refining, which it
    /// is not if its own fit ran out of passes, or if the error has settled.
    fn walk_down(&mut self, design: &Design) -> Result<bool> {
        let trace = self.diagonal(0..design.features()).sum::<f64>().max(f64::MIN_POSITIVE);
        let least = self.least_entry(design);
        let margin = WORTHWHILE * self.training.target_squares[self.run.target] / self.training.sample.weight;
        let mut lambda = STEP * trace;
        let mut last_score = f64::INFINITY;
        while let Some(score) = self.try_lambda(lambda)? {
            let has_risen = score > RISEN * self.best.score + margin;
            // Above the least diagonal entry, a flat stretch may only be waiting for a feature in small units.
            let is_settled = lambda < SETTLED_BELOW * least && (last_score - score).abs() <= margin;
            if has_risen || is_settled || lambda < LOWEST_LAMBDA * least.min(trace) {
                return Ok(has_risen || self.best.score < score - margin);
            }
            lambda /= STEP;
            last_score = score;
        }
        Ok(self.best.lambda != lambda)
    }

    /// Tries half a step above the best lambda, and below it if that is no better. Then it does the
    /// same with a quarter of a step.
    fn refine(&mut self) -> Result<()> {
        for ratio in [STEP.sqrt(), STEP.sqrt().sqrt()] {
            let centre = self.best.lambda;
            self.try_from_best(centre * ratio)?;
            if self.best.lambda == centre {
                self.try_from_best(centre / ratio)?;
            }
        }
        Ok(())
    }

    fn try_from_best(&mut self, lambda: f64) -> Result<()> {
        self.theta.clone_from(&self.best_theta);
        self.try_lambda(lambda)?;
        Ok(())
    }

    /// Fits and scores a lambda, unless its score is known. Returns the score, or `None` if the fit ran out of passes.
    fn try_lambda(&mut self, lambda: f64) -> Result<Option<f64>> {
        if let Some(&known) = self.run.finished.iter().find(|trial| trial.lambda == lambda) {
            self.keep_if_best(known);
            return Ok(Some(known.score));
        }
        let outcome = self.run.descend(self.training, lambda, &mut self.theta, Stage::Search)?;
        let trial = Trial { lambda, score: self.held_out_error()? };
        self.keep_if_best(trial);
        if outcome.is_done {
            self.run.finished.push(trial);
            Ok(Some(trial.score))
        } else {
            self.run.unfinished.push(trial);
            Ok(None)
        }
    }

    fn keep_if_best(&mut self, trial: Trial) {
        if trial.score < self.best.score {
            self.best = trial;
            self.best_theta.clone_from(&self.theta);
        }
    }

    /// Σw(y − ŷ)²/Σw over the held-out rows, for the present coefficients.
    fn held_out_error(&self) -> Result<f64> {
        let store = self.run.store;
        let target = self.run.target;
        let intercept = self.training.target_offsets[target] - dot(&self.training.offsets, &self.theta);
        let (one_lane, _) = self.theta.as_chunks::<1>();
        let mut error = 0.0;
        let mut weight = 0.0;
        store.read(&store.select(|chunk| chunk.is_held_out), |views| {
            for (view, products) in views.iter().zip(gather(views, one_lane)) {
                for (row, [product]) in view.rows.clone().zip(products) {
                    let residual = view.target(row, target) - intercept - product;
                    error += view.weight(row) * residual.powi(2);
                    weight += view.weight(row);
                }
            }
        })?;
        Ok(error / weight)
    }
}
