//! The stretches of time that have rows. Under `--half-life`, a few rows dated far in the future would take all the
//! weight, and this is how they are noticed in one pass.

use crate::runtime::error::{Error, Result};
use crate::runtime::time;
use crate::runtime::words::{count, counted};

/// Rows this many half-lives before the others have a millionth of their weight.
const GAP_IN_HALF_LIVES: f64 = 20.0;
/// The least share of the rows that may lie beyond such a gap.
const LEAST_SHARE: f64 = 0.01;
/// Only the last period is judged, so beyond this many the oldest are joined.
const MOST_PERIODS: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Period {
    pub start: f64,
    pub end: f64,
    pub rows: u64,
}

/// Periods in ascending order, each more than `gap` seconds after the one before.
#[derive(Debug, Clone, Default)]
pub struct Periods {
    pub gap: f64,
    pub periods: Vec<Period>,
}

impl Periods {
    pub fn add(&mut self, times: &[f64], half_life: f64) {
        self.gap = GAP_IN_HALF_LIVES * half_life;
        let start = times.iter().copied().fold(f64::INFINITY, f64::min);
        let end = times.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let last = self.periods.last().copied();
        let is_one_period = end - start <= self.gap
            || last.is_some_and(|last| last.start - self.gap <= start && end <= last.end + self.gap);
        if is_one_period {
            self.periods.push(Period { start, end, rows: times.len() as u64 });
        } else {
            self.periods.extend(times.iter().map(|&time| Period { start: time, end: time, rows: 1 }));
        }
        self.join();
    }

    pub fn merge(&mut self, other: &Self) {
        self.gap = self.gap.max(other.gap);
        self.periods.extend(&other.periods);
        self.join();
    }

    /// Joins the periods that are no more than a gap apart.
    fn join(&mut self) {
        let absorb = |earlier: &mut Period, later: &Period| {
            earlier.end = earlier.end.max(later.end);
            earlier.rows = earlier.rows.saturating_add(later.rows);
        };
        self.periods.sort_by(|a, b| a.start.total_cmp(&b.start));
        self.periods.dedup_by(|later, earlier| {
            let is_near = later.start - earlier.end <= self.gap;
            if is_near {
                absorb(earlier, later);
            }
            is_near
        });
        if self.periods.len() > MOST_PERIODS {
            let oldest = Vec::from_iter(self.periods.drain(1..=self.periods.len() - MOST_PERIODS));
            oldest.iter().for_each(|period| absorb(&mut self.periods[0], period));
        }
    }

    /// Fails if a few of the `rows` lie so long after all the others that they would take all the weight.
    pub fn check(&self, rows: u64) -> Result<()> {
        let [.., others, last] = self.periods[..] else { return Ok(()) };
        if last.rows as f64 >= LEAST_SHARE * rows as f64 {
            return Ok(());
        }
        Err(Error::input(format!(
            "{} of {}, from {} on, would take all the weight, as the others end over {GAP_IN_HALF_LIVES} half-lives \
             earlier, at {}; correct that time, leave it out with --until, or give a longer --half-life",
            counted(last.rows, "row"),
            count(rows),
            time::text(last.start),
            time::text(others.end),
        )))
    }
}
