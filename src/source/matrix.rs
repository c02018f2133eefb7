//! Matrices as a source: memory-mapped `.npy` files, and `ndarray` views.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::Float64Array;
use bytes::Bytes;
use ndarray::{ArrayView2, Axis, Slice, s};

use super::batch::{Batch, Sink};
use super::blob::Found;
use super::column::{Column, Kind, Origin};
use super::find::find;
use super::mapped::{SLACK, map_or_fetch, touch};
use super::npy::{self, Npy};
use super::opened::{Opened, Table};
use super::projection::Form;
use super::selection::{SelectedColumn, Selection};
use super::unit::{Unit, Units, unit_rows};
use crate::kernel::{Element, WIDE, addresses, transpose, vectorised};
use crate::runtime::error::{Error, Place, Result};
use crate::settings::Reading;

/// How much of a file is resident at once.
const SLAB: usize = 8 << 20;
/// The same for a file that is stored column after column, of which each column takes a read of its own.
const FORTRAN_SLAB: usize = 4 * SLAB;
/// An array in memory is cut into this many units or more, but into none of less than those bytes.
const FEWEST_UNITS: usize = 8;
const LEAST_UNIT_BYTES: usize = 1 << 20;
/// The names of the matrices of features and of targets, with which the names of their columns start.
const FEATURES: &str = "x";
const TARGETS: &str = "y";

#[derive(Clone, Copy)]
pub enum View<'a> {
    Single(ArrayView2<'a, f32>),
    Double(ArrayView2<'a, f64>),
}

/// The element type of a matrix: `f32` or `f64`.
pub trait Number: Sized {
    #[doc(hidden)]
    fn view(matrix: ArrayView2<'_, Self>) -> View<'_>;
}

impl Number for f32 {
    fn view(matrix: ArrayView2<'_, Self>) -> View<'_> {
        View::Single(matrix)
    }
}

impl Number for f64 {
    fn view(matrix: ArrayView2<'_, Self>) -> View<'_> {
        View::Double(matrix)
    }
}

enum Matrix<'a> {
    View(View<'a>),
    Npy(Npy),
}

/// Matrices of equal height, side by side.
struct Matrices<'a> {
    parts: Vec<Matrix<'a>>,
    rows: usize,
}

/// Neighbouring columns of a matrix that go to neighbouring columns of the tile, or one that goes to an array.
struct Run {
    columns: Range<usize>,
    form: Form,
}

impl Run {
    /// Whether the matrix's `column`, wanted in `form`, comes next both in the matrix and in the tile.
    fn is_continued_by(&self, column: usize, form: Form) -> bool {
        let Form::Number(first) = self.form else { return false };
        self.columns.end == column && form == Form::Number(first + self.columns.len())
    }
}

pub(super) fn open(file: &Found, reading: &Reading) -> Result<Opened<'static>> {
    let features = (FEATURES, Matrix::Npy(npy::open(file, false)?));
    if let Some(path) = &reading.target_file {
        let target = &find(&[path.display().to_string()], reading)?.files[0];
        let npy = npy::open(target, true).map_err(|error| error.in_file(&target.name))?;
        return side_by_side(vec![features, (TARGETS, Matrix::Npy(npy))]);
    }
    let mut opened = side_by_side(vec![features])?;
    if let Some(last) = opened.columns.last_mut() {
        last.origin = Origin::Last;
    }
    Ok(opened)
}

pub(super) fn of_views<'a>(views: &'a [(&str, View)]) -> Result<Opened<'a>> {
    side_by_side(views.iter().map(|(name, view)| (*name, Matrix::View(view.rows(..)))).collect())
}

fn side_by_side<'a>(named: Vec<(&str, Matrix<'a>)>) -> Result<Opened<'a>> {
    let (rows, _) = named[0].1.shape();
    let mut columns = Vec::new();
    let mut parts = Vec::new();
    for (name, matrix) in named {
        let (height, width) = matrix.shape();
        if height != rows {
            let message = format!("there are {rows} rows of features and {height} of {name}; give as many of each");
            return Err(Error::input(message));
        }
        let origin = if name == TARGETS { Origin::Target } else { Origin::Stored };
        for j in 0..width {
            let name = if width == 1 && name != FEATURES { name.to_owned() } else { format!("{name}{j}") };
            columns.push(Column::new(name, Kind::Number, origin));
        }
        parts.push(matrix);
    }
    Ok(Opened { table: Box::new(Matrices { parts, rows }), columns, rows: Some(rows as u64) })
}

impl View<'_> {
    fn rows(&self, rows: impl Into<Slice>) -> View<'_> {
        match self {
            Self::Single(view) => View::Single(view.slice_axis(Axis(0), rows.into())),
            Self::Double(view) => View::Double(view.slice_axis(Axis(0), rows.into())),
        }
    }
}

