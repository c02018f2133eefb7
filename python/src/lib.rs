//! `ridge_stream._native`: the library behind a few calls. Options arrive as an estimator's keywords,
//! and summaries leave as JSON.

mod caller;
mod coefficients;
mod data;
mod errors;
mod options;
mod requests;
mod using;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyList;
use ridge_stream::input::{SkippedColumn, SparseView};
use ridge_stream::summary::ShiftKind;
use ridge_stream::{Error, ErrorKind, Input, Options, Scoring};

use self::caller::Caller;
use self::data::Data;
use self::errors::{raised, worded};
use self::options::{Keywords, options};

#[global_allocator]
static ALLOCATOR: ridge_stream::HugePages = ridge_stream::HugePages;

/// A prediction of fewer products than this, or a fit to fewer values than that, ends before anyone presses Ctrl-C.
const BRIEF_PRODUCTS: usize = 1 << 28;
const BRIEF_VALUES: usize = 1 << 14;

fn scoring(options: &Options) -> Scoring {
    let mut scoring = Scoring::default();
    scoring.missing = options.columns.missing;
    scoring.reading = options.reading.clone();
    scoring.resources = options.resources.clone();
    scoring.window = options.window.clone();
    scoring
}

/// Runs `work` without the GIL. Unless it `is_brief`, that is on another thread, which `caller` serves.
fn interruptibly<T: Send>(
    py: Python,
    caller: Caller,
    keywords: &Keywords,
    is_brief: bool,
    work: impl FnOnce(&Options) -> ridge_stream::Result<T> + Send,
) -> PyResult<T> {
    let options = &options(keywords)?;
    if is_brief && !caller.has_stream() {
        return py.detach(|| work(options)).map_err(raised);
    }
    py.detach(|| caller.run(&options.resources.monitor, || work(options)))
}

fn json<T>(converted: serde_json::Result<T>) -> PyResult<T> {
    converted.map_err(|error| PyRuntimeError::new_err(error.to_string()))
}

type Matrix<'py> = Bound<'py, PyArray2<f64>>;
type Named<'py> = (String, Bound<'py, PyArray1<f64>>);
type Fitted<'py> = (f64, f64, Bound<'py, PyArray1<f64>>);
/// The name of each column that has any of some values, with their number.
type Counts = Vec<(String, u64)>;
/// The unseen values, the rows that got the pooled model, the values far outside training's range, the rows with those, and
/// the numbers whose centre or spread has shifted grossly.
type Unseen = (Counts, u64, Counts, u64, Vec<String>);
/// A column's name, why it was skipped, and whether that is for want of values.
type Skipped = (String, String, bool);

fn skipped(columns: &[SkippedColumn]) -> Vec<Skipped> {
    columns.iter().map(|column| (column.name.clone(), worded(&column.phrases()), column.has_no_values())).collect()
}

