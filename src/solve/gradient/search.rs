//! What the chooser of lambda needs of gradient descent: rough fits to the rows that are not held out, and their errors on
//! those that are. Lambda walks down from where it shrinks everything, each fit starting from the last, until the error rises.

use super::run::{Run, Stage};
use crate::kernel::dot;
use crate::runtime::error::Result;
use crate::settings::Method;
use crate::solve::Design;
use crate::solve::choose::{Fits, Scores, Start};
use crate::solve::search::Search;
use crate::solve::store::products::gather;
use crate::solve::store::{Statistics, Store};

/// The ratio of one lambda of the walk to the next, and the resolution in ln λ of the search that follows.
const STEP: f64 = 10.0;
const RESOLUTION: f64 = 0.3;
/// A smaller lambda must gain this share of the target's variance to count as better.
const WORTHWHILE: f64 = 1e-4;
/// The error has risen once it is this many times the best.
const RISEN: f64 = 1.01;
/// A flat error ends the walk only below this share of the Hessian's least diagonal entry.
const SETTLED_BELOW: f64 = 0.1;
/// A fit's held-out error is looked at after every so many passes.
const PASSES_BETWEEN_LOOKS: usize = 4;
/// The walk always ends below this share of that entry.
const LOWEST_LAMBDA: f64 = 1e-8;

pub struct RoughFits<'a, 'run> {
    design: &'a Design<'a>,
    training: &'a Statistics,
    /// A run for each target that shares the lambda.
    runs: &'a mut [Run<'run>],
    /// For each of those, where its next fit starts, and its fit at the best lambda so far.
    thetas: Vec<Vec<f64>>,
    pub best_thetas: Vec<Vec<f64>>,
    best_lambda: f64,
    best_score: f64,
    /// Whether the walk is over, so that the best fit is the nearest start.
    is_refining: bool,
    /// A score must be this much lower to count as better, and a flat one counts only below that lambda. Both are 0 on a
    /// grid of the user's, whose fits are all finished.
    margin: f64,
    settled_below: f64,
}

impl Fits for RoughFits<'_, '_> {
    fn scores(&mut self, _: Method, lambdas: &[f64]) -> Result<Scores> {
        let mut scores = vec![vec![0.0; lambdas.len()]; self.runs.len()];
        for (point, &lambda) in lambdas.iter().enumerate().rev() {
            for (scores, error) in scores.iter_mut().zip(self.errors(lambda)?) {
                scores[point] = error;
            }
        }
        Ok(scores)
    }

