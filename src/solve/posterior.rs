//! The posterior of the coefficients, and the noise. With σ₁² the noise of a row of weight 1 and S the penalty scales,
//! the covariance is σ₁²(ΦᵀWΦ + λS²)⁻¹. It is kept as a factor F, whose rows are those of σ₁L⁻¹S⁻¹ for the Cholesky
//! factor L of the scaled system.

use rayon::prelude::*;

use super::cholesky::Cholesky;
use super::system::System;
use super::{Design, Fitted, Posterior, Sample};
use crate::kernel::{Double, Real};
use crate::runtime::error::{Error, Result};

/// The least n − df, less an allowance for rounding.
const LEAST_FREEDOM: f64 = 2.0 - 1e-9;

/// A row of F.
struct FactorRow {
    entries: Vec<f64>,
    /// What it adds to the variance of the intercept, which is the prediction where every feature is 0.
    intercept_variance: f64,
}

impl FactorRow {
    /// `entries` are features, each with its entry over σ₁.
    fn new<R: Real>(entries: impl Iterator<Item = (usize, R)>, sigma: f64, centres: &[Double]) -> Self {
        let mut row = vec![0.0; centres.len()];
        let mut at_zero = Double::default();
        for (feature, value) in entries {
            row[feature] = sigma * value.to_f64();
            at_zero += value.widen() * centres[feature];
        }
        Self { entries: row, intercept_variance: (sigma * at_zero.high).powi(2) }
    }
}

pub(super) fn of<R: Real>(
    cholesky: &Cholesky<R>,
    system: &System<R>,
    design: &Design,
    fitted: &Fitted,
    sample: Sample,
) -> Result<Posterior> {
    let lambda = fitted.pick.lambda;
    let freedom = sample.n - fitted.df.unwrap_or(0.0);
    if freedom < LEAST_FREEDOM {
        return Err(Error::input(format!(
            "--posterior needs n − df of at least 2, and it is {freedom:.2}; raise --lambda, or give more rows"
        )));
    }
    let unit_variance = fitted.precisions.map_or(fitted.rss / freedom, |(_, noise)| noise.recip());
    let sigma = unit_variance.sqrt();
    let centres = &system.centres.features;
    let solved_row = |row: usize| {
        let scaled = cholesky.inverse_factor_row(row).into_iter().zip(&system.inverse_scales);
        let values = scaled.map(|(value, &inverse_scale)| value * inverse_scale.into());
        FactorRow::new(system.live.iter().copied().zip(values), sigma, centres)
    };
    let mut rows: Vec<FactorRow> = (0..cholesky.rank).into_par_iter().map(solved_row).collect();
    // A feature that never varies keeps its prior, unless it is standardised, and so has no scale.
    for feature in (0..design.features()).filter(|feature| system.live.binary_search(feature).is_err()) {
        if lambda > 0.0 && design.groups[feature].is_some() && !design.is_standardised(feature) {
            let prior = (lambda.sqrt() * design.penalty_scale(feature, 0.0)).recip();
            rows.push(FactorRow::new(std::iter::once((feature, R::from(prior))), sigma, centres));
        }
    }
    let centre_variance = sample.intercept * unit_variance / sample.weight;
    Ok(Posterior {
        noise_variance: unit_variance * sample.n / sample.weight,
        unit_variance,
        freedom,
        centre_variance,
        intercept_std_error: (centre_variance + rows.iter().map(|row| row.intercept_variance).sum::<f64>()).sqrt(),
        factor: rows.into_iter().map(|row| row.entries).collect(),
    })
}