fn unseen(account: ridge_stream::scoring::Predicted) -> Unseen {
    let counts = |count: fn(&ridge_stream::scoring::ColumnGaps) -> u64| {
        let columns = account.columns.iter().filter(|column| count(column) > 0);
        columns.map(|column| (column.name.clone(), count(column))).collect()
    };
    let pooled = account.rows_pooled.unwrap_or(0);
    // scikit-learn's own tools predict rows in which a column is constant, so that is no cause for a warning.
    let of_units = account.shifts.iter().filter(|shift| matches!(shift.kind, ShiftKind::Centre | ShiftKind::Spread));
    let shifts = of_units.map(|shift| shift.description.clone()).collect();
    (counts(|column| column.unseen), pooled, counts(|column| column.out_of_range), account.rows_out_of_range, shifts)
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

    /// As JSON: the part of its summary that it knows, and the options that it was fitted with.
    fn description(&self) -> PyResult<(String, String)> {
        let options = self.0.provenance().map(|provenance| &provenance.options);
        Ok((json(serde_json::to_string(&self.0.summary()))?, json(serde_json::to_string(&options))?))
    }

    /// The columns beside its features that an evaluation reads: those of its targets, its weight and its time.
    fn other_columns(&self) -> (Vec<String>, Option<&str>, Option<&str>) {
        (self.0.target_columns(), self.0.weight_column(), self.0.time_column())
    }

    fn features(&self) -> &[String] {
        &self.0.features
    }

    fn formula(&self) -> Option<&str> {
        self.0.formula.as_deref()
    }

    fn loss(&self) -> String {
        self.0.loss().to_string()
    }

    fn columns(&self) -> Vec<&str> {
        self.0.columns().collect()
    }

    fn group_columns(&self) -> Vec<&str> {
        self.0.group_columns().collect()
    }

    /// If it has classes, their labels: booleans, integers, floats or text.
    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyList>>> {
        let Some(labels) = self.0.classes() else { return Ok(None) };
        let labels = match labels.data_type() {
            DataType::Boolean => PyList::new(py, labels.as_boolean().iter()),
            DataType::Int64 => PyList::new(py, labels.as_primitive::<Int64Type>().iter()),
            DataType::Float64 => PyList::new(py, labels.as_primitive::<Float64Type>().iter()),
            _ => PyList::new(py, labels.as_string::<i32>().iter()),
        };
        labels.map(Some)
    }

    fn with_classes(&self, names: Vec<String>, are_text: bool) -> PyResult<Self> {
        let mut model = self.0.clone();
        model.rename_classes(names, are_text).map_err(raised)?;
        Ok(Self(model))
    }

    /// Each group's values and rows, and for each target its lambda, its intercept and every feature's coefficient.
    fn groups<'py>(&self, py: Python<'py>) -> Vec<(&[String], u64, Vec<Fitted<'py>>)> {
        let fitted = |group: &ridge_stream::fitted::Group, target: usize| {
            let coefficients = (0..self.0.features.len()).map(|feature| group.coefficient(target, feature));
            (group.targets[target].lambda, group.targets[target].intercept, PyArray1::from_iter(py, coefficients))
        };
        let all = |group| (0..self.0.targets.len()).map(|target| fitted(group, target)).collect();
        self.0.groups().iter().map(|group| (&group.values[..], group.rows, all(group))).collect()
    }

    /// For each fit and each target, the standard error of every feature, if it has any.
    fn std_errors<'py>(&self, py: Python<'py>) -> Option<Vec<Vec<Bound<'py, PyArray1<f64>>>>> {
        self.0.fits().iter().map(|fit| coefficients::std_errors(py, &self.0, fit)).collect()
    }

    /// The rows of the coefficient tables of all its fits and targets, if it has standard errors.
    fn coefficient_table(&self) -> Option<Vec<coefficients::Row<'_>>> {
        coefficients::table(&self.0)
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

    /// For each target, the name and the variance of each random effect, and of the residual.
    fn variances(&self) -> Vec<Vec<(&String, &f64)>> {
        self.0.targets.iter().map(|target| target.variances.iter().collect()).collect()
    }

    /// The predictions for an array of the model's columns, unless it needs more than a product.
    fn predict_by_position<'py>(
        &self,
        py: Python<'py>,
        data: Data,
        keywords: &Keywords,
    ) -> PyResult<Option<(Matrix<'py>, Unseen)>> {
        let (input, caller) = data.input()?;
        let is_brief = data.values().saturating_mul(self.0.targets.len()) < BRIEF_PRODUCTS;
        let predictions = interruptibly(py, caller, keywords, is_brief, |options| {
            self.0.predict_by_position(&input, &scoring(options))
        })?;
        Ok(predictions.map(|predictions| (predictions.values.into_pyarray(py), unseen(predictions.account))))
    }

    /// The predictions for a CSR matrix, unless it needs more than a product.
    fn predict_sparse<'py>(
        &self,
        py: Python<'py>,
        columns: usize,
        parts: (PyReadonlyArray1<i64>, PyReadonlyArray1<i32>, PyReadonlyArray1<f64>),
        keywords: &Keywords,
    ) -> PyResult<Option<Matrix<'py>>> {
        let x = SparseView {
            columns,
            starts: parts.0.as_slice()?,
            indices: parts.1.as_slice()?,
            values: parts.2.as_slice()?,
        };
        let is_brief = x.values.len() * self.0.targets.len() < BRIEF_PRODUCTS;
        let values = interruptibly(py, Caller::new(), keywords, is_brief, |options| {
            self.0.predict_sparse(x, &scoring(options))
        })?;
        Ok(values.map(|values| values.into_pyarray(py)))
    }

    /// The columns of an explanation with their names, and what training never saw.
    fn explain<'py>(
        &self,
        py: Python<'py>,
        data: Data,
        keywords: &Keywords,
        by_column: bool,
    ) -> PyResult<(Vec<Named<'py>>, Unseen)> {
        let (input, caller) = data.input()?;
        let predictions = interruptibly(py, caller, keywords, false, |options| {
            let mut scoring = scoring(options);
            (scoring.explain, scoring.explain_by_column) = (true, by_column);
            self.0.predict_with(&input, &scoring, false)
        })?;
        let effects = predictions.effects.into_iter().map(|(name, values)| (name, values.into_pyarray(py)));
        Ok((effects.collect(), unseen(predictions.account)))
    }

    /// The lower bounds and the upper of intervals of this probability, and what training never saw.
    fn predict_interval<'py>(
        &self,
        py: Python<'py>,
        data: Data,
        keywords: &Keywords,
        level: f64,
    ) -> PyResult<(Matrix<'py>, Matrix<'py>, Unseen)> {
        let (input, caller) = data.input()?;
        let predictions = interruptibly(py, caller, keywords, false, |options| {
            let mut scoring = scoring(options);
            scoring.interval = Some(level);
            self.0.predict_with(&input, &scoring, false)
        })?;
        let [lower, upper] = predictions.bounds.expect("they were asked for").map(|bounds| bounds.into_pyarray(py));
        Ok((lower, upper, unseen(predictions.account)))
    }

    fn is_of_vector(&self) -> bool {
        self.0.columns().eq(["x"]) && self.0.is_of_vector()
    }

    /// The predictions, their deviations, and what training never saw.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        data: Data,
        keywords: &Keywords,
        with_deviations: bool,
    ) -> PyResult<(Matrix<'py>, Option<Matrix<'py>>, Unseen)> {
        let (input, caller) = data.input()?;
        let is_brief = data.values().saturating_mul(self.0.targets.len()) < BRIEF_PRODUCTS && !with_deviations;
        let predictions = interruptibly(py, caller, keywords, is_brief, |options| {
            self.0.predict_with(&input, &scoring(options), with_deviations)
        })?;
        let deviations = predictions.deviations.map(|deviations| deviations.into_pyarray(py));
        Ok((predictions.values.into_pyarray(py), deviations, unseen(predictions.account)))
    }
}

