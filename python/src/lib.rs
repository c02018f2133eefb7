//! `ridge_stream._native`: the library behind a few calls. Options arrive as the command's flags,
//! and summaries leave as JSON.

mod data;
mod errors;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use ridge_stream::{Monitor, Options, Scoring};

use self::data::Data;
use self::errors::raised;

/// How often a running call looks for Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs `work` on another thread, without the GIL. This one watches for Ctrl-C, and cancels it.
fn interruptibly<T: Send>(
    py: Python,
    flags: Vec<String>,
    work: impl FnOnce(&Options) -> ridge_stream::Result<T> + Send,
) -> PyResult<T> {
    let options = &ridge_stream::cli::options(flags).map_err(raised)?;
    py.detach(|| {
        std::thread::scope(|scope| {
            // Nothing is ever sent. The channel closes when the work ends, even by a panic.
            let (running, ended) = mpsc::channel::<()>();
            let worker = scope.spawn(move || {
                let _running = running;
                work(options)
            });
            let signalled = watch_signals(&ended, &options.resources.monitor);
            let outcome = worker.join();
            signalled?;
            match outcome {
                Ok(result) => result.map_err(raised),
                Err(_) => Err(PyRuntimeError::new_err("an internal fault stopped the run; please report it")),
            }
        })
    })
}

/// Waits until `ended` closes. If a signal's handler raises first, it cancels the run and returns that exception.
fn watch_signals(ended: &Receiver<()>, monitor: &Monitor) -> PyResult<()> {
    while ended.recv_timeout(SIGNAL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        if let Err(exception) = Python::attach(|py| py.check_signals()) {
            monitor.cancel();
            return Err(exception);
        }
    }
    Ok(())
}

fn json(text: serde_json::Result<String>) -> PyResult<String> {
    text.map_err(|error| PyRuntimeError::new_err(error.to_string()))
}

type Matrix<'py> = Bound<'py, PyArray2<f64>>;
type Unseen = Vec<(String, u64)>;

#[pyclass(frozen, module = "ridge_stream._native")]
struct Model(ridge_stream::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(json: &[u8]) -> PyResult<Self> {
        ridge_stream::Model::from_json(json).map(Self).map_err(raised)
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        let mut bytes = Vec::new();
        self.0.write(&mut bytes).map_err(raised)?;
        Ok((bytes,))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        py.detach(|| ridge_stream::Model::load(path)).map(Self).map_err(raised)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(raised)
    }

    fn features(&self) -> &[String] {
        &self.0.features
    }

    fn formula(&self) -> Option<&str> {
        self.0.formula.as_deref()
    }

    fn columns(&self) -> Vec<&str> {
        self.0.columns().collect()
    }

    /// Each target's name, lambda, intercept and coefficients.
    fn targets<'py>(&self, py: Python<'py>) -> Vec<(&str, f64, f64, Bound<'py, PyArray1<f64>>)> {
        self.0
            .targets
            .iter()
            .map(|target| {
                (&*target.name, target.lambda, target.intercept, PyArray1::from_slice(py, &target.coefficients))
            })
            .collect()
    }

    /// The predictions, their deviations, and the number of unseen values in each column that has any.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        data: Data,
        flags: Vec<String>,
        with_deviations: bool,
    ) -> PyResult<(Matrix<'py>, Option<Matrix<'py>>, Unseen)> {
        let input = data.input()?;
        let predictions = interruptibly(py, flags, |options| {
            let mut scoring = Scoring::default();
            scoring.missing = options.columns.missing;
            scoring.reading = options.reading.clone();
            scoring.resources = options.resources.clone();
            self.0.predict_with(&input, &scoring, with_deviations)
        })?;
        let deviations = predictions.deviations.map(|deviations| deviations.into_pyarray(py));
        let with_unseen = predictions.account.columns.into_iter().filter(|column| column.unseen > 0);
        let unseen = with_unseen.map(|column| (column.name, column.unseen)).collect();
        Ok((predictions.values.into_pyarray(py), deviations, unseen))
    }
}

#[pyclass(module = "ridge_stream._native")]
struct Scan(ridge_stream::Scan);

#[pymethods]
impl Scan {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        ridge_stream::Scan::from_bytes(bytes).map(Self).map_err(raised)
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        self.to_bytes().map(|bytes| (bytes,))
    }

    fn to_bytes(&self) -> PyResult<Vec<u8>> {
        self.0.to_bytes().map_err(raised)
    }

    fn pinned_formula(&self) -> Option<String> {
        self.0.pinned_formula()
    }

    fn is_precise(&self) -> bool {
        self.0.is_precise()
    }

    fn columns_skipped(&self) -> Vec<(&str, &str)> {
        self.0.columns_skipped().iter().map(|column| (&*column.name, &*column.reason)).collect()
    }

    fn forget_sources(&mut self) {
        self.0.forget_sources();
    }

    fn forget_weight(&mut self) {
        self.0.forget_weight();
    }

    fn merge(&mut self, py: Python, other: &Self) -> PyResult<()> {
        py.detach(|| self.0.merge(other.0.clone())).map_err(raised)
    }

    fn solve(&self, py: Python, flags: Vec<String>) -> PyResult<(Model, String)> {
        let fit = interruptibly(py, flags, |options| self.0.solve(options))?;
        Ok((Model(fit.model), json(serde_json::to_string(&fit.summary))?))
    }
}

#[pyfunction]
fn fit(py: Python, data: Data, flags: Vec<String>) -> PyResult<(Model, String, Option<Scan>)> {
    let input = data.input()?;
    let fit = interruptibly(py, flags, |options| ridge_stream::fit(&input, options))?;
    Ok((Model(fit.model), json(serde_json::to_string(&fit.summary))?, fit.scan.map(Scan)))
}

#[pyfunction]
fn scan(py: Python, data: Data, flags: Vec<String>) -> PyResult<Scan> {
    let input = data.input()?;
    interruptibly(py, flags, |options| ridge_stream::scan(&input, options)).map(Scan)
}

#[pyfunction]
fn preview(py: Python, data: Data, flags: Vec<String>) -> PyResult<String> {
    let input = data.input()?;
    let preview = interruptibly(py, flags, |options| ridge_stream::preview(&input, options))?;
    json(serde_json::to_string(&preview))
}

#[pyfunction]
fn files(py: Python, data: Data, flags: Vec<String>) -> PyResult<Vec<String>> {
    let input = data.input()?;
    interruptibly(py, flags, |options| input.file_names(&options.reading))
}

#[pyfunction]
fn run(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| ridge_stream::cli::run(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Model, Scan, files, fit, preview, run, scan};
}
