//! Lines of totals at the end of a CSV file, as spreadsheets and reports add them.
//!
//! A line is one only if its numbers are the sums or the means of the rows above. Adding those up means parsing the
//! rows again, so that is done only if one of the last lines has a label such as Total, or stands out by its size.

use super::records::Records;
use super::sniff::Dialect;
use crate::runtime::error::{Error, Result};
use crate::settings::Decimal;
use crate::source::breaks::Breaks;
use crate::source::column::Kind;
use crate::source::meaning::Meaning;
use crate::source::meaning::numbers::number_with;
use crate::source::text::TextBlock;

/// The last lines that can be totals or notes.
const LAST_LINES: usize = 8;
/// About how many lines the last is compared with, to see whether it stands out.
const COMPARED_LINES: usize = 64;
/// Without a label, a line must add up this many rows, so that it cannot do so by chance.
const FEWEST_ROWS_UNLABELLED: f64 = 5.0;
const LABELS: [&str; 20] = [
    "total",
    "totals",
    "subtotal",
    "sum",
    "all",
    "overall",
    "average",
    "avg",
    "mean",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "totale",
    "totaal",
    "somme",
    "suma",
    "итого",
    "合计",
    "合計",
    "总计",
];

/// One line, as a line of totals would be judged.
struct Line {
    /// Where it starts in its block.
    start: usize,
    /// The number in each numeric column, or NaN.
    numbers: Vec<f64>,
    /// Half a unit in the last place of each of those.
    roundings: Vec<f64>,
    is_labelled: bool,
}

impl Line {
    fn has_number(&self) -> bool {
        self.numbers.iter().any(|number| !number.is_nan())
    }
}

/// The lines of totals and notes that end a file.
pub struct Footer {
    /// Where they start in the last block.
    pub start: usize,
    pub lines: u64,
}

/// The running sums of the numeric columns.
#[derive(Clone)]
struct Sums {
    columns: Vec<ColumnSum>,
}

#[derive(Clone, Copy, Default)]
struct ColumnSum {
    count: f64,
    sum: f64,
    /// The sum of the absolute values, and the largest of them.
    size: f64,
    largest: f64,
}

impl Sums {
    fn new(columns: usize) -> Self {
        Self { columns: vec![ColumnSum::default(); columns] }
    }

    fn add(&mut self, line: &Line) {
        for (column, number) in self.columns.iter_mut().zip(&line.numbers).filter(|(_, number)| number.is_finite()) {
            column.count += 1.0;
            column.sum += number;
            column.size += number.abs();
            column.largest = column.largest.max(number.abs());
        }
    }

    /// Each column in which `line` has a number, with that number and its rounding.
    fn beside<'a>(&'a self, line: &'a Line) -> impl Iterator<Item = (&'a ColumnSum, f64, f64)> {
        let cells = self.columns.iter().zip(&line.numbers).zip(&line.roundings);
        cells.map(|((column, &number), &rounding)| (column, number, rounding)).filter(|(_, number, _)| !number.is_nan())
    }

    /// Whether `line` holds these sums. A labelled line may hold means, and other figures in up to half its columns.
    fn are_in(&self, line: &Line) -> bool {
        let mut sums = 0;
        let mut means = 0;
        let mut others = 0;
        for (column, number, rounding) in self.beside(line).filter(|(column, ..)| column.size > 0.0) {
            // A spreadsheet adds the values that it holds, and may show each of them rounded.
            let slack = if rounding < 0.5 { rounding * column.count.sqrt() } else { 0.0 } + 1e-9 * column.size;
            let fewest = if line.is_labelled { 2.0 } else { FEWEST_ROWS_UNLABELLED };
            if column.count >= fewest && (number - column.sum).abs() <= slack {
                sums += 1;
            } else if column.count >= fewest && (number - column.sum / column.count).abs() <= slack.min(rounding) {
                means += 1;
            } else {
                others += 1;
            }
        }
        let stands_out = self.are_far_below(line);
        if line.is_labelled {
            sums + means >= others.max(1) || (sums > 0 && stands_out)
        } else {
            sums >= 2 && means + others == 0 && stands_out
        }
    }

    /// Whether most numbers of `line` are larger than any that was added in its column, as a sum is and a mean is not.
    fn are_below(&self, line: &Line) -> bool {
        let is_sum = |(column, number, _): (&ColumnSum, f64, f64)| number.abs() > column.largest;
        2 * self.beside(line).filter(|&cell| is_sum(cell)).count() >= self.beside(line).count()
    }

    /// Whether any number of `line` is over twice as large as any that was added in its column.
    fn are_far_below(&self, line: &Line) -> bool {
        self.beside(line).any(|(column, number, _)| column.size > 0.0 && number.abs() > 2.0 * column.largest)
    }
}

/// Looks for lines of totals in one file.
pub struct Totals<'a> {
    dialect: &'a Dialect,
    meaning: &'a Meaning,
    numeric: Vec<usize>,
    all: Sums,
    /// The sums since the last line of subtotals.
    group: Sums,
}

