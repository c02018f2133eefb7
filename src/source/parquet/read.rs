//! Reads one piece of a row group, a tile at a time, with the fast decoder and the Arrow reader in step.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};

use super::array::ArrayDecoder;
use super::contents::Loader;
use super::decode::{Decoder, Shared};
use super::piece::Piece;
use super::reader::{ColumnPages, Reader, Route, next_batch};
use crate::kernel::{Block, LINE, prefetch_all, transpose};
use crate::runtime::error::{Error, Result};
use crate::source::batch::{Batch, Sink};
use crate::source::blob::Blob;
use crate::source::convert;
use crate::source::mapped::{SLACK, with_mapped};
use crate::source::selection::Selection;

/// The values that the windows of all columns hold together. Smaller windows stay
/// in a nearer cache, and take more system calls.
const WINDOW_VALUES: usize = 384_000;
/// The fewest and the most values in the window of one column.
const MIN_WINDOW: usize = 3072;
const MAX_WINDOW: usize = 24_576;

pub fn read_piece(reader: &Reader, piece: &Piece, batch: &mut Batch, sink: Sink) -> Result<()> {
    let (blob, pages) = match &piece.pages {
        Some(pages) => (reader.blob.reopen()?, pages.clone()),
        None => {
            let blob = reader.fetch(piece.group)?;
            let pages = reader.pages(&blob, piece.group)?;
            (blob, Arc::new(pages))
        }
    };
    let blob = with_mapped(blob, &piece.verbatim, room_to_map(reader, piece, batch));
    let mut fast = FastColumns::new(reader, &blob, &pages, piece.rows.start, std::mem::take(&mut batch.buffers));
    let slow = ArrowColumns::new(reader, &blob, &pages, piece);
    let mut arrow_batches = if slow.chosen.is_empty() { None } else { Some(slow.open(&slow.chosen)?) };
    let tile_rows = reader.selection.rows;

    for start in piece.rows.clone().step_by(slow.batch_rows) {
        let length = slow.batch_rows.min(piece.rows.end - start);
        let arrays = match &mut arrow_batches {
            Some(batches) => {
                let stored = next_batch(batches, length).map_err(|error| slow.blame(error))?;
                slow.as_in_table(&stored, piece.rows_before_group + start as u64)?
            }
            None => Vec::new(),
        };
        for at in (0..length).step_by(tile_rows) {
            let rows = at..length.min(at + tile_rows);
            let first = piece.rows_before_group + (start + at) as u64;
            fast.decode(rows.len(), &mut batch.tile.numbers)?;
            fast.decode_arrays(rows.len(), &mut batch.arrays)?;
            slow.put(&arrays, rows.clone(), first, batch)?;
            batch.tile.rows = rows.len();
            reader.view.send_live_rows(batch, first, sink)?;
        }
    }
    batch.buffers = fast.into_buffers();
    Ok(())
}

/// The memory in which the piece may map its verbatim pages. It is 0 where copying them is as fast.
fn room_to_map(reader: &Reader, piece: &Piece, batch: &Batch) -> usize {
    let Some(first) = piece.verbatim.first() else { return 0 };
    let pays = batch.room >= SLACK && (batch.is_heavy || reader.is_cheap_to_map(first));
    if pays { batch.room } else { 0 }
}

struct FastColumn<'a> {
    /// Its place in the selection, and in the tile.
    selected: usize,
    in_tile: &'a Range<usize>,
    decoder: Decoder<'a>,
}

impl<'a> FastColumn<'a> {
    /// Decodes `rows` lists to the tile, by way of `buffer`. Returns true only if all their values are finite.
    fn read_lists(
        &mut self,
        shared: &mut Shared<'a>,
        buffer: &mut Vec<f64>,
        rows: usize,
        tile: &mut Block,
    ) -> Result<bool> {
        /// The values that are decoded at once, which stay in cache until they are transposed.
        const VALUES: usize = 1 << 14;
        let width = self.in_tile.len();
        let stride = tile.stride();
        let step = (VALUES / width).max(1).next_multiple_of(LINE);
        let mut is_finite = true;
        for first in (0..rows).step_by(step) {
            let count = step.min(rows - first);
            buffer.resize(count * width, 0.0);
            is_finite &= self.decoder.read(shared, buffer)?;
            let to = &mut tile.values_mut()[self.in_tile.start * stride + first..];
            transpose(buffer, width, (count, width), to, stride);
        }
        Ok(is_finite)
    }
}

struct FastArray<'a> {
    /// Its place in the selection, and among the batch's arrays.
    selected: usize,
    in_batch: usize,
    decoder: ArrayDecoder<'a>,
}

/// The columns that are decoded straight from their pages.
struct FastColumns<'a> {
    reader: &'a Reader,
    columns: Vec<FastColumn<'a>>,
    arrays: Vec<FastArray<'a>>,
    shared: Shared<'a>,
    /// A few rows of a list, on their way to the tile.
    list_rows: Vec<f64>,
}

