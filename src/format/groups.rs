//! The groups of some moments, as they are stored after those.

use serde::Serialize;

use super::envelope::Body;
use super::moments::StoredMoments;
use super::streamed::Streamed;
use super::terms::require;
use crate::kernel::Real;
use crate::moments::{FlatSums, Moments, ShiftedSums};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::runtime::words::counted;
use crate::tally::Tally;
use crate::terms::{Layout, Recipe, cell_parts};

/// Version 2 has every group's shifted sums in one list of vectors of four numbers. A group has its origins, and then each
/// row of Σzzᵀ as far as the vector with its diagonal. There z is padded to whole vectors, and ends with a 1.
fn take_sums_of_version_2(body: &mut Body, numbers: usize) -> Result<Vec<ShiftedSums>> {
    let vectors: Vec<[f64; 4]> = body.take()?;
    let width = (numbers + 1).div_ceil(4);
    let length = width + 2 * width * (width + 1);
    // A list of held rows follows, which only state entries had. Those are not read.
    require(vectors.len().is_multiple_of(length) && body.take::<usize>()? == 0)?;
    let of_group = |vectors: &[[f64; 4]]| {
        let last_row = vectors[length - width..].as_flattened();
        let mut products = Vec::new();
        let mut start = width;
        for row in 0..numbers {
            products.extend(&vectors[start..].as_flattened()[..=row]);
            start += row / 4 + 1;
        }
        let origins = vectors.as_flattened()[..numbers].to_vec();
        ShiftedSums { rows: last_row[4 * width - 1] as u64, origins, totals: last_row[..numbers].to_vec(), products }
    };
    Ok(vectors.chunks(length).map(of_group).collect())
}

/// Three lists: each group's name and rows; the moments of the first so many, each with the time of the newest row in each
/// of its periods; and the sums of the other rows of the first so many.
pub fn stored_groups<R: Real>(whole: &Moments<R>) -> impl Serialize {
    let groups = &whole.tally.groups;
    let names = Vec::from_iter(groups.of(Tally::GROUPS).map(|group| (groups.name(group), groups.rows(group))));
    let moments = whole.groups.iter().map(|group| (StoredMoments::of(group), &group.tally.newest_by_period));
    let shifted = (0..whole.flat.groups()).map(|group| whole.flat.get(group));
    (names, Streamed(moments), Streamed(shifted))
}

/// Reads those lists from `body`, a group at a time, and gives them to the moments of all the rows.
pub fn take_groups<R: Real>(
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
    let purpose = format!("reading the moments of {} of --by, going by those so far,", counted(count as u64, "group"));
    for left in (1..=count).rev() {
        let mut group = body.take::<StoredMoments<R>>()?.restored(layout, &recipe.pass, budget)?;
        if body.version >= 3 {
            group.tally.newest_by_period = body.take()?;
        }
        let levels = &group.tally.levels;
        require(levels.in_order().iter().all(|&id| tally.levels.find(id.category, levels.name(id)).is_some()))?;
        let bytes = group.bytes_as_group();
        budget.check(2 * bytes, (2 * bytes).saturating_mul(left), &purpose)?;
        budget = budget.less(bytes);
        whole.groups.push(group);
    }
    let numbers = layout.shape.numbers();
    let shifted = if body.version < 3 { take_sums_of_version_2(body, numbers)? } else { body.take()? };
    let is_plain = recipe.pass.folds.is_none() && recipe.pass.period().is_none();
    require(shifted.len() <= names.len() && (shifted.is_empty() || is_plain && FlatSums::suits::<R>(layout.shape)))?;
    whole.flat.grow(numbers, shifted.len());
    for (group, sums) in shifted.into_iter().enumerate() {
        let lengths = [sums.origins.len(), sums.totals.len(), sums.products.len()];
        require(lengths == [numbers, numbers, numbers * (numbers + 1) / 2])?;
        whole.flat.set(group, &sums);
    }
    require(names.iter().enumerate().all(|(group, &(_, rows))| rows > 0 && rows == whole.group_rows(group)))
}
