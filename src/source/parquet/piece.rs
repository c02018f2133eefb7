//! Cuts a row group into pieces, and estimates the memory that reading one takes.

use std::ops::Range;
use std::sync::Arc;

use super::decode::Decoder;
use super::reader::{ColumnPages, Reader};
use crate::runtime::error::Result;
use crate::source::mapped::worth_mapping;

/// A row group is cut into pieces of about this many decoded bytes, or this many rows if that gives more pieces.
pub const PIECE_BYTES: u64 = 128 << 20;
const PIECE_ROWS: u64 = 1 << 20;
/// No cut makes a piece of fewer rows than this.
const MIN_PIECE_ROWS: u64 = 1 << 16;
/// Reaching a piece of a nested column means decoding all before it, so those are cut less.
const NESTED_PIECES: u64 = 4;
/// Columns this short on average are fetched together, not page by page, up to this many bytes in all.
const SHORT_CHUNK: u64 = 64 << 10;
const FETCHED_BYTES: u64 = 8 << 20;
/// The bytes of a decoded value.
const VALUE_BYTES: u64 = 8;
/// A footer is not believed beyond this many values in a column chunk, so that sums cannot overflow.
const MAX_VALUES: u64 = 1 << 40;
/// The largest size that is assumed of a page whose header has not been read.
const ASSUMED_PAGE: i64 = 4 << 20;
/// The memory of the Arrow reader, in decoded batches.
const ARROW_BATCHES: usize = 3;

/// Some rows of a row group.
pub struct Piece {
    pub group: usize,
    pub rows: Range<usize>,
    pub rows_before_group: u64,
    /// The pages are known up front, unless the row group is fetched whole.
    pub pages: Option<Arc<Vec<ColumnPages>>>,
    /// Where its pages are that can be used in place.
    pub verbatim: Vec<Range<u64>>,
    pub memory: usize,
    /// Its share of the file's size.
    pub stored_bytes: u64,
    pub decoded_bytes: u64,
}

impl Piece {
    /// Starts reading the pages of a piece that is only a part of its row group.
    pub fn read_ahead(&self, reader: &Reader) {
        let group_rows = reader.row_group(self.group).num_rows() as usize;
        let Some(columns) = &self.pages else { return };
        if self.rows.len() >= group_rows {
            return;
        }
        let mut shares = Vec::new();
        for chunk in columns.iter().flat_map(|column| &column.leaves) {
            let length = (chunk.extent.end - chunk.extent.start) as f64;
            let offset_of = |row: usize| chunk.extent.start + (length * row as f64 / group_rows as f64) as u64;
            shares.push(offset_of(self.rows.start)..offset_of(self.rows.end));
        }
        reader.blob.read_ahead(&shares);
    }
}

/// The pieces of a row group that has rows. `is_read` says that they are going to be read, not only listed.
pub fn pieces_of(reader: &Reader, group: usize, rows_before_group: u64, is_read: bool) -> Result<Vec<Piece>> {
    let metadata = reader.row_group(group);
    let rows = metadata.num_rows() as u64;
    let ranges = reader.ranges(group)?;
    let stored: u64 = ranges.iter().map(|range| range.end - range.start).sum();
    let decoded = decoded_bytes(reader, group);
    let is_short = stored.max(decoded) <= FETCHED_BYTES && stored <= SHORT_CHUNK * ranges.len() as u64;
    let is_fetched = reader.blob.is_remote() || is_short;
    let count = if is_fetched { 1 } else { piece_count(reader, group, decoded) };
    if !is_fetched && count == 1 && is_read {
        reader.blob.read_ahead(&ranges);
    }
    let pages = if is_fetched { None } else { Some(Arc::new(reader.pages(&reader.blob, group)?)) };

    let row_bytes = decoded / rows;
    let batch_bytes = row_bytes as usize * reader.batch_rows(row_bytes).min(rows as usize);
    let arrow_memory = ARROW_BATCHES * batch_bytes;
    let memory = match &pages {
        None => fetched_memory(reader, group, stored) + arrow_memory,
        Some(columns) if columns.iter().all(ColumnPages::goes_to_tile) => page_memory(columns),
        Some(columns) => page_memory(columns) + arrow_memory,
    };

    let first_row_of = |piece: u64| (u128::from(rows) * u128::from(piece) / u128::from(count)) as usize;
    let mut pieces = Vec::new();
    for piece in 0..count {
        let rows = first_row_of(piece)..first_row_of(piece + 1);
        let of_tile = pages.iter().flat_map(|columns| columns.iter()).filter(|column| column.goes_to_tile());
        let verbatim = Vec::from_iter(of_tile.flat_map(|column| Decoder::verbatim(&column.leaves[0], rows.clone())));
        pieces.push(Piece {
            group,
            rows,
            rows_before_group,
            pages: pages.clone(),
            verbatim: worth_mapping(&verbatim),
            memory,
            stored_bytes: metadata.compressed_size().max(0) as u64 / count,
            decoded_bytes: decoded / count,
        });
    }
    Ok(pieces)
}

/// About how large the selected columns of a row group are once they are decoded.
fn decoded_bytes(reader: &Reader, group: usize) -> u64 {
    let mut values = 0;
    for leaf in reader.leaves_in(group) {
        let by_size = leaf.uncompressed_size() / VALUE_BYTES as i64;
        let declared = leaf.num_values().max(by_size).max(0) as u64;
        values += declared.min(MAX_VALUES);
    }
    VALUE_BYTES * values
}

fn piece_count(reader: &Reader, group: usize, decoded_bytes: u64) -> u64 {
    let rows = reader.row_group(group).num_rows() as u64;
    let is_nested = reader.leaves_in(group).any(|leaf| leaf.column_descr().max_rep_level() > 0);
    let wanted = (decoded_bytes / PIECE_BYTES).max(rows / PIECE_ROWS);
    let most = if is_nested { NESTED_PIECES } else { u64::MAX };
    wanted.min(rows / MIN_PIECE_ROWS).clamp(1, most)
}

/// The memory for a row group that is fetched whole, and whose selected columns take `stored` bytes.
fn fetched_memory(reader: &Reader, group: usize, stored: u64) -> usize {
    let in_transit = 2 * stored.min(FETCHED_BYTES);
    let pages: u64 = reader.leaves_in(group).map(|leaf| leaf.uncompressed_size().clamp(0, ASSUMED_PAGE) as u64).sum();
    (stored + in_transit + pages) as usize
}

/// The memory for a row group that is read page by page.
fn page_memory(columns: &[ColumnPages]) -> usize {
    let mut decompressed = 0;
    let mut largest_stored = 0;
    for column in columns {
        for chunk in &column.leaves {
            decompressed += chunk.memory(column.goes_to_tile());
            largest_stored = chunk.pages.iter().map(|page| page.stored).fold(largest_stored, usize::max);
        }
    }
    decompressed + largest_stored
}
