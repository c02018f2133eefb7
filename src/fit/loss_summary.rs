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
    /// `baseline` is the root of the baseline's deviance.
    pub(super) fn new(loss: Loss, target: &Target, baseline: f64, Course { sums, odds, .. }: &Course) -> Self {
        let deviance = target.rmse.powi(2);
        let is_quantile = matches!(loss, Loss::Quantile(_));
        // The last pass was made a step before the end. The log loss has fallen by half as much as the deviance since.
        let log_loss = (sums.log_loss - sums.reported / 2.0) / sums.weight + deviance / 2.0;
        let scores = LossScores {
            deviance,
            baseline_deviance: baseline * baseline,
            log_loss: (loss == Loss::Logistic).then_some(log_loss),
            auc: odds.auc(),
            calibration: odds.table(),
            pinball: is_quantile.then_some(deviance / 2.0),
            share_below: is_quantile.then_some(sums.below / sums.weight),
        };
        Self { scores, held_out_deviance: target.held_out_rmse.map(|root| root * root), threshold: target.threshold }
    }
}