/// Some rows of a matrix, ready to be read.
enum Slab<'a> {
    View(View<'a>),
    /// In the order of the file.
    Npy(&'a Npy, Bytes),
}

impl Matrix<'_> {
    fn shape(&self) -> (usize, usize) {
        match self {
            Self::View(View::Single(view)) => view.dim(),
            Self::View(View::Double(view)) => view.dim(),
            Self::Npy(npy) => (npy.rows, npy.columns),
        }
    }

    fn width(&self) -> usize {
        self.shape().1
    }

    fn row_bytes(&self) -> usize {
        self.width() * if let Self::Npy(npy) = self { npy.item_bytes } else { size_of::<f64>() }
    }

    fn slab(&self, rows: Range<usize>, runs: &[Run]) -> Result<Slab<'_>> {
        let npy = match self {
            Self::View(view) => return Ok(Slab::View(view.rows(rows))),
            Self::Npy(npy) => npy,
        };
        let blob = npy.file.open()?;
        npy.file.check_unchanged()?;
        if !npy.is_fortran {
            return Ok(Slab::Npy(npy, map_or_fetch(&blob, npy.extent_of(&rows))?));
        }
        // Mapping each column's stretch would bring in many times its size.
        let column_bytes = rows.len() * npy.item_bytes;
        let mut bytes = vec![0; npy.columns * column_bytes];
        for j in runs.iter().flat_map(|run| run.columns.clone()) {
            let offset = npy.offset_of(j * npy.rows + rows.start);
            blob.read_exact(offset, &mut bytes[j * column_bytes..][..column_bytes])?;
        }
        Ok(Slab::Npy(npy, bytes.into()))
    }
}

impl Slab<'_> {
    /// Where `count` rows from `first` on are, if they lie together.
    fn ahead(&self, first: usize, count: usize) -> &[u8] {
        fn of_view<'a, T: bytemuck::Pod>(view: &'a ArrayView2<T>) -> (&'a [u8], usize) {
            (bytemuck::cast_slice(view.as_slice().unwrap_or_default()), view.ncols() * size_of::<T>())
        }
        let (bytes, row_bytes) = match self {
            Self::View(View::Single(view)) => of_view(view),
            Self::View(View::Double(view)) => of_view(view),
            Self::Npy(npy, _) if npy.is_fortran => return &[],
            Self::Npy(npy, bytes) => (&bytes[..], npy.columns * npy.item_bytes),
        };
        let next = bytes.get(first * row_bytes..).unwrap_or_default();
        let next = &next[..next.len().min(count * row_bytes)];
        touch(next);
        next
    }

    /// Writes a rectangle to columns of `to` that are `stride` apart. Returns true only if all its values are finite.
    fn put(&self, rows: Range<usize>, columns: Range<usize>, to: &mut [f64], stride: usize) -> bool {
        let (npy, bytes) = match self {
            Self::View(View::Single(view)) => return put_view(*view, rows, columns, to, stride),
            Self::View(View::Double(view)) => return put_view(*view, rows, columns, to, stride),
            Self::Npy(npy, bytes) => (npy, bytes),
        };
        let width = npy.columns;
        let row_step = if npy.is_fortran { npy.item_bytes } else { width * npy.item_bytes };
        let column_step = if npy.is_fortran { bytes.len() / width } else { npy.item_bytes };
        let bytes = &bytes[rows.start * row_step + columns.start * column_step..];
        if npy.is_native && !npy.is_fortran {
            let shape = (rows.len(), columns.len());
            if npy.item_bytes == size_of::<f32>()
                && let Ok(floats) = bytemuck::try_cast_slice::<_, f32>(bytes)
            {
                return transpose(floats, width, shape, to, stride);
            }
            if npy.item_bytes == size_of::<f64>()
                && let Ok(floats) = bytemuck::try_cast_slice::<_, f64>(bytes)
            {
                return transpose(floats, width, shape, to, stride);
            }
        }
        for j in 0..columns.len() {
            (npy.decode)(&bytes[j * column_step..], row_step, &mut to[j * stride..][..rows.len()]);
        }
        false
    }

    /// Puts `rows` of one run into the batch.
    fn put_run(&self, rows: &Range<usize>, run: &Run, batch: &mut Batch) {
        let stride = batch.tile.numbers.stride();
        let put = |to: &mut [f64]| self.put(rows.clone(), run.columns.clone(), to, stride);
        match run.form {
            Form::Number(first) | Form::List { first, .. } => {
                let is_finite = put(&mut batch.tile.numbers.values_mut()[first * stride..]);
                batch.tile.numbers.note_finite(first..first + run.columns.len(), is_finite);
            }
            Form::Levels(array) | Form::Raw(array) => {
                let mut values = vec![0.0; rows.len()];
                put(&mut values);
                batch.arrays[array] = Arc::new(Float64Array::from(values));
            }
        }
    }
}

