//! The lines of a fit's summary about a loss other than the squared one.

use super::calibration;
use super::lines::Lines;
use crate::fit::{Convergence, LossMeasures, TargetSummary};
use crate::runtime::words::{counted, number, percent};
use crate::settings::{Link, Loss};

/// The loss, and the scale that the coefficients are on.
pub fn name(loss: Loss) -> String {
    match loss.link() {
        Link::Identity => loss.to_string(),
        Link::Logit => format!("{loss}; the effects below are in log odds"),
        Link::Log => format!("{loss}; the effects below are in the logarithm of the mean"),
    }
}

pub fn add_errors(lines: &mut Lines, target: &TargetSummary, measures: &LossMeasures) {
    let scores = &measures.scores;
    let (training, baseline) = (number(scores.deviance), number(scores.baseline_deviance));
    let explained = target.r2.map(|share| format!(", which explains {}", percent(share))).unwrap_or_default();
    let source = match target.estimated_by.as_str() {
        "gcv" => "estimated for new rows".to_owned(),
        "set-aside" => "on rows set aside from choosing the terms".to_owned(),
        "later-rows" => "on later rows than chose the terms".to_owned(),
        method => format!("held out by {method}"),
    };
    let deviance = match measures.held_out_deviance.map(number) {
        Some(held_out) => {
            format!("deviance {held_out}, {source} (no features: {baseline}); in training {training}{explained}")
        }
        None => format!("training deviance {training} (no features: {baseline}){explained}"),
    };
    let others = [
        scores.log_loss.map(|loss| format!("log loss {}", number(loss))),
        scores.auc.map(|auc| format!("AUC {auc:.3}")),
        scores.pinball.map(|loss| format!("pinball loss {}", number(loss))),
        scores.share_below.map(|share| format!("{} of the rows below", percent(share))),
        measures.threshold.map(|threshold| format!("residuals are squared up to {}", number(threshold))),
    ];
    let others = Vec::from_iter(others.into_iter().flatten()).join(", ");
    lines
        .add_all("error", [deviance].into_iter().chain((!others.is_empty()).then(|| format!("in training: {others}"))));
    lines.add_table("tenths", calibration::table(&scores.calibration));
}

pub fn closeness(convergence: &Convergence, gap: Option<f64>) -> String {
    /// Below this many standard errors, the estimate is less than what rounding leaves.
    const LEAST_DISTANCE: f64 = 1e-10;
    let steps = counted(convergence.steps as u64, "step");
    if convergence.distance < LEAST_DISTANCE {
        return format!("the exact fit, but for rounding, after {steps}");
    }
    let gap = gap.map(|gap| format!(", and the objective within {gap:.0e} of its least")).unwrap_or_default();
    format!("about {:.0e} standard errors from the exact fit{gap}, after {steps}", convergence.distance)
}
