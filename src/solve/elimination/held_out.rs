//! Errors on rows that a fit has not seen: those of a fold, from its sums, and each row left out in turn, from a pass.

use std::ops::Range;

use super::levels::LevelBlock;
use super::problem::{Problem, Setup, features_of};
use super::reduced::{Asked, Estimate};
use crate::kernel::{Double, Real};
use crate::moments::{Group, Moments, Sums, Variable};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::solve::design::weight_factor;
use crate::solve::folds::each_fold;
use crate::solve::leave_out::LeftOutErrors;
use crate::solve::variance::{Covariance, Variances};
use crate::solve::{Design, Fitted};
use crate::tally::Tally;
use crate::tile::Tile;

/// The imputed sums of a fold.
struct Fold<'a, R: Real> {
    sums: &'a Sums<R>,
    block: LevelBlock<R>,
    level_features: Vec<u32>,
}

impl<'a, R: Real> Fold<'a, R> {
    /// The fold, and what it leaves of the budget.
    fn new(sums: &'a Sums<R>, design: &Design, budget: Budget) -> Result<(Self, Budget)> {
        let all_terms = Vec::from_iter((1..=design.shape.categories).map(Group));
        let (block, budget) = LevelBlock::new(sums, design, &all_terms, budget)?;
        Ok((Self { sums, level_features: features_of(&block, design), block }, budget))
    }

    /// Σw(y − ŷ)². With r = y − θᵀx over the dense features, c its mean less the intercept, and a the sum of a row's
    /// effects, that is Σw(r − its mean + c − a)².
    fn squared_error(&self, intercept: f64, coefficients: &[f64], design: &Design, target: usize) -> f64 {
        let sums = self.sums;
        let dense = design.shape.dense;
        let mut of_r = Vec::from_iter(coefficients[..dense].iter().map(|&theta| R::from(-theta)));
        of_r.extend((0..design.shape.targets).map(|other| R::from(f64::from(other == target))));
        let mut mean = Double::from(-intercept);
        for (column, factor) in of_r.iter().enumerate() {
            mean += factor.widen() * sums.mean(Variable::Dense(column));
        }
        let mean = R::narrow(mean);
        let shift = mean - R::dot(&of_r, &sums.dense.means);
        let effects = Vec::from_iter(self.level_features.iter().map(|&j| R::from(coefficients[j as usize])));
        let sum_of = |level| R::dot(&of_r, sums.indicators.sums(level)) + shift * sums.indicators.weight(level);
        let shared = R::total(self.block.indicators().zip(&effects).map(|(level, &effect)| effect * sum_of(level)));
        let own = sums.dense.gram.form(&of_r) + sums.weight * mean * mean;
        (own - shared - shared + self.block.sum_of_squares(&effects)).to_f64().max(0.0)
    }
}

/// For each target's fit, its RMSE on the rows of `part`, and that of its mean prediction. `means` are those of the
/// features in training.
pub fn errors_on<'a, R: Real>(
    part: &Sums<R>,
    tally: &Tally,
    design: &Design,
    means: &[f64],
    fits: impl Iterator<Item = &'a Fitted>,
    budget: Budget,
) -> Result<Vec<[f64; 2]>> {
    let mut sums = part.clone();
    sums.grow(tally);
    means[..design.shape.dense].iter().enumerate().for_each(|(column, &mean)| sums.impute(column, mean.into()));
    sums.complete_cells(&design.partial_cells);
    let (fold, _) = Fold::new(&sums, design, budget)?;
    let errors_of = |(target, fitted): (usize, &Fitted)| {
        let mean = fitted.intercept + f64::dot(&fitted.coefficients, means);
        let of_fit = fold.squared_error(fitted.intercept, &fitted.coefficients, design, target);
        let of_mean = fold.squared_error(mean, &vec![0.0; means.len()], design, target);
        [of_fit, of_mean].map(|error| (error / sums.weight.to_f64()).sqrt())
    };
    Ok(fits.enumerate().map(errors_of).collect())
}

/// Each target's squared error at each lambda, pooled over the folds.
pub fn cross_validate<R: Real>(
    moments: &Moments<R>,
    setup: Setup,
    targets: Range<usize>,
    lambdas: &[f64],
    budget: Budget,
) -> Result<Vec<Vec<f64>>> {
    let design = setup.design;
    // The training sums, a part on its way into them, and the fold's own.
    let budget = budget.reserve(moments.pooled_bytes() * 2, "cross-validation")?;
    let mut errors = vec![vec![0.0; lambdas.len()]; targets.len()];
    let weight = each_fold(
        moments,
        design,
        |group| !setup.sparse_terms.contains(&group),
        |training, held_out| {
            let (fold, budget) = Fold::new(&held_out, design, budget)?;
            let mut problem = Problem::new(&training, setup, Asked::Coefficients, targets.len(), budget)?;
            for (point, &lambda) in lambdas.iter().enumerate() {
                let fits = problem.fit(&[lambda], targets.clone(), Asked::Coefficients)?;
                for ((errors, fit), target) in errors.iter_mut().zip(fits).zip(targets.clone()) {
                    errors[point] += fold.squared_error(fit.intercept, &fit.coefficients, design, target);
                }
            }
            Ok(())
        },
    )?;
    errors.iter_mut().flatten().for_each(|error| *error /= weight);
    Ok(errors)
}

