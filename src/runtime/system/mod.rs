//! All that is particular to Linux. Each function is a hint or a measurement, so a run is right without it.
//!
//! `elsewhere.rs` has the same functions for macOS.

#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod linux;
#[cfg(target_os = "linux")]
mod page_cache;
mod usage;

pub use self::linux::{
    ask_for_huge_pages, control_group_limit, faults_of_thread, limit_what_threads_keep, peak_memory, read_ahead,
    release_free_memory, resident_memory,
};
pub use self::usage::peak_with_parents;
