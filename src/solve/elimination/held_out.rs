//! The errors of a fit on rows that it has not seen, from their sums. The levels stay sparse.

use super::levels::LevelBlock;
use super::problem::features_of;
use crate::kernel::{Double, Real};
use crate::moments::{IndicatorSet, Sums, Variable};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::solve::{Design, Fitted};
use crate::tally::Tally;

/// The imputed sums of a fold.
pub struct Fold<'a, R: Real> {
    sums: &'a Sums<R>,
    block: LevelBlock<R>,
    level_features: Vec<u32>,
}

impl<'a, R: Real> Fold<'a, R> {
    /// The fold, and what it leaves of the budget.
    pub fn new(sums: &'a Sums<R>, design: &Design, budget: Budget) -> Result<(Self, Budget)> {
        let all_terms = Vec::from_iter((1..=design.shape.categories).map(IndicatorSet));
        let (block, budget) = LevelBlock::new(sums, design, &all_terms, budget)?;
        Ok((Self { sums, level_features: features_of(&block, design), block }, budget))
    }

    /// Σw(y − ŷ)². With r = y − θᵀx over the dense features, c its mean less the intercept, and a the sum of a row's
    /// effects, that is Σw(r − its mean + c − a)².
    pub fn squared_error(&self, intercept: f64, coefficients: &[f64], design: &Design, target: usize) -> f64 {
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
        let of_numbers = sums.dense.gram.form(&of_r) + sums.weight * mean * mean;
        (of_numbers - shared - shared + self.block.sum_of_squares(&effects)).to_f64().max(0.0)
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
    for (column, &mean) in means[..design.shape.dense].iter().enumerate() {
        sums.impute(column, mean.into());
    }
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
