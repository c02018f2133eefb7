//! Times, whether they are stored as timestamps, as text or as numbers.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;

use super::numbers::trim_text;
use super::wall_clock::ZoneRun;
use super::{Conventions, Holder, Meaning, TimeNumbers, TimeStyle};
use crate::runtime::error::{Error, Place, Result};
use crate::runtime::time::{self, DAY, DateOrder, Digits, MINUTE, Spelled, Time, WrittenZone};
use crate::settings::Clock;
use crate::source::batch::Locate;
use crate::source::cast::{as_numbers, as_text, has_no_values, is_text, mismatch, plain, put_seconds};

/// The start of the year 10,000. A larger number is milliseconds or less, or not a time at all.
const LATEST_SECONDS: f64 = 253_402_300_800.0;
/// As seconds, these are the first days of 1970. They are what a spreadsheet's day numbers come to.
const FEW_SECONDS: std::ops::Range<f64> = 1.0..1e6;
/// Numbers are years, months or dates if this share of them spell one. The others are then mistakes, and are reported.
const SHARE_OF_DATES: f64 = 0.95;
/// A pattern that this many different numbers all have is no accident.
const TELLING_NUMBERS: usize = 8;
/// The order of a column is settled once it has this many more dates that need one order than the other.
const DECISIVE_LEAD: usize = 32;

/// One value of a column of times that is not stored as one.
#[derive(Clone, Copy)]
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

    /// Calls `visit` for each row of some numbers or texts, with its value and whether that differs from the last.
    fn each_written(
        &self,
        array: &ArrayRef,
        holder: Holder,
        mut visit: impl FnMut(usize, Written, bool) -> Result<()>,
    ) -> Result<()> {
        if is_text(array.data_type()) {
            let texts = as_text(array)?;
            let mut written = Written::Missing;
            let mut last = None;
            for (row, text) in texts.iter().map(Option::unwrap_or_default).enumerate() {
                let is_new = last.replace(text) != Some(text);
                if is_new {
                    written = self.written_text(text, holder);
                }
                visit(row, written, is_new)?;
            }
        } else if array.data_type().is_numeric() {
            let mut last = None;
            for (row, number) in as_numbers(array)?.iter().map(|number| number.unwrap_or(f64::NAN)).enumerate() {
                visit(row, self.written_number(number), last.replace(number) != Some(number))?;
            }
        } else if !has_no_values(array) {
            return Err(mismatch(array.data_type(), "times"));
        }
        Ok(())
    }

    /// The instants of the time column `name`.
    pub(in crate::source) fn instants(&self, name: &str, array: &ArrayRef, holder: Holder) -> Result<Vec<f64>> {
        let mut instants = vec![0.0; array.len()];
        self.read_times(name, (array, holder), false, &|row| Place::Row(row as u64 + 1), &mut instants)?;
        Ok(instants)
    }

    /// Writes the instants of the column `name`, with NaN for a missing one, and returns the zones that the rows have. A
    /// time with no zone is taken to be in UTC. The times of a term must be real ones, where a time column may count
    /// seconds from any start.
    pub fn read_times(
        &self,
        name: &str,
        (array, holder): (&ArrayRef, Holder),
        is_term: bool,
        locate: Locate,
        to: &mut [f64],
    ) -> Result<Vec<ZoneRun>> {
        let array = plain(array)?;
        let style = self.times.get(name).copied().unwrap_or_default();
        let mut runs = Vec::new();
        let mut zone = WrittenZone::None;
        if is_stored_as_time(array.data_type()) {
            put_seconds(&array, to)?;
            if let DataType::Timestamp(_, Some(name)) = array.data_type() {
                zone = if &**name == "UTC" { WrittenZone::Utc } else { WrittenZone::Named(name.to_string()) };
            }
        } else {
            to.fill(f64::NAN);
            self.each_written(&array, holder, |row, written, is_new| {
                if !is_new {
                    to[row] = to[row - 1];
                    return Ok(());
                }
                let time = style.read(written, is_term).map_err(|message| Error::input(message).at(locate(row)))?;
                to[row] = time.instant;
                if time.zone != zone && !time.instant.is_nan() {
                    runs.push(ZoneRun { end: row, zone: std::mem::replace(&mut zone, time.zone) });
                }
                Ok(())
            })?;
        }
        runs.push(ZoneRun { end: to.len(), zone });
        for time in to.iter_mut().filter(|time| self.missing_times.contains(time)) {
            *time = f64::NAN;
        }
        Ok(runs)
    }
}

impl Conventions {
    /// Fails if the time column runs through a few seconds, from `earliest` to `latest`, where the options speak of days.
    /// Its numbers are then likely to count days, as those of a spreadsheet do.
    pub fn check_seconds(&self, clock: &Clock, (earliest, latest): (f64, f64)) -> Result<()> {
        /// A half-life this many times as long as the rows run changes no weight by 1%.
        const IDLE: f64 = 100.0;
        if self.time_numbers.get(&clock.column) != Some(&TimeNumbers::FewSeconds) || latest >= FEW_SECONDS.end {
            return Ok(());
        }
        let option = if clock.half_life.is_some_and(|span| span >= DAY && span > IDLE * (latest - earliest)) {
            "--half-life"
        } else if clock.window.end.is_finite() && clock.window.end > IDLE * FEW_SECONDS.end {
            "--until"
        } else {
            return Ok(());
        };
        let message = format!(
            "its numbers run from {earliest} to {latest}, and as seconds since 1970 they leave {option} with no effect; \
             if they count days, write them as dates, such as 2024-03-31"
        );
        Err(Error::input(message).in_column(&clock.column))
    }
}

