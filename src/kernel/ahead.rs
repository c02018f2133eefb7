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

#[inline(always)]
pub fn prefetch_all(addresses: Range<usize>) {
    (addresses.start / LINE_BYTES..addresses.end.div_ceil(LINE_BYTES)).for_each(|line| prefetch(line * LINE_BYTES));
}

#[inline(always)]
pub fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr_range().start.addr()..bytes.as_ptr_range().end.addr()
}

/// The addresses that will be read soon.
#[derive(Clone, Default)]
pub struct Ahead(VecDeque<Range<usize>>);

impl Ahead {
    #[inline]
    pub fn push(&mut self, addresses: Range<usize>) {
        if !addresses.is_empty() {
            self.0.push_back(addresses);
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// How many stretches of up to `length` bytes it takes to cover them.
    pub fn stretches(&self, length: usize) -> usize {
        self.0.iter().map(|range| range.len().div_ceil(length)).sum()
    }

    /// Takes off the next stretch of up to `length` bytes.
    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Option<Range<usize>> {
        let range = self.0.front_mut()?;
        let stretch = range.start..range.end.min(range.start + length);
        range.start = stretch.end;
        self.0.pop_front_if(|range| range.start == range.end);
        Some(stretch)
    }

    /// Moves the first of `parts` even shares to `to`.
    pub fn give(&mut self, parts: usize, to: &mut Self) {
        let mut left = self.0.iter().map(Range::len).sum::<usize>().div_ceil(parts.max(1));
        while let Some(stretch) = self.take(left).filter(|_| left > 0) {
            left -= stretch.len();
            to.push(stretch);
        }
    }
}
