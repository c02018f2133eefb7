//! The entries of the inverse of the levels' block H, from those of S⁻¹. For an eliminated level with d = 1/(D + λ) and
//! the pairs p,
//!
//! ```text
//! its own entry = d + d²·pᵀS⁻¹p        its entries with the rest = −d·S⁻¹p
//! ```

use std::sync::OnceLock;

use faer::Mat;
use rayon::prelude::*;

use super::iterative::EstimatedInverse;
use super::schur::{ROWS_TOGETHER, Schur};
use super::sparse::SelectedInverse;
use crate::kernel::{Double, Real, SparseRows, converted, vectorised};
use crate::solve::variance::LevelCovariance;

/// S⁻¹, at least where S has entries.
pub enum Inverse {
    /// Its lower triangle.
    Dense(Mat<f64>),
    Selected(SelectedInverse<f64>),
    Precise(SelectedInverse<Double>),
    Estimated(EstimatedInverse),
}

/// pᵀS⁻¹p for a sparse p, from `get(i, j)` with i ≥ j.
#[inline(always)]
fn form_by_entries<R: Real, W: Real>(columns: &[u32], values: &[R], get: impl Fn(usize, usize) -> W) -> f64 {
    let mut form = W::default();
    for (place, (&j, &value)) in columns.iter().zip(values).enumerate() {
        let entry: W = converted(value);
        let later = columns[place + 1..].iter().zip(&values[place + 1..]);
        let shared = W::total(later.map(|(&i, &value)| get(i as usize, j as usize) * converted(value)));
        form += entry * (entry * get(j as usize, j as usize) + (shared + shared));
    }
    form.to_f64()
}

impl Inverse {
    #[inline]
    fn get(&self, i: usize, j: usize) -> f64 {
        match self {
            Self::Dense(lower) => lower[(i.max(j), i.min(j))],
            Self::Selected(selected) => selected.get(i, j),
            Self::Precise(selected) => selected.get(i, j).high,
            Self::Estimated(estimated) => estimated.get(i, j),
        }
    }

    #[inline(always)]
    fn form<R: Real>(&self, columns: &[u32], values: &[R]) -> f64 {
        match self {
            Self::Dense(lower) => form_by_entries(columns, values, |i, j| lower[(i, j)]),
            Self::Selected(selected) => form_by_entries(columns, values, |i, j| selected.get(i, j)),
            Self::Precise(selected) => form_by_entries(columns, values, |i, j| selected.get(i, j)),
            Self::Estimated(estimated) => estimated.form(columns, values),
        }
    }

    /// Sets `product` to S⁻¹p at the entries of a sparse p.
    fn times<R: Real>(&self, columns: &[u32], values: &[R], product: &mut [f64]) {
        if let Self::Estimated(estimated) = self {
            return estimated.times(columns, values, product);
        }
        for (product, &j) in product.iter_mut().zip(columns) {
            let entries = columns.iter().zip(values).map(|(&i, value)| (i as usize, value.widen()));
            *product = match self {
                Self::Precise(inverse) => Double::total(entries.map(|(i, p)| p * inverse.get(i, j as usize))).high,
                _ => entries.map(|(i, value)| value.high * self.get(i, j as usize)).sum(),
            };
        }
    }

    /// The diagonal of H⁻¹.
    pub fn diagonal<R: Real>(&self, schur: &Schur<R>) -> Vec<f64> {
        let mut diagonal = vec![0.0; schur.block.eliminated()];
        diagonal.par_chunks_mut(ROWS_TOGETHER / 8).enumerate().for_each(|(chunk, entries)| {
            vectorised!(for (entry, row) in entries.iter_mut().zip(chunk * (ROWS_TOGETHER / 8)..) {
                let (columns, weights) = schur.block.pairs.row(row);
                let inverse = schur.inverses[row].to_f64();
                *entry = inverse + inverse * (inverse * self.form(columns, weights));
            })
        });
        diagonal.extend((0..schur.block.rest()).map(|level| self.get(level, level)));
        diagonal
    }

    /// H⁻¹, with this diagonal, at the pairs that occur. With `is_whole`, H itself if it is small enough to invert whole.
    pub fn covariance<R: Real>(&self, schur: &Schur<R>, diagonal: Vec<f64>, is_whole: bool) -> LevelCovariance {
        let block = schur.block;
        let eliminated = block.eliminated();
        let of_pairs = |values, diagonal_of_h| LevelCovariance {
            eliminated,
            variances: diagonal,
            pairs: SparseRows { starts: block.pairs.starts.clone(), columns: block.pairs.columns.clone(), values },
            diagonal: diagonal_of_h,
            rest: OnceLock::new(),
        };
        if is_whole && block.rest() > 0 && matches!(self, Self::Dense(_)) {
            let weights = block.pairs.values.iter().map(|weight| weight.to_f64()).collect();
            return of_pairs(weights, schur.diagonal_of_block());
        }
        let of_level = |level: usize| {
            let (columns, weights) = block.pairs.row(level);
            let Some(inverse) = schur.inverses.get(level).map(|inverse| -inverse.to_f64()) else {
                return columns.iter().map(|&other| self.get(level - eliminated, other as usize)).collect();
            };
            let mut values = Vec::from_iter(weights.iter().map(|weight| weight.to_f64()));
            self.times(columns, weights, &mut values);
            values.iter_mut().for_each(|value| *value *= inverse);
            values
        };
        of_pairs((0..block.size()).into_par_iter().flat_map_iter(of_level).collect(), Vec::new())
    }
}
