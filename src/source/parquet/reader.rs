//! The selected columns of one file: where their pages are, and which decoder reads each.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::*;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::array::ArrayDecoder;
use super::decode::Decoder;
use super::footer::with_types;
use super::pages::{self, Chunk};
use super::table_view::TableView;
use crate::runtime::error::{Error, Result};
use crate::runtime::panics::outside_decoder;
use crate::source::blob::Blob;
use crate::source::cast;
use crate::source::mapped::has_large_pages;
use crate::source::projection::Form;
use crate::source::selection::{SelectedColumn, Selection};

/// The decoded bytes in a batch of the Arrow reader, and the most rows.
const BATCH_BYTES: usize = 2 << 20;
const MAX_BATCH_ROWS: usize = 8192;
/// After this many pieces in small pages, the rest of a file is taken to be so too.
const MOST_SMALL: usize = 4;

/// A selected column in one row group: the pages of its leaves, and what decodes them.
pub struct ColumnPages {
    pub leaves: Vec<Chunk>,
    pub route: Route,
}

pub enum Route {
    /// The fast decoder, to these columns of the tile.
    Tile(Range<usize>),
    /// The fast decoder, to this array of the batch, which has this type.
    Array(usize, DataType),
    ArrowReader,
}

impl ColumnPages {
    pub fn goes_to_tile(&self) -> bool {
        matches!(self.route, Route::Tile(_))
    }
}

/// In its methods, `k` is the place of a column in the selection.
pub struct Reader {
    pub blob: Blob,
    pub footer: ArrowReaderMetadata,
    pub selection: Selection,
    pub view: TableView,
    /// The leaves of each selected column.
    leaves: Vec<Range<usize>>,
    /// The latest pieces that the cache held in small pages.
    small_in_a_row: AtomicUsize,
}

impl Reader {
    pub fn new(blob: Blob, footer: ArrowReaderMetadata, selection: Selection, view: TableView) -> Self {
        let schema = footer.parquet_schema();
        let roots: Vec<usize> = (0..schema.num_columns()).map(|leaf| schema.get_column_root_idx(leaf)).collect();
        let of_root = |j| roots.partition_point(|&root| root < j)..roots.partition_point(|&root| root <= j);
        let leaves = selection.columns.iter().map(|wanted| of_root(wanted.column)).collect();
        // Text comes as dictionaries, so that each level is looked up once, and a long value that is kept is held once.
        let is_kept = |wanted: &SelectedColumn| selection.is_every_row && matches!(wanted.form, Form::Raw(_));
        let levels =
            selection.columns.iter().filter(|wanted| matches!(wanted.form, Form::Levels(_)) || is_kept(wanted));
        let levels = Selection::projection(levels.map(|wanted| wanted.column));
        let footer = with_types(footer, |j, kind| {
            let is_wanted = cast::is_text(kind) && levels.binary_search(&j).is_ok();
            let values =
                if *kind == DataType::LargeUtf8 && selection.is_every_row { kind.clone() } else { DataType::Utf8 };
            is_wanted.then(|| DataType::Dictionary(Box::new(DataType::Int32), Box::new(values)))
        });
        Self { blob, footer, selection, view, leaves, small_in_a_row: 0.into() }
    }

    pub fn name(&self, k: usize) -> &str {
        self.name_at(self.selection.columns[k].column)
    }

    /// The name of the column at the place `j` of the file.
    pub fn name_at(&self, j: usize) -> &str {
        self.view.column(j).map_or(self.footer.schema().field(j).name(), |column| &column.name)
    }

    pub fn row_group(&self, group: usize) -> &RowGroupMetaData {
        self.footer.metadata().row_group(group)
    }

    /// What the footer says of the leaves of all selected columns in a row group.
    pub fn leaves_in(&self, group: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let metadata = self.row_group(group);
        self.leaves.iter().flat_map(Range::clone).map(|leaf| metadata.column(leaf))
    }

    /// Where those leaves are in the file.
    pub fn ranges(&self, group: usize) -> Result<Vec<Range<u64>>> {
        self.leaves_in(group).map(|leaf| pages::extent(leaf, self.blob.size)).collect()
    }

    /// Brings a row group's selected columns into memory.
    pub fn fetch(&self, group: usize) -> Result<Blob> {
        self.blob.fetch(&self.ranges(group)?)
    }

