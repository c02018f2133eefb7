//! One fit by Newton's method, from its start to its finished solution. After each pass it is asked whether it
//! [`accepts`](Newton::accepts) the point, and if so is given the solution of that working model to
//! [`advance`](Newton::advance) to.

mod finishing;
mod judging;
mod leaping;

use std::ops::Range;
use std::sync::Arc;

use super::acceleration::History;
use super::baseline::Baseline;
use super::choosing::Choosing;
use super::expansion::Stage;
use super::line::Line;
use super::prior::Prior;
use super::quadratic::Gradient;
use super::recall::Recall;
use super::runaway::Runaways;
use super::scale::{Scale, dispersion};
use crate::kernel::{Real, dot};
use crate::moments::Moments;
use crate::runtime::error::Result;
use crate::runtime::shelf::Shelf;
use crate::settings::loss::x_log_x;
use crate::settings::{Goal, Link, Loss, Method};
use crate::solve::{Design, Fitted, Sample, Solution};
use crate::tally::{LossSums, Losses};

/// What rounding may leave in a sum of squares that comes from moments, as a share of it.
const ROUNDING: f64 = 1e-10;
/// A perfect fit is measured against this share of the baseline's deviance.
const LEAST_DEVIANCE: f64 = 1e-12;
/// Until a step has been foretold, the next is taken to be up to this many times what is.
const FIRST_SURPRISE: f64 = 4.0;
/// Counts start from their own targets if more than this share of their variance is not Poisson's, and at most by that share.
const START_SHARES: (f64, f64) = (0.2, 0.999);
/// See [`Stage::damping`]: where it starts, its least, and what it is multiplied by after a good step and after a failed one.
const FIRST_DAMPING: f64 = 0.3;
const LEAST_DAMPING: f64 = 1e-4;
const DAMPING_FACTORS: (f64, f64) = (0.25, 8.0);
/// A step is good if it gains this share of what the working model promised.
const GOOD_GAIN: f64 = 0.75;

/// How near the optimum a fit must end.
#[derive(Debug, Clone, Copy)]
pub enum Closeness {
    /// The objective's relative distance from its least.
    Gap(f64),
    /// The distance in standard errors, which bounds that of every coefficient and every prediction.
    Distance(f64),
}

/// What all the fits of a run have in common.
#[derive(Debug, Clone)]
pub struct Problem {
    pub loss: Loss,
    pub goal: Goal,
    pub closeness: Closeness,
    /// Whether the last working weights must be those of the optimum too.
    pub needs_final_weights: bool,
    /// Whether the state keeps each file's working moments.
    pub keeps_sums: bool,
    /// The dense features, and those of them that are offsets.
    pub dense: usize,
    pub offsets: Vec<usize>,
    pub most_choices: usize,
    /// The earlier steps that acceleration may keep.
    pub depth: usize,
}

impl Problem {
    /// Whether the working weights of a fit with so many targets are its true curvature.
    pub fn is_quadratic(&self, targets: usize) -> bool {
        self.loss.link() != Link::Identity && targets <= 2
    }

    /// The memory of one fit.
    pub fn bytes(&self, features: usize, targets: usize) -> usize {
        /// Its point, its line, its last solution, its step, and what its prior and its runaways keep.
        const VECTORS: usize = 6;
        const SHARED_VECTORS: usize = 6;
        let steps = if self.is_quadratic(targets) { 0 } else { self.depth + 1 };
        let vectors = targets * (VECTORS + steps * History::VECTORS_PER_STEP) + SHARED_VECTORS;
        size_of::<Newton>()
            + size_of::<Prior>()
            + targets * size_of::<Fitted>()
            + vectors * (features + 4) * size_of::<f64>()
    }
}

/// How the point of the next pass came about.
#[derive(Debug, Clone)]
enum Trial {
    /// It needs no test.
    Trusted,
    /// From another start, and must beat the baseline.
    Guess,
    OnLine(Line),
    /// Off the line, where the penalty is at most this much more than at its start. It falls back on its end, with that pull.
    Beyond(Line, f64, Option<Vec<f64>>),
}

