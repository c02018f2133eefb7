//! One target's fit as a function of lambda, and the choices that need nothing more.
//!
//! In the formulas, d is an eigenvalue, e is the sum of squares that its eigenvector explains, and
//! each sum runs over the eigenvalues.

use rayon::prelude::*;

use super::{Fitted, Goal, PathPoint, Pick, Rule, Sample};
use crate::kernel::Real;
use crate::runtime::error::Result;
use crate::settings::Method;

const GOLDEN_SECTION_STEPS: usize = 32;
/// A harmless lambda is this share of the least that the noise calls for.
const HARMLESS_SHARE: f64 = 1e-2;
/// The search for a number of degrees of freedom aims this share below it, to be clear of rounding.
const DF_MARGIN: f64 = 1e-13;

#[derive(Clone)]
pub struct Curve {
    pub eigenvalues: Vec<f64>,
    /// The part of the target's sum of squares that each eigenvector explains.
    pub explained: Vec<f64>,
    /// The part that none does.
    pub unexplained: f64,
    pub sample: Sample,
}

/// The least x > 0 for which `is_enough` holds, by bisection. It must hold for every larger x too.
fn threshold(is_enough: impl Fn(f64) -> bool) -> f64 {
    // Positive floats are ordered as their bits are.
    let mut low = 0;
    let mut high = f64::MAX.to_bits();
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        if is_enough(f64::from_bits(middle)) {
            high = middle;
        } else {
            low = middle;
        }
    }
    f64::from_bits(high)
}

/// The lambda between `low` and `high` that minimises `score`, by golden-section search on a log scale.
fn refine(score: impl Fn(f64) -> f64, low: f64, high: f64) -> f64 {
    let golden_ratio = (5f64.sqrt() - 1.0) / 2.0;
    let span = (high / low).ln();
    let lambda_at = |share: f64| low * (share * span).exp();
    let scored = |share: f64| (share, score(lambda_at(share)));
    let mut from = 0.0;
    let mut to = 1.0;
    let mut left = scored(1.0 - golden_ratio);
    let mut right = scored(golden_ratio);
    // The inner point that stays is where the next step needs one.
    for _ in 0..GOLDEN_SECTION_STEPS {
        if left.1 < right.1 {
            to = right.0;
            right = std::mem::replace(&mut left, scored(to - golden_ratio * (to - from)));
        } else {
            from = left.0;
            left = std::mem::replace(&mut right, scored(from + golden_ratio * (to - from)));
        }
    }
    lambda_at((from + to) / 2.0)
}

impl Curve {
    /// The choice for each of some targets of one system. Classes share that of their sums of squares together.
    pub fn pick_all(curves: &[Self], goal: &Goal, grid: &[f64]) -> Result<Vec<Pick>> {
        if goal.leading_class.is_none() {
            let picks: Vec<_> = curves.par_iter().map(|curve| curve.pick(goal, grid)).collect();
            return picks.into_iter().collect();
        }
        let mut mean = Self { explained: vec![0.0; curves[0].explained.len()], unexplained: 0.0, ..curves[0].clone() };
        for curve in curves {
            f64::axpy(&mut mean.explained, 1.0 / curves.len() as f64, &curve.explained);
            mean.unexplained += curve.unexplained / curves.len() as f64;
        }
        Ok(mean.pick(goal, grid)?.shared_by(curves.len()))
    }

    /// Σ term(d, e).
    fn sum(&self, term: impl Fn(f64, f64) -> f64) -> f64 {
        self.eigenvalues.iter().zip(&self.explained).map(|(&d, &e)| term(d, e)).sum()
    }

    /// The degrees of freedom, or the trace of the hat matrix: Σd/(d + λ), and one for an intercept.
    pub fn df(&self, lambda: f64) -> f64 {
        self.sample.intercept + self.sum(|d, _| d / (d + lambda))
    }

    /// The residual sum of squares: what is unexplained, and Σe·(λ/(d + λ))².
    fn rss(&self, lambda: f64) -> f64 {
        self.unexplained + self.sum(|d, e| e * (lambda / (d + lambda)).powi(2))
    }

    /// The norm of the scaled coefficients: ‖u‖² = Σe·d/(d + λ)².
    fn norm(&self, lambda: f64) -> f64 {
        self.sum(|d, e| e / (d + lambda) * (d / (d + lambda))).sqrt()
    }

