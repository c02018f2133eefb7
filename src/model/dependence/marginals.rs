//! Rows that are made up from what a model keeps of each column: the rows of each level, the share of the rows beyond each knot of a
//! curve, or else a mean, a spread and a range. The columns are drawn independently.

use std::borrow::Cow;

use indexmap::IndexMap;
use statrs::distribution::{Beta, ContinuousCDF};

use super::table::Table;
use super::variables::{Kind, Variable};
use crate::model::{ColumnProfile, Model};
use crate::terms::{ColumnId, Expression, Factor, Layout, Slot, cell_parts};

/// A number is drawn within this many standard deviations of its mean, or within that many if its range is not known.
const REACH: f64 = 6.0;
const REACH_WITHOUT_RANGE: f64 = 2.5;
/// A number with this share of the most variance that its mean and its range allow has just two values.
const TWO_VALUED: f64 = 0.98;
const STEPS: usize = 256;

/// The training rows of each level of a variable, if the model has them.
pub(super) fn level_counts<'a>(model: &'a Model, layout: &'a Layout, variable: &Variable) -> Vec<(Cow<'a, str>, u64)> {
    let mut counts = IndexMap::<Cow<str>, u64>::new();
    if let Some(place) = model.group_columns().position(|name| variable.is_of_groups && name == variable.column) {
        for group in model.groups() {
            *counts.entry(group.values[place].as_str().into()).or_default() += group.rows;
        }
        return counts.into_iter().collect();
    }
    let Some(factor) = variable.as_levels() else { return Vec::new() };
    let mut terms = model.terms_with_rows(layout);
    terms.sort_by_key(|(id, ..)| model.terms[*id].factors.len());
    for (id, _, rows) in terms.into_iter().filter(|(.., rows)| !rows.is_empty()) {
        let term = &model.terms[id];
        let Some(place) = term.cell_factors().position(|of| *of == factor) else { continue };
        if term.is_plain() {
            return model.level_names(&factor).iter().map(Cow::from).zip(rows.iter().copied()).collect();
        }
        // A row is in one cell of each of the term's categories.
        let categories = layout.categories_of(id).count() as u64;
        for (cell, rows) in model.cells_of(layout, id).zip(rows) {
            *counts.entry(cell_parts(cell).nth(place).unwrap_or_default()).or_default() += rows;
        }
        return counts.into_iter().map(|(name, rows)| (name, rows.div_ceil(categories))).collect();
    }
    let is_listed =
        variable.id.is_some_and(|id| variable.kind == Kind::Levels && model.terms.level_factor(id) == factor);
    if is_listed { model.level_names(&factor).iter().map(|name| (name.into(), 1)).collect() } else { Vec::new() }
}

/// The value that each of some evenly spread shares of the rows lie below.
fn draw(rows: usize, quantile: impl FnMut(f64) -> f64) -> Vec<f64> {
    (0..rows).map(|row| (row as f64 + 0.5) / rows as f64).map(quantile).collect()
}

/// The same for a distribution whose function goes straight through these points, each a value and the share below it.
fn draw_between(rows: usize, points: &[(f64, f64)]) -> Vec<f64> {
    draw(rows, |share| {
        let after = points.partition_point(|&(_, below)| below < share).clamp(1, points.len() - 1);
        let [(low, below), (high, above)] = [points[after - 1], points[after]];
        if above > below { low + (high - low) * (share - below) / (above - below) } else { high }
    })
}

/// The mean of a curve's ramp is about the share of the rows that lie beyond its middle.
fn points_of_curve(model: &Model, layout: &Layout, column: ColumnId) -> Option<Vec<(f64, f64)>> {
    model.terms.each_term().find_map(|(id, term)| {
        let Factor::Curve(curve) = term.only_factor()? else { return None };
        let knots = Some(curve.knots()).filter(|_| curve.argument == Expression::Column(column))?;
        let middles = knots.windows(2).map(|ends| ends[0].0.midpoint(ends[1].0));
        let inner = middles.zip(model.fills[layout.numbers_of(id)].iter().map(|mean| 1.0 - mean));
        Some([(knots.first()?.0, 0.0)].into_iter().chain(inner).chain([(knots.last()?.0, 1.0)]).collect())
    })
}

