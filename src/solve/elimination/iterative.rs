//! Conjugate gradients on the Schur complement S, preconditioned by its diagonal M, for a panel of right sides at once.
//!
//! The same iteration on seeded random right sides z, of covariance M, estimates the entries of S⁻¹ (Hutchinson's
//! estimator) and the log determinant (stochastic Lanczos quadrature).

use rayon::prelude::*;

use super::panel::{LANES, Lanes, Panel, RUN, gather, sum_of_runs, zeros};
use super::schur::{LEAST_PIVOT, Pivots, Schur};
use crate::kernel::{Real, vectorised};
use crate::runtime::monitor::Monitor;

const MOST_STEPS: usize = 20_000;
/// The relative residual of a probe's solution. The estimates' guess error is far larger.
const PROBE_TOLERANCE: f64 = 1e-4;
/// The integral that gives a logarithm is taken over this range of ln t, by the trapezium rule with this step.
const QUADRATURE_RANGE: (f64, f64) = (-50.0, 30.0);
const QUADRATURE_STEP: f64 = 0.5;

/// The iteration was given up.
pub struct Stalled {
    /// About how many steps it would have taken in all.
    pub steps: usize,
}

/// When an iteration is given up: once it has taken `judged_from` steps, and looks set to take more than `foreseen`. Its
/// rate is taken over the later half of its steps, as it often pauses for a few.
#[derive(Clone, Copy)]
pub struct Patience {
    pub judged_from: usize,
    pub foreseen: usize,
}

impl Patience {
    pub const ENDLESS: Self = Self { judged_from: MOST_STEPS, foreseen: MOST_STEPS };
}

/// A step's length α, and the ratio β of its residual's square to the last one's. Both are 0 in a lane that is done.
#[derive(Clone, Copy)]
pub struct Step {
    length: Lanes<f64>,
    ratio: Lanes<f64>,
}

pub struct Iteration<'a, R> {
    schur: &'a Schur<'a, R>,
    /// M⁻¹. It is 0 for a level whose effect is fixed at 0.
    preconditioner: Vec<f64>,
    patience: Patience,
    monitor: &'a Monitor,
}

pub struct Converged {
    pub solution: Panel<f64>,
    pub steps: Vec<Step>,
}

impl Converged {
    /// e₁ᵀ(ln T)e₁ for the Lanczos matrix T of one lane, whose entries the steps give. It is the integral over t > 0
    /// of 1/(1 + t) − e₁ᵀ(T + t)⁻¹e₁, and the last term is a continued fraction.
    fn mean_logarithm(&self, lane: usize) -> f64 {
        let steps = self.steps.iter().map(|step| (step.length.0[lane], step.ratio.0[lane]));
        let steps = Vec::from_iter(steps.take_while(|&(length, _)| length > 0.0));
        if steps.is_empty() {
            return 0.0;
        }
        let (from, to) = QUADRATURE_RANGE;
        let mut integral = 0.0;
        for point in 0..=((to - from) / QUADRATURE_STEP) as usize {
            let t = (from + QUADRATURE_STEP * point as f64).exp();
            let mut tail = f64::INFINITY;
            for (k, &(length, ratio)) in steps.iter().enumerate().rev() {
                let carried = k.checked_sub(1).map_or(0.0, |before| steps[before].1 / steps[before].0);
                tail = length.recip() + carried + t - ratio / (length * length) / tail;
            }
            integral += t * ((1.0 + t).recip() - tail.recip());
        }
        QUADRATURE_STEP * integral
    }
}

impl<'a, R: Real> Iteration<'a, R> {
    /// Right sides that come from the data are in the range of S, and converge sooner with no reference fixed. Any
    /// others need `fixes_references`.
    pub fn new(schur: &'a Schur<'a, R>, fixes_references: bool, patience: Patience, monitor: &'a Monitor) -> Self {
        let mut preconditioner = schur.diagonal_of_complement();
        for (level, entry) in preconditioner.iter_mut().enumerate() {
            let is_dependent = *entry <= LEAST_PIVOT * schur.diagonal[level].to_f64();
            *entry = if is_dependent || (fixes_references && schur.references[level]) { 0.0 } else { entry.recip() };
        }
        Self { schur, preconditioner, patience, monitor }
    }

    /// The levels that are known to depend on others. There may be more among three terms or more.
    pub fn dropped(&self) -> usize {
        let levels = self.preconditioner.iter().zip(&self.schur.references);
        levels.filter(|&(&entry, &is_reference)| entry == 0.0 || is_reference).count()
    }

    /// See [`Pivots::cancellation`]. This knows only of what the eliminated term takes from the diagonal.
    pub fn cancellation(&self) -> f64 {
        self.preconditioner.iter().zip(&self.schur.diagonal).map(|(m, entry)| m * entry.to_f64()).fold(0.0, f64::max)
    }

