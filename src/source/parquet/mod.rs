//! Parquet. Plain numeric columns are decoded straight from their pages into tiles, in buffers
//! that are reused. Every other column goes through the Arrow reader, in step with them.

mod contents;
mod decode;
mod hybrid;
mod pages;
#[cfg(test)]
mod tests;
mod verbatim;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::*;
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::reader::{ChunkReader, Length};

use self::contents::Loader;
use self::decode::{Decoder, Shared};
use self::pages::Chunk;
use super::blob::{Blob, Cursor, Found};
use super::{Batch, Form, Opened, Selection, Sink, Table, Unit, Units, arrays};
use crate::error::{Error, Place, Result};
use crate::kernel::Block;

/// A row group is cut into pieces of about this many decoded bytes.
const PIECE_BYTES: u64 = 128 << 20;
/// Reaching a piece of a nested column means decoding all before it, so those are cut less.
const NESTED_PIECES: u64 = 4;
/// Columns this short on average are fetched together, not page by page, up to this many bytes in all.
const SHORT_CHUNK: u64 = 64 << 10;
const FETCHED_BYTES: u64 = 8 << 20;
/// The tiles' worth of values that the windows of all columns hold together. Smaller windows stay
/// in a nearer cache, and take more system calls.
const WINDOW_TILES: usize = 1024;
/// The decoded bytes in a batch of the Arrow reader.
const BATCH_BYTES: usize = 2 << 20;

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

fn footer(blob: &Blob, statistics: ParquetStatisticsPolicy) -> Result<ArrowReaderMetadata> {
    let tail = blob.bytes(blob.size.saturating_sub(8)..blob.size)?;
    let length = match tail[..] {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
        [.., b'P', b'A', b'R', b'E'] => return Err(Error::input("the file is encrypted; decrypt it first")),
        _ => return Err(Error::damaged("it does not end as a Parquet file does")),
    };
    let bytes = blob.bytes((blob.size - 8).saturating_sub(length)..blob.size - 8)?;
    pages::check_footer(&bytes)?;
    let options = ParquetMetaDataOptions::new().with_column_stats_policy(statistics);
    let options = options.with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let mut metadata = ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options))?;
    if metadata.row_groups().iter().any(|group| group.num_rows() < 0) {
        return Err(Error::damaged("a row group has a negative length"));
    }
    // Some writers leave the file's own count at 0, and the Arrow reader reads no more than that.
    let (file, rows) = (
        metadata.file_metadata(),
        metadata.row_groups().iter().fold(0i64, |rows, group| rows.saturating_add(group.num_rows())),
    );
    if file.num_rows() < rows {
        let (writer, pairs) = (file.created_by().map(str::to_owned), file.key_value_metadata().cloned());
        let file = FileMetaData::new(
            file.version(),
            rows,
            writer,
            pairs,
            file.schema_descr_ptr(),
            file.column_orders().cloned(),
        );
        metadata = ParquetMetaData::new(file, metadata.into_builder().take_row_groups());
    }
    Ok(ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new())?)
}

pub(super) fn open(file: &Found, sample: bool) -> Result<Opened<'static>> {
    let blob = file.open()?;
    let footer = footer(&blob, ParquetStatisticsPolicy::SkipAll)?;
    let (mut columns, groups) = (arrays::describe(footer.schema()), footer.metadata().row_groups());
    for (j, column) in columns.iter_mut().enumerate().filter(|(_, column)| sample && column.kind.needs_sample()) {
        let selection = Selection { columns: vec![(j, Form::Raw(0))], rows: 256, ..Selection::default() };
        let reader = Reader::new(blob.clone(), footer.clone(), selection)?;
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
        Reader::new(blob, footer, selection)?.units()
    }
}

struct Reader {
    blob: Blob,
    footer: ArrowReaderMetadata,
    selection: Selection,
    /// The leaves of each selected column.
    leaves: Vec<Range<usize>>,
}

/// The pages of each selected column's leaves in one row group.
type Chunks = Vec<Vec<Chunk>>;

/// Some rows of a row group.
struct Piece {
    group: usize,
    rows: Range<usize>,
    /// The rows before the group.
    first: u64,
    /// Known up front, unless the group is fetched whole.
    chunks: Option<Arc<Chunks>>,
    memory: usize,
    bytes: u64,
    decoded: u64,
}