/// A fit's summary, or after unpickling its JSON.
#[pyclass(frozen, module = "ridge_stream._native")]
struct Summary(Result<Box<ridge_stream::summary::Summary>, String>);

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

    /// The columns that were skipped, and the number of lines that were.
    fn skipped(&self) -> PyResult<(Vec<Skipped>, u64)> {
        let text = match &self.0 {
            Ok(summary) => return Ok((skipped(&summary.columns_skipped), summary.lines_skipped)),
            Err(text) => text,
        };
        let mut summary: serde_json::Value = json(serde_json::from_str(text))?;
        let columns: Option<Vec<SkippedColumn>> = json(serde_json::from_value(summary["columns_skipped"].take()))?;
        Ok((skipped(&columns.unwrap_or_default()), summary["lines_skipped"].as_u64().unwrap_or(0)))
    }
}

#[pyclass(module = "ridge_stream._native")]
struct Scan(Arc<ridge_stream::Scan>);

impl From<ridge_stream::Scan> for Scan {
    fn from(scan: ridge_stream::Scan) -> Self {
        Self(Arc::new(scan))
    }
}

#[pymethods]
impl Scan {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        ridge_stream::Scan::from_bytes(bytes).map(Self::from).map_err(raised)
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        self.to_bytes().map(|bytes| (bytes,))
    }

    fn to_bytes(&self) -> PyResult<Vec<u8>> {
        self.0.to_bytes().map_err(raised)
    }

    fn scan_more(&self, py: Python, data: Data, keywords: &Keywords) -> PyResult<Self> {
        let (input, caller) = data.input()?;
        interruptibly(py, caller, keywords, false, |options| self.0.scan_more(&input, options)).map(Self::from)
    }

    fn is_precise(&self) -> bool {
        self.0.is_precise()
    }

    fn columns_skipped(&self) -> Vec<Skipped> {
        skipped(self.0.columns_skipped())
    }

    fn forget_weight(&mut self) {
        Arc::make_mut(&mut self.0).forget_weight();
    }

    fn merge(&mut self, py: Python, other: &Self) -> PyResult<()> {
        py.detach(|| Arc::make_mut(&mut self.0).merge((*other.0).clone())).map_err(raised)
    }

    fn solve(&self, py: Python, keywords: &Keywords) -> PyResult<(Model, Summary)> {
        let (scan, options) = (self.0.clone(), options(keywords)?);
        let fit = py.detach(|| Caller::new().run_or_abandon(options, move |options| scan.solve(options)))?;
        Ok((Model(fit.model), Summary(Ok(Box::new(fit.summary)))))
    }
}

