//! Time zones and offsets from UTC.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

/// The years 1900 to 2099, in which zones are compared and their changes are listed.
const LISTED: std::ops::Range<i64> = -2_208_988_800..4_102_444_800;
/// The abbreviations that stand for one offset, in hours. Others, such as CST, IST and BST, stand for several.
const ABBREVIATIONS: [(&str, i32); 20] = [
    ("HST", -10),
    ("AKST", -9),
    ("AKDT", -8),
    ("PST", -8),
    ("PDT", -7),
    ("MST", -7),
    ("MDT", -6),
    ("EST", -5),
    ("EDT", -4),
    ("WET", 0),
    ("WEST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("JST", 9),
    ("AEST", 10),
    ("AEDT", 11),
    ("NZST", 12),
    ("NZDT", 13),
];

/// The rules of a time zone, or a fixed offset. Offsets are in seconds east of UTC.
#[derive(Debug, Clone)]
pub struct Zone(TimeZone);

impl Zone {
    pub const UTC: Self = Self(TimeZone::UTC);

    /// The zone with an IANA name, or an offset such as +05:30 or GMT+8. Its rules are those of the machine's database,
    /// or the bundled ones if that lacks it.
    pub fn named(name: &str) -> Result<Self, String> {
        let zone = match fixed_offset(name) {
            Some(offset) => Offset::from_seconds(offset).map(TimeZone::fixed),
            None => TimeZone::get(name).or_else(|_| TimeZoneDatabase::bundled().get(name)),
        };
        zone.map(Self).map_err(|_| format!("the time zone '{name}' is not known; give one such as Europe/Paris or UTC"))
    }

    pub fn offset_at(&self, instant: f64) -> i32 {
        self.0.to_offset(timestamp(instant)).seconds()
    }

    /// Its offset when its clocks show `clock`. Where they skip or repeat that, it is the offset before the change.
    pub fn offset_of_clock(&self, clock: f64) -> i32 {
        match self.0.to_ambiguous_timestamp(Offset::UTC.to_datetime(timestamp(clock))).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset.seconds(),
            AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before.seconds(),
        }
    }

    /// Each offset that it has from 1900 to 2099, after the instant at which that starts. The first has always held.
    pub fn changes(&self) -> Vec<(f64, i32)> {
        let start = timestamp(LISTED.start as f64);
        let mut changes = vec![(f64::NEG_INFINITY, self.0.to_offset(start).seconds())];
        for change in self.0.following(start).take_while(|change| change.timestamp().as_second() < LISTED.end) {
            changes.push((change.timestamp().as_second() as f64, change.offset().seconds()));
        }
        changes.dedup_by_key(|(_, offset)| *offset);
        changes
    }
}

fn timestamp(seconds: f64) -> Timestamp {
    let limit = if seconds < 0.0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_second(seconds.floor() as i64).unwrap_or(limit)
}

/// The value of `--time-zone`.
pub fn zone_name(text: &str) -> Result<String, String> {
    Zone::named(text.trim()).map(|_| text.trim().to_owned())
}

fn is_utc(text: &str) -> bool {
    ["Z", "UTC", "GMT", "Etc/UTC"].iter().any(|name| text.eq_ignore_ascii_case(name))
}

/// The seconds of an offset such as Z, +02, -0700, +5:30 or UTC+2.
fn fixed_offset(text: &str) -> Option<i32> {
    if is_utc(text) {
        return Some(0);
    }
    let text = text.strip_prefix("UTC").or(text.strip_prefix("GMT")).unwrap_or(text);
    let (sign, digits) = match text.strip_prefix('+') {
        Some(digits) => (1, digits),
        None => (-1, text.strip_prefix(['-', '−'])?),
    };
    if !digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b':') {
        return None;
    }
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at(2),
        None => (digits, "00"),
    };
    if hours.len() > 2 || minutes.len() != 2 {
        return None;
    }
    let (hours, minutes) = (hours.parse::<i32>().ok()?, minutes.parse::<i32>().ok()?);
    (minutes < 60).then_some(sign * (3600 * hours + 60 * minutes))
}

/// What a value says of its zone.
#[derive(Debug, Clone, PartialEq)]
pub enum WrittenZone {
    None,
    /// It is an instant in UTC. That tells nothing of the local clock, as an offset of 0 does.
    Utc,
    Offset(i32),
    Named(String),
}

impl WrittenZone {
    /// Nothing if no place is so far from UTC. So the end of a range such as 12:00-13:00 is not taken for an offset.
    pub(super) fn of_offset(offset: i32) -> Option<Self> {
        (-12 * 3600..=14 * 3600).contains(&offset).then_some(Self::Offset(offset))
    }

    /// What the text after a clock says. An offset may be followed by its name, as in `-0700 MST` or `GMT+0100 (CET)`.
    pub(super) fn of(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.is_empty() {
            return Some(Self::None);
        }
        if is_utc(text) {
            return Some(Self::Utc);
        }
        if let Some(&(_, hours)) = ABBREVIATIONS.iter().find(|(name, _)| *name == text) {
            return Some(Self::Offset(3600 * hours));
        }
        let (first, name) = text.split_once(' ').unwrap_or((text, ""));
        let is_name = name.starts_with('(') || name.bytes().all(|byte| byte.is_ascii_uppercase()) && name.len() != 2;
        match fixed_offset(first) {
            Some(offset) if is_name => Self::of_offset(offset),
            Some(_) => None,
            None => Zone::named(text).ok().map(|_| Self::Named(text.to_owned())),
        }
    }

    /// Its offset when its clocks show `clock`.
    pub(super) fn offset_of_clock(&self, clock: f64) -> Option<i32> {
        match self {
            Self::None | Self::Utc => Some(0),
            Self::Offset(offset) => Some(*offset),
            Self::Named(name) => Some(Zone::named(name).ok()?.offset_of_clock(clock)),
        }
    }
}
