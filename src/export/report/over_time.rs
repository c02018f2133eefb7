//! The charts over time: actual and predicted values, and the error in each period of a backtest.

use super::axis::Axis;
use super::chart::{Chart, Point};
use super::html::{card, key, name};
use crate::model::{BacktestPeriod, Drawings, Model, Target};
use crate::runtime::time::{self, span_text};
use crate::source::meaning::TimeNumbers;

/// Lines of more points than this are drawn thin.
const FEW_POINTS: usize = 80;

/// There is none unless the rows have at least three times.
pub fn actual_and_predicted(model: &Model, target: usize, drawings: &Drawings) -> Option<String> {
    let (column, timeline) = (drawings.time_column.as_ref()?, drawings.timelines.get(target)?);
    let means = Some(timeline.means()).filter(|means| means.len() > 2)?;
    let is_counter = model.reading.time_numbers.get(column) == Some(&TimeNumbers::FewSeconds);
    let times = means.iter().map(|mean| mean[0]);
    let x = if is_counter { Axis::linear(times) } else { Axis::time(times) };
    let y = Axis::linear(means.iter().flat_map(|mean| [mean[1], mean[2]]));
    let mut chart = Chart::new(x, column, y, &model.targets[target].name);
    for (colour, side) in [1, 2].into_iter().enumerate() {
        let class = format!("c{colour}{}", if means.len() > FEW_POINTS { " thin" } else { "" });
        chart.line(means.iter().map(|mean| Point { x: mean[0], y: mean[side] }), &class);
    }
    let is_each_time = is_counter || means.windows(2).all(|pair| pair[1][0] - pair[0][0] > 2.0 * timeline.length());
    let when = match span_text(timeline.length()).as_str() {
        _ if is_each_time => "at each time".to_owned(),
        "1h" => "in each hour".to_owned(),
        "1d" => "on each day".to_owned(),
        "1w" => "in each week".to_owned(),
        span => format!("in each span of {span}"),
    };
    let caption = format!("The mean {} of the given rows {when}.", name(&model.targets[target].name));
    let picture = chart.finish("actual and predicted values over time") + &key(["actual", "predicted"]);
    Some(card("Actual and predicted over time", &caption, &picture))
}

pub fn backtest(target: &Target) -> Option<String> {
    let periods = Some(&target.insight.backtest).filter(|periods| !periods.is_empty())?;
    let start = |period: &BacktestPeriod| time::parse(&period.start, None).unwrap_or(f64::NAN);
    let y = Axis::linear(periods.iter().flat_map(|period| [0.0, period.rmse, period.baseline_rmse]));
    let mut chart = Chart::new(Axis::time(periods.iter().map(start)), "the start of the period", y, "RMSE");
    chart.line(periods.iter().map(|period| Point { x: start(period), y: period.rmse }), "c0");
    chart.line(periods.iter().map(|period| Point { x: start(period), y: period.baseline_rmse }), "c1");
    let picture = chart.finish("the error in each period") + &key(["the model", "the mean alone"]);
    Some(card(
        "Backtest",
        "The error in each period, under a fit to all the rows before it. Lower is better.",
        &picture,
    ))
}