    fn gcv(&self, lambda: f64) -> f64 {
        self.sample.gcv(self.rss(lambda), self.df(lambda))
    }

    /// RSS + λ‖u‖².
    fn objective(&self, lambda: f64) -> f64 {
        self.unexplained + self.sum(|d, e| e * (lambda / (d + lambda)))
    }

    /// The β that makes the evidence greatest for this λ = α/β.
    fn noise_precision(&self, lambda: f64) -> f64 {
        (self.sample.n - self.sample.intercept) / self.objective(lambda)
    }

    /// Minus the log evidence at that β. Its log determinant is Σln(1 + d/λ), and ln Σw for an intercept.
    fn evidence(&self, lambda: f64) -> f64 {
        /// One logarithm serves for the product of this many terms, unless that overflows.
        const FACTORS: usize = 16;
        let inverse = lambda.recip();
        let log_of = |eigenvalues: &[f64]| {
            let terms = eigenvalues.iter().map(|d| 1.0 + d * inverse);
            let product: f64 = terms.clone().product();
            if product.is_finite() { product.ln() } else { terms.map(f64::ln).sum() }
        };
        let log_determinant =
            self.eigenvalues.chunks(FACTORS).map(log_of).sum::<f64>() + self.sample.intercept_log_determinant;
        self.sample.evidence(self.objective(lambda), self.sample.intercept, log_determinant)
    }

    /// A lambda far below what the noise calls for along any eigenvector. That is the noise's
    /// variance over e/d, the square of the least-squares coefficient.
    pub fn harmless_lambda(&self) -> f64 {
        let mut largest_square: f64 = 0.0;
        for (d, e) in self.eigenvalues.iter().zip(&self.explained) {
            largest_square = largest_square.max(e / d);
        }
        HARMLESS_SHARE * self.unexplained / self.sample.n / largest_square
    }

    /// The lambda with `df` degrees of freedom, the intercept not counted.
    pub fn lambda_for_df(&self, df: f64) -> f64 {
        threshold(|lambda| self.df(lambda) - self.sample.intercept <= df - DF_MARGIN * df)
    }

    /// The score at each lambda of `grid`.
    pub fn path(&self, grid: &[f64], method: Method) -> Vec<PathPoint> {
        grid.iter().map(|&lambda| PathPoint { lambda, l1: None, score: self.score(lambda, method) }).collect()
    }

    fn score(&self, lambda: f64, method: Method) -> f64 {
        if method == Method::Evidence { self.evidence(lambda) } else { self.gcv(lambda) }
    }

    /// The choice by any rule that needs no other rows than these.
    fn pick(&self, goal: &Goal, grid: &[f64]) -> Result<Pick> {
        match goal.rule {
            Rule::Fixed(lambda) => Ok(Pick::given(lambda, "fixed")),
            Rule::Df(df) => self.pick_by_df(df, goal),
            Rule::MaxNorm(limit) => Ok(self.pick_by_norm(limit)),
            Rule::By(method) => self.pick_by_score(method, grid, goal.grid.is_some()),
        }
    }

    fn pick_by_df(&self, df: f64, goal: &Goal) -> Result<Pick> {
        let rank = self.eigenvalues.len() as f64;
        if df < rank { Ok(Pick::given(self.lambda_for_df(df), "df")) } else { Pick::at_full_rank(df, rank, goal) }
    }

    fn pick_by_norm(&self, limit: f64) -> Pick {
        let is_within_limit = |lambda: f64| self.norm(lambda) <= limit;
        let lambda = if is_within_limit(0.0) { 0.0 } else { threshold(is_within_limit) };
        Pick::given(lambda, "max-norm")
    }

    /// The best lambda of `grid`, refined between its neighbours unless the user gave the grid.
    fn pick_by_score(&self, method: Method, grid: &[f64], is_grid_given: bool) -> Result<Pick> {
        let pick = Pick::best_of(self.path(grid, method), method)?;
        let best = grid.partition_point(|&lambda| lambda < pick.lambda);
        let is_at_edge = best == 0 || best + 1 >= grid.len();
        if is_grid_given || is_at_edge {
            return Ok(pick);
        }
        let refined = refine(|lambda| self.score(lambda, method), grid[best - 1], grid[best + 1]);
        let mut path = pick.path;
        let place = path.partition_point(|point| point.lambda < refined);
        path.splice(place..place, self.path(&[refined], method));
        Pick::best_of(path, method)
    }

