//! A column's terms, taken together. Users ask what a column does, and not what each of its terms does.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::expression::{ColumnId, Expression};
use super::term::{Factor, Term, TermId, Terms};

/// The terms that use one column. A kernel cannot be told apart into its inputs, so it stands for itself.
pub struct ColumnTerms {
    pub name: String,
    /// A kernel has none.
    pub column: Option<ColumnId>,
    pub terms: Vec<TermId>,
}

impl Term {
    /// Its columns, each once.
    pub fn distinct_columns(&self) -> BTreeSet<ColumnId> {
        self.columns().collect()
    }

    /// If it is the product of plain numbers of `column` and of other factors, those others.
    pub fn factors_beside(&self, column: ColumnId) -> Option<Vec<Factor>> {
        let (of_column, others): (Vec<_>, Vec<_>) =
            self.factors.iter().cloned().partition(|factor| factor.columns().contains(&column));
        let is_number = |factor: &Factor| matches!(factor, Factor::Number(_)) && factor.columns().len() == 1;
        (of_column.iter().all(is_number) && !others.is_empty()).then_some(others)
    }
}

impl Terms {
    /// Each column that has terms, and then each kernel. A cross is among those of each of its columns.
    pub fn by_column(&self) -> Vec<ColumnTerms> {
        let of_column =
            |(id, name): (ColumnId, &String)| ColumnTerms { name: name.clone(), column: Some(id), terms: Vec::new() };
        let mut all = Vec::from_iter(self.each_column().map(|(id, column)| of_column((id, &column.name))));
        for (id, term) in self.each_term() {
            if term.kernel().is_some() {
                all.push(ColumnTerms { name: self.name_of(term), column: None, terms: vec![id] });
                continue;
            }
            for column in term.distinct_columns() {
                all[column.index()].terms.push(id);
            }
        }
        all.retain(|of| !of.terms.is_empty());
        all
    }

    /// The parts of the calendar that it uses, each once.
    pub fn calendar_parts(&self) -> IndexSet<&Expression> {
        let mut parts = IndexSet::new();
        self.walk_expressions(|part| parts.extend(matches!(part, Expression::Calendar(..)).then_some(part)));
        parts
    }

    /// Whether a column may have a part in several of the layout's components, or share one with others.
    pub fn has_mixed_components(&self) -> bool {
        self.is_formula || self.has_products()
    }
}
