//! The summaries of the commands that go through rows and fit nothing: `predict`, `evaluate` and `scan`.

use indicatif::HumanBytes;
use serde::Serialize;

use super::lines::{Lines, lines_skipped, r2_ending};
use super::{calibration, keys};
use crate::model::{ColumnGaps, Evaluation, GroupErrors, LossScores, Predicted, Scores};
use crate::runtime::words::{count, counted, listed, number, percent};
use crate::source::PassedOver;

/// The summary of a scan.
#[derive(Serialize)]
pub struct Scanned {
    pub rows: u64,
    pub bytes: usize,
    pub lines_skipped: u64,
    pub files_passed_over: Vec<PassedOver>,
}

pub fn predicted(predicted: &Predicted, output: &str) -> Vec<String> {
    let mut lines = Lines::default();
    let destination = if output == "-" { "stdout" } else { output };
    lines.add("predicted", format!("{}, to {destination}", counted(predicted.rows, "row")));
    lines.add_all("pooled", keys::pooled(predicted.rows_pooled));
    add_missing_and_unseen(&mut lines, &predicted.columns);
    lines.add_all("far off", out_of_range(predicted.rows_out_of_range, &predicted.columns));
    lines.add_all("DRIFT", predicted.shifts.iter().map(|shift| shift.description.clone()));
    lines.add_passed_over(&predicted.files_passed_over);
    lines.0
}

pub fn evaluation(evaluation: &Evaluation) -> Vec<String> {
    let mut lines = Lines::default();
    let mut rows = count(evaluation.rows);
    if evaluation.rows_skipped > 0 {
        rows += &format!(", {} skipped", count(evaluation.rows_skipped));
    }
    lines.add("rows", rows);
    lines.add_all("error", evaluation.targets.iter().map(errors));
    lines.add_all("intervals", evaluation.targets.iter().filter_map(|scores| coverage(scores, evaluation.interval?)));
    if let Some((accuracy, baseline)) = evaluation.accuracy.zip(evaluation.baseline_accuracy) {
        lines.add("accuracy", format!("{} (the commonest class alone: {})", percent(accuracy), percent(baseline)));
    }
    keys::add_confusion(&mut lines, &evaluation.confusion);
    if let Some(scores) = evaluation.loss_scores() {
        add_loss_scores(&mut lines, scores);
    }
    let counts_labels = evaluation.accuracy.is_some() && evaluation.probabilities.is_none();
    let shown = if counts_labels { percent } else { number };
    let spread = |errors: &GroupErrors| keys::spread(errors, errors.error_name, shown);
    lines.add_all("groups", evaluation.groups.iter().flat_map(spread));
    lines.add_all("pooled", keys::pooled(evaluation.rows_pooled));
    add_missing_and_unseen(&mut lines, &evaluation.columns);
    lines.add_all("far off", out_of_range(evaluation.rows_out_of_range, &evaluation.columns));
    lines.add_all("DRIFT", evaluation.shifts.iter().map(|shift| shift.description.clone()));
    lines.add_all("skipped", lines_skipped(evaluation.lines_skipped));
    lines.add_passed_over(&evaluation.files_passed_over);
    lines.0
}

pub fn scanned(scanned: &Scanned, output: &str) -> Vec<String> {
    let rows = counted(scanned.rows, "row");
    let size = HumanBytes(scanned.bytes as u64);
    let mut lines = Lines(vec![format!("accumulated {rows} into {output} ({size})")]);
    lines.add_all("skipped", lines_skipped(scanned.lines_skipped));
    lines.add_passed_over(&scanned.files_passed_over);
    lines.0
}

fn errors(scores: &Scores) -> String {
    let [rmse, mae, bias] = [scores.rmse, scores.mae, scores.bias].map(number);
    format!("{}: RMSE {rmse}, MAE {mae}{}, bias {bias}", scores.name, r2_ending(scores.r2))
}

fn add_loss_scores(lines: &mut Lines, scores: &LossScores) {
    let [deviance, baseline] = [scores.deviance, scores.baseline_deviance].map(number);
    lines.add("deviance", format!("{deviance} (the baseline, with no features: {baseline})"));
    if let Some(log_loss) = scores.log_loss {
        let auc = scores.auc.map(|auc| format!(", AUC {}", number(auc))).unwrap_or_default();
        lines.add("log loss", number(log_loss) + &auc);
    }
    lines.add_table("by tenth", calibration::table(&scores.calibration));
    if let Some((pinball, below)) = scores.pinball.zip(scores.share_below) {
        let (pinball, below) = (number(pinball), percent(below));
        lines.add("pinball", format!("{pinball}, with {below} of the targets at or below their predictions"));
    }
}

fn coverage(scores: &Scores, level: f64) -> Option<String> {
    let intervals = scores.intervals.as_ref()?;
    Some(format!(
        "{}: {} intervals cover {}, with a mean width of {}; by fifth of the prediction {}",
        scores.name,
        percent(level),
        percent(intervals.coverage),
        number(intervals.mean_width),
        intervals.coverage_by_fifth.map(|share| format!("{:.1}%", 100.0 * share)).join(", ")
    ))
}

fn out_of_range(rows: u64, columns: &[ColumnGaps]) -> Option<String> {
    const COLUMNS_NAMED: usize = 10;
    let far = columns.iter().filter(|column| column.out_of_range > 0);
    let far = Vec::from_iter(far.map(|column| format!("{} in {}", count(column.out_of_range), column.name)));
    let columns = listed(far.into_iter(), COLUMNS_NAMED);
    (rows > 0).then(|| format!("{} with a value far outside training's range: {columns}", counted(rows, "row")))
}

/// Adds each column's count of missing values that were filled, and of values whose level was not seen in training.
fn add_missing_and_unseen(lines: &mut Lines, columns: &[ColumnGaps]) {
    let text = |name: &str, count: u64, noun: &str| (count > 0).then(|| format!("{name}: {}", counted(count, noun)));
    let unseen =
        |column: &ColumnGaps| text(&column.name, column.unseen, if column.has_words { "word" } else { "value" });
    lines.add_all("filled", columns.iter().filter_map(|column| text(&column.name, column.filled, "value")));
    lines.add_all("unseen", columns.iter().filter_map(unseen));
}
