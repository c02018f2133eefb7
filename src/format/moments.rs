//! Moments as `.moments` files and state entries store them from version 2 on.
//!
//! The indicators are listed once, in the tally, and the sums refer to them by their place in that list.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::terms::{inconsistent, require};
use crate::kernel::{Real, Trapezoid};
use crate::moments::{DenseSums, Indicator, IndicatorSet, Key, Moments, Sums};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::settings::PassSettings;
use crate::tally::{Category, Gap, Glance, ProductGap, Skipped, Stretches, Tally};
use crate::terms::Layout;

/// No count of rows is this large, so sums of counts cannot overflow.
pub const MOST_ROWS: u64 = 1 << 56;
/// The most memory that a stored pair takes while it is put in its table.
const BYTES_PER_PAIR: usize = 64;
/// A time over the shortest half-life is far below this.
const LARGEST_EXPONENT: u64 = 1 << 60;

#[derive(Clone, Serialize, Deserialize)]
pub enum IndicatorOf {
    /// A level of the categorical term with this number.
    Category(usize),
    /// The missing values of the dense feature with this number.
    Missing(usize),
    /// The rows in which the first of these dense features, a product, lacks just the others. Version 3 added it.
    Product(usize, Vec<usize>),
}

#[derive(Serialize, Deserialize)]
pub struct StoredIndicator<'a> {
    of: IndicatorOf,
    name: Cow<'a, str>,
    rows: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredTally<'a> {
    pub rows: u64,
    pub skipped: Skipped,
    pub indicators: Vec<StoredIndicator<'a>>,
    pub newest: Option<f64>,
    pub times: Option<(f64, f64)>,
    pub glances: Vec<Glance>,
    pub lines_left_out: u64,
    pub has_respelled_hashes: bool,
    pub stretches: Stretches,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct StoredSums<'a, R: Real> {
    pub rows: u64,
    weight: R,
    exponent: i64,
    square_weight: f64,
    log_weight: f64,
    origins: Cow<'a, [f64]>,
    means: Cow<'a, [R]>,
    varies: Cow<'a, [bool]>,
    /// Its size and its entries, row by row. Version 1 has the whole lower triangle.
    gram: (usize, Cow<'a, [R]>),
    /// For each indicator, the sum of each dense column over its rows. If any category has values, the weighted sum
    /// of the squares of each indicator's follows all of those.
    indicator_sums: Vec<R>,
    /// It has the first this many of the tally's indicators.
    indicators: usize,
    /// The lower triangle of their joint weights, row by row: each entry that is not 0, with the number of zeros before it.
    joint_weights: Vec<(usize, R)>,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct StoredMoments<'a, R: Real> {
    pub tally: StoredTally<'a>,
    /// Each with its key. That is its fold or, under a backtest, its period plus 2³² times its fold.
    pub parts: Vec<(u64, StoredSums<'a, R>)>,
}

fn stored_key(Key { period, fold }: Key) -> u64 {
    if period == 0 { fold.into() } else { u64::from(period) + (u64::from(fold) << 32) }
}

fn restored_key(stored: u64, pass: &PassSettings) -> Result<Key> {
    let (period, fold) = if pass.period().is_some() { (stored as u32, stored >> 32) } else { (0, stored) };
    let folds = pass.folds.as_ref().map_or(1, |folds| folds.count.into());
    require(fold < folds && (period > 0) == pass.period().is_some())?;
    Ok(Key { period, fold: fold as u32 })
}

impl<'a> StoredTally<'a> {
    /// The missing values' indicators come first, and then the levels.
    fn of(tally: &'a Tally) -> Self {
        let mut indicators = Vec::new();
        for (gap, &rows) in &tally.missing {
            let of = match gap {
                Gap::Feature(feature) => IndicatorOf::Missing(*feature),
                Gap::Product(gap) => IndicatorOf::Product(gap.product.column, gap.missing.clone()),
            };
            indicators.push(StoredIndicator { of, name: "".into(), rows });
        }
        for &level in tally.levels.in_order() {
            let of = IndicatorOf::Category(level.category.0);
            let name = tally.levels.name(level).into();
            indicators.push(StoredIndicator { of, name, rows: tally.levels.rows(level) });
        }
        Self {
            rows: tally.rows,
            skipped: tally.skipped,
            indicators,
            newest: tally.newest,
            times: tally.times,
            glances: tally.glances.clone(),
            lines_left_out: tally.lines_left_out,
            has_respelled_hashes: tally.has_respelled_hashes,
            stretches: tally.stretches.clone(),
        }
    }

    /// The tally, and each of the listed indicators.
    fn restored(self, layout: &Layout) -> Result<(Tally, Vec<Indicator>)> {
        let Skipped { missing_target, missing_feature, zero_weight } = self.skipped;
        let counts = [self.rows, self.lines_left_out, missing_target, missing_feature, zero_weight];
        require(counts.iter().all(|&rows| rows < MOST_ROWS))?;
        require(self.glances.iter().all(|glance| (glance.column as usize) < layout.terms.columns.len()))?;
        let mut tally = Tally {
            rows: self.rows,
            skipped: self.skipped,
            newest: self.newest,
            times: self.times,
            glances: self.glances,
            lines_left_out: self.lines_left_out,
            has_respelled_hashes: self.has_respelled_hashes,
            stretches: self.stretches,
            ..Tally::default()
        };
        let mut listed = Vec::new();
        let products = layout.products();
        for StoredIndicator { of, name, rows } in self.indicators {
            require(rows <= self.rows)?;
            match of {
                IndicatorOf::Category(category) => {
                    require(category < layout.shape.categories)?;
                    if layout.label != Some(Category(category)) {
                        let term = &layout.terms[layout.term_of(Category(category))];
                        require(!term.has_cells() || term.can_have_summed_cell(&name))?;
                    }
                    let level = tally.levels.intern(Category(category), &name);
                    tally.levels.add_rows(level, rows);
                    listed.push(level.into());
                }
                IndicatorOf::Missing(feature) => {
                    require(feature < layout.shape.dense)?;
                    listed.push(Indicator::missing(tally.add_missing(feature, rows)));
                }
                IndicatorOf::Product(column, missing) => {
                    let place = products.binary_search_by_key(&column, |product| product.column);
                    let product = products[place.map_err(|_| inconsistent())?].clone();
                    require(missing.iter().all(|factor| product.factors.contains(factor)))?;
                    let gap = Gap::Product(ProductGap { product, missing }.into());
                    listed.push(Indicator::missing(tally.add_gap(gap, rows)));
                }
            }
            // None is listed twice.
            require(tally.indicators() == listed.len())?;
        }
        Ok((tally, listed))
    }
}

impl<'a, R: Real> StoredSums<'a, R> {
    fn of(sums: &'a Sums<R>, tally: &Tally) -> Self {
        let place = |indicator: Indicator| {
            indicator.level().map_or(indicator.code as usize, |level| tally.missing.len() + tally.levels.place(level))
        };
        let position = |a: usize, b: usize| a.max(b) * (a.max(b) + 1) / 2 + a.min(b);
        let numbers = sums.numbers();
        let mut indicator_sums = vec![R::default(); tally.indicators() * numbers];
        let mut squares = vec![R::default(); if sums.indicators.has_values { tally.indicators() } else { 0 }];
        let mut joint_weights = Vec::new();
        for indicator in sums.indicators.all() {
            let row = place(indicator);
            indicator_sums[row * numbers..][..numbers].copy_from_slice(sums.indicators.sums(indicator));
            joint_weights.push((position(row, row), sums.indicators.weight(indicator)));
            if let Some(square) = squares.get_mut(row) {
                *square = sums.indicators.joint_weight(indicator, indicator);
            }
        }
        indicator_sums.extend(squares);
        joint_weights.extend(sums.indicators.pairs().map(|(a, b, weight)| (position(place(a), place(b)), weight)));
        joint_weights.retain(|(_, weight)| weight.to_f64() != 0.0);
        joint_weights.sort_unstable_by_key(|&(position, _)| position);
        let mut next = 0;
        for (position, _) in &mut joint_weights {
            let zeros = *position - next;
            next = *position + 1;
            *position = zeros;
        }
        Self {
            rows: sums.rows,
            weight: sums.weight,
            exponent: sums.exponent,
            square_weight: sums.square_weight,
            log_weight: sums.log_weight,
            origins: Cow::Borrowed(&sums.dense.origins),
            means: Cow::Borrowed(&sums.dense.means),
            varies: Cow::Borrowed(&sums.dense.varies),
            gram: (sums.numbers(), Cow::Borrowed(sums.dense.gram.values())),
            indicator_sums,
            indicators: tally.indicators(),
            joint_weights,
        }
    }

    fn restored(self, layout: &Layout, tally: &Tally, listed: &[Indicator]) -> Result<Sums<R>> {
        let numbers = layout.shape.numbers();
        require([self.origins.len(), self.means.len(), self.varies.len(), self.gram.0] == [numbers; 4])?;
        let listed = listed.get(..self.indicators).ok_or_else(inconsistent)?;
        require(self.indicator_sums.len() == (numbers + usize::from(layout.shape.has_values)) * listed.len())?;
        require(self.exponent.unsigned_abs() < LARGEST_EXPONENT && self.rows > 0 && self.weight.to_f64() > 0.0)?;
        let dense = DenseSums {
            origins: self.origins.into_owned(),
            means: self.means.into_owned(),
            varies: self.varies.into_owned(),
            gram: Trapezoid::from_values(numbers, layout.shape.head(), self.gram.1.into_owned())
                .ok_or_else(inconsistent)?,
        };
        let mut sums = Sums::with_dense(dense, layout.shape);
        sums.rows = self.rows;
        sums.weight = self.weight;
        sums.exponent = self.exponent;
        sums.square_weight = self.square_weight;
        sums.log_weight = self.log_weight;
        sums.grow(tally);
        for (&indicator, stored) in listed.iter().zip(self.indicator_sums.chunks(numbers)) {
            sums.indicators.sums_from_mut(indicator)[..numbers].copy_from_slice(stored);
        }
        for (&indicator, &square) in listed.iter().zip(&self.indicator_sums[numbers * listed.len()..]) {
            sums.indicators.add_square(indicator, square);
        }
        let mut row = 0;
        let mut column = 0usize;
        for (zeros, weight) in self.joint_weights {
            column = column.saturating_add(zeros);
            while column > row && row < listed.len() {
                row += 1;
                column -= row;
            }
            require(row < listed.len())?;
            // Two levels of one term never share a row.
            require(
                row == column || listed[row].set != listed[column].set || listed[row].set == IndicatorSet::MISSING,
            )?;
            sums.indicators.add_joint_weight(listed[row], listed[column], weight);
            column += 1;
        }
        sums.indicators.settle();
        Ok(sums)
    }
}

impl<'a, R: Real> StoredMoments<'a, R> {
    pub fn of(moments: &'a Moments<R>) -> Self {
        let parts = moments.parts.iter().map(|(&key, sums)| (stored_key(key), StoredSums::of(sums, &moments.tally)));
        Self { tally: StoredTally::of(&moments.tally), parts: parts.collect() }
    }

    /// The moments, if they are such as a pass makes.
    pub fn restored(self, layout: &Layout, pass: &PassSettings, budget: Budget) -> Result<Moments<R>> {
        let (tally, listed) = self.tally.restored(layout)?;
        let keys = self.parts.iter().map(|&(key, _)| restored_key(key, pass)).collect::<Result<Vec<_>>>()?;
        require(keys.is_sorted_by(|a, b| a < b))?;
        require(self.parts.iter().map(|(_, part)| u128::from(part.rows)).sum::<u128>() == u128::from(tally.rows))?;
        // The joint weights are stored without their zeros, so they can be far larger than the file.
        let bytes_of = |part: &StoredSums<R>| {
            let pairs = part.joint_weights.len().saturating_mul(BYTES_PER_PAIR);
            let with_missing = tally.missing.len().saturating_mul(listed.len() * size_of::<R>());
            Moments::<R>::part_bytes(layout.shape, listed.len(), 0).saturating_add(pairs).saturating_add(with_missing)
        };
        let bytes = self.parts.iter().map(|(_, part)| bytes_of(part)).fold(0, usize::saturating_add);
        budget.reserve(bytes, "reading these moments")?;
        let parts =
            keys.into_iter().zip(self.parts).map(|(key, (_, part))| Ok((key, part.restored(layout, &tally, &listed)?)));
        Ok(Moments { parts: parts.collect::<Result<_>>()?, tally, ..Moments::default() })
    }
}
