//! Turns the tiles of a pass into those of the working model of Newton's method: each row's weight is multiplied by its working
//! weight, and its target becomes its working response, less its offsets. All that follows is a ridge fit.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::staleness::Freshness;
use crate::kernel::Real;
use crate::model::linear::{Linear, UnitCodes};
use crate::settings::{Link, Loss};
use crate::solve::newton::{Stage, expand_classes};
use crate::tally::{Losses, Tally};
use crate::tile::{Shape, Tile, power_of_two};

/// What a tile is to have in the place of its weights and its targets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reweighting {
    /// Those that it has, but that a row of a dropped level has no weight.
    Dropping,
    /// Those of the working model.
    Working,
    /// Its own weights, and a target whose residual is the row's score, as a sandwich needs.
    Scores,
}

/// Whose working model a tile is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Whose {
    Pooled,
    /// That of each row's group.
    Groups,
}

#[derive(Serialize, Deserialize)]
pub struct Working {
    pub loss: Loss,
    pub reweighting: Reweighting,
    pub shape: Shape,
    /// The dense features that are offsets. They have the coefficient 0 in the predictors.
    pub offsets: Vec<usize>,
    /// The pooled fit alone, and under `--by` all the fits. A dropped level has the effect NaN.
    pub pooled: Linear<'static>,
    pub groups: Option<Linear<'static>>,
    /// For each fit: its stage, and under decay the time of its newest row.
    pub stages: Vec<(Stage, f64)>,
    /// If the state keeps each file's working moments, what says whether they still serve.
    #[serde(skip)]
    pub freshness: Option<Freshness>,
}

/// What a unit keeps from tile to tile.
#[derive(Default)]
pub struct UnitWorking {
    codes: [UnitCodes; 2],
    pub losses: Losses,
}

/// What the fits give for the rows of a tile.
struct Predicted {
    /// Without the offsets.
    linear: Mat<f64>,
    offsets: Vec<f64>,
    /// The number of each row's fit, or none if all have the pooled one.
    fits: Vec<u32>,
}

impl Predicted {
    /// The number of a row's fit, unless the row is left out. It is counted as such if its level has been dropped.
    #[inline]
    fn fit_of(&self, row: usize, whose: Whose, losses: &mut Losses) -> Option<usize> {
        let fit = self.fits.get(row).copied().unwrap_or(0) as usize;
        // A group that has no fit of its own is never solved.
        if whose == Whose::Groups && fit == 0 {
            return None;
        }
        let is_dropped = self.linear[(row, 0)].is_nan();
        losses.rows_dropped[fit] += u64::from(is_dropped);
        (!is_dropped).then_some(fit)
    }
}

impl Working {
    /// The memory that a unit takes beside a tile of `tile_bytes`, of which it may make two copies.
    pub fn scratch(&self, tile_bytes: usize) -> usize {
        let mut losses = Losses::default();
        losses.grow(1);
        2 * tile_bytes + losses.bytes() + self.stages.len() * size_of_val(&losses.sums[0])
    }

    /// Fills the gaps of a tile as its fits do, and predicts it.
    fn predict(&self, tile: &mut Tile, tally: &Tally, whose: Whose, unit: &mut UnitWorking) -> Predicted {
        let of_groups = if whose == Whose::Groups { self.groups.as_ref() } else { None };
        let (linear, codes) = (of_groups.unwrap_or(&self.pooled), &mut unit.codes[whose as usize]);
        let groups = if of_groups.is_some() { tile.groups.clone() } else { std::mem::take(&mut tile.groups) };
        linear.prepare(tile, tally, codes);
        tile.missing.clear();
        let mut offsets = vec![0.0; tile.rows];
        for &offset in &self.offsets {
            f64::axpy(&mut offsets, 1.0, &tile.numbers.column(offset)[..tile.rows]);
        }
        Predicted { linear: linear.predict(tile, codes), offsets, fits: std::mem::replace(&mut tile.groups, groups) }
    }

