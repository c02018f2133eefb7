//! Objects in S3, Google Cloud Storage and Azure, and files on the web: the clients, ranged reads of one version, and
//! uploads that appear whole.

mod bucket;
mod credentials;
mod failure;
mod list;
mod object;
mod odd_keys;
mod upload;
mod web;

#[cfg(feature = "delta")]
pub use self::bucket::Bucket;
pub use self::list::{find_one, list};
pub use self::object::Object;
pub use self::upload::create;