/// As [`Slab::put`], for a view.
fn put_view<T: Element>(
    view: ArrayView2<T>,
    rows: Range<usize>,
    columns: Range<usize>,
    to: &mut [f64],
    stride: usize,
) -> bool {
    if let Some(all) = view.as_slice() {
        let first = rows.start * view.ncols() + columns.start;
        return transpose(&all[first..], view.ncols(), (rows.len(), columns.len()), to, stride);
    }
    for (to, column) in to.chunks_mut(stride).zip(view.slice(s![rows, columns]).columns()) {
        if let Some(values) = column.as_slice() {
            vectorised!(to.iter_mut().zip(values).for_each(|(to, &value)| *to = value.into()));
            continue;
        }
        for (to, &value) in to.iter_mut().zip(column) {
            *to = value.into();
        }
    }
    false
}

impl Matrices<'_> {
    /// The selected columns of each matrix.
    fn runs(&self, selection: &Selection) -> Result<Vec<Vec<Run>>> {
        let mut runs: Vec<Vec<Run>> = self.parts.iter().map(|_| Vec::new()).collect();
        for &SelectedColumn { mut column, form, .. } in &selection.columns {
            if let Form::List { .. } = form {
                return Err(Error::input(
                    "a matrix holds numbers, where lists are needed; give the rows as Parquet or Arrow",
                ));
            }
            let mut part = 0;
            while column >= self.parts[part].width() {
                column -= self.parts[part].width();
                part += 1;
            }
            match runs[part].last_mut() {
                Some(run) if run.is_continued_by(column, form) => run.columns.end += 1,
                _ => runs[part].push(Run { columns: column..column + 1, form }),
            }
        }
        Ok(runs)
    }

    /// Sends the rows of one slab of each matrix to the sink, a tile at a time.
    fn read(
        &self,
        slab_rows: Range<usize>,
        runs: &[Vec<Run>],
        tile_rows: usize,
        batch: &mut Batch,
        sink: Sink,
    ) -> Result<()> {
        let mut slabs = Vec::new();
        for (matrix, runs) in self.parts.iter().zip(runs) {
            slabs.push(matrix.slab(slab_rows.clone(), runs)?);
        }
        for start in (0..slab_rows.len()).step_by(tile_rows) {
            let rows = start..slab_rows.len().min(start + tile_rows);
            for (slab, runs) in slabs.iter().zip(runs) {
                for run in runs {
                    slab.put_run(&rows, run, batch);
                }
            }
            batch.tile.numbers.ahead.push(addresses(slabs[0].ahead(rows.end, tile_rows)));
            batch.tile.rows = rows.len();
            sink(batch, &|row| Place::Row((slab_rows.start + start + row + 1) as u64))?;
        }
        Ok(())
    }
}

impl Table for Matrices<'_> {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        let runs = Arc::new(self.runs(&selection)?);
        let tile_rows = selection.rows;
        let row_bytes = self.parts.iter().map(Matrix::row_bytes).sum::<usize>().max(1);
        let mut unit_rows = unit_rows(row_bytes, &selection);
        // Threads cannot share the Gram update of a narrow tile, so a small array is cut for them all the same.
        if selection.numbers < WIDE && matches!(self.parts[0], Matrix::View(_)) {
            let share = (self.rows / FEWEST_UNITS).max(LEAST_UNIT_BYTES / row_bytes).max(1);
            unit_rows = unit_rows.min(share.next_multiple_of(tile_rows));
        }
        let files = || self.parts.iter().filter_map(|part| if let Matrix::Npy(npy) = part { Some(npy) } else { None });
        let slab_bytes = if files().any(|npy| npy.is_fortran) { FORTRAN_SLAB } else { SLAB };
        let slab_rows = (slab_bytes / row_bytes).max(1).next_multiple_of(tile_rows);
        let unit = move |(number, start): (usize, usize)| {
            let rows = start..self.rows.min(start + unit_rows);
            if number >= selection.first_read {
                for npy in files().filter(|npy| !npy.is_fortran) {
                    npy.file.open()?.read_ahead(&[npy.extent_of(&rows)]);
                }
            }
            let memory = slab_rows.min(rows.len()) * row_bytes + SLACK;
            let count = rows.len() as u64;
            let runs = runs.clone();
            Ok(Unit::new(memory, count * row_bytes as u64, count, move |batch, sink| {
                for start in rows.clone().step_by(slab_rows) {
                    self.read(start..rows.end.min(start + slab_rows), &runs, tile_rows, batch, sink)?;
                }
                Ok(())
            }))
        };
        Ok(Box::new((0..self.rows).step_by(unit_rows).enumerate().map(unit)))
    }
}
