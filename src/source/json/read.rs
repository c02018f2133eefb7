//! Decodes the wanted keys of a block of JSON lines into batches.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use arrow::error::ArrowError;
use arrow::json::reader::{ArrayDecoder, DecoderContext, DecoderFactory, ReaderBuilder, Tape};

use super::lines::{Lines, decoding_bytes, is_missing};
use super::shape::Shape;
use crate::runtime::error::Result;
use crate::settings::Decimal;
use crate::source::batch::{Batch, Sink};
use crate::source::convert::put_located;
use crate::source::meaning::Holder;
use crate::source::selection::Selection;
use crate::source::text::TextBlock;

/// Where Arrow's tape always has a null.
const NULL_POSITION: u32 = 0;
/// What decoding takes for each row of each key, whether the row has that key or not.
const MEMORY_PER_CELL: usize = 16;

/// Arrow's decoder of a key, for which NaN is null. A key of the type Null has none, and its values are passed over.
struct Values(Option<Box<dyn ArrayDecoder>>);

impl ArrayDecoder for Values {
    fn decode(&mut self, tape: &Tape, positions: &[u32]) -> Result<ArrayRef, ArrowError> {
        let Some(decoder) = &mut self.0 else { return Ok(Arc::new(NullArray::new(positions.len()))) };
        let or_null = |&position: &u32| if is_missing(tape, position) { NULL_POSITION } else { position };
        decoder.decode(tape, &Vec::from_iter(positions.iter().map(or_null)))
    }
}

#[derive(Debug)]
struct Decoders;

impl DecoderFactory for Decoders {
    fn make_default_decoder(
        &self,
        context: &DecoderContext,
        field: &FieldRef,
        is_nullable: bool,
    ) -> Result<Option<Box<dyn ArrayDecoder>>, ArrowError> {
        let decoder = match field.data_type() {
            DataType::Float64 => return Ok(None),
            DataType::Null => None,
            _ => Some(context.make_builtin_decoder(field, is_nullable)?),
        };
        Ok(Some(Box::new(Values(decoder))))
    }
}

/// The type in which values of `shape` are decoded, if only the fields at the ends of `paths` are wanted.
fn wanted_type(shape: &Shape, paths: &[&[usize]]) -> DataType {
    if paths.is_empty() {
        return DataType::Null;
    }
    if paths.iter().any(|path| path.is_empty()) {
        return shape.data_type(&DataType::Utf8);
    }
    let fields = shape.keys.iter().enumerate().map(|(child, (key, shape))| {
        let paths = Vec::from_iter(paths.iter().filter_map(|path| path.strip_prefix(&[child])));
        Field::new(&**key, wanted_type(shape, &paths), true)
    });
    DataType::Struct(fields.collect())
}

/// What the blocks of one pass over a file share.
pub struct BlockReader<'a> {
    shape: &'a Shape,
    selection: Selection,
    builder: ReaderBuilder,
    /// The keys that the decoder is told of, by their places in the file.
    decoded: Vec<usize>,
}

impl<'a> BlockReader<'a> {
    pub fn new(shape: &'a Shape, selection: Selection, refuses_new_keys: bool) -> Self {
        let mut paths = vec![Vec::new(); shape.keys.len()];
        for wanted in &selection.columns {
            paths[wanted.column].push(&*wanted.fields);
        }
        let mut decoded = Vec::new();
        let mut fields = Vec::new();
        for (j, (key, shape)) in shape.keys.iter().enumerate() {
            if refuses_new_keys || !paths[j].is_empty() {
                decoded.push(j);
                fields.push(Field::new(&**key, wanted_type(shape, &paths[j]), true));
            }
        }
        let builder = ReaderBuilder::new(Arc::new(Schema::new(fields)))
            .with_coerce_primitive(true)
            .with_strict_mode(refuses_new_keys)
            .with_decoder_factory(Arc::new(Decoders));
        Self { shape, selection, builder, decoded }
    }

    /// The memory that reading `block` takes.
    pub fn memory(&self, block: &TextBlock) -> usize {
        let rows = self.selection.rows;
        block.bytes.len() + block.window + decoding_bytes(block, rows) + MEMORY_PER_CELL * rows * self.decoded.len()
    }

    /// Sends the rows of `block` to the sink.
    pub fn read(&self, block: &TextBlock, batch: &mut Batch, sink: Sink) -> Result<()> {
        let mut lines = Lines::new(block, self.builder.clone(), self.selection.rows)?;
        while let Some(rows) = lines.next_batch()? {
            let locate = &|row: usize| block.place(lines.starts[row]);
            for wanted in &self.selection.columns {
                let place = self.decoded.partition_point(|&j| j < wanted.column);
                let shape = wanted.fields.iter().fold(&self.shape.keys[wanted.column], |shape, &j| &shape.keys[j]);
                let holder = if shape.is_read_as_cells() { Holder::Csv(Some(Decimal::Point)) } else { Holder::Typed };
                put_located((rows.column(place), holder), wanted, locate, &self.selection.meaning, batch)
                    .map_err(|error| error.in_column(rows.schema_ref().field(place).name()))?;
            }
            batch.tile.rows = lines.starts.len();
            sink(batch, locate)?;
        }
        Ok(())
    }
}
