//! A pass as a value, for Spark's tasks.

use pyo3::prelude::*;

use crate::data::Data;
use crate::errors::raised;
use crate::options::Keywords;
use crate::{Scan, interruptibly};

#[pyclass(frozen, module = "ridge_stream._native")]
pub struct Request(ridge_stream::Request);

#[pymethods]
impl Request {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        ridge_stream::Request::from_bytes(bytes).map(Self).map_err(raised)
    }

    /// The first pass of a fit to rows like those of `sample`.
    #[staticmethod]
    fn plan(py: Python, sample: Data, keywords: &Keywords) -> PyResult<Self> {
        let (input, caller) = sample.input()?;
        interruptibly(py, caller, keywords, false, |options| ridge_stream::Request::new(&input, options)).map(Self)
    }

    fn to_bytes(&self) -> PyResult<Vec<u8>> {
        self.0.to_bytes().map_err(raised)
    }

    fn columns(&self) -> Vec<String> {
        self.0.columns()
    }

    fn dense_features(&self) -> usize {
        self.0.dense_features()
    }

    /// Of the options, only the threads and the memory count.
    fn run(&self, py: Python, data: Data, keywords: &Keywords) -> PyResult<Scan> {
        let (input, caller) = data.input()?;
        interruptibly(py, caller, keywords, false, |options| self.0.run(&input, &options.resources)?.into_scan())
            .map(Scan::from)
    }
}
