//! Estimates how many levels the input has, from its first rows.

use crate::pass::Pass;
use crate::runtime::error::Result;
use crate::tally::{Category, Tally};

/// The rows of the sample.
const SAMPLE_ROWS: u64 = 200_000;
/// The growth of the levels is measured over the sample's rows from this share of them on.
const GROWTH_FROM: f64 = 0.85;

/// The levels of each categorical term: counted if the sample is the whole input, and else estimated by Heaps' law.
/// That has them grow as a power of the rows, which is 1 while every row has new ones, and 0 once none has.
pub fn estimate_levels(pass: Pass) -> Result<Vec<usize>> {
    let categories = pass.encoding.layout.term_categories().count();
    if categories == 0 {
        return Ok(Vec::new());
    }
    let counts = |tally: &Tally| Vec::from_iter((0..categories).map(|term| tally.levels.count(Category(term))));
    let mut earlier = (0, Vec::new());
    let sample = pass.sample(SAMPLE_ROWS, |tally| {
        if (tally.rows as f64) < GROWTH_FROM * SAMPLE_ROWS as f64 {
            earlier = (tally.rows, counts(tally));
        }
    })?;
    let found = counts(&sample);
    let Some(rows) = pass.dataset.rows.filter(|&rows| sample.rows >= SAMPLE_ROWS && rows > sample.rows) else {
        return Ok(found);
    };
    let (earlier_rows, earlier_counts) = earlier;
    let estimate = |(&levels, &before): (&usize, &usize)| {
        let power = (levels as f64 / before as f64).ln() / (sample.rows as f64 / earlier_rows as f64).ln();
        (levels as f64 * (rows as f64 / sample.rows as f64).powf(power.min(1.0))) as usize
    };
    Ok(found.iter().zip(&earlier_counts).map(estimate).collect())
}

/// The most memory that the pairs of terms with these levels take, in the moments and in the solver.
pub fn pair_bytes(levels: &[usize], rows: u64) -> usize {
    const BYTES_PER_PAIR: usize = 28;
    let with_earlier =
        |term: usize| levels[..term].iter().map(move |&other| other.saturating_mul(levels[term]).min(rows as usize));
    (0..levels.len()).flat_map(with_earlier).fold(0, usize::saturating_add).saturating_mul(BYTES_PER_PAIR)
}
