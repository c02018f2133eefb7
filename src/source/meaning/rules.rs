//! The rules by which the values of one input are read, and the part of them that a model remembers.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, AsArray};
use serde::Serialize;

use super::holder::Holder;
use super::numbers;
use super::precision::widened_from_single;
use crate::runtime::time::{self, DateOrder, Digits, Frequency, Spelled};
use crate::runtime::unicode::composed;
use crate::settings::{Decimal, Reading, Rename};

/// What the numbers in a column of times stand for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TimeNumbers {
    /// Seconds since 1970.
    Seconds,
    /// Seconds too, but so few that they may count something else.
    FewSeconds,
    Digits(Digits),
    Periods(Frequency),
}

/// How one column writes its times, in every file of the input.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct TimeStyle {
    /// The order of dates such as 03/04/2024.
    pub order: Option<DateOrder>,
    /// Nothing if it showed no numbers.
    pub numbers: Option<TimeNumbers>,
}

/// How the training rows were read. A model keeps this, and reads the rows that it scores the same way.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Conventions {
    /// `--na-values`.
    pub na_values: Vec<String>,
    /// `--decimal`.
    pub decimal: Option<Decimal>,
    /// `--date-order`.
    pub date_order: Option<DateOrder>,
    /// The order that was found in each time column that needs one.
    pub date_orders: BTreeMap<String, DateOrder>,
    /// What the numbers stood for in each time column that had any.
    pub time_numbers: BTreeMap<String, TimeNumbers>,
}

impl Conventions {
    /// Only what the rows showed, without what the options gave.
    pub fn found(&self) -> Self {
        Self { date_orders: self.date_orders.clone(), time_numbers: self.time_numbers.clone(), ..Self::default() }
    }

    pub fn rename(&mut self, renames: &[Rename]) {
        fn renamed<T: Copy>(by_column: &BTreeMap<String, T>, renames: &[Rename]) -> BTreeMap<String, T> {
            by_column.iter().map(|(name, &value)| (Rename::apply(renames, name).to_owned(), value)).collect()
        }
        self.date_orders = renamed(&self.date_orders, renames);
        self.time_numbers = renamed(&self.time_numbers, renames);
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// How the values of one input are read: by the options, then by what the input shows, then by a model's conventions.
#[derive(Debug, Clone, Default)]
pub struct Meaning {
    /// The missing values that the user has declared: as text in NFC, and those that are numbers or times as such.
    pub missing_words: Vec<String>,
    pub missing_numbers: Vec<f64>,
    pub missing_times: Vec<f64>,
    /// `--decimal` and `--date-order`, which hold whatever the input shows.
    pub given_decimal: Option<Decimal>,
    pub given_order: Option<DateOrder>,
    /// A model's conventions. They settle what the input leaves open.
    pub remembered: Conventions,
    /// How each column that is needed as a time is written.
    pub times: BTreeMap<String, TimeStyle>,
}

impl Meaning {
    pub fn new(reading: &Reading, remembered: &Conventions) -> Self {
        let mut meaning = Self {
            given_decimal: reading.decimal,
            given_order: reading.date_order,
            remembered: remembered.clone(),
            ..Self::default()
        };
        for word in remembered.na_values.iter().chain(&reading.na_values) {
            meaning.declare_missing(&composed(word.trim()));
        }
        meaning
    }

    fn declare_missing(&mut self, word: &str) {
        if self.missing_words.iter().any(|known| known == word) {
            return;
        }
        self.missing_words.push(word.to_owned());
        if let Some(number) = word.parse::<f64>().ok().filter(|number| !number.is_nan()) {
            self.missing_numbers.push(number);
            self.missing_numbers.extend(widened_from_single(number));
            self.missing_times.extend(time::from_yyyymmdd(number));
        } else if let Spelled::Plain(time) = Spelled::of(word) {
            self.missing_times.push(time);
        }
    }

    /// What a model of this input must remember.
    pub fn conventions(&self) -> Conventions {
        let found = |(name, style): (&String, &TimeStyle)| Some((name.clone(), style.order?));
        Conventions {
            na_values: self.missing_words.clone(),
            decimal: self.given_decimal,
            date_order: self.given_order,
            date_orders: if self.given_order.is_some() {
                BTreeMap::new()
            } else {
                self.times.iter().filter_map(found).collect()
            },
            time_numbers: self.times.iter().filter_map(|(name, style)| Some((name.clone(), style.numbers?))).collect(),
        }
    }

    /// The decimal mark of text that does not show its own.
    pub fn decimal(&self) -> Option<Decimal> {
        self.given_decimal.or(self.remembered.decimal)
    }

    /// Whether a trimmed cell stands for a missing value where a number or a time is expected.
    #[inline]
    pub fn is_missing(&self, cell: &[u8]) -> bool {
        let may_be_word = !cell.last().is_some_and(u8::is_ascii_digit);
        (may_be_word && numbers::is_missing_word(cell)) || self.is_declared_word(cell)
    }

    #[inline]
    pub fn is_declared_word(&self, cell: &[u8]) -> bool {
        let composes_to =
            |word: &str| !cell.is_ascii() && str::from_utf8(cell).is_ok_and(|text| composed(text) == word);
        self.missing_words.iter().any(|word| cell == word.as_bytes() || (!word.is_ascii() && composes_to(word)))
    }

    /// The number in a trimmed CSV cell, or NaN if it is missing.
    #[inline]
    pub fn number_in_csv(&self, cell: &[u8], decimal: Option<Decimal>) -> Result<f64, String> {
        if self.is_missing(cell) { Ok(f64::NAN) } else { numbers::number(cell, decimal) }
    }

    /// The number that `text` spells, or NaN if it is missing.
    pub fn number_in_text(&self, text: &str, holder: Holder) -> Result<f64, String> {
        let cell = numbers::trim(text.as_bytes());
        match holder {
            Holder::Csv(decimal) => self.number_in_csv(cell, decimal),
            // Programs write a point, so only a comma can be ambiguous.
            _ if !cell.contains(&b',') => {
                let decimal = self.decimal().unwrap_or(Decimal::Point);
                self.number_in_csv(cell, Some(decimal)).or_else(|_| self.number_in_csv(cell, Some(Decimal::Point)))
            }
            _ => self.number_in_csv(cell, self.decimal()),
        }
    }

    /// Whether these are CSV cells that all stand for a missing value.
    pub fn are_all_missing(&self, values: &ArrayRef, holder: Holder) -> bool {
        let (Holder::Csv(_), Some(cells)) = (holder, values.as_string_opt::<i32>()) else { return false };
        cells.iter().flatten().all(|cell| self.is_missing(cell.as_bytes()))
    }

    /// Turns each number that was declared missing into NaN, and returns whether there was one.
    pub fn blank_missing_numbers(&self, values: &mut [f64]) -> bool {
        let mut has_missing = false;
        for &missing in &self.missing_numbers {
            for value in values.iter_mut() {
                has_missing |= *value == missing;
                *value = if *value == missing { f64::NAN } else { *value };
            }
        }
        has_missing
    }
}
