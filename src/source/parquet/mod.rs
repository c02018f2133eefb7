//! Parquet. Plain numeric columns are decoded straight from their pages into tiles, in buffers
//! that are reused. Every other column goes through the Arrow reader, in step with them.

mod contents;
mod decode;
mod footer;
#[cfg(fuzzing)]
pub mod fuzzing;
mod hybrid;
mod pages;
#[cfg(test)]
mod tests;
mod units;
mod verbatim;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::*;
use parquet::file::metadata::ParquetStatisticsPolicy;
use parquet::file::reader::{ChunkReader, Length};

use self::contents::Loader;
use self::decode::{Decoder, Shared};
use self::footer::{footer, with_types};
use self::pages::Chunk;
use self::units::Piece;
use super::blob::{Blob, Cursor, Found};
use super::mapped::{SLACK, has_large_pages, with_mapped};
use super::{Batch, Form, Opened, Selection, Sink, Table, Units, Wanted, arrays, convert};
use crate::kernel::{Block, prefetch_all};
use crate::runtime::error::{Error, Place, Result};
use crate::runtime::panics::outside_decoder;

/// The values that the windows of all columns hold together. Smaller windows stay
/// in a nearer cache, and take more system calls.
const WINDOW_VALUES: usize = 384_000;
/// The decoded bytes in a batch of the Arrow reader.
const BATCH_BYTES: usize = 2 << 20;
/// After this many pieces in small pages, the rest of a file is taken to be so too.
const MOST_SMALL: usize = 4;

impl Length for Blob {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Blob {
    type T = std::io::BufReader<Cursor>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(std::io::BufReader::with_capacity(512, self.reader(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.bytes(start..start.saturating_add(length as u64)).map_err(std::io::Error::from)?.into())
    }
}

pub(super) fn open(file: &Found, sample: bool) -> Result<Opened<'static>> {
    let blob = file.open()?;
    let footer = footer(&blob, ParquetStatisticsPolicy::SkipAll)?;
    let (mut columns, groups) = (arrays::describe(footer.schema()), footer.metadata().row_groups());
    for (j, column) in columns.iter_mut().enumerate().filter(|(_, column)| sample && column.kind.needs_sample()) {
        let selection = Selection { columns: vec![Wanted::new(j, Form::Raw(0))], rows: 256, ..Selection::default() };
        let reader = Reader::new(blob.clone(), footer.clone(), selection);
        let mut refine = || -> Result<()> {
            for group in (0..groups.len()).filter(|&group| groups[group].num_rows() > 0) {
                let (blob, _) = reader.load(group, blob.is_remote())?;
                for batch in reader.arrow_batches(blob, group, 0..groups[group].num_rows() as usize, &[0], 256)? {
                    if column.kind.refine(batch?.column(0))? {
                        return Ok(());
                    }
                }
            }
            Ok(())
        };
        refine().map_err(|error| error.in_column(footer.schema().field(j).name()))?;
    }
    let rows = groups.iter().fold(0u64, |rows, group| rows.saturating_add(group.num_rows() as u64));
    let table = Box::new(ParquetFile { file: file.clone(), footer: Mutex::new(sample.then_some(footer)) });
    Ok(Opened { table, columns, rows: Some(rows) })
}

/// The footer is read again for each pass, so that thousands of files take no memory.
struct ParquetFile {
    file: Found,
    /// The footer of a file that was sampled, which is about to be read.
    footer: Mutex<Option<ArrowReaderMetadata>>,
}

impl Table for ParquetFile {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        let blob = self.file.open()?;
        let footer = match self.footer.lock().ok().and_then(|mut kept| kept.take()) {
            _ if selection.window.is_some() => footer(&blob, ParquetStatisticsPolicy::KeepAll)?,
            Some(kept) => kept,
            None => footer(&blob, ParquetStatisticsPolicy::SkipAll)?,
        };
        Reader::new(blob, footer, selection).units()
    }
}

struct Reader {
    blob: Blob,
    footer: ArrowReaderMetadata,
    selection: Selection,
    /// The leaves of each selected column.
    leaves: Vec<Range<usize>>,
    /// The latest pieces that the cache held in small pages.
    small_in_a_row: AtomicUsize,
}

/// The pages of each selected column's leaves in one row group.
type Chunks = Vec<Vec<Chunk>>;

