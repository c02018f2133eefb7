//! What both kinds of run do between their pass and their solver.

use std::collections::HashMap;

use super::effects::effects_of;
use crate::moments::IndicatorSet;
use crate::runtime::error::Result;
use crate::settings::{Goal, Interval, Method, Settings};
use crate::solve::{ColumnEffect, Cross, Design, Level, Margin, Nesting};
use crate::tally::{Category, LevelId, Levels, Tally};
use crate::terms::{
    self, ColumnId, ColumnTerms, Encoding, Factor, Layout, Penalties, Term, TermId, cell_parts, is_whole_cell,
};

/// Fails unless a finished pass has left something to fit.
pub fn check_rows(encoding: &Encoding, tally: &Tally) -> Result<()> {
    terms::check_levels(encoding, tally, true)?;
    if let Some(clock) = &encoding.recipe.pass.clock {
        tally.stretches.check(tally.rows).map_err(|error| error.in_column(&clock.column))?;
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
    let frozen = goal.frozen.as_deref();
    let mean_squares = frozen.map_or(mean_squares, |frozen| &frozen.mean_squares);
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
        set_each(&mut components, all(), Some(layout.component_of(term) as u32));
        set_each(&mut standardised, layout.numbers_of(term), settings.standardizes && layout.is_standardised(term));
        set_each(&mut penalty_factors, layout.numbers_of(term), penalties.factor(&layout.terms[term]));
        for (ramp, factor) in layout.numbers_of(term).zip(penalties.ramp_factors(&layout.terms[term])) {
            penalty_factors[ramp] = factor;
        }
        set_each(&mut penalty_factors, levels.iter().copied(), penalties.level_factor(layout, term));
        set_each(&mut l1_factors, all(), penalties.factor(&layout.terms[term]));
        set_each(&mut bounds, all(), penalties.bounds(&layout.terms[term]));
    }
    let effects = effects_of(layout, tally, goal)?;
    for &unfitted in effects.references.iter().chain(&layout.offsets()) {
        components[unfitted] = None;
    }
    // A random slope is about the number's own 0, and a cross with a reference lacks the cells to be centred with.
    let centres_crosses = goal.is_by(Method::ByTerm) && !effects.has_random && effects.references.is_empty();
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
        effects,
        nestings: &if centres_crosses { nestings(layout, tally) } else { Vec::new() },
        partial_cells: layout.partial_cells(tally),
        standardised,
        words: of_words.map(|(term, _)| layout.numbers_of(term)).collect(),
        kernels: layout.bases().map(|(features, _)| features).collect(),
        penalty_factors,
        l1_factors,
        bounds,
        design_effects: penalties.lambda_names.iter().map(|name| goal.design_effect(name)).collect(),
        lambda_numbers: if goal.is_by(Method::ByTerm) { penalties.lambda_numbers } else { Vec::new() },
        is_rough: layout.terms.has_curves_or_crosses(),
        components,
        component_count: layout.component_count(),
        columns: &if layout.terms.has_mixed_components() && !goal.is_bare {
            column_effects(encoding, tally)
        } else {
            Vec::new()
        },
        decay: tally.newest.zip(encoding.recipe.pass.half_life()),
        frozen,
        name: &|tile_column| encoding.name_in_tile(tile_column),
    })
}

/// What each column adds to the prediction, in the order of [`Terms::by_column`](terms::Terms::by_column).
fn column_effects(encoding: &Encoding, tally: &Tally) -> Vec<ColumnEffect> {
    let layout = &encoding.layout;
    let ids = HashMap::<&[Factor], TermId>::from_iter(layout.terms.each_term().map(|(id, term)| (&*term.factors, id)));
    let margin_of = |cross: TermId, column: ColumnId| {
        let term = &layout.terms[cross];
        let lower = *ids.get(&*term.factors_beside(column)?)?;
        let feature_of = |number: &terms::Expression| {
            let as_term = || Some(layout.numbers_of(*ids.get(&[Factor::Number(number.clone())][..])?).start);
            layout.crossed.column(number).or_else(as_term)
        };
        let numbers = term.expressions().filter(|number| number.columns() == [column]).map(feature_of);
        let categories = layout.categories_of(lower).zip(layout.categories_of(cross));
        let cells = match term.has_cells() {
            true => categories.flat_map(|(lower, upper)| matching_cells(layout, &tally.levels, lower, upper)).collect(),
            false => vec![(layout.numbers_of(lower).start, layout.numbers_of(cross).start)],
        };
        Some(Margin { numbers: numbers.collect::<Option<_>>()?, cells })
    };
    let effect = |ColumnTerms { column, terms, .. }| {
        let features_of = |&term: &TermId| layout.numbers_of(term).chain(layout.level_numbers_of(term, &tally.levels));
        ColumnEffect {
            features: terms.iter().flat_map(features_of).map(|feature| feature as u32).collect(),
            margins: terms.iter().filter_map(|&term| margin_of(term, column?)).collect(),
        }
    };
    layout.terms.by_column().into_iter().map(effect).collect()
}

/// Whether `upper` crosses the levels of `lower` with numbers, and those use every column that the numbers of `lower` do.
fn is_nested(lower: &Term, upper: &Term) -> bool {
    upper.has_values()
        && lower.cell_factors().eq(upper.cell_factors())
        && lower.columns().all(|column| upper.columns().any(|other| other == column))
}

/// Each cross of levels with numbers, with each term that is nested in it.
fn nestings(layout: &Layout, tally: &Tally) -> Vec<Nesting> {
    let term_of = |category: Category| &layout.terms[layout.term_of(category)];
    let mut categories = Vec::from_iter(layout.terms_with_values(tally).flat_map(|term| layout.categories_of(term)));
    categories.retain(|&category| term_of(category).curves().next().is_none());
    categories.sort_by_key(|&category| term_of(category).factors.len());
    let mut nestings = Vec::new();
    for (place, &upper) in categories.iter().enumerate() {
        for &lower in categories[..place].iter().filter(|&&lower| is_nested(term_of(lower), term_of(upper))) {
            let cells = matching_cells(layout, &tally.levels, lower, upper);
            nestings.push(Nesting {
                lower: IndicatorSet::of_levels(lower),
                upper: IndicatorSet::of_levels(upper),
                cells,
            });
        }
    }
    nestings
}

/// The features that each level has in two categories. The name of a plain level is the one part of its cell's.
fn matching_cells(layout: &Layout, levels: &Levels, lower: Category, upper: Category) -> Vec<(usize, usize)> {
    let is_plain = !layout.terms[layout.term_of(lower)].has_cells();
    let feature = |level: LevelId| layout.shape.first_indicator() + levels.place(level);
    let matched = |cell: LevelId| {
        let name = levels.name(cell);
        let name = if is_plain { cell_parts(name).next()? } else { name.into() };
        Some((feature(levels.find(lower, &name)?), feature(cell)))
    };
    levels.of(upper).filter(|&cell| is_whole_cell(levels.name(cell))).filter_map(matched).collect()
}

/// Sets the entries of a term's features, if `values` reaches to them.
fn set_each<T: Copy>(values: &mut [T], features: impl Iterator<Item = usize>, value: T) {
    let count = values.len();
    for feature in features.take_while(|&feature| feature < count) {
        values[feature] = value;
    }
}
