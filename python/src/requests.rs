//! A fit whose passes Python makes elsewhere, as Spark's tasks do. Requests and their results travel as bytes.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use ridge_stream::{Cluster, Error, ErrorKind, Partial};

use crate::data::Data;
use crate::errors::raised;
use crate::options::{Keywords, options};
use crate::{Model, Scan, Summary, interruptibly};

#[pyclass(frozen, module = "ridge_stream._native")]
pub struct Request(ridge_stream::Request);

#[pymethods]
impl Request {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        ridge_stream::Request::from_bytes(bytes).map(Self).map_err(raised)
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        self.0.to_bytes().map(|bytes| (bytes,)).map_err(raised)
    }

    fn columns(&self) -> Vec<String> {
        self.0.columns()
    }

    fn is_iterated(&self) -> bool {
        self.0.is_iterated()
    }

    fn dense_features(&self) -> usize {
        self.0.dense_features()
    }

    /// Of the options, only the threads and the memory count. Two tasks may well have equal rows, so it forgets its sources.
    fn run(&self, py: Python, data: Data, keywords: &Keywords, share: usize, shares: usize) -> PyResult<Vec<u8>> {
        let (input, caller) = data.input()?;
        interruptibly(py, caller, keywords, false, |options| {
            let mut partial = self.0.run_share(&input, &options.resources, share, shares)?;
            if let Partial::Moments(scan) = &mut partial {
                scan.forget_sources();
            }
            partial.to_bytes()
        })
    }

    /// The sum of the results that an iterator gives, unless it gives none.
    fn merge(&self, results: Bound<PyAny>) -> PyResult<Option<Vec<u8>>> {
        let mut total = None;
        for bytes in results.try_iter()? {
            let more = Partial::from_bytes(bytes?.extract()?).map_err(raised)?;
            match &mut total {
                None => total = Some(more),
                Some(total) => self.0.merge(total, more).map_err(raised)?,
            }
        }
        total.map(|total| total.to_bytes()).transpose().map_err(raised)
    }
}

/// A Python function that takes a `Request`, and returns the bytes of its merged result.
struct Callback {
    function: Py<PyAny>,
    /// What it last raised, with its text. The library gets an error that stands for it.
    failure: Mutex<Option<(PyErr, String)>>,
}

impl Cluster for Callback {
    fn run(&self, request: &ridge_stream::Request) -> ridge_stream::Result<Partial> {
        Python::attach(|py| {
            let call = || -> PyResult<_> {
                let bytes = self.function.bind(py).call1((Request(request.clone()),))?;
                Ok(Partial::from_bytes(bytes.extract()?))
            };
            call().unwrap_or_else(|exception| {
                // A fit goes on without a pass that it only tries, if the rows or the memory refuse that.
                let kind = match exception.get_type(py).name() {
                    Ok(name) if name == "InputError" => ErrorKind::Input,
                    Ok(name) if name == "TooLargeError" => ErrorKind::TooLarge,
                    _ => ErrorKind::Cancelled,
                };
                let error = Error::new(kind, &exception);
                *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some((exception, error.to_string()));
                Err(error)
            })
        })
    }
}

/// It runs on the calling thread, so that `function` has that thread's Spark settings and hears of Ctrl-C.
#[pyfunction]
pub fn fit_on(
    py: Python,
    function: Py<PyAny>,
    sample: Data,
    keywords: &Keywords,
) -> PyResult<(Model, Summary, Option<Scan>)> {
    let (cluster, options) = (Callback { function, failure: Mutex::default() }, options(keywords)?);
    let (input, _) = sample.input()?;
    match py.detach(|| ridge_stream::fit_on(&cluster, &input, &options)) {
        Ok(fit) => Ok((Model(fit.model), Summary(Ok(Box::new(fit.summary))), fit.scan.map(Scan::from))),
        Err(error) => match cluster.failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Some((exception, text)) if error.to_string().contains(&text) => Err(exception),
            _ => Err(raised(error)),
        },
    }
}
