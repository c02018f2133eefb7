//! Finds files, cuts each into units, and decodes a unit to batches. One module a format.
//!
//! Numbers are decoded straight into a tile. Text and vectors travel beside it as Arrow arrays.

mod arrays;
pub mod blob;
mod csv;
mod dataset;
mod find;
mod input;
mod ipc;
mod mapped;
mod matrix;
mod npy;
mod parquet;
mod partition;
#[cfg_attr(not(feature = "s3"), path = "no_s3.rs")]
pub mod s3;
mod svmlight;
mod text;

use arrow::array::ArrayRef;

pub use arrays::{as_lists, as_numbers, as_text, strictly};
pub use dataset::{Dataset, Names, Source};
pub use find::{find, find_one};
pub use input::Input;
pub use mapped::exit_if_cut;
pub use matrix::Number;

use crate::error::{Error, Place, Result};
use crate::tile::Tile;

/// The most columns that a file may have.
const MAX_COLUMNS: usize = 5_000_000;
/// The most elements that a list or a vector may have.
pub const MAX_WIDTH: usize = i32::MAX as usize;

/// What a column holds.
#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Number,
    Text,
    Time,
    /// Lists of numbers, of this length if it is known yet.
    List(Option<usize>),
    /// Spark ML vectors, or the pairs of an svmlight file.
    Vector(Option<Extent>),
    /// No value was seen.
    Empty,
    /// Something that cannot be a feature, and why.
    Other(Box<str>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Extent {
    /// One more than the highest index.
    pub size: usize,
    /// The lowest index: 1 in most svmlight files.
    pub first: usize,
    /// The share of the elements that are stored, in the rows seen.
    pub density: f64,
}

/// Where a column comes from. Only stored columns are features unless they are named.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Stored,
    /// A column that its format marks as the target.
    Target,
    /// A matrix's last column, which is the target unless another is named.
    Last,
    Index,
    Partition,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub origin: Origin,
}

impl Column {
    fn stored(name: impl Into<String>, kind: Kind) -> Self {
        Self { name: name.into(), kind, origin: Origin::Stored }
    }
}

/// The form in which a column is wanted, and where it goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// To this column of the tile.
    Number(usize),
    /// To this column of the tile, as seconds since 1970.
    Time(usize),
    /// To `width` columns of the tile.
    List { first: usize, width: usize },
    /// To this array of the batch, in any type that names levels.
    Levels(usize),
    /// To this array of the batch, as it is stored.
    Raw(usize),
}

/// What a pass wants from each file.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub columns: Vec<(String, Form)>,
    /// The tile's columns and rows, and the batch's arrays.
    pub numbers: usize,
    pub rows: usize,
    pub arrays: usize,
    /// Rows whose time is outside this range may be left out.
    pub window: Option<(String, std::ops::Range<f64>)>,
    /// The arrays whose levels are codes, so that text must give 7 and 7.0 one name.
    pub coded: Vec<usize>,
    /// Whether a row of empty cells is a row, as it is where each must get a prediction.
    pub is_every_row: bool,
}

/// A request, matched to one file's columns.
#[derive(Debug, Clone, Default)]
struct Selection {
    columns: Vec<(usize, Form)>,
    rows: usize,
    /// The tile's columns, which may be many more than those read.
    numbers: usize,
    window: Option<(usize, std::ops::Range<f64>)>,
    coded: Vec<usize>,
    is_every_row: bool,
    date_order: Option<crate::time::DateOrder>,
    /// The units before this one are only listed, and so are not read ahead.
    first_read: usize,
}

impl Selection {
    /// The distinct columns of the file among `chosen`, ascending.
    fn projection(chosen: impl Iterator<Item = usize>) -> Vec<usize> {
        std::collections::BTreeSet::from_iter(chosen).into_iter().collect()
    }
}

/// Up to a tile of rows, and the buffers that are reused from unit to unit.
#[derive(Default)]
pub struct Batch {
    pub tile: Tile,
    pub arrays: Vec<ArrayRef>,
    pub buffers: Vec<Vec<u8>>,
    /// How much of what the unit could map fits the budget.
    pub room: usize,
    /// Whether working on a tile takes longer than fetching the next.
    pub is_heavy: bool,
}

/// Tells where a row of the batch is in its file.
pub type Locate<'a> = &'a dyn Fn(usize) -> Place;
/// Takes each batch of a unit.
pub type Sink<'a> = &'a mut dyn FnMut(&mut Batch, Locate) -> Result<()>;
type Reader<'a> = Box<dyn FnOnce(&mut Batch, Sink) -> Result<()> + Send + 'a>;

/// A piece of a file that one thread reads. Where files are cut depends only on their contents.
pub struct Unit<'a> {
    /// The memory that reading takes, beside the tile.
    pub memory: usize,
    /// The further memory with which it would map its bytes, not copy them.
    pub mappable: usize,
    /// Its share of the file's size.
    pub bytes: u64,
    /// At least as many rows as it has.
    pub rows: u64,
    /// The times of the rows that were left out by their statistics.
    pub skipped_times: Option<(f64, f64)>,
    pub read: Reader<'a>,
}

impl<'a> Unit<'a> {
    fn new(
        memory: usize,
        bytes: u64,
        rows: u64,
        read: impl FnOnce(&mut Batch, Sink) -> Result<()> + Send + 'a,
    ) -> Self {
        Self { memory, mappable: 0, bytes, rows, skipped_times: None, read: Box::new(read) }
    }
}

pub type Units<'a> = Box<dyn Iterator<Item = Result<Unit<'a>>> + 'a>;

/// An opened file, or data in memory.
trait Table: Send + Sync {
    fn units(&self, selection: Selection) -> Result<Units<'_>>;

    fn is_csv(&self) -> bool {
        false
    }

    /// Whether it can be read more than once.
    fn is_replayable(&self) -> bool {
        true
    }
}

/// What opening a file tells.
struct Opened<'a> {
    table: Box<dyn Table + 'a>,
    columns: Vec<Column>,
    rows: Option<u64>,
}

/// The rows of a unit whose rows take `row_bytes` each, when the format allows any cut: enough to
/// make its merge cheap, and few enough to keep every core busy.
fn unit_rows(row_bytes: usize, selection: &Selection) -> usize {
    let rows = ((32 << 20) / row_bytes.max(1)).clamp(1, 1 << 20);
    let gram_rows = if selection.numbers <= 16_384 { 4096 } else { 1 };
    rows.max(gram_rows).next_multiple_of(selection.rows)
}

fn check_columns(count: usize) -> Result<()> {
    match count <= MAX_COLUMNS {
        true => Ok(()),
        false => Err(Error::input(format!("it has {count} columns, and the limit is {MAX_COLUMNS}"))),
    }
}

/// The start of a value, for a message.
fn excerpt(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(40)]);
    format!("'{text}{}'", if bytes.len() > 40 { "…" } else { "" })
}
