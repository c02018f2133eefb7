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

/// A quick one-to-one scrambling of a word, which vectorises. It keeps 0.
#[inline(always)]
pub fn stirred(word: u64) -> u64 {
    /// 2⁶⁴ over the golden ratio.
    const FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
    let product = (word ^ (word >> 32)).wrapping_mul(FACTOR);
    product ^ (product >> 29)
}

/// A scrambling after which each bit depends on all those of `word`.
#[inline(always)]
pub fn mixed(word: u64) -> u64 {
    stirred(stirred(word))
}
