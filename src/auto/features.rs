//! The features of one term in the rows of the sample. The rows are in eight folds, each a run of them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::band::{Band, ByFold};
use crate::kernel::{LANES, dot, vectorised};
use crate::terms::{Exact, between_knots};

const MISSING: u32 = u32::MAX;

/// Each fold of `rows` rows, with its rows.
pub fn folds(rows: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (0..LANES).map(move |fold| (fold, fold * rows / LANES..(fold + 1) * rows / LANES))
}

/// One factor: levels, or the hats of a curve.
pub struct Axis {
    /// The number of its levels or knots.
    pub size: usize,
    /// Each row's level, or the knot on its left.
    pub codes: Vec<u32>,
    /// For a curve, the hat of the knot on each row's right.
    shares: Vec<f32>,
}

impl Axis {
    /// `size` levels.
    pub fn of_codes(codes: Vec<u32>, size: usize) -> Self {
        Self { size, codes, shares: Vec::new() }
    }

    /// A level for each distinct key.
    pub fn of_keys(keys: impl Iterator<Item = u64>) -> Self {
        let mut known = HashMap::<_, _, foldhash::fast::RandomState>::default();
        let codes = Vec::from_iter(keys.map(|key| {
            let next = known.len() as u32;
            *known.entry(key).or_insert(next)
        }));
        Self::of_codes(codes, known.len())
    }

    pub fn of_curve(values: &[f64], knots: &[Exact]) -> Self {
        let place = |&value: &f64| match between_knots(value, knots) {
            _ if value.is_nan() => (MISSING, 0.0),
            (left, share) => (left as u32, share as f32),
        };
        let (codes, shares) = values.iter().map(place).unzip();
        Self { size: knots.len(), codes, shares }
    }

    /// The levels of each two that share a row.
    pub fn of_pairs(&self, other: &Self) -> Self {
        Self::of_keys(self.codes.iter().zip(&other.codes).map(|(&a, &b)| u64::from(a) << 32 | u64::from(b)))
    }

    pub fn is_curve(&self) -> bool {
        !self.shares.is_empty()
    }

    /// A level for each knot, which has the rows that are nearest to it, and one for the missing values.
    pub fn rounded(&self) -> Self {
        let nearest = |(&code, &share): (&u32, &f32)| {
            if code == MISSING { self.size as u32 } else { code + u32::from(share > 0.5) }
        };
        Self::of_codes(self.codes.iter().zip(&self.shares).map(nearest).collect(), self.size + 1)
    }
}

/// The cells of one or two axes. They are numbered so that a row's are close together, and ΦᵀΦ is a narrow band.
pub struct Grid {
    /// Each row's first cell.
    first: Vec<u32>,
    /// How far each of a row's cells is from its first.
    offsets: Vec<usize>,
    curves: Vec<Arc<Axis>>,
    /// Their number, without those of the rows in which a curve's argument is missing, which come last.
    pub count: usize,
}

/// Runs `$body` with `$n` as a constant, which is the number of cells that a row has.
macro_rules! with_row_cells {
    ($cells:expr, $n:ident, $body:expr) => {
        match $cells.curves.len() {
            0 => with_row_cells!(@ 1, $n, $body),
            1 => with_row_cells!(@ 2, $n, $body),
            _ => with_row_cells!(@ 4, $n, $body),
        }
    };
    (@ $count:literal, $n:ident, $body:expr) => {{
        const $n: usize = $count;
        vectorised!($body)
    }};
}

impl Grid {
    pub fn new(axes: &[Arc<Axis>]) -> Self {
        let mut axes = axes.to_vec();
        axes.sort_by_key(|axis| axis.is_curve());
        if let [a, b] = &axes[..]
            && !b.is_curve()
        {
            axes = vec![Arc::new(a.of_pairs(b))];
        }
        let count = axes.iter().map(|axis| axis.size).product::<usize>();
        let mut first = axes[0].codes.clone();
        for axis in &axes[1..] {
            for (first, &code) in first.iter_mut().zip(&axis.codes) {
                *first = first.saturating_mul(axis.size as u32).saturating_add(code);
            }
        }
        first.iter_mut().for_each(|first| *first = (*first).min(count as u32));
        axes.retain(|axis| axis.is_curve());
        let offsets = match &axes[..] {
            [] => vec![0],
            [_] => vec![0, 1],
            [_, inner, ..] => vec![0, 1, inner.size, inner.size + 1],
        };
        Self { first, offsets, curves: axes, count }
    }

    fn reach(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }

    /// The categories that the term has in a fit of all rows.
    pub fn categories(&self) -> usize {
        self.offsets.len()
    }

