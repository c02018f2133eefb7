//! Finds files, cuts each into units, and decodes a unit to batches. One module a format.
//!
//! Numbers are decoded straight into a tile. Text and vectors travel beside it as Arrow arrays.

mod arrays;
pub mod blob;
mod clutter;
mod convert;
mod csv;
mod dataset;
#[cfg_attr(not(feature = "delta"), path = "no_delta.rs")]
mod delta;
mod file;
mod find;
mod input;
mod ipc;
mod mapped;
mod matrix;
pub mod meaning;
mod names;
mod npy;
mod open;
mod parquet;
mod partition;
#[cfg_attr(not(feature = "s3"), path = "no_s3.rs")]
pub mod s3;
mod svmlight;
mod tables;
mod text;
mod zip;

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, NullArray};

pub use clutter::PassedOver;
pub use convert::{as_lists, as_numbers, as_text, strictly};
pub use dataset::Dataset;
pub use file::Source;
pub use find::{Listing, find, find_one};
pub use input::Input;
pub use mapped::exit_if_cut;
pub use matrix::Number;
pub use names::Names;
pub use open::holds_rows;
pub use partition::folder_values;

use self::meaning::{Holder, Meaning};
#[cfg(fuzzing)]
pub use self::parquet::fuzzing::check_verbatim_page;
use crate::kernel::Real;
use crate::runtime::error::{Error, Place, Result};
use crate::runtime::time::DateOrder;
use crate::tile::Tile;

/// The bytes at the start of a stream that are looked at ahead of the pass: a few, and then more if those leave a doubt.
const STREAM_HEAD: [usize; 2] = [1 << 20, 16 << 20];
/// The most columns that a file may have.
const MAX_COLUMNS: usize = 5_000_000;
/// The most elements that a list or a vector may have.
pub const MAX_WIDTH: usize = i32::MAX as usize;

/// What a column holds.
#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Number,
    Text,
    Time {
        /// Whether it is text such as 03/04/2024, as far as its first values show.
        needs_order: bool,
    },
    /// A length of time, or a time of day.
    Duration,
    /// Binary values, which can name levels.
    Bytes,
    /// A struct. Each number in it is a further column.
    Struct,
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
    /// A field of a struct.
    Field,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub origin: Origin,
    /// Its place in its file, and then in each struct that it is in. Empty if that is its place in the list of columns.
    path: Box<[usize]>,
}

impl Column {
    fn new(name: impl Into<String>, kind: Kind, origin: Origin) -> Self {
        Self { name: name.into(), kind, origin, path: Box::default() }
    }

    /// Whether it is a feature unless it is excluded.
    pub fn is_default_feature(&self) -> bool {
        let usable = matches!(self.kind, Kind::Number | Kind::Text | Kind::List(Some(_)) | Kind::Vector(Some(_)));
        usable && matches!(self.origin, Origin::Stored | Origin::Last)
    }

    /// Whether it is a field of the struct `parent`, at any depth.
    pub fn is_field_of(&self, parent: &Self) -> bool {
        let is_inside = self.name.strip_prefix(&parent.name).is_some_and(|rest| rest.starts_with('.'));
        self.origin == Origin::Field && parent.kind == Kind::Struct && is_inside
    }
}

/// The form in which a column is wanted, and where it goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// To this column of the tile.
    Number(usize),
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
    /// The names of other columns of the table. A file's column with one of these never stands in for another name.
    pub other_names: Vec<String>,
    /// Whether a row of empty cells is a row, as it is where each must get a prediction.
    pub is_every_row: bool,
}

/// A column that a pass wants from one file.
#[derive(Debug, Clone)]
struct Wanted {
    column: usize,
    /// The way to a field, if the column is a struct.
    fields: Box<[usize]>,
    form: Form,
}

impl Wanted {
    fn new(column: usize, form: Form) -> Self {
        Self { column, fields: Box::default(), form }
    }
}

/// Rows whose time is outside `range` may be left out.
#[derive(Debug, Clone)]
struct Window {
    /// The time column's name in the request, and its place in the file.
    name: String,
    column: usize,
    range: std::ops::Range<f64>,
}

/// A request, matched to one file's columns.
#[derive(Debug, Clone, Default)]
struct Selection {
    columns: Vec<Wanted>,
    rows: usize,
    /// The tile's columns, which may be many more than those read.
    numbers: usize,
    window: Option<Window>,
    is_every_row: bool,
    meaning: Arc<Meaning>,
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
    /// What held each of the arrays.
    pub holders: Vec<Holder>,
    /// The lines of this unit that were left out as they are not data, such as a line of totals.
    pub lines_left_out: u64,
    pub buffers: Vec<Vec<u8>>,
    /// How much of what the unit could map fits the budget.
    pub room: usize,
    /// Whether working on a tile takes longer than fetching the next.
    pub is_heavy: bool,
}

fn no_array() -> ArrayRef {
    Arc::new(NullArray::new(0))
}

impl Batch {
    pub fn new<R: Real>(request: &Request) -> Self {
        Self {
            tile: Tile::new::<R>(request.rows, request.numbers),
            arrays: vec![no_array(); request.arrays],
            holders: vec![Holder::Typed; request.arrays],
            ..Self::default()
        }
    }

    /// An array, and what held it.
    pub fn values(&self, array: usize) -> (&ArrayRef, Holder) {
        (&self.arrays[array], self.holders[array])
    }

    /// Drops what a unit has left in it, so that it can serve a unit of another file.
    pub fn clear(&mut self) {
        self.arrays.fill(no_array());
        self.holders.fill(Holder::Typed);
        self.lines_left_out = 0;
    }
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

    /// Its units for a look at its values ahead of the pass. A stream gives only its start, and keeps that.
    fn head(&self, selection: Selection) -> Result<Units<'_>> {
        self.units(selection)
    }

    fn is_csv(&self) -> bool {
        false
    }

    /// The order that the first dates of any of its columns show.
    fn date_order(&self) -> Option<DateOrder> {
        None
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

fn take_once<T>(slot: &Mutex<Option<T>>) -> Result<T> {
    let taken = slot.lock().ok().and_then(|mut slot| slot.take());
    taken.ok_or_else(|| Error::input("a stream can be read only once; save it to a file"))
}

fn check_columns(count: usize) -> Result<()> {
    match count <= MAX_COLUMNS {
        true => Ok(()),
        false => Err(Error::input(format!("it has {count} columns, and the limit is {MAX_COLUMNS}"))),
    }
}

fn utf8(cell: &[u8]) -> Result<&str> {
    str::from_utf8(cell).map_err(|_| {
        Error::input(format!("{} is not UTF-8; give the file's --encoding, such as windows-1252", excerpt(cell)))
    })
}

/// The start of a value, for a message.
fn excerpt(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(40)]);
    format!("'{text}{}'", if bytes.len() > 40 { "…" } else { "" })
}
