//! A Parquet file's footer, read without trusting it.

use std::sync::Arc;

use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};

use super::pages;
use crate::error::{Error, Result};
use crate::source::blob::Blob;

pub fn footer(blob: &Blob, statistics: ParquetStatisticsPolicy) -> Result<ArrowReaderMetadata> {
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
