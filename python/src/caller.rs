//! What the calling thread does while the library works on another: it watches for Ctrl-C, and reads the stream that
//! the call was given. A stream may be tied to its thread, as one over a `sqlite3` cursor is.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use pyo3::exceptions::{PyException, PyRuntimeError};
use pyo3::prelude::*;
use ridge_stream::{Monitor, Options};

use crate::errors::raised;

/// How often a running call looks for Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// How long an interrupted fit is waited for.
const GRACE: Duration = Duration::from_millis(250);

type NextBatch = Option<Result<RecordBatch, ArrowError>>;

/// What the working thread tells the calling one.
enum Message {
    /// It wants the next batch of the stream sent here.
    Read(Sender<NextBatch>),
    Ended,
}

/// Says that the work has ended, even if a panic ends it.
struct Working(Sender<Message>);

impl Drop for Working {
    fn drop(&mut self) {
        self.0.send(Message::Ended).ok();
    }
}

/// Stands for a stream on any thread, and gets each batch from the calling one.
pub struct Relay {
    schema: SchemaRef,
    to_caller: Sender<Message>,
}

impl Iterator for Relay {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> NextBatch {
        let (reply_to, reply) = mpsc::channel();
        self.to_caller.send(Message::Read(reply_to)).ok();
        reply.recv().unwrap_or_else(|_| Some(Err(ArrowError::ExternalError("the call was interrupted".into()))))
    }
}

impl RecordBatchReader for Relay {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

pub struct Caller {
    to_caller: Sender<Message>,
    messages: Receiver<Message>,
    stream: Option<Box<dyn RecordBatchReader + Send>>,
}

impl Caller {
    pub fn new() -> Self {
        let (to_caller, messages) = mpsc::channel();
        Self { to_caller, messages, stream: None }
    }

    /// Keeps `stream` on this thread, and returns what the library reads in its place.
    pub fn relay(&mut self, stream: impl RecordBatchReader + Send + 'static) -> Relay {
        let schema = stream.schema();
        self.stream = Some(Box::new(stream));
        Relay { schema, to_caller: self.to_caller.clone() }
    }

    pub fn has_stream(&self) -> bool {
        self.stream.is_some()
    }

    /// Runs `work` on another thread, and serves it until it ends. Ctrl-C cancels it through `monitor`, so it must look at
    /// that often.
    pub fn run<T: Send>(self, monitor: &Monitor, work: impl FnOnce() -> ridge_stream::Result<T> + Send) -> PyResult<T> {
        thread::scope(|scope| {
            let worker = scope.spawn(self.telling_its_end(work));
            let served = self.serve().inspect_err(|_| monitor.cancel());
            let outcome = worker.join();
            served?;
            result_of(outcome)
        })
    }

    /// The same for a fit, whose factorisations cannot be cut short. If Ctrl-C comes in one, the thread is left to end by
    /// itself after it.
    pub fn run_or_abandon<T: Send + 'static>(
        self,
        options: Options,
        work: impl FnOnce(&Options) -> ridge_stream::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let monitor = options.resources.monitor.clone();
        let has_state = options.retraining.state.is_some();
        let (running, ended) = mpsc::channel::<()>();
        let worker = thread::spawn(self.telling_its_end(move || {
            let _running = running;
            if has_state {
                wait_for_abandoned();
            }
            work(&options)
        }));
        let Err(interruption) = self.serve() else { return result_of(worker.join()) };
        monitor.cancel();
        if ended.recv_timeout(GRACE) == Err(RecvTimeoutError::Timeout) && has_state {
            abandoned().push(ended);
        }
        Err(interruption)
    }

    fn telling_its_end<T, F: FnOnce() -> T>(&self, work: F) -> impl FnOnce() -> T + use<T, F> {
        let working = Working(self.to_caller.clone());
        move || {
            let _working = working;
            work()
        }
    }

    /// Returns once the work has ended, or with the exception that interrupts it. A relay fails from then on.
    fn serve(mut self) -> PyResult<()> {
        let mut checked = Instant::now();
        loop {
            match self.messages.recv_timeout(SIGNAL_INTERVAL) {
                Ok(Message::Ended) => return Ok(()),
                Ok(Message::Read(reply_to)) => {
                    let batch = self.stream.as_mut().and_then(Iterator::next);
                    if let Some(Err(error)) = &batch {
                        check_not_interrupted(error)?;
                    }
                    reply_to.send(batch).ok();
                }
                Err(_timeout) => {}
            }
            if checked.elapsed() >= SIGNAL_INTERVAL {
                Python::attach(|py| py.check_signals())?;
                checked = Instant::now();
            }
        }
    }
}

fn result_of<T>(outcome: thread::Result<ridge_stream::Result<T>>) -> PyResult<T> {
    match outcome {
        Ok(result) => result.map_err(raised),
        Err(_) => Err(PyRuntimeError::new_err("an internal fault stopped the run; please report it")),
    }
}

/// A channel for each abandoned fit that has a state folder. It closes when that fit ends, and so gives up its lock.
fn abandoned() -> MutexGuard<'static, Vec<Receiver<()>>> {
    static ABANDONED: Mutex<Vec<Receiver<()>>> = Mutex::new(Vec::new());
    ABANDONED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn wait_for_abandoned() {
    let channels = std::mem::take(&mut *abandoned());
    for ended in channels {
        ended.recv().ok();
    }
}

/// Ctrl-C may arrive while a stream's own Python code runs. It is then no fault of the data, and is raised as it is.
fn check_not_interrupted(error: &ArrowError) -> PyResult<()> {
    let ArrowError::ExternalError(cause) = error else { return Ok(()) };
    let Some(exception) = cause.downcast_ref::<PyErr>() else { return Ok(()) };
    Python::attach(|py| if exception.is_instance_of::<PyException>(py) { Ok(()) } else { Err(exception.clone_ref(py)) })
}
