//! The zones of a file's timestamps. Parquet says only whether a time is an instant. A writer may note its zone in the
//! file's metadata, but the Arrow reader drops that where the unit differs, as it does when pandas writes seconds.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::file::metadata::FileMetaData;
use serde_json::Value;

use crate::runtime::panics::outside_decoder;

type ZoneName = Option<Arc<str>>;

/// What the writer noted of the columns' types.
pub struct Hints {
    arrow: Option<Schema>,
    /// fastparquet writes this alone.
    pandas: Value,
}

impl Hints {
    pub fn of(file: &FileMetaData) -> Self {
        let text = |key: &str| file.key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref();
        let bytes = text(ARROW_SCHEMA_META_KEY).and_then(|text| BASE64_STANDARD.decode(text).ok());
        Self {
            arrow: bytes
                .and_then(|bytes| outside_decoder(|| arrow::ipc::convert::try_schema_from_ipc_buffer(&bytes)).ok()),
            pandas: text("pandas").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default(),
        }
    }

    /// The zone of the timestamps `name`, which the Arrow reader gives the zone `read`.
    pub fn zone_of(&self, name: &str, read: &ZoneName, is_int96: bool) -> ZoneName {
        match self.noted_zone(name) {
            Some(noted) if is_int96 => noted,
            // Spark, Hive and Impala write instants as INT96, and note nothing.
            None if is_int96 => Some("UTC".into()),
            Some(Some(zone)) if read.is_some() => Some(zone),
            _ => read.clone(),
        }
    }

    /// Nothing if no type was noted, and else the type's zone if it has one.
    fn noted_zone(&self, name: &str) -> Option<ZoneName> {
        if let Some(schema) = &self.arrow {
            let kind = match schema.field_with_name(name).ok()?.data_type() {
                DataType::Dictionary(_, values) => values,
                kind => kind,
            };
            return if let DataType::Timestamp(_, zone) = kind { Some(zone.clone()) } else { None };
        }
        let column = self.pandas["columns"].as_array()?.iter().find(|column| column["field_name"] == name)?;
        Some(column["metadata"]["timezone"].as_str().map(Arc::from))
    }
}
