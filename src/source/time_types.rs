//! What the types of an input's files say of their times: a zone, or the frequency of pandas Periods.

use arrow::datatypes::{DataType, Field};

use super::column::{Column, Kind, TimeType};
use super::file::Source;
use crate::runtime::error::{Error, Result};
use crate::runtime::time::Frequency;

impl Column {
    /// The same, with what the Arrow `field` says of its times.
    pub(super) fn with_time_type(mut self, field: &Field) -> Self {
        if field.extension_type_name() == Some("pandas.period") {
            let metadata: serde_json::Value =
                serde_json::from_str(field.extension_type_metadata().unwrap_or_default()).unwrap_or_default();
            let frequency = metadata["freq"].as_str().and_then(Frequency::named);
            self.kind =
                if frequency.is_some() { Kind::Time { needs_order: false } } else { Kind::Other("period".into()) };
            self.time_type = frequency.map(|frequency| TimeType::Periods(frequency).into());
        } else if let Some(zone) = zone_in(field.data_type()) {
            self.time_type = Some(TimeType::Zone(zone.to_owned()).into());
        }
        self
    }
}

fn zone_in(kind: &DataType) -> Option<&str> {
    match kind {
        DataType::Timestamp(_, zone) => zone.as_deref(),
        DataType::Dictionary(_, values) => zone_in(values),
        DataType::RunEndEncoded(_, values) => zone_in(values.data_type()),
        _ => None,
    }
}

fn time_type_in<'a>(source: &'a Source, name: &str) -> Option<&'a TimeType> {
    source.column(name)?.time_type.as_deref()
}

/// The zone of the column `name` in the first file in which its type has one, and it has values.
pub fn zone_of(sources: &[Source], name: &str) -> Result<Option<String>> {
    for source in sources {
        if let Some(TimeType::Zone(zone)) = time_type_in(source, name)
            && source.has_values(name)?
        {
            return Ok(Some(zone.clone()));
        }
    }
    Ok(None)
}

/// The frequency of the column `name`, if it holds pandas Periods. They are stored as counts, so all its numbers must be.
pub(super) fn frequency_of(sources: &[Source], name: &str) -> Result<Option<Frequency>> {
    let frequency_in = |source: &Source| match time_type_in(source, name) {
        Some(TimeType::Periods(frequency)) => Some(*frequency),
        _ => None,
    };
    let Some(first) = sources.iter().find_map(frequency_in) else { return Ok(None) };
    for source in sources {
        let has_counts = frequency_in(source).is_some() || source.kind_of(name) == Some(Kind::Number);
        if has_counts && frequency_in(source) != Some(first) && source.has_values(name)? {
            let message =
                "another file has pandas Periods here, and this has other periods or numbers; store dates in both";
            return Err(source.blame(Error::input(message).in_column(name)));
        }
    }
    Ok(Some(first))
}