#[derive(Debug, Clone)]
pub struct Newton {
    problem: Arc<Problem>,
    pub prior: Arc<Prior>,
    /// For each target in turn, its coefficients and its intercept. The next pass is made there, and at this stage.
    point: Vec<f64>,
    pub stage: Stage,
    trial: Trial,
    /// Half the gradient of the penalty there, if that is known.
    pull: Option<Vec<f64>>,
    /// Those of the latest pass that was accepted, and the solution of its working model.
    sums: LossSums,
    last: Option<Arc<Solution>>,
    df: f64,
    choosing: Choosing,
    history: History,
    scale: Scale,
    baseline: Baseline,
    runaways: Runaways,
    /// The size of the last step, and what it foretold of the next. Both are roots of δᵀHδ.
    last_step: Option<(f64, f64)>,
    surprise: f64,
    /// The estimated distance from the optimum in standard errors, and the relative gap of the objective.
    pub distance: f64,
    pub gap: f64,
    pub is_done: bool,
    pub recall: Recall,
    /// The features that separate the rows, if it has ended on finding that.
    pub separating: Vec<usize>,
}

/// Σw·x² of a feature.
fn square_of(solution: &Solution, feature: usize) -> f64 {
    solution.sample.weight * (solution.spreads[feature].powi(2) + solution.means[feature].powi(2))
}

/// Of two classes, makes the first minus the second, which any bounds are for.
fn mirror(solution: &mut Solution) {
    if let [first, second] = &mut solution.targets[..] {
        // Subtracting from 0 gives no -0.
        first.coefficients = second.coefficients.iter().map(|coefficient| 0.0 - coefficient).collect();
        first.intercept = 0.0 - second.intercept;
    }
}

impl Newton {
    pub fn new(problem: Arc<Problem>, prior: Prior) -> Self {
        let Problem { loss, ref goal, .. } = *problem;
        let (mean, variance) = prior.targets[prior.targets.len() - 1];
        let mean_offset: f64 = problem.offsets.iter().map(|&offset| prior.means[offset]).sum();
        let intercept = loss.link().of(mean) - mean_offset;
        let mut baseline = Baseline::at(if goal.intercept { intercept } else { 0.0 }, variance.sqrt());
        if prior.targets.len() > 2 {
            let entropy = |&(share, _): &(f64, f64)| -x_log_x(share);
            let uniform = (prior.targets.len() as f64).ln();
            let log_loss = if goal.intercept { prior.targets.iter().map(entropy).sum() } else { uniform };
            (baseline.deviance, baseline.is_known) = (2.0 * prior.sample.weight * log_loss, true);
        }
        // For counts this is the empirical Bayes estimate of each row's mean.
        let share = match loss {
            Loss::Logistic => None,
            Loss::Poisson => Some((1.0 - mean / variance).min(START_SHARES.1)).filter(|&share| share > START_SHARES.0),
            _ => Some(0.5),
        };
        let mut newton = Self {
            point: Vec::new(),
            stage: Stage { start: share.map(|share| (share, intercept)), damping: FIRST_DAMPING, ..Stage::default() },
            trial: Trial::Trusted,
            pull: None,
            sums: LossSums::default(),
            last: None,
            df: 0.0,
            choosing: Choosing::new(goal, problem.most_choices),
            history: History::new(problem.depth),
            scale: Scale::new(if variance > 0.0 { variance.sqrt() } else { mean.abs() }),
            baseline,
            runaways: Runaways::default(),
            last_step: None,
            surprise: FIRST_SURPRISE,
            distance: f64::INFINITY,
            gap: f64::INFINITY,
            is_done: false,
            recall: Recall::default(),
            separating: prior.separating.into_iter().collect(),
            prior: prior.into(),
            problem,
        };
        newton.go_to_baseline();
        newton.stage.baseline = (!newton.baseline.is_known).then_some(newton.baseline.next);
        newton
    }

    /// The entries of a point for one target.
    fn width(&self) -> usize {
        self.prior.means.len() + 1
    }

    pub fn targets(&self) -> usize {
        self.prior.targets.len()
    }

    /// The targets that the deviance is a function of. Of two classes, the first only mirrors the second.
    fn counted(&self) -> Range<usize> {
        usize::from(self.targets() == 2)..self.targets()
    }

    /// The baseline's intercept for each target.
    fn baselines(&self) -> Vec<f64> {
        let logarithms = Vec::from_iter(self.prior.targets.iter().map(|(share, _)| share.ln()));
        let centre = logarithms.iter().sum::<f64>() / logarithms.len() as f64;
        match self.targets() {
            1 => vec![self.baseline.intercept],
            2 => vec![0.0 - self.baseline.intercept, self.baseline.intercept],
            _ => logarithms
                .iter()
                .map(|logarithm| if self.problem.goal.intercept { logarithm - centre } else { 0.0 })
                .collect(),
        }
    }

