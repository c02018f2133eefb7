//! Pages whose contents lie in the file as they are. Snappy finds nothing to compress in measured
//! floats, and stores them as literals of 64 KiB, so any part of such a page can be read directly.

use std::ops::Range;

use parquet::basic::CompressionCodec;

use super::contents::sized;
use super::pages::Page;
use crate::kernel::PADDING;
use crate::runtime::error::Result;
use crate::source::blob::Blob;

const LITERAL: usize = 1 << 16;

/// A page that has just the size of such a one. Its tags are checked as reading reaches them.
pub struct Verbatim {
    start: u64,
    size: usize,
    is_tagged: bool,
    /// The literals whose tags are known to be right.
    checked: usize,
}

/// A few bytes, and their number.
type Tag = ([u8; 8], usize);

impl Verbatim {
    /// A page with a checksum must be read whole.
    pub fn of(page: &Page) -> Option<Self> {
        let is_tagged = match page.codec {
            _ if page.size == 0 || page.checksum.is_some() => return None,
            CompressionCodec::UNCOMPRESSED => false,
            CompressionCodec::SNAPPY if page.level_bytes == [0, 0] => true,
            _ => return None,
        };
        let this = Self { start: page.offset, size: page.size, is_tagged, checked: 0 };
        (this.place(page.size - 1) + 1 == page.offset + page.stored as u64).then_some(this)
    }

    /// What comes before a literal: its length, and before the first the page's length too.
    fn tag(&self, literal: usize) -> Tag {
        let (mut bytes, mut length) = ([0; 8], 0);
        let mut push = |byte: usize| (bytes[length], length) = (byte as u8, length + 1);
        if self.is_tagged {
            let parts = std::iter::successors(Some(self.size), |rest| Some(rest >> 7).filter(|&rest| rest > 0));
            parts.take_while(|_| literal == 0).for_each(|rest| push(rest & 0x7f | usize::from(rest > 0x7f) << 7));
            match LITERAL.min(self.size - literal * LITERAL) - 1 {
                last @ ..60 => push(last << 2),
                last @ ..256 => [60 << 2, last].into_iter().for_each(push),
                last => [61 << 2, last, last >> 8].into_iter().for_each(push),
            }
        }
        (bytes, length)
    }

    /// Where a byte of the contents is in the file.
    fn place(&self, at: usize) -> u64 {
        let later = match at / LITERAL {
            literal @ 1.. if self.is_tagged => 3 * (literal - 1) + self.tag(literal).1,
            _ => 0,
        };
        self.start + (self.tag(0).1 + later + at) as u64
    }

    /// Whether the tags of the literals before `end` are right.
    fn check(&mut self, blob: &Blob, end: usize) -> Result<bool> {
        while self.is_tagged && self.checked < end {
            let ((tag, length), mut found) = (self.tag(self.checked), [0; 8]);
            blob.read_exact(self.place(self.checked * LITERAL) - length as u64, &mut found[..length])?;
            if found != tag {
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
        let within = range.start.div_ceil(LITERAL)..range.end.div_ceil(LITERAL);
        if !self.check(blob, within.start)? {
            return Ok(None);
        }
        let first = if range.start.is_multiple_of(LITERAL) { self.tag(within.start).1 } else { 0 };
        let start = self.place(range.start) - first as u64;
        let stored = sized(buffer, (self.place(range.end - 1) + 1 - start) as usize);
        blob.read_exact(start, stored)?;
        for literal in within.clone() {
            let ((tag, length), at) = (self.tag(literal), literal * LITERAL);
            let (from, to) = ((self.place(at) - start) as usize, first + at - range.start);
            if stored[from - length..from] != tag[..length] {
                return Ok(None);
            } else if from != to {
                stored.copy_within(from..from + LITERAL.min(range.end - at), to);
            }
        }
        self.checked = self.checked.max(within.end);
        Ok(Some(first))
    }
}
