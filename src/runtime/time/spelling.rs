//! Times that are written as text.

use std::ops::RangeInclusive;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, NaiveDate, NaiveTime, Utc, Weekday};
use jiff::fmt::temporal::{Pieces, PiecesOffset, TimeZoneAnnotationKind};

use super::numbers::{Digits, LIKELY_YEARS};
use super::seconds::{DAY, midnight, seconds};
use super::zone::WrittenZone;

/// Which of the first two numbers of 03/04/2024 is the day.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// The 3rd of April
    DayFirst,
    /// March the 4th
    MonthFirst,
}

/// The shortest and the longest text that is tried as a time.
const LENGTHS: RangeInclusive<usize> = 6..=80;
/// The formats of a date that show which number is the day. A space stands for any number of them, or none.
const UNAMBIGUOUS: [&str; 20] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y:%m:%d",
    "%Y-%B-%d",
    "%Y年%m月%d日",
    "%Y%m%d",
    "%G-W%V-%u",
    "%GW%V%u",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d. %m. %Y",
    "%d %B %Y",
    "%d %B, %Y",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%d/%B/%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%B-%d-%Y",
];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"];
/// The formats of a month, a quarter or a week. It stands for its first day.
const PERIODS: [&str; 13] = [
    "%Y-%m",
    "%Y/%m",
    "%YM%m",
    "%Y年%m月",
    "%m/%Y",
    "%B %Y",
    "%B-%Y",
    "%YQ%q",
    "%Y-Q%q",
    "%Y Q%q",
    "Q%q %Y",
    "%G-W%V",
    "%GW%V",
];
/// The formats of a time of day that may follow a date.
const CLOCKS: [&str; 7] =
    ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", "%I.%M.%S%.f %p", "%H.%M.%S%.f", "%I %p"];

/// A time as it was written.
#[derive(Debug, Clone, PartialEq)]
pub struct Time {
    pub instant: f64,
    pub zone: WrittenZone,
}

impl Time {
    pub fn without_zone(clock: f64) -> Self {
        Self { instant: clock, zone: WrittenZone::None }
    }

    fn shown_in(zone: WrittenZone, clock: f64) -> Option<Self> {
        Some(Self { instant: clock - f64::from(zone.offset_of_clock(clock)?), zone })
    }
}

/// Reads the calendar dates of ISO 8601 and RFC 9557, in their basic and extended forms.
fn iso_8601(text: &str) -> Option<Time> {
    let starts_as_one =
        matches!(text.as_bytes(), [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-' | b'0' | b'1', ..]);
    if !starts_as_one {
        return None;
    }
    let pieces = Pieces::parse(text).ok()?;
    let (date, time) = (pieces.date(), pieces.time().unwrap_or_default());
    let date = NaiveDate::from_ymd_opt(date.year().into(), date.month() as u32, date.day() as u32)?;
    let whole = midnight(date)
        + f64::from(3600 * i32::from(time.hour()) + 60 * i32::from(time.minute()) + i32::from(time.second()));
    let written = match pieces.offset() {
        None => WrittenZone::None,
        Some(PiecesOffset::Zulu) => WrittenZone::Utc,
        Some(offset) => WrittenZone::of_offset(offset.to_numeric_offset().seconds())?,
    };
    let in_brackets = match pieces.time_zone_annotation().map(|annotation| annotation.kind()) {
        Some(TimeZoneAnnotationKind::Named(name)) => Some(WrittenZone::of(name.as_str())?),
        Some(TimeZoneAnnotationKind::Offset(offset)) => Some(WrittenZone::Offset(offset.seconds())),
        _ => None,
    };
    let mut read = match (written, in_brackets) {
        (WrittenZone::None, Some(zone)) | (zone, None) => Time::shown_in(zone, whole)?,
        (written, Some(zone)) => Time { zone, ..Time::shown_in(written, whole)? },
    };
    read.instant += f64::from(time.subsec_nanosecond()) / 1e9;
    Some(read)
}

/// What the start of `text` spells in `format`, and the rest of it.
fn start_in<'a>(text: &'a str, format: &str) -> Option<(Parsed, &'a str)> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    Some((parsed, rest))
}

/// The date that starts `text` in `format`, and the rest of it.
fn date_in<'a>(text: &'a str, format: &str) -> Option<(NaiveDate, &'a str)> {
    let (parsed, rest) = start_in(text, format)?;
    // `%Y` also takes two digits, which would read 03/04/24 as the year 3.
    Some((parsed.to_naive_date().ok().filter(|date| date.year() >= 1000)?, rest))
}

/// Those of `formats` that start as `text` does: with a word, or with a number and the same mark after it.
fn likely<'a>(text: &str, formats: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let mark = text.as_bytes().get(digits).copied();
    formats.iter().copied().filter(move |format| match format.as_bytes() {
        [b'%', b'B', ..] | [b'Q', ..] => digits == 0,
        [_, _, b'%', ..] => digits == 8,
        [_, _, b' ', ..] => digits > 0 && mark.is_some_and(|mark| mark == b' ' || mark.is_ascii_alphabetic()),
        _ => digits > 0 && format.as_bytes().get(2).copied() == mark,
    })
}

