//! Means, spreads and scales of the stored features, and how much each column matters to a fit.

use rayon::prelude::*;

use super::products::{Aligned, per_row, scatter};
use super::{STRIPES, Store, View};
use crate::kernel::{Double, LANES, Real, vectorised};
use crate::runtime::error::{Error, Result};
use crate::solve::{Design, Fitted, Goal, Sample, Solution, intercept};
use crate::tally::Levels;
use crate::tile::Shape;

/// A feature whose spread is below this share of its range varies only in rows of next to no weight, as under decay.
/// The solvers' rounding would be all of its coefficient, so it is taken for a constant.
const LEAST_SPREAD: f64 = 1e-8;

/// Sums over the stored values of one feature or target.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct ValueSums {
    /// Σwx.
    sum: f64,
    /// Σwx².
    square: f64,
    /// The number of values, while they are all equal. It is minus infinity once two differ.
    equal_count: f64,
    last: f64,
}

impl ValueSums {
    #[inline(always)]
    fn add(&mut self, x: f64, weight: f64) {
        // `|` needs no branch.
        let is_equal = (self.equal_count == 0.0) | (self.last == x);
        *self = Self {
            sum: self.sum + weight * x,
            square: self.square + weight * x * x,
            equal_count: if is_equal { self.equal_count + 1.0 } else { f64::NEG_INFINITY },
            last: x,
        };
    }
}

/// What one pass over some chunks accumulates.
struct Totals {
    rows: usize,
    /// By position.
    features: Aligned<ValueSums>,
    targets: Vec<ValueSums>,
    /// Σw, Σw² and Σln w.
    weight: f64,
    square_weight: f64,
    log_weight: f64,
}

impl Totals {
    fn read(store: &Store, chunks: &[usize]) -> Result<Self> {
        let space = store.space;
        let mut features = Aligned::<ValueSums>::new(space.size())?;
        let mut targets = vec![ValueSums::default(); space.numbers - space.dense];
        let mut weight = 0.0;
        let mut square_weight = 0.0;
        let mut log_weight = 0.0;
        store.read(chunks, |views| {
            let weights = per_row(views, |view, row| {
                let row_weight = view.weight(row);
                weight += row_weight;
                square_weight += row_weight * row_weight;
                log_weight += if row_weight == 1.0 { 0.0 } else { row_weight.ln() };
                for (sums, &y) in targets.iter_mut().zip(&view.numbers(row)[space.dense..]) {
                    sums.add(y, row_weight);
                }
                row_weight
            });
            scatter(views, &weights, &mut features, |sums, x, &weight| sums.add(x, weight));
        })?;
        let rows = chunks.iter().map(|&k| store.chunks[k].rows).sum();
        Ok(Self { rows, features, targets, weight, square_weight, log_weight })
    }

    /// What the objective subtracts from a column's stored values, and Σw(x − that)². `centre` was subtracted when they
    /// were stored. About the mean m, the sum of squares is Σwx² − m·Σwx.
    fn centring(&self, sums: &ValueSums, centre: f64, has_intercept: bool) -> (f64, f64) {
        let mean = sums.sum / self.weight;
        let is_constant = sums.equal_count == self.rows as f64;
        let about_mean =
            if is_constant { 0.0 } else { (sums.square - sums.sum * mean).max(f64::EPSILON * sums.square) };
        if has_intercept { (mean, about_mean) } else { (-centre, about_mean + self.weight * (mean + centre).powi(2)) }
    }
}

impl Store {
    /// The weighted mean square of each category's values. Empty if none has values.
    pub fn mean_squares(&self, shape: Shape, levels: &Levels) -> Result<Vec<f64>> {
        if !shape.has_values {
            return Ok(Vec::new());
        }
        let totals = Totals::read(self, &self.all_chunks())?;
        let mut squares = vec![0.0; shape.categories];
        for (level, feature) in levels.in_order().iter().zip(shape.first_indicator()..) {
            squares[level.category.0] += totals.features[self.space.position(feature)].square / totals.weight;
        }
        Ok(squares)
    }
}

