//! The closed form by one spectrum, for a system that is small enough to be dense.
//!
//! The spectrum of the system gives each method's score at every lambda. The coefficients at the chosen one come from a
//! Cholesky factorisation of G + λI, which keeps more digits. A given lambda needs no spectrum, so it gets one, for the
//! summary and the report, only where that is cheap.

use rayon::prelude::*;

use super::cholesky::{Cholesky, Minuend, pivot_tolerance};
use super::curve::Curve;
use super::explain::Groups;
use super::leave_out::LeaveOut;
use super::posterior::{SharedPosterior, UnitPosterior};
use super::spectrum::{GRID_POINTS, Side, Spectrum};
use super::system::{System, imputed};
use super::undetermined::{self, Undetermined};
use super::{
    Design, Fitted, Goal, Pick, Rule, Sample, Solution, TRACED_TARGETS, Traces, folds, lasso, leading, together,
};
use crate::kernel::{Real, Triangle};
use crate::moments::{Moments, Sums, Variable};
use crate::runtime::error::Result;
use crate::runtime::monitor::Monitor;
use crate::settings::{L1, Method};

/// The copies of the solutions along the grid that are held at once.
const PATH_COPIES: usize = 10;
/// What a feature takes for each target, in vectors and in the result.
const BYTES_PER_TARGET: usize = 128;
/// What a target takes beside that, mostly in the scores of its search.
const BYTES_OF_A_TARGET: usize = 16 << 10;
/// A target's posterior takes this many square matrices: its factor in the solution and in the model, and its covariance.
const POSTERIOR_SQUARES: usize = 3;

/// With more different lambdas than this, the spectrum gives the solutions where the condition number is below that.
const MOST_FACTORISATIONS: usize = 8;
const WELL_CONDITIONED: f64 = 1e5;

/// Whether the targets' posteriors are kept as one factor, because each one's own matrices would be large together.
fn shares_posterior<R: Real>(features: usize, targets: usize, goal: &Goal) -> bool {
    const FEW_NUMBERS: usize = 1 << 20;
    let is_large = targets > 2 && targets.saturating_mul(features.saturating_pow(2)) > FEW_NUMBERS;
    let is_penalised = !goal.allows_zero() && matches!(goal.rule, Rule::Fixed(_) | Rule::By(_));
    goal.posterior && is_large && is_penalised && !R::PRECISE
}

/// The memory that solving takes beside the moments, for this many features and targets.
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
    let of_posteriors = if goal.posterior && !shares_posterior::<R>(features, targets, goal) {
        POSTERIOR_SQUARES * targets.saturating_mul(features)
    } else {
        0
    };
    let points = goal.grid.as_ref().map_or(0, Vec::len).max(GRID_POINTS);
    let per_feature =
        size_of::<f64>() * path_copies * points + BYTES_PER_TARGET * targets + size_of::<f64>() * of_posteriors;
    Triangle::<R>::bytes(features)
        .saturating_mul(own_triangles)
        .saturating_add(Triangle::<f64>::bytes(features).saturating_mul(plain_triangles))
        .saturating_add((features + 1).saturating_mul(per_feature))
        .saturating_add(targets.saturating_mul(BYTES_OF_A_TARGET))
}

/// A system and its spectrum, ready to be solved at any penalty.
pub struct Prepared<'a, R: Real> {
    moments: &'a Moments<R>,
    design: &'a Design<'a>,
    goal: &'a Goal,
    sums: Sums<R>,
    system: System<R>,
    spectrum: Option<Spectrum>,
    sample: Sample,
    grid: Vec<f64>,
}

/// One target's solution of the scaled system.
#[derive(Clone, Default)]
struct Solved<R> {
    u: Vec<R>,
    /// The relative error that float64 would leave in it.
    error: f64,
    /// Its degrees of freedom without the intercept's, unless the spectrum gives them.
    df: Option<f64>,
    posterior: Option<UnitPosterior>,
    undetermined: Undetermined,
}

