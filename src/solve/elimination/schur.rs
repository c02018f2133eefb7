//! The Schur complement that is left when the term with the most levels is eliminated.
//!
//! With D that term's weights, P its pairs with the rest, A the block of the rest, and λ and Λ their penalties,
//!
//! ```text
//! S = A + Λ − Pᵀ(D + λ)⁻¹P
//! ```
//!
//! It is applied to panels without being formed, or is formed a column at a time.

use std::ops::Range;

use rayon::prelude::*;

use super::levels::{LevelBlock, LevelTerm};
use super::panel::{Lanes, Panel, RUN, converted, zeros};
use crate::kernel::{Real, SparseRows, Unsorted, addresses, prefetch_all, prefetch_at, vectorised};

/// A pivot below this share of its level's own weight is rounding, and the level depends on those before it.
pub const LEAST_PIVOT: f64 = 1e-11;
/// The rows that one thread takes at a time.
pub const ROWS_TOGETHER: usize = 1 << 10;

/// How far ahead scattered rows are prefetched.
const ROWS_AHEAD: usize = 4;

pub struct Schur<'a, R> {
    pub block: &'a LevelBlock<R>,
    /// The penalty on each level of each term.
    pub penalties: Vec<f64>,
    /// (D + λ)⁻¹, or 0 for a level with neither weight nor penalty.
    pub inverses: Vec<R>,
    /// The diagonal of A + Λ.
    pub diagonal: Vec<R>,
    /// The levels of the rest whose effects can be fixed at 0.
    pub references: Vec<bool>,
}

/// For each level of the rest, the eliminated levels that share a row with it. This is the pattern of Pᵀ.
pub type Neighbours = SparseRows<()>;

struct Transposed<'a, R>(&'a LevelBlock<R>);

impl<R: Real> Unsorted<()> for Transposed<'_, R> {
    fn height(&self) -> usize {
        self.0.rest()
    }

    fn each_in(&self, levels: Range<usize>, mut visit: impl FnMut(usize, u32, ())) {
        for row in 0..self.0.eliminated() {
            for (level, _) in self.0.pairs.entries(row).filter(|(level, _)| levels.contains(level)) {
                visit(level, row as u32, ());
            }
        }
    }
}

pub fn neighbours<R: Real>(block: &LevelBlock<R>) -> Neighbours {
    SparseRows::new(Transposed(block).starts(), &Transposed(block))
}

impl<'a, R: Real> Schur<'a, R> {
    pub fn new(block: &'a LevelBlock<R>, penalties: Vec<f64>) -> Self {
        let mut inverses = Vec::with_capacity(block.eliminated());
        let mut diagonal = Vec::with_capacity(block.rest());
        for (term, &penalty) in block.terms.iter().zip(&penalties) {
            let penalised = block.weights[term.levels.clone()].iter().map(|&weight| weight + penalty.into());
            if term.levels.start == 0 {
                inverses.extend(penalised.map(|sum| if sum.to_f64() > 0.0 { R::from(1.0) / sum } else { sum }));
            } else {
                diagonal.extend(penalised);
            }
        }
        let references = block.references(|term| penalties[term] == 0.0 && block.terms[term].is_partition);
        Self { block, penalties, inverses, diagonal, references }
    }