    /// Reweights a tile, and fills its gaps.
    pub fn apply_filled(&self, tile: &mut Tile, tally: &Tally, whose: Whose, unit: &mut UnitWorking) {
        let predicted = self.predict(tile, tally, whose, unit);
        self.reweight(tile, &predicted, whose, &mut unit.losses);
    }

    /// The same, but its gaps stay. Moments take any fill afterwards, so those that the state keeps stay good when the means move.
    pub fn apply(&self, tile: &mut Tile, tally: &Tally, whose: Whose, unit: &mut UnitWorking) {
        if tile.missing.is_empty() && tile.partial_products.is_empty() && tile.partial_cells.is_empty() {
            return self.apply_filled(tile, tally, whose, unit);
        }
        let predicted = self.predict(&mut tile.clone(), tally, whose, unit);
        self.reweight(tile, &predicted, whose, &mut unit.losses);
    }

    /// Each row's weight in the objective of its fit.
    fn own_weights(&self, tile: &Tile, fits: &[u32]) -> Vec<f64> {
        let Some(half_life) = tile.decay.half_life else { return (0..tile.rows).map(|row| tile.weight(row)).collect() };
        let decayed = |(row, time): (usize, &f64)| {
            let (_, newest) = self.stages[fits.get(row).copied().unwrap_or(0) as usize];
            tile.decay.weights.get(row).unwrap_or(&1.0) * power_of_two((time - newest) / half_life)
        };
        tile.decay.times.iter().enumerate().map(decayed).collect()
    }

    fn reweight(&self, tile: &mut Tile, predicted: &Predicted, whose: Whose, losses: &mut Losses) {
        losses.grow(self.stages.len());
        // It comes in with each row's own weight, and leaves with what that is multiplied by.
        let mut weights = self.own_weights(tile, &predicted.fits);
        match self.shape.targets {
            _ if self.reweighting == Reweighting::Dropping => {
                for (row, weight) in weights.iter_mut().enumerate() {
                    *weight = f64::from(predicted.fit_of(row, whose, losses).is_some());
                }
            }
            3.. => self.expand_classes(tile, predicted, whose, &mut weights, losses),
            _ => self.expand(tile, predicted, whose, &mut weights, losses),
        }
        if self.reweighting == Reweighting::Scores {
            return;
        }
        let before_decay = tile.decay.half_life.map(|_| &mut tile.decay.weights);
        for list in before_decay.into_iter().chain([&mut tile.weights]) {
            list.resize(weights.len(), 1.0);
            list.iter_mut().zip(&weights).for_each(|(weight, factor)| *weight *= factor);
        }
    }

    /// The working response of a row with this score and working weight, which was expanded about `origin` less its offsets.
    #[inline(always)]
    fn response(&self, origin: f64, score: f64, working: f64) -> f64 {
        origin + if self.reweighting == Reweighting::Scores { score } else { score / working }
    }

    /// Turns the targets `values` into working responses, and the rows' own `weights` into working ones, a row at a time.
    fn expand_rows(
        &self,
        values: &mut [f64],
        predicted: &Predicted,
        whose: Whose,
        weights: &mut [f64],
        losses: &mut Losses,
    ) {
        let (loss, linear) = (self.loss, predicted.linear.col_as_slice(self.shape.targets - 1));
        for (row, weight) in weights.iter_mut().enumerate() {
            let Some(fit) = predicted.fit_of(row, whose, losses) else {
                (*weight, values[row]) = (0.0, 0.0);
                continue;
            };
            let (stage, target, offset) = (&self.stages[fit].0, values[row], predicted.offsets[row]);
            let origin = stage.origin(loss, target, linear[row], offset);
            let (score, working) = stage.expand(loss, [target, origin, offset, *weight], &mut losses.sums[fit]);
            if loss.link() == Link::Logit && whose == Whose::Pooled {
                losses.odds.add(origin, target - score, target, *weight);
            }
            (*weight, values[row]) = (working, self.response(origin - offset, score, working));
        }
    }

