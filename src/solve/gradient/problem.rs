//! The objective for one target and one lambda, Σw(y − Xθ)² + λΣsⱼ²θⱼ², and products with its Hessian.
//!
//! X and y are centred by their offsets. The stored rows are not, so that sparse ones stay sparse:
//! each product is taken with the stored values and corrected afterwards.

use super::vectors::{sum, weighted_sum};
use crate::solve::store::products::{add_scaled, gather, scatter};
use crate::solve::store::{Statistics, Store, View};

/// Several vectors are multiplied at once, one in each lane. This lane holds the coefficients.
pub const THETA: usize = 0;

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub store: &'a Store,
    pub statistics: &'a Statistics,
    pub target: usize,
    pub lambda: f64,
}

/// How the coefficients fit the rows read so far.
#[derive(Clone, Copy, Default)]
pub struct FitSums {
    /// Σw(y − ŷ)².
    pub rss: f64,
    /// Σwŷ.
    pub predictions: f64,
    /// Σwŷ².
    pub squared_predictions: f64,
}

/// What a product accumulates over the rows read so far, beside its sums for each feature.
pub struct Running<const N: usize> {
    /// offsetsᵀv, which centres the products with each lane's vector v.
    pub shift: [f64; N],
    /// Each lane's Σw·Xv, or in the lane of the coefficients Σw(Xθ − y).
    pub residuals: [f64; N],
    pub fit: FitSums,
}

impl Problem<'_> {
    /// λs².
    #[inline(always)]
    pub fn penalty(&self, position: usize) -> f64 {
        self.lambda * self.statistics.scale(position).powi(2)
    }

    /// λΣsⱼ²θⱼ².
    pub fn total_penalty(&self, theta: &[f64]) -> f64 {
        let [total] = sum(theta.len(), |range| [range.map(|j| self.penalty(j) * theta[j] * theta[j]).sum()]);
        total
    }

    /// Starts a product with the vectors in `lanes`.
    pub fn begin_product<const N: usize>(&self, lanes: &[[f64; N]]) -> Running<N> {
        Running { shift: weighted_sum(&self.statistics.offsets, lanes), residuals: [0.0; N], fit: FitSums::default() }
    }

    /// Accumulates XᵀW(Xv) in `sums` for each lane's vector v, or XᵀW(Xθ − y) in the lane of the coefficients.
    pub fn multiply<const N: usize>(
        &self,
        views: &[View],
        lanes: &[[f64; N]],
        sums: &mut [[f64; N]],
        running: &mut Running<N>,
    ) {
        let mut products = gather(views, lanes);
        let target_offset = self.statistics.target_offsets[self.target];
        for (view, products) in views.iter().zip(&mut products) {
            for (row, product) in view.rows.clone().zip(products) {
                let weight = view.weight(row);
                let prediction = product[THETA] - running.shift[THETA];
                let error = prediction - (view.target(row, self.target) - target_offset);
                let residual = |lane: usize| if lane == THETA { error } else { product[lane] - running.shift[lane] };
                *product = std::array::from_fn(|lane| weight * residual(lane));
                add_scaled(&mut running.residuals, 1.0, product);
                running.fit.rss += weight * error * error;
                running.fit.predictions += weight * prediction;
                running.fit.squared_predictions += weight * prediction * prediction;
            }
        }
        scatter(views, &products, sums, add_scaled);
    }

    /// Completes one entry of a product with v, whose entry is `value`: it is centred, scaled by
    /// `factor`, and given the penalty's part. That is factor·(sum − offset·residual) + λs²·value.
    #[inline(always)]
    pub fn complete(&self, position: usize, sum: f64, residual: f64, factor: f64, value: f64) -> f64 {
        let entry = factor * (sum - self.statistics.offsets[position] * residual) + self.penalty(position) * value;
        if self.statistics.takes_part(position) { entry } else { 0.0 }
    }

    /// A bound on (objective − optimum)/optimum, from half the gradient, g. The objective is strongly
    /// convex by its penalty, so it exceeds the optimum by at most Σgⱼ²/(λsⱼ²).
    pub fn bound(&self, gradient: &[f64], objective: f64) -> f64 {
        let term = |j: usize| gradient[j] * (gradient[j] / self.penalty(j));
        let [excess] = sum(gradient.len(), |range| [range.map(term).sum()]);
        if excess == 0.0 { 0.0 } else { excess / (objective - excess).max(0.0) }
    }
}
