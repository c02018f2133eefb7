//! The summaries that people read, line by line.

use crate::runtime::budget::size_text;
use crate::runtime::words::{count, counted, how_chosen, listed, number, shortened};
use crate::settings::spelled;
use crate::{ColumnGaps, Evaluation, Movement, PassedOver, Predicted, Preview, Summary, TargetSummary, Validation};

/// Past this many targets, each gets one line.
const DETAILED: usize = 2;
/// The most lines of one kind.
const LINES: usize = 12;

#[derive(Default)]
struct Lines(Vec<String>);

impl Lines {
    fn add(&mut self, label: &str, text: impl AsRef<str>) {
        if !text.as_ref().is_empty() {
            self.0.push(format!("{label:<11}{}", text.as_ref()));
        }
    }

    fn add_all(&mut self, label: &str, texts: impl ExactSizeIterator<Item = String>) {
        let more = texts.len().saturating_sub(LINES);
        texts.take(LINES).enumerate().for_each(|(k, text)| self.add(if k == 0 { label } else { "" }, text));
        self.add(
            "",
            if more > 0 { format!("and {} more; --json has them all", count(more as u64)) } else { String::new() },
        );
    }
}

fn joined(parts: impl IntoIterator<Item = Option<String>>) -> String {
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

fn penalty(target: &TargetSummary) -> String {
    let edge = if target.at_edge { " (at the edge of the search)" } else { "" };
    joined([
        Some(number(target.lambda)),
        (target.l1 > 0.0)
            .then(|| format!("l1 {} keeps {}", number(target.l1), counted(target.nonzero as u64, "feature"))),
        Some(how_chosen(&target.selected_by) + edge),
        target.effective_df.map(|df| format!("{} degrees of freedom", number(df))),
    ])
}

fn errors(target: &TargetSummary) -> String {
    let r2 = target.r2.map(|r2| format!(", R² {r2:.4}")).unwrap_or_default();
    let (baseline, training) = (number(target.baseline_rmse), number(target.rmse));
    match target.held_out_rmse {
        Some(held_out) => {
            let estimate = match target.estimated_by.as_str() {
                "gcv" => format!("RMSE {}, estimated by GCV", number(held_out)),
                method => format!("held-out RMSE {}, by {method}", number(held_out)),
            };
            format!("{estimate} (the mean alone: {baseline}); in training {training}{r2}")
        }
        None => format!("training RMSE {training} (the mean alone: {baseline}){r2}"),
    }
}

fn detail(lines: &mut Lines, target: &TargetSummary, summary: &Summary) {
    lines.add("lambda", penalty(target));
    lines.add("error", errors(target));
    let names = Vec::from_iter(target.important.iter().map(|influence| shortened(&influence.name, 32)));
    let (width, most) = (
        names.iter().map(|name| name.chars().count()).max().unwrap_or(0),
        target.important.first().map_or(1.0, |first| first.spread),
    );
    let bar = |(name, influence): (&String, &crate::Influence)| {
        format!(
            "{name:<width$}  {:<20}  ±{}",
            "#".repeat((20.0 * influence.spread / most).ceil() as usize),
            number(influence.spread)
        )
    };
    lines.add_all("matters", names.iter().zip(&target.important).map(bar));
    if let Some(rank) = summary.rank.filter(|_| summary.features > 0) {
        let shown = |condition: Option<f64>| condition.map_or("infinite".into(), number);
        let rank = format!("rank {} of {}", count(rank as u64), count(summary.features as u64));
        lines.add(
            "condition",
            format!("{} with lambda, {} without; {rank}", shown(target.condition), shown(summary.condition)),
        );
    }
    lines.add(
        "proved",
        target.objective_gap.map(|gap| format!("within {} of the optimum", number(gap))).unwrap_or_default(),
    );
}

fn verdict(validation: &Validation) -> String {
    let before =
        validation.previous_rmse.map_or("no earlier fit".into(), |rmse| format!("the old model's {}", number(rmse)));
    let verdict = if validation.passed { "passed" } else { "REFUSED" };
    format!(
        "{}: RMSE {} against {before}, on {}: {verdict}",
        validation.target,
        number(validation.rmse),
        counted(validation.rows, "row")
    )
}

fn moved(movement: &Movement) -> String {
    let parts = joined([
        movement.change.map(|change| format!("coefficients by {}%", number(100.0 * change))),
        movement.largest.as_ref().map(|(name, old, new)| {
            format!("most of all {} ({} to {})", shortened(name, 32), number(*old), number(*new))
        }),
        Some(format!("lambda was {}", number(movement.previous_lambda))),
        (movement.features_added > 0).then(|| format!("{} new", counted(movement.features_added as u64, "feature"))),
        (movement.features_removed > 0)
            .then(|| format!("{} gone", counted(movement.features_removed as u64, "feature"))),
    ]);
    format!("{}: {parts}", movement.target)
}

fn lines_skipped(lines: u64) -> Option<String> {
    (lines > 0).then(|| format!("{} of totals or comments", counted(lines, "line")))
}

/// One line for each reason.
fn passed_over(lines: &mut Lines, files: &[PassedOver]) {
    let mut by_reason = indexmap::IndexMap::<&str, Vec<String>>::new();
    for file in files {
        by_reason.entry(file.reason).or_default().push(file.name.clone());
    }
    let line = |(reason, names): (&str, Vec<String>)| format!("{} ({reason})", listed(names.into_iter(), 6));
    lines.add_all("not read", by_reason.into_iter().map(line));
}

pub fn summary(summary: &Summary) -> Vec<String> {
    let (mut lines, skipped) = (Lines::default(), summary.rows_skipped_by);
    let names = listed(summary.targets.iter().map(|target| target.name.clone()), 6);
    lines.add("target", format!("{names}{}", if summary.target_guessed { " (guessed)" } else { "" }));
    lines.add(
        "data",
        joined([
            Some(counted(summary.rows, "row")),
            summary.effective_rows.map(|rows| format!("{} effective under the half-life", count(rows.round() as u64))),
            Some(counted(summary.features as u64, "feature")),
            Some(format!("{} read", counted(summary.files_read as u64, "file"))),
            (summary.files_reused > 0).then(|| format!("{} reused", count(summary.files_reused as u64))),
        ]),
    );
    let precision = if summary.precise { ", in double-double" } else { "" };
    lines.add(
        "solver",
        format!(
            "{} ({}); {}{precision}",
            spelled(summary.solver),
            summary.solver_reason,
            counted(summary.passes as u64, "pass")
        ),
    );
    if summary.targets.len() > DETAILED {
        lines.add_all(
            "fits",
            summary
                .targets
                .iter()
                .map(|target| format!("{}: lambda {}; {}", target.name, penalty(target), errors(target))),
        );
    } else {
        for target in &summary.targets {
            lines.add("for", if summary.targets.len() > 1 { &target.name } else { "" });
            detail(&mut lines, target, summary);
        }
    }
    let rows = skipped.causes().chain(lines_skipped(summary.lines_skipped));
    let columns = summary.columns_skipped.iter().map(|column| format!("column {}: {}", column.name, column.reason));
    lines.add_all("skipped", Vec::from_iter(rows.chain(columns)).into_iter());
    passed_over(&mut lines, &summary.files_passed_over);
    lines.add(
        "filled",
        listed(summary.filled.iter().map(|column| format!("{} ({})", column.name, counted(column.values, "value"))), 6),
    );
    lines.add_all("hint", summary.hints.iter().cloned());
    lines.add_all("state", summary.notes.iter().cloned());
    lines.add_all("moved", summary.movement.iter().map(moved));
    lines.add_all("gate", summary.validation.iter().map(verdict));
    let bytes = (summary.input_bytes > 0 && summary.files_reused == 0)
        .then(|| format!("{}/s", indicatif::HumanBytes((summary.input_bytes as f64 / summary.seconds) as u64)));
    let (rate, peak) = (
        format!("{} rows/s", count(summary.rows_per_second as u64)),
        format!("peak memory {}", size_text(summary.peak_memory_bytes as usize)),
    );
    lines.add("time", joined([Some(format!("{:.2} s", summary.seconds)), Some(rate), bytes, Some(peak)]));
    lines.add("model", summary.saved_as.as_deref().unwrap_or_default());
    lines.0
}

pub fn preview(preview: &Preview) -> Vec<String> {
    let mut lines = Lines::default();
    let levels =
        (preview.categories > 0).then(|| format!("and the levels of {}", counted(preview.categories as u64, "column")));
    let rows = preview.rows.map(|rows| format!("about {}", counted(rows, "row")));
    lines.add(
        "data",
        joined([
            Some(counted(preview.files as u64, "file")),
            rows,
            Some(counted(preview.features as u64, "feature")),
            levels,
        ]),
    );
    lines.add("solver", format!("{} ({})", spelled(preview.solver), preview.solver_reason));
    let (budget, solver, reader) =
        (size_text(preview.budget_bytes), size_text(preview.solver_bytes), size_text(preview.reader_bytes));
    lines.add(
        "memory",
        format!(
            "a budget of {budget}: {solver} for the solver, and {reader} for each of up to {}",
            counted(preview.threads as u64, "reader")
        ),
    );
    let width = preview.columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0).min(40);
    let mut label = "columns";
    for same in preview.columns.chunk_by(|a, b| a.role == b.role) {
        // A long run of like columns takes one line.
        let names = match same {
            [first, .., last] if same.len() > 40 => {
                vec![format!("{} to {} ({})", first.name, last.name, counted(same.len() as u64, "column"))]
            }
            _ => same.iter().map(|column| column.name.clone()).collect(),
        };
        names
            .iter()
            .for_each(|name| lines.add(std::mem::take(&mut label), format!("{name:<width$}  {}", same[0].role)));
    }
    lines.0
}

