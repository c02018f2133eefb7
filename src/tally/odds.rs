//! How well probabilities hold: a histogram of the rows by their predicted log odds, with their outcomes.

use serde::Serialize;

/// The bins are this wide in the log odds, and reach that far on either side of 0. Rows beyond are in the outermost.
const WIDTH: f64 = 1.0 / 32.0;
const REACH: f64 = 16.0;
const BINS: usize = (2.0 * REACH / WIDTH) as usize;
/// A table has a row for each of this many equal parts of the rows.
const PARTS: usize = 10;

/// One tenth of the rows, by their predicted probability.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CalibrationRow {
    /// Their mean predicted probability.
    pub predicted: f64,
    /// The share of them that had the event.
    pub observed: f64,
    /// That share over the share among all the rows.
    pub lift: f64,
    /// The share of all the events that is in this tenth and in those of higher probability.
    pub captured: f64,
}

#[derive(Debug, Clone, Default)]
pub struct OddsHistogram {
    /// Each bin's Σw, Σw·target and Σw·probability. There are none until there is a row.
    pub(crate) bins: Vec<[f64; 3]>,
}

impl OddsHistogram {
    pub const BYTES: usize = BINS * size_of::<[f64; 3]>();

    /// Adds a row whose `probability` has these log `odds`. Its `target` is from 0 to 1.
    #[inline]
    pub fn add(&mut self, odds: f64, probability: f64, target: f64, weight: f64) {
        self.bins.resize(BINS, [0.0; 3]);
        let bin = &mut self.bins[(((odds + REACH) / WIDTH) as usize).min(BINS - 1)];
        *bin = [bin[0] + weight, bin[1] + weight * target, bin[2] + weight * probability];
    }

    /// Adds the rows of `other`, with their weights multiplied by `factor`.
    pub fn merge(&mut self, other: &Self, factor: f64) {
        self.bins.resize(self.bins.len().max(other.bins.len()), [0.0; 3]);
        for (ours, theirs) in self.bins.as_flattened_mut().iter_mut().zip(other.bins.as_flattened()) {
            *ours += factor * theirs;
        }
    }

    /// The area under the ROC curve, in which the rows of one bin are ties. There is none unless both outcomes occur.
    pub fn auc(&self) -> Option<f64> {
        let [mut negatives, mut positives, mut ordered_pairs] = [0.0; 3];
        for &[weight, events, _] in &self.bins {
            ordered_pairs += events * (negatives + (weight - events) / 2.0);
            negatives += weight - events;
            positives += events;
        }
        Some(ordered_pairs / (positives * negatives)).filter(|auc| auc.is_finite())
    }

    /// The ROC curve: from the highest probability down, the shares of the rows without the event and of those with it that have been
    /// passed. It is empty unless both outcomes occur.
    pub fn roc(&self) -> Vec<[f64; 2]> {
        let mut points = vec![[0.0; 2]];
        let [mut negatives, mut positives] = [0.0; 2];
        for &[weight, events, _] in self.bins.iter().rev().filter(|bin| bin[0] > 0.0) {
            negatives += weight - events;
            positives += events;
            points.push([negatives, positives]);
        }
        points.retain(|_| negatives > 0.0 && positives > 0.0);
        points.into_iter().map(|[x, y]| [x / negatives, y / positives]).collect()
    }

    /// The tenths of the rows, from the highest probability down. The rows of one bin are shared among the tenths that they
    /// span. It is empty if there are no rows.
    pub fn table(&self) -> Vec<CalibrationRow> {
        let total = |place: usize| self.bins.iter().map(|bin| bin[place]).sum::<f64>();
        let (part, all_events) = (total(0) / PARTS as f64, total(1));
        if part <= 0.0 {
            return Vec::new();
        }
        let mut parts = [[0.0; 2]; PARTS];
        let mut start = 0.0;
        for &[weight, events, probabilities] in self.bins.iter().rev() {
            let end = start + weight;
            for (number, sums) in parts.iter_mut().enumerate() {
                let overlap = end.min((number + 1) as f64 * part) - start.max(number as f64 * part);
                if overlap > 0.0 {
                    *sums = [sums[0] + overlap / weight * events, sums[1] + overlap / weight * probabilities];
                }
            }
            start = end;
        }
        let mut captured = 0.0;
        let row = |[events, probabilities]: [f64; 2]| {
            let share = if all_events > 0.0 { events / all_events } else { 0.0 };
            captured = f64::min(captured + share, 1.0);
            CalibrationRow {
                predicted: probabilities / part,
                observed: events / part,
                lift: share * PARTS as f64,
                captured,
            }
        };
        parts.map(row).to_vec()
    }
}
