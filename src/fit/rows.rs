//! Where the rows of a fit are. The driver knows no more of them than that they answer requests.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::accumulate::accumulate;
use super::measuring::{measure_all, measure_groups};
use crate::kernel::{Double, Real};
use crate::model::Watch;
use crate::moments::{Moments, Precision};
use crate::pass::{Count, Each, Pass};
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::scan::{Request, Scan, Wanted};
use crate::settings::Goal;
use crate::source::Dataset;
use crate::state::State;
use crate::tally::Tally;

/// The result of a request on some rows.
#[expect(clippy::large_enum_variant, reason = "there is one for each pass")]
pub enum Partial<'a> {
    Counts(Tally),
    Moments(Cow<'a, Scan>),
    /// The numbers of each measure, in the order of the request.
    Measured(Vec<Vec<f64>>),
}

const OTHER_KIND: &str = "a request is answered in its own kind";

impl<'a> Partial<'a> {
    pub fn into_counts(self) -> Tally {
        let Self::Counts(tally) = self else { unreachable!("{OTHER_KIND}") };
        tally
    }

    pub fn into_moments(self) -> Cow<'a, Scan> {
        let Self::Moments(scan) = self else { unreachable!("{OTHER_KIND}") };
        scan
    }

    pub fn into_measured(self) -> Vec<Vec<f64>> {
        let Self::Measured(numbers) = self else { unreachable!("{OTHER_KIND}") };
        numbers
    }
}

pub trait Rows: Sync {
    /// Makes one pass, within the budget of `workers`.
    fn run(&self, request: &Request, workers: &Workers) -> Result<Partial<'_>>;
    /// Whether it can make more than one.
    fn is_replayable(&self) -> bool;
}

/// Stored moments stand for rows whose one pass has been made.
impl Rows for Scan {
    fn run(&self, request: &Request, _: &Workers) -> Result<Partial<'_>> {
        match request.wanted {
            Wanted::Moments { .. } => Ok(Partial::Moments(Cow::Borrowed(self))),
            _ => Err(Error::options("this fit reads the rows again, and moments hold none; name files of rows")),
        }
    }

    fn is_replayable(&self) -> bool {
        false
    }
}

/// Files, arrays or a stream that this process reads. With a state folder, a file's moments may come from there.
pub struct Local<'a> {
    pub dataset: &'a Dataset<'a>,
    pub state: Option<&'a State>,
    watch: Mutex<Watch<'a>>,
    passes: AtomicUsize,
}

impl<'a> Local<'a> {
    /// `watch` sees each file whenever the rows are accumulated or stored.
    pub fn new(dataset: &'a Dataset<'a>, state: Option<&'a State>, watch: Watch<'a>) -> Self {
        Self { dataset, state, watch: Mutex::new(watch), passes: AtomicUsize::new(0) }
    }

    pub fn watch(&self) -> MutexGuard<'_, Watch<'a>> {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn into_watch(self) -> Watch<'a> {
        self.watch.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// The requests that it has run.
    pub fn passes(&self) -> usize {
        self.passes.load(Relaxed)
    }

    fn scan<R: Real>(&self, request: &Request, pass: Pass, goal: Option<&Goal>) -> Result<Scan>
    where
        Precision: From<Moments<R>>,
    {
        let state = self.state.map(|state| (state, &request.reading));
        let total = accumulate::<R>(pass, goal, state, &mut self.watch())?;
        Ok(request.scan_of(total.moments.into(), total.digests))
    }
}

impl Rows for Local<'_> {
    fn run(&self, request: &Request, workers: &Workers) -> Result<Partial<'_>> {
        let encoding = &request.encoding();
        let pass = Pass { dataset: self.dataset, encoding, workers, budget: workers.budget };
        self.passes.fetch_add(1, Relaxed);
        if let Some(state) = self.state
            && !matches!(request.wanted, Wanted::Moments { .. })
        {
            state.note_all_read();
        }
        Ok(match &request.wanted {
            Wanted::Counts => Partial::Counts(count(pass)?),
            Wanted::Moments { is_precise, goal } => {
                let scan = if *is_precise { Self::scan::<Double> } else { Self::scan::<f64> };
                Partial::Moments(Cow::Owned(scan(self, request, pass, goal.as_ref())?))
            }
            Wanted::Measure(at_fit) => Partial::Measured(vec![measure_all(pass, at_fit)?]),
            Wanted::MeasureByGroup(fits) => Partial::Measured(measure_groups(pass, fits)?),
        })
    }

    fn is_replayable(&self) -> bool {
        self.dataset.is_replayable()
    }
}

fn count(pass: Pass) -> Result<Tally> {
    let mut total = Tally::default();
    let merge = |tally: Tally, ()| {
        total.merge(&tally);
        Ok(())
    };
    pass.run("finding the classes", &Count::default(), &mut Each { row_bytes: 0, merge })?;
    Ok(total)
}
