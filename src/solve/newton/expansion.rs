//! The second-order expansion of one row's deviance d about its linear predictor η: the score g = −d′/2, and the
//! curvature h = d″/2.

use crate::kernel::dot;
use crate::settings::loss::{MOST_LOGARITHM, decay, log_loss, mean_of_logarithm, softplus};
use crate::settings::{Link, Loss};
use crate::tally::{LossSums, MEDIAN_MULTIPLES};

/// A working weight is at least this share of the score, so that a row which is surely and wrongly predicted keeps a
/// working response that float64 can square beside the others.
const LEAST_WEIGHT: f64 = 1e-9;
/// Towards the typical size of the residuals, none counts as more than this many times a robust loss's scale.
const FARTHEST_RESIDUAL: f64 = 1e8;

/// What the expansion takes of one fit, beside its coefficients.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Stage {
    /// Before there are any coefficients, a row is expanded about a prediction this share of the way from that of a model with
    /// just that intercept and the offsets to its own target, and a robust loss is taken for the squared one.
    pub start: Option<(f64, f64)>,
    /// Huber's threshold, or the bandwidth by which a quantile's loss is smoothed. Then the same in the pass before.
    pub scale: f64,
    pub last_scale: f64,
    /// Under those losses most rows have no curvature. Each has at least this share of the weight with which its parabola
    /// would lie above its loss everywhere, so that at 1 no step can overshoot (Hunter and Lange, 2004).
    pub damping: f64,
    /// While lambda is chosen, every row has the mean curvature instead. A small level's own is mostly chance, and where it is
    /// near 0 the level's effect would seem huge. For many classes, only whether there is one matters.
    pub common_weight: Option<f64>,
    /// The latest median of the residuals' sizes.
    pub median: f64,
    /// The intercept of the model that has only that and the offsets, unless its deviance is known.
    pub baseline: Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct Expansion {
    score: f64,
    curvature: f64,
    weight: f64,
    /// See the same fields of [`LossSums`].
    pearson: f64,
    bend: f64,
}

/// The probability of some log odds, and 1 less that, each with all its digits.
#[inline(always)]
fn probabilities(odds: f64) -> (f64, f64) {
    let small = decay(odds);
    let greater = (1.0 + small).recip();
    if odds >= 0.0 { (greater, small * greater) } else { (small * greater, greater) }
}

/// Twice the pinball loss, convolved with a logistic density of this `bandwidth` (He and others, 2023).
fn smoothed_pinball(level: f64, residual: f64, bandwidth: f64) -> f64 {
    2.0 * (level * residual + bandwidth * softplus(-residual / bandwidth))
}

impl Stage {
    #[inline(always)]
    fn expansion(&self, loss: Loss, target: f64, linear: f64) -> Expansion {
        let residual = target - linear;
        let smooth = |score: f64, curvature: f64, variance: f64, slope: f64| Expansion {
            score,
            curvature,
            weight: curvature.max(LEAST_WEIGHT * score.abs()).max(f64::MIN_POSITIVE),
            pearson: score * score / variance.max(LEAST_WEIGHT * score.abs()).max(f64::MIN_POSITIVE),
            bend: slope * slope * curvature,
        };
        let robust = |score: f64, curvature: f64, above: f64| Expansion {
            score,
            curvature,
            weight: self.common_weight.unwrap_or(curvature.max(self.damping * above)),
            pearson: score * score,
            bend: 0.0,
        };
        match loss {
            Loss::Logistic => {
                let (yes, no) = probabilities(linear);
                smooth(target * no - (1.0 - target) * yes, yes * no, yes * no, no - yes)
            }
            Loss::Poisson => {
                let mean = mean_of_logarithm(linear);
                smooth(target - mean, mean, mean, 1.0)
            }
            // This is the observed curvature. With the expected one, convergence would be only linear.
            Loss::Gamma | Loss::Tweedie(_) => {
                let (power, linear) = (loss.power().unwrap_or(1.0), linear.clamp(-MOST_LOGARITHM, MOST_LOGARITHM));
                let (of_target, of_mean) = (target * ((1.0 - power) * linear).exp(), ((2.0 - power) * linear).exp());
                let curvature = (2.0 - power) * of_mean + (power - 1.0) * of_target;
                smooth(of_target - of_mean, curvature, of_mean, (2.0 - power).max(power - 1.0))
            }
            Loss::Huber if self.start.is_none() && residual.abs() > self.scale => {
                robust(self.scale.copysign(residual), 0.0, self.scale / residual.abs())
            }
            Loss::Quantile(level) if self.start.is_none() => {
                let (above, below) = probabilities(residual / self.scale);
                let curvature = above * below / self.scale;
                let secant = if residual == 0.0 { curvature } else { (above - below) / (2.0 * residual) };
                robust(level - below, curvature, secant)
            }
            Loss::Squared | Loss::Huber | Loss::Quantile(_) => robust(residual, 1.0, 0.0),
        }
    }

    /// The linear predictor about which a row is expanded, if its coefficients give `linear`.
    #[inline(always)]
    pub fn origin(&self, loss: Loss, target: f64, linear: f64, offset: f64) -> f64 {
        let Some((share, intercept)) = self.start else { return linear + offset };
        let mean = loss.link().inverse(intercept + offset);
        loss.link().of(mean + share * (target - mean))
    }

