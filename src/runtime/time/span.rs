//! Lengths of time, such as `30d`, and the periods into which one cuts the calendar.

use super::seconds::{DAY, HOUR, MINUTE, YEAR, month_of, month_start};

const WEEK: f64 = 7.0 * DAY;
const MONTH: f64 = YEAR / 12.0;

/// The seconds in a span such as `30d`. A year has 365.25 days, and a month is a twelfth of that.
pub fn span(text: &str) -> Result<f64, &'static str> {
    let (number, unit) = number_and_unit(text)?;
    Ok(number * unit)
}

/// As [`span`], for the length of a period. The calendar has no fractions of a month.
pub fn period_span(text: &str) -> Result<f64, &'static str> {
    let (number, unit) = number_and_unit(text)?;
    if unit >= MONTH && number * unit % MONTH != 0.0 {
        return Err("periods of mo or y follow the calendar, so give a whole number of months, or give days");
    }
    Ok(number * unit)
}

/// Some seconds as a [`span`], in the largest unit that they are a whole number of.
pub fn span_text(seconds: f64) -> String {
    let units = [(YEAR, "y"), (MONTH, "mo"), (WEEK, "w"), (DAY, "d"), (HOUR, "h"), (MINUTE, "min")];
    let (unit, name) = units.into_iter().find(|&(unit, _)| seconds % unit == 0.0).unwrap_or((1.0, "s"));
    format!("{}{name}", seconds / unit)
}

fn number_and_unit(text: &str) -> Result<(f64, f64), &'static str> {
    const UNITS: &str = "give a number and one of the units s, min, h, d, w, mo and y, such as 30d";
    let text = text.trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match text[number.len()..].to_ascii_lowercase().as_str() {
        "s" | "sec" | "second" | "seconds" => 1.0,
        "min" | "minute" | "minutes" => MINUTE,
        "h" | "hour" | "hours" => HOUR,
        "d" | "day" | "days" => DAY,
        "w" | "week" | "weeks" => WEEK,
        "mo" | "month" | "months" => MONTH,
        "y" | "year" | "years" => YEAR,
        "m" => return Err("m could be minutes or months; write min or mo"),
        _ => return Err(UNITS),
    };
    Ok((number.trim().parse().map_err(|_| UNITS)?, unit))
}

/// The length of the periods of a backtest. They are numbered from 1970, so a row's period does not depend on other rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Period {
    /// These cut the instants. Whole weeks start on Mondays.
    Seconds(f64),
    /// These cut the clocks, on the first of a month.
    Months(u32),
}

impl Period {
    /// A span of whole months follows the calendar.
    pub fn of(span: f64) -> Self {
        if span >= MONTH && span % MONTH == 0.0 { Self::Months((span / MONTH) as u32) } else { Self::Seconds(span) }
    }

    /// Its mean length in seconds.
    pub fn span(self) -> f64 {
        match self {
            Self::Seconds(span) => span,
            Self::Months(months) => f64::from(months) * MONTH,
        }
    }

    /// The number of the period that has `time`.
    #[inline]
    pub fn number_of(self, time: f64) -> f64 {
        match self {
            Self::Seconds(span) => ((time - origin(span)) / span).floor(),
            Self::Months(months) => (month_of(time).map_or(f64::INFINITY, f64::from) / f64::from(months)).floor(),
        }
    }

    /// When the period with this number starts.
    pub fn start(self, number: f64) -> f64 {
        match self {
            Self::Seconds(span) => origin(span) + number * span,
            Self::Months(months) => month_start((number * f64::from(months)) as i64).unwrap_or(number * self.span()),
        }
    }
}

impl std::fmt::Display for Period {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Seconds(span) => write!(f, "{span}"),
            Self::Months(months) => write!(f, "{months}mo"),
        }
    }
}

/// When the first period of 1970 starts. The year began on a Thursday.
#[inline]
fn origin(span: f64) -> f64 {
    if (span / WEEK).fract() == 0.0 { -3.0 * DAY } else { 0.0 }
}
