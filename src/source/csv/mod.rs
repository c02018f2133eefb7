//! CSV and TSV, as spreadsheets and people write them. Blocks are parsed in parallel.

mod decimal;
mod header;
mod labels;
mod plain;
mod records;
mod repeats;
mod sniff;
mod split;
mod sums;
mod totals;

use std::io::{Cursor, Read};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::StringBuilder;

use self::plain::PlainLines;
use self::records::Records;
use self::sniff::Dialect;
use self::totals::{Footer, Totals};
use super::batch::{Batch, Sink};
use super::breaks::Breaks;
use super::column::{Kind, Origin};
use super::excerpt::utf8;
use super::meaning::numbers::{is_number, trim};
use super::meaning::{Holder, Meaning};
use super::opened::{Opened, STREAM_HEAD, Table, take_once};
use super::projection::Form;
use super::selection::{SelectedColumn, Selection};
use super::text::{MAX_LINE, Text, TextBlock, TextFile};
use super::unit::{Unit, Units};
use crate::runtime::error::{Error, Result};
use crate::runtime::time::DateOrder;
use crate::runtime::words::counted;

/// The text that is first looked at, and the most that is when columns start with missing values.
const SAMPLE: usize = 1 << 20;
const LONG_SAMPLE: usize = 16 << 20;
/// The fewest lines that a sample should have.
const SAMPLE_LINES: usize = 32;
/// A block has this many bytes for each column, within these limits.
const BLOCK_BYTES_PER_COLUMN: usize = 16 << 10;
const MIN_BLOCK: usize = 4 << 20;
const MAX_BLOCK: usize = 32 << 20;

/// After this many lines in a row that are not plain, the rest of a block is not tried.
const MOST_MISSES: usize = 32;

const NUL: &str = "it has a NUL byte, which text never has";

struct Csv {
    file: TextFile,
    dialect: Dialect,
    /// A pipe, with the text that was sampled from it.
    pipe: Option<Mutex<Option<Text>>>,
}

/// What the start of a file shows.
struct Sample {
    dialect: Dialect,
    rows: usize,
    /// Whether the sample is the whole file.
    is_all: bool,
}

impl Sample {
    /// Looks at more and more of `text`, until each column has shown a value or the limit is reached.
    fn of(text: &mut Text, delimiter: Option<u8>, meaning: &Meaning) -> Result<Self> {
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
                    return Ok(Self { dialect, rows, is_all });
                }
            } else if length >= MAX_LINE {
                return Err(Error::input("the first line is past the limit of 64M; is this a CSV file?"));
            }
            length *= 4;
        }
    }
}

