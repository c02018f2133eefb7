//! Learns from the start of a CSV file its decimal mark, and what each column holds.

use std::collections::HashSet;

use super::header::{self, Header};
use super::records::{Records, Syntax};
use super::repeats::Repeats;
use super::split::{Split, is_comment};
use crate::runtime::error::{Error, Result};
use crate::runtime::time::{DateOrder, Spelled};
use crate::runtime::words::counted;
use crate::settings::Decimal;
use crate::source::column::{Column, Kind, Origin};
use crate::source::meaning::Meaning;
use crate::source::meaning::numbers::number_with;
use crate::source::text::TextBlock;

/// The values that decide a column's kind.
const VALUES: usize = 1000;
/// In a wide file, all columns together get this many values, but each gets at least the minimum.
const TOTAL_VALUES: usize = 1_000_000;
const MIN_VALUES: usize = 16;
/// Distinct numbers and words are counted up to this many.
const MAX_DISTINCT: usize = 64;
/// A minority of numbers or of times still decides the kind, if there are over this many for each distinct word.
const NUMBERS_PER_WORD: usize = 2;
const TIMES_PER_WORD: usize = 8;

#[derive(Debug, Clone)]
pub struct Dialect {
    pub syntax: Syntax,
    /// Where the rows start.
    pub start: usize,
    /// Each column's mark, where that is known.
    pub decimals: Vec<Option<Decimal>>,
    /// The order that the first dates of any column show.
    pub order: Option<DateOrder>,
    pub columns: Vec<Column>,
    pub repeats: Repeats,
}

