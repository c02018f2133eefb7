//! Histograms of predictions and residuals. Their ranges come from the model, so one pass fills them.

use crate::model::Target;

/// The cells along each side of the grid, and the bars of the residuals.
pub const CELLS: usize = 48;

#[derive(Clone)]
pub struct Bins {
    /// The values that the grid covers, and the residuals that the bars do.
    pub values: (f64, f64),
    pub residuals: (f64, f64),
    /// By predicted value, then by actual value.
    pub grid: Vec<u64>,
    pub bars: Vec<u64>,
    /// The rows outside the grid, and outside the bars.
    pub outside: [u64; 2],
}

fn cell(value: f64, (low, high): (f64, f64)) -> Option<usize> {
    Some((value - low) / (high - low))
        .filter(|share| (0.0..1.0).contains(share))
        .map(|share| (share * CELLS as f64) as usize)
}

impl Bins {
    pub fn new(target: &Target) -> Self {
        let (mean, error) = (target.insight.mean, target.held_out_rmse.unwrap_or(target.rmse));
        let spread = target.baseline_rmse.max(1e-9 * mean.abs()).max(f64::MIN_POSITIVE);
        let reach = 5.0 * error.max(1e-9 * spread);
        Self {
            values: (mean - 4.0 * spread, mean + 4.0 * spread),
            residuals: (-reach, reach),
            grid: vec![0; CELLS * CELLS],
            bars: vec![0; CELLS],
            outside: [0; 2],
        }
    }

    pub fn add(&mut self, actual: &[f64], predicted: &[f64]) {
        for (&actual, &predicted) in actual.iter().zip(predicted) {
            let place = cell(predicted, self.values).zip(cell(actual, self.values));
            *place.map_or(&mut self.outside[0], |(across, up)| &mut self.grid[across * CELLS + up]) += 1;
            *cell(actual - predicted, self.residuals).map_or(&mut self.outside[1], |bar| &mut self.bars[bar]) += 1;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let ours = self.grid.iter_mut().chain(&mut self.bars).chain(&mut self.outside);
        ours.zip(other.grid.iter().chain(&other.bars).chain(&other.outside)).for_each(|(ours, theirs)| *ours += theirs);
    }
}
