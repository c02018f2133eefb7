//! The chooser's fast path: a spectrum gives the fit at every lambda, so the search can cover the whole range.
//!
//! Errors on held-out rows cost a sweep of the folds or a pass, so they are found for the whole grid at once, and
//! interpolated between its points. They are rational in λ, with poles only where λ is negative. In ln λ those lie π from
//! the real line, so a long polynomial through points h apart is out by only some e^(−π²/h): 1e-11 for the usual grid.

use rayon::prelude::*;

use super::choose::{ExactFits, Fits, Scores, Start, choose, given, sharing};
use super::curve::Curve;
use super::search::Search;
use super::spectrum::Spectrum;
use super::{Goal, Pick, Rule};
use crate::runtime::error::Result;
use crate::settings::Method;

/// The least is located to this in ln λ.
const RESOLUTION: f64 = 1e-6;
/// An interpolation takes up to this many points on either side, and none whose error is over that many times those
/// next to it, as its rounding could swamp them.
const REACH: usize = 20;
const MOST_RISE: f64 = 1e3;

/// The choice for each target. Only given penalties can do without a spectrum, and only rules that hold rows out need
/// the table `held_out`.
pub fn picks(spectrum: Option<&Spectrum>, held_out: &[Vec<f64>], goal: &Goal, targets: usize) -> Result<Vec<Pick>> {
    if let Rule::Fixed(lambda) = goal.rule {
        return Ok(given(goal, lambda, 0..targets));
    }
    let Spectrum { curves, grid, .. } = spectrum.expect("a lambda that is not given gets a spectrum");
    let picks: Vec<Result<Vec<Pick>>> = sharing(goal, targets)
        .into_par_iter()
        .map(|targets| {
            let curve = Curve::mean(&curves[targets.clone()]);
            let held_out = held_out.get(targets.clone()).unwrap_or_default();
            choose(&mut Spectral { curve: &curve, grid, held_out }, goal, targets)
        })
        .collect();
    Ok(picks.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

struct Spectral<'a> {
    curve: &'a Curve,
    grid: &'a [f64],
    held_out: &'a [Vec<f64>],
}

impl Fits for Spectral<'_> {
    fn scores(&mut self, method: Method, lambdas: &[f64]) -> Result<Scores> {
        if self.held_out.is_empty() {
            return Ok(vec![lambdas.iter().map(|&lambda| self.curve.score(lambda, method)).collect()]);
        }
        let of_target =
            |errors: &Vec<f64>| lambdas.iter().map(|&lambda| interpolate(self.grid, errors, lambda)).collect();
        Ok(self.held_out.iter().map(of_target).collect())
    }

    fn start(&mut self, _: Method) -> Result<Start> {
        Ok(Start::Search(Search::between(self.grid.to_vec(), RESOLUTION)))
    }
}

impl ExactFits for Spectral<'_> {
    const TOLERANCE: f64 = 1e-13;

    fn span(&self) -> (f64, (f64, f64)) {
        self.curve.span()
    }

    fn df(&mut self, lambda: f64) -> Result<f64> {
        Ok(self.curve.df(lambda))
    }

    fn norm(&mut self, lambda: f64) -> Result<f64> {
        Ok(self.curve.norm(lambda))
    }
}

