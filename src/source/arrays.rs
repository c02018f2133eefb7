//! Arrow data as a source: what its columns hold, and their conversion into batches. The Parquet
//! and IPC readers, and data in memory, all pass through here.

use std::ops::Range;
use std::sync::Mutex;

use arrow::array::*;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;

use super::dataset::take_once;
use super::{Batch, Column, Extent, Form, Kind, MAX_WIDTH, Opened, Origin, Selection, Sink, Table, Unit, Units};
use crate::error::{Error, Place, Result};
use crate::kernel::{transpose, vectorised};
use crate::time::{self, DateOrder};
use crate::words::counted;

fn is_number(kind: &DataType) -> bool {
    kind.is_numeric() || *kind == DataType::Boolean
}

fn is_text(kind: &DataType) -> bool {
    kind.is_string() || matches!(kind, DataType::Dictionary(_, values) if values.is_string())
}

fn kind_of(kind: &DataType) -> Kind {
    use DataType::*;
    let is_vector = |fields: &Fields| fields.iter().map(|field| field.name()).eq(["type", "size", "indices", "values"]);
    match kind {
        Null => Kind::Empty,
        Date32 | Date64 | Timestamp(..) => Kind::Time,
        FixedSizeList(item, width) if is_number(item.data_type()) => Kind::List(usize::try_from(*width).ok()),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) if is_number(item.data_type()) => {
            Kind::List(None)
        }
        Struct(fields) if is_vector(fields) => Kind::Vector(None),
        Dictionary(_, values) if is_number(values) => Kind::Text,
        Dictionary(_, values) => kind_of(values),
        RunEndEncoded(_, values) => kind_of(values.data_type()),
        _ if is_number(kind) => Kind::Number,
        _ if kind.is_string() => Kind::Text,
        _ => Kind::Other(kind.to_string().split('(').next().unwrap_or_default().to_lowercase().into()),
    }
}

/// The columns of `schema`, as far as it tells.
pub(super) fn describe(schema: &Schema) -> Vec<Column> {
    let pandas = schema.metadata().get("pandas").and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
    let indexes = pandas.as_ref().and_then(|pandas| pandas["index_columns"].as_array()).cloned().unwrap_or_default();
    let column = |field: &FieldRef| {
        let is_index = field.name().starts_with("__index_level_") || indexes.iter().any(|index| index == field.name());
        let origin = if is_index { Origin::Index } else { Origin::Stored };
        Column { name: field.name().clone(), kind: kind_of(field.data_type()), origin }
    };
    schema.fields().iter().map(column).collect()
}

impl Kind {
    /// Whether only the values tell all about a column of this kind.
    pub(super) fn needs_sample(&self) -> bool {
        matches!(self, Self::Text | Self::List(None) | Self::Vector(None))
    }

    /// Learns from some values, and returns whether they were enough.
    pub(super) fn refine(&mut self, sample: &ArrayRef) -> Result<bool> {
        let sample = sample.slice(0, sample.len().min(1 << 16));
        let nulls = sample.logical_nulls();
        let Some(first) = (0..sample.len()).find(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))) else {
            return Ok(false);
        };
        match self {
            Self::List(width @ None) => *width = Some(as_lists(&sample)?.value_length(first) as usize),
            Self::Vector(extent @ None) => {
                let vector = sample.as_struct();
                let values = as_lists(vector.column(3))?;
                let [is_dense, size] = [0, 1].map(|field| as_numbers(&vector.column(field).slice(first, 1)));
                let size = if is_dense?.value(0) == 1.0 { values.value_length(first) as f64 } else { size?.value(0) };
                let stored = (values.value_offsets()[values.len()] - values.value_offsets()[0]) as f64;
                let density = stored / (size.max(1.0) * values.len() as f64);
                *extent = Some(Extent { size: (size as usize).min(MAX_WIDTH), first: 0, density });
            }
            Self::Text if is_text(sample.data_type()) => {
                let texts = as_text(&sample.slice(first, (sample.len() - first).min(64)))?;
                let texts: Vec<_> = texts.iter().flatten().map(str::trim).filter(|text| !text.is_empty()).collect();
                if 2 * texts.iter().filter(|text| time::is_time(text)).count() > texts.len() {
                    *self = Self::Time;
                }
            }
            _ => {}
        }
        Ok(true)
    }
}

