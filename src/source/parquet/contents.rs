//! The decompressed contents of a page. A verbatim page is seen through a small moving window, so
//! that what is read from the file is still in cache when it is decoded.

use std::ops::Range;

use parquet::basic::CompressionCodec;

use super::pages::Page;
use super::verbatim::Verbatim;
use crate::error::{Error, Result};
use crate::kernel::{PADDING, prefetch_all};
use crate::source::blob::Blob;

pub fn overrun() -> Error {
    Error::damaged("a page holds fewer values than it declares")
}

/// The first `length` bytes of `buffer`, which grows to hold them and the padding.
pub fn sized(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length + PADDING {
        // Fresh zeros are not touched until they are written.
        *buffer = Vec::new();
        *buffer = vec![0; length + 4 * PADDING];
    }
    &mut buffer[..length]
}

/// Reads the pages of one unit.
pub struct Loader {
    blob: Blob,
    /// A page as it is stored.
    stored: Vec<u8>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
    /// The values that a window takes in at once.
    reach: usize,
}

impl Loader {
    pub fn new(blob: Blob, stored: Vec<u8>, reach: usize) -> Self {
        Self { blob, stored, zstd: None, reach }
    }

    pub fn into_buffer(self) -> Vec<u8> {
        self.stored
    }

    /// Reads, checks and decompresses a page.
    fn load(&mut self, page: &Page, buffer: &mut Vec<u8>) -> Result<()> {
        let levels = page.level_bytes[0] + page.level_bytes[1];
        let is_raw = page.codec == CompressionCodec::UNCOMPRESSED || levels == page.size;
        if levels > page.size.min(page.stored) || (is_raw && page.stored < page.size) {
            return Err(overrun());
        }
        let stored = sized(if is_raw { &mut *buffer } else { &mut self.stored }, page.stored);
        self.blob.read_exact(page.offset, stored)?;
        if page.checksum.is_some_and(|checksum| checksum != crc32fast::hash(stored)) {
            return Err(Error::damaged("a page fails its checksum"));
        }
        if is_raw {
            return Ok(());
        }
        let (head, to) = sized(buffer, page.size).split_at_mut(levels);
        head.copy_from_slice(&self.stored[..levels]);
        let from = &self.stored[levels..page.stored];
        let size = if page.codec == CompressionCodec::SNAPPY {
            snap::raw::Decoder::new().decompress(from, to).map_err(Error::damaged)?
        } else {
            let zstd = match &mut self.zstd {
                Some(zstd) => zstd,
                none => none.insert(zstd::bulk::Decompressor::new()?),
            };
            zstd.decompress_to_buffer(from, to).map_err(Error::damaged)?
        };
        if size == to.len() { Ok(()) } else { Err(overrun()) }
    }
}

#[derive(Default)]
pub struct Contents<'a> {
    buffer: Vec<u8>,
    /// The bytes of the page that are in the buffer, from `offset` on.
    held: Range<usize>,
    offset: usize,
    /// Set while only a part is held.
    window: Option<(&'a Page, Verbatim)>,
}

impl<'a> Contents<'a> {
    pub fn new(buffer: Vec<u8>) -> Self {
        Self { buffer, ..Self::default() }
    }

    pub fn into_buffer(self) -> Vec<u8> {
        self.buffer
    }

    pub fn open(&mut self, loader: &mut Loader, page: &'a Page) -> Result<()> {
        (self.held, self.offset, self.window) = (0..0, 0, Verbatim::of(page).map(|verbatim| (page, verbatim)));
        if self.window.is_none() { self.load(loader, page) } else { Ok(()) }
    }

    /// Takes `bytes` as its contents.
    pub fn set(&mut self, bytes: &[u8]) {
        sized(&mut self.buffer, bytes.len()).copy_from_slice(bytes);
        (self.held, self.offset, self.window) = (0..bytes.len(), 0, None);
    }

    fn load(&mut self, loader: &mut Loader, page: &Page) -> Result<()> {
        (self.held, self.offset, self.window) = (0..page.size, 0, None);
        loader.load(page, &mut self.buffer)
    }

    /// Gives up the window, and holds the whole page.
    pub fn hold_all(&mut self, loader: &mut Loader) -> Result<()> {
        self.window.take().map_or(Ok(()), |(page, _)| self.load(loader, page))
    }

    pub fn held(&self) -> Range<usize> {
        self.held.clone()
    }

    /// The bytes in `range`, which is not empty, and [`PADDING`] more that mean nothing.
    #[inline]
    pub fn padded(&mut self, loader: &mut Loader, range: Range<usize>) -> Result<&[u8]> {
        if range.start < self.held.start || range.end > self.held.end {
            self.slide(loader, range.clone())?;
        }
        Ok(&self.buffer[self.offset + range.start - self.held.start..][..range.len() + PADDING])
    }

    #[inline]
    pub fn get(&mut self, loader: &mut Loader, range: Range<usize>) -> Result<&[u8]> {
        if range.is_empty() { Ok(&[]) } else { Ok(&self.padded(loader, range.clone())?[..range.len()]) }
    }

    fn slide(&mut self, loader: &mut Loader, range: Range<usize>) -> Result<()> {
        let (page, verbatim) = self.window.as_mut().filter(|(page, _)| range.end <= page.size).ok_or_else(overrun)?;
        let reach = (page.size * loader.reach / page.values.max(1)).max(4096);
        self.held = range.start..page.size.min(range.end.max(range.start + reach + 64));
        match verbatim.read(&loader.blob, self.held.clone(), &mut self.buffer)? {
            Some(offset) => self.offset = offset,
            None => self.hold_all(loader)?,
        }
        Ok(())
    }

    /// Reads a few bytes from before the window, and leaves that where it is.
    #[cold]
    pub fn behind<const N: usize>(&mut self, loader: &mut Loader, at: usize) -> Result<[u8; N]> {
        let (_, verbatim) = self.window.as_mut().ok_or_else(overrun)?;
        let offset = verbatim.read(&loader.blob, at..at + N, &mut loader.stored)?.ok_or_else(overrun)?;
        loader.stored[offset..].first_chunk().copied().ok_or_else(overrun)
    }

    /// Starts loading `length` bytes from `start` on, as far as they are held.
    #[inline]
    pub fn prefetch(&self, start: usize, length: usize) {
        let held = &self.buffer[self.offset..][..self.held.len()];
        let rest = held.get(start.wrapping_sub(self.held.start)..).unwrap_or_default();
        prefetch_all(&rest[..length.min(rest.len())]);
    }
}
