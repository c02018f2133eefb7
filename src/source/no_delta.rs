//! What stands for Delta in a build without the `delta` feature: every table is refused.

use std::path::Path;

use super::tables::InTable;
use crate::runtime::error::{Error, Result};

pub type LiveFiles = Vec<(String, InTable)>;

pub fn local(_: &Path, _: &str) -> Result<LiveFiles> {
    Err(Error::options("this is a Delta table, and this build cannot read one; build it with the delta feature"))
}

#[cfg(feature = "s3")]
pub fn remote(_: &super::cloud::Bucket, root: &str) -> Result<LiveFiles> {
    local(Path::new(root), root)
}