impl Reader {
    fn new(blob: Blob, footer: ArrowReaderMetadata, selection: Selection) -> Self {
        let schema = footer.parquet_schema();
        let roots: Vec<usize> = (0..schema.num_columns()).map(|leaf| schema.get_column_root_idx(leaf)).collect();
        let of_root = |j| roots.partition_point(|&root| root < j)..roots.partition_point(|&root| root <= j);
        let leaves = selection.columns.iter().map(|wanted| of_root(wanted.column)).collect();
        // Text comes as dictionaries, so that each level is looked up once.
        let levels = selection.columns.iter().filter(|wanted| matches!(wanted.form, Form::Levels(_)));
        let levels = Selection::projection(levels.map(|wanted| wanted.column));
        let footer = with_types(footer, |j, kind| {
            let is_wanted = convert::is_text(kind) && levels.binary_search(&j).is_ok();
            is_wanted.then(|| DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)))
        });
        Self { blob, footer, selection, leaves, small_in_a_row: 0.into() }
    }

    fn name(&self, k: usize) -> &str {
        self.footer.schema().field(self.selection.columns[k].column).name()
    }

    fn ranges(&self, group: usize) -> Result<Vec<Range<u64>>> {
        let columns = self.footer.metadata().row_group(group).columns();
        self.leaves.iter().flat_map(Range::clone).map(|leaf| pages::extent(&columns[leaf], self.blob.size)).collect()
    }

    /// Lists the pages of a row group's selected columns, which it may first fetch whole.
    fn load(&self, group: usize, is_fetched: bool) -> Result<(Blob, Chunks)> {
        let blob = if is_fetched { self.blob.fetch(&self.ranges(group)?)? } else { self.blob.clone() };
        let group = self.footer.metadata().row_group(group);
        let of_column = |(k, leaves): (usize, &Range<usize>)| {
            let chunks =
                group.columns()[leaves.clone()].iter().map(|leaf| Chunk::walk(&blob, leaf, group.num_rows() as u64));
            chunks.collect::<Result<Vec<_>>>().map_err(|error| error.in_column(self.name(k)))
        };
        let chunks = self.leaves.iter().enumerate().map(of_column).collect::<Result<_>>()?;
        Ok((blob, chunks))
    }

    fn batch_rows(&self, row_bytes: u64) -> usize {
        (BATCH_BYTES / row_bytes.max(1) as usize).clamp(1, 8192).next_multiple_of(self.selection.rows)
    }

    /// The tile's column for the selected column `k`, if its pages can be decoded straight to it.
    fn fast_column(&self, k: usize, chunks: &Chunks) -> Option<usize> {
        use DataType::{Float32, Float64, Int8, Int16, Int32, Int64};
        let Wanted { column: j, form: Form::Number(to), .. } = self.selection.columns[k] else { return None };
        let is_plain =
            matches!(self.footer.schema().field(j).data_type(), Float32 | Float64 | Int8 | Int16 | Int32 | Int64);
        (is_plain && chunks[k].iter().all(Decoder::can_read)).then_some(to)
    }

    /// The Arrow reader over the selected columns `chosen`.
    fn arrow_batches(
        &self,
        blob: Blob,
        group: usize,
        rows: Range<usize>,
        chosen: &[usize],
        size: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let mask = ProjectionMask::roots(
            self.footer.parquet_schema(),
            chosen.iter().map(|&k| self.selection.columns[k].column),
        );
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(blob, self.footer.clone());
        let mut builder = builder.with_projection(mask).with_row_groups(vec![group]).with_batch_size(size);
        if rows.len() as i64 != self.footer.metadata().row_group(group).num_rows() {
            let selection = RowSelection::from(vec![RowSelector::skip(rows.start), RowSelector::select(rows.len())]);
            builder = builder.with_row_selection(selection).with_row_selection_policy(RowSelectionPolicy::Selectors);
        }
        let mut batches = outside_decoder(|| builder.build())?;
        Ok(std::iter::from_fn(move || outside_decoder(|| batches.next().transpose()).transpose()))
    }

    /// Decodes the next `rows` rows of each selected column `k` to its column of the tile.
    fn decode<'a>(
        &self,
        fast: &mut [(usize, usize, Decoder<'a>)],
        shared: &mut Shared<'a>,
        rows: usize,
        tile: &mut Block,
    ) -> Result<()> {
        for at in 0..fast.len() {
            // What is not yet in cache is fetched just before its column's turn.
            if let Some((_, _, next)) = fast.get(at + 1) {
                next.upcoming(rows).into_iter().for_each(prefetch_all);
            }
            let (k, to, decoder) = &mut fast[at];
            let is_finite = decoder.read(shared, &mut tile.column_mut(*to)[..rows]);
            tile.note_finite(*to..*to + 1, is_finite.map_err(|error| error.in_column(self.name(*k)))?);
            if tile.looks_ahead() && decoder.is_in_place() {
                decoder.upcoming(rows).into_iter().for_each(|addresses| tile.ahead.push(addresses));
            }
        }
        Ok(())
    }

    /// Small pages cost about as much to map as to copy, so they are mapped only for work that hides their fetching.
    fn is_cheap_to_map(&self, range: &Range<u64>) -> bool {
        let is_cheap = self.small_in_a_row.load(Relaxed) < MOST_SMALL && has_large_pages(&self.blob, range);
        if is_cheap {
            self.small_in_a_row.store(0, Relaxed)
        } else {
            self.small_in_a_row.fetch_add(1, Relaxed);
        }
        is_cheap
    }

    fn read(&self, piece: &Piece, batch: &mut Batch, sink: Sink) -> Result<()> {
        let (blob, chunks) = match &piece.chunks {
            Some(chunks) => (self.blob.reopen()?, chunks.clone()),
            None => self.load(piece.group, true).map(|(blob, chunks)| (blob, Arc::new(chunks)))?,
        };
        let pays = |first| batch.is_heavy || self.is_cheap_to_map(first);
        let room = if batch.room >= SLACK && piece.verbatim.first().is_some_and(pays) { batch.room } else { 0 };
        let blob = with_mapped(blob, &piece.verbatim, room);
        let (mut fast, mut slow) = (Vec::new(), Vec::new());
        batch.buffers.reverse();
        let mut buffer = || batch.buffers.pop().unwrap_or_default();
        let reach = (WINDOW_VALUES / chunks.len().max(1)).clamp(3072, 24_576).next_multiple_of(self.selection.rows);
        let mut shared = Shared::new(Loader::new(&blob, buffer(), reach));
        for k in 0..chunks.len() {
            match self.fast_column(k, &chunks) {
                Some(to) => fast.push((k, to, Decoder::new(&chunks[k][0], piece.rows.start, [buffer(), buffer()]))),
                None => slow.push(k),
            }
        }
        let size = self.batch_rows(piece.decoded / piece.rows.len() as u64);
        let open = |chosen: &[usize]| self.arrow_batches(blob.clone(), piece.group, piece.rows.clone(), chosen, size);
        let mut batches = (!slow.is_empty()).then(|| open(&slow)).transpose()?;
        let roots = Selection::projection(slow.iter().map(|&k| self.selection.columns[k].column));
        for start in piece.rows.clone().step_by(size) {
            let length = size.min(piece.rows.end - start);
            let arrays = batches.as_mut().map(|batches| next_batch(batches, length)).transpose().map_err(|error| {
                // The Arrow reader does not say which column failed, so each is tried alone.
                let fails = |k: &&usize| open(&[**k]).map_or(true, |mut batches| batches.any(|batch| batch.is_err()));
                slow.iter().find(fails).into_iter().fold(error, |error, &k| error.in_column(self.name(k)))
            })?;
            for at in (0..length).step_by(self.selection.rows) {
                let (rows, first) = (at..length.min(at + self.selection.rows), piece.first + (start + at) as u64);
                self.decode(&mut fast, &mut shared, rows.len(), &mut batch.tile.numbers)?;
                for (arrays, &k) in arrays.iter().flat_map(|arrays| slow.iter().map(move |k| (arrays, k))) {
                    let wanted = &self.selection.columns[k];
                    let array = arrays.column(roots.partition_point(|&root| root < wanted.column));
                    convert::put(array, wanted, rows.clone(), first, &self.selection.meaning, batch)
                        .map_err(|error| error.in_column(self.name(k)))?;
                }
                batch.tile.rows = rows.len();
                sink(batch, &|row| Place::Row(first + row as u64 + 1))?;
            }
        }
        let used = fast.into_iter().flat_map(|(_, _, decoder)| decoder.into_buffers());
        batch.buffers = std::iter::once(shared.loader.into_buffer()).chain(used).collect();
        Ok(())
    }
}

fn next_batch(batches: &mut impl Iterator<Item = Result<RecordBatch>>, rows: usize) -> Result<RecordBatch> {
    let batch = batches.next().transpose()?.filter(|batch| batch.num_rows() == rows);
    batch.ok_or_else(|| Error::damaged("a column's length differs from its row group's"))
}
