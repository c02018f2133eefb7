//! Where the rows of a fit are. The driver knows no more of them than that they answer requests.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::accumulate::accumulate;
use super::measuring::measure;
use crate::model::Watch;
use crate::moments::Precision;
use crate::pass::Pass;
use crate::runtime::error::Result;
use crate::runtime::workers::Workers;
use crate::scan::{Partial, Request, Wanted};
use crate::source::Dataset;
use crate::state::State;

pub trait Rows: Sync {
    /// Makes one pass, within the budget of `workers`.
    fn run(&self, request: &Request, workers: &Workers) -> Result<Partial>;
    /// Whether it can make more than one.
    fn is_replayable(&self) -> bool {
        true
    }
}

/// Files, arrays or a stream that this process reads. With a state folder, a file's moments may come from there.
pub struct Local<'a> {
    pub dataset: &'a Dataset<'a>,
    pub state: Option<&'a State>,
    watch: Mutex<Watch<'a>>,
    /// The requests that it has run.
    pub passes: AtomicUsize,
}

impl<'a> Local<'a> {
    /// `watch` sees each file whenever the rows are accumulated or stored.
    pub fn new(dataset: &'a Dataset<'a>, state: Option<&'a State>, watch: Watch<'a>) -> Self {
        Self { dataset, state, watch: Mutex::new(watch), passes: AtomicUsize::new(0) }
    }

    pub fn watch(&self) -> MutexGuard<'_, Watch<'a>> {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Rows for Local<'_> {
    fn run(&self, request: &Request, workers: &Workers) -> Result<Partial> {
        let encoding = &request.encoding();
        let pass = Pass { dataset: self.dataset, encoding, workers, budget: workers.budget };
        self.passes.fetch_add(1, Relaxed);
        match &request.wanted {
            Wanted::Moments { is_precise, goal } => {
                let state = self.state.map(|state| (state, &request.reading));
                let (moments, digests) = if *is_precise {
                    let total = accumulate(pass, goal.as_ref(), state, &mut self.watch())?;
                    (Precision::Precise(total.moments), total.digests)
                } else {
                    let total = accumulate(pass, goal.as_ref(), state, &mut self.watch())?;
                    (Precision::Plain(total.moments), total.digests)
                };
                Ok(Partial::Moments(request.scan_of(moments, digests)))
            }
            Wanted::Measures(fits) => {
                if let Some(state) = self.state {
                    state.note_all_read();
                }
                measure(pass, fits).map(Partial::Measures)
            }
        }
    }

    fn is_replayable(&self) -> bool {
        self.dataset.is_replayable()
    }
}
