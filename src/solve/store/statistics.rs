//! Means, spreads and scales of the stored features, and how much each column matters to a fit.

use rayon::prelude::*;

use super::products::{Aligned, per_row, scatter};
use super::{STRIPES, Store, View};
use crate::kernel::Double;
use crate::runtime::error::Result;
use crate::solve::{Design, Goal, Sample, Solution};

/// The mean of each dense column's values, and whether they differ.
pub(super) fn centres(store: &Store) -> Result<(Vec<Double>, Vec<bool>)> {
    // A first value, Σw(x − that), Σw, and whether any other differs.
    let mut sums = vec![(f64::NAN, 0.0, 0.0, false); store.space.numbers];
    store.read(&store.select(|_| true), |views| {
        scatter(views, &per_row(views, |view, row| view.weight(row)), &mut sums, true, |sum, x, weight| {
            if !x.is_nan() {
                let origin = if sum.0.is_nan() { x } else { sum.0 };
                *sum = (origin, sum.1 + weight * (x - origin), sum.2 + weight, sum.3 || x != origin);
            }
        });
    })?;
    let centre = |(origin, sum, weight, varies): (f64, f64, f64, bool)| {
        (if origin.is_nan() { Double::default() } else { Double::sum(origin, sum / weight) }, varies)
    };
    Ok(sums.into_iter().map(centre).collect())
}

/// The features of some chunks, by position.
pub struct Statistics {
    pub chunks: Vec<usize>,
    pub rows: usize,
    pub sample: Sample,
    /// What the objective takes from each stored value: its mean, or without an intercept what restores it.
    pub offsets: Vec<f64>,
    /// Σw(x − offset)². It is 0 for just those features that take no part.
    pub squares: Vec<f64>,
    /// s for each dense feature. Every other has 1.
    pub scales: Vec<f64>,
    pub target_offsets: Vec<f64>,
    pub target_squares: Vec<f64>,
    /// The mean of each stored feature, where that is not its offset.
    means: Option<Vec<f64>>,
}

impl Statistics {
    pub fn new(store: &Store, chunks: Vec<usize>, design: &Design, goal: &Goal) -> Result<Self> {
        let (space, rows) = (store.space, store.rows(&chunks));
        // Σwx, Σwx², the values stored (or minus infinity once two differ), and the last of them.
        let (mut sums, mut targets) =
            (Aligned::<[f64; 4]>::new(space.size())?, vec![[0.0; 4]; space.numbers - space.dense]);
        let add = |sum: &mut [f64; 4], x: f64, weight: &f64| {
            let count = if (sum[2] == 0.0) | (sum[3] == x) { sum[2] + 1.0 } else { f64::NEG_INFINITY };
            *sum = [sum[0] + weight * x, sum[1] + weight * x * x, count, x];
        };
        let mut weights = [0.0; 3];
        store.read(&chunks, |views| {
            let each = per_row(views, |view, row| {
                let weight = view.weight(row);
                weights = [
                    weights[0] + weight,
                    weights[1] + weight * weight,
                    weights[2] + if weight == 1.0 { 0.0 } else { weight.ln() },
                ];
                targets.iter_mut().zip(&view.numbers(row)[space.dense..]).for_each(|(sum, &y)| add(sum, y, &weight));
                weight
            });
            scatter(views, &each, &mut sums, false, add);
        })?;
        let weight = weights[0];
        let describe = |&[sum, square, count, _]: &[f64; 4], centre: f64| {
            let (mean, is_constant) = (sum / weight, count == rows as f64);
            let centred = if is_constant { 0.0 } else { (square - sum * mean).max(f64::EPSILON * square) };
            if goal.intercept { (mean, centred) } else { (-centre, centred + weight * (mean + centre).powi(2)) }
        };
        let centre = |j: usize| if j < space.dense { store.centres[j].high } else { 0.0 };
        let (offsets, mut squares): (Vec<f64>, Vec<f64>) =
            sums.iter().enumerate().map(|(j, sum)| describe(sum, centre(j))).collect();
        for feature in (0..space.features).filter(|&feature| design.groups[feature].is_none()) {
            squares[space.position(feature)] = 0.0;
        }
        let of_targets =
            targets.iter().zip(&store.centres[space.dense..]).map(|(sum, centre)| describe(sum, centre.high));
        let (target_offsets, target_squares): (Vec<f64>, Vec<f64>) = of_targets.collect();
        let spreads =
            Vec::from_iter(squares[..space.dense].iter().chain(&target_squares).map(|square| (square / weight).sqrt()));
        let is_checked = |&j: &usize| chunks.len() == store.chunks.len() && (store.varies[j] || spreads[j] > 0.0);
        (0..space.numbers).filter(is_checked).try_for_each(|j| design.check_spread(j, spreads[j]))?;
        if !squares.iter().all(|square| square.is_finite()) {
            return Err(crate::runtime::error::Error::input(
                "a vector's values have a spread past 1e140; rescale them",
            ));
        }
        let scales = (0..space.dense)
            .map(|j| if design.standardised[j] && spreads[j] > 0.0 { spreads[j] } else { 1.0 })
            .collect();
        let means = (!goal.intercept).then(|| sums.iter().map(|sum| sum[0] / weight).collect());
        let sample = Sample::new(rows as u64, weights, design, goal);
        Ok(Self { chunks, rows, sample, offsets, squares, scales, target_offsets, target_squares, means })
    }

