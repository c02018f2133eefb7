//! How often a column takes its commonest value. Rain, claims and rare events are mostly one value, and that is as good
//! as always 0, the least or the greatest. Counting just those is exact in any order, and merges.

use crate::kernel::vectorised;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Ties {
    /// The values that were looked at. There are none in moments from before version 3.
    pub values: u64,
    pub zeros: u64,
    /// Each with the number of values that equal it.
    pub least: (f64, u64),
    pub greatest: (f64, u64),
}

impl Ties {
    /// What is to be merged in for more `values`, of which so many are `present` and `zeros`. Their least and greatest are
    /// counted only if they reach the ends so far, which few tiles of a measured column do.
    pub(super) fn of_more(&self, values: &[f64], present: u64, zeros: u64, [least, greatest]: [f64; 2]) -> Self {
        let count = |end: f64| vectorised!(values.iter().map(|&value| u64::from(value == end)).sum());
        let at_least = if self.values == 0 || least <= self.least.0 { count(least) } else { 0 };
        let at_greatest = if self.values == 0 || greatest >= self.greatest.0 { count(greatest) } else { 0 };
        // Infinities cannot be stored.
        let [least, greatest] = [least, greatest].map(|value| value.clamp(f64::MIN, f64::MAX));
        Self { values: present, zeros, least: (least, at_least), greatest: (greatest, at_greatest) }
    }

    pub fn merge(&mut self, other: &Self) {
        if other.values == 0 {
            return;
        }
        if self.values == 0 {
            *self = *other;
            return;
        }
        self.values += other.values;
        self.zeros += other.zeros;
        if other.least.0 < self.least.0 {
            self.least = other.least;
        } else if other.least.0 == self.least.0 {
            self.least.1 += other.least.1;
        }
        if other.greatest.0 > self.greatest.0 {
            self.greatest = other.greatest;
        } else if other.greatest.0 == self.greatest.0 {
            self.greatest.1 += other.greatest.1;
        }
    }

    /// The values that differ from the commonest of the three.
    pub fn varying(&self) -> u64 {
        self.values - self.zeros.max(self.least.1).max(self.greatest.1)
    }

    /// The values that are none of the three.
    pub fn untied(&self) -> u64 {
        let inner_zeros = if self.least.0 == 0.0 || self.greatest.0 == 0.0 { 0 } else { self.zeros };
        self.values.saturating_sub(self.least.1 + self.greatest.1 + inner_zeros)
    }
}
