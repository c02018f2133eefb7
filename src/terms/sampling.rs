//! A pass over a sample of the rows, whose cost does not grow with the input.
//!
//! Files, and then units, are chosen with chances in proportion to their rows. A unit that is read keeps each row with the
//! chance that makes up for its own, so every row is as likely as any other to be in the sample.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// Multiples of this, modulo 1, are evenly spread and have no period that weekly files could share.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
/// At least this many times the rows of the sample are read, so that they come from more places.
const READ_PER_ROW_KEPT: f64 = 2.0;

/// How large a sample is to be.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SampleSize {
    /// About how many rows it has, out of at most so many.
    pub rows: u64,
    pub of: u64,
    /// About the fewest units that they come from.
    pub units: usize,
    pub seed: u64,
    /// Whether several machines draw it, each from rows of its own.
    pub is_shared: bool,
}

impl SampleSize {
    /// The same for such machines, none of which knows how many rows the others have in `window`. `all` are from an earlier pass over `used`.
    pub fn shared(self, all: &[FileRows], used: &Range<f64>, window: &Range<f64>) -> Self {
        let in_window = all.iter().map(|rows| rows_in(window, used, rows)).reduce(|a, b| a + b);
        Self { of: in_window.map_or(self.of, |rows| rows as u64), is_shared: true, ..self }
    }
}

/// The rows that a pass has used of one file, and the earliest and the latest of the file's times.
pub type FileRows = (u64, Option<(f64, f64)>);

/// About how many of the rows that a file has in the window `used` are also in `window`.
fn rows_in(window: &Range<f64>, used: &Range<f64>, &(rows, times): &FileRows) -> f64 {
    let Some((earliest, latest)) = times else { return rows as f64 };
    let (earliest, latest) = (earliest.max(used.start), latest.min(used.end));
    if window.start > latest || window.end <= earliest {
        return 0.0;
    }
    let overlap = latest.min(window.end) - earliest.max(window.start);
    let share = if latest > earliest { overlap / (latest - earliest) } else { 1.0 };
    (share * rows as f64).max(rows.min(1) as f64)
}

/// Which rows of one input are in a sample.
#[derive(Debug, Clone)]
pub struct Sampling {
    /// The chance of each row.
    share: f64,
    /// A unit's chance for each row that it has.
    chance_per_row: f64,
    /// The rows of each file, if they are known. One that has none in the window has 0.
    file_rows: Vec<u64>,
    seed: u64,
    is_shared: bool,
}

impl Sampling {
    /// `files` are from an earlier pass over the window `used`, if there was one. This pass is over `window`.
    pub fn new(size: SampleSize, files: &[FileRows], used: &Range<f64>, window: &Range<f64>) -> Self {
        let in_window = Vec::from_iter(files.iter().map(|file| rows_in(window, used, file)));
        let population = if files.is_empty() { size.of as f64 } else { in_window.iter().sum() }.max(1.0);
        let file_rows = files.iter().zip(in_window).map(|(file, rows)| if rows > 0.0 { file.0 } else { 0 }).collect();
        let share = (size.rows as f64 / population).min(1.0);
        let chance_per_row = size.units as f64 / population;
        Self { share, chance_per_row, file_rows, seed: size.seed, is_shared: size.is_shared }
    }

    /// The chance that a unit of so many rows is read, or that a file of so many is opened.
    fn chance(&self, source: usize, rows: u64) -> f64 {
        // No machine knows which units the others would pass over.
        if self.is_shared {
            return 1.0;
        }
        let rows = self.file_rows.get(source).map_or(rows, |&of_file| of_file.min(rows));
        (self.chance_per_row * rows as f64).max(READ_PER_ROW_KEPT * self.share).min(1.0)
    }

    pub fn has_source(&self, source: usize) -> bool {
        let Some(&rows) = self.file_rows.get(source) else { return true };
        // Counting from the end keeps the last file, which as a rule is the newest.
        let from_the_end = (self.file_rows.len() - 1 - source) as f64;
        rows > 0 && (from_the_end * GOLDEN_RATIO).fract() < self.chance(source, rows)
    }

    /// Whether it has the unit with this number, of a source that it has.
    pub fn has_unit(&self, source: usize, unit: usize, rows: u64) -> bool {
        let place = (unit as f64 * GOLDEN_RATIO + source as f64 * std::f64::consts::SQRT_2).fract();
        place < self.chance(source, rows) / self.chance(source, u64::MAX)
    }

    /// What draws the rows of a unit that it has.
    pub fn thinning(&self, source: usize, unit: usize, rows: u64) -> Thinning {
        let seed = xxh3_64(bytemuck::bytes_of(&[self.seed, source as u64, unit as u64]));
        Thinning {
            chance: self.share / self.chance(source, rows),
            rng: fastrand::Rng::with_seed(seed),
            awaits_targets: self.is_shared,
        }
    }
}

/// The units of a file that one of `count` machines reads: every so many, from that with this `number`.
#[derive(Debug, Clone, Copy)]
pub struct Stripe {
    pub number: usize,
    pub count: usize,
}

impl Stripe {
    pub fn has_unit(self, unit: usize) -> bool {
        unit % self.count == self.number
    }
}

/// Keeps each row of one unit with the same chance.
pub struct Thinning {
    chance: f64,
    rng: fastrand::Rng,
    /// Machines number their units alike, so there a unit's first targets join its seed.
    awaits_targets: bool,
}

impl Thinning {
    pub(super) fn apply(&mut self, rows: &mut Vec<u32>, targets: &[f64]) {
        if std::mem::take(&mut self.awaits_targets) {
            self.rng.seed(self.rng.get_seed() ^ xxh3_64(bytemuck::cast_slice(targets)));
        }
        rows.retain(|_| self.rng.f64() < self.chance);
    }
}
