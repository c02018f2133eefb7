//! What a training pass notes of the columns that are no features, so that they too can be watched for drift.

use super::spread::Spread;

#[derive(Debug, Clone, Default)]
pub struct Watched {
    pub weights: Spread,
    /// The rows of each class, if the classes were known before the pass. Otherwise they are levels.
    pub class_rows: Vec<u64>,
    /// For each group, the value that its first target has had in every row, or NaN if it has varied. Moments from before
    /// version 3 have none.
    pub group_constants: Vec<f64>,
}

impl Watched {
    /// Adds all of `other` but its groups.
    pub(super) fn merge_rows(&mut self, other: &Self) {
        self.weights.merge(&other.weights);
        self.class_rows.resize(self.class_rows.len().max(other.class_rows.len()), 0);
        for (ours, theirs) in self.class_rows.iter_mut().zip(&other.class_rows) {
            *ours += theirs;
        }
    }

    /// Notes a target of each of `groups`, of which `known` were there before. New groups come in the order of their numbers.
    pub fn note_groups(&mut self, known: usize, groups: &[u32], targets: impl Iterator<Item = f64>) {
        self.group_constants.resize(known, f64::NAN);
        for (&group, target) in groups.iter().zip(targets) {
            match self.group_constants.get_mut(group as usize) {
                Some(constant) if *constant != target => *constant = f64::NAN,
                Some(_) => {}
                None => self.group_constants.push(target),
            }
        }
    }
}
