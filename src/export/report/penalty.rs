//! The charts that show what the penalty does: to the error, to the coefficients and to the spectrum.

use super::axis::Axis;
use super::chart::{Chart, Point};
use super::html::{card, escape, key};
use super::tables::rare_levels;
use crate::model::{Leading, Model, Target};
use crate::runtime::words::{count, number};

/// The most points that the error curve is drawn through.
const CURVE_POINTS: usize = 200;
/// The most coefficient paths. `style.css` has a colour for each.
const PATHS: usize = 8;

fn lambda_label(target: &Target) -> String {
    format!("λ = {}", number(target.lambda))
}

pub fn error_curve(model: &Model, target: &Target) -> Option<String> {
    // If lambda was not searched for, GCV stands in for the score of a search.
    let was_searched = !target.path.is_empty();
    let path = if was_searched { &target.path } else { &target.insight.gcv };
    let method = if was_searched { target.selected_by.as_str() } else { "gcv" };
    let is_l1 = path.first()?.l1.is_some();
    let symbol = if is_l1 { "λ₁" } else { "λ" };
    let chosen = if is_l1 { target.l1 } else { target.lambda };
    let score_title = match method {
        "evidence" => "minus log evidence",
        _ if !model.loss().is_squared() => "root of the score",
        "gcv" => "RMSE estimated by GCV",
        _ => "held-out RMSE",
    };

    let mut points = Vec::new();
    for step in path {
        let penalty = step.l1.unwrap_or(step.lambda);
        // Every score but the evidence is a mean squared error.
        let score = if method == "evidence" { step.score } else { step.score.sqrt() };
        if penalty > 0.0 {
            points.push(Point { x: penalty, y: score });
        }
    }
    let x = Axis::logarithmic(points.iter().map(|point| point.x).chain([chosen]));
    let y = Axis::linear(points.iter().map(|point| point.y));
    let mut chart = Chart::new(x, symbol, y, score_title);
    let stride = points.len().div_ceil(CURVE_POINTS).max(1);
    chart.line(points.iter().step_by(stride).copied(), "");
    chart.vertical_line(chosen, &format!("{symbol} = {}", number(chosen)));
    for &point in points.iter().filter(|point| point.x == chosen) {
        chart.dot(point, "");
    }
    let caption = format!("By {}. Too little penalty fits the noise; too much leaves only the mean.", escape(method));
    Some(card(&format!("Error against {symbol}"), &caption, &chart.finish("the error against the penalty")))
}

/// A feature's coefficient at each lambda, times the feature's standard deviation.
fn scaled_path(leading: &Leading) -> impl Iterator<Item = f64> {
    leading.path.iter().map(|coefficient| coefficient * leading.spread)
}

pub fn coefficient_paths(model: &Model, target: &Target) -> Option<String> {
    let is_rare = rare_levels(model);
    let with_paths =
        target.insight.features.iter().filter(|leading| !leading.path.is_empty() && !is_rare(leading.feature));
    let drawn: Vec<&Leading> = with_paths.take(PATHS).collect();
    if drawn.is_empty() {
        return None;
    }
    let lambdas = &target.insight.lambdas;
    let x = Axis::logarithmic(lambdas.iter().copied().chain([target.lambda]));
    let y = Axis::linear(drawn.iter().copied().flat_map(scaled_path).chain([0.0]));
    let mut chart = Chart::new(x, "λ", y, "coefficient × standard deviation");
    for (index, leading) in drawn.iter().enumerate() {
        let colour = format!("c{index}");
        let points = lambdas.iter().zip(scaled_path(leading)).map(|(&x, y)| Point { x, y });
        chart.line(points, &colour);
    }
    chart.vertical_line(target.lambda, &lambda_label(target));
    let body = chart.finish("coefficients against lambda") + &key(drawn.iter().map(|of| &model.features[of.feature]));
    Some(card("Coefficient paths", "How the leading coefficients shrink as λ grows.", &body))
}

pub fn spectrum(model: &Model, target: &Target) -> Option<String> {
    let spectrum = &model.training.spectrum;
    if spectrum.is_empty() {
        return None;
    }
    let points: Vec<Point> = spectrum.iter().map(|&(place, value)| Point { x: place as f64, y: value }).collect();
    let x = Axis::linear(points.iter().map(|point| point.x));
    let y = Axis::logarithmic(points.iter().map(|point| point.y).chain([target.lambda]));
    let mut chart = Chart::new(x, "direction, strongest first", y, "eigenvalue");
    chart.line(points, "");
    chart.horizontal_line(target.lambda, &lambda_label(target));
    let mut caption = String::from("Directions of the features above λ are fitted, and those below it are damped.");
    if let Some(rank) = model.training.rank {
        caption += &format!(" The rank is {}.", count(rank as u64));
    }
    Some(card("Spectrum", &caption, &chart.finish("the eigenvalues, with lambda")))
}
