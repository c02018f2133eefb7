//! The memory budget: what a run may hold, and the refusal when a job needs more.

use std::path::Path;
use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

use crate::runtime::error::{Error, ErrorKind, Result};

const KIB: u64 = 1 << 10;
const MIB: usize = 1 << 20;
const MIB_PER_GIB: usize = 1 << 10;
/// The program's code, stacks and small allocations.
const PROGRAM_BYTES: usize = 24 * MIB;

/// What a refusal leaves for reading the rows, if it comes before that is known.
pub const ROOM_TO_READ: usize = 64 * MIB;

/// Threads are taken to need one part in this many of a budget.
const THREADS_SHARE: usize = 64;

/// The memory that a machine is taken to have if it does not say.
const UNKNOWN_MACHINE_BYTES: u64 = 2 << 30;

/// A limit in bytes, and how much of it is already set aside.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    total: usize,
    held: usize,
    /// The part of that which the threads take.
    threads: usize,
}

impl Budget {
    /// `bytes`, or half of what the machine or its container allows.
    pub fn new(bytes: Option<usize>) -> Self {
        static ALLOWED: LazyLock<u64> = LazyLock::new(allowed_memory);
        let total = bytes.unwrap_or_else(|| (*ALLOWED / 2) as usize);
        Self { total, held: PROGRAM_BYTES, threads: 0 }
    }

    pub fn total(self) -> usize {
        self.total
    }

    pub fn free(self) -> usize {
        self.total.saturating_sub(self.held)
    }

    /// What is left once the threads have `bytes`.
    pub fn with_threads(self, bytes: usize) -> Self {
        Self { threads: bytes, ..self.less(bytes) }
    }

    /// What is free, with a fixed share set aside in place of what the threads take. A choice that changes the result
    /// goes by this, so that the result does not depend on their number.
    pub fn free_on_any_threads(self) -> usize {
        (self.total - self.total / THREADS_SHARE).saturating_sub(self.held - self.threads)
    }

    /// Calls [`release_free_memory`], unless the process has only ever held a small share of the budget. Taking that
    /// memory again costs time.
    pub fn release_free_memory(self) {
        const SMALL_SHARE: u64 = 8;
        if usage(libc::RUSAGE_SELF).ru_maxrss as u64 * KIB > self.total as u64 / SMALL_SHARE {
            release_free_memory();
        }
    }

    /// The smallest budget with room for `bytes` more.
    pub fn needed_for(self, bytes: usize) -> usize {
        self.held.saturating_add(bytes)
    }

    /// What is left, if anything, once `bytes` are set aside.
    pub fn less(self, bytes: usize) -> Self {
        Self { held: self.needed_for(bytes), ..self }
    }

    /// Fails unless there is room for `bytes`. The refusal names a budget with room for `with_the_rest`, so that the next
    /// run is not refused a stage further on.
    pub fn check(self, bytes: usize, with_the_rest: usize, purpose: &str) -> Result<()> {
        if bytes > self.free() { self.reserve(with_the_rest, purpose).map(drop) } else { Ok(()) }
    }

    /// What is left once `bytes` are set aside for `purpose`.
    pub fn reserve(self, bytes: usize, purpose: &str) -> Result<Self> {
        let held = self.needed_for(bytes);
        if held <= self.total {
            return Ok(Self { held, ..self });
        }
        let needed = size_text(held);
        let total = size_text(self.total);
        let message = format!("{purpose} needs a budget of {needed}, and the budget is {total}; raise --memory");
        Err(Error::new(ErrorKind::TooLarge, message))
    }
}

/// The machine's memory in bytes, or the least limit that is set for the process.
fn allowed_memory() -> u64 {
    let only_ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let Ok(mut system) = System::new_with_specifics(only_ram) else {
        return UNKNOWN_MACHINE_BYTES;
    };
    let group = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let throttled = throttling_limit(Path::new("/sys/fs/cgroup"), &group);
    let limits =
        [container_limit(&mut system), throttled, getrlimit(Resource::As).current, getrlimit(Resource::Data).current];
    limits.into_iter().flatten().fold(system.total_memory(), u64::min)
}

/// The least `memory.high` of a process's control group and of those above it. `groups` is the process's list of them.
fn throttling_limit(root: &Path, groups: &str) -> Option<u64> {
    let group = Path::new(groups.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let limit_of = |group| std::fs::read_to_string(root.join(group).join("memory.high")).ok()?.trim().parse().ok();
    group.ancestors().filter_map(limit_of).min()
}

fn container_limit(system: &mut System) -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    Some(system.process(pid)?.cgroup_limits()?.total_memory)
}

/// A size as `--memory` takes it, rounded up.
pub fn size_text(bytes: usize) -> String {
    let mib = bytes.div_ceil(MIB);
    if mib < 10 * MIB_PER_GIB { format!("{mib}M") } else { format!("{}G", mib.div_ceil(MIB_PER_GIB)) }
}

/// The most resident memory that this process has held, in bytes.
pub fn peak_memory() -> u64 {
    // Linux carries `ru_maxrss` over from the parent process, so its own account comes first.
    if let Some(kib) = linux_peak_kib() {
        return kib * KIB;
    }
    let unit = if cfg!(target_os = "macos") { 1 } else { KIB };
    usage(libc::RUSAGE_SELF).ru_maxrss as u64 * unit
}

fn linux_peak_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    peak.trim().strip_suffix(" kB")?.parse().ok()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_of_a_group_and_its_parents_holds() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("a/b/c")).unwrap();
        for (group, limit) in [("a", "3000\n"), ("a/b", "2000\n"), ("a/b/c", "max\n")] {
            std::fs::write(root.path().join(group).join("memory.high"), limit).unwrap();
        }
        assert_eq!(throttling_limit(root.path(), "1:cpu:/\n0::/a/b/c\n"), Some(2000));
        assert_eq!(throttling_limit(root.path(), "0::/\n"), None);
    }
}
