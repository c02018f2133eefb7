//! Cuts a file's row groups into pieces, and gathers those into units.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, UInt64Array};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::errors::ParquetError;

use super::decode::Decoder;
use super::pages::Chunk;
use super::{Chunks, Reader};
use crate::runtime::error::{Place, Result};
use crate::runtime::panics::outside_decoder;
use crate::source::mapped::{mapped_bytes, worth_mapping};
use crate::source::meaning::Holder;
use crate::source::{Batch, Sink, Unit, Units};

/// A row group is cut into pieces of about this many decoded bytes.
const PIECE_BYTES: u64 = 128 << 20;
/// Reaching a piece of a nested column means decoding all before it, so those are cut less.
const NESTED_PIECES: u64 = 4;
/// Columns this short on average are fetched together, not page by page, up to this many bytes in all.
const SHORT_CHUNK: u64 = 64 << 10;
const FETCHED_BYTES: u64 = 8 << 20;

/// Some rows of a row group.
pub struct Piece {
    pub group: usize,
    pub rows: Range<usize>,
    /// The rows before the group.
    pub first: u64,
    /// Known up front, unless the group is fetched whole.
    pub chunks: Option<Arc<Chunks>>,
    /// Where its pages are that can be used in place.
    pub verbatim: Vec<Range<u64>>,
    memory: usize,
    bytes: u64,
    pub decoded: u64,
}

impl Piece {
    /// Starts reading the pages of a piece that is only a part of its row group.
    fn read_ahead(&self, reader: &Reader) {
        let whole = reader.footer.metadata().row_group(self.group).num_rows() as usize;
        let share = |Chunk { extent, .. }: &Chunk| {
            let at =
                |row: usize| extent.start + ((extent.end - extent.start) as f64 * row as f64 / whole as f64) as u64;
            at(self.rows.start)..at(self.rows.end)
        };
        if let Some(chunks) = self.chunks.as_ref().filter(|_| self.rows.len() < whole) {
            reader.blob.read_ahead(&Vec::from_iter(chunks.iter().flatten().map(share)));
        }
    }
}

impl Reader {
    /// The earliest and the latest time in each row group that lies wholly outside the window.
    fn outside_window(&self) -> Option<Vec<Option<(f64, f64)>>> {
        let window = self.selection.window.as_ref()?;
        let groups = self.footer.metadata().row_groups();
        let field = self.footer.schema().field(window.column);
        // Text sorts by its spelling, not by its time.
        if !field.data_type().is_temporal() && !field.data_type().is_numeric() {
            return None;
        }
        let statistics = outside_decoder(|| {
            let converter =
                StatisticsConverter::try_new(field.name(), self.footer.schema(), self.footer.parquet_schema())?
                    .with_missing_null_counts_as_zero(false);
            let bounds = [converter.row_group_mins(groups)?, converter.row_group_maxes(groups)?];
            let counts = [converter.row_group_null_counts(groups)?, converter.row_group_nan_counts(groups)?];
            Ok::<_, ParquetError>((bounds, counts))
        });
        let (bounds, [nulls, nans]) = statistics.ok()?;
        let [earliest, latest] = bounds.map(|bounds| {
            let mut seconds = vec![f64::NAN; groups.len()];
            let nowhere = &|_| Place::Row(0);
            let read = self.selection.meaning.put_times(&window.name, &bounds, Holder::Typed, nowhere, &mut seconds);
            read.ok().map(|()| seconds)
        });
        let (earliest, latest) = (earliest?, latest?);
        let outside = |group: usize| {
            // A missing time is an error that skipping would hide, so the counts must say that there is none.
            let is_zero = |counts: &UInt64Array| counts.is_valid(group) && counts.value(group) == 0;
            let has_every_time = is_zero(&nulls) && (!field.data_type().is_floating() || is_zero(&nans));
            let (earliest, latest) = (earliest[group], latest[group]);
            let is_outside = earliest <= latest && (latest < window.range.start || earliest >= window.range.end);
            (has_every_time && is_outside).then_some((earliest, latest))
        };
        Some((0..groups.len()).map(outside).collect())
    }

