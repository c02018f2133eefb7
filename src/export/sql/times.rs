//! Times in SQL. Databases share no functions of dates, so a time is read from its ISO text, and all else is arithmetic.

use super::dialect::literal;
use super::query::{Query, Selected};
use crate::runtime::error::{Error, Result};
use crate::runtime::time::{DAY, HOUR, Zone};
use crate::source::meaning::Meaning;
use crate::terms::CalendarPart;

/// The days from the year 0's first of March to 1970.
const DAYS_TO_1970: f64 = 719_468.0;

/// A column of times.
#[derive(Clone)]
pub(super) struct TimeSql {
    /// As seconds since 1970.
    pub instant: Selected,
    /// The wall-clock time in the same form.
    wall: Selected,
}

/// The days since 1970 of a date. Years are counted from March, so that the leap day comes last.
fn days_of(year: &str, month: &str, day: &str) -> String {
    let year = format!("({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)");
    let month = format!("({month} + CASE WHEN {month} < 3 THEN 9 ELSE -3 END)");
    let leap_days = format!("FLOOR({year} / 4e0) - FLOOR({year} / 1e2) + FLOOR({year} / 4e2)");
    format!("(365 * {year} + {leap_days} + FLOOR((153 * {month} + 2) / 5e0) + {day} - 1 - {DAYS_TO_1970:e})")
}

/// A zone's offset at `instant`, as a tree of comparisons.
fn offset_in(zone: Zone, instant: &str) -> String {
    fn tree(periods: &[(f64, f64)], instant: &str) -> String {
        let (earlier, later) = periods.split_at(periods.len() / 2);
        if earlier.is_empty() {
            return literal(later[0].1);
        }
        format!(
            "CASE WHEN {instant} < {} THEN {} ELSE {} END",
            literal(later[0].0),
            tree(earlier, instant),
            tree(later, instant)
        )
    }
    let periods = Vec::from_iter(zone.changes().into_iter().map(|(start, offset)| (start, f64::from(offset))));
    tree(&periods, instant)
}

impl TimeSql {
    /// Reads the column `name`, which had `zone` in training. Text such as 2024-03-31, 2024-03-31 12:00:00.5 or
    /// 2024-03-31T12:00:00+02:00 is a time, and any other that is not missing fails the query.
    pub fn new(name: &str, zone: Option<&str>, meaning: &Meaning, query: &mut Query) -> Result<Self> {
        let dialect = query.dialect;
        let trimmed = dialect.trim(&dialect.time_to_text(&query.column(name)?));
        let is_missing = [Some(query.is_missing_word(&trimmed)), query.is_declared_word(&trimmed, meaning)?];
        let is_missing = Vec::from_iter(is_missing.into_iter().flatten()).join(" OR ");
        let text = query.select(format!("CASE WHEN {is_missing} THEN NULL ELSE {trimmed} END"));

        // The length of the offset at the end, if there is one.
        let ends = [("%:__%Z", 1), ("%:__%+__", 3), ("%:__%-__", 3), ("%:__%+__:__", 6), ("%:__%-__:__", 6)];
        let ends =
            String::from_iter(ends.map(|(pattern, length)| format!(" WHEN {text} LIKE '{pattern}' THEN {length}")));
        let tail = query.derive(format!("CASE{ends} ELSE 0 END"), [&text]);
        let local = query.derive(format!("SUBSTR({text}, 1, LENGTH({text}) - {tail})"), [&tail]);
        let written = query.derive(format!("SUBSTR({text}, LENGTH({text}) - {tail} + 1)"), [&tail]);
        let failure =
            dialect.fail(&format!("this value of {name} is not a time such as 2024-03-31 12:00:00"), &text.to_string());
        let number = |of: &Selected, first: usize, length: usize| {
            let digits = format!("SUBSTR({of}, {first}, {length})");
            format!(
                "CASE WHEN LENGTH({of}) < {first} THEN 0e0 ELSE COALESCE({}, {failure}) END",
                dialect.number_in(&digits)
            )
        };
        let is_time = format!(
            "{local} LIKE '____-__-__' OR {local} LIKE '____-__-_____:__' OR {local} LIKE '____-__-_____:__:__%'"
        );
        let [year, month, day, hour, minute, second] =
            [(1, 4), (6, 2), (9, 2), (12, 2), (15, 2), (18, 20)].map(|(first, length)| {
                let part = format!(
                    "CASE WHEN {text} IS NULL THEN NULL WHEN {is_time} THEN {} ELSE {failure} END",
                    number(&local, first, length)
                );
                query.derive(part, [&local])
            });
        let offset = format!(
            "CASE WHEN {tail} < 3 THEN 0e0 ELSE CASE WHEN {written} LIKE '-%' THEN -6e1 ELSE 6e1 END * (60 * {} + {}) END",
            number(&written, 2, 2),
            number(&written, 5, 2)
        );
        let offset = query.derive(offset, [&written]);
        let days = days_of(&year.to_string(), &month.to_string(), &day.to_string());
        let shown =
            query.derive(format!("{days} * {DAY:e} + {hour} * {HOUR:e} + {minute} * 6e1 + {second}"), [&second]);
        let instant = query.derive(format!("{shown} - {offset}"), [&shown]);
        let wall = match zone.map(Zone::named).transpose().map_err(Error::input)? {
            Some(zone) => {
                let offset = offset_in(zone, &instant.to_string());
                query.derive(format!("CASE WHEN {tail} = 0 THEN {shown} ELSE {instant} + {offset} END"), [&instant])
            }
            None => shown,
        };
        Ok(Self { instant, wall })
    }

    pub fn part(&self, part: CalendarPart, query: &mut Query) -> Selected {
        let wall = &self.wall;
        let days = query.derive(format!("FLOOR({wall} / {DAY:e})"), [wall]);
        // Each 400 years have 146,097 days, and each four years of a century 1,461.
        let from_march = |query: &mut Query| {
            let day = format!("({days} + {DAYS_TO_1970:e})");
            let century = query.derive(format!("FLOOR((4 * {day} + 3) / 146097e0)"), [&days]);
            let in_century = query.derive(format!("{day} - FLOOR(146097 * {century} / 4e0)"), [&century]);
            let year = format!("FLOOR((4 * {in_century} + 3) / 1461e0)");
            let month = format!("FLOOR((5 * ({in_century} - FLOOR(1461 * {year} / 4e0)) + 2) / 153e0)");
            (query.derive(format!("100 * {century} + {year}"), [&in_century]), query.derive(month, [&in_century]))
        };
        let year = |query: &mut Query| {
            let (year, month) = from_march(query);
            query.derive(format!("{year} + CASE WHEN {month} > 9 THEN 1 ELSE 0 END"), [&month])
        };
        let (value, last) = match part {
            CalendarPart::Date => (days.to_string(), days.clone()),
            CalendarPart::Hour => (format!("FLOOR(({wall} - {days} * {DAY:e}) / {HOUR:e})"), days.clone()),
            // The first day of 1970 was a Thursday.
            CalendarPart::Weekday => (format!("{days} + 4 - 7 * FLOOR(({days} + 3) / 7e0)"), days.clone()),
            CalendarPart::Month => {
                let (_, month) = from_march(query);
                (format!("{month} + CASE WHEN {month} > 9 THEN -9 ELSE 3 END"), month)
            }
            CalendarPart::Year => {
                let year = year(query);
                (year.to_string(), year)
            }
            CalendarPart::Yearday => {
                let year = year(query);
                (format!("{days} + 1 - {}", days_of(&year.to_string(), "1", "1")), year)
            }
        };
        query.derive(query.dialect.to_double(&value), [&last])
    }
}
