//! Parquet: its footer, its page headers and our own page decoder.

#![no_main]

use libfuzzer_sys::fuzz_target;
use ridge_stream_fuzz::{fit_and_score, options};

fuzz_target!(|bytes: &[u8]| fit_and_score("t.parquet", bytes, &options()));
