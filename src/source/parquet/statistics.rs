//! Finds, from a footer's statistics, the row groups that lie wholly outside the time window.

use arrow::array::{Array, ArrayRef, UInt64Array};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::errors::ParquetError;

use super::reader::Reader;
use crate::runtime::error::Place;
use crate::runtime::panics::outside_decoder;
use crate::source::meaning::Holder;

/// The earliest and the latest time of some rows, in seconds since 1970.
#[derive(Clone, Copy)]
pub struct TimeSpan {
    pub earliest: f64,
    pub latest: f64,
}

impl TimeSpan {
    pub fn merge(self, other: Self) -> Self {
        Self { earliest: self.earliest.min(other.earliest), latest: self.latest.max(other.latest) }
    }
}

/// The statistics of one column, with an element for each row group.
struct Statistics {
    minima: ArrayRef,
    maxima: ArrayRef,
    nulls: UInt64Array,
    nans: UInt64Array,
}

impl Statistics {
    fn of(reader: &Reader, name: &str) -> Result<Self, ParquetError> {
        let groups = reader.footer.metadata().row_groups();
        let converter = StatisticsConverter::try_new(name, reader.footer.schema(), reader.footer.parquet_schema())?
            .with_missing_null_counts_as_zero(false);
        Ok(Self {
            minima: converter.row_group_mins(groups)?,
            maxima: converter.row_group_maxes(groups)?,
            nulls: converter.row_group_null_counts(groups)?,
            nans: converter.row_group_nan_counts(groups)?,
        })
    }
}

/// For each row group, its times if it can be skipped. There is no answer without a window and usable statistics.
pub fn outside_window(reader: &Reader) -> Option<Vec<Option<TimeSpan>>> {
    let window = reader.selection.window.as_ref()?;
    let groups = reader.footer.metadata().num_row_groups();
    let field = reader.footer.schema().field(window.column);
    // Text sorts by its spelling, not by its time.
    if !field.data_type().is_temporal() && !field.data_type().is_numeric() {
        return None;
    }
    let statistics = outside_decoder(|| Statistics::of(reader, field.name())).ok()?;
    let in_seconds = |bounds: &ArrayRef| {
        let mut seconds = vec![f64::NAN; groups];
        let nowhere = &|_| Place::Row(0);
        reader.selection.meaning.put_times(&window.name, bounds, Holder::Typed, nowhere, &mut seconds).ok()?;
        Some(seconds)
    };
    let minima = in_seconds(&statistics.minima)?;
    let maxima = in_seconds(&statistics.maxima)?;
    let outside = |group: usize| {
        // A missing time is an error that skipping would hide, so the counts must say that there is none.
        let is_zero = |counts: &UInt64Array| counts.is_valid(group) && counts.value(group) == 0;
        let has_every_time =
            is_zero(&statistics.nulls) && (!field.data_type().is_floating() || is_zero(&statistics.nans));
        let earliest = minima[group];
        let latest = maxima[group];
        let is_outside = earliest <= latest && (latest < window.range.start || earliest >= window.range.end);
        (has_every_time && is_outside).then_some(TimeSpan { earliest, latest })
    };
    Some((0..groups).map(outside).collect())
}
