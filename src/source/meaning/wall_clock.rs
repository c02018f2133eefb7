//! The time that a clock on the wall showed, from which the parts of the calendar are taken.

use arrow::array::ArrayRef;
use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;
use chrono::{DateTime, Offset, TimeZone};

use super::numbers::trim_text;
use crate::runtime::error::{Error, Result};
use crate::source::cast::{as_text, is_text, plain};

/// A time zone: an IANA name, or a fixed offset.
#[derive(Clone, Copy)]
pub struct Zone(Tz);

impl Zone {
    pub fn named(name: &str) -> Result<Self> {
        let zone = name.parse().map_err(|_| format!("the time zone '{name}' is not known; store the times in UTC"));
        zone.map(Self).map_err(Error::input)
    }

    /// The name of the zone that an array's type has.
    pub fn name_in(array: &ArrayRef) -> Option<String> {
        if let DataType::Timestamp(_, Some(name)) = array.data_type() { Some(name.to_string()) } else { None }
    }

    /// The seconds by which it is ahead of UTC at an instant.
    pub fn offset_at(self, seconds: f64) -> f64 {
        let instant = DateTime::from_timestamp(seconds.floor() as i64, 0).unwrap_or_default();
        self.0.offset_from_utc_datetime(&instant.naive_utc()).fix().local_minus_utc().into()
    }

    /// The zone at the end of a time such as 2024-03-31T12:00:00+02:00.
    fn written_in(text: &str) -> Option<Self> {
        let clock = &text[text.find(':')?..];
        let is_utc = clock.ends_with(['Z', 'z']) || clock.ends_with("UTC");
        let name = if is_utc { "+00" } else { &clock[clock.find(['+', '-'])?..] };
        name.parse().ok().map(Self)
    }
}

/// Turns `seconds`, which were read from `array`, into wall-clock times. A time that has a zone or an offset is shown in
/// the zone `trained`, if there is one, and else in its own. Any other is a wall-clock time already.
pub fn to_wall_clock(array: &ArrayRef, trained: Option<&str>, seconds: &mut [f64]) -> Result<()> {
    let array = &plain(array)?;
    let trained = trained.map(Zone::named).transpose()?;
    let shift = |time: &mut f64, own: Zone| *time += trained.unwrap_or(own).offset_at(*time);
    if let Some(name) = Zone::name_in(array) {
        let own = Zone::named(&name)?;
        seconds.iter_mut().for_each(|time| shift(time, own));
    } else if is_text(array.data_type()) {
        for (time, text) in seconds.iter_mut().zip(&as_text(array)?) {
            text.map(trim_text).and_then(Zone::written_in).into_iter().for_each(|own| shift(time, own));
        }
    }
    Ok(())
}
