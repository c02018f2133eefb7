//! The system that is left of the border once the levels are solved for, and all that follows from it.
//!
//! With C = G + Λ − ZᵀH⁻¹Z that system and FᵀF = C⁻¹, the inverse of the whole is H⁻¹ among the levels, plus the outer
//! products of the rows of F, each continued over the levels as −H⁻¹Z times it. A solution is continued in the same way.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::inverse::Inverse;
use super::iterative::EstimatedInverse;
use super::levels::{LevelBlock, LevelTerm};
use super::means::Means;
use super::panel::{LANES, Lanes, Panel, RUN, multiply, panels_at_once, sum_of_runs, zeros};
use super::schur::Schur;
use super::solver::{LARGEST_RESIDUAL, LevelSolutions, Wanted};
use crate::kernel::{Real, Triangle};
use crate::moments::IndicatorSet;
use crate::runtime::error::Result;
use crate::runtime::monitor::Monitor;
use crate::settings::{Interval, Rule};
use crate::solve::bounds::{Bounded, without};
use crate::solve::bread::{Bread, Factored};
use crate::solve::cholesky::{Cholesky, Minuend, pivot_tolerance};
use crate::solve::posterior::{FactorRow, Posterior, add_variance, prior_rows};
use crate::solve::system::System;
use crate::solve::undetermined::{self, aliased_columns, least_share_left};
use crate::solve::variance::{LevelCovariance, ManyLevels};
use crate::solve::{Accuracy, Design, Fitted, Forms, Goal, LevelMethod, Sample};
use crate::tally::PartialCell;

/// A search in float64 does not reach the penalties that a cross needs if it adds less than this share.
const LEAST_SHARE_SEARCHED: f64 = 1e-8;

/// What is asked of a fit, beside its coefficients.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    /// Nothing.
    Coefficients,
    /// Its degrees of freedom and its evidence, as if there were no bounds. Searches go by these.
    Scores,
    /// The same, or estimates of them if those are much quicker.
    RoughScores,
    /// The scores within the bounds.
    Everything,
    /// The scores, and the variance of the prediction at each training row.
    Leverages,
    /// The scores, and the posterior.
    Posterior,
    /// The same, where the levels cannot be factored. Each is then as uncertain as if all others were known.
    RoughPosterior,
}

impl Asked {
    /// What that takes of the inverse of the levels' block. An unpenalised level has one degree of freedom or none.
    pub fn of_inverse(self, are_levels_penalised: bool) -> Wanted {
        match self {
            Self::RoughScores if are_levels_penalised => Wanted::RoughTraces,
            Self::Scores | Self::Everything | Self::RoughPosterior if are_levels_penalised => Wanted::Traces,
            Self::Leverages | Self::Posterior => Wanted::Entries,
            _ => Wanted::Nothing,
        }
    }
}

/// What is the same at any penalty, and for any target.
pub struct Whole<'a, R: Real> {
    pub design: &'a Design<'a>,
    pub goal: &'a Goal,
    pub monitor: &'a Monitor,
    pub block: LevelBlock<R>,
    /// The design's feature for each level of the block.
    pub level_features: Vec<u32>,
    /// The border's features.
    pub system: System<R>,
    pub sample: Sample,
    /// The least share of its sum of squares that a cross adds to the others.
    pub added_share: f64,
}

impl<R: Real> Whole<'_, R> {
    /// The border's columns before its targets.
    pub fn width(&self) -> usize {
        self.system.live.len() + usize::from(self.goal.intercept)
    }
}

/// G and Z, with the columns of some targets.
pub struct Border<R> {
    pub targets: Range<usize>,
    pub matrix: Triangle<R>,
    pub panels: Vec<Panel<R>>,
}

/// The degrees of freedom of a fit, and the determinant of its evidence.
#[derive(Debug, Clone, Default)]
pub struct Freedom {
    pub df: f64,
    /// Those of the penalised features of each lambda that has any.
    pub by_lambda: Vec<Option<f64>>,
    /// Those of the features with no penalty, the intercept among them.
    pub unpenalised: f64,
    /// ln det(ΦᵀWΦ + Λ) − ln det Λ, where Λ has only the penalties that are not 0.
    pub log_determinant: f64,
}