/// What was subtracted from a feature's values when they were stored. Sparse features are not centred.
fn stored_centre(store: &Store, position: usize) -> Double {
    if position < store.space.dense { store.centres[position] } else { Double::default() }
}

/// Σθⱼcⱼ over the `centres`, as if in twice the precision: each rounding error is found exactly, and those are summed apart
/// (Ogita, Rump and Oishi's Dot2).
fn precise_dot(theta: &[f64], centres: &[Double]) -> Double {
    let mut sums = [0.0; LANES];
    let mut errors = [0.0; LANES];
    let (blocks, tail) = centres.as_chunks::<LANES>();
    vectorised!(for (theta, centres) in theta.as_chunks::<LANES>().0.iter().zip(blocks) {
        for lane in 0..LANES {
            let product = Double::product(theta[lane], centres[lane].high);
            let sum = Double::sum(sums[lane], product.high);
            sums[lane] = sum.high;
            errors[lane] += sum.low + product.low + theta[lane] * centres[lane].low;
        }
    });
    let rest = theta[centres.len() - tail.len()..].iter().zip(tail).map(|(&theta, &centre)| centre * theta.into());
    Double::total(rest.chain(sums.into_iter().chain(errors).map(Double::from)))
}

/// The position of each feature that is in a component, with that component.
fn members<'a>(store: &'a Store, design: &'a Design) -> impl Iterator<Item = (usize, usize)> + 'a {
    let components = design.components.iter().enumerate();
    components.filter_map(|(feature, component)| Some((store.space.position(feature), (*component)? as usize)))
}

/// The features of some chunks, by position.
pub struct Statistics {
    pub chunks: Vec<usize>,
    pub rows: usize,
    pub sample: Sample,
    /// What the objective subtracts from each stored value: its mean, or without an intercept what restores it.
    pub offsets: Vec<f64>,
    /// Σw(x − offset)². It is 0 for just those features that take no part.
    pub squares: Vec<f64>,
    /// The penalty scales. They stop after the dense features if every other has 1.
    pub scales: Vec<f64>,
    pub target_offsets: Vec<f64>,
    pub target_squares: Vec<f64>,
    /// The mean of each stored feature, where that is not its offset.
    means: Option<Vec<f64>>,
    /// For each dense feature, its offset and what was subtracted when it was stored, together.
    dense_centres: Vec<Double>,
    /// If no component has several features: the position of each one's feature, and its variance.
    sole_features: Option<Vec<(usize, f64)>>,
}

impl Statistics {
    pub fn new(store: &Store, chunks: Vec<usize>, design: &Design, goal: &Goal) -> Result<Self> {
        let space = store.space;
        let totals = Totals::read(store, &chunks)?;
        let Totals { rows, weight, square_weight, log_weight, .. } = totals;

        let of_feature = |(j, sums)| totals.centring(sums, stored_centre(store, j).high, goal.intercept);
        let (offsets, mut squares): (Vec<f64>, Vec<f64>) = totals.features.iter().enumerate().map(of_feature).unzip();
        for (feature, component) in design.components.iter().enumerate() {
            if component.is_none() {
                squares[space.position(feature)] = 0.0;
            }
        }
        let of_target = |(sums, centre): (_, &Double)| totals.centring(sums, centre.high, goal.intercept);
        let (target_offsets, target_squares): (Vec<f64>, Vec<f64>) =
            totals.targets.iter().zip(&store.centres[space.dense..]).map(of_target).unzip();

        let dense_squares = squares[..space.dense].iter().chain(&target_squares);
        let mut spreads: Vec<f64> = dense_squares.map(|square| (square / weight).sqrt()).collect();
        let has_all_rows = chunks.len() == store.chunks.len();
        for (j, spread) in spreads.iter_mut().enumerate() {
            let is_feature = j < space.dense;
            if is_feature && *spread < LEAST_SPREAD * store.ranges[j] {
                squares[j] = 0.0;
                *spread = 0.0;
            } else if has_all_rows && (!is_feature || design.components[j].is_some()) {
                let varies = store.ranges[j] > 0.0 || *spread > 0.0;
                if varies && !design.has_faded(*spread) {
                    design.check_spread(j, *spread)?;
                }
            }
        }
        if !squares.iter().all(|square| square.is_finite()) {
            return Err(Error::input("the values of a vector or of a cross have a spread past 1e140; rescale them"));
        }

        let mut scales = Vec::from_iter((0..space.dense).map(|j| design.penalty_scale(j, spreads[j])));
        if !design.penalty_factors.is_empty() {
            scales.resize(space.size(), 1.0);
            for feature in space.dense..space.features {
                scales[space.position(feature)] = design.penalty_scale(feature, 0.0);
            }
        }
        let means =
            if goal.intercept { None } else { Some(totals.features.iter().map(|sums| sums.sum / weight).collect()) };
        let sample = Sample::new(rows as u64, [weight, square_weight, log_weight], design, goal);
        let dense_centres = (0..space.dense).map(|j| store.centres[j] + offsets[j].into()).collect();
        let mut statistics = Self {
            chunks,
            rows,
            sample,
            offsets,
            squares,
            scales,
            target_offsets,
            target_squares,
            means,
            dense_centres,
            sole_features: None,
        };
        if design.columns.is_empty() && members(store, design).is_sorted_by(|(_, a), (_, b)| a < b) {
            let mut sole_features = vec![(0, 0.0); design.component_count];
            for (position, component) in members(store, design) {
                sole_features[component] = (position, statistics.variance(position));
            }
            statistics.sole_features = Some(sole_features);
        }
        Ok(statistics)
    }

