//! The memory that some columns of a batch take, from the batch's metadata alone.

use arrow::array::ArrayData;
use arrow::datatypes::{DataType, Schema};
use arrow::ipc::Block;

use super::message::{LengthPrefix, check_rows, expanded, message};
use crate::runtime::error::{Error, Result};
use crate::runtime::panics::outside_decoder;
use crate::source::blob::Blob;

/// A compressed buffer in a store is taken to need this many times its size, as a request for each true length would take
/// longer than the data.
const ASSUMED_EXPANSION: usize = 4;
/// A view array is not believed to have more buffers than this.
const MAX_VARIADIC: i64 = 1 << 32;

/// The buffers that a column has in a batch. `variadic` tells how many more each view array has.
fn buffer_count(kind: &DataType, variadic: &mut dyn Iterator<Item = i64>) -> usize {
    let layout = arrow::array::layout(kind);
    let more = if layout.variadic { variadic.next().unwrap_or(0).clamp(0, MAX_VARIADIC) as usize } else { 0 };
    let children = match kind {
        DataType::Dictionary(..) => Vec::new(),
        _ => Vec::from_iter(ArrayData::new_empty(kind).child_data().iter().map(|child| child.data_type().clone())),
    };
    let below: usize = children.iter().map(|child| buffer_count(child, variadic)).sum();
    usize::from(layout.can_contain_null_mask) + layout.buffers.len() + more + below
}

/// Some columns of a batch.
#[derive(Default)]
pub struct Measure {
    pub rows: usize,
    /// The bytes that are resident however few rows are read: all that is compressed, and text, which is validated whole.
    pub whole: usize,
    /// The bytes that are touched row by row.
    pub mapped: usize,
    pub is_compressed: bool,
}

impl Measure {
    /// Measures the columns of `projection`, which ascends, in the batch at `block`.
    pub fn of(blob: &Blob, schema: &Schema, block: &Block, projection: &[usize]) -> Result<Self> {
        let start = block.offset() as u64;
        let body_start = start.saturating_add(block.metaDataLength() as u64);
        let body_bytes = block.bodyLength() as u64;
        let frame = blob.bytes(start..body_start)?;
        let batch = match message(&frame)?.header_as_record_batch() {
            Some(batch) if body_bytes <= blob.size => batch,
            _ => return Err(Error::damaged("a batch is missing")),
        };
        check_rows(batch, body_bytes)?;

        let mut measure = Self {
            rows: batch.length() as usize,
            whole: if blob.is_remote() { body_bytes as usize } else { 0 },
            mapped: 0,
            is_compressed: batch.compression().is_some(),
        };
        let prefix_at = |at: u64| {
            let start = body_start.checked_add(at)?;
            let end = start.checked_add(size_of::<LengthPrefix>() as u64)?;
            blob.bytes(start..end).ok()?.try_into().ok()
        };
        let mut buffers = batch.buffers().into_iter().flatten();
        let mut variadic = batch.variadicBufferCounts().into_iter().flatten();
        let needed_fields = projection.last().map_or(0, |last| last + 1);
        for (j, field) in schema.fields().iter().enumerate().take(needed_fields) {
            let count = outside_decoder(|| Ok::<_, Error>(buffer_count(field.data_type(), &mut variadic)))?;
            let is_wanted = projection.binary_search(&j).is_ok();
            for buffer in buffers.by_ref().take(count) {
                if !is_wanted {
                    continue;
                }
                let stored = (buffer.length() as u64).min(body_bytes) as usize;
                if measure.is_compressed && blob.is_remote() {
                    measure.whole += ASSUMED_EXPANSION * stored;
                } else if measure.is_compressed {
                    measure.whole += stored + expanded(buffer, prefix_at)?;
                } else if field.data_type().is_string() {
                    measure.whole += stored;
                } else {
                    measure.mapped += stored;
                }
            }
        }
        Ok(measure)
    }

    /// The share of one row in `bytes`.
    pub fn per_row(&self, bytes: usize) -> usize {
        bytes.div_ceil(self.rows.max(1))
    }
}
