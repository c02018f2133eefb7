//! What scoring counts beside the errors of each target: the labels that are right, and the errors of each group.

use std::collections::HashMap;

use faer::Mat;
use foldhash::fast::RandomState;

use super::Model;
use super::classes::best_classes;
use super::group_errors::GroupErrors;
use crate::tally::{Category, Tally};
use crate::tile::Tile;

/// The labels of some rows.
#[derive(Default)]
pub(super) struct Hits {
    /// The weight of all the rows, of those whose label is right, and of those in the commonest class of training.
    pub weight: f64,
    pub right: f64,
    pub commonest: f64,
    /// The rows of each actual and predicted class.
    pub pairs: HashMap<(u32, u32), u64, RandomState>,
    /// The class of each of one unit's codes.
    classes: Vec<u32>,
}

impl Hits {
    pub fn merge(&mut self, other: Self) {
        self.weight += other.weight;
        self.right += other.right;
        self.commonest += other.commonest;
        other.pairs.into_iter().for_each(|(pair, rows)| *self.pairs.entry(pair).or_default() += rows);
    }
}

/// Holds predicted labels against the actual ones.
pub(super) struct Marker<'a> {
    numbers: HashMap<&'a str, u32, RandomState>,
    commonest: u32,
    label: Category,
}

impl<'a> Marker<'a> {
    /// `label` is the category in which tiles have the actual labels.
    pub fn new(model: &'a Model, label: Category) -> Self {
        let numbers = model.targets.iter().map(|target| target.name.as_str()).zip(0..).collect();
        Self { numbers, commonest: model.commonest_class() as u32, label }
    }

    /// Counts the rows of a tile in `hits`, and returns 1 for each whose label is wrong, and else 0.
    pub fn mark(&self, tile: &Tile, tally: &Tally, scores: &Mat<f64>, hits: &mut Hits) -> Vec<f64> {
        let new =
            tally.levels.of(self.label).skip(hits.classes.len()).map(|own| self.numbers.get(tally.levels.name(own)));
        hits.classes.extend(new.map(|class| class.copied().unwrap_or(self.numbers.len() as u32)));
        let mut misses = Vec::with_capacity(tile.rows);
        for (row, (&code, predicted)) in tile.codes[self.label.0].iter().zip(best_classes(scores)).enumerate() {
            let (actual, weight) = (hits.classes[code as usize], tile.weight(row));
            *hits.pairs.entry((actual, predicted)).or_default() += 1;
            hits.weight += weight;
            hits.right += weight * f64::from(actual == predicted);
            hits.commonest += weight * f64::from(actual == self.commonest);
            misses.push(f64::from(actual != predicted));
        }
        misses
    }
}

#[derive(Clone, Copy, Default)]
struct Loss {
    rows: u64,
    weight: f64,
    sum: f64,
}

impl Loss {
    fn merge(&mut self, other: Self) {
        *self = Self { rows: self.rows + other.rows, weight: self.weight + other.weight, sum: self.sum + other.sum };
    }
}

/// For each target and each group, the sum of the squared errors, or of the wrong labels.
#[derive(Default)]
pub(super) struct GroupLosses(Vec<Vec<Loss>>);

impl GroupLosses {
    fn of(&mut self, target: usize, groups: usize) -> &mut [Loss] {
        self.0.resize_with(self.0.len().max(target + 1), Vec::new);
        let losses = &mut self.0[target];
        losses.resize(losses.len().max(groups), Loss::default());
        losses
    }

    /// Adds the `loss` of each row of a prepared tile, if it has groups.
    pub fn add(&mut self, target: usize, tile: &Tile, loss: impl Fn(usize) -> f64) {
        let Some(&last) = tile.groups.iter().max() else { return };
        let losses = self.of(target, last as usize + 1);
        for (row, &group) in tile.groups.iter().enumerate() {
            losses[group as usize].merge(Loss { rows: 1, weight: tile.weight(row), sum: tile.weight(row) * loss(row) });
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (target, theirs) in other.0.into_iter().enumerate() {
            self.of(target, theirs.len()).iter_mut().zip(theirs).for_each(|(own, theirs)| own.merge(theirs));
        }
    }

    pub fn spreads(&self, model: &Model) -> Vec<GroupErrors> {
        let error =
            |loss: &Loss| if model.label.is_some() { loss.sum / loss.weight } else { (loss.sum / loss.weight).sqrt() };
        let spread = |(losses, name): (&Vec<Loss>, String)| {
            let scored = || model.groups().iter().zip(losses).filter(|(_, loss)| loss.rows > 0);
            let mut all = Loss::default();
            scored().for_each(|(_, &loss)| all.merge(loss));
            GroupErrors::new(
                &name,
                error(&all),
                scored().map(|(group, loss)| (group, loss.rows, error(loss))).collect(),
            )
        };
        self.0.iter().zip(model.target_columns()).filter_map(spread).collect()
    }
}
