//! The pages of a column chunk, from their Thrift headers. Knowing them before any is read gives
//! the memory that a reader needs, and refuses absurd sizes before they are allocated.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use parquet::basic::{CompressionCodec, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use crate::runtime::error::{Error, Result};
use crate::source::blob::Blob;

/// The most that a page may hold, decompressed.
const MAX_PAGE: usize = 1 << 30;
const MAX_DEPTH: u32 = 32;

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
    pub offset: u64,
    pub stored: usize,
    pub size: usize,
    pub checksum: Option<u32>,
    pub values: usize,
    pub encoding: i64,
    pub level_encoding: i64,
    /// In a V2 page, the bytes of repetition and of definition levels.
    pub level_bytes: [usize; 2],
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
            level_bytes: [0, 0],
            codec,
        }
    }
}

pub struct Chunk {
    pub pages: Vec<Page>,
    pub extent: Range<u64>,
    pub physical: Type,
    /// The highest repetition and definition levels.
    pub levels: [i16; 2],
}

pub fn extent(column: &ColumnChunkMetaData, file_size: u64) -> Result<Range<u64>> {
    let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset()) as u64;
    let end = start.checked_add(column.compressed_size() as u64).filter(|&end| end <= file_size);
    Ok(start..end.ok_or_else(|| Error::damaged("a column lies past the file's end"))?)
}

impl Chunk {
    pub fn walk(blob: &Blob, column: &ColumnChunkMetaData, rows: u64) -> Result<Self> {
        let (extent, descriptor) = (extent(column, blob.size)?, column.column_descr());
        let (mut pages, mut at, mut values) = (Vec::new(), extent.start, 0);
        while at < extent.end {
            let mut thrift =
                Thrift { bytes: BufReader::with_capacity(192, blob.reader(at)), read: 0, size: extent.end - at };
            let page = thrift.page(column.compression_codec())?;
            if page.size > MAX_PAGE {
                return Err(Error::input(
                    "a page is damaged, or past the limit of 1G; rewrite the file with smaller pages",
                ));
            }
            // A dictionary's values are allocated before they are read, and each takes a bit or more.
            if page.kind == PageKind::Dictionary && page.values > 8 * page.size + 1 {
                return Err(Error::damaged("a dictionary declares more values than it holds"));
            }
            pages.push(Page { offset: at + thrift.read, ..page });
            at += thrift.read + page.stored as u64;
            values += if matches!(page.kind, PageKind::V1 | PageKind::V2) { page.values as u64 } else { 0 };
        }
        let levels = [descriptor.max_rep_level(), descriptor.max_def_level()];
        if at > extent.end || values < rows || (levels[0] == 0 && values != rows) {
            return Err(Error::damaged("a column's pages do not add up to its row group"));
        }
        Ok(Self { pages, extent, physical: column.column_type(), levels })
    }

    /// What a reader holds: the dictionary and one page. Arrow's also copies each as it decodes it.
    pub fn memory(&self, is_fast: bool) -> usize {
        let largest = |dictionary: bool| {
            let pages = self.pages.iter().filter(|page| (page.kind == PageKind::Dictionary) == dictionary);
            pages.map(|page| page.size).max().unwrap_or(0)
        };
        (largest(true) + largest(false) + 512) * if is_fast { 1 } else { 2 }
    }
}

/// Fails if a footer declares a list longer than itself, which its parser would allocate, or encrypted columns.
pub fn check_footer(footer: &[u8]) -> Result<()> {
    /// The field `encryption_algorithm` of `FileMetaData`.
    const ENCRYPTION: i64 = 8;
    Thrift { bytes: footer, read: 0, size: footer.len() as u64 }.fields(|thrift, id, kind| match (id, kind) {
        (ENCRYPTION, STRUCT) => Err(encrypted()),
        _ => thrift.skip(kind, 1),
    })
}

const STRUCT: u8 = 12;

/// A reader of Thrift's compact protocol, over at most `size` bytes.
struct Thrift<R> {
    bytes: R,
    read: u64,
    size: u64,
}

pub fn encrypted() -> Error {
    Error::input("the file is encrypted; decrypt it first")
}

fn invalid() -> Error {
    Error::damaged("its metadata is not valid")
}

