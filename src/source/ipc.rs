//! Arrow IPC: memory-mapped files (Feather), and streams.
//!
//! The `arrow` crate allocates whatever a message declares, so each one is checked here first.

use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::{FileDecoder, StreamDecoder, read_footer_length};
use arrow::ipc::{Block, Message, MetadataVersion, convert, root_as_footer, root_as_message};
use bytes::Bytes;

use super::arrays::{self, Batches};
use super::blob::{Blob, Found};
use super::mapped::{Mapped, SLACK};
use super::{Opened, Selection, Table, Unit, Units};
use crate::error::{Error, Result};

/// The most that one compressed buffer may expand to.
const MAX_BUFFER: i64 = 4 << 30;
/// zstd, the stronger codec, cannot expand its input by more than this.
const MAX_RATIO: i64 = 1 << 16;

/// The message in the metadata part of a frame.
fn message(frame: &[u8]) -> Result<Message<'_>> {
    let skipped = if frame.starts_with(&[0xff; 4]) { 8 } else { 4 };
    root_as_message(frame.get(skipped..).unwrap_or_default()).map_err(|_| Error::damaged("a message is not valid"))
}

fn check_sizes(message: Message, body: &[u8]) -> Result<()> {
    let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
    let Some(batch) = batch else { return Ok(()) };
    if !(0..=(body.len() as i64 + 1024).saturating_mul(8 * MAX_RATIO)).contains(&batch.length()) {
        return Err(Error::damaged("a batch declares more rows than it can hold"));
    }
    for buffer in batch.compression().and(batch.buffers()).into_iter().flatten().filter(|buffer| buffer.length() > 0) {
        let declared =
            body.get(buffer.offset() as usize..).and_then(|bytes| Some(i64::from_le_bytes(*bytes.first_chunk()?)));
        if declared.is_none_or(|size| size > MAX_BUFFER.min(buffer.length().saturating_mul(MAX_RATIO))) {
            return Err(Error::damaged("a buffer declares more than it can hold, or than the limit of 4G"));
        }
    }
    Ok(())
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
        let frame = Buffer::from(Bytes::from_owner(Mapped::new(blob, start..end, &self.file.name)?));
        check_sizes(message(&frame[..head])?, &frame[head..])?;
        Ok(frame)
    }

    fn decoder(&self, blob: &Blob, columns: Vec<usize>) -> Result<FileDecoder> {
        let mut decoder = FileDecoder::new(self.schema.clone(), self.version).with_projection(columns);
        for block in &self.dictionaries {
            decoder.read_dictionary(block, &self.map(blob, block)?)?;
        }
        Ok(decoder)
    }

    fn decode(&self, blob: &Blob, decoder: &FileDecoder, block: &Block) -> Result<RecordBatch> {
        decoder.read_record_batch(block, &self.map(blob, block)?)?.ok_or_else(|| Error::damaged("a batch is missing"))
    }

    /// A batch's rows, its size once decoded, and whether it is compressed.
    fn measure(blob: &Blob, block: &Block) -> Result<(usize, usize, bool)> {
        let start = block.offset() as u64;
        let frame = blob.bytes(start..start.saturating_add(block.metaDataLength() as u64))?;
        let batch = message(&frame)?.header_as_record_batch().ok_or_else(|| Error::damaged("a batch is missing"))?;
        let (rows, body) = (batch.length() as u64, block.bodyLength() as u64);
        let values =
            batch.nodes().into_iter().flatten().fold(0u64, |sum, node| sum.saturating_add(node.length() as u64));
        if body > blob.size || rows.max(values) > (body + 1024).saturating_mul(8 * MAX_RATIO as u64) {
            return Err(Error::damaged("a batch declares more than it can hold"));
        }
        let is_compressed = batch.compression().is_some();
        Ok((rows as usize, (body + if is_compressed { 8 * values } else { 0 }) as usize, is_compressed))
    }
}

pub(super) fn open_file(file: &Found) -> Result<Opened<'static>> {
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
        schema: Arc::new(convert::try_fb_to_schema(schema)?),
        version: footer.version(),
        dictionaries: footer.dictionaries().into_iter().flatten().copied().collect(),
        batches: footer.recordBatches().ok_or_else(invalid)?.iter().copied().collect(),
    };
    let mut columns = arrays::describe(&table.schema);
    for (j, column) in columns.iter_mut().enumerate().filter(|(_, column)| column.kind.needs_sample()) {
        let decoder = table.decoder(&blob, vec![j])?;
        for block in &table.batches {
            if column.kind.refine(table.decode(&blob, &decoder, block)?.column(0))? {
                break;
            }
        }
    }
    let count = |block| Ok(IpcFile::measure(&blob, block)?.0 as u64);
    let rows = if blob.is_remote() { None } else { Some(table.batches.iter().map(count).sum::<Result<u64>>()?) };
    Ok(Opened { table: Box::new(table), columns, rows })
}

