//! Gathers the pieces of a file's row groups into units.

use std::collections::VecDeque;
use std::sync::Arc;

use super::piece::{PIECE_BYTES, Piece, pieces_of};
use super::read::read_piece;
use super::reader::Reader;
use super::statistics::outside_window;
use crate::runtime::error::Result;
use crate::source::mapped::mapped_bytes;
use crate::source::unit::{MIN_GRAM_ROWS, Unit, Units};

/// The fewest decoded bytes for which a unit is worth its merge.
const MIN_UNIT_BYTES: u64 = PIECE_BYTES / 8;
/// Each piece counts as at least this many bytes, which limits the pieces in a unit.
const MIN_COUNTED_BYTES: u64 = 16 << 10;

pub fn units_of<'a>(reader: Reader) -> Units<'a> {
    let mut cutter = Cutter {
        outside: outside_window(&reader).unwrap_or_default(),
        reader: Arc::new(reader),
        waiting: VecDeque::new(),
        next_group: 0,
        rows_before: 0,
        units_made: 0,
    };
    Box::new(std::iter::from_fn(move || cutter.next_unit().transpose()))
}

/// Walks through the row groups of a file.
struct Cutter {
    reader: Arc<Reader>,
    /// The times of each row group that is skipped.
    outside: Vec<Option<(f64, f64)>>,
    /// The pieces of the latest row group that are in no unit yet.
    waiting: VecDeque<Piece>,
    /// The first row group that has not been cut, and the rows before it.
    next_group: usize,
    rows_before: u64,
    units_made: usize,
}

impl Cutter {
    fn next_unit<'a>(&mut self) -> Result<Option<Unit<'a>>> {
        let is_read = self.units_made >= self.reader.selection.first_read;
        self.units_made += 1;
        let mut pieces = Vec::new();
        let mut decoded_bytes = 0;
        let mut rows = 0;
        let mut skipped_times: Option<(f64, f64)> = None;
        // Small row groups are gathered until a unit is worth its merge.
        while decoded_bytes < if rows >= MIN_GRAM_ROWS { MIN_UNIT_BYTES } else { PIECE_BYTES } {
            if let Some(piece) = self.waiting.pop_front() {
                if is_read {
                    piece.read_ahead(&self.reader);
                }
                decoded_bytes += piece.decoded_bytes.max(MIN_COUNTED_BYTES);
                rows += piece.rows.len();
                pieces.push(piece);
            } else if self.next_group == self.reader.footer.metadata().num_row_groups() {
                break;
            } else if let Some((earliest, latest)) = self.cut_next_group(is_read)? {
                let before = skipped_times.unwrap_or((earliest, latest));
                skipped_times = Some((earliest.min(before.0), latest.max(before.1)));
            }
        }
        if pieces.is_empty() && skipped_times.is_none() {
            return Ok(None);
        }
        let memory = pieces.iter().map(|piece| piece.memory).max().unwrap_or(0);
        let mappable = pieces.iter().map(|piece| mapped_bytes(&piece.verbatim)).max().unwrap_or(0);
        let bytes = pieces.iter().map(|piece| piece.stored_bytes).sum();
        let reader = self.reader.clone();
        let unit = Unit::new(memory, bytes, rows as u64, move |batch, sink| {
            for piece in &pieces {
                read_piece(&reader, piece, batch, sink)?;
            }
            Ok(())
        });
        Ok(Some(Unit { mappable, skipped_times, ..unit }))
    }

    /// Queues the pieces of the next row group, or returns its times if it is skipped.
    fn cut_next_group(&mut self, is_read: bool) -> Result<Option<(f64, f64)>> {
        let group = self.next_group;
        let first = self.rows_before;
        let rows = self.reader.row_group(group).num_rows() as u64;
        self.next_group += 1;
        self.rows_before = first.saturating_add(rows);
        // The statistics of a row group count its deleted rows too.
        if let Some(&Some(times)) = self.outside.get(group)
            && self.reader.view.deleted_among(first..self.rows_before).is_empty()
        {
            return Ok(Some(times));
        }
        if rows > 0 {
            self.waiting.extend(pieces_of(&self.reader, group, first, is_read)?);
        }
        Ok(None)
    }
}
