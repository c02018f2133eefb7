//! Gathers the pieces of a file's row groups into units.

use std::collections::VecDeque;
use std::sync::Arc;

use super::piece::{PIECE_BYTES, Piece, pieces_of};
use super::read::read_piece;
use super::reader::Reader;
use super::statistics::{TimeSpan, outside_window};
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
    outside: Vec<Option<TimeSpan>>,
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
        let mut gathered = Gathered::default();
        // Small row groups are gathered until a unit is worth its merge.
        while !gathered.is_enough() {
            if let Some(piece) = self.waiting.pop_front() {
                if is_read {
                    piece.read_ahead(&self.reader);
                }
                gathered.add(piece);
            } else if self.next_group < self.reader.footer.metadata().num_row_groups() {
                self.cut_next_group(&mut gathered, is_read)?;
            } else {
                break;
            }
        }
        Ok(gathered.into_unit(self.reader.clone()))
    }

    /// Queues the pieces of the next row group, or notes in `gathered` that it is skipped.
    fn cut_next_group(&mut self, gathered: &mut Gathered, is_read: bool) -> Result<()> {
        let group = self.next_group;
        let rows = self.reader.row_group(group).num_rows() as u64;
        let rows_after = self.rows_before.saturating_add(rows);
        // The statistics of a row group count its deleted rows too.
        if let Some(times) = self.outside.get(group).copied().flatten()
            && self.reader.view.deleted_among(self.rows_before..rows_after).is_empty()
        {
            gathered.skip(times);
        } else if rows > 0 {
            self.waiting.extend(pieces_of(&self.reader, group, self.rows_before, is_read)?);
        }
        self.next_group += 1;
        self.rows_before = rows_after;
        Ok(())
    }
}

/// A unit in the making.
#[derive(Default)]
struct Gathered {
    pieces: Vec<Piece>,
    decoded_bytes: u64,
    rows: u64,
    skipped: Option<TimeSpan>,
}

impl Gathered {
    fn is_enough(&self) -> bool {
        let has_enough_rows = self.rows >= MIN_GRAM_ROWS as u64;
        self.decoded_bytes >= if has_enough_rows { MIN_UNIT_BYTES } else { PIECE_BYTES }
    }

    fn add(&mut self, piece: Piece) {
        self.decoded_bytes += piece.decoded_bytes.max(MIN_COUNTED_BYTES);
        self.rows += piece.rows.len() as u64;
        self.pieces.push(piece);
    }

    fn skip(&mut self, times: TimeSpan) {
        self.skipped = Some(self.skipped.map_or(times, |skipped| skipped.merge(times)));
    }

    fn into_unit<'a>(self, reader: Arc<Reader>) -> Option<Unit<'a>> {
        let Self { pieces, rows, skipped, .. } = self;
        if pieces.is_empty() && skipped.is_none() {
            return None;
        }
        let memory = pieces.iter().map(|piece| piece.memory).max().unwrap_or(0);
        let mappable = pieces.iter().map(|piece| mapped_bytes(&piece.verbatim)).max().unwrap_or(0);
        let bytes = pieces.iter().map(|piece| piece.stored_bytes).sum();
        let unit = Unit::new(memory, bytes, rows, move |batch, sink| {
            for piece in &pieces {
                read_piece(&reader, piece, batch, sink)?;
            }
            Ok(())
        });
        Some(Unit { mappable, skipped_times: skipped.map(|times| (times.earliest, times.latest)), ..unit })
    }
}
