//! The part of a summary that describes the fit, and not the run. A model knows it, and so a loaded one has it too.

use serde_json::{Map, Value};

use super::loss_summary::LossMeasures;
use super::summary::{Summary, TargetSummary};
use crate::model::{CoefficientTable, Influence, Leading, Model, Target};

/// The columns that a summary names as mattering most.
const INFLUENCES: usize = 8;
/// The most rows that the coefficient tables of its targets have together.
const COEFFICIENTS: usize = 1000;

/// The keys of that part, and those of a target that are not in it.
const KEYS: [&str; 12] = [
    "targets",
    "groups",
    "formula",
    "transform",
    "rows",
    "rows_skipped_by",
    "singletons",
    "features",
    "rank",
    "solver",
    "columns_skipped",
    "backtest",
];
const KEYS_OF_A_SOLVE: [&str; 3] = ["at_edge", "condition", "elimination"];

fn of_target(model: &Model, target: &Target) -> TargetSummary {
    let feature = |leading: &Leading| Influence {
        name: model.features[leading.feature].clone(),
        spread: (target.coefficients[leading.feature] * leading.spread).abs(),
    };
    let table = CoefficientTable::new(model, model, target);
    let (coefficients, coefficients_left_out) =
        table.as_ref().map(|table| table.leading(COEFFICIENTS / model.targets.len())).unwrap_or_default();
    let is_squared = model.loss().is_squared();
    let if_squared = |error: f64| if is_squared { error } else { f64::NAN };
    TargetSummary {
        std_errors: table.map(|table| table.description()),
        coefficients,
        coefficients_left_out,
        name: target.name.clone(),
        lambda: target.lambda,
        lambdas: target.lambdas.clone(),
        variances: target.variances.clone(),
        l1: target.l1,
        selected_by: target.selected_by.clone(),
        measures: (!is_squared).then(|| LossMeasures::of_target(model.loss(), target)),
        rmse: if_squared(target.rmse),
        r2: target.r2,
        held_out_rmse: target.held_out_rmse.filter(|_| is_squared),
        estimated_by: target.estimated_by().to_owned(),
        baseline_rmse: if_squared(target.expected_baseline_rmse()),
        effective_df: target.effective_df,
        nonzero: target.coefficients.iter().filter(|&&coefficient| coefficient != 0.0).count(),
        objective_gap: target.objective_gap,
        important: match model.seen.len() {
            1 if !model.terms.is_formula => target.insight.features.iter().take(INFLUENCES).map(feature).collect(),
            _ => target.insight.columns.iter().take(INFLUENCES).cloned().collect(),
        },
        ..TargetSummary::default()
    }
}

impl Summary {
    /// All that it says of the run is left at its default.
    pub(super) fn of_model(model: &Model) -> Self {
        Self {
            targets: model.targets.iter().map(|target| of_target(model, target)).collect(),
            groups: model.group_summary(),
            formula: model.formula.clone(),
            transform: model.transform(),
            rows: model.rows,
            rows_skipped_by: model.training.rows_skipped,
            singletons: model.training.singletons,
            features: model.features.len(),
            rank: model.training.rank,
            solver: model.solver,
            columns_skipped: model.training.columns_skipped.clone(),
            ..Self::default()
        }
    }
}

impl Model {
    /// The keys of its fit's [`Summary`], as JSON, that describe the model and not the run.
    pub fn summary(&self) -> Map<String, Value> {
        let mut summary = Summary::of_model(self);
        summary.backtest = self.targets.iter().flat_map(|target| target.insight.backtest.clone()).collect();
        let Ok(Value::Object(mut keys)) = serde_json::to_value(summary) else { unreachable!("a summary is an object") };
        keys.retain(|key, _| KEYS.contains(&key.as_str()));
        for target in keys["targets"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            target.retain(|key, _| !KEYS_OF_A_SOLVE.contains(&key.as_str()));
        }
        if !self.loss().is_squared() {
            keys.insert("loss".into(), self.loss().to_string().into());
        }
        keys
    }
}
