//! Heat maps: of two columns, and of one column's levels for several classes.

use std::ops::Range;

use super::axis::{Axis, axis_of};
use super::chart::Chart;
use crate::model::{Curve, Dependence, Points};
use crate::runtime::words::shortened;

/// The characters that the labels of the levels have together along the foot of a heat map, and each at its side.
const CHARACTERS_ACROSS: usize = 44;
const CHARACTERS_BESIDE: usize = 7;
const STEPS_IN_KEY: usize = 5;

/// One side of a heat map.
struct Side {
    axis: Axis,
    ticks: Vec<(f64, String)>,
    cells: Vec<Range<f64>>,
}

impl Side {
    fn new(points: &Points, is_across: bool) -> Self {
        if let Some((axis, values)) = axis_of(points) {
            let edge = |place: usize| values[place.saturating_sub(1)].midpoint(values[place.min(values.len() - 1)]);
            return Self {
                axis,
                ticks: axis.ticks(),
                cells: (0..values.len()).map(|at| edge(at)..edge(at + 1)).collect(),
            };
        }
        let Points::Levels(levels) = points else { unreachable!("only levels have no axis") };
        // Levels read from the top down.
        let position = |place: usize| if is_across { place } else { levels.len() - 1 - place } as f64;
        let longest = levels.iter().map(|level| level.chars().count()).max().unwrap_or(1);
        let width =
            if is_across { (CHARACTERS_ACROSS / levels.len()).max(4).min(longest + 1) } else { CHARACTERS_BESIDE };
        let every = if is_across { (levels.len() * width).div_ceil(CHARACTERS_ACROSS) } else { 1 };
        Self {
            axis: Axis::linear([0.0, levels.len() as f64]),
            ticks: levels
                .iter()
                .enumerate()
                .step_by(every)
                .map(|(at, level)| (position(at) + 0.5, shortened(level, width)))
                .collect(),
            cells: (0..levels.len()).map(|place| position(place)..position(place) + 1.0).collect(),
        }
    }
}

/// `values` has a row for each point of the second side. A cell that `is_shown` says no of stays blank. `scale` spells the values.
pub fn heat_map(
    scale: Axis,
    names: [&str; 2],
    points: [&Points; 2],
    values: &[Vec<f64>],
    is_shown: impl Fn(usize, usize) -> bool,
) -> String {
    let [across, up] = [Side::new(points[0], true), Side::new(points[1], false)];
    let cells =
        (0..values.len()).flat_map(|y| (0..values[y].len()).map(move |x| (x, y))).filter(|&(x, y)| is_shown(x, y));
    let cells = Vec::from_iter(cells.map(|(x, y)| (x, y, values[y][x])));
    let [least, greatest] =
        [f64::min, f64::max].map(|pick| cells.iter().map(|cell| cell.2).reduce(pick).unwrap_or(0.0));
    let opacity = |share: f64| 0.08 + 0.92 * if share.is_finite() { share } else { 0.5 };
    let mut chart = Chart::with_ticks((across.axis, across.ticks), names[0], (up.axis, up.ticks), names[1]);
    for (x, y, value) in cells {
        chart.rectangle(&across.cells[x], &up.cells[y], opacity((value - least) / (greatest - least)), "");
    }
    let swatch = |step: usize| {
        let share = step as f64 / (STEPS_IN_KEY - 1) as f64;
        let label = scale.label(least + share * (greatest - least));
        format!("<span class='swatch' style='--share:{:.2}'>{label}</span>", opacity(share))
    };
    let description = format!("the effect of {} and {}", names[0], names[1]);
    format!("{}<div class='key'>{}</div>", chart.finish(&description), String::from_iter((0..STEPS_IN_KEY).map(swatch)))
}

/// The effect of some levels on each of several classes.
pub fn of_classes(scale: Axis, part: &Dependence, curves: &[Curve]) -> String {
    let classes = Points::Levels(curves.iter().map(|curve| curve.name.clone()).collect());
    let values = Vec::from_iter(curves.iter().map(|curve| curve.values.clone()));
    heat_map(scale, [&part.name, "class"], [&part.points, &classes], &values, |_, _| true)
}
