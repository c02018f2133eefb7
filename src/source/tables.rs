//! Table formats, whose folders keep files that are no longer part of the table. Only the table's log tells which
//! rows are live. Delta's is read, and the other formats are refused.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};

use super::arrays::describe;
use super::column::Column;
use super::names::Names;
use super::partition::Constant;
use super::table_column::TableColumn;
use crate::runtime::error::{Error, Result};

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

/// The rows of a file that are no longer part of its table.
pub struct DeletedRows {
    pub count: u64,
    /// Reads their numbers, from 0 and ascending.
    pub read: Box<dyn Fn() -> Result<Vec<u64>> + Send + Sync>,
}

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
    /// The columns that have one value in a file that stores the columns `stored`: the partition values, and a null for
    /// each column that was added to the table after the file was written.
    pub(super) fn constants(&self, stored: &[Column]) -> Vec<Constant> {
        let mut constants = self.partition_values.clone();
        let names = Names::of(stored);
        for added in self.columns.iter().filter(|column| names.exact(&column.name).is_none()) {
            // A struct brings a further column for each number in it.
            for Column { name, .. } in describe(&Schema::new(vec![added.field()])) {
                let kind = if name == added.name { added.kind.arrow_type() } else { DataType::Null };
                constants.push(Constant::null(&name, &kind));
            }
        }
        constants
    }
}
