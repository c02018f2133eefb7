//! The layout of the features: how many each term has, where they are, and what they are called.
//!
//! There are two orders. The solvers number the dense features, then the sparse ones, and then the levels as they
//! appeared: that is a [`FeatureId`]. A model lists the features term by term, with levels sorted by name: that is the
//! order of [`Layout::features`].

use std::ops::Range;
use std::sync::Arc;

use super::cells::{GAP_CELL, cell_parts, is_whole_cell, split_partial_cell};
use super::crosses::{CrossedNumbers, Crossing};
use super::expression::ColumnId;
use super::kernel::Basis;
use super::term::{Factor, Term, TermId, Terms};
use crate::settings::PassSettings;
use crate::source::meaning::MISSING_LEVEL;
use crate::tally::{Category, LevelId, Levels, PartialCell, Product, Tally};
use crate::tile::Shape;

/// A feature, by its number in the solvers' order. A dense feature's number is also its column in a tile.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeatureId(pub usize);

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
    /// The levels of these categories, and the dense feature for the rows in which a curve's argument is missing.
    Cells {
        categories: Range<usize>,
        gap: Option<usize>,
    },
}

/// Which of a term's features one is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The term is one number.
    Whole,
    /// The element with this index in its list or vector, or that centre of a kernel.
    Element(usize),
    /// The ramp of a curve from the knot with this number to the next.
    Ramp(usize),
    /// A level, or a cell.
    Level(LevelId),
    /// The indicator of the rows in which the cells of its term are missing.
    Gap,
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

