//! The posterior of the coefficients, and the noise. With σ₁² the noise of a row of weight 1 and S the penalty scales,
//! the covariance is σ₁²(ΦᵀWΦ + λS²)⁻¹. It is kept as a factor F, whose rows are those of σ₁L⁻¹S⁻¹ for the Cholesky
//! factor L of the scaled system. Where levels are eliminated, F has the rows of the other features alone, and the levels
//! have a part of their own.

use faer::Mat;
use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use rayon::prelude::*;

use super::cholesky::Cholesky;
use super::system::System;
use super::tridiagonal::parallelism;
use super::variance::ManyLevels;
use super::{Design, Fitted, Posterior, Sample};
use crate::kernel::{Double, Real};
use crate::runtime::error::{Error, Result};

/// The least n − df, less an allowance for rounding.
const LEAST_FREEDOM: f64 = 2.0 - 1e-9;

/// The posterior for a noise of 1.
#[derive(Clone, Default)]
pub(super) struct UnitPosterior {
    /// F, and each of its rows' entries for the prediction at the centres.
    pub factor: Vec<Vec<f64>>,
    pub offsets: Vec<f64>,
    pub centres: Vec<f64>,
    /// What the prediction at the centres has beside the offsets.
    pub centre_variance: f64,
    /// That of the intercept, which is the prediction where every feature is 0, and that of each coefficient.
    pub intercept_variance: f64,
    pub variances: Vec<f64>,
    pub levels: Option<ManyLevels>,
    /// If there is no `factor`, what each row of the [`SharedPosterior`] is multiplied by to give it.
    pub row_scales: Vec<f64>,
}

/// What the posteriors of many targets share, whatever their lambdas. With G = VDVᵀ, F is (D + λI)^(−1/2) times VᵀS⁻¹.
pub(super) struct SharedPosterior {
    /// The rows of VᵀS⁻¹, and then one for each feature that the solver left out.
    rows: Vec<FactorRow>,
    eigenvalues: Vec<f64>,
}

impl SharedPosterior {
    pub fn new<R: Real>(system: &System<R>, design: &Design) -> Result<Self> {
        let size = system.live.len();
        let matrix = Mat::from_fn(size, size, |i, j| system.matrix.get(i, j).to_f64());
        let mut values = Diag::zeros(size);
        let mut vectors = Mat::zeros(size, size);
        let par = parallelism(size);
        let mut scratch =
            MemBuffer::new(self_adjoint_evd_scratch::<f64>(size, ComputeEigenvectors::Yes, par, Default::default()));
        self_adjoint_evd(
            matrix.as_ref(),
            values.as_mut(),
            Some(vectors.as_mut()),
            par,
            MemStack::new(&mut scratch),
            Default::default(),
        )
        .map_err(|_| Error::input("the posterior's eigenvalues did not converge; give --precise"))?;
        let centres = &system.centres.features;
        let row_of = |k: usize| {
            let entries =
                vectors.col_as_slice(k).iter().zip(&system.inverse_scales).map(|(entry, inverse)| entry * inverse);
            FactorRow::new(system.live.iter().copied().zip(entries), 0.0, centres)
        };
        let mut rows = Vec::from_iter((0..size).map(row_of));
        rows.extend(prior_rows(idle_features(system, design).map(|feature| (feature, 1.0)), design, centres));
        let mut eigenvalues = Vec::from_iter(values.column_vector().iter().map(|value| value.max(0.0)));
        eigenvalues.resize(rows.len(), 0.0);
        Ok(Self { rows, eigenvalues })
    }

    /// The posterior at one lambda.
    pub fn at<R: Real>(&self, lambda: f64, system: &System<R>, sample: Sample) -> UnitPosterior {
        let centres = &system.centres.features;
        let centre_variance = sample.intercept / sample.weight;
        let mut posterior = UnitPosterior {
            centres: centres.iter().map(|centre| centre.high).collect(),
            centre_variance,
            intercept_variance: centre_variance,
            variances: vec![0.0; centres.len()],
            row_scales: self.eigenvalues.iter().map(|value| (value + lambda).sqrt().recip()).collect(),
            ..UnitPosterior::default()
        };
        for (row, scale) in self.rows.iter().zip(&posterior.row_scales) {
            posterior.variances.iter_mut().zip(&row.entries).for_each(|(sum, entry)| *sum += (scale * entry).powi(2));
            posterior.intercept_variance += (scale * row.at_zero).powi(2);
        }
        posterior
    }

    pub fn into_factor(self) -> Vec<Vec<f64>> {
        self.rows.into_iter().map(|row| row.entries).collect()
    }
}

fn idle_features<R: Real>(system: &System<R>, design: &Design) -> impl Iterator<Item = usize> {
    (0..design.features()).filter(|feature| system.live.binary_search(feature).is_err())
}