    /// Keeps the penalty the same as that of `other`, so that a lambda means one thing in both.
    pub fn with_scales_of(self, other: &Self) -> Self {
        Self { scales: other.scales.clone(), ..self }
    }

    #[inline]
    pub fn scale(&self, position: usize) -> f64 {
        self.scales.get(position).copied().unwrap_or(1.0)
    }

    fn means(&self) -> &[f64] {
        self.means.as_ref().unwrap_or(&self.offsets)
    }

    /// A solution with no targets yet.
    pub fn solution(&self, store: &Store) -> Solution {
        let (space, means) = (store.space, self.means());
        let mean = |j: usize| means[j] + if j < space.dense { store.centres[j].high } else { 0.0 };
        let spread =
            |j: usize| (self.squares[j] / self.sample.weight - (means[j] - self.offsets[j]).powi(2)).max(0.0).sqrt();
        let (positions, live) = (
            || (0..space.features).map(|j| space.position(j)),
            self.squares.iter().filter(|&&square| square > 0.0).count(),
        );
        Solution {
            means: positions().map(mean).collect(),
            spreads: positions().map(spread).collect(),
            sample: self.sample,
            live,
            ..Solution::default()
        }
    }

    /// The intercept that goes with these coefficients, by position.
    pub fn intercept(&self, store: &Store, target: usize, theta: &[f64]) -> f64 {
        let whole = |centre: Option<&Double>, offset: f64| centre.copied().unwrap_or_default() + offset.into();
        let start = whole(store.centres.get(store.space.dense + target), self.target_offsets[target]);
        let term = |j: usize| whole(store.centres[..store.space.dense].get(j), self.offsets[j]) * theta[j].into();
        self.sample.intercept * (0..theta.len()).fold(start, |sum, j| sum - term(j)).high + 0.0
    }

    /// The variance of each column's contribution to the prediction.
    pub fn influence(&self, store: &Store, design: &Design, theta: &[f64]) -> Result<Vec<f64>> {
        let (space, count) = (store.space, design.group_count);
        let (mut terms, mut centres) = (vec![(0, 0.0); space.size()], vec![0.0; count]);
        for (position, group) in
            design.groups.iter().enumerate().filter_map(|(j, group)| Some((space.position(j), (*group)? as usize)))
        {
            terms[position] = (group, theta[position]);
            centres[group] -= theta[position] * self.means()[position];
        }
        let of_view = |view: &View| {
            let mut parts = centres.repeat(view.rows.len());
            for (parts, row) in parts.chunks_mut(count).zip(view.rows.clone()) {
                terms[..space.dense]
                    .iter()
                    .zip(view.numbers(row))
                    .for_each(|(&(group, theta), x)| parts[group] += theta * x);
            }
            for (stripe, terms) in (0..STRIPES).zip(terms[space.dense..].chunks(space.stripe.max(1))) {
                view.entries(stripe, terms.as_ptr(), |row, place, x| {
                    parts[row * count + terms[place].0] += terms[place].1 * x
                });
            }
            let mut squares = vec![0.0; count];
            for (parts, row) in parts.chunks(count).zip(view.rows.clone()) {
                squares.iter_mut().zip(parts).for_each(|(square, part)| *square += view.weight(row) * part * part);
            }
            squares
        };
        let mut variances = vec![0.0; count];
        store.read(if count > 0 { &self.chunks } else { &[] }, |views| {
            for squares in views.par_iter().map(of_view).collect::<Vec<_>>() {
                variances
                    .iter_mut()
                    .zip(squares)
                    .for_each(|(variance, square)| *variance += square / self.sample.weight);
            }
        })?;
        Ok(variances)
    }
}
