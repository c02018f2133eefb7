//! Linear algebra for many targets at once, and on whole inverses. It runs as matrix products, where vectors taken one
//! by one would each wait for the memory.

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::{Accum, Mat, Par};
use rayon::prelude::*;

use super::cholesky::Cholesky;
use crate::kernel::{Real, Triangle};

/// Fewer vectors than this are taken one by one.
pub const FEWEST: usize = 8;
/// The columns that one thread takes at once.
pub const PANEL: usize = 128;

/// The first rows and columns of the triangle's transpose, in float64.
fn upper<R: Real>(triangle: &Triangle<R>, size: usize) -> Mat<f64> {
    let mut matrix = Mat::zeros(size, size);
    for i in 0..size {
        for (to, value) in matrix.col_as_slice_mut(i).iter_mut().zip(triangle.row(i)) {
            *to = value.to_f64();
        }
    }
    matrix
}

/// The symmetric `matrix` times each of `vectors`.
pub fn products<R: Real>(matrix: &Triangle<R>, vectors: &[&[R]]) -> Vec<Vec<R>> {
    if R::PRECISE || vectors.len() < FEWEST {
        return vectors.par_iter().map(|vector| matrix.times(vector)).collect();
    }
    let size = matrix.size();
    let whole = Mat::from_fn(size, size, |i, j| matrix.get(i, j).to_f64());
    let of_panel = |vectors: &[&[R]]| {
        let mut products = Mat::<f64>::zeros(size, vectors.len());
        let panel = Mat::from_fn(size, vectors.len(), |i, k| vectors[k][i].to_f64());
        matmul(&mut products, Accum::Replace, &whole, panel, 1.0, Par::Seq);
        (0..vectors.len()).map(move |k| products.col_as_slice(k).iter().map(|&value| value.into()).collect())
    };
    vectors.par_chunks(PANEL).flat_map_iter(of_panel).collect()
}

impl<R: Real> Cholesky<R> {
    /// As [`solve`](Self::solve), for each of `rights`.
    pub fn solve_all(&self, rights: &[&[R]]) -> Vec<Vec<R>> {
        if R::PRECISE || self.is_singular() || rights.len() < FEWEST {
            return rights.par_iter().map(|right| self.solve(right)).collect();
        }
        let size = self.rank;
        let upper = upper(&self.factor, size);
        let of_panel = |rights: &[&[R]]| {
            let mut x = Mat::from_fn(size, rights.len(), |i, k| rights[k][self.order[i]].to_f64() * self.powers[i]);
            solve_lower_triangular_in_place(upper.transpose(), x.as_mut(), Par::Seq);
            solve_upper_triangular_in_place(upper.as_ref(), x.as_mut(), Par::Seq);
            (0..rights.len()).map(move |k| {
                let scaled = x.col_as_slice(k).iter().zip(&self.powers).map(|(value, power)| (value * power).into());
                self.in_original_order(&Vec::from_iter(scaled))
            })
        };
        rights.par_chunks(PANEL).flat_map_iter(of_panel).collect()
    }

    /// For the factorisation of G + λI, the trace of G(G + λI)⁻¹, which is I − λ(G + λI)⁻¹.
    pub fn degrees_of_freedom(&self, lambda: f64) -> f64 {
        (self.rank as f64 - lambda * self.inverse_trace()).max(0.0)
    }

    /// The trace of the inverse of the independent part, which is ‖L⁻¹S‖².
    pub fn inverse_trace(&self) -> f64 {
        let size = self.rank;
        let upper = upper(&self.factor, size);
        let of_panel = |panel: usize| {
            // A column of L⁻¹ is 0 above the diagonal.
            let first = panel * PANEL;
            let rows = size - first;
            let mut x = Mat::from_fn(rows, PANEL.min(rows), |i, k| if i == k { self.powers[first + k] } else { 0.0 });
            let lower = upper.submatrix(first, first, rows, rows).transpose();
            solve_lower_triangular_in_place(lower, x.as_mut(), Par::Seq);
            x.squared_norm_l2()
        };
        let sums: Vec<f64> = (0..size.div_ceil(PANEL)).into_par_iter().with_max_len(1).map(of_panel).collect();
        sums.into_iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::solve::cholesky::samples::{assert_near, dense_solve, random, triangle};

    #[test]
    fn many_vectors_give_what_each_does_alone() {
        for (size, count) in [(1, 9), (40, 8), (150, 131)] {
            let x = random(2 * size, size, 1);
            let gram = x.transpose() * &x;
            let matrix: Triangle<f64> = triangle(&gram);
            let cholesky = Cholesky::new(matrix.clone(), 0.5);
            let vectors = random(size, count, 2);
            let vectors = Vec::from_iter((0..count).map(|k| vectors.col_as_slice(k)));
            for ((vector, solved), product) in
                vectors.iter().zip(cholesky.solve_all(&vectors)).zip(products(&matrix, &vectors))
            {
                assert_near(&solved, &cholesky.solve(vector), 1e-11);
                assert_near(&product, &matrix.times(vector), 1e-12);
            }
            let inverse = dense_solve(&gram, 0.5, &Mat::identity(size, size));
            assert_near(&[cholesky.inverse_trace()], &[inverse.diagonal().column_vector().sum()], 1e-12);
        }
    }
}
