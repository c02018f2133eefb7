//! Finds a column by its name.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::column::Column;

/// Finds a column by its name, or by its name in another letter case if only one has that.
pub struct Names<'a> {
    columns: &'a [Column],
    exact: HashMap<&'a str, usize, foldhash::fast::RandomState>,
    /// Nothing stands for a name that several columns share.
    caseless: OnceCell<HashMap<String, Option<usize>>>,
}

/// The name without its letter case, or the comment mark that NumPy puts before a header.
fn caseless(name: &str) -> String {
    name.strip_prefix("# ").unwrap_or(name).to_lowercase()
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
        self.exact(name).or_else(|| *self.caseless.get_or_init(index).get(&caseless(name))?)
    }
}