    /// Calls `visit` with each of `rows`, and with its cells and their values.
    #[inline(always)]
    fn each_row<const N: usize>(&self, rows: Range<usize>, mut visit: impl FnMut(usize, [(usize, f64); N])) {
        let offsets: [usize; N] = std::array::from_fn(|k| self.offsets[k]);
        let inner = self.curves.last().map_or(&[][..], |curve| &curve.shares);
        let outer = self.curves.first().map_or(&[][..], |curve| &curve.shares);
        for row in rows {
            let hat =
                |shares: &[f32], is_right: bool| f64::from(if is_right { shares[row] } else { 1.0 - shares[row] });
            let mut cells = [(self.first[row] as usize, 1.0); N];
            for (k, (cell, value)) in cells.iter_mut().enumerate() {
                *cell += offsets[k];
                *value = match N {
                    1 => 1.0,
                    2 => hat(inner, k == 1),
                    _ => hat(outer, k > 1) * hat(inner, k % 2 == 1),
                };
            }
            visit(row, cells);
        }
    }
}

pub enum Features {
    Cells(Grid),
    /// Columns of numbers.
    Numbers(Vec<Vec<f64>>),
}

/// Φᵀ times the weighted residuals. Each lane has its own residuals, and takes them over the rows of the other folds,
/// and over those of its own.
pub struct ResidualSums {
    pub training: Vec<ByFold>,
    pub held_out: Vec<ByFold>,
}

impl Features {
    pub fn count(&self) -> usize {
        match self {
            Self::Cells(cells) => cells.count + cells.reach() + 1,
            Self::Numbers(columns) => columns.len(),
        }
    }

    /// ΦᵀWΦ over each fold's own rows.
    pub fn gram(&self, weights: &[f64]) -> Band {
        let reach = if let Self::Cells(cells) = self { cells.reach() } else { self.count() - 1 };
        let mut gram = Band::zeros(self.count(), reach);
        for (fold, rows) in folds(weights.len()) {
            match self {
                Self::Cells(cells) => with_row_cells!(cells, N, {
                    cells.each_row::<N>(
                        rows,
                        #[inline(always)]
                        |row, in_row| {
                            for (k, &(cell, value)) in in_row.iter().enumerate() {
                                for &(earlier, theirs) in &in_row[..=k] {
                                    gram.at(cell, earlier).0[fold] += weights[row] * value * theirs;
                                }
                            }
                        },
                    )
                }),
                Self::Numbers(columns) => {
                    for (j, column) in columns.iter().enumerate() {
                        let weighted = Vec::from_iter(rows.clone().map(|row| weights[row] * column[row]));
                        for (earlier, theirs) in columns[..=j].iter().enumerate() {
                            gram.at(j, earlier).0[fold] = dot(&weighted, &theirs[rows.clone()]);
                        }
                    }
                }
            }
        }
        gram
    }

    pub fn project(&self, weights: &[f64], residuals: &[ByFold]) -> ResidualSums {
        let mut all = vec![ByFold::default(); self.count()];
        let mut held_out = all.clone();
        for (fold, rows) in folds(weights.len()) {
            // A fold's own lane gains just its own rows between here and the end of the loop.
            held_out.iter_mut().zip(&all).for_each(|(sum, all)| sum.0[fold] = -all.0[fold]);
            match self {
                Self::Cells(cells) => with_row_cells!(cells, N, {
                    cells.each_row::<N>(
                        rows,
                        #[inline(always)]
                        |row, in_row| {
                            let weighted = residuals[row].scaled(weights[row]);
                            for (cell, value) in in_row {
                                all[cell].add_scaled(value, &weighted);
                            }
                        },
                    )
                }),
                Self::Numbers(columns) => vectorised!(for row in rows {
                    let weighted = residuals[row].scaled(weights[row]);
                    for (sum, column) in all.iter_mut().zip(columns) {
                        sum.add_scaled(column[row], &weighted);
                    }
                }),
            }
            held_out.iter_mut().zip(&all).for_each(|(sum, all)| sum.0[fold] += all.0[fold]);
        }
        let training = all.iter().zip(&held_out).map(|(all, held)| all.zip(held, |all, held| all - held)).collect();
        ResidualSums { training, held_out }
    }

    /// Takes Φ times `coefficients` off the residuals.
    pub fn subtract(&self, coefficients: &[ByFold], residuals: &mut [ByFold]) {
        let rows = 0..residuals.len();
        match self {
            Self::Cells(cells) => with_row_cells!(cells, N, {
                cells.each_row::<N>(
                    rows,
                    #[inline(always)]
                    |row, in_row| {
                        for (cell, value) in in_row {
                            residuals[row].add_scaled(-value, &coefficients[cell]);
                        }
                    },
                )
            }),
            Self::Numbers(columns) => vectorised!(for row in rows {
                let mut residual = residuals[row];
                for (coefficient, column) in coefficients.iter().zip(columns) {
                    residual.add_scaled(-column[row], coefficient);
                }
                residuals[row] = residual;
            }),
        }
    }
}
