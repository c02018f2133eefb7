//! Holds each file against the profile of the published model. A file that the model was trained on lies within that
//! profile, so only the others can show a shift, and no list of files is needed.

use std::collections::HashMap;

use serde::Serialize;

use super::Model;
use super::profile::{ColumnProfile, FEWEST_VALUES, Observed, Profile, Survey, digest_of, observe};
use crate::runtime::words::number;
use crate::settings::{Rename, Settings};
use crate::source::Source;
use crate::tally::{Category, Tally};
use crate::terms::{Encoding, Role};

/// A spread this many times beyond that of any earlier file is another unit, and one that many times beyond is listed.
const UNIT_RATIO: f64 = 5.0;
const LISTED_RATIO: f64 = 2.0;
/// The same for a mean, in standard deviations of the rows.
const UNIT_DEVIATIONS: f64 = 4.0;
const LISTED_DEVIATIONS: f64 = 1.0;
/// A mean of over this many standard deviations is far enough from 0 to change with the unit, by at least that ratio.
const CLEAR_OF_ZERO: f64 = 0.25;
const MEAN_RATIO: f64 = 3.0;
/// That no row differs, or none has a value, is chance if fewer than this many were to be expected.
const EXPECTED_ROWS: f64 = 10.0;
/// From this many files on, a column is steady if no file's spread was below that share of the whole.
const FILES_FOR_STEADY: u64 = 5;
const STEADY_SPREAD: f64 = 0.5;
/// The share of rows with a new level that is gross. A rise by that share, in those or in missing values, is listed.
const NEARLY_ALL: f64 = 0.9;
const LISTED_SHARE: f64 = 0.3;
/// A column is empty if it has this share of the values that the emptiest earlier file had.
const NEXT_TO_NONE: f64 = 0.02;
/// A column whose spread within some file is below this share of the whole follows the files, as a day's number does.
const WITHIN_A_FILE: f64 = 0.1;
/// Copies are usual if the training files had this many.
const USUAL_COPIES: usize = 2;
/// The most shifts that are kept of each gravity.
const MOST_SHIFTS: usize = 500;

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
}

/// One way in which one file differs from those that the published model was trained on.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Shift {
    /// The file.
    pub file: String,
    /// The column.
    pub column: String,
    /// What differs.
    pub kind: ShiftKind,
    /// The figure in this file.
    pub found: f64,
    /// The figure in training.
    pub usual: f64,
    /// Whether the quality gate refuses a model for it.
    pub gross: bool,
    /// All that in a sentence.
    pub description: String,
}

#[derive(Clone, Copy)]
struct Finding {
    kind: ShiftKind,
    found: f64,
    usual: f64,
    is_gross: bool,
}

impl Finding {
    fn describe(self, is_number: bool) -> String {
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
        }
    }
}

/// Whether a number with one value in `rows` rows can be so by chance, as a rare event's indicator often is.
fn may_be_constant(usual: &ColumnProfile, value: f64, rows: f64, files: u64, training_rows: f64) -> bool {
    let is_steady = files >= FILES_FOR_STEADY
        && usual.among_files.spreads.is_some_and(|[least, _]| least >= STEADY_SPREAD * usual.spread);
    // By Cantelli's inequality, at least this share of the training rows had another value.
    let share = 1.0 / (1.0 + (usual.spread / (value - usual.centre)).powi(2));
    let is_at_centre = share * training_rows < EXPECTED_ROWS;
    let follows_files = usual.among_files.spreads.is_some_and(|[least, _]| least < WITHIN_A_FILE * usual.spread);
    usual.spread == 0.0 || follows_files || !(is_steady || is_at_centre || share * rows >= EXPECTED_ROWS)
}

/// How far a number's mean or spread lies outside those of the earlier files. The more those varied, the more it may.
fn judge_scale(own: &Observed, usual: &ColumnProfile, files: u64) -> Option<Finding> {
    let [least, greatest] = usual.among_files.spreads.unwrap_or([usual.spread; 2]);
    let [lowest, highest] = usual.among_files.centres.unwrap_or([usual.centre; 2]);
    // A column with one value in most files, such as the month, can go anywhere.
    if greatest == 0.0 || 10 * usual.among_files.constant >= 9 * files {
        return None;
    }
    let (mean, spread) = (own.spread.mean, own.spread.deviation());
    let ratio = (spread / greatest).max(if own.is_constant() { 0.0 } else { least / spread });
    let mean_ratio = if spread > greatest { mean / usual.centre } else { usual.centre / mean };
    let has_mean_followed = usual.centre.abs() < CLEAR_OF_ZERO * usual.spread || mean_ratio.abs() > MEAN_RATIO;
    // Files whose own spreads are that far apart have units of their own, as prices in several currencies do.
    let own_units = Some(greatest / least).filter(|&ratio| least > 0.0 && ratio > UNIT_RATIO);
    let is_unit = ratio > own_units.unwrap_or(UNIT_RATIO) && has_mean_followed;
    let beyond = (lowest - mean).max(mean - highest);
    let is_far = beyond > (UNIT_DEVIATIONS * usual.spread).max(highest - lowest) * own_units.unwrap_or(1.0);
    if is_far || (!is_unit && beyond > LISTED_DEVIATIONS * usual.spread) {
        return Some(Finding { kind: ShiftKind::Centre, found: mean, usual: usual.centre, is_gross: is_far });
    }
    (ratio > LISTED_RATIO).then_some(Finding {
        kind: ShiftKind::Spread,
        found: spread,
        usual: usual.spread,
        is_gross: is_unit,
    })
}

