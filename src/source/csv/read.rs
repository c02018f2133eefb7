//! Parses a block of CSV into batches.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{AsArray, StringBuilder};

use super::line::Lines;
use super::plain::PlainLines;
use super::records::Records;
use super::sniff::Dialect;
use super::subtotals::Subtotals;
use super::sums::Sums;
use crate::runtime::error::{Error, Result};
use crate::source::batch::{Batch, Sink};
use crate::source::column::Kind;
use crate::source::excerpt::utf8;
use crate::source::meaning::numbers::{is_number, trim};
use crate::source::meaning::{Holder, Meaning};
use crate::source::projection::Form;
use crate::source::selection::{SelectedColumn, Selection};
use crate::source::text::TextBlock;

/// After this many lines in a row that are not plain, the rest of a block is not tried.
const MOST_MISSES: usize = 32;

/// What the blocks of one pass over a file share.
pub struct BlockReader<'a> {
    dialect: &'a Dialect,
    pub selection: Selection,
    /// The numeric columns that are summed as they are read, and the form in which each is wanted.
    pub summed: Vec<usize>,
    summed_forms: Vec<Form>,
}

impl<'a> BlockReader<'a> {
    pub fn new(dialect: &'a Dialect, selection: Selection) -> Self {
        let mut numeric = Vec::from_iter(&selection.columns);
        numeric.retain(|wanted| dialect.columns[wanted.column].kind == Kind::Number && !selection.is_every_row);
        // Codes take parsing of their own, so they are summed only if nothing else can show a total.
        if numeric.iter().any(|wanted| matches!(wanted.form, Form::Number(_))) {
            numeric.retain(|wanted| matches!(wanted.form, Form::Number(_)));
        } else {
            numeric.retain(|wanted| matches!(wanted.form, Form::Levels(_)));
        }
        numeric.sort_by_key(|wanted| wanted.column);
        numeric.dedup_by_key(|wanted| wanted.column);
        let (summed, summed_forms) = numeric.iter().map(|wanted| (wanted.column, wanted.form)).unzip();
        Self { dialect, selection, summed, summed_forms }
    }