    /// Adds a row of this `weight` to `sums`, and returns its score and its working weight. `linear` includes `offset`.
    #[inline(always)]
    pub fn expand(&self, loss: Loss, [target, linear, offset, weight]: [f64; 4], sums: &mut LossSums) -> (f64, f64) {
        let row = self.expansion(loss, target, linear);
        let reported = loss.deviance(target, linear, self.scale);
        let residual = target - linear;
        let mut minimised = [reported; 2];
        match loss {
            Loss::Logistic => sums.log_loss += weight * log_loss(target, linear),
            Loss::Quantile(level) if self.start.is_none() => {
                minimised = [self.scale, self.last_scale].map(|bandwidth| smoothed_pinball(level, residual, bandwidth));
                sums.smoothing_gap += weight * (reported - 2.0 * residual * row.score);
                sums.below += weight * f64::from(residual < 0.0);
                sums.smoothed_below += weight * (level - row.score);
            }
            Loss::Huber => minimised[1] = loss.deviance(target, linear, self.last_scale),
            _ => {}
        }
        if loss.link() == Link::Identity {
            sums.roots += weight * residual.abs().min(FARTHEST_RESIDUAL * self.scale).sqrt();
            for (within, multiple) in sums.within.iter_mut().zip(MEDIAN_MULTIPLES) {
                *within += weight * f64::from(residual.abs() <= multiple * self.median);
            }
        }
        sums.weight += weight;
        sums.deviance += weight * minimised[0];
        sums.deviance_at_last_scale += weight * minimised[1];
        sums.reported += weight * reported;
        sums.working_squares += weight * row.score * (row.score / row.weight);
        sums.pearson += weight * row.pearson;
        sums.curvature += weight * row.curvature;
        sums.bend += weight * row.bend;
        sums.fractions += weight * f64::from(target.trunc() != target);
        if let Some(intercept) = self.baseline {
            let alone = Self { damping: 1.0, common_weight: None, ..*self }.expansion(loss, target, intercept + offset);
            let score = match loss {
                Loss::Quantile(level) => level - f64::from(target < intercept + offset),
                _ => alone.score,
            };
            let parts = [loss.deviance(target, intercept + offset, self.scale), score, alone.weight];
            for (sum, part) in sums.baseline.iter_mut().zip(parts) {
                *sum += weight * part;
            }
        }
        (row.score, row.weight)
    }
}

/// The same for a row of one of three or more classes. It turns each class's linear predictor in `values` into its score.
///
/// The curvature is the matrix diag(p) − ppᵀ of the probabilities p. The classes share one working weight, which is at least
/// its largest eigenvalue, so that one Gram matrix serves them all. That overstates the degrees of freedom, so while lambda
/// `is_chosen` it is the mean eigenvalue.
pub fn expand_classes(values: &mut [f64], class: usize, weight: f64, is_chosen: bool, sums: &mut LossSums) -> f64 {
    let highest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let of_class = values[class] - highest;
    values.iter_mut().for_each(|value| *value = (*value - highest).exp());
    let total: f64 = values.iter().sum();
    let greatest = total.recip();
    let trace = 1.0 - dot(values, values) * greatest * greatest;
    let working = match is_chosen {
        true => trace / (values.len() - 1) as f64,
        false => greatest.min(2.0 * greatest * (1.0 - greatest)),
    };
    let working = working.max(LEAST_WEIGHT);
    for (number, value) in values.iter_mut().enumerate() {
        *value = f64::from(number == class) - *value / total;
    }
    let squares = weight * dot(values, values);
    sums.working_squares += squares / working;
    sums.pearson += squares;
    let loss = total.ln() - of_class;
    sums.weight += weight;
    sums.log_loss += weight * loss;
    for deviance in [&mut sums.deviance, &mut sums.deviance_at_last_scale, &mut sums.reported] {
        *deviance += 2.0 * weight * loss;
    }
    sums.curvature += weight * trace;
    working
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_and_curvatures_are_the_derivatives_of_the_deviance() {
        let stage = Stage { scale: 0.7, last_scale: 0.7, ..Stage::default() };
        let at = |loss: Loss, target: f64, linear: f64| {
            let mut sums = LossSums::default();
            let (score, _) = stage.expand(loss, [target, linear, 0.0, 1.0], &mut sums);
            (sums.deviance, score, sums.curvature)
        };
        let losses = "squared logistic poisson gamma tweedie:1.3 quantile:0.8 huber".split(' ');
        for loss in losses.map(|name| name.parse().unwrap()) {
            for (target, linear) in [(1.0, 0.6), (0.25, -2.0), (0.5, 3.0)] {
                let step = 1e-4;
                let [below, here, above] = [-step, 0.0, step].map(|shift| at(loss, target, linear + shift));
                assert!(((below.0 - above.0) / (4.0 * step) - here.1).abs() < 1e-6, "{loss}");
                assert!(((below.1 - above.1) / (2.0 * step) - here.2).abs() < 1e-6, "{loss}");
            }
        }
    }
}
