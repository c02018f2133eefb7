//! Splits text into records and cells, with `csv-core`.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::cells::trim;

pub struct Records<'a> {
    text: &'a [u8],
    reader: Reader,
    /// Where the current record starts and ends in the text.
    pub start: usize,
    pub end: usize,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
    /// A record of this many cells counts even if all are empty.
    pub kept_width: Option<usize>,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], delimiter: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(delimiter).build();
        Self { text, reader, start: 0, end: 0, bytes: vec![0; 1024], ends: vec![0; 64], count: 0, kept_width: None }
    }

    /// Moves to the next record that has any text in it.
    pub fn advance(&mut self) -> bool {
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
                ReadRecordResult::Record if !matches!(self.bytes[..written].trim_ascii(), [] | [0x1a]) => return true,
                ReadRecordResult::Record
                    if self.kept_width == Some(self.count)
                        && (self.count > 1 || self.text[self.start..self.end].contains(&b'"')) =>
                {
                    return true;
                }
                ReadRecordResult::Record => (self.start, self.count, written) = (self.end, 0, 0),
                ReadRecordResult::End => return false,
            }
        }
    }

    /// The cells of the current record.
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn cell(&self, j: usize) -> &[u8] {
        trim(&self.bytes[if j == 0 { 0 } else { self.ends[j - 1] }..self.ends[j]])
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        (0..self.count).map(|j| self.cell(j))
    }

    /// The cells up to the last that is not empty.
    pub fn used(&self) -> usize {
        self.cells().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}
