//! What both kinds of run do between their pass and their solver.

use crate::runtime::error::Result;
use crate::settings::{Goal, Interval, Method, Settings};
use crate::solve::{Cross, Design, Level};
use crate::tally::{Category, LevelId, Tally};
use crate::terms::{self, Encoding, Factor, Penalties};

/// Fails unless a finished pass has left something to fit.
pub fn check_rows(encoding: &Encoding, tally: &Tally) -> Result<()> {
    terms::check_levels(encoding, tally, true)?;
    if let Some(clock) = &encoding.recipe.pass.clock {
        tally.periods.check(tally.rows).map_err(|error| error.in_column(&clock.column))?;
    }
    if tally.rows > 0 { Ok(()) } else { Err(tally.why_empty(encoding.request.window.is_some())) }
}

/// Calls `solve` with what the solvers need to know of the features.
pub fn with_design<T>(
    encoding: &Encoding,
    tally: &Tally,
    settings: &Settings,
    goal: &Goal,
    mean_squares: &[f64],
    solve: impl FnOnce(&Design) -> Result<T>,
) -> Result<T> {
    let layout = &encoding.layout;
    let penalties = Penalties::new(layout, settings, mean_squares)?;
    let features = layout.feature_count(&tally.levels);
    let mut standardised = vec![false; layout.shape.dense];
    let mut components = vec![None; features];
    let mut penalty_factors = vec![1.0; if penalties.has_factors() { features } else { 0 }];
    let mut l1_factors = if goal.is_lasso() { penalty_factors.clone() } else { Vec::new() };
    let mut bounds = vec![Interval::ALL; if penalties.has_bounds() { features } else { 0 }];
    let mut crosses = Vec::new();
    for term in layout.terms_with_values(tally) {
        let numbers = layout.crossed_columns(term);
        if !numbers.is_empty() {
            crosses.push(Cross { numbers, has_cells: layout.terms[term].has_cells() });
        }
        let levels = layout.level_numbers_of(term, &tally.levels);
        let all = || layout.numbers_of(term).chain(levels.iter().copied());
        set_each(&mut components, all(), Some(layout.group_of(term) as u32));
        set_each(&mut standardised, layout.numbers_of(term), settings.standardizes && layout.is_standardised(term));
        set_each(&mut penalty_factors, layout.numbers_of(term), penalties.factor(&layout.terms[term]));
        set_each(&mut penalty_factors, levels.iter().copied(), penalties.level_factor(layout, term));
        set_each(&mut l1_factors, all(), penalties.factor(&layout.terms[term]));
        set_each(&mut bounds, all(), penalties.bounds(&layout.terms[term]));
    }
    let kinds = Vec::from_iter((0..layout.shape.categories).map(|category| {
        let term = &layout.terms[layout.term_of(Category(category))];
        (term.has_values(), term.expressions().next().is_some())
    }));
    let level = |&level: &LevelId| {
        let (has_values, has_numbers) = kinds[level.category.0];
        Level {
            indicator: level.into(),
            is_everywhere: !has_values && tally.levels.rows(level) == tally.rows,
            has_values,
            has_numbers,
        }
    };
    let of_words =
        layout.terms.each_term().filter(|(_, term)| matches!(term.only_factor(), Some(Factor::Words { .. })));
    solve(&Design {
        shape: layout.shape,
        levels: tally.levels.in_order().iter().map(level).collect(),
        crosses,
        partial_cells: layout.partial_cells(tally),
        standardised,
        words: of_words.map(|(term, _)| layout.numbers_of(term)).collect(),
        penalty_factors,
        l1_factors,
        bounds,
        lambda_numbers: if goal.is_by(Method::ByTerm) { penalties.lambda_groups } else { Vec::new() },
        is_rough: layout.terms.has_curves_or_crosses(),
        components,
        component_count: layout.group_count(),
        decay: tally.newest.zip(encoding.recipe.pass.half_life()),
        name: &|tile_column| encoding.name_in_tile(tile_column),
    })
}

/// Sets the entries of a term's features, if `values` reaches to them.
fn set_each<T: Copy>(values: &mut [T], features: impl Iterator<Item = usize>, value: T) {
    let count = values.len();
    features.take_while(|&feature| feature < count).for_each(|feature| values[feature] = value);
}
