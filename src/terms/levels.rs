//! Finds each row's level. The values of a dictionary are looked up once each.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int32Type};

use xxhash_rust::xxh3::xxh3_64;

use super::term::{Factor, Terms};
use crate::runtime::error::{Error, Result};
use crate::source::Locate;
use crate::source::meaning::{Cell, Cells, Holder, KnownLevels, Meaning, Naming};
use crate::tally::Category;

const UNKNOWN: u32 = u32::MAX;

/// Gives a value of a categorical column the name of its level.
#[derive(Clone, Copy)]
pub(super) struct Namer<'a> {
    pub terms: &'a Terms,
    pub meaning: &'a Meaning,
    /// In scoring, the model's levels for each categorical term. In training there are none.
    pub known: &'a [KnownLevels<'a>],
}

impl<'a> Namer<'a> {
    /// The name is empty for a missing value, and is `#` and a number for a bucket.
    #[inline]
    pub fn name<'b>(self, category: Category, factor: &Factor, cell: Cell<'b>) -> Result<Cow<'b, str>, String>
    where
        'a: 'b,
    {
        if let (Factor::Levels(_), Some(known)) = (factor, self.known.get(category.0)) {
            return known.resolve(cell, self.meaning);
        }
        let name = self.meaning.level_name(cell, self.terms.naming(factor));
        Ok(match factor {
            Factor::Buckets { count, .. } if !name.is_empty() => {
                format!("#{}", xxh3_64(name.as_bytes()) % u64::from(*count)).into()
            }
            _ => name,
        })
    }

    /// Whether hashing the value of `cell` differs from hashing its spelling.
    pub fn is_respelled(self, factor: &Factor, cell: Cell) -> bool {
        self.terms.naming(factor) == Naming::Values
            && self.meaning.level_name(cell, Naming::Values) != self.meaning.level_name(cell, Naming::Spellings)
    }
}

/// Remembers the answers for the last dictionary seen.
#[derive(Default)]
pub struct Lookup {
    dictionary: Option<(ArrayRef, Cells)>,
    /// For each entry, and last for a null.
    known: Vec<u32>,
}

impl Lookup {
    /// Sets `to` to `answer(cell)` for each of `rows`.
    pub fn map(
        &mut self,
        (array, holder): (&ArrayRef, Holder),
        rows: &[u32],
        locate: Locate,
        to: &mut Vec<u32>,
        mut answer: impl FnMut(Cell) -> Result<u32, String>,
    ) -> Result<()> {
        let failure = |row: u32, message: String| Error::input(message).at(locate(row as usize));
        to.clear();
        to.resize(rows.len(), 0);
        let Some(dictionary) = array.as_any_dictionary_opt() else {
            let cells = Cells::new(array, holder)?;
            for (to, &row) in to.iter_mut().zip(rows) {
                *to = answer(cells.get(row as usize)).map_err(|message| failure(row, message))?;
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
                Cells::new(values, holder)?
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
                return Err(Error::damaged("an index is past the end of its dictionary"));
            };
            if *known == UNKNOWN {
                *known = answer(cells.get(entry)).map_err(|message| failure(row, message))?;
            }
            *to = *known;
        }
        self.dictionary = Some((values.clone(), cells));
        Ok(())
    }
}
