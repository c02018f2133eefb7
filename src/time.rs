//! Dates, times and spans as people write them. A time is seconds since 1970, in UTC.

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, NaiveDate, NaiveTime, Utc};

/// Which of the first two numbers of 03/04/2024 is the day.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// The 3rd of April
    DayFirst,
    /// March the 4th
    MonthFirst,
}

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
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

fn seconds(time: DateTime<Utc>) -> f64 {
    time.timestamp() as f64 + f64::from(time.timestamp_subsec_nanos()) / 1e9
}

fn parse_as(text: &str, formats: &[&str]) -> Option<f64> {
    formats.iter().find_map(|format| {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
        // `%Y` also takes two digits, which would read 03/04/24 as the year 3.
        let date: NaiveDate = parsed.to_naive_date().ok().filter(|_| parsed.year().is_none_or(|year| year >= 1000))?;
        let clock = match rest.trim_end_matches(" UTC").strip_prefix([' ', 'T']) {
            Some(clock) => CLOCKS.iter().find_map(|format| NaiveTime::parse_from_str(clock, format).ok())?,
            None if rest.is_empty() => NaiveTime::MIN,
            None => return None,
        };
        Some(seconds(date.and_time(clock).and_utc()))
    })
}

/// The time that `text` spells if days and months come in this order.
fn parse_in(text: &str, order: DateOrder) -> Option<f64> {
    if !(6..=48).contains(&text.len()) {
        return None;
    }
    let ordered = match order {
        DateOrder::DayFirst => ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"],
        DateOrder::MonthFirst => ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"],
    };
    let iso = arrow::compute::kernels::cast_utils::string_to_datetime(&Utc, text).ok().map(seconds);
    iso.or_else(|| parse_as(text, &UNAMBIGUOUS)).or_else(|| parse_as(text, &ordered))
}

pub fn is_time(text: &str) -> bool {
    parse_in(text, DateOrder::DayFirst).or_else(|| parse_in(text, DateOrder::MonthFirst)).is_some()
}

/// The order that the first telling one of `texts` is in.
pub fn order_of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Option<DateOrder> {
    texts.into_iter().find_map(|text| {
        match (parse_in(text, DateOrder::DayFirst), parse_in(text, DateOrder::MonthFirst)) {
            (Some(_), None) => Some(DateOrder::DayFirst),
            (None, Some(_)) => Some(DateOrder::MonthFirst),
            _ => None,
        }
    })
}

/// The time that `text` spells. Without an order, a date that reads two ways is an error.
pub fn parse(text: &str, order: Option<DateOrder>) -> Result<f64, String> {
    let read = |default| parse_in(text, order.unwrap_or(default));
    let day_first = read(DateOrder::DayFirst);
    let is_iso = text.as_bytes().get(4) == Some(&b'-');
    match (day_first, if is_iso { day_first } else { read(DateOrder::MonthFirst) }) {
        (Some(a), Some(b)) if a != b => Err(format!(
            "'{text}' is ambiguous: the day or the month may come first; give --date-order, or write dates as 2024-03-31"
        )),
        (a, b) => {
            a.or(b).ok_or_else(|| format!("'{text}' is not a date; write dates as 2024-03-31 or 2024-03-31T12:00:00"))
        }
    }
}

pub fn instant(text: &str) -> Result<f64, String> {
    parse(text.trim(), None)
}

pub fn text(seconds: f64) -> String {
    DateTime::from_timestamp(seconds.floor() as i64, 0)
        .map_or_else(|| seconds.to_string(), |time| time.naive_utc().to_string())
}

/// The seconds in a span such as `30d`.
pub fn span(text: &str) -> Result<f64, &'static str> {
    let (number, unit) = text.trim().split_at(text.trim().trim_end_matches(char::is_alphabetic).len());
    let unit = match unit.to_ascii_lowercase().as_str() {
        "s" => Some(1.0),
        "min" => Some(60.0),
        "m" if unit == "m" => Some(60.0),
        "h" | "hour" | "hours" => Some(3600.0),
        "d" | "day" | "days" => Some(86_400.0),
        "w" | "week" | "weeks" => Some(7.0 * 86_400.0),
        "y" | "year" | "years" => Some(365.25 * 86_400.0),
        _ => None,
    };
    let seconds = unit.zip(number.trim().parse::<f64>().ok()).map(|(unit, number)| unit * number);
    seconds.ok_or("give a number and one of the units s, min, h, d, w and y, such as 30d")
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
        assert!(!is_time("1.2.3") && !is_time("20240331") && !is_time("N14228"));
    }
}
