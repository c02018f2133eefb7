//! Parquet's hybrid of run lengths and bit packing, which holds levels and dictionary indices.

use std::ops::Range;

use crate::error::{Error, Result};

/// Buffers are this much longer than their contents, so that every value is one 8-byte load.
pub const PADDING: usize = 40;

/// A place in a sequence of runs. The bytes are passed to each call.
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

pub fn overrun() -> Error {
    Error::damaged("a page holds fewer values than it declares")
}

#[inline(always)]
fn value_at(bytes: &[u8], bit: usize, width: usize) -> u32 {
    let word = bytes[bit / 8..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
    (word >> (bit % 8) & ((1 << width) - 1)) as u32
}

/// Unpacks groups of eight values, with shifts that the compiler knows.
fn unpack<const WIDTH: usize>(bytes: &[u8], to: &mut [[u32; 8]]) {
    for (group, to) in to.iter_mut().enumerate() {
        let bytes = &bytes[group * WIDTH..][..WIDTH + 8];
        *to = std::array::from_fn(|k| value_at(bytes, k * WIDTH, WIDTH));
    }
}

macro_rules! unpackers {
    ($($width:literal)*) => { [$(unpack::<$width>),*] };
}
type Unpack = fn(&[u8], &mut [[u32; 8]]);
const UNPACK: [Unpack; 33] =
    unpackers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);

impl Hybrid {
    pub fn new(range: Range<usize>, width: u8) -> Result<Self> {
        match width {
            0..=32 => Ok(Self { rest: range, width: width.into(), ..Self::default() }),
            _ => Err(Error::damaged("a page declares indices of more than 32 bits")),
        }
    }

    fn begin_run(&mut self, bytes: &[u8]) -> Result<()> {
        while self.left == 0 {
            let mut head = 0usize;
            for shift in (0..35).step_by(7) {
                let byte = bytes[self.rest.next().ok_or_else(overrun)?];
                head |= usize::from(byte & 0x7f) << shift;
                if byte < 0x80 {
                    break;
                }
            }
            let (count, start) = (head >> 1, self.rest.start);
            if head & 1 == 1 {
                // Some writers cut the last group short.
                let length = (count * self.width).min(self.rest.len());
                self.left = (length * 8).checked_div(self.width).unwrap_or(count * 8);
                (self.repeated, self.bit, self.rest.start) = (None, start * 8, start + length);
            } else {
                let length =
                    Some(self.width.div_ceil(8)).filter(|&length| length <= self.rest.len()).ok_or_else(overrun)?;
                (self.left, self.repeated, self.rest.start) =
                    (count, Some(value_at(bytes, start * 8, length * 8)), start + length);
            }
        }
        Ok(())
    }

    /// Where the next `count` packed values are: their first byte, and their length.
    pub fn upcoming(&self, count: usize) -> (usize, usize) {
        (if self.repeated.is_some() { self.rest.start } else { self.bit / 8 }, count * self.width / 8)
    }

    /// Passes `count` values if they are all `value` and in one run.
    pub fn skip_repeats(&mut self, bytes: &[u8], value: u32, count: usize) -> Result<bool> {
        self.begin_run(bytes)?;
        let is_run = self.repeated == Some(value) && self.left >= count;
        self.left -= if is_run { count } else { 0 };
        Ok(is_run)
    }

    pub fn read(&mut self, bytes: &[u8], mut to: &mut [u32]) -> Result<()> {
        while !to.is_empty() {
            self.begin_run(bytes)?;
            let mut now;
            (now, to) = to.split_at_mut(self.left.min(to.len()));
            self.left -= now.len();
            if let Some(value) = self.repeated {
                now.fill(value);
                continue;
            }
            while !now.is_empty() {
                let taken = if self.bit.is_multiple_of(8) && now.len() >= 8 {
                    UNPACK[self.width](&bytes[self.bit / 8..], now.as_chunks_mut().0);
                    now.len() / 8 * 8
                } else {
                    now[0] = value_at(bytes, self.bit, self.width);
                    1
                };
                self.bit += taken * self.width;
                now = &mut now[taken..];
            }
        }
        Ok(())
    }
}
