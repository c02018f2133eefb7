//! Finds, from a footer's statistics, the row groups that lie wholly outside the time window.

use arrow::array::{Array, UInt64Array};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::errors::ParquetError;

use super::reader::Reader;
use crate::runtime::error::Result;
use crate::runtime::panics::outside_decoder;
use crate::source::meaning::Holder;

/// For each row group, its earliest and its latest time if it can be skipped. It fails without usable statistics.
pub fn outside_window(reader: &Reader) -> Result<Vec<Option<(f64, f64)>>> {
    let Some(window) = &reader.selection.window else { return Ok(Vec::new()) };
    let footer = &reader.footer;
    let field = footer.schema().field(window.column);
    // Text sorts by its spelling, not by its time.
    if !field.data_type().is_temporal() && !field.data_type().is_numeric() {
        return Ok(Vec::new());
    }
    let groups = footer.metadata().row_groups();
    let statistics = outside_decoder(|| {
        let converter = StatisticsConverter::try_new(field.name(), footer.schema(), footer.parquet_schema())?
            .with_missing_null_counts_as_zero(false);
        let bounds = [converter.row_group_mins(groups)?, converter.row_group_maxes(groups)?];
        Ok::<_, ParquetError>((
            bounds,
            converter.row_group_null_counts(groups)?,
            converter.row_group_nan_counts(groups)?,
        ))
    });
    let ([minima, maxima], nulls, nans) = statistics?;
    let minima = reader.selection.meaning.instants(&window.name, &minima, Holder::Typed)?;
    let maxima = reader.selection.meaning.instants(&window.name, &maxima, Holder::Typed)?;
    let outside = |group: usize| {
        // A missing time is an error that skipping would hide, so the counts must say that there is none.
        let is_zero = |counts: &UInt64Array| counts.is_valid(group) && counts.value(group) == 0;
        let has_every_time = is_zero(&nulls) && (!field.data_type().is_floating() || is_zero(&nans));
        let earliest = minima[group];
        let latest = maxima[group];
        let is_outside = earliest <= latest && (latest < window.range.start || earliest >= window.range.end);
        (has_every_time && is_outside).then_some((earliest, latest))
    };
    Ok((0..groups.len()).map(outside).collect())
}
