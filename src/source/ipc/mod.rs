//! Arrow IPC: memory-mapped files (Feather), and streams.
//!
//! The `arrow` crate allocates whatever a message declares, so each one is checked here first.

mod stream;

use std::sync::Arc;

use arrow::array::{ArrayData, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::{Block, Message, MetadataVersion, convert, root_as_footer, root_as_message};
use bytes::Bytes;

pub(super) use self::stream::open_stream;
use super::arrays;
use super::blob::{Blob, Found};
use super::column::Kind;
use super::mapped::{Mapped, SLACK};
use super::opened::{Opened, Table};
use super::selection::Selection;
use super::unit::{Unit, Units};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::runtime::panics::outside_decoder;

/// The most that one compressed buffer may expand to.
const MAX_BUFFER: i64 = 4 << 30;
/// zstd, the stronger codec, cannot expand its input by more than this.
const MAX_RATIO: i64 = 1 << 16;

/// The message in the metadata part of a frame.
fn message(frame: &[u8]) -> Result<Message<'_>> {
    let skipped = if frame.starts_with(&[0xff; 4]) { 8 } else { 4 };
    root_as_message(frame.get(skipped..).unwrap_or_default()).map_err(|_| Error::damaged("a message is not valid"))
}

/// Checks what a message declares, and returns the bytes that its buffers expand to.
fn check_sizes(message: Message, body: &[u8]) -> Result<usize> {
    let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
    let Some(batch) = batch else { return Ok(0) };
    check_rows(batch, body.len() as u64)?;
    let prefix = |at: u64| body.get(at as usize..).and_then(|bytes| bytes.first_chunk().copied());
    batch.compression().and(batch.buffers()).into_iter().flatten().map(|buffer| expanded(buffer, prefix)).sum()
}

fn check_rows(batch: arrow::ipc::RecordBatch, body: u64) -> Result<()> {
    match batch.length() as u64 <= body.saturating_add(1024).saturating_mul(8 * MAX_RATIO as u64) {
        true => Ok(()),
        false => Err(Error::damaged("a batch declares more rows than it can hold")),
    }
}

/// What a compressed buffer expands to, by the length that `prefix` reads at its start.
fn expanded(buffer: &arrow::ipc::Buffer, prefix: impl Fn(u64) -> Option<[u8; 8]>) -> Result<usize> {
    let declared = if buffer.length() > 0 { prefix(buffer.offset() as u64).map(i64::from_le_bytes) } else { Some(0) };
    let size = declared.filter(|&size| size <= MAX_BUFFER.min(buffer.length().saturating_mul(MAX_RATIO)));
    size.map(|size| size.max(0) as usize)
        .ok_or_else(|| Error::damaged("a buffer declares more than it can hold, or than the limit of 4G"))
}

/// The buffers that a column has in a batch. `variadic` tells how many more each view array has.
fn buffer_count(kind: &DataType, variadic: &mut dyn Iterator<Item = i64>) -> usize {
    let layout = arrow::array::layout(kind);
    let more = if layout.variadic { variadic.next().unwrap_or(0).clamp(0, 1 << 32) as usize } else { 0 };
    let children = match kind {
        DataType::Dictionary(..) => Vec::new(),
        _ => Vec::from_iter(ArrayData::new_empty(kind).child_data().iter().map(|child| child.data_type().clone())),
    };
    let below: usize = children.iter().map(|child| buffer_count(child, variadic)).sum();
    usize::from(layout.can_contain_null_mask) + layout.buffers.len() + more + below
}

/// Some columns of a batch.
#[derive(Default)]
struct Measure {
    rows: usize,
    /// The bytes that are resident however few rows are read: all that is compressed, and text, which is validated whole.
    whole: usize,
    /// The bytes that are touched row by row.
    mapped: usize,
    is_compressed: bool,
}

struct IpcFile {
    file: Found,
    schema: SchemaRef,
    version: MetadataVersion,
    dictionaries: Vec<Block>,
    batches: Vec<Block>,
}

