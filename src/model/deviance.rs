//! The scores that go with a loss other than the squared one: the deviance, and the loss's own measures.

use faer::Mat;
use serde::Serialize;

use super::Response;
use super::probabilities::probabilities_of;
use super::ranking::Auc;
use crate::settings::loss::log_loss;
use crate::settings::{Link, Loss};
use crate::tally::{CalibrationRow, OddsHistogram};
use crate::tile::Tile;

/// No probability counts as nearer to 0 than this where its log odds are not known, so that a log loss stays finite. A label
/// that training never saw has it.
const LEAST_PROBABILITY: f64 = f64::EPSILON;

/// The scores of a model under a loss other than the squared one. Each is weighted as the errors are.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct LossScores {
    /// The mean deviance.
    pub deviance: f64,
    /// That of the model with only an intercept and the offsets, as training gave it.
    pub baseline_deviance: f64,
    /// For probabilities, the mean of minus the log likelihood.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_loss: Option<f64>,
    /// For probabilities, the area under the ROC curve. With more than two classes it is the mean of each against the rest.
    /// There is none if the rows have only one outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auc: Option<f64>,
    /// For probabilities, the tenths of the rows from the highest down. With two classes the event is the second class. With
    /// more, it is that the predicted label is right.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calibration: Vec<CalibrationRow>,
    /// For a quantile, the mean pinball loss.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinball: Option<f64>,
    /// For a quantile, the share of the targets that are at or below their predictions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share_below: Option<f64>,
    /// For the event of `calibration`, the points of the ROC curve.
    #[serde(skip)]
    pub(crate) roc: Vec<[f64; 2]>,
}

/// The weighted sums over some rows that give their [`LossScores`], beside that of their deviances.
#[derive(Clone, Default)]
pub(super) struct LossSums {
    pub baseline_deviance: f64,
    log_loss: f64,
    pinball: f64,
    below: f64,
    odds: OddsHistogram,
    /// Whether a probability's target was ever between 0 and 1.
    pub has_shares: bool,
}

/// The log odds of a probability, which is held short of 0 and 1.
pub(super) fn log_odds(probability: f64) -> f64 {
    Link::Logit.of(probability.clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY))
}

/// The linear predictor under the response `to` that gives the same prediction as this one does under `from`. A prediction
/// that `to` cannot give is held in its range.
pub(super) fn restated(linear: f64, from: &Response, to: &Response) -> f64 {
    if (from.link(), from.transform) == (to.link(), to.transform) {
        return linear;
    }
    let prediction = from.prediction(linear);
    match (to.link(), to.transform) {
        (Link::Logit, _) => log_odds(prediction),
        (Link::Log, _) => prediction.max(f64::EPSILON).ln(),
        (Link::Identity, None) => prediction,
        (Link::Identity, Some(transform)) => {
            let least = transform.inverse(f64::EPSILON.ln());
            to.on_fitted_scale(&[prediction.max(least)])[0]
        }
    }
}

/// A residual whose mean is 0 under a sound fit: Pearson's, or for the robust losses the slope of the loss.
pub(super) fn balanced_residual(loss: Loss, target: f64, linear: f64, threshold: f64) -> f64 {
    let mean = loss.link().inverse(linear);
    match loss {
        Loss::Squared => target - mean,
        Loss::Huber => (target - mean).max(-threshold).min(threshold),
        Loss::Quantile(level) => level - f64::from(target < mean),
        Loss::Logistic => (target - mean) / Link::Logit.inverse_slope(linear).max(LEAST_PROBABILITY).sqrt(),
        Loss::Poisson | Loss::Gamma | Loss::Tweedie(_) => {
            (target - mean) / mean.powf(loss.power().unwrap_or(1.0) / 2.0)
        }
    }
}

