//! The choice of a penalty from the scores of a search.

use serde::{Deserialize, Serialize};

use crate::runtime::error::{Error, Result};
use crate::settings::{Goal, Method, spelled};

/// One point of a search.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PathPoint {
    /// The ridge penalty.
    pub lambda: f64,
    /// The L1 penalty, where that was searched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l1: Option<f64>,
    /// The method's score. Lower is better.
    pub score: f64,
}

/// A chosen penalty.
#[derive(Debug, Clone, Default)]
pub struct Pick {
    pub lambda: f64,
    /// Under `by-term`, the lambda of each group that has a penalised feature. `lambda` is the first of them.
    pub lambdas: Vec<Option<f64>>,
    pub l1: f64,
    pub by: String,
    pub path: Vec<PathPoint>,
    /// Whether the best score is the first or the last of the search.
    pub is_at_edge: bool,
    /// An estimate of the squared error on new rows.
    pub held_out: Option<f64>,
}

/// The mean of some targets' scores at each point of a grid.
pub(super) fn mean_scores(scores: &[Vec<f64>]) -> Vec<f64> {
    let mean = |point: usize| scores.iter().map(|scores| scores[point]).sum::<f64>() / scores.len() as f64;
    (0..scores[0].len()).map(mean).collect()
}

impl Pick {
    pub(super) fn given(lambda: f64, by: &str) -> Self {
        Self { lambda, by: by.into(), ..Self::default() }
    }

    /// The same choice for each of so many classes. The first keeps the search. Its score is of no one class, so it is
    /// not their estimate.
    pub(super) fn shared_by(mut self, classes: usize) -> Vec<Self> {
        self.held_out = None;
        let path = std::mem::take(&mut self.path);
        let mut picks = vec![self; classes];
        picks[0].path = path;
        picks
    }

    /// The choice for each target, from its scores along `grid`, which ascends. Classes share that of their mean score.
    pub(super) fn of_each(grid: &[f64], scores: Vec<Vec<f64>>, method: Method, goal: &Goal) -> Result<Vec<Self>> {
        if goal.leading_class.is_none() {
            return scores.into_iter().map(|scores| Self::of_scores(grid, scores, method)).collect();
        }
        let shared = Self::of_scores(grid, mean_scores(&scores), method)?;
        let is_estimate = shared.held_out.is_some();
        let best = grid.partition_point(|&lambda| lambda < shared.lambda);
        let mut picks = shared.shared_by(scores.len());
        for (pick, scores) in picks.iter_mut().zip(&scores) {
            pick.held_out = is_estimate.then_some(scores[best]);
        }
        Ok(picks)
    }

    /// A lambda for each group of the design.
    pub fn of_groups(&self) -> Vec<f64> {
        if self.lambdas.is_empty() {
            return vec![self.lambda];
        }
        self.lambdas.iter().map(|lambda| lambda.unwrap_or(self.lambda)).collect()
    }

    /// The choice for `df` degrees of freedom, where features of this rank have no more. A group or a period of a
    /// backtest gets what it can reach.
    pub(super) fn at_full_rank(df: f64, rank: f64, goal: &Goal) -> Result<Self> {
        if df <= rank || goal.is_bare {
            return Ok(Self::given(0.0, "df"));
        }
        Err(Error::input(format!("--df {df} cannot be reached: the features have rank {rank}; give at most that")))
    }

    /// The best of `path`, which ascends. Of equal scores the largest penalty wins.
    pub(super) fn best_of(mut path: Vec<PathPoint>, method: Method) -> Result<Self> {
        let largest = *path.last().ok_or_else(|| Error::options("the grid is empty; give --lambda-grid a value"))?;
        path.retain(|point| point.score.is_finite());
        let best = (0..path.len()).rev().min_by(|&a, &b| path[a].score.total_cmp(&path[b].score));
        // With too few rows or a constant target no score is finite, and nothing is worth fitting.
        let point = best.map_or(largest, |best| path[best]);
        let is_at_edge = path.len() > 1 && (best == Some(0) || best == Some(path.len() - 1));
        let held_out = (best.is_some() && method != Method::Evidence).then_some(point.score);
        Ok(Self {
            l1: point.l1.unwrap_or(0.0),
            path,
            is_at_edge,
            held_out,
            ..Self::given(point.lambda, &spelled(method))
        })
    }

    pub(super) fn of_scores(grid: &[f64], scores: impl IntoIterator<Item = f64>, method: Method) -> Result<Self> {
        let path = grid.iter().zip(scores).map(|(&lambda, score)| PathPoint { lambda, l1: None, score });
        Self::best_of(path.collect(), method)
    }
}
