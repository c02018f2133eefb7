//! The dual: the same closed form through the rows × rows matrix K = ZZᵀ, for short, wide data.
//! Z is √w times the scaled features, which stream past in blocks.
//!
//! With α = (K + λI)⁻¹(√w·y), the scaled coefficients are Zᵀα.

mod gram;
mod held_out;
mod reflection;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use rayon::prelude::*;

use self::gram::{BLOCK, READ_BYTES, gram};
use self::reflection::Reflection;
use super::cholesky::Cholesky;
use super::spectrum::{Side, Spectrum};
use super::store::products::{gather, per_row, scatter};
use super::store::{Statistics, Store};
use super::together::{FEWEST, PANEL, products};
use super::{Design, Fitted, Goal, Rule, Solution, TRACED, TRACED_TARGETS, Traces, leading, spectral};
use crate::kernel::{Real, Triangle, vectorised};
use crate::runtime::error::Result;
use crate::settings::Method;

/// The memory that solving takes beside the stored rows.
pub fn memory<R: Real>(rows: usize, features: usize, targets: usize) -> usize {
    const FLOAT: usize = size_of::<f64>();
    /// The rows × rows triangles in the fit's precision, and in float64.
    const TRIANGLES: usize = 3;
    const FLOAT_TRIANGLES: usize = 4;
    /// The float64 values for each entry of a block.
    const BLOCK_COPIES: usize = 5;
    /// The vectors as long as the features, besides those of the traces, and those for each target.
    const FEATURE_VECTORS: usize = 19;
    const FEATURE_VECTORS_PER_TARGET: usize = 4;
    const ROW_VECTORS_PER_TARGET: usize = 12;

    let matrices = Triangle::<R>::bytes(rows).saturating_mul(TRIANGLES);
    let float_matrices = Triangle::<f64>::bytes(rows).saturating_mul(FLOAT_TRIANGLES);
    let block = rows.saturating_mul(BLOCK * BLOCK_COPIES * FLOAT);
    let read_buffer = rows.saturating_mul(features).saturating_mul(FLOAT).min(READ_BYTES);
    let by_feature = features.saturating_mul(FLOAT * (TRACED + FEATURE_VECTORS + FEATURE_VECTORS_PER_TARGET * targets));
    let by_row = rows.saturating_mul(FLOAT * ROW_VECTORS_PER_TARGET * targets);
    let parts = [matrices, float_matrices, block, read_buffer, by_feature, by_row];
    parts.into_iter().fold(0, usize::saturating_add)
}

/// One coefficient, (Σfx − offset·Σf)/s², given those two sums over the rows.
#[inline(always)]
fn coefficient<R: Real>(product: R, factor_total: R, offset: f64, inverse_scale: f64) -> f64 {
    let centred = product - factor_total * offset.into();
    if inverse_scale == 0.0 { 0.0 } else { (centred * inverse_scale.into() * inverse_scale.into()).to_f64() }
}

/// The dual system in the centred space, ready to be solved at any lambda.
struct Dual<'a, R> {
    store: &'a Store,
    statistics: &'a Statistics,
    root_weights: Vec<R>,
    /// For each position, 1/s, or 0 if the feature takes no part.
    inverse_scales: Vec<f64>,
    reflection: Reflection<R>,
    /// K.
    matrix: Triangle<R>,
    /// Each target, and its sum of squares.
    rights: Vec<Vec<R>>,
    totals: Vec<R>,
    spectrum: Option<Spectrum>,
    /// Whether the only influence is the variance of Kα, which is the centred predictions.
    is_one_centred_component: bool,
}