pub(super) fn open(
    file: TextFile,
    pipe: Option<Box<dyn Read + Send>>,
    delimiter: Option<u8>,
    meaning: &Meaning,
) -> Result<Opened<'static>> {
    let is_pipe = pipe.is_some();
    let mut text = file.open(pipe)?;
    let Sample { mut dialect, rows, is_all } = Sample::of(&mut text, delimiter, meaning)?;
    // A column that has shown no value yet is read as numbers, and is left out if it never has one.
    for column in &mut dialect.columns {
        if !is_all && column.kind == Kind::Empty && column.origin == Origin::Stored {
            column.kind = Kind::Number;
        }
    }
    let share = if is_all { 1.0 } else { text.consumed() as f64 / file.file.size as f64 };
    let rows = (is_all || !is_pipe).then(|| (rows as f64 / share) as u64);
    let columns = dialect.columns.clone();
    let pipe = is_pipe.then(|| Mutex::new(Some(text)));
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
        let length = (self.dialect.columns.len() * BLOCK_BYTES_PER_COLUMN).clamp(MIN_BLOCK, MAX_BLOCK);
        Ok(std::iter::from_fn(move || text.block(length, Some(syntax.delimiter)).transpose()))
    }

    fn units_of(&self, text: Text, selection: Selection) -> Result<Units<'_>> {
        let selection = Arc::new(selection);
        let mut may_have_top_total = false;
        Ok(Box::new(self.blocks(text)?.map(move |block| {
            let mut block = block?;
            let selection = selection.clone();
            if block.is_first && !block.is_last && !selection.is_every_row {
                let totals = Totals::new(&self.dialect, &selection.meaning);
                may_have_top_total = totals.may_be_on_top(&block);
                if may_have_top_total && self.pipe.is_some() {
                    totals.refuse_labelled_top(&block)?;
                }
            }
            Ok(Unit::new(2 * block.bytes.len() + block.window, block.stored, block.lines, move |batch, sink| {
                if let Some(at) = memchr::memchr(0, &block.bytes) {
                    return Err(
                        Error::input(format!("{NUL}; restore the file, or remove the byte")).at(block.place(at))
                    );
                }
                if (block.is_first || block.is_last) && !selection.is_every_row {
                    batch.lines_left_out += self.remove_totals(&mut block, may_have_top_total, &selection.meaning)?;
                }
                self.dialect.read(&block, &selection, batch, sink)
            }))
        })))
    }

    /// Checks the file's first or last block for totals. Cuts those that end the file off, and returns how many lines
    /// that was.
    fn remove_totals(&self, block: &mut TextBlock, may_have_top_total: bool, meaning: &Meaning) -> Result<u64> {
        let mut totals = Totals::new(&self.dialect, meaning);
        let may_have_totals = (block.is_first && totals.may_start(block))
            || (block.is_last && (may_have_top_total || totals.may_end(block)));
        if !may_have_totals {
            return Ok(0);
        }
        if !block.is_first && self.pipe.is_some() {
            return totals.refuse_labelled(block).map(|()| 0);
        } else if !block.is_first {
            for earlier in self.blocks(self.file.open(None)?)? {
                let earlier = earlier?;
                if !earlier.is_last {
                    totals.add(&earlier)?;
                }
            }
        }
        let footer = totals.add(block)?;
        totals.refuse_subtotals()?;
        if block.is_last {
            totals.refuse_total_on_top()?;
        }
        let Some(Footer { start, lines }) = footer else { return Ok(0) };
        block.bytes.truncate(start);
        Ok(lines)
    }

    /// A copy of about the first `length` bytes of the pipe, as far as they are whole records.
    fn copy_of_start(&self, pipe: &Mutex<Option<Text>>, length: usize) -> Result<Text> {
        let mut text = take_once(pipe)?;
        let Dialect { start, syntax, .. } = self.dialect;
        let (bytes, is_all) = text.peek(start + length)?;
        let breaks = Breaks::of_csv(&bytes[start..], syntax.delimiter, syntax.has_escapes, is_all);
        let copy = if is_all { bytes } else { &bytes[..start + breaks.end.unwrap_or(0)] }.to_vec();
        *pipe.lock().unwrap_or_else(PoisonError::into_inner) = Some(text);
        Ok(Text::new(Box::new(Cursor::new(copy))))
    }
}

impl Table for Csv {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        let text = match &self.pipe {
            Some(pipe) => take_once(pipe)?,
            None => self.file.open(None)?,
        };
        self.units_of(text, selection)
    }

    fn head(&self, selection: Selection) -> Result<Units<'_>> {
        let Some(pipe) = &self.pipe else { return self.units(selection) };
        let units_in = move |length| {
            let units = self.copy_of_start(pipe, length).and_then(|text| self.units_of(text, selection.clone()));
            units.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        };
        Ok(Box::new(STREAM_HEAD.into_iter().flat_map(units_in)))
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

/// A line that is a row but for the `# ` in its first cell can be scored only if that cell need not be a number.
fn check_first_cell_is_no_number(selection: &Selection) -> Result<()> {
    if selection
        .columns
        .iter()
        .all(|wanted| wanted.column != 0 || matches!(wanted.form, Form::Raw(_) | Form::Levels(_)))
    {
        return Ok(());
    }
    Err(Error::input("this line starts with '# ', and may be a comment or a row; remove the line, or the '# '"))
}

/// Adds a cell, with its padding, to the array that `form` names.
#[inline]
fn put_text(cell: &[u8], form: Form, texts: &mut [StringBuilder]) -> Result<()> {
    match form {
        Form::Levels(to) => utf8(cell).map(|text| texts[to].append_value(text)),
        Form::Raw(to) => utf8(trim(cell)).map(|text| texts[to].append_option((!text.is_empty()).then_some(text))),
        _ => Err(Error::input(
            "a CSV file cannot hold the lists that are needed here; give the rows as Parquet or Arrow",
        )),
    }
}

