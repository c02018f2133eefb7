//! The sparse Cholesky factorisation of the Schur complement, in approximate minimum degree (AMD) order. Levels that mix
//! badly, and so stall conjugate gradients, are those whose factor has little fill.
//!
//! It is also the one method that can work in double-double throughout, as crosses of a number far from 0 may need.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::LltRegularization;
use faer::perm::PermRef;
use faer::sparse::linalg::cholesky::simplicial::SymbolicSimplicialCholesky;
use faer::sparse::linalg::cholesky::{
    CholeskySymbolicParams, SymbolicCholesky, SymbolicCholeskyRaw, SymmetricOrdering, factorize_symbolic_cholesky,
};
use faer::sparse::linalg::{SupernodalThreshold, amd};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use faer::{Par, Side};
use rayon::prelude::*;

use super::dense::{HUGE_PIVOT, overflow, pivots};
use super::panel::{Lanes, Panel, gather, scatter};
use super::schur::{LEAST_PIVOT, Pivots, Schur, neighbours};
use crate::kernel::{Double, Real, SparseRows, vectorised};
use crate::runtime::error::Result;

/// The most memory that an entry of the matrix or of its factor takes, with its copies.
pub const ENTRY_BYTES: usize = 48;
/// The columns of the matrix are formed in this many runs, each with scratch space of its own.
const RUNS: usize = 16;

/// The lower triangle of the scaled Schur complement, in compressed columns.
pub struct SparseMatrix<W = f64> {
    starts: Vec<u32>,
    rows: Vec<u32>,
    values: Vec<W>,
    scales: Vec<f64>,
}

impl<W: Real> SparseMatrix<W> {
    /// Forms the matrix, unless it has more than `most` entries.
    pub fn new<R: Real>(schur: &Schur<R>, most: usize) -> Option<Self> {
        let neighbours = &neighbours(schur.block);
        let scales = schur.scales();
        let size = scales.len();
        let most = most.min(i32::MAX as usize / 4);
        let count = AtomicUsize::new(0);
        let of_run = |run: Range<usize>| {
            let mut sums = vec![W::default(); size];
            let mut last_column = vec![u32::MAX; size];
            let mut part = Self { starts: Vec::new(), rows: Vec::new(), values: Vec::new(), scales: Vec::new() };
            for j in run {
                let start = part.rows.len();
                schur.column(j, neighbours, |i, term: W| {
                    if std::mem::replace(&mut last_column[i], j as u32) != j as u32 {
                        part.rows.push(i as u32);
                    }
                    sums[i] += term;
                });
                let rows = &mut part.rows[start..];
                rows.sort_unstable();
                let scaled =
                    |&i: &u32| std::mem::take(&mut sums[i as usize]) * scales[i as usize].into() * scales[j].into();
                part.values.extend(rows.iter().map(scaled));
                part.starts.push(start as u32);
                if count.fetch_add(rows.len(), Ordering::Relaxed) + rows.len() > most {
                    return None;
                }
            }
            Some(part)
        };
        let parts: Vec<Self> = neighbours.even_runs(RUNS).into_par_iter().map(of_run).collect::<Option<_>>()?;
        let mut whole = Self { starts: Vec::new(), rows: Vec::new(), values: Vec::new(), scales };
        for part in parts {
            let before = whole.rows.len() as u32;
            whole.starts.extend(part.starts.iter().map(|start| before + start));
            whole.rows.extend(part.rows);
            whole.values.extend(part.values);
        }
        whole.starts.push(whole.rows.len() as u32);
        Some(whole)
    }

    fn pattern(&self) -> SymbolicSparseColMatRef<'_, u32> {
        let size = self.scales.len();
        SymbolicSparseColMatRef::new_checked(size, size, &self.starts, None, &self.rows)
    }
}

/// The order of the levels and the pattern of the factor, which are the same at any penalty.
pub struct Analysis {
    symbolic: SymbolicCholesky<u32>,
    /// The level at each place, and the place of each level.
    order: Vec<u32>,
    places: Vec<u32>,
}

