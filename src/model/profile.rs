//! What a model keeps of its training files, so that later ones can be held against it: each column's centre, spread and
//! share of missing values, and how much those varied among the files.

use indexmap::IndexMap;

use super::copies::Copies;
use super::observed::{FEWEST_VALUES, Observed, constant_groups, observe};
use crate::kernel::Limits;
use crate::tally::{Spread, Tally};
use crate::terms::Encoding;
use crate::terms::widened;

/// That no row differs, or none has a value, is chance if fewer than this many were to be expected.
pub(super) const EXPECTED_ROWS: f64 = 10.0;
/// A column is mostly one value, or mostly missing, if under this share of its rows are not.
pub(super) const MOSTLY: f64 = 0.5;
/// Files differ in their levels by nature if a level is in fewer than this many of them on average, or if a column has
/// fewer than that many rows for each level.
const FEWEST_FILES_PER_LEVEL: f64 = 1.5;
const FEWEST_ROWS_PER_LEVEL: u64 = 10;
/// A value is far off if it lies beyond training's range by this share of that range's width.
pub(super) const FAR_MARGIN: f64 = 0.5;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Profile {
    /// The files that had rows.
    pub files: u64,
    /// The targets, the columns of the terms, those of the groups, and the weight.
    pub columns: Vec<ColumnProfile>,
    /// A hash of each file that was a copy of another.
    pub copies: Vec<u64>,
    /// The latest value of the time column.
    pub latest: Option<f64>,
    /// Version 2 has none.
    pub oddities: Option<Oddities>,
}

/// What would be a gross shift, had the training files not had it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Oddities {
    /// The files of which `--missing drop` left no row.
    pub files_dropped: u64,
    /// The most groups in any file whose target had one value.
    pub most_constant_groups: u64,
}

/// A share of the rows, over the files that had enough of them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Shares {
    pub files: u64,
    pub least: f64,
    pub mean: f64,
    pub spread: f64,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ColumnProfile {
    pub name: String,
    /// Over all the rows: the mean and the standard deviation of a number, and the share that is missing.
    pub centre: f64,
    pub spread: f64,
    pub missing: f64,
    pub among_files: Variation,
    /// Whether each file tends to bring levels of its own.
    pub has_own_levels: bool,
    /// The values that differ from the commonest of their file.
    pub varying: Option<Shares>,
    /// The rows that have a value, unless all do.
    pub present: Option<Shares>,
    /// The level with the most rows.
    pub commonest: Option<String>,
    /// Beyond these, a number is far outside training's range.
    pub limits: Option<Limits>,
    /// About its least and its greatest value. Version 2 has none.
    pub range: Option<Limits>,
}

impl Profile {
    pub(crate) fn column(&self, name: &str) -> Option<&ColumnProfile> {
        self.columns.iter().find(|column| column.name == name)
    }
}

impl ColumnProfile {
    /// Whether it is mostly one value, as a rare event's column is.
    pub(crate) fn is_mostly_one_value(&self) -> bool {
        self.varying.is_some_and(|varying| varying.mean < MOSTLY)
    }
}

/// How a column varied among the files.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Variation {
    /// The least and the greatest mean, and standard deviation, of any file that had enough values.
    pub centres: Option<[f64; 2]>,
    pub spreads: Option<[f64; 2]>,
    pub most_missing: f64,
    /// The files that lacked it, and those in which it had one value throughout.
    pub lacking: u64,
    pub constant: u64,
}

/// What a gate knew when it published the model.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct GateRecord {
    /// Stand for the validation rows, and for the names of their files.
    pub rows: u64,
    pub files: u64,
    /// The least RMSE on those rows of any model that was published, for each target. Under another loss than the squared
    /// one, it is the root of the least mean deviance.
    pub best_rmse: IndexMap<String, f64>,
    /// Under Huber's loss, the threshold of that deviance.
    pub threshold: Option<f64>,
    /// For classes, the highest accuracy.
    pub best_accuracy: Option<f64>,
    /// The highest AUC of each class.
    pub best_auc: IndexMap<String, f64>,
    /// For each target, or for the label, the least error of each group that had enough of those rows. A model counts
    /// with its own estimate where that is greater.
    pub best_by_group: IndexMap<String, IndexMap<String, f64>>,
    /// The columns in which those rows had a gross shift that was accepted.
    pub accepted: Vec<String>,
    /// Whether it took `--force` to accept them. Those rows are likely to be among the next run's training files.
    pub was_forced: bool,
    /// The old names that `--rename` gave.
    pub renamed: Vec<String>,
    /// The columns that `--exclude` named.
    pub excluded: Vec<String>,
}

