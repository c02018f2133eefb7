//! What every solver returns, and the steps towards it that they share.

use super::design::Sample;
use super::pick::{PathPoint, Pick};
use crate::kernel::Double;

/// The features whose coefficient paths are kept, and the points on each.
pub const TRACED: usize = 12;
pub(super) const TRACE_POINTS: usize = 40;
/// An RSS below this share of the total has lost most of its digits in float64.
const LEAST_RSS_SHARE: f64 = 1e-12;
/// The relative errors from rounding that are accepted: without a penalty, with one, and if they hide in the noise.
const UNPENALISED_ERROR: f64 = 1e-11;
const PENALISED_ERROR: f64 = 1e-7;
const HIDDEN_ERROR: f64 = 1e-3;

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

/// How some coefficients change with lambda.
#[derive(Debug, Clone, Default)]
pub struct Traces {
    pub lambdas: Vec<f64>,
    /// Each feature, with its coefficient at each lambda.
    pub features: Vec<(usize, Vec<f64>)>,
}

/// The fit of one target.
#[derive(Debug, Clone, Default)]
pub struct Fitted {
    pub pick: Pick,
    pub intercept: f64,
    pub coefficients: Vec<f64>,
    pub rss: f64,
    /// The RSS of the mean alone, or of zero if there is no intercept.
    pub total: f64,
    pub is_constant: bool,
    pub df: Option<f64>,
    /// The prior's precision and the noise's.
    pub precisions: Option<(f64, f64)>,
    pub posterior: Option<Posterior>,
    /// Gradient descent's bound, and whether that met the tolerance.
    pub gap: Option<(f64, bool)>,
    /// The variance of each column's contribution to the prediction.
    pub influence: Vec<f64>,
    /// A column that alone predicts the target all but perfectly.
    pub giveaway: Option<u32>,
    /// GCV along the whole path, where no search gave a path.
    pub curve: Vec<PathPoint>,
    pub traces: Traces,
}

impl Fitted {
    /// Whether the RSS, which is found by subtraction, has lost most of its digits in float64.
    pub(super) fn is_rss_lost_in_rounding(&self) -> bool {
        self.rss < LEAST_RSS_SHARE * self.total
    }
}

#[derive(Debug, Clone, Default)]
pub struct Solution {
    pub targets: Vec<Fitted>,
    /// Each feature's mean and standard deviation.
    pub means: Vec<f64>,
    pub spreads: Vec<f64>,
    pub sample: Sample,
    /// The positive eigenvalues of the centred, scaled ΦᵀWΦ, descending, if they were found.
    pub eigenvalues: Option<Vec<f64>>,
    /// The features that vary.
    pub live: usize,
    pub rank: Option<usize>,
    /// Whether float64 rounding would show in the result.
    pub is_doubtful: bool,
    /// Passes over stored rows.
    pub passes: usize,
}

/// The features whose contributions spread the most.
pub fn leading(coefficients: &[f64], spreads: &[f64]) -> Vec<usize> {
    let size = |j: usize| (coefficients[j] * spreads[j]).abs();
    let mut best: Vec<usize> = Vec::new();
    for j in (0..coefficients.len()).filter(|&j| size(j) > 0.0) {
        if best.len() < TRACED || size(j) > size(best[TRACED - 1]) {
            best.insert(best.partition_point(|&other| size(other) >= size(j)), j);
            best.truncate(TRACED);
        }
    }
    best
}

/// The intercept ȳ − Σθⱼx̄ⱼ, from the target's centre and each coefficient with its feature's centre. The terms can
/// cancel, so they are added in double-double.
pub(super) fn intercept(target_centre: Double, terms: impl Iterator<Item = (Double, Double)>) -> f64 {
    let mut intercept = target_centre;
    for (coefficient, centre) in terms {
        intercept -= coefficient * centre;
    }
    // Adding 0 turns -0 into 0.
    intercept.high + 0.0
}

/// Whether rounding, of estimated relative size `error`, would show in a fit at `lambda`. Up to a point it may hide in
/// the noise, which is asked of `is_lost_in_noise`.
pub(super) fn would_show(error: f64, lambda: f64, is_lost_in_noise: impl FnOnce() -> bool) -> bool {
    if lambda == 0.0 {
        return error > UNPENALISED_ERROR;
    }
    error > PENALISED_ERROR && !(error < HIDDEN_ERROR && is_lost_in_noise())
}
