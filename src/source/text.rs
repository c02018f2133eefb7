//! Text files as blocks of whole records. One thread decompresses and cuts; any thread parses.

use std::io::{BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use super::blob::Found;
use super::breaks::Breaks;
use super::decompress::{Gzip, Zstd};
use super::zip::Member;
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Place, Result};
use crate::settings::TextEncoding;

/// The longest line, or quoted record.
pub const MAX_LINE: usize = 64 << 20;
/// A block has this many bytes for each column, within these limits.
const BLOCK_BYTES_PER_COLUMN: usize = 16 << 10;
const MIN_BLOCK: usize = 4 << 20;
const MAX_BLOCK: usize = 32 << 20;
/// The least that the last of several blocks holds.
const TAIL: usize = 32 << 10;
/// The bytes of a compressed file that are read at once.
const COMPRESSED_BUFFER: usize = 128 << 10;

/// The bytes in a block of a table with so many columns.
pub fn block_bytes(columns: usize) -> usize {
    (columns * BLOCK_BYTES_PER_COLUMN).clamp(MIN_BLOCK, MAX_BLOCK)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
    Zip(Member),
}

impl Compression {
    /// The compression that the magic bytes at the start of a file show.
    pub fn of(head: &[u8]) -> Self {
        match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            // A zstd file may start with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => Self::None,
        }
    }
}