/// Some rows of a batch.
struct Piece {
    block: Block,
    rows: std::ops::Range<usize>,
    /// The rows before the batch.
    first: u64,
}

impl IpcFile {
    fn map(&self, blob: &Blob, block: &Block) -> Result<Buffer> {
        let (start, head) = (block.offset() as u64, block.metaDataLength() as usize);
        let end = start.saturating_add(head as u64).saturating_add(block.bodyLength() as u64);
        let frame = Buffer::from(Bytes::from_owner(Mapped::new(blob, start..end)?));
        let (head, body) =
            frame.split_at_checked(head).ok_or_else(|| Error::damaged("a message has a negative length"))?;
        check_sizes(message(head)?, body)?;
        Ok(frame)
    }

    fn decoder(&self, blob: &Blob, columns: Vec<usize>) -> Result<FileDecoder> {
        let mut decoder = FileDecoder::new(self.schema.clone(), self.version).with_projection(columns);
        for block in &self.dictionaries {
            let frame = self.map(blob, block)?;
            outside_decoder(|| decoder.read_dictionary(block, &frame))?;
        }
        Ok(decoder)
    }

    fn decode(&self, blob: &Blob, decoder: &FileDecoder, block: &Block) -> Result<RecordBatch> {
        let frame = self.map(blob, block)?;
        outside_decoder(|| decoder.read_record_batch(block, &frame))?
            .ok_or_else(|| Error::damaged("a batch is missing"))
    }

    /// Measures the columns of `projection`, which ascends.
    fn measure(&self, blob: &Blob, block: &Block, projection: &[usize]) -> Result<Measure> {
        let (start, length) = (block.offset() as u64, block.bodyLength() as u64);
        let body = start.saturating_add(block.metaDataLength() as u64);
        let frame = blob.bytes(start..body)?;
        let batch = message(&frame)?.header_as_record_batch().filter(|_| length <= blob.size);
        let batch = batch.ok_or_else(|| Error::damaged("a batch is missing"))?;
        check_rows(batch, length)?;
        let is_compressed = batch.compression().is_some();
        let whole = if blob.is_remote() { length as usize } else { 0 };
        let mut measure = Measure { rows: batch.length() as usize, whole, is_compressed, ..Measure::default() };
        let (mut buffers, mut variadic) =
            (batch.buffers().into_iter().flatten(), batch.variadicBufferCounts().into_iter().flatten());
        let prefix =
            |at: u64| blob.bytes(body.checked_add(at)?..body.checked_add(at)?.checked_add(8)?).ok()?.try_into().ok();
        for (j, field) in self.schema.fields().iter().enumerate().take(projection.last().map_or(0, |last| last + 1)) {
            let own = buffers
                .by_ref()
                .take(outside_decoder(|| Ok::<_, Error>(buffer_count(field.data_type(), &mut variadic)))?);
            for buffer in own.filter(|_| projection.binary_search(&j).is_ok()) {
                let stored = (buffer.length() as u64).min(length) as usize;
                match (is_compressed, blob.is_remote()) {
                    // A request for each length would take longer than the data.
                    (true, true) => measure.whole += 4 * stored,
                    (true, false) => measure.whole += stored + expanded(buffer, prefix)?,
                    _ if field.data_type().is_string() => measure.whole += stored,
                    _ => measure.mapped += stored,
                }
            }
        }
        Ok(measure)
    }
}

