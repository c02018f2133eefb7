//! Finds a CSV file's header among titles and comments.

use std::collections::HashSet;

use super::records::{Records, Syntax};
use super::repeats::Repeats;
use super::split::{RECORDS, Split, is_comment};
use crate::runtime::error::{Error, Result};
use crate::source::column::check_columns;
use crate::source::excerpt::utf8;
use crate::source::meaning::numbers::{is_missing_word, is_number};

/// The names 0, 1, 2 and so on, which pandas writes, are a header only if there are at least this many.
const MIN_NUMBERED_NAMES: usize = 3;

pub struct Header {
    pub names: Vec<String>,
    /// Where the rows start in the text.
    pub rows_start: usize,
    pub repeats: Repeats,
}

/// What one of the first records looks like.
#[derive(Clone, Copy)]
struct Look {
    is_comment: bool,
    has_number: bool,
    /// Whether it has a number or a missing value, as a row does and a header does not.
    has_value: bool,
}

impl Look {
    fn at_next(records: &mut Records) -> Option<Self> {
        if !records.advance() {
            return None;
        }
        let has_number = records.cells().any(is_number);
        Some(Self {
            is_comment: is_comment(records.line()) || (records.line().starts_with(b"#") && !has_number),
            has_number,
            has_value: has_number || records.cells().any(is_missing_word),
        })
    }
}

/// Whether the first record has a word above a column of numbers. A row has a number or a missing value there.
fn starts_with_names_of_numbers(text: &[u8], syntax: Syntax) -> bool {
    let mut records = Records::new(text, syntax);
    if !records.advance() {
        return false;
    }
    let is_word = Vec::from_iter(records.cells().map(|cell| !is_missing_word(cell)));
    // By how many the numbers outnumber the words below each cell.
    let mut leads = vec![0; is_word.len()];
    for _ in 0..RECORDS {
        if !records.advance() {
            break;
        }
        // A title has fewer cells than the rows.
        if records.cells().skip(is_word.len()).any(is_number) {
            return true;
        }
        for (lead, cell) in leads.iter_mut().zip(records.cells()).filter(|(_, cell)| !is_missing_word(cell)) {
            *lead += if is_number(cell) { 1 } else { -1 };
        }
    }
    is_word.into_iter().zip(leads).any(|(is_word, lead)| is_word && lead > 0)
}

/// A record that may be the header.
struct Candidate<'a> {
    record: &'a Records<'a>,
    split: &'a Split,
    /// Its cells that are not empty, and those that are numbers.
    named: usize,
    numbers: usize,
}

impl<'a> Candidate<'a> {
    fn new(record: &'a Records<'a>, split: &'a Split) -> Self {
        let named = record.cells().filter(|cell| !cell.is_empty()).count();
        let numbers = record.cells().filter(|cell| is_number(cell)).count();
        Self { record, split, named, numbers }
    }

    /// Whether it reads like a title. `line` is the record as it is written.
    fn is_prose(&self, line: &[u8]) -> bool {
        let is_punctuation = |pair: &[u8]| pair == [self.split.syntax.delimiter, b' '] || pair == b": ";
        self.numbers > 0 || line.windows(2).any(is_punctuation)
    }

    /// Whether it names most columns. pandas leaves the first name empty for its index.
    fn names_most(&self) -> bool {
        let usual = self.split.usual;
        let names_all_but_index = self.record.cell(0).is_empty() && self.named + 1 == usual;
        self.record.count() >= usual && (2 * self.named > usual || names_all_but_index)
    }

    /// Whether it is one name short, as R leaves out the name of its row names.
    fn is_one_name_short(&self) -> bool {
        let width = self.split.width;
        self.named > 1 && self.numbers == 0 && self.record.count() + 1 == width && self.split.used == width
    }

    /// Whether it has only numbers, and those are not the names 0, 1, 2 and so on.
    fn is_row_of_numbers(&self) -> bool {
        if self.numbers != self.named {
            return false;
        }
        let names = self.record.cells().filter(|cell| !cell.is_empty());
        self.named < MIN_NUMBERED_NAMES || names.enumerate().any(|(k, name)| name != k.to_string().as_bytes())
    }

