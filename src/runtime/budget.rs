//! The memory budget: what a run may hold, and the refusal when a job needs more.

use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::system::{control_group_limit, peak_with_parents};
pub use crate::runtime::system::{peak_memory, release_free_memory};

const MIB: usize = 1 << 20;
const MIB_PER_GIB: usize = 1 << 10;
/// The program's code, stack and small allocations. Of the code, from 18 to 27 MiB are resident, by the size of the pages
/// in which the system has cached it. A quarter of a budget is set aside for them, within these limits, so that a
/// small job still runs in a small one.
const LEAST_PROGRAM_BYTES: usize = 26 * MIB;
const MOST_PROGRAM_BYTES: usize = 32 * MIB;

/// What a refusal leaves for reading the rows, if it comes before that is known.
pub const ROOM_TO_READ: usize = 64 * MIB;

/// One part in this many of a budget is for what the threads keep between jobs, however many they are. So no choice or
/// refusal that goes by the rest depends on their number.
const THREADS_SHARE: usize = 16;

/// The memory that a machine is taken to have if it does not say.
const UNKNOWN_MACHINE_BYTES: u64 = 2 << 30;

/// A limit in bytes, and how much of it is already set aside.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    total: usize,
    held: usize,
    /// What is expected to be held at the run's peak, or 0 if that is not known.
    expected: usize,
}

impl Budget {
    /// `bytes`, or half of what the machine or its container allows.
    pub fn new(bytes: Option<usize>) -> Self {
        static ALLOWED: LazyLock<u64> = LazyLock::new(allowed_memory);
        let total = bytes.unwrap_or_else(|| (*ALLOWED / 2) as usize);
        Self { total, held: program_bytes(total), expected: 0 }
    }

    pub fn total(self) -> usize {
        self.total
    }

    pub fn held(self) -> usize {
        self.held
    }

    pub fn free(self) -> usize {
        (self.total - self.for_threads()).saturating_sub(self.held)
    }

    /// The part that is set aside for the threads' stacks, and for what their allocator keeps.
    pub fn for_threads(self) -> usize {
        self.total / THREADS_SHARE
    }

    /// The same budget, whose refusals name the smallest with room for `bytes` more. A run is then not refused a stage further on.
    pub fn expecting(self, bytes: usize) -> Self {
        Self { expected: self.expected.max(self.held.saturating_add(bytes)), ..self }
    }

    /// Calls [`release_free_memory`], unless the process has only ever held a small share of the budget. Taking that
    /// memory again costs time.
    pub fn release_free_memory(self) {
        const SMALL_SHARE: u64 = 8;
        if peak_with_parents() > self.total as u64 / SMALL_SHARE {
            release_free_memory();
        }
    }

    /// The budget that a refusal names: one with room for `bytes` more, and for what is expected.
    pub fn needed_for(self, bytes: usize) -> usize {
        let of_job = self.held.saturating_add(bytes).max(self.expected) - program_bytes(self.total);
        // A larger budget sets more aside for the program, so this goes on until the two agree.
        let mut needed = 0;
        loop {
            let held = of_job.saturating_add(program_bytes(needed));
            let with_threads = held.saturating_add(held.div_ceil(THREADS_SHARE - 1));
            if with_threads == needed {
                return needed;
            }
            needed = with_threads;
        }
    }

    /// What is left, if anything, once `bytes` are set aside.
    pub fn less(self, bytes: usize) -> Self {
        Self { held: self.held.saturating_add(bytes), ..self }
    }

    /// Fails unless there is room for `bytes`. The refusal names a budget with room for `with_the_rest`, so that the next
    /// run is not refused a stage further on.
    pub fn check(self, bytes: usize, with_the_rest: usize, purpose: &str) -> Result<()> {
        if bytes > self.free() { self.reserve(with_the_rest, purpose).map(drop) } else { Ok(()) }
    }

    /// What is left once `bytes` are set aside for `purpose`.
    pub fn reserve(self, bytes: usize, purpose: &str) -> Result<Self> {
        let left = self.less(bytes);
        if left.held <= self.total - self.for_threads() {
            return Ok(left);
        }
        let needed = size_text(self.needed_for(bytes));
        let total = size_text(self.total);
        let message = format!("{purpose} needs a budget of {needed}, and the budget is {total}; raise --memory");
        Err(Error::new(ErrorKind::TooLarge, message))
    }
}

fn program_bytes(budget: usize) -> usize {
    (budget / 4).clamp(LEAST_PROGRAM_BYTES, MOST_PROGRAM_BYTES)
}

/// The machine's memory in bytes, or the least limit that is set for the process.
fn allowed_memory() -> u64 {
    let only_ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let Ok(system) = System::new_with_specifics(only_ram) else {
        return UNKNOWN_MACHINE_BYTES;
    };
    let limits = [control_group_limit(), getrlimit(Resource::As).current, getrlimit(Resource::Data).current];
    limits.into_iter().flatten().fold(system.total_memory(), u64::min)
}

/// A size as `--memory` takes it, rounded up.
pub fn size_text(bytes: usize) -> String {
    let mib = bytes.div_ceil(MIB);
    if mib < 10 * MIB_PER_GIB { format!("{mib}M") } else { format!("{}G", mib.div_ceil(MIB_PER_GIB)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_that_a_refusal_names_has_room() {
        for bytes in [0, 1, 15 * MIB, 70 * MIB, 100 * MIB + 7, 1 << 40] {
            let named = Budget::new(Some(MIB)).needed_for(bytes);
            assert!(Budget::new(Some(named)).reserve(bytes, "it").is_ok(), "{bytes}");
            assert!(Budget::new(Some(named - 8)).reserve(bytes, "it").is_err(), "{bytes}");
        }
    }
}
