//! How the model was made: its rows, its formula, its options and the release.

use serde_json::Value;

use super::html::{cards, escape, folded};
use super::{keys, tables};
use crate::model::{Evaluation, Model};
use crate::runtime::words::{counted, shortened};
use crate::settings::spelled;

/// The most characters of the formula, and of an option's value, that are shown.
const WIDTH: usize = 2000;

pub fn description(model: &Model) -> String {
    let rows = counted(model.rows, "row");
    let features = counted(model.features.len() as u64, "feature");
    let columns = counted(model.seen.len() as u64, "column");
    let release = model.provenance().map(|made| format!(" {}", escape(&made.version))).unwrap_or_default();
    let mut text = format!(
        "Fitted to {rows} by ridge-stream{release}, with the {} solver: {features} from {columns}.",
        spelled(model.solver)
    );
    if !model.loss().is_squared() {
        text += &format!(" The loss is {}.", model.loss());
    }
    text.extend(keys::about_groups(model));
    text
}

/// An option as it is typed. A value is quoted if a shell would not take it as it is.
fn typed(name: &str, value: &Value) -> String {
    let text = match value {
        Value::Bool(_) => return format!("--{name}"),
        Value::Array(values) => return Vec::from_iter(values.iter().map(|value| typed(name, value))).join(" "),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let is_plain = !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || "_-.:=,".contains(letter));
    if is_plain { format!("--{name} {text}") } else { format!("--{name} '{}'", text.replace('\'', "'\\''")) }
}

pub fn section(model: &Model, evaluation: Option<&Evaluation>) -> String {
    let code = |title: &str, text: &str| format!("<p>{title}: <code>{}</code></p>", escape(&shortened(text, WIDTH)));
    let mut html = format!("<h2>How it was made</h2><p>{}", description(model));
    if let Some(scale) = model.response.scale_name() {
        html += &format!(" Its coefficients are on the {scale} scale.");
    }
    html += "</p>";
    let options = model.provenance().map(|made| &made.options);
    html.extend(
        options
            .map(|all| code("Options", &Vec::from_iter(all.iter().map(|(name, value)| typed(name, value))).join(" "))),
    );
    let given = options.and_then(|options| options.get("formula")?.as_str());
    html.extend(
        model.formula.as_deref().filter(|&formula| given != Some(formula)).map(|formula| code("Formula", formula)),
    );
    html + &folded("Skipped and filled", &cards(tables::skipped_and_filled(model, evaluation).into_iter().collect()))
}
