//! Headers further down a CSV file, which it has if several files were joined, as by `cat`.

use xxhash_rust::xxh3::xxh3_64;

use super::records::{END_OF_FILE, Records, Syntax};
use crate::runtime::error::{Error, Result};

const BOM: &[u8] = "\u{feff}".as_bytes();
/// The rows that are looked at to see whether one could be taken for the header.
const SAMPLE_ROWS: usize = 1000;

/// How a line that has all the header's names compares with the header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Same,
    /// It has them in another order, or has more.
    Changed,
}

/// Recognises the header of one file.
#[derive(Debug, Clone)]
pub struct Repeats {
    syntax: Syntax,
    /// The keys of the header's cells. There are none if a row could be taken for the header.
    keys: Vec<u64>,
    /// Whether a name starts with each byte.
    is_initial: [bool; 256],
    /// The cell that is looked at first. It is in a column of numbers if there is one, as few rows then need more.
    probe: usize,
}

/// Names are compared in any letter case, and without NumPy's comment mark.
fn key(cell: &[u8]) -> u64 {
    xxh3_64(&cell.strip_prefix(b"# ").unwrap_or(cell).to_ascii_lowercase())
}

fn keys_of(record: &Records) -> Vec<u64> {
    record.cells().take(record.used()).map(key).collect()
}

/// `line` without the marks that stand between two files.
fn without_marks(line: &[u8]) -> &[u8] {
    let line = line.strip_prefix(&[END_OF_FILE]).unwrap_or(line);
    line.strip_prefix(BOM).unwrap_or(line)
}

fn is_whole_number(cell: &[u8]) -> bool {
    !cell.is_empty() && cell.iter().all(u8::is_ascii_digit)
}

impl Repeats {
    /// `header` is the file's own, and `rows` the text after it.
    pub fn of(header: &Records, rows: &[u8], syntax: Syntax) -> Self {
        let mut is_initial = [false; 256];
        for initial in header.cells().filter_map(<[u8]>::first) {
            is_initial[usize::from(initial.to_ascii_lowercase())] = true;
            is_initial[usize::from(initial.to_ascii_uppercase())] = true;
        }
        let probe = header.cells().position(|name| !name.is_empty()).unwrap_or(0);
        let mut repeats = Self { syntax, keys: keys_of(header), is_initial, probe };

        // A name gives a header away if no row has such a value under it. A row can hold the names 0, 1 and 2, say.
        let mut is_telling = Vec::from_iter(header.cells().map(|name| !name.is_empty()));
        let mut probe_of_numbers = None;
        let mut records = Records::new(rows, syntax);
        for _ in 0..SAMPLE_ROWS {
            if !records.advance() {
                break;
            }
            if repeats.find(&records) == Some(Repeat::Same) {
                continue;
            }
            for (j, (cell, name)) in records.cells().zip(header.cells()).enumerate() {
                if cell.eq_ignore_ascii_case(name) || (is_whole_number(name) && is_whole_number(cell)) {
                    is_telling[j] = false;
                }
                if !name.is_empty() && cell.first().is_some_and(u8::is_ascii_digit) {
                    probe_of_numbers.get_or_insert(j);
                }
            }
        }
        if !is_telling.contains(&true) {
            repeats.keys.clear();
        }
        Self { probe: probe_of_numbers.unwrap_or(probe), ..repeats }
    }

    /// Whether an unquoted cell is one of the header's names.
    #[inline]
    pub fn is_name(&self, cell: &[u8]) -> bool {
        cell.first().is_some_and(|&initial| self.is_initial[usize::from(initial)]) && self.keys.contains(&key(cell))
    }

    /// Whether the current record is a header.
    #[inline]
    pub fn find(&self, record: &Records) -> Option<Repeat> {
        let first = record.padded_cell(0);
        if without_marks(first).len() < first.len() {
            return self.find_after_marks(record.line());
        }
        let may_be_header =
            first.starts_with(b"# ") || (self.probe < record.count() && self.is_name(record.cell(self.probe)));
        if may_be_header { self.compare(record) } else { None }
    }

    /// A mark hides the quote that opens the first cell, so the line is split again.
    #[cold]
    fn find_after_marks(&self, line: &[u8]) -> Option<Repeat> {
        let mut record = Records::new(without_marks(line), self.syntax);
        if record.advance() { self.compare(&record) } else { None }
    }

    #[cold]
    fn compare(&self, record: &Records) -> Option<Repeat> {
        if self.keys.is_empty() {
            return None;
        }
        let mut found = keys_of(record);
        if found == self.keys {
            return Some(Repeat::Same);
        }
        found.sort_unstable();
        let has_all_names = self.keys.iter().all(|key| found.binary_search(key).is_ok());
        has_all_names.then_some(Repeat::Changed)
    }

    /// Whether the current record is the header again. Fails if it is a header of other columns.
    #[inline]
    pub fn is_repeat(&self, record: &Records) -> Result<bool> {
        match self.find(record) {
            Some(Repeat::Changed) => Err(Error::input(
                "this line is the header of another file, whose columns are in another order or are more; \
                 name the files one by one instead of joining them",
            )),
            found => Ok(found.is_some()),
        }
    }

    /// Fails if the current record, which has too many cells, is a row that runs on into the header.
    pub fn check_line_break(&self, record: &Records) -> Result<()> {
        let later_names = self.keys.get(1..).unwrap_or_default();
        if !later_names.is_empty() && keys_of(record).ends_with(later_names) {
            return Err(Error::input(
                "the header of another file starts in the middle of this line; end each file with a line break \
                 before joining them, or name the files one by one",
            ));
        }
        Ok(())
    }
}
