//! What scoring counts beside the errors of each target: the labels that are right, how the classes are
//! ranked, and the errors of each group.

use std::collections::HashMap;

use faer::Mat;
use foldhash::fast::RandomState;

use super::Model;
use super::classes::best_classes;
use super::group_errors::GroupErrors;
use super::ranking::Ranking;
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
    /// One for each class, if they are wanted.
    pub rankings: Vec<Ranking>,
    /// The class of each of one unit's codes.
    classes: Vec<u32>,
}

impl Hits {
    /// Those of no rows, with a ranking for each class of `model`.
    pub fn with_rankings(model: &Model) -> Self {
        let capacity = Ranking::capacity_for(model.targets.len());
        let rankings = model.targets.iter().map(|class| Ranking::new(class.insight.mean, capacity));
        Self { rankings: rankings.collect(), ..Self::default() }
    }

    /// The most memory that those rankings take.
    pub fn ranking_bytes(model: &Model) -> usize {
        model.targets.len() * Ranking::bytes(Ranking::capacity_for(model.targets.len()))
    }

    pub fn merge(&mut self, other: Self) {
        self.weight += other.weight;
        self.right += other.right;
        self.commonest += other.commonest;
        for (ours, theirs) in self.rankings.iter_mut().zip(other.rankings) {
            ours.merge(theirs);
        }
        for (pair, rows) in other.pairs {
            *self.pairs.entry(pair).or_default() += rows;
        }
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
        let new = tally
            .levels
            .of(self.label)
            .skip(hits.classes.len())
            .map(|level| self.numbers.get(tally.levels.name(level)));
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
        for (class, ranking) in hits.rankings.iter_mut().enumerate() {
            for (row, (&score, &code)) in scores.col_as_slice(class).iter().zip(&tile.codes[self.label.0]).enumerate() {
                ranking.add(score, tile.weight(row), hits.classes[code as usize] as usize == class);
            }
        }
        misses
    }
}

/// The squared errors of some rows, or their wrong labels.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Loss {
    pub rows: u64,
    weight: f64,
    /// The sum of the weighted losses, and that of their squares.
    pub(super) sum: f64,
    squares: f64,
}

impl Loss {
    pub(super) fn add(&mut self, weight: f64, loss: f64) {
        self.merge(Self { rows: 1, weight, sum: weight * loss, squares: (weight * loss).powi(2) });
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.weight += other.weight;
        self.sum += other.sum;
        self.squares += other.squares;
    }

    /// The RMSE, or for a model of classes the share of the labels that are wrong.
    pub fn error(&self, model: &Model) -> f64 {
        model.response.error(self.sum / self.weight)
    }

    /// The number of equal losses that are as uneven as these. It is 1 if one row has the whole loss.
    pub fn rows_behind(&self) -> f64 {
        self.sum * self.sum / self.squares
    }
}

/// For each target, or for the label, the loss of each fit.
#[derive(Debug, Clone, Default)]
pub(crate) struct GroupLosses(Vec<Vec<Loss>>);

impl GroupLosses {
    /// Those of the groups. Groups at the end that had no rows are left out.
    pub fn of_target(&self, target: usize) -> &[Loss] {
        self.0.get(target).and_then(|losses| losses.get(1..)).unwrap_or_default()
    }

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
            losses[group as usize].add(tile.weight(row), loss(row));
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (target, theirs) in other.0.into_iter().enumerate() {
            for (ours, theirs) in self.of(target, theirs.len()).iter_mut().zip(theirs) {
                ours.merge(theirs);
            }
        }
    }

    pub fn spreads(&self, model: &Model) -> Vec<GroupErrors> {
        let error = |loss: &Loss| loss.error(model);
        let spread = |(losses, name): (&Vec<Loss>, String)| {
            let scored = || model.groups().iter().zip(losses.iter().skip(1)).filter(|(_, loss)| loss.rows > 0);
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
