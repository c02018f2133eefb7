//! Objects in S3: the client, ranged reads that name the ETag, and uploads that appear whole.

mod bucket;
mod list;
mod object;
mod odd_keys;
mod upload;

#[cfg(feature = "delta")]
pub use self::bucket::Bucket;
pub use self::list::{find_one, list};
pub use self::object::Object;
pub use self::upload::create;
pub use super::address::is_s3_address as is_address;