    fn go_to_baseline(&mut self) {
        let zeros = || std::iter::repeat_n(0.0, self.width() - 1);
        self.point = self.baselines().into_iter().flat_map(|intercept| zeros().chain([intercept])).collect();
    }

    pub fn end_at(&mut self, closeness: Closeness) {
        Arc::make_mut(&mut self.problem).closeness = closeness;
    }

    /// The same without the levels that are found to be separated in `moments`, which lack the rows dropped so far.
    pub fn without_separated_levels<R: Real>(&self, moments: &Moments<R>, design: &Design) -> Self {
        let mut prior = Prior::clone(&self.prior);
        if prior.needs_another_look {
            prior.drop_separated_levels(moments, design, &self.problem.goal, self.problem.loss);
        }
        Self::new(self.problem.clone(), prior)
    }

    /// Whether its next step is unlikely to be the last, and has standard errors to spare itself.
    pub fn is_far_from_its_end(&self) -> bool {
        /// In standard errors.
        const FAR: f64 = 10.0;
        let Problem { loss, ref goal, .. } = *self.problem;
        goal.std_errors.is_some() && !loss.is_squared() && !self.choosing.is_due && self.distance > FAR
    }

    /// Takes a fuller `solution` of its last working model.
    pub fn end_with(&mut self, mut solution: Solution) {
        mirror(&mut solution);
        self.last = Some(solution.into());
    }

    pub fn has_solution(&self) -> bool {
        self.last.is_some()
    }

    /// The working weight of the rows in the latest solve, and the weighted sum of each feature's squares there.
    pub fn working_weights(&self) -> (f64, Vec<f64>) {
        let Some(last) = &self.last else { return Default::default() };
        (last.sample.weight, (0..last.means.len()).map(|feature| square_of(last, feature)).collect())
    }

    /// Starts from where `other` has come to, on other rows. `features` has the number that each of its features has here.
    pub fn start_from(&mut self, other: &Self, features: &[usize]) {
        let width = self.width();
        for (ours, theirs) in self.point.chunks_mut(width).zip(other.point.chunks(other.width())) {
            for (&feature, &value) in features.iter().chain([&(width - 1)]).zip(theirs) {
                ours[feature] = value;
            }
        }
        self.stage =
            Stage { baseline: self.stage.baseline, last_scale: other.stage.scale, common_weight: None, ..other.stage };
        self.trial = Trial::Guess;
    }

    /// Its point as a solution that has only what predicting takes. A level whose rows are left out has the effect NaN.
    pub fn position(&self) -> Solution {
        let fitted = |point: &[f64]| {
            let mut coefficients = point[..point.len() - 1].to_vec();
            self.prior.dropped.keys().for_each(|&level| coefficients[level] = f64::NAN);
            Fitted { intercept: point[point.len() - 1], coefficients, ..Fitted::default() }
        };
        let targets = self.point.chunks(self.width()).map(fitted).collect();
        Solution { targets, means: self.prior.means.clone(), sample: self.prior.sample, ..Solution::default() }
    }

    /// Takes the `losses` of the pass at its point, in which it is the fit with this `number`. Returns whether their working model
    /// is to be solved. If not, it has gone back to a safer point.
    pub fn accepts(&mut self, losses: &Losses, number: usize) -> bool {
        // The sums that come from the state were measured at other points.
        let (sums, is_measured) = (&losses.sums[number], losses.recalled_files == 0);
        let (loss, deviance) = (self.problem.loss, sums.deviance_at_last_scale);
        let is_robust = loss.link() == Link::Identity;
        let is_finite = (deviance + sums.working_squares + sums.pearson).is_finite();
        if self.stage.baseline.is_some() && self.stage.start.is_none() {
            self.baseline.update(loss, sums, self.problem.goal.intercept);
        }
        let is_comparable = is_measured && !self.recall.has_recalled;
        let is_accepted = match std::mem::replace(&mut self.trial, Trial::Trusted) {
            Trial::Guess if !is_finite || (is_measured && !is_robust && deviance > self.baseline.deviance) => {
                self.go_to_baseline();
                false
            }
            Trial::Beyond(line, rise, pull)
                if !is_finite || (is_comparable && deviance + rise > line.deviance + line.slack) =>
            {
                self.history.clear();
                (self.point, self.pull, self.trial) = (line.point(), pull, Trial::OnLine(line));
                false
            }
            Trial::OnLine(mut line) if !is_finite || (is_comparable && !line.accepts(deviance)) => {
                line.shorten(deviance);
                self.stage.damping = (self.stage.damping * DAMPING_FACTORS.1).min(1.0);
                (self.point, self.pull, self.last_step, self.trial) = (line.point(), None, None, Trial::OnLine(line));
                false
            }
            Trial::OnLine(line) if line.length == 1.0 && line.gain(deviance) >= GOOD_GAIN * line.size => {
                self.stage.damping = (self.stage.damping * DAMPING_FACTORS.0).max(LEAST_DAMPING);
                true
            }
            _ => true,
        };
        // A file's sums are kept with their baseline, so with a state that is summed in every pass.
        let is_needed = !self.baseline.is_known || self.problem.keeps_sums;
        self.stage.baseline = is_needed.then_some(self.baseline.next);
        if is_accepted {
            self.sums = *sums;
            self.recall.note(losses);
        }
        is_accepted
    }

