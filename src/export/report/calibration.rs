//! How good probabilities are: the ROC curve, calibration and lift.

use super::axis::Axis;
use super::bars::{Bar, Bars};
use super::chart::{Chart, Point};
use super::html::{card, name, table};
use crate::model::{Evaluation, LossScores, Model};
use crate::runtime::words::{number, percent};

/// There are none unless the model gives probabilities.
pub fn scores(evaluation: &Evaluation) -> Option<&LossScores> {
    evaluation.loss_scores().filter(|scores| !scores.calibration.is_empty())
}

/// What the probabilities are of, as markup.
fn event(model: &Model) -> String {
    match &model.targets[..] {
        [only] => name(&only.name),
        [_, second] => format!("the class {}", name(&second.name)),
        _ => "a right label".to_owned(),
    }
}

fn roc(scores: &LossScores, event: &str) -> Option<String> {
    let axis = Axis::percent([0.0, 1.0]);
    let mut chart = Chart::new(axis, "other rows that are flagged", axis, "events that are flagged");
    chart.line([0.0, 1.0].map(|end| Point { x: end, y: end }), "ideal");
    chart.line(scores.roc.iter().map(|&[x, y]| Point { x, y }), "");
    let caption = format!(
        "Flagging rows from the highest probability of {event} down. Chance is on the dashes, and the top left is perfect."
    );
    (!scores.roc.is_empty()).then(|| card("ROC curve", &caption, &chart.finish("the ROC curve")))
}

fn calibration(scores: &LossScores, event: &str) -> String {
    let points = Vec::from_iter(scores.calibration.iter().map(|row| Point { x: row.predicted, y: row.observed }));
    let greatest = points.iter().map(|point| point.x.max(point.y)).fold(0.0, f64::max);
    let axis = Axis::percent([0.0, greatest]);
    let mut chart = Chart::new(axis, "predicted probability", axis, "observed share");
    chart.line([0.0, greatest].map(|end| Point { x: end, y: end }), "ideal");
    chart.line(points.iter().copied(), "thin");
    points.into_iter().for_each(|point| chart.dot(point, "c0"));
    let caption = format!(
        "The given rows in tenths, by their probability of {event}. Probabilities that hold lie on the dashes."
    );
    card("Calibration", &caption, &chart.finish("observed shares against predicted probabilities"))
}

fn lift(scores: &LossScores) -> String {
    let bar = |(row, tenth): (&crate::tally::CalibrationRow, u32)| Bar {
        name: match tenth {
            1 => "top tenth".to_owned(),
            10 => "last tenth".to_owned(),
            _ => tenth.to_string(),
        },
        value: (row.lift * 100.0).round() / 100.0,
        bounds: None,
        note: format!("{:.0}%", 100.0 * row.captured),
    };
    let bars = Bars { notes: "caught", ..Bars::plain(scores.calibration.iter().zip(1..).map(bar).collect()) };
    let caption = "How many times as common the event is in each tenth of the rows as in all, and the share of the events that are caught so far.";
    card("Lift", caption, &bars.draw("the lift of each tenth"))
}

pub fn pictures(model: &Model, evaluation: &Evaluation) -> Vec<String> {
    let Some(scores) = scores(evaluation) else { return Vec::new() };
    let event = &event(model);
    roc(scores, event).into_iter().chain([calibration(scores, event), lift(scores)]).collect()
}

pub fn by_tenth(model: &Model, evaluation: &Evaluation) -> Option<String> {
    let scores = scores(evaluation)?;
    let mut rows = Vec::new();
    for (row, tenth) in scores.calibration.iter().zip(1..) {
        let [predicted, observed, captured] = [row.predicted, row.observed, row.captured].map(percent);
        rows.push(vec![format!("{tenth}"), predicted, observed, format!("{:.2}", row.lift), captured]);
    }
    let mut caption = format!("The given rows in tenths, by their probability of {}.", event(model));
    caption.extend(scores.log_loss.map(|log_loss| format!(" The log loss is {}.", number(log_loss))));
    Some(card("Calibration and lift", &caption, &table(&["tenth", "predicted", "observed", "lift", "captured"], &rows)))
}
