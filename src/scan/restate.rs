//! Restates moments for terms that have all of theirs, in any order, and perhaps more.

use std::collections::HashMap;
use std::sync::Arc;

use crate::kernel::Real;
use crate::moments::{Indicator, Moments, Origin};
use crate::tally::{Category, Glance, LevelId, Levels, Tally};
use crate::terms::{ColumnId, Feature, Layout, Part, Storage, TermId, Terms};

/// The number that each column of `from` has in `to`, which has them all.
pub(super) fn column_numbers(from: &Terms, to: &Terms) -> Vec<ColumnId> {
    let by_name = HashMap::<_, _>::from_iter(to.each_column().map(|(id, column)| (&column.name, id)));
    from.columns.iter().map(|column| by_name[&column.name]).collect()
}

/// Where the old columns, dense features and categorical terms are among the new ones.
struct Moves {
    columns: Vec<ColumnId>,
    features: Vec<usize>,
    categories: Vec<Category>,
    /// The other way round: where each new dense feature and target comes from.
    origins: Vec<Origin>,
}

impl Moves {
    fn between(from: &Layout, to: &Layout) -> Self {
        let columns = column_numbers(&from.terms, &to.terms);
        let by_term = HashMap::<_, _>::from_iter(to.terms.each_term().map(|(id, term)| (term, id)));
        let terms = Vec::from_iter(from.terms.terms.iter().map(|term| by_term[&to.terms.adopted(term, &columns)]));
        let key = |term: TermId, feature: Feature| {
            (term.0, if let Part::Element(index) | Part::Ramp(index) = feature.part { index } else { 0 })
        };
        let no_levels = Levels::default();
        let old_features =
            from.features(&no_levels).map(|feature| (key(terms[feature.term.index()], feature), feature.id.0));
        let old_features = HashMap::<_, _>::from_iter(old_features);

        let mut features = vec![0; from.shape.dense];
        let mut origins = Vec::new();
        for feature in to.features(&no_levels) {
            origins.push(match old_features.get(&key(feature.term, feature)) {
                Some(&old) => {
                    features[old] = feature.id.0;
                    Origin::Column(old)
                }
                // An index that a shard never saw is 0 in all its rows. Any other column that it lacks is missing.
                None if to.is_vector(feature.term) => Origin::Constant(0.0),
                None => Origin::Constant(f64::NAN),
            });
        }
        origins.extend((from.shape.dense..from.shape.numbers()).map(Origin::Column));
        Self { columns, features, categories: terms.iter().flat_map(|&term| to.categories_of(term)).collect(), origins }
    }

    /// The tally under the new numbers. Every indicator keeps its code.
    fn tally(&self, old: &Tally) -> Tally {
        let glance = |glance: &Glance| Glance { column: self.columns[glance.column as usize].0, ..*glance };
        let mut tally = Tally::default();
        tally.merge_rows(old);
        tally.glances = old.glances.iter().map(glance).collect();
        for (&feature, &rows) in &old.missing {
            tally.add_missing(self.features[feature], rows);
        }
        for &level in old.levels.in_order() {
            let moved = tally.levels.intern(self.categories[level.category.0], old.levels.name(level));
            tally.levels.add_rows(moved, old.levels.rows(level));
        }
        tally
    }

    fn indicator(&self, old: Indicator) -> Indicator {
        old.level().map_or(old, |level| LevelId { category: self.categories[level.category.0], ..level }.into())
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
    for category in (0..categories).map(Category).filter(|category| !moves.categories.contains(category)) {
        let level = tally.levels.intern(category, "");
        tally.levels.add_rows(level, tally.rows);
        lacking.push(level.into());
    }
    lacking
}

pub(super) fn restate<R: Real>(moments: Moments<R>, from: &Arc<Terms>, to: &Arc<Terms>, targets: usize) -> Moments<R> {
    if from == to {
        return moments;
    }
    let [from, to] = [from, to].map(|terms| Layout::new(terms.clone(), targets, Storage::Dense));
    let moves = Moves::between(&from, &to);
    let categories = to.shape.categories;
    let mut tally = moves.tally(&moments.tally);
    let lacking = if tally.rows > 0 { add_lacking(&mut tally, &moves, categories) } else { Vec::new() };
    let parts = moments.parts.into_iter().map(|(key, sums)| {
        (key, sums.restated(&moves.origins, to.shape, |old| moves.indicator(old), &lacking, &tally))
    });
    Moments { parts: parts.collect(), tally }
}
