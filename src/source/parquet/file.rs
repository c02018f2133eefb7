//! Opens a Parquet file, and learns from its first values what its schema does not tell.

use std::sync::Mutex;

use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::file::metadata::ParquetStatisticsPolicy;

use super::footer::{footer, footer_length, total_rows};
use super::reader::Reader;
use super::table_view::{TableView, describe};
use super::units::units_of;
use crate::runtime::budget::{Budget, ROOM_TO_READ};
use crate::runtime::error::Result;
use crate::source::blob::Found;
use crate::source::column::Kind;
use crate::source::opened::{Opened, Table};
use crate::source::projection::Form;
use crate::source::selection::{SelectedColumn, Selection};
use crate::source::unit::Units;

/// The rows of a column that are decoded together to learn its kind.
const SAMPLE_ROWS: usize = 256;
/// Parsing a footer takes this many times its length.
const PARSED_FOOTER: usize = 7;
/// A budget is never refused for a footer or for pages that take less than this.
const SMALL_BYTES: usize = 8 << 20;
/// The refusal names a budget that is likely to hold the columns that it describes too.
const WITH_ITS_COLUMNS: usize = 8;

pub(in crate::source) fn open(file: &Found, is_sampled: bool, budget: Budget) -> Result<Opened<'static>> {
    let blob = file.open()?;
    let metadata_bytes = footer_length(&blob)? as usize * PARSED_FOOTER;
    if metadata_bytes > SMALL_BYTES {
        budget.check(metadata_bytes, WITH_ITS_COLUMNS * metadata_bytes + ROOM_TO_READ, "its metadata")?;
    }
    let footer = footer(&blob, ParquetStatisticsPolicy::SkipAll)?;
    let mut columns = describe(file, footer.schema());
    if is_sampled {
        let view = TableView::of(file, footer.schema())?;
        for (j, column) in columns.iter_mut().enumerate().filter(|(_, column)| column.kind.needs_sample()) {
            let place = column.path.first().copied().unwrap_or(j);
            let columns = vec![SelectedColumn::new(place, Form::Raw(0))];
            let selection = Selection { columns, rows: SAMPLE_ROWS, ..Selection::default() };
            let reader = Reader::new(blob.clone(), footer.clone(), selection, view.clone());
            refine_kind(&mut column.kind, &reader, budget).map_err(|error| error.in_column(&column.name))?;
        }
    }
    let rows = total_rows(footer.metadata());
    let table =
        Box::new(ParquetFile { file: file.clone(), metadata_bytes, footer: Mutex::new(is_sampled.then_some(footer)) });
    Ok(Opened { table, columns, rows: Some(rows) })
}

/// Reads the reader's one column until its values have told all about its kind.
fn refine_kind(kind: &mut Kind, reader: &Reader, budget: Budget) -> Result<()> {
    let Reader { blob, footer, view, selection, .. } = reader;
    let mut rows_read = 0;
    for (group, metadata) in footer.metadata().row_groups().iter().enumerate() {
        let rows = metadata.num_rows() as usize;
        if rows == 0 {
            continue;
        }
        let blob = if blob.is_remote() { reader.fetch(group)? } else { blob.clone() };
        // Listing the pages refuses absurd sizes before the Arrow reader allocates them.
        let pages: usize = reader.pages(&blob, group)?[0].leaves.iter().map(|chunk| chunk.memory(false)).sum();
        if pages > SMALL_BYTES {
            budget.check(pages, 2 * pages + ROOM_TO_READ, "reading its pages")?;
        }
        for batch in reader.arrow_batches(blob, group, 0..rows, &[0], SAMPLE_ROWS)? {
            let values = view.typed(selection.columns[0].column, batch?.column(0))?;
            let first = rows_read;
            rows_read += values.len() as u64;
            if kind.refine(&view.blank_deleted(values, first)?)? {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// The footer is read again for each pass, so that thousands of files take no memory.
struct ParquetFile {
    file: Found,
    metadata_bytes: usize,
    /// The footer of a file that was sampled, which is about to be read.
    footer: Mutex<Option<ArrowReaderMetadata>>,
}

impl Table for ParquetFile {
    fn metadata_bytes(&self) -> usize {
        self.metadata_bytes
    }

    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        let blob = self.file.open()?;
        let kept = self.footer.lock().ok().and_then(|mut kept| kept.take());
        let footer = match kept {
            _ if selection.window.is_some() => footer(&blob, ParquetStatisticsPolicy::KeepAll)?,
            Some(kept) => kept,
            None => footer(&blob, ParquetStatisticsPolicy::SkipAll)?,
        };
        let view = TableView::of(&self.file, footer.schema())?;
        Ok(units_of(Reader::new(blob, footer, selection, view)))
    }
}
