//! Where the rows of a fit are. The driver knows no more of them than that they answer requests.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use super::accumulate::accumulate;
use super::measuring::measure;
use super::plan::InputFacts;
use crate::model::Watch;
use crate::moments::Precision;
use crate::pass::Pass;
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::scan::{Partial, Request, Wanted};
use crate::settings::{Options, Settings};
use crate::source::Dataset;
use crate::state::State;
use crate::tape::Tape;
use crate::terms::{Choice, Encoding, FileRows, SampleSize, Sampling, Stripe};

pub trait Rows: Sync {
    /// Makes one pass, within the budget of `workers`.
    fn run(&self, request: &Request, workers: &Workers) -> Result<Partial>;
    /// Whether it can make more than one.
    fn is_replayable(&self) -> bool {
        true
    }
}

/// Files, arrays or a stream that this process reads. With a state folder, a file's moments may come from there.
pub struct InputRows<'a> {
    pub dataset: &'a Dataset<'a>,
    pub state: Option<&'a State>,
    /// If it is set, it makes every pass, and the dataset is only a sample of its rows.
    pub remote: Option<&'a dyn Rows>,
    /// Its share of each file, if other machines read the rest.
    pub stripe: Option<Stripe>,
    /// The first pass records it, and the later ones read it.
    pub tape: Option<Arc<Tape>>,
    watch: Mutex<Watch<'a>>,
    /// The passes that it has made over all the rows.
    pub passes: AtomicUsize,
    /// The window of the first of those, and what that found in each file.
    files: OnceLock<(Range<f64>, Vec<FileRows>)>,
}

impl<'a> InputRows<'a> {
    /// `watch` sees each file whenever the rows are accumulated or stored.
    pub fn new(dataset: &'a Dataset<'a>, state: Option<&'a State>, watch: Watch<'a>) -> Self {
        Self {
            dataset,
            state,
            remote: None,
            stripe: None,
            tape: None,
            watch: Mutex::new(watch),
            passes: AtomicUsize::new(0),
            files: OnceLock::new(),
        }
    }

    pub fn standing_for(self, remote: &'a dyn Rows) -> Self {
        Self { remote: Some(remote), ..self }
    }

    /// The same rows, with no passes yet, and with a watch that holds them against no model.
    pub fn again(&self, tape: Option<Arc<Tape>>) -> Self {
        static DEFAULTS: LazyLock<Settings> =
            LazyLock::new(|| Settings::for_scan(&Options::default()).expect("the defaults are valid"));
        Self {
            tape,
            remote: self.remote,
            stripe: self.stripe,
            ..Self::new(self.dataset, self.state, Watch::new(None, &DEFAULTS))
        }
    }

    /// Holds its passes on other machines to the count of rows that `first` has found there.
    pub fn count_as(&self, first: &InputRows) {
        if let Some(files) = first.files.get().filter(|_| self.remote.is_some()) {
            self.files.get_or_init(|| files.clone());
        }
    }

    /// What a plan goes by.
    pub fn facts(&self, choice: &Choice) -> InputFacts<'a> {
        let facts = InputFacts::of(self.dataset, choice);
        if self.remote.is_some() { InputFacts { rows: None, is_replayable: true, ..facts } } else { facts }
    }

    /// The memory that its tape takes.
    pub fn tape_bytes(&self) -> usize {
        self.tape.as_ref().map_or(0, |tape| tape.bytes())
    }

    /// Makes a pass over all the rows that records `tape`, or reads it.
    pub fn run_onto(&self, tape: Option<Arc<Tape>>, request: &Request, workers: &Workers) -> Result<Partial> {
        self.run_with(request, request.encoding(), tape, workers)
    }

    pub fn watch(&self) -> MutexGuard<'_, Watch<'a>> {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A sample is always read from the files. It is no part of the state, and no file is judged by it.
    fn run_on_sample(&self, request: &Request, size: SampleSize, workers: &Workers) -> Result<Partial> {
        let window = &window_of(request);
        let (used, files) = self.files.get().map_or((window, &[][..]), |(used, files)| (used, files));
        if let Some(remote) = self.remote {
            return remote.run(&Request { sample: Some(size.shared(files, used, window)), ..request.clone() }, workers);
        }
        let mut encoding = request.encoding();
        encoding.sampling = Some(Sampling::new(size, files, used, window));
        Self { state: None, ..self.again(None) }.run_with(request, encoding, self.tape.clone(), workers)
    }

    /// Keeps the count of the first pass that was made elsewhere, and holds each later one to it.
    fn noting_rows(&self, request: &Request, partial: Partial) -> Result<Partial> {
        if let Partial::Moments(scan) = &partial {
            let (tally, window) = (scan.moments.tally(), window_of(request));
            let (used, first) = self.files.get_or_init(|| (window.clone(), vec![(tally.rows, tally.times)]));
            if *used == window && first[0].0 != tally.rows {
                return Err(Error::input(
                    "the rows have changed between two passes; fit to rows that stay as they are",
                ));
            }
        }
        Ok(partial)
    }

    fn run_with(
        &self,
        request: &Request,
        mut encoding: Encoding,
        tape: Option<Arc<Tape>>,
        workers: &Workers,
    ) -> Result<Partial> {
        self.passes.fetch_add(1, Relaxed);
        if let Some(remote) = self.remote {
            return self.noting_rows(request, remote.run(request, workers)?);
        }
        encoding.stripe = self.stripe;
        if let Some(tape) = tape {
            encoding.use_tape(tape);
        }
        let pass = Pass { dataset: self.dataset, encoding: &encoding, workers, budget: workers.budget };
        let working = request.working.as_deref();
        match &request.wanted {
            Wanted::Moments { is_precise, goal } => {
                let state = self.state.map(|state| (state, &request.reading));
                let (moments, digests, files) = if *is_precise {
                    let total = accumulate(pass, goal.as_deref(), state, &mut self.watch(), working)?;
                    (Precision::Precise(total.moments), total.digests, total.file_rows)
                } else {
                    let total = accumulate(pass, goal.as_deref(), state, &mut self.watch(), working)?;
                    (Precision::Plain(total.moments), total.digests, total.file_rows)
                };
                self.files.get_or_init(|| (window_of(request), files));
                Ok(Partial::Moments(request.scan_of(moments, digests)))
            }
            Wanted::Measures(fits) => {
                if let Some(state) = self.state {
                    state.note_all_read();
                }
                measure(pass, fits, working).map(Partial::Measures)
            }
        }
    }
}

fn window_of(request: &Request) -> Range<f64> {
    request.choice.recipe.pass.clock.as_ref().map_or(f64::NEG_INFINITY..f64::INFINITY, |clock| clock.window.clone())
}

impl Rows for InputRows<'_> {
    fn run(&self, request: &Request, workers: &Workers) -> Result<Partial> {
        match request.sample {
            Some(size) => self.run_on_sample(request, size, workers),
            None => self.run_onto(self.tape.clone(), request, workers),
        }
    }

    fn is_replayable(&self) -> bool {
        self.dataset.is_replayable() || self.tape.is_some() || self.remote.is_some()
    }
}
