//! The periods of a backtest. They are counted from 1970, so a row's period does not depend on the other rows. Whole weeks
//! start on Mondays.

use crate::runtime::error::{Error, Result};
use crate::runtime::time::DAY;
use crate::tally::Tally;

const MOST_PERIODS: usize = 2000;
/// The key of the first period of 1970.
const FIRST_KEY: f64 = (1u32 << 31) as f64;

/// When the first period of 1970 starts. The year began on a Thursday.
fn origin(span: f64) -> f64 {
    if span % (7.0 * DAY) == 0.0 { -3.0 * DAY } else { 0.0 }
}

pub fn period_start(key: u32, span: f64) -> f64 {
    origin(span) + (f64::from(key) - FIRST_KEY) * span
}

/// Sets `keys` to the period of each time, and notes the periods in `tally`.
pub(super) fn find_periods(times: &[f64], span: f64, keys: &mut Vec<u32>, tally: &mut Tally) -> Result<()> {
    let origin = origin(span);
    keys.clear();
    keys.extend(times.iter().map(|time| (((time - origin) / span).floor() + FIRST_KEY) as u32));
    let first = keys.iter().copied().min().unwrap_or(0);
    let last = keys.iter().copied().max().unwrap_or(0);
    if ((last - first) as usize) < MOST_PERIODS {
        let mut newest = vec![f64::NEG_INFINITY; (last - first) as usize + 1];
        keys.iter()
            .zip(times)
            .for_each(|(key, &time)| newest[(key - first) as usize] = newest[(key - first) as usize].max(time));
        (first..=last)
            .zip(newest)
            .filter(|(_, time)| time.is_finite())
            .for_each(|(key, time)| tally.note_period(key, time));
    } else {
        keys.iter().zip(times).for_each(|(&key, &time)| tally.note_period(key, time));
    }
    if first == 0 || last == u32::MAX { Err(too_many_periods()) } else { check_periods(tally) }
}

fn too_many_periods() -> Error {
    Error::input(format!(
        "the rows fall in more than {MOST_PERIODS} periods; give --backtest a longer span, or give --since"
    ))
}

pub(super) fn check_periods(tally: &Tally) -> Result<()> {
    if tally.newest_by_period.len() > MOST_PERIODS { Err(too_many_periods()) } else { Ok(()) }
}
