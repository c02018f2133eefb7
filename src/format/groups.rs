//! The groups of some moments, as they are stored after those.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::moments::StoredMoments;
use super::terms::require;
use crate::kernel::Real;
use crate::moments::{FlatSums, HeldRows, Moments};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::tally::{Category, Tally};
use crate::terms::{Recipe, cell_parts};

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct StoredGroups<'a, R: Real> {
    /// Each one's name and rows.
    names: Vec<(Cow<'a, str>, u64)>,
    /// The moments of the first so many.
    moments: Vec<StoredMoments<'a, R>>,
    flat: Cow<'a, FlatSums>,
    /// Only a state entry has rows that are in neither yet.
    held: Cow<'a, [HeldRows]>,
}

impl<'a, R: Real> StoredGroups<'a, R> {
    pub fn of(moments: &'a Moments<R>) -> Self {
        let groups = &moments.tally.groups;
        Self {
            names: groups.of(Tally::GROUPS).map(|group| (groups.name(group).into(), groups.rows(group))).collect(),
            moments: moments.groups.iter().map(StoredMoments::of).collect(),
            flat: Cow::Borrowed(&moments.flat),
            held: Cow::Borrowed(&moments.held),
        }
    }

    /// Gives them to the moments of all the rows.
    pub fn restore(self, whole: &mut Moments<R>, recipe: &Recipe, mut budget: Budget) -> Result<()> {
        let layout = recipe.layout();
        let tally = &mut whole.tally;
        for (name, rows) in &self.names {
            require(cell_parts(name).count() == recipe.pass.by.len() && *rows <= tally.rows)?;
            let group = tally.groups.intern(Tally::GROUPS, name);
            tally.groups.add_rows(group, *rows);
        }
        require(tally.groups.total() == self.names.len() && self.moments.len() <= self.names.len())?;
        for stored in self.moments {
            let group = stored.restored(&layout, &recipe.pass, budget)?;
            let levels = &group.tally.levels;
            require(levels.in_order().iter().all(|&own| tally.levels.find(own.category, levels.name(own)).is_some()))?;
            budget = budget.less(group.bytes());
            whole.groups.push(group);
        }
        let counts = Vec::from_iter((0..layout.shape.categories).map(|own| tally.levels.count(Category(own))));
        let folds = recipe.pass.folds.as_ref().map_or(1, |folds| folds.count.into());
        require(self.held.iter().all(|rows| rows.are_valid::<R>(layout.shape, self.names.len(), &counts, folds)))?;
        require(self.flat.are_valid::<R>(layout.shape, self.names.len()))?;
        whole.flat = self.flat.into_owned();
        whole.held = self.held.into_owned();
        let mut rows = Vec::from_iter((0..self.names.len()).map(|group| whole.rows_summed(group, layout.shape)));
        whole.held.iter().flat_map(HeldRows::groups).for_each(|&group| rows[group as usize] += 1);
        require(rows.iter().zip(&self.names).all(|(&found, &(_, stated))| found == stated && found > 0))?;
        Ok(())
    }
}
