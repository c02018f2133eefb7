//! What the process has used, as far as every Unix tells.

/// The resident memory of the process, in bytes.
#[derive(Default)]
pub struct Resident {
    pub all: usize,
    /// The part that is not mapped from files.
    pub anonymous: usize,
}

/// The system's account of this process or thread.
pub(super) fn usage(who: libc::c_int) -> libc::rusage {
    // SAFETY: `rusage` is plain integers, and `getrusage` writes only to it.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    }
}

/// The most resident memory that this process has held, in bytes. Linux carries that over from the parent process.
pub fn peak_with_parents() -> u64 {
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    usage(libc::RUSAGE_SELF).ru_maxrss as u64 * unit
}
