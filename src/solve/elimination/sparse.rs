//! The sparse Cholesky factorisation of the Schur complement, in approximate minimum degree (AMD) order. Levels that mix
//! badly, and so stall conjugate gradients, are those whose factor has little fill.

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
use crate::kernel::{Real, SparseRows, vectorised};
use crate::runtime::error::Result;

/// The most memory that an entry of the matrix or of its factor takes, with its copies.
pub const ENTRY_BYTES: usize = 48;
/// The columns of the matrix are formed in this many runs, each with scratch space of its own.
const RUNS: usize = 16;

/// The lower triangle of the scaled Schur complement, in compressed columns.
pub struct SparseMatrix {
    starts: Vec<u32>,
    rows: Vec<u32>,
    values: Vec<f64>,
    scales: Vec<f64>,
}

impl SparseMatrix {
    /// Forms the matrix, unless it has more than `most` entries.
    pub fn new<R: Real>(schur: &Schur<R>, most: usize) -> Option<Self> {
        let neighbours = &neighbours(schur.block);
        let scales = schur.scales();
        let size = scales.len();
        let most = most.min(i32::MAX as usize / 4);
        let count = AtomicUsize::new(0);
        let of_run = |run: Range<usize>| {
            let mut sums = vec![0.0; size];
            let mut last_column = vec![u32::MAX; size];
            let mut part = Self { starts: Vec::new(), rows: Vec::new(), values: Vec::new(), scales: Vec::new() };
            for j in run {
                let start = part.rows.len();
                schur.column(j, neighbours, |i, term| {
                    if std::mem::replace(&mut last_column[i], j as u32) != j as u32 {
                        part.rows.push(i as u32);
                    }
                    sums[i] += term;
                });
                let rows = &mut part.rows[start..];
                rows.sort_unstable();
                let scaled = |&i: &u32| std::mem::take(&mut sums[i as usize]) * scales[i as usize] * scales[j];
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
    pub fn new(matrix: &SparseMatrix, most_entries: usize, most_multiplications: f64) -> Option<Self> {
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
}

/// L, or the entries of the inverse where L has one. Each row of `columns` is a column of that, from its diagonal down.
pub struct Factored {
    columns: SparseRows<f64>,
    places: Vec<u32>,
    scales: Vec<f64>,
}

pub struct SparseFactor(Factored);
pub struct SelectedInverse(Factored);

impl SparseFactor {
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
        let pattern = analysis.simplicial();
        let starts = pattern.col_ptr().iter().map(|&start| start as usize).collect();
        let columns = SparseRows { starts, columns: pattern.row_idx().to_vec(), values };
        let scales = analysis.order.iter().map(|&level| matrix.scales[level as usize]).collect();
        Ok(Self(Factored { columns, places: analysis.places.clone(), scales }))
    }

    pub fn pivots(&self) -> Pivots {
        pivots(self.0.scales.iter().enumerate().map(|(j, &scale)| (self.0.columns.row(j).1[0].powi(2), scale)))
    }

    pub fn solve(&self, right: &[Lanes<f64>]) -> Panel<f64> {
        let Factored { columns, places, scales } = &self.0;
        let mut x = right.to_vec();
        for (right, &place) in right.iter().zip(places) {
            x[place as usize] = right.scaled(scales[place as usize]);
        }
        vectorised!({
            for j in 0..x.len() {
                let (rows, values) = columns.row(j);
                x[j] = x[j].scaled(values[0].recip());
                scatter(&rows[1..], &values[1..], &x[j].scaled(-1.0), &mut x);
            }
            for j in (0..x.len()).rev() {
                let (rows, values) = columns.row(j);
                x[j] = x[j].zip(&gather(&rows[1..], &values[1..], &x), |a, b| a - b).scaled(values[0].recip());
            }
        });
        places.iter().map(|&place| x[place as usize].scaled(scales[place as usize])).collect()
    }

    /// The recurrence of Takahashi, Fagan and Chin, from the last column to the first. With l the column j of L below
    /// its diagonal, over that diagonal, and Z the inverse,
    ///
    /// ```text
    /// Zᵢⱼ = −Σₖ Zᵢₖlₖ        Zⱼⱼ = 1/Lⱼⱼ² − Σₖ lₖZₖⱼ
    /// ```
    ///
    /// Every entry that it needs is in the pattern of L, so Z takes the place of L.
    pub fn inverse(self) -> SelectedInverse {
        let mut factored = self.0;
        let columns = &mut factored.columns;
        let size = columns.height();
        // Both are 0 outside the present column's rows.
        let mut multipliers = vec![0.0; size];
        let mut products = vec![0.0; size];
        let mut is_in_column = vec![false; size];
        for j in (0..size).rev() {
            let root = columns.row(j).1[0];
            for (k, value) in columns.entries(j).skip(1) {
                multipliers[k] = value / root;
                is_in_column[k] = true;
            }
            for (k, _) in columns.entries(j).skip(1) {
                let mut own = multipliers[k] * columns.row(k).1[0];
                for (i, entry) in columns.entries(k).skip(1).filter(|&(i, _)| is_in_column[i]) {
                    products[i] += entry * multipliers[k];
                    own += entry * multipliers[i];
                }
                products[k] += own;
            }
            let start = columns.starts[j];
            let mut diagonal = (root * root).recip();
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

impl SelectedInverse {
    /// An entry of S⁻¹ where S has one.
    #[inline]
    pub fn get(&self, i: usize, j: usize) -> f64 {
        let Factored { columns, places, scales } = &self.0;
        let i = places[i] as usize;
        let j = places[j] as usize;
        columns.get(i.min(j), i.max(j)).map_or(0.0, |entry| entry * scales[i] * scales[j])
    }
}
