//! Exact leave-one-out errors along the whole path: a row's is e/(1 − h), with h its leverage.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};

use super::spectrum::Spectrum;
use super::system::System;
use super::tridiagonal::Resolvent;
use super::{Design, Sample};
use crate::kernel::{Double, Real};
use crate::tile::{Shape, Tile};

pub struct LeaveOut {
    shape: Shape,
    fills: Vec<f64>,
    centres: Vec<Double>,
    /// For each feature, Qᵀ times its scaled unit vector; and last, for minus the indicators' means.
    basis: Mat<f64>,
    resolvent: Resolvent,
    points: usize,
    /// The intercept's share of the leverage, for a row of weight 1.
    base: f64,
    decay: Option<(f64, f64)>,
}

impl LeaveOut {
    pub(super) fn new<R: Real>(
        system: &System<R>,
        spectrum: &Spectrum,
        grid: &[f64],
        fills: Vec<f64>,
        design: &Design,
        sample: Sample,
    ) -> Self {
        let (shape, features) = (design.shape, design.groups.len());
        let entry = |i: usize, j: usize| match system.live[i] {
            own if own == j => system.inverse_scales[i],
            own if j == features && own >= shape.dense => -system.centres[design.column(own)].high,
            _ => 0.0,
        };
        let (basis, resolvent) =
            (spectrum.tridiagonal.rotate(features + 1, entry), spectrum.resolvent(grid, 0..design.shape.targets));
        let (centres, base) = (system.centres.clone(), sample.intercept / sample.weight);
        Self { shape, fills, centres, basis, resolvent, points: grid.len(), base, decay: design.decay }
    }

    /// The sums that `add` keeps: one for each target and lambda.
    pub fn sums(&self) -> usize {
        self.shape.targets * self.points
    }

    pub fn scratch(&self, rows: usize) -> usize {
        8 * rows * self.basis.nrows()
    }

    /// Adds a tile's weighted squared errors. `indicators` gives the number of each of its codes.
    pub fn add(&self, tile: &mut Tile, indicators: &[usize], sums: &mut [f64]) {
        let (Shape { dense, .. }, rows, factor) =
            (self.shape, tile.rows, super::weight_factor(self.decay, tile.weight_exponent));
        tile.fill_gaps(|j| self.fills[j]);
        for (j, centre) in self.centres.iter().enumerate().take(self.shape.numbers()) {
            tile.numbers.column_mut(j)[..rows].iter_mut().for_each(|x| *x = (*x - centre.high) - centre.low);
        }
        let x = MatRef::from_column_major_slice_with_stride(tile.numbers.values(), rows, dense, tile.numbers.stride());
        let mut rotated = Mat::from_fn(self.basis.nrows(), rows, |i, _| self.basis[(i, self.basis.ncols() - 1)]);
        matmul(&mut rotated, Accum::Add, self.basis.subcols(0, dense), x.transpose(), 1.0, Par::Seq);
        let mut forms = Vec::new();
        for row in 0..rows {
            let (t, weight) = (rotated.col_as_slice_mut(row), tile.weight(row) * factor);
            tile.codes
                .iter()
                .for_each(|codes| f64::axpy(t, 1.0, self.basis.col_as_slice(dense + indicators[codes[row] as usize])));
            self.resolvent.forms(t, &mut forms);
            let (leverages, predictions) = forms.split_at(self.points);
            for (target, (sums, predictions)) in
                sums.chunks_mut(self.points).zip(predictions.chunks(self.points)).enumerate()
            {
                let y = tile.numbers.column(dense + target)[row];
                for ((sum, prediction), leverage) in sums.iter_mut().zip(predictions).zip(leverages) {
                    *sum += weight * ((y - prediction) / (1.0 - weight * (self.base + leverage))).powi(2);
                }
            }
        }
    }
}
