//! A number that is part of a term.

use std::hash::{Hash, Hasher};

/// It is compared and hashed by its bits, so that terms can be keys.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub struct Exact(pub f64);

impl PartialEq for Exact {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Exact {}

impl Hash for Exact {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// The shortest text that reads back as the same number.
impl std::fmt::Display for Exact {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let is_ordinary = self.0 == 0.0 || (1e-5..1e16).contains(&self.0.abs());
        if is_ordinary { write!(f, "{}", self.0) } else { write!(f, "{:e}", self.0) }
    }
}
