//! `ridge_stream._native`: the library behind a few calls. Options arrive as the command's flags,
//! and summaries leave as JSON.

mod caller;
mod data;
mod errors;
mod requests;

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use ridge_stream::{Monitor, Options, Scoring, SparseView};

use self::caller::Caller;
use self::data::Data;
use self::errors::raised;

#[global_allocator]
static ALLOCATOR: ridge_stream::HugePages = ridge_stream::HugePages;

/// A prediction of fewer products than this, or a fit to fewer values than that, ends before anyone presses Ctrl-C.
const BRIEF_PRODUCTS: usize = 1 << 28;
const BRIEF_VALUES: usize = 1 << 14;

/// The options that `flags` give. The last few are remembered, as parsing them takes longer than a small fit does.
fn options(flags: Vec<String>) -> PyResult<Options> {
    const REMEMBERED: usize = 8;
    thread_local!(static PARSED: RefCell<Vec<(Vec<String>, Options)>> = RefCell::default());
    let known =
        PARSED.with_borrow(|parsed| parsed.iter().find(|(own, _)| *own == flags).map(|(_, options)| options.clone()));
    if let Some(mut options) = known {
        options.resources.monitor = Monitor::default();
        return Ok(options);
    }
    let options = ridge_stream::cli::options(flags.clone()).map_err(raised)?;
    PARSED.with_borrow_mut(|parsed| {
        parsed.truncate(REMEMBERED - 1);
        parsed.insert(0, (flags, options.clone()));
    });
    Ok(options)
}

fn scoring(options: &Options) -> Scoring {
    let mut scoring = Scoring::default();
    scoring.missing = options.columns.missing;
    scoring.reading = options.reading.clone();
    scoring.resources = options.resources.clone();
    scoring
}

/// Runs `work` without the GIL. Unless it `is_brief`, that is on another thread, which `caller` serves.
fn interruptibly<T: Send>(
    py: Python,
    caller: Caller,
    flags: Vec<String>,
    is_brief: bool,
    work: impl FnOnce(&Options) -> ridge_stream::Result<T> + Send,
) -> PyResult<T> {
    let options = &options(flags)?;
    if is_brief && !caller.has_stream() {
        return py.detach(|| work(options)).map_err(raised);
    }
    py.detach(|| caller.run(&options.resources.monitor, || work(options)))
}

fn json(text: serde_json::Result<String>) -> PyResult<String> {
    text.map_err(|error| PyRuntimeError::new_err(error.to_string()))
}

type Matrix<'py> = Bound<'py, PyArray2<f64>>;
type Named<'py> = (String, Bound<'py, PyArray1<f64>>);
type Fitted<'py> = (f64, f64, Bound<'py, PyArray1<f64>>);
/// The number of unseen values in each column that has any, and the rows that got the pooled model.
type Unseen = (Vec<(String, u64)>, u64);

