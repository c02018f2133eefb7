//! Exact leave-one-out errors along the whole path: a row's is e/(1 − h), with e its residual and h its
//! leverage. With G = QTQᵀ for a tridiagonal T, and t = Qᵀ times the centred, scaled row, h = w(1/Σw + tᵀ(T + λ)⁻¹t).

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};

use super::design::weight_factor;
use super::spectrum::Spectrum;
use super::system::System;
use super::tridiagonal::Resolvent;
use super::{Design, Sample};
use crate::kernel::{Double, Real, vectorised};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::tile::{Shape, Tile};

/// Sums of squared leave-one-out errors, which take a pass over the rows.
pub trait LeftOutErrors: Send + Sync {
    /// The memory that it holds.
    fn bytes(&self) -> usize;
    /// The number of the sums.
    fn sums(&self) -> usize;
    /// The memory that `add` takes.
    fn scratch(&self, rows: usize) -> usize;
    /// Adds a tile's weighted squared errors. `places` gives each of its levels, by term and code, its place among all.
    fn add(&self, tile: &mut Tile, places: &[Vec<usize>], sums: &mut [f64]);
}

/// Makes that pass within a budget, and returns the sums.
pub type LeftOutPass<'a> = &'a mut dyn FnMut(Box<dyn LeftOutErrors>, Budget) -> Result<Vec<f64>>;

pub struct LeaveOut {
    shape: Shape,
    /// What is imputed for each dense feature.
    means: Vec<f64>,
    /// Of each column of a tile.
    centres: Vec<Double>,
    /// For each feature, Qᵀ times its scaled unit vector; and last, for minus the indicators' means.
    basis: Mat<f64>,
    resolvent: Resolvent,
    /// (T + λ)⁻¹Qᵀb, as a column for each target and lambda.
    solutions: Mat<f64>,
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
        means: Vec<f64>,
        design: &Design,
        sample: Sample,
    ) -> Self {
        let shape = design.shape;
        let features = design.features();
        let entry = |row: usize, column: usize| {
            let feature = system.live[row];
            if column == feature {
                system.inverse_scales[row]
            } else if column == features && design.level(feature).is_some() {
                -system.centres.features[feature].high * system.inverse_scales[row]
            } else {
                0.0
            }
        };
        let mut solutions = Mat::zeros(system.live.len(), shape.targets * grid.len());
        for target in 0..shape.targets {
            let resolvent = spectrum.resolvent(grid, target..target + 1);
            for lane in 0..grid.len() {
                resolvent.back_substitute(lane, solutions.col_as_slice_mut(target * grid.len() + lane));
            }
        }
        Self {
            shape,
            means,
            centres: [&system.centres.features[..shape.dense], &system.centres.targets].concat(),
            basis: spectrum.tridiagonal.rotate(features + 1, entry),
            resolvent: spectrum.resolvent(grid, 0..0),
            solutions,
            points: grid.len(),
            base: sample.intercept / sample.weight,
            decay: design.decay,
        }
    }
}

/// There is a sum for each target and lambda.
impl LeftOutErrors for LeaveOut {
    fn bytes(&self) -> usize {
        size_of::<f64>() * (self.basis.nrows() + 8) * (self.basis.ncols() + self.solutions.ncols() + 2 * self.points)
    }

    fn sums(&self) -> usize {
        self.shape.targets * self.points
    }

    fn scratch(&self, rows: usize) -> usize {
        size_of::<f64>() * rows * (self.basis.nrows() + 2 * self.points)
    }

    fn add(&self, tile: &mut Tile, places: &[Vec<usize>], sums: &mut [f64]) {
        let dense = self.shape.dense;
        let rows = tile.rows;
        tile.impute(|feature| self.means[feature]);
        tile.complete_crosses(|_, column| self.means[column]);
        for (column, centre) in self.centres.iter().enumerate() {
            for x in &mut tile.numbers.column_mut(column)[..rows] {
                *x = (*x - centre.high) - centre.low;
            }
        }
        let x = MatRef::from_column_major_slice_with_stride(tile.numbers.values(), rows, dense, tile.numbers.stride());
        let mut rotated = Mat::from_fn(self.basis.nrows(), rows, |i, _| self.basis[(i, self.basis.ncols() - 1)]);
        matmul(&mut rotated, Accum::Add, self.basis.subcols(0, dense), x.transpose(), 1.0, Par::Seq);

        let factor = weight_factor(self.decay, tile.weight_exponent);
        let mut forms = Vec::new();
        // √w/(1 − h), for each row and lambda.
        let mut inflations = Mat::zeros(rows, self.points);
        for row in 0..rows {
            let t = rotated.col_as_slice_mut(row);
            for (term, (codes, places)) in tile.codes.iter().zip(places).enumerate() {
                f64::axpy(t, tile.value(term, row), self.basis.col_as_slice(dense + places[codes[row] as usize]));
            }
            self.resolvent.forms(t, &mut forms);
            let weight = tile.weight(row) * factor;
            for (lane, leverage) in forms[..self.points].iter().enumerate() {
                inflations[(row, lane)] = weight.sqrt() / (1.0 - weight * (self.base + leverage));
            }
        }
        let mut errors = Mat::zeros(rows, self.points);
        for (target, sums) in sums.chunks_mut(self.points).enumerate() {
            let solutions = self.solutions.subcols(target * self.points, self.points);
            matmul(&mut errors, Accum::Replace, rotated.transpose(), solutions, 1.0, Par::Seq);
            let y = tile.numbers.column(dense + target);
            for (lane, sum) in sums.iter_mut().enumerate() {
                let errors = errors.col_as_slice_mut(lane);
                let pairs = errors.iter_mut().zip(y).zip(inflations.col_as_slice(lane));
                vectorised!(pairs.for_each(|((predicted, y), inflation)| *predicted = (y - *predicted) * inflation));
                *sum += f64::dot(errors, errors);
            }
        }
    }
}