    /// Lists the pages of a row group's selected columns, by reading their headers from `blob`.
    pub fn pages(&self, blob: &Blob, group: usize) -> Result<Vec<ColumnPages>> {
        let metadata = self.row_group(group);
        let walk = |leaf: usize| Chunk::walk(blob, metadata.column(leaf), metadata.num_rows() as u64);
        let mut columns = Vec::with_capacity(self.leaves.len());
        for (k, leaves) in self.leaves.iter().enumerate() {
            let leaves: Result<Vec<Chunk>> = leaves.clone().map(walk).collect();
            let leaves = leaves.map_err(|error| error.in_column(self.name(k)))?;
            columns.push(ColumnPages { route: self.route(k, &leaves), leaves });
        }
        Ok(columns)
    }

    /// The rows in a batch of the Arrow reader, which is a whole number of tiles.
    pub fn batch_rows(&self, row_bytes: u64) -> usize {
        let rows = BATCH_BYTES / row_bytes.max(1) as usize;
        rows.clamp(1, MAX_BATCH_ROWS).next_multiple_of(self.selection.rows)
    }

    fn route(&self, k: usize, leaves: &[Chunk]) -> Route {
        use DataType::{FixedSizeList, Float32, Float64, Int8, Int16, Int32, Int64, LargeList, List};
        let [chunk] = leaves else { return Route::ArrowReader };
        let SelectedColumn { column: j, form, .. } = self.selection.columns[k];
        let (kind, columns) = match (form, self.footer.schema().field(j).data_type()) {
            (Form::Levels(to) | Form::Raw(to), kind) if ArrayDecoder::can_read(chunk, kind) => {
                return Route::Array(to, kind.clone());
            }
            (Form::Number(to), kind) => (kind, to..to + 1),
            // The decoder needs every list to have the width, and that of a deleted row need not.
            (Form::List { first, width }, List(item) | LargeList(item) | FixedSizeList(item, _))
                if !self.view.has_deleted_rows() =>
            {
                (item.data_type(), first..first + width)
            }
            _ => return Route::ArrowReader,
        };
        let is_number = matches!(kind, Float32 | Float64 | Int8 | Int16 | Int32 | Int64);
        let can_read = is_number && Decoder::can_read(chunk) && chunk.width == Some(columns.len());
        if can_read { Route::Tile(columns) } else { Route::ArrowReader }
    }

    /// The Arrow reader over the selected columns `chosen`.
    pub fn arrow_batches(
        &self,
        blob: Blob,
        group: usize,
        rows: Range<usize>,
        chosen: &[usize],
        size: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let mask = ProjectionMask::roots(
            self.footer.parquet_schema(),
            chosen.iter().map(|&k| self.selection.columns[k].column),
        );
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(blob, self.footer.clone());
        let mut builder = builder.with_projection(mask).with_row_groups(vec![group]).with_batch_size(size);
        if rows.len() as i64 != self.row_group(group).num_rows() {
            let selection = RowSelection::from(vec![RowSelector::skip(rows.start), RowSelector::select(rows.len())]);
            builder = builder.with_row_selection(selection).with_row_selection_policy(RowSelectionPolicy::Selectors);
        }
        let mut batches = outside_decoder(|| builder.build())?;
        Ok(std::iter::from_fn(move || outside_decoder(|| batches.next().transpose()).transpose()))
    }

    /// Small pages cost about as much to map as to copy, so they are mapped only for work that hides their fetching.
    pub fn is_cheap_to_map(&self, range: &Range<u64>) -> bool {
        let is_cheap = self.small_in_a_row.load(Relaxed) < MOST_SMALL && has_large_pages(&self.blob, range);
        if is_cheap {
            self.small_in_a_row.store(0, Relaxed)
        } else {
            self.small_in_a_row.fetch_add(1, Relaxed);
        }
        is_cheap
    }
}

/// The next batch of the Arrow reader, which must have `rows` rows.
pub fn next_batch(batches: &mut impl Iterator<Item = Result<RecordBatch>>, rows: usize) -> Result<RecordBatch> {
    let batch = batches.next().transpose()?.filter(|batch| batch.num_rows() == rows);
    batch.ok_or_else(|| Error::damaged("a column's length differs from its row group's"))
}
