//! Searches over one lambda that take few steps, as each may cost a factorisation or a pass. They work in ln λ.

use crate::runtime::error::Result;

/// Around a guess, the first lambdas are this many, this far apart.
const FIRST_POINTS: i32 = 5;
const FIRST_SPACING: f64 = 1.0;
/// A polynomial through points that are further apart than this says little of where the least is.
const WIDEST_GAP: f64 = 1.2;
/// The steps beyond an end of the points, while that end is the best.
const OUTWARD_STEPS: [f64; 2] = [2.0, 5.0];
const MOST_ROUNDS: usize = 40;
/// Points this near the best only located it, and are left out of the result.
const CROWDED: f64 = 0.01;
/// The step towards a root until it is bracketed. There are enough steps to cross all of float64.
const BRACKET_STEP: f64 = 4.0;
const MOST_ROOT_STEPS: usize = 500;

/// A lambda and its score.
type Point = (f64, f64);

pub struct Search {
    /// The lambdas to score first, ascending.
    pub first: Vec<f64>,
    /// The least and the greatest lambda to try.
    pub range: (f64, f64),
    /// The search ends once a step would be shorter than this.
    pub resolution: f64,
}

impl Search {
    /// Tries these lambdas and no other.
    pub fn among(lambdas: Vec<f64>) -> Self {
        Self { first: lambdas, range: (0.0, f64::INFINITY), resolution: f64::INFINITY }
    }

    /// Tries these lambdas, and then others between them.
    pub fn between(lambdas: Vec<f64>, resolution: f64) -> Self {
        Self { range: (lambdas[0], lambdas[lambdas.len() - 1]), first: lambdas, resolution }
    }

    /// Tries lambdas around each guess, and then wherever the score leads within `range`.
    pub fn around(guesses: &[f64], range: (f64, f64), resolution: f64) -> Self {
        let mut first = Vec::new();
        for guess in guesses {
            let at = |k: i32| guess * (FIRST_SPACING * f64::from(k - FIRST_POINTS / 2)).exp();
            first.extend((0..FIRST_POINTS).map(|k| at(k).clamp(range.0, range.1)));
        }
        first.sort_by(f64::total_cmp);
        first.dedup_by(|higher, lower| (*higher / *lower).ln() < FIRST_SPACING / 2.0);
        Self { first, range, resolution }
    }
}

/// Where the polynomial through `points` is least near 0, by Newton's method on its divided differences.
fn least_of_polynomial(points: &[(f64, f64)]) -> f64 {
    const NEWTON_STEPS: usize = 5;
    let mut differences = Vec::from_iter(points.iter().map(|point| point.1));
    for order in 1..points.len() {
        for k in (order..points.len()).rev() {
            differences[k] = (differences[k] - differences[k - 1]) / (points[k].0 - points[k - order].0);
        }
    }
    let mut x = 0.0;
    for _ in 0..NEWTON_STEPS {
        let [mut value, mut slope, mut curvature] = [0.0; 3];
        for (difference, point) in differences.iter().zip(points).rev() {
            curvature = curvature * (x - point.0) + 2.0 * slope;
            slope = slope * (x - point.0) + value;
            value = value * (x - point.0) + difference;
        }
        x -= slope / curvature.abs();
    }
    x
}

/// The place of the least score. Of equal scores the largest lambda is the best.
fn best_of(points: &[Point]) -> usize {
    (0..points.len()).rev().min_by(|&a, &b| points[a].1.total_cmp(&points[b].1)).unwrap_or(0)
}

/// The steps to take from the best of `points`.
fn steps_from(points: &[Point], best: usize) -> Vec<f64> {
    if best + 1 == points.len() {
        return OUTWARD_STEPS.into();
    }
    if best == 0 {
        return OUTWARD_STEPS.map(|step| -step).into();
    }
    let relative = |place: usize| ((points[place].0 / points[best].0).ln(), points[place].1);
    let [left, right] = [best - 1, best + 1].map(|place| relative(place).0);
    let wider_gap = if -left > right { left } else { right };
    let mut near = Vec::from_iter((best.saturating_sub(2)..points.len().min(best + 3)).map(relative));
    near.retain(|(step, score)| step.abs() <= 2.0 * WIDEST_GAP && score.is_finite());
    let step = least_of_polynomial(&near);
    vec![if wider_gap.abs() <= WIDEST_GAP && left < step && step < right { step } else { wider_gap / 2.0 }]
}

