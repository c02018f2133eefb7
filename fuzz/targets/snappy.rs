//! Snappy pages that are read in place as literals, against the `snap` crate.

#![no_main]

use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| ridge_stream::check_verbatim_page(bytes));
