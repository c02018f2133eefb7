//! What a caller of the workers deals in: jobs, their memory, and the collector of their results.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::gauge::Gauge;
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::monitor::Monitor;

/// The memory that a job takes, in bytes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Need {
    /// What the job holds while it runs.
    pub running: usize,
    /// What its result holds until it is merged.
    pub result: usize,
    /// The further memory that it could use, to map its input.
    pub mappable: usize,
}

/// Something for a worker to do, or a result that only has to be merged in its turn.
pub enum Job<J, T> {
    Run(J),
    Ready(T),
}

/// What a run of jobs does on the calling thread.
pub trait Collector<J, T> {
    /// The budget that jobs share just now, and what `job` takes from it.
    fn admit(&self, job: &Job<J, T>) -> Result<(Budget, Need)>;
    /// Takes the next result, in the order of the jobs.
    fn merge(&mut self, result: T) -> Result<()>;
    /// Whether jobs that were dropped can be made and run again.
    fn can_repeat_jobs(&self) -> bool;
    /// What a refusal says that the memory was needed for.
    fn purpose(&self) -> String;
}

/// Tells a running job that its result is no longer wanted.
pub struct Halt<'a> {
    is_halted: AtomicBool,
    /// Whether the run has been measured to hold more than `limit`.
    is_over_limit: AtomicBool,
    limit: AtomicUsize,
    pub(super) gauge: &'a Gauge,
    pub(super) monitor: &'a Monitor,
}

impl<'a> Halt<'a> {
    pub(super) fn new(gauge: &'a Gauge, monitor: &'a Monitor) -> Self {
        Self { is_halted: false.into(), is_over_limit: false.into(), limit: usize::MAX.into(), gauge, monitor }
    }

    pub(super) fn stop_all(&self) {
        self.is_halted.store(true, Ordering::Relaxed);
    }

    /// Sets the memory past which all jobs are halted.
    pub(super) fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Ordering::Relaxed);
    }

    /// Whether the run has passed its limit, now or earlier.
    pub(super) fn is_over_limit(&self) -> bool {
        if !self.is_over_limit.load(Ordering::Relaxed) && self.gauge.exceeds(self.limit.load(Ordering::Relaxed)) {
            self.is_over_limit.store(true, Ordering::Relaxed);
        }
        self.is_over_limit.load(Ordering::Relaxed)
    }

    /// Fails if the run was cancelled, has ended, or is short of memory.
    pub fn check(&self) -> Result<()> {
        self.monitor.check()?;
        if self.is_halted.load(Ordering::Relaxed) || self.is_over_limit() {
            return Err(Error::new(ErrorKind::Cancelled, "halted"));
        }
        Ok(())
    }
}
