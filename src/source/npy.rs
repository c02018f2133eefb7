//! NumPy's `.npy` format: its header, and its kinds of number.

use std::io::Read;
use std::ops::Range;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::blob::Found;
use super::column::check_columns;
use crate::runtime::error::{Error, Result};
use crate::runtime::panics::outside_decoder;

/// The most bytes that are read for a header.
const MAX_HEADER: u64 = 1 << 16;
/// Where the major version and the length of the header are in the file.
const VERSION_AT: usize = 6;
const LENGTH_AT: usize = 8;

/// Widens numbers that are `stride` bytes apart.
pub type Decode = fn(&[u8], usize, &mut [f64]);

pub struct Npy {
    pub rows: usize,
    pub columns: usize,
    pub file: Found,
    /// Where the numbers start in the file.
    pub start: u64,
    pub item_bytes: usize,
    pub decode: Decode,
    /// Whether the items are this machine's own floats.
    pub is_native: bool,
    /// Whether the numbers are stored column after column.
    pub is_fortran: bool,
}

impl Npy {
    /// Where the number is in the file that has `index` others before it.
    pub fn offset_of(&self, index: usize) -> u64 {
        self.start + (index * self.item_bytes) as u64
    }

    /// Where these rows are in a file that is stored row after row.
    pub fn extent_of(&self, rows: &Range<usize>) -> Range<u64> {
        self.offset_of(rows.start * self.columns)..self.offset_of(rows.end * self.columns)
    }
}

fn decoder(kind: TypeChar, size: usize, is_big: bool) -> Option<Decode> {
    macro_rules! from {
        ($kind:ty, $widen:expr) => {
            if is_big {
                |from, stride, to| each(from, stride, to, |bytes| $widen(<$kind>::from_be_bytes(bytes)))
            } else {
                |from, stride, to| each(from, stride, to, |bytes| $widen(<$kind>::from_le_bytes(bytes)))
            }
        };
    }
    fn each<const N: usize>(from: &[u8], stride: usize, to: &mut [f64], widen: impl Fn([u8; N]) -> f64) {
        for (to, bytes) in to.iter_mut().zip(from.chunks(stride)) {
            *to = bytes.first_chunk().map_or(f64::NAN, |bytes| widen(*bytes));
        }
    }
    Some(match (kind, size) {
        (TypeChar::Float, 8) => from!(f64, f64::from),
        (TypeChar::Float, 4) => from!(f32, f64::from),
        (TypeChar::Float, 2) => from!(half::f16, f64::from),
        (TypeChar::Int, 8) => from!(i64, |x| x as f64),
        (TypeChar::Int, 4) => from!(i32, f64::from),
        (TypeChar::Int, 2) => from!(i16, f64::from),
        (TypeChar::Int, 1) => from!(i8, f64::from),
        (TypeChar::Uint, 8) => from!(u64, |x| x as f64),
        (TypeChar::Uint, 4) => from!(u32, f64::from),
        (TypeChar::Uint, 2) => from!(u16, f64::from),
        (TypeChar::Uint | TypeChar::Bool, 1) => from!(u8, f64::from),
        (TypeChar::Float, 16) if cfg!(target_arch = "x86_64") => from!(u128, extended),
        _ => return None,
    })
}

/// NumPy's `longdouble` on x86: a 64-bit significand, a 15-bit exponent and a sign.
fn extended(bits: u128) -> f64 {
    const MAX_EXPONENT: i32 = 0x7fff;
    const BIAS: i32 = 16_383;
    const FRACTION_BITS: i32 = 63;
    const SIGN_BIT: u128 = 1 << 79;
    let significand = bits as u64;
    let exponent = (bits >> u64::BITS) as i32 & MAX_EXPONENT;
    let has_fraction = significand << 1 != 0;
    let size = if exponent == MAX_EXPONENT && has_fraction {
        f64::NAN
    } else {
        significand as f64 / 2f64.powi(FRACTION_BITS) * 2f64.powi(exponent - BIAS)
    };
    if bits & SIGN_BIT == 0 { size } else { -size }
}

/// From version 2 on, the header's length takes four bytes, and its parser would allocate whatever they declare.
fn declares_long_header(head: &[u8]) -> bool {
    let Some(length) = head.get(LENGTH_AT..).and_then(|rest| rest.first_chunk()) else { return false };
    head[VERSION_AT] > 1 && u64::from(u32::from_le_bytes(*length)) >= MAX_HEADER
}

/// Reads and checks the header. With `allow_vector`, a 1-D array is taken as one column.
pub fn open(file: &Found, allow_vector: bool) -> Result<Npy> {
    let head = file.open()?.bytes(0..file.size.min(MAX_HEADER))?;
    if declares_long_header(&head) {
        return Err(Error::damaged("its header is too long"));
    }
    let mut rest = &head[..];
    let header = outside_decoder(|| NpyHeader::from_reader(rest.by_ref()))?;
    if let DType::Record(_) = header.dtype() {
        return Err(Error::input("this is a structured array, with named fields; save a plain 2-D array, or Parquet"));
    }
    let (rows, columns) = match *header.shape() {
        [rows, columns] => (rows as usize, columns as usize),
        [rows] if allow_vector => (rows as usize, 1),
        ref shape => return Err(Error::input(format!("the array has shape {shape:?}; save a 2-D array of rows"))),
    };
    check_columns(columns)?;
    let unusable = || Error::input(format!("the array holds {}; save real numbers", header.dtype().descr()));
    let DType::Plain(kind) = header.dtype() else { return Err(unusable()) };
    let item_bytes = kind.size_field() as usize;
    let decode = decoder(kind.type_char(), item_bytes, kind.endianness() == Endianness::Big).ok_or_else(unusable)?;
    let start = (head.len() - rest.len()) as u64;
    let needed = start as u128 + rows as u128 * columns as u128 * item_bytes as u128;
    if needed != file.size as u128 || columns == 0 {
        return Err(Error::damaged(format!("its header promises {needed} bytes, and it has {}", file.size)));
    }
    let is_native = kind.type_char() == TypeChar::Float && kind.endianness() == Endianness::of_machine();
    let is_fortran = header.order() == Order::Fortran;
    Ok(Npy { rows, columns, file: file.clone(), start, item_bytes, decode, is_native, is_fortran })
}
