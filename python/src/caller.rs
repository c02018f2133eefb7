//! What the calling thread does while the library works on another: it watches for Ctrl-C, and reads the stream that
//! the call was given. A stream may be tied to its thread, as one over a `sqlite3` cursor is.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use pyo3::exceptions::{PyException, PyRuntimeError};
use pyo3::prelude::*;
use ridge_stream::Monitor;

use crate::errors::raised;

/// How often a running call looks for Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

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

    /// Runs `work` on another thread, and serves it until it ends. Ctrl-C cancels it through `monitor`.
    pub fn run<T: Send>(self, monitor: &Monitor, work: impl FnOnce() -> ridge_stream::Result<T> + Send) -> PyResult<T> {
        let working = Working(self.to_caller.clone());
        std::thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _working = working;
                work()
            });
            let served = self.serve();
            if served.is_err() {
                monitor.cancel();
            }
            let outcome = worker.join();
            served?;
            match outcome {
                Ok(result) => result.map_err(raised),
                Err(_) => Err(PyRuntimeError::new_err("an internal fault stopped the run; please report it")),
            }
        })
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

/// Ctrl-C may arrive while a stream's own Python code runs. It is then no fault of the data, and is raised as it is.
fn check_not_interrupted(error: &ArrowError) -> PyResult<()> {
    let ArrowError::ExternalError(cause) = error else { return Ok(()) };
    let Some(exception) = cause.downcast_ref::<PyErr>() else { return Ok(()) };
    Python::attach(|py| if exception.is_instance_of::<PyException>(py) { Ok(()) } else { Err(exception.clone_ref(py)) })
}
