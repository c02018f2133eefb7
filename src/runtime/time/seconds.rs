//! Seconds since 1970, to and from the calendar.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime};

pub const MINUTE: f64 = 60.0;
pub const HOUR: f64 = 60.0 * MINUTE;
pub const DAY: f64 = 24.0 * HOUR;
pub const YEAR: f64 = 365.25 * DAY;

pub(super) fn seconds(time: NaiveDateTime) -> f64 {
    let time = time.and_utc();
    time.timestamp() as f64 + f64::from(time.timestamp_subsec_nanos()) / 1e9
}

pub(super) fn midnight(date: NaiveDate) -> f64 {
    seconds(date.and_time(NaiveTime::MIN))
}

/// The month of a clock, counted from 0 for January 1970.
pub fn month_of(clock: f64) -> Option<i32> {
    let date = DateTime::from_timestamp(clock.floor() as i64, 0)?;
    Some(12 * (date.year() - 1970) + date.month0() as i32)
}

/// When a month starts, if it is counted as [`month_of`] counts it.
pub fn month_start(month: i64) -> Option<f64> {
    let year = i32::try_from(1970 + month.div_euclid(12)).ok()?;
    NaiveDate::from_ymd_opt(year, month.rem_euclid(12) as u32 + 1, 1).map(midnight)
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
    let format = if seconds % DAY == 0.0 { "%Y-%m-%d" } else { "%Y-%m-%dT%H:%M:%S%.f" };
    let time = DateTime::from_timestamp_micros((seconds * 1e6).round() as i64);
    time.map_or_else(|| seconds.to_string(), |time| time.format(format).to_string())
}
