//! What stands in for a missing number or an unseen level in a cross, when a row is scored.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::Model;
use crate::terms::{Exact, FAR_FROM_ZERO, Factor, Function, Layout, Place, Term, TermId, Terms};

/// Whether a term crosses levels with numbers, and has no curve.
pub(crate) fn has_slopes(term: &Term) -> bool {
    term.has_cells() && term.has_values() && term.curves().next().is_none()
}

pub(super) fn is_far_from_zero(mean: f64, mean_square: f64) -> bool {
    mean * mean > FAR_FROM_ZERO * FAR_FROM_ZERO * (mean_square - mean * mean)
}

impl Model {
    /// The cells of each term in which an unseen level takes the mean of the levels' coefficients. With a slope of 0, it
    /// would be predicted as an average level is where the number is 0, such as in the year 0. The other terms of the same
    /// levels make up for the slopes, so they take their means too.
    pub(crate) fn cells_far_from_zero(&self, layout: &Layout) -> Vec<(TermId, Range<usize>)> {
        if self.far_from_zero.is_empty() {
            return Vec::new();
        }
        let mut terms = self.features_by_term(layout);
        let all = &self.terms.terms;
        let has_levels_of = |term: &Term, far: &usize| term.cell_factors().eq(all[*far].cell_factors());
        terms.retain(|(term, _)| self.far_from_zero.iter().any(|far| has_levels_of(&self.terms[*term], far)));
        for (term, features) in &mut terms {
            // The last feature of a term with values is its gap.
            features.end -= usize::from(self.terms[*term].has_values());
        }
        terms
    }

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
