//! Matrices as a source: memory-mapped `.npy` files, and `ndarray` views.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayView2, s};

use super::batch::Batch;
use super::blob::Found;
use super::column::{Column, Kind, Origin};
use super::find;
use super::mapped::{Mapped, SLACK, touch};
use super::npy::{self, Npy};
use super::opened::{Opened, Table};
use super::request::Form;
use super::selection::{Selection, Wanted};
use super::unit::{Unit, Units};
use crate::kernel::{Element, addresses, transpose};
use crate::runtime::error::{Error, Place, Result};
use crate::settings::Reading;

/// How much of a file is resident at once.
const SLAB: usize = 8 << 20;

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

enum Storage<'a> {
    View(View<'a>),
    Npy(Npy),
}

struct Matrix<'a> {
    storage: Storage<'a>,
    rows: usize,
    columns: usize,
}

/// Matrices of equal height, side by side.
struct Matrices<'a>(Vec<Matrix<'a>>);

/// Neighbouring columns of a matrix that go to neighbouring columns of the tile, or one that goes to an array.
struct Run {
    columns: Range<usize>,
    form: Form,
}

pub(super) fn open(file: &Found, reading: &Reading) -> Result<Opened<'static>> {
    let matrix = |npy: Npy| Matrix { rows: npy.shape.0, columns: npy.shape.1, storage: Storage::Npy(npy) };
    let mut parts = vec![("x", matrix(npy::open(file, false)?))];
    if let Some(path) = &reading.target_file {
        let target = &find(&[path.display().to_string()], reading)?.files[0];
        parts.push(("y", matrix(npy::open(target, true).map_err(|error| error.in_file(&target.name))?)));
    }
    let mut opened = side_by_side(parts)?;
    if let (None, Some(last)) = (&reading.target_file, opened.columns.last_mut()) {
        last.origin = Origin::Last;
    }
    Ok(opened)
}

pub(super) fn of_views<'a>(views: &'a [(&str, View)]) -> Result<Opened<'a>> {
    let matrix = |view: &'a View| {
        let (view, (rows, columns)) = match view {
            View::Single(view) => (View::Single(view.view()), view.dim()),
            View::Double(view) => (View::Double(view.view()), view.dim()),
        };
        Matrix { storage: Storage::View(view), rows, columns }
    };
    side_by_side(views.iter().map(|(name, view)| (*name, matrix(view))).collect())
}

fn side_by_side<'a>(parts: Vec<(&str, Matrix<'a>)>) -> Result<Opened<'a>> {
    let rows = parts[0].1.rows;
    let mut columns = Vec::new();
    for (prefix, matrix) in &parts {
        if matrix.rows != rows {
            return Err(Error::input(format!(
                "there are {rows} rows of features and {} of {prefix}; give as many of each",
                matrix.rows
            )));
        }
        let name = |j| if matrix.columns == 1 && *prefix != "x" { prefix.to_string() } else { format!("{prefix}{j}") };
        let origin = if *prefix == "y" { Origin::Target } else { Origin::Stored };
        columns.extend((0..matrix.columns).map(|j| Column::new(name(j), Kind::Number, origin)));
    }
    let table = Box::new(Matrices(parts.into_iter().map(|(_, matrix)| matrix).collect()));
    Ok(Opened { table, columns, rows: Some(rows as u64) })
}

