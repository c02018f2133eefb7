//! The lines of a block as lines of totals would be judged: by their labels and their numbers.

use super::labels::{Claim, Label};
use super::records::Records;
use super::sniff::Dialect;
use super::sums::{Figure, Sums};
use crate::settings::Decimal;
use crate::source::column::Kind;
use crate::source::meaning::Meaning;
use crate::source::meaning::numbers::number_with;
use crate::source::text::TextBlock;

#[derive(Clone)]
pub struct Line {
    /// Where it starts in its block.
    pub start: usize,
    /// The number in each of the compared columns.
    pub figures: Vec<Option<Figure>>,
    pub label: Option<Label>,
    /// Its cells that are neither empty nor in a numeric column.
    pub texts: usize,
    pub has_empty_cell: bool,
}

impl Line {
    pub fn has_number(&self) -> bool {
        self.figures.iter().any(Option::is_some)
    }

    pub fn claim(&self) -> Option<Claim> {
        self.label.as_ref().map(|label| label.claim)
    }
}

/// A block, and the numeric columns in which its lines are compared.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    pub dialect: &'a Dialect,
    pub meaning: &'a Meaning,
    pub block: &'a TextBlock,
    pub compared: &'a [usize],
}

impl<'a> Lines<'a> {
    /// The lines from the offset `start` on, other than comments and headers.
    pub fn starting_at(self, start: usize) -> impl Iterator<Item = Line> + use<'a> {
        let mut records = self.dialect.records(self.block);
        records.end = start;
        std::iter::from_fn(move || {
            while records.advance() {
                if !self.dialect.is_comment(&records) && self.dialect.repeats.find(&records).is_none() {
                    return Some(self.line(&records));
                }
            }
            None
        })
    }

    pub fn line(self, record: &Records) -> Line {
        let cells = || record.cells().zip(&self.dialect.columns);
        Line {
            start: record.start,
            figures: self.compared.iter().map(|&j| self.figure(record, j)).collect(),
            label: record.cells().filter_map(Label::of).min_by_key(|label| label.claim),
            texts: cells().filter(|(cell, column)| column.kind != Kind::Number && !cell.is_empty()).count(),
            has_empty_cell: cells().any(|(cell, column)| column.kind != Kind::Empty && cell.is_empty()),
        }
    }

    fn figure(self, record: &Records, j: usize) -> Option<Figure> {
        if j >= record.count() || self.meaning.is_missing(record.cell(j)) {
            return None;
        }
        let cell = record.cell(j);
        let decimal = self.dialect.decimals[j].unwrap_or(Decimal::Point);
        let value = number_with(cell, decimal).filter(|value| value.is_finite())?;
        let mark = if decimal == Decimal::Point { b'.' } else { b',' };
        let fraction = cell.iter().skip_while(|&&byte| byte != mark).skip(1);
        let digits = fraction.take_while(|byte| byte.is_ascii_digit()).count();
        let places = if cell.ends_with(b"%") { digits + 2 } else { digits };
        Some(Figure { value, rounding: 0.5 * 0.1f64.powi(places as i32) })
    }

    pub fn no_sums(self) -> Sums {
        Sums::new(self.compared.len())
    }
}
