//! Moments: all that the closed form needs to know of some rows. Tiles are folded in, and any two
//! merge into the moments of their rows together. Nothing here knows of lambda or of files.

mod fold;
mod stored;
mod sums;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use fold::Folder;
pub use stored::StoredSums;
pub use sums::Sums;

use crate::kernel::{Double, Real, Triangle};
use crate::tally::Tally;

/// The sums of each fold of cross-validation, or of all rows if there are no folds.
#[derive(Clone, Serialize)]
#[serde(bound = "")]
pub struct Moments<R: Real> {
    pub tally: Tally,
    pub parts: Vec<Sums<R>>,
}

impl<R: Real> Default for Moments<R> {
    fn default() -> Self {
        Self { tally: Tally::default(), parts: Vec::new() }
    }
}

impl<R: Real> Moments<R> {
    pub fn merge(&mut self, other: Self) {
        if self.parts.is_empty() && self.tally.indicators.is_empty() {
            self.parts = other.parts;
            self.tally.merge(&other.tally);
            return;
        }
        let numbers = self.tally.merge(&other.tally);
        for (part, other) in self.parts.iter_mut().zip(other.parts) {
            part.grow(&self.tally);
            part.merge(other, &numbers);
        }
    }

    /// The bytes of one part over `numbers` dense columns and `indicators` indicators.
    pub fn part_bytes(numbers: usize, indicators: usize) -> usize {
        Triangle::<R>::bytes(numbers.saturating_add(indicators).saturating_add(4))
    }

    pub fn bytes(&self) -> usize {
        let part = |part: &Sums<R>| Self::part_bytes(part.numbers(), part.indicators());
        self.tally.bytes() + self.parts.iter().map(part).sum::<usize>()
    }

    /// The sums of all parts but `left_out`. Nothing is ever found by subtraction.
    pub fn pooled(&self, left_out: Option<usize>) -> Sums<R> {
        let same = Vec::from_iter(0..self.tally.indicators.len());
        let mut parts =
            self.parts.iter().enumerate().filter(|(k, _)| Some(*k) != left_out).map(|(_, part)| part.clone());
        let mut total = parts.next().unwrap_or_else(|| Sums::new(0));
        total.grow(&self.tally);
        parts.for_each(|part| total.merge(part, &same));
        total
    }
}

/// Moments in either precision.
#[derive(Clone, Serialize)]
pub enum Precision {
    Plain(Moments<f64>),
    Precise(Moments<Double>),
}

impl Precision {
    pub fn tally(&self) -> &Tally {
        match self {
            Self::Plain(moments) => &moments.tally,
            Self::Precise(moments) => &moments.tally,
        }
    }
}

impl From<Moments<f64>> for Precision {
    fn from(moments: Moments<f64>) -> Self {
        Self::Plain(moments)
    }
}

impl From<Moments<Double>> for Precision {
    fn from(moments: Moments<Double>) -> Self {
        Self::Precise(moments)
    }
}
