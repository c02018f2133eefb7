//! The descent for one target and one lambda. With A the Hessian and g half the gradient, a pass
//! gives g exactly, runs variance-reduced mini-batches (SVRG) from it, and ends with an exact search over
//! four directions: the mini-batches' move, the last move, and two from a conjugate-gradient run
//! that is carried along. So the objective cannot rise, and Σgⱼ²/(λsⱼ²) bounds its excess.

use std::ops::Range;

use super::preconditioner::Preconditioner;
use super::problem::{FitSums, Problem, Running, THETA};
use super::vectors::{dot, sum, update, update_both, weighted_sum};
use crate::kernel::{self, Triangle};
use crate::runtime::error::Result;
use crate::solve::cholesky::Cholesky;
use crate::solve::store::View;
use crate::solve::store::products::Aligned;

/// A mini-batch has at least this many rows, and this many values for each feature: a step costs
/// a few sweeps over the features.
const BATCH_ROWS: usize = 32;
const BATCH_VALUES: usize = 16;
/// Reading a few sparse rows from each chunk is slow. So their batches are this many times larger, and save time only if a
/// pass has that many.
const SPARSE_TIMES: usize = 4;
const MIN_SPARSE_BATCHES: usize = 32;
/// Mini-batches are used only if a pass has at least this many, and there are at most this many features for each row.
const MIN_BATCHES: usize = 4;
const MAX_FEATURES_PER_ROW: usize = 2;
/// The share of a pass's move that the next pass's mini-batches start beyond, and their steps as a
/// multiple of each batch's best. A pass that overshoots by them only wastes one direction of four.
const MOMENTUM: f64 = 0.5;
const OVER_RELAXATION: f64 = 1.25;
/// A relative rise of the objective by more than this shows that rounding errors have accumulated.
const DRIFT: f64 = 1e-13;
/// The lead is taken for rounding if its curvature is below this share of the last move's.
const LEAST_LEAD: f64 = 1e-6;
/// A trace of damping keeps the exact search finite where its directions are dependent.
const DAMPING: f64 = 1e-10;

// The lanes of the products after `THETA`: two directions, and the mini-batches' iterate.
const PENDING: usize = 1;
const SEARCH: usize = 2;
const BATCH: usize = 3;
const LANES: usize = 4;

/// What a pass has found at the coefficients that it began with.
#[derive(Debug, Clone, Copy, Default)]
pub struct Outcome {
    pub objective: f64,
    pub rss: f64,
    /// Σw(ŷ − its mean)².
    pub explained: f64,
    /// A bound on (objective − optimum)/optimum.
    pub gap: f64,
    /// Whether the fit is good enough.
    pub is_done: bool,
}

/// A direction, and the Hessian times it.
struct Direction {
    vector: Vec<f64>,
    image: Vec<f64>,
}

impl Direction {
    fn zeros(size: usize) -> Self {
        Self { vector: vec![0.0; size], image: vec![0.0; size] }
    }
}

/// The objective on the span of the four directions D: moving by Da lowers it by 2aᵀ·slopes − aᵀ·curvatures·a.
struct Subspace {
    /// The lower triangle of DᵀAD.
    curvatures: [[f64; Self::SIZE]; Self::SIZE],
    /// −Dᵀg.
    slopes: [f64; Self::SIZE],
}

impl Subspace {
    const PENDING: usize = 0;
    const LAST: usize = 1;
    const LEAD: usize = 2;
    const SEARCH: usize = 3;
    const SIZE: usize = 4;

    /// Takes every product in one sweep over the features.
    fn new(directions: [&Direction; Self::SIZE], gradient: &[f64]) -> Self {
        // The rows of the curvatures, and then the slopes.
        type Rows = [[f64; Subspace::SIZE]; Subspace::SIZE + 1];
        let products_in = |range: Range<usize>| -> [f64; Self::SIZE * (Self::SIZE + 1)] {
            let mut rows = Rows::default();
            for (i, direction) in directions.iter().enumerate() {
                let vector = &direction.vector[range.clone()];
                for (k, other) in directions[..=i].iter().enumerate() {
                    rows[i][k] = kernel::dot(vector, &other.image[range.clone()]);
                }
                rows[Self::SIZE][i] = -kernel::dot(vector, &gradient[range.clone()]);
            }
            bytemuck::cast(rows)
        };
        let [curvatures @ .., slopes]: Rows = bytemuck::cast(sum(gradient.len(), products_in));
        Self { curvatures, slopes }
    }

