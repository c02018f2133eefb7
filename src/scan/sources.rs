//! Tells when two scans hold the same rows, which a merge would count twice.
//!
//! A scan lists a hash of each file's moments. Another release may sum a file to other bits, so a scan that an earlier
//! one stored also lists its *outline*: a hash of all its moments, rounded. That has 64 bits, where the others have 128.

use std::collections::HashSet;

use super::shard::Scan;
use crate::kernel::Real;
use crate::moments::{Moments, Precision, Variable};
use crate::runtime::hash::fingerprint;
use crate::terms::Recipe;

/// Fewer rows than this can have the same sums by chance.
const FEWEST_ROWS: u64 = 20;

/// A hash of how each plain number and each level varies with the last column of numbers, which is usually the target.
/// Crosses are left out, as releases sum those in different forms.
fn outline<R: Real>(moments: &Moments<R>, recipe: &Recipe) -> Option<u128> {
    let (layout, tally) = (recipe.layout(), &moments.tally);
    let last = Variable::Dense(layout.shape.numbers().checked_sub(1)?);
    if tally.rows < FEWEST_ROWS {
        return None;
    }
    let mut variables = vec![last];
    for (id, _) in layout.terms.each_term().filter(|(_, term)| term.is_plain()) {
        variables.extend(layout.numbers_of(id).map(Variable::Dense));
    }
    for &level in tally.levels.in_order() {
        if layout.label == Some(level.category) || !layout.terms[layout.term_of(level.category)].has_cells() {
            variables.push(Variable::Indicator(level.into()));
        }
    }
    let mut sums = moments.pooled();
    sums.impute_means();
    let covariance = |variable| (sums.comoment(variable, last) / sums.weight).to_f64() as f32;
    let mut covariances = Vec::from_iter(variables.into_iter().map(covariance));
    covariances.sort_by(f32::total_cmp);
    (covariance(last) > 0.0).then(|| (fingerprint(&(tally.rows, tally.times, covariances)) as u64).into())
}

impl Scan {
    pub(crate) fn outline(&self) -> Option<u128> {
        match &self.moments {
            Precision::Plain(moments) => outline(moments, &self.choice.recipe),
            Precision::Precise(moments) => outline(moments, &self.choice.recipe),
        }
    }

    fn lists_outline_of(&self, other: &Self) -> bool {
        let has_outlines = self.sources.iter().any(|&source| source <= u64::MAX.into());
        has_outlines && other.outline().is_some_and(|outline| self.sources.contains(&outline))
    }

    pub(super) fn has_source_of(&self, other: &Self) -> bool {
        let ours = HashSet::<_>::from_iter(&self.sources);
        other.sources.iter().any(|source| ours.contains(source))
            || self.lists_outline_of(other)
            || other.lists_outline_of(self)
    }
}
