//! What a caller of the workers deals in: jobs, their memory, and the collector of their results.

use std::sync::atomic::{AtomicBool, Ordering};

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
}

/// Tells a running job that its result is no longer wanted.
pub struct Halt<'a> {
    is_halted: AtomicBool,
    monitor: &'a Monitor,
}

impl<'a> Halt<'a> {
    pub(super) fn new(monitor: &'a Monitor) -> Self {
        Self { is_halted: AtomicBool::new(false), monitor }
    }

    pub(super) fn stop_all(&self) {
        self.is_halted.store(true, Ordering::Relaxed);
    }

    /// Fails if the run was cancelled or has ended.
    pub fn check(&self) -> Result<()> {
        self.monitor.check()?;
        if self.is_halted.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Cancelled, "halted"));
        }
        Ok(())
    }
}
