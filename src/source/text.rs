//! Text files as blocks of whole records. One thread decompresses and cuts; any thread parses.

use std::io::{BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, Place, Result};

/// The longest line, or quoted record.
pub const MAX_LINE: usize = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(head: &[u8]) -> Self {
        match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => Self::None,
        }
    }
}

struct Counted(Box<dyn Read + Send>, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, to: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(to).inspect(|&count| _ = self.1.fetch_add(count as u64, Ordering::Relaxed))
    }
}

/// Whole records.
pub struct TextBlock {
    pub bytes: Vec<u8>,
    /// The number of its first line.
    line: u64,
    newline: u8,
    pub lines: u64,
    /// Its share of the file's size.
    pub stored: u64,
}

impl TextBlock {
    /// The line on which the record at `offset` starts.
    pub fn place(&self, offset: usize) -> Place {
        let blank = self.bytes[offset..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        Place::Line(self.line + memchr::memchr_iter(self.newline, &self.bytes[..offset + blank]).count() as u64)
    }
}

/// A text file as UTF-8.
pub struct Text {
    reader: Box<dyn Read + Send>,
    consumed: Arc<AtomicU64>,
    /// Read, and not yet handed out.
    pending: Vec<u8>,
    has_ended: bool,
    line: u64,
    newline: Option<u8>,
}

impl Text {
    pub fn new(stream: Box<dyn Read + Send>, compression: Compression) -> Result<Self> {
        let consumed = Arc::new(AtomicU64::new(0));
        let stream = Counted(stream, consumed.clone());
        let plain: Box<dyn Read + Send> = match compression {
            Compression::None => Box::new(stream),
            Compression::Gzip => {
                Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(1 << 17, stream)))
            }
            Compression::Zstd => Box::new(zstd::Decoder::new(stream)?),
        };
        let reader =
            Box::new(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain));
        Ok(Self { reader, consumed, pending: Vec::new(), has_ended: false, line: 1, newline: None })
    }

    /// The next `length` bytes or more, and whether they are all that is left.
    pub fn peek(&mut self, length: usize) -> Result<(&[u8], bool)> {
        let wanted = length.saturating_sub(self.pending.len());
        if !self.has_ended && wanted > 0 {
            self.pending.reserve_exact(wanted);
            let read = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.pending);
            let read = read.map_err(|error| {
                if error.kind() == std::io::ErrorKind::Other && error.get_ref().is_none_or(|inner| !inner.is::<Error>())
                {
                    Error::damaged(error)
                } else {
                    error.into()
                }
            });
            self.has_ended = read? < wanted;
        }
        Ok((&self.pending, self.has_ended))
    }

    /// The bytes of the file that have been read since the last block.
    pub fn consumed(&self) -> u64 {
        self.consumed.load(Ordering::Relaxed)
    }

    /// Hands out the next `length` bytes, which have been peeked at.
    pub fn take(&mut self, length: usize) -> TextBlock {
        let only_returns =
            || memchr::memchr(b'\n', &self.pending).is_none() && memchr::memchr(b'\r', &self.pending).is_some();
        let newline = self.newline.unwrap_or_else(|| if only_returns() { b'\r' } else { b'\n' });
        let rest = self.pending.split_off(length);
        let bytes = std::mem::replace(&mut self.pending, rest);
        let (line, lines) = (self.line, memchr::memchr_iter(newline, &bytes).count() as u64);
        (self.line, self.newline) = (line + lines, Some(newline));
        TextBlock { bytes, line, newline, lines: lines + 1, stored: self.consumed.swap(0, Ordering::Relaxed) }
    }

    /// About `length` bytes of whole records. With a delimiter, line breaks may be quoted.
    pub fn block(&mut self, mut length: usize, delimiter: Option<u8>) -> Result<Option<TextBlock>> {
        loop {
            let (bytes, has_ended) = self.peek(length)?;
            let is_all = has_ended && bytes.len() <= length;
            let Breaks { end, is_open, stray } = last_break(&bytes[..length.min(bytes.len())], delimiter);
            if let Some(at) = stray {
                let error =
                    Error::input("a quote opens here and runs on through the next lines; close it, or double it");
                return Err(error.at(self.take(at + 1).place(at)));
            }
            match end {
                _ if bytes.is_empty() => return Ok(None),
                _ if is_all && !is_open => return Ok(Some(self.take(self.pending.len()))),
                Some(end) => return Ok(Some(self.take(end))),
                None if is_all || length >= MAX_LINE => {
                    let cause = if is_open {
                        "a quote opens here and never closes"
                    } else {
                        "this line is past the limit of 64M"
                    };
                    return Err(Error::input(format!("{cause}; correct the file")).at(Place::Line(self.line)));
                }
                None => length *= 2,
            }
        }
    }
}

#[derive(Default)]
pub struct Breaks {
    /// The end of the last line break outside quotes.
    pub end: Option<usize>,
    /// Whether a quote is open at the end.
    is_open: bool,
    /// A quote that swallows lines and ends in the middle of a cell, and so was never meant as one.
    stray: Option<usize>,
}

pub fn last_break(bytes: &[u8], delimiter: Option<u8>) -> Breaks {
    let in_range = |from: usize, to: usize| memchr::memrchr2(b'\n', b'\r', &bytes[from..to]).map(|at| from + at + 1);
    let (mut found, mut opened, mut closed) = (Breaks::default(), 0, 0);
    for at in delimiter.into_iter().flat_map(|_| memchr::memchr_iter(b'"', bytes)) {
        if found.is_open {
            (found.is_open, closed) = (false, at + 1);
            let is_inside = bytes
                .get(closed)
                .is_some_and(|&next| Some(next) != delimiter && next != b'"' && !next.is_ascii_whitespace());
            found.stray = found.stray.or(Some(opened).filter(|_| is_inside && in_range(opened, at).is_some()));
        } else if at == closed || Some(bytes[at - 1]) == delimiter || b"\r\n".contains(&bytes[at - 1]) {
            // A quote opens a field at its start, or doubles the quote that seemed to close it.
            (found.is_open, opened, found.end) = (true, at, in_range(closed, at).or(found.end));
        }
    }
    Breaks { end: if found.is_open { found.end } else { in_range(closed, bytes.len()).or(found.end) }, ..found }
}