/// The log loss of each row, given the scores of the classes and the number of each row's `actual` one.
fn log_losses(scores: &Mat<f64>, actual: &[u32]) -> Vec<f64> {
    let of_row = |(row, &class): (usize, &u32)| {
        let (class, scores) = (class as usize, scores.row(row));
        if class >= scores.ncols() {
            return -LEAST_PROBABILITY.ln();
        }
        if scores.ncols() == 2 {
            return log_loss(1.0, scores[class]);
        }
        let highest = scores.iter().copied().fold(f64::MIN, f64::max);
        highest - scores[class] + scores.iter().map(|score| (score - highest).exp()).sum::<f64>().ln()
    };
    actual.iter().enumerate().map(of_row).collect()
}

/// Each class's log odds against all the others, which rank the rows as its probabilities do.
pub(super) fn class_log_odds(scores: &Mat<f64>) -> Mat<f64> {
    if scores.ncols() == 2 {
        return scores.clone();
    }
    let probabilities = probabilities_of(scores);
    let odds =
        |row, class| Link::Logit.of(f64::clamp(probabilities[(row, class)], f64::MIN_POSITIVE, 1.0 - f64::EPSILON));
    Mat::from_fn(scores.nrows(), scores.ncols(), odds)
}

impl LossSums {
    /// Adds a row of a target of numbers, whose `linear` predictor under the `response` is this.
    pub fn add_number(&mut self, response: &Response, weight: f64, actual: f64, linear: f64) {
        match response.loss {
            Loss::Logistic => {
                self.log_loss += weight * log_loss(actual, linear);
                self.odds.add(linear, response.prediction(linear), actual, weight);
                self.has_shares |= actual > 0.0 && actual < 1.0;
            }
            loss @ Loss::Quantile(_) => {
                let predicted = response.prediction(linear);
                self.pinball += weight * loss.deviance(actual, predicted, 0.0) / 2.0;
                self.below += weight * f64::from(actual <= predicted);
            }
            _ => {}
        }
    }

    /// Adds a tile of labels, and returns the deviance of each row. `odds` are the [`class_log_odds`] of the `scores`.
    pub fn add_labels(
        &mut self,
        tile: &Tile,
        [scores, odds, baseline]: [&Mat<f64>; 3],
        [actual, predicted]: [&[u32]; 2],
    ) -> Vec<f64> {
        let losses = log_losses(scores, actual);
        for (row, (loss, of_baseline)) in losses.iter().zip(log_losses(baseline, actual)).enumerate() {
            let weight = tile.weight(row);
            self.log_loss += weight * loss;
            self.baseline_deviance += weight * 2.0 * of_baseline;
            let event = if scores.ncols() == 2 { 1 } else { predicted[row] };
            let odds = odds[(row, event as usize)];
            self.odds.add(odds, Link::Logit.inverse(odds), f64::from(actual[row] == event), weight);
        }
        losses.into_iter().map(|loss| 2.0 * loss).collect()
    }

    pub fn merge(&mut self, other: &Self) {
        self.baseline_deviance += other.baseline_deviance;
        self.log_loss += other.log_loss;
        self.pinball += other.pinball;
        self.below += other.below;
        self.odds.merge(&other.odds, 1.0);
        self.has_shares |= other.has_shares;
    }

    /// The scores of rows that have this `weight` and this mean `deviance`. `aucs` are those of the targets that were ranked.
    pub fn scores(&self, loss: Loss, weight: f64, deviance: f64, aucs: &[Option<Auc>]) -> LossScores {
        let aucs = Vec::from_iter(aucs.iter().flatten().map(|auc| auc.value));
        let (is_logistic, is_quantile) = (loss == Loss::Logistic, matches!(loss, Loss::Quantile(_)));
        LossScores {
            deviance,
            baseline_deviance: self.baseline_deviance / weight,
            log_loss: is_logistic.then_some(self.log_loss / weight),
            auc: (is_logistic && !aucs.is_empty()).then(|| aucs.iter().sum::<f64>() / aucs.len() as f64),
            calibration: self.odds.table(),
            roc: self.odds.roc(),
            pinball: is_quantile.then_some(self.pinball / weight),
            share_below: is_quantile.then_some(self.below / weight),
        }
    }
}