/// The error at a lambda within `grid`, by the barycentric formula (Berrut and Trefethen, 2004). Unless the lambda is on
/// the grid, that must be even in ln λ. The weights are then the binomial coefficients, with alternating signs.
fn interpolate(grid: &[f64], errors: &[f64], lambda: f64) -> f64 {
    let above = grid.partition_point(|&point| point < lambda);
    if grid[above] == lambda {
        return errors[above];
    }
    let below = above - 1;
    if !(errors[below].is_finite() && errors[above].is_finite()) {
        return f64::INFINITY;
    }
    let is_usable = |&&error: &&f64| error <= MOST_RISE * errors[below].max(errors[above]);
    let left = errors[..above].iter().rev().take(REACH).take_while(is_usable).count();
    let right = errors[above..].iter().take(REACH).take_while(is_usable).count();
    // Such a polynomial is sound only near the middle of its points.
    let most = left.min(right) + 2;
    let window = above - left.min(most)..above + right.min(most);

    let step = (grid[above] / grid[below]).ln();
    let position = (below - window.start) as f64 + (lambda / grid[below]).ln() / step;
    let degree = window.len() - 1;
    let mut binomial = 1.0;
    let mut numerator = 0.0;
    let mut denominator = 0.0;
    for (k, error) in errors[window].iter().enumerate() {
        let weight = binomial / (position - k as f64);
        numerator += weight * error;
        denominator += weight;
        binomial *= -((degree - k) as f64) / (k + 1) as f64;
    }
    // The logarithm of an error bends too little to dip further than this, whatever rounding has done to other points.
    (numerator / denominator).max(errors[below].min(errors[above]) * (-step * step).exp())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::solve::Sample;
    use crate::solve::cholesky::samples::assert_near;

    fn curve() -> Curve {
        let sample = Sample { n: 30.0, weight: 30.0, ..Sample::default() };
        Curve {
            eigenvalues: vec![40.0, 9.0, 2.0, 0.3],
            explained: vec![50.0, 3.0, 8.0, 0.2],
            unexplained: 20.0,
            sample,
        }
    }

    fn grid(step: f64) -> Vec<f64> {
        (-40..60).map(|k| (step * f64::from(k)).exp()).collect()
    }

    fn pick(rule: Rule, grid: &[f64], held_out: &[Vec<f64>], is_given: bool) -> Result<Pick> {
        let goal = Goal { rule, grid: is_given.then(|| grid.to_vec()), ..Goal::new(&Default::default()) };
        Ok(choose(&mut Spectral { curve: &curve(), grid, held_out }, &goal, 0..1)?.remove(0))
    }

    #[test]
    fn each_rule_finds_the_lambda_that_it_describes() {
        let curve = curve();
        let grid = grid(0.4);
        let lambda = |rule, is_given| pick(rule, &grid, &[], is_given).map(|pick| pick.lambda);
        assert_near(&[lambda(Rule::Df(curve.df(0.7)), false).unwrap()], &[0.7], 1e-10);
        assert_near(&[lambda(Rule::MaxNorm(curve.norm(0.7)), false).unwrap()], &[0.7], 1e-10);
        assert_eq!(lambda(Rule::Df(4.0), false).unwrap(), 0.0);
        assert!(lambda(Rule::Df(4.5), false).is_err());
        for method in [Method::Gcv, Method::Evidence] {
            let best = lambda(Rule::By(method), false).unwrap();
            assert!(curve.score(best, method) < curve.score(best * 1.0001, method));
            assert!(curve.score(best, method) < curve.score(best / 1.0001, method));
            assert!(grid.contains(&lambda(Rule::By(method), true).unwrap()));
        }
    }

    #[test]
    fn a_table_of_scores_gives_the_choice_of_the_scores_themselves() {
        for (step, tolerance, of_lambda) in [(0.3, 1e-11, 1e-5), (0.4, 1e-9, 1e-5), (0.75, 1e-5, 2e-3)] {
            let grid = grid(step);
            let mut table = Vec::from_iter(grid.iter().map(|&lambda| curve().score(lambda, Method::Gcv)));
            // Rounding has ruined the errors at the smallest lambdas.
            table[..10].fill(1e30);
            table[10] = f64::NAN;
            let exact = pick(Rule::By(Method::Gcv), &grid, &[], false).unwrap();
            let found = pick(Rule::By(Method::Cv), &grid, &[table], false).unwrap();
            assert_near(&[found.held_out.unwrap()], &[exact.held_out.unwrap()], tolerance);
            assert_near(&[found.lambda], &[exact.lambda], of_lambda);
        }
    }
}
