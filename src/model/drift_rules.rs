//! When one column of one file differs from those that the published model was trained on, and when that is gross.

use std::borrow::Cow;
use std::collections::HashSet;

use foldhash::fast::RandomState;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::observed::{FEWEST_VALUES, Observed};
use super::profile::{ColumnProfile, EXPECTED_ROWS, MOSTLY, Shares};
use crate::runtime::words::number;
use crate::terms::Role;

/// A spread this many times beyond that of any earlier file is another unit, and one that many times beyond is listed.
const UNIT_RATIO: f64 = 5.0;
const LISTED_RATIO: f64 = 2.0;
/// The same for a mean, in standard deviations of the rows.
const UNIT_DEVIATIONS: f64 = 4.0;
const LISTED_DEVIATIONS: f64 = 1.0;
/// A mean of over this many standard deviations is far enough from 0 to change with the unit, by at least that ratio.
const CLEAR_OF_ZERO: f64 = 0.25;
const MEAN_RATIO: f64 = 3.0;
/// A mean that has moved by this many of the file's own standard deviations was not moved by events.
const CLEAR_OF_EVENTS: f64 = 2.0;
/// A column with a value this many standard deviations from its mean has a heavy tail.
const HEAVY_TAIL: f64 = 6.0;
/// Of so many values, from this many files on, the files' own spreads show how far chance takes a heavy tail.
const VALUES_FOR_TAILS: u64 = 200;
const FILES_FOR_TAILS: u64 = 5;
/// The most that a profile's rounding changes a figure, as a share of it.
const ROUNDING: f64 = 1e-5;
/// A share of 0 is no chance if the shares in the earlier files give it less than this probability.
const UNLIKELY: f64 = 1e-3;
/// From this many files on, it is known how many different times a file has.
const FILES_FOR_TIMES: u64 = 5;
/// The share of rows with a new level that is gross. A rise by that share, in those or in missing values, is listed.
pub(super) const NEARLY_ALL: f64 = 0.9;
const LISTED_SHARE: f64 = 0.3;
/// A column is empty if it has this share of the values that the emptiest earlier file had.
const NEXT_TO_NONE: f64 = 0.02;
/// A column whose spread within some file is below this share of the whole follows the files, as a day's number does.
const WITHIN_A_FILE: f64 = 0.1;

/// How a file differs from those that the published model was trained on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ShiftKind {
    /// The figures are means.
    Centre,
    /// They are standard deviations.
    Spread,
    /// The column has one value. The figures are that value and the mean, or numbers of levels.
    Constant,
    /// They are shares of missing values.
    Missing,
    /// The file lacks the column. They are shares of missing values.
    Vanished,
    /// They are shares of the rows that have a level that is new.
    NewLevels,
    /// The file has the very targets of another. They are numbers of rows.
    Copy,
    /// The target has one value throughout some groups. They are the number of those, and the most in any earlier file.
    ConstantGroups,
}

#[derive(Clone, Copy)]
pub(super) struct Finding {
    pub kind: ShiftKind,
    pub found: f64,
    pub usual: f64,
    pub is_gross: bool,
}

impl Finding {
    pub fn describe(self, is_number: bool) -> String {
        let [found, usual] = [self.found, self.usual].map(number);
        let [found_share, usual_share] = [self.found, self.usual].map(|share| format!("{:.0}%", 100.0 * share));
        let unit = if self.is_gross { ", as in another unit" } else { "" };
        match self.kind {
            ShiftKind::Centre => format!("has a mean of {found}, against {usual} in training{unit}"),
            ShiftKind::Spread => format!("has a spread of {found}, against {usual} in training{unit}"),
            ShiftKind::Constant if is_number => format!("is constant at {found}, and varied about {usual} in training"),
            ShiftKind::Constant => format!("is constant, with 1 level against {usual} in training"),
            ShiftKind::Missing if self.found == 1.0 => {
                format!("is empty: missing in 100% of the rows, against {usual_share} in training")
            }
            ShiftKind::Missing => format!("is missing in {found_share} of the rows, against {usual_share} in training"),
            ShiftKind::Vanished => {
                format!("has vanished: missing in 100% of the rows, against {usual_share} in training")
            }
            ShiftKind::NewLevels => format!("has new levels in {found_share} of the rows, against none in training"),
            ShiftKind::Copy => format!("is a copy, in all {found} rows, of that of"),
            ShiftKind::ConstantGroups => "is constant, and far from its usual value, in".into(),
        }
    }
}

pub(super) type LevelNames<'a> = HashSet<Cow<'a, str>, RandomState>;