/// The fit of one target at one penalty.
#[derive(Clone, Default)]
pub struct Estimate {
    pub fitted: Fitted,
    /// The RSS with the penalty.
    pub objective: f64,
    /// For each lambda, what it multiplies in the penalty.
    pub squares: Vec<f64>,
    /// The relative error that float64 would leave, and how far that could move the predictions.
    pub error: f64,
    pub shift: f64,
    pub freedom: Freedom,
}

pub struct Reduced<'a, R: Real> {
    whole: &'a Whole<'a, R>,
    border: &'a Border<R>,
    schur: &'a Schur<'a, R>,
    solved: LevelSolutions<R>,
    /// Empty unless a posterior is asked for.
    means: Means,
    lambdas: &'a [f64],
    /// C, and the targets' rows below it.
    matrix: Triangle<R>,
    /// For each column of C, its penalty, and its entry of the diagonal of G + Λ.
    penalties: Vec<f64>,
    diagonal: Vec<f64>,
    /// The columns of the slopes that are dropped as collinear. C has zeros there.
    aliased: Vec<usize>,
}

/// A vector over the border's columns, continued over the levels.
struct Continued<'a, R> {
    border: &'a [R],
    levels: &'a [Lanes<R>],
    lane: usize,
    /// The prediction at the centres.
    offset: R,
}

impl<'a, R: Real> Reduced<'a, R> {
    /// `matrix` is G − ZᵀH⁻¹Z.
    pub fn new(
        whole: &'a Whole<'a, R>,
        border: &'a Border<R>,
        schur: &'a Schur<'a, R>,
        solved: LevelSolutions<R>,
        means: Means,
        mut matrix: Triangle<R>,
        lambdas: &'a [f64],
    ) -> Self {
        let mut penalties = Vec::from_iter(whole.system.live.iter().map(|&j| whole.design.lambda_of(j, lambdas)));
        penalties.resize(whole.width(), 0.0);
        let mut diagonal = Vec::new();
        for (j, &penalty) in penalties.iter().enumerate() {
            *matrix.get_mut(j, j) += penalty.into();
            diagonal.push(border.matrix.get(j, j).to_f64() + penalty);
        }
        // An unpenalised term stands in for the intercept.
        let mut intercept = whole.goal.intercept.then(|| whole.width() - 1);
        let replaced = intercept.take_if(|_| schur.fixed_effects().next().is_some());
        let column_of = |&feature: &usize| whole.system.live.binary_search(&feature).ok();
        let slopes = whole.design.effects.slopes.iter().filter(|&&j| !whole.design.is_bounded(j)).filter_map(column_of);
        let unpenalised = Vec::from_iter(intercept.into_iter().chain(slopes.filter(|&j| penalties[j] == 0.0)));
        let mut aliased = aliased_columns(&matrix, &diagonal, &unpenalised);
        aliased.retain(|&column| Some(column) != intercept);
        for column in aliased.iter().copied().chain(replaced) {
            for j in 0..matrix.size() {
                *matrix.get_mut(column, j) = R::default();
            }
        }
        Self { whole, border, schur, solved, means, lambdas, matrix, penalties, diagonal, aliased }
    }

