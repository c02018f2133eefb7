//! The standard deviation of a new observation at each row, from the posterior of the row's own fit.

use std::collections::BTreeMap;

use super::linear::UnitCodes;
use super::predictor::Predictor;
use super::{Group, Intervals, Target};
use crate::runtime::budget::{Budget, ROOM_TO_READ};
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::solve::variance::Variances;
use crate::tally::Category;
use crate::terms::Layout;
use crate::tile::{Entries, Tile};

pub(super) struct Deviations {
    /// For each fit, and in that for each target.
    variances: Vec<Vec<Variances>>,
    pub bytes: usize,
}

/// The rows of a tile that have one fit, with the parts of the tile that are not kept row by row.
#[derive(Default)]
struct Share {
    rows: Vec<u32>,
    sparse: Entries,
    unseen_squares: Vec<(usize, f64)>,
}

/// The share of each fit that a prepared tile has rows of.
fn shares(tile: &Tile) -> BTreeMap<u32, Share> {
    let mut shares = BTreeMap::<u32, Share>::new();
    let mut places = Vec::with_capacity(tile.rows);
    for (&fit, row) in tile.groups.iter().zip(0..) {
        let share = shares.entry(fit).or_default();
        places.push(share.rows.len());
        share.rows.push(row);
    }
    for (row, feature, value) in tile.sparse.iter() {
        let sparse = &mut shares.entry(tile.groups[row]).or_default().sparse;
        sparse.rows.push(places[row] as u16);
        sparse.features.push(feature as u32);
        sparse.values.push(value);
    }
    for &(row, squares) in &tile.unseen_squares {
        shares.entry(tile.groups[row]).or_default().unseen_squares.push((places[row], squares));
    }
    shares
}

/// The place among a fit's features of each of a tile's `numbers`, and then those of its levels.
fn places_in(fit: &Group, numbers: &[u32]) -> Result<Vec<usize>> {
    let places: Option<Vec<usize>> = numbers.iter().map(|&feature| fit.place_of(feature as usize)).collect();
    let mut places = places.ok_or_else(|| Error::damaged("a group lacks one of the model's numbers"))?;
    let mut is_level = vec![true; fit.targets[0].coefficients.len()];
    for &place in &places {
        is_level[place] = false;
    }
    places.extend((0..is_level.len()).filter(|&place| is_level[place]));
    Ok(places)
}

fn intervals_of(target: &Target) -> Result<&Intervals> {
    let lacking = || Error::options("intervals need a model with a posterior; fit again with --posterior");
    target.intervals.as_ref().ok_or_else(lacking)
}

/// A feature that a fit never saw has a coefficient of 0, which is as uncertain as the prior says. This adds that.
fn add_priors(
    tile: &Tile,
    layout: &Layout,
    target: &Target,
    is_unseen: impl Fn(usize, u32) -> bool,
    variances: &mut [f64],
) {
    let Some(intervals) = &target.intervals else { return };
    let penalty_of = |term| intervals.penalties.get(layout.component_of(term)).copied().unwrap_or(target.lambda);
    let prior = |squares: f64, penalty: f64| match intervals.unit_variance * squares {
        0.0 => 0.0,
        scaled => scaled / penalty,
    };
    if !tile.unseen_squares.is_empty() {
        // A tile does not say which vector an index is of, so the weakest of their penalties stands for all.
        let vectors = layout.terms.each_term().map(|(term, _)| term).filter(|&term| layout.is_vector(term));
        let penalty = vectors.map(penalty_of).fold(f64::INFINITY, f64::min);
        for &(row, squares) in &tile.unseen_squares {
            variances[row] += prior(squares, penalty);
        }
    }
    for (category, codes) in tile.codes.iter().enumerate() {
        let penalty = penalty_of(layout.term_of(Category(category)));
        for (row, &code) in codes.iter().enumerate() {
            if is_unseen(category, code) {
                variances[row] += prior(tile.value(category, row).powi(2), penalty);
            }
        }
    }
}

impl Deviations {
    pub fn new(predictor: &Predictor, workers: &Workers, budget: Budget) -> Result<Self> {
        let fits = predictor.model.fits();
        let mut bytes = 0;
        for target in fits.iter().flat_map(|fit| &fit.targets) {
            bytes += intervals_of(target)?.variances_bytes();
        }
        budget.check(bytes, 2 * bytes + ROOM_TO_READ, "the intervals of this model")?;
        let shape = predictor.encoding.shape();
        let of_fit = |fit: &Group| {
            let places = places_in(fit, &predictor.linear.features.places[..shape.first_indicator()])?;
            fit.targets.iter().map(|target| Ok(intervals_of(target)?.variances(shape, &places))).collect()
        };
        let variances = workers.install(|| fits.iter().map(of_fit).collect::<Result<_>>())?;
        Ok(Self { variances, bytes })
    }

    /// The memory that [`add`](Self::add) takes for a tile of so many rows.
    pub fn scratch(&self, rows: usize) -> usize {
        let most = self.variances.iter().flatten().map(|variances| variances.scratch(rows)).max().unwrap_or(0);
        // A share is a second tile.
        most * self.variances.len().min(2)
    }

    /// Appends the deviations of a prepared tile's rows to each target's column.
    pub fn add(&self, predictor: &Predictor, tile: &Tile, codes: &UnitCodes, columns: &mut [Vec<f64>]) {
        if self.variances.len() == 1 {
            for (target, column) in columns.iter_mut().enumerate() {
                column.extend(self.of_fit(predictor, 0, target, tile, codes));
            }
            return;
        }
        let start = columns[0].len();
        for column in columns.iter_mut() {
            column.resize(start + tile.rows, 0.0);
        }
        let mut gathered = Tile::new::<f64>(tile.rows, predictor.encoding.shape().dense);
        for (fit, share) in shares(tile) {
            tile.split(&mut [(&share.rows, &mut gathered)]);
            gathered.sparse = share.sparse;
            gathered.unseen_squares = share.unseen_squares;
            for (target, column) in columns.iter_mut().enumerate() {
                let deviations = self.of_fit(predictor, fit as usize, target, &gathered, codes);
                for (&row, deviation) in share.rows.iter().zip(deviations) {
                    column[start + row as usize] = deviation;
                }
            }
        }
    }

    /// The deviations of a tile whose rows all have the fit with this number, by the formula of [`Intervals`].
    fn of_fit(&self, predictor: &Predictor, number: usize, k: usize, tile: &Tile, codes: &UnitCodes) -> Vec<f64> {
        let fit = &predictor.model.fits()[number];
        let target = &fit.targets[k];
        let place_of = |category, code| fit.place_of(codes.feature(category, code)?);
        let mut variances = self.variances[number][k].of_rows(tile, place_of);
        let is_unseen = |category, code| place_of(category, code).is_none();
        add_priors(tile, &predictor.encoding.layout, target, is_unseen, &mut variances);
        let at_centre = target.intervals.as_ref().map_or(0.0, |intervals| intervals.centre_variance);
        let least = target.noise_variance.unwrap_or(0.0) + at_centre;
        variances.into_iter().map(|variance| (least + variance).sqrt()).collect()
    }
}
