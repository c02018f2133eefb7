//! The lines of totals and notes that end a CSV file, as spreadsheets and reports add them.
//!
//! A last line is left out only if both its text and its numbers say that it holds totals. One that is in doubt is an
//! error.

use std::collections::HashSet;

use super::labels::{Claim, Label};
use super::line::{Line, Lines};
use super::sums::Sums;
use crate::runtime::error::{Error, Result};
use crate::source::breaks::Breaks;

/// The last lines that can be totals or notes.
const LAST_LINES: usize = 8;
/// About how many lines those are compared with, to see whether they stand out.
const COMPARED_LINES: usize = 64;
/// Means, and sums without a label, must be of this many rows, so that they do not match by chance.
const FEWEST_ROWS: usize = 5;
/// Of this many rows, not even one column's sum is matched by chance.
const MANY_ROWS: usize = 1000;

pub struct Footer {
    /// Where it starts in the last block.
    pub start: usize,
    pub lines: u64,
}

/// Whether a file's last block may end in totals. This looks at its last lines alone, and so spares most files the sums.
pub fn may_have_footer(lines: Lines) -> bool {
    let block = lines.block;
    let line_bytes = block.bytes.len() / block.lines as usize;
    let before = &block.bytes[..block.bytes.len().saturating_sub(COMPARED_LINES * line_bytes)];
    let start = Breaks::of_csv(before, lines.dialect.syntax.delimiter, block.has_escapes, false).end.unwrap_or(0);
    let tail = Vec::from_iter(lines.starting_at(start).filter(Line::has_number));
    let Some((last, others)) = tail.split_last() else { return false };
    let has_unique_label = |line: &Line| {
        let may_start_footer = line.claim().is_some_and(|claim| claim != Claim::Statistic);
        may_start_footer && tail.iter().filter(|other| other.label == line.label).count() == 1
    };
    let mut sums = lines.no_sums();
    for line in others {
        sums.add(&line.figures);
    }
    // A block can end a file with too few lines to compare.
    let is_short = !block.is_first && others.len() < FEWEST_ROWS;
    is_short
        || sums.compare(&last.figures, false).stands_out()
        || tail.iter().rev().take(LAST_LINES).any(has_unique_label)
}

/// The footer in a file's last block, given the sums of the `earlier` blocks.
pub fn find_footer(lines: Lines, earlier: Sums) -> Result<Option<Footer>> {
    let mut above = RowsAbove { sums: earlier, levels: HashSet::new() };
    for line in lines.starting_at(0) {
        let is_total = above.are_summed_up_by(&line);
        if (is_total || above.leave_in_doubt(&line))
            && let Some(footer) = above.footer_from(&line, lines)
        {
            let message = "this line has sums of the rows above it, but is not plainly a line of totals; \
                remove it, or move it up if it is a row of data";
            return if is_total {
                Ok(Some(footer))
            } else {
                Err(Error::input(message).at(lines.block.place(line.start)))
            };
        }
        above.sums.add(&line.figures);
        above.levels.extend(line.label);
    }
    Ok(None)
}

struct RowsAbove {
    sums: Sums,
    /// The labels that those of this block have. They are levels, and label nothing.
    levels: HashSet<Label>,
}

impl RowsAbove {
    /// What `line`'s label claims, unless that label is a level.
    fn claim_of(&self, line: &Line) -> Option<Claim> {
        line.label.as_ref().filter(|label| !self.levels.contains(label)).map(|label| label.claim)
    }

    /// The sums that a line needs if no label says that it is a total.
    fn fewest_sums(&self) -> usize {
        if self.sums.rows < MANY_ROWS { 2 } else { 1 }
    }

    /// Whether both the text and the numbers of `line` say that it sums up all the rows.
    fn are_summed_up_by(&self, line: &Line) -> bool {
        let claim = self.claim_of(line);
        let found = self.sums.compare(&line.figures, claim == Some(Claim::Sum));
        match claim {
            Some(Claim::Sum) => found.is_total(),
            _ if self.sums.rows < FEWEST_ROWS => false,
            Some(Claim::Mean) => line.texts <= 1 && found.means > 0 && found.means == found.columns,
            _ => {
                let fewest_sums = if line.has_empty_cell { 1 } else { self.fewest_sums() };
                line.texts == 0 && found.sums >= fewest_sums && found.sums == found.columns && found.outliers > 0
            }
        }
    }

    /// Whether `line`, though it does not sum up the rows, is too like their total to be taken for a row.
    fn leave_in_doubt(&self, line: &Line) -> bool {
        let found = self.sums.compare(&line.figures, false);
        let is_labelled = line.label.as_ref().is_some_and(Label::claims_sum);
        let are_sums = if is_labelled { found.sums > 0 } else { found.sums >= self.fewest_sums() && found.is_total() };
        are_sums && found.outliers > 0 && self.sums.rows >= FEWEST_ROWS
    }

    /// The lines from `first` on, if those after it are only notes and other labelled figures.
    fn footer_from(&self, first: &Line, lines: Lines) -> Option<Footer> {
        let rest = Vec::from_iter(lines.starting_at(first.start).skip(1).take(LAST_LINES));
        let may_follow = |line: &Line| {
            let is_labelled = self.claim_of(line).is_some_and(|claim| claim != Claim::NamedSum);
            !line.has_number() || (is_labelled && line.label != first.label)
        };
        let is_footer = rest.len() < LAST_LINES && rest.iter().all(may_follow);
        is_footer.then_some(Footer { start: first.start, lines: 1 + rest.len() as u64 })
    }
}
