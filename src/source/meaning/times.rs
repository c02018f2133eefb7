//! Times, whether they are stored as timestamps, as text or as numbers.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;

use super::numbers::trim_text;
use super::{Holder, Meaning, TimeStyle};
use crate::runtime::error::{Error, Result};
use crate::runtime::time::{self, DateOrder, Spelled};
use crate::source::batch::Locate;
use crate::source::cast::{as_numbers, as_text, has_no_values, is_text, mismatch, plain, put_seconds};

/// The start of the year 10,000. A larger number is milliseconds or less, or not a time at all.
const LATEST_SECONDS: f64 = 253_402_300_800.0;
/// Numbers are yyyymmdd dates if this share of them spell one. The others are then mistakes, and are reported.
const SHARE_OF_DATES: f64 = 0.95;
/// The order of a column is settled once it has this many more dates that need one order than the other.
const DECISIVE_LEAD: usize = 32;

/// One value of a column of times that is not stored as one.
enum Written<'a> {
    Missing,
    Number(f64),
    Text(&'a str),
}

impl Meaning {
    fn written_number(&self, number: f64) -> Written<'static> {
        if number.is_nan() || self.missing_numbers.contains(&number) {
            Written::Missing
        } else {
            Written::Number(number)
        }
    }

    fn written_text<'a>(&self, text: &'a str, holder: Holder) -> Written<'a> {
        let text = trim_text(text);
        let is_iso = text.as_bytes().get(4) == Some(&b'-') && !self.is_declared_word(text.as_bytes());
        let number = if is_iso { None } else { self.number_in_text(text, holder).ok() };
        number.map_or(Written::Text(text), |number| self.written_number(number))
    }

    /// Calls `visit` for each row of some numbers or texts, with its value, or with nothing if that is the previous row's.
    fn each_written(
        &self,
        array: &ArrayRef,
        holder: Holder,
        mut visit: impl FnMut(usize, Option<Written>) -> Result<()>,
    ) -> Result<()> {
        if is_text(array.data_type()) {
            let texts = as_text(array)?;
            let mut last = None;
            for (row, text) in texts.iter().map(Option::unwrap_or_default).enumerate() {
                let is_new = last.replace(text) != Some(text);
                visit(row, is_new.then(|| self.written_text(text, holder)))?;
            }
        } else if array.data_type().is_numeric() {
            let mut last = None;
            for (row, number) in as_numbers(array)?.iter().map(|number| number.unwrap_or(f64::NAN)).enumerate() {
                let is_new = last.replace(number) != Some(number);
                visit(row, is_new.then(|| self.written_number(number)))?;
            }
        } else if !has_no_values(array) {
            return Err(mismatch(array.data_type(), "times"));
        }
        Ok(())
    }

    /// Writes the times of the column `name` as seconds since 1970, with NaN for a missing one.
    pub fn put_times(
        &self,
        name: &str,
        array: &ArrayRef,
        holder: Holder,
        locate: Locate,
        to: &mut [f64],
    ) -> Result<()> {
        let array = plain(array)?;
        let style = self.times.get(name).copied().unwrap_or_default();
        if is_stored_as_time(array.data_type()) {
            put_seconds(&array, to)?;
        } else {
            to.fill(f64::NAN);
            self.each_written(&array, holder, |row, written| {
                to[row] = match written {
                    Some(written) => style.read(written).map_err(|message| Error::input(message).at(locate(row)))?,
                    None => to[row - 1],
                };
                Ok(())
            })?;
        }
        for time in to.iter_mut().filter(|time| self.missing_times.contains(time)) {
            *time = f64::NAN;
        }
        Ok(())
    }
}

fn is_stored_as_time(kind: &DataType) -> bool {
    matches!(kind, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
}

impl TimeStyle {
    fn read(self, written: Written) -> Result<f64, String> {
        match written {
            Written::Missing => Ok(f64::NAN),
            Written::Text(text) => time::parse(text, self.order),
            Written::Number(number) if self.numbers_are_dates => time::from_yyyymmdd(number).ok_or_else(|| {
                format!("{number} is not a yyyymmdd date, as this column's other numbers are; correct it, or list it in --na-values")
            }),
            Written::Number(seconds) if seconds.abs() < LATEST_SECONDS => Ok(seconds),
            Written::Number(number) => Err(format!(
                "{number} is not a time in seconds since 1970, as it is past the year 10,000; store it as a timestamp"
            )),
        }
    }
}

/// What the values seen so far tell of how a column writes its times.
#[derive(Debug, Default)]
pub struct TimeClues {
    pub values: usize,
    pub numbers: usize,
    numbers_that_spell_dates: usize,
    /// The dates such as 03/04/2024, and those among them that can only be in one order.
    ordered: usize,
    day_first: usize,
    month_first: usize,
    first_order: Option<DateOrder>,
}

impl TimeClues {
    pub fn add(&mut self, array: &ArrayRef, holder: Holder, meaning: &Meaning) -> Result<()> {
        let array = plain(array)?;
        if is_stored_as_time(array.data_type()) {
            self.values += array.len();
            return Ok(());
        }
        let mut clue = Self::default();
        meaning.each_written(&array, holder, |_, written| {
            clue = written.map_or_else(|| std::mem::take(&mut clue), Self::of);
            self.values += clue.values;
            self.numbers += clue.numbers;
            self.numbers_that_spell_dates += clue.numbers_that_spell_dates;
            self.ordered += clue.ordered;
            self.day_first += clue.day_first;
            self.month_first += clue.month_first;
            self.first_order = self.first_order.or(clue.first_order);
            Ok(())
        })
    }

    fn of(written: Written) -> Self {
        match written {
            Written::Missing => Self::default(),
            Written::Number(number) => {
                let numbers_that_spell_dates = time::from_yyyymmdd(number).is_some().into();
                Self { values: 1, numbers: 1, numbers_that_spell_dates, ..Self::default() }
            }
            Written::Text(text) => {
                let spelled = Spelled::of(text);
                Self {
                    values: 1,
                    ordered: spelled.needs_order().into(),
                    day_first: (spelled.order() == Some(DateOrder::DayFirst)).into(),
                    month_first: (spelled.order() == Some(DateOrder::MonthFirst)).into(),
                    first_order: spelled.order(),
                    ..Self::default()
                }
            }
        }
    }

    /// Whether any of the dates is one such as 03/04/2024.
    pub fn needs_order(&self) -> bool {
        self.ordered > 0
    }

    /// Whether so many dates agree on an order that a few mistyped ones cannot have decided it.
    pub fn has_settled_order(&self) -> bool {
        self.day_first.abs_diff(self.month_first) >= DECISIVE_LEAD
    }

    pub fn style(&self) -> TimeStyle {
        let order = match self.day_first.cmp(&self.month_first) {
            std::cmp::Ordering::Greater => Some(DateOrder::DayFirst),
            std::cmp::Ordering::Less => Some(DateOrder::MonthFirst),
            std::cmp::Ordering::Equal => self.first_order,
        };
        let numbers_are_dates =
            self.numbers > 0 && self.numbers_that_spell_dates as f64 >= SHARE_OF_DATES * self.numbers as f64;
        TimeStyle { order, numbers_are_dates }
    }
}
