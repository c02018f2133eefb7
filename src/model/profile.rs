//! What a model keeps of its training files, so that later ones can be held against it: each column's centre, spread and
//! share of missing values, and how much those varied among the files.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::tally::{Category, Spread, Tally};
use crate::terms::{Encoding, Factor, PROFILED, Role};

/// The figures of a file with fewer values than this are too rough to go by.
pub(super) const FEWEST_VALUES: u64 = 30;
/// Files differ in their levels by nature if a level is in fewer than this many of them on average, or if a column has
/// fewer than that many rows for each level.
const FEWEST_FILES_PER_LEVEL: f64 = 1.5;
const FEWEST_ROWS_PER_LEVEL: u64 = 10;

/// The fields are keys of the model's file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Profile {
    /// The files that had rows.
    pub files: u64,
    /// The targets, and then the columns.
    pub columns: Vec<ColumnProfile>,
    /// A hash of the targets of each file that was a copy of another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<u64>,
    /// The latest value of the time column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ColumnProfile {
    pub name: String,
    /// Over all the rows: the mean and the standard deviation of a number, and the share that is missing.
    pub centre: f64,
    pub spread: f64,
    pub missing: f64,
    #[serde(flatten)]
    pub among_files: Variation,
    /// Whether each file tends to bring levels of its own.
    pub has_own_levels: bool,
}

/// How a column varied among the files. The fields are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Variation {
    /// The least and the greatest mean, and standard deviation, of any file that had enough values.
    pub centres: Option<[f64; 2]>,
    pub spreads: Option<[f64; 2]>,
    pub most_missing: f64,
    /// The files that lacked it, and those in which it had one value throughout.
    pub lacking: u64,
    pub constant: u64,
}

/// What a gate knew when it published the model. The fields are keys of the model's file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct GateRecord {
    /// Stand for the validation rows, and for the names of their files.
    pub rows: u64,
    pub files: u64,
    /// The least RMSE on those rows of any model that was published, for each target.
    pub best_rmse: IndexMap<String, f64>,
    /// For classes, the highest accuracy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub best_accuracy: Option<f64>,
    /// The columns in which those rows had a gross shift that was accepted.
    pub accepted: Vec<String>,
    /// Whether it took `--force` to accept them. Those rows are likely to be among the next run's training files.
    pub was_forced: bool,
    /// The old names that `--rename` gave.
    pub renamed: Vec<String>,
    /// The columns that `--exclude` named.
    pub excluded: Vec<String>,
}

/// A target or a column in the rows of a tally.
pub(super) struct Observed<'a> {
    pub name: &'a str,
    /// A target of numbers has none.
    pub role: Option<Role>,
    /// For levels, only its counts are set.
    pub spread: Spread,
    /// Its levels, if it is a term of its own and is not hashed.
    pub category: Option<Category>,
    pub levels: usize,
}

impl Observed<'_> {
    pub fn is_number(&self) -> bool {
        !self.role.is_some_and(Role::has_levels)
    }

    pub fn is_constant(&self) -> bool {
        self.spread.present > 1 && if self.is_number() { self.spread.squares == 0.0 } else { self.levels == 1 }
    }
}

/// The targets and then the columns, as far as they are profiled.
pub(super) fn observe<'a>(encoding: &'a Encoding, tally: &Tally) -> Vec<Observed<'a>> {
    let targets = &encoding.recipe.pass.targets;
    let columns = encoding.recipe.terms.columns.iter().map(|column| (&column.name, Some(column.role)));
    let of_targets = encoding.recipe.pass.label.as_ref().map(|_| Role::Category);
    let names = targets.iter().map(|name| (name, of_targets)).chain(columns).take(PROFILED);
    let spreads = tally.spreads.iter().copied().chain(std::iter::repeat(Spread::default()));
    let mut all = Vec::from_iter(names.zip(spreads).map(|((name, role), spread)| Observed {
        name,
        role,
        spread,
        category: None,
        levels: 0,
    }));
    if let Some(label) = all.first_mut().filter(|_| of_targets.is_some()) {
        label.spread = Spread { rows: tally.rows, present: tally.rows, ..Spread::default() };
    }
    for (category, factor) in encoding.layout.categories() {
        let Some(own) = all.get_mut(targets.len() + factor.column().index()) else { break };
        let missing = tally.levels.find(category, "");
        let present = tally.rows.saturating_sub(missing.map_or(0, |level| tally.levels.rows(level)));
        own.spread = Spread { rows: tally.rows, present, ..Spread::default() };
        own.levels = tally.levels.count(category) - usize::from(missing.is_some());
        own.category = matches!(factor, Factor::Levels(_)).then_some(category);
    }
    all
}

