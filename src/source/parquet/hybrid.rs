//! Parquet's hybrid of run lengths and bit packing, which holds levels and dictionary indices.

use std::ops::Range;

use super::contents::{Contents, Loader, overrun};
use crate::kernel::unpack;
use crate::runtime::error::{Error, Result};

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
        match width {
            0..=32 => Ok(Self { rest: range, width: width.into(), ..Self::default() }),
            _ => Err(Error::damaged("a page declares indices of more than 32 bits")),
        }
    }

    fn begin_run<'a>(&mut self, contents: &mut Contents<'a>, loader: &mut Loader<'a>) -> Result<()> {
        while self.left == 0 {
            // A head takes up to five bytes, and a repeated value up to four.
            let mut bytes = contents.get(loader, self.rest.start..self.rest.end.min(self.rest.start + 9))?.iter();
            let mut next = || self.rest.next().and(bytes.next()).map(|&byte| usize::from(byte)).ok_or_else(overrun);
            let mut head = 0;
            for shift in (0..35).step_by(7) {
                let byte = next()?;
                head |= (byte & 0x7f) << shift;
                if byte < 0x80 {
                    break;
                }
            }
            let count = head >> 1;
            if head & 1 == 0 || self.width == 0 {
                let value =
                    (0..self.width.div_ceil(8)).try_fold(0, |value, k| next().map(|byte| value | byte << (8 * k)));
                (self.left, self.repeated) = (if head & 1 == 0 { count } else { 8 * count }, Some(value? as u32));
            } else {
                // Some writers cut the last group short.
                let length = (count * self.width).min(self.rest.len());
                self.left = if length == count * self.width { 8 * count } else { 8 * length / self.width };
                (self.repeated, self.bit) = (None, self.rest.start * 8);
                self.rest.start += length;
            }
        }
        Ok(())
    }

    /// Where the next `count` packed values are: their first byte, and their length.
    pub fn upcoming(&self, count: usize) -> (usize, usize) {
        (if self.repeated.is_some() { self.rest.start } else { self.bit / 8 }, count * self.width / 8)
    }

    /// Passes `count` levels if they are all 1 and in one run.
    pub fn skip_ones<'a>(
        &mut self,
        contents: &mut Contents<'a>,
        loader: &mut Loader<'a>,
        count: usize,
    ) -> Result<bool> {
        self.begin_run(contents, loader)?;
        let is_run = self.repeated == Some(1) && self.left >= count;
        self.left -= if is_run { count } else { 0 };
        Ok(is_run)
    }

    pub fn read<'a>(&mut self, contents: &mut Contents<'a>, loader: &mut Loader<'a>, mut to: &mut [u32]) -> Result<()> {
        while !to.is_empty() {
            self.begin_run(contents, loader)?;
            let now;
            (now, to) = to.split_at_mut(self.left.min(to.len()));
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
