//! Learns from the start of a CSV file its delimiter, its header, its decimal mark and what each
//! column holds.

use std::collections::HashSet;

use super::cells::{is_missing, number_with};
use super::records::Records;
use crate::error::{Error, Result};
use crate::options::{Decimal, Reading};
use crate::source::{Column, Kind, Origin, check_columns};
use crate::time::{self, Order};

/// The records that decide the delimiter and the header.
const RECORDS: usize = 200;
/// The values that decide a column's kind.
const VALUES: usize = 1000;

#[derive(Debug, Clone)]
pub struct Dialect {
    pub delimiter: u8,
    /// Where the rows start.
    pub start: usize,
    pub decimal: Option<Decimal>,
    pub order: Option<Order>,
    pub columns: Vec<Column>,
    pub missing: Vec<String>,
}

fn is_number(cell: &[u8]) -> bool {
    number_with(cell, Decimal::Point).or_else(|| number_with(cell, Decimal::Comma)).is_some()
}

/// How the first records split at one delimiter.
struct Split {
    delimiter: u8,
    /// The most common number of cells, and the records that have it.
    width: usize,
    agreeing: usize,
    /// The share of the cells that are numbers.
    numeric: f64,
    /// The most cells that any of those records uses.
    used: usize,
}

fn split(text: &[u8], delimiter: u8) -> Split {
    let (mut records, mut shapes, mut cells, mut numbers) = (Records::new(text, delimiter), Vec::new(), 1, 0);
    while shapes.len() < RECORDS && records.advance() {
        shapes.push((records.count(), records.used()));
        cells += records.count().min(50);
        numbers += records.cells().take(50).filter(|cell| is_number(cell)).count();
    }
    shapes.sort_unstable();
    let most = shapes.chunk_by(|a, b| a.0 == b.0).max_by_key(|same| same.len()).unwrap_or(&[(0, 0)]);
    let (width, used) = most[most.len() - 1];
    Split { delimiter, width, agreeing: most.len(), numeric: numbers as f64 / cells as f64, used }
}

fn choose_delimiter(text: &[u8]) -> Result<Split> {
    let mut splits: Vec<Split> =
        b",;\t|".iter().map(|&delimiter| split(text, delimiter)).filter(|split| split.width > 1).collect();
    splits.sort_by(|a, b| b.agreeing.cmp(&a.agreeing).then(b.numeric.total_cmp(&a.numeric)));
    if let [a, b, ..] = &splits[..]
        && (a.agreeing, a.numeric) == (b.agreeing, b.numeric)
    {
        let (a, b) = (a.delimiter as char, b.delimiter as char);
        return Err(Error::input(format!("the delimiter is ambiguous: {a:?} and {b:?} both fit; give --delimiter")));
    }
    let spaces = || Some(split(text, b' ')).filter(|split| split.width > 1 && split.numeric > 0.25);
    Ok(splits.into_iter().next().or_else(spaces).unwrap_or_else(|| split(text, b',')))
}

/// Moves to the header: the first record that names most of the columns. A title does not.
fn find_header(records: &mut Records, split: &Split) -> Result<Vec<String>> {
    while records.advance() {
        let named = records.cells().filter(|cell| !cell.is_empty()).count();
        let after_index = records.cell(0).is_empty() && named + 1 == split.used;
        let is_comment = records.cell(0).starts_with(b"#") && records.count() != split.width;
        // Short lines are titles, unless a header that is one name short is all there is.
        if is_comment || records.count() < split.used || !(2 * named > split.used || after_index) {
            continue;
        }
        let counts_up = || {
            records.cells().filter(|cell| !cell.is_empty()).zip(0..).all(|(cell, k)| cell == k.to_string().as_bytes())
        };
        if records.cells().all(|cell| cell.is_empty() || is_number(cell)) && (named < 3 || !counts_up()) {
            break;
        }
        check_columns(records.count())?;
        let names = records.cells().take(records.used().max(split.used)).map(|name| Ok(super::utf8(name)?.to_owned()));
        return names.collect();
    }
    Err(Error::input("no header is there that names each column; add a line of names, or give --delimiter"))
}

/// The values seen in one column.
#[derive(Default)]
struct Seen {
    values: usize,
    numbers: usize,
    times: Vec<String>,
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
        } else if let Some(text) =
            str::from_utf8(cell).ok().filter(|text| text.contains(char::is_numeric) && time::is_time(text))
        {
            return self.times.push(text.to_owned());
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
            all if 2 * self.times.len() >= all || self.times.len() > 8 * self.distinct_words.len() => Kind::Time,
            _ => Kind::Text,
        }
    }
}

/// Reads the dialect off `text`, which ends with a whole record. Also returns whether more text
/// might tell more.
pub fn sniff(text: &[u8], reading: &Reading) -> Result<(Dialect, bool)> {
    if text[..text.len().min(4096)].contains(&0) {
        return Err(Error::input(
            "the format is not known; give Parquet, Arrow, .npy, or text in UTF-8 or in UTF-16 with a BOM",
        ));
    }
    let split = reading.delimiter.map_or_else(|| choose_delimiter(text), |delimiter| Ok(split(text, delimiter)))?;
    let mut records = Records::new(text, split.delimiter);
    let names = find_header(&mut records, &split)?;
    let (start, mut seen) = (records.end, Vec::from_iter(names.iter().map(|_| Seen::default())));
    let enough = (VALUES * 1000 / names.len().max(1)).clamp(16, VALUES);
    // Dates whose order is still open are read on, until a day past the twelfth settles it.
    let (mut order, mut is_open) = (None, vec![false; names.len()]);
    while records.advance() {
        for ((seen, is_open), cell) in seen.iter_mut().zip(&mut is_open).zip(records.cells()) {
            if seen.values < enough && !is_missing(cell, &reading.na_values) {
                seen.add(cell);
                *is_open |= seen.times.last().is_some_and(|text| time::parse(text, None).is_err());
            } else if *is_open && order.is_none() {
                order = time::order_of(str::from_utf8(cell).ok());
            }
        }
        if seen.iter().all(|seen| seen.values == enough) && (order.is_some() || !is_open.contains(&true)) {
            break;
        }
    }
    let order = order.or_else(|| time::order_of(seen.iter().flat_map(|seen| &seen.times).map(String::as_str)));
    let marks =
        |k: usize| seen.iter().filter(|seen| seen.kind() == Kind::Number).map(|seen| seen.marks[k]).sum::<usize>();
    let decimal = reading.decimal.or(match (marks(0), marks(1)) {
        (point, comma) if comma > point => Some(Decimal::Comma),
        (0, 0) if split.delimiter == b';' || (split.delimiter != b',' && marks(2) > 0) => None,
        _ => Some(Decimal::Point),
    });
    let column = |(j, (name, seen)): (usize, (String, &Seen))| {
        let origin = if name.is_empty() || name.starts_with("Unnamed: ") { Origin::Index } else { Origin::Stored };
        Column { name: if name.is_empty() { format!("Unnamed: {j}") } else { name }, kind: seen.kind(), origin }
    };
    let columns: Vec<Column> = names.into_iter().zip(&seen).enumerate().map(column).collect();
    let is_unsure =
        columns.iter().any(|column| column.kind == Kind::Empty) || (order.is_none() && is_open.contains(&true));
    Ok((
        Dialect { delimiter: split.delimiter, start, decimal, order, columns, missing: reading.na_values.clone() },
        is_unsure,
    ))
}