    /// Its names, after an empty one if it `lacks_first`.
    fn names(&self, lacks_first: bool) -> Result<Vec<String>> {
        check_columns(self.record.count())?;
        let columns = self.record.used().max(self.split.used);
        let mut names = if lacks_first { vec![String::new()] } else { Vec::new() };
        for cell in self.record.cells().take(columns - names.len()) {
            names.push(utf8(cell)?.to_owned());
        }
        Ok(names)
    }
}

fn no_header(remedy: &str) -> Error {
    Error::input(format!("no header that names each column was found; {remedy}"))
}

/// The record in `line` after its comment mark, if it then has a cell for each column. The mark is not a part of the
/// first name, unless that is one such as "# of rooms", or would then be the name of another column.
fn without_mark<'a>(line: &'a [u8], split: &Split) -> Option<Records<'a>> {
    let rest = line.strip_prefix(b"# ").filter(|rest| !rest.starts_with(b"of "))?;
    let mut record = Records::new(rest.trim_ascii_start(), split.syntax);
    let has_all_cells = record.advance() && record.count() == split.width;
    let is_header = has_all_cells && record.cells().skip(1).all(|name| name != record.cell(0));
    is_header.then_some(record)
}

/// The header is the first record that names most of the columns, as a title does not. It may be the last line of a
/// comment, which is where NumPy puts it.
pub fn find(text: &[u8], split: &Split) -> Result<Header> {
    let mut lines = Records::new(text, split.syntax);
    let mut tried = 0;
    while tried < RECORDS && lines.advance() {
        let rows_start = lines.end_of_line();
        let rows = &text[rows_start..];
        let mut following = Records::new(rows, split.syntax);
        let next = Look::at_next(&mut following);
        let after_next = Look::at_next(&mut following);
        let is_marked = lines.line().starts_with(b"#");
        // A line with a `#` is only a comment if another follows, or a header does.
        let leaves_comment =
            |next: Look| next.is_comment || (!next.has_number && starts_with_names_of_numbers(rows, split.syntax));
        if is_marked && next.is_some_and(leaves_comment) {
            continue;
        }
        tried += 1;

        let unmarked = without_mark(lines.line(), split);
        let record = unmarked.as_ref().unwrap_or(&lines);
        if is_marked && record.count() != split.width {
            continue;
        }
        let candidate = Candidate::new(record, split);
        let is_row = |look: Option<Look>| look.is_some_and(|look| look.has_value);
        // A title can split into as many cells as a header, which then follows it: words, and then numbers.
        if candidate.is_prose(lines.line()) && !is_row(next) && is_row(after_next) {
            continue;
        }
        let lacks_first = candidate.is_one_name_short() && is_row(next);
        if !lacks_first && !candidate.names_most() {
            continue;
        }
        if candidate.is_row_of_numbers() {
            let remedy = "a line of numbers alone is taken for a row, so add a line of names, or make one name a word";
            return Err(no_header(remedy));
        }
        let repeats = Repeats::of(record, rows, split.syntax);
        if lacks_first && !starts_with_row_names(rows, split.syntax, &repeats) {
            return Err(Error::input(format!(
                "the header has {} names and the rows have {} cells, and their first cells are not row names; \
                 add the missing name to the header",
                record.count(),
                split.width
            )));
        }
        return Ok(Header { names: candidate.names(lacks_first)?, rows_start, repeats });
    }
    Err(no_header("add a line of names, or give --delimiter"))
}

/// R's row names are whole numbers or text, and are all different within each of the files that were joined.
fn starts_with_row_names(rows: &[u8], syntax: Syntax, repeats: &Repeats) -> bool {
    let mut records = Records::new(rows, syntax);
    let mut seen = HashSet::new();
    while records.advance() {
        if repeats.find(&records).is_some() {
            seen.clear();
            continue;
        }
        let name = records.cell(0);
        let is_fraction = is_number(name) && !name.iter().all(u8::is_ascii_digit) && !records.line().starts_with(b"\"");
        if is_fraction || !seen.insert(name.to_vec()) {
            return false;
        }
    }
    true
}
