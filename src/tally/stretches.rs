//! The stretches of time that have rows. Under `--half-life`, a few rows dated far in the future would take all the
//! weight, and this is how they are noticed in one pass.

use crate::runtime::error::{Error, Result};
use crate::runtime::time;
use crate::runtime::words::{count, counted};

/// Rows this many half-lives before the others have a millionth of their weight.
const GAP_IN_HALF_LIVES: f64 = 20.0;
/// The least share of the rows that may lie beyond such a gap.
const LEAST_SHARE: f64 = 0.01;
/// Only the last stretch is judged, so beyond this many the oldest are joined.
const MOST_STRETCHES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stretch {
    pub start: f64,
    pub end: f64,
    pub rows: u64,
}

/// Stretches in ascending order, each more than `gap` seconds after the one before.
#[derive(Debug, Clone, Default)]
pub struct Stretches {
    pub gap: f64,
    pub list: Vec<Stretch>,
}

impl Stretches {
    pub fn add(&mut self, times: &[f64], half_life: f64) {
        self.gap = GAP_IN_HALF_LIVES * half_life;
        let start = times.iter().copied().fold(f64::INFINITY, f64::min);
        let end = times.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let last = self.list.last().copied();
        let is_one_stretch = end - start <= self.gap
            || last.is_some_and(|last| last.start - self.gap <= start && end <= last.end + self.gap);
        if is_one_stretch {
            self.list.push(Stretch { start, end, rows: times.len() as u64 });
        } else {
            self.list.extend(times.iter().map(|&time| Stretch { start: time, end: time, rows: 1 }));
        }
        self.join();
    }

    pub fn merge(&mut self, other: &Self) {
        self.gap = self.gap.max(other.gap);
        self.list.extend(&other.list);
        self.join();
    }

    /// Joins the stretches that are no more than a gap apart.
    fn join(&mut self) {
        let absorb = |earlier: &mut Stretch, later: &Stretch| {
            earlier.end = earlier.end.max(later.end);
            earlier.rows = earlier.rows.saturating_add(later.rows);
        };
        self.list.sort_by(|a, b| a.start.total_cmp(&b.start));
        self.list.dedup_by(|later, earlier| {
            let is_near = later.start - earlier.end <= self.gap;
            if is_near {
                absorb(earlier, later);
            }
            is_near
        });
        if self.list.len() > MOST_STRETCHES {
            let oldest = Vec::from_iter(self.list.drain(1..=self.list.len() - MOST_STRETCHES));
            oldest.iter().for_each(|stretch| absorb(&mut self.list[0], stretch));
        }
    }

    /// Fails if a few of the `rows` lie so long after all the others that they would take all the weight.
    pub fn check(&self, rows: u64) -> Result<()> {
        let [.., others, last] = self.list[..] else { return Ok(()) };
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
