//! Dates, times and spans as people write them. A time is seconds since 1970, in UTC.

use std::ops::RangeInclusive;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Utc};
use serde::{Deserialize, Serialize};

/// Which of the first two numbers of 03/04/2024 is the day.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    /// The 3rd of April
    DayFirst,
    /// March the 4th
    MonthFirst,
}

const MINUTE: f64 = 60.0;
pub const HOUR: f64 = 60.0 * MINUTE;
pub const DAY: f64 = 24.0 * HOUR;
pub const YEAR: f64 = 365.25 * DAY;

/// The shortest and the longest text that is tried as a time.
const LENGTHS: RangeInclusive<usize> = 6..=48;
/// The formats of a date that show which number is the day.
const UNAMBIGUOUS: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%B %d, %Y",
    "%B %d %Y",
    "%A, %B %d, %Y",
];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"];
/// The formats of a time of day that may follow a date.
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

fn seconds(time: DateTime<Utc>) -> f64 {
    time.timestamp() as f64 + f64::from(time.timestamp_subsec_nanos()) / 1e9
}

/// The time that `text` spells in the first of `formats` that fits it.
fn parse_as(text: &str, formats: &[&str]) -> Option<f64> {
    formats.iter().find_map(|format| parse_in_format(text, format))
}

/// Reads a date in `format`, and the time of day if one follows.
fn parse_in_format(text: &str, format: &str) -> Option<f64> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    // `%Y` also takes two digits, which would read 03/04/24 as the year 3.
    if parsed.year().is_some_and(|year| year < 1000) {
        return None;
    }
    let date = parsed.to_naive_date().ok()?;
    let clock = match rest.trim_end_matches(" UTC").strip_prefix([' ', 'T']) {
        Some(clock) => CLOCKS.iter().find_map(|format| NaiveTime::parse_from_str(clock, format).ok())?,
        None if rest.is_empty() => NaiveTime::MIN,
        None => return None,
    };
    Some(seconds(date.and_time(clock).and_utc()))
}

/// The time that `text` spells in a way that needs no date order, such as 2024-03-31 or 31 March 2024.
fn parse_unordered(text: &str) -> Option<f64> {
    match arrow::compute::kernels::cast_utils::string_to_datetime(&Utc, text) {
        Ok(iso_time) => Some(seconds(iso_time)),
        Err(_) => parse_as(text, &UNAMBIGUOUS),
    }
}

/// The ways in which some text can be read as a time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Spelled {
    NoTime,
    /// A time whose spelling shows which number is the day.
    Plain(f64),
    /// A date such as 03/04/2024, read in each order. At least one order gives a date.
    Ordered {
        day_first: Option<f64>,
        month_first: Option<f64>,
    },
}

impl Spelled {
    pub fn of(text: &str) -> Self {
        if !LENGTHS.contains(&text.len()) || !text.contains(|c: char| c.is_ascii_digit()) {
            return Self::NoTime;
        }
        if let Some(time) = parse_unordered(text) {
            return Self::Plain(time);
        }
        let day_first = parse_as(text, &DAY_FIRST);
        let month_first = parse_as(text, &MONTH_FIRST);
        if day_first.or(month_first).is_some() { Self::Ordered { day_first, month_first } } else { Self::NoTime }
    }

    pub fn needs_order(self) -> bool {
        matches!(self, Self::Ordered { .. })
    }

