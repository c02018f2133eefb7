//! Sums as they are stored. The table of counts is its size, and each entry that is not zero with the zeros before it.

use serde::ser::SerializeSeq;
use serde::{Deserialize, Serialize, Serializer};

use super::Sums;
use crate::kernel::{Real, Triangle};
use crate::tally::{Group, Indicator, Tally};

/// A time over the shortest half-life is far below this.
const LARGEST_EXPONENT: u64 = 1 << 60;

struct Entries<'a, R>(&'a [R]);

impl<R: Real> Serialize for Entries<'_, R> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let entries = || self.0.iter().enumerate().filter(|(_, count)| count.to_f64() != 0.0);
        let mut sequence = to.serialize_seq(Some(entries().count()))?;
        let mut next = 0;
        for (at, count) in entries() {
            sequence.serialize_element(&(at - next, count))?;
            next = at + 1;
        }
        sequence.end()
    }
}

pub(super) fn without_zeros<R: Real, S: Serializer>(counts: &Triangle<R>, to: S) -> Result<S::Ok, S::Error> {
    (counts.size(), Entries(counts.values())).serialize(to)
}

/// The fields of [`Sums`], not yet checked.
#[derive(Deserialize)]
#[serde(bound = "")]
pub struct StoredSums<R: Real> {
    pub rows: u64,
    weight: R,
    exponent: i64,
    square_weight: f64,
    log_weight: f64,
    origins: Vec<f64>,
    means: Vec<R>,
    varies: Vec<bool>,
    gram: Triangle<R>,
    groups: Vec<R>,
    indicators: usize,
    counts: Vec<(usize, R)>,
    gaps: Vec<Option<u32>>,
}

impl<R: Real> StoredSums<R> {
    /// The sums, if they are those of `numbers` dense columns and of the first indicators of `tally`.
    pub fn checked(self, numbers: usize, tally: &Tally) -> Option<Sums<R>> {
        let lengths = [self.origins.len(), self.means.len(), self.varies.len(), self.gaps.len(), self.gram.size()];
        if lengths != [numbers; 5] || self.indicators > tally.indicators.len() {
            return None;
        }
        let gaps_of = |j: usize| {
            let indicator = tally.indicators.get_index_of(&Indicator(Group::Gaps(j as u32), String::new()));
            indicator.filter(|&indicator| indicator < self.indicators).map(|indicator| indicator as u32)
        };
        let is_sound = self.gram.values().len() == numbers * (numbers + 1) / 2
            && self.groups.len() == numbers * self.indicators
            && self.gaps.iter().enumerate().all(|(j, &gaps)| gaps == gaps_of(j))
            && self.exponent.unsigned_abs() < LARGEST_EXPONENT
            && (self.rows == 0 || self.weight.to_f64() > 0.0);
        if !is_sound {
            return None;
        }
        let mut counts = Triangle::zeros(self.indicators);
        let mut places = counts.values_mut().iter_mut();
        for (zeros, count) in self.counts {
            *places.nth(zeros)? = count;
        }
        let Self {
            rows, weight, exponent, square_weight, log_weight, origins, means, varies, gram, groups, gaps, ..
        } = self;
        Some(Sums {
            rows,
            weight,
            exponent,
            square_weight,
            log_weight,
            origins,
            means,
            varies,
            gram,
            groups,
            counts,
            gaps,
        })
    }
}