/// Replaces each of `scores` with the `better` of itself and the `earlier` one of its name.
fn keep_each(scores: &mut IndexMap<String, f64>, earlier: &IndexMap<String, f64>, better: fn(f64, f64) -> f64) {
    for (name, score) in scores {
        *score = earlier.get(name).map_or(*score, |&earlier| better(*score, earlier));
    }
}

impl GateRecord {
    /// Replaces each of its scores with that of an `earlier` record of the same rows, where that is better.
    pub(crate) fn keep_the_better(&mut self, earlier: &Self) {
        keep_each(&mut self.best_rmse, &earlier.best_rmse, f64::min);
        keep_each(&mut self.best_auc, &earlier.best_auc, f64::max);
        self.best_accuracy = self.best_accuracy.map(|best| best.max(earlier.best_accuracy.unwrap_or(0.0)));
        for (target, errors) in &mut self.best_by_group {
            if let Some(earlier) = earlier.best_by_group.get(target) {
                keep_each(errors, earlier, f64::min);
            }
        }
    }
}

/// The files so far, on the way to a profile.
#[derive(Debug, Clone, Default)]
pub(crate) struct Survey {
    pub files: u64,
    /// In the order of [`observe`].
    pub columns: Vec<ColumnSurvey>,
    pub copies: Copies,
    pub oddities: Oddities,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ColumnSurvey {
    pub variation: Variation,
    /// The sum of the files' numbers of levels.
    pub levels: u64,
    pub varying: ShareSurvey,
    pub present: ShareSurvey,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ShareSurvey {
    pub range: Option<[f64; 2]>,
    pub spread: Spread,
}

fn widen(range: &mut Option<[f64; 2]>, value: f64) {
    let [least, greatest] = range.unwrap_or([value; 2]);
    *range = Some([least.min(value), greatest.max(value)]);
}

/// A figure to six digits, so that it does not depend on the order in which it was summed.
fn rounded(value: f64) -> f64 {
    if value == 0.0 {
        return value;
    }
    // These powers of ten are exact, so the quotient is the float that is nearest to the six digits.
    let decimals = 5.0 - value.abs().log10().floor();
    if (0.0..=22.0).contains(&decimals) {
        let power = 10f64.powi(decimals as i32);
        let digits = (value * power).round();
        let is_near_a_tie = (value * power - digits).abs() > 0.499;
        if !is_near_a_tie {
            return digits / power;
        }
    }
    rounded_as_text(value)
}

fn rounded_as_text(value: f64) -> f64 {
    format!("{value:.5e}").parse().ok().filter(|value: &f64| value.is_finite()).unwrap_or(0.0)
}

/// The limits of a column with this spread among so many `rows`, unless it had just one value.
///
/// In a large file the spread is of a sample, and the other rows reach further. The extremes of values with a finite variance
/// grow more slowly than the root of their number, so the margin grows by that.
fn limits_of(spread: &Spread, rows: u64) -> Option<Limits> {
    let [least, greatest] = [spread.ties.least.0, spread.ties.greatest.0];
    let margin = FAR_MARGIN * (greatest - least) * (rows as f64 / spread.rows as f64).max(1.0).sqrt();
    widened([least, greatest], margin)
}

/// The range of a column with this spread, unless it had just one value. It is rounded inwards to about a hundredth of its width,
/// so that any function of the column takes both ends, and neither gives away a row's value.
fn range_of(spread: &Spread) -> Option<Limits> {
    let [least, greatest] = [spread.ties.least.0, spread.ties.greatest.0];
    let grain = 10f64.powf((greatest - least).log10().floor() - 2.0);
    let range = [(least / grain - 1e-9).ceil(), (greatest / grain + 1e-9).floor()].map(|count| count * grain + 0.0);
    (range[0] < range[1]).then(|| range.map(|end| format!("{end:.13e}").parse().unwrap_or(end)))
}

/// Whether `--missing drop` has left no row of a file.
pub(super) fn lacks_a_feature(tally: &Tally) -> bool {
    tally.rows == 0 && tally.skipped.missing_feature >= FEWEST_VALUES
}

impl ShareSurvey {
    fn add(&mut self, share: f64) {
        widen(&mut self.range, share);
        self.spread.merge(&Spread { rows: 1, present: 1, mean: share, ..Spread::default() });
    }

    fn shares(&self) -> Option<Shares> {
        let [least, _] = self.range?;
        let [least, mean, spread] = [least, self.spread.mean, self.spread.deviation()].map(rounded);
        Some(Shares { files: self.spread.present, least, mean, spread })
    }
}

impl ColumnSurvey {
    fn add(&mut self, file: &Observed) {
        let variation = &mut self.variation;
        // A small file says little, but one that is empty must not be a shift once it has been trained on.
        if file.rows >= FEWEST_VALUES || (file.rows >= EXPECTED_ROWS as u64 && file.present == 0) {
            variation.most_missing = variation.most_missing.max(file.share_missing());
            self.present.add(1.0 - file.share_missing());
        }
        if file.values() >= FEWEST_VALUES {
            if file.is_number() {
                widen(&mut variation.centres, file.spread.mean);
                widen(&mut variation.spreads, file.spread.deviation());
            }
            if let Some(share) = file.share_varying() {
                self.varying.add(share);
            }
            variation.constant += u64::from(file.is_constant());
        }
        self.levels += file.levels as u64;
    }

    /// `all` is the column in all of so many `files` and `rows`.
    fn profile(&self, all: &Observed, files: u64, rows: u64) -> ColumnProfile {
        let variation = self.variation;
        let are_apart = files > 1 && (self.levels as f64) < FEWEST_FILES_PER_LEVEL * all.levels as f64;
        let are_rare = all.present < FEWEST_ROWS_PER_LEVEL * all.levels as u64;
        ColumnProfile {
            name: all.name.to_owned(),
            centre: rounded(all.spread.mean),
            spread: rounded(all.spread.deviation()),
            missing: rounded(all.share_missing()),
            among_files: Variation {
                centres: variation.centres.map(|range| range.map(rounded)),
                spreads: variation.spreads.map(|range| range.map(rounded)),
                most_missing: rounded(variation.most_missing),
                ..variation
            },
            has_own_levels: are_apart || are_rare,
            varying: self.varying.shares(),
            present: if variation.most_missing > 0.0 { self.present.shares() } else { None },
            commonest: all.commonest.as_ref().map(|(name, _)| name.clone()),
            limits: if all.is_target { None } else { limits_of(&all.spread, rows) },
            range: range_of(&all.spread),
        }
    }
}

impl Survey {
    /// Adds a file, which may lack some columns.
    pub(super) fn add(&mut self, tally: &Tally, observed: &[Observed], lacking: &[String]) {
        self.columns.resize_with(observed.len(), ColumnSurvey::default);
        self.oddities.files_dropped += u64::from(lacks_a_feature(tally));
        if tally.rows == 0 {
            return self.columns[0].add(&observed[0]);
        }
        self.files += 1;
        for (column, file) in self.columns.iter_mut().zip(observed) {
            column.add(file);
            column.variation.lacking += u64::from(lacking.iter().any(|name| name == file.name));
        }
        let most = &mut self.oddities.most_constant_groups;
        *most = (*most).max(constant_groups(tally).count() as u64);
    }

    /// As in a profile, for the column at this place.
    pub(super) fn varying(&self, place: usize) -> Option<Shares> {
        self.columns.get(place)?.varying.shares()
    }

    /// The profile of these files, whose tally together is `total`. With no files, that is taken for one.
    pub(crate) fn profile(&self, encoding: &Encoding, total: &Tally) -> Profile {
        let observed = observe(encoding, total);
        let mut survey = self.clone();
        if survey.files == 0 {
            survey.add(total, &observed, &[]);
        }
        let with_values = observed.iter().zip(&survey.columns).filter(|(all, _)| all.values() > 0);
        Profile {
            files: survey.files,
            columns: with_values.map(|(all, column)| column.profile(all, survey.files, total.rows)).collect(),
            copies: survey.copies.repeated,
            latest: total.times.map(|(_, latest)| latest).filter(|latest| latest.is_finite()),
            oddities: Some(survey.oddities),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_by_arithmetic_is_rounding_as_text() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let digits = [rng.f64() - 0.5, f64::from(rng.i32(-9_999_999..9_999_999)), 1.0 - f64::EPSILON, 1.0];
            let value = digits[rng.usize(..4)] * 10f64.powi(rng.i32(-30..30));
            assert_eq!(rounded(value).to_bits(), rounded_as_text(value).to_bits(), "{value:e}");
        }
        assert_eq!([f64::NAN, f64::INFINITY].map(rounded), [0.0; 2]);
    }
}