    fn curvature(&self, direction: usize) -> f64 {
        self.curvatures[direction][direction]
    }

    /// The amount of each direction in the best move, from curvatures·a = slopes.
    fn best_amounts(&self) -> [f64; Self::SIZE] {
        // Where the two runs coincide, what lies between them is rounding, and has no true image.
        let is_lead_real = self.curvature(Self::LEAD) > LEAST_LEAD * self.curvature(Self::LAST);
        let matrix = Triangle::from_fn(Self::SIZE, |i, k| {
            if !is_lead_real && (i == Self::LEAD || k == Self::LEAD) {
                0.0
            } else if i == k {
                self.curvature(i) * (1.0 + DAMPING)
            } else {
                self.curvatures[i][k]
            }
        });
        let amounts = Cholesky::factor(matrix, 0.0).solve(&self.slopes);
        std::array::from_fn(|k| amounts[k])
    }
}

pub struct Descent<'a> {
    problem: Problem<'a>,
    pub theta: Vec<f64>,
    pub passes: usize,
    rng: fastrand::Rng,
    preconditioner: Preconditioner,
    /// The vectors that a pass multiplies by the Hessian, and the sums that become their products.
    lanes: Aligned<[f64; LANES]>,
    sums: Aligned<[f64; LANES]>,
    /// g.
    gradient: Vec<f64>,
    /// The mini-batches' move, not yet made.
    pending: Direction,
    /// The last move that was made.
    last: Direction,
    /// From the coefficients to the conjugate-gradient run's iterate. Between moves, the image is
    /// that run's own gradient, which is thus unaffected by the rounding in the moves.
    lead: Direction,
    /// That run's next direction.
    search: Direction,
    /// rᵀM⁻¹r, for that run's residual r and the preconditioner M.
    search_norm: f64,
    /// The sum of the mini-batches' iterates.
    iterates: Vec<f64>,
    /// M⁻¹g.
    preconditioned: Vec<f64>,
    /// Whether the next pass only measures, as the bound is expected to hold or nothing is known yet.
    is_checking: bool,
    /// The objective that the last pass found.
    objective: f64,
}

fn count_rows(views: &[View]) -> usize {
    views.iter().map(|view| view.rows.len()).sum()
}

impl<'a> Descent<'a> {
    pub fn new(problem: Problem<'a>, mut theta: Vec<f64>, seed: u64) -> Result<Self> {
        let size = theta.len();
        let mut rng = fastrand::Rng::with_seed(seed);
        update(&mut theta, |j, value| *value = if problem.statistics.takes_part(j) { *value } else { 0.0 });
        let preconditioner = Preconditioner::new(problem, &mut rng)?;
        Ok(Self {
            problem,
            theta,
            passes: preconditioner.passes,
            rng,
            preconditioner,
            lanes: Aligned::new(size)?,
            sums: Aligned::new(size)?,
            gradient: vec![0.0; size],
            pending: Direction::zeros(size),
            last: Direction::zeros(size),
            lead: Direction::zeros(size),
            search: Direction::zeros(size),
            search_norm: 0.0,
            iterates: vec![0.0; size],
            preconditioned: vec![0.0; size],
            is_checking: true,
            objective: f64::INFINITY,
        })
    }

