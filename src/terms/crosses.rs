//! The numbers that a formula crosses. One that is missing takes its mean, and is then crossed. The cross as a whole could
//! not stand in with its own mean: in `year * town`, each town's effect is huge, and only its slope times a year cancels it.
//!
//! The mean is not known while the rows are read. So a row holds the product of the numbers that it has, and is kept
//! apart by which ones it lacks. The cross is linear in that product, and the means are multiplied in later: into the
//! sums when they are solved, and into the row itself when it is scored.

use std::collections::HashMap;
use std::ops::Range;

use indexmap::{IndexMap, IndexSet};

use super::expression::Expression;
use super::term::{Factor, Term, TermId, Terms};

/// A number is far from 0 if its centre is over this many of its standard deviations from there.
pub const FAR_FROM_ZERO: f64 = 10.0;

/// Where a tile has those crossed numbers that are not terms too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Crossing {
    /// After the terms' dense features, as features that no fit uses. The moments then give their means.
    Summed,
    /// After the targets, as a model has their means already.
    Scored,
    /// Nowhere. A cross is then missing wherever one of its numbers is, as in version 2 of the stored formats.
    Unfilled,
}

impl Terms {
    /// The numbers of a term, if it is a cross of a formula. The products of `--interactions` are not.
    pub fn crossed_in<'a>(&self, term: &'a Term) -> impl Iterator<Item = &'a Expression> + use<'a> {
        let is_cross = self.is_formula && term.factors.len() > 1;
        term.expressions().take(if is_cross { usize::MAX } else { 0 })
    }

    /// Each crossed number once, in the order in which the terms have them.
    pub fn crossed_numbers(&self) -> Vec<&Expression> {
        let all = self.terms.iter().flat_map(|term| self.crossed_in(term));
        IndexSet::<_>::from_iter(all).into_iter().collect()
    }
}

/// The tile's column for each crossed number.
#[derive(Debug, Clone, Default)]
pub struct CrossedNumbers {
    columns: IndexMap<Expression, usize>,
    /// The columns of those that are not terms too.
    pub own_columns: Range<usize>,
}

impl CrossedNumbers {
    /// `column_of_term` gives the column of a dense term. The other numbers get those from `first` on.
    pub(super) fn new(terms: &Terms, column_of_term: impl Fn(TermId) -> usize, first: usize) -> Self {
        let numbers = terms.crossed_numbers();
        if numbers.is_empty() {
            return Self::default();
        }
        let ids =
            HashMap::<_, _>::from_iter(terms.each_term().filter_map(|(id, term)| Some((term.only_factor()?, id))));
        let mut crossed = Self { columns: IndexMap::new(), own_columns: first..first };
        for number in numbers {
            let as_term = ids.get(&Factor::Number(number.clone())).map(|&id| column_of_term(id));
            crossed.columns.insert(number.clone(), as_term.unwrap_or(crossed.own_columns.end));
            crossed.own_columns.end += usize::from(as_term.is_none());
        }
        crossed
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// Each one with its column, in the order of [`Terms::crossed_numbers`].
    pub fn all(&self) -> impl Iterator<Item = (&Expression, usize)> {
        self.columns.iter().map(|(number, &column)| (number, column))
    }

    /// The same for those that are not terms too.
    pub fn without_terms(&self) -> impl Iterator<Item = (&Expression, usize)> {
        self.all().filter(|(_, column)| self.own_columns.contains(column))
    }

    pub fn column(&self, number: &Expression) -> Option<usize> {
        self.columns.get(number).copied()
    }
}
