//! The fits that a model is a list of. They share its terms and its features.

use std::ops::Range;

use super::target::Target;
use crate::settings::KeyColumn;

/// How `--by` sorted the rows into groups.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Grouping {
    pub by: Vec<KeyColumn>,
    /// The values that training saw in each of those columns.
    pub levels: Vec<Vec<String>>,
    pub min_rows: u64,
    /// The groups with fewer rows than that.
    pub too_small: u64,
}

/// The fit to one group of rows. The pooled fit is that to all of them.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// Its value in each column of `--by`, where a missing one is empty. The pooled fit has none.
    pub values: Vec<String>,
    /// The rows that it was fitted to.
    pub rows: u64,
    /// The places of its features among the model's, ascending, unless it has them all.
    pub features: Option<Vec<u32>>,
    /// The training mean of each feature that is neither a level nor part of a vector. It is imputed for missing values.
    pub(crate) fills: Box<[f64]>,
    /// The same for each number that the formula crosses. Version 2 has none.
    pub(crate) crossed_fills: Box<[f64]>,
    /// One for each target, or for each class.
    pub targets: Vec<Target>,
}

impl Group {
    /// The place of one of the model's features among its own. A level that its rows never had has none.
    #[inline]
    pub(crate) fn place_of(&self, feature: usize) -> Option<usize> {
        match &self.features {
            Some(features) => features.binary_search(&(feature as u32)).ok(),
            None => Some(feature),
        }
    }

    /// A target's coefficient for one of the model's features. That of a level which the group never had is 0.
    #[inline]
    pub fn coefficient(&self, target: usize, feature: usize) -> f64 {
        self.coefficient_or(target, feature, 0.0)
    }

    /// The same, but a level that the group never had gets `unseen`.
    #[inline]
    pub(crate) fn coefficient_or(&self, target: usize, feature: usize, unseen: f64) -> f64 {
        self.place_of(feature).map_or(unseen, |place| self.targets[target].coefficients[place])
    }

    /// The mean of a target's coefficients for those of `features` that the group has.
    pub(crate) fn mean_coefficient(&self, target: usize, features: Range<usize>) -> f64 {
        let places = Vec::from_iter(features.filter_map(|feature| self.place_of(feature)));
        let sum: f64 = places.iter().map(|&place| self.targets[target].coefficients[place]).sum();
        sum / places.len().max(1) as f64
    }

    /// The factor that the posteriors of its targets share. It is empty if they share none.
    pub(crate) fn shared_factor(&self) -> &[Vec<f64>] {
        let mut posteriors = self.targets.iter().flat_map(|target| &target.intervals);
        posteriors.find(|intervals| intervals.is_shared()).map_or(&[], |intervals| &intervals.rows)
    }

    /// About the memory that it takes.
    pub(crate) fn bytes(&self) -> usize {
        const BLOCKS_BYTES: usize = 170;
        let shared: usize = self.shared_factor().iter().map(Vec::len).sum();
        size_of::<Self>()
            + BLOCKS_BYTES
            + size_of::<f64>() * (self.fills.len() + self.crossed_fills.len() + shared)
            + self.targets.iter().map(Target::bytes).sum::<usize>()
    }
}
