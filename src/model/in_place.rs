//! Predictions for a matrix in memory, as one product with the matrix where it lies. Its plain twin is the pass over
//! tiles, which takes over whenever there is a value to fill in or to refuse.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use ndarray::{Array2, ArrayView2, s};
use rayon::prelude::*;

use super::predictor::MANY_TARGETS;
use super::{Model, Scoring};
use crate::kernel::{Element, all_finite, dot_with, vectorised};
use crate::runtime::error::Result;
use crate::settings::Missing;
use crate::source::{Input, SparseView, View};
use crate::terms::{Role, Term};

/// A job of fewer products than this is done before other threads could start.
const FEW_PRODUCTS: usize = 1 << 18;
/// The values that one thread takes at once, and the fewest rows where they are multiplied as a matrix or by columns.
const BLOCK_VALUES: usize = 1 << 16;
const BLOCK_ROWS: usize = 512;

/// Writes the predictions of some rows, from the first on, to a row-major block.
type Writer<'a> = dyn Fn(usize, &mut [f64]) + Sync + 'a;

impl Model {
    /// The predictions, if the input is a matrix whose columns are the model's features and whose values are all finite.
    pub(super) fn predict_in_place(&self, input: &Input, scoring: &Scoring) -> Result<Option<Array2<f64>>> {
        let mut digits = itoa::Buffer::new();
        let is_of_matrix = self.columns().enumerate().all(|(j, name)| name.strip_prefix('x') == Some(digits.format(j)));
        if is_of_matrix { self.predict_by_position(input, scoring) } else { Ok(None) }
    }

    /// The predictions for a matrix that holds the model's [`columns`](Self::columns) in their order, whatever their
    /// names. There are none unless each is a feature as it is, and every value is finite.
    pub fn predict_by_position(&self, input: &Input, scoring: &Scoring) -> Result<Option<Array2<f64>>> {
        let has_missing_words = !(scoring.reading.na_values.is_empty() && self.reading.na_values.is_empty());
        if has_missing_words
            || self.groups.is_some()
            || !scoring.reading.rename.is_empty()
            || scoring.missing == Some(Missing::Drop)
        {
            return Ok(None);
        }
        match input.only_matrix() {
            Some(View::Single(x)) => self.predict_matrix(x.view(), scoring),
            Some(View::Double(x)) => self.predict_matrix(x.view(), scoring),
            None => Ok(None),
        }
    }

    /// The predictions for the rows of a sparse matrix, under a model of the one vector `x`. There are none if the
    /// matrix has another width, or a value that is not finite; [`predict`](Self::predict) deals with those.
    pub fn predict_sparse(&self, x: SparseView, scoring: &Scoring) -> Result<Option<Array2<f64>>> {
        let is_of_vector = matches!(&self.terms.columns[..], [only] if matches!(only.role, Role::Vector { .. }));
        if !is_of_vector || self.groups.is_some() || self.features.len() != x.columns || self.features[0] != "x[0]" {
            return Ok(None);
        }
        let write = |first: usize, to: &mut [f64]| {
            for (row, to) in (first..).zip(to.chunks_mut(self.targets.len())) {
                for (to, target) in to.iter_mut().zip(&self.targets) {
                    *to = target.intercept + x.dot(row, &target.coefficients);
                }
            }
        };
        self.in_blocks(x.rows(), BLOCK_ROWS, x.values.len(), scoring, &write)
    }

    /// Whether its features are just its columns, of which there are this many.
    fn has_plain_numbers(&self, columns: usize) -> bool {
        let is_itself = |(j, term): (usize, &Term)| term.is_plain() && term.factors[0].column().index() == j;
        self.features.len() == columns
            && self.terms.terms.len() == columns
            && self.terms.terms.iter().enumerate().all(is_itself)
            && self.terms.columns.iter().all(|column| column.role == Role::Number)
    }

