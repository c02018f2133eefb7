//! What an evaluation gives: a model's scores on some rows.

use std::collections::BTreeSet;

use serde::Serialize;

use super::classes::{Confusion, UNSEEN};
use super::deviance::LossScores;
use super::losses::{ErrorSums, Errors};
use super::predictor::ColumnGaps;
use super::ranking::{Auc, Ranking};
use super::{GroupErrors, Model, Response, Shift, Target};
use crate::settings::Loss;
use crate::source::PassedOver;

/// How well one target's prediction intervals hold.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The share of the rows that lie in their intervals.
    pub coverage: f64,
    /// The same in each fifth of the rows, from the least predictions to the greatest.
    pub coverage_by_fifth: [f64; 5],
    /// The intervals' mean width.
    pub mean_width: f64,
}

/// One target's errors. They are weighted if the rows have the model's weight column.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Scores {
    /// The target's name.
    pub name: String,
    /// The root of the mean squared error.
    pub rmse: f64,
    /// The mean absolute error.
    pub mae: f64,
    /// The mean of the predictions less the targets.
    pub bias: f64,
    /// R², uncentred for a model without an intercept. A constant target has none.
    pub r2: Option<f64>,
    /// If intervals were asked for, how well they hold.
    #[serde(flatten)]
    pub intervals: Option<Coverage>,
    /// Under another loss than the squared one, its own scores.
    #[serde(flatten)]
    pub loss: Option<LossScores>,
    /// The RMSE of always predicting the training mean, or with offsets, of the model that has only those and an intercept.
    #[serde(skip)]
    pub(crate) mean_rmse: f64,
}

/// A model's errors on some rows.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The rows scored.
    pub rows: u64,
    /// The rows that lacked a target, or had weight 0.
    pub rows_skipped: u64,
    /// The probability of the intervals, if any were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<f64>,
    /// Each target's errors. A model of classes has none.
    pub targets: Vec<Scores>,
    /// For classes, the share of the labels that are right. It is weighted if the rows have the model's weight column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
    /// The same for always giving the class that was the commonest in training.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline_accuracy: Option<f64>,
    /// For classes under the logistic loss, the scores of their probabilities.
    #[serde(flatten)]
    pub probabilities: Option<LossScores>,
    /// For classes, the rows by their actual label, and then by the predicted one.
    #[serde(skip_serializing_if = "Confusion::is_empty")]
    pub confusion: Confusion,
    /// Under `--by`, the rows that got the pooled model, as their group has none of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows_pooled: Option<u64>,
    /// Under `--by`, of the fit or of the evaluation, how the errors of each target, or of the labels, spread among the groups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupErrors>,
    /// The rows that have a value far outside training's range.
    pub rows_out_of_range: u64,
    /// The columns that had values filled, levels unseen, or values far outside training's range.
    pub columns: Vec<ColumnGaps>,
    /// The gross ways in which a file's rows differ from those of training, such as a changed unit.
    pub shifts: Vec<Shift>,
    /// The lines of CSV files that were left out as they are not data: totals and comments.
    pub lines_skipped: u64,
    /// What lay among the input's files, and was not read.
    pub files_passed_over: Vec<PassedOver>,
    /// The columns that the quality gate let the model go without.
    #[serde(skip)]
    pub(crate) lacking: BTreeSet<String>,
    /// For the gate: the AUC of each target that has one, and for each target column its errors, and its loss under each fit.
    #[serde(skip)]
    pub(crate) aucs: Vec<Option<Auc>>,
    #[serde(skip)]
    pub(crate) judged: Vec<Judged>,
    #[serde(skip)]
    pub(crate) losses: Vec<Vec<ErrorSums>>,
}

impl Scores {
    /// `covered` ranks the rows by their prediction, if they have intervals.
    pub(super) fn new(
        model: &Model,
        target: &Target,
        errors: &Errors,
        loss: Option<LossScores>,
        covered: Option<Ranking>,
    ) -> Self {
        let Errors { total, absolute, actual, baseline_squares, .. } = errors;
        let centre = if model.has_intercept { actual.mean } else { 0.0 };
        let about_centre = actual.squares + total.weight * (actual.mean - centre).powi(2);
        Self {
            name: target.name.clone(),
            rmse: total.rmse(),
            mae: absolute / total.weight,
            bias: total.excess / total.weight,
            intervals: covered.map(|covered| Coverage {
                coverage: total.covered / total.weight,
                coverage_by_fifth: covered.shares_by_part(),
                mean_width: total.width / total.weight,
            }),
            r2: (actual.squares > 0.0).then(|| 1.0 - total.squared_errors / about_centre),
            loss,
            mean_rmse: match baseline_squares {
                Some(squares) => (squares / total.weight).sqrt(),
                None => actual.distance_from(model.response.prediction(target.insight.mean)),
            },
        }
    }
}

/// What the quality gate goes by for one target column. Each figure is an RMSE, or the root of a mean deviance.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Judged {
    pub error: f64,
    /// That of the model with only an intercept and the offsets.
    pub baseline_error: f64,
    /// On the scale that was fitted: the error, and what is left of it without the mean of the residuals.
    pub fitted_error: f64,
    pub residual_spread: f64,
    /// See [`ErrorSums::rows_behind`].
    pub rows_behind_error: f64,
    /// Whether it is the deviance of probabilities, in rows that each have the event or lack it.
    pub is_of_events: bool,
}

impl Judged {
    /// `scores` are those of a target of numbers.
    pub(super) fn new(judged_as: &Response, errors: &Errors, scores: Option<&Scores>) -> Self {
        let Errors { total, residuals, of_loss, .. } = errors;
        let error = total.error(judged_as);
        let [size, spread] = [0.0, residuals.mean].map(|centre| residuals.distance_from(centre));
        let of_deviance = Self {
            error,
            baseline_error: (of_loss.baseline_deviance / total.weight).sqrt(),
            fitted_error: error,
            residual_spread: if size > 0.0 { error * spread / size } else { error },
            rows_behind_error: total.rows_behind(),
            is_of_events: judged_as.loss == Loss::Logistic && !of_loss.has_shares,
        };
        match scores {
            Some(scores) if judged_as.loss.is_squared() => {
                Self { baseline_error: scores.mean_rmse, fitted_error: size, residual_spread: spread, ..of_deviance }
            }
            _ => of_deviance,
        }
    }
}

impl Evaluation {
    /// The scores of its one target or its classes, under another loss than the squared one.
    pub(crate) fn loss_scores(&self) -> Option<&LossScores> {
        self.targets.first().map_or(self.probabilities.as_ref(), |scores| scores.loss.as_ref())
    }

    /// The rows whose label training never saw.
    pub(crate) fn unseen_labels(&self) -> u64 {
        self.confusion.get(UNSEEN).map_or(0, |row| row.values().sum())
    }
}