    /// Solves Sx = b, until rᵀM⁻¹r is at most `enough` in each lane, for the residual r.
    pub fn solve(&self, right: &[Lanes<f64>], enough: &Lanes<f64>) -> Result<Converged, Stalled> {
        let preconditioner = &self.preconditioner;
        let mut solution = zeros(right.len());
        let mut residual = right.to_vec();
        let mut direction = Vec::from_iter(right.iter().zip(preconditioner).map(|(r, &m)| r.scaled(m)));
        let mut square = dot(&residual, &direction);
        let mut steps = Vec::new();
        let mut distances = Vec::new();
        loop {
            let is_open = |lane: usize| square.0[lane] > enough.0[lane];
            let open = (0..LANES).filter(|&lane| is_open(lane));
            let Some(distance) = open.map(|lane| (square.0[lane] / enough.0[lane]).ln()).reduce(f64::max) else {
                return Ok(Converged { solution, steps });
            };
            distances.push(distance);
            self.judge(&distances)?;

            let product = self.schur.multiply(&direction);
            let curvature = dot(&direction, &product);
            let length = Lanes::from_fn(|lane| if is_open(lane) { square.0[lane] / curvature.0[lane] } else { 0.0 });
            if !length.0.iter().all(|length| (0.0..f64::INFINITY).contains(length)) {
                return Err(Stalled { steps: MOST_STEPS });
            }
            let backwards = length.scaled(-1.0);
            let runs = (
                solution.par_chunks_mut(RUN),
                residual.par_chunks_mut(RUN),
                (0..right.len()).into_par_iter().step_by(RUN),
            );
            let new_square = sum_of_runs(runs.into_par_iter().map(|(solution, residual, first)| {
                let mut square = Lanes::default();
                vectorised!(for ((solution, residual), level) in solution.iter_mut().zip(residual).zip(first..) {
                    solution.add_product(&length, &direction[level]);
                    residual.add_product(&backwards, &product[level]);
                    square.add_product(residual, &residual.scaled(preconditioner[level]));
                });
                square
            }));
            let ratio = Lanes::from_fn(|lane| if is_open(lane) { new_square.0[lane] / square.0[lane] } else { 0.0 });
            direction.par_chunks_mut(RUN).enumerate().for_each(|(run, direction)| {
                vectorised!(for (direction, level) in direction.iter_mut().zip(run * RUN..) {
                    let mut next = residual[level].scaled(preconditioner[level]);
                    next.add_product(&ratio, direction);
                    *direction = next;
                })
            });
            square = new_square;
            steps.push(Step { length, ratio });
        }
    }

    /// `distances` has, for each step so far, the logarithm of how far the residual's square was from enough.
    fn judge(&self, distances: &[f64]) -> Result<(), Stalled> {
        let taken = distances.len() - 1;
        let mut steps = taken;
        if taken >= self.patience.judged_from {
            let rate = (distances[taken - taken / 2] - distances[taken]).max(0.0) / (taken / 2) as f64;
            steps = taken.saturating_add((distances[taken] / rate) as usize).min(MOST_STEPS);
        }
        let is_given_up = steps > self.patience.foreseen || taken >= MOST_STEPS;
        if is_given_up || self.monitor.check().is_err() { Err(Stalled { steps }) } else { Ok(()) }
    }

    /// Solves for the panel of probes with this number.
    pub fn probe(&self, seed: u64) -> Result<ProbePanel, Stalled> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut signs = |size: f64| Lanes::from_fn(|_| if rng.bool() { size } else { -size });
        let probes =
            Vec::from_iter(self.preconditioner.iter().map(|&m| signs(if m > 0.0 { m.sqrt().recip() } else { 0.0 })));
        let square = self.preconditioner.iter().filter(|&&m| m > 0.0).count() as f64;
        let converged = self.solve(&probes, &Lanes::from_fn(|_| PROBE_TOLERANCE.powi(2) * square))?;
        let log_determinants = Lanes::from_fn(|lane| square * converged.mean_logarithm(lane));
        let guesses = Vec::from_iter(probes.iter().zip(&self.preconditioner).map(|(z, &m)| z.scaled(m)));
        let surprises = converged.solution.iter().zip(&guesses).map(|(x, guess)| x.zip(guess, |a, b| a - b)).collect();
        Ok(ProbePanel { guesses, surprises, log_determinants })
    }

    pub fn estimates(self, panels: Vec<ProbePanel>) -> EstimatedInverse {
        EstimatedInverse { preconditioner: self.preconditioner, panels }
    }
}

/// Σaᵢbᵢ in each lane.
fn dot(a: &[Lanes<f64>], b: &[Lanes<f64>]) -> Lanes<f64> {
    sum_of_runs(a.par_chunks(RUN).zip(b.par_chunks(RUN)).map(|(a, b)| {
        let mut sum = Lanes::default();
        vectorised!(for (a, b) in a.iter().zip(b) {
            sum.add_product(a, b);
        });
        sum
    }))
}

pub struct ProbePanel {
    /// M⁻¹z, and S⁻¹z less that.
    guesses: Panel<f64>,
    surprises: Panel<f64>,
    /// Each probe's estimate of ln det M⁻¹S.
    log_determinants: Lanes<f64>,
}

