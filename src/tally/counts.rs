//! What a pass counts beside its sums: rows used and skipped, levels, gaps and times. Tallies
//! merge as moments do.

use indexmap::{Equivalent, IndexMap};
use serde::{Deserialize, Serialize};

use super::periods::Periods;
use crate::runtime::error::Error;
use crate::runtime::words::counted;

/// What an indicator belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Group {
    /// The levels of a categorical column, by its number among those.
    Category(u32),
    /// The gaps of a dense feature.
    Gaps(u32),
    /// The indices of a vector that a model does not know, by the vector's number among the columns.
    Unseen(u32),
}

/// A 0/1 column that is found mid-stream. The empty name stands for a missing value.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Indicator(pub Group, pub String);

#[derive(Hash)]
struct Borrowed<'a>(Group, &'a str);

impl Equivalent<Indicator> for Borrowed<'_> {
    fn equivalent(&self, key: &Indicator) -> bool {
        self.0 == key.0 && self.1 == key.1
    }
}

/// Rows that a pass left out, by cause.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Rows that lack a target.
    pub missing_target: u64,
    /// Rows that lack a feature, under `--missing drop`.
    pub missing_feature: u64,
    /// Rows of weight 0.
    pub zero_weight: u64,
}

impl Skipped {
    /// Each count that is not 0, with its cause in words.
    pub(crate) fn causes(&self) -> impl Iterator<Item = String> {
        let causes = [
            (self.missing_target, "with no target"),
            (self.missing_feature, "with a missing value"),
            (self.zero_weight, "of weight 0"),
        ];
        causes
            .into_iter()
            .filter(|(rows, _)| *rows > 0)
            .map(|(rows, cause)| format!("{} {cause}", counted(rows, "row")))
    }

    /// All of them.
    pub fn total(&self) -> u64 {
        self.missing_target + self.missing_feature + self.zero_weight
    }
}

/// What a numeric column of whole numbers looked like in one tile.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Glance {
    pub term: u32,
    pub rows: u32,
    pub distinct: u32,
    pub range: f64,
    /// Whether each value is one more than the last.
    pub counts_up: bool,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Tally {
    pub rows: u64,
    pub skipped: Skipped,
    /// Each indicator, in order of appearance, with the rows that have it.
    pub indicators: IndexMap<Indicator, u64, foldhash::fast::RandomState>,
    /// The number of levels in each categorical column.
    pub levels: Vec<usize>,
    /// The bytes in the levels' names.
    name_bytes: usize,
    /// The time of the newest row used.
    pub newest: Option<f64>,
    /// The earliest and the latest time of any row, inside the window or not.
    pub times: Option<(f64, f64)>,
    pub glances: Vec<Glance>,
    /// Stored after the moments, as version 1 of the stored formats has none.
    #[serde(skip)]
    pub extras: Extras,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Extras {
    /// The lines of CSV files that were left out as they are not data.
    pub lines_left_out: u64,
    /// Under `--half-life`, when the rows are.
    pub periods: Periods,
}

impl Tally {
    pub fn find(&self, group: Group, name: &str) -> Option<usize> {
        self.indicators.get_index_of(&Borrowed(group, name))
    }

    /// The rows that have an indicator.
    pub fn count(&self, group: Group, name: &str) -> u64 {
        self.indicators.get(&Borrowed(group, name)).copied().unwrap_or(0)
    }

    /// An indicator's number, which it gets now if it is new.
    pub fn intern(&mut self, group: Group, name: &str) -> u32 {
        self.find(group, name).unwrap_or_else(|| {
            if let Group::Category(category) = group {
                self.levels.resize(self.levels.len().max(category as usize + 1), 0);
                self.levels[category as usize] += 1;
            }
            self.name_bytes += name.len();
            self.indicators.insert_full(Indicator(group, name.to_owned()), 0).0
        }) as u32
    }

    /// The indicators from number `first` on.
    pub fn since(&self, first: usize) -> impl Iterator<Item = &Indicator> {
        self.indicators[first..].keys()
    }

    pub fn note_times(&mut self, (earliest, latest): (f64, f64)) {
        self.times = Some(self.times.map_or((earliest, latest), |(a, b)| (a.min(earliest), b.max(latest))));
    }

    pub fn note_newest(&mut self, time: f64) {
        self.newest = Some(self.newest.map_or(time, |newest| newest.max(time)));
    }

    /// Adds `other`, and returns the new number of each of its indicators.
    pub fn merge(&mut self, other: &Self) -> Vec<usize> {
        if self.rows < 100 && other.rows > self.rows {
            self.glances.clone_from(&other.glances);
        }
        self.rows += other.rows;
        self.skipped.missing_target += other.skipped.missing_target;
        self.skipped.missing_feature += other.skipped.missing_feature;
        self.skipped.zero_weight += other.skipped.zero_weight;
        self.extras.lines_left_out += other.extras.lines_left_out;
        self.extras.periods.merge(&other.extras.periods);
        other.newest.into_iter().for_each(|time| self.note_newest(time));
        other.times.into_iter().for_each(|times| self.note_times(times));
        let renumber = |(Indicator(group, name), count): (&Indicator, &u64)| {
            let number = self.intern(*group, name) as usize;
            self.indicators[number] += count;
            number
        };
        other.indicators.iter().map(renumber).collect()
    }

    /// The same indicators, in the same order, under other groups.
    pub fn regrouped(self, regroup: impl Fn(Group) -> Group) -> Self {
        let mut renamed = Self {
            rows: self.rows,
            skipped: self.skipped,
            newest: self.newest,
            times: self.times,
            extras: self.extras,
            ..Self::default()
        };
        for (Indicator(group, name), count) in self.indicators {
            let number = renamed.intern(regroup(group), &name) as usize;
            renamed.indicators[number] = count;
        }
        renamed
    }

    /// Why no row was used.
    pub fn why_empty(&self, has_window: bool) -> Error {
        let causes = Vec::from_iter(self.skipped.causes());
        Error::input(match self.times.filter(|_| has_window) {
            _ if !causes.is_empty() => {
                format!("no usable row is left after skipping {}; check those columns", causes.join(", "))
            }
            Some((earliest, latest)) => {
                let (earliest, latest) = (crate::runtime::time::text(earliest), crate::runtime::time::text(latest));
                format!("the window has no rows: the input runs from {earliest} to {latest}; change --since or --until")
            }
            None => "the input has no rows; check --input".to_owned(),
        })
    }

    pub fn bytes(&self) -> usize {
        self.indicators.len() * 128 + self.name_bytes
    }
}