/// The fits at one lambda.
struct Candidate {
    /// Each target's intercept and coefficients.
    targets: Vec<(f64, Vec<f64>)>,
    leverages: Variances,
}

/// Fits of some targets, each of which gives a row's leave-one-out error as e/(1 − h). The sums of those are in the order of
/// the lambdas, and then of the targets.
pub struct Candidates {
    /// What is imputed for each dense feature.
    means: Vec<f64>,
    target_columns: Range<usize>,
    decay: Option<(f64, f64)>,
    fits: Vec<Candidate>,
}

impl Candidates {
    pub fn new<R: Real>(sums: &Sums<R>, design: &Design, targets: Range<usize>) -> Self {
        let means = (0..design.shape.dense).map(|j| sums.mean(Variable::Dense(j)).high).collect();
        let target_columns = design.shape.dense + targets.start..design.shape.dense + targets.end;
        Self { means, target_columns, decay: design.decay, fits: Vec::new() }
    }

    /// Adds the targets' fits at one lambda, which have their leverages.
    pub fn push(&mut self, mut estimates: Vec<Estimate>, design: &Design) {
        let posterior = estimates[0].posterior.take().unwrap_or_default();
        let covariance = Covariance {
            factor: &posterior.factor,
            offsets: &posterior.offsets,
            centres: &posterior.centres,
            levels: posterior.levels.as_ref(),
            unit_variance: 1.0,
        };
        let leverages = Variances::new(&covariance, design.shape, |feature| feature);
        let targets = estimates.into_iter().map(|fit| (fit.intercept, fit.coefficients)).collect();
        self.fits.push(Candidate { targets, leverages });
    }
}

impl LeftOutErrors for Candidates {
    fn bytes(&self) -> usize {
        let features = self.fits.first().map_or(0, |fit| fit.targets[0].1.len());
        size_of::<f64>() * self.fits.len() * features * (self.means.len() + self.target_columns.len() + 8)
    }

    fn sums(&self) -> usize {
        self.fits.len() * self.target_columns.len()
    }

    fn scratch(&self, rows: usize) -> usize {
        self.fits.first().map_or(0, |fit| fit.leverages.scratch(rows))
    }

    fn add(&self, tile: &mut Tile, places: &[Vec<usize>], sums: &mut [f64]) {
        let dense = self.means.len();
        tile.impute(|feature| self.means[feature]);
        tile.complete_crosses(|_, column| self.means[column]);
        let feature_of = |term: usize, code: u32| dense + places[term][code as usize];
        let factor = weight_factor(self.decay, tile.weight_exponent);
        for (fit, sums) in self.fits.iter().zip(sums.chunks_mut(self.target_columns.len())) {
            let variances = fit.leverages.of_rows(tile, |term, code| Some(feature_of(term, code)));
            for (((intercept, coefficients), column), sum) in
                fit.targets.iter().zip(self.target_columns.clone()).zip(sums)
            {
                let mut residuals =
                    Vec::from_iter(tile.numbers.column(column)[..tile.rows].iter().map(|y| y - intercept));
                for (column, theta) in coefficients[..dense].iter().enumerate() {
                    f64::axpy(&mut residuals, -theta, tile.numbers.column(column));
                }
                for (term, codes) in tile.codes.iter().enumerate() {
                    for (row, (residual, &code)) in residuals.iter_mut().zip(codes).enumerate() {
                        *residual -= tile.value(term, row) * coefficients[feature_of(term, code)];
                    }
                }
                for (row, (residual, variance)) in residuals.into_iter().zip(&variances).enumerate() {
                    let weight = tile.weight(row) * factor;
                    let left = 1.0 - weight * variance;
                    // A row that alone decides an unpenalised coefficient says nothing of lambda, and its error is 0/0.
                    if left.abs() > LEAST_LEFT {
                        *sum += weight * (residual / left).powi(2);
                    }
                }
            }
        }
    }
}

/// A leverage nearer 1 than this is 1.
const LEAST_LEFT: f64 = 1e-12;
