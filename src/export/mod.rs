//! A model in other forms: a table of coefficients, SQL, and a report in HTML.

mod report;
mod sql;
mod write;

pub use sql::{Dialect, SqlOptions};
pub use write::Format;
