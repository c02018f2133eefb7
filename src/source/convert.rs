//! Writes Arrow arrays into a tile's columns.

use std::ops::Range;

use arrow::array::*;
use arrow::compute::{is_null, nullif};
use arrow::datatypes::*;

use super::batch::{Batch, Locate};
use super::cast::{
    as_lists, as_text, has_no_values, is_duration, is_number, is_text, mismatch, plain, put_seconds, strictly,
};
use super::meaning::{Holder, Meaning};
use super::projection::Form;
use super::selection::SelectedColumn;
use crate::kernel::{transpose, vectorised};
use crate::runtime::error::{Error, Place, Result};
use crate::runtime::words::counted;

/// Writes `rows` of an array of numbers to `to`, with NaN for a null.
fn put_stored_numbers(array: &ArrayRef, rows: Range<usize>, to: &mut [f64]) -> Result<()> {
    macro_rules! widen {
        ($kind:ty) => {{
            let values = &array.as_primitive::<$kind>().values()[rows.clone()];
            vectorised!(to.iter_mut().zip(values).for_each(|(to, &value)| *to = value as f64))
        }};
    }
    match array.data_type() {
        DataType::Float64 => to.copy_from_slice(&array.as_primitive::<Float64Type>().values()[rows.clone()]),
        DataType::Float32 => widen!(Float32Type),
        DataType::Int64 => widen!(Int64Type),
        DataType::Int32 => widen!(Int32Type),
        kind if is_number(kind) || *kind == DataType::Null => {
            let widened = strictly(&array.slice(rows.start, rows.len()), &DataType::Float64)?;
            return put_stored_numbers(&widened, 0..rows.len(), to);
        }
        kind => return Err(mismatch(kind, "numbers")),
    }
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        let is_missing = !&nulls.inner().slice(rows.start, rows.len());
        for row in is_missing.set_indices() {
            to[row] = f64::NAN;
        }
    }
    Ok(())
}

/// Writes the numbers that an array of any type stands for, with NaN for a missing one.
pub fn put_numbers(array: &ArrayRef, holder: Holder, meaning: &Meaning, locate: Locate, to: &mut [f64]) -> Result<()> {
    let array = &plain(array)?;
    match array.data_type() {
        kind if is_number(kind) => put_stored_numbers(array, 0..array.len(), to),
        kind if is_duration(kind) => put_seconds(array, to),
        kind if is_text(kind) => {
            for (row, text) in as_text(array)?.iter().enumerate() {
                let number = meaning.number_in_text(text.unwrap_or_default(), holder);
                to[row] = number.map_err(|message| Error::input(message).at(locate(row)))?;
            }
            Ok(())
        }
        _ if has_no_values(array) => {
            to.fill(f64::NAN);
            Ok(())
        }
        kind => Err(mismatch(kind, "numbers")),
    }
}

/// Writes lists of `width` numbers to as many columns, `stride` apart. A null list is all missing values.
fn put_lists(array: &ArrayRef, locate: Locate, width: usize, to: &mut [f64], stride: usize) -> Result<()> {
    if has_no_values(array) {
        to[..width * stride].fill(f64::NAN);
        return Ok(());
    }
    let lists = as_lists(array)?;
    let rows = lists.len();
    let offsets = lists.value_offsets();
    let values = lists.values();
    if let Some(row) = (0..rows).find(|&row| lists.is_valid(row) && lists.value_length(row) as usize != width) {
        let message = format!(
            "this list has {}, and others have {width}; give all one length",
            counted(lists.value_length(row) as u64, "element")
        );
        return Err(Error::input(message).at(locate(row)));
    }
    let start = offsets[0] as usize;
    let end = offsets[rows] as usize;
    let is_whole = lists.null_count() == 0 && values.null_count() == 0;
    match values.data_type() {
        DataType::Float32 if is_whole => {
            transpose(&values.as_primitive::<Float32Type>().values()[start..], width, (rows, width), to, stride);
        }
        DataType::Float64 if is_whole => {
            transpose(&values.as_primitive::<Float64Type>().values()[start..], width, (rows, width), to, stride);
        }
        _ => {
            let mut flat = vec![0.0; end - start];
            put_stored_numbers(values, start..end, &mut flat)?;
            for row in 0..rows {
                let first = offsets[row] as usize - start;
                for j in 0..width {
                    to[j * stride + row] = if lists.is_valid(row) { flat[first + j] } else { f64::NAN };
                }
            }
        }
    }
    Ok(())
}

/// The field of a struct that `path` leads to. It is null wherever a struct on the way is.
fn field_at(mut array: ArrayRef, path: &[usize]) -> Result<ArrayRef> {
    for &child in path {
        let field = array.as_struct_opt().and_then(|fields| fields.columns().get(child));
        let field = field.ok_or_else(|| Error::damaged("a struct lacks a field that its schema has"))?;
        array = if array.null_count() > 0 { nullif(field, &is_null(&array)?)? } else { field.clone() };
    }
    Ok(array)
}

/// Puts `rows` of `array` into the batch, as `wanted` says. `first` is their place in the file.
pub(super) fn put(
    array: &ArrayRef,
    wanted: &SelectedColumn,
    rows: Range<usize>,
    first: u64,
    meaning: &Meaning,
    batch: &mut Batch,
) -> Result<()> {
    if let Form::Number(to) = wanted.form
        && is_number(array.data_type())
    {
        return put_stored_numbers(array, rows.clone(), &mut batch.tile.numbers.column_mut(to)[..rows.len()]);
    }
    let locate = &|row| Place::Row(first + row as u64 + 1);
    put_located((&array.slice(rows.start, rows.len()), Holder::Typed), wanted, locate, meaning, batch)
}

/// Puts a whole array into the batch, as `wanted` says.
pub(super) fn put_located(
    (array, holder): (&ArrayRef, Holder),
    wanted: &SelectedColumn,
    locate: Locate,
    meaning: &Meaning,
    batch: &mut Batch,
) -> Result<()> {
    let numbers = &mut batch.tile.numbers;
    let stride = numbers.stride();
    let values = field_at(array.clone(), &wanted.fields)?;
    match wanted.form {
        Form::Number(to) => put_numbers(&values, holder, meaning, locate, &mut numbers.column_mut(to)[..values.len()]),
        Form::List { first, width } => {
            put_lists(&values, locate, width, &mut numbers.values_mut()[first * stride..], stride)
        }
        Form::Levels(to) | Form::Raw(to) => {
            batch.arrays[to] = values;
            batch.holders[to] = holder;
            Ok(())
        }
    }
}
