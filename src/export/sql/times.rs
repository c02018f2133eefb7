//! Times in SQL. A time is read from its ISO text, and is put into the zone or the offsets that training had.

use super::calendar::days_of;
use super::dialect::{any, literal};
use super::query::{Query, Selected};
use super::text::DIGITS;
use crate::runtime::error::{Error, Result};
use crate::runtime::time::{DAY, HOUR, TimeUse, YEAR, Zone, Zoning};

/// The years 1900 to 2099, for which a zone's changes of offset are written out.
const ZONE_SPAN: std::ops::Range<f64> = -25_567.0 * DAY..47_482.0 * DAY;
/// No zone is further from UTC.
const OFFSETS: &str = "BETWEEN -12 * 3600 AND 14 * 3600";

/// A column of times, in seconds since 1970.
#[derive(Clone)]
pub(super) struct TimeSql {
    pub instant: Selected,
    /// The wall-clock time, from which the parts of the calendar are taken.
    pub clock: Selected,
}

/// The values of a column as they are written.
struct Written<'a> {
    name: &'a str,
    /// Null for a missing word.
    text: Selected,
    /// In seconds since 1970, and null for any missing value.
    clock: Selected,
    /// In seconds east of UTC, and null if the value has none.
    offset: Selected,
    /// Whether the offset is only the session's.
    is_instant: Selected,
}

/// Cuts text into its clock and its offset. The clock is null unless it is a date, perhaps with a time of day. The offset
/// is `Z`, a sign and digits, or empty.
fn split(text: &Selected, query: &mut Query) -> (Selected, Selected) {
    let dialect = query.dialect;
    let mut lengths = String::new();
    for (end, length) in [("Z", 1), ("[-+]##", 3), ("[-+]####", 5), ("[-+]##:##", 6)] {
        lengths += &format!(" WHEN {} THEN {length}", dialect.has_shape(&text.to_string(), &format!("*:*{end}")));
    }
    let cut = query.derive(format!("LENGTH({text}) - CASE{lengths} ELSE 0 END"), [text]);
    let offset = query.derive(format!("REPLACE(SUBSTR({text}, {cut} + 1), ':', '')"), [&cut]);
    // Snowflake writes a space before the offset.
    let space = format!("CASE WHEN SUBSTR({text}, {cut}, 1) = ' ' THEN 1 ELSE 0 END");
    let clock = query.derive(format!("SUBSTR({text}, 1, {cut} - {space})"), [&cut]);
    let has_shape = |time: &str| dialect.has_shape(&clock.to_string(), &format!("####-##-##{time}"));
    let has_fraction = format!(
        "({} AND LENGTH({clock}) < 30 AND {})",
        has_shape("[ T]##:##:##.#*"),
        dialect.is_made_of(&format!("SUBSTR({clock}, 21)"), DIGITS)
    );
    let is_time = any([has_shape("[ T]##:##:##"), has_shape(""), has_shape("[ T]##:##"), has_fraction]);
    (query.derive(format!("CASE WHEN {is_time} THEN {clock} END"), [&clock]), offset)
}

impl<'a> Written<'a> {
    /// Text such as 2024-03-31, 2024-03-31 12:00:00.5 or 2024-03-31T12:00:00+02:00 is a time. Any other that is not
    /// missing fails the query, as does a day or an hour that does not exist.
    fn read(name: &'a str, query: &mut Query) -> Result<Self> {
        let dialect = query.dialect;
        let column = query.column(name)?;
        let is_instant = query.select(dialect.is_instant(&column));
        let trimmed = query.select(dialect.trim(&dialect.time_to_text(&column)));
        let is_missing = query.is_missing(&trimmed.to_string())?;
        let text = query.derive(format!("CASE WHEN {is_missing} THEN NULL ELSE {trimmed} END"), [&trimmed]);
        let (clock, zone) = split(&text, query);

        let mut number = |of: &Selected, first: usize, length: usize| {
            let digits = dialect.to_double(&format!("SUBSTR({of}, {first}, {length})"));
            query.derive(format!("CASE WHEN LENGTH({of}) < {first} THEN 0e0 ELSE {digits} END"), [of])
        };
        let [year, month, day, hour, minute, second] =
            [(1, 4), (6, 2), (9, 2), (12, 2), (15, 2), (18, 12)].map(|(first, length)| number(&clock, first, length));
        let [hours, minutes] = [2, 4].map(|first| number(&zone, first, 2));
        let sign = format!("CASE WHEN {zone} = '' THEN NULL WHEN {zone} LIKE '-%' THEN -6e1 ELSE 6e1 END");
        let offset = query.derive(format!("{sign} * (60 * {hours} + {minutes})"), [&minutes]);

        let days = days_of(&year.to_string(), &month.to_string(), &day.to_string());
        let next_month = days_of(&year.to_string(), &format!("({month} + 1)"), "1");
        let exists = format!(
            "{year} > 0 AND {month} BETWEEN 1 AND 12 AND {day} > 0 AND {days} < {next_month} \
             AND {hour} < 24 AND {minute} < 60 AND {second} < 60 AND {minutes} < 60 AND COALESCE({offset}, 0) {OFFSETS}"
        );
        let seconds = format!("{days} * {DAY:e} + {hour} * {HOUR:e} + {minute} * 6e1 + {second}");
        let failure =
            dialect.fail(&format!("this value of {name} is not a time such as 2024-03-31 12:00:00"), &text.to_string());
        let mut clock = query.derive(
            format!("CASE WHEN {text} IS NULL THEN NULL WHEN {exists} THEN {seconds} ELSE {failure} END"),
            [&second],
        );
        let declared = Vec::from_iter(query.meaning.missing_times.iter().flat_map(|&time| dialect.spellings_of(time)));
        if !declared.is_empty() {
            let is_declared = format!("{clock} - COALESCE({offset}, 0e0) IN ({})", declared.join(", "));
            clock = query.derive(format!("CASE WHEN {is_declared} THEN NULL ELSE {clock} END"), [&clock]);
        }
        Ok(Self { name, text, clock, offset, is_instant })
    }

