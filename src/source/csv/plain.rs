//! The fast path for a line with no quotes, whose numbers are parsed where they lie. Its plain twin is
//! [`Records`](super::records::Records), which takes over for any line that is at all unusual.

use std::ops::Range;

use super::decimal::plain_number;
use super::repeats::Repeats;
use super::sniff::Dialect;
use crate::settings::Decimal;
use crate::source::meaning::Meaning;
use crate::source::meaning::numbers::trim;
use crate::source::projection::Form;
use crate::source::selection::Selection;

/// What is done with one column's cells.
#[derive(Clone, Copy)]
enum Step {
    Skip,
    /// It goes to this column of the tile. A plain number needs no more than the parser.
    Number {
        to: usize,
        decimal: Option<Decimal>,
        may_be_plain: bool,
    },
    Text,
}

pub struct PlainLines<'a> {
    steps: Vec<Step>,
    delimiter: u8,
    meaning: &'a Meaning,
    /// What tells a repeated header, unless one of its names is sure to fail as a number.
    repeats: Option<&'a Repeats>,
    /// Where the text cells of the last line are, by column.
    pub cells: Vec<Range<usize>>,
}

impl<'a> PlainLines<'a> {
    /// There is none for a selection that wants a column in two forms, or for a delimiter that a number can hold.
    pub fn new(dialect: &'a Dialect, selection: &'a Selection) -> Option<Self> {
        let meaning = &*selection.meaning;
        let mut steps = vec![Step::Skip; dialect.columns.len()];
        for wanted in &selection.columns {
            let decimal = dialect.decimals[wanted.column];
            let may_be_plain = decimal == Some(Decimal::Point) && meaning.missing_words.is_empty();
            steps[wanted.column] = match (steps[wanted.column], wanted.form) {
                (Step::Skip, Form::Number(to)) => Step::Number { to, decimal, may_be_plain },
                (Step::Skip | Step::Text, Form::Levels(_) | Form::Raw(_)) => Step::Text,
                _ => return None,
            };
        }
        let delimiter = dialect.syntax.delimiter;
        let fails_on_header = steps.iter().zip(&dialect.columns).any(|(step, column)| match step {
            Step::Number { decimal, .. } => meaning.number_in_csv(column.name.as_bytes(), *decimal).is_err(),
            _ => false,
        });
        let repeats = if fails_on_header { None } else { Some(&dialect.repeats) };
        let cells = vec![0..0; steps.len()];
        b",;\t|".contains(&delimiter).then_some(Self { cells, steps, delimiter, meaning, repeats })
    }

    /// Reads the line at `start`, and returns where its line break is. Each number goes to the start of its column of
    /// `numbers`, which are `stride` apart.
    #[inline]
    pub fn read(&mut self, text: &[u8], start: usize, numbers: &mut [f64], stride: usize) -> Option<usize> {
        let delimiter = self.delimiter;
        // Comments, and lines that may have no text at all, have rules of their own.
        let first = *text.get(start)?;
        if !first.is_ascii_graphic() || first == b'#' || first == delimiter {
            return None;
        }
        let ends_cell = |byte: &u8| *byte == delimiter || *byte == b'\n' || *byte == b'\r';
        let end_of_cell = |at: usize| {
            let length = text[at..].iter().position(|byte| ends_cell(byte) || *byte == b'"')?;
            (text[at + length] != b'"').then_some(at + length)
        };
        if let Some(repeats) = self.repeats
            && repeats.is_name(trim(&text[start..end_of_cell(start)?]))
        {
            return None;
        }
        let mut at = start;
        let last = self.steps.len() - 1;
        for (column, step) in self.steps.iter().enumerate() {
            let end = match *step {
                Step::Number { to, decimal, may_be_plain } => {
                    let (number, end) = match plain_number(text, at) {
                        Some((number, end)) if may_be_plain && text.get(end).is_some_and(ends_cell) => (number, end),
                        _ => {
                            let end = end_of_cell(at)?;
                            (self.meaning.number_in_csv(trim(&text[at..end]), decimal).ok()?, end)
                        }
                    };
                    numbers[to * stride] = number;
                    end
                }
                Step::Text | Step::Skip => {
                    self.cells[column] = at..end_of_cell(at)?;
                    self.cells[column].end
                }
            };
            if (text[end] == delimiter) == (column == last) {
                return None;
            }
            at = end + 1;
        }
        Some(at - 1)
    }
}
