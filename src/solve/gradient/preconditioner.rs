//! An approximate inverse of the Hessian: its diagonal, and on dense data also its strongest few
//! directions, found by a Nyström sketch.
//!
//! With D the inverse of the Hessian's diagonal, the approximation is M⁻¹ = D − Σₖ cₖvₖvₖᵀ.

use std::ops::Range;

use faer::Mat;

use super::problem::Problem;
use super::vectors::{sum, update, weighted_sum};
use crate::kernel::{Real, dot};
use crate::runtime::error::Result;
use crate::solve::store::View;
use crate::solve::store::products::{add_scaled, gather, per_row, scatter};

/// The most directions in a sketch.
pub const RANK: usize = 32;
/// The passes over the rows that a sketch takes.
const SKETCH_PASSES: usize = 2;
/// A sketch is made if at least one feature in this many is dense.
const FEATURES_PER_DENSE: usize = 4;
/// Sparse data with at least this many features for each row gets one scale for all of them.
const FEATURES_PER_ROW: usize = 3;
/// An eigenvalue below this share of the largest is taken for rounding.
const LEAST_EIGENVALUE: f64 = 1e-10;

/// A value in each lane, for each row of each view.
type PerRow = Vec<Vec<[f64; RANK]>>;

pub fn is_sketch_worthwhile(dense: usize, features: usize) -> bool {
    dense > 1 && FEATURES_PER_DENSE * dense >= features
}

/// A direction v, and the share c of it that is taken away.
struct Correction {
    vector: Vec<f64>,
    share: f64,
}

pub struct Preconditioner {
    /// D. It is 0 for a feature that takes no part, which therefore never moves.
    diagonal: Vec<f64>,
    corrections: Vec<Correction>,
    /// The passes over the rows that making it took.
    pub passes: usize,
}

impl Preconditioner {
    pub fn new(problem: Problem, rng: &mut fastrand::Rng) -> Result<Self> {
        let statistics = problem.statistics;
        let space = problem.store.space;
        let entry = |j: usize| {
            if statistics.takes_part(j) { (statistics.squares[j] + problem.penalty(j)).recip() } else { 0.0 }
        };
        let mut diagonal: Vec<f64> = (0..space.size()).map(entry).collect();
        if is_sketch_worthwhile(space.dense, space.features) {
            let corrections = corrections(problem, &diagonal, rng)?;
            return Ok(Self { diagonal, corrections, passes: SKETCH_PASSES });
        }
        let live = diagonal.iter().filter(|&&entry| entry > 0.0).count();
        if FEATURES_PER_ROW * statistics.rows <= live && space.dense == 0 {
            // With so few rows, scaling each column by itself would lead out of the rows' span.
            let least = diagonal.iter().copied().filter(|&entry| entry > 0.0).fold(f64::MAX, f64::min);
            for entry in &mut diagonal {
                *entry = entry.min(least);
            }
        }
        Ok(Self { diagonal, corrections: Vec::new(), passes: 0 })
    }

    /// `to` ← M⁻¹·`vector`.
    pub fn apply(&self, vector: &[f64], to: &mut [f64]) {
        update(to, |j, to| *to = self.diagonal[j] * vector[j]);
        if self.corrections.is_empty() {
            return;
        }
        let amounts_in = |range: Range<usize>| {
            let mut amounts = [0.0; RANK];
            for (amount, correction) in amounts.iter_mut().zip(&self.corrections) {
                *amount = correction.share * dot(&correction.vector[range.clone()], &vector[range.clone()]);
            }
            amounts
        };
        for (correction, amount) in self.corrections.iter().zip(sum(vector.len(), amounts_in)) {
            f64::axpy(to, -amount, &correction.vector);
        }
    }
}

/// The Nyström preconditioner. For each eigenvector u and eigenvalue d of the sketch, v = √D·u and
/// c = 1 − (d₀ + μ)/(d + μ), where d₀ is the least such eigenvalue and μ the least scaled penalty.
/// That brings each strong direction down to the level of the weakest.
fn corrections(problem: Problem, diagonal: &[f64], rng: &mut fastrand::Rng) -> Result<Vec<Correction>> {
    let roots: Vec<f64> = diagonal.iter().map(|entry| entry.sqrt()).collect();
    let eigenpairs = Sketch { problem, roots: &roots }.eigenpairs(rng)?;
    let penalties = diagonal.iter().enumerate().map(|(j, entry)| problem.penalty(j) * entry);
    let least_penalty = penalties.filter(|&penalty| penalty > 0.0).fold(1.0, f64::min);
    let weakest = eigenpairs.first().map_or(0.0, |pair| pair.value);
    let correction = |pair: Eigenpair| Correction {
        vector: pair.vector.iter().zip(&roots).map(|(x, root)| x * root).collect(),
        share: 1.0 - (weakest + least_penalty) / (pair.value + least_penalty),
    };
    Ok(eigenpairs.into_iter().map(correction).collect())
}

