//! Restates moments for other terms. Columns are matched by name. A term that is new is missing in every row, and one that
//! is gone is dropped.

use std::collections::HashMap;
use std::sync::Arc;

use crate::kernel::Real;
use crate::moments::{Indicator, Moments, Origin};
use crate::settings::PassSettings;
use crate::tally::{Category, Extents, Gap, Glance, GridInterval, LevelId, Levels, Product, ProductGap, Spread, Tally};
use crate::terms::{
    ColumnId, Encoding, Feature, Layout, PROFILED, Part, Recipe, Storage, TermId, Terms, crossed_numbers_at,
};

/// The number of a column that the other terms lack.
const NO_COLUMN: ColumnId = ColumnId(u32::MAX);

/// The number that each column of `from` has in `to`.
pub(super) fn column_numbers(from: &Terms, to: &Terms) -> Vec<ColumnId> {
    let by_name = HashMap::<_, _>::from_iter(to.each_column().map(|(id, column)| (&column.name, id)));
    from.columns.iter().map(|column| by_name.get(&column.name).copied().unwrap_or(NO_COLUMN)).collect()
}

/// The number that each term of `from` has in `to`, if it is there.
fn term_numbers(from: &Terms, to: &Terms) -> Vec<Option<TermId>> {
    let columns = column_numbers(from, to);
    let by_term = HashMap::<_, _>::from_iter(to.each_term().map(|(id, term)| (term, id)));
    from.terms.iter().map(|term| by_term.get(&to.adopted(term, &columns)).copied()).collect()
}

/// Whether `whole` has every term of `part`, with its columns read in the same way.
pub fn has_all_of(whole: &Terms, part: &Terms) -> bool {
    let is_alike = |(column, id): (_, ColumnId)| whole.columns.get(id.index()) == Some(column);
    whole.is_formula == part.is_formula
        && part.columns.iter().zip(column_numbers(part, whole)).all(is_alike)
        && term_numbers(part, whole).iter().all(Option::is_some)
}

/// Where the old columns, terms, dense features and categories are among the new ones.
pub(super) struct Moves {
    columns: Vec<ColumnId>,
    terms: Vec<Option<TermId>>,
    features: Vec<Option<usize>>,
    pub categories: Vec<Option<Category>>,
    /// The other way round: where each new dense feature and target comes from.
    pub origins: Vec<Origin>,
}

impl Moves {
    fn between(from: &Layout, to: &Layout) -> Self {
        Self::of_terms(from, to, term_numbers(&from.terms, &to.terms))
    }

    /// `terms` has the new number of each old term that is kept.
    pub fn of_terms(from: &Layout, to: &Layout, terms: Vec<Option<TermId>>) -> Self {
        let key = |term: TermId, feature: Feature| {
            (term.0, if let Part::Element(index) | Part::Ramp(index) = feature.part { index } else { 0 })
        };
        let no_levels = Levels::default();
        let old_features = from
            .features(&no_levels)
            .filter_map(|feature| Some((key(terms[feature.term.index()]?, feature), feature.id.0)));
        let old_features = HashMap::<_, _>::from_iter(old_features);

        let mut features = vec![None; from.shape.dense];
        let mut origins = Vec::new();
        for feature in to.features(&no_levels) {
            origins.push(match old_features.get(&key(feature.term, feature)) {
                Some(&old) => {
                    features[old] = Some(feature.id.0);
                    Origin::Column(old)
                }
                // An index that a shard never saw is 0 in all its rows. Any other column that it lacks is missing.
                None if to.is_vector(feature.term) => Origin::Constant(0.0),
                None => Origin::Constant(f64::NAN),
            });
        }
        origins.resize(to.shape.dense, Origin::Constant(f64::NAN));
        let columns = column_numbers(&from.terms, &to.terms);
        for (number, old) in from.crossed.all() {
            let mut number = number.clone();
            number.renumber(&|column| columns[column.index()]);
            if let Some(new) = to.crossed.column(&number) {
                features[old] = Some(new);
                origins[new] = Origin::Column(old);
            }
        }
        origins.extend((from.shape.dense..from.shape.numbers()).map(Origin::Column));
        let mut categories = vec![None; from.shape.categories];
        for ((old, _), new) in from.terms.each_term().zip(&terms) {
            for (old, new) in from.categories_of(old).zip(new.iter().flat_map(|&new| to.categories_of(new))) {
                categories[old.0] = Some(new);
            }
        }
        if let Some(label) = from.label {
            categories[label.0] = to.label;
        }
        Self { columns, terms, features, categories, origins }
    }

    /// The same gap under the new numbers, unless its feature is gone.
    fn gap(&self, old: &Gap) -> Option<Gap> {
        let moved = |columns: &[usize]| columns.iter().map(|&old| self.features[old]).collect::<Option<Vec<_>>>();
        Some(match old {
            Gap::Feature(feature) => Gap::Feature(self.features[*feature]?),
            Gap::Product(old) => {
                let column = self.features[old.product.column]?;
                let product = Product { column, factors: moved(&old.product.factors)? };
                Gap::Product(ProductGap { product, missing: moved(&old.missing)? }.into())
            }
        })
    }

    /// The same indicator under the new numbers, unless it is gone. `missing` is from [`tally`](Self::tally).
    pub fn indicator(&self, old: Indicator, missing: &[Option<u32>]) -> Option<Indicator> {
        match old.level() {
            Some(level) => Some(LevelId { category: self.categories[level.category.0]?, ..level }.into()),
            None => missing[old.code as usize].map(Indicator::missing),
        }
    }

