//! A Parquet file as its table sees it: with the table's columns, and without the rows that were deleted.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow::compute::{not, nullif, take};
use arrow::datatypes::{DataType, Schema};

use crate::runtime::error::{Place, Result};
use crate::source::arrays;
use crate::source::batch::{Batch, Sink};
use crate::source::blob::Found;
use crate::source::column::Column;
use crate::source::names::Names;
use crate::source::table_column::TableColumn;

/// The columns of a file whose schema is `stored`. If it is part of a table, they are those of the table that it has.
pub fn describe(file: &Found, stored: &Schema) -> Vec<Column> {
    let Some(table) = &file.in_table else { return arrays::describe(stored) };
    let mut fields = Vec::new();
    let mut places = Vec::new();
    for (column, place) in table.columns.iter().zip(places_in_file(&table.columns, stored)) {
        if let Some(place) = place {
            fields.push(column.field());
            places.push(place);
        }
    }
    let mut columns = arrays::describe(&Schema::new_with_metadata(fields, stored.metadata().clone()));
    for (j, column) in columns.iter_mut().enumerate() {
        match column.path.first_mut() {
            Some(parent) => *parent = places[*parent],
            None => column.path = [places[j]].into(),
        }
    }
    columns
}

fn places_in_file(columns: &[TableColumn], stored: &Schema) -> Vec<Option<usize>> {
    let stored = Vec::from_iter(stored.fields().iter().map(|field| Column::named(field.name())));
    let names = Names::of(&stored);
    columns.iter().map(|column| names.find(&column.stored_name)).collect()
}

/// What a table makes of one of its files. The default is that of a file in no table, and changes nothing.
///
/// In its methods, `j` is the place of a column in the file, and rows are numbered from 0 through the whole file.
#[derive(Clone, Default)]
pub struct TableView {
    columns: Arc<[TableColumn]>,
    /// For each column of the file, its place in `columns`.
    places: Arc<[Option<usize>]>,
    /// Ascending.
    deleted: Arc<Vec<u64>>,
}

impl TableView {
    pub fn of(file: &Found, stored: &Schema) -> Result<Self> {
        let Some(table) = &file.in_table else { return Ok(Self::default()) };
        let mut places = vec![None; stored.fields().len()];
        for (in_table, in_file) in places_in_file(&table.columns, stored).into_iter().enumerate() {
            if let Some(j) = in_file {
                places[j] = Some(in_table);
            }
        }
        let deleted = match &table.deleted_rows {
            Some(rows) => (rows.read)()?,
            None => Vec::new(),
        };
        Ok(Self { columns: table.columns.clone(), places: places.into(), deleted: Arc::new(deleted) })
    }

    pub fn column(&self, j: usize) -> Option<&TableColumn> {
        self.places.get(j)?.map(|place| &self.columns[place])
    }

    pub fn has_deleted_rows(&self) -> bool {
        !self.deleted.is_empty()
    }

    pub fn deleted_among(&self, rows: Range<u64>) -> &[u64] {
        let before = |end: u64| self.deleted.partition_point(|&row| row < end);
        &self.deleted[before(rows.start)..before(rows.end)]
    }

    /// Whether each of `count` rows from `first` on is live, unless all are.
    fn live_mask(&self, first: u64, count: usize) -> Option<BooleanArray> {
        let deleted = self.deleted_among(first..first.saturating_add(count as u64));
        if deleted.is_empty() {
            return None;
        }
        let mut is_live = vec![true; count];
        for row in deleted {
            is_live[(row - first) as usize] = false;
        }
        Some(is_live.into())
    }

    /// Stored values in the table's type.
    pub fn typed(&self, j: usize, stored: &ArrayRef) -> Result<ArrayRef> {
        match self.column(j) {
            Some(column) => column.kind.read(stored),
            None => Ok(stored.clone()),
        }
    }

    /// The values of the rows from `first` on, with a null in each deleted row, so that nothing there can be an error.
    pub fn blank_deleted(&self, values: ArrayRef, first: u64) -> Result<ArrayRef> {
        match self.live_mask(first, values.len()) {
            Some(is_live) if *values.data_type() != DataType::Null => Ok(nullif(&values, &not(&is_live)?)?),
            _ => Ok(values),
        }
    }

    /// Hands on the live rows of a batch that starts at the row `first`.
    pub fn send_live_rows(&self, batch: &mut Batch, first: u64, sink: Sink) -> Result<()> {
        let rows = batch.tile.rows;
        let Some(is_live) = self.live_mask(first, rows) else {
            return sink(batch, &|row| Place::Row(first + row as u64 + 1));
        };
        let live = UInt32Array::from_iter_values(is_live.values().set_indices().map(|row| row as u32));
        if live.is_empty() {
            batch.tile.numbers.forget();
            return Ok(());
        }
        batch.tile.numbers.retain(live.values());
        batch.tile.rows = live.len();
        for array in batch.arrays.iter_mut().filter(|array| array.len() == rows) {
            *array = take(array, &live, None)?;
        }
        sink(batch, &|row| Place::Row(first + u64::from(live.value(row)) + 1))
    }
}