/// The files so far, on the way to a profile. The fields are stored, in this order.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    files: u64,
    /// For each target and column, its variation, and the sum of the files' numbers of levels.
    columns: Vec<(Variation, u64)>,
    /// The number of the first file with each hash of targets, and the hashes that came again.
    pub(super) originals: IndexMap<u64, usize>,
    copies: Vec<u64>,
}

fn widen(range: &mut Option<[f64; 2]>, value: f64) {
    let [least, greatest] = range.unwrap_or([value; 2]);
    *range = Some([least.min(value), greatest.max(value)]);
}

/// A figure to six digits, so that it does not depend on the order in which it was summed.
fn rounded(value: f64) -> f64 {
    format!("{value:.5e}").parse().ok().filter(|value: &f64| value.is_finite()).unwrap_or(0.0)
}

/// The hash of a file's targets, if they are varied enough that only a copy would have the same.
pub(super) fn digest_of(tally: &Tally) -> Option<u64> {
    let varies = tally.spreads.first().is_some_and(|target| target.squares > 0.0);
    (varies && tally.rows >= FEWEST_VALUES && tally.target_digest != 0).then_some(tally.target_digest)
}

impl Survey {
    /// Adds the file with this number, which has rows, and lacks some columns.
    pub(super) fn add(&mut self, number: usize, tally: &Tally, observed: &[Observed], lacking: &[String]) {
        self.files += 1;
        self.columns.resize(observed.len(), Default::default());
        for ((variation, levels), own) in self.columns.iter_mut().zip(observed) {
            if own.spread.present >= FEWEST_VALUES && own.is_number() {
                widen(&mut variation.centres, own.spread.mean);
                widen(&mut variation.spreads, own.spread.deviation());
            }
            let is_telling = own.spread.rows >= FEWEST_VALUES;
            variation.most_missing =
                variation.most_missing.max(if is_telling { own.spread.share_missing() } else { 0.0 });
            variation.lacking += u64::from(lacking.iter().any(|name| name == own.name));
            variation.constant += u64::from(own.is_constant() && own.spread.present >= FEWEST_VALUES);
            *levels += own.levels as u64;
        }
        if let Some(digest) = digest_of(tally)
            && *self.originals.entry(digest).or_insert(number) != number
        {
            self.copies.push(digest);
        }
    }

    /// The profile of these files, whose tally together is `total`. With no files, that is taken for one.
    pub(crate) fn profile(&self, encoding: &Encoding, total: &Tally) -> Profile {
        let observed = observe(encoding, total);
        let mut survey = self.clone();
        if survey.files == 0 {
            survey.add(0, total, &observed, &[]);
        }
        let of_column = |(own, &(variation, levels)): (&Observed, &(Variation, u64))| {
            let are_apart = survey.files > 1 && (levels as f64) < FEWEST_FILES_PER_LEVEL * own.levels as f64;
            let are_rare = own.spread.present < FEWEST_ROWS_PER_LEVEL * own.levels as u64;
            ColumnProfile {
                name: own.name.to_owned(),
                centre: rounded(own.spread.mean),
                spread: rounded(own.spread.deviation()),
                missing: rounded(own.spread.share_missing()),
                among_files: Variation {
                    centres: variation.centres.map(|range| range.map(rounded)),
                    spreads: variation.spreads.map(|range| range.map(rounded)),
                    most_missing: rounded(variation.most_missing),
                    ..variation
                },
                has_own_levels: are_apart || are_rare,
            }
        };
        let with_values = observed.iter().zip(&survey.columns).filter(|(own, _)| own.spread.present > 0);
        Profile {
            files: survey.files,
            columns: with_values.map(of_column).collect(),
            copies: survey.copies,
            latest: total.times.map(|(_, latest)| latest).filter(|latest| latest.is_finite()),
        }
    }
}
