//! What a model predicts: how its target is read, and what a linear predictor becomes.

use crate::runtime::error::{Error, Result};
use crate::settings::{KeyColumn, PassSettings, Transform};
use crate::terms::Function;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Response {
    /// Each target is a column of numbers, or a function of one. A prediction is the inverse of that function.
    Numbers(Option<Transform>),
    /// Each target is a class of this column, and is 1 in the rows of the class and -1 in the others. A linear predictor
    /// is then a score, and the class with the highest score is predicted.
    Classes(KeyColumn),
}

impl Response {
    pub fn of_pass(pass: &PassSettings) -> Self {
        pass.label.clone().map_or(Self::Numbers(pass.transform), Self::Classes)
    }

    /// The column of the labels, if the targets are classes.
    pub fn label(&self) -> Option<&KeyColumn> {
        match self {
            Self::Numbers(_) => None,
            Self::Classes(label) => Some(label),
        }
    }

    pub fn transform(&self) -> Option<Transform> {
        match self {
            Self::Numbers(transform) => *transform,
            Self::Classes(_) => None,
        }
    }

    /// Values of the target, on the scale that was fitted.
    pub fn on_fitted_scale(&self, values: &[f64]) -> Vec<f64> {
        match self.transform() {
            Some(transform) => Function::from(transform).apply(values),
            None => values.to_vec(),
        }
    }

    /// The prediction or the score that a linear predictor gives.
    pub fn prediction(&self, linear: f64) -> f64 {
        self.transform().map_or(linear, |transform| transform.inverse(linear))
    }

    /// The derivative of that.
    pub fn slope(&self, linear: f64) -> f64 {
        self.transform().map_or(1.0, |transform| transform.inverse_slope(linear))
    }

    /// Turns linear predictors into predictions, and any deviations into theirs, by the delta method.
    pub fn to_predictions(&self, values: &mut [f64], deviations: &mut [f64]) {
        let Some(transform) = self.transform() else { return };
        for (deviation, &linear) in deviations.iter_mut().zip(&*values) {
            *deviation *= transform.inverse_slope(linear);
        }
        for value in values {
            *value = transform.inverse(*value);
        }
    }

    /// The error that a mean loss gives: the RMSE, or the share of the labels that are wrong.
    pub fn error(&self, mean_loss: f64) -> f64 {
        match self {
            Self::Numbers(_) => mean_loss.sqrt(),
            Self::Classes(_) => mean_loss,
        }
    }

    /// Fails if it has no such outputs as are wanted.
    pub fn check_outputs(&self, wants_intervals: bool, wants_scores: bool) -> Result<()> {
        let message = match self {
            Self::Numbers(_) if wants_scores => {
                "--scores is for a model of class labels, and this one predicts numbers"
            }
            Self::Classes(_) if wants_intervals => {
                "--interval is for a target of numbers, and this model predicts class labels"
            }
            _ => return Ok(()),
        };
        Err(Error::options(format!("{message}; drop it")))
    }

    /// The name of the output column for `target`, which is one of so many.
    pub fn output_name(&self, target: &str, targets: usize) -> String {
        match self {
            Self::Numbers(_) if targets == 1 => "prediction".to_owned(),
            Self::Numbers(_) => format!("prediction_{target}"),
            Self::Classes(_) => format!("score_{target}"),
        }
    }
}
