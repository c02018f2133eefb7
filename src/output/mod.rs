//! Writing results: files that appear whole or not at all, and tables as Parquet or CSV.

mod file;
pub mod kept;
mod lock;
mod overwrite;
mod publication;
mod staging;
pub mod table;

pub use file::Output;
pub use overwrite::{check_not_data, check_not_input};
pub use publication::{Publication, REJECTED, UNCONVERGED};
