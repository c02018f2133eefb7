//! Python's data as the library's inputs: paths, NumPy arrays in place, and Arrow streams.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use arrow::ffi_stream::RecordBatchStreamReader;
use numpy::ndarray::ArrayView2;
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use ridge_stream::{Input, Number};

use crate::raised;

#[derive(FromPyObject)]
pub enum Matrix<'py> {
    Single(PyReadonlyArray2<'py, f32>),
    Double(PyReadonlyArray2<'py, f64>),
}

/// Each variant mirrors a class of `ridge_stream._data`.
#[derive(FromPyObject)]
pub enum Data<'py> {
    Paths { paths: Vec<PathBuf> },
    Arrays { x: Matrix<'py>, y: Option<PyReadonlyArray2<'py, f64>>, weights: Option<PyReadonlyArray1<'py, f64>> },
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

/// The stream with more columns beside it, which must be just as long.
fn widened(mut reader: RecordBatchStreamReader, extra: Vec<(String, Float64Array)>) -> impl RecordBatchReader + Send {
    let (own, fields) =
        (reader.schema(), extra.iter().map(|(name, _)| Arc::new(Field::new(name, DataType::Float64, false))));
    let schema = Arc::new(Schema::new_with_metadata(
        Vec::from_iter(own.fields().iter().cloned().chain(fields)),
        own.metadata().clone(),
    ));
    let (mut done, shared) = (0, schema.clone());
    let uneven = || ArrowError::ExternalError("the table and y or sample_weight differ in length".into());
    let batches = std::iter::from_fn(move || {
        let Some(batch) = reader.next() else {
            return extra.iter().any(|(_, values)| values.len() != done).then(|| Err(uneven()));
        };
        Some(batch.and_then(|batch| {
            let (start, rows) = (done, batch.num_rows());
            done += rows;
            let slice = |(_, values): &(_, Float64Array)| {
                (done <= values.len()).then(|| Arc::new(values.slice(start, rows)) as ArrayRef)
            };
            let columns =
                batch.columns().iter().cloned().map(Some).chain(extra.iter().map(slice)).collect::<Option<_>>();
            RecordBatch::try_new(shared.clone(), columns.ok_or_else(uneven)?)
        }))
    });
    RecordBatchIterator::new(batches, schema)
}

impl Data<'_> {
    pub fn input(&self) -> PyResult<Input<'_>> {
        match self {
            Self::Paths { paths } => Ok(Input::paths(paths)),
            Self::Arrays { x: Matrix::Single(x), .. } => self.beside(x.as_array()),
            Self::Arrays { x: Matrix::Double(x), .. } => self.beside(x.as_array()),
            Self::Table { stream, extra, in_memory } => {
                let extra =
                    extra.iter().map(|(name, values)| (name.clone(), values.as_array().to_vec().into())).collect();
                let reader = widened(import(stream)?, extra);
                if !in_memory {
                    return Ok(Input::stream(reader));
                }
                // These batches share the table's memory, and unlike a stream can be read again.
                let empty = RecordBatch::new_empty(reader.schema());
                let batches = reader.collect::<Result<Vec<_>, _>>().map_err(|error| raised(error.into()))?;
                Ok(Input::batches(batches.into_iter().chain([empty])))
            }
        }
    }

    fn beside<'a, T: Number>(&'a self, x: ArrayView2<'a, T>) -> PyResult<Input<'a>> {
        match self {
            Self::Arrays { y: Some(y), weights: Some(weights), .. } => {
                Input::weighted_arrays(x, y.as_array(), weights.as_array())
            }
            Self::Arrays { y: Some(y), .. } => Input::arrays(x, y.as_array()),
            _ => Ok(Input::matrix(x)),
        }
        .map_err(raised)
    }
}