    /// The terms that are unpenalised, and so stand in for the intercept.
    pub fn fixed_effects(&self) -> impl Iterator<Item = &'a LevelTerm> {
        let terms = self.block.terms.iter().zip(&self.penalties);
        terms.filter(|&(term, &penalty)| term.is_partition && penalty == 0.0).map(|(term, _)| term)
    }

    /// The sum of what `add` makes of each stripe of the block's rows, which it is given as eliminated ones and others.
    fn sum_over_stripes<W: Real>(&self, add: impl Fn(Range<usize>, Range<usize>, &mut [Lanes<W>]) + Sync) -> Panel<W> {
        let eliminated = self.block.eliminated();
        let of_stripe = |runs: &Vec<Range<usize>>| {
            let mut sums = zeros(self.block.rest());
            for rows in runs {
                let middle = eliminated.clamp(rows.start, rows.end);
                add(rows.start..middle, middle..rows.end, &mut sums);
            }
            sums
        };
        let mut parts: Vec<Panel<W>> = self.block.stripes.par_iter().map(of_stripe).collect();
        let mut total = parts.remove(0);
        total.par_chunks_mut(RUN).enumerate().for_each(|(run, total)| {
            vectorised!(for part in &parts {
                for (total, part) in total.iter_mut().zip(&part[run * RUN..]) {
                    *total = total.zip(part, |a, b| a + b);
                }
            })
        });
        total
    }

    /// Sx, in the precision of x.
    pub fn multiply<W: Real>(&self, x: &[Lanes<W>]) -> Panel<W> {
        let block = self.block;
        let first = block.eliminated();
        self.sum_over_stripes(|eliminated, others, out: &mut [Lanes<W>]| {
            vectorised!({
                for row in eliminated {
                    let effect = block.gather(row, x).scaled(converted(-self.inverses[row]));
                    block.scatter(row, &effect, out);
                }
                for row in others {
                    let level = row - first;
                    let mut sum = block.gather(row, x);
                    sum.add_scaled(converted(self.diagonal[level]), &x[level]);
                    out[level] = out[level].zip(&sum, |a, b| a + b);
                    block.scatter(row, &x[level], out);
                }
            })
        })
    }

    /// The right side for S, given one for all the levels: b₂ − Pᵀ(D + λ)⁻¹b₁.
    pub fn reduce(&self, right: &[Lanes<R>]) -> Panel<R> {
        let first = self.block.eliminated();
        self.sum_over_stripes(|eliminated, others, out: &mut [Lanes<R>]| {
            vectorised!({
                for row in eliminated {
                    self.block.scatter(row, &right[row].scaled(-self.inverses[row]), out);
                }
                for row in others {
                    out[row - first] = out[row - first].zip(&right[row], |a, b| a + b);
                }
            })
        })
    }

    /// Given a right side b₁ above the rest's solution x₂, replaces b₁ with the solution (D + λ)⁻¹(b₁ − Px₂).
    pub fn back_substitute(&self, levels: &mut [Lanes<R>]) {
        let (eliminated, rest) = levels.split_at_mut(self.block.eliminated());
        eliminated.par_chunks_mut(ROWS_TOGETHER).enumerate().for_each(|(chunk, rights)| {
            vectorised!(for (right, row) in rights.iter_mut().zip(chunk * ROWS_TOGETHER..) {
                *right = right.zip(&self.block.gather(row, rest), |a, b| a - b).scaled(self.inverses[row]);
            })
        });
    }

    /// D + λ and then the diagonal of A + Λ, with 0 for a reference.
    pub fn diagonal_of_block(&self) -> Vec<f64> {
        let eliminated =
            self.block.weights[..self.inverses.len()].iter().map(|&weight| weight + self.penalties[0].into());
        let rest = self.diagonal.iter().zip(&self.references);
        let rest = rest.map(|(&entry, &is_reference)| if is_reference { R::default() } else { entry });
        eliminated.chain(rest).map(|entry| entry.to_f64()).collect()
    }

    /// The diagonal of S.
    pub fn diagonal_of_complement(&self) -> Vec<f64> {
        let of_stripe = |runs: &Vec<Range<usize>>| {
            let mut sums = vec![0.0; self.block.rest()];
            for row in runs.iter().cloned().flatten().filter(|&row| row < self.inverses.len()) {
                let inverse = self.inverses[row].to_f64();
                for (level, weight) in self.block.pairs.entries(row) {
                    sums[level] += weight.to_f64() * (weight.to_f64() * inverse);
                }
            }
            sums
        };
        let mut diagonal = Vec::from_iter(self.diagonal.iter().map(|entry| entry.to_f64()));
        for sums in self.block.stripes.par_iter().map(of_stripe).collect::<Vec<_>>() {
            f64::axpy(&mut diagonal, -1.0, &sums);
        }
        diagonal
    }

    /// What each row and column of S is multiplied by before it is factored, so that [`LEAST_PIVOT`] holds for all. A
    /// reference gets 0, and so is dropped.
    pub fn scales(&self) -> Vec<f64> {
        let scale = |(entry, &is_reference): (&R, &bool)| match entry.to_f64() {
            entry if entry > 0.0 && !is_reference => entry.sqrt().recip(),
            _ => 0.0,
        };
        self.diagonal.iter().zip(&self.references).map(scale).collect()
    }

    /// Whether `pivots` dropped any level but the references and those with no rows.
    pub fn has_dependencies(&self, pivots: &Pivots) -> bool {
        pivots.dropped > self.scales().iter().filter(|&&scale| scale == 0.0).count()
    }

    /// Calls `add` with the rows and the terms of the sums that are column `j` of S, from the diagonal down.
    #[inline(always)]
    pub fn column<W: Real>(&self, j: usize, neighbours: &Neighbours, mut add: impl FnMut(usize, W)) {
        let pairs = &self.block.pairs;
        add(j, converted(self.diagonal[j]));
        for (i, weight) in pairs.entries(self.block.eliminated() + j) {
            add(i, converted(weight));
        }
        let rows = neighbours.row(j).0;
        for (k, &row) in rows.iter().enumerate() {
            // The rows are scattered, so each is fetched ahead: first where it is, and then its entries.
            if let Some(&[near, .., far]) = rows.get(k + ROWS_AHEAD..k + 2 * ROWS_AHEAD) {
                prefetch_at(&pairs.starts, far as usize);
                prefetch_at(&self.inverses, far as usize);
                let (columns, weights) = pairs.row(near as usize);
                prefetch_all(addresses(columns));
                prefetch_all(addresses(weights));
            }
            let (columns, weights) = pairs.row(row as usize);
            let place = columns.partition_point(|&column| (column as usize) < j);
            let factor = -converted::<R, W>(weights[place]) * converted(self.inverses[row as usize]);
            for (&i, &weight) in columns[place..].iter().zip(&weights[place..]) {
                add(i as usize, factor * converted(weight));
            }
        }
    }

    /// What the eliminated term adds to the determinant.
    pub fn eliminated_pivots(&self) -> Pivots {
        let mut pivots = Pivots::default();
        for inverse in self.inverses.iter().map(|inverse| inverse.to_f64()) {
            if inverse > 0.0 {
                pivots.log_determinant -= inverse.ln();
            } else {
                pivots.dropped += 1;
            }
        }
        pivots
    }
}

/// What the pivots of a factorisation show.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pivots {
    /// Over those that are kept.
    pub log_determinant: f64,
    /// The standard error of that, if it is estimated.
    pub log_determinant_error: f64,
    /// The levels that depend on others, and whose effects are fixed at 0.
    pub dropped: usize,
    /// The most times that a level's own weight is larger than its pivot. Rounding grows by about as much.
    pub cancellation: f64,
}