    /// Fails the query with `message`, which follows the column's name.
    fn failure(&self, message: &str, query: &Query) -> String {
        query.dialect.fail(&format!("{} {message}", self.name), &self.text.to_string())
    }

    /// Selects `plain` for a value with no offset, and `with_offset` for one that has one.
    fn select(&self, plain: &str, with_offset: &str, query: &mut Query) -> Selected {
        let Self { clock, offset, .. } = self;
        let cases = format!("WHEN {clock} IS NULL THEN NULL WHEN {offset} IS NULL THEN {plain} ELSE {with_offset}");
        query.derive(format!("CASE {cases} END"), [clock])
    }

    /// The offset of `zone` at `time`, which is an instant, or with `is_clock` a wall-clock time. A clock that shows
    /// twice, or never, has the offset from before the change.
    fn offset_in(&self, zone: &Zone, time: &str, is_clock: bool, query: &Query) -> String {
        let changes = zone.changes();
        let first = changes[0].1;
        if changes.len() == 1 && zone.offset_at(ZONE_SPAN.start - 500.0 * YEAR) == first {
            return literal(first.into());
        }
        let mut periods = vec![changes[0]];
        for pair in changes.windows(2) {
            let [(_, before), (start, after)] = [pair[0], pair[1]];
            periods.push((if is_clock { start + f64::from(before.max(after)) } else { start }, after));
        }
        format!(
            "CASE WHEN {time} < {} OR {time} >= {} THEN {} ELSE {} END",
            literal(ZONE_SPAN.start + DAY),
            literal(ZONE_SPAN.end - DAY),
            self.failure("is not within 1900 to 2099, for which the query has its zone's rules", query),
            search(&periods, time)
        )
    }
}

/// The offset at `time` as a tree of comparisons, given the start of each period and its offset.
fn search(periods: &[(f64, i32)], time: &str) -> String {
    let (earlier, later) = periods.split_at(periods.len() / 2);
    let (start, offset) = later[0];
    if earlier.is_empty() {
        return literal(offset.into());
    }
    format!("CASE WHEN {time} < {} THEN {} ELSE {} END", literal(start), search(earlier, time), search(later, time))
}

impl TimeSql {
    /// Reads the column `name`, which had `zoning` in training.
    pub fn new(name: &str, zoning: &Zoning, used: TimeUse, query: &mut Query) -> Result<Self> {
        let written = Written::read(name, query)?;
        let Written { offset, is_instant, .. } = &written;
        let clock = written.clock.to_string();
        let instant = format!("({clock} - {offset})");
        // For a value with no offset its instant, and for a value with one its instant and its clock.
        let (plain_instant, zoned_instant, zoned_clock) = match zoning {
            Zoning::Unknown => {
                (clock.clone(), instant.clone(), format!("CASE WHEN {is_instant} THEN {instant} ELSE {clock} END"))
            }
            Zoning::WallClock => {
                let failure = written.failure("has a zone, and training had none; cast it to a local time", query);
                let in_utc = format!("CASE WHEN {offset} = 0 THEN {clock} ELSE {failure} END");
                (clock.clone(), if used.clock { failure.clone() } else { in_utc }, failure)
            }
            Zoning::Zone(zone) => {
                let zone = Zone::named(zone).map_err(|message| Error::input(message).in_column(name))?;
                let plain_instant = format!("{clock} - {}", written.offset_in(&zone, &clock, true, query));
                let zoned_clock = format!("{instant} + {}", written.offset_in(&zone, &instant, false, query));
                (plain_instant, instant, zoned_clock)
            }
            Zoning::Offsets(offsets) => {
                let failure = written.failure("needs an offset that training had; fit with --time-zone", query);
                let offsets = Vec::from_iter(offsets.iter().map(|&offset| literal(offset.into())));
                let (plain_instant, clock_of_instant) = match &offsets[..] {
                    [only] => (format!("{clock} - {only}"), format!("{instant} + {only}")),
                    _ => (failure.clone(), failure.clone()),
                };
                let zoned_clock = format!(
                    "CASE WHEN {is_instant} THEN {clock_of_instant} WHEN {offset} IN ({}) THEN {clock} ELSE {failure} END",
                    offsets.join(", ")
                );
                (plain_instant, instant, zoned_clock)
            }
        };
        Ok(Self {
            instant: written.select(&plain_instant, &zoned_instant, query),
            clock: written.select(&clock, &zoned_clock, query),
        })
    }
}
