//! Splits text into records and cells, with `csv-core`.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use crate::source::meaning::numbers::trim;

/// Control-Z, with which DOS programs end a file.
const END_OF_FILE: u8 = 0x1a;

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
        Self { text, reader, start: 0, end: 0, bytes: vec![0; 1024], ends: vec![0; 64], count: 0, kept_width: None }
    }

    /// Moves to the next record that has any text in it.
    pub fn advance(&mut self) -> bool {
        if self.kept_width == Some(1) && self.take_blank_line() {
            return true;
        }
        let mut written = 0;
        (self.start, self.count) = (self.end, 0);
        loop {
            let (bytes, ends) = (&mut self.bytes[written..], &mut self.ends[self.count..]);
            let (result, read, wrote, cells) = self.reader.read_record(&self.text[self.end..], bytes, ends);
            (self.end, written, self.count) = (self.end + read, written + wrote, self.count + cells);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                ReadRecordResult::Record => match self.bytes[..written].trim_ascii() {
                    [] if self.kept_width == Some(self.count) => return true,
                    [] | [END_OF_FILE] => (self.start, self.count, written) = (self.end, 0, 0),
                    _ => return true,
                },
                ReadRecordResult::End => return false,
            }
        }
    }

    /// Makes a blank line the current record, if one is next. `csv-core` would pass over it.
    fn take_blank_line(&mut self) -> bool {
        self.end = self.end_of_line();
        let length = match self.text[self.end..] {
            [b'\n' | b'\r', ..] => 1,
            _ => return false,
        };
        (self.start, self.count, self.ends[0]) = (self.end, 1, 0);
        self.end += length;
        true
    }

    /// Where the next line starts. `csv-core` ends a record at its CR, and Windows programs can write several before the LF.
    pub fn end_of_line(&self) -> usize {
        let rest = &self.text[self.end..];
        let returns = rest.iter().take(2).take_while(|&&byte| byte == b'\r').count();
        let has_feed = self.text[..self.end].ends_with(b"\r") && rest.get(returns) == Some(&b'\n');
        self.end + if has_feed { returns + 1 } else { 0 }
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
        &self.bytes[if j == 0 { 0 } else { self.ends[j - 1] }..self.ends[j]]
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
