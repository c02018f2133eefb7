//! What made a model: the release, and the options that define the fit.

use serde_json::Value;

use crate::settings::{DesignEffect, PassSettings, Record, Settings};
use crate::terms::Choice;
use crate::terms::like::{column_of, defines_objective};

/// What made a model. It holds no path, and nothing of the run.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Provenance {
    /// The release of ridge-stream.
    pub version: String,
    /// The options that are not at their defaults, by the names of their flags. A switch is `true`, and one that can be given
    /// several times is a list.
    pub options: Record,
}

impl Provenance {
    pub(super) fn new(settings: &Settings, pass: &PassSettings, choice: &Choice) -> Self {
        let mut options = pass.record();
        options.extend(settings.given_record.clone());
        // The formula and the objective may have come from moments, or from `--like`.
        if let Some(formula) = &choice.formula {
            options.entry("formula".into()).or_insert(formula.as_str().into());
        }
        let taken = choice.like.iter().flat_map(|taken| &taken.options);
        for flag @ (name, value) in taken.filter(|flag| defines_objective(flag) && flag.0 != DesignEffect::NAME).rev() {
            let entry = options.entry(name.trim_start_matches('-').to_owned());
            if column_of(flag).is_none() {
                entry.or_insert(value.parse::<u64>().map_or(Value::Bool(true), Value::from));
            } else if let Value::Array(values) = entry.or_insert(Value::Array(Vec::new())) {
                values.insert(0, value.as_str().into());
            }
        }
        options.sort_keys();
        Self { version: env!("CARGO_PKG_VERSION").into(), options }
    }
}