struct Eigenpair {
    vector: Vec<f64>,
    value: f64,
}

/// Products with H = √D·XᵀWX·√D: the Hessian without its penalty, with its diagonal scaled to about 1.
struct Sketch<'a> {
    problem: Problem<'a>,
    /// √D.
    roots: &'a [f64],
}

impl Sketch<'_> {
    /// The eigenpairs, ascending, of the Nyström approximation H ≈ Y(QᵀY)⁺Yᵀ = FFᵀ, where Y = HQ.
    /// The first pass finds Q, and the second Y.
    fn eigenpairs(&self, rng: &mut fastrand::Rng) -> Result<Vec<Eigenpair>> {
        let combinations = self.random_combinations(rng)?;
        let basis = vectors_of(whiten(&combinations, &combinations));
        drop(combinations);
        let factor = vectors_of(whiten(&basis, &self.images(&basis)?));
        drop(basis);
        Ok(whiten(&factor, &factor))
    }

    /// Combinations of the scaled rows, each with √w and a random sign.
    fn random_combinations(&self, rng: &mut fastrand::Rng) -> Result<Vec<Vec<f64>>> {
        self.transposed_product(|views| {
            per_row(views, |view, row| {
                let root = view.weight(row).sqrt();
                std::array::from_fn(|_| if rng.bool() { root } else { -root })
            })
        })
    }

    /// H times each vector of `basis`.
    fn images(&self, basis: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
        let entry = |j: usize, lane: usize| basis.get(lane).map_or(0.0, |vector| vector[j] * self.roots[j]);
        let lanes: Vec<[f64; RANK]> =
            (0..self.roots.len()).map(|j| std::array::from_fn(|lane| entry(j, lane))).collect();
        let shift = weighted_sum(&self.problem.statistics.offsets, &lanes);
        let mut images = self.transposed_product(|views| {
            let mut products = gather(views, &lanes);
            for (view, products) in views.iter().zip(&mut products) {
                for (row, product) in view.rows.clone().zip(products) {
                    let weight = view.weight(row);
                    *product = std::array::from_fn(|lane| weight * (product[lane] - shift[lane]));
                }
            }
            products
        })?;
        images.truncate(basis.len());
        Ok(images)
    }

    /// √D·Xᵀr for each lane, in one pass. `row_values` gives r for the rows of each window.
    fn transposed_product(&self, mut row_values: impl FnMut(&[View]) -> PerRow) -> Result<Vec<Vec<f64>>> {
        let Problem { store, statistics, .. } = self.problem;
        let size = self.roots.len();
        let mut sums = vec![[0.0; RANK]; size];
        let mut totals = [0.0; RANK];
        store.read(&statistics.chunks, |views| {
            let values = row_values(views);
            for row in values.iter().flatten() {
                add_scaled(&mut totals, 1.0, row);
            }
            scatter(views, &values, &mut sums, add_scaled);
        })?;
        let entry = |j: usize, lane: usize| (sums[j][lane] - statistics.offsets[j] * totals[lane]) * self.roots[j];
        Ok((0..RANK).map(|lane| (0..size).map(|j| entry(j, lane)).collect()).collect())
    }
}

fn vectors_of(pairs: Vec<Eigenpair>) -> Vec<Vec<f64>> {
    pairs.into_iter().map(|pair| pair.vector).collect()
}

/// With `left` and `vectors` the columns of L and V, and LᵀV = UΛUᵀ, the columns of VU/√Λ, each with its eigenvalue,
/// ascending. Negligible eigenvalues are left out. If L is V, the columns are orthonormal.
fn whiten(left: &[Vec<f64>], vectors: &[Vec<f64>]) -> Vec<Eigenpair> {
    if vectors.is_empty() {
        return Vec::new();
    }
    let gram = Mat::from_fn(left.len(), vectors.len(), |i, j| dot(&left[i], &vectors[j]));
    let Ok(eigen) = gram.self_adjoint_eigen(faer::Side::Lower) else { return Vec::new() };
    let values = eigen.S().column_vector();
    let largest = values[vectors.len() - 1];
    let mut pairs = Vec::new();
    for (k, &value) in values.iter().enumerate() {
        if value > LEAST_EIGENVALUE * largest {
            let mut combined = vec![0.0; vectors[0].len()];
            for (i, vector) in vectors.iter().enumerate() {
                f64::axpy(&mut combined, eigen.U()[(i, k)] / value.sqrt(), vector);
            }
            pairs.push(Eigenpair { vector: combined, value });
        }
    }
    pairs
}
