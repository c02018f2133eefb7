//! Puts the solutions of the groups in the order of their pooled model's features.

use std::collections::BTreeSet;
use std::ops::Range;

use super::groups::{Group, GroupTarget, Groups};
use crate::runtime::error::{Error, Result};
use crate::settings::KeyColumn;
use crate::solve::{Fitted, Solution};
use crate::tally::Tally;
use crate::terms::{cell_parts, check_one_spelling, shown_group};

/// What a model needs of a group's solution. The rest of that would take ten times the memory.
pub struct GroupSolution {
    pub values: Vec<String>,
    pub rows: u64,
    /// The number that each of its features has in the pooled solution.
    features: Vec<usize>,
    means: Vec<f64>,
    /// Their coefficients are in the order of those features, and they have no mean effects yet.
    targets: Vec<GroupTarget>,
    pub is_doubtful: bool,
}

impl GroupSolution {
    pub fn new(values: Vec<String>, rows: u64, features: Vec<usize>, solution: &Solution) -> Self {
        let target = |fitted: &Fitted| GroupTarget {
            lambda: fitted.pick.lambda,
            intercept: fitted.intercept,
            coefficients: fitted.coefficients.clone(),
            rmse: (fitted.rss / solution.sample.weight).sqrt(),
            held_out_rmse: fitted.pick.held_out.map(f64::sqrt),
            mean_effects: Vec::new(),
        };
        let targets = solution.targets.iter().map(target).collect();
        Self { values, rows, features, means: solution.means.clone(), targets, is_doubtful: solution.is_doubtful }
    }

    /// The memory that one takes together with the group that a model makes of it.
    pub fn bytes(features: usize, targets: usize) -> usize {
        /// The blocks of its values, and what the allocator adds to each of the others.
        const BLOCKS_BYTES: usize = 500;
        const FLOAT: usize = size_of::<f64>();
        let of_target = size_of::<GroupTarget>() + FLOAT * (features + 4);
        size_of::<Self>() + size_of::<Group>() + BLOCKS_BYTES + 4 * FLOAT * features + 2 * targets * of_target
    }
}

/// Where the features of a pooled solution are in its model.
pub(super) struct Places<'a> {
    /// The solvers' number of each of the model's features, and of those that it has means of.
    pub order: &'a [usize],
    pub with_means: &'a [usize],
    /// The same for its crossed numbers.
    pub crossed: &'a [usize],
    /// Each gap feature with the places of its term's cells, and the places of each term whose mean effect is kept.
    pub gaps: &'a [(usize, Range<usize>)],
    pub without_means: &'a [Range<usize>],
}

impl Places<'_> {
    /// `places` has the place in the model of each feature of the pooled solution.
    fn group(&self, solved: &GroupSolution, places: &[Option<u32>]) -> Result<Group> {
        let own = solved.features.iter().enumerate().filter_map(|(own, &pooled)| Some((places[pooled]?, own)));
        let mut own = Vec::from_iter(own);
        own.sort_unstable();
        let first_from = |place: usize| own.partition_point(|&(other, _)| (other as usize) < place);
        let target = |fitted: &GroupTarget| {
            let mut coefficients = Vec::from_iter(own.iter().map(|&(_, j)| fitted.coefficients[j]));
            let mean_effect = |coefficients: &[f64], places: &Range<usize>| {
                (first_from(places.start)..first_from(places.end))
                    .map(|k| coefficients[k] * solved.means[own[k].1])
                    .sum()
            };
            for (gap, cells) in self.gaps.iter().map(|(gap, cells)| (first_from(*gap), cells)) {
                if solved.means[own[gap].1] == 0.0 {
                    coefficients[gap] = mean_effect(&coefficients, cells);
                }
            }
            GroupTarget {
                mean_effects: self.without_means.iter().map(|places| mean_effect(&coefficients, places)).collect(),
                coefficients,
                ..*fitted
            }
        };
        let targets = Vec::from_iter(solved.targets.iter().map(target));
        let is_finite = |own: &GroupTarget| {
            own.coefficients.iter().chain([&own.lambda, &own.intercept, &own.rmse]).all(|x| x.is_finite())
        };
        if !targets.iter().all(is_finite) {
            let name = shown_group(&solved.values);
            return Err(Error::input(format!("the fit of the group '{name}' overflows float64; rescale the columns")));
        }
        Ok(Group {
            values: solved.values.clone(),
            rows: solved.rows,
            features: (own.len() < self.order.len()).then(|| own.iter().map(|&(place, _)| place).collect()),
            fills: self.with_means.iter().map(|&feature| solved.means[feature]).collect(),
            crossed_fills: self.crossed.iter().map(|&column| solved.means[column]).collect(),
            targets,
        })
    }

    pub fn groups(&self, by: &[KeyColumn], solved: &[GroupSolution], tally: &Tally, min_rows: u64) -> Result<Groups> {
        let pooled_features = solved.iter().flat_map(|group| &group.features).chain(self.order).max();
        let mut places = vec![None; pooled_features.map_or(0, |last| last + 1)];
        self.order.iter().zip(0..).for_each(|(&feature, place)| places[feature] = Some(place));
        let mut levels = vec![BTreeSet::new(); by.len()];
        for group in tally.groups.of(Tally::GROUPS) {
            for (levels, value) in levels.iter_mut().zip(cell_parts(tally.groups.name(group))) {
                levels.insert(value);
            }
        }
        by.iter()
            .zip(&levels)
            .try_for_each(|(column, own)| check_one_spelling(column, own.iter().map(|name| &**name)))?;
        Ok(Groups {
            by: by.to_vec(),
            levels: levels.into_iter().map(|levels| levels.into_iter().map(String::from).collect()).collect(),
            min_rows,
            too_small: (tally.groups.total() - solved.len()) as u64,
            fits: solved.iter().map(|group| self.group(group, &places)).collect::<Result<_>>()?,
        })
    }
}
