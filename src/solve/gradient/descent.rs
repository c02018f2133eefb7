//! The descent for one target and one lambda. With A the Hessian and g half the gradient, a pass
//! gives g exactly, runs variance-reduced mini-batches from it, and ends with an exact search over
//! four directions: the mini-batches' move, the last move, and two from a conjugate-gradient run
//! that is carried along. So the objective cannot rise, and Σgⱼ²/(λsⱼ²) bounds its excess.

use super::preconditioner::Preconditioner;
use super::vectors::{dot, sum, update, update_both, weighted_sum};
use crate::kernel::Triangle;
use crate::runtime::error::Result;
use crate::solve::cholesky::Cholesky;
use crate::solve::store::products::{Aligned, add_scaled, gather, scatter};
use crate::solve::store::{Statistics, Store, View};

/// A mini-batch has at least this many rows, and this many values for each feature: a step costs
/// a few sweeps over the features.
const BATCH_ROWS: usize = 32;
const BATCH_VALUES: usize = 16;
/// The share of a pass's move that the next pass's mini-batches start beyond, and their steps as a
/// multiple of each batch's best. A pass that overshoots by them only wastes one direction of four.
const MOMENTUM: f64 = 0.5;
const BOLDNESS: f64 = 1.25;

// The lanes of the products: the coefficients, two directions, and the mini-batches' iterate.
const THETA: usize = 0;
const PENDING: usize = 1;
const SEARCH: usize = 2;
const BATCH: usize = 3;

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub store: &'a Store,
    pub statistics: &'a Statistics,
    pub target: usize,
    pub lambda: f64,
}

/// What a pass has found at the coefficients that it began with.
#[derive(Debug, Clone, Copy, Default)]
pub struct Outcome {
    pub objective: f64,
    pub rss: f64,
    /// Σw(ŷ − its mean)².
    pub explained: f64,
    /// A bound on (objective − optimum)/optimum.
    pub gap: f64,
    pub is_last: bool,
}

/// Sums over the rows read so far.
struct Running<const N: usize> {
    shift: [f64; N],
    residuals: [f64; N],
    rss: f64,
    predictions: [f64; 2],
}

impl Problem<'_> {
    #[inline(always)]
    pub fn penalty(&self, position: usize) -> f64 {
        self.lambda * self.statistics.scale(position).powi(2)
    }

    fn running<const N: usize>(&self, lanes: &[[f64; N]]) -> Running<N> {
        Running {
            shift: weighted_sum(&self.statistics.offsets, lanes),
            residuals: [0.0; N],
            rss: 0.0,
            predictions: [0.0; 2],
        }
    }

    /// Adds XᵀW(XV) to `sums`, with the target taken from the first lane.
    fn multiply<const N: usize>(
        &self,
        views: &[View],
        lanes: &[[f64; N]],
        sums: &mut [[f64; N]],
        running: &mut Running<N>,
    ) {
        let (mut products, offset) = (gather(views, lanes), self.statistics.target_offsets[self.target]);
        for (view, products) in views.iter().zip(&mut products) {
            for (row, product) in view.rows.clone().zip(products) {
                let (weight, prediction) = (view.weight(row), product[THETA] - running.shift[THETA]);
                let error = prediction - (view.numbers(row)[view.space.dense + self.target] - offset);
                *product =
                    std::array::from_fn(|k| weight * if k == THETA { error } else { product[k] - running.shift[k] });
                add_scaled(&mut running.residuals, 1.0, product);
                running.rss += weight * error * error;
                add_scaled(&mut running.predictions, weight * prediction, &[1.0, prediction]);
            }
        }
        scatter(views, &products, sums, false, add_scaled);
    }

    /// Completes one lane of a product: centres it, scales it, and adds the penalty's part.
    #[inline(always)]
    fn complete(&self, position: usize, sum: f64, residual: f64, factor: f64, own: f64) -> f64 {
        let value = factor * (sum - self.statistics.offsets[position] * residual) + self.penalty(position) * own;
        if self.statistics.squares[position] > 0.0 { value } else { 0.0 }
    }

    fn bound(&self, gradient: &[f64], objective: f64) -> f64 {
        let [excess] =
            sum(gradient.len(), |range| [range.map(|j| gradient[j] * (gradient[j] / self.penalty(j))).sum()]);
        if excess == 0.0 { 0.0 } else { excess / (objective - excess).max(0.0) }
    }
}

