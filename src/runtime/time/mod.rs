//! Dates, times, zones and spans as people write them.
//!
//! A time has a *clock*, which is what it shows, and an *instant*, which is its clock less its offset from UTC. Both are
//! counted in seconds since 1970. A time that has no zone is taken to be in UTC, unless a model knows better.

mod numbers;
mod seconds;
mod span;
mod spelling;
mod zone;
mod zoning;

pub use numbers::{Digits, Frequency, from_yyyymmdd, to_yyyymmdd};
pub use seconds::{DAY, HOUR, MINUTE, YEAR, iso, month_of, month_start, text};
pub use span::{Period, period_span, span, span_text};
pub use spelling::{DateOrder, Spelled, Time, instant, instant_of_level, order_of, parse, read};
pub use zone::{WrittenZone, Zone, zone_name};
pub use zoning::{TimeUse, ZonesSeen, Zoning, offset_text};
