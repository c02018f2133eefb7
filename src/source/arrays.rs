//! Arrow data as a source: what its columns hold, and its batches cut into units. The Parquet and
//! IPC readers, and data in memory, all pass through here.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::*;
use arrow::datatypes::*;

use super::batch::{Batch, Sink};
use super::cast::{as_lists, as_numbers, as_text, is_bytes, is_duration, is_number, is_text};
use super::column::{Column, Extent, Kind, MAX_WIDTH, Origin};
use super::convert::put;
use super::meaning::numbers::trim_text;
use super::opened::{Opened, STREAM_HEAD, Table, take_once};
use super::selection::Selection;
use super::unit::{Unit, Units};
use crate::runtime::error::{Error, Place, Result};
use crate::runtime::time::Spelled;

pub(super) fn kind_of(kind: &DataType) -> Kind {
    use DataType::*;
    let is_vector = |fields: &Fields| fields.iter().map(|field| field.name()).eq(["type", "size", "indices", "values"]);
    match kind {
        Null => Kind::Empty,
        Date32 | Date64 | Timestamp(..) => Kind::Time { needs_order: false },
        FixedSizeList(item, width) if is_number(item.data_type()) => Kind::List(usize::try_from(*width).ok()),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) if is_number(item.data_type()) => {
            Kind::List(None)
        }
        Struct(fields) if is_vector(fields) => Kind::Vector(None),
        Struct(_) => Kind::Struct,
        Dictionary(_, values) if is_number(values) => Kind::Text,
        Dictionary(_, values) => kind_of(values),
        RunEndEncoded(_, values) => kind_of(values.data_type()),
        _ if is_number(kind) => Kind::Number,
        _ if kind.is_string() => Kind::Text,
        _ if is_bytes(kind) => Kind::Bytes,
        _ if is_duration(kind) => Kind::Duration,
        _ => Kind::Other(kind.to_string().split('(').next().unwrap_or_default().to_lowercase().into()),
    }
}

/// Adds a column such as `s.a` for each number in the struct `name`, which `path` leads to.
fn add_fields(name: &str, kind: &DataType, path: &[usize], to: &mut Vec<Column>) {
    match (kind, kind_of(kind)) {
        (DataType::Struct(fields), Kind::Struct) => {
            for (child, field) in fields.iter().enumerate() {
                add_fields(&format!("{name}.{}", field.name()), field.data_type(), &[path, &[child]].concat(), to);
            }
        }
        (_, kind @ (Kind::Number | Kind::Duration)) if path.len() > 1 => {
            to.push(Column { path: path.into(), ..Column::new(name, kind, Origin::Field) });
        }
        _ => {}
    }
}

/// The columns of `schema` as far as it tells, and after them the numbers inside its structs.
pub(super) fn describe(schema: &Schema) -> Vec<Column> {
    let pandas = schema.metadata().get("pandas").and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
    let indexes = pandas.as_ref().and_then(|pandas| pandas["index_columns"].as_array()).cloned().unwrap_or_default();
    let column = |field: &FieldRef| {
        let is_index = field.name().starts_with("__index_level_") || indexes.iter().any(|index| index == field.name());
        Column::new(field.name(), kind_of(field.data_type()), if is_index { Origin::Index } else { Origin::Stored })
    };
    let mut columns: Vec<Column> = schema.fields().iter().map(column).collect();
    let mut fields = Vec::new();
    for (j, field) in schema.fields().iter().enumerate().filter(|(j, _)| columns[*j].kind == Kind::Struct) {
        add_fields(field.name(), field.data_type(), &[j], &mut fields);
    }
    if !fields.is_empty() {
        // A column whose own name has a dot in it wins over a field.
        let mut taken: std::collections::HashSet<String> = columns.iter().map(|column| column.name.clone()).collect();
        columns.extend(fields.into_iter().filter(|field| taken.insert(field.name.clone())));
    }
    columns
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
                let texts = texts.iter().flatten().map(trim_text).filter(|text| !text.is_empty());
                let spelled: Vec<Spelled> = texts.map(Spelled::of).collect();
                if 2 * spelled.iter().filter(|&&spelled| spelled != Spelled::NoTime).count() > spelled.len() {
                    *self = Self::Time { needs_order: spelled.iter().any(|spelled| spelled.needs_order()) };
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

/// Sends `from` to the sink a tile at a time. `first` is its place in the file.
pub(super) fn send(from: &RecordBatch, first: u64, selection: &Selection, batch: &mut Batch, sink: Sink) -> Result<()> {
    for start in (0..from.num_rows()).step_by(selection.rows) {
        let (rows, first) = (start..from.num_rows().min(start + selection.rows), first + start as u64);
        for wanted in &selection.columns {
            put(from.column(wanted.column), wanted, rows.clone(), first, &selection.meaning, batch)
                .map_err(|error| error.in_column(from.schema_ref().field(wanted.column).name()))?;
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
    let (selection, mut first, mut rest) = (Arc::new(selection), 0, None);
    let mut next = move || {
        let (mut parts, mut bytes, mut rows, mut is_full) = (Vec::new(), 0, 0, false);
        while !is_full && bytes < 16 << 20 {
            let Some(batch): Option<RecordBatch> = rest.take().map(Ok).or_else(|| batches.next()).transpose()? else {
                break;
            };
            let size = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0);
            let row_bytes = batch.columns().iter().map(size).sum::<usize>().div_ceil(batch.num_rows().max(1));
            let wanted = super::unit::unit_rows(row_bytes.max(8 * selection.numbers), &selection);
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

/// Batches that can be read only once.
struct Stream(Mutex<Option<Batches>>);

impl Stream {
    /// Its first batches, of about `bytes` bytes. They are put back.
    fn peek(&self, bytes: usize) -> Result<Vec<RecordBatch>> {
        let mut batches = take_once(&self.0)?;
        let mut seen = Vec::new();
        let mut seen_bytes = 0;
        while seen_bytes < bytes
            && let Some(batch) = batches.next().transpose()?
        {
            seen_bytes += bytes_of(&batch)?;
            seen.push(batch);
        }
        let whole = Box::new(seen.clone().into_iter().map(Ok).chain(batches));
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(whole);
        Ok(seen)
    }
}

impl Table for Stream {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        Ok(units_of(take_once(&self.0)?, selection))
    }

    fn head(&self, selection: Selection) -> Result<Units<'_>> {
        let units_in = move |bytes| match self.peek(bytes) {
            Ok(seen) => units_of(seen.into_iter().map(Ok), selection.clone()),
            Err(error) => Box::new(std::iter::once(Err(error))),
        };
        Ok(Box::new(STREAM_HEAD.into_iter().flat_map(units_in)))
    }

    fn is_replayable(&self) -> bool {
        false
    }
}

fn bytes_of(batch: &RecordBatch) -> Result<usize> {
    Ok(batch.columns().iter().map(|array| array.to_data().get_slice_memory_size()).sum::<Result<usize, _>>()?)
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
        bytes += bytes_of(&batch)?;
        seen.push(batch.clone());
        Ok(batch)
    });
    let columns = sample(&schema, head)?;
    let whole: Batches = Box::new(seen.into_iter().map(Ok).chain(batches));
    Ok(Opened { columns, table: Box::new(Stream(Mutex::new(Some(whole)))), rows: None })
}
