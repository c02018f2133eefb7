//! An object in a store, of which a build without the `s3` feature never finds one.

use std::ops::Range;

use crate::runtime::error::{Error, Result};

#[derive(Clone)]
pub struct Object;

impl Object {
    pub fn whole_address(&self) -> Option<&str> {
        None
    }

    pub fn fetch(&self, _: &[Range<u64>]) -> Result<Vec<bytes::Bytes>> {
        Err(refusal())
    }
}

pub(super) fn refusal() -> Error {
    Error::options("this build has no support for S3, other object stores or HTTPS; build it with the s3 feature")
}
