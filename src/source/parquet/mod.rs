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
#[cfg(fuzzing)]
pub mod fuzzing;
mod hybrid;
mod pages;
mod piece;
mod read;
mod reader;
mod statistics;
#[cfg(test)]
mod tests;
mod thrift;
mod units;
mod verbatim;
mod zones;

pub(super) use self::file::open;