    /// The same for the pooled fit, by columns. It does nothing, and returns nothing, if the stage has no such path.
    fn expand_columns(
        &self,
        values: &mut [f64],
        predicted: &Predicted,
        weights: &mut [f64],
        losses: &mut Losses,
    ) -> Option<()> {
        let (linear, offsets) = (predicted.linear.col_as_slice(self.shape.targets - 1), &predicted.offsets);
        let dropped = Vec::from_iter((0..linear.len()).filter(|&row| linear[row].is_nan()));
        let mut origins = Vec::from_iter(linear.iter().zip(offsets).map(|(linear, offset)| linear + offset));
        for &row in &dropped {
            (origins[row], weights[row]) = (0.0, 0.0);
        }
        let columns = [&*values, &origins, offsets, weights];
        let expanded = self.stages[0].0.expand_columns(self.loss, columns, &mut losses.sums[0])?;
        if self.loss.link() == Link::Logit {
            for (row, &target) in values.iter().enumerate() {
                losses.odds.add(origins[row], target - expanded.scores[row], target, weights[row]);
            }
        }
        for (row, value) in values.iter_mut().enumerate() {
            *value = self.response(origins[row] - offsets[row], expanded.scores[row], expanded.weights[row]);
        }
        weights.copy_from_slice(&expanded.weights);
        for &row in &dropped {
            (values[row], weights[row]) = (0.0, 0.0);
        }
        losses.rows_dropped[0] += dropped.len() as u64;
        Some(())
    }

    /// Writes the targets of a tile that has one number, or two classes, of which the first mirrors the second.
    fn expand(&self, tile: &mut Tile, predicted: &Predicted, whose: Whose, weights: &mut [f64], losses: &mut Losses) {
        let is_mirrored = self.shape.targets == 2;
        let column = self.shape.numbers() - 1;
        let values = &mut tile.numbers.column_mut(column)[..weights.len()];
        if is_mirrored {
            values.iter_mut().for_each(|value| *value = f64::from(*value > 0.0));
        }
        if whose == Whose::Groups || self.expand_columns(values, predicted, weights, losses).is_none() {
            self.expand_rows(values, predicted, whose, weights, losses);
        }
        if is_mirrored {
            let mirrored = Vec::from_iter(values.iter().map(|value| -value));
            tile.numbers.column_mut(column - 1)[..weights.len()].copy_from_slice(&mirrored);
        }
        for column in self.shape.dense..self.shape.numbers() {
            tile.numbers.words_mut(column).1.fill(0.0);
        }
    }

    /// The same for three or more classes.
    fn expand_classes(
        &self,
        tile: &mut Tile,
        predicted: &Predicted,
        whose: Whose,
        weights: &mut [f64],
        losses: &mut Losses,
    ) {
        let columns = self.shape.dense..self.shape.numbers();
        let mut scores = vec![0.0; columns.len()];
        for (row, weight) in weights.iter_mut().enumerate() {
            let Some(fit) = predicted.fit_of(row, whose, losses) else {
                *weight = 0.0;
                continue;
            };
            let linear = predicted.linear.row(row);
            let class = columns.clone().position(|column| tile.numbers.column(column)[row] > 0.0).unwrap_or(0);
            scores.iter_mut().zip(linear.iter()).for_each(|(score, &linear)| *score = linear);
            let is_chosen = self.stages[fit].0.common_weight.is_some();
            *weight = expand_classes(&mut scores, class, *weight, is_chosen, &mut losses.sums[fit]);
            for ((column, score), linear) in columns.clone().zip(&scores).zip(linear.iter()) {
                tile.numbers.set(row, column, linear + score / *weight);
            }
        }
    }
}
