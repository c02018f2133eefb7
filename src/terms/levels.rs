//! Finds each row's level. The values of a dictionary are looked up once each, and so are integers.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int32Type, Int64Type};

use xxhash_rust::xxh3::xxh3_64;

use super::context::Context;
use super::expression::ColumnId;
use super::term::Factor;
use crate::runtime::error::{Error, Result};
use crate::source::Batch;
use crate::source::meaning::{Cell, Cells, Naming, Stored};
use crate::tally::{Prefetcher, Tally};

pub(super) const UNKNOWN: u32 = u32::MAX;

impl<'a> Context<'a> {
    /// The name of a value's level. It is empty for a missing value, and is `#` and a number for a bucket.
    #[inline]
    pub fn level_name(self, factor: &Factor, cell: Cell<'a>) -> Result<Cow<'a, str>, String> {
        if let Factor::Levels(column) = factor
            && let Some(Some(known)) = self.known.get(column.index())
        {
            return known.resolve(cell, self.meaning);
        }
        let name = self.meaning.level_name(cell, self.encoding.recipe.terms.naming(factor));
        Ok(match factor {
            Factor::Buckets { count, .. } if !name.is_empty() => {
                format!("#{}", xxh3_64(name.as_bytes()) % u64::from(*count)).into()
            }
            _ => name,
        })
    }

    /// For each row, 1 if a categorical column is missing there, and else 0.
    pub fn are_missing(self, column: ColumnId, batch: &Batch) -> Result<Vec<u32>> {
        let factor = self.encoding.recipe.terms.level_factor(column);
        let mut flags = Vec::new();
        let flag_of = |cell: Cell| Ok(self.level_name(&factor, cell)?.is_empty().into());
        Lookup::default().map(self, batch, self.encoding.array(column), &mut flags, flag_of)?;
        Ok(flags)
    }

    /// Notes whether an earlier version of the stored formats would have hashed `cell` to another bucket.
    #[inline]
    pub fn note_hashing(self, factor: &Factor, cell: Cell, tally: &mut Tally) {
        let is_noted = tally.has_respelled_hashes && tally.has_normalised_hashes;
        if is_noted || self.encoding.recipe.terms.naming(factor) != Naming::Values {
            return;
        }
        let name = self.meaning.level_name(cell, Naming::Values);
        let differs = |naming: Naming| name != self.meaning.level_name(cell, naming);
        tally.has_respelled_hashes = tally.has_respelled_hashes || differs(Naming::Spellings);
        tally.has_normalised_hashes |= name != cell.text && differs(Naming::WrittenValues);
    }
}

/// Numbers the combinations of several columns' codes, as they come.
#[derive(Default)]
pub(super) struct Combinations {
    /// For each column after the first: from the combination of the earlier ones and its code, to the next combination.
    steps: Vec<HashMap<u64, u32, foldhash::fast::RandomState>>,
}

impl Combinations {
    /// Sets `to` to each row's combination.
    pub fn find<'a>(&mut self, mut columns: impl Iterator<Item = &'a Vec<u32>>, to: &mut Vec<u32>) {
        to.clone_from(columns.next().unwrap_or(&Vec::new()));
        for (place, codes) in columns.enumerate() {
            self.steps.resize_with(self.steps.len().max(place + 1), HashMap::default);
            let step = &mut self.steps[place];
            for (combination, &code) in to.iter_mut().zip(codes) {
                let next = step.len() as u32;
                *combination = *step.entry(u64::from(*combination) << 32 | u64::from(code)).or_insert(next);
            }
        }
    }
}

/// Remembers the answers for the last dictionary seen, and for integers.
#[derive(Default)]
pub(super) struct Lookup {
    dictionary: Option<(ArrayRef, Cells)>,
    /// For each entry, and last for a null.
    known: Vec<u32>,
    integers: IntegerAnswers,
    /// That of the names among which the answers are found.
    pub prefetcher: Option<Prefetcher>,
}

/// The answers for integers. Ids mostly lie close together, and those that do are looked up by their place in a window.
#[derive(Default)]
struct IntegerAnswers {
    /// Where the window starts, which is some way below the first integer.
    first: Option<i64>,
    window: Vec<u32>,
    others: HashMap<i64, u32, foldhash::fast::RandomState>,
    count: usize,
}

impl IntegerAnswers {
    /// The window may be this long, and that much longer for each answer.
    const LEAST_WINDOW: usize = 1 << 17;
    const WINDOW_PER_ANSWER: usize = 8;

    #[inline(always)]
    fn place(&self, value: i64) -> usize {
        value.wrapping_sub(self.first.unwrap_or(0)) as usize
    }

    #[inline(always)]
    fn in_window(&self, value: i64) -> u32 {
        self.window.get(self.place(value)).copied().unwrap_or(UNKNOWN)
    }

    fn fits_window(&self, value: i64) -> bool {
        self.place(value) < Self::LEAST_WINDOW + Self::WINDOW_PER_ANSWER * self.count
    }

    #[inline(always)]
    fn get_or_insert(&mut self, value: i64, answer: impl FnOnce() -> Result<u32>) -> Result<u32> {
        match self.in_window(value) {
            UNKNOWN => self.insert(value, answer),
            known => Ok(known),
        }
    }

