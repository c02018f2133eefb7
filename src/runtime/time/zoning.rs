//! The zone that a column of times had in training: what a pass notes of it, and what a model remembers.

use std::collections::BTreeSet;

use super::zone::Zone;
use crate::runtime::words::listed;

/// What the terms take from a column of times.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TimeUse {
    /// A part of the calendar, such as the hour.
    pub clock: bool,
    /// The time as a number.
    pub instant: bool,
}

/// The zone into which a column's times are put.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
pub enum Zoning {
    /// Each time keeps its own clock. So it is in training until the rows have shown more, and in a model of version 1
    /// or 2 that has no zone.
    #[default]
    Unknown,
    /// The times had no zone.
    WallClock,
    /// A name that [`Zone::named`] takes.
    Zone(String),
    /// The times were text with these offsets, in ascending order. Each kept its own clock.
    Offsets(Vec<i32>),
}

impl Zoning {
    pub fn zone_name(&self) -> Option<&str> {
        if let Self::Zone(name) = self { Some(name) } else { None }
    }
}

/// An offset such as -07:00.
pub fn offset_text(offset: i32) -> String {
    let sign = if offset < 0 { '-' } else { '+' };
    let minutes = offset.unsigned_abs() / 60;
    format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
}

/// The zones of the clocks that a pass has taken from one column.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ZonesSeen {
    /// Whether any time had no zone, and whether any had only an offset.
    pub has_none: bool,
    pub has_plain_offsets: bool,
    pub names: BTreeSet<String>,
    /// The offsets of the times that kept their own clocks.
    pub offsets: BTreeSet<i32>,
}

impl ZonesSeen {
    pub fn merge(&mut self, other: &Self) {
        self.has_none |= other.has_none;
        self.has_plain_offsets |= other.has_plain_offsets;
        self.names.extend(other.names.iter().cloned());
        self.offsets.extend(&other.offsets);
    }

    pub fn note_name(&mut self, name: &str) {
        if !self.names.contains(name) {
            self.names.insert(name.to_owned());
        }
    }

    /// Whether every time that has a zone or an offset shows the clock of `zone`.
    fn are_all_in(&self, zone: &Zone) -> bool {
        let is_its_offset = |offset: &i32| zone.changes() == [(f64::NEG_INFINITY, *offset)];
        let offsets_agree = !self.has_plain_offsets || self.offsets.iter().all(is_its_offset);
        offsets_agree && self.names.iter().all(|name| is_name_of(name, zone))
    }

    fn in_words(&self) -> String {
        let mut zones = Vec::from_iter(self.names.iter().cloned());
        if self.has_plain_offsets {
            let is_new = |&&offset: &&i32| offset != 0 || !self.names.contains("UTC");
            zones.extend(self.offsets.iter().filter(is_new).map(|&offset| offset_text(offset)));
        }
        listed(zones.into_iter(), 4)
    }

    /// What a model of these times remembers. `pinned` is the zone that they were put into, if there was one, and
    /// `is_given` says that the user named it.
    pub fn settle(&self, pinned: Option<&str>, is_given: bool, usage: TimeUse) -> Result<Zoning, String> {
        let has_zones = self.has_plain_offsets || !self.names.is_empty();
        if self.has_none && has_zones && !is_given && (usage.clock || !self.are_all_in(&Zone::UTC)) {
            return Err(format!(
                "some of its times have no zone, and others are in {}; give --time-zone the zone of those that have none",
                self.in_words()
            ));
        }
        let first_name = pinned.or(self.names.first().map(String::as_str));
        if let Some(name) = first_name {
            let is_one_zone = self.are_all_in(&Zone::named(name)?);
            if is_one_zone || (pinned.is_some() && !usage.clock) {
                return Ok(Zoning::Zone(name.to_owned()));
            }
            // Each local clock means something, whatever its offset. Beside them, one in UTC does not.
            if usage.clock && (pinned.is_some() || self.names.iter().any(|name| is_name_of(name, &Zone::UTC))) {
                return Err(format!(
                    "its times are in different time zones ({}), so their hours and days do not agree; \
                     give --time-zone to put them all into one",
                    self.in_words()
                ));
            }
        }
        Ok(if !self.offsets.is_empty() {
            Zoning::Offsets(self.offsets.iter().copied().collect())
        } else if self.has_none {
            Zoning::WallClock
        } else {
            Zoning::Unknown
        })
    }
}

/// Whether their clocks always agree, as those of UTC, Etc/UTC and +00:00 do.
fn is_name_of(name: &str, zone: &Zone) -> bool {
    Zone::named(name).is_ok_and(|named| named.changes() == zone.changes())
}
