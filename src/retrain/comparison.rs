//! What the gate goes by: the scores of the new model and of the old one on the validation rows.

use crate::fit::Validation;
use crate::model::{Evaluation, GateRecord, Model};
use crate::runtime::unicode::caseless;

/// A model with its scores.
pub(super) struct Scored<'a> {
    pub model: &'a Model,
    pub scores: Evaluation,
}

impl Scored<'_> {
    /// The place of the target or the label called `name`. If none is called exactly that, case is ignored.
    pub fn place_of(&self, name: &str) -> Option<usize> {
        let is_exact = |own: &String| own == name;
        let is_alike = |own: &String| caseless(own) == caseless(name);
        if let Some(label) = self.model.label() {
            return is_alike(&label.name).then_some(0);
        }
        let names = || self.model.targets.iter().map(|target| &target.name);
        names().rposition(is_exact).or_else(|| names().rposition(is_alike))
    }
}

pub(super) struct Comparison<'a> {
    pub new: Scored<'a>,
    /// It has classes if the new one has.
    pub old: Option<Scored<'a>>,
    /// The old model's, if it is of these same rows.
    pub record: Option<&'a GateRecord>,
    /// That of `--max-regression`.
    pub tolerance: f64,
}

impl Comparison<'_> {
    pub fn rows(&self) -> u64 {
        self.new.scores.rows
    }

    /// A verdict that has no figures yet.
    pub fn verdict(&self, target: &str, refusal: Option<String>) -> Validation {
        Validation {
            target: target.to_owned(),
            rows: self.rows(),
            accuracies: None,
            rmse: f64::NAN,
            previous_rmse: None,
            best_rmse: None,
            mean_rmse: f64::NAN,
            previous_lacked: self.old.iter().flat_map(|old| old.scores.lacking.iter().cloned()).collect(),
            groups_judged: None,
            groups_refused: Vec::new(),
            passed: refusal.is_none(),
            refusal,
        }
    }
}
