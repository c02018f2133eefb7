//! Learns from the start of a CSV file its decimal mark, and what each column holds.

use std::collections::HashSet;

use super::header::{self, Split, is_comment};
use super::records::{Records, Syntax};
use crate::runtime::error::Result;
use crate::runtime::time::{DateOrder, Spelled};
use crate::settings::Decimal;
use crate::source::column::{Column, Kind, Origin};
use crate::source::meaning::Meaning;
use crate::source::meaning::numbers::number_with;

/// The values that decide a column's kind.
const VALUES: usize = 1000;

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
}

/// The values seen in one column.
#[derive(Default)]
struct Seen {
    values: usize,
    numbers: usize,
    times: Vec<Spelled>,
    distinct_numbers: HashSet<u64>,
    distinct_words: HashSet<u64>,
    /// Numbers that read only with a point, only with a comma, and both ways.
    marks: [usize; 3],
}

impl Seen {
    fn add(&mut self, cell: &[u8]) {
        self.values += 1;
        let (point, comma) = (number_with(cell, Decimal::Point), number_with(cell, Decimal::Comma));
        let distinct = if point.or(comma).is_some() {
            self.numbers += 1;
            self.marks[0] += usize::from(comma.is_none());
            self.marks[1] += usize::from(point.is_none());
            self.marks[2] += usize::from(point != comma && cell.contains(&b','));
            &mut self.distinct_numbers
        } else if let Some(spelled) =
            str::from_utf8(cell).ok().map(Spelled::of).filter(|&spelled| spelled != Spelled::NoTime)
        {
            return self.times.push(spelled);
        } else {
            &mut self.distinct_words
        };
        if distinct.len() < 64 {
            distinct.insert(xxhash_rust::xxh3::xxh3_64(cell));
        }
    }

    /// Numbers and dates stay so among stray words, which then are errors.
    fn kind(&self) -> Kind {
        match self.values {
            0 => Kind::Empty,
            all if 2 * self.numbers >= all
                || self.distinct_numbers.len() > 2 * self.distinct_words.len() + self.times.len() =>
            {
                Kind::Number
            }
            all if 2 * self.times.len() >= all || self.times.len() > 8 * self.distinct_words.len() => {
                Kind::Time { needs_order: self.times.iter().any(|spelled| spelled.needs_order()) }
            }
            _ => Kind::Text,
        }
    }
}

/// The decimal mark of the columns that do not show their own.
fn shared_decimal(seen: &[Seen], delimiter: u8, remembered: Option<Decimal>) -> Option<Decimal> {
    let numeric = || seen.iter().filter(|seen| seen.kind() == Kind::Number);
    let [points, commas, either] = [0, 1, 2].map(|k| numeric().map(|seen| seen.marks[k]).sum::<usize>());
    match (points, commas) {
        (0, 1..) if delimiter != b',' => Some(Decimal::Comma),
        // Between commas, a quoted 1,2 may be a pair of codes, and settles nothing for another column.
        (_, 1..) => remembered,
        (0, 0) if remembered.is_some() => remembered,
        (0, 0) if delimiter == b';' || (delimiter != b',' && either > 0) => None,
        _ => Some(Decimal::Point),
    }
}

/// Reads the dialect off `text`, which ends with a whole record.
pub fn sniff(text: &[u8], delimiter: Option<u8>, meaning: &Meaning) -> Result<Dialect> {
    let split = match delimiter {
        Some(delimiter) => Split::at(text, delimiter),
        None => Split::best(text, meaning.decimal())?,
    };
    let (names, start) = header::find(text, &split)?;
    let mut records = Records::new(&text[start..], split.syntax);
    let mut seen = Vec::from_iter(names.iter().map(|_| Seen::default()));
    let enough = (VALUES * 1000 / names.len().max(1)).clamp(16, VALUES);
    while seen.iter().any(|seen| seen.values < enough) && records.advance() {
        if is_comment(records.line()) {
            continue;
        }
        for (seen, cell) in seen.iter_mut().zip(records.cells()) {
            if seen.values < enough && !meaning.is_missing(cell) {
                seen.add(cell);
            }
        }
    }
    let shared = shared_decimal(&seen, split.syntax.delimiter, meaning.remembered.decimal);
    let decimal = |seen: &Seen| {
        meaning.given_decimal.or(match seen.marks {
            [0, 0, _] => shared,
            [point, comma, _] => Some(if comma > point { Decimal::Comma } else { Decimal::Point }),
        })
    };
    let column = |(j, (name, seen)): (usize, (String, &Seen))| {
        let origin = if name.is_empty() || name.starts_with("Unnamed: ") { Origin::Index } else { Origin::Stored };
        Column::new(if name.is_empty() { format!("Unnamed: {j}") } else { name }, seen.kind(), origin)
    };
    Ok(Dialect {
        syntax: split.syntax,
        start,
        decimals: seen.iter().map(decimal).collect(),
        order: seen.iter().flat_map(|seen| &seen.times).find_map(|spelled| spelled.order()),
        columns: names.into_iter().zip(&seen).enumerate().map(column).collect(),
    })
}