impl<'a, R: Real> Prepared<'a, R> {
    pub fn new(moments: &'a Moments<R>, design: &'a Design<'a>, goal: &'a Goal) -> Result<Self> {
        let sums = imputed(moments, design, |_| true);
        let sample = Sample::of(&sums, design, goal);
        let system = System::new(&sums, design, goal)?;
        let spectrum = Spectrum::is_wanted(goal, system.live.len(), sums.rows, design.shape.targets)
            .then(|| Spectrum::new(Side::Features, &system.matrix, &system.rights, &system.totals, sample));
        let grid = spectrum.as_ref().map(|spectrum| spectrum.grid(goal)).unwrap_or_default();
        Ok(Self { moments, design, goal, sums, system, spectrum, sample, grid })
    }

    /// What a second pass must compute before lambda can be chosen, if anything.
    pub fn leave_out(&self) -> Option<LeaveOut> {
        if !self.goal.is_by(Method::Loo) {
            return None;
        }
        let means = (0..self.design.shape.dense).map(|j| self.sums.mean(Variable::Dense(j)).high).collect();
        Some(LeaveOut::new(&self.system, self.spectrum.as_ref()?, &self.grid, means, self.design, self.sample))
    }

    fn picks(&self, left_out_errors: &[f64], monitor: &Monitor) -> Result<Vec<Pick>> {
        let Self { moments, design, goal, system, grid, sample, .. } = self;
        match (goal.rule, goal.l1) {
            (Rule::Fixed(lambda), Some(L1::Cv)) => folds::choose_l1(moments, system, design, goal, lambda, monitor),
            (Rule::Fixed(lambda), l1) => {
                let l1 = if let Some(L1::Fixed(l1)) = l1 { l1 } else { 0.0 };
                let pick = |target| Pick { l1, ..Pick::given(goal.lambda_of(target, lambda), "fixed") };
                Ok((0..design.shape.targets).map(pick).collect())
            }
            (Rule::By(Method::Cv | Method::Forward), _) => {
                folds::choose_lambda(moments, design, goal, grid, *sample, monitor)
            }
            (Rule::By(Method::Loo), _) => {
                let scores = |errors: &[f64]| errors.iter().map(|sum| sum / sample.weight).collect();
                Pick::of_each(grid, left_out_errors.chunks(grid.len()).map(scores).collect(), Method::Loo, goal)
            }
            _ => Curve::pick_all(self.spectrum.as_ref().map_or(&[], |spectrum| &spectrum.curves), goal, grid),
        }
    }

