//! The closed form: every answer from the moments.

use super::cholesky::Cholesky;
use super::folds::filled;
use super::leave_out::LeaveOut;
use super::spectrum::{GRID_POINTS, Side, Spectrum};
use super::system::System;
use super::{Design, Fitted, Goal, Pick, Posterior, Rule, Sample, Solution, Traces, folds, lasso, leading, would_show};
use crate::kernel::{Real, Triangle};
use crate::moments::{Moments, Sums};
use crate::runtime::error::Result;
use crate::runtime::monitor::Monitor;
use crate::settings::{L1, Method};

/// A column gives the target away when it alone leaves less than this share of its variance.
const GIVEAWAY: f64 = 1e-3;

/// The memory that solving takes beside the moments, for this many features, the targets among them.
pub fn memory<R: Real>(features: usize, targets: usize, goal: &Goal) -> usize {
    let (own, plain) = (Triangle::<R>::bytes(features), Triangle::<f64>::bytes(features));
    let extra = match goal.rule {
        _ if goal.needs_folds => own.saturating_mul(4).saturating_add(plain.saturating_mul(3)),
        _ if goal.posterior => plain.saturating_mul(6),
        Rule::By(Method::Loo) => plain.saturating_mul(2),
        _ if goal.l1.is_some() => plain.saturating_mul(2),
        _ => 0,
    };
    // The solutions along the grid, and for leave-one-out each target's at once.
    let copies = 10 + if goal.rule == Rule::By(Method::Loo) { targets } else { 0 };
    let paths = 8 * copies * goal.grid.as_ref().map_or(0, Vec::len).max(GRID_POINTS);
    [own, own, own, plain, plain, extra, features.saturating_mul(paths + 96 * targets)]
        .into_iter()
        .fold(0, usize::saturating_add)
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

impl<'a, R: Real> Prepared<'a, R> {
    pub fn new(moments: &'a Moments<R>, design: &'a Design<'a>, goal: &'a Goal) -> Result<Self> {
        let sums = filled(moments, None, design);
        let sample = Sample::new(sums.rows, [sums.weight.to_f64(), sums.square_weight, sums.log_weight], design, goal);
        let system = System::new(&sums, design, goal)?;
        let spectrum = Spectrum::new(Side::Features, &system.matrix, &system.rights, &system.totals, sample);
        let grid = spectrum.grid(goal);
        Ok(Self { moments, design, goal, sums, system, spectrum, sample, grid })
    }

    /// What a second pass must compute before lambda can be chosen, if anything.
    pub fn leave_out(&self) -> Option<LeaveOut> {
        let fills = || (0..self.design.shape.dense).map(|j| self.sums.mean(j).high).collect();
        let is_needed = self.goal.rule == Rule::By(Method::Loo);
        is_needed.then(|| LeaveOut::new(&self.system, &self.spectrum, &self.grid, fills(), self.design, self.sample))
    }

    fn picks(&self, left_out_errors: &[f64], monitor: &Monitor) -> Result<Vec<Pick>> {
        let (goal, grid) = (self.goal, &self.grid);
        match (goal.rule, goal.l1) {
            (Rule::Fixed(lambda), Some(L1::Cv)) => {
                folds::choose_l1(self.moments, &self.system, self.design, goal, lambda, monitor)
            }
            (Rule::Fixed(lambda), Some(L1::Fixed(l1))) => {
                Ok(vec![Pick { l1, ..Pick::given(lambda, "fixed") }; self.system.totals.len()])
            }
            (Rule::By(Method::Cv), _) => {
                folds::choose_lambda(self.moments, self.design, goal, grid, self.sample, monitor)
            }
            (Rule::By(Method::Loo), _) => {
                let pick = |errors: &[f64]| {
                    Pick::of_scores(grid, errors.iter().map(|sum| sum / self.sample.weight), Method::Loo)
                };
                left_out_errors.chunks(grid.len()).map(pick).collect()
            }
            _ => self.spectrum.curves.iter().map(|curve| curve.pick(goal, grid)).collect(),
        }
    }

    pub fn solve(&self, left_out_errors: &[f64], monitor: &Monitor) -> Result<Solution> {
        let (sums, features) = (&self.sums, 0..self.design.groups.len());
        let columns = || features.clone().map(|j| self.design.column(j));
        let mut solution = Solution {
            means: columns().map(|j| sums.mean(j).high).collect(),
            spreads: columns().map(|j| (sums.comoment(j, j).to_f64().max(0.0) / self.sample.weight).sqrt()).collect(),
            sample: self.sample,
            eigenvalues: Some(self.spectrum.eigenvalues.clone()),
            live: self.system.live.len(),
            rank: Some(self.spectrum.eigenvalues.len()),
            ..Solution::default()
        };
        let mut last: Option<(f64, Cholesky<R>, f64)> = None;
        for (target, pick) in self.picks(left_out_errors, monitor)?.into_iter().enumerate() {
            monitor.check()?;
            let mut fitted = Fitted { total: self.system.totals[target].to_f64(), pick, ..Fitted::default() };
            let lambda = fitted.pick.lambda;
            let (u, error) = if fitted.pick.l1 > 0.0 {
                let sparse = lasso::solve(&self.system, target, &fitted.pick, monitor)?;
                fitted.df = Some(self.sample.intercept + sparse.df);
                (sparse.u, sparse.error)
            } else {
                let (_, cholesky, error) =
                    last.take().filter(|last| last.0 == lambda).unwrap_or_else(|| self.factor(lambda));
                if lambda == 0.0 {
                    (solution.rank, fitted.df) =
                        (Some(cholesky.rank), Some(self.sample.intercept + cholesky.rank as f64));
                }
                (last.insert((lambda, cholesky, error)).1.solve(&self.system.rights[target]), error)
            };
            (fitted.intercept, fitted.coefficients) = self.system.coefficients(self.design, target, &u);
            fitted.rss = self.system.rss(target, &u);
            self.spectrum.curves[target].describe(&mut fitted, self.goal, &self.grid);
            solution.is_doubtful |= !R::PRECISE && self.is_doubtful(&fitted, &u, error);
            if !R::PRECISE && fitted.is_rss_lost_in_rounding() {
                fitted.precisions = None;
            }
            if let Some((_, cholesky, _)) = last.as_ref().filter(|_| self.goal.posterior) {
                fitted.posterior = Some(Posterior::new(cholesky, &self.system, self.design, &fitted, self.sample)?);
            }
            self.explain(target, &mut fitted, &solution.spreads);
            solution.targets.push(fitted);
        }
        Ok(solution)
    }

    /// The factorisation at `lambda`, and the relative error that float64 would leave in a solution.
    fn factor(&self, lambda: f64) -> (f64, Cholesky<R>, f64) {
        let cholesky = Cholesky::new(self.system.matrix.clone(), lambda);
        // Rounding can pass for a dependency, but not among indicators, nor where the rows are too few.
        let is_indicator = |i: &usize| self.system.live[*i] >= self.design.shape.dense;
        let is_certain = || {
            cholesky.rank as f64 + self.sample.intercept >= self.sums.rows as f64
                || cholesky.dependencies().all(|rows| rows.iter().all(is_indicator))
        };
        let is_sound = !cholesky.is_singular() || (lambda == 0.0 && is_certain());
        let error = if is_sound { f64::EPSILON * cholesky.condition() } else { f64::INFINITY };
        (lambda, cholesky, error)
    }

    fn is_doubtful(&self, fitted: &Fitted, u: &[R], error: f64) -> bool {
        let eigenvalues = &self.spectrum.eigenvalues;
        let is_lost_in_noise = || {
            let least = if eigenvalues.len() < u.len() { 0.0 } else { eigenvalues[u.len() - 1] };
            let shift =
                f64::EPSILON * eigenvalues[0] * R::dot(u, u).to_f64().sqrt() / (least + fitted.pick.lambda).sqrt();
            shift < 1e-3 * (fitted.rss / self.sample.n).sqrt()
        };
        // An exact fit needs next to no penalty, whatever its RSS is. That matters only to those who ask for α and β.
        let needs_rss = self.goal.posterior || (self.goal.rule == Rule::By(Method::Evidence) && !self.goal.is_auto);
        let is_penalised = fitted.pick.lambda.max(fitted.pick.l1);
        fitted.total > 0.0
            && (would_show(error, is_penalised, is_lost_in_noise) || (needs_rss && fitted.is_rss_lost_in_rounding()))
    }

    /// Adds which columns matter, and how their coefficients change with lambda.
    fn explain(&self, target: usize, fitted: &mut Fitted, spreads: &[f64]) {
        let (design, y) = (self.design, self.design.shape.dense + target);
        let comoment = |a: usize, b: usize| self.sums.comoment(design.column(a), design.column(b)).to_f64();
        let mut members = vec![Vec::new(); design.group_count];
        self.system.live.iter().for_each(|&j| members[design.groups[j].unwrap_or(0) as usize].push(j));
        let theta = &fitted.coefficients;
        let variance = |group: &Vec<usize>| {
            group.iter().map(|&a| theta[a] * group.iter().map(|&b| comoment(a, b) * theta[b]).sum::<f64>()).sum::<f64>()
        };
        fitted.influence = members.iter().map(|group| variance(group).max(0.0) / self.sample.weight).collect();
        fitted.is_constant = !self.sums.varies(y);
        // The best single number of a column, or all its levels together.
        let explained = |group: &Vec<usize>| {
            let with_target = |j: usize| self.sums.comoment(design.column(j), y).to_f64();
            let (numbers, levels): (Vec<usize>, Vec<usize>) = group.iter().partition(|&&j| j < design.shape.dense);
            let by_level = levels
                .iter()
                .map(|&j| with_target(j).powi(2) / (self.sums.mean(design.column(j)).high * self.sample.weight));
            numbers.iter().map(|&j| with_target(j) * (with_target(j) / comoment(j, j))).fold(by_level.sum(), f64::max)
        };
        let gives_away = |group: &Vec<usize>| {
            self.sample.n > 10.0 * group.len() as f64
                && explained(group) > (1.0 - GIVEAWAY) * self.sums.comoment(y, y).to_f64()
        };
        fitted.giveaway = members.iter().position(gives_away).map(|group| group as u32);
        if self.goal.l1.is_none() {
            let lambdas = self.spectrum.trace_grid();
            let solutions = self.spectrum.solutions(target, &lambdas);
            let trace = |j: usize| {
                let i = self.system.live.partition_point(|&other| other < j);
                (j, solutions.row(i).iter().map(|u| u * self.system.inverse_scales[i]).collect())
            };
            fitted.traces = Traces { features: leading(theta, spreads).into_iter().map(trace).collect(), lambdas };
        }
    }
}