impl Table for IpcFile {
    fn units(&self, mut selection: Selection) -> Result<Units<'_>> {
        let mut projection: Vec<usize> = selection.columns.iter().map(|&(j, _)| j).collect();
        projection.sort_unstable();
        projection.dedup();
        selection.columns.iter_mut().for_each(|(j, _)| *j = projection.partition_point(|other| other < j));
        let (blob, slack) = (self.file.open()?, 2 * projection.len() * SLACK);
        let shared = Arc::new((self.decoder(&blob, projection)?, selection, blob));
        let (mut blocks, mut first, mut done) = (self.batches.iter().peekable(), 0, 0);
        let mut next = move || {
            let (_, selection, blob) = &*shared;
            let (mut pieces, mut memory, mut bytes, mut total) = (Vec::new(), 0, 0, 0);
            while let Some(&&block) = blocks.peek() {
                let (rows, size, is_compressed) = Self::measure(blob, &block)?;
                let row_bytes = size.div_ceil(rows.max(1));
                let wanted = super::unit_rows(row_bytes, selection);
                // Only a mapped batch can be read in part.
                let is_whole = is_compressed || blob.is_remote() || rows - done < 2 * wanted;
                let taken = if is_whole { rows - done } else { wanted };
                pieces.push(Piece { block, rows: done..done + taken, first });
                memory = memory.max(size.min(taken * row_bytes + slack));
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

struct Stream {
    bytes: Box<dyn Read + Send>,
    decoder: StreamDecoder,
    has_ended: bool,
}

impl Stream {
    /// Reads `length` bytes, allocating only as they arrive.
    fn read(&mut self, length: u64, to: &mut Vec<u8>) -> Result<()> {
        to.reserve(length.min(64 << 20) as usize);
        match self.bytes.by_ref().take(length).read_to_end(to)? as u64 == length {
            true => Ok(()),
            false => Err(Error::damaged("the stream stops before its end marker; was its writer closed?")),
        }
    }

    /// Takes in one message.
    fn step(&mut self) -> Result<Option<RecordBatch>> {
        let (mut head, mut body) = (Vec::new(), Vec::new());
        self.read(8, &mut head)?;
        let length = u32::from_le_bytes([head[4], head[5], head[6], head[7]]);
        if length == 0 {
            self.has_ended = true;
            return match self.bytes.read(&mut [0])? {
                0 => Ok(None),
                _ => Err(Error::damaged("more bytes follow the stream's end marker")),
            };
        }
        self.read(length.into(), &mut head)?;
        self.read(message(&head)?.bodyLength() as u64, &mut body)?;
        check_sizes(message(&head)?, &body)?;
        // The decoder takes in a message with no body only once more bytes follow, and may then
        // return its batch, of no rows, before it has used them.
        let mut batch = None;
        for mut part in [Buffer::from_vec(head), Buffer::from_vec(body)] {
            while !part.is_empty() {
                batch = self.decoder.decode(&mut part)?.or(batch);
            }
        }
        Ok(batch)
    }

    fn open(bytes: Box<dyn Read + Send>) -> Result<(SchemaRef, Batches)> {
        let mut stream = Self { bytes, decoder: StreamDecoder::new(), has_ended: false };
        let mut head = Vec::new();
        stream.read(8, &mut head)?;
        stream.read(u32::from_le_bytes([head[4], head[5], head[6], head[7]]).into(), &mut head)?;
        let schema = Arc::new(convert::try_schema_from_ipc_buffer(&head)?);
        stream.decoder.decode(&mut Buffer::from_vec(head))?;
        let steps = std::iter::from_fn(move || (!stream.has_ended).then(|| stream.step()));
        Ok((schema, Box::new(steps.filter_map(Result::transpose))))
    }
}

/// A stream that was saved to a file.
struct Saved(Found);

impl Table for Saved {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        Ok(arrays::units_of(Stream::open(self.0.stream()?)?.1, selection))
    }
}

pub(super) fn open_stream(file: &Found, pipe: Option<Box<dyn Read + Send>>) -> Result<Opened<'static>> {
    if let Some(pipe) = pipe {
        let (schema, batches) = Stream::open(pipe)?;
        return arrays::of_stream(schema, batches);
    }
    let (schema, batches) = Stream::open(file.stream()?)?;
    Ok(Opened { columns: arrays::sample(&schema, batches)?, table: Box::new(Saved(file.clone())), rows: None })
}