/// Describes `schema`, reading on through `batches` until each column's kind is clear.
pub(super) fn sample(schema: &Schema, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<Vec<Column>> {
    let mut columns = describe(schema);
    let mut open: Vec<usize> = (0..columns.len()).filter(|&j| columns[j].kind.needs_sample()).collect();
    let mut batches = batches;
    while !open.is_empty() {
        let Some(batch) = batches.next().transpose()? else { break };
        for j in std::mem::take(&mut open) {
            // Text that starts with nulls is taken as text: only a list must show its length.
            if !columns[j].kind.refine(batch.column(j))? && (columns[j].kind != Kind::Text || batch.num_rows() == 0) {
                open.push(j);
            }
        }
    }
    Ok(columns)
}

/// A cast that fails where Arrow's default would make a null.
pub fn strictly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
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

fn mismatch(found: &DataType, wanted: &str) -> Error {
    let found = if is_text(found) { "text".to_owned() } else { found.to_string() };
    Error::input(format!("it holds {found}, where {wanted} are needed; convert it, or leave it out"))
}

/// Writes `rows` of a numeric array to `to`, with NaN for a null.
fn put_numbers(array: &ArrayRef, rows: Range<usize>, to: &mut [f64]) -> Result<()> {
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
        kind if is_text(kind) && array.logical_null_count() == array.len() => {
            to.fill(f64::NAN);
            return Ok(());
        }
        kind if is_text(kind) || !matches!(kind_of(kind), Kind::Number | Kind::Text | Kind::Empty) => {
            return Err(mismatch(kind, "numbers"));
        }
        _ => {
            return put_numbers(
                &strictly(&array.slice(rows.start, rows.len()), &DataType::Float64)?,
                0..rows.len(),
                to,
            );
        }
    }
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        (!&nulls.inner().slice(rows.start, rows.len())).set_indices().for_each(|row| to[row] = f64::NAN);
    }
    Ok(())
}

/// Writes times as seconds since 1970. `first` is the number of the first row in its file.
pub(super) fn put_times(array: &ArrayRef, first: u64, order: Option<DateOrder>, to: &mut [f64]) -> Result<()> {
    let per_second = match array.data_type() {
        DataType::Timestamp(TimeUnit::Second, _) | DataType::Date32 => 1,
        DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => 1000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000_000,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1_000_000_000,
        kind if is_text(kind) => {
            let mut last = ("", f64::NAN);
            let texts = as_text(array)?;
            let order =
                std::cell::LazyCell::new(|| order.or_else(|| time::order_of(texts.iter().flatten().map(str::trim))));
            let parse = |text| time::parse(text, None).or_else(|_| time::parse(text, *order));
            for (row, text) in texts.iter().map(|text| text.unwrap_or_default().trim()).enumerate() {
                if text != last.0 {
                    let time = if text.is_empty() { Ok(f64::NAN) } else { parse(text) };
                    last =
                        (text, time.map_err(|message| Error::input(message).at(Place::Row(first + row as u64 + 1)))?);
                }
                to[row] = last.1;
            }
            return Ok(());
        }
        DataType::Dictionary(_, values) => return put_times(&strictly(array, values)?, first, order, to),
        _ => return put_numbers(array, 0..array.len(), to),
    };
    let scale = if *array.data_type() == DataType::Date32 { 86_400.0 } else { 1.0 };
    for (to, count) in to.iter_mut().zip(strictly(array, &DataType::Int64)?.as_primitive::<Int64Type>()) {
        let seconds =
            |count: i64| count.div_euclid(per_second) as f64 + count.rem_euclid(per_second) as f64 / per_second as f64;
        *to = count.map_or(f64::NAN, |count| seconds(count) * scale);
    }
    Ok(())
}

/// Writes lists of `width` numbers to as many columns, `stride` apart. A null list is all gaps.
fn put_lists(array: &ArrayRef, first: u64, width: usize, to: &mut [f64], stride: usize) -> Result<()> {
    if *array.data_type() == DataType::Null {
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
        return Err(Error::input(message).at(Place::Row(first + row as u64 + 1)));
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
            put_numbers(values, start..end, &mut flat)?;
            for (row, j) in (0..rows).flat_map(|row| (0..width).map(move |j| (row, j))) {
                to[j * stride + row] =
                    if lists.is_valid(row) { flat[offsets[row] as usize - start + j] } else { f64::NAN };
            }
        }
    }
    Ok(())
}