    fn minuend(&self) -> Minuend<'_> {
        let of_levels = if self.whole.block.size() == 0 { 0.0 } else { least_share_left::<R>() };
        Minuend { diagonal: &self.diagonal, tolerance: pivot_tolerance::<R>(self.diagonal.len()).max(of_levels) }
    }

    /// Calls `visit` with each vector, continued over the levels. Its entry for a target is −1 in that target's solution.
    fn continue_each(&self, vectors: &[Vec<R>], mut visit: impl FnMut(Continued<R>)) {
        let block = &self.whole.block;
        for vectors in vectors.chunks(LANES * panels_at_once(self.matrix.size())) {
            let by = Vec::from_iter(vectors.chunks(LANES).map(negated_panel));
            let mut panels = Vec::from_iter(by.iter().map(|_| zeros(block.size())));
            multiply(&self.border.panels, &by, &mut panels, 0..block.eliminated());
            multiply(&self.solved.solutions, &by, &mut panels, block.eliminated()..block.size());
            for (vectors, mut levels) in vectors.chunks(LANES).zip(panels) {
                self.schur.back_substitute(&mut levels);
                let mut offsets = Lanes::default();
                if self.whole.goal.intercept {
                    offsets = entries_at(vectors, self.whole.width() - 1);
                    for term in self.schur.fixed_effects() {
                        let mean = centre(&mut levels[term.levels.clone()], &block.weights[term.levels.clone()]);
                        offsets = offsets.zip(&mean, |a, b| a + b);
                    }
                }
                for (lane, border) in vectors.iter().enumerate() {
                    visit(Continued { border, levels: &levels, lane, offset: offsets.0[lane] });
                }
            }
        }
    }

    /// The features of a vector, each with its entry in the data's units.
    fn entries<'b>(&'b self, vector: &'b Continued<R>) -> impl Iterator<Item = (usize, R)> + 'b {
        let system = &self.whole.system;
        let scaled = system.inverse_scales.iter().zip(vector.border).map(|(&inverse, &value)| value * inverse.into());
        let levels = self.whole.level_features.iter().zip(vector.levels);
        system.live.iter().copied().zip(scaled).chain(levels.map(|(&j, row)| (j as usize, row.0[vector.lane])))
    }

    /// The relative error that float64 would leave in the effects of crosses, beside that of the border.
    fn error_of_crosses(&self) -> f64 {
        let Whole { block, goal, added_share, .. } = self.whole;
        if *added_share < LEAST_SHARE_SEARCHED && !matches!(goal.rule, Rule::Fixed(_)) {
            return f64::INFINITY;
        }
        if !block.has_numbers {
            return 0.0;
        }
        if self.schur.has_dependencies(&self.solved.pivots) || self.solved.residual > LARGEST_RESIDUAL {
            return f64::INFINITY;
        }
        let seen = self.solved.pivots.cancellation;
        // Conjugate gradients have no pivots to show all of it.
        let is_iterated = self.solved.method == LevelMethod::ConjugateGradients;
        f64::EPSILON * if is_iterated { seen.max(added_share.recip()) } else { seen }
    }

    /// C's factorisation without the coefficients that are held, and what does not depend on the target.
    fn analyse(&self, is_held: &[bool], asked: Asked) -> (Cholesky<R>, Estimate) {
        let Whole { design, system, sample, block, .. } = self.whole;
        let is_out = |column: usize| is_held[column] || self.aliased.contains(&column);
        let feature_at = |column: usize| if is_out(column) { None } else { system.live.get(column).copied() };
        let features = Vec::from_iter((0..is_held.len()).map(feature_at));
        let matrix = || without(&self.matrix, is_held);
        let is_penalised = !is_held.contains(&true) && !self.penalties[..system.live.len()].contains(&0.0);
        let is_worth_trying = is_penalised && Cholesky::<R>::is_large(is_held.len());
        let definite = if is_worth_trying { Cholesky::of_definite(matrix(), &self.minuend()) } else { None };
        let (cholesky, mut undetermined) = match definite {
            Some(cholesky) => (cholesky, Default::default()),
            None => undetermined::factor(matrix, &self.minuend(), &features, design),
        };
        undetermined.aliased = self.aliased.iter().map(|&column| system.live[column]).collect();
        // Rounding can pass for a dependency, but not among levels, nor where the rows are too few.
        let is_sound = !undetermined.has_numbers || (block.size() == 0 && cholesky.rank as f64 >= sample.n);
        let error = if is_sound { f64::EPSILON * cholesky.condition() } else { f64::INFINITY };
        let fitted = Fitted { undetermined, accuracy: self.accuracy(asked), ..Fitted::default() };
        let mut common = Estimate { fitted, error: error.max(self.error_of_crosses()), ..Estimate::default() };
        if asked != Asked::Coefficients {
            (common.freedom, common.fitted.posterior) = self.invert(&cholesky, is_held, asked);
        }
        let is_final = matches!(asked, Asked::Everything | Asked::Posterior | Asked::RoughPosterior);
        if is_final && self.whole.goal.std_errors.is_some() && !self.whole.goal.is_step {
            common.fitted.bread = Some(Arc::new(self.bread(&cholesky)));
        }
        (cholesky, common)
    }

    /// That of the border's coefficients, given C's factorisation.
    fn bread(&self, cholesky: &Cholesky<R>) -> Bread {
        let Whole { design, goal, block, system, .. } = self.whole;
        let Self { matrix, lambdas, .. } = self;
        let (bread, rows) =
            Factored { matrix, minuend: &self.minuend(), cholesky, system, design, goal, lambdas }.bread();
        let mut forms = Forms::zeros(rows.len(), design.features());
        let mut number = 0;
        self.continue_each(&rows, |row| {
            forms.set(number, self.entries(&row), row.offset, &system.centres.features);
            number += 1;
        });
        let is_fixed =
            |term: &&LevelTerm| bread.fixed_effects.iter().any(|&of| IndicatorSet::of_levels(of) == term.set);
        let levels: usize = block.terms.iter().filter(is_fixed).map(|term| term.levels.len()).sum();
        let dropped = self.schur.eliminated_pivots().dropped + self.solved.pivots.dropped;
        Bread { rows: Arc::new(forms), fixed_rank: bread.fixed_rank + levels.saturating_sub(dropped), ..bread }
    }

    fn accuracy(&self, asked: Asked) -> Option<Accuracy> {
        let Whole { design, block, level_features, .. } = self.whole;
        let estimated =
            if let Some(Inverse::Estimated(estimated)) = &self.solved.inverse { Some(estimated) } else { None };
        let of_posterior = if asked == Asked::Posterior { estimated } else { None };
        // Partial cells are in the block, with no rows left, but are no features.
        let levels_of = |term: &LevelTerm| {
            let is_its = |cell: &&PartialCell| IndicatorSet::of_levels(cell.level.category) == term.set;
            term.levels.len() - design.partial_cells.iter().filter(is_its).count()
        };
        let (eliminated, remaining) = block.terms.split_first()?;
        Some(Accuracy {
            component: design.components[*level_features.first()? as usize]?,
            eliminated: levels_of(eliminated),
            remaining: remaining.iter().map(levels_of).sum(),
            method: self.solved.method,
            steps: self.solved.steps,
            residual: self.solved.residual,
            df_error: estimated.map(|estimated| estimated.df_error(self.schur)),
            evidence_error: estimated.map(|_| self.solved.pivots.log_determinant_error / 2.0),
            deviation_error: of_posterior.map(EstimatedInverse::deviation_error),
        })
    }

    /// The degrees of freedom, Σ(1 − λⱼ·the inverse's entry j) over the independent features, and any posterior.
    fn invert(&self, cholesky: &Cholesky<R>, is_held: &[bool], asked: Asked) -> (Freedom, Option<Posterior>) {
        let Whole { design, block, system, level_features, .. } = self.whole;
        let keeps_rows = matches!(asked, Asked::Leverages | Asked::Posterior | Asked::RoughPosterior);
        let is_needed =
            keeps_rows || self.solved.inverse.is_some() || self.penalties.iter().any(|&penalty| penalty > 0.0);
        let has_levels = keeps_rows || self.solved.inverse.is_some();
        let (factor, of_border) = if is_needed { cholesky.inverse_diagonal(has_levels) } else { Default::default() };
        let of_block = self.solved.inverse.as_ref().map(|inverse| inverse.diagonal(self.schur)).unwrap_or_default();
        let mut of_levels = of_block.clone();
        let mut rows = Vec::new();
        if has_levels {
            self.continue_each(&factor, |row| {
                for (sum, entry) in of_levels.iter_mut().zip(row.levels) {
                    *sum += entry.0[row.lane].to_f64().powi(2);
                }
                if keeps_rows {
                    rows.push(FactorRow::new(self.entries(&row), row.offset, &system.centres.features));
                }
            });
        }

        let eliminated = self.schur.eliminated_pivots();
        let of_pivots = eliminated.log_determinant + self.solved.pivots.log_determinant;
        let mut log_determinant = of_pivots + cholesky.log_determinant();
        let mut by_lambda = vec![None; self.lambdas.len()];
        let mut penalised = 0;
        let mut add = |feature: usize, penalty: f64, variances: &[f64]| {
            let df: f64 = variances.iter().map(|variance| 1.0 - penalty * variance).sum();
            *by_lambda[design.lambda_number(feature)].get_or_insert(0.0) += df;
            log_determinant -= variances.len() as f64 * penalty.ln();
            penalised += variances.len();
        };
        for (term, &penalty) in block.terms.iter().zip(&self.schur.penalties).filter(|&(_, &penalty)| penalty > 0.0) {
            add(level_features[term.levels.start] as usize, penalty, &of_levels[term.levels.clone()]);
        }
        for (j, &penalty) in self.penalties.iter().enumerate().filter(|&(j, &penalty)| penalty > 0.0 && !is_held[j]) {
            add(system.live[j], penalty, &of_border[j..=j]);
        }
        let independent = block.size() - eliminated.dropped - self.solved.pivots.dropped + cholesky.rank;
        let unpenalised = independent as f64 - penalised as f64;
        let df = unpenalised + by_lambda.iter().flatten().sum::<f64>();
        let posterior = keeps_rows.then(|| self.posterior(rows, of_block, asked));
        (Freedom { df, by_lambda, unpenalised, log_determinant }, posterior)
    }

    /// `of_block` is the diagonal of H⁻¹. Unless the posterior is for a model, it is for the training rows alone.
    fn posterior(&self, mut rows: Vec<FactorRow>, of_block: Vec<f64>, asked: Asked) -> Posterior {
        let is_for_model = asked != Asked::Leverages;
        let Whole { design, system, level_features, .. } = self.whole;
        let mut numbers = vec![None; design.features()];
        for (&feature, number) in level_features.iter().zip(0..) {
            numbers[feature as usize] = Some(number);
        }
        if is_for_model {
            let lambda_of = |j: usize| if numbers[j].is_none() { design.lambda_of(j, self.lambdas) } else { 0.0 };
            rows.extend(prior_rows(system, design, lambda_of));
        }
        let mut posterior = Posterior::new(rows, &system.centres.features, 0.0);
        if asked == Asked::RoughPosterior {
            posterior.intercept_std_error = f64::NAN;
            for &feature in level_features {
                posterior.std_errors[feature as usize] = f64::NAN;
            }
            let covariance =
                LevelCovariance::independent(self.whole.block.eliminated(), self.schur.diagonal_of_block());
            posterior.levels = Some(ManyLevels { numbers, covariance: Arc::new(covariance), shears: Vec::new() });
            return posterior;
        }
        for ((&feature, variance), change) in level_features.iter().zip(&of_block).zip(&self.means.levels) {
            add_variance(&mut posterior.std_errors[feature as usize], (variance + change).max(0.0));
        }
        add_variance(&mut posterior.intercept_std_error, self.means.intercept);
        if let Some(inverse) = &self.solved.inverse
            && !of_block.is_empty()
        {
            let covariance = Arc::new(inverse.covariance(self.schur, of_block, is_for_model));
            posterior.levels = Some(ManyLevels { numbers, covariance, shears: Vec::new() });
        }
        posterior
    }

    /// The fit of each of the border's targets.
    pub fn estimates(&self, asked: Asked) -> Result<Vec<Estimate>> {
        let Whole { design, system, monitor, .. } = self.whole;
        let width = self.penalties.len();
        let none_held = vec![false; width];
        let is_bounded = !design.bounds.is_empty() && matches!(asked, Asked::Coefficients | Asked::Everything);
        let mut bounds = Vec::from_iter((0..system.live.len()).map(|row| system.bounds(row, design)));
        bounds.resize(width, Interval::ALL);
        let (cholesky, common) = self.analyse(&none_held, if is_bounded { Asked::Coefficients } else { asked });
        let square = without(&self.matrix, &none_held);
        let minuend = self.minuend();
        let mut estimates = Vec::new();
        let mut solutions = Vec::new();
        for column in width..self.matrix.size() {
            let right = &self.matrix.row(column)[..width];
            let mut u = cholesky.solve(right);
            let mut estimate = common.clone();
            if is_bounded {
                let bounded = Bounded { matrix: &square, minuend: &minuend, right, bounds: &bounds };
                u = bounded.solve(u, monitor)?;
                estimate = self.analyse(&bounded.held(&u), asked).1;
            }
            let mut slope = square.times(&u);
            R::axpy(&mut slope, (-1.0).into(), right);
            let objective = self.matrix.get(column, column) - R::dot(&u, right) + R::dot(&u, &slope);
            estimates.push((estimate, objective));
            u.resize(column, R::default());
            u.push((-1.0).into());
            solutions.push(u);
        }
        let bounds: &[Interval] = if is_bounded { &design.bounds } else { &[] };
        let mut unfinished = estimates.iter_mut().zip(self.border.targets.clone());
        self.continue_each(&solutions, |solution| {
            let Some(((estimate, objective), target)) = unfinished.next() else { return };
            self.finish(estimate, *objective, target, &solution, bounds);
        });
        Ok(estimates.into_iter().map(|(estimate, _)| estimate).collect())
    }

    /// Adds to an estimate what depends on its target.
    fn finish(
        &self,
        estimate: &mut Estimate,
        objective: R,
        target: usize,
        solution: &Continued<R>,
        bounds: &[Interval],
    ) {
        let Whole { design, block, system, level_features, .. } = self.whole;
        let mut squares = vec![R::default(); self.lambdas.len()];
        for (&j, &u) in system.live.iter().zip(solution.border).filter(|&(&j, _)| design.penalty_factor(j) > 0.0) {
            squares[design.lambda_number(j)] += u * u;
        }
        for term in &block.terms {
            let feature = level_features[term.levels.start] as usize;
            let effects = solution.levels[term.levels.clone()].iter().map(|row| row.0[solution.lane]);
            squares[design.lambda_number(feature)] +=
                R::total(effects.map(|a| a * a)) * design.penalty_factor(feature).into();
        }
        let penalty = R::total(squares.iter().zip(self.lambdas).map(|(&square, &lambda)| square * lambda.into()));

        let fitted = &mut estimate.fitted;
        let at_centres = system.centres.targets[target] + solution.offset.widen();
        (fitted.intercept, fitted.coefficients) = system.coefficients(solution.border, at_centres, bounds);
        for (&feature, row) in level_features.iter().zip(solution.levels) {
            // Adding 0 turns -0 into 0.
            fitted.coefficients[feature as usize] = row.0[solution.lane].to_f64() + 0.0;
        }
        // Rounding C by ε of its minuend moves the predictions by at most ε·√κ·‖u‖, with u in the minuend's scales.
        let mut size: f64 =
            solution.border.iter().zip(&self.diagonal).map(|(u, entry)| u.to_f64().powi(2) * entry).sum();
        if block.has_numbers {
            let effects = solution.levels.iter().map(|row| row.0[solution.lane].to_f64());
            size += effects.zip(&block.weights).map(|(a, weight)| a * a * weight.to_f64()).sum::<f64>();
        }
        fitted.rss = (objective - penalty).to_f64().max(0.0);
        fitted.total = system.totals[target].to_f64();
        estimate.objective = objective.to_f64().max(0.0);
        estimate.squares = squares.into_iter().map(R::to_f64).collect();
        estimate.shift = (f64::EPSILON * estimate.error * size).sqrt();
    }
}