    pub fn solve(&self, left_out_errors: &[f64], monitor: &Monitor) -> Result<Solution> {
        let Self { design, goal, system, sample, .. } = self;
        let eigenvalues = self.spectrum.as_ref().map(|spectrum| spectrum.eigenvalues.clone());
        let mut solution = Solution {
            rank: eigenvalues.as_ref().map(Vec::len),
            eigenvalues,
            live: system.live.len(),
            ..Solution::of(&self.sums, design, *sample)
        };
        let picks = self.picks(left_out_errors, monitor)?;
        let is_shared = shares_posterior::<R>(design.features() + 1, picks.len(), goal);
        let shared = is_shared.then(|| SharedPosterior::new(system, design)).transpose()?;
        let solved = self.solve_all(&picks, goal.posterior && !is_shared, &mut solution.rank, monitor)?;
        let products = together::products(&system.matrix, &Vec::from_iter(solved.iter().map(|own| &own.u[..])));
        let groups = Groups::new(&self.sums, design, &system.live);
        let finish = |(target, pick, solved, product): (usize, Pick, Solved<R>, Vec<R>)| {
            let mut fitted = Fitted { total: system.totals[target].to_f64(), pick, ..Fitted::default() };
            (fitted.intercept, fitted.coefficients) = system.coefficients(target, &solved.u);
            fitted.rss = system.rss_given(target, &solved.u, product);
            fitted.undetermined = solved.undetermined;
            if let Some(df) = solved.df {
                fitted.note_df(sample.intercept + df, *sample);
            }
            if let Some(spectrum) = &self.spectrum {
                spectrum.curves[target].describe(&mut fitted, goal, &self.grid);
                if goal.l1.is_none() && !goal.is_bare && target < TRACED_TARGETS {
                    fitted.traces = self.traces(spectrum, target, leading(&fitted.coefficients, &solution.spreads));
                }
            }
            let shift = self.shift(&solved.u, fitted.pick.lambda, solved.error);
            let is_doubtful = fitted.check_rounding::<R>(solved.error, shift, goal, *sample);
            let posterior = solved.posterior.or_else(|| Some(shared.as_ref()?.at(fitted.pick.lambda, system, *sample)));
            fitted.posterior = posterior.map(|own| own.with_noise_of(&fitted, *sample)).transpose()?;
            if !goal.is_bare {
                groups.describe(&mut fitted, design.target_variable(target), sample.n);
            }
            Ok((fitted, is_doubtful))
        };
        let finished: Vec<Result<_>> = (0..picks.len(), picks, solved, products).into_par_iter().map(finish).collect();
        for result in finished {
            let (fitted, is_doubtful) = result?;
            solution.is_doubtful |= is_doubtful;
            solution.targets.push(fitted);
        }
        solution.shared_factor = shared.map(SharedPosterior::into_factor).unwrap_or_default();
        Ok(solution)
    }

    /// Solves for each target at its pick. Targets with the same lambda share a factorisation, and one at 0 sets `rank`.
    fn solve_all(
        &self,
        picks: &[Pick],
        with_posteriors: bool,
        rank: &mut Option<usize>,
        monitor: &Monitor,
    ) -> Result<Vec<Solved<R>>> {
        let Self { design, system, sample, .. } = self;
        let mut solved = vec![Solved::default(); picks.len()];
        let mut of_ridge = Vec::new();
        for (target, pick) in picks.iter().enumerate() {
            if pick.l1 > 0.0 {
                monitor.check()?;
                let sparse = lasso::solve(system, target, pick, monitor)?;
                solved[target] = Solved { u: sparse.u, error: sparse.error, df: Some(sparse.df), ..Solved::default() };
            } else {
                of_ridge.push(target);
            }
        }
        of_ridge.sort_by(|&a, &b| picks[a].lambda.total_cmp(&picks[b].lambda));
        let by_lambda = |&a: &usize, &b: &usize| picks[a].lambda == picks[b].lambda;
        if let Some(spectrum) = &self.spectrum
            && !(R::PRECISE || with_posteriors)
            && of_ridge.chunk_by(by_lambda).count() > MOST_FACTORISATIONS
        {
            let condition = |target: usize| spectrum.condition(picks[target].lambda);
            let first = of_ridge.partition_point(|&own| picks[own].lambda == 0.0 || condition(own) > WELL_CONDITIONED);
            let easy = Vec::from_iter(of_ridge.drain(first..).map(|target| (target, picks[target].lambda)));
            let solutions = spectrum.solution_of_each(&easy);
            for (k, &(target, _)) in easy.iter().enumerate() {
                solved[target].u = solutions.col_as_slice(k).iter().map(|&value| value.into()).collect();
                solved[target].error = f64::EPSILON * condition(target);
            }
        }
        for targets in of_ridge.chunk_by(by_lambda) {
            monitor.check()?;
            let lambda = picks[targets[0]].lambda;
            let (cholesky, undetermined) = self.factor(lambda);
            let error = self.error_of(&cholesky, lambda, &undetermined);
            let df = if lambda == 0.0 {
                *rank = Some(cholesky.rank);
                Some(cholesky.rank as f64)
            } else {
                self.spectrum.is_none().then(|| cholesky.degrees_of_freedom(lambda))
            };
            let posterior =
                with_posteriors.then(|| UnitPosterior::of_system(&cholesky, system, design, lambda, *sample));
            let rights = Vec::from_iter(targets.iter().map(|&target| &system.rights[target][..]));
            let posteriors = std::iter::repeat_n(posterior, targets.len());
            for ((&target, u), posterior) in targets.iter().zip(cholesky.solve_all(&rights)).zip(posteriors) {
                solved[target] = Solved { u, error, df, posterior, undetermined: undetermined.clone() };
            }
        }
        Ok(solved)
    }