impl<R: BufRead> Thrift<R> {
    fn byte(&mut self) -> Result<u8> {
        let byte = *self.bytes.fill_buf()?.first().ok_or_else(invalid)?;
        self.bytes.consume(1);
        self.read += 1;
        Ok(byte)
    }

    fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(invalid())
    }

    fn integer(&mut self) -> Result<i64> {
        self.varint().map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
    }

    fn count(&mut self) -> Result<usize> {
        i32::try_from(self.integer()?).ok().and_then(|count| count.try_into().ok()).ok_or_else(invalid)
    }

    /// A length, which cannot be more than the bytes there are.
    fn length(&mut self) -> Result<u64> {
        Some(self.varint()?).filter(|&length| length <= self.size).ok_or_else(invalid)
    }

    /// Calls `field` with the id and the type of each field of a struct.
    fn fields(&mut self, mut field: impl FnMut(&mut Self, i64, u8) -> Result<()>) -> Result<()> {
        let mut id = 0i64;
        loop {
            let head = self.byte()?;
            if head & 0xf == 0 {
                return Ok(());
            }
            id = if head >> 4 == 0 { self.integer()? } else { id.wrapping_add((head >> 4).into()) };
            field(self, id, head & 0xf)?;
        }
    }

    fn skip(&mut self, kind: u8, depth: u32) -> Result<()> {
        // In a collection, a boolean takes a byte.
        let item = |thrift: &mut Self, kind: u8| thrift.skip(if kind <= 2 { 3 } else { kind }, depth + 1);
        match kind {
            _ if depth > MAX_DEPTH => Err(invalid()),
            1 | 2 => Ok(()),
            3 => self.byte().map(drop),
            4..=6 => self.varint().map(drop),
            7 | 8 | 13 => {
                let length = if kind == 8 {
                    self.length()?
                } else if kind == 7 {
                    8
                } else {
                    16
                };
                self.read += length;
                let skipped = std::io::copy(&mut self.bytes.by_ref().take(length), &mut std::io::sink())?;
                if skipped == length { Ok(()) } else { Err(invalid()) }
            }
            9 | 10 => {
                let head = self.byte()?;
                let length = if head >> 4 == 15 { self.length()? } else { (head >> 4).into() };
                (0..length).try_for_each(|_| item(self, head & 0xf))
            }
            11 => {
                let length = self.length()?;
                let kinds = if length > 0 { self.byte()? } else { 0 };
                (0..length).try_for_each(|_| item(self, kinds >> 4).and_then(|()| item(self, kinds & 0xf)))
            }
            STRUCT => self.fields(|thrift, _, kind| thrift.skip(kind, depth + 1)),
            _ => Err(invalid()),
        }
    }

    /// A `PageHeader`, by the field numbers of `parquet.thrift`.
    fn page(&mut self, codec: CompressionCodec) -> Result<Page> {
        let mut page = Page::new(codec);
        self.fields(|thrift, id, kind| {
            match id {
                1 => {
                    page.kind = match thrift.integer()? {
                        0 => PageKind::V1,
                        2 => PageKind::Dictionary,
                        3 => PageKind::V2,
                        _ => PageKind::Other,
                    }
                }
                2 => page.size = thrift.count()?,
                3 => page.stored = thrift.count()?,
                4 => page.checksum = Some(thrift.integer()? as u32),
                5 | 7 | 8 if kind == STRUCT => thrift.fields(|thrift, inner, kind| {
                    match (id, inner) {
                        (_, 1) => page.values = thrift.count()?,
                        (5 | 7, 2) | (8, 4) => page.encoding = thrift.integer()?,
                        (5, 3) => page.level_encoding = thrift.integer()?,
                        (8, 5) => page.level_bytes[1] = thrift.count()?,
                        (8, 6) => page.level_bytes[0] = thrift.count()?,
                        // Thrift keeps a boolean in its type, and 2 is false.
                        (8, 7) if kind == 2 => page.codec = CompressionCodec::UNCOMPRESSED,
                        _ => thrift.skip(kind, 1)?,
                    }
                    Ok(())
                })?,
                _ => thrift.skip(kind, 0)?,
            }
            Ok(())
        })?;
        Ok(page)
    }
}