impl<'a, R: Real> Dual<'a, R> {
    fn new(store: &'a Store, statistics: &'a Statistics, design: &Design, goal: &Goal) -> Result<Self> {
        let mut root_weights = Vec::new();
        // √w·(y − offset), for each target.
        let mut targets = vec![Vec::new(); statistics.target_offsets.len()];
        store.read(&statistics.chunks, |views| {
            for (view, row) in views.iter().flat_map(|view| view.rows.clone().map(move |row| (view, row))) {
                let root = R::from(view.weight(row)).sqrt();
                root_weights.push(root);
                for (target, values) in targets.iter_mut().enumerate() {
                    values.push(root * (R::from(view.target(row, target)) - statistics.target_offsets[target].into()));
                }
            }
        })?;
        let reflection = Reflection::new(&root_weights, goal.intercept);
        let inverse_scale = |j: usize| if statistics.takes_part(j) { statistics.scale(j).recip() } else { 0.0 };
        let inverse_scales = Vec::from_iter((0..store.space.size()).map(inverse_scale));
        let matrix = reflection.reduce_matrix(gram(store, statistics, &root_weights, &inverse_scales)?);
        let rights: Vec<Vec<R>> = targets.into_iter().map(|target| reflection.reduce(target)).collect();
        let totals: Vec<R> = rights.iter().map(|right| R::dot(right, right)).collect();
        let spectrum = Spectrum::is_wanted(goal, matrix.size(), store.space.features as u64, rights.len())
            .then(|| Spectrum::new(Side::Rows, &matrix, &rights, &totals, statistics.sample).with_grid(goal));
        Ok(Self {
            store,
            statistics,
            root_weights,
            inverse_scales,
            reflection,
            matrix,
            rights,
            totals,
            spectrum,
            is_one_centred_component: goal.intercept && design.component_count == 1 && design.columns.len() <= 1,
        })
    }

    /// Without a spectrum, K's Frobenius norm bounds it.
    fn largest_eigenvalue(&self) -> f64 {
        let squares = || (0..self.matrix.size()).map(|i| R::dot(self.matrix.row(i), self.matrix.row(i)).to_f64());
        match &self.spectrum {
            Some(spectrum) => spectrum.eigenvalues.first().copied().unwrap_or(0.0),
            None => (2.0 * squares().sum::<f64>()).sqrt(),
        }
    }

    /// Solves (K + λI)α = y for `count` targets from `first` on, which have one lambda, by one Cholesky factorisation. The
    /// residuals are Kα − y. Returns the [`row_factors`](Self::row_factors) of each.
    fn solve_at(&self, first: usize, count: usize, solution: &mut Solution) -> Vec<Vec<R>> {
        let sample = self.statistics.sample;
        let lambda = solution.targets[first].pick.lambda;
        let cholesky = Cholesky::new(self.matrix.clone(), lambda);
        let rights = Vec::from_iter(self.rights[first..][..count].iter().map(|right| cholesky.in_range(right)));
        let alphas = cholesky.solve_all(&Vec::from_iter(rights.iter().map(|right| &right[..])));
        let images = products(&self.matrix, &Vec::from_iter(alphas.iter().map(Vec::as_slice)));
        let largest = self.largest_eigenvalue();
        let df = if lambda == 0.0 {
            solution.rank = Some(cholesky.rank);
            Some(cholesky.rank as f64)
        } else {
            self.spectrum.is_none().then(|| cholesky.degrees_of_freedom(lambda))
        };
        let error = if cholesky.is_singular() { f64::INFINITY } else { f64::EPSILON * cholesky.condition() };
        for ((alpha, mut residuals), target) in alphas.iter().zip(images).zip(first..) {
            // The norm of the scaled coefficients is √(αᵀKα).
            let norm = R::dot(alpha, &residuals).to_f64().max(0.0).sqrt();
            let fitted = &mut solution.targets[target];
            if self.is_one_centred_component {
                fitted.influence = vec![R::dot(&residuals, &residuals).to_f64() / sample.weight];
            }
            R::axpy(&mut residuals, (-1.0).into(), &self.rights[target]);
            fitted.rss = R::dot(&residuals, &residuals).to_f64();
            fitted.total = self.totals[target].to_f64();
            if let Some(df) = df {
                fitted.note_df(sample.intercept + df, sample);
            }
            let shows = fitted.shows_rounding(error, f64::EPSILON * largest * norm / lambda.sqrt(), sample);
            solution.is_doubtful |= !R::PRECISE && fitted.total > 0.0 && largest > 0.0 && shows;
        }
        alphas.into_iter().map(|alpha| self.row_factors(alpha)).collect()
    }