    /// Makes one pass. Unless it is the last, the coefficients then move on.
    pub fn pass(&mut self, tolerance: f64, max_passes: usize) -> Result<Outcome> {
        self.passes += 1;
        let problem = self.problem;
        let is_out_of_passes = self.passes >= max_passes;
        let is_checking = self.is_checking || is_out_of_passes;
        let (fit, averaged_steps) = match self.batch_rows() {
            _ if is_checking => (self.measure()?, 0),
            Some(batch_rows) => self.explore(batch_rows)?,
            None => (self.explore_without_batches()?, 0),
        };

        let objective = fit.rss + problem.total_penalty(&self.theta);
        let weight = problem.statistics.sample.weight;
        let explained = (fit.squared_predictions - fit.predictions * fit.predictions / weight).max(0.0);
        let gap = problem.bound(&self.gradient, objective);
        let outcome = Outcome { objective, rss: fit.rss, explained, gap, is_done: gap <= tolerance };
        if outcome.is_done || is_out_of_passes {
            return Ok(outcome);
        }

        // Rounding errors accumulate in the directions that are carried along. If that shows, they start afresh.
        let has_drifted = objective > self.objective * (1.0 + DRIFT);
        self.objective = objective;
        self.is_checking = false;
        if !is_checking && !has_drifted {
            let gain = self.advance(averaged_steps);
            self.is_checking = problem.bound(&self.gradient, objective - gain) <= tolerance;
        }
        if is_checking || has_drifted || self.search_norm <= 0.0 {
            self.restart();
        }
        Ok(outcome)
    }

    /// Computes the exact gradient alone.
    fn measure(&mut self) -> Result<FitSums> {
        let problem = self.problem;
        self.gradient.fill(0.0);
        let (lanes, _) = self.theta.as_chunks::<1>();
        let (sums, _) = self.gradient.as_chunks_mut::<1>();
        let mut running = problem.begin_product(lanes);
        problem.store.read(&problem.statistics.chunks, |views| problem.multiply(views, lanes, sums, &mut running))?;
        let residual = running.residuals[THETA];
        update(&mut self.gradient, |j, sum| *sum = problem.complete(j, *sum, residual, 1.0, self.theta[j]));
        Ok(running.fit)
    }

    /// Starts the conjugate-gradient run again from the present coefficients, in the direction −M⁻¹g.
    fn restart(&mut self) {
        self.lead.vector.fill(0.0);
        self.last.vector.fill(0.0);
        self.last.image.fill(0.0);
        self.lead.image.copy_from_slice(&self.gradient);
        self.preconditioner.apply(&self.gradient, &mut self.search.vector);
        self.search_norm = dot(&self.gradient, &self.search.vector);
        update(&mut self.search.vector, |_, value| *value = -*value);
    }

    /// The rows of a mini-batch, or `None` if mini-batches would gain nothing: with fewer rows than
    /// features, one batch's rows say little about another's.
    fn batch_rows(&self) -> Option<usize> {
        let Problem { store, statistics, .. } = self.problem;
        let features = store.space.features;
        let values: usize = statistics.chunks.iter().map(|&k| store.chunks[k].values()).sum();
        let values_per_row = values.div_ceil(statistics.rows);
        let is_sparse = store.space.dense < features / 2;
        let (times, fewest) = if is_sparse { (SPARSE_TIMES, MIN_SPARSE_BATCHES) } else { (1, MIN_BATCHES) };
        let rows = times * (BATCH_VALUES * features).div_ceil(values_per_row).max(BATCH_ROWS);
        let is_worthwhile = fewest * rows <= statistics.rows && features <= MAX_FEATURES_PER_ROW * statistics.rows;
        is_worthwhile.then_some(rows)
    }

    /// Computes the exact gradient and the image of the conjugate-gradient run's direction, which take only two lanes.
    fn explore_without_batches(&mut self) -> Result<FitSums> {
        let problem = self.problem;
        let [lanes, sums] = [&mut self.lanes, &mut self.sums]
            .map(|all| &mut bytemuck::cast_slice_mut::<_, [f64; 2]>(all)[..self.theta.len()]);
        update_both(lanes, sums, |j, lanes, sums| (*lanes, *sums) = ([self.theta[j], self.search.vector[j]], [0.0; 2]));
        let mut running = problem.begin_product(lanes);
        problem.store.read(&problem.statistics.chunks, |views| problem.multiply(views, lanes, sums, &mut running))?;
        update_both(&mut self.gradient, &mut self.search.image, |j, gradient, image| {
            [*gradient, *image] =
                [0, 1].map(|lane| problem.complete(j, sums[j][lane], running.residuals[lane], 1.0, lanes[j][lane]));
        });
        Ok(running.fit)
    }