/// The time that `text` spells as a date in one of `formats`, perhaps with a time of day and a zone.
fn date_and_clock(text: &str, formats: &[&str]) -> Option<Time> {
    likely(text, formats).find_map(|format| {
        let (date, rest) = date_in(text, format)?;
        with_clock(date, rest)
    })
}

/// The time that the text after a date gives it.
fn with_clock(date: NaiveDate, rest: &str) -> Option<Time> {
    if rest.is_empty() {
        return Some(Time::without_zone(midnight(date)));
    }
    // Db2 writes 2024-03-31-12.00.00. Before a colon, a minus is the sign of an offset.
    let marks: &[char] = if rest.contains(':') { &[' ', 'T', 't', ',', '_', ':'] } else { &[' ', 'T', ',', '_', '-'] };
    let clock = rest.strip_prefix(marks)?.trim_start();
    let clock = clock.strip_prefix("at ").unwrap_or(clock);
    // Meters end a day at 24:00.
    if let Some(zeros) = clock.strip_prefix("24:00") {
        let zone = WrittenZone::of(zeros.trim_start_matches([':', '.', '0']))?;
        return Time::shown_in(zone, midnight(date) + DAY);
    }
    CLOCKS.iter().find_map(|format| {
        let (mut parsed, zone) = start_in(clock, format)?;
        if parsed.minute().is_none() {
            parsed.set_minute(0).ok()?;
        }
        Time::shown_in(WrittenZone::of(zone)?, seconds(date.and_time(parsed.to_naive_time().ok()?)))
    })
}

/// The first day of a month, a quarter, a week, or a range of days such as 2024-01-01/2024-01-07.
fn start_of_period(text: &str) -> Option<NaiveDate> {
    if let Some((first, last)) = text.split_once('/')
        && let Some((first, "")) = date_in(first, "%Y-%m-%d")
    {
        return matches!(date_in(last, "%Y-%m-%d"), Some((_, ""))).then_some(first);
    }
    likely(text, &PERIODS).find_map(|format| {
        let (parsed, "") = start_in(text, format)? else { return None };
        let start = match (parsed.isoweek(), parsed.quarter()) {
            (Some(week), _) => NaiveDate::from_isoywd_opt(parsed.isoyear()?, week, Weekday::Mon),
            (_, Some(quarter)) => NaiveDate::from_ymd_opt(parsed.year()?, 3 * quarter - 2, 1),
            // 2024-1 is as likely to be a term or a half as a month.
            _ if text.len() < "2024-01".len() && !text.contains('M') => None,
            _ => NaiveDate::from_ymd_opt(parsed.year()?, parsed.month()?, 1),
        };
        start.filter(|start| LIKELY_YEARS.contains(&start.year()))
    })
}

/// Reads `Mar 31 12:00:00 2024`, and the same with a zone before the year, as C and `date` write a time.
fn with_year_last(text: &str) -> Option<Time> {
    if !text.starts_with(char::is_alphabetic) {
        return None;
    }
    let (text, year) = text.rsplit_once(' ').filter(|(_, year)| year.len() == 4)?;
    let (parsed, rest) = start_in(text, "%B %d").filter(|(_, rest)| rest.contains(':'))?;
    with_clock(NaiveDate::from_ymd_opt(year.parse().ok()?, parsed.month()?, parsed.day()?)?, rest)
}

/// Reads a year and a day of it, such as 2024-091. Many ids look like that, so a column is never taken for times by it.
fn ordinal_date(text: &str) -> Option<Time> {
    let (date, rest) = date_in(text, "%Y-%j")?;
    if text.len() - rest.len() == "2024-091".len() { with_clock(date, rest) } else { None }
}

fn without_weekday(text: &str) -> &str {
    if text.starts_with(char::is_alphabetic)
        && let Some((_, rest)) = start_in(text, "%A")
        && rest.starts_with([',', ' '])
    {
        return rest.trim_start_matches([',', ' ']);
    }
    text
}

/// The ways in which some text can be read as a time, each as a `T`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Spelled<T = f64> {
    NoTime,
    /// A time whose spelling shows which number is the day.
    Plain(T),
    /// The start of a month, a quarter or a week. As a level, it is a word and not that day.
    Period(T),
    /// A date such as 03/04/2024, read in each order. At least one order gives a date.
    Ordered {
        day_first: Option<T>,
        month_first: Option<T>,
    },
}

