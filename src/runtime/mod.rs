//! What any long-running program needs: errors, a memory budget, worker threads, progress, dates, and numbers as text.

pub mod allocator;
pub mod budget;
pub mod error;
pub mod hash;
pub mod monitor;
pub mod panics;
pub mod secrets;
pub mod shelf;
pub mod system;
pub mod time;
pub mod unicode;
pub mod words;
pub mod workers;
