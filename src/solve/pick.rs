//! The choice of a penalty from the scores of a search.

use crate::runtime::error::{Error, Result};
use crate::settings::{Method, spelled};

/// One point of a search.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct PathPoint {
    /// The ridge penalty.
    pub lambda: f64,
    /// The L1 penalty, where that was searched.
    pub l1: Option<f64>,
    /// The method's score. Lower is better.
    pub score: f64,
}

/// A chosen penalty.
#[derive(Debug, Clone, Default)]
pub struct Pick {
    pub lambda: f64,
    /// Under `by-term`, each lambda that has a penalised feature. `lambda` is the first of them.
    pub lambdas: Vec<Option<f64>>,
    pub l1: f64,
    pub by: String,
    pub path: Vec<PathPoint>,
    /// Whether the best score is the first or the last of the search.
    pub is_at_edge: bool,
    /// An estimate of the squared error on new rows.
    pub held_out: Option<f64>,
}

impl Pick {
    pub(super) fn given(lambda: f64, by: &str) -> Self {
        Self { lambda, by: by.into(), ..Self::default() }
    }

    /// The same choice for each of so many targets. The first keeps the search. Its score is of no one target, so it is
    /// not their estimate.
    pub(super) fn shared_by(mut self, targets: usize) -> Vec<Self> {
        self.held_out = None;
        let path = std::mem::take(&mut self.path);
        let mut picks = vec![self; targets];
        picks[0].path = path;
        picks
    }

    /// Each of the design's lambdas.
    pub fn all_lambdas(&self) -> Vec<f64> {
        if self.lambdas.is_empty() {
            return vec![self.lambda];
        }
        self.lambdas.iter().map(|lambda| lambda.unwrap_or(self.lambda)).collect()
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
}