    /// Whether a feature takes part in the fit. If not, its coefficient is 0.
    #[inline(always)]
    pub fn takes_part(&self, position: usize) -> bool {
        self.squares[position] > 0.0
    }

    #[inline]
    pub fn scale(&self, position: usize) -> f64 {
        self.scales.get(position).copied().unwrap_or(1.0)
    }

    fn means(&self) -> &[f64] {
        self.means.as_ref().unwrap_or(&self.offsets)
    }

    fn variance(&self, position: usize) -> f64 {
        let off_centre = self.means()[position] - self.offsets[position];
        (self.squares[position] / self.sample.weight - off_centre.powi(2)).max(0.0)
    }

    /// A solution with no targets yet.
    pub fn solution(&self, store: &Store) -> Solution {
        let space = store.space;
        let means = self.means();
        let mean = |j: usize| means[j] + stored_centre(store, j).high;
        let spread = |j: usize| self.variance(j).sqrt();
        let positions = (0..space.features).map(|feature| space.position(feature));
        Solution {
            means: positions.clone().map(mean).collect(),
            spreads: positions.map(spread).collect(),
            sample: self.sample,
            live: (0..space.size()).filter(|&position| self.takes_part(position)).count(),
            ..Solution::default()
        }
    }

    /// Gives a target's fit these coefficients, which are by position, and their intercept.
    pub fn set_coefficients(&self, store: &Store, target: usize, theta: &[f64], fitted: &mut Fitted) {
        let column = store.space.dense + target;
        fitted.coefficients = store.space.by_feature(theta);
        fitted.is_constant = store.ranges[column] == 0.0;
        if self.sample.intercept > 0.0 {
            let target_mean = store.centres[column] + self.target_offsets[target].into();
            let sparse = (store.space.dense..theta.len()).map(|j| (theta[j].into(), self.offsets[j].into()));
            fitted.intercept = intercept(target_mean - precise_dot(theta, &self.dense_centres), sparse);
        }
    }

    /// The [`influence`](Self::influence), if that needs no rows.
    pub fn influence_of_sole_features(&self, theta: &[f64]) -> Option<Vec<f64>> {
        let of_feature =
            |&(position, variance): &(usize, f64)| theta.get(position).map_or(0.0, |theta| theta * variance * theta);
        Some(self.sole_features.as_ref()?.iter().map(of_feature).collect())
    }

