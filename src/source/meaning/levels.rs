//! The name of the level that a value stands for in training.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Float32Type};

use super::numbers::{boolean, is_missing_word, number_with, trim_text, whole_number};
use super::{EXACT_IN_DOUBLE, Holder, Meaning};
use crate::runtime::error::Result;
use crate::runtime::time::{self, Spelled};
use crate::runtime::unicode::composed;
use crate::runtime::words::trimmed;
use crate::settings::Decimal;
use crate::source::cast::{as_numbers, as_text, has_no_values, is_bytes, mismatch, plain, strictly};

/// How the level of missing values is shown. Its own name is empty.
pub const MISSING_LEVEL: &str = "(missing)";

/// The type that a value was stored in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stored {
    /// Text, which in a CSV file or a folder name may stand for any type.
    Text(Holder),
    /// An integer or a decimal.
    Exact,
    Single,
    Double,
    Boolean,
    Time,
}

/// One value of a categorical column. A number has one spelling whatever its type: 7 and 7.0 are both "7".
#[derive(Debug, Clone, Copy)]
pub struct Cell<'a> {
    /// Empty for a null or a NaN.
    pub text: &'a str,
    pub stored: Stored,
}

/// An array of values, spelled out.
pub struct Cells {
    texts: StringArray,
    stored: Stored,
}

/// Bytes are their text if they are UTF-8. Sixteen other bytes are a UUID, and any others are hexadecimal.
fn spell_bytes(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    if bytes.len() == 16 {
        for dash in [8, 13, 18, 23] {
            digits.insert(dash, '-');
        }
    }
    digits.into()
}

fn spell_float<T: ToString + Into<f64> + Copy>(value: Option<T>) -> Option<String> {
    let value = value.filter(|&value| !value.into().is_nan())?;
    Some(if value.into() == 0.0 { "0".into() } else { value.to_string() })
}

impl Cells {
    pub fn new(array: &ArrayRef, holder: Holder) -> Result<Self> {
        let array = &plain(array)?;
        let (texts, stored) = match array.data_type() {
            DataType::Float32 => {
                (array.as_primitive::<Float32Type>().iter().map(spell_float).collect(), Stored::Single)
            }
            kind if kind.is_floating() => (as_numbers(array)?.iter().map(spell_float).collect(), Stored::Double),
            kind if kind.is_decimal() => {
                (as_text(array)?.iter().map(|text| text.map(trimmed)).collect(), Stored::Exact)
            }
            kind if kind.is_integer() => (as_text(array)?, Stored::Exact),
            DataType::Boolean => (as_text(array)?, Stored::Boolean),
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => (as_text(array)?, Stored::Time),
            kind if is_bytes(kind) => {
                let bytes = strictly(array, &DataType::LargeBinary)?;
                let texts = bytes.as_binary::<i64>().iter().map(|bytes| bytes.map(spell_bytes)).collect();
                (texts, Stored::Text(holder))
            }
            kind if kind.is_nested() && has_no_values(array) => (StringArray::new_null(array.len()), Stored::Exact),
            kind if kind.is_nested() => return Err(mismatch(kind, "levels")),
            _ => (as_text(array)?, Stored::Text(holder)),
        };
        Ok(Self { texts, stored })
    }

    pub fn count(&self) -> usize {
        self.texts.len()
    }

    /// The value at `index`. One past the last is a null.
    pub fn get(&self, index: usize) -> Cell<'_> {
        let is_present = index < self.texts.len() && self.texts.is_valid(index);
        Cell { text: if is_present { self.texts.value(index) } else { "" }, stored: self.stored }
    }
}

/// What a column's values are taken for. It follows from the column's role, never from the other cells of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    /// Words. NA is a word, and 2.10 is not 2.1.
    Words,
    /// Codes. Text that has no type gets the name that it would have with one, and NA in a CSV file is missing.
    Codes,
    /// Values to be hashed. No list of names is kept to match against, so each value gets one name whatever holds it.
    Values,
    /// The same as version 2 of the stored formats has it: in any Unicode form, and a float32 apart from its double.
    WrittenValues,
    /// Values to be hashed as version 1 of the stored formats has it: as codes in a CSV file, and else as spelled.
    Spellings,
}

impl Naming {
    /// The name that a level of a stored model or scan has today, if that differs.
    pub fn renamed(self, stored_name: &str) -> Option<String> {
        normal_name(stored_name, Stored::Text(Holder::Typed), self)
    }
}

/// The one name of a value that is written as `name`, if that differs.
#[inline]
fn normal_name(name: &str, stored: Stored, naming: Naming) -> Option<String> {
    let may_have_type = match naming {
        Naming::WrittenValues | Naming::Spellings => return None,
        Naming::Words => !matches!(stored, Stored::Text(_)),
        Naming::Codes | Naming::Values => true,
    };
    let normal = match composed(name) {
        Cow::Owned(composed) => composed,
        Cow::Borrowed(_) if may_have_type && stored != Stored::Exact => {
            name_of_float(name, stored).or_else(|| name_of_time(name))?
        }
        Cow::Borrowed(_) => return None,
    };
    (normal != name).then_some(normal)
}

