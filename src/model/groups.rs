//! The fits of a model's groups. The groups share the pooled model's terms and features.

use serde::{Deserialize, Serialize};

use crate::settings::KeyColumn;

/// The fields of this and of the next two are keys of the model's file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Groups {
    pub by: Vec<KeyColumn>,
    /// The values that training saw in each of those columns.
    pub levels: Vec<Vec<String>>,
    pub min_rows: u64,
    /// The groups with fewer rows than that.
    pub too_small: u64,
    pub fits: Vec<Group>,
}

/// The model of one group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Group {
    /// Its value in each column of `--by`. A missing one is empty.
    pub values: Vec<String>,
    /// The rows that it was fitted to.
    pub rows: u64,
    /// The places of its features among the model's, ascending, unless it has them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub features: Option<Vec<u32>>,
    /// As the model's own means.
    pub(crate) fills: Vec<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) crossed_fills: Vec<f64>,
    /// A fit for each of the model's targets.
    pub targets: Vec<GroupTarget>,
}

/// One group's fit of one target. The fields are as those of a [`Target`](crate::Target).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupTarget {
    /// The ridge penalty.
    pub lambda: f64,
    /// The intercept.
    pub intercept: f64,
    /// One for each of the group's features.
    pub coefficients: Vec<f64>,
    /// The error on its training rows.
    pub rmse: f64,
    /// An estimate of the error on new rows.
    pub held_out_rmse: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) mean_effects: Vec<f64>,
}

impl Group {
    /// A target's coefficient for one of the model's features. That of a level which the group never had is 0.
    #[inline]
    pub fn coefficient(&self, target: usize, feature: usize) -> f64 {
        let own = self.features.as_ref().map_or(Ok(feature), |places| places.binary_search(&(feature as u32)));
        own.map_or(0.0, |own| self.targets[target].coefficients[own])
    }

    pub(super) fn bytes(&self) -> usize {
        const OWN_BYTES: usize = 300;
        let of_target = |target: &GroupTarget| OWN_BYTES / 2 + size_of::<f64>() * (target.coefficients.len() + 1);
        OWN_BYTES
            + size_of::<f64>() * (self.fills.len() + self.crossed_fills.len())
            + self.targets.iter().map(of_target).sum::<usize>()
    }
}