fn is_stored_as_time(kind: &DataType) -> bool {
    matches!(kind, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
}

impl TimeStyle {
    fn read(self, written: Written, is_term: bool) -> Result<Time, String> {
        let number = match written {
            Written::Missing => return Ok(Time::without_zone(f64::NAN)),
            Written::Text(text) => return time::read(text, self.order),
            Written::Number(number) => number,
        };
        let unlike_the_others = |what: &str| {
            format!("{number} is not {what}, as this column's other numbers are; correct it, or list it in --na-values")
        };
        match self.numbers {
            Some(TimeNumbers::Digits(digits)) => {
                digits.read(number).map(Time::without_zone).ok_or_else(|| unlike_the_others(digits.describe()))
            }
            Some(TimeNumbers::Periods(frequency)) => {
                frequency.start(number).map(Time::without_zone).ok_or_else(|| unlike_the_others("a period"))
            }
            None | Some(TimeNumbers::FewSeconds) if is_term && FEW_SECONDS.contains(&number) && number % DAY != 0.0 => {
                Err(format!(
                    "as seconds, {number} would be a time in January 1970; write it as a date, such as 2024-03-31"
                ))
            }
            _ if number.abs() < LATEST_SECONDS => Ok(Time { instant: number, zone: WrittenZone::Utc }),
            _ => Err(format!(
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
    /// The numbers that spell each of [`Digits::ALL`], those of a million or more, and those that are whole minutes.
    spelled: [usize; Digits::ALL.len()],
    large: usize,
    whole_minutes: usize,
    /// The numbers that differ from the one before.
    new_numbers: usize,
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
        meaning.each_written(&array, holder, |_, written, is_new| {
            match written {
                Written::Missing => return Ok(()),
                Written::Number(number) => self.add_number(number, is_new),
                Written::Text(text) => self.add_text(text),
            }
            self.values += 1;
            Ok(())
        })
    }

    fn add_number(&mut self, number: f64, is_new: bool) {
        self.numbers += 1;
        self.new_numbers += usize::from(is_new);
        self.large += usize::from(number.abs() >= FEW_SECONDS.end);
        self.whole_minutes += usize::from(number % MINUTE == 0.0);
        if let Some(digits) = Digits::of(number) {
            self.spelled[digits as usize] += 1;
        }
    }

    fn add_text(&mut self, text: &str) {
        let spelled = Spelled::of(text);
        self.ordered += usize::from(spelled.needs_order());
        self.day_first += usize::from(spelled.order() == Some(DateOrder::DayFirst));
        self.month_first += usize::from(spelled.order() == Some(DateOrder::MonthFirst));
        self.first_order = self.first_order.or(spelled.order());
    }

    /// Whether any of the dates is one such as 03/04/2024.
    pub fn needs_order(&self) -> bool {
        self.ordered > 0
    }

    /// Whether so many dates agree on an order that a few mistyped ones cannot have decided it.
    pub fn has_settled_order(&self) -> bool {
        self.day_first.abs_diff(self.month_first) >= DECISIVE_LEAD
    }

    /// `remembered` is what the column's numbers stood for in training.
    pub fn style(&self, remembered: Option<TimeNumbers>) -> TimeStyle {
        let order = match self.day_first.cmp(&self.month_first) {
            std::cmp::Ordering::Greater => Some(DateOrder::DayFirst),
            std::cmp::Ordering::Less => Some(DateOrder::MonthFirst),
            std::cmp::Ordering::Equal => self.first_order,
        };
        TimeStyle { order, numbers: (self.numbers > 0).then(|| self.meaning_of_numbers(remembered)) }
    }

    fn meaning_of_numbers(&self, remembered: Option<TimeNumbers>) -> TimeNumbers {
        let is_telling = self.new_numbers >= TELLING_NUMBERS;
        let is_spelled = |&digits: &Digits| {
            let could_be_seconds = match digits {
                Digits::Yyyy | Digits::Yyyymm => remembered == Some(TimeNumbers::FewSeconds),
                // 2031050412 is also an instant in 2034.
                Digits::Yyyymmddhh => !is_telling && remembered != Some(TimeNumbers::Digits(digits)),
                _ => false,
            };
            !could_be_seconds && self.spelled[digits as usize] as f64 >= SHARE_OF_DATES * self.numbers as f64
        };
        match Digits::ALL.into_iter().find(is_spelled) {
            Some(digits) => TimeNumbers::Digits(digits),
            None if 2 * self.large > self.numbers => TimeNumbers::Seconds,
            None if is_telling && self.whole_minutes == self.numbers => TimeNumbers::Seconds,
            None => TimeNumbers::FewSeconds,
        }
    }
}
