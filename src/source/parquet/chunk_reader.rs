//! Lets the Arrow reader read a blob.

use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};

use crate::source::blob::{Blob, Cursor};

/// The Arrow reader reads only page headers in order, and those are short.
const HEADER_BUFFER: usize = 512;

impl Length for Blob {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Blob {
    type T = std::io::BufReader<Cursor>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(std::io::BufReader::with_capacity(HEADER_BUFFER, self.reader(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.bytes(start..start.saturating_add(length as u64)).map_err(std::io::Error::from)?.into())
    }
}
