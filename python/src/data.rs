//! Python's data as the library's inputs: paths, NumPy arrays in place, and Arrow streams.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{Float64Array, RecordBatch, RecordBatchReader};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi_stream::RecordBatchStreamReader;
use numpy::ndarray::ArrayView2;
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyIterator, PyList};
use ridge_stream::Input;
use ridge_stream::input::Number;

use crate::caller::Caller;
use crate::errors::raised;

#[derive(FromPyObject)]
pub enum Matrix<'py> {
    Double(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
}

/// Each variant mirrors a class of `ridge_stream._data`.
#[derive(FromPyObject)]
pub enum Data<'py> {
    Arrays { x: Matrix<'py>, y: Option<PyReadonlyArray2<'py, f64>>, weights: Option<PyReadonlyArray1<'py, f64>> },
    Paths { paths: Vec<PathBuf> },
    Table { stream: Bound<'py, PyAny>, extra: Vec<(String, PyReadonlyArray1<'py, f64>)>, in_memory: bool },
}

fn import(stream: &Bound<PyAny>) -> PyResult<RecordBatchStreamReader> {
    let capsule = stream.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds an `ArrowArrayStream`. `from_raw` moves it out and leaves
    // a released one behind, as the protocol asks.
    unsafe { RecordBatchStreamReader::from_raw(pointer.as_ptr().cast()) }
        .map_err(|error| PyValueError::new_err(error.to_string()))
}

/// A pyarrow `RecordBatchReader`, read through Python. Its C stream would turn any exception into text, Ctrl-C too.
struct PythonReader {
    batches: Py<PyIterator>,
    schema: SchemaRef,
}

impl PythonReader {
    fn new(reader: &Bound<PyAny>) -> PyResult<Self> {
        let no_batches = (reader.getattr("schema")?, PyList::empty(reader.py()));
        let empty =
            reader.py().import("pyarrow")?.getattr("RecordBatchReader")?.call_method1("from_batches", no_batches)?;
        Ok(Self { batches: reader.try_iter()?.unbind(), schema: import(&empty)?.schema() })
    }
}

impl Iterator for PythonReader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let imported = Python::attach(|py| {
            let batch = self.batches.bind(py).clone().next()?;
            Some(batch.and_then(|batch| import(&batch)))
        });
        match imported? {
            Ok(mut one_batch) => one_batch.next().or_else(|| Some(Ok(RecordBatch::new_empty(self.schema.clone())))),
            Err(exception) => Some(Err(ArrowError::ExternalError(Box::new(exception)))),
        }
    }
}

impl RecordBatchReader for PythonReader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

type Reader = Box<dyn RecordBatchReader + Send>;

fn reader_of(stream: &Bound<PyAny>) -> PyResult<Reader> {
    if stream.hasattr("read_next_batch")? && stream.get_type().module()?.to_cow()?.starts_with("pyarrow") {
        return Ok(Box::new(PythonReader::new(stream)?));
    }
    Ok(Box::new(import(stream)?))
}

/// A stream with more columns beside it, which must be just as long.
struct Widened {
    reader: Reader,
    extra: Vec<Float64Array>,
    schema: SchemaRef,
    rows_read: usize,
}

fn lengths_differ() -> ArrowError {
    ArrowError::ExternalError("the table and y or sample_weight differ in length".into())
}

impl Widened {
    fn new(reader: Reader, columns: &[(String, PyReadonlyArray1<f64>)]) -> Self {
        let own_schema = reader.schema();
        let mut fields = own_schema.fields().to_vec();
        let mut extra = Vec::new();
        for (name, values) in columns {
            fields.push(Arc::new(Field::new(name, DataType::Float64, false)));
            extra.push(Float64Array::from(values.as_array().to_vec()));
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, own_schema.metadata().clone()));
        Self { reader, extra, schema, rows_read: 0 }
    }

    fn widen(&mut self, batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
        let start = self.rows_read;
        self.rows_read += batch.num_rows();
        let mut columns = batch.columns().to_vec();
        for values in &self.extra {
            if values.len() < self.rows_read {
                return Err(lengths_differ());
            }
            columns.push(Arc::new(values.slice(start, batch.num_rows())));
        }
        RecordBatch::try_new(self.schema.clone(), columns)
    }
}

impl Iterator for Widened {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.reader.next() {
            Some(Ok(batch)) => Some(self.widen(&batch)),
            Some(Err(error)) => Some(Err(error)),
            None if self.extra.iter().any(|values| values.len() != self.rows_read) => Some(Err(lengths_differ())),
            None => None,
        }
    }
}

impl RecordBatchReader for Widened {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Data<'_> {
    /// The values of an array. Other data may have any number.
    pub fn values(&self) -> usize {
        match self {
            Self::Arrays { x: Matrix::Single(x), y, .. } => x.len() + y.as_ref().map_or(0, |y| y.len()),
            Self::Arrays { x: Matrix::Double(x), y, .. } => x.len() + y.as_ref().map_or(0, |y| y.len()),
            _ => usize::MAX,
        }
    }

    /// The library's input, and what serves it from this thread.
    pub fn input(&self) -> PyResult<(Input<'_>, Caller)> {
        let mut caller = Caller::new();
        let input = match self {
            Self::Paths { paths } => Input::paths(paths),
            Self::Arrays { x: Matrix::Single(x), .. } => self.arrays_input(x.as_array())?,
            Self::Arrays { x: Matrix::Double(x), .. } => self.arrays_input(x.as_array())?,
            Self::Table { stream, extra, in_memory: false } => {
                Input::stream(caller.relay(Widened::new(reader_of(stream)?, extra)))
            }
            Self::Table { stream, extra, in_memory: true } => {
                // These batches share the table's memory, and unlike a stream can be read again.
                let reader = Widened::new(reader_of(stream)?, extra);
                let empty = RecordBatch::new_empty(reader.schema());
                let batches = reader.collect::<Result<Vec<_>, _>>().map_err(|error| raised(error.into()))?;
                Input::batches(batches.into_iter().chain([empty]))
            }
        };
        Ok((input, caller))
    }

    /// The matrix `x`, with the targets and the weights that came with it.
    fn arrays_input<'a, T: Number>(&'a self, x: ArrayView2<'a, T>) -> PyResult<Input<'a>> {
        let input = match self {
            Self::Arrays { y: Some(y), weights: Some(weights), .. } => {
                Input::weighted_arrays(x, y.as_array(), weights.as_array())
            }
            Self::Arrays { y: Some(y), .. } => Input::arrays(x, y.as_array()),
            _ => Ok(Input::matrix(x)),
        };
        input.map_err(raised)
    }
}
