//! Parquet's hybrid of run lengths and bit packing, which holds levels and dictionary indices.

use std::ops::Range;

use super::contents::{Contents, Loader, overrun};
use crate::kernel::unpack;
use crate::runtime::error::{Error, Result};

/// The most bits of a value.
const MAX_WIDTH: u8 = 32;
/// The head of a run is a varint of up to five bytes, and a repeated value takes up to four.
const MAX_HEAD_BYTES: usize = 5;
const MAX_VALUE_BYTES: usize = 4;
/// Packed values come in groups of this many.
const GROUP: usize = 8;

/// A place in a sequence of runs. The contents that hold them are passed to each call.
#[derive(Debug, Clone, Default)]
pub struct Hybrid {
    /// The runs not yet begun.
    rest: Range<usize>,
    width: usize,
    /// The values left in this run.
    left: usize,
    /// The repeated value, or `None` in a packed run.
    repeated: Option<u32>,
    /// In a packed run, the bit at which the next value starts.
    bit: usize,
}

impl Hybrid {
    pub fn new(range: Range<usize>, width: u8) -> Result<Self> {
        if width > MAX_WIDTH {
            return Err(Error::damaged("a page declares indices of more than 32 bits"));
        }
        Ok(Self { rest: range, width: width.into(), ..Self::default() })
    }

    /// Moves to the next run that has values, unless some are left in this one.
    fn begin_run<'a>(&mut self, contents: &mut Contents<'a>, loader: &mut Loader<'a>) -> Result<()> {
        while self.left == 0 {
            let end = self.rest.end.min(self.rest.start + MAX_HEAD_BYTES + MAX_VALUE_BYTES);
            let mut bytes = contents.get(loader, self.rest.start..end)?.iter();
            let mut next_byte = || {
                let byte = *bytes.next().ok_or_else(overrun)?;
                self.rest.start += 1;
                Ok::<_, Error>(usize::from(byte))
            };
            let mut head = 0;
            for k in 0..MAX_HEAD_BYTES {
                let byte = next_byte()?;
                head |= (byte & 0x7f) << (7 * k);
                if byte < 0x80 {
                    break;
                }
            }
            // The head counts the groups of a packed run, or the values of a repeated one.
            let is_packed = head & 1 == 1;
            let count = head >> 1;
            if is_packed && self.width > 0 {
                self.begin_packed_run(count);
            } else {
                let mut value = 0;
                for k in 0..self.width.div_ceil(8) {
                    value |= next_byte()? << (8 * k);
                }
                self.left = if is_packed { GROUP * count } else { count };
                self.repeated = Some(value as u32);
            }
        }
        Ok(())
    }

    #[inline]
    fn begin_packed_run(&mut self, groups: usize) {
        let declared_bytes = groups * self.width;
        // Some writers cut the last group short.
        let bytes = declared_bytes.min(self.rest.len());
        self.left = if bytes == declared_bytes { GROUP * groups } else { 8 * bytes / self.width };
        self.repeated = None;
        self.bit = self.rest.start * 8;
        self.rest.start += bytes;
    }

    /// The byte at which the next values start.
    pub fn next_byte(&self) -> usize {
        if self.repeated.is_some() { self.rest.start } else { self.bit / 8 }
    }

    /// The bytes that `count` packed values take.
    pub fn packed_bytes(&self, count: usize) -> usize {
        count * self.width / 8
    }

    /// Passes `count` levels if they are all `level` and in one run.
    pub fn skip_run<'a>(
        &mut self,
        contents: &mut Contents<'a>,
        loader: &mut Loader<'a>,
        level: u32,
        count: usize,
    ) -> Result<bool> {
        self.begin_run(contents, loader)?;
        let is_run = self.repeated == Some(level) && self.left >= count;
        if is_run {
            self.left -= count;
        }
        Ok(is_run)
    }

    pub fn read<'a>(&mut self, contents: &mut Contents<'a>, loader: &mut Loader<'a>, mut to: &mut [u32]) -> Result<()> {
        while !to.is_empty() {
            self.begin_run(contents, loader)?;
            let (now, later) = to.split_at_mut(self.left.min(to.len()));
            to = later;
            self.left -= now.len();
            if let Some(value) = self.repeated {
                now.fill(value);
            } else {
                let end = self.bit + now.len() * self.width;
                unpack(contents.padded(loader, self.bit / 8..end.div_ceil(8))?, self.bit % 8, self.width, now);
                self.bit = end;
            }
        }
        Ok(())
    }
}
