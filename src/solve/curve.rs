//! One target's fit as a function of lambda, and the choices that need nothing more.

use super::{Fitted, Goal, PathPoint, Pick, Rule, Sample};
use crate::runtime::error::{Error, Result};
use crate::settings::Method;

pub struct Curve {
    pub eigenvalues: Vec<f64>,
    /// The part of the target's sum of squares that each eigenvector explains.
    pub energies: Vec<f64>,
    /// The part that none does.
    pub rest: f64,
    pub sample: Sample,
}

/// The least x > 0 from which `is_enough`, which only ever turns true, holds.
fn threshold(is_enough: impl Fn(f64) -> bool) -> f64 {
    // Positive floats are ordered as their bits are.
    let (mut low, mut high) = (0, f64::MAX.to_bits());
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        *(if is_enough(f64::from_bits(middle)) { &mut high } else { &mut low }) = middle;
    }
    f64::from_bits(high)
}

/// The minimum of `score` between two lambdas, by golden sections on a log scale.
fn refine(score: impl Fn(f64) -> f64, low: f64, high: f64) -> f64 {
    let (mut from, mut to, ratio) = (0.0, 1.0, (5f64.sqrt() - 1.0) / 2.0);
    let at = |share: f64| low * (high / low).powf(share);
    for _ in 0..40 {
        let (left, right) = (to - ratio * (to - from), from + ratio * (to - from));
        if score(at(left)) < score(at(right)) { to = right } else { from = left }
    }
    at((from + to) / 2.0)
}

impl Curve {
    fn sum(&self, term: impl Fn(f64, f64) -> f64) -> f64 {
        self.eigenvalues.iter().zip(&self.energies).map(|(&d, &energy)| term(d, energy)).sum()
    }

    pub fn df(&self, lambda: f64) -> f64 {
        self.sample.intercept + self.sum(|d, _| d / (d + lambda))
    }

    fn rss(&self, lambda: f64) -> f64 {
        self.rest + self.sum(|d, energy| energy * (lambda / (d + lambda)).powi(2))
    }

    fn gcv(&self, lambda: f64) -> f64 {
        self.sample.gcv(self.rss(lambda), self.df(lambda))
    }

    /// The β that makes the evidence greatest for this λ = α/β.
    fn noise_precision(&self, lambda: f64) -> f64 {
        (self.sample.n - self.sample.intercept) / (self.rest + self.sum(|d, energy| energy * (lambda / (d + lambda))))
    }

    /// Minus the log evidence at that β, with the intercept integrated out under a flat prior.
    fn evidence(&self, lambda: f64) -> f64 {
        let Sample { n, weight, log_weight, intercept } = self.sample;
        let fit = (n - intercept) * (1.0 + (std::f64::consts::TAU / self.noise_precision(lambda)).ln());
        0.5 * (fit + self.sum(|d, _| (d / lambda).ln_1p()) + intercept * weight.ln() - log_weight)
    }

    /// A lambda far below what the noise calls for along any eigenvector.
    pub fn harmless_lambda(&self) -> f64 {
        let largest_square =
            self.eigenvalues.iter().zip(&self.energies).map(|(d, energy)| energy / d).fold(0.0, f64::max);
        1e-2 * self.rest / self.sample.n / largest_square
    }

    /// The lambda with `df` degrees of freedom, the intercept not counted.
    pub fn lambda_for_df(&self, df: f64) -> f64 {
        threshold(|lambda| self.df(lambda) - self.sample.intercept <= df - 1e-13 * df)
    }

    pub fn path(&self, grid: &[f64], method: Method) -> Vec<PathPoint> {
        grid.iter().map(|&lambda| PathPoint { lambda, l1: None, score: self.score(lambda, method) }).collect()
    }

    fn score(&self, lambda: f64, method: Method) -> f64 {
        if method == Method::Evidence { self.evidence(lambda) } else { self.gcv(lambda) }
    }

    /// The choice by any rule that needs no other rows than these.
    pub fn pick(&self, goal: &Goal, grid: &[f64]) -> Result<Pick> {
        let rank = self.eigenvalues.len() as f64;
        let norm = |lambda: f64| self.sum(|d, energy| energy / (d + lambda) * (d / (d + lambda))).sqrt();
        Ok(match goal.rule {
            Rule::Fixed(lambda) => Pick::given(lambda, "fixed"),
            Rule::Df(df) if df > rank => {
                return Err(Error::input(format!(
                    "--df {df} cannot be reached: the features have rank {rank}; give at most that"
                )));
            }
            Rule::Df(df) => Pick::given(if df == rank { 0.0 } else { self.lambda_for_df(df) }, "df"),
            Rule::MaxNorm(limit) if norm(0.0) <= limit => Pick::given(0.0, "max-norm"),
            Rule::MaxNorm(limit) => Pick::given(threshold(|lambda| norm(lambda) <= limit), "max-norm"),
            Rule::By(method) => {
                let pick = Pick::best_of(self.path(grid, method), method)?;
                let best = grid.partition_point(|&lambda| lambda < pick.lambda);
                if goal.grid.is_some() || best == 0 || best + 1 >= grid.len() {
                    return Ok(pick);
                }
                let mut grid = grid.to_vec();
                let lambda = refine(|lambda| self.score(lambda, method), grid[best - 1], grid[best + 1]);
                grid.insert(grid.partition_point(|&other| other < lambda), lambda);
                Pick::best_of(self.path(&grid, method), method)?
            }
        })
    }

    /// Adds to a fit what the curve knows of it.
    pub fn describe(&self, fitted: &mut Fitted, goal: &Goal, grid: &[f64]) {
        let lambda = fitted.pick.lambda;
        let df = *fitted.df.get_or_insert_with(|| self.df(lambda));
        let estimate = Some(self.sample.gcv(fitted.rss, df)).filter(|error| error.is_finite());
        fitted.pick.held_out = fitted.pick.held_out.or(estimate);
        if goal.rule == Rule::By(Method::Evidence) {
            fitted.precisions = Some((lambda * self.noise_precision(lambda), self.noise_precision(lambda)));
        }
        if fitted.pick.path.is_empty() && goal.l1.is_none() {
            fitted.curve = self.path(grid, Method::Gcv).into_iter().filter(|point| point.score.is_finite()).collect();
        }
    }
}

impl Sample {
    pub fn gcv(&self, rss: f64, df: f64) -> f64 {
        if df < self.n { rss / self.weight / (1.0 - df / self.n).powi(2) } else { f64::INFINITY }
    }
}
