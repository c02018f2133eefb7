//! What an Arrow type holds, and Arrow arrays as numbers, text, lists and seconds.

use arrow::array::*;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;

use crate::runtime::error::{Error, Result};
use crate::runtime::panics::outside_decoder;

const SECONDS_PER_DAY: f64 = 86_400.0;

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

/// Writes timestamps, dates, durations or times of day as seconds, with NaN for a null.
pub fn put_seconds(array: &ArrayRef, to: &mut [f64]) -> Result<()> {
    use DataType::*;
    let unit = match array.data_type() {
        Timestamp(unit, _) | Duration(unit) | Time32(unit) | Time64(unit) => *unit,
        Date64 => TimeUnit::Millisecond,
        _ => TimeUnit::Second,
    };
    // Dividing by a constant is several times quicker.
    fn seconds<const PER_SECOND: i64>(count: i64) -> f64 {
        count.div_euclid(PER_SECOND) as f64 + count.rem_euclid(PER_SECOND) as f64 / PER_SECOND as f64
    }
    let scale = if *array.data_type() == Date32 { SECONDS_PER_DAY } else { 1.0 };
    for (to, count) in to.iter_mut().zip(strictly(array, &Int64)?.as_primitive::<Int64Type>()) {
        *to = count.map_or(f64::NAN, |count| match unit {
            TimeUnit::Second => count as f64 * scale,
            TimeUnit::Millisecond => seconds::<1000>(count),
            TimeUnit::Microsecond => seconds::<1_000_000>(count),
            TimeUnit::Nanosecond => seconds::<1_000_000_000>(count),
        });
    }
    Ok(())
}
