//! Arrow IPC files (Feather version 2). Each unit maps the batches that it reads.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::{Block, MetadataVersion, convert, root_as_footer};

use super::measure::Measure;
use super::message::{check_sizes, message};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::runtime::panics::outside_decoder;
use crate::source::arrays;
use crate::source::blob::{Blob, Found};
use crate::source::column::{Column, Kind};
use crate::source::mapped::{SLACK, map_or_fetch};
use crate::source::opened::{Opened, Table};
use crate::source::selection::Selection;
use crate::source::unit::{Unit, Units, unit_rows};

/// A file ends with the length of its footer and six magic bytes.
const TAIL_BYTES: usize = 10;
/// Texts are too long to be dates if they take more than this for each row, and the allowance for a batch.
const LONG_TEXT: usize = 128;
const TEXT_ALLOWANCE: usize = 1 << 20;

struct IpcFile {
    file: Found,
    schema: SchemaRef,
    version: MetadataVersion,
    dictionaries: Vec<Block>,
    batches: Vec<Block>,
}

pub(in crate::source) fn open_file(file: &Found, budget: Budget) -> Result<Opened<'static>> {
    let blob = file.open()?;
    let table = IpcFile::from_footer(file, &blob)?;
    let mut columns = arrays::describe(&table.schema);
    for (j, column) in columns.iter_mut().enumerate() {
        if column.kind.needs_sample() {
            table.refine_kind(&blob, j, column, budget)?;
        }
    }
    let rows = if blob.is_remote() { None } else { Some(table.count_rows(&blob)?) };
    Ok(Opened { table: Box::new(table), columns, rows })
}

impl IpcFile {
    fn from_footer(file: &Found, blob: &Blob) -> Result<Self> {
        let end = blob.size.saturating_sub(TAIL_BYTES as u64);
        let mut tail = [0; TAIL_BYTES];
        blob.read_exact(end, &mut tail)?;
        let footer = blob.bytes(end.saturating_sub(read_footer_length(tail)? as u64)..end)?;
        let invalid = || Error::damaged("its footer is not valid");
        let footer = root_as_footer(&footer).map_err(|_| invalid())?;
        let schema = footer.schema().ok_or_else(invalid)?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(Error::input("the file has the other byte order; write it again on a machine like this one"));
        }
        Ok(Self {
            file: file.clone(),
            schema: Arc::new(outside_decoder(|| convert::try_fb_to_schema(schema))?),
            version: footer.version(),
            dictionaries: footer.dictionaries().into_iter().flatten().copied().collect(),
            batches: footer.recordBatches().ok_or_else(invalid)?.iter().copied().collect(),
        })
    }

    /// Reads the column `j` until its values have told all about its kind.
    fn refine_kind(&self, blob: &Blob, j: usize, column: &mut Column, budget: Budget) -> Result<()> {
        let decoder = self.decoder(blob, vec![j])?;
        for block in &self.batches {
            let Measure { rows, whole, .. } = Measure::of(blob, &self.schema, block, &[j])?;
            // Long texts are no dates, and need no closer look.
            if column.kind == Kind::Text && whole > LONG_TEXT * rows + TEXT_ALLOWANCE {
                break;
            }
            budget.reserve(whole, "reading one batch of it").map_err(|error| error.in_column(&column.name))?;
            if column.kind.refine(self.decode(blob, &decoder, block)?.column(0))? {
                break;
            }
        }
        Ok(())
    }

    fn count_rows(&self, blob: &Blob) -> Result<u64> {
        let mut rows = 0;
        for block in &self.batches {
            rows += Measure::of(blob, &self.schema, block, &[])?.rows as u64;
        }
        Ok(rows)
    }

    /// Maps the frame at `block`, and checks what it declares.
    fn map(&self, blob: &Blob, block: &Block) -> Result<Buffer> {
        let start = block.offset() as u64;
        let head_bytes = block.metaDataLength() as usize;
        let end = start.saturating_add(head_bytes as u64).saturating_add(block.bodyLength() as u64);
        let frame = Buffer::from(map_or_fetch(blob, start..end)?);
        let (head, body) =
            frame.split_at_checked(head_bytes).ok_or_else(|| Error::damaged("a message has a negative length"))?;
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
}

impl Table for IpcFile {
    fn units(&self, mut selection: Selection) -> Result<Units<'_>> {
        let projection = Selection::projection(selection.columns.iter().map(|wanted| wanted.column));
        for wanted in &mut selection.columns {
            wanted.column = projection.partition_point(|&other| other < wanted.column);
        }
        let blob = self.file.open()?;
        let decoder = Arc::new(self.decoder(&blob, projection.clone())?);
        let selection = Arc::new(selection);
        let mut cutter =
            Cutter { file: self, blob, decoder, selection, projection, block: 0, rows_taken: 0, rows_before: 0 };
        Ok(Box::new(std::iter::from_fn(move || cutter.next_unit().transpose())))
    }
}

/// Cuts large batches and gathers small ones into units.
struct Cutter<'a> {
    file: &'a IpcFile,
    blob: Blob,
    decoder: Arc<FileDecoder>,
    /// Its columns are places in the projection.
    selection: Arc<Selection>,
    projection: Vec<usize>,
    /// The first batch that is not wholly in units, the rows of it that are, and all the rows that are.
    block: usize,
    rows_taken: usize,
    rows_before: u64,
}

impl<'a> Cutter<'a> {
    fn next_unit(&mut self) -> Result<Option<Unit<'a>>> {
        let file = self.file;
        let mut pieces = Vec::new();
        let mut memory = 0;
        let mut bytes = 0;
        let mut rows = 0;
        while let Some(block) = file.batches.get(self.block) {
            let measure = Measure::of(&self.blob, &file.schema, block, &self.projection)?;
            let wanted = unit_rows(measure.per_row(measure.whole + measure.mapped), &self.selection);
            let left = measure.rows - self.rows_taken;
            // Only a mapped batch can be read in part.
            let takes_rest = measure.is_compressed || self.blob.is_remote() || left < 2 * wanted;
            let taken = if takes_rest { left } else { wanted };
            pieces.push((block, self.rows_taken..self.rows_taken + taken, self.rows_before));
            self.block += usize::from(takes_rest);
            self.rows_taken = if takes_rest { 0 } else { self.rows_taken + taken };
            self.rows_before += taken as u64;

            let around_columns = 2 * self.projection.len() * SLACK;
            let mapped = (taken * measure.per_row(measure.mapped) + around_columns).min(block.bodyLength() as usize);
            memory = memory.max(measure.whole + mapped);
            bytes += (block.bodyLength() as u128 * taken as u128 / measure.rows.max(1) as u128) as u64;
            rows += taken;
            if 2 * rows >= wanted {
                break;
            }
        }
        if pieces.is_empty() {
            return Ok(None);
        }
        let (blob, decoder, selection) = (self.blob.clone(), self.decoder.clone(), self.selection.clone());
        Ok(Some(Unit::new(memory, bytes, rows as u64, move |batch, sink| {
            for (block, rows, first) in pieces {
                let part = file.decode(&blob, &decoder, block)?.slice(rows.start, rows.len());
                arrays::send(&part, first, &selection, batch, sink)?;
            }
            Ok(())
        })))
    }
}
