//! Searches over one lambda that take few fits, as each fit costs a factorisation. They work in ln λ.

use crate::runtime::error::Result;

/// The first lambdas are this many, this far apart.
const FIRST_POINTS: i32 = 5;
const FIRST_SPACING: f64 = 1.0;
/// The steps beyond an end of those, while that end is the best.
const OUTWARD_STEPS: [f64; 2] = [2.0, 5.0];
const MOST_ROUNDS: usize = 40;
/// The step towards a root until it is bracketed, and how near 0 its function must come.
const BRACKET_STEP: f64 = 4.0;
const ROOT_TOLERANCE: f64 = 1e-10;
const MOST_ROOT_STEPS: usize = 80;

/// Where the parabola through three points is least, if it has a least.
fn vertex([(a, fa), (b, fb), (c, fc)]: [(f64, f64); 3]) -> Option<f64> {
    let slope = (fb - fa) / (b - a);
    let curvature = ((fc - fb) / (c - b) - slope) / (c - a);
    (curvature > 0.0 && curvature.is_finite()).then(|| (a + b) / 2.0 - slope / (2.0 * curvature))
}

/// Minimises a score by successive parabolic interpolation, from around `start`, until a step would be shorter than
/// `resolution`. `scores` is given several lambdas at once where that can be, as it may have to read every row.
pub fn minimise(
    start: f64,
    range: (f64, f64),
    resolution: f64,
    mut scores: impl FnMut(&[f64]) -> Result<Vec<f64>>,
) -> Result<()> {
    let within = |logarithm: f64| logarithm.clamp(range.0.ln(), range.1.ln());
    let around = |k: i32| within(start.ln() + FIRST_SPACING * f64::from(k - FIRST_POINTS / 2));
    let mut next = Vec::from_iter((0..FIRST_POINTS).map(around));
    let mut points: Vec<(f64, f64)> = Vec::new();
    for _ in 0..MOST_ROUNDS {
        next.dedup();
        next.retain(|&new| points.iter().all(|&(old, _)| (new - old).abs() >= resolution));
        if next.is_empty() {
            break;
        }
        let found = scores(&Vec::from_iter(next.iter().map(|logarithm| logarithm.exp())))?;
        points.extend(
            next.iter().zip(found).map(|(&at, score)| (at, if score.is_nan() { f64::INFINITY } else { score })),
        );
        points.sort_by(|a, b| a.0.total_cmp(&b.0));

        // Of equal scores the largest lambda is the best.
        let mut ranked = Vec::from_iter((0..points.len()).rev());
        ranked.sort_by(|&a, &b| points[a].1.total_cmp(&points[b].1));
        let best = ranked[0];
        let at = points[best].0;
        next = if best + 1 == points.len() {
            OUTWARD_STEPS.map(|step| within(at + step)).into()
        } else if best == 0 {
            OUTWARD_STEPS.map(|step| within(at - step)).into()
        } else {
            let (left, right) = (points[best - 1], points[best + 1]);
            let of_best = vertex([0, 1, 2].map(|rank| points[ranked[rank]])).filter(|&at| left.0 < at && at < right.0);
            let wider_side = if at - left.0 > right.0 - at { left.0 } else { right.0 };
            let halfway = (at + wider_side) / 2.0;
            // A parabola through points that are far apart says little of where the least is.
            let is_wide = (wider_side - at).abs() > 1.5 * FIRST_SPACING;
            vec![of_best.or_else(|| vertex([left, points[best], right])).filter(|_| !is_wide).unwrap_or(halfway)]
        };
    }
    Ok(())
}

pub enum Root {
    At(f64),
    /// The function is not positive anywhere in the range.
    Below,
    /// It is positive everywhere in it.
    Above,
}

/// The least lambda at which a falling function is not positive, by the Illinois variant of false position.
pub fn root(start: f64, range: (f64, f64), mut excess: impl FnMut(f64) -> Result<f64>) -> Result<Root> {
    let lowest = range.0.ln();
    let highest = range.1.ln();
    let mut at = start.ln().clamp(lowest, highest);
    let mut below: Option<(f64, f64)> = None;
    let mut above: Option<(f64, f64)> = None;
    let mut was_positive = None;
    for _ in 0..MOST_ROOT_STEPS {
        // It aims at the middle of what is accepted.
        let value = excess(at.exp())? + ROOT_TOLERANCE;
        if value.abs() <= ROOT_TOLERANCE {
            return Ok(Root::At(at.exp()));
        }
        let is_positive = value > 0.0;
        let (own, other) = if is_positive { (&mut below, &mut above) } else { (&mut above, &mut below) };
        *own = Some((at, value));
        if let Some((_, stale)) = other.as_mut().filter(|_| was_positive == Some(is_positive)) {
            *stale /= 2.0;
        }
        was_positive = Some(is_positive);
        at = match (below, above) {
            (Some((low, _)), Some((high, _))) if high - low < ROOT_TOLERANCE => break,
            (Some((low, over)), Some((high, under))) => {
                low + (high - low) * (over / (over - under)).clamp(1e-3, 1.0 - 1e-3)
            }
            _ if is_positive && at == highest => return Ok(Root::Above),
            _ if is_positive => (at + BRACKET_STEP).min(highest),
            _ if at == lowest => return Ok(Root::Below),
            _ => (at - BRACKET_STEP).max(lowest),
        };
    }
    Ok(above.map_or(Root::Above, |(at, _)| Root::At(at.exp())))
}
