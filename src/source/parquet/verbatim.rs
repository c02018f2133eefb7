//! Pages whose contents lie in the file as they are. Snappy finds nothing to compress in measured
//! floats, and stores them as literals of 64 KiB, so any part of such a page can be read directly.

use std::ops::Range;

use parquet::basic::CompressionCodec;

use super::pages::Page;
use crate::error::Result;
use crate::source::blob::Blob;

const LITERAL: usize = 1 << 16;
/// Smaller pages are quicker read whole.
const LEAST: usize = 2 * LITERAL;

#[derive(Clone, Copy)]
pub struct Verbatim {
    /// Where the first literal's tag is, or the contents if there are no tags.
    start: u64,
    size: usize,
    is_tagged: bool,
}

/// The tag that Snappy puts before a literal of this length.
fn tag(length: usize) -> Vec<u8> {
    match length - 1 {
        last @ ..60 => vec![(last as u8) << 2],
        last @ ..256 => vec![60 << 2, last as u8],
        last => vec![61 << 2, last as u8, (last >> 8) as u8],
    }
}

impl Verbatim {
    /// The page's layout, if it is such a page. One with a checksum must be read whole.
    pub fn of(blob: &Blob, page: &Page, codec: CompressionCodec) -> Result<Option<Self>> {
        if page.size < LEAST || page.checksum.is_some() || page.level_bytes != [0, 0] || page.is_raw {
            return Ok(None);
        }
        if codec != CompressionCodec::SNAPPY {
            let is_plain = codec == CompressionCodec::UNCOMPRESSED && page.stored == page.size;
            return Ok(is_plain.then_some(Self { start: page.offset, size: page.size, is_tagged: false }));
        }
        let parts = std::iter::successors(Some(page.size), |rest| Some(rest >> 7).filter(|&rest| rest > 0));
        let length = Vec::from_iter(parts.map(|rest| rest as u8 & 0x7f | u8::from(rest > 0x7f) << 7));
        let this = Self { start: page.offset + length.len() as u64, size: page.size, is_tagged: true };
        if this.place(page.size - 1) + 1 != page.offset + page.stored as u64 {
            return Ok(None);
        }
        for first in (0..page.size).step_by(LITERAL) {
            let expected = [if first == 0 { &length[..] } else { &[] }, &tag(LITERAL.min(page.size - first))].concat();
            if blob.bytes(this.place(first) - expected.len() as u64..this.place(first))? != expected {
                return Ok(None);
            }
        }
        Ok(Some(this))
    }

    /// Where a byte of the contents is in the file.
    fn place(self, at: usize) -> u64 {
        let before = at / LITERAL;
        let tags = if self.is_tagged { 3 * before + tag(LITERAL.min(self.size - before * LITERAL)).len() } else { 0 };
        self.start + (at + tags) as u64
    }

    /// Reads the contents from `at` on.
    pub fn read(self, blob: &Blob, mut at: usize, mut to: &mut [u8]) -> Result<()> {
        while !to.is_empty() {
            let now;
            (now, to) = to.split_at_mut(to.len().min(LITERAL - at % LITERAL));
            blob.read_exact(self.place(at), now)?;
            at += now.len();
        }
        Ok(())
    }
}

/// A moving part of a large verbatim dictionary. Writers number values as they first appear, so a
/// column of distinct values reads its dictionary in order, and need never hold it all.
pub struct Slider {
    pub page: Verbatim,
    /// The bytes that are in the buffer.
    pub held: Range<usize>,
    /// The entries from before those that may yet be read one by one, before reading it all is cheaper.
    pub patience: usize,
}

impl Slider {
    pub const BYTES: usize = 32 << 10;

    pub fn new(page: Verbatim) -> Self {
        Self { page, held: 0..0, patience: page.size >> 10 }
    }
}
