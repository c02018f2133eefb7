//! Errors on rows that are left out of the fit, from the spectrum of all the rows. With G = (K + λI)⁻¹ on the centred
//! space, the residuals of the rows H under a fit to the others are (G_HH)⁻¹(Gy)_H. For one row that is (Gy)ᵢ/Gᵢᵢ.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};
use rayon::prelude::*;

use super::Dual;
use crate::kernel::{Real, Triangle};
use crate::runtime::error::Result;
use crate::solve::cholesky::Cholesky;
use crate::solve::choose::{Scores, in_batches};
use crate::solve::folds::too_few_to_hold_out;
use crate::solve::spectrum::Spectrum;
use crate::solve::together::PANEL;
use crate::solve::tridiagonal::parallelism;

/// The lambdas whose leave-one-out errors are found together, in the memory of a block.
const LAMBDAS_AT_ONCE: usize = 128;

impl<R: Real> Dual<'_, R> {
    /// The unit vector of each of `rows` in the basis of the tridiagonal form, as a column.
    fn basis(&self, spectrum: &Spectrum, rows: &[usize]) -> Mat<f64> {
        spectrum.tridiagonal.rotate(rows.len(), |i, column| self.reflection.entry(i, rows[column]))
    }

    /// The mean squared errors where each row is left out in turn.
    pub(super) fn leave_one_out(&self, spectrum: &Spectrum) -> Result<Scores> {
        let basis = self.basis(spectrum, &Vec::from_iter(0..self.root_weights.len()));
        let rows = basis.ncols();
        in_batches(&spectrum.grid, LAMBDAS_AT_ONCE, |lambdas| {
            let resolvent = spectrum.resolvent(lambdas);
            let of_panel = |first: usize| resolvent.forms(basis.subcols(first, PANEL.min(rows - first)));
            let diagonals: Vec<Mat<f64>> = (0..rows).into_par_iter().step_by(PANEL).map(of_panel).collect();
            let lambdas = spectrum.floored(lambdas);
            let of_target = |target: usize| {
                let fits = Vec::from_iter(lambdas.iter().map(|&lambda| (target, lambda)));
                let solutions = spectrum.rotated_solutions(&fits);
                let mut products = Mat::<f64>::zeros(rows, lambdas.len());
                matmul(&mut products, Accum::Replace, basis.transpose(), solutions, 1.0, parallelism(rows));
                let mean_at = |point: usize| {
                    let diagonal = diagonals.iter().flat_map(|panel| panel.col_as_slice(point));
                    let squares = products.col_as_slice(point).iter().zip(diagonal).map(|(a, b)| (a / b).powi(2));
                    squares.sum::<f64>() / self.statistics.sample.weight
                };
                (0..lambdas.len()).map(mean_at).collect()
            };
            Ok((0..self.rights.len()).map(of_target).collect())
        })
    }

    /// The mean squared errors on the rows that the store holds out.
    pub(super) fn holdout(&self, spectrum: &Spectrum) -> Result<Scores> {
        let mut rows = Vec::new();
        let mut first = 0;
        for chunk in &self.store.chunks {
            if chunk.is_held_out {
                rows.extend(first..first + chunk.rows);
            }
            first += chunk.rows;
        }
        if rows.is_empty() || rows.len() == self.root_weights.len() {
            return Err(too_few_to_hold_out());
        }
        let weight: f64 = rows.iter().map(|&row| self.root_weights[row].to_f64().powi(2)).sum();
        let basis = self.basis(spectrum, &rows);

        let mut scores = vec![Vec::new(); self.rights.len()];
        for &lambda in &spectrum.grid {
            self.store.monitor.check()?;
            let resolvent = spectrum.resolvent(&[lambda]);
            // Some columns of G_HH, and the same rows of Gy for each target.
            let of_panel = |first: usize| {
                let mut solved = basis.subcols(first, PANEL.min(rows.len() - first)).to_owned();
                for column in 0..solved.ncols() {
                    resolvent.solve_in_place(solved.col_as_slice_mut(column));
                }
                [&basis, &spectrum.rotated].map(|left| {
                    let mut product = Mat::<f64>::zeros(left.ncols(), solved.ncols());
                    matmul(&mut product, Accum::Replace, left.transpose(), &solved, 1.0, Par::Seq);
                    product
                })
            };
            let panels: Vec<[Mat<f64>; 2]> = (0..rows.len()).into_par_iter().step_by(PANEL).map(of_panel).collect();
            let block =
                Cholesky::factor(Triangle::from_fn(rows.len(), |i, j| panels[i / PANEL][0][(j, i % PANEL)]), 0.0);
            for (target, scores) in scores.iter_mut().enumerate() {
                let right = Vec::from_iter((0..rows.len()).map(|i| panels[i / PANEL][1][(target, i % PANEL)]));
                let residuals = block.solve(&right);
                let error = f64::dot(&residuals, &residuals) / weight;
                scores.push(if block.is_singular() { f64::INFINITY } else { error });
            }
        }
        Ok(scores)
    }
}