impl Dialect {
    fn read(&self, block: &TextBlock, selection: &Selection, batch: &mut Batch, sink: Sink) -> Result<()> {
        let mut records = Records::new(&block.bytes, self.syntax_of(block));
        records.kept_width = selection.is_every_row.then_some(self.columns.len());
        let mut texts: Vec<StringBuilder> = batch.arrays.iter().map(|_| StringBuilder::new()).collect();
        let mut offsets = Vec::with_capacity(selection.rows);
        let stride = batch.tile.numbers.stride();
        let meaning = &*selection.meaning;
        let mut plain = PlainLines::new(self, selection);
        let of_text = Vec::from_iter(selection.columns.iter().filter(|wanted| !matches!(wanted.form, Form::Number(_))));
        let mut misses = 0;
        loop {
            offsets.clear();
            let numbers = batch.tile.numbers.values_mut();
            while offsets.len() < selection.rows {
                if let Some(lines) = plain.as_mut().filter(|_| misses < MOST_MISSES) {
                    let start = records.end_of_line();
                    let row = numbers.get_mut(offsets.len()..).unwrap_or_default();
                    if let Some(line_break) = lines.read(&block.bytes, start, row, stride) {
                        for &&SelectedColumn { column: j, form, .. } in &of_text {
                            put_text(&block.bytes[lines.cells[j].clone()], form, &mut texts)
                                .map_err(|error| error.in_column(&self.columns[j].name).at(block.place(start)))?;
                        }
                        records.end = line_break + 1;
                        offsets.push(start);
                        misses = 0;
                        continue;
                    }
                    misses += 1;
                }
                if !records.advance() {
                    break;
                }
                if records.padded_cell(0).starts_with(b"#") && self.is_comment(&records) {
                    if !(selection.is_every_row && self.is_row_after_first_cell(&records, meaning)) {
                        batch.lines_left_out += 1;
                        continue;
                    }
                    check_first_cell_is_no_number(selection).map_err(|error| error.at(block.place(records.start)))?;
                }
                if self.repeats.is_repeat(&records).map_err(|error| error.at(block.place(records.start)))? {
                    if !selection.is_every_row {
                        batch.lines_left_out += 1;
                        continue;
                    }
                    // Its place in the output is kept, as that of a row of empty cells is.
                    records.clear(self.columns.len());
                }
                self.check_width(&records).map_err(|error| error.at(block.place(records.start)))?;
                for &SelectedColumn { column: j, form, .. } in &selection.columns {
                    let stored = match form {
                        Form::Number(to) => meaning
                            .number_in_csv(records.cell(j), self.decimals[j])
                            .map(|number| numbers[to * stride + offsets.len()] = number)
                            .map_err(Error::input),
                        _ => put_text(records.padded_cell(j), form, &mut texts),
                    };
                    stored.map_err(|error| error.in_column(&self.columns[j].name).at(block.place(records.start)))?;
                }
                offsets.push(records.start);
            }
            if offsets.is_empty() {
                return Ok(());
            }
            for wanted in &selection.columns {
                if let Form::Levels(to) | Form::Raw(to) = wanted.form {
                    batch.arrays[to] = Arc::new(texts[to].finish());
                    batch.holders[to] = Holder::Csv(self.decimals[wanted.column]);
                }
            }
            batch.tile.rows = offsets.len();
            sink(batch, &|row| block.place(offsets[row]))?;
        }
    }

    /// A line that starts with `# ` is a row only if it could be one: the first column is text, and the cells are all there.
    fn is_comment(&self, records: &Records) -> bool {
        let could_be_row = || self.columns[0].kind == Kind::Text && self.check_width(records).is_ok();
        split::is_comment(records.line()) && !could_be_row()
    }

    /// Whether the cells after the first are all there, and have no word where a number belongs.
    #[cold]
    fn is_row_after_first_cell(&self, records: &Records, meaning: &Meaning) -> bool {
        let mut others = records.cells().zip(&self.columns).skip(1);
        let has_all_cells = self.columns.len() > 1 && self.check_width(records).is_ok();
        has_all_cells
            && others.all(|(cell, column)| column.kind != Kind::Number || is_number(cell) || meaning.is_missing(cell))
    }

    #[inline]
    fn check_width(&self, records: &Records) -> Result<()> {
        let cells = records.count();
        let names = self.columns.len();
        if cells == names || (cells > names && records.used() <= names) {
            return Ok(());
        }
        if cells > names {
            self.repeats.check_line_break(records)?;
        }
        let error = Error::input(format!(
            "it has {}, and the header has {names}; correct the line, or restore the file if it was cut",
            counted(cells as u64, "cell")
        ));
        Err(match self.columns.get(cells) {
            Some(first_lacking) => error.in_column(&first_lacking.name),
            None => error,
        })
    }
}