pub(super) fn open_file(file: &Found, budget: Budget) -> Result<Opened<'static>> {
    let blob = file.open()?;
    let (mut tail, end) = ([0; 10], blob.size.saturating_sub(10));
    blob.read_exact(end, &mut tail)?;
    let footer = blob.bytes(end.saturating_sub(read_footer_length(tail)? as u64)..end)?;
    let invalid = || Error::damaged("its footer is not valid");
    let footer = root_as_footer(&footer).map_err(|_| invalid())?;
    let schema = footer.schema().ok_or_else(invalid)?;
    if !schema.endianness().equals_to_target_endianness() {
        return Err(Error::input("the file has the other byte order; write it again on a machine like this one"));
    }
    let table = IpcFile {
        file: file.clone(),
        schema: Arc::new(outside_decoder(|| convert::try_fb_to_schema(schema))?),
        version: footer.version(),
        dictionaries: footer.dictionaries().into_iter().flatten().copied().collect(),
        batches: footer.recordBatches().ok_or_else(invalid)?.iter().copied().collect(),
    };
    let mut columns = arrays::describe(&table.schema);
    for (j, column) in columns.iter_mut().enumerate().filter(|(_, column)| column.kind.needs_sample()) {
        let decoder = table.decoder(&blob, vec![j])?;
        for block in &table.batches {
            let Measure { rows, whole, .. } = table.measure(&blob, block, &[j])?;
            // Long texts are no dates, and need no closer look.
            if column.kind == Kind::Text && whole > 128 * rows + (1 << 20) {
                break;
            }
            budget.reserve(whole, "reading one batch of it").map_err(|error| error.in_column(&column.name))?;
            if column.kind.refine(table.decode(&blob, &decoder, block)?.column(0))? {
                break;
            }
        }
    }
    let count = |block| Ok(table.measure(&blob, block, &[])?.rows as u64);
    let rows = if blob.is_remote() { None } else { Some(table.batches.iter().map(count).sum::<Result<u64>>()?) };
    Ok(Opened { table: Box::new(table), columns, rows })
}

impl Table for IpcFile {
    fn units(&self, mut selection: Selection) -> Result<Units<'_>> {
        let projection = Selection::projection(selection.columns.iter().map(|wanted| wanted.column));
        for wanted in &mut selection.columns {
            wanted.column = projection.partition_point(|&other| other < wanted.column);
        }
        let (blob, slack) = (self.file.open()?, 2 * projection.len() * SLACK);
        let shared = Arc::new((self.decoder(&blob, projection.clone())?, selection, blob));
        let (mut blocks, mut first, mut done) = (self.batches.iter().peekable(), 0, 0);
        let mut next = move || {
            let (_, selection, blob) = &*shared;
            let (mut pieces, mut memory, mut bytes, mut total) = (Vec::new(), 0, 0, 0);
            while let Some(&&block) = blocks.peek() {
                let Measure { rows, whole, mapped, is_compressed } = self.measure(blob, &block, &projection)?;
                let row_bytes = (whole + mapped).div_ceil(rows.max(1));
                let wanted = super::unit::unit_rows(row_bytes, selection);
                // Only a mapped batch can be read in part.
                let is_whole = is_compressed || blob.is_remote() || rows - done < 2 * wanted;
                let taken = if is_whole { rows - done } else { wanted };
                pieces.push(Piece { block, rows: done..done + taken, first });
                memory = memory.max(
                    (whole + taken * mapped.div_ceil(rows.max(1)) + slack).min(whole + block.bodyLength() as usize),
                );
                bytes += (block.bodyLength() as u128 * taken as u128 / rows.max(1) as u128) as u64;
                (done, total) = (done + taken, total + taken);
                if done == rows {
                    (done, first) = (0, first + rows as u64);
                    blocks.next();
                }
                if 2 * total >= wanted {
                    break;
                }
            }
            let shared = shared.clone();
            Ok((!pieces.is_empty()).then(|| {
                Unit::new(memory, bytes, total as u64, move |batch, sink| {
                    let (decoder, selection, blob) = &*shared;
                    pieces.iter().try_for_each(|Piece { block, rows, first }| {
                        let part = self.decode(blob, decoder, block)?.slice(rows.start, rows.len());
                        arrays::send(&part, first + rows.start as u64, selection, batch, sink)
                    })
                })
            }))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}
