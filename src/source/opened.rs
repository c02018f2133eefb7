//! What every format gives once a file is opened.

use std::sync::{Mutex, PoisonError};

use super::column::Column;
use super::selection::Selection;
use super::unit::Units;
use crate::runtime::error::{Error, Result};
use crate::runtime::time::DateOrder;

/// An opened file, or data in memory.
pub(super) trait Table: Send + Sync {
    fn units(&self, selection: Selection) -> Result<Units<'_>>;

    /// Its units for a look at its values ahead of the pass. A stream gives only about its first `bytes`, and keeps those.
    fn head(&self, selection: Selection, _bytes: usize) -> Result<Units<'_>> {
        self.units(selection)
    }

    /// The memory that its metadata takes while it is read.
    fn metadata_bytes(&self) -> usize {
        0
    }

    fn is_csv(&self) -> bool {
        false
    }

    /// Whether it is CSV or JSON lines, whose kinds come from their values and whose rows are slow to read.
    fn is_text(&self) -> bool {
        self.is_csv()
    }

    /// The order that the first dates of any of its columns show.
    fn date_order(&self) -> Option<DateOrder> {
        None
    }

    /// Whether it can be read more than once.
    fn is_replayable(&self) -> bool {
        true
    }
}

/// What opening a file tells.
pub(super) struct Opened<'a> {
    pub table: Box<dyn Table + 'a>,
    pub columns: Vec<Column>,
    pub rows: Option<u64>,
}

/// A stream, until it is read.
pub(super) struct Once<T>(Mutex<Option<T>>);

impl<T> Once<T> {
    pub fn new(stream: T) -> Self {
        Self(Mutex::new(Some(stream)))
    }

    pub fn take(&self) -> Result<T> {
        let taken = self.0.lock().ok().and_then(|mut slot| slot.take());
        taken.ok_or_else(|| Error::input("a stream can be read only once; save it to a file"))
    }

    pub fn put_back(&self, stream: T) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(stream);
    }
}
