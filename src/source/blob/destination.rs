//! An output that appears whole or not at all.

use std::io::Write;

use crate::runtime::error::Result;

/// Where bytes go until they are committed.
pub trait Destination: Write + Send {
    fn commit(self: Box<Self>) -> Result<()>;
}
