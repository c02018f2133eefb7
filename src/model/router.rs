//! Gives each row of a tile the fit of its own group. The pooled model counts as one more group, after the others.

use std::collections::HashMap;

use super::Model;
use crate::tally::Tally;
use crate::terms::group_name;
use crate::tile::Tile;

pub struct Router<'a> {
    model: &'a Model,
    /// The number of each group, by its name in a tally.
    numbers: HashMap<String, u32, foldhash::fast::RandomState>,
    /// For each target, and in that for each group: the coefficients of the dense features, and then the intercept.
    dense: Vec<Vec<f64>>,
    width: usize,
}

impl<'a> Router<'a> {
    /// There is none for a model without groups. `places` has the model's feature for each dense one.
    pub fn new(model: &'a Model, places: &[u32]) -> Option<Self> {
        let groups = &model.groups.as_ref()?.fits;
        let numbers = groups.iter().map(|group| group_name(&group.values)).zip(0..).collect();
        let mut router = Self { model, numbers, dense: Vec::new(), width: places.len() + 1 };
        for (k, pooled) in model.targets.iter().enumerate() {
            let mut dense = Vec::with_capacity((groups.len() + 1) * router.width);
            for group in 0..=groups.len() {
                dense.extend(places.iter().map(|&place| router.coefficient(group as u32, k, place)));
                dense.push(groups.get(group).map_or(pooled.intercept, |own| own.targets[k].intercept));
            }
            router.dense.push(dense);
        }
        Some(router)
    }

    /// The rows of a tally that get the pooled model.
    pub fn pooled_rows(&self, tally: &Tally) -> u64 {
        let groups = &tally.groups;
        let pooled = groups.of(Tally::GROUPS).filter(|&group| !self.numbers.contains_key(groups.name(group)));
        pooled.map(|group| groups.rows(group)).sum()
    }

    /// Gives a tile's groups their numbers here, and imputes each group's means. `known` has those of the unit so far.
    pub fn prepare(&self, tile: &mut Tile, tally: &Tally, known: &mut Vec<u32>) {
        let groups = self.model.groups();
        let new =
            tally.groups.in_order()[known.len()..].iter().map(|&group| self.numbers.get(tally.groups.name(group)));
        known.extend(new.map(|number| number.copied().unwrap_or(groups.len() as u32)));
        tile.groups.iter_mut().for_each(|group| *group = known[*group as usize]);
        for missing in &tile.missing {
            for row in missing.rows.iter().map(|&row| row as usize) {
                let means = groups.get(tile.groups[row] as usize).map_or(&self.model.means, |own| &own.fills);
                tile.numbers.set(row, missing.feature, means[missing.feature]);
            }
        }
    }

    /// A group's coefficient for the feature at `place` in the model.
    #[inline]
    pub fn coefficient(&self, group: u32, target: usize, place: u32) -> f64 {
        match self.model.groups().get(group as usize) {
            Some(own) => own.coefficient(target, place as usize),
            None => self.model.targets[target].coefficients[place as usize],
        }
    }

    pub fn intercept(&self, group: u32, target: usize) -> f64 {
        self.dense[target][(group as usize + 1) * self.width - 1]
    }

    /// Adds one dense feature of a prepared tile, times each row's coefficient.
    pub fn add_dense(&self, tile: &Tile, target: usize, feature: usize, to: &mut [f64]) {
        let coefficients = &self.dense[target][feature..];
        for ((to, x), &group) in to.iter_mut().zip(tile.numbers.column(feature)).zip(&tile.groups) {
            *to += x * coefficients[group as usize * self.width];
        }
    }
}
