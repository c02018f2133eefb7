//! A fit to rows that other machines hold. The driver plans with a sample of them, and sends out each pass as a request.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use super::driver::Driver;
use super::open::{Opened, open};
use super::pipeline::fit_rows;
use super::rows::{InputRows, Rows};
use super::run::Fit;
use crate::model::Watch;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::workers::Workers;
use crate::scan::{Partial, Request, Scan};
use crate::settings::{Options, Settings, Solver};
use crate::source::Input;

/// Machines that hold the rows of a fit, such as the executors of Spark.
pub trait Cluster: Sync {
    /// [Runs](Request::run) the request on every row once, and [merges](Request::merge) the results. Each call must see the same rows.
    fn run(&self, request: &Request) -> Result<Partial>;
}

/// The rows of a cluster, as the driver asks for them.
struct Remote<'a> {
    cluster: &'a dyn Cluster,
    /// What the fit was planned with.
    planned: &'a Request,
    /// What it must be planned with again, as the rows have shown more than the sample.
    revised: Mutex<Option<Request>>,
}

impl Remote<'_> {
    /// The plan with the longer vectors and the spellings of times that `scan` has found, unless it has found none.
    fn revision(&self, scan: &Scan) -> Option<Request> {
        let mut revised = self.planned.clone();
        for column in &mut Arc::make_mut(&mut revised.choice.recipe.terms).columns {
            let found = scan.choice.recipe.terms.columns.iter().find(|found| found.name == column.name);
            column.role = found.filter(|found| found.role.is_sparse()).map_or(column.role, |found| found.role);
        }
        revised.conventions.date_orders.extend(scan.conventions.date_orders.clone());
        revised.conventions.time_numbers.extend(scan.conventions.time_numbers.clone());
        let is_same = revised.choice.recipe.terms == self.planned.choice.recipe.terms
            && revised.conventions == self.planned.conventions;
        (!is_same).then_some(revised)
    }
}

impl Rows for Remote<'_> {
    fn run(&self, request: &Request, _: &Workers) -> Result<Partial> {
        let mut partial = self.cluster.run(request)?;
        if let Partial::Moments(scan) = &mut partial {
            if let Some(revised) = self.revision(scan) {
                *self.revised.lock().unwrap_or_else(PoisonError::into_inner) = Some(revised);
                return Err(Error::new(ErrorKind::Cancelled, "the rows differ from their sample"));
            }
            scan.restate_for(&request.choice.recipe.terms);
        }
        Ok(partial)
    }
}

/// Fits the rows of a `cluster` by the closed form, in as many passes as the options take.
///
/// The terms, their knots and their words are learnt from `sample`, which may be all the rows or some of them.
pub fn fit_on(cluster: &dyn Cluster, sample: &Input, options: &Options) -> Result<Fit> {
    let started = Instant::now();
    let mut options = options.clone();
    if options
        .solving
        .solver
        .replace(Solver::ClosedForm)
        .is_some_and(|of| !matches!(of, Solver::Auto | Solver::ClosedForm))
    {
        return Err(Error::options("a cluster fits only by the closed form; drop --solver, or fit on one machine"));
    }
    if options.retraining.state.is_some() {
        return Err(Error::options("a cluster keeps no state; drop --state, or fit on one machine"));
    }
    if !options.retraining.validate.is_empty() {
        return Err(Error::options("a cluster has no quality gate; drop --validate, or fit on one machine"));
    }
    let workers = &options.resources.start_workers()?;
    let files = sample.list_for_training(&options)?.files;
    let Opened::Rows(dataset, mut choice, settings) = open(sample, files, &Settings::for_fit(&options)?, workers)?
    else {
        return Err(Error::input("a cluster reads rows, and this input is moments; fit those as they are"));
    };
    // The rows that `auto` has set aside are those of the sample.
    choice.findings.set_aside = None;
    let mut request = Request::of(&dataset, *choice, &settings);
    loop {
        let remote = Remote { cluster, planned: &request, revised: Mutex::default() };
        let rows = InputRows::new(&dataset, None, Watch::new(None, &settings)).standing_for(&remote);
        let fit = fit_rows(&Driver { request: &request, settings: &settings, workers }, rows);
        let Some(revised) = remote.revised.into_inner().unwrap_or_else(PoisonError::into_inner) else {
            let mut fit = fit?;
            fit.summary.note_run(0, 0, 0, started);
            return fit.summary.failure().map_or(Ok(fit), Err);
        };
        request = revised;
    }
}
