//! What the options say of each column's penalty: its factor, its bounds, and under `by-term` which lambda it has.

use super::layout::Layout;
use super::matching::matching;
use super::term::{Term, Terms};
use crate::runtime::error::Result;
use crate::settings::{Goal, Interval, Method};
use crate::source::Column;

/// The name of the lambda that the plain numbers share.
const NUMBERS: &str = "(numbers)";

pub struct Penalties {
    /// For each column of the terms. Each is empty if no column has its own.
    factors: Vec<f64>,
    bounds: Vec<Interval>,
    /// Under `by-term`, the name of each lambda, and the number of the lambda of each of the layout's groups.
    pub lambda_names: Vec<String>,
    pub lambda_groups: Vec<u32>,
}

/// For each column, the value of the last of `given` that names it, or `default`. Empty if all have that.
fn by_column<'a, T: Copy + PartialEq>(
    terms: &Terms,
    given: impl Iterator<Item = (&'a String, T)>,
    default: T,
    option: &str,
) -> Result<Vec<T>> {
    let mut given = given.peekable();
    if given.peek().is_none() {
        return Ok(Vec::new());
    }
    let columns = Vec::from_iter(terms.columns.iter().map(|column| Column::named(&column.name)));
    let mut values = vec![default; columns.len()];
    for (names, value) in given {
        for column in matching(&columns, std::slice::from_ref(names), &format!("{option} among the features"))? {
            values[column] = value;
        }
    }
    Ok(if values.iter().all(|&value| value == default) { Vec::new() } else { values })
}

impl Penalties {
    pub fn new(layout: &Layout, goal: &Goal) -> Result<Self> {
        let terms = &layout.terms;
        let factors = goal.penalty_factors.iter().map(|given| (&given.columns, given.factor));
        let bounds = goal.bounds.iter().map(|given| (&given.columns, Interval { low: given.low, high: given.high }));
        let mut penalties = Self {
            factors: by_column(terms, factors, 1.0, "--penalty-factor")?,
            bounds: by_column(terms, bounds, Interval::ALL, "--bounds")?,
            lambda_names: Vec::new(),
            lambda_groups: Vec::new(),
        };
        if goal.is_by(Method::ByTerm) {
            penalties.lambda_names.push(NUMBERS.into());
            for group in 0..layout.group_count() {
                let own = terms.columns.get(group).filter(|column| !column.role.is_scalar());
                penalties.lambda_groups.push(own.map_or(0, |_| penalties.lambda_names.len() as u32));
                penalties.lambda_names.extend(own.map(|column| column.name.clone()));
            }
        }
        Ok(penalties)
    }

    pub fn has_factors(&self) -> bool {
        !self.factors.is_empty()
    }

    pub fn has_bounds(&self) -> bool {
        !self.bounds.is_empty()
    }

    /// A column's factor holds for its powers too. A product has the greatest of its columns' factors.
    pub fn factor(&self, term: &Term) -> f64 {
        term.columns().map(|column| self.factors.get(column.index()).copied().unwrap_or(1.0)).fold(0.0, f64::max)
    }

    /// A column's bounds hold for its own features, and not for those that are computed from it.
    pub fn bounds(&self, term: &Term) -> Interval {
        let own = term.only_factor().filter(|_| !term.is_computed());
        own.and_then(|factor| self.bounds.get(factor.column().index())).copied().unwrap_or(Interval::ALL)
    }

    /// The penalty on a column's features, given a lambda for each group.
    pub fn of_column(&self, column: usize, lambdas: &[f64]) -> f64 {
        lambdas[self.lambda_groups.get(column).map_or(0, |&group| group as usize)]
            * self.factors.get(column).unwrap_or(&1.0)
    }
}