/// One entry of each of a few vectors, which is 0 past a vector's end.
fn entries_at<R: Real>(vectors: &[Vec<R>], place: usize) -> Lanes<R> {
    Lanes::from_fn(|lane| vectors.get(lane).and_then(|vector| vector.get(place).copied()).unwrap_or_default())
}

/// Minus a few vectors, side by side, as far as any is not 0.
fn negated_panel<R: Real>(vectors: &[Vec<R>]) -> Panel<R> {
    let last = vectors.iter().filter_map(|vector| vector.iter().rposition(|entry| entry.to_f64() != 0.0)).max();
    (0..last.map_or(0, |last| last + 1)).map(|place| entries_at(vectors, place).scaled((-1.0).into())).collect()
}

/// Moves the effects of a term's levels to a mean of 0, and returns the mean. A level with no rows has no part in it.
fn centre<R: Real>(effects: &mut [Lanes<R>], weights: &[R]) -> Lanes<R> {
    let has_rows = |weight: &R| weight.to_f64() > 0.0;
    let sum = sum_of_runs(effects.par_chunks(RUN).zip(weights.par_chunks(RUN)).map(|(effects, weights)| {
        let present = effects.iter().zip(weights).filter(|(_, weight)| has_rows(weight));
        present.fold(Lanes::default(), |sum: Lanes<R>, (effect, _)| sum.zip(effect, |a, b| a + b))
    }));
    let count = weights.iter().filter(|weight| has_rows(weight)).count() as f64;
    let mean = sum.scaled(R::from(1.0) / count.into());
    effects.par_iter_mut().zip(weights).with_min_len(RUN).for_each(|(effect, weight)| {
        if has_rows(weight) {
            *effect = effect.zip(&mean, |a, b| a - b);
        }
    });
    mean
}
