//! The worker threads. Jobs start in order, as many at once as the memory budget allows, and
//! their results are merged in that same order, so no result depends on the number of threads.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};

use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::monitor::Monitor;
use crate::runtime::panics::own_code;

const MAX_THREADS: usize = 4096;
/// A worker's stack and allocator arena.
const THREAD_BYTES: usize = 256 << 10;

pub struct Workers {
    pool: rayon::ThreadPool,
    pub budget: Budget,
    pub monitor: Monitor,
}

/// The memory that a job holds while it runs, and that its result holds until it is merged.
#[derive(Debug, Clone, Copy, Default)]
pub struct Need {
    pub running: usize,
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
    fn merge(&mut self, result: T) -> Result<()>;
}

/// Tells a running job that its result is no longer wanted.
pub struct Halt<'a>(&'a AtomicBool, &'a Monitor);

impl Halt<'_> {
    pub fn check(&self) -> Result<()> {
        self.1.check()?;
        if self.0.load(Ordering::Relaxed) { Err(Error::new(ErrorKind::Cancelled, "halted")) } else { Ok(()) }
    }
}

impl Workers {
    /// Without `threads` there is one for each core, and without `memory` the budget is half of what the machine allows.
    pub fn new(threads: Option<usize>, memory: Option<usize>, monitor: Monitor) -> Result<Self> {
        let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::options(format!("--threads must be from 1 to {MAX_THREADS}")));
        }
        let budget = Budget::new(memory).less(threads * THREAD_BYTES);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|error| Error::new(ErrorKind::Io, format!("{error}; lower --threads")))?;
        Ok(Self { pool, budget, monitor })
    }

    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    /// Runs `work` with these threads as rayon's.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    /// Runs every job, and merges the results in order. Of several errors, the first in that
    /// order is returned. `work` is told how much room its job has for maps.
    pub fn run<J: Send, T: Send>(
        &self,
        jobs: impl Iterator<Item = Result<Job<J, T>>>,
        work: impl Fn(J, usize, &Halt) -> Result<T> + Sync,
        collector: &mut impl Collector<J, T>,
    ) -> Result<()> {
        let halted = AtomicBool::new(false);
        let (halt, work) = (&Halt(&halted, &self.monitor), &work);
        let (sender, finished) = mpsc::channel();
        // A thread that waits for its share of a product takes up other work of the pool. A second
        // job would hold up its first, so jobs have a queue of their own, which a busy thread leaves alone.
        let (queue, is_busy) =
            (Mutex::new(VecDeque::new()), Vec::from_iter((0..self.threads()).map(|_| AtomicBool::new(false))));
        let serve = &|thread: usize| {
            if !is_busy[thread].swap(true, Ordering::Relaxed) {
                while let Some((number, job, room)) = queue.lock().ok().and_then(|mut queue| queue.pop_front()) {
                    sender.send((number, halt.check().and_then(|()| own_code(|| work(job, room, halt))))).ok();
                }
                is_busy[thread].store(false, Ordering::Relaxed);
            }
        };
        let mut jobs = jobs.fuse().peekable();
        // A few jobs wait in the queue, so that no worker waits for this thread.
        let most_running = (3 * self.threads()).div_ceil(2);
        // Started jobs that are not yet merged, with the result of each that has finished.
        let mut started: VecDeque<(Need, Option<Result<T>>)> = VecDeque::new();
        let (mut merged, mut running, mut held) = (0, 0, 0);
        self.pool.in_place_scope(|scope| {
            let mut drive = || loop {
                self.monitor.check()?;
                // Looking at the next job also lets its source read ahead.
                while let Some(job) = jobs.peek() {
                    let admitted = job.as_ref().map_err(Error::clone).and_then(|job| collector.admit(job));
                    let (budget, mut need) = match admitted {
                        Ok((budget, need)) if started.is_empty() => {
                            budget.reserve(need.running.saturating_add(need.result), "reading this input")?;
                            (budget, need)
                        }
                        Ok((budget, need)) if need.running.saturating_add(need.result + held) <= budget.free() => {
                            (budget, need)
                        }
                        Err(error) if started.is_empty() => return Err(error),
                        _ => break,
                    };
                    if running >= most_running || started.len() >= 4 * self.threads() {
                        break;
                    }
                    let Some(Ok(job)) = jobs.next() else { break };
                    // Maps keep within a job's even share of half the budget, so that they keep no other job waiting.
                    let share = (budget.free() / (2 * most_running)).min(budget.free().saturating_sub(held));
                    let room = need.mappable.min(share.saturating_sub(need.running + need.result));
                    need.running += room;
                    held += need.result;
                    match job {
                        Job::Ready(result) => started.push_back((need, Some(Ok(result)))),
                        Job::Run(job) => {
                            queue.lock().unwrap_or_else(PoisonError::into_inner).push_back((
                                merged + started.len(),
                                job,
                                room,
                            ));
                            // Each thread's allocator keeps what its jobs freed, so jobs go to as few threads as can run them.
                            scope.spawn_broadcast(move |_, thread| {
                                if thread.index() <= running {
                                    serve(thread.index())
                                }
                            });
                            started.push_back((need, None));
                            (running, held) = (running + 1, held + need.running);
                        }
                    }
                }
                if let Some((need, Some(result))) = started.pop_front_if(|(_, result)| result.is_some()) {
                    collector.merge(result?)?;
                    merged += 1;
                    held -= need.result;
                } else if started.is_empty() {
                    return Ok(());
                }
                let must_wait = matches!(started.front(), Some((_, None)));
                for (number, result) in finished.iter().take(must_wait.into()).chain(finished.try_iter()) {
                    let (need, slot) = &mut started[number - merged];
                    *slot = Some(result);
                    running -= 1;
                    held -= need.running;
                }
            };
            let outcome = drive();
            halted.store(true, Ordering::Relaxed);
            outcome
        })
    }
}