fn is_label(cell: &[u8]) -> bool {
    let Some(text) = str::from_utf8(cell).ok().filter(|text| text.len() <= 64) else { return false };
    let lower = text.to_lowercase();
    let words = Vec::from_iter(lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
    [words.first(), words.last()].into_iter().flatten().any(|word| LABELS.contains(word))
}

fn rounding_of(cell: &[u8], decimal: Decimal) -> f64 {
    let mark = if decimal == Decimal::Point { b'.' } else { b',' };
    let fraction = cell.iter().position(|&byte| byte == mark).map_or(&[][..], |at| &cell[at + 1..]);
    0.5 * 0.1f64.powi(fraction.iter().take_while(|byte| byte.is_ascii_digit()).count() as i32)
}

impl<'a> Totals<'a> {
    pub fn new(dialect: &'a Dialect, meaning: &'a Meaning) -> Self {
        let numeric = Vec::from_iter((0..dialect.columns.len()).filter(|&j| dialect.columns[j].kind == Kind::Number));
        let sums = Sums::new(numeric.len());
        Self { dialect, meaning, numeric, all: sums.clone(), group: sums }
    }

    /// The lines of `block` from `start` on.
    fn lines<'b>(&self, block: &'b TextBlock, start: usize) -> impl Iterator<Item = Line> + use<'a, 'b> {
        let dialect = self.dialect;
        let meaning = self.meaning;
        let numeric = self.numeric.clone();
        let mut records = Records::new(&block.bytes[start..], dialect.syntax_of(block));
        std::iter::from_fn(move || {
            records.advance().then(|| {
                let cell = |j: usize| if j < records.count() { records.cell(j) } else { &[] };
                let decimal = |j: usize| dialect.decimals[j].unwrap_or(Decimal::Point);
                let number = |&j: &usize| number_with(cell(j), decimal(j)).filter(|_| !meaning.is_missing(cell(j)));
                Line {
                    start: start + records.start,
                    numbers: numeric.iter().map(|j| number(j).unwrap_or(f64::NAN)).collect(),
                    roundings: numeric.iter().map(|&j| rounding_of(cell(j), decimal(j))).collect(),
                    is_labelled: records
                        .cells()
                        .any(|cell| !cell.first().is_some_and(u8::is_ascii_digit) && is_label(cell)),
                }
            })
        })
    }

    /// The lines near the end of `block` that have numbers.
    fn last_lines(&self, block: &TextBlock) -> impl Iterator<Item = Line> {
        let syntax = self.dialect.syntax_of(block);
        let line_bytes = block.bytes.len() / block.lines as usize;
        let before = &block.bytes[..block.bytes.len().saturating_sub(COMPARED_LINES * line_bytes)];
        let start = Breaks::of_csv(before, syntax.delimiter, syntax.has_escapes, false).end.unwrap_or(0);
        self.lines(block, start).filter(Line::has_number)
    }

    /// Whether the file whose last block this is may end in totals. This looks at its last lines alone.
    pub fn are_likely(&self, block: &TextBlock) -> bool {
        let lines = Vec::from_iter(self.last_lines(block));
        let Some((last, others)) = lines.split_last() else { return false };
        let mut sums = Sums::new(self.numeric.len());
        for line in others {
            sums.add(line);
        }
        let large = sums.beside(last).filter(|(column, number, _)| number.abs() > 2.0 * column.largest).count();
        // A label that many rows have is a level.
        let labelled = lines.iter().filter(|line| line.is_labelled).count();
        let is_level = labelled > LAST_LINES && 2 * labelled > lines.len();
        (last.is_labelled && !is_level) || (large > 0 && 2 * large >= sums.beside(last).count())
    }

    /// For a file that cannot be read again: fails if its last line is labelled as totals are, and no other near it is.
    pub fn refuse_labelled(&self, block: &TextBlock) -> Result<()> {
        let lines = Vec::from_iter(self.last_lines(block));
        let labelled = lines.iter().filter(|line| line.is_labelled).count();
        match lines.last() {
            Some(line) if line.is_labelled && labelled <= LAST_LINES => {
                let message = "this line looks like totals, and a stream cannot be read again to check that; \
                    remove it, or name a file";
                Err(Error::input(message).at(block.place(line.start)))
            }
            _ => Ok(()),
        }
    }

    /// Adds the rows of the file's next block. If the file's totals start in it, returns where, and how many lines
    /// follow from there on.
    pub fn add(&mut self, block: &TextBlock) -> Result<Option<Footer>> {
        for line in self.lines(block, 0) {
            if (block.is_last || line.is_labelled) && self.all.are_in(&line) {
                let rest = Vec::from_iter(self.lines(block, line.start).skip(1).take(LAST_LINES));
                let is_footer = |line: &Line| line.is_labelled || !line.has_number();
                if block.is_last && rest.len() < LAST_LINES && rest.iter().all(is_footer) {
                    return Ok(Some(Footer { start: line.start, lines: 1 + rest.len() as u64 }));
                }
            }
            if line.is_labelled && self.group.are_in(&line) && self.group.are_below(&line) {
                let message = "this line is a subtotal of the rows above it, not a row of data; remove such lines";
                return Err(Error::input(message).at(block.place(line.start)));
            }
            self.all.add(&line);
            self.group.add(&line);
            if line.is_labelled {
                self.group = Sums::new(self.numeric.len());
            }
        }
        Ok(None)
    }
}
