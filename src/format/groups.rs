//! The groups of some moments, as they are stored after those.

use serde::{Serialize, Serializer};

use super::envelope::Body;
use super::moments::StoredMoments;
use super::terms::require;
use crate::kernel::Real;
use crate::moments::{FlatSums, HeldRows, Moments};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::runtime::words::counted;
use crate::tally::{Category, Tally};
use crate::terms::{Layout, Recipe, cell_parts};

/// The groups' stored moments are as large again as the live ones, so they are written and read one at a time.
#[derive(Serialize)]
#[serde(bound = "")]
pub struct StoredGroups<'a, R: Real> {
    /// Each one's name and rows.
    names: Vec<(&'a str, u64)>,
    /// The moments of the first so many.
    #[serde(serialize_with = "each_in_stored_form")]
    moments: &'a [Moments<R>],
    flat: &'a FlatSums,
    /// Only a state entry has rows that are in neither yet.
    held: &'a [HeldRows],
}

fn each_in_stored_form<R: Real, S: Serializer>(groups: &&[Moments<R>], to: S) -> std::result::Result<S::Ok, S::Error> {
    to.collect_seq(groups.iter().map(StoredMoments::of))
}

impl<'a, R: Real> StoredGroups<'a, R> {
    pub fn of(moments: &'a Moments<R>) -> Self {
        let groups = &moments.tally.groups;
        Self {
            names: groups.of(Tally::GROUPS).map(|group| (groups.name(group), groups.rows(group))).collect(),
            moments: &moments.groups,
            flat: &moments.flat,
            held: &moments.held,
        }
    }

    /// Reads the fields from `body`, and gives them to the moments of all the rows.
    pub fn restore(
        body: &mut Body,
        whole: &mut Moments<R>,
        recipe: &Recipe,
        layout: &Layout,
        mut budget: Budget,
    ) -> Result<()> {
        let tally = &mut whole.tally;
        let names: Vec<(String, u64)> = body.take()?;
        for (name, rows) in &names {
            require(cell_parts(name).count() == recipe.pass.by.len() && *rows <= tally.rows)?;
            let group = tally.groups.intern(Tally::GROUPS, name);
            tally.groups.add_rows(group, *rows);
        }
        // A list is stored as its length, and then its items.
        let count: usize = body.take()?;
        require(tally.groups.total() == names.len() && count <= names.len())?;
        let purpose =
            format!("reading the moments of {} of --by, going by those so far,", counted(count as u64, "group"));
        for left in (1..=count).rev() {
            let group = body.take::<StoredMoments<R>>()?.restored(layout, &recipe.pass, budget)?;
            let levels = &group.tally.levels;
            require(levels.in_order().iter().all(|&own| tally.levels.find(own.category, levels.name(own)).is_some()))?;
            let bytes = group.bytes_as_group();
            budget.check(2 * bytes, (2 * bytes).saturating_mul(left), &purpose)?;
            budget = budget.less(bytes);
            whole.groups.push(group);
        }
        let counts = Vec::from_iter((0..layout.shape.categories).map(|own| tally.levels.count(Category(own))));
        let folds = recipe.pass.folds.as_ref().map_or(1, |folds| folds.count.into());
        (whole.flat, whole.held) = body.take()?;
        require(whole.held.iter().all(|rows| rows.are_valid::<R>(layout.shape, names.len(), &counts, folds)))?;
        require(whole.flat.are_valid::<R>(layout.shape, names.len()))?;
        let mut rows = Vec::from_iter((0..names.len()).map(|group| whole.rows_summed(group, layout.shape)));
        whole.held.iter().flat_map(HeldRows::groups).for_each(|&group| rows[group as usize] += 1);
        require(rows.iter().zip(&names).all(|(&found, &(_, stated))| found == stated && found > 0))?;
        Ok(())
    }
}
