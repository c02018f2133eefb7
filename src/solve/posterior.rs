//! The posterior of the coefficients: σ²(Σw/n)(ΦᵀWΦ + λS²)⁻¹, and the noise σ².

use rayon::prelude::*;

use super::cholesky::Cholesky;
use super::system::System;
use super::{Design, Fitted, Sample};
use crate::kernel::{Double, Real};
use crate::runtime::error::{Error, Result};

#[derive(Debug, Clone)]
pub struct Posterior {
    /// The noise of a row of mean weight.
    pub noise_variance: f64,
    /// The noise of a row of weight 1. Over lambda, it is the prior variance of a level's effect.
    pub unit_variance: f64,
    /// n − df.
    pub freedom: f64,
    /// The variance of the prediction at the features' centres.
    pub centre_variance: f64,
    pub intercept_std_error: f64,
    /// F, with FᵀF the covariance. A variance taken from it is a sum of squares, and so keeps its digits.
    pub factor: Vec<Vec<f64>>,
}

impl Posterior {
    pub(super) fn new<R: Real>(
        cholesky: &Cholesky<R>,
        system: &System<R>,
        design: &Design,
        fitted: &Fitted,
        sample: Sample,
    ) -> Result<Self> {
        let (lambda, freedom) = (fitted.pick.lambda, sample.n - fitted.df.unwrap_or(0.0));
        if freedom < 2.0 - 1e-9 {
            let message = format!(
                "--posterior needs n − df of at least 2, and it is {freedom:.2}; raise --lambda, or give more rows"
            );
            return Err(Error::input(message));
        }
        // The noise of a row of weight 1.
        let unit_variance = fitted.precisions.map_or(fitted.rss / freedom, |(_, noise)| noise.recip());
        let (root, features) = (unit_variance.sqrt(), design.groups.len());
        let row_of = |entries: &mut dyn Iterator<Item = (usize, R)>| {
            let (mut row, mut at_zero) = (vec![0.0; features], Double::default());
            for (j, value) in entries {
                row[j] = root * value.to_f64();
                at_zero += value.widen() * system.centres[design.column(j)];
            }
            (row, (root * at_zero.high).powi(2))
        };
        let solved = |k: usize| {
            let scaled = cholesky
                .inverse_factor_row(k)
                .into_iter()
                .zip(&system.inverse_scales)
                .map(|(value, &inverse_scale)| value * inverse_scale.into());
            row_of(&mut system.live.iter().copied().zip(scaled))
        };
        let mut rows: Vec<_> = (0..cholesky.rank).into_par_iter().map(solved).collect();
        // A feature that never varies keeps its prior, unless its scale is 0 too.
        let has_prior =
            |j: &usize| lambda > 0.0 && design.groups[*j].is_some() && design.standardised.get(*j) != Some(&true);
        let unseen = (0..features).filter(has_prior).filter(|j| system.live.binary_search(j).is_err());
        rows.extend(unseen.map(|j| row_of(&mut [(j, lambda.sqrt().recip().into())].into_iter())));
        let centre_variance = sample.intercept * unit_variance / sample.weight;
        let intercept_std_error = (centre_variance + rows.iter().map(|row| row.1).sum::<f64>()).sqrt();
        let (noise_variance, factor) =
            (unit_variance * sample.n / sample.weight, rows.into_iter().map(|row| row.0).collect());
        Ok(Self { noise_variance, unit_variance, freedom, centre_variance, intercept_std_error, factor })
    }
}