impl<'a> FastColumns<'a> {
    /// `buffers` are those of the last piece, in the order of [`Self::into_buffers`].
    fn new(
        reader: &'a Reader,
        blob: &'a Blob,
        pages: &'a [ColumnPages],
        first_row: usize,
        mut buffers: VecDeque<Vec<u8>>,
    ) -> Self {
        let window = (WINDOW_VALUES / pages.len().max(1)).clamp(MIN_WINDOW, MAX_WINDOW);
        let stored = buffers.pop_front().unwrap_or_default();
        let shared = Shared::new(Loader::new(blob, stored, window.next_multiple_of(reader.selection.rows)));
        let mut columns = Vec::new();
        let mut arrays = Vec::new();
        for (selected, ColumnPages { leaves, route }) in pages.iter().enumerate() {
            let mut decoder = || Decoder::new(&leaves[0], first_row, &mut buffers);
            match route {
                Route::Tile(in_tile) => columns.push(FastColumn { selected, in_tile, decoder: decoder() }),
                Route::Array(to, kind) => {
                    arrays.push(FastArray { selected, in_batch: *to, decoder: ArrayDecoder::new(decoder(), kind) })
                }
                Route::ArrowReader => {}
            }
        }
        Self { reader, columns, arrays, shared, list_rows: Vec::new() }
    }

    fn decode_arrays(&mut self, rows: usize, to: &mut [ArrayRef]) -> Result<()> {
        for FastArray { selected, in_batch, decoder } in &mut self.arrays {
            let array = decoder.read(&mut self.shared, rows);
            let column = self.reader.selection.columns[*selected].column;
            let array = array.and_then(|stored| self.reader.view.typed(column, &stored));
            to[*in_batch] = array.map_err(|error| error.in_column(self.reader.name(*selected)))?;
        }
        Ok(())
    }

    /// Decodes the next `rows` rows of each column to its column of the tile.
    fn decode(&mut self, rows: usize, tile: &mut Block) -> Result<()> {
        for at in 0..self.columns.len() {
            // What is not yet in cache is fetched just before its column's turn.
            if let Some(next) = self.columns.get(at + 1) {
                for addresses in next.decoder.upcoming(rows) {
                    prefetch_all(addresses);
                }
            }
            let column = &mut self.columns[at];
            let read = match column.in_tile.len() {
                1 => column.decoder.read(&mut self.shared, &mut tile.column_mut(column.in_tile.start)[..rows]),
                _ => column.read_lists(&mut self.shared, &mut self.list_rows, rows, tile),
            };
            let is_finite = read.map_err(|error| error.in_column(self.reader.name(column.selected)))?;
            tile.note_finite(column.in_tile.clone(), is_finite);
            if tile.looks_ahead() && column.decoder.is_in_place() {
                for addresses in column.decoder.upcoming(rows) {
                    tile.ahead.push(addresses);
                }
            }
        }
        Ok(())
    }

    fn into_buffers(self) -> VecDeque<Vec<u8>> {
        let mut buffers = VecDeque::from([self.shared.loader.into_buffer()]);
        let columns = self.columns.into_iter().map(|column| (column.selected, column.decoder));
        let arrays = self.arrays.into_iter().map(|array| (array.selected, array.decoder.decoder));
        buffers.extend(BTreeMap::from_iter(columns.chain(arrays)).into_values().flat_map(Decoder::into_buffers));
        buffers
    }
}

/// The columns that go through the Arrow reader.
struct ArrowColumns<'a> {
    reader: &'a Reader,
    blob: &'a Blob,
    piece: &'a Piece,
    /// Their places in the selection.
    chosen: Vec<usize>,
    /// Their distinct places in the file, ascending, which is their order in a batch of the Arrow reader.
    projection: Vec<usize>,
    batch_rows: usize,
}

impl<'a> ArrowColumns<'a> {
    fn new(reader: &'a Reader, blob: &'a Blob, pages: &[ColumnPages], piece: &'a Piece) -> Self {
        let chosen = Vec::from_iter((0..pages.len()).filter(|&k| matches!(pages[k].route, Route::ArrowReader)));
        let projection = Selection::projection(chosen.iter().map(|&k| reader.selection.columns[k].column));
        let batch_rows = reader.batch_rows(piece.decoded_bytes / piece.rows.len() as u64);
        Self { reader, blob, piece, chosen, projection, batch_rows }
    }

    fn open(&self, chosen: &[usize]) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        self.reader.arrow_batches(self.blob.clone(), self.piece.group, self.piece.rows.clone(), chosen, self.batch_rows)
    }

    /// Names the column that caused `error`. The Arrow reader does not say which failed, so each is tried alone.
    fn blame(&self, error: Error) -> Error {
        for &k in &self.chosen {
            let is_readable = self.open(&[k]).is_ok_and(|mut batches| batches.all(|batch| batch.is_ok()));
            if !is_readable {
                return error.in_column(self.reader.name(k));
            }
        }
        error
    }

    /// The arrays of a batch that starts at the file's row `first`, as the file's table has them.
    fn as_in_table(&self, stored: &RecordBatch, first: u64) -> Result<Vec<ArrayRef>> {
        let view = &self.reader.view;
        let mut arrays = Vec::with_capacity(self.projection.len());
        for (&column, stored) in self.projection.iter().zip(stored.columns()) {
            let values = view.typed(column, stored).map_err(|error| error.in_column(self.reader.name_at(column)))?;
            arrays.push(view.blank_deleted(values, first)?);
        }
        Ok(arrays)
    }

    /// Puts `rows` of `arrays` into the batch. `first` is their place in the file.
    fn put(&self, arrays: &[ArrayRef], rows: Range<usize>, first: u64, batch: &mut Batch) -> Result<()> {
        let selection = &self.reader.selection;
        for &k in &self.chosen {
            let wanted = &selection.columns[k];
            let array = &arrays[self.projection.partition_point(|&column| column < wanted.column)];
            convert::put(array, wanted, rows.clone(), first, &selection.meaning, batch)
                .map_err(|error| error.in_column(self.reader.name(k)))?;
        }
        Ok(())
    }
}
