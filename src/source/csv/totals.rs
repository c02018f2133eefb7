//! Lines of totals in a CSV file, as spreadsheets and reports add them.
//!
//! A last line is left out only if both its text and its numbers say that it holds totals. Totals that cannot safely be
//! left out are an error. Adding up means parsing the rows again, so that is done only if the first or the last lines
//! give a reason to.

use std::collections::{HashMap, HashSet};

use super::labels::{Claim, Label};
use super::records::Records;
use super::sniff::Dialect;
use super::sums::{Figure, Sums};
use crate::runtime::error::{Error, Place, Result};
use crate::settings::Decimal;
use crate::source::breaks::Breaks;
use crate::source::column::Kind;
use crate::source::meaning::Meaning;
use crate::source::meaning::numbers::number_with;
use crate::source::text::TextBlock;

/// The first lines, in which a label such as Total starts a search for subtotals.
const FIRST_LINES: usize = 1000;
/// The last lines that can be totals or notes.
const LAST_LINES: usize = 8;
/// About how many lines those are compared with, to see whether they stand out.
const COMPARED_LINES: usize = 64;
/// Means, and sums without a label, must be of this many rows, so that they do not match by chance.
const FEWEST_ROWS: usize = 5;

const TOTALS_IN_STREAM: &str =
    "this line looks like totals, and a stream cannot be read again to check that; remove it, or name a file";

/// One line, as a line of totals would be judged.
struct Line {
    /// Where it starts in its block.
    start: usize,
    /// The number in each numeric column.
    figures: Vec<Option<Figure>>,
    label: Option<Label>,
    /// Its cells that are neither empty nor in a numeric column.
    texts: usize,
    has_empty_cell: bool,
}

impl Line {
    fn has_number(&self) -> bool {
        self.figures.iter().any(Option::is_some)
    }

    fn claim(&self) -> Option<Claim> {
        self.label.as_ref().map(|label| label.claim)
    }
}

/// The lines of totals and notes that end a file.
pub struct Footer {
    /// Where they start in the last block.
    pub start: usize,
    pub lines: u64,
}

/// The first line of one label that holds the sums of the rows above it.
struct Subtotal {
    /// How many lines are above it.
    row: usize,
    place: Place,
}

/// Looks for lines of totals in one file.
pub struct Totals<'a> {
    dialect: &'a Dialect,
    meaning: &'a Meaning,
    numeric: Vec<usize>,
    all: Sums,
    /// The sums since the last subtotal.
    group: Sums,
    /// The labels that an ordinary row has. They are levels, and label nothing.
    levels: HashSet<String>,
    subtotals: HashMap<String, Subtotal>,
    /// The first line, if it is labelled as a total, and the sums of the lines below it.
    top: Option<(Line, Place)>,
    below_top: Sums,
}

fn figure_in(cell: &[u8], decimal: Decimal) -> Option<Figure> {
    let value = number_with(cell, decimal).filter(|value| value.is_finite())?;
    let mark = if decimal == Decimal::Point { b'.' } else { b',' };
    let fraction = cell.iter().position(|&byte| byte == mark).map_or(&[][..], |at| &cell[at + 1..]);
    let digits = fraction.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let places = if cell.ends_with(b"%") { digits + 2 } else { digits };
    Some(Figure { value, rounding: 0.5 * 0.1f64.powi(places as i32) })
}

impl<'a> Totals<'a> {
    pub fn new(dialect: &'a Dialect, meaning: &'a Meaning) -> Self {
        let numeric = Vec::from_iter((0..dialect.columns.len()).filter(|&j| dialect.columns[j].kind == Kind::Number));
        let sums = Sums::new(numeric.len());
        Self {
            dialect,
            meaning,
            numeric,
            all: sums.clone(),
            group: sums.clone(),
            levels: HashSet::new(),
            subtotals: HashMap::new(),
            top: None,
            below_top: sums,
        }
    }