/// Some rows of a matrix, ready to be read.
enum Slab<'a> {
    View(View<'a>),
    /// Row after row.
    Rows(&'a Npy, Mapped),
    /// Column after column. Mapping each column's stretch would bring in many times its size.
    Columns(&'a Npy, Vec<u8>),
}

impl Matrix<'_> {
    fn row_bytes(&self) -> usize {
        self.columns * if let Storage::Npy(npy) = &self.storage { npy.item } else { 8 }
    }

    fn slab(&self, rows: Range<usize>, runs: &[Run]) -> Result<Slab<'_>> {
        let npy = match &self.storage {
            Storage::View(View::Single(view)) => return Ok(Slab::View(View::Single(view.slice(s![rows, ..])))),
            Storage::View(View::Double(view)) => return Ok(Slab::View(View::Double(view.slice(s![rows, ..])))),
            Storage::Npy(npy) => npy,
        };
        let (blob, at) = (npy.file.open()?, |item: usize| npy.start + (item * npy.item) as u64);
        npy.file.check_unchanged()?;
        if !npy.is_fortran {
            return Ok(Slab::Rows(
                npy,
                Mapped::new(&blob, at(rows.start * self.columns)..at(rows.end * self.columns))?,
            ));
        }
        let mut bytes = vec![0; rows.len() * self.row_bytes()];
        for j in runs.iter().flat_map(|run| run.columns.clone()) {
            blob.read_exact(
                at(j * self.rows + rows.start),
                &mut bytes[j * rows.len() * npy.item..][..rows.len() * npy.item],
            )?;
        }
        Ok(Slab::Columns(npy, bytes))
    }
}

impl Slab<'_> {
    /// Where `count` rows from `first` on are, if they lie together.
    fn ahead(&self, width: usize, first: usize, count: usize) -> &[u8] {
        let (bytes, item): (&[u8], _) = match self {
            Self::View(View::Single(view)) => (bytemuck::cast_slice(view.as_slice().unwrap_or_default()), 4),
            Self::View(View::Double(view)) => (bytemuck::cast_slice(view.as_slice().unwrap_or_default()), 8),
            Self::Rows(npy, map) => (map.as_ref(), npy.item),
            Self::Columns(..) => return &[],
        };
        let next = bytes.get(first * width * item..).unwrap_or_default();
        let next = &next[..next.len().min(count * width * item)];
        touch(next);
        next
    }

    /// Writes a rectangle of a matrix of `width` columns to columns of `to` that are `stride` apart.
    /// Returns true only if all its values are finite.
    fn put(&self, width: usize, rows: Range<usize>, columns: Range<usize>, to: &mut [f64], stride: usize) -> bool {
        fn of_view<T: Element>(
            view: ArrayView2<T>,
            rows: Range<usize>,
            columns: Range<usize>,
            to: &mut [f64],
            stride: usize,
        ) -> bool {
            match view.as_slice() {
                Some(all) => transpose(
                    &all[rows.start * view.ncols() + columns.start..],
                    view.ncols(),
                    (rows.len(), columns.len()),
                    to,
                    stride,
                ),
                None => {
                    for (to, column) in to.chunks_mut(stride).zip(view.slice(s![rows, columns]).columns()) {
                        to.iter_mut().zip(column).for_each(|(to, &value)| *to = value.into());
                    }
                    false
                }
            }
        }
        let shape = (rows.len(), columns.len());
        let (npy, bytes, row_step, column_step) = match self {
            Self::View(View::Single(view)) => return of_view(*view, rows, columns, to, stride),
            Self::View(View::Double(view)) => return of_view(*view, rows, columns, to, stride),
            Self::Rows(npy, map) => (npy, map.as_ref(), width * npy.item, npy.item),
            Self::Columns(npy, bytes) => (npy, &bytes[..], npy.item, bytes.len() / width),
        };
        let bytes = &bytes[rows.start * row_step + columns.start * column_step..];
        match (
            npy.is_native && !npy.is_fortran,
            npy.item,
            bytemuck::try_cast_slice::<_, f32>(bytes),
            bytemuck::try_cast_slice::<_, f64>(bytes),
        ) {
            (true, 4, Ok(floats), _) => transpose(floats, width, shape, to, stride),
            (true, 8, _, Ok(floats)) => transpose(floats, width, shape, to, stride),
            _ => {
                (0..shape.1)
                    .for_each(|j| (npy.decode)(&bytes[j * column_step..], row_step, &mut to[j * stride..][..shape.0]));
                false
            }
        }
    }
}

