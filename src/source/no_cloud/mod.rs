//! What stands for the object stores in a build without the `s3` feature: every address is refused.

mod object;

pub use self::object::Object;
use self::object::refusal;
use super::blob::{Destination, Found};
use super::listing::Listing;
use crate::runtime::error::Result;
use crate::settings::Reading;

pub fn find_one(_: &str, _: &Reading) -> Result<Option<Found>> {
    Err(refusal())
}

pub fn list(_: &str, _: &Reading, _: &mut Listing) -> Result<()> {
    Err(refusal())
}

pub fn create(_: &str, _: &Reading) -> Result<Box<dyn Destination>> {
    Err(refusal())
}