    /// Adds to a fit what the curve knows of it.
    pub fn describe(&self, fitted: &mut Fitted, goal: &Goal, grid: &[f64]) {
        let lambda = fitted.pick.lambda;
        fitted.note_df(fitted.df.unwrap_or_else(|| self.df(lambda)), self.sample);
        if goal.rule == Rule::By(Method::Evidence) {
            let noise_precision = self.noise_precision(lambda);
            fitted.precisions = Some((lambda * noise_precision, noise_precision));
        }
        if fitted.pick.path.is_empty() && goal.l1.is_none() && goal.leading_class.is_none() && !goal.is_bare {
            fitted.curve = self.path(grid, Method::Gcv);
            fitted.curve.retain(|point| point.score.is_finite());
        }
    }
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::*;
    use crate::solve::cholesky::samples::{assert_near, dense_solve, random};

    const ROWS: usize = 30;
    const FEATURES: usize = 5;

    /// The curve of a fit without weights or an intercept.
    fn curve_of(x: &Mat<f64>, y: &Mat<f64>) -> Curve {
        let svd = x.thin_svd().unwrap();
        let coordinates = svd.U().transpose() * y;
        Curve {
            eigenvalues: (0..FEATURES).map(|k| svd.S()[k].powi(2)).collect(),
            explained: (0..FEATURES).map(|k| coordinates[(k, 0)].powi(2)).collect(),
            unexplained: y.squared_norm_l2() - coordinates.squared_norm_l2(),
            sample: Sample { n: ROWS as f64, weight: ROWS as f64, ..Sample::default() },
        }
    }

    #[test]
    fn the_formulas_equal_their_definitions_on_the_rows() {
        let x = random(ROWS, FEATURES, 1);
        let y = random(ROWS, 1, 2);
        let curve = curve_of(&x, &y);
        let n = ROWS as f64;
        for lambda in [0.01, 1.0, 300.0] {
            let smoother = dense_solve(&(x.transpose() * &x), lambda, &x.transpose().to_owned());
            let u = &smoother * &y;
            let df = (&x * &smoother).diagonal().column_vector().sum();
            let rss = (&y - &x * &u).squared_norm_l2();
            assert_near(&[curve.df(lambda)], &[df], 1e-12);
            assert_near(&[curve.norm(lambda)], &[u.norm_l2()], 1e-12);
            assert_near(&[curve.gcv(lambda)], &[n * rss / (n - df).powi(2)], 1e-12);

            // The target is normal with covariance C/β, where C = I + XXᵀ/λ.
            let covariance = Mat::<f64>::identity(ROWS, ROWS) + &x * x.transpose() * faer::Scale(1.0 / lambda);
            let beta = n / (y.transpose() * dense_solve(&covariance, 0.0, &y))[(0, 0)];
            let minus_log_density = 0.5 * (n * (std::f64::consts::TAU / beta).ln() + covariance.determinant().ln() + n);
            assert_near(&[curve.evidence(lambda)], &[minus_log_density], 1e-10);
        }
    }

    #[test]
    fn each_rule_finds_the_lambda_that_it_describes() {
        let x = random(ROWS, FEATURES, 3);
        let y = &x * random(FEATURES, 1, 4) * faer::Scale(4.0) + random(ROWS, 1, 5);
        let curve = curve_of(&x, &y);
        let goal = &Goal::new(&Default::default()).unwrap();
        assert_near(&[curve.pick_by_df(curve.df(0.7), goal).unwrap().lambda], &[0.7], 1e-10);
        assert_near(&[curve.pick_by_norm(curve.norm(0.7)).lambda], &[0.7], 1e-10);
        assert_eq!(curve.pick_by_df(FEATURES as f64, goal).unwrap().lambda, 0.0);
        assert!(curve.pick_by_df(FEATURES as f64 + 0.5, goal).is_err());

        let grid: Vec<f64> = (-5..5).map(|power| 10f64.powi(power)).collect();
        for method in [Method::Gcv, Method::Evidence] {
            let best = curve.pick_by_score(method, &grid, false).unwrap().lambda;
            assert!(curve.score(best, method) < curve.score(best * 1.01, method));
            assert!(curve.score(best, method) < curve.score(best / 1.01, method));
            assert!(grid.contains(&curve.pick_by_score(method, &grid, true).unwrap().lambda));
        }
    }
}