    /// Factors G + λI. With more features than rows, every solver takes the plain least norm, and singles out no feature.
    fn factor(&self, lambda: f64) -> (Cholesky<R>, Undetermined) {
        let System { matrix, live, .. } = &self.system;
        if lambda > 0.0 || self.has_too_few_rows() {
            return (Cholesky::new(matrix.clone(), lambda), Undetermined::default());
        }
        let diagonal = Vec::from_iter((0..live.len()).map(|j| matrix.get(j, j).to_f64()));
        let minuend = Minuend { diagonal: &diagonal, tolerance: pivot_tolerance::<R>(live.len()) };
        undetermined::factor(|| matrix.clone(), &minuend, &Vec::from_iter(live.iter().copied().map(Some)), self.design)
    }

    fn has_too_few_rows(&self) -> bool {
        self.system.live.len() as u64 > self.sums.rows
    }

    /// The relative error that float64 would leave in a solution.
    fn error_of(&self, cholesky: &Cholesky<R>, lambda: f64, undetermined: &Undetermined) -> f64 {
        // Rounding can pass for a dependency, but not among levels, nor where the rows are too few.
        let is_level = |i: &usize| !self.design.has_numbers(self.system.live[*i]);
        let are_among_levels = || {
            if self.has_too_few_rows() {
                cholesky.dependencies().all(|rows| rows.iter().all(is_level))
            } else {
                !undetermined.has_numbers
            }
        };
        let is_certain = || cholesky.rank as f64 + self.sample.intercept >= self.sums.rows as f64 || are_among_levels();
        let is_sound = !cholesky.is_singular() || (lambda == 0.0 && is_certain());
        if is_sound { f64::EPSILON * cholesky.condition() } else { f64::INFINITY }
    }

    /// Rounding G by ε‖G‖ moves the predictions by at most ε‖G‖‖u‖/√(least eigenvalue + λ). Without a spectrum, the
    /// equilibrated matrix stands in for G. With κ its condition number, that gives ε‖u‖√(κ‖G‖), and ‖G‖ is at most its size.
    fn shift(&self, u: &[R], lambda: f64, error: f64) -> f64 {
        let Some(spectrum) = &self.spectrum else {
            let weighted = |i: usize| (self.system.matrix.get(i, i).to_f64() + lambda) * u[i].to_f64().powi(2);
            return (f64::EPSILON * error * u.len() as f64 * (0..u.len()).map(weighted).sum::<f64>()).sqrt();
        };
        let (largest, least) = spectrum.ends();
        f64::EPSILON * largest * R::dot(u, u).to_f64().sqrt() / (least + lambda).max(f64::MIN_POSITIVE).sqrt()
    }

    /// How the coefficients of some live features change with lambda.
    fn traces(&self, spectrum: &Spectrum, target: usize, features: Vec<usize>) -> Traces {
        let lambdas = spectrum.trace_grid();
        let solutions = spectrum.solutions(target, &lambdas);
        let trace = |feature: usize| {
            let row = self.system.live.partition_point(|&other| other < feature);
            (feature, solutions.row(row).iter().map(|u| u * self.system.inverse_scales[row]).collect())
        };
        Traces { features: features.into_iter().map(trace).collect(), lambdas }
    }
}
