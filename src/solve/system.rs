//! The normal equations of some sums: filled, centred, and scaled so that the penalty is λ‖u‖².

use super::{Design, Goal};
use crate::kernel::{Double, Real, Triangle};
use crate::moments::Sums;
use crate::runtime::error::Result;

pub struct System<R> {
    /// The features that take part. The others have coefficient 0.
    pub live: Vec<usize>,
    /// 1/s for each of those: its coefficient is this times its u.
    pub inverse_scales: Vec<f64>,
    pub matrix: Triangle<R>,
    /// For each target, Φᵀy and yᵀy.
    pub rights: Vec<Vec<R>>,
    pub totals: Vec<R>,
    /// What was taken from each column of the sums: its mean, or nothing without an intercept.
    pub centres: Vec<Double>,
}

impl Design<'_> {
    /// A feature's column in the sums, where the targets come before the indicators.
    pub(super) fn column(&self, feature: usize) -> usize {
        if feature < self.shape.dense { feature } else { feature + self.shape.targets }
    }
}

impl<R: Real> System<R> {
    /// The system of filled sums.
    pub fn new(sums: &Sums<R>, design: &Design, goal: &Goal) -> Result<Self> {
        let (weight, numbers) = (sums.weight.to_f64(), sums.numbers());
        let means = Vec::from_iter((0..numbers + sums.indicators()).map(|j| sums.mean(j)));
        let variance = |j: usize| sums.comoment(j, j).to_f64() / weight;
        let spread = |j: usize| (variance(j) + if goal.intercept { 0.0 } else { means[j].high.powi(2) }).sqrt();
        let is_live = |j: usize| match j.checked_sub(numbers) {
            None => sums.varies(j) || (!goal.intercept && means[j].high != 0.0),
            Some(k) => means[j].high > 0.0 && !(goal.intercept && design.is_everywhere[k]),
        };
        (0..numbers).filter(|&j| is_live(j)).try_for_each(|j| design.check_spread(j, spread(j)))?;
        let live = Vec::from_iter(
            (0..design.groups.len()).filter(|&j| design.groups[j].is_some() && is_live(design.column(j))),
        );
        let inverse_scales = live
            .iter()
            .map(|&j| if design.standardised.get(j) == Some(&true) { spread(j).recip() } else { 1.0 })
            .collect();
        let centres = if goal.intercept { means.clone() } else { vec![Double::default(); means.len()] };
        Ok(Self::about(sums, design, live, inverse_scales, centres))
    }

    /// The system of filled sums with given features, scales and centres.
    pub fn about(
        sums: &Sums<R>,
        design: &Design,
        live: Vec<usize>,
        inverse_scales: Vec<f64>,
        centres: Vec<Double>,
    ) -> Self {
        let offsets = Vec::from_iter(centres.iter().enumerate().map(|(j, &centre)| R::narrow(sums.mean(j) - centre)));
        let product = |a: usize, b: usize| sums.comoment(a, b) + sums.weight * offsets[a] * offsets[b];
        let columns = Vec::from_iter(live.iter().map(|&j| design.column(j)));
        let matrix = Triangle::from_fn(live.len(), |i, j| {
            product(columns[i], columns[j]) * inverse_scales[i].into() * inverse_scales[j].into()
        });
        let targets = design.shape.dense..design.shape.numbers();
        let right = |target| {
            columns
                .iter()
                .zip(&inverse_scales)
                .map(|(&j, &inverse_scale)| product(j, target) * inverse_scale.into())
                .collect()
        };
        let (rights, totals) =
            (targets.clone().map(right).collect(), targets.map(|target| product(target, target)).collect());
        Self { live, inverse_scales, matrix, rights, totals, centres }
    }

    /// The least L1 penalty that zeroes every coefficient of a target.
    pub fn highest_l1(&self, target: usize) -> f64 {
        2.0 * self.rights[target].iter().map(|value| value.to_f64().abs()).fold(f64::MIN_POSITIVE, f64::max)
    }

    /// Σw(y − ŷ)² for a target at `u`.
    pub fn rss(&self, target: usize, u: &[R]) -> f64 {
        let right = &self.rights[target];
        let mut slope = self.matrix.times(u);
        R::axpy(&mut slope, (-1.0).into(), right);
        (self.totals[target] - R::dot(u, right) + R::dot(u, &slope)).to_f64().max(0.0)
    }

    /// The intercept, and every feature's coefficient in the data's units.
    pub fn coefficients(&self, design: &Design, target: usize, u: &[R]) -> (f64, Vec<f64>) {
        let (mut intercept, mut coefficients) =
            (self.centres[design.shape.dense + target], vec![0.0; design.groups.len()]);
        for ((&j, &inverse_scale), &u) in self.live.iter().zip(&self.inverse_scales).zip(u) {
            let coefficient = u * inverse_scale.into();
            coefficients[j] = coefficient.to_f64() + 0.0;
            intercept -= coefficient.widen() * self.centres[design.column(j)];
        }
        (intercept.high + 0.0, coefficients)
    }
}