/// The name that a float32 shares with the double that it widens to. It is the float32's shortest digits, unless the exact
/// value is short or whole, and so may be what somebody meant. Most names are too short to be in doubt, and give nothing.
fn name_of_float(name: &str, stored: Stored) -> Option<String> {
    /// No float32 that was written with six digits or fewer has another exact value of as few as these.
    const SHORT: usize = 10;
    let number = match stored {
        Stored::Single if name.len() > f32::DIGITS as usize => f64::from(name.parse::<f32>().ok()?),
        Stored::Double if name.len() > SHORT => name.parse().ok()?,
        Stored::Text(_) if name.len() > SHORT && name.contains('.') => name.parse().ok()?,
        _ => return None,
    };
    let single = number as f32;
    if f64::from(single) != number {
        return None;
    }
    let exact = number.to_string();
    let is_short = exact.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count() <= SHORT;
    if is_short || (number.fract() == 0.0 && number.abs() < EXACT_IN_DOUBLE) {
        return (stored == Stored::Single).then_some(exact);
    }
    Some(single.to_string())
}

/// The name of a time, in ISO 8601. That of a midnight is its date, and a date needs no other.
fn name_of_time(name: &str) -> Option<String> {
    if name.len() == "2024-03-31".len() {
        return None;
    }
    time::instant_of_level(name).map(time::iso)
}

impl Meaning {
    /// Whether `cell` is one of the values of `--na-values`.
    pub(super) fn is_declared_missing(&self, cell: Cell) -> bool {
        if self.missing_words.is_empty() {
            return false;
        }
        let text = trim_text(cell.text);
        let is_missing_number = |number: f64| self.missing_numbers.contains(&number);
        let is_missing_time =
            || matches!(Spelled::of(text), Spelled::Plain(time) if self.missing_times.contains(&time));
        self.is_declared_word(text.as_bytes())
            || (!text.starts_with(char::is_alphabetic) && cell.number().is_some_and(is_missing_number))
            || (!self.missing_times.is_empty() && is_missing_time())
    }

    /// The name of the level of `cell`, which is empty for a missing value.
    #[inline]
    pub fn level_name<'a>(&self, cell: Cell<'a>, naming: Naming) -> Cow<'a, str> {
        let name = self.written_name(cell, naming);
        normal_name(&name, cell.stored, naming).map_or(name, Cow::Owned)
    }

    /// The same before it is given its normal form. Versions 1 and 2 of the stored formats hold such names.
    pub(super) fn written_name<'a>(&self, cell: Cell<'a>, naming: Naming) -> Cow<'a, str> {
        if matches!(naming, Naming::Values | Naming::WrittenValues) {
            return self.name_of_value(cell);
        }
        let is_csv = matches!(cell.stored, Stored::Text(Holder::Csv(_)));
        let is_folder = cell.stored == Stored::Text(Holder::Folder);
        let is_code = (naming != Naming::Words && is_csv) || (naming == Naming::Codes && is_folder);
        let text = if is_csv { trim_text(cell.text) } else { cell.text };
        let is_missing_in_csv = is_csv && (text == "\\N" || (is_code && is_missing_word(text.as_bytes())));
        if text == MISSING_LEVEL || is_missing_in_csv || self.is_declared_missing(cell) {
            return "".into();
        }
        match is_code.then(|| cell.number()).flatten() {
            Some(number) if number.is_nan() => "".into(),
            Some(_) if text.starts_with(|c: char| c.is_ascii_alphabetic()) => text.to_lowercase().into(),
            // Digits alone are kept as they are: they may start with 0, or be too many for a float.
            Some(number) if text.contains(['.', ',', '+']) => (number + 0.0).to_string().into(),
            _ => text.into(),
        }
    }

    /// One name for a value in any type: no padding, whole numbers as their digits, booleans as 0 and 1, and times in
    /// ISO 8601.
    fn name_of_value<'a>(&self, cell: Cell<'a>) -> Cow<'a, str> {
        let text = trim_text(cell.text);
        if text == MISSING_LEVEL || is_missing_word(text.as_bytes()) || self.is_declared_missing(cell) {
            return "".into();
        }
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            let digits = text.trim_start_matches('0');
            return if digits.is_empty() { "0" } else { digits }.into();
        }
        let has_comma_mark = cell.stored == Stored::Text(Holder::Csv(Some(Decimal::Comma)));
        if !has_comma_mark && let Some(whole) = whole_number(text) {
            return whole.to_string().into();
        }
        if let Some(seconds) = time::instant_of_level(text) {
            return time::iso(seconds).into();
        }
        // A word such as 12E3 is more often an id than a number.
        let may_be_number = text.contains(['.', ',', '+']) || boolean(text).is_some();
        match may_be_number.then(|| cell.number()).flatten() {
            Some(number) => (number + 0.0).to_string().into(),
            None => text.into(),
        }
    }
}

impl Cell<'_> {
    /// The number that it spells, with its column's decimal mark.
    pub(super) fn number(self) -> Option<f64> {
        let decimal = match self.stored {
            Stored::Text(Holder::Csv(Some(decimal))) => decimal,
            _ => Decimal::Point,
        };
        number_with(trim_text(self.text).as_bytes(), decimal)
    }
}