fn unseen(account: ridge_stream::Predicted) -> Unseen {
    let columns = account.columns.into_iter().filter(|column| column.unseen > 0);
    (columns.map(|column| (column.name, column.unseen)).collect(), account.rows_pooled.unwrap_or(0))
}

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

    fn group_columns(&self) -> Vec<&str> {
        self.0.group_columns().collect()
    }

    /// If it has classes, their names, and what type of value those spell.
    fn classes(&self) -> Option<(Vec<&str>, String)> {
        let kind = self.0.classes()?.data_type().to_string();
        Some((self.0.targets.iter().map(|target| &*target.name).collect(), kind))
    }

    fn with_classes(&self, names: Vec<String>, are_text: bool) -> PyResult<Self> {
        let mut model = self.0.clone();
        model.rename_classes(names, are_text).map_err(raised)?;
        Ok(Self(model))
    }

    /// Each group's values and rows, and for each target its lambda, its intercept and every feature's coefficient.
    fn groups<'py>(&self, py: Python<'py>) -> Vec<(&[String], u64, Vec<Fitted<'py>>)> {
        let fitted = |group: &ridge_stream::Group, target: usize| {
            let coefficients = (0..self.0.features.len()).map(|feature| group.coefficient(target, feature));
            (group.targets[target].lambda, group.targets[target].intercept, PyArray1::from_iter(py, coefficients))
        };
        let all = |group| (0..self.0.targets.len()).map(|target| fitted(group, target)).collect();
        self.0.groups().iter().map(|group| (&group.values[..], group.rows, all(group))).collect()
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

    /// The predictions for an array of the model's columns, unless it needs more than a product.
    fn predict_by_position<'py>(
        &self,
        py: Python<'py>,
        data: Data,
        flags: Vec<String>,
    ) -> PyResult<Option<Matrix<'py>>> {
        let (input, caller) = data.input()?;
        let is_brief = data.values().saturating_mul(self.0.targets.len()) < BRIEF_PRODUCTS;
        let values = interruptibly(py, caller, flags, is_brief, |options| {
            self.0.predict_by_position(&input, &scoring(options))
        })?;
        Ok(values.map(|values| values.into_pyarray(py)))
    }

    /// The predictions for a CSR matrix, unless it needs more than a product.
    fn predict_sparse<'py>(
        &self,
        py: Python<'py>,
        columns: usize,
        parts: (PyReadonlyArray1<i64>, PyReadonlyArray1<i32>, PyReadonlyArray1<f64>),
        flags: Vec<String>,
    ) -> PyResult<Option<Matrix<'py>>> {
        let x = SparseView {
            columns,
            starts: parts.0.as_slice()?,
            indices: parts.1.as_slice()?,
            values: parts.2.as_slice()?,
        };
        let is_brief = x.values.len() * self.0.targets.len() < BRIEF_PRODUCTS;
        let values =
            interruptibly(py, Caller::new(), flags, is_brief, |options| self.0.predict_sparse(x, &scoring(options)))?;
        Ok(values.map(|values| values.into_pyarray(py)))
    }

    /// The columns of an explanation with their names, and what training never saw.
    fn explain<'py>(&self, py: Python<'py>, data: Data, flags: Vec<String>) -> PyResult<(Vec<Named<'py>>, Unseen)> {
        let (input, caller) = data.input()?;
        let predictions = interruptibly(py, caller, flags, false, |options| {
            let mut scoring = scoring(options);
            scoring.explain = true;
            self.0.predict_with(&input, &scoring, false)
        })?;
        let effects = predictions.effects.into_iter().map(|(name, values)| (name, values.into_pyarray(py)));
        Ok((effects.collect(), unseen(predictions.account)))
    }

    fn is_of_vector(&self) -> bool {
        self.0.columns().eq(["x"]) && self.0.features.first().is_some_and(|first| first == "x[0]")
    }

    /// The predictions, their deviations, and what training never saw.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        data: Data,
        flags: Vec<String>,
        with_deviations: bool,
    ) -> PyResult<(Matrix<'py>, Option<Matrix<'py>>, Unseen)> {
        let (input, caller) = data.input()?;
        let is_brief = data.values().saturating_mul(self.0.targets.len()) < BRIEF_PRODUCTS && !with_deviations;
        let predictions = interruptibly(py, caller, flags, is_brief, |options| {
            self.0.predict_with(&input, &scoring(options), with_deviations)
        })?;
        let deviations = predictions.deviations.map(|deviations| deviations.into_pyarray(py));
        Ok((predictions.values.into_pyarray(py), deviations, unseen(predictions.account)))
    }
}

/// A fit's summary, or after unpickling its JSON.
#[pyclass(frozen, module = "ridge_stream._native")]
struct Summary(Result<Box<ridge_stream::Summary>, String>);

#[pymethods]
impl Summary {
    #[new]
    fn new(json: String) -> Self {
        Self(Err(json))
    }

    fn __getnewargs__(&self) -> PyResult<(String,)> {
        self.json().map(|json| (json,))
    }

    fn json(&self) -> PyResult<String> {
        self.0.as_ref().map_or_else(|text| Ok(text.clone()), |summary| json(serde_json::to_string(summary)))
    }

    /// Whether it is known that no column and no line was skipped.
    fn skipped_nothing(&self) -> bool {
        self.0.as_ref().is_ok_and(|summary| summary.columns_skipped.is_empty() && summary.lines_skipped == 0)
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

    fn scan_more(&self, py: Python, data: Data, flags: Vec<String>) -> PyResult<Self> {
        let (input, caller) = data.input()?;
        interruptibly(py, caller, flags, false, |options| self.0.scan_more(&input, options)).map(Self)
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

    fn solve(&self, py: Python, flags: Vec<String>) -> PyResult<(Model, Summary)> {
        let fit = interruptibly(py, Caller::new(), flags, false, |options| self.0.solve(options))?;
        Ok((Model(fit.model), Summary(Ok(Box::new(fit.summary)))))
    }
}

#[pyfunction]
fn fit(py: Python, data: Data, flags: Vec<String>) -> PyResult<(Model, Summary, Option<Scan>)> {
    let (input, caller) = data.input()?;
    let fit =
        interruptibly(py, caller, flags, data.values() < BRIEF_VALUES, |options| ridge_stream::fit(&input, options))?;
    Ok((Model(fit.model), Summary(Ok(Box::new(fit.summary))), fit.scan.map(Scan)))
}

#[pyfunction]
fn scan(py: Python, data: Data, flags: Vec<String>) -> PyResult<Scan> {
    let (input, caller) = data.input()?;
    interruptibly(py, caller, flags, data.values() < BRIEF_VALUES, |options| ridge_stream::scan(&input, options))
        .map(Scan)
}

#[pyfunction]
fn files(py: Python, data: Data, flags: Vec<String>) -> PyResult<Vec<String>> {
    let (input, caller) = data.input()?;
    interruptibly(py, caller, flags, false, |options| input.file_names(&options.reading))
}

#[pyfunction]
fn run(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| ridge_stream::cli::run(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Model, Scan, Summary, files, fit, requests::Request, run, scan};
}
