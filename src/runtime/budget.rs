//! The memory budget: what a run may hold, and the refusal when a job needs more.

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

use crate::runtime::error::{Error, ErrorKind, Result};

const MIB: usize = 1 << 20;
/// The program's code, stacks and small allocations.
const PROGRAM: usize = 24 * MIB;

/// The memory that a machine is taken to have if it does not say.
const UNKNOWN_MACHINE: u64 = 2 << 30;

#[derive(Debug, Clone, Copy)]
pub struct Budget {
    total: usize,
    held: usize,
}

impl Budget {
    /// `bytes`, or half of what the machine or its container allows.
    pub fn new(bytes: Option<usize>) -> Self {
        Self { total: bytes.unwrap_or_else(|| (allowed() / 2) as usize), held: PROGRAM }
    }

    pub fn total(self) -> usize {
        self.total
    }

    pub fn free(self) -> usize {
        self.total.saturating_sub(self.held)
    }

    /// The smallest budget with room for `bytes` more.
    pub fn needed_for(self, bytes: usize) -> usize {
        self.held.saturating_add(bytes)
    }

    /// What is left, if anything, once `bytes` are set aside.
    pub fn less(self, bytes: usize) -> Self {
        Self { held: self.needed_for(bytes), ..self }
    }

    /// What is left once `bytes` are set aside for `purpose`.
    pub fn reserve(self, bytes: usize, purpose: &str) -> Result<Self> {
        let held = self.needed_for(bytes);
        if held <= self.total {
            return Ok(Self { held, ..self });
        }
        let (needed, total) = (size_text(held), size_text(self.total));
        let message = format!("{purpose} needs a budget of {needed}, and the budget is {total}; raise --memory");
        Err(Error::new(ErrorKind::TooLarge, message))
    }
}

fn allowed() -> u64 {
    let Ok(mut system) =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()))
    else {
        return UNKNOWN_MACHINE;
    };
    let container = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
        system.process(pid)?.cgroup_limits()
    });
    container.map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory())
}

/// A size as `--memory` takes it, rounded up.
pub fn size_text(bytes: usize) -> String {
    match bytes.div_ceil(MIB) {
        mib @ ..10_240 => format!("{mib}M"),
        mib => format!("{}G", mib.div_ceil(1024)),
    }
}

/// The most resident memory that this process has held, in bytes.
pub fn peak_memory() -> u64 {
    // Linux carries `ru_maxrss` over from the parent process, so its own account comes first.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    kib.map_or_else(|| usage(libc::RUSAGE_SELF).ru_maxrss as u64 * unit, |kib| kib * 1024)
}

/// The system's account of this process or thread.
pub fn usage(who: libc::c_int) -> libc::rusage {
    // SAFETY: `rusage` is plain integers, and `getrusage` writes only to it.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    }
}

/// Hands freed memory back to the system, so that the next stage of a run starts from what is in use.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and changes no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
