//! Measures the memory that a run holds. Jobs start by what they declare, but how many levels or groups a unit has is
//! not known until it is read. The gauge shows when the declarations have fallen short.
//!
//! Only Linux tells the resident memory. Elsewhere the gauge stays at its least, and jobs go by what they declare.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use crate::runtime::system::{release_free_memory, resident_memory};

/// What the program holds before it does anything, and what its code comes to in a run.
const BYTES_AT_START: usize = 6 << 20;
const CODE_BYTES: usize = 16 << 20;
/// No thread fills fresh memory faster than this many bytes in a microsecond.
const FASTEST_GROWTH: usize = 8 << 10;
/// The least time between two measurements, in microseconds. One takes about ten.
const LEAST_INTERVAL: usize = 250;

/// What the process held when the command took it over.
static BEFORE_THE_COMMAND: OnceLock<usize> = OnceLock::new();

/// Says that from now on all the memory of the process is the run's. Its allocator is then tuned to the budget, and a
/// run that is measured to outgrow the budget is refused. A library can do neither to the program that calls it.
pub fn take_over_memory() {
    BEFORE_THE_COMMAND.get_or_init(|| resident_memory().unwrap_or_default().all);
}

pub(super) fn is_command() -> bool {
    BEFORE_THE_COMMAND.get().is_some()
}

pub(super) struct Gauge {
    /// The anonymous memory of the calling program, if the run is a library's.
    callers: usize,
    /// Below this the memory is of no concern, so it is measured only when the threads could have come that far.
    concern: usize,
    threads: usize,
    started: Instant,
    /// The latest measurement, and the microseconds from `started` to when the next is due.
    latest: AtomicUsize,
    due: AtomicU64,
}

impl Gauge {
    /// `held` is what the run holds already, as far as it knows.
    pub fn new(held: usize, concern: usize, threads: usize) -> Self {
        let anonymous = resident_memory().unwrap_or_default().anonymous;
        let callers = anonymous.saturating_sub(held.saturating_sub(CODE_BYTES));
        Self { callers, concern, threads, started: Instant::now(), latest: 0.into(), due: 0.into() }
    }

    fn measure(&self) -> usize {
        let resident = resident_memory().unwrap_or_default();
        match BEFORE_THE_COMMAND.get() {
            Some(&before) => resident.all.saturating_sub(before) + BYTES_AT_START,
            None => resident.anonymous.saturating_sub(self.callers) + CODE_BYTES,
        }
    }

    /// Whether the run holds more than `limit`, even once its freed memory has been handed back.
    pub fn exceeds(&self, limit: usize) -> bool {
        let now = self.started.elapsed().as_micros() as u64;
        if now < self.due.load(Relaxed) && self.latest.load(Relaxed) <= limit {
            return false;
        }
        let mut held = self.measure();
        if held > limit {
            release_free_memory();
            held = self.measure();
        }
        let interval = self.concern.saturating_sub(held) / (FASTEST_GROWTH * self.threads);
        self.latest.store(held, Relaxed);
        self.due.store(now + interval.max(LEAST_INTERVAL) as u64, Relaxed);
        held > limit
    }
}