    fn start(&mut self, _: Method) -> Result<Start> {
        let trace = self.diagonal(0..self.design.features()).sum::<f64>().max(f64::MIN_POSITIVE);
        let least = self.least_entry();
        let squares = Vec::from_iter(self.runs.iter().map(|run| self.training.target_squares[run.target]));
        let margin = WORTHWHILE * mean(&squares) / self.training.sample.weight;
        (self.margin, self.settled_below) = (margin, SETTLED_BELOW * least);
        let mut walked = Vec::new();
        let mut lambda = STEP * trace;
        let mut last_score = f64::INFINITY;
        // The best lambda is not worth refining if its own fit ran out of passes, or if the error has settled.
        self.is_refining = loop {
            walked.insert(0, lambda);
            let score = mean(&self.errors(lambda)?);
            if self.runs.iter().any(|run| run.is_cut_short_at(lambda)) {
                break self.best_lambda != lambda;
            }
            let has_risen = score > RISEN * self.best_score + margin;
            // Above the least diagonal entry, a flat stretch may only be waiting for a feature in small units.
            let is_settled = lambda < self.settled_below && score >= last_score - margin;
            if has_risen || is_settled || lambda < LOWEST_LAMBDA * least.min(trace) {
                break has_risen || self.best_score < score - margin;
            }
            lambda /= STEP;
            last_score = score;
        };
        Ok(Start::Search(if self.is_refining { Search::between(walked, RESOLUTION) } else { Search::among(walked) }))
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

impl<'a, 'run> RoughFits<'a, 'run> {
    /// Each run's first fit starts from its own of `starts`.
    pub fn new(design: &'a Design, training: &'a Statistics, runs: &'a mut [Run<'run>], starts: Vec<Vec<f64>>) -> Self {
        let (best_lambda, best_score) = (f64::NAN, f64::INFINITY);
        let (best_thetas, thetas) = (starts.clone(), starts);
        let (is_refining, margin, settled_below) = (false, 0.0, 0.0);
        Self {
            design,
            training,
            runs,
            thetas,
            best_thetas,
            best_lambda,
            best_score,
            is_refining,
            margin,
            settled_below,
        }
    }

    /// The positive entries of some features on the diagonal of the scaled Hessian, without its penalty.
    fn diagonal(&self, features: impl Iterator<Item = usize>) -> impl Iterator<Item = f64> {
        let positions = features.map(|feature| self.runs[0].store.space.position(feature));
        positions.map(|j| self.training.squares[j] / self.training.scale(j).powi(2)).filter(|&entry| entry > 0.0)
    }

    /// The least of those. The words of a text count as their mean, as they have one unit however rare they are.
    fn least_entry(&self) -> f64 {
        let design = self.design;
        let others = (0..design.features()).filter(|feature| !design.words.iter().any(|words| words.contains(feature)));
        let means = design.words.iter().map(|words| self.diagonal(words.clone()).sum::<f64>() / words.len() as f64);
        self.diagonal(others).chain(means.filter(|&mean| mean > 0.0)).fold(f64::MAX, f64::min)
    }

    /// Each target's error at `lambda`. A target is fitted unless its error is known.
    fn errors(&mut self, lambda: f64) -> Result<Vec<f64>> {
        if self.is_refining {
            self.thetas.clone_from(&self.best_thetas);
        }
        let Self { training, best_score, margin, settled_below, .. } = *self;
        // Targets that share a lambda are judged by their mean, of which one fit says too little.
        let may_give_up = self.runs.len() == 1 && settled_below > 0.0;
        let hopeless_from = if lambda < settled_below { best_score } else { RISEN * best_score + margin };
        let mut errors = Vec::new();
        for (run, theta) in self.runs.iter_mut().zip(&mut self.thetas) {
            if let Some(&(_, score)) = run.finished.iter().chain(&run.unfinished).find(|trial| trial.0 == lambda) {
                errors.push(score);
                continue;
            }
            let (store, target) = (run.store, run.target);
            // The fit of too small a lambda is the slowest of all. It is given up once its error is worse than the best,
            // and has stopped falling.
            let mut last_seen = f64::INFINITY;
            let gives_up = |passes: usize, theta: &[f64]| {
                if !may_give_up || !passes.is_multiple_of(PASSES_BETWEEN_LOOKS) {
                    return Ok(false);
                }
                let error = held_out_error(store, training, target, theta)?;
                let has_fallen = error < std::mem::replace(&mut last_seen, error) - margin;
                Ok(error > hopeless_from && !has_fallen)
            };
            let outcome = run.descend(training, lambda, theta, Stage::Search, gives_up)?;
            let score = held_out_error(store, training, target, theta)?;
            let trials = if outcome.is_done { &mut run.finished } else { &mut run.unfinished };
            trials.push((lambda, score));
            errors.push(score);
        }
        let score = mean(&errors);
        if score < self.best_score {
            (self.best_lambda, self.best_score) = (lambda, score);
            self.best_thetas.clone_from(&self.thetas);
        }
        Ok(errors)
    }
}

/// Σw(y − ŷ)²/Σw over the held-out rows.
fn held_out_error(store: &Store, training: &Statistics, target: usize, theta: &[f64]) -> Result<f64> {
    let intercept = training.target_offsets[target] - dot(&training.offsets, theta);
    let (one_lane, _) = theta.as_chunks::<1>();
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
