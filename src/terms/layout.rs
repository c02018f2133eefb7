//! The layout of the features: how many each term has, where they are, and what they are called.
//!
//! There are two orders. The solvers number the dense features, then the sparse ones, and then the levels as they
//! appeared: that is a [`FeatureId`]. A model lists the features term by term, with levels sorted by name: that is the
//! order of [`Layout::features`].

use std::ops::Range;
use std::sync::Arc;

use super::term::{Factor, Role, Term, TermId, Terms};
use crate::source::meaning::MISSING_LEVEL;
use crate::tally::{Category, LevelId, Levels, Tally};
use crate::tile::Shape;

/// A feature, by its number in the solvers' order. A dense feature's number is also its column in a tile.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeatureId(pub usize);

impl<T> std::ops::Index<FeatureId> for Vec<T> {
    type Output = T;
    fn index(&self, feature: FeatureId) -> &T {
        &self[feature.0]
    }
}

impl<T> std::ops::IndexMut<FeatureId> for Vec<T> {
    fn index_mut(&mut self, feature: FeatureId) -> &mut T {
        &mut self[feature.0]
    }
}

/// How vectors are kept in a tile.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Dense,
    Sparse,
}

/// Where a term's features are in a tile.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// These of the dense features.
    Dense(Range<usize>),
    /// These of the sparse features.
    Sparse(Range<usize>),
    Levels(Category),
}

/// Which of a term's features one is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The term is one number.
    Whole,
    /// The element with this index in its list or vector.
    Element(usize),
    Level(LevelId),
}

#[derive(Debug, Clone, Copy)]
pub struct Feature {
    pub id: FeatureId,
    pub term: TermId,
    pub part: Part,
}

/// How often a column was missing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MissingCount {
    /// The rows in which it had no value at all.
    pub rows: u64,
    /// The missing values, of which a list can have several in a row.
    pub values: u64,
}

#[derive(Debug, Clone)]
pub struct Layout {
    pub terms: Arc<Terms>,
    pub shape: Shape,
    places: Vec<Place>,
    /// The term of each category.
    categories: Vec<TermId>,
}

/// Takes the next `count` numbers.
fn take(next: &mut usize, count: usize) -> Range<usize> {
    let first = *next;
    *next = first.saturating_add(count);
    first..*next
}

impl Layout {
    pub fn new(terms: Arc<Terms>, targets: usize, storage: Storage) -> Self {
        let mut shape = Shape { targets, ..Shape::default() };
        let mut places = Vec::with_capacity(terms.terms.len());
        let mut categories = Vec::new();
        for (id, term) in terms.each_term() {
            places.push(match term.only_factor() {
                None | Some(Factor::Number(_)) => Place::Dense(take(&mut shape.dense, 1)),
                Some(&Factor::Elements(column)) => {
                    let role = terms[column].role;
                    if matches!(role, Role::Vector { .. }) && storage == Storage::Sparse {
                        Place::Sparse(take(&mut shape.sparse, role.elements().len()))
                    } else {
                        Place::Dense(take(&mut shape.dense, role.elements().len()))
                    }
                }
                Some(Factor::Levels(_) | Factor::Buckets { .. }) => {
                    categories.push(id);
                    Place::Levels(Category(categories.len() - 1))
                }
            });
        }
        shape.categories = categories.len();
        Self { terms, shape, places, categories }
    }

    pub fn place(&self, term: TermId) -> &Place {
        &self.places[term.index()]
    }

    /// Each categorical term's number among those, and its factor.
    pub fn categories(&self) -> impl Iterator<Item = (Category, &Factor)> {
        let factors = self.categories.iter().map(|&term| &self.terms[term].factors[0]);
        (0..).map(Category).zip(factors)
    }

    /// Whether a term is a Spark or svmlight vector. Those are never standardised, and have no missing values.
    pub fn is_vector(&self, term: TermId) -> bool {
        self.terms[term].columns().any(|column| matches!(self.terms[column].role, Role::Vector { .. }))
    }

    /// The number of features, given the levels that were found.
    pub fn feature_count(&self, levels: &Levels) -> usize {
        self.shape.first_indicator().saturating_add(levels.total())
    }

    /// Every feature, in a model's order.
    pub fn features<'a>(&'a self, levels: &'a Levels) -> impl Iterator<Item = Feature> + 'a {
        self.terms.each_term().flat_map(move |(term, _)| self.features_of(term, levels))
    }

