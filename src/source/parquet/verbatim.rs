//! Pages whose contents lie in the file as they are. Snappy finds nothing to compress in measured
//! floats, and stores them as literals of 64 KiB, so any part of such a page can be read directly.

use std::ops::Range;

use parquet::basic::CompressionCodec;

use super::buffer::sized;
use super::pages::Page;
use crate::kernel::PADDING;
use crate::runtime::error::Result;
use crate::source::blob::Blob;

/// The length of each literal but a page's last.
const LITERAL: usize = 1 << 16;
/// A Snappy literal starts with its length less one, shifted left by two bits. These two values say instead that
/// this number follows, in one byte or in two.
const ONE_BYTE_LENGTH: usize = 60;
const TWO_BYTE_LENGTH: usize = 61;
/// The bytes of the tag of a literal of full length.
const FULL_TAG_BYTES: usize = 3;
/// The first tag is the longest: five bytes for the page's length, and three for the literal's.
const MAX_TAG_BYTES: usize = 8;

/// A page that has just the size of such a one. Its tags are checked as reading reaches them.
pub struct Verbatim {
    start: u64,
    size: usize,
    is_tagged: bool,
    /// The literals whose tags are known to be right.
    checked: usize,
}

/// The bytes that come before a literal.
#[derive(Default)]
struct Tag {
    bytes: [u8; MAX_TAG_BYTES],
    length: usize,
}

impl Tag {
    /// Appends the lowest eight bits of `byte`.
    fn push(&mut self, byte: usize) {
        self.bytes[self.length] = byte as u8;
        self.length += 1;
    }

    fn push_varint(&mut self, mut value: usize) {
        while value > 0x7f {
            self.push(value | 0x80);
            value >>= 7;
        }
        self.push(value);
    }
}

impl Verbatim {
    /// A page with a checksum must be read whole.
    pub fn of(page: &Page) -> Option<Self> {
        let is_tagged = match page.codec {
            _ if page.size == 0 || page.checksum.is_some() => return None,
            CompressionCodec::UNCOMPRESSED => false,
            CompressionCodec::SNAPPY if page.level_bytes() == 0 => true,
            _ => return None,
        };
        let this = Self { start: page.offset, size: page.size, is_tagged, checked: 0 };
        let end_if_verbatim = this.place(page.size - 1) + 1;
        (end_if_verbatim == page.offset + page.stored as u64).then_some(this)
    }

    /// What comes before a literal: its length, and before the first the page's length too.
    fn tag(&self, literal: usize) -> Tag {
        let mut tag = Tag::default();
        if !self.is_tagged {
            return tag;
        }
        if literal == 0 {
            tag.push_varint(self.size);
        }
        let last = LITERAL.min(self.size - literal * LITERAL) - 1;
        if last < ONE_BYTE_LENGTH {
            tag.push(last << 2);
        } else if last <= u8::MAX.into() {
            tag.push(ONE_BYTE_LENGTH << 2);
            tag.push(last);
        } else {
            tag.push(TWO_BYTE_LENGTH << 2);
            tag.push(last);
            tag.push(last >> 8);
        }
        tag
    }

    /// Where a byte of the contents is in the file.
    fn place(&self, at: usize) -> u64 {
        let literal = at / LITERAL;
        let mut tag_bytes = self.tag(0).length;
        if self.is_tagged && literal > 0 {
            tag_bytes += FULL_TAG_BYTES * (literal - 1) + self.tag(literal).length;
        }
        self.start + (tag_bytes + at) as u64
    }

    /// Whether the tags of the literals before `end` are right.
    fn check(&mut self, blob: &Blob, end: usize) -> Result<bool> {
        while self.is_tagged && self.checked < end {
            let tag = self.tag(self.checked);
            let mut found = [0; MAX_TAG_BYTES];
            blob.read_exact(self.place(self.checked * LITERAL) - tag.length as u64, &mut found[..tag.length])?;
            if found != tag.bytes {
                return Ok(false);
            }
            self.checked += 1;
        }
        Ok(true)
    }

    /// The widest range of the contents around `range` that lies unbroken in memory, and the bytes from its start on.
    pub fn in_place<'a>(&mut self, blob: &'a Blob, range: Range<usize>) -> Result<Option<(Range<usize>, &'a [u8])>> {
        let literal = range.start / LITERAL;
        let around =
            if self.is_tagged { literal * LITERAL..self.size.min((literal + 1) * LITERAL) } else { 0..self.size };
        let bytes = blob.held(self.place(around.start));
        let is_whole = range.end <= around.end && around.len() + PADDING <= bytes.len();
        Ok((is_whole && self.check(blob, literal + 1)?).then_some((around, bytes)))
    }

    /// Reads a range of the contents, which is not empty, and returns where in `buffer` it starts.
    /// There is no answer if the page turns out to be compressed after all.
    pub fn read(&mut self, blob: &Blob, range: Range<usize>, buffer: &mut Vec<u8>) -> Result<Option<usize>> {
        // The literals that start inside the range.
        let within = range.start.div_ceil(LITERAL)..range.end.div_ceil(LITERAL);
        if !self.check(blob, within.start)? {
            return Ok(None);
        }
        let first = if range.start.is_multiple_of(LITERAL) { self.tag(within.start).length } else { 0 };
        let start = self.place(range.start) - first as u64;
        let stored = sized(buffer, (self.place(range.end - 1) + 1 - start) as usize);
        blob.read_exact(start, stored)?;
        for literal in within.clone() {
            let tag = self.tag(literal);
            let at = literal * LITERAL;
            let from = (self.place(at) - start) as usize;
            if stored[from - tag.length..from] != tag.bytes[..tag.length] {
                return Ok(None);
            }
            // Each literal moves down over the tags before it, so that the contents are unbroken.
            let to = first + at - range.start;
            if from != to {
                stored.copy_within(from..from + LITERAL.min(range.end - at), to);
            }
        }
        self.checked = self.checked.max(within.end);
        Ok(Some(first))
    }
}