/// What a column was like in training.
pub(super) struct Usual<'a> {
    pub profile: &'a ColumnProfile,
    pub files: u64,
    /// As in the profile, or where that is too old to have it, from the files of this run.
    pub varying: Option<Shares>,
    pub levels: Option<&'a LevelNames<'a>>,
}

/// Whether the files' shares were so far from 0, for how much they differed, that another file will not have 0. This is
/// Student's prediction interval, so it takes many files, or very like ones.
fn is_steady(shares: &Shares) -> bool {
    let files = shares.files as f64;
    let Ok(student) = StudentsT::new(0.0, 1.0, files - 1.0) else { return false };
    let spread = shares.spread * ((files + 1.0) / (files - 1.0)).sqrt();
    shares.mean > student.inverse_cdf(1.0 - UNLIKELY) * spread
}

/// Whether it is more than chance that a file has no row of some kind. In each earlier file at least the share `least`
/// were of it. Where such rows are the few, they come in bursts, as rain does, unless the `shares` show otherwise.
fn is_absence_gross(least: f64, shares: Option<Shares>, rows: u64) -> bool {
    least * rows as f64 >= EXPECTED_ROWS && (least >= MOSTLY || shares.is_some_and(|shares| is_steady(&shares)))
}

impl Usual<'_> {
    /// How far `mean` lies outside the means of the earlier files.
    fn beyond(&self, mean: f64) -> f64 {
        let [lowest, highest] = self.centres();
        ((lowest - mean).max(mean - highest) - ROUNDING * mean.abs()).max(0.0)
    }

    fn centres(&self) -> [f64; 2] {
        self.profile.among_files.centres.unwrap_or([self.profile.centre; 2])
    }

    fn least_varying(&self) -> f64 {
        self.varying.map_or(0.0, |shares| shares.least)
    }

    /// Judges a number that has one value, as it had in no earlier file.
    fn judge_constant(&self, column: &Observed) -> Option<Finding> {
        let usual = self.profile;
        let value = column.spread.mean;
        let follows_files = usual.among_files.spreads.is_some_and(|[least, _]| least < WITHIN_A_FILE * usual.spread);
        let is_exempt = if column.role == Role::Time { self.files < FILES_FOR_TIMES } else { follows_files };
        if usual.spread == 0.0 || is_exempt {
            return None;
        }
        // By Cantelli's inequality, at least this share of the rows had another value.
        let by_distance = 1.0 / (1.0 + (usual.spread / self.beyond(value)).powi(2));
        let least =
            if column.role == Role::Time { self.least_varying() } else { self.least_varying().max(by_distance) };
        let is_gross = is_absence_gross(least, self.varying, column.values());
        let is_listed = least * column.values() as f64 >= EXPECTED_ROWS;
        is_listed.then_some(Finding { kind: ShiftKind::Constant, found: value, usual: usual.centre, is_gross })
    }

    /// Whether the rows that differ from a column's commonest value have changed in size, and not just in number.
    /// `usual_share` of the training rows were such.
    fn have_events_changed_unit(&self, column: &Observed, usual_share: f64) -> bool {
        let Some(share) = column.share_varying() else { return false };
        let ratio = ((column.spread.mean / share) / (self.profile.centre / usual_share)).abs();
        column.spread.ties.varying() >= FEWEST_VALUES && ratio.max(1.0 / ratio) > UNIT_RATIO
    }

    /// Whether a column may be narrower than in training only because it lacks the few far values that made that wide. Values that are
    /// r standard deviations out need be no more than one in r², and the further out they were, the more it narrows without them.
    fn may_lack_the_tail(&self, column: &Observed) -> bool {
        let usual = self.profile;
        let Some([low, high]) = usual.range else { return false };
        let reach = (high - usual.centre).max(usual.centre - low) / usual.spread;
        let is_known = self.files >= FILES_FOR_TAILS && column.values() >= VALUES_FOR_TAILS;
        if is_known || reach < HEAVY_TAIL || column.values() as f64 > EXPECTED_ROWS * reach * reach {
            return false;
        }
        let by_chance = UNIT_RATIO * reach / HEAVY_TAIL;
        let has_kept_its_mean = low >= 0.0 && usual.centre < by_chance * column.spread.mean;
        let narrowing = usual.spread / column.spread.deviation();
        narrowing > 1.0 && (narrowing < by_chance || has_kept_its_mean)
    }

    /// How far a number's mean or spread lies outside those of the earlier files. The more those varied, the more it may.
    fn judge_scale(&self, column: &Observed) -> Option<Finding> {
        let usual = self.profile;
        let [least, greatest] = usual.among_files.spreads.unwrap_or([usual.spread; 2]);
        // A column with one value in most files, such as the month, can go anywhere.
        if greatest <= ROUNDING * ROUNDING * usual.centre.abs() || 10 * usual.among_files.constant >= 9 * self.files {
            return None;
        }
        let (mean, spread) = (column.spread.mean, column.spread.deviation());
        let ratio = (spread / greatest).max(if column.is_constant() { 0.0 } else { least / spread });
        let mean_ratio = if spread > greatest { mean / usual.centre } else { usual.centre / mean };
        let has_mean_followed = usual.centre.abs() < CLEAR_OF_ZERO * usual.spread || mean_ratio.abs() > MEAN_RATIO;
        let beyond = self.beyond(mean);
        let [lowest, highest] = self.centres();
        let reach = (UNIT_DEVIATIONS * usual.spread).max(highest - lowest);
        let (is_unit, is_far) = match self.varying {
            // The column is mostly one value. Events, however large, move its spread as far as its mean.
            Some(Shares { mean: share, .. }) if share < MOSTLY => (
                ratio > UNIT_RATIO && self.have_events_changed_unit(column, share),
                beyond > reach.max(CLEAR_OF_EVENTS * spread),
            ),
            // Files whose own spreads are that far apart have units of their own, as prices in several currencies do.
            _ if least > 0.0 && greatest / least > UNIT_RATIO => {
                (ratio > greatest / least && has_mean_followed, beyond > reach * greatest / least)
            }
            _ => (ratio > UNIT_RATIO && has_mean_followed, beyond > reach),
        };
        let is_unit = is_unit && !self.may_lack_the_tail(column);
        if is_far || (!is_unit && beyond > LISTED_DEVIATIONS * usual.spread) {
            return Some(Finding { kind: ShiftKind::Centre, found: mean, usual: usual.centre, is_gross: is_far });
        }
        let of_spread = Finding { kind: ShiftKind::Spread, found: spread, usual: usual.spread, is_gross: is_unit };
        (ratio > LISTED_RATIO).then_some(of_spread)
    }

    fn judge_levels(&self, column: &Observed) -> Option<Finding> {
        let usual = self.profile;
        let known = self.levels?;
        if usual.has_own_levels || (column.is_constant() && usual.among_files.constant > 0) {
            return None;
        }
        let new = column.level_rows.as_ref()?.each().filter(|(name, _)| !name.is_empty() && !known.contains(*name));
        let share = new.map(|(_, rows)| rows).sum::<u64>() as f64 / column.present as f64;
        if share > LISTED_SHARE {
            let is_gross = share > NEARLY_ALL;
            return Some(Finding { kind: ShiftKind::NewLevels, found: share, usual: 0.0, is_gross });
        }
        if !column.is_constant() {
            return None;
        }
        let (only, _) = column.commonest.as_ref()?;
        let was_uncommon = usual.commonest.as_ref().is_some_and(|commonest| commonest != only);
        let least = if was_uncommon { MOSTLY } else { self.least_varying() };
        let is_gross = is_absence_gross(least, self.varying, column.present);
        let is_listed = least * column.present as f64 >= EXPECTED_ROWS;
        is_listed.then_some(Finding { kind: ShiftKind::Constant, found: 1.0, usual: known.len() as f64, is_gross })
    }

    fn judge_values(&self, column: &Observed) -> Option<Finding> {
        if column.values() < FEWEST_VALUES {
            None
        } else if !column.is_number() {
            self.judge_levels(column)
        } else if column.is_constant() && self.profile.among_files.constant == 0 {
            self.judge_constant(column)
        } else if matches!(column.role, Role::Time | Role::Words { .. }) {
            // Times move on, and texts have no unit.
            None
        } else {
            self.judge_scale(column)
        }
    }

    fn judge_missing(&self, column: &Observed) -> Option<Finding> {
        let usual = self.profile;
        let missing = column.share_missing();
        let most_missing = usual.among_files.most_missing.max(usual.missing);
        let is_empty = 1.0 - missing <= NEXT_TO_NONE * (1.0 - most_missing);
        let is_gross = is_empty && is_absence_gross(1.0 - most_missing, usual.present, column.rows);
        let is_sparser = column.rows >= FEWEST_VALUES && missing > most_missing + LISTED_SHARE;
        let finding = Finding { kind: ShiftKind::Missing, found: missing, usual: usual.missing, is_gross };
        (is_gross || is_sparser).then_some(finding)
    }

    /// The gravest way in which a file's column differs.
    pub fn judge(&self, column: &Observed) -> Option<Finding> {
        match self.judge_missing(column) {
            Some(emptied) if emptied.is_gross => Some(emptied),
            of_missing => self.judge_values(column).or(of_missing),
        }
    }
}
