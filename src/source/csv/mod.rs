//! CSV and TSV, as spreadsheets and people write them. Blocks are parsed in parallel.

mod decimal;
mod footer;
mod header;
mod labels;
mod line;
mod plain;
mod read;
mod records;
mod repeats;
mod sniff;
mod split;
mod subtotals;
mod sums;

use std::io::Cursor;
use std::sync::Arc;

use self::footer::{Footer, find_footer, may_have_footer};
use self::line::Lines;
use self::read::BlockReader;
use self::records::Records;
use self::sniff::Dialect;
use self::sums::{StreamSums, Sums};
use super::breaks::Breaks;
use super::column::{Kind, Origin};
use super::meaning::Meaning;
use super::opened::{Once, Opened, Table};
use super::selection::Selection;
use super::text::{MAX_LINE, Text, TextBlock, TextFile, block_bytes};
use super::unit::{Unit, Units};
use crate::runtime::error::{Error, Result};
use crate::runtime::time::DateOrder;

/// The text that is first looked at, and the most that is when columns start with missing values.
const SAMPLE: usize = 1 << 20;
const LONG_SAMPLE: usize = 16 << 20;
/// The fewest lines that a sample should have.
const SAMPLE_LINES: usize = 32;

const NUL: &str = "it has a NUL byte, which text never has";

struct Csv {
    file: TextFile,
    dialect: Dialect,
    /// A pipe, with the text that was sampled from it.
    pipe: Option<Once<Text>>,
}

/// Looks at more and more of `text`, until each column has shown a value or the limit is reached. Returns the dialect,
/// the rows that were looked at, and whether those are all.
fn sample(text: &mut Text, delimiter: Option<u8>, meaning: &Meaning) -> Result<(Dialect, usize, bool)> {
    let mut length = SAMPLE;
    loop {
        let (bytes, is_all) = text.peek(length)?;
        let whole = if is_all { bytes } else { &bytes[..Breaks::of_lines(bytes).end.unwrap_or(0)] };
        if bytes.split(|&byte| byte == b'\n').next().is_some_and(|first_line| first_line.contains(&0)) {
            return Err(Error::input(format!(
                "{NUL}, and it is not Parquet, Arrow or .npy; if it is UTF-16 with no BOM, give --encoding utf-16le"
            )));
        }
        let lines = memchr::memchr2_iter(b'\n', b'\r', whole).count();
        if is_all || lines > SAMPLE_LINES || (lines > 0 && length >= MAX_LINE) {
            let dialect = sniff::sniff(whole, delimiter, meaning)?;
            let is_sure = dialect.columns.iter().all(|column| column.kind != Kind::Empty);
            if is_all || is_sure || length >= LONG_SAMPLE {
                let mut records = Records::new(&whole[dialect.start..], dialect.syntax);
                let mut rows = 0;
                while records.advance() {
                    rows += 1;
                }
                return Ok((dialect, rows, is_all));
            }
        } else if length >= MAX_LINE {
            return Err(Error::input("the first line is past the limit of 64M; is this a CSV file?"));
        }
        length *= 4;
    }
}

pub(super) fn open(
    file: TextFile,
    mut text: Text,
    is_pipe: bool,
    delimiter: Option<u8>,
    meaning: &Meaning,
) -> Result<Opened<'static>> {
    let (mut dialect, rows, is_all) = sample(&mut text, delimiter, meaning)?;
    // A column that has shown no value yet is read as numbers, and is left out if it never has one.
    for column in &mut dialect.columns {
        if !is_all && column.kind == Kind::Empty && column.origin == Origin::Stored {
            column.kind = Kind::Number;
        }
    }
    let share = if is_all { 1.0 } else { text.consumed() as f64 / file.file.size as f64 };
    let rows = (is_all || !is_pipe).then(|| (rows as f64 / share) as u64);
    let columns = dialect.columns.clone();
    let pipe = is_pipe.then(|| Once::new(text));
    Ok(Opened { table: Box::new(Csv { file, dialect, pipe }), columns, rows })
}