    /// The order that it must be in, as it has a day past the twelfth.
    pub fn order(self) -> Option<DateOrder> {
        match self {
            Self::Ordered { month_first: None, .. } => Some(DateOrder::DayFirst),
            Self::Ordered { day_first: None, .. } => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }
}

/// The order of the first of `texts` that has a day past the twelfth.
pub fn order_of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Option<DateOrder> {
    // This spares the parsing of a million ids.
    let may_have_order =
        |text: &&str| text.starts_with(|c: char| c.is_ascii_digit()) && !text.bytes().all(|byte| byte.is_ascii_digit());
    texts.into_iter().filter(may_have_order).find_map(|text| Spelled::of(text).order())
}

/// The time that `text` spells. Without an order, a date that reads two ways is an error.
pub fn parse(text: &str, order: Option<DateOrder>) -> Result<f64, String> {
    let (day_first, month_first) = match Spelled::of(text) {
        Spelled::Plain(time) => return Ok(time),
        Spelled::Ordered { day_first, month_first } => (day_first, month_first),
        Spelled::NoTime => {
            return Err(format!("'{text}' is not a date; write dates as 2024-03-31 or 2024-03-31T12:00:00"));
        }
    };
    let out_of_order = |first: &str| {
        format!("'{text}' is not a date with the {first} first, as this column's are; correct it, or give --date-order")
    };
    match (order, day_first, month_first) {
        (Some(DateOrder::DayFirst), time, _) => time.ok_or_else(|| out_of_order("day")),
        (Some(DateOrder::MonthFirst), _, time) => time.ok_or_else(|| out_of_order("month")),
        (None, Some(time), None) | (None, None, Some(time)) => Ok(time),
        (None, Some(time), Some(other)) if time == other => Ok(time),
        (None, ..) => Err(format!(
            "'{text}' is ambiguous: the day or the month may come first; give --date-order, or write dates as 2024-03-31"
        )),
    }
}

/// The start of the day that a number such as 20240331 spells.
pub fn from_yyyymmdd(number: f64) -> Option<f64> {
    if number.fract() != 0.0 || !(1e7..1e8).contains(&number) {
        return None;
    }
    let digits = number as u32;
    let year = (digits / 10_000) as i32;
    let month = digits / 100 % 100;
    let day = digits % 100;
    let date = NaiveDate::from_ymd_opt(year, month, day)?;
    Some(seconds(date.and_time(NaiveTime::MIN).and_utc()))
}

/// The number such as 20240331 that spells a time, if that is the start of a day.
pub fn to_yyyymmdd(seconds: f64) -> Option<f64> {
    if seconds % DAY != 0.0 {
        return None;
    }
    let date = DateTime::from_timestamp(seconds as i64, 0)?;
    Some(f64::from(date.year()) * 1e4 + f64::from(100 * date.month() + date.day()))
}

/// The time that an option such as `--since` gives: a date, a time, or a number such as 20240331.
pub fn instant(text: &str) -> Result<f64, String> {
    let text = text.trim();
    match text.parse().ok().and_then(from_yyyymmdd) {
        Some(time) => Ok(time),
        None => parse(text, None),
    }
}

/// A time as messages show it, such as 2024-03-31 12:00:00.
pub fn text(seconds: f64) -> String {
    match DateTime::from_timestamp(seconds.floor() as i64, 0) {
        Some(time) => time.naive_utc().to_string(),
        None => seconds.to_string(),
    }
}

/// A time in ISO 8601, to the microsecond. The start of a day is its date alone.
pub fn iso(seconds: f64) -> String {
    let format = if seconds % 86_400.0 == 0.0 { "%Y-%m-%d" } else { "%Y-%m-%dT%H:%M:%S%.f" };
    let time = DateTime::from_timestamp_micros((seconds * 1e6).round() as i64);
    time.map_or_else(|| seconds.to_string(), |time| time.format(format).to_string())
}

/// The seconds in a span such as `30d`.
pub fn span(text: &str) -> Result<f64, &'static str> {
    let text = text.trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    match (number.trim().parse::<f64>(), seconds_in(unit)) {
        (Ok(number), Some(seconds)) => Ok(number * seconds),
        _ => Err("give a number and one of the units s, min, h, d, w and y, such as 30d"),
    }
}

fn seconds_in(unit: &str) -> Option<f64> {
    match unit.to_ascii_lowercase().as_str() {
        "s" => Some(1.0),
        "min" => Some(MINUTE),
        // A capital M could mean months.
        "m" if unit == "m" => Some(MINUTE),
        "h" | "hour" | "hours" => Some(HOUR),
        "d" | "day" | "days" => Some(DAY),
        "w" | "week" | "weeks" => Some(7.0 * DAY),
        "y" | "year" | "years" => Some(YEAR),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_day_agree() {
        let spellings = "2024-03-31|2024/3/31|31.03.2024|31/03/2024|3/31/24|31 Mar 2024|March 31, 2024|31-Mar-24|\
            2024-03-31T02:00:00+02:00|2024-03-31 00:00|3/31/2024 12:00 AM";
        for text in spellings.split('|') {
            assert_eq!(parse(text, None), Ok(1_711_843_200.0), "{text}");
        }
    }

    #[test]
    fn a_date_that_reads_two_ways_needs_an_order() {
        assert!(parse("03/04/2024", None).unwrap_err().contains("ambiguous"));
        assert_eq!(parse("03/04/2024", order_of(["01/01/2024", "13/04/2024"])), instant("2024-04-03"));
        assert_eq!(["1.2.3", "20240331", "N14228"].map(Spelled::of), [Spelled::NoTime; 3]);
    }
}
