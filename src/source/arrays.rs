//! Arrow data as a source: what its columns hold, and its batches cut into units. The Parquet and
//! IPC readers, and data in memory, all pass through here.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;

use super::batch::{Batch, Sink};
use super::cast::{as_lists, as_numbers, as_text, is_bytes, is_duration, is_number, is_text};
use super::column::{Column, Extent, Kind, MAX_WIDTH, Origin};
use super::convert::put;
use super::meaning::numbers::trim_text;
use super::opened::{Once, Opened, Table};
use super::selection::Selection;
use super::unit::{Unit, Units, unit_rows};
use crate::runtime::error::{Error, Place, Result};
use crate::runtime::time::Spelled;

/// The fields of a Spark ML vector, and the places of those that are read here.
pub(super) const VECTOR_FIELDS: [&str; 4] = ["type", "size", "indices", "values"];
const TYPE_FIELD: usize = 0;
const SIZE_FIELD: usize = 1;
const VALUES_FIELD: usize = 3;
/// The `type` of a dense vector.
const DENSE: f64 = 1.0;

/// The most rows of an array that are looked at to learn its kind, and the most texts that are tried as times.
const SAMPLE_ROWS: usize = 1 << 16;
const SAMPLE_TEXTS: usize = 64;
/// The most bytes of a stream that are kept while a column has shown only nulls.
const MAX_SAMPLE_BYTES: usize = 256 << 20;
/// No further batch joins a unit of this many bytes.
const FULL_UNIT_BYTES: usize = 16 << 20;
/// What a batch is taken to cost beside its values.
const BATCH_OVERHEAD: usize = 1024;

/// What a column of this type holds, as far as the type tells.
pub(super) fn kind_of(kind: &DataType) -> Kind {
    use DataType::*;
    let is_vector = |fields: &Fields| fields.iter().map(|field| field.name()).eq(VECTOR_FIELDS);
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

/// Arrow's extension type `arrow.opaque` holds the place of a type that Arrow does not have, and names it.
fn opaque_kind(field: &Field) -> Option<Kind> {
    if field.extension_type_name() != Some("arrow.opaque") || *field.data_type() != DataType::Null {
        return None;
    }
    let details: serde_json::Value = serde_json::from_str(field.extension_type_metadata()?).ok()?;
    Some(Kind::Other(details["type_name"].as_str()?.into()))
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
        let kind = opaque_kind(field).unwrap_or_else(|| kind_of(field.data_type()));
        Column::new(field.name(), kind, if is_index { Origin::Index } else { Origin::Stored }).with_time_type(field)
    };
    let mut columns: Vec<Column> = schema.fields().iter().map(column).collect();
    let mut fields = Vec::new();
    for (j, field) in schema.fields().iter().enumerate().filter(|(j, _)| columns[*j].kind == Kind::Struct) {
        add_fields(field.name(), field.data_type(), &[j], &mut fields);
    }
    if !fields.is_empty() {
        // A column whose own name has a dot in it wins over a field.
        let mut taken: HashSet<String> = columns.iter().map(|column| column.name.clone()).collect();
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
        let sample = sample.slice(0, sample.len().min(SAMPLE_ROWS));
        let nulls = sample.logical_nulls();
        let Some(first) = (0..sample.len()).find(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))) else {
            return Ok(false);
        };
        match self {
            Self::List(width @ None) => *width = Some(as_lists(&sample)?.value_length(first) as usize),
            Self::Vector(extent @ None) => *extent = Some(extent_of(sample.as_struct(), first)?),
            Self::Text if is_text(sample.data_type()) => {
                let count = (sample.len() - first).min(SAMPLE_TEXTS);
                *self = kind_of_texts(&as_text(&sample.slice(first, count))?);
            }
            _ => {}
        }
        Ok(true)
    }
}

/// The size of some Spark ML vectors, taken from the one in the row `first`, and their density.
fn extent_of(vectors: &StructArray, first: usize) -> Result<Extent> {
    let number_in = |field: usize| as_numbers(&vectors.column(field).slice(first, 1)).map(|numbers| numbers.value(0));
    let values = as_lists(vectors.column(VALUES_FIELD))?;
    let is_dense = number_in(TYPE_FIELD)? == DENSE;
    let size = if is_dense { values.value_length(first) as f64 } else { number_in(SIZE_FIELD)? };
    let offsets = values.value_offsets();
    let stored = (offsets[values.len()] - offsets[0]) as f64;
    let density = stored / (size.max(1.0) * values.len() as f64);
    Ok(Extent { size: (size as usize).min(MAX_WIDTH), first: 0, density })
}

/// Texts are times if most of those that are not empty spell one.
fn kind_of_texts(texts: &StringArray) -> Kind {
    let texts = texts.iter().flatten().map(trim_text).filter(|text| !text.is_empty());
    let spelled: Vec<Spelled> = texts.map(Spelled::of).collect();
    let times = spelled.iter().filter(|&&spelled| spelled != Spelled::NoTime).count();
    if 2 * times > spelled.len() {
        Kind::Time { needs_order: spelled.iter().any(|spelled| spelled.needs_order()) }
    } else {
        Kind::Text
    }
}