/// A published model, as files are held against it.
pub struct Reference<'a> {
    model: &'a Model,
    profile: &'a Profile,
    columns: HashMap<&'a str, &'a ColumnProfile>,
    /// The share of the training rows that has each level, for each categorical column.
    levels: HashMap<&'a str, HashMap<&'a str, f64, foldhash::fast::RandomState>>,
}

impl<'a> Reference<'a> {
    /// There is none if the model has no profile.
    pub fn new(model: &'a Model) -> Option<Self> {
        let profile = model.profile.as_ref()?;
        let mut levels = HashMap::new();
        for (term, _, rows) in model.terms_with_rows(&model.layout()) {
            if let Some(factor) = model.terms[term].only_factor().filter(|factor| factor.is_categorical()) {
                let shares = model
                    .level_names(factor)
                    .iter()
                    .zip(rows)
                    .map(|(name, &rows)| (name.as_str(), rows as f64 / model.rows as f64));
                levels.insert(model.terms[factor.column()].name.as_str(), shares.collect());
            }
        }
        Some(Self {
            model,
            profile,
            columns: profile.columns.iter().map(|own| (own.name.as_str(), own)).collect(),
            levels,
        })
    }

    fn judge_levels(
        &self,
        own: &Observed,
        usual: &ColumnProfile,
        tally: &Tally,
        category: Category,
    ) -> Option<Finding> {
        let known = self.levels.get(own.name)?;
        let named = || tally.levels.of(category).filter(|&level| !tally.levels.name(level).is_empty());
        let new = named().filter(|&level| !known.contains_key(tally.levels.name(level)));
        let share = new.map(|level| tally.levels.rows(level)).sum::<u64>() as f64 / own.spread.present as f64;
        if usual.has_own_levels || (own.is_constant() && usual.among_files.constant > 0) {
            return None;
        }
        if share > LISTED_SHARE {
            return Some(Finding {
                kind: ShiftKind::NewLevels,
                found: share,
                usual: 0.0,
                is_gross: share > NEARLY_ALL,
            });
        }
        let only = known.get(tally.levels.name(named().next().filter(|_| own.is_constant())?))?;
        let is_gross = (1.0 - only - usual.missing) * own.spread.present as f64 >= EXPECTED_ROWS;
        is_gross.then_some(Finding { kind: ShiftKind::Constant, found: 1.0, usual: known.len() as f64, is_gross })
    }

    fn judge(&self, own: &Observed, tally: &Tally) -> Option<Finding> {
        let usual = *self.columns.get(own.name)?;
        let missing = own.spread.share_missing();
        let most_missing = usual.among_files.most_missing.max(usual.missing);
        let is_empty = own.spread.present == 0 || 1.0 - missing <= NEXT_TO_NONE * (1.0 - most_missing);
        let is_emptied = is_empty && own.spread.rows as f64 * (1.0 - most_missing) >= EXPECTED_ROWS;
        let is_sparser = own.spread.rows >= FEWEST_VALUES && missing > most_missing + LISTED_SHARE;
        let of_missing =
            Finding { kind: ShiftKind::Missing, found: missing, usual: usual.missing, is_gross: is_emptied };
        let rows = own.spread.present as f64;
        let of_values = match own.category {
            _ if own.spread.present < FEWEST_VALUES || own.role == Some(Role::Time) => None,
            Some(category) => self.judge_levels(own, usual, tally, category),
            None if !own.is_number() => None,
            None if own.is_constant() && usual.among_files.constant == 0 => {
                let is_gross =
                    !may_be_constant(usual, own.spread.mean, rows, self.profile.files, self.model.rows as f64);
                is_gross.then_some(Finding {
                    kind: ShiftKind::Constant,
                    found: own.spread.mean,
                    usual: usual.centre,
                    is_gross,
                })
            }
            None => judge_scale(own, usual, self.profile.files),
        };
        of_values.filter(|_| !is_emptied).or((is_emptied || is_sparser).then_some(of_missing))
    }
}

/// Takes the tally of each file in turn. It makes their profile, and holds each against the published model.
pub struct Watch<'a> {
    pub survey: Survey,
    pub shifts: Vec<Shift>,
    /// Those of the files so far.
    pub names: Vec<String>,
    reference: Option<&'a Reference<'a>>,
    settings: &'a Settings,
}

