//! The periods of a backtest, as the keys of parts of the moments.

use crate::runtime::error::{Error, Result};
use crate::runtime::time::Period;
use crate::tally::Tally;

const MOST_PERIODS: usize = 2000;
/// The key of the first period of 1970.
const FIRST_KEY: f64 = (1u32 << 31) as f64;

pub fn period_start(key: u32, period: Period) -> f64 {
    period.start(f64::from(key) - FIRST_KEY)
}

/// Sets `keys` to the period of each of `times`, and notes the newest of the `instants` in each period in `tally`.
pub(super) fn find_periods(
    times: &[f64],
    instants: &[f64],
    period: Period,
    keys: &mut Vec<u32>,
    tally: &mut Tally,
) -> Result<()> {
    keys.clear();
    keys.extend(times.iter().map(|&time| (period.number_of(time) + FIRST_KEY) as u32));
    let first = keys.iter().copied().min().unwrap_or(0);
    let last = keys.iter().copied().max().unwrap_or(0);
    if ((last - first) as usize) < MOST_PERIODS {
        let mut newest = vec![f64::NEG_INFINITY; (last - first) as usize + 1];
        for (key, &time) in keys.iter().zip(instants) {
            let newest = &mut newest[(key - first) as usize];
            *newest = newest.max(time);
        }
        for (key, time) in (first..=last).zip(newest).filter(|(_, time)| time.is_finite()) {
            tally.note_period(key, time);
        }
    } else {
        keys.iter().zip(instants).for_each(|(&key, &time)| tally.note_period(key, time));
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
