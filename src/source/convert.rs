//! Arrow arrays as numbers, text and lists, and their conversion into a tile's columns.

use std::ops::Range;

use arrow::array::*;
use arrow::compute::{CastOptions, cast_with_options, is_null, nullif};
use arrow::datatypes::*;

use super::meaning::{Holder, Meaning, put_seconds};
use super::{Batch, Form, Locate, Wanted};
use crate::kernel::{transpose, vectorised};
use crate::runtime::error::{Error, Place, Result};
use crate::runtime::panics::outside_decoder;
use crate::runtime::words::counted;

pub fn is_number(kind: &DataType) -> bool {
    kind.is_numeric() || *kind == DataType::Boolean
}

pub fn is_text(kind: &DataType) -> bool {
    kind.is_string() || matches!(kind, DataType::Dictionary(_, values) if values.is_string())
}

pub fn is_bytes(kind: &DataType) -> bool {
    use DataType::*;
    matches!(kind, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

pub fn is_duration(kind: &DataType) -> bool {
    matches!(kind, DataType::Duration(_) | DataType::Time32(_) | DataType::Time64(_))
}

/// Whether every value is null or NaN. Writers give such a column any type.
pub fn has_no_values(array: &ArrayRef) -> bool {
    let is_all_nan = || as_numbers(array).is_ok_and(|numbers| numbers.iter().flatten().all(f64::is_nan));
    array.logical_null_count() == array.len() || (array.data_type().is_floating() && is_all_nan())
}

/// A cast that fails where Arrow's default would make a null.
pub fn strictly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    outside_decoder(|| cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }))
}

/// The values of a dictionary or of runs, spelled out.
pub fn plain(array: &ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Dictionary(_, values) => strictly(array, values),
        DataType::RunEndEncoded(_, values) => strictly(array, values.data_type()),
        _ => Ok(array.clone()),
    }
}

pub fn as_numbers(array: &ArrayRef) -> Result<Float64Array> {
    Ok(strictly(array, &DataType::Float64)?.as_primitive().clone())
}

pub fn as_text(array: &ArrayRef) -> Result<StringArray> {
    Ok(strictly(array, &DataType::Utf8)?.as_string().clone())
}

pub fn as_lists(array: &ArrayRef) -> Result<LargeListArray> {
    use DataType::*;
    match array.data_type() {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            Ok(strictly(array, &LargeList(item.clone()))?.as_list().clone())
        }
        other => Err(mismatch(other, "lists of numbers")),
    }
}

pub fn mismatch(found: &DataType, wanted: &str) -> Error {
    let found = if is_text(found) { "text".to_owned() } else { found.to_string() };
    Error::input(format!("it holds {found}, where {wanted} are needed; convert it, or leave it out"))
}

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
        (!&nulls.inner().slice(rows.start, rows.len())).set_indices().for_each(|row| to[row] = f64::NAN);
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

/// Writes lists of `width` numbers to as many columns, `stride` apart. A null list is all gaps.
fn put_lists(array: &ArrayRef, locate: Locate, width: usize, to: &mut [f64], stride: usize) -> Result<()> {
    if has_no_values(array) {
        to[..width * stride].fill(f64::NAN);
        return Ok(());
    }
    let lists = as_lists(array)?;
    let (rows, offsets, values) = (lists.len(), lists.value_offsets(), lists.values());
    if let Some(row) = (0..rows).find(|&row| lists.is_valid(row) && lists.value_length(row) as usize != width) {
        let message = format!(
            "this list has {}, and others have {width}; give all one length",
            counted(lists.value_length(row) as u64, "element")
        );
        return Err(Error::input(message).at(locate(row)));
    }
    let (start, end) = (offsets[0] as usize, offsets[rows] as usize);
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
            for (row, j) in (0..rows).flat_map(|row| (0..width).map(move |j| (row, j))) {
                to[j * stride + row] =
                    if lists.is_valid(row) { flat[offsets[row] as usize - start + j] } else { f64::NAN };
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
    wanted: &Wanted,
    rows: Range<usize>,
    first: u64,
    meaning: &Meaning,
    batch: &mut Batch,
) -> Result<()> {
    let numbers = &mut batch.tile.numbers;
    let stride = numbers.stride();
    let locate = &|row| Place::Row(first + row as u64 + 1);
    let values = || field_at(array.slice(rows.start, rows.len()), &wanted.fields);
    match wanted.form {
        Form::Number(to) if is_number(array.data_type()) => {
            put_stored_numbers(array, rows.clone(), &mut numbers.column_mut(to)[..rows.len()])
        }
        Form::Number(to) => {
            put_numbers(&values()?, Holder::Typed, meaning, locate, &mut numbers.column_mut(to)[..rows.len()])
        }
        Form::List { first: to, width } => {
            put_lists(&values()?, locate, width, &mut numbers.values_mut()[to * stride..], stride)
        }
        Form::Levels(to) | Form::Raw(to) => {
            batch.arrays[to] = values()?;
            Ok(())
        }
    }
}
