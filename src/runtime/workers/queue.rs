//! The queue from which worker threads take their jobs.
//!
//! A thread that waits for its share of a product takes up other work of the pool. A second job would hold up its
//! first, so jobs have a queue of their own, which a busy thread leaves alone.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

pub struct Queue<J> {
    waiting: Mutex<VecDeque<J>>,
    /// For each thread, whether it is inside [`serve`](Self::serve).
    is_busy: Vec<AtomicBool>,
}

impl<J> Queue<J> {
    pub fn new(threads: usize) -> Self {
        let is_busy = (0..threads).map(|_| AtomicBool::new(false)).collect();
        Self { waiting: Mutex::default(), is_busy }
    }

    pub fn push(&self, job: J) {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).push_back(job);
    }

    fn pop(&self) -> Option<J> {
        self.waiting.lock().ok()?.pop_front()
    }

    /// Runs jobs until none is waiting, unless `thread` is already in the middle of one.
    pub fn serve(&self, thread: usize, run: impl Fn(J)) {
        let was_busy = self.is_busy[thread].swap(true, Ordering::Relaxed);
        if was_busy {
            return;
        }
        while let Some(job) = self.pop() {
            run(job);
        }
        self.is_busy[thread].store(false, Ordering::Relaxed);
    }
}
