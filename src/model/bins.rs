//! Histograms of predictions and residuals. Their ranges come from the model, so one pass fills them.

use std::ops::Range;

use crate::model::{Model, Target};

/// The cells along each side of the grid, and the bars of the residuals.
pub const CELLS: usize = 48;
/// The grid covers this many of the target's standard deviations on each side of its mean.
const GRID_REACH: f64 = 4.0;
const TRANSFORMED_GRID_REACH: f64 = 2.5;
/// The bars cover this many times the model's RMSE on each side of 0.
const BARS_REACH: f64 = 5.0;
/// The least relative width of a range, so that a constant target or a perfect fit still has one.
const LEAST_WIDTH: f64 = 1e-9;

#[derive(Clone)]
pub struct Bins {
    /// The values that each side of the grid covers.
    pub values: Range<f64>,
    /// The residuals that the bars cover.
    pub residuals: Range<f64>,
    /// The rows in each cell: by predicted value, then by actual value.
    pub grid: Vec<u64>,
    /// The rows in each bar.
    pub bars: Vec<u64>,
    pub rows_outside_grid: u64,
    pub rows_outside_bars: u64,
}

/// Which of the [`CELLS`] equal parts of `range` holds `value`.
fn cell(value: f64, range: &Range<f64>) -> Option<usize> {
    let share = (value - range.start) / (range.end - range.start);
    (0.0..1.0).contains(&share).then_some((share * CELLS as f64) as usize)
}

fn add_counts(totals: &mut [u64], counts: &[u64]) {
    for (total, count) in totals.iter_mut().zip(counts) {
        *total += count;
    }
}

impl Bins {
    pub fn new(model: &Model, target: &Target) -> Self {
        let mean = target.insight.mean;
        let spread = target.baseline_rmse.max(LEAST_WIDTH * mean.abs()).max(f64::MIN_POSITIVE);
        let error = target.expected_rmse().max(LEAST_WIDTH * spread);
        let error = error * model.response.slope(mean);
        // The inverse of a logarithm would leave most of a wide grid empty.
        let reach = spread * if model.transform().is_some() { TRANSFORMED_GRID_REACH } else { GRID_REACH };
        Self {
            values: model.response.prediction(mean - reach)..model.response.prediction(mean + reach),
            residuals: (-BARS_REACH * error)..(BARS_REACH * error),
            grid: vec![0; CELLS * CELLS],
            bars: vec![0; CELLS],
            rows_outside_grid: 0,
            rows_outside_bars: 0,
        }
    }

    pub fn add(&mut self, actual: &[f64], predicted: &[f64]) {
        for (&actual, &predicted) in actual.iter().zip(predicted) {
            match (cell(predicted, &self.values), cell(actual, &self.values)) {
                (Some(across), Some(up)) => self.grid[across * CELLS + up] += 1,
                _ => self.rows_outside_grid += 1,
            }
            match cell(actual - predicted, &self.residuals) {
                Some(bar) => self.bars[bar] += 1,
                None => self.rows_outside_bars += 1,
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        add_counts(&mut self.grid, &other.grid);
        add_counts(&mut self.bars, &other.bars);
        self.rows_outside_grid += other.rows_outside_grid;
        self.rows_outside_bars += other.rows_outside_bars;
    }
}
