//! What every format gives once a file is opened.

use std::sync::Mutex;

use super::column::Column;
use super::selection::Selection;
use super::unit::Units;
use crate::runtime::error::{Error, Result};
use crate::runtime::time::DateOrder;

/// The bytes at the start of a stream that are looked at ahead of the pass: a few, and then more if those leave a doubt.
pub(super) const STREAM_HEAD: [usize; 2] = [1 << 20, 16 << 20];

/// An opened file, or data in memory.
pub(super) trait Table: Send + Sync {
    fn units(&self, selection: Selection) -> Result<Units<'_>>;

    /// Its units for a look at its values ahead of the pass. A stream gives only its start, and keeps that.
    fn head(&self, selection: Selection) -> Result<Units<'_>> {
        self.units(selection)
    }

    /// The memory that its metadata takes while it is read.
    fn metadata_bytes(&self) -> usize {
        0
    }

    fn is_csv(&self) -> bool {
        false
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

/// Takes a stream out of its slot. Fails if it has been taken before.
pub(super) fn take_once<T>(slot: &Mutex<Option<T>>) -> Result<T> {
    let taken = slot.lock().ok().and_then(|mut slot| slot.take());
    taken.ok_or_else(|| Error::input("a stream can be read only once; save it to a file"))
}