impl Reader {
    fn new(blob: Blob, mut footer: ArrowReaderMetadata, selection: Selection) -> Result<Self> {
        let schema = footer.parquet_schema();
        let roots: Vec<usize> = (0..schema.num_columns()).map(|leaf| schema.get_column_root_idx(leaf)).collect();
        let of_root = |j| roots.partition_point(|&root| root < j)..roots.partition_point(|&root| root <= j);
        let leaves = selection.columns.iter().map(|&(j, _)| of_root(j)).collect();
        // Text comes as dictionaries, so that each level is looked up once.
        let mut fields = footer.schema().fields().to_vec();
        let mut is_changed = false;
        for &(j, form) in &selection.columns {
            let values = match fields[j].data_type() {
                DataType::Dictionary(_, values) => values,
                other => other,
            };
            if matches!(form, Form::Levels(_)) && values.is_string() {
                let dictionary = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
                fields[j] = Arc::new((*fields[j]).clone().with_data_type(dictionary));
                is_changed = true;
            }
        }
        if is_changed {
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options).unwrap_or(footer);
        }
        Ok(Self { blob, footer, selection, leaves })
    }

    fn name(&self, k: usize) -> &str {
        self.footer.schema().field(self.selection.columns[k].0).name()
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

    /// The earliest and the latest time in each row group that lies wholly outside the window.
    fn outside_window(&self) -> Option<Vec<Option<(f64, f64)>>> {
        let ((j, window), groups) = (self.selection.window.as_ref()?, self.footer.metadata().row_groups());
        let field = self.footer.schema().field(*j);
        // Text sorts by its spelling, and a missing time is an error that skipping would hide.
        let converter = StatisticsConverter::try_new(field.name(), self.footer.schema(), self.footer.parquet_schema());
        let converter = converter.ok().filter(|_| field.data_type().is_temporal() || field.data_type().is_numeric())?;
        let seconds = |bounds| {
            let mut seconds = vec![0.0; groups.len()];
            arrays::put_times(&bounds, 0, None, &mut seconds).ok().map(|()| seconds)
        };
        let (earliest, latest) = (converter.row_group_mins(groups).ok()?, converter.row_group_maxes(groups).ok()?);
        let (bounds, nulls) =
            (seconds(earliest)?.into_iter().zip(seconds(latest)?), converter.row_group_null_counts(groups).ok()?);
        let outside = |((earliest, latest), nulls)| {
            (nulls == Some(0) && (latest < window.start || earliest >= window.end)).then_some((earliest, latest))
        };
        Some(bounds.zip(&nulls).map(outside).collect())
    }

    fn pieces(&self, group: usize, first: u64) -> Result<Vec<Piece>> {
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
            if count == 1 {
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
        let piece = |piece| Piece {
            group,
            rows: cut(piece)..cut(piece + 1),
            first,
            chunks: chunks.clone(),
            memory,
            bytes,
            decoded,
        };
        Ok((0..count).map(piece).collect())
    }

    fn batch_rows(&self, row_bytes: u64) -> usize {
        (BATCH_BYTES / row_bytes.max(1) as usize).clamp(1, 8192).next_multiple_of(self.selection.rows)
    }

    fn units<'a>(self) -> Result<Units<'a>> {
        let outside = self.outside_window().unwrap_or_default();
        let (reader, mut waiting, mut group, mut first) = (Arc::new(self), VecDeque::new(), 0, 0);
        let mut next = move || {
            let (groups, mut pieces, mut skipped) =
                (reader.footer.metadata().row_groups(), Vec::new(), None::<(f64, f64)>);
            // Small row groups are gathered until a unit is worth its merge.
            let (mut decoded, mut rows) = (0, 0);
            while decoded < PIECE_BYTES / 8 || (rows < 4096 && decoded < PIECE_BYTES) {
                if let Some(piece @ Piece { .. }) = waiting.pop_front() {
                    (decoded, rows) = (decoded + piece.decoded.max(1 << 14), rows + piece.rows.len() as u64);
                    piece.read_ahead(&reader);
                    pieces.push(piece);
                    continue;
                }
                let Some(metadata) = groups.get(group) else { break };
                match outside.get(group) {
                    Some(&Some((from, to))) => {
                        skipped = Some(skipped.map_or((from, to), |(a, b)| (a.min(from), b.max(to))))
                    }
                    _ if metadata.num_rows() > 0 => waiting.extend(reader.pieces(group, first)?),
                    _ => {}
                }
                (group, first) = (group + 1, first.saturating_add(metadata.num_rows() as u64));
            }
            let memory = pieces.iter().map(|piece| piece.memory).max();
            let bytes = pieces.iter().map(|piece| piece.bytes).sum();
            let reader = reader.clone();
            Ok((memory.is_some() || skipped.is_some()).then(|| {
                let read = move |batch: &mut Batch, sink: Sink| {
                    pieces.iter().try_for_each(|piece| reader.read(piece, batch, sink))
                };
                Unit { skipped_times: skipped, ..Unit::new(memory.unwrap_or(0), bytes, rows, read) }
            }))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    /// The tile's column for the selected column `k`, if its pages can be decoded straight to it.
    fn fast_column(&self, k: usize, chunks: &Chunks) -> Option<usize> {
        use DataType::{Float32, Float64, Int8, Int16, Int32, Int64};
        let (j, Form::Number(to)) = self.selection.columns[k] else { return None };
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
    ) -> Result<ParquetRecordBatchReader> {
        let mask =
            ProjectionMask::roots(self.footer.parquet_schema(), chosen.iter().map(|&k| self.selection.columns[k].0));
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(blob, self.footer.clone());
        let mut builder = builder.with_projection(mask).with_row_groups(vec![group]).with_batch_size(size);
        if rows.len() as i64 != self.footer.metadata().row_group(group).num_rows() {
            let selection = RowSelection::from(vec![RowSelector::skip(rows.start), RowSelector::select(rows.len())]);
            builder = builder.with_row_selection(selection).with_row_selection_policy(RowSelectionPolicy::Selectors);
        }
        Ok(builder.build()?)
    }

    /// Decodes the next `rows` rows of each selected column `k` to its column of the tile.
    fn decode(
        &self,
        fast: &mut [(usize, usize, Decoder)],
        shared: &mut Shared,
        rows: usize,
        tile: &mut Block,
    ) -> Result<()> {
        for at in 0..fast.len() {
            // The windows of all columns overflow the level 2 cache, so each is fetched just before its turn.
            if let Some((_, _, next)) = fast.get(at + 1) {
                next.prefetch(rows);
            }
            let (k, to, decoder) = &mut fast[at];
            let is_finite = decoder.read(shared, &mut tile.column_mut(*to)[..rows]);
            tile.note_finite(*to..*to + 1, is_finite.map_err(|error| error.in_column(self.name(*k)))?);
        }
        Ok(())
    }

    fn read(&self, piece: &Piece, batch: &mut Batch, sink: Sink) -> Result<()> {
        let (blob, chunks) = match &piece.chunks {
            Some(chunks) => (self.blob.reopen()?, chunks.clone()),
            None => self.load(piece.group, true).map(|(blob, chunks)| (blob, Arc::new(chunks)))?,
        };
        let (mut fast, mut slow) = (Vec::new(), Vec::new());
        batch.buffers.reverse();
        let mut buffer = || batch.buffers.pop().unwrap_or_default();
        let window = self.selection.rows * (WINDOW_TILES / chunks.len().max(1)).clamp(6, 64);
        let mut shared = Shared::new(Loader::new(blob.clone(), buffer(), window));
        for k in 0..chunks.len() {
            match self.fast_column(k, &chunks) {
                Some(to) => fast.push((k, to, Decoder::new(&chunks[k][0], piece.rows.start, [buffer(), buffer()]))),
                None => slow.push(k),
            }
        }
        let size = self.batch_rows(piece.decoded / piece.rows.len() as u64);
        let open = |chosen: &[usize]| self.arrow_batches(blob.clone(), piece.group, piece.rows.clone(), chosen, size);
        let mut batches = (!slow.is_empty()).then(|| open(&slow)).transpose()?;
        let mut roots: Vec<usize> = slow.iter().map(|&k| self.selection.columns[k].0).collect();
        roots.sort_unstable();
        roots.dedup();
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
                    let (j, form) = self.selection.columns[k];
                    arrays::put(
                        arrays,
                        (roots.partition_point(|&root| root < j), form),
                        rows.clone(),
                        first,
                        self.selection.date_order,
                        batch,
                    )?;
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

fn next_batch(batches: &mut ParquetRecordBatchReader, rows: usize) -> Result<RecordBatch> {
    let batch = batches.next().transpose()?.filter(|batch| batch.num_rows() == rows);
    batch.ok_or_else(|| Error::damaged("a column's length differs from its row group's"))
}
