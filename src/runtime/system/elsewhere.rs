//! What stands for `linux.rs` on other systems: no hint is given, and only the peak of memory is known.

use std::fs::File;
use std::ops::Range;

use super::usage::{Resident, peak_with_parents};

pub fn ask_for_huge_pages(_block: *mut u8, _size: usize) {}

pub fn limit_what_threads_keep(_bytes: usize) {}

pub fn release_free_memory() {}

pub fn read_ahead(_: &File, _: Range<u64>) {}

pub fn control_group_limit() -> Option<u64> {
    None
}

pub fn peak_memory() -> u64 {
    peak_with_parents()
}

pub fn resident_memory() -> Option<Resident> {
    None
}

pub fn faults_of_thread() -> Option<usize> {
    None
}
