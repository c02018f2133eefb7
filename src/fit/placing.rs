//! Stored rows need the knots of a curve on a grid before their pass, where moments get them after it.

use std::sync::atomic::Ordering::Relaxed;

use super::rows::{InputRows, Rows};
use crate::pass::{Count, Each, Pass};
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::scan::{Request, Wanted};
use crate::tally::{Extents, Tally};
use crate::terms::{Encoding, Recipe, Storage};

/// The recipe with the knots that the closed form would place, which takes a pass. A stream keeps those of `--like`.
pub(super) fn placed_ahead(request: &Request, rows: &InputRows, workers: &Workers) -> Result<Recipe> {
    let recipe = &request.choice.recipe;
    if rows.remote.is_some() {
        let opened = request.asking(&recipe.opened(), Wanted::Moments { is_precise: false, goal: None });
        return recipe.placed(&rows.run(&opened, workers)?.into_scan()?.moments.tally().extents);
    }
    if !rows.dataset.is_replayable() {
        if recipe.terms.has_open_curves() {
            return Err(Error::options(
                "this solver needs the knots of a curve before it reads a stream; list them, or give --like",
            ));
        }
        return Ok(recipe.clone());
    }
    let encoding = &Encoding::new(recipe.opened(), Storage::Sparse, usize::MAX);
    let mut extents = Extents::default();
    let merge = |tally: Tally, ()| {
        extents.merge(&tally.extents);
        Ok(())
    };
    let pass = Pass { dataset: rows.dataset, encoding, workers, budget: workers.budget };
    pass.run("placing the knots of a curve", &Count::default(), &mut Each { row_bytes: 0, merge })?;
    rows.passes.fetch_add(1, Relaxed);
    recipe.placed(&extents)
}
