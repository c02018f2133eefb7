//! The model: its terms, what training saw of their columns, and a fit for each target.

use std::sync::Arc;

use super::target::Target;
use crate::settings::Solver;
use crate::source::meaning::{Conventions, KnownLevels};
use crate::tally::{Levels, Skipped};
use crate::terms::{Factor, Layout, SkippedColumn, Storage, Terms};

/// About the memory that a feature's name takes.
const NAME_BYTES: usize = 64;

/// A fitted model.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Model {
    /// The rows that it was fitted to.
    pub rows: u64,
    /// The solver that fitted it.
    pub solver: Solver,
    /// The features' names.
    pub features: Vec<String>,
    /// One fit for each target.
    pub targets: Vec<Target>,
    pub(crate) terms: Arc<Terms>,
    /// For each column of the terms.
    pub(crate) seen: Vec<Seen>,
    /// The training mean of each feature that is neither a level nor part of a vector. It is imputed for missing values.
    pub(crate) means: Vec<f64>,
    pub(crate) has_intercept: bool,
    pub(crate) standardized: bool,
    pub(crate) weight: Option<String>,
    pub(crate) time_column: Option<String>,
    pub(crate) reading: Conventions,
    pub(crate) training: Training,
    /// Whether `demo` wrote it, and so may replace it.
    pub(crate) demo: bool,
}

/// What training saw of a column.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Seen {
    /// The rows in which it had no value.
    pub missing: u64,
    /// In the order of its features. A missing value's level has the empty name.
    pub levels: Vec<String>,
}

/// What the report tells of the rows.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Training {
    pub rows_skipped: Skipped,
    pub columns_skipped: Vec<SkippedColumn>,
    pub rank: Option<usize>,
    /// Some of the eigenvalues, each with its place counted from 1.
    pub spectrum: Vec<(usize, f64)>,
}

impl Model {
    /// The columns that it predicts from.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.terms.columns.iter().map(|column| column.name.as_str())
    }

    /// The name of the output column that holds a target's predictions.
    pub(crate) fn prediction_name(&self, target: &Target) -> String {
        if self.targets.len() == 1 { "prediction".to_owned() } else { format!("prediction_{}", target.name) }
    }

    /// The layout of its features. The dense ones are those that have [`means`](Self::means).
    pub(crate) fn layout(&self) -> Layout {
        Layout::new(self.terms.clone(), 0, Storage::Sparse)
    }

    /// The names of a categorical factor's levels.
    pub(crate) fn level_names(&self, factor: &Factor) -> &[String] {
        &self.seen[factor.column().index()].levels
    }

    /// The same, for finding the level of a value.
    pub(crate) fn known_levels(&self, factor: &Factor) -> KnownLevels<'_> {
        KnownLevels::new(self.level_names(factor), self.terms.naming(factor), self.reading.date_order)
    }

    /// The levels of all its terms.
    pub(crate) fn levels(&self, layout: &Layout) -> Levels {
        let mut levels = Levels::default();
        for (category, factor) in layout.categories() {
            for name in self.level_names(factor) {
                levels.intern(category, name);
            }
        }
        levels
    }

    /// About the memory that it takes.
    pub(crate) fn bytes(&self) -> usize {
        let features = self.features.len();
        let names = features + self.seen.iter().map(|seen| seen.levels.len()).sum::<usize>();
        let numbers_of = |target: &Target| {
            let covariance = target.covariance.as_ref().map_or(0, |_| features * features);
            features + covariance + target.intervals.as_ref().map_or(0, |intervals| intervals.numbers())
        };
        names * NAME_BYTES + size_of::<f64>() * self.targets.iter().map(numbers_of).sum::<usize>()
    }
}