impl<'a> Watch<'a> {
    pub fn new(reference: Option<&'a Reference<'a>>, settings: &'a Settings) -> Self {
        Self { survey: Survey::default(), shifts: Vec::new(), names: Vec::new(), reference, settings }
    }

    /// Forgets the files so far.
    pub fn start_again(&mut self) {
        *self = Self::new(self.reference, self.settings);
    }

    /// Whether files with this survey need not be seen, as they are those of the published model, or there is none.
    pub fn knows(&self, survey: &Survey, encoding: &Encoding, total: &Tally) -> bool {
        self.reference.is_none_or(|reference| *reference.profile == survey.profile(encoding, total))
    }

    fn note(&mut self, source: &Source, column: &str, mut finding: Finding, is_number: bool, ending: &str) {
        // A rename excuses a column once. It has to stay in the options for as long as the files have both names.
        let record = self.reference.and_then(|reference| reference.model.gate.as_ref());
        let is_new = |rename: &&Rename| record.is_none_or(|record| !record.renamed.contains(&rename.old));
        let mut renames = self.settings.reading.rename.iter().filter(is_new);
        let is_renamed = renames.any(|rename| rename.old == column || rename.new == column);
        let was_forced =
            record.is_some_and(|record| record.was_forced && record.accepted.iter().any(|own| own == column));
        finding.is_gross &= !(is_renamed || was_forced);
        let Finding { kind, found, usual, is_gross } = finding;
        if self.shifts.iter().filter(|shift| shift.gross == is_gross).count() < MOST_SHIFTS {
            let description = format!("in {}, {column} {}{ending}", source.name(), finding.describe(is_number));
            self.shifts.push(Shift {
                file: source.name().into(),
                column: column.into(),
                kind,
                found,
                usual,
                gross: is_gross,
                description,
            });
        }
    }

    /// The features of the published model that a file lacks, although nothing says that they are to go.
    fn note_vanished(&mut self, reference: &Reference, source: &Source, observed: &[Observed]) {
        let options = &self.settings.columns;
        let takes_all = options.features.is_empty() && options.formula.is_none() && options.like.is_none();
        let has = source.finder();
        for usual in
            reference.profile.columns.iter().filter(|usual| usual.among_files.lacking == 0 && !has(&usual.name))
        {
            let is_wanted = takes_all || observed.iter().any(|own| own.name == usual.name);
            let is_gross = is_wanted && !self.settings.excluded.contains(&usual.name);
            if is_gross {
                self.note(
                    source,
                    &usual.name,
                    Finding { kind: ShiftKind::Vanished, found: 1.0, usual: usual.missing, is_gross },
                    true,
                    "",
                );
            }
        }
    }

    /// Takes the tally of the next file.
    pub fn see(&mut self, encoding: &Encoding, source: &Source, tally: &Tally) {
        let number = self.names.len();
        self.names.push(source.name().to_owned());
        let observed = observe(encoding, tally);
        let original = digest_of(tally).and_then(|digest| self.survey.originals.get(&digest).copied());
        if tally.rows > 0 {
            self.survey.add(number, tally, &observed, &source.lacking);
        }
        // What a moving window leaves of an old file need not be like the whole of it.
        let start = encoding.recipe.pass.clock.as_ref().map(|clock| clock.window.start);
        let Some(reference) = self.reference else { return };
        let is_old = |latest: f64| reference.profile.latest.is_none_or(|known| latest <= known);
        if start.zip(tally.times).is_some_and(|(start, (earliest, latest))| earliest < start && is_old(latest)) {
            return;
        }
        let target = &encoding.recipe.pass.targets[0];
        if tally.rows == 0 {
            let emptied = |is_gross| Finding { kind: ShiftKind::Missing, found: 1.0, usual: 0.0, is_gross };
            if tally.skipped.missing_feature >= FEWEST_VALUES {
                self.note(source, "a feature", emptied(true), true, "");
            } else if tally.skipped.missing_target >= FEWEST_VALUES {
                self.note(source, target, emptied(false), true, "");
            }
            return;
        }
        let copies = &reference.profile.copies;
        if let Some(original) =
            original.filter(|_| copies.len() < USUAL_COPIES && !copies.contains(&tally.target_digest))
        {
            let finding =
                Finding { kind: ShiftKind::Copy, found: tally.rows as f64, usual: tally.rows as f64, is_gross: true };
            self.note(source, target, finding, true, &format!(" {}", self.names[original]));
        }
        self.note_vanished(reference, source, &observed);
        for own in observed.iter().filter(|own| source.lacking.iter().all(|name| name != own.name)) {
            reference
                .judge(own, tally)
                .into_iter()
                .for_each(|finding| self.note(source, own.name, finding, own.is_number(), ""));
        }
    }
}
