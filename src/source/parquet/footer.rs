//! A Parquet file's footer, read without trusting it.

use std::cell::LazyCell;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Type};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy,
};

use super::footer_check::{checked_footer, encrypted};
use super::zones::Hints;
use crate::runtime::error::{Error, Result};
use crate::runtime::panics::outside_decoder;
use crate::source::blob::Blob;

/// A file ends with the length of its footer and four magic bytes.
const TAIL_BYTES: u64 = 8;

pub fn footer_length(blob: &Blob) -> Result<u64> {
    let tail = blob.bytes(blob.size.saturating_sub(TAIL_BYTES)..blob.size)?;
    let length = match tail[..] {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
        [.., b'P', b'A', b'R', b'E'] => return Err(encrypted()),
        _ => return Err(Error::damaged("it does not end as a Parquet file does")),
    };
    Ok(length.min(blob.size))
}

pub fn footer(blob: &Blob, statistics: ParquetStatisticsPolicy) -> Result<ArrowReaderMetadata> {
    let length = footer_length(blob)?;
    let end = blob.size - TAIL_BYTES;
    let bytes = checked_footer(blob.bytes(end.saturating_sub(length)..end)?)?;
    let options = ParquetMetaDataOptions::new().with_column_stats_policy(statistics);
    let options = options.with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let metadata = outside_decoder(|| ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options)))?;
    if metadata.row_groups().iter().any(|group| group.num_rows() < 0) {
        return Err(Error::damaged("a row group has a negative length"));
    }
    let metadata = Arc::new(without_false_dictionaries(with_all_rows(metadata))?);
    let footer = outside_decoder(|| ArrowReaderMetadata::try_new(metadata, ArrowReaderOptions::new()))?;
    Ok(with_true_types(footer))
}

/// The rows of all row groups, none of which has a negative length.
pub fn total_rows(metadata: &ParquetMetaData) -> u64 {
    let mut rows = 0u64;
    for group in metadata.row_groups() {
        rows = rows.saturating_add(group.num_rows() as u64);
    }
    rows
}

/// Some writers leave the file's own count of rows at 0, and the Arrow reader reads no more than that.
fn with_all_rows(metadata: ParquetMetaData) -> ParquetMetaData {
    let file = metadata.file_metadata();
    let rows = i64::try_from(total_rows(&metadata)).unwrap_or(i64::MAX);
    if file.num_rows() >= rows {
        return metadata;
    }
    let writer = file.created_by().map(str::to_owned);
    let pairs = file.key_value_metadata().cloned();
    let file =
        FileMetaData::new(file.version(), rows, writer, pairs, file.schema_descr_ptr(), file.column_orders().cloned());
    ParquetMetaData::new(file, metadata.into_builder().take_row_groups())
}

/// Some writers give 0 as the offset of a dictionary page that is not there, or that starts at the data's offset.
fn without_false_dictionaries(metadata: ParquetMetaData) -> Result<ParquetMetaData> {
    let is_false = |column: &ColumnChunkMetaData| column.dictionary_page_offset() == Some(0);
    if !metadata.row_groups().iter().flat_map(|group| group.columns()).any(is_false) {
        return Ok(metadata);
    }
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    for column in groups.iter_mut().flat_map(|group| group.columns_mut()).filter(|column| is_false(column)) {
        *column = column.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    Ok(builder.set_row_groups(groups).build())
}

/// The Arrow reader takes an ENUM for bytes, and reads INT96 as nanoseconds, which wrap around outside 1677 to 2262. It
/// also misses the zones of some timestamps.
fn with_true_types(footer: ArrowReaderMetadata) -> ArrowReaderMetadata {
    let stored = footer.parquet_schema().root_schema_ptr();
    let metadata = footer.metadata().clone();
    let hints = LazyCell::new(|| Hints::of(metadata.file_metadata()));
    with_types(footer, |j, kind| {
        let stored = stored.get_fields().get(j).filter(|stored| stored.is_primitive())?;
        match kind {
            DataType::Timestamp(unit, zone) => {
                let is_int96 = stored.get_physical_type() == Type::INT96;
                let unit = if is_int96 && *unit == TimeUnit::Nanosecond { TimeUnit::Microsecond } else { *unit };
                let true_kind = DataType::Timestamp(unit, hints.zone_of(stored.name(), zone, is_int96));
                (true_kind != *kind).then_some(true_kind)
            }
            DataType::Binary if stored.get_basic_info().converted_type() == ConvertedType::ENUM => Some(DataType::Utf8),
            _ => None,
        }
    })
}

/// The same footer, with each column for which `wanted` gives a type read as that, if the Arrow reader can.
pub fn with_types(
    footer: ArrowReaderMetadata,
    wanted: impl Fn(usize, &DataType) -> Option<DataType>,
) -> ArrowReaderMetadata {
    let retyped = |(j, field): (usize, &FieldRef)| Some((j, wanted(j, field.data_type())?));
    let changes = Vec::from_iter(footer.schema().fields().iter().enumerate().filter_map(retyped));
    if changes.is_empty() {
        return footer;
    }
    let mut fields = footer.schema().fields().to_vec();
    for (j, kind) in changes {
        fields[j] = Arc::new((*fields[j]).clone().with_data_type(kind));
    }
    let schema = Schema::new_with_metadata(fields, footer.schema().metadata().clone());
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    outside_decoder(|| ArrowReaderMetadata::try_new(footer.metadata().clone(), options)).unwrap_or(footer)
}
