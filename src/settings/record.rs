//! The options that define a fit, as a model records them: by the names of their flags, with values of JSON.
//!
//! Paths are left out, and so is all that does not change the model: the state, the gate, the threads and the memory.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::options::{Columns, Folding, L1, Lambda, Method, Missing, Options, Penalty, Solver, Solving, spelled};
use super::pass::PassSettings;
use crate::runtime::time::{iso, span_text};

pub type Record = IndexMap<String, Value>;

/// Leaves out the options that are not set.
fn record<'a>(options: impl IntoIterator<Item = (&'a str, Value)>) -> Record {
    let is_set = |value: &Value| !(value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty));
    options.into_iter().filter(|(_, value)| is_set(value)).map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Those that the user gave, of the ones that [`PassSettings::record`] does not have. A new option does not compile until it is
/// listed here.
pub(super) fn given(options: &Options) -> Record {
    let Columns {
        formula,
        features,
        exclude,
        offset,
        categorical,
        hash,
        degree,
        interactions,
        target: _,
        classes: _,
        by: _,
        like: _,
        weight: _,
        max_levels: _,
        missing: _,
        time_zone: _,
    } = &options.columns;
    let Penalty {
        lambda,
        lambda_grid,
        df,
        max_norm,
        l1,
        penalty_factor,
        bounds,
        no_intercept,
        no_standardize,
        frequency_weights,
        posterior,
        robust,
        cluster,
        loss: _,
    } = &options.penalty;
    let Folding { folds, fold_column, seed, precise } = &options.folding;
    let Solving { solver, precision, tolerance, max_passes, min_group_rows, temp_dir: _ } = &options.solving;
    let lambda = match *lambda {
        None | Some(Lambda::By(Method::Auto)) => Value::Null,
        Some(Lambda::By(method)) => spelled(method).into(),
        Some(Lambda::Fixed(lambda)) => (lambda + 0.0).into(),
    };
    let l1 = l1.map(|l1| if let L1::Fixed(l1) = l1 { json!(l1) } else { json!("cv") });
    let side = |bound: f64| if bound.is_finite() { bound.to_string() } else { String::new() };
    record([
        ("formula", json!(formula)),
        ("features", json!(features)),
        ("exclude", json!(exclude)),
        ("offset", json!(offset)),
        ("categorical", json!(categorical)),
        ("hash", json!(hash)),
        ("degree", json!(degree)),
        ("interactions", json!(interactions)),
        ("lambda", lambda),
        ("lambda-grid", json!(lambda_grid)),
        ("df", json!(df)),
        ("max-norm", json!(max_norm)),
        ("l1", json!(l1)),
        ("penalty-factor", penalty_factor.iter().map(|of| format!("{}={}", of.columns, of.factor)).collect()),
        ("bounds", bounds.iter().map(|of| format!("{}={}:{}", of.columns, side(of.low), side(of.high))).collect()),
        ("no-intercept", json!(no_intercept)),
        ("no-standardize", json!(no_standardize)),
        ("frequency-weights", json!(frequency_weights)),
        ("posterior", json!(posterior)),
        ("robust", json!(robust)),
        ("cluster", json!(cluster)),
        ("folds", json!(folds)),
        ("fold-column", json!(fold_column)),
        ("seed", json!(seed)),
        ("precise", json!(precise)),
        ("solver", json!(solver.filter(|&solver| solver != Solver::Auto).map(spelled))),
        ("precision", json!(precision.map(spelled))),
        ("tolerance", json!(tolerance)),
        ("max-passes", json!(max_passes)),
        ("min-group-rows", json!(min_group_rows)),
        ("rename", options.reading.rename.iter().map(|of| format!("{}={}", of.old, of.new)).collect()),
    ])
}

impl PassSettings {
    /// The options that it stands for, whether they were given, guessed, or taken from `--like` or from moments.
    pub fn record(&self) -> Record {
        let (clock, reading) = (self.clock.as_ref(), &self.reading);
        let date = |time: f64| time.is_finite().then(|| iso(time));
        let delimiter = |byte: u8| if byte == b'\t' { "tab".to_owned() } else { char::from(byte).to_string() };
        record([
            ("target", json!(self.targets)),
            ("classes", json!(self.label.is_some())),
            ("loss", json!((!self.loss.is_squared()).then(|| self.loss.to_string()))),
            ("by", self.by.iter().map(|column| column.name.as_str()).collect()),
            ("weight", json!(self.weight)),
            ("missing", json!((self.missing != Missing::Mean).then(|| spelled(self.missing)))),
            ("time-zone", json!(self.time_zone)),
            ("time-column", json!(clock.map(|clock| &clock.column))),
            ("since", json!(clock.and_then(|clock| date(clock.window.start)))),
            ("until", json!(clock.and_then(|clock| date(clock.window.end)))),
            ("half-life", json!(self.half_life().map(span_text))),
            ("backtest", json!(self.period().map(|period| span_text(period.span())))),
            ("delimiter", json!(reading.delimiter.map(delimiter))),
            ("encoding", json!(reading.encoding)),
            ("decimal", json!(reading.decimal.map(spelled))),
            ("date-order", json!(reading.date_order.map(spelled))),
            ("na-values", json!(reading.na_values)),
        ])
    }
}
