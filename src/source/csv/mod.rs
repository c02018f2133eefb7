//! CSV and TSV, as spreadsheets and people write them. Blocks are parsed in parallel.

mod cells;
mod records;
mod sniff;

use std::borrow::Cow;
use std::io::Read;
use std::sync::{Arc, Mutex};

use arrow::array::StringBuilder;

use self::records::Records;
use self::sniff::Dialect;
use super::blob::Found;
use super::dataset::take_once;
use super::text::{Compression, MAX_LINE, Text, TextBlock, last_break};
use super::{Batch, Form, Kind, Opened, Origin, Selection, Sink, Table, Unit, Units, excerpt};
use crate::error::{Error, Result};
use crate::options::{Decimal, Reading};
use crate::time;
use crate::words::counted;

/// The text that is first looked at, and the most that is when columns start with gaps.
const SAMPLE: usize = 1 << 20;
const LONG_SAMPLE: usize = 16 << 20;

struct Csv {
    file: Found,
    compression: Compression,
    dialect: Dialect,
    /// A pipe, with the text that was sampled from it.
    pipe: Option<Mutex<Option<Text>>>,
}

fn utf8(cell: &[u8]) -> Result<&str> {
    str::from_utf8(cell).map_err(|_| Error::input(format!("{} is not UTF-8; save the file as UTF-8", excerpt(cell))))
}

pub(super) fn open(
    file: &Found,
    pipe: Option<Box<dyn Read + Send>>,
    compression: Compression,
    reading: &Reading,
) -> Result<Opened<'static>> {
    let is_pipe = pipe.is_some();
    let mut text = Text::new(pipe.map_or_else(|| file.stream(), Ok)?, compression)?;
    let mut length = SAMPLE;
    let (mut dialect, rows, is_all) = loop {
        let (bytes, is_all) = text.peek(length)?;
        let whole = if is_all { bytes } else { &bytes[..last_break(bytes, None).end.unwrap_or(0)] };
        let lines = memchr::memchr2_iter(b'\n', b'\r', whole).count();
        if is_all || lines > 32 || (lines > 0 && length >= MAX_LINE) {
            let (dialect, is_unsure) = sniff::sniff(whole, reading)?;
            if is_all || !is_unsure || length >= LONG_SAMPLE {
                let mut records = Records::new(&whole[dialect.start..], dialect.delimiter);
                break (dialect, std::iter::from_fn(|| records.advance().then_some(())).count() as f64, is_all);
            }
        } else if length >= MAX_LINE {
            return Err(Error::input("the first line is past the limit of 64M; is this a CSV file?"));
        }
        length *= 4;
    };
    // A column that has shown no value yet is read as numbers, and is left out if it never has one.
    let unseen = dialect
        .columns
        .iter_mut()
        .filter(|column| !is_all && column.kind == Kind::Empty && column.origin == Origin::Stored);
    unseen.for_each(|column| column.kind = Kind::Number);
    let share = if is_all { 1.0 } else { text.consumed() as f64 / file.size as f64 };
    let rows = (is_all || !is_pipe).then(|| (rows / share) as u64);
    let (columns, pipe) = (dialect.columns.clone(), is_pipe.then(|| Mutex::new(Some(text))));
    Ok(Opened { table: Box::new(Csv { file: file.clone(), compression, dialect, pipe }), columns, rows })
}

impl Table for Csv {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        let mut text = match &self.pipe {
            Some(pipe) => take_once(pipe)?,
            None => Text::new(self.file.stream()?, self.compression)?,
        };
        let dialect = &self.dialect;
        if text.peek(dialect.start + 1)?.0.len() < dialect.start {
            return Err(super::blob::changed());
        }
        text.take(dialect.start);
        let (selection, length) = (Arc::new(selection), (dialect.columns.len() << 14).clamp(4 << 20, 32 << 20));
        let blocks = std::iter::from_fn(move || text.block(length, Some(dialect.delimiter)).transpose());
        Ok(Box::new(blocks.map(move |block| {
            let (block, selection) = (block?, selection.clone());
            Ok(Unit::new(2 * block.bytes.len(), block.stored, block.lines, move |batch, sink| {
                dialect.read(&block, &selection, batch, sink)
            }))
        })))
    }

    fn is_csv(&self) -> bool {
        true
    }

    fn is_replayable(&self) -> bool {
        self.pipe.is_none()
    }
}

