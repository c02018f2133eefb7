//! Puts times into the zone that a model remembers. That gives each its instant, and its clock, from which the parts of
//! the calendar are taken.

use crate::runtime::time::{TimeUse, WrittenZone, Zone, ZonesSeen, Zoning, offset_text};
use crate::runtime::words::listed;

/// The rows of a batch from where the run before ended, which say the same of their zone.
#[derive(Debug, Clone)]
pub struct ZoneRun {
    pub end: usize,
    pub zone: WrittenZone,
}

/// A row whose time cannot be put into the zone, and why.
pub struct Misplaced {
    pub row: usize,
    pub message: String,
}

/// Puts the times of one column into its zone.
pub struct Placer<'a> {
    zoning: &'a Zoning,
    usage: TimeUse,
    /// The rules of the zone, if the zoning is one.
    zone: Option<Zone>,
}

impl<'a> Placer<'a> {
    pub fn new(zoning: &'a Zoning, usage: TimeUse) -> Result<Self, String> {
        Ok(Self { zoning, usage, zone: zoning.zone_name().map(Zone::named).transpose()? })
    }

    /// Takes times that were written in `written`, and that were read as if in UTC if they have no zone. It corrects
    /// their `instants`, and sets their `clocks`, each if the terms use it. Missing times are NaN, and stay so.
    pub fn place(
        &self,
        written: &WrittenZone,
        instants: &mut [f64],
        clocks: &mut [f64],
        seen: &mut ZonesSeen,
    ) -> Result<(), Misplaced> {
        clocks.copy_from_slice(instants);
        let Some(first) = instants.iter().position(|instant| !instant.is_nan()) else { return Ok(()) };
        let at_first = |message| Misplaced { row: first, message };
        let written_zone = match written {
            WrittenZone::None => {
                seen.has_none = true;
                return self.place_clocks(instants).map_err(at_first);
            }
            _ if self.zone.is_some() => {
                self.place_in_zone(clocks, seen);
                return Ok(());
            }
            WrittenZone::Offset(offset) => {
                seen.has_plain_offsets = true;
                return self.keep_clocks(*offset, clocks, seen).map_err(at_first);
            }
            WrittenZone::Utc => {
                seen.note_name("UTC");
                return self.keep_clocks(0, clocks, seen).map_err(at_first);
            }
            WrittenZone::Named(name) => {
                seen.note_name(name);
                Zone::named(name).map_err(at_first)?
            }
        };
        for (row, instant) in instants.iter().enumerate().filter(|(_, instant)| !instant.is_nan()) {
            self.keep_clocks(written_zone.offset_at(*instant), &mut clocks[row..=row], seen)
                .map_err(|message| Misplaced { row, message })?;
        }
        Ok(())
    }

    /// Times that have no zone are clocks in that of training. This turns them into instants.
    fn place_clocks(&self, times: &mut [f64]) -> Result<(), String> {
        if !self.usage.instant {
            return Ok(());
        }
        match (self.zoning, &self.zone) {
            (_, Some(zone)) => shift(times, |clock| -zone.offset_of_clock(clock)),
            (Zoning::Offsets(offsets), _) if offsets.len() > 1 => {
                return Err(format!(
                    "this time has no offset, and training's had {}; write it with its offset, or fit with --time-zone",
                    in_words(offsets)
                ));
            }
            (Zoning::Offsets(offsets), _) => shift(times, |_| -offsets[0]),
            _ => {}
        }
        Ok(())
    }

    /// Turns instants into the clocks of the zone of training.
    fn place_in_zone(&self, times: &mut [f64], seen: &mut ZonesSeen) {
        let Some((name, zone)) = self.zoning.zone_name().zip(self.zone.as_ref()) else { return };
        seen.note_name(name);
        if self.usage.clock {
            shift(times, |instant| zone.offset_at(instant));
        }
    }

    /// Turns instants into the clocks of their own offset, if the model's clocks can be compared with those.
    fn keep_clocks(&self, offset: i32, times: &mut [f64], seen: &mut ZonesSeen) -> Result<(), String> {
        match self.zoning {
            Zoning::WallClock if self.usage.clock || offset != 0 => {
                return Err(format!(
                    "this time has the offset {}, and training's had no zone, so its clock there is not known; \
                     give it as a local time with no zone, or fit with --time-zone",
                    offset_text(offset)
                ));
            }
            Zoning::Offsets(offsets) if self.usage.clock && !offsets.contains(&offset) => {
                return Err(format!(
                    "this time has the offset {}, and training's had {}, so its clock there is not known; \
                     write it as in training, or fit with --time-zone",
                    offset_text(offset),
                    in_words(offsets)
                ));
            }
            _ => {}
        }
        seen.offsets.insert(offset);
        shift(times, |_| offset);
        Ok(())
    }
}

fn shift(times: &mut [f64], seconds: impl Fn(f64) -> i32) {
    for time in times {
        *time += f64::from(seconds(*time));
    }
}

fn in_words(offsets: &[i32]) -> String {
    listed(offsets.iter().map(|&offset| offset_text(offset)), 4)
}
