//! Two columns that act together: a line for each level if one has levels, and else a heat map.

use super::axis::axis_of;
use super::chart::{Chart, Point};
use super::heat::heat_map;
use super::html::{card, cards, key, name};
use super::panels::Panels;
use crate::model::{Interaction, Points};

fn cross(panels: &Panels, Interaction { names, points, values, has_rows, .. }: &Interaction) -> String {
    let (values, quantity) = (&values[panels.outputs.start], panels.quantity());
    let title = format!("{} and {}", name(&names[0]), name(&names[1]));
    let (Some((axis, xs)), Points::Levels(levels)) = (axis_of(&points[0]), &points[1]) else {
        let blank =
            if has_rows.iter().flatten().all(|&has_rows| has_rows) { "" } else { " It is blank where no rows lie." };
        let picture = heat_map(panels.axis()(Vec::new()), [&names[0], &names[1]], points.each_ref(), values, |x, y| {
            has_rows[y][x]
        });
        return card(&title, &format!("The mean {}; a stronger colour is higher.{blank}", name(&quantity)), &picture);
    };
    // A level's line goes only as far as its rows do.
    let reach =
        |has_rows: &[bool]| Some(has_rows.iter().position(|&has| has)?..has_rows.iter().rposition(|&has| has)? + 1);
    let lines = Vec::from_iter(values.iter().zip(has_rows).map(|(values, has_rows)| {
        Vec::from_iter(reach(has_rows).unwrap_or(0..xs.len()).map(|at| Point { x: xs[at], y: values[at] }))
    }));
    let mut chart =
        Chart::new(axis, &names[0], panels.axis()(lines.iter().flatten().map(|point| point.y).collect()), &quantity);
    for (line, colour) in lines.into_iter().zip(0..) {
        chart.line(line, &format!("c{colour}"));
    }
    let picture = chart.finish(&format!("the effect of {} for each {}", names[0], names[1])) + &key(levels);
    card(&title, &format!("A line for each of the commonest levels of {}.", name(&names[1])), &picture)
}

pub fn section(panels: &Panels) -> String {
    let strong = panels.effects.interactions.iter().filter(|of| of.is_strong[panels.outputs.clone()].contains(&true));
    let crosses = cards(strong.map(|interaction| cross(panels, interaction)).collect());
    if crosses.is_empty() {
        return crosses;
    }
    format!(
        "<h2>Columns that act together</h2><p>In these pairs, what one column does depends on the other.</p>{crosses}"
    )
}