    /// Computes the exact gradient and the images of two directions, with the mini-batches running beside them. Also
    /// returns the number of their iterates that were summed.
    fn explore(&mut self, batch_rows: usize) -> Result<(FitSums, usize)> {
        let problem = self.problem;
        let rows = problem.statistics.rows;
        self.preconditioner.apply(&self.gradient, &mut self.preconditioned);
        let mut is_at_start = self.pending.vector.iter().all(|&value| value == 0.0);
        self.load_lanes(is_at_start);
        let mut running = problem.begin_product(&self.lanes);
        let mut order = problem.statistics.chunks.clone();
        self.rng.shuffle(&mut order);
        self.iterates.fill(0.0);

        // The rows that steps have used, and those read since the last step.
        let mut used_rows = 0;
        let mut waiting_rows = 0;
        let mut averaged_steps = 0;
        problem.store.read(&order, |views| {
            // A batch takes a few rows from every chunk of the window, so sorted input is mixed.
            let shares = (count_rows(views) / batch_rows).max(1);
            let rotations: Vec<usize> = views.iter().map(|_| self.rng.usize(..shares)).collect();
            for share in 0..shares {
                let parts = views.iter().zip(&rotations).map(|(view, &rotation)| view.share(share, shares, rotation));
                let batch: Vec<View> = parts.filter(|view| !view.rows.is_empty()).collect();
                problem.multiply(&batch, &self.lanes, &mut self.sums, &mut running);
                waiting_rows += count_rows(&batch);
                // Three quarters of a batch are enough for a step.
                if 4 * waiting_rows >= 3 * batch_rows {
                    used_rows += waiting_rows;
                    // The move is the mean of the iterates in the second half of the pass.
                    let is_averaged = 2 * used_rows > rows;
                    self.step(rows as f64 / waiting_rows as f64, &mut running, is_at_start, is_averaged);
                    averaged_steps += usize::from(is_averaged);
                    waiting_rows = 0;
                    is_at_start = false;
                }
            }
        })?;
        self.complete_lanes(&running);
        Ok((running.fit, averaged_steps))
    }

    /// Puts the vectors to be multiplied in their lanes, and clears their sums.
    fn load_lanes(&mut self, is_at_start: bool) {
        // With no move yet, the first batch measures the curvature along the gradient.
        let first_iterate = if is_at_start { &self.preconditioned } else { &self.pending.vector };
        update_both(&mut self.lanes, &mut self.sums, |j, lanes, sums| {
            *lanes = [self.theta[j], self.pending.vector[j], self.search.vector[j], first_iterate[j]];
            *sums = [0.0; LANES];
        });
    }

    /// Turns the sums over all rows into the gradient and the two images.
    fn complete_lanes(&mut self, running: &Running<LANES>) {
        let problem = self.problem;
        let lanes = &*self.lanes;
        let sums = &*self.sums;
        let complete =
            |j: usize, lane: usize| problem.complete(j, sums[j][lane], running.residuals[lane], 1.0, lanes[j][lane]);
        update_both(&mut self.pending.image, &mut self.search.image, |j, pending, search| {
            *pending = complete(j, PENDING);
            *search = complete(j, SEARCH);
        });
        update(&mut self.gradient, |j, gradient| *gradient = complete(j, THETA));
    }

