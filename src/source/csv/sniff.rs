//! Learns from the start of a CSV file its delimiter, its header, its decimal mark and what each
//! column holds.

use std::collections::HashSet;

use super::cells::{is_missing, number_with};
use super::records::Records;
use crate::error::{Error, Result};
use crate::options::{Decimal, Reading};
use crate::source::{Column, Kind, Origin, check_columns};
use crate::time::{self, DateOrder};

/// The records that decide the delimiter and the header.
const RECORDS: usize = 200;
/// The values that decide a column's kind.
const VALUES: usize = 1000;

#[derive(Debug, Clone)]
pub struct Dialect {
    pub delimiter: u8,
    /// Where the rows start.
    pub start: usize,
    /// Each column's mark, where that is known.
    pub decimals: Vec<Option<Decimal>>,
    pub order: Option<DateOrder>,
    pub columns: Vec<Column>,
    pub missing: Vec<String>,
    /// Those of them that are numbers, which match however they are spelled.
    pub missing_numbers: Vec<f64>,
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
    /// The cells that three in four of them use at most, which a stray note beside the table does not raise.
    usual: usize,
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
    Split {
        delimiter,
        width,
        agreeing: most.len(),
        numeric: numbers as f64 / cells as f64,
        used,
        usual: most[3 * (most.len() - 1) / 4].1,
    }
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

/// The names, and where the rows start. The header is the first record that names most of the
/// columns, as a title does not.
fn find_header(text: &[u8], split: &Split) -> Result<(Vec<String>, usize)> {
    let (mut records, mut remedy) = (Records::new(text, split.delimiter), "add a line of names, or give --delimiter");
    for _ in 0..RECORDS {
        if !records.advance() {
            break;
        }
        let named = records.cells().filter(|cell| !cell.is_empty()).count();
        let mut later = Records::new(&text[records.end..], split.delimiter);
        let [next, after] = [(); 2]
            .map(|()| later.advance().then(|| later.cells().any(|cell| is_number(cell) || is_missing(cell, &[]))));
        let numbers = records.cells().filter(|cell| is_number(cell)).count();
        let is_comment = records.cell(0).starts_with(b"#") && records.count() != split.width;
        // A title can split into as many cells as a header, which then follows it: words, and then numbers.
        let is_prose = numbers > 0
            || text[records.start..records.end].windows(2).any(|pair| pair == [split.delimiter, b' '] || pair == b": ");
        let is_title = is_comment || (is_prose && (next, after) == (Some(false), Some(true)));
        // pandas leaves the first name empty for its index, and R leaves it out.
        let lacks_first = named > 1
            && records.count() + 1 == split.width
            && split.used == split.width
            && next == Some(true)
            && numbers == 0;
        let names_most = 2 * named > split.usual || (records.cell(0).is_empty() && named + 1 == split.usual);
        if is_title || !(lacks_first || (names_most && records.count() >= split.usual)) {
            continue;
        }
        let counts_up = || {
            records.cells().filter(|cell| !cell.is_empty()).zip(0..).all(|(cell, k)| cell == k.to_string().as_bytes())
        };
        if numbers == named && (named < 3 || !counts_up()) {
            remedy = "a line of numbers alone is taken for a row, so add a line of names, or make one name a word";
            break;
        }
        check_columns(records.count())?;
        let names =
            lacks_first.then_some(&[][..]).into_iter().chain(records.cells()).take(records.used().max(split.used));
        return Ok((names.map(|name| Ok(super::utf8(name)?.to_owned())).collect::<Result<_>>()?, records.end));
    }
    Err(Error::input(format!("no header is there that names each column; {remedy}")))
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
    let (names, start) = find_header(text, &split)?;
    let (mut records, mut seen) =
        (Records::new(&text[start..], split.delimiter), Vec::from_iter(names.iter().map(|_| Seen::default())));
    let enough = (VALUES * 1000 / names.len().max(1)).clamp(16, VALUES);
    // Dates whose order is still open are read on, until a day past the twelfth settles it.
    let (mut order, mut is_open) = (reading.date_order, vec![false; names.len()]);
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
    // A column that does not show its mark takes the file's. Between commas, though, a quoted 1,2 may
    // be a pair of codes, and settles nothing for another column.
    let shared = match (marks(0), marks(1)) {
        (0, 1..) if split.delimiter != b',' => Some(Decimal::Comma),
        (_, 1..) => None,
        (0, 0) if split.delimiter == b';' || (split.delimiter != b',' && marks(2) > 0) => None,
        _ => Some(Decimal::Point),
    };
    let decimal = |seen: &Seen| {
        reading.decimal.or(match seen.marks {
            [0, 0, _] => shared,
            [point, comma, _] => Some(if comma > point { Decimal::Comma } else { Decimal::Point }),
        })
    };
    let (decimals, missing) = (seen.iter().map(decimal).collect(), reading.na_values.clone());
    let missing_numbers = missing.iter().filter_map(|word| word.trim().parse().ok()).collect();
    let column = |(j, (name, seen)): (usize, (String, &Seen))| {
        let origin = if name.is_empty() || name.starts_with("Unnamed: ") { Origin::Index } else { Origin::Stored };
        Column { name: if name.is_empty() { format!("Unnamed: {j}") } else { name }, kind: seen.kind(), origin }
    };
    let columns: Vec<Column> = names.into_iter().zip(&seen).enumerate().map(column).collect();
    let is_unsure =
        columns.iter().any(|column| column.kind == Kind::Empty) || (order.is_none() && is_open.contains(&true));
    Ok((Dialect { delimiter: split.delimiter, start, decimals, order, columns, missing, missing_numbers }, is_unsure))
}
