//! Table formats, whose folders keep files that are no longer part of the table. Only the table's log tells which
//! rows are live. Delta's is read, and the other formats are refused.

use std::sync::Arc;

use arrow::array::{NullArray, UInt32Array};

use super::batch::{Batch, Locate, Sink};
use super::column::{Column, Origin};
use super::meaning::Holder;
use super::names::Names;
use super::partition::Constant;
use super::unit::{Unit, Units};
use crate::runtime::error::{Error, Place, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableFormat {
    /// First, as a Delta table may also keep another format's metadata.
    Delta,
    Iceberg,
    Hudi,
    Paimon,
    StreamingSink,
}

/// The folders in a table's root that show its format.
pub const MARKER_FOLDERS: [&str; 5] = ["_delta_log", "metadata", ".hoodie", "snapshot", "_spark_metadata"];

pub const NOT_LIVE: &str = "not a live file of its Delta table";

impl TableFormat {
    /// The format of a table whose root has the folder `folder`, with `file` in it.
    pub fn marked_by(folder: &str, file: &str) -> Option<Self> {
        let is_numbered = file.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
        let is_snapshot = || file.strip_prefix("snapshot-").is_some_and(|number| number.parse::<u64>().is_ok());
        match folder {
            "_delta_log" => Some(Self::Delta),
            "metadata" if (is_numbered && file.contains(".metadata.json")) || file == "version-hint.text" => {
                Some(Self::Iceberg)
            }
            ".hoodie" => Some(Self::Hudi),
            "snapshot" if is_snapshot() => Some(Self::Paimon),
            "_spark_metadata" => Some(Self::StreamingSink),
            _ => None,
        }
    }

    /// Fails unless the table at `root` is one that can be read.
    pub fn check_readable(self, root: &str) -> Result<()> {
        let format = match self {
            Self::Delta => return Ok(()),
            Self::Iceberg => "an Iceberg table",
            Self::Hudi => "a Hudi table",
            Self::Paimon => "a Paimon table",
            Self::StreamingSink => "a Spark streaming sink, with its log in _spark_metadata",
        };
        Err(Error::input(format!(
            "{root} is {format}. That format is not read, and its folder may hold files that are no longer part of it; \
             export its rows to Parquet, or pipe them in as an Arrow stream"
        )))
    }
}

pub fn not_live(root: &str) -> Error {
    Error::input(format!("this is no live part of the Delta table at {root}; name the table's folder"))
}

/// Whether a file in a Delta table's folder could be one of the table's own.
pub fn may_be_in_delta(name: &str) -> bool {
    name.ends_with(".parquet")
}

/// A column of a table, and its name in the table's files.
#[derive(Debug)]
pub struct TableColumn {
    pub name: String,
    pub stored_name: String,
}

/// Reads the numbers of a file's deleted rows, from 0 and ascending.
pub type DeletedRows = Box<dyn Fn() -> Result<Vec<u64>> + Send + Sync>;

/// What a table's log says of one of its live files.
pub struct InTable {
    /// The table's columns, other than those it is partitioned by.
    pub columns: Arc<[TableColumn]>,
    pub partition_values: Vec<Constant>,
    pub deleted_rows: Option<DeletedRows>,
    /// Changes whenever any of the above does.
    pub stamp: u128,
}

impl InTable {
    /// Turns a file's own columns into the table's. Returns those that have one value in the file: the partition
    /// values, and a null for each column that was added to the table after the file was written.
    pub(super) fn restate(&self, own: &mut Vec<Column>) -> Vec<Constant> {
        let mut constants = self.partition_values.clone();
        let mut columns = Vec::new();
        let names = Names::of(own);
        for TableColumn { name, stored_name } in self.columns.iter() {
            match names.find(stored_name) {
                Some(j) => columns.push(Column { name: name.clone(), path: [j].into(), ..own[j].clone() }),
                None => {
                    let value = Arc::new(NullArray::new(1));
                    constants.push(Constant { name: name.clone(), value, holder: Holder::Typed });
                }
            }
        }
        let fields = own.iter().filter(|field| field.origin == Origin::Field);
        let fields =
            Vec::from_iter(fields.filter(|field| columns.iter().any(|parent| field.is_field_of(parent))).cloned());
        *own = [columns, fields].concat();
        constants
    }
}

/// The same units of a Parquet file, without the rows whose numbers are `deleted`.
pub(super) fn without_rows(units: Units<'_>, deleted: Vec<u64>) -> Units<'_> {
    let deleted = Arc::new(deleted);
    Box::new(units.map(move |unit| {
        let unit = unit?;
        let deleted = deleted.clone();
        let read = unit.read;
        let read = Box::new(move |batch: &mut Batch, sink: Sink| {
            read(batch, &mut |batch: &mut Batch, locate: Locate| send_live_rows(batch, locate, &deleted, sink))
        });
        Ok(Unit { read, ..unit })
    }))
}

fn send_live_rows(batch: &mut Batch, locate: Locate, deleted: &[u64], sink: Sink) -> Result<()> {
    let (Place::Row(first) | Place::Line(first)) = locate(0);
    let rows = batch.tile.rows;
    let is_live = |row: &u32| deleted.binary_search(&(first - 1 + u64::from(*row))).is_err();
    let live = UInt32Array::from_iter_values((0..rows as u32).filter(is_live));
    if live.is_empty() {
        batch.tile.numbers.forget();
        return Ok(());
    }
    if live.len() < rows {
        batch.tile.numbers.retain(live.values());
        batch.tile.rows = live.len();
        for array in batch.arrays.iter_mut().filter(|array| array.len() == rows) {
            *array = arrow::compute::take(array, &live, None)?;
        }
    }
    sink(batch, &|row| locate(live.value(row) as usize))
}