impl Analysis {
    /// Orders a matrix, unless its factor would have more entries or take more multiplications than these.
    pub fn new<W: Real>(matrix: &SparseMatrix<W>, most_entries: usize, most_multiplications: f64) -> Option<Self> {
        let size = matrix.scales.len();
        let mut order = vec![0; size];
        let mut places = vec![0; size];
        let mut scratch = MemBuffer::new(amd::order_scratch::<u32>(size, matrix.rows.len()));
        let work =
            amd::order(&mut order, &mut places, matrix.pattern(), Default::default(), MemStack::new(&mut scratch))
                .ok()?;
        if work.n_div > most_entries as f64 || work.n_mult_subs_ldl > most_multiplications {
            return None;
        }
        let ordering = SymmetricOrdering::Custom(PermRef::new_checked(&order, &places, size));
        let simplicial = CholeskySymbolicParams {
            supernodal_flop_ratio_threshold: SupernodalThreshold::FORCE_SIMPLICIAL,
            ..Default::default()
        };
        let symbolic = factorize_symbolic_cholesky(matrix.pattern(), Side::Lower, ordering, simplicial).ok()?;
        Some(Self { symbolic, order, places })
    }

    fn simplicial(&self) -> &SymbolicSimplicialCholesky<u32> {
        match self.symbolic.raw() {
            SymbolicCholeskyRaw::Simplicial(simplicial) => simplicial,
            SymbolicCholeskyRaw::Supernodal(_) => unreachable!("a simplicial factor was asked for"),
        }
    }

    /// A factor with these entries, of a matrix with these scales.
    fn factored<W>(&self, values: Vec<W>, scales: &[f64]) -> Factored<W> {
        let pattern = self.simplicial();
        let starts = pattern.col_ptr().iter().map(|&start| start as usize).collect();
        let columns = SparseRows { starts, columns: pattern.row_idx().to_vec(), values };
        let scales = self.order.iter().map(|&level| scales[level as usize]).collect();
        Factored { columns, places: self.places.clone(), scales }
    }
}

/// L, or the entries of the inverse where L has one. Each row of `columns` is a column of that, from its diagonal down.
pub struct Factored<W> {
    columns: SparseRows<W>,
    places: Vec<u32>,
    scales: Vec<f64>,
}

pub struct SparseFactor<W>(Factored<W>);
pub struct SelectedInverse<W>(Factored<W>);

impl SparseFactor<f64> {
    pub fn new(matrix: SparseMatrix, analysis: &Analysis) -> Result<Self> {
        let symbolic = &analysis.symbolic;
        let mut values = vec![0.0; symbolic.len_val()];
        let mut scratch = MemBuffer::new(symbolic.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default()));
        let lower = SparseColMatRef::new(matrix.pattern(), &matrix.values);
        let stack = MemStack::new(&mut scratch);
        let dropping =
            LltRegularization { dynamic_regularization_delta: HUGE_PIVOT, dynamic_regularization_epsilon: LEAST_PIVOT };
        symbolic
            .factorize_numeric_llt(&mut values, lower, Side::Lower, dropping, Par::Seq, stack, Default::default())
            .map_err(overflow)?;
        Ok(Self(analysis.factored(values, &matrix.scales)))
    }
}

impl SparseFactor<Double> {
    /// The same factor in double-double, a column at a time: from column j of the matrix, each earlier column k that has
    /// an entry in row j is taken away Lⱼₖ times.
    pub fn precise(matrix: SparseMatrix<Double>, analysis: &Analysis) -> Self {
        let mut factored = analysis.factored(vec![Double::default(); analysis.symbolic.len_val()], &matrix.scales);
        let SparseRows { starts, columns: rows, values } = &mut factored.columns;
        for (level, ends) in matrix.starts.windows(2).enumerate() {
            for entry in ends[0] as usize..ends[1] as usize {
                let [a, b] = [level, matrix.rows[entry] as usize].map(|level| analysis.places[level]);
                let column = starts[a.min(b) as usize]..starts[a.min(b) as usize + 1];
                let place = rows[column.clone()].partition_point(|&row| row < a.max(b));
                values[column.start + place] = matrix.values[entry];
            }
        }
        drop(matrix);

        let size = starts.len() - 1;
        let mut sums = vec![Double::default(); size];
        // For each row, the entries of each finished column from that row down, if it is the column's next.
        let mut waiting: Vec<Vec<Range<usize>>> = vec![Vec::new(); size];
        vectorised!(for j in 0..size {
            let column = starts[j]..starts[j + 1];
            let earlier = std::mem::take(&mut waiting[j]);
            for entries in &earlier {
                let multiplier = values[entries.start];
                for entry in entries.clone() {
                    sums[rows[entry] as usize] += multiplier * values[entry];
                }
            }
            for entry in column.clone() {
                values[entry] -= std::mem::take(&mut sums[rows[entry] as usize]);
            }
            let pivot = values[column.start];
            let root = if pivot.high > LEAST_PIVOT * LEAST_PIVOT { pivot } else { HUGE_PIVOT.into() }.sqrt();
            let inverse = Double::from(1.0) / root;
            for value in &mut values[column.clone()] {
                *value = *value * inverse;
            }
            values[column.start] = root;
            for entries in earlier.into_iter().chain([column]).filter(|entries| entries.len() > 1) {
                waiting[rows[entries.start + 1] as usize].push(entries.start + 1..entries.end);
            }
        });
        Self(factored)
    }
}

