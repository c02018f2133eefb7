//! Splits text into records and cells, with `csv-core`.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use crate::source::meaning::numbers::trim;

/// Control-Z, with which DOS programs end a file.
pub const END_OF_FILE: u8 = 0x1a;

/// The first sizes of the buffers for a record's bytes and cells. They double as needed.
const FIRST_BYTES: usize = 1024;
const FIRST_CELLS: usize = 64;

/// How text is split into cells.
#[derive(Debug, Clone, Copy)]
pub struct Syntax {
    pub delimiter: u8,
    /// Whether a backslash escapes a quote.
    pub has_escapes: bool,
}

pub struct Records<'a> {
    text: &'a [u8],
    reader: Reader,
    /// Where the current record starts and ends in the text.
    pub start: usize,
    pub end: usize,
    /// The cells of the current record without their quotes, where each ends, and how many there are.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
    /// A record of this many cells counts even if all are empty. With one cell, that is a blank line.
    pub kept_width: Option<usize>,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], syntax: Syntax) -> Self {
        let reader =
            ReaderBuilder::new().delimiter(syntax.delimiter).escape(syntax.has_escapes.then_some(b'\\')).build();
        Self {
            text,
            reader,
            start: 0,
            end: 0,
            bytes: vec![0; FIRST_BYTES],
            ends: vec![0; FIRST_CELLS],
            count: 0,
            kept_width: None,
        }
    }

    /// Moves to the next record that has any text in it.
    pub fn advance(&mut self) -> bool {
        if self.kept_width == Some(1) && self.take_blank_line() {
            return true;
        }
        let mut written = 0;
        self.start = self.end;
        self.count = 0;
        loop {
            let bytes = &mut self.bytes[written..];
            let ends = &mut self.ends[self.count..];
            let (result, read, wrote, cells) = self.reader.read_record(&self.text[self.end..], bytes, ends);
            self.end += read;
            self.count += cells;
            written += wrote;
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                ReadRecordResult::Record => match self.bytes[..written].trim_ascii() {
                    [] if self.kept_width == Some(self.count) => return true,
                    [] | [END_OF_FILE] => {
                        self.start = self.end;
                        self.count = 0;
                        written = 0;
                    }
                    _ => return true,
                },
                ReadRecordResult::End => return false,
            }
        }
    }

    /// Makes a blank line the current record, if one is next. `csv-core` would pass over it.
    fn take_blank_line(&mut self) -> bool {
        self.end = self.end_of_line();
        if !matches!(self.text.get(self.end), Some(b'\n' | b'\r')) {
            return false;
        }
        self.start = self.end;
        self.end += 1;
        self.count = 1;
        self.ends[0] = 0;
        true
    }

    /// Where the next line starts. `csv-core` ends a record at its CR, and Windows programs can write several before the LF.
    pub fn end_of_line(&self) -> usize {
        let rest = &self.text[self.end..];
        let returns = rest.iter().take(2).take_while(|&&byte| byte == b'\r').count();
        let has_feed = self.text[..self.end].ends_with(b"\r") && rest.get(returns) == Some(&b'\n');
        self.end + if has_feed { returns + 1 } else { 0 }
    }

    /// Makes the current record one of `width` empty cells.
    pub fn clear(&mut self, width: usize) {
        self.ends.clear();
        self.ends.resize(width.max(FIRST_CELLS), 0);
        self.count = width;
    }

    /// The current record as it is written.
    pub fn line(&self) -> &'a [u8] {
        self.text[self.start..self.end].trim_ascii()
    }

    /// The cells of the current record.
    pub fn count(&self) -> usize {
        self.count
    }

    /// A cell with its padding.
    #[inline]
    pub fn padded_cell(&self, j: usize) -> &[u8] {
        let start = if j == 0 { 0 } else { self.ends[j - 1] };
        &self.bytes[start..self.ends[j]]
    }

    #[inline]
    pub fn cell(&self, j: usize) -> &[u8] {
        trim(self.padded_cell(j))
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        (0..self.count).map(|j| self.cell(j))
    }

    /// The cells up to the last that is not empty.
    pub fn used(&self) -> usize {
        self.cells().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}