/// Minimises a score by successive polynomial interpolation, and returns the points that it tried, ascending. `scores` is
/// given several lambdas at once where that can be, as it may have to read every row.
pub fn minimise(search: Search, mut scores: impl FnMut(&[f64]) -> Result<Vec<f64>>) -> Result<Vec<Point>> {
    let Search { first: mut next, range, resolution } = search;
    let place_of = |points: &[Point], lambda: f64| points.partition_point(|point| point.0 < lambda);
    let mut points: Vec<Point> = Vec::new();
    for _ in 0..MOST_ROUNDS {
        for (&lambda, score) in next.iter().zip(scores(&next)?) {
            points.insert(place_of(&points, lambda), (lambda, if score.is_finite() { score } else { f64::INFINITY }));
        }
        if resolution.is_infinite() {
            return Ok(points);
        }
        let best = best_of(&points);
        next.clear();
        for step in steps_from(&points, best) {
            let lambda = (points[best].0 * step.exp()).clamp(range.0, range.1);
            let place = place_of(&points, lambda);
            let neighbours = &points[place.saturating_sub(1)..points.len().min(place + 1)];
            if neighbours.iter().all(|old| (lambda / old.0).ln().abs() >= resolution) && !next.contains(&lambda) {
                next.push(lambda);
            }
        }
        if next.is_empty() {
            break;
        }
    }
    let kept = [0, best_of(&points), points.len() - 1].map(|place| points[place].0);
    points.retain(|(lambda, _)| kept.contains(lambda) || (lambda / kept[1] - 1.0).abs() > CROWDED);
    Ok(points)
}

pub enum Root {
    At(f64),
    /// The size is not above the aim anywhere in the range.
    Below,
    /// It is above it everywhere.
    Above,
}

/// The lambda at which a falling size comes down to `aim`, within a relative `tolerance`. The method is the Illinois
/// variant of false position.
pub fn root(
    start: f64,
    range: (f64, f64),
    aim: f64,
    tolerance: f64,
    mut size: impl FnMut(f64) -> Result<f64>,
) -> Result<Root> {
    let lowest = range.0.ln();
    let highest = range.1.ln();
    let mut at = start.ln().clamp(lowest, highest);
    // The nearest points on either side of the root, each with its excess over the aim.
    let mut below: Option<(f64, f64)> = None;
    let mut above: Option<(f64, f64)> = None;
    let mut was_below = None;
    for _ in 0..MOST_ROOT_STEPS {
        let excess = (size(at.exp())? / aim).max(f64::MIN_POSITIVE).ln();
        // A size that only tends to the aim as lambda goes to 0 has no root.
        if excess.abs() <= tolerance && below.is_some() {
            return Ok(Root::At(at.exp()));
        }
        let is_below = excess > tolerance;
        let (same_side, other_side) = if is_below { (&mut below, &mut above) } else { (&mut above, &mut below) };
        *same_side = Some((at, excess));
        if was_below == Some(is_below)
            && let Some((_, stale)) = other_side
        {
            *stale /= 2.0;
        }
        was_below = Some(is_below);
        at = match (below, above) {
            (Some((low, _)), Some((high, _))) if high - low < tolerance => break,
            (Some((low, over)), Some((high, under))) => {
                low + (high - low) * (over / (over - under)).clamp(1e-3, 1.0 - 1e-3)
            }
            _ if is_below && at == highest => return Ok(Root::Above),
            _ if is_below => (at + BRACKET_STEP).min(highest),
            _ if at == lowest => return Ok(Root::Below),
            _ => (at - BRACKET_STEP).max(lowest),
        };
    }
    Ok(above.map_or(Root::Above, |(at, _)| Root::At(at.exp())))
}
