//! The result of a search for files, on disk or in a store.

use super::blob::Found;
use super::clutter::PassedOver;

/// The files that some paths name, and what lay among them and is not read.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<Found>,
    pub passed_over: Vec<PassedOver>,
}

impl Listing {
    pub(super) fn pass_over(&mut self, name: impl ToString, reason: &'static str) {
        self.passed_over.push(PassedOver { name: name.to_string(), reason });
    }
}