    /// The variance of each column's contribution to the prediction: Σw·c²/Σw, where c = Σθⱼ(xⱼ − x̄ⱼ)
    /// over the features that come from that column.
    pub fn influence(&self, store: &Store, design: &Design, theta: &[f64]) -> Result<Vec<f64>> {
        if let Some(influence) = self.influence_of_sole_features(theta) {
            return Ok(influence);
        }
        let (space, count) =
            (store.space, if design.columns.is_empty() { design.component_count } else { design.columns.len() });
        let mut variances = vec![0.0; count];
        let mut terms = vec![Term::default(); space.size()];
        if design.columns.is_empty() {
            for (position, component) in members(store, design) {
                terms[position] = Term { component, coefficient: theta[position] };
            }
        }
        for (component, column) in design.columns.iter().enumerate() {
            let mean = |feature: usize| self.means()[feature] + stored_centre(store, feature).high;
            let multiples = column.multiples(|feature| theta[space.position(feature)], mean);
            // Columns that share no feature share a reading of the rows.
            if multiples.iter().any(|&(feature, _)| terms[space.position(feature)].coefficient != 0.0) {
                self.add_variances(store, &terms, &mut variances)?;
                terms.fill(Term::default());
            }
            for (feature, multiple) in multiples {
                let term = &mut terms[space.position(feature)];
                *term = Term { component, coefficient: term.coefficient + multiple };
            }
        }
        self.add_variances(store, &terms, &mut variances)?;
        Ok(variances)
    }

    /// Adds to each of `variances` that of the sum of its `terms`, which are by position.
    fn add_variances(&self, store: &Store, terms: &[Term], variances: &mut [f64]) -> Result<()> {
        let mut constants = vec![0.0; variances.len()];
        for (term, mean) in terms.iter().zip(self.means()).filter(|(term, _)| term.coefficient != 0.0) {
            constants[term.component] -= term.coefficient * mean;
        }
        store.read(&self.chunks, |views| {
            let by_view: Vec<Vec<f64>> =
                views.par_iter().map(|view| squared_contributions(view, terms, &constants)).collect();
            for squares in by_view {
                f64::axpy(variances, self.sample.weight.recip(), &squares);
            }
        })
    }
}

/// A feature's coefficient, and the column that the feature comes from.
#[derive(Clone, Copy, Default)]
struct Term {
    component: usize,
    coefficient: f64,
}

/// Σw·c² over the rows of `view`, for each column. Its contribution c is its constant plus its terms,
/// which are by position.
fn squared_contributions(view: &View, terms: &[Term], constants: &[f64]) -> Vec<f64> {
    let components = constants.len();
    let (dense_terms, sparse_terms) = terms.split_at(view.space.dense);
    // Each row's contributions, one row after another.
    let mut contributions = constants.repeat(view.rows.len());
    for (contributions, row) in contributions.chunks_mut(components).zip(view.rows.clone()) {
        for (term, x) in dense_terms.iter().zip(view.numbers(row)) {
            contributions[term.component] += term.coefficient * x;
        }
    }
    for (stripe, terms) in (0..STRIPES).zip(sparse_terms.chunks(view.space.stripe.max(1))) {
        view.entries(stripe, terms.as_ptr(), |row, place, x| {
            let term = terms[place];
            contributions[row * components + term.component] += term.coefficient * x;
        });
    }
    let mut squares = vec![0.0; components];
    for (contributions, row) in contributions.chunks(components).zip(view.rows.clone()) {
        let weight = view.weight(row);
        for (square, contribution) in squares.iter_mut().zip(contributions) {
            *square += weight * contribution * contribution;
        }
    }
    squares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_precise_dot_product_is_that_of_double_double() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in [0, 3, 8, 1001] {
            let centres = Vec::from_iter((0..length).map(|_| Double::sum(1e9, rng.f64() / 3.0)));
            let theta = Vec::from_iter((0..length + 9).map(|_| rng.f64() - 0.5));
            let plain = Double::dot(&Vec::from_iter(theta.iter().copied().map(Double::from)), &centres);
            assert!((precise_dot(&theta, &centres) - plain).high.abs() < 1e-17, "{length}");
        }
    }
}
