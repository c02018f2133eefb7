//! Gives lines to Arrow's JSON decoder. That has no limits and does not count lines, so both are done here.

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::json::reader::{Decoder, ReaderBuilder, Tape, TapeElement};

use crate::runtime::budget::{Budget, ROOM_TO_READ};
use crate::runtime::error::{Error, Result};
use crate::source::excerpt::{excerpt, utf8};
use crate::source::text::{MAX_LINE, Text, TextBlock};

/// The most objects and lists that may lie inside one another.
const MAX_DEPTH: usize = 64;
/// What decoding takes for each byte of text, and for each value with its key.
const MEMORY_PER_BYTE: usize = 2;
const MEMORY_PER_VALUE: usize = 48;
/// The most characters of Arrow's message that are shown. It quotes whole values.
const SHOWN_CHARACTERS: usize = 120;
/// Files that were joined may each start with this.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Whether the value at `position` is null, or the NaN that Python writes for a missing value of any type.
pub fn is_missing(tape: &Tape, position: u32) -> bool {
    match tape.get(position) {
        TapeElement::Null => true,
        TapeElement::Number(text) => tape.get_string(text) == "NaN",
        _ => false,
    }
}

/// About `length` bytes of whole lines. A longer line is read only as far as the budget holds it.
pub fn next_block(text: &mut Text, mut length: usize, budget: Budget) -> Result<Option<TextBlock>> {
    while length < MAX_LINE {
        let (bytes, has_ended) = text.peek(length)?;
        if has_ended || memchr::memchr2(b'\n', b'\r', &bytes[..length]).is_some() {
            break;
        }
        length = (2 * length).min(MAX_LINE);
        let bytes = (1 + MEMORY_PER_BYTE) * length;
        budget.check(bytes, bytes + ROOM_TO_READ, "a line of this length").map_err(|error| error.at(text.place()))?;
    }
    text.block(length, None)
}

/// The memory that decoding `block` takes beside its text, if `rows` lines are decoded at a time.
pub fn decoding_bytes(block: &TextBlock, rows: usize) -> usize {
    let bytes = &block.bytes;
    let mut longest = 0;
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', bytes).chain([bytes.len()]) {
        longest = longest.max(end - start);
        start = end;
    }
    let all_at_once = MEMORY_PER_BYTE * bytes.len() + MEMORY_PER_VALUE * memchr::memchr_iter(b',', bytes).count();
    let share = (rows * longest) as f64 / bytes.len() as f64;
    (all_at_once as f64 * share.min(1.0)) as usize
}

fn is_too_deep(line: &[u8]) -> bool {
    if memchr::memchr2_iter(b'{', b'[', line).nth(MAX_DEPTH).is_none() {
        return false;
    }
    let mut depth = 0usize;
    let mut is_in_text = false;
    let mut bytes = line.iter();
    while let Some(byte) = bytes.next()
        && depth <= MAX_DEPTH
    {
        match byte {
            b'"' => is_in_text = !is_in_text,
            b'\\' => _ = bytes.next(),
            b'{' | b'[' if !is_in_text => depth += 1,
            b'}' | b']' if !is_in_text => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth > MAX_DEPTH
}

fn check_line(line: &[u8]) -> Result<()> {
    if !line.is_empty() && !line.starts_with(b"{") {
        let shown = excerpt(line);
        let remedy = if line.starts_with(b"[") { ", as `jq -c '.[]'` does for an array" } else { "" };
        return Err(Error::input(format!("{shown} is not a JSON object; write one object on each line{remedy}")));
    }
    if is_too_deep(line) {
        return Err(Error::input(format!("this line is nested past the limit of {MAX_DEPTH} levels; correct it")));
    }
    Ok(())
}

fn explained(error: ArrowError) -> Error {
    let text = match error {
        ArrowError::JsonError(text) => text,
        other => other.to_string(),
    };
    let (column, cause) = match text.strip_prefix("whilst decoding field '").and_then(|rest| rest.split_once("': ")) {
        Some((column, cause)) => (Some(column), cause),
        None => (None, text.as_str()),
    };
    let new_key = cause.strip_prefix("column ").and_then(|rest| rest.strip_suffix(" missing from schema"));
    let shown = String::from_iter(cause.chars().take(SHOWN_CHARACTERS));
    let message = match (new_key, column) {
        (Some(key), _) => format!(
            "the key {key} first appears here, and a stream must show every key in its first 8M; \
            save the stream to a file, or give the key as null in the first line"
        ),
        (None, Some(_)) => format!("this value does not fit its column ({shown}); correct it, or leave the column out"),
        (None, None) => format!("this line is not a valid JSON object ({shown}); correct it"),
    };
    let error = Error::input(message).naming([shown]);
    match column {
        Some(column) => error.in_column(column),
        None => error,
    }
}

/// The lines of a block, decoded a batch at a time.
pub struct Lines<'a> {
    block: &'a TextBlock,
    builder: ReaderBuilder,
    decoder: Decoder,
    rows: usize,
    /// The first byte that is not decoded yet, and the end of the last line that was checked.
    offset: usize,
    line_end: usize,
    /// Where in the block each row of the latest batch starts.
    pub starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(block: &'a TextBlock, builder: ReaderBuilder, rows: usize) -> Result<Self> {
        let builder = builder.with_batch_size(rows).with_allow_non_finite_floats(true);
        let decoder = builder.clone().build_decoder()?;
        Ok(Self { block, builder, decoder, rows, offset: 0, line_end: 0, starts: Vec::new() })
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.starts.clear();
        while self.starts.len() < self.rows && self.offset < self.block.bytes.len() {
            let start = self.offset;
            self.take_line().map_err(|error| error.at(self.block.place(start)))?;
            self.starts.resize(self.decoder.len(), start);
        }
        self.decoder.flush().map_err(|error| self.located(error))
    }

    /// Takes in a line, or as many of its objects as the batch has room for. A line has several where files were joined.
    fn take_line(&mut self) -> Result<()> {
        let bytes = &self.block.bytes;
        if self.offset >= self.line_end {
            let rest = &bytes[self.offset..];
            let line = &rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())];
            self.line_end = self.offset + line.len();
            let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii_start();
            self.offset = self.line_end - line.len();
            check_line(line)?;
        }
        self.offset += self.decoder.decode(&bytes[self.offset..self.line_end]).map_err(explained)?;
        if self.decoder.has_partial_record() {
            let message = "the object does not end on this line; restore the file if it was cut, \
                or write each object on one line, as `jq -c .` does";
            return Err(Error::input(message));
        }
        if self.offset >= self.line_end {
            self.offset = self.line_end + 1;
        }
        Ok(())
    }

    /// The error of a batch, with its line. That is found by decoding the rows again, one by one.
    fn located(&self, error: ArrowError) -> Error {
        let Some(&first) = self.starts.first() else { return explained(error) };
        if self.rows == 1 {
            let not_utf8 =
                self.block.bytes[first..self.line_end].split(|&byte| byte == b'"').find_map(|part| utf8(part).err());
            return not_utf8.unwrap_or_else(|| explained(error)).at(self.block.place(first));
        }
        let one_by_one = || {
            let mut lines = Self { offset: first, ..Self::new(self.block, self.builder.clone(), 1)? };
            while lines.next_batch()?.is_some() {}
            Ok(())
        };
        one_by_one().err().unwrap_or_else(|| explained(error))
    }
}
