//! An approximate inverse of the Hessian: its diagonal, and on dense data also its strongest few
//! directions, found by a Nyström sketch.

use faer::{Mat, MatRef};

use super::descent::Problem;
use super::vectors::{sum, update, weighted_sum};
use crate::kernel::{Real, dot};
use crate::runtime::error::Result;
use crate::solve::store::View;
use crate::solve::store::products::{add_scaled, gather, per_row, scatter};

pub const RANK: usize = 32;

/// A value in each lane, for each row of each view.
type PerRow = Vec<Vec<[f64; RANK]>>;

pub fn is_worthwhile(dense: usize, features: usize) -> bool {
    dense > 1 && 4 * dense >= features
}

pub struct Preconditioner {
    /// 0 for a feature that takes no part, which so never moves.
    diagonal: Vec<f64>,
    /// Each direction, with how much of it is taken away.
    directions: Vec<(Vec<f64>, f64)>,
    pub passes: usize,
}

/// Makes `vectors` orthonormal, dropping those that add nothing.
fn orthonormalise(vectors: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    let mut basis: Vec<Vec<f64>> = Vec::new();
    for mut vector in vectors {
        let before = dot(&vector, &vector);
        for other in basis.iter().chain(&basis) {
            let along = dot(other, &vector);
            f64::axpy(&mut vector, -along, other);
        }
        let after = dot(&vector, &vector);
        basis.extend((after > 1e-16 * before).then(|| vector.iter().map(|x| x / after.sqrt()).collect()));
    }
    basis
}

/// For a Gram matrix G, the combinations of `vectors` along its eigenvectors over the roots of
/// their eigenvalues, with those eigenvalues.
fn whiten(vectors: &[Vec<f64>], gram: MatRef<f64>) -> Vec<(Vec<f64>, f64)> {
    let Some(eigen) = (gram.nrows() > 0).then(|| gram.self_adjoint_eigen(faer::Side::Lower).ok()).flatten() else {
        return Vec::new();
    };
    let (values, size) = (eigen.S().column_vector(), vectors.len());
    let combine = |k: usize| {
        let mut combined = vec![0.0; vectors[0].len()];
        (0..size).for_each(|i| f64::axpy(&mut combined, eigen.U()[(i, k)] / values[k].sqrt(), &vectors[i]));
        (combined, values[k])
    };
    (0..size).filter(|&k| values[k] > 1e-10 * values[size - 1]).map(combine).collect()
}

impl Preconditioner {
    pub fn new(problem: Problem, rng: &mut fastrand::Rng) -> Result<Self> {
        let (statistics, space) = (problem.statistics, problem.store.space);
        let entry = |j: usize| {
            if statistics.squares[j] > 0.0 { (statistics.squares[j] + problem.penalty(j)).recip() } else { 0.0 }
        };
        let mut this = Self { diagonal: (0..space.size()).map(entry).collect(), directions: Vec::new(), passes: 0 };
        let live = this.diagonal.iter().filter(|&&entry| entry > 0.0).count();
        if is_worthwhile(space.dense, space.features) {
            this.sketch(problem, rng)?;
        } else if 3 * statistics.rows <= live && space.dense == 0 {
            // With so few rows, scaling each column by itself would lead out of the rows' span.
            let least = this.diagonal.iter().copied().filter(|&entry| entry > 0.0).fold(f64::MAX, f64::min);
            this.diagonal.iter_mut().for_each(|entry| *entry = entry.min(least));
        }
        Ok(this)
    }

    /// Two passes: random combinations of the rows, and the Hessian times those.
    fn sketch(&mut self, problem: Problem, rng: &mut fastrand::Rng) -> Result<()> {
        let (statistics, store) = (problem.statistics, problem.store);
        let roots = Vec::from_iter(self.diagonal.iter().map(|entry| entry.sqrt()));
        let transposed = |rows_of: &mut dyn FnMut(&[View]) -> PerRow| -> Result<Vec<Vec<f64>>> {
            let (mut sums, mut total) = (vec![[0.0; RANK]; roots.len()], [0.0; RANK]);
            store.read(&statistics.chunks, |views| {
                let rows = rows_of(views);
                rows.iter().flatten().for_each(|row| add_scaled(&mut total, 1.0, row));
                scatter(views, &rows, &mut sums, false, add_scaled);
            })?;
            let lane = |k: usize| {
                (0..roots.len()).map(|j| (sums[j][k] - statistics.offsets[j] * total[k]) * roots[j]).collect()
            };
            Ok((0..RANK).map(lane).collect())
        };
        let mut signs = |weight: f64| std::array::from_fn(|_| if rng.bool() { weight.sqrt() } else { -weight.sqrt() });
        let basis = orthonormalise(transposed(&mut |views| per_row(views, |view, row| signs(view.weight(row))))?);
        let lanes = Vec::from_iter(
            (0..roots.len()).map(|j| std::array::from_fn(|k| basis.get(k).map_or(0.0, |vector| vector[j] * roots[j]))),
        );
        let shift: [f64; RANK] = weighted_sum(&statistics.offsets, &lanes);
        let mut images = transposed(&mut |views| {
            let mut products = gather(views, &lanes).into_iter().flatten();
            per_row(views, |view, row| {
                products.next().map_or([0.0; RANK], |r| std::array::from_fn(|k| view.weight(row) * (r[k] - shift[k])))
            })
        })?;
        images.truncate(basis.len());
        let gram = |a: &[Vec<f64>], b: &[Vec<f64>]| Mat::from_fn(a.len(), b.len(), |i, j| dot(&a[i], &b[j]));
        let core = gram(&basis, &images);
        drop((lanes, basis));
        let factor = Vec::from_iter(whiten(&images, core.as_ref()).into_iter().map(|(vector, _)| vector));
        drop(images);
        let found = whiten(&factor, gram(&factor, &factor).as_ref());
        let penalties = (0..roots.len()).map(|j| problem.penalty(j) * self.diagonal[j]);
        let (floor, weakest) = (
            penalties.filter(|&penalty| penalty > 0.0).fold(1.0, f64::min),
            found.first().map_or(0.0, |(_, value)| *value),
        );
        let direction = |(vector, value): (Vec<f64>, f64)| {
            (vector.iter().zip(&roots).map(|(x, root)| x * root).collect(), 1.0 - (weakest + floor) / (value + floor))
        };
        (self.directions, self.passes) = (found.into_iter().map(direction).collect(), 2);
        Ok(())
    }

    pub fn apply(&self, vector: &[f64], to: &mut [f64]) {
        update(to, |j, to| *to = self.diagonal[j] * vector[j]);
        if !self.directions.is_empty() {
            let along = |range: std::ops::Range<usize>, k: usize| {
                self.directions
                    .get(k)
                    .map_or(0.0, |(direction, share)| share * dot(&direction[range.clone()], &vector[range]))
            };
            let amounts: [f64; RANK] = sum(vector.len(), |range| std::array::from_fn(|k| along(range.clone(), k)));
            self.directions.iter().zip(amounts).for_each(|((direction, _), amount)| f64::axpy(to, -amount, direction));
        }
    }
}