    /// The tally under the new numbers, and the new code of each indicator of missing values. Every level keeps its code.
    pub fn tally(&self, old: &Tally, to: &Layout) -> (Tally, Vec<Option<u32>>) {
        let glance = |glance: &Glance| Glance { column: self.columns[glance.column as usize].0, ..*glance };
        let mut tally = Tally::default();
        tally.merge_rows(old);
        tally.merge_groups(old);
        tally.zones.clear();
        for (&column, zones) in &old.zones {
            if let Some(new) = self.columns.get(column).filter(|&&new| new != NO_COLUMN) {
                tally.zones.insert(new.index(), zones.clone());
            }
        }
        tally.kernel_gaps.clear();
        for (&column, &gaps) in &old.kernel_gaps {
            if let Some(new) = self.columns.get(column).filter(|&&new| new != NO_COLUMN) {
                tally.kernel_gaps.insert(new.index(), gaps);
            }
        }
        tally.extents = Extents::default();
        for (interval, extent) in old.extents.all() {
            if let Some(new) = self.columns.get(interval.column).filter(|&&new| new != NO_COLUMN) {
                tally.extents.add(GridInterval { column: new.index(), ..interval }, extent);
            }
        }
        tally.missing_texts.clear();
        for (&term, &rows) in &old.missing_texts {
            if let Some(Some(new)) = self.terms.get(term) {
                tally.missing_texts.insert(new.index(), rows);
            }
        }
        tally.glances = old.glances.iter().map(glance).filter(|glance| glance.column != NO_COLUMN.0).collect();
        if let Some(first) = old.spreads.first() {
            let targets = to.shape.targets;
            tally.spreads.truncate(targets);
            for column in to.terms.columns.iter().take(PROFILED.saturating_sub(targets)) {
                tally.spreads.push(Spread::missing(if column.role.has_levels() { 0 } else { first.rows }));
            }
            for (spread, column) in old.spreads.iter().skip(targets).zip(&self.columns) {
                if let Some(moved) = tally.spreads.get_mut(targets + column.index()) {
                    *moved = *spread;
                }
            }
        }
        let missing = old.missing.iter().map(|(gap, &rows)| Some(tally.add_gap(self.gap(gap)?, rows))).collect();
        for &level in old.levels.in_order() {
            let Some(category) = self.categories[level.category.0] else { continue };
            let moved = tally.levels.intern(category, old.levels.name(level));
            tally.levels.add_rows(moved, old.levels.rows(level));
        }
        (tally, missing)
    }
}

/// Counts every row as missing in each new feature and each new categorical term, and returns those indicators.
fn add_lacking(tally: &mut Tally, moves: &Moves, categories: usize) -> Vec<Indicator> {
    let mut lacking = Vec::new();
    for (feature, origin) in moves.origins.iter().enumerate() {
        if matches!(origin, Origin::Constant(value) if value.is_nan()) {
            lacking.push(Indicator::missing(tally.add_missing(feature, tally.rows)));
        }
    }
    for category in (0..categories).map(Category).filter(|&category| !moves.categories.contains(&Some(category))) {
        let level = tally.levels.intern(category, "");
        tally.levels.add_rows(level, tally.rows);
        lacking.push(level.into());
    }
    lacking
}

pub fn restate<R: Real>(
    mut moments: Moments<R>,
    from: &Arc<Terms>,
    to: &Arc<Terms>,
    pass: &PassSettings,
) -> Moments<R> {
    if Arc::ptr_eq(from, to) || from == to {
        return moments;
    }
    let [from, to] = [from, to].map(|terms| Layout::of_pass(terms.clone(), pass, Storage::Dense));
    moments.gather_groups();
    let losses = std::mem::take(&mut moments.losses);
    let mut moments = restated(moments, &Moves::between(&from, &to), &to);
    moments.losses = losses;
    moments
}

/// The same moments in float64.
pub fn rounded<R: Real>(mut moments: Moments<R>, layout: &Layout) -> Moments<f64> {
    moments.gather_groups();
    restated(moments, &Moves::between(layout, layout), layout)
}

/// Restates moments of the layout `from`, which has no crossed numbers. Each of those that is not a term too is taken to
/// have had one value: that at the means of its columns.
pub fn with_crossed_numbers<R: Real>(mut moments: Moments<R>, from: &Layout, recipe: &Recipe) -> Moments<R> {
    if recipe.terms.crossed_numbers().is_empty() {
        return moments;
    }
    let encoding = Encoding::new(recipe.clone(), Storage::Dense, usize::MAX);
    let spread_of = |column: ColumnId| moments.tally.spreads.get(recipe.pass.targets.len() + column.index());
    let values = crossed_numbers_at(&encoding, |column| spread_of(column).map_or(0.0, |spread| spread.mean));
    let mut moves = Moves::between(from, &encoding.layout);
    for (column, value) in encoding.layout.crossed.own_columns.clone().zip(values) {
        moves.origins[column] = Origin::Constant(value);
    }
    moments.tally.has_unfilled_crosses = true;
    moments.gather_groups();
    restated(moments, &moves, &encoding.layout)
}

fn restated<R: Real, S: Real>(moments: Moments<R>, moves: &Moves, to: &Layout) -> Moments<S> {
    let (mut tally, missing) = moves.tally(&moments.tally, to);
    let lacking = if tally.rows > 0 { add_lacking(&mut tally, moves, to.shape.categories) } else { Vec::new() };
    let renumber = |old: Indicator| moves.indicator(old, &missing);
    let parts = moments
        .parts
        .into_pairs()
        .map(|(key, sums)| (key, sums.restated(&moves.origins, to.shape, renumber, &lacking, &tally)));
    let groups = moments.groups.into_iter().map(|group| restated(group, moves, to)).collect();
    Moments { parts: parts.collect(), tally, groups, ..Moments::default() }
}