    /// The lines of `block` from `start` on, other than comments.
    fn lines<'b>(&self, block: &'b TextBlock, start: usize) -> impl Iterator<Item = Line> + use<'a, 'b> {
        let dialect = self.dialect;
        let meaning = self.meaning;
        let numeric = self.numeric.clone();
        let mut records = Records::new(&block.bytes[start..], dialect.syntax_of(block));
        std::iter::from_fn(move || {
            while records.advance() {
                if dialect.is_comment(&records) || dialect.repeats.find(&records).is_some() {
                    continue;
                }
                let figure = |&j: &usize| {
                    let cell =
                        (j < records.count()).then(|| records.cell(j)).filter(|cell| !meaning.is_missing(cell))?;
                    figure_in(cell, dialect.decimals[j].unwrap_or(Decimal::Point))
                };
                let cells = || records.cells().zip(&dialect.columns);
                return Some(Line {
                    start: start + records.start,
                    figures: numeric.iter().map(figure).collect(),
                    label: records.cells().filter_map(Label::of).min_by_key(|label| label.claim),
                    texts: cells().filter(|(cell, column)| column.kind != Kind::Number && !cell.is_empty()).count(),
                    has_empty_cell: cells().any(|(cell, column)| column.kind != Kind::Empty && cell.is_empty()),
                });
            }
            None
        })
    }

    /// The lines near the end of `block` that have numbers.
    fn last_lines(&self, block: &TextBlock) -> Vec<Line> {
        let syntax = self.dialect.syntax_of(block);
        let line_bytes = block.bytes.len() / block.lines as usize;
        let before = &block.bytes[..block.bytes.len().saturating_sub(COMPARED_LINES * line_bytes)];
        let start = Breaks::of_csv(before, syntax.delimiter, syntax.has_escapes, false).end.unwrap_or(0);
        self.lines(block, start).filter(Line::has_number).collect()
    }

    fn sums_of(&self, lines: &[Line]) -> Sums {
        let mut sums = Sums::new(self.numeric.len());
        for line in lines {
            sums.add(&line.figures);
        }
        sums
    }

    /// Whether one of the first lines of `block` has a label such as Total.
    pub fn may_start(&self, block: &TextBlock) -> bool {
        let mut records = Records::new(&block.bytes, self.dialect.syntax_of(block));
        for _ in 0..FIRST_LINES {
            if !records.advance() {
                break;
            }
            if records.cells().filter_map(Label::of).any(|label| label.claims_sum()) {
                return true;
            }
        }
        false
    }

    /// Whether the first line of a file's first `block` is labelled as a total, and no other line there is.
    pub fn may_be_on_top(&self, block: &TextBlock) -> bool {
        let mut lines = self.lines(block, 0);
        let Some(top) = lines.next() else { return false };
        top.claim() == Some(Claim::Sum) && lines.all(|line| line.label != top.label)
    }

    /// For a file that cannot be read again: fails if the line on top of its first `block`, which is labelled as a
    /// total, has a number far larger than those below it.
    pub fn refuse_labelled_top(&self, block: &TextBlock) -> Result<()> {
        let lines = Vec::from_iter(self.lines(block, 0).take(FIRST_LINES));
        match lines.split_first() {
            Some((top, below)) if self.sums_of(below).compare(&top.figures, false).outliers > 0 => {
                Err(Error::input(TOTALS_IN_STREAM).at(block.place(top.start)))
            }
            _ => Ok(()),
        }
    }

    /// Whether the file whose last block this is may end in totals. This looks at its last lines alone.
    pub fn may_end(&self, block: &TextBlock) -> bool {
        let lines = self.last_lines(block);
        let Some((last, others)) = lines.split_last() else { return false };
        let has_own_label = |line: &Line| {
            let may_start_footer = line.claim().is_some_and(|claim| claim != Claim::Statistic);
            may_start_footer && lines.iter().filter(|other| other.label == line.label).count() == 1
        };
        let comparison = self.sums_of(others).compare(&last.figures, false);
        let stands_out = comparison.outliers > 0 && 2 * comparison.outliers >= comparison.columns;
        // A block can end a file with too few lines to compare.
        let is_short = !block.is_first && others.len() < FEWEST_ROWS;
        stands_out || is_short || lines.iter().rev().take(LAST_LINES).any(has_own_label)
    }

    /// For a file that cannot be read again: fails if one of its last lines is labelled as a total, is the only line of
    /// `block` with that label, and has a number far larger than those above it.
    pub fn refuse_labelled(&self, block: &TextBlock) -> Result<()> {
        let lines = self.last_lines(block);
        for (at, line) in lines.iter().enumerate().rev().take(LAST_LINES) {
            if line.claim() != Some(Claim::Sum) {
                continue;
            }
            let may_be_sum = at < 2 || self.sums_of(&lines[..at]).compare(&line.figures, false).outliers > 0;
            if may_be_sum && self.lines(block, 0).filter(|other| other.label == line.label).count() == 1 {
                return Err(Error::input(TOTALS_IN_STREAM).at(block.place(line.start)));
            }
        }
        Ok(())
    }

    /// What `line`'s label claims, unless that label is a level.
    fn claim_of(&self, line: &Line) -> Option<Claim> {
        line.label.as_ref().filter(|label| !self.levels.contains(&label.words)).map(|label| label.claim)
    }

    /// Whether both the text and the numbers of `line` say that it sums up all the rows above.
    fn sums_up(&self, line: &Line) -> bool {
        let has_enough_rows = self.all.rows >= FEWEST_ROWS;
        match self.claim_of(line) {
            Some(Claim::Sum) => self.all.compare(&line.figures, true).is_total(),
            Some(Claim::Mean) => {
                let comparison = self.all.compare(&line.figures, false);
                let are_means = comparison.means > 0 && comparison.means == comparison.columns;
                are_means && has_enough_rows && line.texts <= 1
            }
            _ if line.texts == 0 && has_enough_rows => {
                let comparison = self.all.compare(&line.figures, false);
                let fewest_sums = if line.has_empty_cell { 1 } else { 2 };
                comparison.sums >= fewest_sums && comparison.sums == comparison.columns && comparison.outliers > 0
            }
            _ => false,
        }
    }

    /// Whether `line`, though it does not sum up the rows above, is too like their total to be taken for a row.
    fn is_doubtful(&self, line: &Line) -> bool {
        let comparison = self.all.compare(&line.figures, false);
        let is_labelled = line.label.as_ref().is_some_and(Label::claims_sum);
        let are_sums = if is_labelled { comparison.sums > 0 } else { comparison.sums >= 2 && comparison.is_total() };
        are_sums && comparison.outliers > 0 && self.all.rows >= FEWEST_ROWS
    }

    /// How many lines there are from `line` on, if those after it are only notes and other labelled figures.
    fn footer_lines(&self, block: &TextBlock, line: &Line) -> Option<u64> {
        let rest = Vec::from_iter(self.lines(block, line.start).skip(1).take(LAST_LINES));
        let is_footer = |other: &Line| {
            let is_labelled = self.claim_of(other).is_some_and(|claim| claim != Claim::NamedSum);
            !other.has_number() || (is_labelled && other.label != line.label)
        };
        (rest.len() < LAST_LINES && rest.iter().all(is_footer)).then_some(1 + rest.len() as u64)
    }

    /// Adds a line to the sums, and notes what it shows of its label: a level, or the label of a subtotal.
    fn add_line(&mut self, line: &Line, block: &TextBlock) {
        let row = self.all.rows;
        self.all.add(&line.figures);
        let Some(label) = line.label.as_ref().filter(|label| !self.levels.contains(&label.words)) else {
            return self.group.add(&line.figures);
        };
        let comparison = self.group.compare(&line.figures, true);
        // Neither a total of subtotals nor a subtotal of equal rows can be checked.
        let follows_subtotal = row > 0 && self.group.rows == 0;
        let sums_equal_rows = comparison.columns == 0 && comparison.constant_sums > 0;
        if label.claims_sum() && comparison.is_total() {
            let subtotal = || Subtotal { row, place: block.place(line.start) };
            self.subtotals.entry(label.words.clone()).or_insert_with(subtotal);
            self.group.clear();
        } else if label.claims_sum() && (follows_subtotal || sums_equal_rows) {
            self.group.clear();
        } else {
            self.subtotals.remove(&label.words);
            self.levels.insert(label.words.clone());
            self.group.add(&line.figures);
        }
    }

    /// Adds the rows of the file's next block. If the file's totals start in it, returns where, and how many lines
    /// follow from there on.
    pub fn add(&mut self, block: &TextBlock) -> Result<Option<Footer>> {
        for (row, line) in self.lines(block, 0).enumerate() {
            if block.is_last
                && self.sums_up(&line)
                && let Some(lines) = self.footer_lines(block, &line)
            {
                return Ok(Some(Footer { start: line.start, lines }));
            }
            if block.is_last && self.is_doubtful(&line) && self.footer_lines(block, &line).is_some() {
                self.refuse_subtotals()?;
                let message = "this line has sums of the rows above it, but is not plainly a line of totals; \
                    remove it, or move it up if it is a row of data";
                return Err(Error::input(message).at(block.place(line.start)));
            }
            self.add_line(&line, block);
            if block.is_first && row == 0 && line.claim() == Some(Claim::Sum) {
                let place = block.place(line.start);
                self.top = Some((line, place));
            } else if self.top.is_some() {
                self.below_top.add(&line.figures);
            }
        }
        Ok(None)
    }

    /// Fails if a line that was added holds the sums of the rows above it, and no ordinary row has its label.
    pub fn refuse_subtotals(&self) -> Result<()> {
        let Some(first) = self.subtotals.values().min_by_key(|subtotal| subtotal.row) else { return Ok(()) };
        let message = "this line is a subtotal of the rows above it, not a row of data; remove such lines";
        Err(Error::input(message).at(first.place))
    }

    /// Once all rows are added: fails if the first holds the sums of the others.
    pub fn refuse_total_on_top(&self) -> Result<()> {
        match &self.top {
            Some((line, place)) if self.below_top.compare(&line.figures, true).is_total() => {
                let message = "this line is a total of the rows below it, not a row of data; remove it";
                Err(Error::input(message).at(*place))
            }
            _ => Ok(()),
        }
    }
}