#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub terms: Arc<Terms>,
    pub shape: Shape,
    places: Vec<Place>,
    /// The term of each category.
    categories: Vec<TermId>,
    /// The category that follows those, if there are classes and they are not known yet.
    pub label: Option<Category>,
    /// The numbers whose gaps are filled before they are crossed.
    pub crossed: CrossedNumbers,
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
            if term.has_cells() {
                let first = categories.len();
                categories.resize(first + (1 << term.curves().count()), id);
                let gap = term.has_values().then(|| take(&mut shape.dense, 1).start);
                shape.has_values |= gap.is_some();
                places.push(Place::Cells { categories: first..categories.len(), gap });
                continue;
            }
            places.push(match term.only_factor() {
                None | Some(Factor::Number(_) | Factor::Codes(_)) => Place::Dense(take(&mut shape.dense, 1)),
                Some(Factor::Curve(curve)) => {
                    Place::Dense(take(&mut shape.dense, curve.knots().len().saturating_sub(1)))
                }
                Some(Factor::Kernel(kernel)) => Place::Dense(take(&mut shape.dense, kernel.size())),
                Some(&Factor::Elements(column) | &Factor::Words { column, .. }) => {
                    let role = terms[column].role;
                    if role.is_sparse() && storage == Storage::Sparse {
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
        Self { terms, shape, places, categories, label: None, crossed: CrossedNumbers::default() }
    }

    /// That of the tiles of a pass with these settings.
    pub fn of_pass(terms: Arc<Terms>, pass: &PassSettings, storage: Storage) -> Self {
        Self::with_crossing(terms, pass, storage, Crossing::Summed)
    }

    /// The same for a pass that has its crossed numbers elsewhere.
    pub fn with_crossing(terms: Arc<Terms>, pass: &PassSettings, storage: Storage, crossing: Crossing) -> Self {
        let mut layout = Self::new(terms, pass.fitted_targets().len(), storage);
        if pass.label.is_some() && pass.classes.is_empty() {
            layout.label = Some(Category(layout.shape.categories));
            layout.shape.categories += 1;
        }
        let first = match crossing {
            Crossing::Summed => layout.shape.dense,
            Crossing::Scored => layout.shape.numbers(),
            Crossing::Unfilled => return layout,
        };
        layout.crossed = CrossedNumbers::new(&layout.terms, |term| layout.numbers_of(term).start, first);
        if crossing == Crossing::Summed {
            layout.shape.dense = layout.shape.dense.saturating_add(layout.crossed.own_columns.len());
            layout.shape.has_values |= !layout.crossed.is_empty();
        }
        layout
    }

    /// The tile's columns of the numbers that a term crosses.
    pub fn crossed_columns(&self, term: TermId) -> Vec<usize> {
        self.terms.crossed_in(&self.terms[term]).filter_map(|number| self.crossed.column(number)).collect()
    }

    /// A term as a cross of numbers alone, if it is one.
    pub fn product(&self, term: TermId) -> Option<Product> {
        let factors = if self.terms[term].has_cells() { Vec::new() } else { self.crossed_columns(term) };
        (!factors.is_empty()).then(|| Product { column: self.numbers_of(term).start, factors })
    }

    /// All those.
    pub fn products(&self) -> Vec<Product> {
        self.terms.each_term().filter_map(|(term, _)| self.product(term)).collect()
    }

    /// Each partial cell of a tally, with the name of its whole cell, and the columns that it lacks.
    fn named_partial_cells<'a>(&self, tally: &'a Tally) -> Vec<(LevelId, &'a str, Vec<usize>)> {
        let mut cells = Vec::new();
        for (category, term) in self.cell_categories() {
            let numbers = self.crossed_columns(term);
            if numbers.iter().all(|&column| tally.missing_rows(column) == 0) {
                continue;
            }
            for level in tally.levels.of(category) {
                if let Some((whole, places)) = split_partial_cell(tally.levels.name(level)) {
                    cells.push((level, whole, places.into_iter().map(|place| numbers[place]).collect()));
                }
            }
        }
        cells
    }

    /// The whole cells that a tally lacks, although it has a part of them.
    pub fn cells_only_in_part(&self, tally: &Tally) -> Vec<(Category, String)> {
        let wholes =
            self.named_partial_cells(tally).into_iter().map(|(cell, whole, _)| (cell.category, whole.to_owned()));
        wholes.filter(|(category, whole)| tally.levels.find(*category, whole).is_none()).collect()
    }

    /// The partial cells of a tally, category by category.
    pub fn partial_cells(&self, tally: &Tally) -> Vec<PartialCell> {
        let with_whole = |(level, whole, missing): (LevelId, _, _)| {
            Some(PartialCell { level, whole: tally.levels.find(level.category, whole)?, missing })
        };
        self.named_partial_cells(tally).into_iter().filter_map(with_whole).collect()
    }

    /// The categories of the terms.
    pub fn term_categories(&self) -> impl Iterator<Item = Category> + use<> {
        (0..self.categories.len()).map(Category)
    }

    pub fn place(&self, term: TermId) -> &Place {
        &self.places[term.index()]
    }

    /// Each categorical column that is a term as it is: its category, and its factor.
    pub fn categories(&self) -> impl Iterator<Item = (Category, &Factor)> {
        let terms = (0..).map(Category).zip(self.categories.iter().map(|&term| &self.terms[term]));
        terms.filter(|(_, term)| term.is_plain()).map(|(category, term)| (category, &term.factors[0]))
    }

    /// The other categories, which are of cells, each with its term.
    pub fn cell_categories(&self) -> impl Iterator<Item = (Category, TermId)> {
        (0..).map(Category).zip(self.categories.iter().copied()).filter(|&(_, term)| self.terms[term].has_cells())
    }

    pub fn term_of(&self, category: Category) -> TermId {
        self.categories[category.0]
    }

    pub fn categories_of(&self, term: TermId) -> impl Iterator<Item = Category> + use<> {
        let numbers = match self.place(term) {
            Place::Levels(category) => category.0..category.0 + 1,
            Place::Cells { categories, .. } => categories.clone(),
            Place::Dense(_) | Place::Sparse(_) => 0..0,
        };
        numbers.map(Category)
    }

    /// Whether a term is a Spark or svmlight vector, or the words of a text. Those have no missing values.
    pub fn is_vector(&self, term: TermId) -> bool {
        self.terms[term]
            .only_factor()
            .is_some_and(|factor| factor.has_elements() && self.terms[factor.column()].role.is_sparse())
    }

    /// Whether a term's dense features are standardised, unless the options forbid it. Ramps run from 0 to 1 as it is,
    /// and a kernel has a penalty of its own.
    pub fn is_standardised(&self, term: TermId) -> bool {
        !self.is_vector(term) && !matches!(self.terms[term].only_factor(), Some(Factor::Curve(_) | Factor::Kernel(_)))
    }

    /// The features of each kernel that has been learnt, with its basis.
    pub fn bases(&self) -> impl Iterator<Item = (Range<usize>, &Basis)> {
        self.terms.each_term().filter_map(|(id, term)| {
            let basis = term.kernel()?.basis.as_deref()?;
            Some((self.numbers_of(id), basis))
        })
    }

    /// The dense features that are offsets.
    pub fn offsets(&self) -> Vec<usize> {
        self.terms.each_term().filter(|(_, term)| term.is_offset()).flat_map(|(id, _)| self.numbers_of(id)).collect()
    }

    /// The number of the features of all its kernels.
    pub fn centres(&self) -> usize {
        self.terms.kernels().map(|kernel| kernel.size()).sum()
    }

    /// The number of the terms' features that are not levels.
    pub fn fitted_numbers(&self) -> usize {
        self.terms.each_term().map(|(term, _)| self.numbers_of(term).len()).sum()
    }

    /// The number of features, given the levels that were found.
    pub fn feature_count(&self, levels: &Levels) -> usize {
        self.shape.first_indicator().saturating_add(levels.total())
    }

    /// Every feature, in a model's order.
    pub fn features<'a>(&'a self, levels: &'a Levels) -> impl Iterator<Item = Feature> + 'a {
        self.terms.each_term().flat_map(move |(term, _)| self.features_of(term, levels))
    }

    /// A term's features. Levels are sorted by name, with the missing one last, and so are the cells of each category.
    pub fn features_of(&self, term: TermId, levels: &Levels) -> impl Iterator<Item = Feature> + use<> {
        let has_cells = self.terms[term].has_cells();
        let mut of_levels = Vec::new();
        for level in self.categories_of(term).flat_map(|category| levels.sorted(category)) {
            if !has_cells || is_whole_cell(levels.name(level)) {
                let id = FeatureId(self.shape.first_indicator() + levels.place(level));
                of_levels.push(Feature { id, term, part: Part::Level(level) });
            }
        }
        let (first, part): (usize, fn(usize) -> Part) = match self.terms[term].only_factor() {
            Some(factor) if factor.has_elements() => (self.terms[factor.column()].role.elements().start, Part::Element),
            Some(Factor::Curve(_)) => (0, Part::Ramp),
            Some(Factor::Kernel(_)) => (0, Part::Element),
            _ if has_cells => (0, |_| Part::Gap),
            _ => (0, |_| Part::Whole),
        };
        let of_number = move |(number, index)| Feature { id: FeatureId(number), term, part: part(index) };
        of_levels.into_iter().chain(self.numbers_of(term).zip(first..).map(of_number))
    }

    /// The numbers of those of a term's features that are not levels.
    pub fn numbers_of(&self, term: TermId) -> Range<usize> {
        match self.place(term) {
            Place::Dense(features) => features.clone(),
            Place::Sparse(features) => self.shape.dense + features.start..self.shape.dense + features.end,
            &Place::Cells { gap: Some(gap), .. } => gap..gap + 1,
            Place::Levels(_) | Place::Cells { .. } => 0..0,
        }
    }

    /// A feature's name, such as `x^2`, `embedding[3]`, `city=Oslo` or `s(area)[50..80]`.
    pub fn name(&self, feature: Feature, levels: &Levels) -> String {
        let term = &self.terms[feature.term];
        let column = || &self.terms[term.factors[0].column()].name;
        match feature.part {
            Part::Whole => self.terms.name_of(term),
            Part::Gap => format!("missing({})", self.terms.name_of(term)),
            Part::Element(centre) if term.kernel().is_some() => format!("{}[{centre}]", self.terms.name_of(term)),
            Part::Element(index) => match &self.terms[term.factors[0].column()].words {
                Some(words) => ["words(", column(), ")[", words.word(index), "]"].concat(),
                None => format!("{}[{index}]", column()),
            },
            Part::Ramp(knot) => {
                let knots = term.curves().next().map(|curve| curve.knots()).unwrap_or_default();
                format!("{}[{}..{}]", self.terms.name_of(term), knots[knot], knots[knot + 1])
            }
            Part::Level(level) if term.has_cells() => self.terms.name_of_cell(term, levels.name(level)),
            Part::Level(level) if levels.name(level).is_empty() => [column(), "=", MISSING_LEVEL].concat(),
            Part::Level(level) => [column(), "=", levels.name(level)].concat(),
        }
    }

    /// The same for the feature with this number in the solvers' order.
    pub fn name_by_number(&self, number: usize, levels: &Levels) -> String {
        let feature = match number.checked_sub(self.shape.first_indicator()).map(|place| levels.in_order()[place]) {
            Some(level) => {
                Feature { id: FeatureId(number), term: self.term_of(level.category), part: Part::Level(level) }
            }
            None => self.features(&Levels::default()).find(|feature| feature.id.0 == number).expect("it is a feature"),
        };
        self.name(feature, levels)
    }

    /// How often each column was missing. A term is missing wherever any of its columns is, so a column's count is the
    /// least of those of its terms.
    pub fn missing_by_column(&self, tally: &Tally) -> Vec<MissingCount> {
        let has_gaps = !(tally.missing.is_empty() && tally.missing_texts.is_empty() && tally.kernel_gaps.is_empty());
        if !has_gaps && tally.levels.total() == 0 {
            return vec![MissingCount::default(); self.terms.columns.len()];
        }
        let mut counts: Vec<Option<MissingCount>> = vec![None; self.terms.columns.len()];
        for (id, term) in self.terms.each_term() {
            for column in term.columns() {
                let Some(mut of_term) = self.missing_in(id, column, tally) else { continue };
                for number in self.terms.crossed_in(term).filter(|number| number.needs(column)) {
                    let rows = self.crossed.column(number).map_or(0, |number| tally.missing_rows(number));
                    of_term = MissingCount { rows: of_term.rows.max(rows), values: of_term.values.max(rows) };
                }
                let count = &mut counts[column.index()];
                if count.is_none_or(|known| of_term.rows < known.rows) {
                    *count = Some(of_term);
                }
            }
        }
        for (&column, gaps) in &tally.kernel_gaps {
            if let Some(count) = counts.get_mut(column) {
                count.get_or_insert(MissingCount { rows: gaps.rows, values: gaps.values });
            }
        }
        counts.into_iter().map(Option::unwrap_or_default).collect()
    }

    /// How often a term was missing, if it is wherever `column` is.
    fn missing_in(&self, id: TermId, column: ColumnId, tally: &Tally) -> Option<MissingCount> {
        let term = &self.terms[id];
        if !term.factors.iter().any(|factor| factor.needs(column)) {
            return None;
        }
        if let Some(&rows) = tally.missing_texts.get(&id.index()) {
            // A missing text has no words, and nothing is filled in for it.
            return Some(MissingCount { rows, values: 0 });
        }
        let levels = &tally.levels;
        let rows = match self.place(id) {
            Place::Dense(features) if !tally.missing.is_empty() && !self.is_vector(id) => {
                let counts = || features.clone().map(|feature| tally.missing_rows(feature));
                let rows = counts().min().unwrap_or(0);
                return Some(MissingCount { rows, values: if term.is_plain() { counts().sum() } else { rows } });
            }
            Place::Dense(_) | Place::Sparse(_) => 0,
            &Place::Levels(category) => levels.find(category, "").map_or(0, |level| levels.rows(level)),
            Place::Cells { categories, .. } => {
                let lacks_it = |cell: &str| {
                    cell == GAP_CELL
                        || term
                            .cell_factors()
                            .zip(cell_parts(cell))
                            .any(|(factor, part)| part.is_empty() && factor.needs(column))
                };
                let cells = levels.of(Category(categories.start));
                cells.filter(|&cell| lacks_it(levels.name(cell))).map(|cell| levels.rows(cell)).sum()
            }
        };
        Some(MissingCount { rows, values: rows })
    }

    /// For each column, whether it had no value in any row. Only the pass shows that, and a model leaves it out.
    pub fn empty_columns(&self, tally: &Tally) -> Vec<bool> {
        self.missing_by_column(tally).into_iter().map(|missing| missing.rows == tally.rows).collect()
    }

    /// The terms of a fit: all but those of the columns that had no values.
    pub fn terms_with_values(&self, tally: &Tally) -> impl Iterator<Item = TermId> {
        let is_empty = self.empty_columns(tally);
        let are_all_kept = !is_empty.contains(&true);
        let has_values = move |term: &Term| are_all_kept || term.without(|column| is_empty[column.index()]).is_some();
        self.terms.each_term().filter(move |(_, term)| has_values(term)).map(|(id, _)| id)
    }

    /// The numbers of a term's levels or cells, in no particular order. This spares their sorting.
    pub fn level_numbers_of(&self, term: TermId, levels: &Levels) -> Vec<usize> {
        let of_term = self.categories_of(term).flat_map(|category| levels.of(category));
        of_term.map(|level| self.shape.first_indicator() + levels.place(level)).collect()
    }

    /// A *component* has one lambda under `by-term`. Each term of a formula is one. Without a formula, a column's
    /// terms are a component, numbered as the column is, and all products together are the last.
    pub fn component_of(&self, term: TermId) -> usize {
        if self.terms.is_formula {
            return term.index();
        }
        self.terms[term].only_factor().map_or(self.terms.columns.len(), |factor| factor.column().index())
    }

    pub fn component_count(&self) -> usize {
        let terms = &self.terms;
        if terms.is_formula { terms.terms.len() } else { terms.columns.len() + usize::from(terms.has_products()) }
    }

    pub fn component_name(&self, component: usize) -> String {
        if self.terms.is_formula {
            return self.terms.name_of(&self.terms.terms[component]);
        }
        self.terms.columns.get(component).map_or("(interactions)", |column| &column.name).to_owned()
    }

    /// The column that a component is made of, if there is just one.
    pub fn column_of_component(&self, component: usize) -> Option<&str> {
        let terms = &self.terms;
        let columns = if terms.is_formula {
            terms.terms[component].columns().collect()
        } else {
            vec![ColumnId(component as u32)]
        };
        let [column] = columns[..] else { return None };
        Some(&terms.columns.get(column.index())?.name)
    }
}