impl Matrices<'_> {
    /// The selected columns of each matrix.
    fn runs(&self, selection: &Selection) -> Result<Vec<Vec<Run>>> {
        let mut runs: Vec<Vec<Run>> = self.0.iter().map(|_| Vec::new()).collect();
        for &Wanted { column: mut j, form, .. } in &selection.columns {
            let mut part = 0;
            while j >= self.0[part].columns {
                (j, part) = (j - self.0[part].columns, part + 1);
            }
            match (runs[part].last_mut(), form) {
                (_, Form::List { .. }) => return Err(Error::input("a matrix holds numbers, where lists are needed")),
                (Some(Run { columns, form: Form::Number(first) }), Form::Number(to))
                    if columns.end == j && *first + columns.len() == to =>
                {
                    columns.end += 1
                }
                _ => runs[part].push(Run { columns: j..j + 1, form }),
            }
        }
        Ok(runs)
    }

    fn read(
        &self,
        slab: Range<usize>,
        runs: &[Vec<Run>],
        tile_rows: usize,
        batch: &mut Batch,
        sink: super::batch::Sink,
    ) -> Result<()> {
        let slabs = self
            .0
            .iter()
            .zip(runs)
            .map(|(matrix, runs)| matrix.slab(slab.clone(), runs))
            .collect::<Result<Vec<_>>>()?;
        let stride = batch.tile.numbers.stride();
        for start in (0..slab.len()).step_by(tile_rows) {
            let rows = start..slab.len().min(start + tile_rows);
            for ((matrix, slab), runs) in self.0.iter().zip(&slabs).zip(runs) {
                for run in runs {
                    let put = |to: &mut [f64]| slab.put(matrix.columns, rows.clone(), run.columns.clone(), to, stride);
                    match run.form {
                        Form::Number(j) | Form::List { first: j, .. } => {
                            let is_finite = put(&mut batch.tile.numbers.values_mut()[j * stride..]);
                            batch.tile.numbers.note_finite(j..j + run.columns.len(), is_finite);
                        }
                        Form::Levels(k) | Form::Raw(k) => {
                            let mut values = vec![0.0; rows.len()];
                            put(&mut values);
                            batch.arrays[k] = Arc::new(arrow::array::Float64Array::from(values));
                        }
                    }
                }
            }
            batch.tile.numbers.ahead.push(addresses(slabs[0].ahead(self.0[0].columns, rows.end, tile_rows)));
            batch.tile.rows = rows.len();
            sink(batch, &|row| Place::Row((slab.start + start + row + 1) as u64))?;
        }
        Ok(())
    }
}

impl Table for Matrices<'_> {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        let (runs, height, tile_rows) = (Arc::new(self.runs(&selection)?), self.0[0].rows, selection.rows);
        let row_bytes = self.0.iter().map(Matrix::row_bytes).sum::<usize>().max(1);
        let unit_rows = super::unit::unit_rows(row_bytes, &selection);
        let is_fortran = self.0.iter().any(|matrix| matches!(&matrix.storage, Storage::Npy(npy) if npy.is_fortran));
        let slab_rows = (SLAB * if is_fortran { 4 } else { 1 } / row_bytes).max(1).next_multiple_of(tile_rows);
        let unit = move |start: usize| {
            let (end, runs) = (height.min(start + unit_rows), runs.clone());
            for matrix in self.0.iter().filter(|_| start / unit_rows >= selection.first_read) {
                if let Storage::Npy(npy @ Npy { is_fortran: false, .. }) = &matrix.storage {
                    let at = |row: usize| npy.start + (row * matrix.row_bytes()) as u64;
                    npy.file.open()?.read_ahead(std::slice::from_ref(&(at(start)..at(end))));
                }
            }
            let (rows, memory) = ((end - start) as u64, slab_rows.min(end - start) * row_bytes + SLACK);
            Ok(Unit::new(memory, rows * row_bytes as u64, rows, move |batch, sink| {
                (start..end)
                    .step_by(slab_rows)
                    .try_for_each(|at| self.read(at..end.min(at + slab_rows), &runs, tile_rows, batch, sink))
            }))
        };
        Ok(Box::new((0..height).step_by(unit_rows).map(unit)))
    }
}