/// Describes `schema`, reading on through `batches` until each column's kind is clear.
pub(super) fn sample(schema: &Schema, mut batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<Vec<Column>> {
    let mut columns = describe(schema);
    let mut unclear: Vec<usize> = (0..columns.len()).filter(|&j| columns[j].kind.needs_sample()).collect();
    while !unclear.is_empty() {
        let Some(batch) = batches.next().transpose()? else { break };
        for j in std::mem::take(&mut unclear) {
            let is_refined = columns[j].kind.refine(batch.column(j))?;
            // Text that starts with nulls is taken as text: only a list must show its length.
            let stays_text = columns[j].kind == Kind::Text && batch.num_rows() > 0;
            if !is_refined && !stays_text {
                unclear.push(j);
            }
        }
    }
    Ok(columns)
}

/// Sends `from` to the sink a tile at a time. `first` is its place in the file.
pub(super) fn send(from: &RecordBatch, first: u64, selection: &Selection, batch: &mut Batch, sink: Sink) -> Result<()> {
    for start in (0..from.num_rows()).step_by(selection.rows) {
        let rows = start..from.num_rows().min(start + selection.rows);
        let first = first + start as u64;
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
    let selection = Arc::new(selection);
    // The rows of the latest batch that are in no unit yet, and the number of those that are in units.
    let mut rest = None;
    let mut rows_before = 0;
    let mut next_unit = move || {
        let mut pieces = Vec::new();
        let mut bytes = 0;
        let mut rows = 0;
        while bytes < FULL_UNIT_BYTES
            && let Some(batch) = rest.take().or_else(|| batches.next()).transpose()?
        {
            let row_bytes = bytes_of(&batch).div_ceil(batch.num_rows().max(1));
            let wanted = unit_rows(row_bytes.max(size_of::<f64>() * selection.numbers), &selection);
            let taken = batch.num_rows().min(wanted);
            if taken < batch.num_rows() {
                rest = Some(Ok(batch.slice(taken, batch.num_rows() - taken)));
            }
            pieces.push((batch.slice(0, taken), rows_before));
            rows_before += taken as u64;
            rows += taken;
            bytes += taken * row_bytes + BATCH_OVERHEAD;
            if rows >= wanted {
                break;
            }
        }
        if pieces.is_empty() {
            return Ok(None);
        }
        let selection = selection.clone();
        Ok(Some(Unit::new(bytes, bytes as u64, rows as u64, move |batch, sink| {
            for (rows, first) in &pieces {
                send(rows, *first, &selection, batch, sink)?;
            }
            Ok(())
        })))
    };
    Box::new(std::iter::from_fn(move || next_unit().transpose()))
}

/// The memory of a batch's rows. A column whose size is not known counts as empty.
fn bytes_of(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}

impl Table for &[RecordBatch] {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        Ok(units_of(self.iter().cloned().map(Ok), selection))
    }
}

pub(super) fn of_batches(batches: &[RecordBatch]) -> Result<Opened<'_>> {
    let schema = batches.first().ok_or_else(|| Error::input("there are no batches; give at least one"))?.schema();
    if batches.iter().any(|batch| batch.schema_ref().fields() != schema.fields()) {
        return Err(Error::input("the batches differ in their columns; give them one schema"));
    }
    let rows = Some(batches.iter().map(|batch| batch.num_rows() as u64).sum());
    Ok(Opened { columns: sample(&schema, batches.iter().cloned().map(Ok))?, table: Box::new(batches), rows })
}

impl Table for Once<Batches> {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        Ok(units_of(self.take()?, selection))
    }

    fn head(&self, selection: Selection, bytes: usize) -> Result<Units<'_>> {
        let mut batches = self.take()?;
        let mut seen = Vec::new();
        let mut seen_bytes = 0;
        while seen_bytes < bytes
            && let Some(batch) = batches.next().transpose()?
        {
            seen_bytes += bytes_of(&batch);
            seen.push(Ok(batch));
        }
        self.put_back(Box::new(seen.clone().into_iter().chain(batches)));
        Ok(units_of(seen.into_iter(), selection))
    }

    fn is_replayable(&self) -> bool {
        false
    }
}

pub(super) fn of_stream(schema: SchemaRef, mut batches: Batches) -> Result<Opened<'static>> {
    // The batches that are sampled are kept, to be read again by the pass.
    let mut seen = Vec::new();
    let mut bytes = 0;
    let head = batches.by_ref().map(|batch| {
        let batch = batch?;
        if bytes > MAX_SAMPLE_BYTES {
            return Err(Error::input(
                "a list or vector column is null throughout the start of the stream; leave it out",
            ));
        }
        bytes += bytes_of(&batch);
        seen.push(batch.clone());
        Ok(batch)
    });
    let columns = sample(&schema, head)?;
    let whole: Batches = Box::new(seen.into_iter().map(Ok).chain(batches));
    Ok(Opened { columns, table: Box::new(Once::new(whole)), rows: None })
}
