//! Writes batches as Parquet or as CSV in which text stays text.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::DataType::{Date32, Date64, Time32, Timestamp};
use arrow::datatypes::TimeUnit::{Millisecond, Second};
use arrow::datatypes::{Field, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use super::file::Writer;
use crate::runtime::error::{Error, Result};
use crate::source::{as_text, strictly};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TableFormat {
    Parquet,
    Csv,
}

/// Some rows, made ready by a worker.
pub enum Piece {
    Batch(RecordBatch),
    Text(SchemaRef, Vec<u8>),
}

/// Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text.
fn inert(text: &str) -> String {
    let is_number = text.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number;
    if is_formula { format!("'{text}") } else { text.to_owned() }
}

fn csv_column(name: &str, array: &ArrayRef) -> Result<ArrayRef> {
    if array.data_type().is_nested() {
        return Err(Error::input("CSV cannot hold this column; write Parquet, or leave it out").in_column(name));
    }
    if !array.data_type().is_string() {
        return Ok(array.clone());
    }
    let texts: StringArray = as_text(array)?.iter().map(|text| text.map(inert)).collect();
    Ok(Arc::new(texts))
}

fn csv_text(batch: &RecordBatch, has_header: bool) -> Result<Vec<u8>> {
    let mut columns = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        columns.push((inert(field.name()), csv_column(field.name(), array)?));
    }
    let batch = RecordBatch::try_from_iter(columns)?;
    let mut writer = arrow::csv::WriterBuilder::new().with_header(has_header).build(Vec::new());
    writer.write(&batch)?;
    Ok(writer.into_inner())
}

/// Parquet has no times in seconds and no dates in milliseconds, so other readers would take those for integers.
fn in_parquet_units(batch: RecordBatch) -> Result<RecordBatch> {
    let mut columns = Vec::with_capacity(batch.num_columns());
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let array = match array.data_type() {
            Timestamp(Second, zone) => strictly(array, &Timestamp(Millisecond, zone.clone()))?,
            Time32(Second) => strictly(array, &Time32(Millisecond))?,
            Date64 => strictly(array, &Date32)?,
            _ => array.clone(),
        };
        columns.push((field.name(), array, field.is_nullable()));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

impl TableFormat {
    /// The format that the name of `output` asks for.
    pub fn of(output: &str) -> Result<Self> {
        match output.to_ascii_lowercase().rsplit('.').next() {
            Some("parquet" | "pq") => Ok(Self::Parquet),
            Some("csv" | "-" | "/dev/stdout" | "/dev/null") => Ok(Self::Csv),
            _ => Err(Error::options(
                "the format is not clear from this name; end it in .parquet or .csv, or give - for stdout",
            )
            .in_file(output)),
        }
    }

    /// Does as much of the writing as a worker can do by itself.
    pub fn piece(self, batch: RecordBatch) -> Result<Piece> {
        match self {
            Self::Csv => Ok(Piece::Text(batch.schema(), csv_text(&batch, false)?)),
            Self::Parquet => Ok(Piece::Batch(in_parquet_units(batch)?)),
        }
    }
}

fn parquet_properties(schema: &SchemaRef) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_bytes(Some(Table::BYTES / 2));
    // Measured floats neither repeat nor compress, and every page has about the same range of them.
    for field in schema.fields().iter().filter(|field| !field.is_nullable()) {
        let path = ColumnPath::new(vec![field.name().clone()]);
        properties = properties
            .set_column_dictionary_enabled(path.clone(), false)
            .set_column_statistics_enabled(path.clone(), EnabledStatistics::None)
            .set_column_compression(path, Compression::UNCOMPRESSED);
    }
    properties.build()
}

/// Files may differ in a kept column's type. The first one's holds, if nothing is lost.
fn in_schema(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    if batch.schema_ref() == schema {
        return Ok(batch);
    }
    let columns = batch.columns().iter().zip(schema.fields()).map(|(array, field)| cast_without_loss(array, field));
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}

/// `array` in the type of `field`, provided that casting it back gives the same values.
fn cast_without_loss(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    if let Ok(cast) = strictly(array, field.data_type())
        && let Ok(back) = strictly(&cast, array.data_type())
        && back.to_data() == array.to_data()
    {
        return Ok(cast);
    }
    Err(Error::input("its type differs between the files; write CSV, or give it one type").in_column(field.name()))
}

/// A table being written. The first piece gives it its format and its columns.
pub struct Table<'a> {
    /// A first piece of Parquet moves the writer there.
    writer: Option<&'a mut Writer>,
    parquet: Option<(ArrowWriter<&'a mut Writer>, SchemaRef)>,
    has_header: bool,
}

impl<'a> Table<'a> {
    /// The memory that a row group being written may take.
    pub const BYTES: usize = 24 << 20;

    pub fn new(writer: &'a mut Writer) -> Self {
        Self { writer: Some(writer), parquet: None, has_header: false }
    }

    pub fn add(&mut self, piece: Piece) -> Result<()> {
        if let Piece::Batch(batch) = &piece
            && let Some(writer) = self.writer.take()
        {
            let properties = parquet_properties(batch.schema_ref());
            self.parquet = Some((ArrowWriter::try_new(writer, batch.schema(), Some(properties))?, batch.schema()));
        }
        match (piece, &mut self.writer, &mut self.parquet) {
            (Piece::Text(schema, bytes), Some(writer), _) => {
                if !std::mem::replace(&mut self.has_header, true) {
                    writer.write_all(&csv_text(&RecordBatch::new_empty(schema), true)?)?;
                }
                Ok(writer.write_all(&bytes)?)
            }
            (Piece::Batch(batch), _, Some((writer, schema))) => Ok(writer.write(&in_schema(batch, schema)?)?),
            _ => unreachable!("the pieces of a table have one format"),
        }
    }

    pub fn finish(self) -> Result<()> {
        if let Some((writer, _)) = self.parquet {
            writer.close()?;
        }
        Ok(())
    }
}