/// The beta distribution on a column's range that has its mean and its variance.
fn points_of_profile(profile: &ColumnProfile, is_plain: bool) -> Option<Vec<(f64, f64)>> {
    let &ColumnProfile { centre, spread, .. } = profile;
    let [low, high] = match profile.range {
        Some([low, high]) => [low.max(centre - REACH * spread), high.min(centre + REACH * spread)],
        // A logarithm or a root would refuse a number below 0.
        None => {
            let least = if is_plain || centre <= 0.0 { f64::MIN } else { centre / REACH.powi(2) };
            [(centre - REACH_WITHOUT_RANGE * spread).max(least), centre + REACH_WITHOUT_RANGE * spread]
        }
    };
    let share_of_most = |[low, high]: [f64; 2]| spread * spread / ((centre - low) * (high - centre));
    if let Some([low, high]) = profile.range.filter(|&range| share_of_most(range) >= TWO_VALUED) {
        let at_low = (high - centre) / (high - low);
        return Some(vec![(low, 0.0), (low, at_low), (high, at_low), (high, 1.0)]);
    }
    let (mean, size) = ((centre - low) / (high - low), share_of_most([low, high]).min(TWO_VALUED).recip() - 1.0);
    let beta = Beta::new(mean * size, (1.0 - mean) * size).ok()?;
    let shares = (0..=STEPS).map(|step| step as f64 / STEPS as f64);
    Some(shares.map(|share| (low + share * (high - low), beta.cdf(share))).collect())
}

impl Table {
    /// So many rows, in which all but some `variables` is missing.
    pub fn of_marginals(model: &Model, variables: &[Variable], rows: usize) -> Self {
        let mut table = Self::blank(model.slots(), rows);
        let (layout, profiles) = (&model.layout(), Vec::from_iter(model.profiles()));
        let mut rng = fastrand::Rng::with_seed(0);
        for variable in variables {
            let counts = level_counts(model, layout, variable);
            let mut values = if counts.is_empty() {
                let Some(column) = variable.id.filter(|_| variable.kind != Kind::Levels) else { continue };
                let is_plain = variable.terms.iter().all(|&term| model.terms[term].is_plain());
                let of_profile = || points_of_profile(profiles[column.index()]?, is_plain);
                let Some(points) = points_of_curve(model, layout, column).or_else(of_profile) else { continue };
                let numbers = draw_between(rows, &points);
                if let Kind::Cycle(part) = variable.kind {
                    numbers.into_iter().map(|time| part.of(time)).collect()
                } else {
                    numbers
                }
            } else {
                table.draw_levels(variable, &counts)
            };
            rng.shuffle(&mut values);
            for &slot in &variable.slots[1..] {
                let Slot::Part(part, _) = table.slots.all[slot] else { continue };
                table.columns[slot] = values.iter().map(|&time| part.of(time)).collect();
            }
            table.columns[variable.slots[0]] = values;
        }
        table
    }

    fn draw_levels(&mut self, variable: &Variable, counts: &[(Cow<str>, u64)]) -> Vec<f64> {
        let total = counts.iter().map(|&(_, rows)| rows as f64).sum::<f64>();
        let factor = variable.as_levels();
        let (mut level, mut before) = (0, 0.0);
        draw(self.rows, |share| {
            while level + 1 < counts.len() && before + counts[level].1 as f64 <= share * total {
                before += counts[level].1 as f64;
                level += 1;
            }
            match factor.as_ref().and_then(Factor::expression) {
                Some(number) => number.value_of(&counts[level].0).unwrap_or(f64::NAN),
                None => self.code(variable.slots[0], &counts[level].0),
            }
        })
    }
}
