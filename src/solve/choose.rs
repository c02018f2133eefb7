//! Chooses lambda, by any rule and for any solver. A solver only says how to fit at a lambda and score the result.
//!
//! A rule by a score takes the lambda at which that is least, or the best of the user's grid. Targets that share a lambda,
//! as classes do, take the least of their mean score. Solvers differ in where the search starts and in how closely they can
//! afford to locate the least, and in nothing else.

use std::ops::Range;

use super::search::{Root, Search, minimise, root};
use super::{PathPoint, Pick};
use crate::runtime::error::{Error, Result};
use crate::settings::{Goal, L1, Method, Rule};

/// For each target, its score at each of some lambdas.
pub type Scores = Vec<Vec<f64>>;

/// The fits of the targets that share one lambda, at any value of it.
pub trait Fits {
    /// The scores at `lambdas`. A score that holds no rows out may be given once, for all the targets together.
    fn scores(&mut self, method: Method, lambdas: &[f64]) -> Result<Scores>;

    /// How to find the least score, where the user gave no grid.
    fn start(&mut self, method: Method) -> Result<Start>;
}

pub enum Start {
    Search(Search),
    /// The solver has the score's derivative, which took it straight to the least.
    Found(Pick),
}

/// Fits whose size is known, so that lambda can be set by its effect.
pub trait ExactFits: Fits {
    /// The relative error with which the degrees of freedom and the norm are known.
    const TOLERANCE: f64;

    /// A lambda to try first, and the least and the greatest that make a difference.
    fn span(&self) -> (f64, (f64, f64));

    /// The degrees of freedom, the intercept not counted.
    fn df(&mut self, lambda: f64) -> Result<f64>;

    /// The norm of the scaled coefficients: its root mean square over the targets.
    fn norm(&mut self, lambda: f64) -> Result<f64>;
}

/// The scores at `lambdas`, from calls of `scores_at` with up to `at_once` of them.
pub fn in_batches(
    lambdas: &[f64],
    at_once: usize,
    mut scores_at: impl FnMut(&[f64]) -> Result<Scores>,
) -> Result<Scores> {
    let mut all = Scores::new();
    for lambdas in lambdas.chunks(at_once) {
        let scores = scores_at(lambdas)?;
        all.resize(scores.len(), Vec::new());
        for (all, scores) in all.iter_mut().zip(scores) {
            all.extend(scores);
        }
    }
    Ok(all)
}

/// The runs of targets that share a lambda.
pub fn sharing(goal: &Goal, targets: usize) -> Vec<Range<usize>> {
    let is_shared = if let Rule::Fixed(_) = goal.rule { goal.lambda_by_target.is_empty() } else { goal.shares_lambda };
    let size = if is_shared { targets } else { 1 };
    (0..targets).step_by(size).map(|first| first..first + size).collect()
}

/// The penalties that the user gave, where the rule's lambda is `fixed`.
pub fn given(goal: &Goal, fixed: f64, targets: Range<usize>) -> Vec<Pick> {
    let l1 = if let Some(L1::Fixed(l1)) = goal.l1 { l1 } else { 0.0 };
    targets.map(|target| Pick { l1, ..Pick::given(goal.lambda_of(target, fixed), "fixed") }).collect()
}

/// The choice for each of `targets`, which `fits` are of.
pub fn choose(fits: &mut impl ExactFits, goal: &Goal, targets: Range<usize>) -> Result<Vec<Pick>> {
    match goal.rule {
        Rule::Fixed(lambda) => Ok(given(goal, lambda, targets)),
        Rule::By(method) => by_score(fits, method, goal, targets.len()),
        Rule::Df(df) => Ok(vec![Pick::given(by_df(fits, df, goal)?, "df"); targets.len()]),
        Rule::MaxNorm(limit) => Ok(vec![Pick::given(by_norm(fits, limit)?, "max-norm"); targets.len()]),
    }
}

pub fn by_score(fits: &mut impl Fits, method: Method, goal: &Goal, targets: usize) -> Result<Vec<Pick>> {
    let search = match &goal.grid {
        Some(grid) => Search::among(grid.clone()),
        None => match fits.start(method)? {
            Start::Search(search) => search,
            Start::Found(pick) => return Ok(pick.shared_by(targets)),
        },
    };
    let mut batches: Vec<(Vec<f64>, Scores)> = Vec::new();
    let points = minimise(search, |lambdas| {
        let scores = fits.scores(method, lambdas)?;
        let mean_at = |point: usize| scores.iter().map(|scores| scores[point]).sum::<f64>() / scores.len() as f64;
        let means = (0..lambdas.len()).map(mean_at).collect();
        if scores.len() == targets {
            batches.push((lambdas.to_vec(), scores));
        }
        Ok(means)
    })?;
    let path = points.into_iter().map(|(lambda, score)| PathPoint { lambda, l1: None, score });
    let best = Pick::best_of(path.collect(), method)?;
    // The mean score is that of no one target, so each takes its own as the estimate of its error.
    let is_estimate = best.held_out.is_some();
    let lambda = best.lambda;
    let mut picks = best.shared_by(targets);
    for (lambdas, scores) in batches {
        if is_estimate && let Some(point) = lambdas.iter().position(|&tried| tried == lambda) {
            for (pick, scores) in picks.iter_mut().zip(scores) {
                pick.held_out = Some(scores[point]);
            }
        }
    }
    Ok(picks)
}

/// The lambda that leaves `df` degrees of freedom. A group, or a period of a backtest, gets what it can reach.
fn by_df<F: ExactFits>(fits: &mut F, df: f64, goal: &Goal) -> Result<f64> {
    let (start, range) = fits.span();
    let unreachable = |cause: String| Err(Error::input(format!("--df {df} cannot be reached: {cause}")));
    match root(start, range, df, F::TOLERANCE, |lambda| fits.df(lambda))? {
        Root::At(lambda) => Ok(lambda),
        Root::Below if goal.is_bare => Ok(0.0),
        Root::Above if goal.is_bare => Ok(range.1),
        Root::Below => {
            let rank = fits.df(0.0)?.round();
            if df <= rank { Ok(0.0) } else { unreachable(format!("the features have rank {rank}; give at most that")) }
        }
        Root::Above => unreachable(format!("the fit keeps {:.2} at any lambda; give more", fits.df(range.1)?)),
    }
}

/// The least lambda that keeps the norm within `limit`.
fn by_norm<F: ExactFits>(fits: &mut F, limit: f64) -> Result<f64> {
    let (start, (lowest, highest)) = fits.span();
    // A small enough limit takes more than any lambda that makes a difference to the predictions.
    let range = (lowest, highest.max(f64::MAX.sqrt()));
    match root(start, range, limit * (1.0 - F::TOLERANCE), F::TOLERANCE, |lambda| fits.norm(lambda))? {
        Root::At(lambda) => Ok(lambda),
        Root::Below if fits.norm(0.0)? <= limit => Ok(0.0),
        Root::Below => Ok(lowest),
        Root::Above => Err(Error::input(format!("no coefficients within --bounds meet --max-norm {limit}; raise it"))),
    }
}
