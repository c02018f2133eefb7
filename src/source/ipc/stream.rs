//! Arrow streams, framed here so that each message is checked before it is decoded.

use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::convert;
use arrow::ipc::reader::StreamDecoder;

use super::message::{PREFIX_BYTES, check_sizes, message};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::runtime::panics::outside_decoder;
use crate::source::arrays::{self, Batches};
use crate::source::blob::Found;
use crate::source::opened::{Opened, Table};
use crate::source::selection::Selection;
use crate::source::unit::Units;

/// The batches that can be in memory at once: one being accumulated, one waiting and one being read.
const BATCHES_IN_MEMORY: usize = 3;
/// The most bytes that are allocated for a message before they have arrived.
const MAX_RESERVED: u64 = 64 << 20;

struct Stream {
    bytes: Box<dyn Read + Send>,
    decoder: StreamDecoder,
    has_ended: bool,
    budget: Budget,
}

impl Stream {
    fn check_room(&self, bytes: usize) -> Result<()> {
        self.budget.reserve(bytes.saturating_mul(BATCHES_IN_MEMORY), "a stream with batches of this size").map(drop)
    }

    /// Reads `length` bytes, allocating only as they arrive.
    fn read(&mut self, length: u64, to: &mut Vec<u8>) -> Result<()> {
        self.check_room(length as usize)?;
        to.reserve(length.min(MAX_RESERVED) as usize);
        let arrived = self.bytes.by_ref().take(length).read_to_end(to)?;
        if arrived as u64 != length {
            return Err(Error::damaged("the stream stops before its end marker; was its writer closed?"));
        }
        Ok(())
    }

    /// The head of the next message. That of the end marker is its first eight bytes alone.
    fn head(&mut self) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.read(PREFIX_BYTES as u64, &mut head)?;
        // The prefix ends with the length of the metadata.
        let length = head.last_chunk().copied().map_or(0, u32::from_le_bytes);
        self.read(length.into(), &mut head)?;
        Ok(head)
    }

    /// Takes in one message.
    fn step(&mut self) -> Result<Option<RecordBatch>> {
        let head = self.head()?;
        if head.len() == PREFIX_BYTES {
            self.has_ended = true;
            return match self.bytes.read(&mut [0])? {
                0 => Ok(None),
                _ => Err(Error::damaged("more bytes follow the stream's end marker")),
            };
        }
        let mut body = Vec::new();
        self.read(message(&head)?.bodyLength() as u64, &mut body)?;
        self.check_room(body.len() + check_sizes(message(&head)?, &body)?)?;
        // The decoder takes in a message with no body only once more bytes follow, and may then
        // return its batch, of no rows, before it has used them.
        let mut batch = None;
        for mut part in [Buffer::from_vec(head), Buffer::from_vec(body)] {
            while !part.is_empty() {
                batch = outside_decoder(|| self.decoder.decode(&mut part))?.or(batch);
            }
        }
        Ok(batch)
    }

    fn open(bytes: Box<dyn Read + Send>, budget: Budget) -> Result<(SchemaRef, Batches)> {
        let mut stream = Self { bytes, decoder: StreamDecoder::new(), has_ended: false, budget };
        let head = stream.head()?;
        let schema = Arc::new(outside_decoder(|| convert::try_schema_from_ipc_buffer(&head))?);
        outside_decoder(|| stream.decoder.decode(&mut Buffer::from_vec(head)))?;
        let steps = std::iter::from_fn(move || (!stream.has_ended).then(|| stream.step()));
        Ok((schema, Box::new(steps.filter_map(Result::transpose))))
    }
}

/// A stream that was saved to a file.
struct Saved {
    file: Found,
    budget: Budget,
}

impl Table for Saved {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        let (_, batches) = Stream::open(self.file.stream()?, self.budget)?;
        Ok(arrays::units_of(batches, selection))
    }
}

pub(in crate::source) fn open_stream(
    file: &Found,
    pipe: Option<Box<dyn Read + Send>>,
    budget: Budget,
) -> Result<Opened<'static>> {
    if let Some(pipe) = pipe {
        let (schema, batches) = Stream::open(pipe, budget)?;
        return arrays::of_stream(schema, batches);
    }
    let (schema, batches) = Stream::open(file.stream()?, budget)?;
    let columns = arrays::sample(&schema, batches)?;
    Ok(Opened { columns, table: Box::new(Saved { file: file.clone(), budget }), rows: None })
}