/// A direction, and the Hessian times it.
struct Direction {
    vector: Vec<f64>,
    image: Vec<f64>,
}

pub struct Descent<'a> {
    problem: Problem<'a>,
    pub theta: Vec<f64>,
    pub passes: usize,
    rng: fastrand::Rng,
    preconditioner: Preconditioner,
    lanes: Aligned<[f64; 4]>,
    sums: Aligned<[f64; 4]>,
    gradient: Vec<f64>,
    /// The mini-batches' move, not yet made.
    pending: Direction,
    last: Direction,
    /// From the coefficients to the conjugate-gradient run's iterate. Between moves, the image is
    /// that run's own gradient, which so owes nothing to the rounding in the moves.
    lead: Direction,
    /// That run's next direction, and its residual's preconditioned square.
    search: Direction,
    search_norm: f64,
    /// The sum of the mini-batches' iterates, and the preconditioned gradient.
    iterates: Vec<f64>,
    downhill: Vec<f64>,
    /// Whether the next pass only measures, as the bound is expected to hold or nothing is known yet.
    is_checking: bool,
    objective: f64,
}

impl<'a> Descent<'a> {
    pub fn new(problem: Problem<'a>, mut theta: Vec<f64>, seed: u64) -> Result<Self> {
        let (size, mut rng) = (theta.len(), fastrand::Rng::with_seed(seed));
        update(&mut theta, |j, value| *value = if problem.statistics.squares[j] > 0.0 { *value } else { 0.0 });
        let (preconditioner, zeros) = (Preconditioner::new(problem, &mut rng)?, || vec![0.0; size]);
        let [pending, last, lead, search] = [(); 4].map(|()| Direction { vector: zeros(), image: zeros() });
        Ok(Self {
            problem,
            theta,
            passes: preconditioner.passes,
            rng,
            preconditioner,
            lanes: Aligned::new(size)?,
            sums: Aligned::new(size)?,
            gradient: zeros(),
            pending,
            last,
            lead,
            search,
            search_norm: 0.0,
            iterates: zeros(),
            downhill: zeros(),
            is_checking: true,
            objective: f64::INFINITY,
        })
    }

    /// Makes one pass. Unless it is the last, the coefficients then move on.
    pub fn pass(&mut self, tolerance: f64, max_passes: usize) -> Result<Outcome> {
        self.passes += 1;
        let (is_checking, problem) = (self.is_checking || self.passes >= max_passes, self.problem);
        let ((rss, [first, second]), steps) = if is_checking { (self.measure()?, 0) } else { self.explore()? };
        let [penalty] =
            sum(self.theta.len(), |range| [range.map(|j| problem.penalty(j) * self.theta[j] * self.theta[j]).sum()]);
        let (objective, explained) =
            (rss + penalty, (second - first * first / problem.statistics.sample.weight).max(0.0));
        let gap = problem.bound(&self.gradient, objective);
        let outcome =
            Outcome { objective, rss, explained, gap, is_last: gap <= tolerance || self.passes >= max_passes };
        if outcome.is_last {
            return Ok(outcome);
        }
        // Rounding builds up in what is carried along. If it shows, that starts afresh.
        let has_drifted = objective > self.objective * (1.0 + 1e-13);
        (self.objective, self.is_checking) = (objective, false);
        if !is_checking && !has_drifted {
            let gain = self.advance(steps);
            self.is_checking = problem.bound(&self.gradient, objective - gain) <= tolerance;
        }
        if is_checking || has_drifted || self.search_norm <= 0.0 {
            self.restart();
        }
        Ok(outcome)
    }

    /// The exact gradient alone.
    fn measure(&mut self) -> Result<(f64, [f64; 2])> {
        let (problem, lanes) = (self.problem, self.theta.as_chunks::<1>().0);
        let mut running = problem.running(lanes);
        self.gradient.fill(0.0);
        problem.store.read(&problem.statistics.chunks, |views| {
            problem.multiply(views, lanes, self.gradient.as_chunks_mut().0, &mut running)
        })?;
        update(&mut self.gradient, |j, sum| {
            *sum = problem.complete(j, *sum, running.residuals[THETA], 1.0, self.theta[j])
        });
        Ok((running.rss, running.predictions))
    }

