//! The block of ΦᵀWΦ that is levels by levels, for the terms that are kept sparse.
//!
//! The levels are numbered term by term. The first term has the most, and is the one that is eliminated. The levels of
//! the other terms are *the rest*, and the columns of `pairs` number those from 0.

use std::ops::Range;

use rayon::prelude::*;

use super::panel::{Lanes, converted, gather, scatter};
use crate::kernel::{Real, SparseRows, Unsorted, addresses, prefetch_all, prefetch_at};
use crate::moments::{Indicator, IndicatorSet, Sums};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::solve::Design;

/// The most stripes of rows that threads share, and the least entries in one: in all, and for each level of the rest.
const MOST_STRIPES: usize = 8;
const STRIPE_ENTRIES: usize = 100_000;
const STRIPE_ENTRIES_PER_LEVEL: usize = 16;
const RUNS_IN_A_STRIPE: usize = 16;
/// A panel of this size stays in the level 2 cache. The rows of a larger one are prefetched that many entries ahead, and the
/// entries themselves further still. Products otherwise spend most of their time waiting for both.
const CACHED_BYTES: usize = 1 << 18;
const ENTRIES_AHEAD: usize = 48;
const STREAM_BYTES_AHEAD: usize = 2048;

pub struct LevelTerm {
    pub set: IndicatorSet,
    pub levels: Range<usize>,
    /// Whether its levels add up to 1 in every row, so that they can stand in for the intercept.
    pub is_partition: bool,
}

pub struct LevelBlock<R> {
    pub terms: Vec<LevelTerm>,
    /// The diagonal: Σw for each level.
    pub weights: Vec<R>,
    /// The upper triangle: for each level, Σw with each level of a later term.
    pub pairs: SparseRows<R>,
    /// Each has runs of rows from all over the block, so that all take as long. They depend on the data alone, and so do
    /// sums over them.
    pub stripes: Vec<Vec<Range<usize>>>,
    /// Whether any term is crossed with a number. Its levels can then be nearly, but not quite, combinations of others.
    pub has_numbers: bool,
}

/// The pairs of a block, as the sums have them.
struct PairsOfTerms<'a, R: Real> {
    sums: &'a Sums<R>,
    terms: &'a [LevelTerm],
}

impl<R: Real> Unsorted<R> for PairsOfTerms<'_, R> {
    fn height(&self) -> usize {
        self.terms.last().map_or(0, |term| term.levels.end)
    }

    fn each_in(&self, rows: Range<usize>, mut visit: impl FnMut(usize, u32, R)) {
        for (k, term) in self.terms.iter().enumerate() {
            let first_row = term.levels.start;
            let [start, end] =
                [rows.start, rows.end].map(|row| (row.clamp(first_row, term.levels.end) - first_row) as u32);
            if start == end {
                continue;
            }
            for later in &self.terms[k + 1..] {
                let first_column = (later.levels.start - self.terms[0].levels.end) as u32;
                self.sums.indicators.each_pair_of(term.set, start..end, later.set, |row, column, weight| {
                    visit(first_row + row as usize, first_column + column, weight);
                });
            }
        }
    }
}

impl<R: Real> LevelBlock<R> {
    /// The block of the terms `sets`, and what it leaves of the budget.
    pub fn new(sums: &Sums<R>, design: &Design, sets: &[IndicatorSet], budget: Budget) -> Result<(Self, Budget)> {
        let mut has_values = vec![false; design.shape.categories + 1];
        let mut has_numbers = has_values.clone();
        for level in &design.levels {
            has_values[level.indicator.set.0] = level.has_values;
            has_numbers[level.indicator.set.0] = level.has_numbers;
        }
        let has_numbers = sets.iter().any(|set| has_numbers[set.0]);
        let mut terms = Vec::new();
        let mut weights = Vec::new();
        for &set in sets {
            let first = weights.len();
            weights.extend_from_slice(sums.indicators.squares(set));
            terms.push(LevelTerm { set, levels: first..weights.len(), is_partition: !has_values[set.0] });
        }
        let eliminated = terms.first().map_or(0, |term| term.levels.end);
        let entries = PairsOfTerms { sums, terms: &terms };
        let starts = entries.starts();
        let bytes = SparseRows::<R>::bytes(weights.len(), starts[weights.len()]) + size_of_val(&weights[..]);
        let budget = budget.reserve(bytes, &format!("solving for {} levels", weights.len()))?;
        let pairs = SparseRows::new(starts, &entries);
        // Each stripe adds to a copy of its own of a panel, so it must have enough entries to be worth that.
        let worth_it = pairs.columns.len() / (STRIPE_ENTRIES + STRIPE_ENTRIES_PER_LEVEL * (weights.len() - eliminated));
        let count = 1 << worth_it.clamp(1, MOST_STRIPES).ilog2();
        let runs = pairs.even_runs(if count == 1 { 1 } else { count * RUNS_IN_A_STRIPE });
        let stripes = (0..count).map(|stripe| runs[stripe..].iter().step_by(count).cloned().collect()).collect();
        Ok((Self { terms, weights, pairs, stripes, has_numbers }, budget))
    }

