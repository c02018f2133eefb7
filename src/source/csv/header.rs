//! Finds a CSV file's delimiter, and its header among titles and comments.

use std::collections::HashSet;

use super::records::{Records, Syntax};
use crate::runtime::error::{Error, Result};
use crate::settings::Decimal;
use crate::source::column::check_columns;
use crate::source::excerpt::utf8;
use crate::source::meaning::numbers::{is_missing_word, is_number, number_with};
use crate::source::text::Breaks;

/// The records that decide the delimiter and the header.
const RECORDS: usize = 200;
/// The cells of a record that are looked at to choose the delimiter.
const CELLS: usize = 50;

/// How the first records split at one delimiter.
pub struct Split {
    pub syntax: Syntax,
    /// The most common number of cells, and the records that have it.
    width: usize,
    agreeing: usize,
    /// The share of the cells that are numbers.
    numeric: f64,
    /// The most cells that any of those records uses.
    used: usize,
    /// The cells that three in four of them use at most, which a stray note beside the table does not raise.
    usual: usize,
}

/// Whether a line is a comment whatever follows it. `#id,x` may be a header, and `#1,2` a row.
pub fn is_comment(line: &[u8]) -> bool {
    matches!(line, [b'#'] | [b'#', b' ' | b'\t' | b'#', ..])
}

impl Split {
    pub fn at(text: &[u8], delimiter: u8) -> Self {
        let has_escapes = Breaks::of_csv(text, delimiter, false, true).has_escapes;
        let syntax = Syntax { delimiter, has_escapes };
        let mut records = Records::new(text, syntax);
        let mut shapes = Vec::new();
        let (mut cells, mut numbers) = (1, 0);
        while shapes.len() < RECORDS && records.advance() {
            if !is_comment(records.line()) {
                shapes.push((records.count(), records.used()));
                cells += records.count().min(CELLS);
                numbers += records.cells().take(CELLS).filter(|cell| is_number(cell)).count();
            }
        }
        shapes.sort_unstable();
        let most = shapes.chunk_by(|a, b| a.0 == b.0).max_by_key(|same| same.len()).unwrap_or(&[(0, 0)]);
        let (width, used) = most[most.len() - 1];
        let usual = most[3 * (most.len() - 1) / 4].1;
        Self { syntax, width, agreeing: most.len(), numeric: numbers as f64 / cells as f64, used, usual }
    }

    /// The split at the delimiter that fits best. `decimal` is the mark, if that is known.
    pub fn best(text: &[u8], decimal: Option<Decimal>) -> Result<Self> {
        if decimal == Some(Decimal::Comma) && is_one_column_of_numbers(text) {
            return Ok(Self::at(text, b';'));
        }
        let mut splits = Vec::from_iter(b",;\t|".iter().map(|&delimiter| Self::at(text, delimiter)));
        splits.retain(|split| split.width > 1);
        splits.sort_by(|a, b| b.agreeing.cmp(&a.agreeing).then(b.numeric.total_cmp(&a.numeric)));
        if let [a, b, ..] = &splits[..]
            && (a.agreeing, a.numeric) == (b.agreeing, b.numeric)
        {
            let (a, b) = (a.syntax.delimiter as char, b.syntax.delimiter as char);
            return Err(Error::input(format!(
                "the delimiter is ambiguous: {a:?} and {b:?} both fit; give --delimiter"
            )));
        }
        let spaces = || Some(Self::at(text, b' ')).filter(|split| split.width > 1 && split.numeric > 0.25);
        Ok(splits.into_iter().next().or_else(spaces).unwrap_or_else(|| Self::at(text, b',')))
    }
}

/// Whether the text is one name, and then numbers such as 1,5.
fn is_one_column_of_numbers(text: &[u8]) -> bool {
    let mut lines = text.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let is_value = |line: &[u8]| is_missing_word(line) || number_with(line, Decimal::Comma).is_some();
    lines.next().is_some_and(|name| !name.contains(&b',')) && lines.take(RECORDS).all(is_value)
}

/// What one of the first records looks like.
#[derive(Clone, Copy)]
struct Look {
    is_comment: bool,
    has_number: bool,
    has_number_or_gap: bool,
}