    /// One mini-batch step on the iterate d, which is a move from the coefficients: d ← d − η·M⁻¹(Bd + g).
    /// B is the batch's Hessian, scaled up by `factor` to stand for all rows, so Bd + g is the
    /// variance-reduced gradient. The batch's own curvature sets the length: η ∝ dᵀBd/(Bd)ᵀM⁻¹(Bd).
    fn step(&mut self, factor: f64, running: &mut Running<LANES>, is_at_start: bool, is_averaged: bool) {
        let problem = self.problem;
        // These two vectors are free until the pass ends. They hold Bd and M⁻¹Bd.
        let image = &mut self.pending.image;
        let preconditioned_image = &mut self.search.image;
        let residual = std::mem::take(&mut running.residuals[BATCH]);
        let lanes = &*self.lanes;
        update_both(image, &mut self.sums, |j, image, sums| {
            *image = problem.complete(j, std::mem::take(&mut sums[BATCH]), residual, factor, lanes[j][BATCH])
        });
        self.preconditioner.apply(image, preconditioned_image);
        let along = weighted_sum(image, lanes)[BATCH];
        let curvature = dot(image, preconditioned_image);
        let length = if curvature > 0.0 { OVER_RELAXATION * along / curvature } else { 0.0 };
        // At the start the lane held only a probe, and the iterate was zero.
        let kept = if is_at_start { 0.0 } else { 1.0 };
        let counted = if is_averaged { 1.0 } else { 0.0 };
        update_both(&mut self.lanes, &mut self.iterates, |j, lanes, total| {
            lanes[BATCH] = kept * (lanes[BATCH] - length * preconditioned_image[j]) - length * self.preconditioned[j];
            *total += counted * lanes[BATCH];
        });
        running.shift[BATCH] = weighted_sum(&problem.statistics.offsets, &self.lanes)[BATCH];
    }

    /// Moves to the best point in the span of the four directions, and returns what that gains.
    fn advance(&mut self, averaged_steps: usize) -> f64 {
        // The difference between the two gradients is the Hessian times the lead.
        update(&mut self.lead.image, |j, value| *value -= self.gradient[j]);
        let subspace = Subspace::new([&self.pending, &self.last, &self.lead, &self.search], &self.gradient);
        let amounts = subspace.best_amounts();
        // The conjugate-gradient run's own step along its direction p is rᵀM⁻¹r/pᵀAp.
        let search_curvature = subspace.curvature(Subspace::SEARCH);
        let search_step = if search_curvature > 0.0 { self.search_norm / search_curvature } else { 0.0 };
        self.make_move(amounts, search_step);
        if averaged_steps > 0 {
            update(&mut self.pending.vector, |j, value| {
                *value = self.iterates[j] / averaged_steps as f64 - (1.0 - MOMENTUM) * self.last.vector[j]
            });
        }
        self.next_search_direction(search_step);
        kernel::dot(&amounts, &subspace.slopes)
    }

    /// Moves the coefficients by these amounts of the directions, and the conjugate-gradient run by its step.
    fn make_move(&mut self, amounts: [f64; Subspace::SIZE], search_step: f64) {
        let combine = |moved: &mut [f64], last: &mut [f64], lead: &mut [f64], pending: &[f64], search: &[f64]| {
            update_both(last, lead, |j, last, lead| {
                *last = amounts[Subspace::PENDING] * pending[j]
                    + amounts[Subspace::LAST] * *last
                    + amounts[Subspace::LEAD] * *lead
                    + amounts[Subspace::SEARCH] * search[j];
                *lead += search_step * search[j] - *last;
            });
            update(moved, |j, value| *value += last[j]);
        };
        // The gradient moves by the images, as the coefficients do by the vectors.
        let Self { theta, gradient, pending, last, lead, search, .. } = self;
        combine(theta, &mut last.vector, &mut lead.vector, &pending.vector, &search.vector);
        combine(gradient, &mut last.image, &mut lead.image, &pending.image, &search.image);
    }

    /// The gradient r at the conjugate-gradient run's new iterate gives its next direction:
    /// p ← βp − M⁻¹r, where β is the ratio of the new rᵀM⁻¹r to the old.
    fn next_search_direction(&mut self, search_step: f64) {
        update(&mut self.lead.image, |j, value| *value += self.gradient[j]);
        self.preconditioner.apply(&self.lead.image, &mut self.preconditioned);
        let norm = if search_step > 0.0 { dot(&self.lead.image, &self.preconditioned) } else { 0.0 };
        let beta = if norm > 0.0 { norm / self.search_norm } else { 0.0 };
        update(&mut self.search.vector, |j, value| *value = beta * *value - self.preconditioned[j]);
        self.search_norm = norm;
    }
}
