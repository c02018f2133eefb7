//! The pages of a column chunk, from their Thrift headers. Knowing them before any is read gives
//! the memory that a reader needs, and refuses absurd sizes before they are allocated.

use std::io::{BufRead, BufReader};
use std::ops::Range;

use parquet::basic::{CompressionCodec, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use super::thrift::{FALSE, STRUCT, Thrift};
use crate::runtime::error::{Error, Result};
use crate::source::blob::Blob;

/// The most that a page may hold, decompressed.
const MAX_PAGE: usize = 1 << 30;
/// The bytes that are read at once for a page header.
const HEADER_BUFFER: usize = 192;
/// The allowance for a reader's own state, its copy of the levels, and the padding of its buffers.
const LEAST_ALLOWANCE: usize = 512;
const MOST_ALLOWANCE: usize = 16 << 10;

// The values of `PageType`, and the ids of fields, as `parquet.thrift` numbers them.
const DATA_PAGE: i64 = 0;
const DICTIONARY_PAGE: i64 = 2;
const DATA_PAGE_V2: i64 = 3;
// `PageHeader`.
const PAGE_TYPE: i64 = 1;
const UNCOMPRESSED_SIZE: i64 = 2;
const COMPRESSED_SIZE: i64 = 3;
const CHECKSUM: i64 = 4;
const V1_HEADER: i64 = 5;
const DICTIONARY_HEADER: i64 = 7;
const V2_HEADER: i64 = 8;
// `DataPageHeader` and `DictionaryPageHeader`.
const NUM_VALUES: i64 = 1;
const ENCODING: i64 = 2;
const DEFINITION_ENCODING: i64 = 3;
const REPETITION_ENCODING: i64 = 4;
// `DataPageHeaderV2`, which also has `NUM_VALUES`.
const V2_ENCODING: i64 = 4;
const DEFINITION_BYTES: i64 = 5;
const REPETITION_BYTES: i64 = 6;
const IS_COMPRESSED: i64 = 7;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PageKind {
    Other,
    Dictionary,
    /// Levels and values, compressed together.
    V1,
    /// Levels, then values that may be compressed.
    V2,
}

#[derive(Debug, Clone, Copy)]
pub struct Page {
    pub kind: PageKind,
    /// Where its contents start in the file, after its header.
    pub offset: u64,
    /// The bytes of its contents in the file, and once they are decompressed.
    pub stored: usize,
    pub size: usize,
    pub checksum: Option<u32>,
    pub values: usize,
    pub encoding: i64,
    pub level_encoding: i64,
    pub repetition_encoding: i64,
    /// In a V2 page, the bytes of repetition and of definition levels.
    pub repetition_bytes: usize,
    pub definition_bytes: usize,
    pub codec: CompressionCodec,
}

impl Page {
    pub fn new(codec: CompressionCodec) -> Self {
        Self {
            kind: PageKind::Other,
            offset: 0,
            stored: 0,
            size: 0,
            checksum: None,
            values: 0,
            encoding: 0,
            level_encoding: 0,
            repetition_encoding: 0,
            repetition_bytes: 0,
            definition_bytes: 0,
            codec,
        }
    }

    /// The bytes of levels at the start of a V2 page, which are never compressed.
    pub fn level_bytes(&self) -> usize {
        self.repetition_bytes + self.definition_bytes
    }

    /// Reads a `PageHeader`.
    fn read(thrift: &mut Thrift<impl BufRead>, codec: CompressionCodec) -> Result<Self> {
        let mut page = Self::new(codec);
        thrift.fields(|thrift, id, kind| {
            match id {
                PAGE_TYPE => {
                    page.kind = match thrift.integer()? {
                        DATA_PAGE => PageKind::V1,
                        DICTIONARY_PAGE => PageKind::Dictionary,
                        DATA_PAGE_V2 => PageKind::V2,
                        _ => PageKind::Other,
                    }
                }
                UNCOMPRESSED_SIZE => page.size = thrift.count()?,
                COMPRESSED_SIZE => page.stored = thrift.count()?,
                CHECKSUM => page.checksum = Some(thrift.integer()? as u32),
                V1_HEADER | DICTIONARY_HEADER | V2_HEADER if kind == STRUCT => page.read_inner_header(thrift, id)?,
                _ => thrift.skip(kind, 0)?,
            }
            Ok(())
        })?;
        Ok(page)
    }

    /// Reads the struct in the field `header` of a `PageHeader`, which differs with the kind of page.
    fn read_inner_header(&mut self, thrift: &mut Thrift<impl BufRead>, header: i64) -> Result<()> {
        thrift.fields(|thrift, id, kind| {
            match (header, id) {
                (_, NUM_VALUES) => self.values = thrift.count()?,
                (V1_HEADER | DICTIONARY_HEADER, ENCODING) => self.encoding = thrift.integer()?,
                (V1_HEADER, DEFINITION_ENCODING) => self.level_encoding = thrift.integer()?,
                (V1_HEADER, REPETITION_ENCODING) => self.repetition_encoding = thrift.integer()?,
                (V2_HEADER, V2_ENCODING) => self.encoding = thrift.integer()?,
                (V2_HEADER, DEFINITION_BYTES) => self.definition_bytes = thrift.count()?,
                (V2_HEADER, REPETITION_BYTES) => self.repetition_bytes = thrift.count()?,
                (V2_HEADER, IS_COMPRESSED) if kind == FALSE => self.codec = CompressionCodec::UNCOMPRESSED,
                _ => thrift.skip(kind, 1)?,
            }
            Ok(())
        })
    }

    fn check_sizes(&self) -> Result<()> {
        if self.size > MAX_PAGE {
            return Err(Error::input(
                "a page is damaged, or past the limit of 1G; rewrite the file with smaller pages",
            ));
        }
        // A dictionary's values are allocated before they are read, and each takes a bit or more.
        if self.kind == PageKind::Dictionary && self.values > 8 * self.size + 1 {
            return Err(Error::damaged("a dictionary declares more values than it holds"));
        }
        Ok(())
    }
}

/// A column chunk: the pages of one leaf column in one row group.
pub struct Chunk {
    pub pages: Vec<Page>,
    pub extent: Range<u64>,
    pub physical: Type,
    /// The highest repetition and definition levels.
    pub max_repetition: i16,
    pub max_definition: i16,
    /// The values in each row, nulls and empty lists counted, if the rows could all have as many.
    pub width: Option<usize>,
}

/// Where a column chunk is in its file.
pub fn extent(column: &ColumnChunkMetaData, file_size: u64) -> Result<Range<u64>> {
    let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset()) as u64;
    let end = start.checked_add(column.compressed_size() as u64).filter(|&end| end <= file_size);
    Ok(start..end.ok_or_else(|| Error::damaged("a column lies past the file's end"))?)
}