fn gaps(lines: &mut Lines, columns: &[ColumnGaps]) {
    for (label, amount) in
        [("filled", (|column| column.filled) as fn(&ColumnGaps) -> u64), ("unseen", |column| column.unseen)]
    {
        let lacking = columns
            .iter()
            .filter(|column| amount(column) > 0)
            .map(|column| format!("{}: {}", column.name, counted(amount(column), "value")));
        lines.add_all(label, Vec::from_iter(lacking).into_iter());
    }
}

pub fn predicted(predicted: &Predicted, output: &str) -> Vec<String> {
    let mut lines = Lines::default();
    lines.add(
        "predicted",
        format!("{}, to {}", counted(predicted.rows, "row"), if output == "-" { "stdout" } else { output }),
    );
    gaps(&mut lines, &predicted.columns);
    passed_over(&mut lines, &predicted.files_passed_over);
    lines.0
}

pub fn evaluation(evaluation: &Evaluation) -> Vec<String> {
    let mut lines = Lines::default();
    lines.add(
        "rows",
        joined([
            Some(count(evaluation.rows)),
            (evaluation.rows_skipped > 0).then(|| format!("{} skipped", count(evaluation.rows_skipped))),
        ]),
    );
    let scores = |scores: &crate::Scores| {
        let r2 = scores.r2.map(|r2| format!(", R² {r2:.4}")).unwrap_or_default();
        format!("{}: RMSE {}, MAE {}{r2}", scores.name, number(scores.rmse), number(scores.mae))
    };
    lines.add_all("error", evaluation.targets.iter().map(scores));
    gaps(&mut lines, &evaluation.columns);
    lines.add("skipped", lines_skipped(evaluation.lines_skipped).unwrap_or_default());
    passed_over(&mut lines, &evaluation.files_passed_over);
    lines.0
}

pub fn scanned(scanned: &Scanned, output: &str) -> Vec<String> {
    let size = indicatif::HumanBytes(scanned.bytes as u64);
    let mut lines = Lines(vec![format!("folded {} into {output} ({size})", counted(scanned.rows, "row"))]);
    lines.add("skipped", lines_skipped(scanned.lines_skipped).unwrap_or_default());
    passed_over(&mut lines, &scanned.files_passed_over);
    lines.0
}

/// The account of a scan.
#[derive(serde::Serialize)]
pub struct Scanned {
    pub rows: u64,
    pub bytes: usize,
    pub lines_skipped: u64,
    pub files_passed_over: Vec<PassedOver>,
}