impl<W: Real> SparseFactor<W> {
    pub fn pivots(&self) -> Pivots {
        let pivot = |j: usize| self.0.columns.row(j).1[0].to_f64().powi(2);
        pivots(self.0.scales.iter().enumerate().map(|(j, &scale)| (pivot(j), scale)))
    }

    pub fn solve(&self, right: &[Lanes<W>]) -> Panel<W> {
        let Factored { columns, places, scales } = &self.0;
        let one = W::from(1.0);
        let mut x = right.to_vec();
        for (right, &place) in right.iter().zip(places) {
            x[place as usize] = right.scaled(scales[place as usize].into());
        }
        vectorised!({
            for j in 0..x.len() {
                let (rows, values) = columns.row(j);
                x[j] = x[j].scaled(one / values[0]);
                scatter(&rows[1..], &values[1..], &x[j].scaled(-one), &mut x);
            }
            for j in (0..x.len()).rev() {
                let (rows, values) = columns.row(j);
                x[j] = x[j].zip(&gather(&rows[1..], &values[1..], &x), |a, b| a - b).scaled(one / values[0]);
            }
        });
        places.iter().map(|&place| x[place as usize].scaled(scales[place as usize].into())).collect()
    }

    /// The recurrence of Takahashi, Fagan and Chin, from the last column to the first. With l the column j of L below
    /// its diagonal, over that diagonal, and Z the inverse,
    ///
    /// ```text
    /// Zᵢⱼ = −Σₖ Zᵢₖlₖ        Zⱼⱼ = 1/Lⱼⱼ² − Σₖ lₖZₖⱼ
    /// ```
    ///
    /// Every entry that it needs is in the pattern of L, so Z takes the place of L.
    pub fn inverse(self) -> SelectedInverse<W> {
        let mut factored = self.0;
        let columns = &mut factored.columns;
        let size = columns.height();
        // Both are 0 outside the present column's rows.
        let mut multipliers = vec![W::default(); size];
        let mut products = vec![W::default(); size];
        let mut is_in_column = vec![false; size];
        for j in (0..size).rev() {
            let root = columns.row(j).1[0];
            for (k, value) in columns.entries(j).skip(1) {
                multipliers[k] = value / root;
                is_in_column[k] = true;
            }
            for (k, _) in columns.entries(j).skip(1) {
                let mut product = multipliers[k] * columns.row(k).1[0];
                for (i, entry) in columns.entries(k).skip(1).filter(|&(i, _)| is_in_column[i]) {
                    products[i] += entry * multipliers[k];
                    product += entry * multipliers[i];
                }
                products[k] += product;
            }
            let start = columns.starts[j];
            let mut diagonal = W::from(1.0) / (root * root);
            for entry in start + 1..columns.starts[j + 1] {
                let k = columns.columns[entry] as usize;
                let product = std::mem::take(&mut products[k]);
                columns.values[entry] = -product;
                diagonal += std::mem::take(&mut multipliers[k]) * product;
                is_in_column[k] = false;
            }
            columns.values[start] = diagonal;
        }
        SelectedInverse(factored)
    }
}

impl<W: Real> SelectedInverse<W> {
    /// An entry of S⁻¹ where S has one.
    #[inline]
    pub fn get(&self, i: usize, j: usize) -> W {
        let Factored { columns, places, scales } = &self.0;
        let i = places[i] as usize;
        let j = places[j] as usize;
        columns.get(i.min(j), i.max(j)).map_or(W::default(), |entry| entry * scales[i].into() * scales[j].into())
    }
}