impl Chunk {
    /// Reads the header of each page of a column chunk, in a row group of `rows` rows.
    pub fn walk(blob: &Blob, column: &ColumnChunkMetaData, rows: u64) -> Result<Self> {
        let extent = extent(column, blob.size)?;
        let mut pages = Vec::new();
        let mut at = extent.start;
        let mut values = 0;
        while at < extent.end {
            let mut thrift = Thrift::new(BufReader::with_capacity(HEADER_BUFFER, blob.reader(at)), extent.end - at);
            let page = Page::read(&mut thrift, column.compression_codec())?;
            page.check_sizes()?;
            pages.push(Page { offset: at + thrift.read, ..page });
            at += thrift.read + page.stored as u64;
            if matches!(page.kind, PageKind::V1 | PageKind::V2) {
                values += page.values as u64;
            }
        }
        let max_repetition = column.column_descr().max_rep_level();
        let max_definition = column.column_descr().max_def_level();
        if at > extent.end || values < rows || (max_repetition == 0 && values != rows) {
            return Err(Error::damaged("a column's pages do not add up to its row group"));
        }
        let width = values.checked_div(rows).filter(|width| width * rows == values).map(|width| width as usize);
        Ok(Self { pages, extent, physical: column.column_type(), max_repetition, max_definition, width })
    }

    /// Whether its values may be null.
    pub fn is_optional(&self) -> bool {
        self.max_definition > 0
    }

    /// What a reader holds: the dictionary and one page. Arrow's also copies each as it decodes it.
    pub fn memory(&self, is_fast: bool) -> usize {
        let mut dictionary = 0;
        let mut largest_page = 0;
        for page in &self.pages {
            if page.kind == PageKind::Dictionary {
                dictionary = page.size.max(dictionary);
            } else {
                largest_page = page.size.max(largest_page);
            }
        }
        let copies = if is_fast { 1 } else { 2 };
        let bytes = dictionary + largest_page;
        copies * (bytes + (bytes / 8).clamp(LEAST_ALLOWANCE, MOST_ALLOWANCE))
    }
}
