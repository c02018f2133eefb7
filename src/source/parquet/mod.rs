//! Parquet. Plain numeric columns are decoded straight from their pages into tiles, in buffers
//! that are reused, and times and dictionary text into arrays. Every other column goes through the Arrow reader, in step
//! with them.

mod array;
mod buffer;
mod chunk_reader;
mod contents;
mod decode;
mod file;
mod footer;
mod footer_check;
#[cfg(fuzzing)]
pub mod fuzzing;
mod hybrid;
mod pages;
mod piece;
mod read;
mod reader;
mod statistics;
mod table_view;
#[cfg(test)]
mod tests;
mod thrift;
mod units;
mod verbatim;
mod zones;

pub(super) use self::file::open;
