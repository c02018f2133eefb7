//! The decompressed contents of a page. A verbatim page is used where it lies if that is in memory.
//! Otherwise it is seen through a small moving window, so that what is read is still in cache when it is decoded.

use std::ops::Range;

use parquet::basic::CompressionCodec;

use super::buffer::sized;
use super::pages::Page;
use super::verbatim::Verbatim;
use crate::kernel::PADDING;
use crate::runtime::error::{Error, Result};
use crate::source::blob::Blob;

/// The fewest bytes by which a window on a page in a file moves on.
const MIN_WINDOW_BYTES: usize = 4096;
/// A window takes in this many more bytes than it is expected to need.
const WINDOW_MARGIN: usize = 64;

pub fn overrun() -> Error {
    Error::damaged("a page holds fewer values than it declares")
}

/// Reads the pages of one unit.
pub struct Loader<'a> {
    blob: &'a Blob,
    /// A page as it is stored.
    stored: Vec<u8>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
    /// The values that a window takes in at once.
    reach: usize,
}

impl<'a> Loader<'a> {
    pub fn new(blob: &'a Blob, stored: Vec<u8>, reach: usize) -> Self {
        Self { blob, stored, zstd: None, reach }
    }

    pub fn into_buffer(self) -> Vec<u8> {
        self.stored
    }

    /// Reads, checks and decompresses a page.
    fn load(&mut self, page: &Page, buffer: &mut Vec<u8>) -> Result<()> {
        let levels = page.level_bytes();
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

/// A verbatim page, of which any part can be read.
struct Window<'a> {
    page: &'a Page,
    verbatim: Verbatim,
}

#[derive(Default)]
pub struct Contents<'a> {
    buffer: Vec<u8>,
    /// The bytes of the page that are at hand: in place, or else in the buffer from `offset` on.
    held: Range<usize>,
    in_place: Option<&'a [u8]>,
    offset: usize,
    /// If the page is used in place, about where in memory it starts.
    address: Option<usize>,
    /// Set while only a part is held.
    window: Option<Window<'a>>,
}

impl<'a> Contents<'a> {
    pub fn new(buffer: Vec<u8>) -> Self {
        Self { buffer, ..Self::default() }
    }

    pub fn into_buffer(self) -> Vec<u8> {
        self.buffer
    }

    pub fn open(&mut self, loader: &mut Loader, page: &'a Page) -> Result<()> {
        self.hold(0..0);
        self.window = Verbatim::of(page).map(|verbatim| Window { page, verbatim });
        if self.window.is_none() { self.load(loader, page) } else { Ok(()) }
    }

    /// Takes `bytes` as its contents.
    pub fn set(&mut self, bytes: &[u8]) {
        sized(&mut self.buffer, bytes.len()).copy_from_slice(bytes);
        self.hold(0..bytes.len());
    }

    /// Notes that the buffer starts with `held`.
    fn hold(&mut self, held: Range<usize>) {
        *self = Self { held, ..Self::new(std::mem::take(&mut self.buffer)) };
    }

    fn load(&mut self, loader: &mut Loader, page: &Page) -> Result<()> {
        self.hold(0..page.size);
        loader.load(page, &mut self.buffer)
    }

    /// Gives up the window, and holds the whole page.
    pub fn hold_all(&mut self, loader: &mut Loader) -> Result<()> {
        match self.window.take() {
            Some(window) => self.load(loader, window.page),
            None => Ok(()),
        }
    }

    pub fn held(&self) -> Range<usize> {
        self.held.clone()
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        self.in_place.unwrap_or_else(|| &self.buffer[self.offset..])
    }

    /// The bytes in `range`, which is not empty, and [`PADDING`] more that mean nothing.
    #[inline]
    pub fn padded(&mut self, loader: &mut Loader<'a>, range: Range<usize>) -> Result<&[u8]> {
        if range.start < self.held.start || range.end > self.held.end {
            self.slide(loader, range.clone())?;
        }
        Ok(&self.bytes()[range.start - self.held.start..][..range.len() + PADDING])
    }

    #[inline]
    pub fn get(&mut self, loader: &mut Loader<'a>, range: Range<usize>) -> Result<&[u8]> {
        if range.is_empty() { Ok(&[]) } else { Ok(&self.padded(loader, range.clone())?[..range.len()]) }
    }

    /// Moves the window so that it holds `range`.
    fn slide(&mut self, loader: &mut Loader<'a>, range: Range<usize>) -> Result<()> {
        let Window { page, verbatim } = self.window.as_mut().ok_or_else(overrun)?;
        if range.end > page.size {
            return Err(overrun());
        }
        if let Some((held, bytes)) = verbatim.in_place(loader.blob, range.clone())? {
            self.address = Some(bytes.as_ptr().addr().wrapping_sub(held.start));
            self.held = held;
            self.in_place = Some(bytes);
            return Ok(());
        }
        // Of a page in memory, only a range that spans a tag is copied. A map may end inside a page.
        if loader.blob.held(page.offset + page.stored as u64).is_empty() {
            self.address = None;
        }
        let reach = match self.address {
            Some(_) => 0,
            None => (page.size * loader.reach / page.values.max(1)).max(MIN_WINDOW_BYTES),
        };
        let end = range.end.max(range.start + reach + WINDOW_MARGIN);
        self.held = range.start..end.min(page.size);
        self.in_place = None;
        match verbatim.read(loader.blob, self.held.clone(), &mut self.buffer)? {
            Some(offset) => self.offset = offset,
            None => self.hold_all(loader)?,
        }
        Ok(())
    }

    /// Reads a few bytes from before the window, and leaves that where it is.
    #[cold]
    pub fn behind<const N: usize>(&mut self, loader: &mut Loader, at: usize) -> Result<[u8; N]> {
        let Window { verbatim, .. } = self.window.as_mut().ok_or_else(overrun)?;
        let offset = verbatim.read(loader.blob, at..at + N, &mut loader.stored)?.ok_or_else(overrun)?;
        loader.stored[offset..].first_chunk().copied().ok_or_else(overrun)
    }

    pub fn is_in_place(&self) -> bool {
        self.address.is_some()
    }

    /// Where in memory `length` bytes from `start` on are, as far as that is known. In place, the next page follows.
    #[inline]
    pub fn addresses(&self, start: usize, length: usize) -> Range<usize> {
        if let Some(address) = self.address {
            return address.wrapping_add(start)..address.wrapping_add(start + length);
        }
        let rest = self.bytes()[..self.held.len()].get(start.wrapping_sub(self.held.start)..).unwrap_or_default();
        crate::kernel::addresses(&rest[..length.min(rest.len())])
    }
}