impl Dialect {
    pub fn records<'a>(&self, block: &'a TextBlock) -> Records<'a> {
        Records::new(&block.bytes, Syntax { has_escapes: block.has_escapes, ..self.syntax })
    }

    /// A line that starts with `# ` is a row only if it could be one: the first column is text, and the cells are all there.
    pub fn is_comment(&self, records: &Records) -> bool {
        let could_be_row = || self.columns[0].kind == Kind::Text && self.check_width(records).is_ok();
        is_comment(records.line()) && !could_be_row()
    }

    #[inline]
    pub fn check_width(&self, records: &Records) -> Result<()> {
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

/// The values seen in one column.
#[derive(Default)]
struct Seen {
    values: usize,
    numbers: usize,
    times: Vec<Spelled>,
    distinct_numbers: HashSet<u64>,
    distinct_words: HashSet<u64>,
    marks: Marks,
}

/// What some numbers show of their decimal mark.
#[derive(Default)]
struct Marks {
    /// The numbers that can be read only with a point, and only with a comma.
    points: usize,
    commas: usize,
    /// The numbers with a comma in them whose value depends on the mark.
    ambiguous: usize,
    /// The same for those with a point in them, such as 1.125.
    ambiguous_points: usize,
}

impl Marks {
    fn merge(&mut self, other: &Self) {
        self.points += other.points;
        self.commas += other.commas;
        self.ambiguous += other.ambiguous;
        self.ambiguous_points += other.ambiguous_points;
    }

    /// The mark that most of the numbers need, if any needs one.
    fn majority(&self) -> Option<Decimal> {
        if self.commas > self.points {
            Some(Decimal::Comma)
        } else if self.points > 0 {
            Some(Decimal::Point)
        } else {
            None
        }
    }
}

fn note_distinct(hashes: &mut HashSet<u64>, cell: &[u8]) {
    if hashes.len() < MAX_DISTINCT {
        hashes.insert(xxhash_rust::xxh3::xxh3_64(cell));
    }
}

impl Seen {
    fn add(&mut self, cell: &[u8]) {
        self.values += 1;
        let with_point = number_with(cell, Decimal::Point);
        let with_comma = number_with(cell, Decimal::Comma);
        if with_point.is_some() || with_comma.is_some() {
            self.numbers += 1;
            self.marks.points += usize::from(with_comma.is_none());
            self.marks.commas += usize::from(with_point.is_none());
            self.marks.ambiguous += usize::from(with_point != with_comma && cell.contains(&b','));
            self.marks.ambiguous_points += usize::from(with_point != with_comma && cell.contains(&b'.'));
            note_distinct(&mut self.distinct_numbers, cell);
            return;
        }
        match str::from_utf8(cell).map_or(Spelled::NoTime, Spelled::of) {
            Spelled::NoTime => note_distinct(&mut self.distinct_words, cell),
            time => self.times.push(time),
        }
    }

    /// Numbers and dates stay so among stray words, which then are errors.
    fn kind(&self) -> Kind {
        let words = self.distinct_words.len();
        let times = self.times.len();
        // A code such as 2040-11 can look like a month by chance.
        let dates = self.times.iter().filter(|time| !matches!(time, Spelled::Period(_))).count();
        if self.values == 0 {
            Kind::Empty
        } else if 2 * self.numbers >= self.values || self.distinct_numbers.len() > NUMBERS_PER_WORD * words + times {
            Kind::Number
        } else if 2 * times >= self.values || dates > TIMES_PER_WORD * words {
            Kind::Time { needs_order: self.times.iter().any(|spelled| spelled.needs_order()) }
        } else {
            Kind::Text
        }
    }
}

/// What all the numeric columns together show of their decimal mark.
fn marks_of(columns: &[Seen]) -> Marks {
    let mut marks = Marks::default();
    for column in columns.iter().filter(|column| column.kind() == Kind::Number) {
        marks.merge(&column.marks);
    }
    marks
}

/// The mark of a column in a file of several that are delimited by commas, if a model remembers a decimal comma. Such a
/// file can have that only in quotes, so the model does not make 1.125 a thousand times as large.
fn decimal_between_commas(column: &Marks, file: &Marks) -> Option<Decimal> {
    let has_quoted_commas = file.commas + file.ambiguous > 0;
    if column.ambiguous > 0 && column.ambiguous_points == 0 {
        Some(Decimal::Comma)
    } else if file.ambiguous_points > 0 && !has_quoted_commas {
        Some(Decimal::Point)
    } else {
        None
    }
}

/// The decimal mark of the columns that do not show their own.
fn shared_decimal(marks: &Marks, delimiter: u8, remembered: Option<Decimal>) -> Option<Decimal> {
    if marks.commas > 0 {
        // Between commas, a quoted 1,2 may be a pair of codes, and settles nothing for another column.
        let is_settled = marks.points == 0 && delimiter != b',';
        return if is_settled { Some(Decimal::Comma) } else { remembered };
    }
    if marks.points > 0 {
        return Some(Decimal::Point);
    }
    let may_be_comma = delimiter == b';' || (delimiter != b',' && marks.ambiguous > 0);
    if may_be_comma { remembered } else { remembered.or(Some(Decimal::Point)) }
}

/// The column `j`. One without a name is an index, and gets the name that pandas gives it.
fn column_of(j: usize, name: String, kind: Kind) -> Column {
    let name = if name.is_empty() { format!("Unnamed: {j}") } else { name };
    let origin = if name.starts_with("Unnamed: ") { Origin::Index } else { Origin::Stored };
    Column::new(name, kind, origin)
}

/// The first values of each of the `columns`, in the records that are rows.
fn first_values(
    mut records: Records,
    columns: usize,
    meaning: &Meaning,
    is_row: impl Fn(&Records) -> bool,
) -> Vec<Seen> {
    let mut seen = Vec::from_iter((0..columns).map(|_| Seen::default()));
    let enough = (TOTAL_VALUES / columns.max(1)).clamp(MIN_VALUES, VALUES);
    while seen.iter().any(|seen| seen.values < enough) && records.advance() {
        if !is_row(&records) {
            continue;
        }
        for (seen, cell) in seen.iter_mut().zip(records.cells()) {
            if seen.values < enough && !meaning.is_missing(cell) {
                seen.add(cell);
            }
        }
    }
    seen
}

/// Reads the dialect off `text`, which ends with a whole record.
pub fn sniff(text: &[u8], delimiter: Option<u8>, meaning: &Meaning) -> Result<Dialect> {
    let split = match delimiter {
        Some(delimiter) => Split::at(text, delimiter),
        None => Split::best(text, meaning.decimal())?,
    };
    let Header { names, rows_start: start, repeats } = header::find(text, &split)?;
    let rows = || Records::new(&text[start..], split.syntax);
    let is_header = |record: &Records| repeats.find(record).is_some();
    let mut seen =
        first_values(rows(), names.len(), meaning, |record| !is_comment(record.line()) && !is_header(record));
    if seen.iter().all(|seen| seen.values == 0) {
        // If every row starts with `# `, that is a part of its first cell.
        seen = first_values(rows(), names.len(), meaning, |record| record.count() == split.width && !is_header(record));
    }
    let marks = marks_of(&seen);
    let shared = shared_decimal(&marks, split.syntax.delimiter, meaning.remembered.decimal);
    let clashes_with_delimiter = shared == Some(Decimal::Comma) && split.syntax.delimiter == b',' && names.len() > 1;
    let decimal = |seen: &Seen| {
        let fallback = if clashes_with_delimiter { decimal_between_commas(&seen.marks, &marks) } else { shared };
        meaning.given_decimal.or(seen.marks.majority()).or(fallback)
    };
    Ok(Dialect {
        syntax: split.syntax,
        start,
        decimals: seen.iter().map(decimal).collect(),
        order: seen.iter().flat_map(|seen| &seen.times).find_map(|spelled| spelled.order()),
        columns: names.into_iter().enumerate().map(|(j, name)| column_of(j, name, seen[j].kind())).collect(),
        repeats,
    })
}
