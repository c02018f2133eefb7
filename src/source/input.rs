//! What a caller hands in: paths, arrays, Arrow batches or a stream.

use std::sync::Mutex;

use arrow::array::{RecordBatch, RecordBatchReader};
use ndarray::{ArrayView, ArrayView1, ArrayView2, Axis, Dimension};

use super::blob::Found;
use super::matrix::{Number, View};
use crate::error::{Error, Result};
use crate::options::{Options, Reading};

/// Rows to fit, to score or to predict.
pub struct Input<'a>(pub(super) Data<'a>);

pub(super) enum Data<'a> {
    Paths(Vec<String>),
    Arrays(Vec<(&'static str, View<'a>)>),
    Batches(Vec<RecordBatch>),
    Stream(Mutex<Option<Box<dyn RecordBatchReader + Send>>>),
}

impl<'a> Input<'a> {
    /// Files, folders, globs and `s3://` addresses. `-` is stdin.
    pub fn paths<P: AsRef<std::path::Path>>(paths: impl IntoIterator<Item = P>) -> Self {
        Self(Data::Paths(paths.into_iter().map(|path| path.as_ref().display().to_string()).collect()))
    }

    /// A matrix of `f32` or `f64`, read in place. Its columns are named `x0`, `x1`, ...
    pub fn matrix<T: Number>(x: ArrayView2<'a, T>) -> Self {
        Self(Data::Arrays(vec![("x", T::view(x))]))
    }

    /// A matrix, and a vector of targets named `y` or a matrix of them named `y0`, `y1`, ...
    pub fn arrays<T: Number, D: Dimension>(x: ArrayView2<'a, T>, y: ArrayView<'a, f64, D>) -> Result<Self> {
        let y = y.into_dyn();
        let y = if y.ndim() == 1 { y.insert_axis(Axis(1)) } else { y };
        let y = y.into_dimensionality().map_err(|_| Error::input("the targets must be a vector or a matrix"))?;
        Ok(Self(Data::Arrays(vec![("x", T::view(x)), ("y", View::Double(y))])))
    }

    /// As [`arrays`](Self::arrays), with a column named `weight` for the option of that name.
    pub fn weighted_arrays<T: Number, D: Dimension>(
        x: ArrayView2<'a, T>,
        y: ArrayView<'a, f64, D>,
        weights: ArrayView1<'a, f64>,
    ) -> Result<Self> {
        let mut input = Self::arrays(x, y)?;
        if let Data::Arrays(views) = &mut input.0 {
            views.push(("weight", View::Double(weights.insert_axis(Axis(1)))));
        }
        Ok(input)
    }

    /// Arrow batches of one schema.
    pub fn batches(batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        Self(Data::Batches(batches.into_iter().collect()))
    }

    /// An Arrow stream. It is read once, and never gathered in memory.
    pub fn stream(reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self(Data::Stream(Mutex::new(Some(Box::new(reader)))))
    }

    /// The names of the files that it stands for, in the order in which they are read.
    pub fn file_names(&self, reading: &Reading) -> Result<Vec<String>> {
        Ok(self.files(reading)?.into_iter().map(|file| file.name).collect())
    }

    /// The files that it names, or none if it is in memory.
    pub(crate) fn files(&self, reading: &Reading) -> Result<Vec<Found>> {
        match &self.0 {
            Data::Paths(paths) if paths.is_empty() => Err(Error::options("no input is named; give --input")),
            Data::Paths(paths) => super::find(paths, reading),
            _ => Ok(Vec::new()),
        }
    }

    /// Its files, less those kept for validation.
    pub(crate) fn training_files(&self, options: &Options) -> Result<Vec<Found>> {
        let (mut files, kept) =
            (self.files(&options.reading)?, super::find(&options.retraining.validate, &options.reading)?);
        let target_file = options.reading.target_file.as_ref().and_then(|path| path.canonicalize().ok());
        let count = files.len();
        files.retain(|file| kept.binary_search_by(|kept| kept.identity.cmp(&file.identity)).is_err());
        files.retain(|file| count == 1 || target_file.as_deref() != Some(file.identity.as_ref()));
        match files.is_empty() && count > 0 {
            true => Err(Error::input(
                "no file is left to train on, once those of --validate and --target-file are set aside",
            )),
            false => Ok(files),
        }
    }
}