    /// f = √w·α, which multiplies each stored row in θ = Xᵀf/s².
    fn row_factors(&self, alpha: impl IntoIterator<Item = R>) -> Vec<R> {
        let by_row = self.reflection.restore(alpha);
        by_row.into_iter().zip(&self.root_weights).map(|(alpha, &root)| alpha * root).collect()
    }

    /// Xᵀf for one target, by position, in one pass over the rows.
    fn row_products(&self, factors: &[R]) -> Result<Vec<R>> {
        let mut products = vec![R::default(); self.store.space.size()];
        let mut unread = factors.iter().copied();
        self.store.read(&self.statistics.chunks, |views| {
            let by_row = per_row(views, |_, _| unread.next().unwrap_or_default());
            scatter(views, &by_row, &mut products, |sum, x, &factor| *sum += factor * x.into());
        })?;
        Ok(products)
    }

    /// The same for every target. For many, on dense rows in float64, it is one matrix product.
    fn all_row_products(&self, solved: &[Vec<R>]) -> Result<Vec<Vec<R>>> {
        let space = self.store.space;
        if R::PRECISE || solved.len() < FEWEST || space.stripe > 0 {
            return solved.iter().map(|factors| self.row_products(factors)).collect();
        }
        let rows = self.root_weights.len();
        let factors = Mat::from_fn(rows, solved.len(), |row, target| solved[target][row].to_f64());
        let mut products = Vec::from_iter(solved.iter().map(|_| Vec::with_capacity(space.dense)));
        let mut values = Vec::new();
        for first in (0..space.dense).step_by(BLOCK) {
            let width = BLOCK.min(space.dense - first);
            self.store.columns(first..first + width, &mut values)?;
            let transposed = MatRef::from_column_major_slice(&values, width, rows);
            products.par_chunks_mut(PANEL).enumerate().for_each(|(panel, products)| {
                let mut block = Mat::<f64>::zeros(width, products.len());
                let factors = factors.subcols(panel * PANEL, products.len());
                matmul(&mut block, Accum::Replace, transposed, factors, 1.0, Par::Seq);
                for (k, products) in products.iter_mut().enumerate() {
                    products.extend(block.col_as_slice(k).iter().map(|&product| R::from(product)));
                }
            });
        }
        Ok(products)
    }

    /// Every coefficient of a target, by position.
    fn coefficients(&self, factors: &[R], products: Vec<R>) -> Vec<f64> {
        let total = R::total(factors.iter().copied());
        let mut theta = vec![0.0; products.len()];
        let features = self.statistics.offsets.iter().zip(&self.inverse_scales);
        vectorised!(
            for ((theta, product), (&offset, &inverse_scale)) in theta.iter_mut().zip(products).zip(features) {
                *theta = coefficient(product, total, offset, inverse_scale);
            }
        );
        theta
    }

    /// The values of up to [`TRACED`] features in each row. Sparse ones are X times those features' unit vectors.
    fn read_features(&self, features: &[usize]) -> Result<Vec<[f64; TRACED]>> {
        let space = self.store.space;
        if features.iter().all(|&feature| feature < space.dense) {
            let of_row = |numbers: &[f64]| std::array::from_fn(|lane| features.get(lane).map_or(0.0, |&j| numbers[j]));
            let mut rows = Vec::new();
            self.store.read(&self.statistics.chunks, |views| {
                rows.extend(per_row(views, |view, row| of_row(view.numbers(row))).into_iter().flatten());
            })?;
            return Ok(rows);
        }
        let mut unit_vectors = vec![[0.0; TRACED]; space.size()];
        for (lane, &feature) in features.iter().enumerate() {
            unit_vectors[space.position(feature)][lane] = 1.0;
        }
        let mut rows = Vec::new();
        self.store.read(&self.statistics.chunks, |views| {
            rows.extend(gather(views, &unit_vectors).into_iter().flatten());
        })?;
        Ok(rows)
    }