    fn predict_matrix<T: Element + Sync>(&self, x: ArrayView2<T>, scoring: &Scoring) -> Result<Option<Array2<f64>>> {
        let (rows, columns) = x.dim();
        if !self.has_plain_numbers(columns) {
            return Ok(None);
        }
        let targets = &self.targets;
        let block_rows = (BLOCK_VALUES / columns.max(1)).max(1);
        let block_of = |first: usize, to: &[f64]| x.slice_move(s![first..first + to.len() / targets.len(), ..]);
        if targets.len() >= MANY_TARGETS {
            let coefficients = Mat::from_fn(columns, targets.len(), |j, k| targets[k].coefficients[j]);
            let intercepts = Vec::from_iter(targets.iter().map(|target| target.intercept));
            let write = |first: usize, to: &mut [f64]| {
                let block = block_of(first, to).mapv(Into::<f64>::into);
                let block = block.as_standard_layout();
                let features =
                    MatRef::from_row_major_slice(block.as_slice().unwrap_or_default(), block.nrows(), columns);
                to.chunks_mut(targets.len()).for_each(|row| row.copy_from_slice(&intercepts));
                let to = MatMut::from_row_major_slice_mut(to, block.nrows(), targets.len());
                matmul(to, Accum::Add, features, &coefficients, 1.0, Par::Seq);
            };
            let block_rows = block_rows.max(BLOCK_ROWS.min(BLOCK_VALUES * 8 / columns.max(1)));
            return self.in_blocks(rows, block_rows, x.len(), scoring, &write);
        }
        if let Some(values) = x.to_slice() {
            let write = |first: usize, to: &mut [f64]| {
                vectorised!(for (to, row) in to.chunks_mut(targets.len()).zip(first..) {
                    for (to, target) in to.iter_mut().zip(targets) {
                        *to = target.intercept + dot_with(&values[row * columns..][..columns], &target.coefficients);
                    }
                })
            };
            return self.in_blocks(rows, block_rows, x.len(), scoring, &write);
        }
        let Some(values) = x.reversed_axes().to_slice() else { return Ok(None) };
        let write = |first: usize, to: &mut [f64]| {
            for (k, target) in targets.iter().enumerate() {
                let mut sums = vec![target.intercept; to.len() / targets.len()];
                vectorised!(for (column, &theta) in values.chunks(rows).zip(&target.coefficients) {
                    sums.iter_mut().zip(&column[first..]).for_each(|(sum, &value)| *sum += theta * value.into());
                });
                to.iter_mut().skip(k).step_by(targets.len()).zip(sums).for_each(|(to, sum)| *to = sum);
            }
        };
        self.in_blocks(rows, block_rows.max(4 * BLOCK_ROWS), x.len(), scoring, &write)
    }

    /// Has `write` fill in the predictions of an input with this many rows and values. A value that is not finite
    /// makes its row's so too, even under a coefficient of 0.
    fn in_blocks(
        &self,
        rows: usize,
        block_rows: usize,
        values: usize,
        scoring: &Scoring,
        write: &Writer,
    ) -> Result<Option<Array2<f64>>> {
        let targets = self.targets.len();
        let mut predictions = vec![0.0; rows * targets];
        let monitor = &scoring.resources.monitor;
        let fill = |(block, to): (usize, &mut [f64])| {
            write(block * block_rows, to);
            let is_finite = all_finite(to);
            self.untransform(to, &mut []);
            is_finite && monitor.check().is_ok()
        };
        let is_done = if values * targets < FEW_PRODUCTS {
            predictions.chunks_mut(block_rows * targets).enumerate().all(fill)
        } else {
            let workers = scoring.resources.start_workers()?;
            workers.install(|| predictions.par_chunks_mut(block_rows * targets).enumerate().all(fill))
        };
        monitor.check()?;
        Ok(Array2::from_shape_vec((rows, targets), predictions).ok().filter(|_| is_done))
    }
}