/// Puts `rows` of the column `j` of `from` into the batch. `first` is their place in the file.
pub(super) fn put(
    from: &RecordBatch,
    (j, form): (usize, Form),
    rows: Range<usize>,
    first: u64,
    order: Option<DateOrder>,
    batch: &mut Batch,
) -> Result<()> {
    let (array, numbers) = (from.column(j), &mut batch.tile.numbers);
    let (slice, stride) = (|| array.slice(rows.start, rows.len()), numbers.stride());
    let result = match form {
        Form::Number(to) => put_numbers(array, rows.clone(), &mut numbers.column_mut(to)[..rows.len()]),
        Form::Time(to) => put_times(&slice(), first, order, &mut numbers.column_mut(to)[..rows.len()]),
        Form::List { first: to, width } => {
            put_lists(&slice(), first, width, &mut numbers.values_mut()[to * stride..], stride)
        }
        Form::Levels(to) | Form::Raw(to) => {
            batch.arrays[to] = slice();
            Ok(())
        }
    };
    result.map_err(|error| error.in_column(from.schema_ref().field(j).name()))
}

/// Sends `from` to the sink a tile at a time. `first` is its place in the file.
pub(super) fn send(from: &RecordBatch, first: u64, selection: &Selection, batch: &mut Batch, sink: Sink) -> Result<()> {
    for start in (0..from.num_rows()).step_by(selection.rows) {
        let (rows, first) = (start..from.num_rows().min(start + selection.rows), first + start as u64);
        for &column in &selection.columns {
            put(from, column, rows.clone(), first, selection.date_order, batch)?;
        }
        batch.tile.rows = rows.len();
        sink(batch, &|row| Place::Row(first + row as u64 + 1))?;
    }
    Ok(())
}

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Cuts large batches and gathers small ones into units.
pub(super) fn units_of<'a>(
    mut batches: impl Iterator<Item = Result<RecordBatch>> + 'a,
    selection: Selection,
) -> Units<'a> {
    let (selection, mut first, mut rest) = (std::sync::Arc::new(selection), 0, None);
    let mut next = move || {
        let (mut parts, mut bytes, mut rows, mut is_full) = (Vec::new(), 0, 0, false);
        while !is_full && bytes < 16 << 20 {
            let Some(batch): Option<RecordBatch> = rest.take().map(Ok).or_else(|| batches.next()).transpose()? else {
                break;
            };
            let size = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0);
            let row_bytes = batch.columns().iter().map(size).sum::<usize>().div_ceil(batch.num_rows().max(1));
            let wanted = super::unit_rows(row_bytes.max(8 * selection.numbers), &selection);
            let taken = batch.num_rows().min(wanted);
            rest = (taken < batch.num_rows()).then(|| batch.slice(taken, batch.num_rows() - taken));
            parts.push((first, batch.slice(0, taken)));
            (first, rows, bytes) = (first + taken as u64, rows + taken, bytes + taken * row_bytes + 1024);
            is_full = rows >= wanted;
        }
        let selection = selection.clone();
        Ok((!parts.is_empty()).then(|| {
            Unit::new(bytes, bytes as u64, rows as u64, move |batch, sink| {
                parts.iter().try_for_each(|(first, part)| send(part, *first, &selection, batch, sink))
            })
        }))
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}

impl Table for &[RecordBatch] {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        Ok(units_of(self.iter().cloned().map(Ok), selection))
    }
}

pub(super) fn of_batches(batches: &[RecordBatch]) -> Result<Opened<'_>> {
    let schema = batches.first().ok_or_else(|| Error::input("there are no batches"))?.schema();
    if batches.iter().any(|batch| batch.schema_ref().fields() != schema.fields()) {
        return Err(Error::input("the batches differ in their columns; give them one schema"));
    }
    let rows = Some(batches.iter().map(|batch| batch.num_rows() as u64).sum());
    Ok(Opened { columns: sample(&schema, batches.iter().cloned().map(Ok))?, table: Box::new(batches), rows })
}

impl Table for Mutex<Option<Batches>> {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        Ok(units_of(take_once(self)?, selection))
    }

    fn is_replayable(&self) -> bool {
        false
    }
}

pub(super) fn of_stream(schema: SchemaRef, mut batches: Batches) -> Result<Opened<'static>> {
    let (mut seen, mut bytes) = (Vec::new(), 0);
    let head = batches.by_ref().map(|batch| {
        let batch = batch?;
        if bytes > 256 << 20 {
            return Err(Error::input(
                "a list or vector column is null throughout the start of the stream; leave it out",
            ));
        }
        bytes +=
            batch.columns().iter().map(|array| array.to_data().get_slice_memory_size()).sum::<Result<usize, _>>()?;
        seen.push(batch.clone());
        Ok(batch)
    });
    let columns = sample(&schema, head)?;
    let whole: Batches = Box::new(seen.into_iter().map(Ok).chain(batches));
    Ok(Opened { columns, table: Box::new(Mutex::new(Some(whole))), rows: None })
}
