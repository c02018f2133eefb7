//! Looks up each row's level, once for each entry of a dictionary.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Float32Type, Int32Type};

use crate::error::Result;
use crate::source::{as_numbers, as_text};
use crate::words::trimmed;

/// How the level of missing values is named in a model.
pub const MISSING_LEVEL: &str = "(missing)";
const UNKNOWN: u32 = u32::MAX;

/// Level names. A number has one name whatever its type: 7 and 7.0 are both "7".
fn names(array: &ArrayRef) -> Result<StringArray> {
    fn shortest<T: ToString + Into<f64> + Copy>(value: Option<T>) -> Option<String> {
        value.filter(|&x| !x.into().is_nan()).map(|x| if x.into() == 0.0 { "0".into() } else { x.to_string() })
    }
    Ok(match array.data_type() {
        DataType::Float32 => array.as_primitive::<Float32Type>().iter().map(shortest).collect(),
        kind if kind.is_floating() => as_numbers(array)?.iter().map(shortest).collect(),
        kind if kind.is_decimal() => as_text(array)?.iter().map(|text| text.map(trimmed)).collect(),
        _ => as_text(array)?,
    })
}

fn name_at(names: &StringArray, k: usize) -> &str {
    Some(k).filter(|&k| names.is_valid(k)).map(|k| names.value(k)).filter(|&name| name != MISSING_LEVEL).unwrap_or("")
}

/// Remembers the answers for the last dictionary seen.
#[derive(Default)]
pub struct Lookup {
    dictionary: Option<(ArrayRef, StringArray)>,
    /// For each entry, and last for a null.
    known: Vec<u32>,
}

impl Lookup {
    /// Sets `to` to `answer(name)` for each of `rows`. A missing value has the empty name.
    pub fn map(
        &mut self,
        array: &ArrayRef,
        rows: &[u32],
        to: &mut Vec<u32>,
        mut answer: impl FnMut(&str) -> u32,
    ) -> Result<()> {
        to.clear();
        let Some(dictionary) = array.as_any_dictionary_opt() else {
            let names = names(array)?;
            to.extend(rows.iter().map(|&row| answer(name_at(&names, row as usize))));
            return Ok(());
        };
        let values = dictionary.values();
        let is_same =
            |(known, _): &(ArrayRef, _)| Arc::ptr_eq(known, values) || known.to_data().ptr_eq(&values.to_data());
        let names = match self.dictionary.take().filter(is_same) {
            Some((_, names)) => names,
            None => {
                self.known = vec![UNKNOWN; values.len() + 1];
                names(values)?
            }
        };
        let keys = arrow::compute::cast(dictionary.keys(), &DataType::Int32)?;
        let (keys, null) = (keys.as_primitive::<Int32Type>(), names.len());
        let (entries, nulls) = (&keys.values()[..], keys.nulls().filter(|nulls| nulls.null_count() > 0));
        to.extend(rows.iter().map(|&row| {
            let entry = if nulls.is_some_and(|nulls| nulls.is_null(row as usize)) {
                null
            } else {
                entries[row as usize] as usize
            };
            if self.known[entry] == UNKNOWN {
                self.known[entry] = answer(if entry == null { "" } else { name_at(&names, entry) });
            }
            self.known[entry]
        }));
        self.dictionary = Some((values.clone(), names));
        Ok(())
    }
}
