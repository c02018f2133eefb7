//! The closed form by one spectrum, for a system that is small enough to be dense.
//!
//! The spectrum of the system gives each method's score at every lambda. The coefficients at the chosen one come from a
//! Cholesky factorisation of G + λI, which keeps more digits.

use super::cholesky::Cholesky;
use super::explain::Groups;
use super::leave_out::LeaveOut;
use super::posterior::UnitPosterior;
use super::spectrum::{GRID_POINTS, Side, Spectrum};
use super::system::{System, imputed};
use super::{Design, Fitted, Goal, Pick, Rule, Sample, Solution, Traces, folds, lasso, leading};
use crate::kernel::{Real, Triangle};
use crate::moments::{Moments, Sums, Variable};
use crate::runtime::error::Result;
use crate::runtime::monitor::Monitor;
use crate::settings::{L1, Method};

/// The copies of the solutions along the grid that are held at once.
const PATH_COPIES: usize = 10;
/// What a feature takes for each target, in vectors and in the result.
const BYTES_PER_TARGET: usize = 96;

/// The memory that solving takes beside the moments, for this many features, the targets among them.
pub fn memory<R: Real>(features: usize, targets: usize, goal: &Goal) -> usize {
    let is_leaving_out = goal.is_by(Method::Loo);
    // The sums, the system and its factor are in the sums' precision. The spectrum takes two triangles of float64.
    let (own_triangles, plain_triangles) = if goal.holds_parts_out() {
        (7, 5)
    } else if goal.posterior {
        (3, 8)
    } else if is_leaving_out || goal.l1.is_some() {
        (3, 4)
    } else {
        (3, 2)
    };
    let path_copies = PATH_COPIES + if is_leaving_out { targets } else { 0 };
    let points = goal.grid.as_ref().map_or(0, Vec::len).max(GRID_POINTS);
    let per_feature = size_of::<f64>() * path_copies * points + BYTES_PER_TARGET * targets;
    Triangle::<R>::bytes(features)
        .saturating_mul(own_triangles)
        .saturating_add(Triangle::<f64>::bytes(features).saturating_mul(plain_triangles))
        .saturating_add(features.saturating_mul(per_feature))
}

/// A system and its spectrum, ready to be solved at any penalty.
pub struct Prepared<'a, R: Real> {
    moments: &'a Moments<R>,
    design: &'a Design<'a>,
    goal: &'a Goal,
    sums: Sums<R>,
    system: System<R>,
    spectrum: Spectrum,
    sample: Sample,
    grid: Vec<f64>,
}

/// The factorisation at one lambda. Targets with the same lambda share it.
struct Factored<R: Real> {
    lambda: f64,
    cholesky: Cholesky<R>,
    /// The relative error that float64 would leave in a solution.
    error: f64,
}

impl<'a, R: Real> Prepared<'a, R> {
    pub fn new(moments: &'a Moments<R>, design: &'a Design<'a>, goal: &'a Goal) -> Result<Self> {
        let sums = imputed(moments, None, design, |_| true);
        let sample = Sample::of(&sums, design, goal);
        let system = System::new(&sums, design, goal)?;
        let spectrum = Spectrum::new(Side::Features, &system.matrix, &system.rights, &system.totals, sample);
        let grid = spectrum.grid(goal);
        Ok(Self { moments, design, goal, sums, system, spectrum, sample, grid })
    }

    /// What a second pass must compute before lambda can be chosen, if anything.
    pub fn leave_out(&self) -> Option<LeaveOut> {
        if !self.goal.is_by(Method::Loo) {
            return None;
        }
        let means = (0..self.design.shape.dense).map(|j| self.sums.mean(Variable::Dense(j)).high).collect();
        Some(LeaveOut::new(&self.system, &self.spectrum, &self.grid, means, self.design, self.sample))
    }

    fn picks(&self, left_out_errors: &[f64], monitor: &Monitor) -> Result<Vec<Pick>> {
        let Self { moments, design, goal, system, grid, sample, .. } = self;
        match (goal.rule, goal.l1) {
            (Rule::Fixed(lambda), Some(L1::Cv)) => folds::choose_l1(moments, system, design, goal, lambda, monitor),
            (Rule::Fixed(lambda), Some(L1::Fixed(l1))) => {
                Ok(vec![Pick { l1, ..Pick::given(lambda, "fixed") }; design.shape.targets])
            }
            (Rule::By(Method::Cv | Method::Forward), _) => {
                folds::choose_lambda(moments, design, goal, grid, *sample, monitor)
            }
            (Rule::By(Method::Loo), _) => {
                let pick =
                    |errors: &[f64]| Pick::of_scores(grid, errors.iter().map(|sum| sum / sample.weight), Method::Loo);
                left_out_errors.chunks(grid.len()).map(pick).collect()
            }
            _ => self.spectrum.curves.iter().map(|curve| curve.pick(goal, grid)).collect(),
        }
    }

