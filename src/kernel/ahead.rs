//! Prefetching. A matrix notes the memory that its next tile will come from, and the Gram kernel,
//! which leaves the memory bus idle, fetches it a little at a time.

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
pub fn prefetch_all(bytes: &[u8]) {
    Ahead::of(bytes).fetch(bytes.len());
}

/// Addresses that will be read soon.
#[derive(Clone, Default)]
pub struct Ahead(Range<usize>);

impl Ahead {
    #[inline(always)]
    pub fn of(bytes: &[u8]) -> Self {
        Self(bytes.as_ptr_range().start.addr()..bytes.as_ptr_range().end.addr())
    }

    #[inline(always)]
    pub fn lines(&self) -> usize {
        self.0.len().div_ceil(LINE_BYTES)
    }

    /// Splits off the next `lines` cache lines.
    #[inline(always)]
    pub fn take(&mut self, lines: usize) -> Self {
        let end = self.0.end.min(self.0.start + lines * LINE_BYTES);
        Self(std::mem::replace(&mut self.0.start, end)..end)
    }

    /// Fetches the next `lines` cache lines.
    #[inline(always)]
    pub fn fetch(&mut self, lines: usize) {
        self.take(lines).0.step_by(LINE_BYTES).for_each(prefetch);
    }
}
