//! Hashes of values, for keys and for telling whether two things are the same.

use std::io::BufWriter;

use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

/// A hash that stands for a value.
pub fn fingerprint(value: &impl Serialize) -> u128 {
    // The hasher takes the bytes as they come, so that large moments are not copied.
    let Ok(writer) = postcard::to_io(value, BufWriter::new(Xxh3::new())) else { return 0 };
    let Ok(hasher) = writer.into_inner() else { return 0 };
    hasher.digest128()
}
