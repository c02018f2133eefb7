//! The worker threads. Jobs start in order, as many at once as the memory budget allows, and
//! their results are merged in that same order, so no result depends on the number of threads.
//!
//! A tight budget is met with fewer workers. It limits the threads that are started, and the jobs that start by what
//! each declares. If the jobs are then measured to take more, they are dropped and run again, fewer at a time.

mod gauge;
mod job;
mod queue;
mod schedule;

use std::sync::{Arc, LazyLock, Mutex, mpsc};

use rayon::{ThreadPool, ThreadPoolBuilder};

pub use self::gauge::take_over_memory;
use self::gauge::{Gauge, is_command};
pub use self::job::{Collector, Halt, Job, Need};
use self::queue::Queue;
use self::schedule::{Assignment, Ending, Finished, Schedule};
use crate::runtime::budget::{Budget, release_free_memory, size_text};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::monitor::{Event, Monitor};
use crate::runtime::panics::own_code;
use crate::runtime::system::limit_what_threads_keep;

const MAX_THREADS: usize = 4096;
/// The least that a worker is given for its stack and its allocator's arena.
const THREAD_BYTES: usize = 2 << 20;
/// For each thread, the most jobs that may have started and not yet been merged.
const UNMERGED_PER_THREAD: usize = 4;

/// The threads of the last run that ended, and their process. A program that makes many small calls starts them once.
static IDLE: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

fn take_idle_pool(threads: usize) -> Option<Arc<ThreadPool>> {
    let (process, pool) = IDLE.try_lock().ok()?.take()?;
    if process != std::process::id() {
        // A forked process does not have those threads, so it can neither use nor stop them.
        std::mem::forget(pool);
        return None;
    }
    (pool.current_num_threads() == threads).then_some(pool)
}

impl Drop for Workers {
    fn drop(&mut self) {
        if Arc::strong_count(&self.pool) == 1
            && let Ok(mut idle) = IDLE.try_lock()
        {
            idle.get_or_insert_with(|| (std::process::id(), self.pool.clone()));
        }
    }
}

pub struct Workers {
    pool: Arc<ThreadPool>,
    pub budget: Budget,
    pub monitor: Monitor,
}

impl Workers {
    /// Without `threads` there is one for each core, and without `memory` the budget is half of what the machine allows.
    /// There are no more threads than the budget has room for.
    pub fn new(threads: Option<usize>, memory: Option<usize>, monitor: Monitor) -> Result<Self> {
        static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        let threads = threads.unwrap_or_else(|| *CORES);
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::options(format!("--threads must be from 1 to {MAX_THREADS}")));
        }
        let budget = Budget::new(memory);
        let threads = threads.min(budget.for_threads() / THREAD_BYTES).max(1);
        if is_command() {
            limit_what_threads_keep((budget.for_threads() / threads).max(THREAD_BYTES) / 2);
        }
        let pool = match take_idle_pool(threads) {
            Some(pool) => pool,
            None => {
                let built = ThreadPoolBuilder::new().num_threads(threads).build();
                Arc::new(built.map_err(|error| Error::new(ErrorKind::Io, format!("{error}; lower --threads")))?)
            }
        };
        Ok(Self { pool, budget, monitor })
    }

    /// The same threads, with `bytes` of the budget set aside.
    pub fn less(&self, bytes: usize) -> Self {
        self.with_budget(self.budget.less(bytes))
    }

    pub fn with_budget(&self, budget: Budget) -> Self {
        Self { pool: self.pool.clone(), budget, monitor: self.monitor.clone() }
    }

    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    /// Runs `work` with these threads as rayon's.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    /// Runs every job, and merges the results in order. Of several errors, the first in that order is returned.
    ///
    /// `jobs_left` gives the jobs that the collector has not yet merged. `work` is told how much room its job has for maps.
    pub fn run<J: Send, T: Send, C: Collector<J, T>, I: Iterator<Item = Result<Job<J, T>>>>(
        &self,
        jobs_left: impl Fn(&C) -> I,
        work: impl Fn(J, usize, &Halt) -> Result<T> + Sync,
        collector: &mut C,
    ) -> Result<()> {
        let total = self.budget.total();
        let gauge = Gauge::new(self.budget.held(), total / 2, self.threads());
        let mut most_started = UNMERGED_PER_THREAD * self.threads();
        while let Ending::ShortOfMemory(started) =
            self.attempt(jobs_left(collector), most_started, &gauge, &work, collector)?
        {
            if most_started == 1 || !collector.can_repeat_jobs() {
                let message = format!(
                    "{} has used up the budget of {} so far, and may need a budget of {} or more; raise --memory",
                    collector.purpose(),
                    size_text(total),
                    size_text(total.saturating_mul(2))
                );
                return Err(Error::new(ErrorKind::TooLarge, message));
            }
            most_started = (started / 2).max(1);
            self.monitor.tell(Event::Note("memory is short; going on with fewer workers"));
            release_free_memory();
        }
        Ok(())
    }

    /// Runs and merges jobs until they end, or the memory runs short.
    fn attempt<J: Send, T: Send>(
        &self,
        jobs: impl Iterator<Item = Result<Job<J, T>>>,
        most_started: usize,
        gauge: &Gauge,
        work: &(impl Fn(J, usize, &Halt) -> Result<T> + Sync),
        collector: &mut impl Collector<J, T>,
    ) -> Result<Ending> {
        let halt = Halt::new(gauge, &self.monitor);
        let queue = Queue::new(self.threads());
        let (sender, finished) = mpsc::channel();
        let run_job = &|Assignment { number, job, room }| {
            let result = halt.check().and_then(|()| own_code(|| work(job, room, &halt)));
            sender.send(Finished { number, result }).ok();
        };
        let serve = &|thread: usize| queue.serve(thread, run_job);
        let mut jobs = jobs.fuse().peekable();
        self.pool.in_place_scope(|scope| {
            let dispatch = |assignment, others_running: usize| {
                queue.push(assignment);
                // Each thread's allocator keeps what its jobs freed, so jobs go to as few threads as can run them.
                scope.spawn_broadcast(move |_, thread| {
                    if thread.index() <= others_running {
                        serve(thread.index());
                    }
                });
            };
            let mut schedule = Schedule::new(self.threads(), most_started, self.budget);
            let outcome = schedule.run(&mut jobs, dispatch, &finished, collector, &halt);
            halt.stop_all();
            outcome
        })
    }
}