/// Counts the bytes that are read through it.
struct Counted {
    bytes: Box<dyn Read + Send>,
    consumed: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, to: &mut [u8]) -> std::io::Result<usize> {
        let count = self.bytes.read(to)?;
        self.consumed.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

/// Whole records.
pub struct TextBlock {
    pub bytes: Vec<u8>,
    /// The number of its first line.
    line: u64,
    newline: u8,
    /// One more than its line breaks, and so at least as many as its records.
    pub lines: u64,
    /// Its share of the file's size.
    pub stored: u64,
    /// The memory that the decompressor holds while the file is read.
    pub window: usize,
    /// Whether a backslash escapes a quote.
    pub has_escapes: bool,
    pub is_first: bool,
    pub is_last: bool,
}

impl TextBlock {
    /// The line on which the record at `offset` starts.
    pub fn place(&self, offset: usize) -> Place {
        let blank = self.bytes[offset..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        Place::Line(self.line + memchr::memchr_iter(self.newline, &self.bytes[..offset + blank]).count() as u64)
    }
}

/// A text file, and how its bytes become UTF-8.
#[derive(Clone)]
pub struct TextFile {
    pub file: Found,
    pub compression: Compression,
    pub encoding: Option<TextEncoding>,
    /// What a decompressor's window must fit in.
    pub budget: Budget,
}

impl TextFile {
    /// Starts reading the file, or `pipe` if its bytes come from there.
    pub fn open(&self, pipe: Option<Box<dyn Read + Send>>) -> Result<Text> {
        let consumed = Arc::new(AtomicU64::new(0));
        let window = Arc::new(AtomicUsize::new(0));
        let bytes = match pipe {
            Some(pipe) => pipe,
            None => self.file.stream()?,
        };
        let stream = Counted { bytes, consumed: consumed.clone() };
        let plain: Box<dyn Read + Send> = match &self.compression {
            Compression::None => Box::new(stream),
            Compression::Gzip => Box::new(Gzip::new(BufReader::with_capacity(COMPRESSED_BUFFER, stream))),
            Compression::Zstd => {
                Box::new(Zstd::new(BufReader::with_capacity(COMPRESSED_BUFFER, stream), self.budget, window.clone())?)
            }
            Compression::Zip(member) => member.reader(stream)?,
        };
        // UTF-8 is passed through, so that bytes that are not UTF-8 are an error and not a replacement character.
        let encoding = self.encoding.map(|encoding| encoding.0).filter(|&encoding| encoding != encoding_rs::UTF_8);
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        let reader = Box::new(decoder.encoding(encoding).utf8_passthru(true).strip_bom(true).build(plain));
        Ok(Text { consumed, window, ..Text::new(reader) })
    }
}

/// Text in UTF-8, handed out in blocks.
pub struct Text {
    reader: Box<dyn Read + Send>,
    consumed: Arc<AtomicU64>,
    window: Arc<AtomicUsize>,
    /// Read, and not yet handed out.
    pending: Vec<u8>,
    has_ended: bool,
    line: u64,
    newline: Option<u8>,
    has_escapes: bool,
    has_given_block: bool,
}

impl Text {
    pub fn new(reader: Box<dyn Read + Send>) -> Self {
        Self {
            reader,
            consumed: Arc::default(),
            window: Arc::default(),
            pending: Vec::new(),
            has_ended: false,
            line: 1,
            newline: None,
            has_escapes: false,
            has_given_block: false,
        }
    }

    /// The next `length` bytes or more, and whether they are all that is left.
    pub fn peek(&mut self, length: usize) -> Result<(&[u8], bool)> {
        let wanted = length.saturating_sub(self.pending.len());
        if !self.has_ended && wanted > 0 {
            self.pending.reserve_exact(wanted);
            let read = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.pending);
            self.has_ended = read.map_err(read_error)? < wanted;
            if self.has_ended {
                // This frees a decompressor's window.
                self.reader = Box::new(std::io::empty());
            }
        }
        Ok((&self.pending, self.has_ended))
    }

    /// The bytes of the file that have been read since the last block.
    pub fn consumed(&self) -> u64 {
        self.consumed.load(Ordering::Relaxed)
    }

    /// The line on which the next block starts.
    pub fn place(&self) -> Place {
        Place::Line(self.line)
    }

    /// Hands out the next `length` bytes, which have been peeked at.
    pub fn take(&mut self, length: usize) -> TextBlock {
        let only_returns =
            || memchr::memchr(b'\n', &self.pending).is_none() && memchr::memchr(b'\r', &self.pending).is_some();
        let newline = self.newline.unwrap_or_else(|| if only_returns() { b'\r' } else { b'\n' });
        let rest = self.pending.split_off(length);
        let bytes = std::mem::replace(&mut self.pending, rest);
        let line = self.line;
        let lines = memchr::memchr_iter(newline, &bytes).count() as u64;
        self.line += lines;
        self.newline = Some(newline);
        TextBlock {
            bytes,
            line,
            newline,
            lines: lines + 1,
            stored: self.consumed.swap(0, Ordering::Relaxed),
            window: self.window.load(Ordering::Relaxed),
            has_escapes: self.has_escapes,
            is_first: false,
            is_last: self.has_ended && self.pending.is_empty(),
        }
    }

    /// About `length` bytes of whole records. With a delimiter, line breaks may be quoted.
    pub fn block(&mut self, mut length: usize, delimiter: Option<u8>) -> Result<Option<TextBlock>> {
        loop {
            let had_escapes = self.has_escapes;
            // A last block takes in what little follows, so that the lines that end a file stay with its last rows.
            let (bytes, has_ended) = self.peek(length + TAIL)?;
            if bytes.is_empty() {
                return Ok(None);
            }
            let is_all = has_ended && bytes.len() <= length + TAIL;
            let window = if is_all { bytes } else { &bytes[..length] };
            let breaks = match delimiter {
                Some(delimiter) => Breaks::of_csv(window, delimiter, had_escapes, is_all),
                None => Breaks::of_lines(window),
            };
            let end = if is_all && !breaks.is_open {
                Some(bytes.len())
            } else {
                breaks.end.map(|end| with_line_feed(bytes, end))
            };
            self.has_escapes = breaks.has_escapes;
            if let Some(at) = breaks.stray {
                let error =
                    Error::input("a quote opens here and runs on through the next lines; close it, or double it");
                return Err(error.at(self.take(at + 1).place(at)));
            }
            if let Some(end) = end {
                let is_first = !self.has_given_block;
                self.has_given_block = true;
                return Ok(Some(TextBlock { is_first, ..self.take(end) }));
            }
            if is_all || length >= MAX_LINE {
                let cause = if breaks.is_open {
                    "a quote opens here and never closes"
                } else {
                    "this line is past the limit of 64M"
                };
                return Err(Error::input(format!("{cause}; correct the file")).at(self.place()));
            }
            length *= 2;
        }
    }
}

/// Moves the end of a line past the LF of a CRLF, which stays with its line.
fn with_line_feed(bytes: &[u8], end: usize) -> usize {
    let splits_crlf = bytes[end - 1] == b'\r' && bytes.get(end) == Some(&b'\n');
    if splits_crlf { end + 1 } else { end }
}

/// An error of no particular kind comes from a decompressor, and means damage, unless it wraps one of our own.
fn read_error(error: std::io::Error) -> Error {
    let is_ours = error.get_ref().is_some_and(|inner| inner.is::<Error>());
    if error.kind() == std::io::ErrorKind::Other && !is_ours { Error::damaged(error) } else { error.into() }
}