    fn restart(&mut self) {
        [&mut self.lead.vector, &mut self.last.vector, &mut self.last.image]
            .into_iter()
            .for_each(|part| part.fill(0.0));
        self.lead.image.copy_from_slice(&self.gradient);
        self.preconditioner.apply(&self.gradient, &mut self.search.vector);
        self.search_norm = dot(&self.gradient, &self.search.vector);
        update(&mut self.search.vector, |_, value| *value = -*value);
    }

    /// The rows of a mini-batch, or none if those would earn nothing: with fewer rows than
    /// features, one batch's rows say little about another's.
    fn batch_rows(&self) -> Option<usize> {
        let Problem { store, statistics, .. } = self.problem;
        let values: usize = statistics.chunks.iter().map(|&k| store.chunks[k].values()).sum();
        let rows = (BATCH_VALUES * store.space.features).div_ceil(values.div_ceil(statistics.rows)).max(BATCH_ROWS);
        (4 * rows <= statistics.rows && store.space.features <= 2 * statistics.rows).then_some(rows)
    }

    /// The exact gradient and the images of two directions, with the mini-batches running beside them.
    fn explore(&mut self) -> Result<((f64, [f64; 2]), usize)> {
        let (problem, batch_rows, rows) = (self.problem, self.batch_rows(), self.problem.statistics.rows);
        self.preconditioner.apply(&self.gradient, &mut self.downhill);
        // With no move yet, the first batch measures the curvature along the gradient.
        let mut is_at_start = self.pending.vector.iter().all(|&value| value == 0.0);
        update_both(&mut self.lanes, &mut self.sums, |j, lanes, sums| {
            let start = if is_at_start { self.downhill[j] } else { self.pending.vector[j] };
            (*lanes, *sums) = ([self.theta[j], self.pending.vector[j], self.search.vector[j], start], [0.0; 4]);
        });
        let (mut running, mut order) = (problem.running(&self.lanes), problem.statistics.chunks.clone());
        let (mut seen, mut waiting, mut steps) = (0, 0, 0);
        self.rng.shuffle(&mut order);
        self.iterates.fill(0.0);
        problem.store.read(&order, |views| {
            let Some(batch_rows) = batch_rows else {
                return problem.multiply(views, &self.lanes, &mut self.sums, &mut running);
            };
            // A batch takes a few rows from every chunk of the window, so sorted input is mixed.
            let shares = (views.iter().map(|view| view.rows.len()).sum::<usize>() / batch_rows).max(1);
            let turns = Vec::from_iter(views.iter().map(|_| self.rng.usize(..shares)));
            for share in 0..shares {
                let batch = Vec::from_iter(
                    views
                        .iter()
                        .zip(&turns)
                        .map(|(view, &turn)| view.share(share, shares, turn))
                        .filter(|view| !view.rows.is_empty()),
                );
                problem.multiply(&batch, &self.lanes, &mut self.sums, &mut running);
                waiting += batch.iter().map(|view| view.rows.len()).sum::<usize>();
                if 4 * waiting >= 3 * batch_rows {
                    seen += waiting;
                    // The move is the mean of the iterates in the second half of the pass.
                    self.step(rows as f64 / waiting as f64, &mut running, is_at_start, 2 * seen > rows);
                    (waiting, is_at_start, steps) = (0, false, steps + usize::from(2 * seen > rows));
                }
            }
        })?;
        let (lanes, sums) = (&*self.lanes, &*self.sums);
        let complete =
            |j: usize, lane: usize| problem.complete(j, sums[j][lane], running.residuals[lane], 1.0, lanes[j][lane]);
        update_both(&mut self.pending.image, &mut self.search.image, |j, pending, search| {
            (*pending, *search) = (complete(j, PENDING), complete(j, SEARCH))
        });
        update(&mut self.gradient, |j, gradient| *gradient = complete(j, THETA));
        Ok(((running.rss, running.predictions), steps))
    }