    /// The number of all its levels, of those that are eliminated, and of the rest.
    pub fn size(&self) -> usize {
        self.weights.len()
    }

    pub fn eliminated(&self) -> usize {
        self.terms.first().map_or(0, |term| term.levels.end)
    }

    pub fn rest(&self) -> usize {
        self.size() - self.eliminated()
    }

    /// Starts loading the entries that come some way after a row of `pairs`, and gives the columns of those that come soon.
    #[inline(always)]
    fn look_ahead(&self, row: usize) -> &[u32] {
        let (columns, weights) = self.pairs.row(row);
        for Range { start, end } in [addresses(columns), addresses(weights)] {
            prefetch_all(start + STREAM_BYTES_AHEAD..end + STREAM_BYTES_AHEAD);
        }
        let all = &self.pairs.columns;
        &all[(self.pairs.starts[row] + ENTRIES_AHEAD).min(all.len() - columns.len())..]
    }

    /// A row of `pairs` times a panel, in a loop over the rows in order.
    #[inline(always)]
    pub fn gather<W: Real>(&self, row: usize, x: &[Lanes<W>]) -> Lanes<W> {
        let (columns, weights) = self.pairs.row(row);
        if size_of_val(x) <= CACHED_BYTES {
            return gather(columns, weights, x);
        }
        let mut sum = Lanes::default();
        for ((&column, &weight), &soon) in columns.iter().zip(weights).zip(self.look_ahead(row)) {
            prefetch_at(x, soon as usize);
            sum.add_scaled(converted(weight), &x[column as usize]);
        }
        sum
    }

    /// Adds each entry of such a row, times x, to its column's row of a panel.
    #[inline(always)]
    pub fn scatter<W: Real>(&self, row: usize, x: &Lanes<W>, to: &mut [Lanes<W>]) {
        let (columns, weights) = self.pairs.row(row);
        if size_of_val(to) <= CACHED_BYTES {
            return scatter(columns, weights, x, to);
        }
        for ((&column, &weight), &soon) in columns.iter().zip(weights).zip(self.look_ahead(row)) {
            prefetch_at(to, soon as usize);
            to[column as usize].add_scaled(converted(weight), x);
        }
    }

    /// Each of its levels, in order.
    pub fn indicators(&self) -> impl Iterator<Item = Indicator> {
        let of_term = |term: &LevelTerm| {
            let set = term.set;
            (0..term.levels.len() as u32).map(move |code| Indicator { set, code })
        };
        self.terms.iter().flat_map(of_term)
    }

    /// Σw(the sum of a row's effects)², which is aᵀNa for this block N.
    pub fn sum_of_squares(&self, effects: &[R]) -> R {
        let rest = &effects[self.eliminated()..];
        let of_level = |level: usize| {
            let shared = R::total(self.pairs.entries(level).map(|(other, weight)| weight * rest[other]));
            effects[level] * (self.weights[level] * effects[level] + shared + shared)
        };
        let of_stripes: Vec<R> =
            self.stripes.par_iter().map(|runs| R::total(runs.iter().cloned().flatten().map(of_level))).collect();
        R::total(of_stripes)
    }

    /// For each level of the rest, whether it is a reference: one whose effect can be fixed at 0 with no loss.
    ///
    /// Two unpenalised terms can trade a constant within each connected component of the graph of their pairs. So each
    /// such term gets a reference in each of its components with one earlier term, the one that gives the most.
    pub fn references(&self, is_unpenalised: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut is_reference = vec![false; self.rest()];
        let unpenalised = Vec::from_iter((0..self.terms.len()).filter(|&k| is_unpenalised(k)).map(|k| &self.terms[k]));
        for (place, term) in unpenalised.iter().enumerate() {
            let partners = unpenalised[..place].iter().map(|partner| self.heaviest_of_components(term, partner));
            for level in partners.max_by_key(Vec::len).unwrap_or_default() {
                is_reference[term.levels.start - self.eliminated() + level] = true;
            }
        }
        is_reference
    }

    /// The code of the heaviest level of `term` in each component that the levels of `partner` connect, by union-find.
    fn heaviest_of_components(&self, term: &LevelTerm, partner: &LevelTerm) -> Vec<usize> {
        let weights = &self.weights[term.levels.clone()];
        let first = term.levels.start - self.eliminated();
        let mut parents = Vec::from_iter(0..weights.len());
        let mut components = parents.len();
        for row in partner.levels.clone() {
            let columns = self.pairs.row(row).0.iter().map(|&column| (column as usize).wrapping_sub(first));
            let mut joined = None;
            for level in columns.filter(|&level| level < weights.len()) {
                let root = root_of(&mut parents, level);
                let other = *joined.get_or_insert(root);
                if other != root {
                    let heavier = if weights[root].to_f64() > weights[other].to_f64() { root } else { other };
                    parents[root] = heavier;
                    parents[other] = heavier;
                    joined = Some(heavier);
                    components -= 1;
                }
            }
            if components == 1 {
                break;
            }
        }
        (0..parents.len()).filter(|&level| parents[level] == level).collect()
    }
}

/// The root of a node's tree. The path to it is halved on the way.
fn root_of(parents: &mut [usize], mut node: usize) -> usize {
    while parents[node] != node {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    node
}