/// The next two records of `text`.
fn look_ahead(text: &[u8], syntax: Syntax) -> [Option<Look>; 2] {
    let mut records = Records::new(text, syntax);
    [(); 2].map(|()| {
        records.advance().then(|| {
            let has_number = records.cells().any(is_number);
            Look {
                is_comment: is_comment(records.line()) || (records.line().starts_with(b"#") && !has_number),
                has_number,
                has_number_or_gap: has_number || records.cells().any(is_missing_word),
            }
        })
    })
}

/// The names, and where the rows start. The header is the first record that names most of the columns, as a title
/// does not. It may be the last line of a comment, which is where NumPy puts it.
pub fn find(text: &[u8], split: &Split) -> Result<(Vec<String>, usize)> {
    let no_header = |remedy: &str| Error::input(format!("no header is there that names each column; {remedy}"));
    let syntax = split.syntax;
    let mut lines = Records::new(text, syntax);
    let mut tried = 0;
    while tried < RECORDS && lines.advance() {
        let start = lines.end_of_line();
        let [next, after] = look_ahead(&text[start..], syntax);
        let has_value = |look: Option<Look>| look.map(|look| look.has_number_or_gap);
        let header_follows = (has_value(next), has_value(after)) == (Some(false), Some(true));
        let is_marked = lines.line().starts_with(b"#");
        let words_follow = next.is_some_and(|next| !next.has_number) && after.is_some_and(|after| after.has_number);
        if is_marked && (next.is_some_and(|next| next.is_comment) || words_follow) {
            continue;
        }
        tried += 1;

        // The mark is not a part of the first name, unless that is one such as "# of rooms".
        let unmarked = lines.line().strip_prefix(b"# ").filter(|rest| !rest.starts_with(b"of "));
        let mut without_mark = Records::new(unmarked.unwrap_or_default().trim_ascii_start(), syntax);
        let is_unmarked = without_mark.advance() && without_mark.count() == split.width;
        let record = if is_unmarked { &without_mark } else { &lines };
        if is_marked && record.count() != split.width {
            continue;
        }
        let named = record.cells().filter(|cell| !cell.is_empty()).count();
        let numbers = record.cells().filter(|cell| is_number(cell)).count();
        // A title can split into as many cells as a header, which then follows it: words, and then numbers.
        let is_prose =
            numbers > 0 || lines.line().windows(2).any(|pair| pair == [syntax.delimiter, b' '] || pair == b": ");
        // pandas leaves the first name empty for its index, and R leaves it out.
        let lacks_first = named > 1
            && record.count() + 1 == split.width
            && split.used == split.width
            && has_value(next) == Some(true)
            && numbers == 0;
        let names_most = 2 * named > split.usual || (record.cell(0).is_empty() && named + 1 == split.usual);
        if (is_prose && header_follows) || !(lacks_first || (names_most && record.count() >= split.usual)) {
            continue;
        }
        let counts_up = || {
            record.cells().filter(|cell| !cell.is_empty()).zip(0..).all(|(cell, k)| cell == k.to_string().as_bytes())
        };
        if numbers == named && (named < 3 || !counts_up()) {
            let remedy = "a line of numbers alone is taken for a row, so add a line of names, or make one name a word";
            return Err(no_header(remedy));
        }
        if lacks_first && !starts_with_row_names(&text[start..], syntax) {
            return Err(Error::input(format!(
                "the header has {} names and the rows have {} cells, and their first cells are not row names; \
                 add the missing name to the header",
                record.count(),
                split.width
            )));
        }
        check_columns(record.count())?;
        let names =
            lacks_first.then_some(&[][..]).into_iter().chain(record.cells()).take(record.used().max(split.used));
        return Ok((names.map(|name| Ok(utf8(name)?.to_owned())).collect::<Result<_>>()?, start));
    }
    Err(no_header("add a line of names, or give --delimiter"))
}

/// R's row names are all different, and are whole numbers or text.
fn starts_with_row_names(rows: &[u8], syntax: Syntax) -> bool {
    let mut records = Records::new(rows, syntax);
    let mut seen = HashSet::new();
    while records.advance() {
        let name = records.cell(0);
        let is_fraction = is_number(name) && !name.iter().all(u8::is_ascii_digit) && !records.line().starts_with(b"\"");
        if is_fraction || !seen.insert(name.to_vec()) {
            return false;
        }
    }
    true
}
