//! The system's allocator, with huge pages for large blocks, and a limit on the freed memory that it keeps.

use std::alloc::{GlobalAlloc, Layout, System};

/// A block of this size wastes at most a quarter of it on a huge page that it only starts to fill.
const LARGE: usize = 8 << 20;

/// An allocator that asks Linux for huge pages for large blocks, as NumPy does. Filling those then takes far fewer page
/// faults. The command and the Python package use it, and any program may, with `#[global_allocator]`.
#[derive(Debug, Clone, Copy)]
pub struct HugePages;

fn advised(block: *mut u8, size: usize) -> *mut u8 {
    #[cfg(target_os = "linux")]
    if size >= LARGE && !block.is_null() {
        // Advice on only a part of a mapping would split it, and it could then no longer grow in place.
        let before = block.addr() % rustix::param::page_size();
        // SAFETY: the range is the pages that hold the block, and this advice changes none of their contents.
        unsafe { libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE) };
    }
    block
}

/// Keeps each thread from holding on to more than `bytes` of the memory that it has freed. This is a setting of the whole
/// process, which cannot be undone.
///
/// Left alone, glibc lets each thread's arena keep up to 64 MiB at its end, where `malloc_trim` does not reach.
pub(super) fn limit_what_threads_keep(bytes: usize) {
    const MOST_KEPT: usize = 64 << 20;
    if bytes < MOST_KEPT {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it takes no pointer, and changes no memory that is in use.
        unsafe {
            libc::mallopt(libc::M_TRIM_THRESHOLD, bytes as libc::c_int);
            // A larger block is a mapping of its own, which goes back to the system when it is freed.
            libc::mallopt(libc::M_MMAP_THRESHOLD, (bytes / 2) as libc::c_int);
        }
    }
}

// SAFETY: each method is the system's, with the arguments that its caller vouches for.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