/// S⁻¹ ≈ M⁻¹ + the mean over the probes of (S⁻¹z − M⁻¹z)(M⁻¹z)ᵀ, made symmetric.
pub struct EstimatedInverse {
    preconditioner: Vec<f64>,
    panels: Vec<ProbePanel>,
}

/// The mean of some samples, and its standard error.
fn mean_and_error(samples: impl Iterator<Item = Lanes<f64>>) -> (f64, f64) {
    let samples = Vec::from_iter(samples.flat_map(|lanes| lanes.0));
    let count = samples.len() as f64;
    let mean = samples.iter().sum::<f64>() / count;
    (mean, (samples.iter().map(|sample| (sample - mean).powi(2)).sum::<f64>() / (count * (count - 1.0))).sqrt())
}

impl EstimatedInverse {
    fn share(&self) -> f64 {
        ((self.panels.len() * LANES) as f64).recip()
    }

    pub fn pivots(&self, dropped: usize) -> Pivots {
        let (mean, error) = mean_and_error(self.panels.iter().map(|panel| panel.log_determinants));
        let of_preconditioner: f64 = self.preconditioner.iter().filter(|&&m| m > 0.0).map(|m| m.ln()).sum();
        Pivots { log_determinant: mean - of_preconditioner, log_determinant_error: error, dropped, cancellation: 0.0 }
    }

    pub fn get(&self, i: usize, j: usize) -> f64 {
        let of_panel =
            |panel: &ProbePanel| panel.surprises[i].dot(&panel.guesses[j]) + panel.surprises[j].dot(&panel.guesses[i]);
        let guess = if i == j { self.preconditioner[i] } else { 0.0 };
        guess + self.share() / 2.0 * self.panels.iter().map(of_panel).sum::<f64>()
    }

    /// pᵀS⁻¹p for a sparse p.
    #[inline(always)]
    pub fn form<R: Real>(&self, columns: &[u32], values: &[R]) -> f64 {
        let mut form = 0.0;
        for (&column, value) in columns.iter().zip(values) {
            form += value.to_f64().powi(2) * self.preconditioner[column as usize];
        }
        for panel in &self.panels {
            form +=
                self.share() * gather(columns, values, &panel.surprises).dot(&gather(columns, values, &panel.guesses));
        }
        form
    }

    /// Sets `product` to S⁻¹p at the entries of a sparse p.
    pub fn times<R: Real>(&self, columns: &[u32], values: &[R], product: &mut [f64]) {
        for ((product, &column), value) in product.iter_mut().zip(columns).zip(values) {
            *product = value.to_f64() * self.preconditioner[column as usize];
        }
        for ProbePanel { guesses, surprises, .. } in &self.panels {
            let surprise = gather(columns, values, surprises).scaled(self.share() / 2.0);
            let guess = gather(columns, values, guesses).scaled(self.share() / 2.0);
            for (product, &column) in product.iter_mut().zip(columns) {
                *product += surprise.dot(&guesses[column as usize]) + guess.dot(&surprises[column as usize]);
            }
        }
    }

    /// The standard error of the levels' degrees of freedom, which are Σ(1 − penalty × variance).
    pub fn df_error<R: Real>(&self, schur: &Schur<R>) -> f64 {
        let block = schur.block;
        let of_panel = |ProbePanel { guesses, surprises, .. }: &ProbePanel| {
            let mut trace = sum_of_runs(schur.inverses.par_chunks(RUN).enumerate().map(|(run, inverses)| {
                let mut trace = Lanes::default();
                vectorised!(for (inverse, row) in inverses.iter().zip(run * RUN..) {
                    let factor = schur.penalties[0] * inverse.to_f64().powi(2);
                    let surprise = block.gather(row, surprises).scaled(factor);
                    trace.add_product(&surprise, &block.gather(row, guesses));
                });
                trace
            }));
            for (term, &penalty) in block.terms.iter().zip(&schur.penalties).skip(1) {
                let levels = term.levels.start - block.eliminated()..term.levels.end - block.eliminated();
                trace.add_scaled(penalty, &dot(&surprises[levels.clone()], &guesses[levels]));
            }
            trace
        };
        mean_and_error(self.panels.iter().map(of_panel)).1
    }

    /// The relative standard error of the root of an entry of the diagonal, as a root mean square over the levels.
    pub fn deviation_error(&self) -> f64 {
        let of_level = |level: usize| {
            let samples =
                self.panels.iter().map(|panel| panel.surprises[level].zip(&panel.guesses[level], |a, b| a * b));
            let (mean, error) = mean_and_error(samples);
            (error / (2.0 * (self.preconditioner[level] + mean.max(0.0)))).powi(2)
        };
        let squares =
            Vec::from_iter((0..self.preconditioner.len()).filter(|&j| self.preconditioner[j] > 0.0).map(of_level));
        (squares.iter().sum::<f64>() / squares.len().max(1) as f64).sqrt()
    }
}
