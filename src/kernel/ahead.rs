//! Prefetching. A source notes the memory that its next tile will come from, and the Gram kernel,
//! which leaves the memory bus idle, fetches it a little at a time.

use std::collections::VecDeque;
use std::ops::Range;

const LINE_BYTES: usize = 64;

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch neither faults nor changes memory.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address as *const i8);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch neither faults nor changes memory.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Starts loading `values[index]`, which need not exist.
#[inline(always)]
pub fn prefetch_at<T>(values: &[T], index: usize) {
    prefetch(values.as_ptr().wrapping_add(index).addr());
}

/// Starts loading every cache line that overlaps `addresses`.
#[inline(always)]
pub fn prefetch_all(addresses: Range<usize>) {
    let first_line = addresses.start / LINE_BYTES;
    let end_line = addresses.end.div_ceil(LINE_BYTES);
    for line in first_line..end_line {
        prefetch(line * LINE_BYTES);
    }
}

/// The addresses that `values` occupy.
#[inline(always)]
pub fn addresses<T>(values: &[T]) -> Range<usize> {
    let pointers = values.as_ptr_range();
    pointers.start.addr()..pointers.end.addr()
}

/// A queue of the addresses that will be read soon.
#[derive(Clone, Default)]
pub struct Ahead {
    ranges: VecDeque<Range<usize>>,
}

impl Ahead {
    #[inline]
    pub fn push(&mut self, addresses: Range<usize>) {
        if !addresses.is_empty() {
            self.ranges.push_back(addresses);
        }
    }

    pub fn clear(&mut self) {
        self.ranges.clear();
    }

    /// How many stretches of up to `length` bytes it takes to cover them.
    pub fn stretches(&self, length: usize) -> usize {
        self.ranges.iter().map(|range| range.len().div_ceil(length)).sum()
    }

    /// Takes off the next stretch of up to `length` bytes.
    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Option<Range<usize>> {
        let range = self.ranges.front_mut()?;
        let stretch = range.start..range.end.min(range.start + length);
        range.start = stretch.end;
        self.ranges.pop_front_if(|range| range.start == range.end);
        Some(stretch)
    }

    /// Divides the queue into `parts` equal shares, and moves the first of them to `to`.
    pub fn give(&mut self, parts: usize, to: &mut Self) {
        let bytes: usize = self.ranges.iter().map(Range::len).sum();
        let mut left = bytes.div_ceil(parts.max(1));
        while left > 0
            && let Some(stretch) = self.take(left)
        {
            left -= stretch.len();
            to.push(stretch);
        }
    }
}