    /// The rows as their own weights count them, without those that are left out.
    fn sample(&self) -> Sample {
        let whole = self.prior.sample;
        Sample { n: whole.n * (self.sums.weight / whole.weight), weight: self.sums.weight, ..whole }
    }

    /// The deviance that a relative gap is a share of.
    fn objective(&self) -> f64 {
        self.sums.deviance.max(LEAST_DEVIANCE * self.baseline.deviance).max(f64::MIN_POSITIVE)
    }

    pub fn dispersion(&self) -> f64 {
        let found = dispersion(self.problem.loss, &self.sums, self.sample(), self.df);
        // The scores of K classes add up to 0, so they have K − 1 coefficients of a feature to estimate.
        // Where they are told apart well, a row bears on just two, and its scores are smaller than its curvature suggests.
        let classes = self.targets() as f64;
        let of_scores = (self.sums.pearson / self.sums.curvature).min(1.0).max(1.0 / (classes - 1.0));
        let share = if classes > 2.0 { (1.0 - 1.0 / classes) * of_scores } else { 1.0 };
        (share * found).max(LEAST_DEVIANCE * self.baseline.deviance / self.sample().n).max(f64::MIN_POSITIVE)
    }

    /// The objective of the working model.
    pub fn goal(&self) -> Goal {
        let noise = self.stage.start.is_none().then(|| self.dispersion());
        Goal { frozen: Some(self.prior.frozen.clone()), noise, ..self.choosing.applied_to(&self.problem.goal) }
    }

    /// Calls `solve` with the bytes that it holds meanwhile. A solve of a million levels may need nearly all of the budget, so it
    /// forgets its last solution, and puts its long vectors on the `shelf`.
    pub fn making_room<T>(&mut self, shelf: &Shelf, solve: impl FnOnce(usize) -> Result<T>) -> Result<T> {
        /// What stays for each feature: the flags of its prior, and a count of steps.
        const FLAG_BYTES: usize = 4;
        self.last = None;
        let (targets, features) = (self.targets(), self.prior.means.len());
        let of_history = if self.problem.is_quadratic(targets) { 0 } else { self.problem.bytes(features, targets) };
        let Prior { means, spreads, .. } = Arc::make_mut(&mut self.prior);
        let mut vectors = [&mut self.point, means, spreads, &mut self.runaways.moves];
        let arrays = vectors.iter_mut().map(|vector| shelf.put(std::mem::take(*vector))).collect::<Result<Vec<_>>>()?;
        let solved = solve(shelf.held() + FLAG_BYTES * features + of_history)?;
        for (vector, mut array) in vectors.into_iter().zip(arrays) {
            *vector = array.take(shelf)?;
        }
        Ok(solved)
    }

    /// The relative gap to which a solver that iterates is to solve the next working model.
    pub fn inner_tolerance(&self) -> f64 {
        const ROUGHEST: f64 = 1e-4;
        let last = match self.problem.closeness {
            Closeness::Gap(gap) => gap * self.objective(),
            Closeness::Distance(distance) => distance * distance * self.dispersion(),
        };
        let last = last / (2.0 * self.sums.working_squares.max(self.objective()) * self.counted().len() as f64);
        (ROUGHEST * self.gap).min(ROUGHEST).max(last)
    }

    /// The coefficients of one target at its point.
    pub fn coefficients(&self, target: usize) -> &[f64] {
        &self.point[target * self.width()..][..self.width() - 1]
    }

    /// The sum of some number of each target that counts.
    fn total(&self, solution: &Solution, number: impl Fn(&Fitted) -> Option<f64>) -> Option<f64> {
        solution.targets[self.counted()].iter().map(number).sum()
    }

