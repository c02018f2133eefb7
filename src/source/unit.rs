//! Units: the pieces into which files are cut, so that threads can read them side by side.

use super::batch::{Batch, Sink};
use super::selection::Selection;
use crate::runtime::error::Result;
use crate::tile::MAX_GRAM_COLUMNS;

/// The size that a unit aims at, in bytes and at most in rows, when the format allows any cut.
const TARGET_BYTES: usize = 32 << 20;
const MAX_ROWS: usize = 1 << 20;
/// A unit with a Gram matrix needs this many rows to be worth its merge.
pub(super) const MIN_GRAM_ROWS: usize = 4096;

type Reader<'a> = Box<dyn FnOnce(&mut Batch, Sink) -> Result<()> + Send + 'a>;

/// A piece of a file that one thread reads. Where files are cut depends only on their contents.
pub struct Unit<'a> {
    /// The memory that reading takes, beside the tile.
    pub memory: usize,
    /// The further memory with which it would map its bytes, not copy them.
    pub mappable: usize,
    /// Its share of the file's size.
    pub bytes: u64,
    /// At least as many rows as it has.
    pub rows: u64,
    /// The times of the rows that were left out by their statistics.
    pub skipped_times: Option<(f64, f64)>,
    pub read: Reader<'a>,
}

impl<'a> Unit<'a> {
    pub(super) fn new(
        memory: usize,
        bytes: u64,
        rows: u64,
        read: impl FnOnce(&mut Batch, Sink) -> Result<()> + Send + 'a,
    ) -> Self {
        Self { memory, mappable: 0, bytes, rows, skipped_times: None, read: Box::new(read) }
    }
}

pub type Units<'a> = Box<dyn Iterator<Item = Result<Unit<'a>>> + 'a>;

/// The rows of a unit whose rows take `row_bytes` each, when the format allows any cut: enough to
/// make its merge cheap, and few enough to keep every core busy.
pub(super) fn unit_rows(row_bytes: usize, selection: &Selection) -> usize {
    let rows = (TARGET_BYTES / row_bytes.max(1)).clamp(1, MAX_ROWS);
    let gram_rows = if selection.numbers <= MAX_GRAM_COLUMNS { MIN_GRAM_ROWS } else { 1 };
    rows.max(gram_rows).next_multiple_of(selection.rows)
}
