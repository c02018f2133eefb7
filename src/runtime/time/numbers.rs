//! Times that are stored as numbers: digits that spell a part of the calendar, and the counts of pandas Periods.

use chrono::{DateTime, Datelike, NaiveDate};

use super::seconds::{DAY, HOUR, MINUTE, midnight, month_start, seconds};

/// Numbers are taken for a part of the calendar only if they are in these years. Dates such as 20240331 can be in any.
pub(super) const LIKELY_YEARS: std::ops::Range<i32> = 1500..2300;

/// What the digits of a number spell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Digits {
    /// A year, perhaps with a fraction of it.
    Yyyy,
    Yyyymm,
    Yyyymmdd,
    Yyyymmddhh,
    Yyyymmddhhmm,
    Yyyymmddhhmmss,
}

impl Digits {
    /// From the shortest. Each has one more part than the one before.
    pub const ALL: [Self; 6] =
        [Self::Yyyy, Self::Yyyymm, Self::Yyyymmdd, Self::Yyyymmddhh, Self::Yyyymmddhhmm, Self::Yyyymmddhhmmss];

    /// What `number` is likely to spell, if anything.
    pub fn of(number: f64) -> Option<Self> {
        Self::ALL.into_iter().find(|&digits| {
            let year = (number / 100f64.powi(digits as i32)) as i32;
            (digits == Self::Yyyymmdd || LIKELY_YEARS.contains(&year)) && digits.read(number).is_some()
        })
    }

    /// Its name in a message.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Yyyy => "a year",
            Self::Yyyymm => "a yyyymm month",
            Self::Yyyymmdd => "a yyyymmdd date",
            Self::Yyyymmddhh => "a yyyymmddhh time",
            Self::Yyyymmddhhmm => "a yyyymmddhhmm time",
            Self::Yyyymmddhhmmss => "a yyyymmddhhmmss time",
        }
    }

    /// The clock at the start of what `number` spells.
    pub fn read(self, number: f64) -> Option<f64> {
        let mut rest = number as u64;
        // The month, the day, the hour, the minute and the second.
        let mut parts = [1, 1, 0, 0, 0];
        for part in parts[..self as usize].iter_mut().rev() {
            *part = (rest % 100) as u32;
            rest /= 100;
        }
        if !(1000..10_000).contains(&rest) {
            return None;
        }
        let year = rest as i32;
        let [month, day, hour, minute, second] = parts;
        let date = NaiveDate::from_ymd_opt(year, month, day)?;
        if self == Self::Yyyy {
            let length = if date.leap_year() { 366.0 * DAY } else { 365.0 * DAY };
            return Some(midnight(date) + (number.fract() * length).round());
        }
        if number.fract() != 0.0 {
            return None;
        }
        if [hour, minute, second] == [24, 0, 0] {
            return Some(midnight(date) + DAY);
        }
        date.and_hms_opt(hour, minute, second).map(seconds)
    }
}

/// The start of the day that a number such as 20240331 spells.
pub fn from_yyyymmdd(number: f64) -> Option<f64> {
    Digits::Yyyymmdd.read(number)
}

/// The number such as 20240331 that spells a time, if that is the start of a day.
pub fn to_yyyymmdd(seconds: f64) -> Option<f64> {
    if seconds % DAY != 0.0 {
        return None;
    }
    let date = DateTime::from_timestamp(seconds as i64, 0)?;
    Some(f64::from(date.year()) * 1e4 + f64::from(100 * date.month() + date.day()))
}

/// The frequency of a column of pandas Periods, which are stored as counts of it from about 1970.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Frequency {
    /// The period 0 starts with the month `first`, counted from January 1970.
    Months {
        length: i64,
        first: i64,
    },
    Seconds {
        length: f64,
        first: f64,
    },
    BusinessDays,
}

impl Frequency {
    /// From pandas' name for it, such as `M`, `Q-DEC` or `15min`. A multiple does not change what is counted.
    pub fn named(name: &str) -> Option<Self> {
        const MONTHS: [&str; 12] = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
        const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
        let name = name.trim_start_matches(|c: char| c.is_ascii_digit());
        // Years, quarters and weeks are named after the month or the day with which they end.
        let (unit, end) = name.split_once('-').unwrap_or((name, ""));
        let months = |length: i64| {
            let last = MONTHS.iter().position(|&month| month == end)?;
            Some(Self::Months { length, first: last as i64 - 11 })
        };
        let fixed = |length: f64| Some(Self::Seconds { length, first: 0.0 });
        match unit {
            "Y" | "A" => months(12),
            "Q" => months(3),
            "M" => Some(Self::Months { length: 1, first: 0 }),
            "W" => {
                let last = WEEKDAYS.iter().position(|&day| day == end)?;
                Some(Self::Seconds { length: 7.0 * DAY, first: (last as f64 - 10.0) * DAY })
            }
            "B" => Some(Self::BusinessDays),
            "D" => fixed(DAY),
            "h" | "H" => fixed(HOUR),
            "min" | "T" => fixed(MINUTE),
            "s" | "S" => fixed(1.0),
            "ms" | "L" => fixed(1e-3),
            "us" | "U" => fixed(1e-6),
            "ns" | "N" => fixed(1e-9),
            _ => None,
        }
    }

    /// The clock at the start of the period `count`.
    pub fn start(self, count: f64) -> Option<f64> {
        match self {
            Self::Months { length, first } => month_start((count * length as f64 + first as f64) as i64),
            Self::Seconds { length, first } => Some(count * length + first),
            Self::BusinessDays => {
                // The first Monday is three days before 1970.
                let from_monday = count + 3.0;
                Some((7.0 * from_monday.div_euclid(5.0) + from_monday.rem_euclid(5.0) - 3.0) * DAY)
            }
        }
    }
}
