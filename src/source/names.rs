//! Finds a column by its name.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::column::Column;
use crate::runtime::unicode::{self, composed};

/// Finds a column by its name, or by its name in another Unicode form or letter case if only one has that.
pub struct Names<'a> {
    columns: &'a [Column],
    exact: HashMap<&'a str, usize, foldhash::fast::RandomState>,
    /// Nothing stands for a name that several columns share.
    caseless: OnceCell<HashMap<String, Option<usize>>>,
}

/// The name without its letter case, or the comment mark that NumPy puts before a header.
fn caseless(name: &str) -> String {
    unicode::caseless(name.strip_prefix("# ").unwrap_or(name))
}

impl<'a> Names<'a> {
    pub fn of(columns: &'a [Column]) -> Self {
        let exact = columns.iter().enumerate().map(|(j, column)| (column.name.as_str(), j)).collect();
        Self { columns, exact, caseless: OnceCell::new() }
    }

    pub fn exact(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied()
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let index = || {
            let mut places = HashMap::new();
            for (j, column) in self.columns.iter().enumerate() {
                places.entry(caseless(&column.name)).and_modify(|only| *only = None).or_insert(Some(j));
            }
            places
        };
        if let Some(place) = self.exact(name) {
            return Some(place);
        }
        self.caseless.get_or_init(index).get(&caseless(name))?.or_else(|| self.in_another_form(name))
    }

    /// The one column whose name differs from `name` in nothing but its Unicode form.
    fn in_another_form(&self, name: &str) -> Option<usize> {
        let name = composed(name);
        let mut places = (0..self.columns.len()).filter(|&place| composed(&self.columns[place].name) == name);
        let first = places.next();
        if places.next().is_none() { first } else { None }
    }
}
