//! What both kinds of run do between their pass and their solver.

use crate::runtime::error::Result;
use crate::settings::Options;
use crate::solve::Design;
use crate::tally::Tally;
use crate::terms::{self, Encoding, Part, Role};

/// Fails unless a finished pass has left something to fit.
pub fn check_rows(encoding: &Encoding, tally: &Tally) -> Result<()> {
    terms::check_levels(encoding, tally, true)?;
    if let Some(clock) = &encoding.recipe.clock {
        tally.extras.periods.check(tally.rows).map_err(|error| error.in_column(&clock.column))?;
    }
    if tally.rows > 0 { Ok(()) } else { Err(tally.why_empty(encoding.request.window.is_some())) }
}

/// Calls `solve` with what the solvers need to know of the features.
pub fn with_design<T>(encoding: &Encoding, tally: &Tally, options: &Options, solve: impl FnOnce(&Design) -> T) -> T {
    let (shape, terms) = (encoding.shape, &encoding.recipe.terms);
    let (mut standardised, mut groups) =
        (vec![false; shape.dense], vec![None; shape.first_indicator() + tally.indicators.len()]);
    for feature in encoding.features_with_values(tally) {
        let is_product = matches!(feature.part, Part::Product(_));
        groups[feature.index] = Some(if is_product { terms.len() } else { feature.term } as u32);
        if let Some(flag) = standardised.get_mut(feature.index) {
            *flag = !options.penalty.no_standardize && !matches!(terms[feature.term].role, Role::Vector { .. });
        }
    }
    let is_everywhere = tally.indicators.iter().map(|(_, &count)| count == tally.rows).collect();
    let (group_count, decay) =
        (terms.len() + usize::from(encoding.recipe.interactions), tally.newest.zip(encoding.recipe.half_life()));
    solve(&Design {
        shape,
        standardised,
        groups,
        group_count,
        is_everywhere,
        decay,
        name: &|j| encoding.number_name(j),
    })
}
