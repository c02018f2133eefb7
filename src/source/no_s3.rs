//! What stands for S3 in a build without the `s3` feature: every address is refused.

use std::ops::Range;

use super::blob::Destination;
use super::blob::Found;
use crate::error::{Error, Result};
use crate::options::Reading;

#[derive(Clone)]
pub struct Object;

impl Object {
    pub fn fetch(&self, _: &[Range<u64>]) -> Result<Vec<bytes::Bytes>> {
        Err(refusal())
    }
}

pub fn is_address(path: &str) -> bool {
    path.starts_with("s3://")
}

fn refusal() -> Error {
    Error::options("this build has no S3 support; build it with the s3 feature")
}

pub fn list(_: &str, _: &Reading) -> Result<Vec<Found>> {
    Err(refusal())
}

pub fn create(_: &str, _: &Reading) -> Result<Box<dyn Destination>> {
    Err(refusal())
}