    /// One mini-batch step. The batch's Hessian times the iterate, plus the exact gradient, is the
    /// variance-reduced gradient; the batch's own curvature along it sets the step's length.
    fn step(&mut self, factor: f64, running: &mut Running<4>, is_at_start: bool, is_averaged: bool) {
        // These two are free until the pass ends.
        let (problem, image, smoothed) = (self.problem, &mut self.pending.image, &mut self.search.image);
        let (residual, lanes) = (std::mem::take(&mut running.residuals[BATCH]), &*self.lanes);
        update_both(image, &mut self.sums, |j, image, sums| {
            *image = problem.complete(j, std::mem::take(&mut sums[BATCH]), residual, factor, lanes[j][BATCH])
        });
        self.preconditioner.apply(image, smoothed);
        let (along, curvature) = (weighted_sum(image, lanes)[BATCH], dot(image, smoothed));
        let length = if curvature > 0.0 { BOLDNESS * along / curvature } else { 0.0 };
        let (kept, counted) = (if is_at_start { 0.0 } else { 1.0 }, if is_averaged { 1.0 } else { 0.0 });
        update_both(&mut self.lanes, &mut self.iterates, |j, lanes, total| {
            lanes[BATCH] = kept * (lanes[BATCH] - length * smoothed[j]) - length * self.downhill[j];
            *total += counted * lanes[BATCH];
        });
        running.shift[BATCH] = weighted_sum(&problem.statistics.offsets, &self.lanes)[BATCH];
    }

    /// Moves to the best point in the span of the four directions, and returns what that gains.
    fn advance(&mut self, steps: usize) -> f64 {
        update(&mut self.lead.image, |j, value| *value -= self.gradient[j]);
        let directions = [&self.pending, &self.last, &self.lead, &self.search];
        let products: [f64; 20] = sum(self.theta.len(), |range| {
            std::array::from_fn(|at| match (at / 4, at % 4) {
                (4, k) => -crate::kernel::dot(&directions[k].vector[range.clone()], &self.gradient[range.clone()]),
                (i, k) if k <= i => {
                    crate::kernel::dot(&directions[i].vector[range.clone()], &directions[k].image[range.clone()])
                }
                _ => 0.0,
            })
        });
        // Where the two runs coincide, what lies between them is rounding, and has no true image.
        let is_real = |k: usize| k != 2 || products[10] > 1e-6 * products[5];
        let entry = |i: usize, k: usize| products[4 * i + k] * if i == k { 1.0 + 1e-10 } else { 1.0 };
        let curvatures = Triangle::from_fn(4, |i, k| if is_real(i) && is_real(k) { entry(i, k) } else { 0.0 });
        let amounts = Cholesky::factor(curvatures, 0.0).solve(&products[16..]);
        let stride = if products[15] > 0.0 { self.search_norm / products[15] } else { 0.0 };
        let Self { pending, last, lead, search, .. } = self;
        for (last, lead, pending, search, moved) in [
            (&mut last.vector, &mut lead.vector, &pending.vector, &search.vector, &mut self.theta),
            (&mut last.image, &mut lead.image, &pending.image, &search.image, &mut self.gradient),
        ] {
            update_both(last, lead, |j, last, lead| {
                *last = amounts[0] * pending[j] + amounts[1] * *last + amounts[2] * *lead + amounts[3] * search[j];
                *lead += stride * search[j] - *last;
            });
            update(moved, |j, value| *value += last[j]);
        }
        if steps > 0 {
            update(&mut pending.vector, |j, value| {
                *value = self.iterates[j] / steps as f64 - (1.0 - MOMENTUM) * last.vector[j]
            });
        }
        // The gradient at the conjugate-gradient run's new iterate gives its next direction.
        update(&mut lead.image, |j, value| *value += self.gradient[j]);
        self.preconditioner.apply(&lead.image, &mut self.downhill);
        let norm = if stride > 0.0 { dot(&lead.image, &self.downhill) } else { 0.0 };
        let carried = if norm > 0.0 { norm / self.search_norm } else { 0.0 };
        update(&mut search.vector, |j, value| *value = carried * *value - self.downhill[j]);
        self.search_norm = norm;
        crate::kernel::dot(&amounts, &products[16..])
    }
}