    fn pieces(&self, group: usize, first: u64, is_read: bool) -> Result<Vec<Piece>> {
        let (metadata, ranges) = (self.footer.metadata().row_group(group), self.ranges(group)?);
        let leaves = || self.leaves.iter().flat_map(Range::clone).map(|leaf| metadata.column(leaf));
        let sizes =
            || leaves().map(|leaf| (leaf.num_values().max(leaf.uncompressed_size() / 8).max(0) as u64).min(1 << 40));
        let (rows, decoded) = (metadata.num_rows() as u64, 8 * sizes().sum::<u64>());
        let is_nested = leaves().any(|leaf| leaf.column_descr().max_rep_level() > 0);
        let stored: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        let is_short = stored.max(decoded) <= FETCHED_BYTES && stored <= SHORT_CHUNK * ranges.len() as u64;
        let is_fetched = self.blob.is_remote() || is_short;
        let count = match is_fetched {
            true => 1,
            false => (decoded / PIECE_BYTES)
                .max(rows >> 20)
                .min(rows >> 16)
                .clamp(1, if is_nested { NESTED_PIECES } else { u64::MAX }),
        };
        let (chunks, memory) = if is_fetched {
            let page =
                |leaf: &parquet::file::metadata::ColumnChunkMetaData| leaf.uncompressed_size().clamp(0, 4 << 20) as u64;
            (None, (2 * stored.min(FETCHED_BYTES) + stored + leaves().map(page).sum::<u64>()) as usize)
        } else {
            if count == 1 && is_read {
                self.blob.read_ahead(&ranges);
            }
            let chunks = self.load(group, false)?.1;
            let is_fast = |k: usize| self.fast_column(k, &chunks).is_some();
            let memory = chunks
                .iter()
                .enumerate()
                .flat_map(|(k, leaves)| leaves.iter().map(move |chunk| chunk.memory(is_fast(k))));
            let largest = chunks.iter().flatten().flat_map(|chunk| &chunk.pages).map(|page| page.stored).max();
            let memory = memory.sum::<usize>() + largest.unwrap_or(0);
            (Some(Arc::new(chunks)), memory)
        };
        let batch_bytes = (decoded / rows) as usize * self.batch_rows(decoded / rows).min(rows as usize);
        let is_fast = |chunks: &Arc<Chunks>| (0..chunks.len()).all(|k| self.fast_column(k, chunks).is_some());
        let memory = memory + if chunks.as_ref().is_some_and(is_fast) { 0 } else { 3 * batch_bytes };
        let cut = |piece: u64| (u128::from(rows) * u128::from(piece) / u128::from(count)) as usize;
        let (bytes, decoded) = (metadata.compressed_size().max(0) as u64 / count, decoded / count);
        let verbatim = |rows: Range<usize>| {
            let Some(chunks) = &chunks else { return Vec::new() };
            let fast = (0..chunks.len()).filter(|&k| self.fast_column(k, chunks).is_some());
            worth_mapping(&Vec::from_iter(fast.flat_map(|k| Decoder::verbatim(&chunks[k][0], rows.clone()))))
        };
        let piece = |piece| Piece {
            group,
            rows: cut(piece)..cut(piece + 1),
            first,
            chunks: chunks.clone(),
            verbatim: verbatim(cut(piece)..cut(piece + 1)),
            memory,
            bytes,
            decoded,
        };
        Ok((0..count).map(piece).collect())
    }

    pub fn units<'a>(self) -> Result<Units<'a>> {
        let outside = self.outside_window().unwrap_or_default();
        let (reader, mut waiting, mut group, mut first) = (Arc::new(self), VecDeque::new(), 0, 0);
        let mut next = move |number: usize| {
            let is_read = number >= reader.selection.first_read;
            let (groups, mut pieces, mut skipped) =
                (reader.footer.metadata().row_groups(), Vec::new(), None::<(f64, f64)>);
            // Small row groups are gathered until a unit is worth its merge.
            let (mut decoded, mut rows) = (0, 0);
            while decoded < PIECE_BYTES / 8 || (rows < 4096 && decoded < PIECE_BYTES) {
                if let Some(piece @ Piece { .. }) = waiting.pop_front() {
                    (decoded, rows) = (decoded + piece.decoded.max(1 << 14), rows + piece.rows.len() as u64);
                    if is_read {
                        piece.read_ahead(&reader);
                    }
                    pieces.push(piece);
                    continue;
                }
                let Some(metadata) = groups.get(group) else { break };
                match outside.get(group) {
                    Some(&Some((from, to))) => {
                        skipped = Some(skipped.map_or((from, to), |(a, b)| (a.min(from), b.max(to))))
                    }
                    _ if metadata.num_rows() > 0 => waiting.extend(reader.pieces(group, first, is_read)?),
                    _ => {}
                }
                (group, first) = (group + 1, first.saturating_add(metadata.num_rows() as u64));
            }
            let memory = pieces.iter().map(|piece| piece.memory).max();
            let mappable = pieces.iter().map(|piece| mapped_bytes(&piece.verbatim)).max().unwrap_or(0);
            let bytes = pieces.iter().map(|piece| piece.bytes).sum();
            let reader = reader.clone();
            Ok((memory.is_some() || skipped.is_some()).then(|| {
                let read = move |batch: &mut Batch, sink: Sink| {
                    pieces.iter().try_for_each(|piece| reader.read(piece, batch, sink))
                };
                Unit { mappable, skipped_times: skipped, ..Unit::new(memory.unwrap_or(0), bytes, rows, read) }
            }))
        };
        Ok(Box::new((0..).map_while(move |number| next(number).transpose())))
    }
}
