//! `.moments` files. Each gets a right checksum, so that its body is read.

#![no_main]

use libfuzzer_sys::fuzz_target;
use ridge_stream_fuzz::{fit_and_score, options};

fuzz_target!(|bytes: &[u8]| {
    let contents = &bytes[..bytes.len().saturating_sub(8)];
    let checksum = xxhash_rust::xxh3::xxh3_64(contents).to_le_bytes();
    fit_and_score("t.moments", &[contents, &checksum].concat(), &options());
});