    /// How the coefficients of these features change with lambda.
    fn traces(&self, spectrum: &Spectrum, target: usize, features: &[usize]) -> Result<Traces> {
        let lambdas = spectrum.trace_grid();
        let rows = self.read_features(features)?;
        let solutions = spectrum.solutions(target, &lambdas);
        let factors_by_lambda: Vec<Vec<R>> =
            solutions.col_iter().map(|alpha| self.row_factors(alpha.iter().map(|&value| value.into()))).collect();
        let trace = |(lane, &feature): (usize, &usize)| {
            let position = self.store.space.position(feature);
            let column: Vec<R> = rows.iter().map(|row| R::from(row[lane])).collect();
            let (offset, inverse_scale) = (self.statistics.offsets[position], self.inverse_scales[position]);
            let at = |f: &Vec<R>| coefficient(R::dot(f, &column), R::total(f.iter().copied()), offset, inverse_scale);
            (feature, factors_by_lambda.iter().map(at).collect())
        };
        Ok(Traces { features: features.iter().enumerate().map(trace).collect(), lambdas })
    }
}

pub fn solve<R: Real>(store: &Store, design: &Design, goal: &Goal) -> Result<Solution> {
    let statistics = Statistics::new(store, store.all_chunks(), design, goal)?;
    let dual = Dual::<R>::new(store, &statistics, design, goal)?;
    let spectrum = dual.spectrum.as_ref();
    let held_out = match (goal.rule, spectrum) {
        (Rule::By(Method::Loo), Some(spectrum)) => dual.leave_one_out(spectrum)?,
        (Rule::By(Method::Holdout), Some(spectrum)) => dual.holdout(spectrum)?,
        _ => Vec::new(),
    };
    let picks = spectral::picks(spectrum, &held_out, goal, dual.rights.len())?;
    // Targets in a row that have one lambda share a factorisation.
    let counts = Vec::from_iter(picks.chunk_by(|a, b| a.lambda == b.lambda).map(<[_]>::len));
    let mut solution = statistics.solution(store);
    solution.note_spectrum(spectrum.map(|spectrum| &spectrum.eigenvalues));
    solution.targets = picks.into_iter().map(|pick| Fitted { pick, ..Fitted::default() }).collect();
    let mut factors = Vec::new();
    for count in counts {
        store.monitor.check()?;
        factors.extend(dual.solve_at(factors.len(), count, &mut solution));
    }
    let products = dual.all_row_products(&factors)?;
    solution.targets.par_iter_mut().zip(products).enumerate().for_each(|(target, (fitted, products))| {
        let theta = dual.coefficients(&factors[target], products);
        statistics.set_coefficients(store, target, &theta, fitted);
        if let Some(influence) = statistics.influence_of_sole_features(&theta) {
            fitted.influence = influence;
        }
        if let Some(spectrum) = spectrum {
            spectrum.curves[target].describe(fitted, goal, &spectrum.grid);
        }
    });
    // These may read the rows, so they take one target at a time.
    for (target, fitted) in solution.targets.iter_mut().enumerate() {
        if fitted.influence.is_empty() {
            fitted.influence = statistics.influence(store, design, &store.space.by_position(&fitted.coefficients))?;
        }
        if let Some(spectrum) = spectrum
            && !goal.shares_lambda
            && target < TRACED_TARGETS
        {
            fitted.traces = dual.traces(spectrum, target, &leading(&fitted.coefficients, &solution.spreads))?;
        }
    }
    Ok(solution)
}
