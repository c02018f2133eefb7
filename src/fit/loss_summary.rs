//! The part of a summary that a loss other than the squared one adds.

use serde::Serialize;

use crate::model::{LossScores, Target};
use crate::settings::Loss;
use crate::solve::Course;

/// How Newton's method went.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Convergence {
    /// The loss.
    pub loss: Loss,
    /// The passes that were made at a model.
    pub steps: usize,
    /// An estimate of the fit's distance from the exact optimum, in standard errors. With a state it counts the files
    /// that were not read again.
    pub distance: f64,
}

/// A fit's errors in the measures of its loss. Each is a weighted mean over the training rows, unless it says otherwise.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct LossMeasures {
    /// Those that an evaluation has too.
    #[serde(flatten)]
    pub scores: LossScores,
    /// An estimate of the deviance on new rows.
    pub held_out_deviance: Option<f64>,
    /// Under Huber's loss, the size of a residual up to which it is squared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
}

impl LossMeasures {
    /// Those that a model keeps.
    pub(super) fn of_target(loss: Loss, target: &Target) -> Self {
        let deviance = target.rmse.powi(2);
        let scores = LossScores {
            deviance,
            baseline_deviance: target.expected_baseline_rmse().powi(2),
            pinball: matches!(loss, Loss::Quantile(_)).then_some(deviance / 2.0),
            ..LossScores::default()
        };
        Self { scores, held_out_deviance: target.held_out_rmse.map(|root| root * root), threshold: target.threshold }
    }

    /// The same with those that the last pass has summed.
    pub(super) fn new(loss: Loss, target: &Target, Course { sums, odds, .. }: &Course) -> Self {
        let kept = Self::of_target(loss, target);
        // The last pass was made a step before the end. The log loss has fallen by half as much as the deviance since.
        let log_loss = (sums.log_loss - sums.reported / 2.0) / sums.weight + kept.scores.deviance / 2.0;
        let scores = LossScores {
            log_loss: (loss == Loss::Logistic).then_some(log_loss),
            auc: odds.auc(),
            calibration: odds.table(),
            share_below: matches!(loss, Loss::Quantile(_)).then_some(sums.below / sums.weight),
            ..kept.scores
        };
        Self { scores, ..kept }
    }
}
