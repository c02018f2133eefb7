//! The system's allocator, with huge pages for large blocks.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::runtime::system::ask_for_huge_pages;

/// A block of this size wastes at most a quarter of it on a huge page that it only starts to fill.
const LARGE: usize = 8 << 20;

/// An allocator that asks Linux for huge pages for large blocks, as NumPy does. Filling those then takes far fewer page
/// faults. The command and the Python package use it, and any program may, with `#[global_allocator]`.
#[derive(Debug, Clone, Copy)]
pub struct HugePages;

fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !block.is_null() {
        ask_for_huge_pages(block, size);
    }
    block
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
