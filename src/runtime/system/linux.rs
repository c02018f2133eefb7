//! Linux's memory: huge pages, glibc's arenas, control groups, and the accounts in `/proc`.

use std::fs::{File, read_to_string};
use std::ops::Range;
use std::path::Path;

use rustix::param::page_size;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

use super::page_cache;
use super::usage::{Resident, peak_with_parents, usage};

/// Asks that a block of memory be backed by huge pages.
pub fn ask_for_huge_pages(block: *mut u8, size: usize) {
    // Advice on only a part of a mapping would split it, and it could then no longer grow in place.
    let before = block.addr() % page_size();
    // SAFETY: this advice changes the contents of no page.
    unsafe { libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE) };
}

/// Keeps each thread from holding on to more than `bytes` of the memory that it has freed. This is a setting of the whole
/// process, which cannot be undone.
///
/// Left alone, glibc lets each thread's arena keep up to 64 MiB at its end, where `malloc_trim` does not reach.
pub fn limit_what_threads_keep(bytes: usize) {
    const MOST_KEPT: usize = 64 << 20;
    if bytes < MOST_KEPT {
        #[cfg(target_env = "gnu")]
        // SAFETY: it takes no pointer, and changes no memory that is in use.
        unsafe {
            libc::mallopt(libc::M_TRIM_THRESHOLD, bytes as libc::c_int);
            // A larger block is a mapping of its own, which goes back to the system when it is freed.
            libc::mallopt(libc::M_MMAP_THRESHOLD, (bytes / 2) as libc::c_int);
        }
    }
}

/// Hands freed memory back to the system, so that the next stage of a run starts from what is in use.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and changes no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has the system read a range of a file that will be needed soon into its cache.
pub fn read_ahead(file: &File, range: Range<u64>) {
    // This is only a hint, so a failure does not matter.
    page_cache::read_ahead(file, range).ok();
}

/// The memory in bytes that the process's container or control group allows, if it has a limit.
pub fn control_group_limit() -> Option<u64> {
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    container_limit().into_iter().chain(inherited_limit(Path::new("/sys/fs/cgroup"), &groups)).min()
}

/// The least limit of a process's control group (version 2) and of those above it. `groups` is the process's list of them.
///
/// `sysinfo` does not read `memory.high`, and gives up at a group that has no memory controller of its own.
fn inherited_limit(root: &Path, groups: &str) -> Option<u64> {
    let group = Path::new(groups.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let files =
        group.ancestors().flat_map(|group| ["memory.max", "memory.high"].map(|name| root.join(group).join(name)));
    files.filter_map(|file| read_to_string(file).ok()?.trim().parse().ok()).min()
}

fn container_limit() -> Option<u64> {
    let only_ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let mut system = System::new_with_specifics(only_ram).ok()?;
    let pid = sysinfo::get_current_pid().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    Some(system.process(pid)?.cgroup_limits()?.total_memory)
}

/// The most resident memory that this process has held, in bytes.
pub fn peak_memory() -> u64 {
    let without_parents = || {
        let status = read_to_string("/proc/self/status").ok()?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(peak.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
    };
    without_parents().unwrap_or_else(peak_with_parents)
}

pub fn resident_memory() -> Option<Resident> {
    let text = read_to_string("/proc/self/statm").ok()?;
    let mut fields = text.split(' ').skip(1);
    let mut next = || Some(fields.next()?.parse::<usize>().ok()? * page_size());
    let (all, of_files) = (next()?, next()?);
    Some(Resident { all, anonymous: all.saturating_sub(of_files) })
}

/// The page faults that this thread has had, other than those that waited for a device.
pub fn faults_of_thread() -> Option<usize> {
    Some(usage(libc::RUSAGE_THREAD).ru_minflt as usize)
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
        assert_eq!(inherited_limit(root.path(), "1:cpu:/\n0::/a/b/c\n"), Some(2000));
        assert_eq!(inherited_limit(root.path(), "0::/\n"), None);
    }

    #[test]
    fn a_group_without_a_memory_controller_has_its_parents_limit() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("slice/job")).unwrap();
        std::fs::write(root.path().join("slice/memory.max"), "5000\n").unwrap();
        std::fs::write(root.path().join("slice/memory.high"), "max\n").unwrap();
        assert_eq!(inherited_limit(root.path(), "0::/slice/job\n"), Some(5000));
    }
}
