//! The fast path of [`Stage::expand`], for many rows of one fit under the commonest losses. It is the same code, arranged so
//! that the compiler takes several rows at once.

use super::expansion::Stage;
use crate::kernel::vectorised;
use crate::settings::Loss;
use crate::tally::LossSums;

/// The rows that are expanded side by side. Each of so many places has sums of its own.
const RUN: usize = 32;
const SUMS: usize = size_of::<LossSums>() / size_of::<f64>();

type Run = [f64; RUN];

/// The target, the linear predictor with its offset, the offset and the weight of some rows.
pub type Columns<'a> = [&'a [f64]; 4];

/// Each row's score and working weight.
pub struct Expanded {
    pub scores: Vec<f64>,
    pub weights: Vec<f64>,
}

#[inline(always)]
fn expand_runs(stage: &Stage, loss: Loss, columns: Columns, sums: &mut LossSums) -> Expanded {
    let rows = columns[0].len();
    let mut expanded = Expanded { scores: Vec::with_capacity(rows), weights: Vec::with_capacity(rows) };
    let mut by_place = [[0.0; RUN]; SUMS];
    for first in (0..rows).step_by(RUN) {
        // The last run is filled up with rows of weight 0.
        let count = RUN.min(rows - first);
        let mut run: [Run; 4] = [[0.0; RUN]; 4];
        for (to, column) in run.iter_mut().zip(columns) {
            to[..count].copy_from_slice(&column[first..first + count]);
        }
        let (mut scores, mut weights) = ([0.0; RUN], [0.0; RUN]);
        for place in 0..RUN {
            let mut of_row = LossSums::default();
            let row = [run[0][place], run[1][place], run[2][place], run[3][place]];
            (scores[place], weights[place]) = stage.expand(loss, row, &mut of_row);
            let of_row: [f64; SUMS] = bytemuck::cast(of_row);
            for sum in 0..SUMS {
                by_place[sum][place] += of_row[sum];
            }
        }
        expanded.scores.extend_from_slice(&scores[..count]);
        expanded.weights.extend_from_slice(&weights[..count]);
    }
    let totals: &mut [f64; SUMS] = bytemuck::cast_mut(sums);
    for (total, places) in totals.iter_mut().zip(&by_place) {
        *total += places.iter().sum::<f64>();
    }
    expanded
}

impl Stage {
    /// Expands all the rows, and adds them to `sums`. It gives nothing for a loss or a stage that has no fast path.
    pub fn expand_columns(&self, loss: Loss, columns: Columns, sums: &mut LossSums) -> Option<Expanded> {
        if self.start.is_some() {
            return None;
        }
        // Each arm is compiled for its own constants, which leaves its loop without a branch.
        let with = |baseline| Self { start: None, baseline, ..*self };
        vectorised!(match (loss, self.baseline) {
            (Loss::Logistic, None) => Some(expand_runs(&with(None), Loss::Logistic, columns, sums)),
            (Loss::Logistic, Some(at)) => Some(expand_runs(&with(Some(at)), Loss::Logistic, columns, sums)),
            (Loss::Poisson, None) => Some(expand_runs(&with(None), Loss::Poisson, columns, sums)),
            (Loss::Poisson, Some(at)) => Some(expand_runs(&with(Some(at)), Loss::Poisson, columns, sums)),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_expanded_as_their_rows_are() {
        let mut rng = fastrand::Rng::with_seed(2);
        for (loss, baseline) in [Loss::Logistic, Loss::Poisson].into_iter().flat_map(|of| [(of, None), (of, Some(0.3))])
        {
            let stage = Stage { baseline, ..Stage::default() };
            let mut column =
                |low: f64, high: f64| Vec::from_iter((0..3 * RUN + 5).map(|_| low + (high - low) * rng.f64()));
            let columns = [column(0.0, 1.0), column(-9.0, 9.0), column(-1.0, 1.0), column(0.0, 3.0)];
            let (mut fast, mut plain) = (LossSums::default(), LossSums::default());
            let expanded = stage.expand_columns(loss, columns.each_ref().map(Vec::as_slice), &mut fast).unwrap();
            for row in 0..columns[0].len() {
                let expected = stage.expand(loss, columns.each_ref().map(|column| column[row]), &mut plain);
                assert_eq!((expanded.scores[row], expanded.weights[row]), expected);
            }
            for (fast, plain) in
                bytemuck::cast::<_, [f64; SUMS]>(fast).into_iter().zip(bytemuck::cast::<_, [f64; SUMS]>(plain))
            {
                assert!((fast - plain).abs() <= 1e-12 * plain.abs().max(1.0), "{fast} is not {plain}");
            }
        }
    }
}