/// A feature that never varies keeps its prior, unless it is standardised, and so has no scale. Each of `idle` comes
/// with its lambda.
fn prior_rows(idle: impl Iterator<Item = (usize, f64)>, design: &Design, centres: &[Double]) -> Vec<FactorRow> {
    let has_prior = |&(feature, lambda): &(usize, f64)| {
        lambda > 0.0 && design.components[feature].is_some() && !design.is_standardised(feature)
    };
    let row_of = |(feature, lambda): (usize, f64)| {
        let prior = (lambda.sqrt() * design.penalty_scale(feature, 0.0)).recip();
        FactorRow::new(std::iter::once((feature, prior)), 0.0, centres)
    };
    idle.filter(has_prior).map(row_of).collect()
}

/// A row of F.
pub(super) struct FactorRow {
    entries: Vec<f64>,
    offset: f64,
    /// Its entry for the intercept.
    at_zero: f64,
}

impl FactorRow {
    /// `entries` are features, each with its entry.
    pub fn new<R: Real>(entries: impl Iterator<Item = (usize, R)>, offset: R, centres: &[Double]) -> Self {
        let mut row = vec![0.0; centres.len()];
        let mut at_zero = offset.widen();
        for (feature, value) in entries {
            row[feature] = value.to_f64();
            at_zero -= value.widen() * centres[feature];
        }
        Self { entries: row, offset: offset.to_f64(), at_zero: at_zero.high }
    }
}

impl UnitPosterior {
    /// A posterior with these rows. `idle` are the features that the solver left out, each with its lambda.
    pub fn new(
        mut rows: Vec<FactorRow>,
        idle: impl Iterator<Item = (usize, f64)>,
        design: &Design,
        centres: &[Double],
    ) -> Self {
        rows.extend(prior_rows(idle, design, centres));
        let mut variances = vec![0.0; centres.len()];
        for row in &rows {
            variances.iter_mut().zip(&row.entries).for_each(|(variance, entry)| *variance += entry * entry);
        }
        Self {
            offsets: rows.iter().map(|row| row.offset).collect(),
            centres: centres.iter().map(|centre| centre.high).collect(),
            centre_variance: 0.0,
            intercept_variance: rows.iter().map(|row| row.at_zero.powi(2)).sum(),
            variances,
            levels: None,
            row_scales: Vec::new(),
            factor: rows.into_iter().map(|row| row.entries).collect(),
        }
    }

    /// The posterior of a system that is factored whole, at one lambda.
    pub fn of_system<R: Real>(
        cholesky: &Cholesky<R>,
        system: &System<R>,
        design: &Design,
        lambda: f64,
        sample: Sample,
    ) -> Self {
        let centres = &system.centres.features;
        let solved_row = |row: usize| {
            let scaled = cholesky.inverse_factor_row(row).into_iter().zip(&system.inverse_scales);
            let values = scaled.map(|(value, &inverse_scale)| value * inverse_scale.into());
            FactorRow::new(system.live.iter().copied().zip(values), R::default(), centres)
        };
        let rows = (0..cholesky.rank).into_par_iter().map(solved_row).collect();
        let idle = idle_features(system, design);
        let mut posterior = Self::new(rows, idle.map(|feature| (feature, lambda)), design, centres);
        posterior.offsets.clear();
        posterior.centre_variance = sample.intercept / sample.weight;
        posterior.intercept_variance += posterior.centre_variance;
        posterior
    }

    /// The posterior at the noise of a fit.
    pub fn with_noise_of(mut self, fitted: &Fitted, sample: Sample) -> Result<Posterior> {
        let freedom = sample.n - fitted.df.unwrap_or(0.0);
        if freedom < LEAST_FREEDOM {
            return Err(Error::input(format!(
                "--posterior needs n − df of at least 2, and it is {freedom:.2}; raise --lambda, or give more rows \
                 (under --by, raise --min-group-rows)"
            )));
        }
        let unit_variance = fitted.precisions.map_or(fitted.rss / freedom, |(_, noise)| noise.recip());
        let sigma = unit_variance.sqrt();
        self.factor
            .iter_mut()
            .flatten()
            .chain(&mut self.offsets)
            .chain(&mut self.row_scales)
            .for_each(|entry| *entry *= sigma);
        Ok(Posterior {
            noise_variance: unit_variance * sample.n / sample.weight,
            unit_variance,
            freedom,
            centre_variance: unit_variance * self.centre_variance,
            intercept_std_error: sigma * self.intercept_variance.sqrt(),
            std_errors: self.variances.iter().map(|variance| sigma * variance.sqrt()).collect(),
            factor: self.factor,
            row_scales: self.row_scales,
            offsets: self.offsets,
            centres: self.centres,
            levels: self.levels,
        })
    }
}