impl Csv {
    /// The rows of `text`, which is the whole file, in blocks.
    fn blocks(&self, mut text: Text) -> Result<impl Iterator<Item = Result<TextBlock>> + use<>> {
        let Dialect { start, syntax, .. } = self.dialect;
        let (head, _) = text.peek(start + 1)?;
        if head.len() < start {
            return Err(super::blob::changed());
        }
        text.take(start);
        let length = block_bytes(self.dialect.columns.len());
        Ok(std::iter::from_fn(move || text.block(length, Some(syntax.delimiter)).transpose()))
    }

    fn units_of(&self, text: Text, selection: Selection) -> Result<Units<'_>> {
        let reader = Arc::new(BlockReader::new(&self.dialect, selection));
        let mut stream_sums = self.pipe.is_some().then(|| StreamSums::new(reader.summed.len()));
        Ok(Box::new(self.blocks(text)?.map(move |block| {
            let mut block = block?;
            let reader = reader.clone();
            let earlier = if block.is_last && !block.is_first { stream_sums.take() } else { None };
            let to_last_block = if block.is_last { None } else { stream_sums.as_mut().map(StreamSums::sender) };
            Ok(Unit::new(2 * block.bytes.len() + block.window, block.stored, block.lines, move |batch, sink| {
                if let Some(at) = memchr::memchr(0, &block.bytes) {
                    let error = Error::input(format!("{NUL}; restore the file, or remove the byte"));
                    return Err(error.at(block.place(at)));
                }
                if block.is_last
                    && !reader.selection.is_every_row
                    && let Some(Footer { start, lines }) = self.footer(&block, &reader, earlier)?
                {
                    block.bytes.truncate(start);
                    batch.lines_left_out += lines;
                }
                let sums = reader.read(&block, to_last_block.is_some(), batch, sink)?;
                if let Some(sender) = to_last_block {
                    // Nobody listens if the last block has no need of them.
                    sender.send(sums).ok();
                }
                Ok(())
            }))
        })))
    }

    /// The totals that end the file's last `block`. The earlier blocks of a stream were summed as they were read. Those
    /// of a file are read again, as a pass may start in the middle of one.
    fn footer(&self, block: &TextBlock, reader: &BlockReader, earlier: Option<StreamSums>) -> Result<Option<Footer>> {
        let dialect = &self.dialect;
        let numeric = Vec::from_iter((0..dialect.columns.len()).filter(|&j| dialect.columns[j].kind == Kind::Number));
        let lines = Lines { dialect, meaning: &reader.selection.meaning, block, compared: &numeric };
        if !may_have_footer(lines) {
            return Ok(None);
        }
        if let Some(earlier) = earlier {
            return find_footer(Lines { compared: &reader.summed, ..lines }, earlier.wait());
        }
        let mut sums = Sums::new(numeric.len());
        if !block.is_first {
            for earlier in self.blocks(self.file.open(None)?)? {
                let block = &earlier?;
                if block.is_last {
                    break;
                }
                for line in (Lines { block, ..lines }).starting_at(0) {
                    sums.add(&line.figures);
                }
            }
        }
        find_footer(lines, sums)
    }
}

impl Table for Csv {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        let text = match &self.pipe {
            Some(pipe) => pipe.take()?,
            None => self.file.open(None)?,
        };
        self.units_of(text, selection)
    }

    fn head(&self, selection: Selection, length: usize) -> Result<Units<'_>> {
        let Some(pipe) = &self.pipe else { return self.units(selection) };
        let mut text = pipe.take()?;
        let Dialect { start, syntax, .. } = self.dialect;
        let (bytes, is_all) = text.peek(start + length)?;
        let breaks = Breaks::of_csv(&bytes[start..], syntax.delimiter, syntax.has_escapes, is_all);
        let whole_records = if is_all { bytes } else { &bytes[..start + breaks.end.unwrap_or(0)] }.to_vec();
        pipe.put_back(text);
        self.units_of(Text::new(Box::new(Cursor::new(whole_records))), selection)
    }

    fn is_csv(&self) -> bool {
        true
    }

    fn date_order(&self) -> Option<DateOrder> {
        self.dialect.order
    }

    fn is_replayable(&self) -> bool {
        self.pipe.is_none()
    }
}
