//! The parts of the report about groups and about classes.

use super::axis::Axis;
use super::bars::{Bar, Bars};
use super::html::{amount, bar, card, name, table};
use crate::model::{Confusion, Evaluation, GroupError, GroupErrors, Model};
use crate::runtime::words::{count, counted, percent, shortened};

/// The most classes in a table.
const CLASSES: usize = 12;
/// The most characters of a class's name at the top of a column.
const HEADING_WIDTH: usize = 8;

/// What the introduction says of a model's groups.
pub fn about_groups(model: &Model) -> Option<String> {
    let groups = model.group_summary()?;
    Some(format!(
        " It has a model for each of {} by {}. Any other group gets the pooled model, as do the {} that had under {}.",
        counted(groups.fitted as u64, "group"),
        name(&groups.by.join(", ")),
        count(groups.pooled),
        counted(groups.min_rows, "row"),
    ))
}

/// The errors of a target's groups on the given rows, or else as their fits estimate them, with what says which.
fn of_groups(model: &Model, target: usize, evaluation: Option<&Evaluation>) -> Option<(GroupErrors, String)> {
    let name = model.target_columns().into_iter().nth(target)?;
    let is_its = |errors: &GroupErrors| errors.target == name;
    let measure =
        if model.response.counts_wrong_labels() { "share of wrong labels" } else { model.response.error_name() };
    match evaluation {
        Some(of) => Some((
            of.groups.iter().find(|errors| is_its(errors))?.clone(),
            format!("The {measure} of each group's model on the given rows"),
        )),
        None => Some((
            model.group_summary()?.errors.into_iter().find(is_its)?,
            format!("The {measure} that each group's fit estimates for new rows"),
        )),
    }
}

fn shown(model: &Model, error: f64) -> String {
    if model.response.counts_wrong_labels() { percent(error) } else { amount(error) }
}

/// The picture of the groups' own errors.
pub fn errors_of_groups(model: &Model, target: usize, evaluation: Option<&Evaluation>) -> Option<String> {
    let (errors, measure) = of_groups(model, target, evaluation)?;
    let bar = |group: &GroupError| Bar {
        name: group.group.clone(),
        value: group.scores.filter(|_| errors.is_relative).map_or(group.error, |scores| scores.relative_error),
        bounds: None,
        note: count(group.rows),
    };
    let axis = if errors.is_relative || model.response.counts_wrong_labels() { Axis::percent } else { Axis::linear };
    let bars = errors.worst.iter().map(bar).filter(|bar| bar.value.is_finite()).collect();
    let [best, _, median, _, worst] = errors.quartiles.map(|error| shown(model, error));
    let order = if errors.is_relative {
        " These are the worst for their size: the error as a share of the group's mean."
    } else {
        ""
    };
    let caption = format!("{measure} runs from {best} to {worst}, with a median of {median}.{order}");
    Some(card(
        "The worst groups",
        &caption,
        &Bars { notes: "rows", axis, ..Bars::plain(bars) }.draw("the errors of the worst groups"),
    ))
}

/// The table of how those errors spread.
pub fn spread_among_groups(model: &Model, target: usize, evaluation: Option<&Evaluation>) -> Option<String> {
    let (errors, measure) = of_groups(model, target, evaluation)?;
    let greatest = errors.quartiles[4].max(f64::MIN_POSITIVE);
    let row = |(label, error): (&str, f64)| vec![label.to_owned(), bar(100.0 * error / greatest), shown(model, error)];
    let labels = ["the best group", "lower quartile", "median", "upper quartile", "the worst group"];
    let caption = format!("{measure}. Over the rows of all the groups it is {}.", shown(model, errors.overall));
    Some(card(
        "Errors among the groups",
        &caption,
        &table(&[], &Vec::from_iter(labels.into_iter().zip(errors.quartiles).map(row))),
    ))
}

/// The classes with the most weight in training.
pub fn classes(model: &Model) -> String {
    let mut shares = Vec::from_iter(model.targets.iter().zip(model.class_shares()));
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut rows = Vec::new();
    for &(class, share) in shares.iter().take(CLASSES) {
        let leading = class.insight.features.iter().find(|leading| class.coefficients[leading.feature] > 0.0);
        let feature = leading.map_or("", |leading| &model.features[leading.feature]);
        rows.push(vec![name(&class.name), percent(share), name(feature)]);
    }
    let caption =
        "The largest, each with its share of the training rows and the feature that raises its score the most.";
    card("Classes", caption, &table(&["class", "share", "feature"], &rows))
}

pub fn confusion(confusion: &Confusion) -> String {
    let rows_of = |class: &String| confusion.get(class).map_or(0, |row| row.values().sum::<u64>());
    let mut shown =
        indexmap::IndexSet::<_>::from_iter(confusion.keys().chain(confusion.values().flat_map(|row| row.keys())));
    let has_others = shown.len() > CLASSES;
    if has_others {
        shown.sort_by(|a, b| rows_of(b).cmp(&rows_of(a)));
        shown.truncate(CLASSES);
    }
    let mut rows = Vec::new();
    for (actual, row) in shown.iter().filter_map(|&actual| confusion.get_key_value(actual)) {
        let mut cells = vec![name(actual)];
        let mut others = rows_of(actual);
        for &given in &shown {
            let rows = row.get(given).copied().unwrap_or(0);
            others -= rows;
            cells.push(if given == actual { format!("<b>{}</b>", count(rows)) } else { count(rows) });
        }
        cells.extend(has_others.then(|| count(others)));
        rows.push(cells);
    }
    let headings = Vec::from_iter(shown.iter().map(|class| name(&shortened(class, HEADING_WIDTH))));
    let headings = std::iter::once("").chain(headings.iter().map(String::as_str)).chain(has_others.then_some("others"));
    let which = if has_others { format!(" The {CLASSES} largest classes are shown.") } else { String::new() };
    let caption =
        format!("The given rows, by their actual label down the side and the predicted one along the top.{which}");
    card("Confusion table", &caption, &format!("<div class='wide'>{}</div>", table(&Vec::from_iter(headings), &rows)))
}
