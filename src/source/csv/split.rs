//! Finds a CSV file's delimiter, by how evenly each candidate splits the first records.

use super::records::{Records, Syntax};
use crate::runtime::error::{Error, Result};
use crate::settings::Decimal;
use crate::source::breaks::Breaks;
use crate::source::meaning::numbers::{is_missing_word, is_number, number_with};

/// The records that decide the delimiter and the header.
pub const RECORDS: usize = 200;
/// The cells of a record that are looked at to choose the delimiter.
const CELLS: usize = 50;
const DELIMITERS: &[u8] = b",;\t|";
/// If none of those splits the records, a space may, provided that over this share of the cells are then numbers.
const NUMERIC_WITH_SPACES: f64 = 0.25;

/// The cells of one record: all of them, and those up to the last that is not empty.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    width: usize,
    used: usize,
}

/// How the first records split at one delimiter.
pub struct Split {
    pub syntax: Syntax,
    /// The most common number of cells, and the records that have it.
    pub width: usize,
    agreeing: usize,
    /// The share of the cells that are numbers.
    numeric: f64,
    /// The most cells that any of those records uses.
    pub used: usize,
    /// The cells that three in four of them use at most, which a stray note beside the table does not raise.
    pub usual: usize,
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
        // Starting at 1 keeps the share of numbers defined when there are no cells.
        let mut cells = 1;
        let mut numbers = 0;
        while shapes.len() < RECORDS && records.advance() {
            if !is_comment(records.line()) {
                shapes.push(Shape { width: records.count(), used: records.used() });
                cells += records.count().min(CELLS);
                numbers += records.cells().take(CELLS).filter(|cell| is_number(cell)).count();
            }
        }
        shapes.sort_unstable();
        let no_records = [Shape::default()];
        let same_widths = shapes.chunk_by(|a, b| a.width == b.width);
        let agreeing = same_widths.max_by_key(|same| same.len()).unwrap_or(&no_records);
        let last = agreeing.len() - 1;
        Self {
            syntax,
            width: agreeing[last].width,
            agreeing: agreeing.len(),
            numeric: numbers as f64 / cells as f64,
            used: agreeing[last].used,
            usual: agreeing[3 * last / 4].used,
        }
    }

    /// The split at the delimiter that fits best. `decimal` is the mark, if that is known.
    pub fn best(text: &[u8], decimal: Option<Decimal>) -> Result<Self> {
        if decimal == Some(Decimal::Comma) && is_one_column_of_numbers(text) {
            return Ok(Self::at(text, b';'));
        }
        let mut splits = Vec::from_iter(DELIMITERS.iter().map(|&delimiter| Self::at(text, delimiter)));
        splits.retain(|split| split.width > 1);
        splits.sort_by(|a, b| b.agreeing.cmp(&a.agreeing).then(b.numeric.total_cmp(&a.numeric)));
        if let [a, b, ..] = &splits[..]
            && a.agreeing == b.agreeing
            && a.numeric == b.numeric
        {
            let a = a.syntax.delimiter as char;
            let b = b.syntax.delimiter as char;
            return Err(Error::input(format!(
                "the delimiter is ambiguous: {a:?} and {b:?} both fit; give --delimiter"
            )));
        }
        if let Some(best) = splits.into_iter().next() {
            return Ok(best);
        }
        let at_spaces = Self::at(text, b' ');
        if at_spaces.width > 1 && at_spaces.numeric > NUMERIC_WITH_SPACES {
            return Ok(at_spaces);
        }
        Ok(Self::at(text, b','))
    }
}

/// Whether the text is one name, and then numbers such as 1,5.
fn is_one_column_of_numbers(text: &[u8]) -> bool {
    let mut lines = text.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let is_value = |line: &[u8]| is_missing_word(line) || number_with(line, Decimal::Comma).is_some();
    lines.next().is_some_and(|name| !name.contains(&b',')) && lines.take(RECORDS).all(is_value)
}
