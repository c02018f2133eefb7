//! Writes batches as Parquet or as CSV in which text stays text.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::compute::concat;
use arrow::datatypes::{DataType, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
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

/// The arrays as one, with dictionaries spelled out.
pub fn joined(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let plain = |array: &ArrayRef| match array.data_type() {
        DataType::Dictionary(_, values) => strictly(array, values),
        _ => Ok(array.clone()),
    };
    match arrays.iter().map(plain).collect::<Result<Vec<_>>>()? {
        arrays if arrays.is_empty() => Ok(arrow::array::new_empty_array(&DataType::Utf8)),
        arrays => Ok(concat(&Vec::from_iter(arrays.iter().map(|array| array.as_ref())))?),
    }
}

/// Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text.
fn inert(text: &str) -> String {
    let is_number = text.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number;
    if is_formula { format!("'{text}") } else { text.to_owned() }
}

fn csv(batch: &RecordBatch, has_header: bool) -> Result<Vec<u8>> {
    let column = |(field, array): (&arrow::datatypes::FieldRef, &ArrayRef)| {
        let array = match array.data_type() {
            kind if kind.is_nested() => {
                return Err(
                    Error::input("CSV cannot hold this column; write Parquet, or leave it out").in_column(field.name())
                );
            }
            kind if kind.is_string() => {
                Arc::new(StringArray::from_iter(as_text(array)?.iter().map(|text| text.map(inert))))
            }
            _ => array.clone(),
        };
        Ok((inert(field.name()), array))
    };
    let batch = RecordBatch::try_from_iter(
        batch.schema().fields().iter().zip(batch.columns()).map(column).collect::<Result<Vec<_>>>()?,
    )?;
    let mut writer = arrow::csv::WriterBuilder::new().with_header(has_header).build(Vec::new());
    writer.write(&batch)?;
    Ok(writer.into_inner())
}

impl TableFormat {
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

    pub fn piece(self, batch: RecordBatch) -> Result<Piece> {
        Ok(if self == Self::Csv { Piece::Text(batch.schema(), csv(&batch, false)?) } else { Piece::Batch(batch) })
    }
}

/// The first piece gives the table its columns.
pub struct Table<'a> {
    unstarted: Option<&'a mut Writer>,
    text: Option<&'a mut Writer>,
    parquet: Option<(ArrowWriter<&'a mut Writer>, SchemaRef)>,
}

impl<'a> Table<'a> {
    /// The memory that a row group being written may take.
    pub const BYTES: usize = 24 << 20;

    pub fn new(writer: &'a mut Writer) -> Self {
        Self { unstarted: Some(writer), text: None, parquet: None }
    }

    fn start(&mut self, writer: &'a mut Writer, piece: &Piece) -> Result<()> {
        match piece {
            Piece::Text(schema, _) => {
                self.text.insert(writer).write_all(&csv(&RecordBatch::new_empty(schema.clone()), true)?)?
            }
            Piece::Batch(batch) => {
                let mut properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_max_row_group_bytes(Some(Self::BYTES / 2));
                // Measured floats neither repeat nor compress.
                for field in batch.schema_ref().fields().iter().filter(|field| !field.is_nullable()) {
                    let path = ColumnPath::new(vec![field.name().clone()]);
                    properties = properties
                        .set_column_dictionary_enabled(path.clone(), false)
                        .set_column_compression(path, Compression::UNCOMPRESSED);
                }
                self.parquet =
                    Some((ArrowWriter::try_new(writer, batch.schema(), Some(properties.build()))?, batch.schema()));
            }
        }
        Ok(())
    }

    pub fn add(&mut self, piece: Piece) -> Result<()> {
        if let Some(writer) = self.unstarted.take() {
            self.start(writer, &piece)?;
        }
        match (piece, &mut self.text, &mut self.parquet) {
            (Piece::Text(_, bytes), Some(writer), _) => Ok(writer.write_all(&bytes)?),
            (Piece::Batch(batch), _, Some((writer, schema))) => {
                // Files may differ in a kept column's type. The first one's holds, if nothing is lost.
                let conform = |(array, field): (&ArrayRef, &arrow::datatypes::FieldRef)| {
                    let same = strictly(array, field.data_type()).ok().filter(|same| {
                        strictly(same, array.data_type()).is_ok_and(|back| back.to_data() == array.to_data())
                    });
                    same.ok_or_else(|| {
                        Error::input("its type differs between the files; write CSV, or give it one type")
                            .in_column(field.name())
                    })
                };
                let columns = match batch.schema() == *schema {
                    true => batch.columns().to_vec(),
                    false => batch.columns().iter().zip(schema.fields()).map(conform).collect::<Result<_>>()?,
                };
                Ok(writer.write(&RecordBatch::try_new(schema.clone(), columns)?)?)
            }
            _ => Err(Error::input("a table cannot mix formats")),
        }
    }

    pub fn finish(self) -> Result<()> {
        self.parquet.into_iter().try_for_each(|(writer, _)| Ok(writer.close().map(drop)?))
    }
}
