//! What a run works with, and what it ends in.

use super::interval_summary::IntervalSummary;
use super::plan::Planner;
use super::summary::Summary;
use crate::model::{Model, Solved, Survey};
use crate::pass::Pass;
use crate::runtime::error::Result;
use crate::runtime::workers::Workers;
use crate::scan::{Request, Scan};
use crate::settings::Settings;
use crate::source::Dataset;
use crate::state::State;
use crate::terms::{Encoding, Recipe};

/// A fit to stored rows, while it is under way.
pub struct Run<'a> {
    pub dataset: &'a Dataset<'a>,
    pub settings: &'a Settings,
    pub planner: &'a Planner<'a>,
    pub workers: &'a Workers,
    pub state: Option<&'a State>,
}

impl<'a> Run<'a> {
    pub fn pass(&self, encoding: &'a Encoding) -> Pass<'a> {
        Pass { dataset: self.dataset, encoding, workers: self.workers, budget: self.workers.budget }
    }
}

/// How the training files were read, and what was seen of them.
#[derive(Debug, Clone)]
pub(crate) struct Trail {
    pub settings: Settings,
    pub recipe: Recipe,
    pub survey: Survey,
    pub names: Vec<String>,
}

/// A fitted model, and the account of its run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Fit {
    /// The model.
    pub model: Model,
    /// What the run read, chose and noticed.
    pub summary: Summary,
    /// The moments of the rows, if the closed form was used, and not in single precision. More rows can be merged in.
    pub scan: Option<Scan>,
    /// Each feature's standard deviation.
    pub(crate) spreads: Vec<f64>,
    /// What the quality gate goes on from, if the input was rows.
    pub(crate) trail: Option<Trail>,
}

impl Fit {
    pub(super) fn new(
        solved: &Solved,
        scan: Option<Scan>,
        request: &Request,
        survey: &Survey,
        settings: &Settings,
    ) -> Result<Self> {
        let (model, spreads) = Model::new(solved, &request.choice, &request.conventions, survey, settings)?;
        let mut summary = Summary::new(solved, &model, &request.choice);
        if settings.wants_intervals() {
            summary.intervals = Some(IntervalSummary::of_formula("the rows cannot be read again"));
        }
        Ok(Self { model, summary, scan, spreads, trail: None })
    }
}
