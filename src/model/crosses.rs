//! A missing number in a cross of a formula takes its mean before it is crossed. The cross as a whole cannot stand in
//! with its own mean: in `year * town`, each town's effect is huge, and only that town's slope times a year cancels it.

use std::collections::HashMap;
use std::sync::Arc;

use super::Model;
use crate::terms::{Exact, Expression, Factor, Function, Place, Terms};

/// A value for training is rounded to about this share of its spread, so that new rows seldom change it, and with it the
/// moments that are cached.
const ROUNDING: f64 = 1.0 / 8.0;

/// What training saw of a number.
#[derive(Clone, Copy)]
struct Typical {
    mean: f64,
    /// Its standard deviation, or if that is not known, a small share of its mean.
    spread: f64,
}

impl Model {
    /// For each column, and each number that is a term of its own, by name.
    fn typical_numbers(&self) -> HashMap<String, Typical> {
        let profiled = self.profile.iter().flat_map(|profile| &profile.columns);
        let mut typical: HashMap<_, _> = HashMap::from_iter(
            profiled.map(|own| (own.name.clone(), Typical { mean: own.centre, spread: own.spread })),
        );
        let layout = self.layout();
        for (id, term) in self.terms.each_term() {
            if let (Some(Factor::Number(number)), Place::Dense(features)) = (term.only_factor(), layout.place(id)) {
                let mean = self.means[features.start];
                let first_guess = Typical { mean, spread: ROUNDING * mean.abs() };
                typical.entry(self.terms.name_of_expression(number)).or_insert(first_guess).mean = mean;
            }
        }
        typical
    }

    /// `terms` with values for their crossed numbers: either for those that had gaps in training, or for the others.
    fn imputing(&self, terms: &Terms, had_gaps: bool) -> Option<Arc<Terms>> {
        if !terms.has_curves_or_crosses() {
            return None;
        }
        let typical = self.typical_numbers();
        let with_gaps =
            Vec::from_iter(self.columns().zip(&self.seen).filter(|(_, seen)| seen.missing > 0).map(|(name, _)| name));
        let value_of = |number: &Expression| {
            let needed = Vec::from_iter(number.columns().into_iter().filter(|&column| number.needs(column)));
            let has_gaps = needed.iter().any(|&column| with_gaps.contains(&terms[column].name.as_str()));
            let own = typical
                .get(&terms.name_of_expression(number))
                .filter(|_| !needed.is_empty() && has_gaps == had_gaps)?;
            let step = (ROUNDING * own.spread).log2().floor().exp2();
            Some(if had_gaps && step > 0.0 { (own.mean / step).round() * step + 0.0 } else { own.mean })
        };
        let mut imputing = terms.clone();
        for factor in imputing.terms.iter_mut().filter(|term| term.factors.len() > 1).flat_map(|term| &mut term.factors)
        {
            if let Factor::Number(number) = factor
                && let Some(value) = value_of(number)
            {
                *number = number.clone().applied(Function::Impute(Exact(value)));
            }
        }
        (imputing != *terms).then(|| imputing.into())
    }

    /// The terms to fit again, if a number in a cross of the `fitted` ones had gaps.
    pub(crate) fn terms_to_refit(&self, fitted: &Terms) -> Option<Arc<Terms>> {
        self.imputing(fitted, true)
    }

    /// The terms to predict with, if they are not its own.
    pub(crate) fn terms_to_predict_with(&self) -> Option<Arc<Terms>> {
        self.imputing(&self.terms, false)
    }
}
