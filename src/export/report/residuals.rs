//! The charts of the rows that the report was given: predicted against actual values, and the residuals.

use std::ops::Range;

use super::axis::Axis;
use super::chart::{Chart, Point};
use super::html::card;
use crate::model::{Bins, CELLS, Scores};
use crate::runtime::words::{counted, number, percent};

const BAR_OPACITY: f64 = 0.85;

/// A cell of the grid that holds some rows.
struct Cell {
    predicted: Range<f64>,
    actual: Range<f64>,
    rows: u64,
}

/// The values in one of the [`CELLS`] equal parts of `whole`.
fn part_of(whole: &Range<f64>, index: usize) -> Range<f64> {
    let edge = |index: usize| whole.start + (whole.end - whole.start) * index as f64 / CELLS as f64;
    edge(index)..edge(index + 1)
}

fn occupied_cells(bins: &Bins) -> Vec<Cell> {
    let mut cells = Vec::new();
    for (index, &rows) in bins.grid.iter().enumerate() {
        if rows > 0 {
            let predicted = part_of(&bins.values, index / CELLS);
            let actual = part_of(&bins.values, index % CELLS);
            cells.push(Cell { predicted, actual, rows });
        }
    }
    cells
}

/// Rises steeply from a floor, so that a cell of one row still shows beside the fullest.
fn opacity(rows: u64, most_rows: u64) -> f64 {
    0.1 + 0.9 * (rows as f64 / most_rows as f64).powf(0.4)
}

/// The end of a caption, if some rows are not drawn.
fn off_the_chart(rows: u64) -> String {
    if rows == 0 { String::new() } else { format!(" Off the chart: {}.", counted(rows, "row")) }
}

/// What a caption says if the predictions are quantiles, whose residuals are not meant to centre on 0.
fn about_quantile(scores: &Scores) -> Option<String> {
    let below = percent(scores.loss.as_ref()?.share_below?);
    Some(format!(" The predictions are quantiles, not means: {below} of the actual values are at or below them."))
}

pub fn predicted_against_actual(bins: &Bins, scores: &Scores, rows: u64) -> String {
    let cells = occupied_cells(bins);
    let mut edges = Vec::new();
    for cell in &cells {
        edges.extend([cell.predicted.start, cell.predicted.end, cell.actual.start, cell.actual.end]);
    }
    let axis = Axis::linear(edges.iter().copied());
    let mut chart = Chart::new(axis, "predicted", axis, "actual");
    let most_rows = cells.iter().map(|cell| cell.rows).max().unwrap_or(1);
    for cell in &cells {
        chart.rectangle(&cell.predicted, &cell.actual, opacity(cell.rows, most_rows), "");
    }
    let low = edges.iter().copied().reduce(f64::min).unwrap_or(f64::MAX);
    let high = edges.iter().copied().reduce(f64::max).unwrap_or(f64::MIN);
    chart.line([Point { x: low, y: low }, Point { x: high, y: high }], "ideal");

    let mut caption =
        format!("{}; darker cells hold more. A perfect model would have them all on the dashes.", counted(rows, "row"));
    caption.extend(about_quantile(scores));
    caption += &off_the_chart(bins.rows_outside_grid);
    card("Predicted against actual", &caption, &chart.finish("predicted against actual values"))
}

pub fn histogram(bins: &Bins, scores: &Scores, rows: u64) -> String {
    let percents: Vec<f64> = bins.bars.iter().map(|&bar| 100.0 * bar as f64 / rows as f64).collect();
    let x = Axis::linear([bins.residuals.start, bins.residuals.end]);
    let y = Axis::linear(percents.iter().copied().chain([0.0]));
    let mut chart = Chart::new(x, "actual − predicted", y, "% of rows");
    for (index, &percent) in percents.iter().enumerate() {
        chart.rectangle(&part_of(&bins.residuals, index), &(0.0..percent), BAR_OPACITY, "");
    }
    chart.vertical_line(0.0, "");

    let mut caption = format!("RMSE {}, mean absolute error {}.", number(scores.rmse), number(scores.mae));
    caption.extend(about_quantile(scores));
    caption += &off_the_chart(bins.rows_outside_bars);
    card("Residuals", &caption, &chart.finish("a histogram of the residuals"))
}
