//! The parts of the report that are figures and tables.

use super::coefficients::{interval, label};
use super::html::{card, escape, figure, name, table};
use crate::model::{Coefficient, CoefficientTable, Evaluation, INTERCEPT, Model, Target};
use crate::runtime::words::{count, counted, how_chosen, number};

/// The most rows in a table of coefficients.
const ROWS: usize = 12;
/// The most rows in the table of what was skipped and filled.
const SKIPPED_ROWS: usize = 2 * ROWS;
/// A level with fewer rows than this is never among the leading features.
const FEW_ROWS: u64 = 5;

/// Whether a feature is a level that rests on only a few rows.
pub fn rare_levels(model: &Model) -> impl Fn(usize) -> bool {
    let terms = model.terms_with_rows(&model.layout());
    move |feature| {
        let (_, features, rows) = &terms[terms.partition_point(|(_, features, _)| features.end <= feature)];
        rows.get(feature - features.start).is_some_and(|&rows| rows < FEW_ROWS)
    }
}

pub fn penalty_figures(target: &Target) -> String {
    let (chosen_by, lambda) = (escape(&how_chosen(&target.selected_by)), number(target.lambda));
    let mut html = match target.l1 > 0.0 {
        true => figure(&number(target.l1), &format!("L1 penalty, {chosen_by}; λ = {lambda}")),
        false => figure(&lambda, &format!("λ, {chosen_by}")),
    };
    html.extend(target.effective_df.map(|df| figure(&number(df), "degrees of freedom")));
    format!("<div class='figures'>{html}</div>")
}

pub fn leading_coefficients(model: &Model, target: &Target, errors: Option<&CoefficientTable>) -> String {
    let row = |feature: &str, value: f64, with_error: Option<Coefficient>| match with_error {
        Some(row) => vec![label(&row), number(value), interval(&row)],
        None => vec![name(feature), number(value)],
    };
    let mut rows = Vec::new();
    // The last row is the intercept's.
    let is_rare = rare_levels(model);
    for leading in target.insight.features.iter().filter(|leading| !is_rare(leading.feature)).take(ROWS - 1) {
        let feature = leading.feature;
        rows.push(row(&model.features[feature], target.coefficients[feature], errors.map(|table| table.row(feature))));
    }
    if model.has_intercept {
        rows.push(row(INTERCEPT, target.intercept, errors.map(CoefficientTable::intercept)));
    }
    let mut headings = vec!["feature", "coefficient"];
    if errors.is_some() {
        headings.push("95% interval");
    }
    let caption = "In the data's own units, for the features that move the prediction most.";
    card("Leading coefficients", caption, &table(&headings, &rows))
}

/// What the training data lacked, and what the rows of `evaluation` did.
pub fn skipped_and_filled(model: &Model, evaluation: Option<&Evaluation>) -> Option<String> {
    let mut rows = lacking_in_training(model);
    if let Some(evaluation) = evaluation {
        if let Some(pooled) = evaluation.rows_pooled.filter(|&rows| rows > 0) {
            rows.push(vec![format!("{} of the given rows", count(pooled)), "got the pooled model".into()]);
        }
        for column in &evaluation.columns {
            let text =
                format!("in the given rows, {} filled and {} unseen", count(column.filled), count(column.unseen));
            rows.push(vec![name(&column.name), text]);
        }
    }
    if rows.is_empty() {
        return None;
    }
    let caption = if rows.len() > SKIPPED_ROWS {
        format!("The first {SKIPPED_ROWS} of {}.", count(rows.len() as u64))
    } else {
        "What the data lacked, and what was done about it.".into()
    };
    rows.truncate(SKIPPED_ROWS);
    Some(card("Gaps in the data", &caption, &table(&[], &rows)))
}

fn lacking_in_training(model: &Model) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for cause in model.training.rows_skipped.causes() {
        rows.push(vec![cause, "skipped".to_owned()]);
    }
    if let Some(singletons @ 1..) = model.training.singletons {
        rows.push(vec![counted(singletons, "singleton row"), "not counted".to_owned()]);
    }
    for column in &model.training.columns_skipped {
        // What follows a semicolon is advice for whoever runs the fit.
        let reason = column.reason.split(';').next().unwrap_or_default();
        rows.push(vec![name(&column.name), format!("skipped: {}", escape(reason))]);
    }
    for (column, seen) in model.terms.columns.iter().zip(&model.seen).filter(|(_, seen)| seen.missing > 0) {
        let remedy = if column.role.has_levels() { "a level of their own" } else { "filled with the mean" };
        rows.push(vec![name(&column.name), format!("{}, {remedy}", counted(seen.missing, "missing value"))]);
    }
    rows
}