fn readings(text: &str) -> Spelled<Time> {
    let is_digit = |byte: u8| byte.is_ascii_digit();
    if !LENGTHS.contains(&text.len()) || !text.bytes().any(is_digit) || text.bytes().all(is_digit) {
        return Spelled::NoTime;
    }
    if let Some(time) = iso_8601(text) {
        return Spelled::Plain(time);
    }
    let text = without_weekday(text);
    if let Some(time) = date_and_clock(text, &UNAMBIGUOUS) {
        return Spelled::Plain(time);
    }
    let day_first = date_and_clock(text, &DAY_FIRST);
    let month_first = date_and_clock(text, &MONTH_FIRST);
    if day_first.is_some() || month_first.is_some() {
        return Spelled::Ordered { day_first, month_first };
    }
    match start_of_period(text) {
        Some(start) => Spelled::Period(Time::without_zone(midnight(start))),
        None => with_year_last(text).map_or(Spelled::NoTime, Spelled::Plain),
    }
}

/// Whether `text` is a month as ISO 8601 writes it, and could not be two years in a row, as the season 2010-11 is. Other
/// months, quarters and weeks are as often meant as levels.
fn is_plainly_a_month(text: &str) -> bool {
    let numbers = text.split_once('-').map(|(first, second)| (first.parse::<u32>(), second.parse::<u32>()));
    matches!(numbers, Some((Ok(year), Ok(month))) if (year + 1) % 100 != month)
}

impl Spelled {
    /// The instants that `text` could be, where nothing says that it is a time.
    pub fn of(text: &str) -> Self {
        let instant = |time: Time| time.instant;
        match readings(text) {
            Spelled::NoTime => Self::NoTime,
            Spelled::Plain(time) => Self::Plain(time.instant),
            Spelled::Period(_) if !is_plainly_a_month(text) => Self::NoTime,
            Spelled::Period(start) => Self::Period(start.instant),
            Spelled::Ordered { day_first, month_first } => {
                Self::Ordered { day_first: day_first.map(instant), month_first: month_first.map(instant) }
            }
        }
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
    let may_have_order = |text: &&str| text.starts_with(|c: char| c.is_ascii_digit());
    texts.into_iter().filter(may_have_order).find_map(|text| Spelled::of(text).order())
}

/// The time that `text` spells. Without an order, a date that reads two ways is an error.
pub fn read(text: &str, order: Option<DateOrder>) -> Result<Time, String> {
    let (day_first, month_first) = match readings(text) {
        Spelled::Plain(time) | Spelled::Period(time) => return Ok(time),
        Spelled::Ordered { day_first, month_first } => (day_first, month_first),
        Spelled::NoTime => return ordinal_date(text).ok_or_else(|| not_a_time(text)),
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

#[cold]
fn not_a_time(text: &str) -> String {
    match text.rsplit_once(' ') {
        Some((start, zone))
            if zone.starts_with(char::is_alphabetic) && start.contains(':') && readings(start) != Spelled::NoTime =>
        {
            format!(
                "'{text}' has the zone '{zone}', which is not known or could be several; \
                 write an offset such as -06:00, or a name such as America/Chicago"
            )
        }
        _ => format!("'{text}' is not a date; write dates as 2024-03-31 or 2024-03-31T12:00:00"),
    }
}

/// The instant that `text` spells.
pub fn parse(text: &str, order: Option<DateOrder>) -> Result<f64, String> {
    read(text, order).map(|time| time.instant)
}

/// The instant that an option such as `--since` gives: a date, a time, or a number such as 2024 or 20240331.
pub fn instant(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let of_digits = |number: f64| match Digits::of(number)? {
        // Those could be seconds since 1970.
        Digits::Yyyymmddhh => None,
        digits => digits.read(number),
    };
    text.parse().ok().and_then(of_digits).map_or_else(|| parse(text, None), Ok)
}

/// The instant after which a group, a class or a hashed value is named, if `text` is a full date with the year first.
/// Stored models depend on these names, so this must never come to take more spellings.
pub fn instant_of_level(text: &str) -> Option<f64> {
    if text.as_bytes().get(4) != Some(&b'-') || text.len() > 48 {
        return None;
    }
    if let Ok(time) = arrow::compute::kernels::cast_utils::string_to_datetime(&Utc, text) {
        return Some(seconds(time.naive_utc()));
    }
    let (date, rest) = date_in(text, "%Y-%m-%d")?;
    if rest.is_empty() {
        return Some(midnight(date));
    }
    let clock = rest.trim_end_matches(" UTC").strip_prefix([' ', 'T'])?;
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    let clock = formats.iter().find_map(|format| NaiveTime::parse_from_str(clock, format).ok())?;
    Some(seconds(date.and_time(clock)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_that_reads_two_ways_needs_an_order() {
        assert!(parse("03/04/2024", None).unwrap_err().contains("ambiguous"));
        assert_eq!(parse("03/04/2024", order_of(["01/01/2024", "13/04/2024"])), instant("2024-04-03"));
        assert_eq!(["1.2.3", "20240331", "N14228"].map(Spelled::of), [Spelled::NoTime; 3]);
    }
}
