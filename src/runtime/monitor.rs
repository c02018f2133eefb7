//! How a caller watches a run, and stops it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::runtime::error::{Error, ErrorKind, Result};

/// Something that happened during a run.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A pass over the input begins.
    Pass {
        /// What the pass is for.
        purpose: &'a str,
        /// The size of the input, if it is known.
        bytes: Option<u64>,
    },
    /// The pass has advanced by this much.
    Read {
        /// Rows read since the last such event.
        rows: u64,
        /// Their share of the input's size.
        bytes: u64,
    },
    /// The pass is over, and work that reads no input begins.
    Solving,
    /// Gradient descent has finished a pass.
    Descent {
        /// The passes so far at this lambda.
        pass: usize,
        /// The lambda being fitted.
        lambda: f64,
        /// The objective's value.
        objective: f64,
        /// The bound on its relative distance from the optimum.
        gap: f64,
    },
    /// Something that a person should read.
    Note(&'a str),
}

type Listener = dyn Fn(Event<'_>) + Send + Sync;

/// A progress callback and a cancel switch. Clones share both.
#[derive(Clone, Default)]
pub struct Monitor {
    listener: Option<Arc<Listener>>,
    cancelled: Arc<AtomicBool>,
}

impl Monitor {
    /// A monitor that calls `listener`, from any thread, for each event.
    pub fn new(listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..Self::default() }
    }

    /// Makes the run save its checkpoint, if it keeps state, and end with [`ErrorKind::Cancelled`].
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Cancelled, "interrupted"));
        }
        Ok(())
    }

    pub(crate) fn tell(&self, event: Event<'_>) {
        if let Some(listener) = &self.listener {
            listener(event);
        }
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").field("cancelled", &self.cancelled).finish_non_exhaustive()
    }
}
