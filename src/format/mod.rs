//! Stored formats.

mod envelope;
mod moments;

pub use envelope::{Body, Envelope};
pub use moments::take_moments;
