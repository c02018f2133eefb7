//! The columns of a file: their names, what they hold and where they come from.

use crate::runtime::error::{Error, Result};
use crate::runtime::time::Frequency;

/// The most columns that a file may have.
const MAX_COLUMNS: usize = 5_000_000;
/// The most elements that a list or a vector may have.
pub const MAX_WIDTH: usize = i32::MAX as usize;

/// What a column holds.
#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Number,
    Text,
    Time {
        /// Whether it is text such as 03/04/2024, as far as its first values show.
        needs_order: bool,
    },
    /// A length of time, or a time of day.
    Duration,
    /// Binary values, which can name levels.
    Bytes,
    /// A struct. Each number in it is a further column.
    Struct,
    /// Lists of numbers, of this length if it is known yet.
    List(Option<usize>),
    /// Spark ML vectors, or the pairs of an svmlight file.
    Vector(Option<Extent>),
    /// No value was seen.
    Empty,
    /// Something that cannot be a feature, and why.
    Other(Box<str>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Extent {
    /// One more than the highest index.
    pub size: usize,
    /// The lowest index: 1 in most svmlight files.
    pub first: usize,
    /// The share of the elements that are stored, in the rows seen.
    pub density: f64,
}

/// What a column's type says of its times, beside that they are times.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum TimeType {
    Zone(String),
    Periods(Frequency),
}

/// Where a column comes from. Only stored columns are features unless they are named.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Stored,
    /// A column that its format marks as the target.
    Target,
    /// A matrix's last column, which is the target unless another is named.
    Last,
    Index,
    Partition,
    /// A field of a struct.
    Field,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub origin: Origin,
    /// Its place in its file, and then in each struct that it is in. Empty if that is its place in the list of columns.
    pub(super) path: Box<[usize]>,
    pub(super) time_type: Option<Box<TimeType>>,
}

impl Column {
    pub(super) fn new(name: impl Into<String>, kind: Kind, origin: Origin) -> Self {
        Self { name: name.into(), kind, origin, path: Box::default(), time_type: None }
    }

    /// A column of which only the name matters.
    pub fn named(name: &str) -> Self {
        Self::new(name, Kind::Empty, Origin::Stored)
    }

    /// Whether it is a feature unless it is excluded.
    pub fn is_default_feature(&self) -> bool {
        let usable = matches!(self.kind, Kind::Number | Kind::Text | Kind::List(Some(_)) | Kind::Vector(Some(_)));
        usable && matches!(self.origin, Origin::Stored | Origin::Last)
    }

    /// Whether it is a field of the struct `parent`, at any depth.
    pub fn is_field_of(&self, parent: &Self) -> bool {
        let is_inside = self.name.strip_prefix(&parent.name).is_some_and(|rest| rest.starts_with('.'));
        self.origin == Origin::Field && parent.kind == Kind::Struct && is_inside
    }
}

pub(super) fn check_columns(count: usize) -> Result<()> {
    if count > MAX_COLUMNS {
        return Err(Error::input(format!(
            "it has {count} columns, and the limit is {MAX_COLUMNS}; write it with fewer"
        )));
    }
    Ok(())
}
