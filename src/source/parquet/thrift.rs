//! A reader of Thrift's compact protocol, in which Parquet writes its footer and its page headers.

use std::io::{BufRead, Read};

use crate::runtime::error::{Error, Result};

/// The deepest nesting of structs and collections.
const MAX_DEPTH: u32 = 32;

// The protocol's types. A field keeps a boolean in its type.
const STOP: u8 = 0;
const TRUE: u8 = 1;
pub const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
pub const I32: u8 = 5;
pub const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
pub const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
pub const STRUCT: u8 = 12;
const UUID: u8 = 13;

const DOUBLE_BYTES: u64 = 8;
const UUID_BYTES: u64 = 16;
/// In the head of a list, this length says that the true length follows.
const LONG_LIST: u8 = 15;

/// Reads at most `size` bytes.
pub struct Thrift<R> {
    bytes: R,
    /// The bytes that have been read.
    pub read: u64,
    size: u64,
}

/// The high and the low four bits of a byte.
fn nibbles(byte: u8) -> (u8, u8) {
    (byte >> 4, byte & 0xf)
}

fn invalid() -> Error {
    Error::damaged("its metadata is not valid")
}

impl<R: BufRead> Thrift<R> {
    pub fn new(bytes: R, size: u64) -> Self {
        Self { bytes, read: 0, size }
    }

    fn byte(&mut self) -> Result<u8> {
        let byte = *self.bytes.fill_buf()?.first().ok_or_else(invalid)?;
        self.bytes.consume(1);
        self.read += 1;
        Ok(byte)
    }

    /// A number in groups of seven bits, lowest first. The top bit of a byte says that another follows.
    fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(invalid())
    }

    /// A signed number in zigzag encoding, whose lowest bit is the sign.
    pub fn integer(&mut self) -> Result<i64> {
        let zigzag = self.varint()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// An `i32` that is not negative.
    pub fn count(&mut self) -> Result<usize> {
        let count = i32::try_from(self.integer()?).map_err(|_| invalid())?;
        usize::try_from(count).map_err(|_| invalid())
    }

    /// A length, which cannot be more than the bytes there are.
    fn length(&mut self) -> Result<u64> {
        let length = self.varint()?;
        if length <= self.size { Ok(length) } else { Err(invalid()) }
    }

    /// Calls `field` with the id and the type of each field of a struct.
    pub fn fields(&mut self, mut field: impl FnMut(&mut Self, i64, u8) -> Result<()>) -> Result<()> {
        let mut id = 0i64;
        loop {
            let (id_step, kind) = nibbles(self.byte()?);
            if kind == STOP {
                return Ok(());
            }
            id = if id_step == 0 { self.integer()? } else { id.wrapping_add(id_step.into()) };
            field(self, id, kind)?;
        }
    }

    /// Passes over a value of the type `kind`, which is nested `depth` deep.
    pub fn skip(&mut self, kind: u8, depth: u32) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(invalid());
        }
        match kind {
            TRUE | FALSE => Ok(()),
            BYTE => self.byte().map(drop),
            I16 | I32 | I64 => self.varint().map(drop),
            DOUBLE => self.skip_bytes(DOUBLE_BYTES),
            UUID => self.skip_bytes(UUID_BYTES),
            BINARY => {
                let length = self.length()?;
                self.skip_bytes(length)
            }
            LIST | SET => self.skip_list(depth),
            MAP => self.skip_map(depth),
            STRUCT => self.fields(|thrift, _, kind| thrift.skip(kind, depth + 1)),
            _ => Err(invalid()),
        }
    }

    fn skip_bytes(&mut self, length: u64) -> Result<()> {
        self.read += length;
        let skipped = std::io::copy(&mut self.bytes.by_ref().take(length), &mut std::io::sink())?;
        if skipped == length { Ok(()) } else { Err(invalid()) }
    }

    /// The length of a list, and the type of its elements.
    fn list_head(&mut self) -> Result<(u64, u8)> {
        let (short_length, kind) = nibbles(self.byte()?);
        let length = if short_length == LONG_LIST { self.length()? } else { short_length.into() };
        Ok((length, kind))
    }

    /// Calls `element` at the start of each struct of a list.
    pub fn structs(&mut self, mut element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let (length, kind) = self.list_head()?;
        if length > 0 && kind != STRUCT {
            return Err(invalid());
        }
        for _ in 0..length {
            element(self)?;
        }
        Ok(())
    }

    fn skip_list(&mut self, depth: u32) -> Result<()> {
        let (length, kind) = self.list_head()?;
        for _ in 0..length {
            self.skip_element(kind, depth + 1)?;
        }
        Ok(())
    }

    fn skip_map(&mut self, depth: u32) -> Result<()> {
        let length = self.length()?;
        if length == 0 {
            return Ok(());
        }
        let (key_kind, value_kind) = nibbles(self.byte()?);
        for _ in 0..length {
            self.skip_element(key_kind, depth + 1)?;
            self.skip_element(value_kind, depth + 1)?;
        }
        Ok(())
    }

    /// Passes over an element of a collection. There, a boolean takes a byte.
    fn skip_element(&mut self, kind: u8, depth: u32) -> Result<()> {
        self.skip(if kind <= FALSE { BYTE } else { kind }, depth)
    }
}
