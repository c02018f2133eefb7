//! What both kinds of run do between their pass and their solver.

use crate::runtime::error::Result;
use crate::settings::Settings;
use crate::solve::{Design, Level};
use crate::tally::{LevelId, Tally};
use crate::terms::{self, Encoding};

/// Fails unless a finished pass has left something to fit.
pub fn check_rows(encoding: &Encoding, tally: &Tally) -> Result<()> {
    terms::check_levels(encoding, tally, true)?;
    if let Some(clock) = &encoding.recipe.pass.clock {
        tally.periods.check(tally.rows).map_err(|error| error.in_column(&clock.column))?;
    }
    if tally.rows > 0 { Ok(()) } else { Err(tally.why_empty(encoding.request.window.is_some())) }
}

/// Calls `solve` with what the solvers need to know of the features.
pub fn with_design<T>(encoding: &Encoding, tally: &Tally, settings: &Settings, solve: impl FnOnce(&Design) -> T) -> T {
    let layout = &encoding.layout;
    let mut standardised = vec![false; layout.shape.dense];
    let mut groups = vec![None; layout.feature_count(&tally.levels)];
    for feature in layout.features_with_values(tally) {
        groups[feature.id] = Some(layout.group_of(feature.term) as u32);
        if let Some(is_standardised) = standardised.get_mut(feature.id.0) {
            *is_standardised = settings.standardizes && !layout.is_vector(feature.term);
        }
    }
    let level =
        |&level: &LevelId| Level { indicator: level.into(), is_everywhere: tally.levels.rows(level) == tally.rows };
    solve(&Design {
        shape: layout.shape,
        levels: tally.levels.in_order().iter().map(level).collect(),
        standardised,
        penalty_factors: Vec::new(),
        groups,
        group_count: layout.group_count(),
        decay: tally.newest.zip(encoding.recipe.pass.half_life()),
        name: &|tile_column| encoding.name_in_tile(tile_column),
    })
}
