//! Finds files, cuts each into units, and decodes a unit to batches. One module a format.
//!
//! Numbers are decoded straight into a tile. Text and vectors travel beside it as Arrow arrays.

mod address;
mod arrays;
mod batch;
pub mod blob;
mod breaks;
mod cast;
#[cfg_attr(not(feature = "s3"), path = "no_cloud/mod.rs")]
pub mod cloud;
mod clutter;
mod column;
mod convert;
mod csv;
mod dataset;
mod decompress;
#[cfg_attr(not(feature = "delta"), path = "no_delta.rs")]
mod delta;
#[cfg(feature = "delta")]
mod delta_engine;
mod excerpt;
mod file;
mod find;
mod input;
mod ipc;
mod json;
mod listing;
mod mapped;
mod matrix;
pub mod meaning;
mod names;
mod npy;
mod open;
mod opened;
mod parquet;
mod partition;
mod projection;
mod selection;
mod sparse_view;
mod svmlight;
mod table_column;
mod tables;
mod text;
mod time_types;
mod unit;
mod zip;

pub use address::{Address, is_address};
pub use batch::{Batch, Locate};
pub use cast::{as_lists, as_numbers, as_text, plain, strictly};
pub use clutter::PassedOver;
pub use column::{Column, Extent, Kind, MAX_WIDTH, Origin};
pub use dataset::Dataset;
pub use file::Source;
pub use find::{find, find_one};
pub use input::Input;
pub use listing::Listing;
pub use mapped::exit_if_cut;
pub use matrix::{Number, View};
pub use names::Names;
pub use open::holds_rows;
pub use partition::folder_values;
pub use projection::{Form, Projection};
pub use sparse_view::SparseView;
pub use time_types::zone_of;
pub use unit::Unit;

#[cfg(fuzzing)]
pub use self::parquet::fuzzing::check_verbatim_page;
