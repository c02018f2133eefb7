//! What stands for S3 in a build without the `s3` feature: every address is refused.

use std::ops::Range;

pub use super::address::is_s3_address as is_address;
use super::blob::{Destination, Found};
use super::listing::Listing;
use crate::runtime::error::{Error, Result};
use crate::settings::Reading;

#[derive(Clone)]
pub struct Object;

impl Object {
    pub fn fetch(&self, _: &[Range<u64>]) -> Result<Vec<bytes::Bytes>> {
        Err(refusal())
    }
}

fn refusal() -> Error {
    Error::options("this build has no S3 support; build it with the s3 feature")
}

pub fn find_one(_: &str, _: &Reading) -> Result<Option<Found>> {
    Err(refusal())
}

pub fn list(_: &str, _: &Reading, _: &mut Listing) -> Result<()> {
    Err(refusal())
}

pub fn create(_: &str, _: &Reading) -> Result<Box<dyn Destination>> {
    Err(refusal())
}