    fn insert(&mut self, value: i64, answer: impl FnOnce() -> Result<u32>) -> Result<u32> {
        let known = self.others.get(&value).copied();
        let answer = known.map_or_else(answer, Ok)?;
        self.count += usize::from(known.is_none());
        self.first.get_or_insert(value.saturating_sub(Self::LEAST_WINDOW as i64 / 2).max(value.min(0)));
        if self.fits_window(value) {
            let place = self.place(value);
            self.window.resize(self.window.len().max(place + 1), UNKNOWN);
            self.window[place] = answer;
        } else if known.is_none() {
            self.others.insert(value, answer);
        }
        Ok(answer)
    }
}

impl Lookup {
    /// Sets `to` to `answer(cell)` for each row of one of the batch's arrays.
    pub fn map(
        &mut self,
        context: Context,
        batch: &Batch,
        array: usize,
        to: &mut Vec<u32>,
        mut answer: impl FnMut(Cell) -> Result<u32, String>,
    ) -> Result<()> {
        let Context { encoding, rows, locate, .. } = context;
        let name = &encoding.array_names[array];
        let failure = |row: u32, message: String| Error::input(message).in_column(name).at(locate(row as usize));
        let mut answer = |row: u32, cell: Cell| answer(cell).map_err(|message| failure(row, message));
        let (array, holder) = batch.values(array);
        let cells_of = |array: &ArrayRef| Cells::new(array, holder).map_err(|error| error.in_column(name));
        to.clear();
        to.resize(rows.len(), 0);
        if array.data_type().is_integer() && *array.data_type() != DataType::UInt64 {
            return self.map_integers(array, rows, to, answer);
        }
        let Some(dictionary) = array.as_any_dictionary_opt() else {
            let cells = cells_of(array)?;
            for (to, &row) in to.iter_mut().zip(rows) {
                *to = answer(row, cells.get(row as usize))?;
            }
            return Ok(());
        };
        let values = dictionary.values();
        let is_same =
            |(known, _): &(ArrayRef, _)| Arc::ptr_eq(known, values) || known.to_data().ptr_eq(&values.to_data());
        let cells = match self.dictionary.take().filter(is_same) {
            Some((_, cells)) => cells,
            None => {
                self.known = vec![UNKNOWN; values.len() + 1];
                cells_of(values)?
            }
        };
        let keys = arrow::compute::cast(dictionary.keys(), &DataType::Int32)?;
        let keys = keys.as_primitive::<Int32Type>();
        let entries = &keys.values()[..];
        let nulls = keys.nulls().filter(|nulls| nulls.null_count() > 0);
        for (to, &row) in to.iter_mut().zip(rows) {
            let is_null = nulls.is_some_and(|nulls| nulls.is_null(row as usize));
            let entry = if is_null { cells.count() } else { entries[row as usize] as usize };
            let Some(known) = self.known.get_mut(entry) else {
                return Err(Error::damaged("an index is past the end of its dictionary").in_column(name));
            };
            if *known == UNKNOWN {
                *known = answer(row, cells.get(entry))?;
            }
            *to = *known;
        }
        self.dictionary = Some((values.clone(), cells));
        Ok(())
    }

    /// An integer is spelled out only the first time that it comes.
    fn map_integers(
        &mut self,
        array: &ArrayRef,
        rows: &[u32],
        to: &mut [u32],
        mut answer: impl FnMut(u32, Cell) -> Result<u32>,
    ) -> Result<()> {
        let integers = arrow::compute::cast(array, &DataType::Int64)?;
        let integers = integers.as_primitive::<Int64Type>();
        let values = &integers.values()[..];
        let nulls = integers.nulls().filter(|nulls| nulls.null_count() > 0);
        let is_null = |row: u32| nulls.is_some_and(|nulls| nulls.is_null(row as usize));
        // Most rows have their answer in the window. The others are listed, which takes no branch.
        let mut others = vec![0; rows.len()];
        let mut count = 0;
        for (place, (to, &row)) in to.iter_mut().zip(rows).enumerate() {
            *to = self.integers.in_window(values[row as usize]);
            others[count] = place as u32;
            count += usize::from(*to == UNKNOWN || is_null(row));
        }
        others.truncate(count);
        if let Some(prefetcher) = &self.prefetcher {
            let mut last = None;
            for value in others.iter().map(|&place| values[rows[place as usize] as usize]) {
                if last.replace(value) != Some(value) && self.integers.fits_window(value) {
                    prefetcher.prefetch(itoa::Buffer::new().format(value));
                }
            }
        }
        for place in others {
            let (to, row) = (&mut to[place as usize], rows[place as usize]);
            if is_null(row) {
                *to = answer(row, Cell { text: "", stored: Stored::Exact })?;
                continue;
            }
            let value = values[row as usize];
            let spelled = || answer(row, Cell { text: itoa::Buffer::new().format(value), stored: Stored::Exact });
            *to = self.integers.get_or_insert(value, spelled)?;
        }
        Ok(())
    }
}
