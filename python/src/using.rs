//! What the command's `evaluate`, `report` and `export` do with a model. Results leave as text or as JSON.

use std::path::PathBuf;

use pyo3::prelude::*;
use ridge_stream::exports::SqlOptions;
use ridge_stream::options::parse;
use ridge_stream::{Input, Scoring};

use crate::caller::Caller;
use crate::data::Data;
use crate::errors::{bad_option, raised};
use crate::options::Keywords;
use crate::{Model, interruptibly, json, scoring};

/// Runs `work` on the rows, if there are any.
fn with_rows<T: Send>(
    py: Python,
    data: Option<Data>,
    keywords: &Keywords,
    work: impl FnOnce(Option<&Input>, &Scoring) -> ridge_stream::Result<T> + Send,
) -> PyResult<T> {
    let (input, caller) = data.as_ref().map(Data::input).transpose()?.unzip();
    let caller = caller.unwrap_or_else(Caller::new);
    interruptibly(py, caller, keywords, false, |options| work(input.as_ref(), &scoring(options)))
}

#[pyfunction]
pub fn evaluate(py: Python, model: &Model, data: Data, keywords: &Keywords, interval: Option<f64>) -> PyResult<String> {
    let (input, caller) = data.input()?;
    let evaluation = interruptibly(py, caller, keywords, false, |options| {
        let mut scoring = scoring(options);
        (scoring.interval, scoring.by) = (interval, options.columns.by.clone());
        model.0.evaluate(&input, &scoring)
    })?;
    json(serde_json::to_string(&evaluation))
}

/// The page, unless it is written to `path`.
#[pyfunction]
pub fn report(
    py: Python,
    model: &Model,
    data: Option<Data>,
    keywords: &Keywords,
    path: Option<PathBuf>,
) -> PyResult<Option<String>> {
    with_rows(py, data, keywords, |input, scoring| match path {
        Some(path) => model.0.report_to(input, &path.display().to_string(), scoring).map(|()| None),
        None => model.0.report(input, scoring).map(Some),
    })
}

#[pyfunction]
pub fn overview(py: Python, model: &Model, keywords: &Keywords) -> PyResult<String> {
    with_rows(py, None, keywords, |_, scoring| model.0.overview(scoring))
}

#[pyfunction]
pub fn partial_dependence(
    py: Python,
    model: &Model,
    data: Option<Data>,
    keywords: &Keywords,
    column: &str,
) -> PyResult<String> {
    let parts = with_rows(py, data, keywords, |input, scoring| model.0.partial_dependence(column, input, scoring))?;
    json(serde_json::to_string(&parts))
}

#[pyfunction]
pub fn to_sql(
    model: &Model,
    table: String,
    dialect: &str,
    keep: Vec<String>,
    interval: Option<f64>,
    scores: bool,
) -> PyResult<String> {
    let mut options = SqlOptions::new(table);
    let invalid = |advice| bad_option("dialect", format!("invalid value '{dialect}' for dialect: {advice}"));
    options.dialect = parse::choice(dialect).map_err(invalid)?;
    (options.keep, options.interval, options.scores) = (keep, interval, scores);
    model.0.to_sql_with(&options).map_err(raised)
}