    /// A term's features. Levels are sorted by name, with the missing one last.
    pub fn features_of(&self, term: TermId, levels: &Levels) -> impl Iterator<Item = Feature> + use<> {
        let mut sorted = Vec::new();
        let numbered = match self.place(term) {
            Place::Dense(features) => features.clone(),
            Place::Sparse(features) => self.shape.dense + features.start..self.shape.dense + features.end,
            &Place::Levels(category) => {
                sorted.extend(levels.sorted(category).into_iter().map(|level| (level, levels.place(level))));
                0..0
            }
        };
        let first_element = match self.terms[term].only_factor() {
            Some(&Factor::Elements(column)) => Some(self.terms[column].role.elements().start),
            _ => None,
        };
        let numbers = numbered.enumerate().map(move |(offset, number)| {
            let part = first_element.map_or(Part::Whole, |first| Part::Element(first + offset));
            Feature { id: FeatureId(number), term, part }
        });
        let first_level = self.shape.first_indicator();
        let indicators = sorted.into_iter().map(move |(level, place)| Feature {
            id: FeatureId(first_level + place),
            term,
            part: Part::Level(level),
        });
        numbers.chain(indicators)
    }

    /// A feature's name, such as `x^2`, `embedding[3]` or `city=Oslo`.
    pub fn name(&self, feature: Feature, levels: &Levels) -> String {
        let term = &self.terms[feature.term];
        let column = &self.terms[term.factors[0].column()].name;
        match feature.part {
            Part::Whole => self.terms.name_of(term),
            Part::Element(index) => format!("{column}[{index}]"),
            Part::Level(level) if levels.name(level).is_empty() => [column, "=", MISSING_LEVEL].concat(),
            Part::Level(level) => [column, "=", levels.name(level)].concat(),
        }
    }

    /// The dense feature that is in this column of a tile. This searches, and is for messages.
    pub fn dense_feature(&self, tile_column: usize) -> Option<Feature> {
        let holds_it = |place: &Place| matches!(place, Place::Dense(features) if features.contains(&tile_column));
        let term = TermId(self.places.iter().position(holds_it)? as u32);
        self.features_of(term, &Levels::default()).find(|feature| feature.id.0 == tile_column)
    }

    /// How often each column was missing. A term is missing wherever any of its columns is, so a column's count is the
    /// least of those of its terms.
    pub fn missing_by_column(&self, tally: &Tally) -> Vec<MissingCount> {
        let mut counts: Vec<Option<MissingCount>> = vec![None; self.terms.columns.len()];
        for (id, term) in self.terms.each_term() {
            let own = self.missing_in(id, tally);
            for column in term.columns() {
                let count = &mut counts[column.index()];
                if count.is_none_or(|known| own.rows < known.rows) {
                    *count = Some(own);
                }
            }
        }
        counts.into_iter().map(Option::unwrap_or_default).collect()
    }

    fn missing_in(&self, term: TermId, tally: &Tally) -> MissingCount {
        match self.place(term) {
            Place::Dense(features) if !tally.missing.is_empty() && !self.is_vector(term) => {
                let counts = || features.clone().map(|feature| tally.missing_rows(feature));
                MissingCount { rows: counts().min().unwrap_or(0), values: counts().sum() }
            }
            &Place::Levels(category) => {
                let rows = tally.levels.find(category, "").map_or(0, |level| tally.levels.rows(level));
                MissingCount { rows, values: rows }
            }
            Place::Dense(_) | Place::Sparse(_) => MissingCount::default(),
        }
    }

    /// For each column, whether it had no value in any row. Only the pass shows that, and a model leaves it out.
    pub fn empty_columns(&self, tally: &Tally) -> Vec<bool> {
        self.missing_by_column(tally).into_iter().map(|missing| missing.rows == tally.rows).collect()
    }

    /// The terms of a fit: all but those of the columns that had no values.
    pub fn terms_with_values(&self, tally: &Tally) -> impl Iterator<Item = TermId> {
        let is_empty = self.empty_columns(tally);
        let has_values = move |term: &Term| !term.columns().any(|column| is_empty[column.index()]);
        self.terms.each_term().filter(move |(_, term)| has_values(term)).map(|(id, _)| id)
    }

    /// Their features, in a model's order.
    pub fn features_with_values<'a>(&'a self, tally: &'a Tally) -> impl Iterator<Item = Feature> + 'a {
        self.terms_with_values(tally).flat_map(|term| self.features_of(term, &tally.levels))
    }

    /// The numbers of a term's features, in no particular order. This spares the sorting of its levels.
    pub fn ids_of(&self, term: TermId, levels: &Levels) -> Vec<FeatureId> {
        match *self.place(term) {
            Place::Levels(category) => {
                levels.of(category).map(|level| FeatureId(self.shape.first_indicator() + levels.place(level))).collect()
            }
            _ => self.features_of(term, levels).map(|feature| feature.id).collect(),
        }
    }

    /// The summary says how much each group of terms matters. A column's terms are a group, numbered as the column is,
    /// and all products together are the last.
    pub fn group_of(&self, term: TermId) -> usize {
        self.terms[term].only_factor().map_or(self.terms.columns.len(), |factor| factor.column().index())
    }

    pub fn group_count(&self) -> usize {
        self.terms.columns.len() + usize::from(self.terms.has_products())
    }

    pub fn group_name(&self, group: usize) -> &str {
        self.terms.columns.get(group).map_or("(interactions)", |column| &column.name)
    }
}
