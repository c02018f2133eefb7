//! What a caller hands in: paths, arrays, Arrow batches or a stream.

use std::collections::HashSet;

use arrow::array::{RecordBatch, RecordBatchReader};
use ndarray::{ArrayView, ArrayView1, ArrayView2, Axis, Dimension};

use super::listing::Listing;
use super::matrix::{Number, View};
use super::opened::Once;
use crate::runtime::error::{Error, Result};
use crate::settings::{Options, Reading};

/// Rows to fit, to score or to predict.
pub struct Input<'a>(pub(super) Data<'a>);

pub(super) enum Data<'a> {
    Paths(Vec<String>),
    Arrays(Vec<(&'static str, View<'a>)>),
    Batches(Vec<RecordBatch>),
    Stream(Once<Box<dyn RecordBatchReader + Send>>),
}

impl<'a> Input<'a> {
    /// Files, folders, globs, and addresses in S3, Google Cloud Storage, Azure or on the web. `-` is stdin.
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
        Self(Data::Stream(Once::new(Box::new(reader))))
    }

    /// Its matrix, if it is only that.
    pub(crate) fn only_matrix(&self) -> Option<&View<'a>> {
        match &self.0 {
            Data::Arrays(views) if views.len() == 1 => Some(&views[0].1),
            _ => None,
        }
    }

    /// The files that a fit reads, in order: each one's name, its size, and what stands for its entry in any table's log. Names are for
    /// opening the files again, not for showing: an `https://` address keeps its password and its signature.
    #[doc(hidden)]
    pub fn training_files(&self, options: &Options) -> Result<Vec<(String, u64, Option<u128>)>> {
        let files = self.list_for_training(options)?.files;
        let listed = files
            .iter()
            .map(|file| (file.whole_name().to_owned(), file.size, file.in_table.as_ref().map(|entry| entry.stamp)));
        Ok(listed.collect())
    }

    /// The files that it names, or none if it is in memory.
    pub(crate) fn list(&self, reading: &Reading) -> Result<Listing> {
        match &self.0 {
            Data::Paths(paths) if paths.is_empty() => Err(Error::options("no input is named; give --input")),
            Data::Paths(paths) => super::find(paths, reading),
            _ => Ok(Listing::default()),
        }
    }

    /// Its files, less those kept for validation and the file of targets.
    pub(crate) fn list_for_training(&self, options: &Options) -> Result<Listing> {
        let mut listing = self.list(&options.reading)?;
        let held_out = super::find(&options.retraining.validate, &options.reading)?.files;
        let held_out: HashSet<&String> = held_out.iter().map(|file| &file.identity).collect();
        let target_file = options.reading.target_file.as_ref().and_then(|path| path.canonicalize().ok());
        let count = listing.files.len();
        listing.files.retain(|file| !held_out.contains(&file.identity));
        listing.files.retain(|file| count == 1 || target_file.as_deref() != Some(file.identity.as_ref()));
        if listing.files.is_empty() && count > 0 {
            let message = "no file is left to train on, once those of --validate and --target-file are set aside";
            return Err(Error::input(message));
        }
        Ok(listing)
    }
}
