//! Decides, on the calling thread, when each job starts and when its result is merged.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::sync::mpsc::Receiver;

use super::gauge::is_command;
use super::job::{Collector, Halt, Job, Need};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};

/// Several jobs together leave one part in this many of the free memory. That is for merging, and for what they take
/// beyond their declarations before it is noticed.
const SPARE_SHARE: usize = 4;

/// How a run of jobs ended, if none failed.
pub enum Ending {
    AllMerged,
    /// The memory ran short while this many jobs were not yet merged. Those have been dropped.
    ShortOfMemory(usize),
}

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
    /// The budget that the jobs share, as the collector last gave it.
    budget: Budget,
}

impl<T> Schedule<T> {
    /// At most `most_started` jobs will have started and not yet been merged.
    pub fn new(threads: usize, most_started: usize, budget: Budget) -> Self {
        Self {
            started: VecDeque::new(),
            most_started,
            running: 0,
            // A few jobs wait in the queue, so that no worker waits for the calling thread.
            most_running: (3 * threads).div_ceil(2),
            merged: 0,
            held: 0,
            budget,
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
        halt: &Halt,
    ) -> Result<Ending> {
        loop {
            halt.monitor.check()?;
            self.start_jobs(jobs, &dispatch, collector, halt)?;
            if self.started.is_empty() {
                return Ok(Ending::AllMerged);
            }
            halt.set_limit(self.limit(collector.can_repeat_jobs()));
            // This comes before the merge, as the oldest job may have been halted for it.
            if halt.is_over_limit() {
                return Ok(Ending::ShortOfMemory(self.holders()));
            }
            self.merge_oldest(collector)?;
            self.receive_results(finished);
        }
    }

    /// The started jobs that hold any memory.
    fn holders(&self) -> usize {
        self.started.iter().filter(|job| job.need.running > 0 || job.need.result > 0).count()
    }

    /// What several jobs may declare together.
    fn shared(&self) -> usize {
        self.budget.free() - self.budget.free() / SPARE_SHARE
    }

    /// The measured memory past which the jobs are too many.
    fn crowded_at(&self) -> usize {
        self.budget.total() - self.budget.for_threads() - self.budget.free() / SPARE_SHARE
    }

    /// The measured memory past which the jobs are halted.
    fn limit(&self, can_repeat_jobs: bool) -> usize {
        if can_repeat_jobs && self.holders() > 1 {
            self.crowded_at()
        } else if is_command() {
            // Half of the threads' share is for what the jobs take before they notice.
            self.budget.total() - self.budget.for_threads() / 2
        } else {
            usize::MAX
        }
    }

    /// Starts jobs, in order, until the next one has to wait.
    fn start_jobs<J>(
        &mut self,
        jobs: &mut Peekable<impl Iterator<Item = Result<Job<J, T>>>>,
        dispatch: &impl Fn(Assignment<J>, usize),
        collector: &impl Collector<J, T>,
        halt: &Halt,
    ) -> Result<()> {
        // Looking at the next job also lets its source read ahead.
        while let Some(job) = jobs.peek() {
            let (budget, need) = match job.as_ref().map_err(Error::clone).and_then(|job| collector.admit(job)) {
                Ok(admitted) => admitted,
                Err(error) if self.started.is_empty() => return Err(error),
                // The earlier jobs go first: they may free memory, or fail with an earlier error.
                Err(_) => break,
            };
            self.budget = budget;
            if !self.has_memory_for(need)? || self.is_full() {
                break;
            }
            if !self.started.is_empty() && halt.gauge.exceeds(self.crowded_at()) {
                break;
            }
            let Some(Ok(job)) = jobs.next() else { break };
            self.start(job, need, dispatch);
        }
        Ok(())
    }

    /// Whether a job fits beside the started ones. It is an error if it does not fit even alone.
    fn has_memory_for(&self, need: Need) -> Result<bool> {
        if self.started.is_empty() {
            self.budget.reserve(need.running.saturating_add(need.result), "reading this input")?;
            return Ok(true);
        }
        Ok(need.running.saturating_add(need.result + self.held) <= self.shared())
    }

    fn is_full(&self) -> bool {
        self.running >= self.most_running || self.started.len() >= self.most_started
    }

    /// Maps keep within a job's even share of half the budget, so that they keep no other job waiting.
    fn room_for_maps(&self, need: Need) -> usize {
        let even_share = self.budget.free() / (2 * self.most_running);
        let share = even_share.min(self.shared().saturating_sub(self.held));
        need.mappable.min(share.saturating_sub(need.running + need.result))
    }

    fn start<J>(&mut self, job: Job<J, T>, mut need: Need, dispatch: &impl Fn(Assignment<J>, usize)) {
        let room = self.room_for_maps(need);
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