impl Dialect {
    fn read(&self, block: &TextBlock, selection: &Selection, batch: &mut Batch, sink: Sink) -> Result<()> {
        let mut records = Records::new(&block.bytes, self.delimiter);
        records.kept_width = selection.is_every_row.then_some(self.columns.len());
        let mut texts: Vec<StringBuilder> = batch.arrays.iter().map(|_| StringBuilder::new()).collect();
        let (mut offsets, stride) = (Vec::with_capacity(selection.rows), batch.tile.numbers.stride());
        loop {
            offsets.clear();
            let numbers = batch.tile.numbers.values_mut();
            while offsets.len() < selection.rows && records.advance() {
                self.check_width(&records).map_err(|error| error.at(block.place(records.start)))?;
                for &(j, form) in &selection.columns {
                    let cell = records.cell(j);
                    let stored = match form {
                        Form::Number(to) => self.number(j, cell).map(|x| numbers[to * stride + offsets.len()] = x),
                        Form::Time(to) => self.time(j, cell).map(|x| numbers[to * stride + offsets.len()] = x),
                        Form::Levels(to) => self
                            .level(j, cell, selection.coded.contains(&to))
                            .map(|level| texts[to].append_value(level)),
                        Form::Raw(to) => {
                            utf8(cell).map(|text| texts[to].append_option((!text.is_empty()).then_some(text)))
                        }
                        Form::List { .. } => Err(Error::input("a CSV file cannot hold the lists that are needed here")),
                    };
                    stored.map_err(|error| error.in_column(&self.columns[j].name).at(block.place(records.start)))?;
                }
                offsets.push(records.start);
            }
            if offsets.is_empty() {
                return Ok(());
            }
            for &(_, form) in &selection.columns {
                if let Form::Levels(to) | Form::Raw(to) = form {
                    batch.arrays[to] = Arc::new(texts[to].finish());
                }
            }
            batch.tile.rows = offsets.len();
            sink(batch, &|row| block.place(offsets[row]))?;
        }
    }

    #[inline]
    fn check_width(&self, records: &Records) -> Result<()> {
        let (cells, names) = (records.count(), self.columns.len());
        if cells == names || (cells > names && records.used() <= names) {
            return Ok(());
        }
        let error = Error::input(format!(
            "it has {}, and the header has {names}; correct the line, or restore the file if it was cut",
            counted(cells as u64, "cell")
        ));
        Err(self.columns.get(cells).into_iter().fold(error, |error, column| error.in_column(&column.name)))
    }

    #[inline]
    fn number(&self, j: usize, cell: &[u8]) -> Result<f64> {
        let may_be_missing = !self.missing.is_empty() || !cell.last().is_some_and(u8::is_ascii_digit);
        if may_be_missing && cells::is_missing(cell, &self.missing) {
            return Ok(f64::NAN);
        }
        let number = cells::number(cell, self.decimals[j]).map_err(Error::input)?;
        Ok(if self.missing_numbers.contains(&number) { f64::NAN } else { number })
    }

    fn time(&self, j: usize, cell: &[u8]) -> Result<f64> {
        let is_date = cell.get(4) == Some(&b'-');
        match if is_date { None } else { self.number(j, cell).ok() } {
            Some(seconds) => Ok(seconds),
            None => time::parse(utf8(cell)?, self.order).map_err(Error::input),
        }
    }

    /// Among words, NA is a word. Among codes it is a gap, and a number or a truth value gets the
    /// name that it has in a typed format. Which of the two holds is the column's role, never the
    /// other cells of this file.
    fn level<'a>(&self, j: usize, cell: &'a [u8], is_coded: bool) -> Result<Cow<'a, str>> {
        if cell == b"\\N"
            || self.missing.iter().any(|word| word.as_bytes() == cell)
            || (is_coded && cells::is_missing(cell, &[]))
        {
            return Ok("".into());
        }
        let text = utf8(cell)?;
        Ok(match is_coded.then(|| cells::number_with(cell, self.decimals[j].unwrap_or(Decimal::Point))).flatten() {
            Some(number) if self.missing_numbers.contains(&number) => "".into(),
            Some(_) if cell[0].is_ascii_alphabetic() => text.to_lowercase().into(),
            // Digits alone are kept as they are: they may start with 0, or be too many for a float.
            Some(number) if text.contains(['.', ',', '+']) => (number + 0.0).to_string().into(),
            _ => text.into(),
        })
    }
}
