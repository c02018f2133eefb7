//! Decides, on the calling thread, when each job starts and when its result is merged.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::sync::mpsc::Receiver;

use super::job::{Collector, Job, Need};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::runtime::monitor::Monitor;

/// For each thread, the most jobs that may have started and not yet been merged.
const UNMERGED_PER_THREAD: usize = 4;

/// A job on its way to a worker.
pub struct Assignment<J> {
    /// Its place in the order of all jobs.
    pub number: usize,
    pub job: J,
    /// The memory that it may use to map its input.
    pub room: usize,
}

/// A result on its way back from a worker.
pub struct Finished<T> {
    pub number: usize,
    pub result: Result<T>,
}

/// A job that has started and is not yet merged.
struct Started<T> {
    need: Need,
    /// Its result, once it has finished.
    result: Option<Result<T>>,
}

pub struct Schedule<T> {
    /// The oldest comes first.
    started: VecDeque<Started<T>>,
    most_started: usize,
    /// The jobs that are in the queue or on a worker.
    running: usize,
    most_running: usize,
    /// The jobs merged so far, which is also the number of the first in `started`.
    merged: usize,
    /// The memory that the started jobs and their results hold.
    held: usize,
}

impl<T> Schedule<T> {
    pub fn new(threads: usize) -> Self {
        Self {
            started: VecDeque::new(),
            most_started: UNMERGED_PER_THREAD * threads,
            running: 0,
            // A few jobs wait in the queue, so that no worker waits for the calling thread.
            most_running: (3 * threads).div_ceil(2),
            merged: 0,
            held: 0,
        }
    }

    /// Starts and merges every job, or stops at the first error in their order.
    ///
    /// `dispatch` hands a job to the workers, and is told how many others are running. The results come back through
    /// `finished`.
    pub fn run<J>(
        &mut self,
        jobs: &mut Peekable<impl Iterator<Item = Result<Job<J, T>>>>,
        dispatch: impl Fn(Assignment<J>, usize),
        finished: &Receiver<Finished<T>>,
        collector: &mut impl Collector<J, T>,
        monitor: &Monitor,
    ) -> Result<()> {
        loop {
            monitor.check()?;
            self.start_jobs(jobs, &dispatch, collector)?;
            if self.started.is_empty() {
                return Ok(());
            }
            self.merge_oldest(collector)?;
            self.receive_results(finished);
        }
    }

    /// Starts jobs, in order, until the next one has to wait.
    fn start_jobs<J>(
        &mut self,
        jobs: &mut Peekable<impl Iterator<Item = Result<Job<J, T>>>>,
        dispatch: &impl Fn(Assignment<J>, usize),
        collector: &impl Collector<J, T>,
    ) -> Result<()> {
        // Looking at the next job also lets its source read ahead.
        while let Some(job) = jobs.peek() {
            let admitted = match job {
                Ok(job) => collector.admit(job),
                Err(error) => Err(error.clone()),
            };
            let (budget, need) = match admitted {
                Ok(admitted) => admitted,
                Err(error) if self.started.is_empty() => return Err(error),
                // The earlier jobs go first: they may free memory, or fail with an earlier error.
                Err(_) => break,
            };
            if !self.has_memory_for(need, budget)? || self.is_full() {
                break;
            }
            let Some(Ok(job)) = jobs.next() else { break };
            self.start(job, need, budget, dispatch);
        }
        Ok(())
    }

    /// Whether a job fits beside the started ones. It is an error if it does not fit even alone.
    fn has_memory_for(&self, need: Need, budget: Budget) -> Result<bool> {
        if self.started.is_empty() {
            budget.reserve(need.running.saturating_add(need.result), "reading this input")?;
            return Ok(true);
        }
        Ok(need.running.saturating_add(need.result + self.held) <= budget.free())
    }

    fn is_full(&self) -> bool {
        self.running >= self.most_running || self.started.len() >= self.most_started
    }

    /// Maps keep within a job's even share of half the budget, so that they keep no other job waiting.
    fn room_for_maps(&self, need: Need, budget: Budget) -> usize {
        let even_share = budget.free() / (2 * self.most_running);
        let share = even_share.min(budget.free().saturating_sub(self.held));
        need.mappable.min(share.saturating_sub(need.running + need.result))
    }

    fn start<J>(&mut self, job: Job<J, T>, mut need: Need, budget: Budget, dispatch: &impl Fn(Assignment<J>, usize)) {
        let room = self.room_for_maps(need, budget);
        need.running += room;
        self.held += need.result;
        match job {
            Job::Ready(result) => self.started.push_back(Started { need, result: Some(Ok(result)) }),
            Job::Run(job) => {
                let number = self.merged + self.started.len();
                dispatch(Assignment { number, job, room }, self.running);
                self.started.push_back(Started { need, result: None });
                self.running += 1;
                self.held += need.running;
            }
        }
    }

    /// Merges the result of the oldest job, if that has finished.
    fn merge_oldest<J>(&mut self, collector: &mut impl Collector<J, T>) -> Result<()> {
        let oldest = self.started.pop_front_if(|job| job.result.is_some());
        if let Some(Started { need, result: Some(result) }) = oldest {
            collector.merge(result?)?;
            self.merged += 1;
            self.held -= need.result;
        }
        Ok(())
    }

    /// Takes the results that have come back. If the oldest job is still running, it first waits for any one.
    fn receive_results(&mut self, finished: &Receiver<Finished<T>>) {
        let must_wait = self.started.front().is_some_and(|oldest| oldest.result.is_none());
        if must_wait && let Ok(first) = finished.recv() {
            self.record(first);
        }
        for other in finished.try_iter() {
            self.record(other);
        }
    }

    fn record(&mut self, finished: Finished<T>) {
        let job = &mut self.started[finished.number - self.merged];
        job.result = Some(finished.result);
        self.running -= 1;
        self.held -= job.need.running;
    }
}