#[pyfunction]
fn fit(py: Python, data: Bound<PyAny>, keywords: &Keywords) -> PyResult<(Model, Summary, Option<Scan>)> {
    let borrowed: Data = data.extract()?;
    let (input, caller) = borrowed.input()?;
    let options = options(keywords)?;
    let fit = if borrowed.values() < BRIEF_VALUES {
        py.detach(|| ridge_stream::fit(&input, &options)).map_err(raised)?
    } else {
        // SAFETY: `input` borrows only the memory of the arrays in `data`, which is immutable, and which the work keeps.
        let input = unsafe { std::mem::transmute::<Input<'_>, Input<'static>>(input) };
        let owner = data.unbind();
        let work = move |options: &Options| {
            let _owner = owner;
            ridge_stream::fit(&input, options)
        };
        py.detach(|| caller.run_or_abandon(options, work))?
    };
    Ok((Model(fit.model), Summary(Ok(Box::new(fit.summary))), fit.scan.map(Scan::from)))
}

/// The model, its summary, and the exception to raise if it was not published. Only under the keyword `classes` may it be a classifier.
#[pyfunction]
fn retrain(
    py: Python,
    data: Data,
    keywords: &Keywords,
    output: PathBuf,
) -> PyResult<(Model, Summary, Option<Py<PyAny>>)> {
    let (input, caller) = data.input()?;
    let fit = interruptibly(py, caller, keywords, false, |options| {
        ridge_stream::publish(&input, options, &output.display().to_string(), |model| match model.classes() {
            Some(_) if !options.columns.classes => {
                Err(Error::new(ErrorKind::Input, "the target holds class labels, not numbers; use RidgeClassifier"))
            }
            _ => Ok(()),
        })
    })?;
    let failure = fit.summary.failure().map(|error| raised(error).into_value(py).into_any());
    Ok((Model(fit.model), Summary(Ok(Box::new(fit.summary))), failure))
}

#[pyfunction]
fn scan(py: Python, data: Data, keywords: &Keywords) -> PyResult<Scan> {
    let (input, caller) = data.input()?;
    interruptibly(py, caller, keywords, data.values() < BRIEF_VALUES, |options| ridge_stream::scan(&input, options))
        .map(Scan::from)
}

#[pyfunction]
fn files(py: Python, data: Data, keywords: &Keywords) -> PyResult<Vec<(String, u64, Option<u128>)>> {
    let (input, caller) = data.input()?;
    interruptibly(py, caller, keywords, false, |options| input.training_files(options))
}

#[pyfunction]
fn run(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| ridge_stream::cli::run(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::using::{evaluate, overview, partial_dependence, report, to_sql};
    #[pymodule_export]
    use super::{Model, Scan, Summary, files, fit, requests::Request, requests::fit_on, retrain, run, scan};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
