//! A projection, matched to the columns of one file.

use std::sync::Arc;

use super::meaning::Meaning;
use super::projection::Form;

/// A column that a pass wants from one file.
#[derive(Debug, Clone)]
pub(super) struct SelectedColumn {
    pub column: usize,
    /// The way to a field, if the column is a struct.
    pub fields: Box<[usize]>,
    pub form: Form,
}

impl SelectedColumn {
    pub fn new(column: usize, form: Form) -> Self {
        Self { column, fields: Box::default(), form }
    }
}

/// Rows whose time is outside `range` may be left out.
#[derive(Debug, Clone)]
pub(super) struct Window {
    /// The time column's name in the projection, and its place in the file.
    pub name: String,
    pub column: usize,
    pub range: std::ops::Range<f64>,
}

/// A projection, matched to one file's columns.
#[derive(Debug, Clone, Default)]
pub(super) struct Selection {
    pub columns: Vec<SelectedColumn>,
    pub rows: usize,
    /// The tile's columns, which may be many more than those read.
    pub numbers: usize,
    pub window: Option<Window>,
    pub is_every_row: bool,
    pub meaning: Arc<Meaning>,
    /// The units before this one are only listed, and so are not read ahead.
    pub first_read: usize,
}

impl Selection {
    /// The distinct columns of the file among `chosen`, ascending.
    pub fn projection(chosen: impl Iterator<Item = usize>) -> Vec<usize> {
        std::collections::BTreeSet::from_iter(chosen).into_iter().collect()
    }
}
