//! The error in each period of a backtest.

use super::axis::Axis;
use super::chart::{Chart, Point};
use super::html::{card, escape};
use crate::model::{BacktestPeriod, Target};
use crate::runtime::time::{self, DAY};

pub fn chart(target: &Target) -> Option<String> {
    let periods = &target.insight.backtest;
    let first = &periods.first()?.start;
    let origin = time::parse(first, None).ok()?;
    let day = |period: &BacktestPeriod| (time::parse(&period.start, None).unwrap_or(origin) - origin) / DAY;
    let y = Axis::linear(periods.iter().flat_map(|period| [0.0, period.rmse, period.baseline_rmse]));
    let mut chart = Chart::new(Axis::linear(periods.iter().map(day)), &format!("days from {first}"), y, "RMSE");
    chart.line(periods.iter().map(|period| Point { x: day(period), y: period.rmse }), "");
    chart.line(periods.iter().map(|period| Point { x: day(period), y: period.baseline_rmse }), "ideal");
    let last = escape(&periods.last()?.start);
    let caption = format!(
        "Each period, up to that from {last}, under a fit to all the rows before it. Dashes mark the mean alone."
    );
    Some(card("Backtest", &caption, &chart.finish("the error in each period")))
}
