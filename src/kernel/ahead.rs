//! Prefetching. A source notes the memory that its next tile will come from, and the Gram kernel,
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

/// Addresses that will be read soon.
#[derive(Clone, Default)]
pub struct Ahead(Vec<Range<usize>>);

impl Ahead {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Notes up to `length` bytes from `start` on, as far as `bytes` go.
    #[inline]
    pub fn note(&mut self, bytes: &[u8], start: usize, length: usize) {
        let rest = bytes.get(start..).unwrap_or_default();
        self.0.push(rest.as_ptr() as usize..rest.as_ptr() as usize + length.min(rest.len()));
    }

    pub fn lines(&self) -> usize {
        self.0.iter().map(|range| range.len().div_ceil(LINE_BYTES)).sum()
    }

    /// Moves about `lines` cache lines to `to`.
    pub fn split_to(&mut self, mut lines: usize, to: &mut Self) {
        to.clear();
        while let Some(range) = self.0.last_mut().filter(|_| lines > 0) {
            let end = range.end.min(range.start + lines * LINE_BYTES);
            lines -= (end - range.start).div_ceil(LINE_BYTES);
            to.0.push(std::mem::replace(&mut range.start, end)..end);
            self.0.pop_if(|range| range.start >= range.end);
        }
    }

    /// Fetches the next `lines` cache lines.
    #[inline(always)]
    pub fn fetch(&mut self, mut lines: usize) {
        while let Some(range) = self.0.last_mut().filter(|_| lines > 0) {
            let count = lines.min(range.len().div_ceil(LINE_BYTES));
            (0..count).for_each(|line| prefetch(range.start + line * LINE_BYTES));
            (range.start, lines) = (range.start + count * LINE_BYTES, lines - count);
            self.0.pop_if(|range| range.start >= range.end);
        }
    }
}