    /// Sends the rows of `block` to the sink. Returns their sums, which are sure to be taken only if it `needs_sums`.
    pub fn read(&self, block: &TextBlock, needs_sums: bool, batch: &mut Batch, sink: Sink) -> Result<Sums> {
        let Self { dialect, ref selection, .. } = *self;
        let meaning = &*selection.meaning;
        let mut records = dialect.records(block);
        records.kept_width = selection.is_every_row.then_some(dialect.columns.len());
        let mut texts: Vec<StringBuilder> = batch.arrays.iter().map(|_| StringBuilder::new()).collect();
        let mut offsets = Vec::with_capacity(selection.rows);
        let stride = batch.tile.numbers.stride();
        let mut plain = PlainLines::new(dialect, selection);
        let of_text = Vec::from_iter(selection.columns.iter().filter(|wanted| !matches!(wanted.form, Form::Number(_))));
        let lines = Lines { dialect, meaning, block, compared: &self.summed };
        let mut subtotals = Subtotals::new(lines, &self.numeric_columns().collect());
        let is_summed = !self.summed.is_empty() && (needs_sums || subtotals.can_occur());
        let in_cell = |error: Error, start, j: usize| error.in_column(&dialect.columns[j].name).at(block.place(start));
        let mut misses = 0;
        loop {
            offsets.clear();
            let numbers = batch.tile.numbers.values_mut();
            while offsets.len() < selection.rows {
                let row = offsets.len();
                if misses < MOST_MISSES
                    && let Some(plain) = &mut plain
                {
                    let start = records.end_of_line();
                    let to = numbers.get_mut(row..).unwrap_or_default();
                    if let Some(line_break) = plain.read(&block.bytes, start, to, stride) {
                        let cell = |j: usize| &block.bytes[plain.cells[j].clone()];
                        for &&SelectedColumn { column: j, form, .. } in &of_text {
                            put_text(cell(j), form, &mut texts).map_err(|error| in_cell(error, start, j))?;
                        }
                        if is_summed {
                            subtotals.look_at(row, cell);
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
                if !self.is_row(&mut records).map_err(|error| error.at(block.place(records.start)))? {
                    batch.lines_left_out += 1;
                    continue;
                }
                for &SelectedColumn { column: j, form, .. } in &selection.columns {
                    let stored = match form {
                        Form::Number(to) => meaning
                            .number_in_csv(records.cell(j), dialect.decimals[j])
                            .map(|number| numbers[to * stride + row] = number)
                            .map_err(Error::input),
                        _ => put_text(records.padded_cell(j), form, &mut texts),
                    };
                    stored.map_err(|error| in_cell(error, records.start, j))?;
                }
                if is_summed {
                    subtotals.look_at(row, |j| records.padded_cell(j));
                }
                offsets.push(records.start);
            }
            if offsets.is_empty() {
                return subtotals.finish();
            }
            for wanted in &selection.columns {
                if let Form::Levels(to) | Form::Raw(to) = wanted.form {
                    batch.arrays[to] = Arc::new(texts[to].finish());
                    batch.holders[to] = Holder::Csv(dialect.decimals[wanted.column]);
                }
            }
            if is_summed {
                self.sum_tile(batch, &offsets, &mut subtotals);
            }
            batch.tile.rows = offsets.len();
            sink(batch, &|row| block.place(offsets[row]))?;
        }
    }

    fn sum_tile(&self, batch: &Batch, offsets: &[usize], subtotals: &mut Subtotals) {
        let numbers_of = |&form: &Form| match form {
            Form::Levels(array) => {
                let (cells, holder) = batch.values(array);
                let number = |cell: Option<&str>| self.selection.meaning.number_in_text(cell?, holder).ok();
                cells.as_string::<i32>().iter().map(|cell| number(cell).unwrap_or(f64::NAN)).collect()
            }
            Form::Number(j) => Cow::Borrowed(batch.tile.numbers.column(j)),
            Form::Raw(_) | Form::List { .. } => unreachable!("only numbers and codes are summed"),
        };
        subtotals.add_tile(&Vec::from_iter(self.summed_forms.iter().map(numbers_of)), offsets);
    }

    /// The places in the file of the columns whose every cell must be a number.
    fn numeric_columns(&self) -> impl Iterator<Item = usize> {
        let is_text = |form| matches!(form, Form::Raw(_) | Form::Levels(_));
        self.selection.columns.iter().filter(move |wanted| !is_text(wanted.form)).map(|wanted| wanted.column)
    }

    /// Whether the current record is a row, and not a comment or a repeated header. Fails if it lacks cells.
    #[inline]
    fn is_row(&self, records: &mut Records) -> Result<bool> {
        let dialect = self.dialect;
        let is_every_row = self.selection.is_every_row;
        if records.padded_cell(0).starts_with(b"#") && dialect.is_comment(records) {
            if !(is_every_row && is_row_after_first_cell(dialect, records, &self.selection.meaning)) {
                return Ok(false);
            }
            if self.numeric_columns().any(|column| column == 0) {
                let message = "this line starts with '# ', and may be a comment or a row; remove the line, or the '# '";
                return Err(Error::input(message));
            }
        }
        if dialect.repeats.is_repeat(records)? {
            if !is_every_row {
                return Ok(false);
            }
            // Its place in the output is kept, as that of a row of empty cells is.
            records.clear(dialect.columns.len());
        }
        dialect.check_width(records).map(|()| true)
    }
}

/// Whether the cells after the first are all there, and have no word where a number belongs.
#[cold]
fn is_row_after_first_cell(dialect: &Dialect, records: &Records, meaning: &Meaning) -> bool {
    let mut others = records.cells().zip(&dialect.columns).skip(1);
    let has_all_cells = dialect.columns.len() > 1 && dialect.check_width(records).is_ok();
    has_all_cells
        && others.all(|(cell, column)| column.kind != Kind::Number || is_number(cell) || meaning.is_missing(cell))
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
