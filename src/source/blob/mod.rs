//! Where a file is, and its bytes by position, whether on disk, in a store or already fetched.

mod changed;
mod contents;
mod destination;
mod found;
pub(super) mod ranges;

pub use self::changed::changed;
pub use self::contents::{Blob, Cursor};
pub use self::destination::Destination;
pub use self::found::{Found, Location};
