//! Labelled totals among the rows of a CSV file, which are an error.
//!
//! Each block is checked on its own while it is read, with the numbers that are parsed anyway. A line is a subtotal if it
//! holds the sums of the rows since the last one, or up to the next, and no ordinary row of the block has its label.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::labels::{Label, SumLabels};
use super::line::{Line, Lines};
use super::records::Records;
use super::sums::Sums;
use crate::runtime::error::{Error, Result};
use crate::source::meaning::numbers::trim;

/// More labelled lines than this in a row are not totals of totals, but rows that are sorted by a level.
const MOST_NESTED: usize = 8;
/// A line that is the sum of fewer rows below it may be so by chance.
const FEWEST_HEADED: usize = 3;
/// The most lines of a block that are kept to be judged against all its other rows.
const MOST_UNCHECKED: usize = 16;

pub struct Subtotals<'a> {
    lines: Lines<'a>,
    records: Records<'a>,
    sum_labels: &'static SumLabels,
    /// The columns that can hold a label.
    searched: Vec<usize>,
    /// The hashes of the cells that only resemble labels, or that are levels.
    ordinary_cells: HashSet<u64, foldhash::fast::RandomState>,
    /// The rows of the current tile that have a label.
    labelled_rows: Vec<usize>,
    /// The labels that an ordinary row has. They are levels, and label nothing.
    levels: HashSet<Label>,
    /// Where the first subtotal of each other label starts, and whether it sums up the rows "above" or "below".
    found: HashMap<Label, (usize, &'static str)>,
    /// The first line of each label that may sum up rows that were not seen: those of earlier blocks, or the rows below it.
    unchecked: Vec<Line>,
    /// The sums of all lines but those, and the sums since the last subtotal.
    others: Sums,
    group: Sums,
    /// The last labelled line, and the sums since.
    heading: Option<(Line, Sums)>,
    /// The labelled lines in a row that had no rows to sum up.
    nested: usize,
}

impl<'a> Subtotals<'a> {
    /// Any column can hold a label, but for those that are `read_as_numbers`, where any word is an error.
    pub fn new(lines: Lines<'a>, read_as_numbers: &HashSet<usize>) -> Self {
        Self {
            lines,
            records: lines.dialect.records(lines.block),
            sum_labels: SumLabels::get(),
            searched: (0..lines.dialect.columns.len()).filter(|j| !read_as_numbers.contains(j)).collect(),
            ordinary_cells: HashSet::default(),
            labelled_rows: Vec::new(),
            levels: HashSet::new(),
            found: HashMap::new(),
            unchecked: Vec::new(),
            heading: None,
            others: lines.no_sums(),
            group: lines.no_sums(),
            nested: 0,
        }
    }

    pub fn can_occur(&self) -> bool {
        !self.searched.is_empty()
    }

    /// Looks for a label in a row of the current tile, given its `cell` in each column.
    #[inline]
    pub fn look_at<'b>(&mut self, row: usize, cell: impl Fn(usize) -> &'b [u8]) {
        for &j in &self.searched {
            let cell = cell(j);
            if !self.sum_labels.may_include(cell) || self.ordinary_cells.contains(&xxh3_64(cell)) {
                continue;
            }
            if Label::of(trim(cell)).is_some_and(|label| label.claims_sum() && !self.levels.contains(&label)) {
                return self.labelled_rows.push(row);
            }
            self.ordinary_cells.insert(xxh3_64(cell));
        }
    }

    /// Adds a tile, given the numbers of each compared column, and where each row starts in the block.
    pub fn add_tile(&mut self, columns: &[Cow<[f64]>], offsets: &[usize]) {
        let mut first = 0;
        for row in std::mem::take(&mut self.labelled_rows) {
            self.add_rows(columns, first..row);
            self.records.end = offsets[row];
            self.records.advance();
            self.add_labelled(self.lines.line(&self.records));
            first = row + 1;
        }
        self.add_rows(columns, first..offsets.len());
    }

    fn add_rows(&mut self, columns: &[Cow<[f64]>], rows: Range<usize>) {
        let sums = Sums::of(columns, rows);
        self.others.merge(&sums);
        self.group.merge(&sums);
        if let Some((_, below)) = &mut self.heading {
            below.merge(&sums);
        }
    }

    fn add_labelled(&mut self, line: Line) {
        let found = self.group.compare(&line.figures, true);
        let Some(label) = line.label.clone().filter(|label| !self.levels.contains(label)) else {
            self.others.add(&line.figures);
            return self.group.add(&line.figures);
        };
        if let Some((heading, below)) = self.heading.replace((line.clone(), self.lines.no_sums()))
            && below.rows >= FEWEST_HEADED
            && below.compare(&heading.figures, true).is_plainly_total()
            && let Some(label) = heading.label.filter(|label| !self.levels.contains(label))
        {
            self.found.entry(label).or_insert((heading.start, "below"));
            self.group = self.lines.no_sums();
            return;
        }
        let is_first_block = self.lines.block.is_first;
        let may_go_further = self.others.rows == 0 || (!is_first_block && found.may_include_them());
        let has_room =
            self.unchecked.len() < MOST_UNCHECKED && self.unchecked.iter().all(|other| other.label != line.label);
        if has_room && may_go_further && !found.is_plainly_total() {
            if is_first_block {
                self.group.add(&line.figures);
            } else {
                self.group = self.lines.no_sums();
            }
            return self.unchecked.push(line);
        }
        self.others.add(&line.figures);
        if found.is_plainly_total() {
            self.found.entry(label.clone()).or_insert((line.start, "above"));
        }
        self.nested = if self.group.rows == 0 { self.nested + 1 } else { 0 };
        // Neither a total of subtotals nor a subtotal of equal rows can be checked.
        let has_equal_rows = found.columns == 0 && found.constant_sums > 0;
        if found.is_total() || has_equal_rows || (1..MOST_NESTED).contains(&self.nested) {
            self.group = self.lines.no_sums();
        } else {
            self.found.remove(&label);
            self.levels.insert(label);
            self.group.add(&line.figures);
        }
    }

    /// Fails if the block has a total among its rows, and else returns their sums.
    pub fn finish(mut self) -> Result<Sums> {
        let block = self.lines.block;
        let refusal = |start: usize, message: &str| Err(Error::input(message).at(block.place(start)));
        if let Some(&(start, side)) = self.found.values().min() {
            let message =
                format!("this line is a subtotal of the rows {side} it, not a row of data; remove such lines");
            return refusal(start, &message);
        }
        // The later ones are rows by the time that the first is judged.
        for line in self.unchecked.into_iter().rev() {
            let found = self.others.compare(&line.figures, true);
            if block.is_first && block.is_last && found.is_plainly_total() {
                return refusal(line.start, "this line is a total of the rows below it, not a row of data; remove it");
            }
            let is_level = line.label.is_some_and(|label| self.levels.contains(&label));
            let may_sum_other_blocks = !block.is_first || (!block.is_last && found.may_include_them());
            if may_sum_other_blocks && !is_level && found.stands_out() {
                let message = "this line looks like totals, as it has such a label and is far larger than the rows \
                    around it; remove it if it is a subtotal or a total of the rows below, and else change its label";
                return refusal(line.start, message);
            }
            self.others.add(&line.figures);
        }
        Ok(self.others)
    }
}
