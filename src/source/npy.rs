//! NumPy's `.npy` format: its header, and its kinds of number.

use std::io::Read;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::blob::Found;
use super::column::check_columns;
use crate::runtime::error::{Error, Result};
use crate::runtime::panics::outside_decoder;

/// Widens numbers that are `stride` bytes apart.
pub type Decode = fn(&[u8], usize, &mut [f64]);

pub struct Npy {
    pub shape: (usize, usize),
    pub file: Found,
    pub start: u64,
    pub item: usize,
    pub decode: Decode,
    /// Whether the items are this machine's own floats.
    pub is_native: bool,
    pub is_fortran: bool,
}

fn decoder(kind: TypeChar, size: usize, is_big: bool) -> Option<Decode> {
    macro_rules! from {
        ($kind:ty, $widen:expr) => {
            match is_big {
                true => |from, stride, to| each(from, stride, to, |bytes| $widen(<$kind>::from_be_bytes(bytes))),
                false => |from, stride, to| each(from, stride, to, |bytes| $widen(<$kind>::from_le_bytes(bytes))),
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
    let (significand, exponent) = (bits as u64, (bits >> 64) as i32 & 0x7fff);
    let size = match exponent {
        0x7fff if significand << 1 != 0 => f64::NAN,
        _ => significand as f64 / 2f64.powi(63) * 2f64.powi(exponent - 16_383),
    };
    if bits >> 79 & 1 == 1 { -size } else { size }
}

pub fn open(file: &Found, allow_vector: bool) -> Result<Npy> {
    let head = file.open()?.bytes(0..file.size.min(1 << 16))?;
    let declared = head.get(8..12).filter(|_| head[6] > 1).map(|length| length[2..] != [0, 0]);
    if declared == Some(true) {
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
    let item = kind.size_field() as usize;
    let decode = decoder(kind.type_char(), item, kind.endianness() == Endianness::Big).ok_or_else(unusable)?;
    let start = (head.len() - rest.len()) as u64;
    let needed = start as u128 + rows as u128 * columns as u128 * item as u128;
    if needed != file.size as u128 || columns == 0 {
        return Err(Error::damaged(format!("its header promises {needed} bytes, and it has {}", file.size)));
    }
    let is_native = kind.type_char() == TypeChar::Float && kind.endianness() == Endianness::of_machine();
    let is_fortran = header.order() == Order::Fortran;
    Ok(Npy { shape: (rows, columns), file: file.clone(), start, item, decode, is_native, is_fortran })
}
