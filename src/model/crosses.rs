//! What stands in for a missing number in a cross, when a row is scored.

use std::collections::HashMap;
use std::sync::Arc;

use super::Model;
use crate::terms::{Exact, Factor, Function, Place, Terms};

impl Model {
    /// The training mean of each column, and of each number that is a term of its own, by name.
    fn means_by_name(&self) -> HashMap<String, f64> {
        let profiled = self.profile.iter().flat_map(|profile| &profile.columns);
        let mut means = HashMap::from_iter(profiled.map(|column| (column.name.clone(), column.centre)));
        let layout = self.layout();
        for (id, term) in self.terms.each_term() {
            if let (Some(Factor::Number(number)), Place::Dense(features)) = (term.only_factor(), layout.place(id)) {
                means.insert(self.terms.name_of_expression(number), self.fills[features.start]);
            }
        }
        means
    }

    /// The terms to predict with, if they are not its own. A model of version 2 has no `crossed_fills`. There, a crossed
    /// number that had no gaps in training takes its mean, if the model has that elsewhere.
    pub(crate) fn terms_to_predict_with(&self) -> Option<Arc<Terms>> {
        if !self.crossed_fills.is_empty() || !self.terms.has_curves_or_crosses() {
            return None;
        }
        let means = self.means_by_name();
        let mut terms = Terms::clone(&self.terms);
        for factor in terms.terms.iter_mut().filter(|term| term.factors.len() > 1).flat_map(|term| &mut term.factors) {
            let Factor::Number(number) = factor else { continue };
            let needed = Vec::from_iter(number.columns().into_iter().filter(|&column| number.needs(column)));
            if needed.is_empty() || needed.iter().any(|column| self.seen[column.index()].missing > 0) {
                continue;
            }
            if let Some(&mean) = means.get(&self.terms.name_of_expression(number)) {
                *number = number.clone().applied(Function::Impute(Exact(mean)));
            }
        }
        (terms != *self.terms).then(|| terms.into())
    }
}
