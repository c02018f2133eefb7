//! An object in S3, of which a build without the `s3` feature never finds one.

use std::ops::Range;

use crate::runtime::error::{Error, Result};

#[derive(Clone)]
pub struct Object;

impl Object {
    pub fn fetch(&self, _: &[Range<u64>]) -> Result<Vec<bytes::Bytes>> {
        Err(refusal())
    }
}

pub(super) fn refusal() -> Error {
    Error::options("this build has no S3 support; build it with the s3 feature")
}