    /// By how much the working model's estimate of its error on new rows passes its error in training.
    fn optimism(&self, solution: &Solution) -> Option<f64> {
        self.total(solution, |fitted| Some(fitted.pick.held_out? * solution.sample.weight - fitted.rss))
    }

    /// Steps to the `solution` of the working model at its point, which has this `gradient`.
    pub fn advance(&mut self, mut solution: Solution, gradient: Gradient) -> Result<()> {
        let problem = self.problem.clone();
        mirror(&mut solution);
        self.df = solution.targets[0].df.unwrap_or(0.0);
        let with_intercept = |fitted: &Fitted| [&fitted.coefficients[..], &[fitted.intercept]].concat();
        let to = Vec::from_iter(solution.targets.iter().flat_map(with_intercept));
        let step = Vec::from_iter(to.iter().zip(&self.point).map(|(to, from)| to - from));
        let (mut size, mut product) = (0.0, Vec::new());
        for step in step.chunks(self.width()).skip(self.counted().start).filter(|_| self.stage.start.is_none()) {
            product = gradient(step, None)?;
            size += dot(step, &product).max(0.0);
        }
        let unit = if problem.loss.link() == Link::Identity { self.stage.median } else { 1.0 };
        let movement = (size / solution.sample.weight).sqrt() / unit;

        let has_chosen = self.choosing.is_due;
        if has_chosen && !self.accepts_choice(&solution, movement) {
            (self.pull, self.last) = (None, Some(solution.into()));
            return Ok(());
        }
        if self.stage.start.take().is_some() {
            self.scale.start(problem.loss, (solution.targets[0].rss / solution.sample.weight).sqrt(), &mut self.stage);
            self.is_done = problem.loss.is_squared();
            self.choosing.is_provisional = true;
            (self.point, self.trial, self.last) = (to, Trial::Guess, Some(solution.into()));
            return Ok(());
        }

        let rss = self.total(&solution, |fitted| Some(fitted.rss)).unwrap_or(0.0);
        let unsolved = self.total(&solution, |fitted| Some(fitted.gap?.0 * fitted.total)).unwrap_or(0.0);
        let scale = self.total(&solution, |fitted| Some(fitted.total)).unwrap_or(0.0) + self.sums.working_squares;
        let line = Line {
            from: std::mem::replace(&mut self.point, to.clone()),
            to,
            deviance: self.sums.deviance,
            change: rss - self.sums.working_squares,
            size,
            slack: ROUNDING * (scale + self.sums.deviance) + 2.0 * (unsolved + (unsolved * size).sqrt()),
            length: 1.0,
        };

        let has_rescaled = self.scale.update(problem.loss, &self.sums, self.prior.sample.n, &mut self.stage);
        let has_converged = self.judge(&solution, &step, size, movement, has_chosen);
        let is_quadratic = problem.is_quadratic(self.targets());
        let is_final = self.recall.plan(self.distance, has_converged) && !has_rescaled;
        self.choosing.plan(&problem.goal, movement, is_quadratic, is_final, has_converged);
        let is_common = !is_quadratic && self.choosing.is_due && self.sums.curvature > 0.0;
        self.stage.common_weight = is_common.then(|| self.sums.curvature / self.sums.weight);
        self.is_done = has_converged && is_final && (self.choosing.is_fixed || has_chosen);
        let is_corrected = problem.loss == Loss::Poisson && !self.is_done && self.correct_levels(&solution, &product);
        self.last = Some(solution.into());
        if is_corrected {
            let rise = -(line.change + line.size);
            self.trial = Trial::Beyond(line, rise, None);
            return Ok(());
        }

        let can_accelerate = !is_quadratic && problem.goal.bounds.is_empty() && problem.depth > 0;
        if !can_accelerate || self.is_done {
            self.trial = Trial::OnLine(line);
            return Ok(());
        }
        if has_chosen || has_rescaled {
            self.pull = None;
        }
        self.accelerate(line, gradient)
    }

    /// Whether to take the lambda that a solve has chosen.
    fn accepts_choice(&mut self, solution: &Solution, movement: f64) -> bool {
        let goal = &self.problem.goal;
        let holds_rows_out = goal.holds_parts_out() || goal.is_by(Method::Loo) || goal.is_by(Method::Holdout);
        // No later solve would give as good an estimate as one of these.
        let is_kept = self.stage.common_weight.take().is_some() || holds_rows_out;
        let optimism = if is_kept { self.optimism(solution) } else { None };
        self.choosing.accepts(goal, solution, optimism, movement)
    }
}