    /// A solution with no targets yet.
    fn solution(&self) -> Solution {
        Solution {
            eigenvalues: Some(self.spectrum.eigenvalues.clone()),
            live: self.system.live.len(),
            rank: Some(self.spectrum.eigenvalues.len()),
            ..Solution::of(&self.sums, self.design, self.sample)
        }
    }

    pub fn solve(&self, left_out_errors: &[f64], monitor: &Monitor) -> Result<Solution> {
        let mut solution = self.solution();
        let groups = Groups::new(&self.sums, self.design, &self.system.live);
        let mut last: Option<Factored<R>> = None;
        for (target, pick) in self.picks(left_out_errors, monitor)?.into_iter().enumerate() {
            monitor.check()?;
            let lambda = pick.lambda;
            let mut fitted = Fitted { total: self.system.totals[target].to_f64(), pick, ..Fitted::default() };
            let (u, error) = if fitted.pick.l1 > 0.0 {
                let sparse = lasso::solve(&self.system, target, &fitted.pick, monitor)?;
                fitted.df = Some(self.sample.intercept + sparse.df);
                (sparse.u, sparse.error)
            } else {
                // The old factor is dropped first, so that only one is ever in memory.
                last.take_if(|factored| factored.lambda != lambda);
                let Factored { cholesky, error, .. } = last.get_or_insert_with(|| self.factor(lambda));
                if lambda == 0.0 {
                    solution.rank = Some(cholesky.rank);
                    fitted.df = Some(self.sample.intercept + cholesky.rank as f64);
                }
                (cholesky.solve(&self.system.rights[target]), *error)
            };
            (fitted.intercept, fitted.coefficients) = self.system.coefficients(target, &u);
            fitted.rss = self.system.rss(target, &u);
            self.spectrum.curves[target].describe(&mut fitted, self.goal, &self.grid);
            let shift = self.shift(&u, lambda);
            solution.is_doubtful |= fitted.check_rounding::<R>(error, shift, self.goal, self.sample);
            if let Some(Factored { cholesky, .. }) = last.as_ref().filter(|_| self.goal.posterior) {
                let posterior = UnitPosterior::of_system(cholesky, &self.system, self.design, lambda, self.sample);
                fitted.posterior = Some(posterior.with_noise_of(&fitted, self.sample)?);
            }
            groups.describe(&mut fitted, self.design.target_variable(target), self.sample.n);
            if self.goal.l1.is_none() {
                fitted.traces = self.traces(target, leading(&fitted.coefficients, &solution.spreads));
            }
            solution.targets.push(fitted);
        }
        Ok(solution)
    }

    fn factor(&self, lambda: f64) -> Factored<R> {
        let cholesky = Cholesky::new(self.system.matrix.clone(), lambda);
        // Rounding can pass for a dependency, but not among levels, nor where the rows are too few.
        let is_level = |i: &usize| self.design.level(self.system.live[*i]).is_some();
        let is_certain = || {
            cholesky.rank as f64 + self.sample.intercept >= self.sums.rows as f64
                || cholesky.dependencies().all(|rows| rows.iter().all(is_level))
        };
        let is_sound = !cholesky.is_singular() || (lambda == 0.0 && is_certain());
        let error = if is_sound { f64::EPSILON * cholesky.condition() } else { f64::INFINITY };
        Factored { lambda, cholesky, error }
    }

    /// Rounding G by ε‖G‖ moves the predictions by at most ε‖G‖‖u‖/√(least eigenvalue + λ).
    fn shift(&self, u: &[R], lambda: f64) -> f64 {
        let eigenvalues = &self.spectrum.eigenvalues;
        let Some((largest, &least)) = eigenvalues.first().zip(eigenvalues.last()) else { return 0.0 };
        let least = if eigenvalues.len() < u.len() { 0.0 } else { least };
        f64::EPSILON * largest * R::dot(u, u).to_f64().sqrt() / (least + lambda).sqrt()
    }

    /// How the coefficients of some live features change with lambda.
    fn traces(&self, target: usize, features: Vec<usize>) -> Traces {
        let lambdas = self.spectrum.trace_grid();
        let solutions = self.spectrum.solutions(target, &lambdas);
        let trace = |feature: usize| {
            let row = self.system.live.partition_point(|&other| other < feature);
            (feature, solutions.row(row).iter().map(|u| u * self.system.inverse_scales[row]).collect())
        };
        Traces { features: features.into_iter().map(trace).collect(), lambdas }
    }
}
