//! What a pass asks of each file, and where in the batch each column arrives.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::crosses::Crossing;
use super::expression::{ColumnId, Expression};
use super::layout::{Layout, Place, Storage};
use super::sampling::{Sampling, Stripe};
use super::term::{Factor, Role, TermId, Terms};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::runtime::time::TimeUse;
use crate::settings::{KeyColumn, Missing, PassSettings, Rename, Settings};
use crate::source::{Form, Projection};
use crate::tally::{Levels, Limits, Product};
use crate::tape::Tape;
use crate::tile::{self, Parting, Shape};

/// Everything that decides which moments come from given rows. It keys the state's cache, and guards merges.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Recipe {
    pub terms: Arc<Terms>,
    pub pass: PassSettings,
}

impl Recipe {
    /// The same for columns that have other names.
    pub fn renamed(&self, renames: &[Rename]) -> Self {
        let mut recipe = self.clone();
        if !renames.is_empty() {
            let pass = &mut recipe.pass;
            let names = Arc::make_mut(&mut recipe.terms).columns.iter_mut().map(|column| &mut column.name);
            let names = names
                .chain(&mut pass.targets)
                .chain(pass.label.iter_mut().chain(&mut pass.by).map(|column| &mut column.name))
                .chain(&mut pass.weight)
                .chain(pass.clock.as_mut().map(|clock| &mut clock.column));
            names.for_each(|name| *name = Rename::apply(renames, name).to_owned());
        }
        recipe
    }

    /// The same for files that lack some columns, which are sorted. A column is left out if its terms are then simply
    /// missing, so that the moments of a file do not change when later files gain one.
    pub fn without(&self, lacking: &[String]) -> Self {
        if lacking.is_empty() || self.pass.missing != Missing::Mean {
            return self.clone();
        }
        let mut is_dropped =
            Vec::from_iter(self.terms.columns.iter().map(|column| lacking.binary_search(&column.name).is_ok()));
        for term in self.terms.terms.iter().filter(|term| !term.is_plain()) {
            for column in term.columns() {
                let needs_it = term.factors.iter().filter_map(Factor::expression).any(|number| number.needs(column));
                let is_cross = term.has_cells() || self.terms.crossed_in(term).next().is_some();
                is_dropped[column.index()] &= needs_it && !is_cross;
            }
        }
        Self { terms: self.terms.without(|column| is_dropped[column.index()]).into(), pass: self.pass.clone() }
    }

    /// Whether it is fitted by Newton's method, and so takes passes at a model.
    pub fn is_iterated(&self) -> bool {
        !self.pass.loss.is_squared() || self.terms.has_offsets()
    }

    /// That of its moments.
    pub fn layout(&self) -> Layout {
        Layout::of_pass(self.terms.clone(), &self.pass, Storage::Dense)
    }

    /// The same with these classes known, or with none.
    pub fn with_classes(&self, classes: Vec<String>) -> Self {
        Self { terms: self.terms.clone(), pass: PassSettings { classes, ..self.pass.clone() } }
    }

    /// The same for a pass that also reads each row's cluster in these columns.
    pub fn with_clusters(&self, clusters: &[KeyColumn]) -> Self {
        Self { terms: self.terms.clone(), pass: PassSettings { clusters: clusters.to_vec(), ..self.pass.clone() } }
    }

    /// The columns that are read as times.
    pub fn time_columns(&self) -> impl Iterator<Item = &String> {
        let features = self.terms.columns.iter().filter(|column| column.role == Role::Time);
        features.map(|column| &column.name).chain(self.pass.clock.iter().map(|clock| &clock.column))
    }
}

/// Where a column's values are in a batch.
#[derive(Debug, Clone)]
pub(super) enum Arrival {
    /// In these columns of the tile.
    Numbers(Range<usize>),
    /// In this array.
    Array(usize),
}

/// A column of times. It arrives as an array, and is then written to the tile as seconds.
#[derive(Debug, Clone)]
pub(super) struct TimeArrival {
    pub name: String,
    pub array: usize,
    pub tile_column: usize,
    /// Its number among the columns of the terms, unless it is the time column of the pass.
    pub column: Option<ColumnId>,
    pub usage: TimeUse,
}

/// A term that has cells, with each of its factors by its place among those of all such terms.
pub(super) struct CellTerm {
    pub id: TermId,
    pub factors: Vec<usize>,
    /// The tile's columns of its numbers.
    pub numbers: Vec<usize>,
}

#[derive(Default)]
pub struct Encoding {
    pub recipe: Recipe,
    pub layout: Layout,
    pub request: Projection,
    pub max_levels: usize,
    /// The rows that the pass reads, unless it reads all.
    pub sampling: Option<Sampling>,
    /// The units that are read of each file, unless all are.
    pub stripe: Option<Stripe>,
    /// The tape that the pass reads, or that it records if that is blank.
    pub tape: Option<Arc<Tape>>,
    /// In scoring, those of each column of the terms.
    pub limits: Vec<Limits>,
    /// For each term, whether its features are left out of the tiles. It is empty if all are made.
    omitted: Vec<bool>,
    /// The crossed numbers that are made and are no terms, each with its column of the tile.
    pub(super) crossed: Vec<(Expression, usize)>,
    /// The tile's column for each part of the calendar that is given as a number, and not taken from its time.
    pub(super) given_parts: IndexMap<Expression, usize>,
    /// For each column of the terms.
    pub(super) arrivals: Vec<Arrival>,
    /// The name of the column in each of the batch's arrays.
    pub(super) array_names: Vec<String>,
    pub(super) times: Vec<TimeArrival>,
    /// The terms whose values are computed, and those that are kernels and vectors.
    pub(super) computed: Vec<TermId>,
    pub(super) kernels: Vec<TermId>,
    pub(super) vectors: Vec<TermId>,
    pub(super) products: Vec<Product>,
    pub(super) cell_terms: Vec<CellTerm>,
    pub(super) cell_factors: Vec<Factor>,
    /// The tile's column for what expressions need of a column beside its values: of a time, the wall-clock time, and of
    /// a categorical column, whether it is missing.
    pub(super) derived: BTreeMap<ColumnId, usize>,
    /// The tile's column for each comparison with a level.
    pub(super) compared: IndexMap<Expression, usize>,
    /// The tile's columns for the weight and the time, and the batch's array for the fold column.
    pub(super) weight: Option<usize>,
    pub time: Option<usize>,
    pub(super) fold: Option<usize>,
    /// The batch's array for each of the pass's key columns.
    pub(super) keys: Vec<usize>,
    /// The same for each column of the clusters.
    pub(super) clusters: Vec<usize>,
    /// The tile's column for the first target as it is read. For a label it holds a number that stands for the class.
    pub(super) first_target: usize,
}

impl Encoding {
    pub fn new(recipe: Recipe, storage: Storage, max_levels: usize) -> Self {
        Self::with_crossing(recipe, storage, max_levels, Crossing::Summed)
    }

    pub fn with_crossing(recipe: Recipe, storage: Storage, max_levels: usize, crossing: Crossing) -> Self {
        let layout = Layout::with_crossing(recipe.terms.clone(), &recipe.pass, storage, crossing);
        Self::without(recipe, layout, max_levels, Vec::new())
    }

    /// The same layout for rows that are given by their [`Slots`](super::Slots), of which it makes only some `terms`.
    pub fn of_values(&self, terms: &[TermId]) -> Self {
        let mut omitted = vec![true; self.recipe.terms.terms.len()];
        terms.iter().for_each(|term| omitted[term.index()] = false);
        let mut encoding = Self::without(self.recipe.clone(), self.layout.clone(), self.max_levels, omitted);
        encoding.times.clear();
        encoding.vectors.clear();
        for part in self.recipe.terms.calendar_parts() {
            let tile_column = encoding.spare_tile_column();
            encoding.given_parts.insert(part.clone(), tile_column);
        }
        encoding
    }

    pub(super) fn makes(&self, term: TermId) -> bool {
        self.omitted.get(term.index()) != Some(&true)
    }

    fn without(recipe: Recipe, layout: Layout, max_levels: usize, omitted: Vec<bool>) -> Self {
        let mut encoding = Self { layout, max_levels, omitted, ..Self::default() };
        let (layout, terms) = (&encoding.layout, &recipe.terms);
        let made = || terms.each_term().filter(|(id, _)| encoding.makes(*id));
        let products = made().filter_map(|(id, _)| layout.product(id)).collect();
        let is_crossed = IndexSet::<_>::from_iter(made().flat_map(|(_, term)| terms.crossed_in(term)));
        let crossed = layout.crossed.without_terms().filter(|(number, _)| is_crossed.contains(number));
        (encoding.crossed, encoding.products) =
            (crossed.map(|(number, column)| (number.clone(), column)).collect(), products);
        encoding.request.numbers = encoding.shape().numbers().max(encoding.layout.crossed.own_columns.end);
        encoding.ask_for_terms(&recipe.terms);
        encoding.ask_for_pass(&recipe.pass);
        Self { recipe, ..encoding }
    }

    /// A column of the tile that is no feature.
    fn spare_tile_column(&mut self) -> usize {
        self.spare_tile_columns(1)
    }

    /// The first of so many of them.
    fn spare_tile_columns(&mut self, count: usize) -> usize {
        let first = self.request.numbers;
        self.request.numbers = first.saturating_add(count);
        first
    }

    fn ask(&mut self, name: &str, form: Form) {
        self.request.columns.push((name.to_owned(), form));
    }

    fn ask_for_array(&mut self, name: &str, form: fn(usize) -> Form) -> usize {
        let array = self.request.arrays;
        self.request.arrays += 1;
        self.array_names.push(name.to_owned());
        self.ask(name, form(array));
        array
    }

    /// The array of a column's levels, which a term may have asked for already.
    fn share_levels(&mut self, name: &str) -> usize {
        let asked = self.request.columns.iter().find_map(|(other, form)| match form {
            &Form::Levels(array) if other == name => Some(array),
            _ => None,
        });
        asked.unwrap_or_else(|| self.ask_for_array(name, Form::Levels))
    }

    /// Sorts the terms by how they are made, and asks for their columns.
    fn ask_for_terms(&mut self, terms: &Terms) {
        // A column that is a term as it is, is decoded straight to its features.
        let mut first_features = vec![None; terms.columns.len()];
        let mut cell_factors = IndexSet::new();
        for (id, term) in terms.each_term() {
            if !self.makes(id) && !term.is_plain() {
                continue;
            }
            if term.has_cells() {
                let factors = term.factors.iter().map(|factor| cell_factors.insert_full(factor).0).collect();
                self.cell_terms.push(CellTerm { id, factors, numbers: self.layout.crossed_columns(id) });
            } else if term.kernel().is_some() {
                self.kernels.push(id);
            } else if !term.is_plain() {
                self.computed.push(id);
            } else if self.layout.is_vector(id) {
                self.vectors.push(id);
            } else if let Place::Dense(features) = self.layout.place(id) {
                first_features[term.factors[0].column().index()] = Some(features.start);
            }
        }
        self.cell_factors = cell_factors.into_iter().cloned().collect();
        for ((id, _), first_feature) in terms.each_column().zip(first_features) {
            let arrival = self.ask_for_column(terms, id, first_feature);
            self.arrivals.push(arrival);
        }
        terms.walk_expressions(|part| {
            if let Expression::Calendar(_, column) | Expression::NoLevel(column) | Expression::IsLevel { column, .. } =
                *part
                && !self.derived.contains_key(&column)
            {
                let tile_column = self.spare_tile_column();
                self.derived.insert(column, tile_column);
            }
            if matches!(part, Expression::IsLevel { .. }) && !self.compared.contains_key(part) {
                let tile_column = self.spare_tile_column();
                self.compared.insert(part.clone(), tile_column);
            }
        });
    }

    fn ask_for_column(&mut self, terms: &Terms, id: ColumnId, first_feature: Option<usize>) -> Arrival {
        let (name, role) = (&terms[id].name, terms[id].role);
        if role.has_levels() || role.is_sparse() {
            return Arrival::Array(self.ask_for_array(name, if role.has_levels() { Form::Levels } else { Form::Raw }));
        }
        let width = if role.is_scalar() { 1 } else { role.elements().len() };
        let first = first_feature.unwrap_or_else(|| self.spare_tile_columns(width));
        match role {
            Role::List { width } => self.ask(name, Form::List { first, width }),
            Role::Time => self.ask_for_time(name, first, Some(id), terms.time_use(id)),
            _ => self.ask(name, Form::Number(first)),
        }
        Arrival::Numbers(first..first.saturating_add(width))
    }

    fn ask_for_time(&mut self, name: &str, tile_column: usize, column: Option<ColumnId>, usage: TimeUse) {
        let array = self.ask_for_array(name, Form::Raw);
        self.times.push(TimeArrival { name: name.to_owned(), array, tile_column, column, usage });
    }

    /// Asks for the targets, and for the columns that say which rows count and where they go.
    fn ask_for_pass(&mut self, pass: &PassSettings) {
        let dense = self.shape().dense;
        if pass.label.is_none() {
            for (offset, name) in pass.targets.iter().enumerate() {
                self.ask(name, Form::Number(dense.saturating_add(offset)));
            }
        }
        self.first_target = if pass.classes.is_empty() { dense } else { self.spare_tile_column() };
        self.keys = pass.key_columns().map(|column| self.ask_for_array(&column.name, Form::Levels)).collect();
        self.clusters = pass.clusters.iter().map(|column| self.share_levels(&column.name)).collect();
        if let Some(name) = &pass.weight {
            let tile_column = self.spare_tile_column();
            self.ask(name, Form::Number(tile_column));
            self.weight = Some(tile_column);
        }
        if let Some(clock) = &pass.clock {
            let tile_column = self.spare_tile_column();
            self.ask_for_time(&clock.column, tile_column, None, TimeUse { clock: true, instant: false });
            self.time = Some(tile_column);
            self.request.window = clock.has_window().then(|| (clock.column.clone(), clock.window.clone()));
        }
        if let Some(name) = pass.folds.as_ref().and_then(|folds| folds.column.as_ref()) {
            self.fold = Some(self.ask_for_array(name, Form::Levels));
        }
        self.request.is_every_row = pass.targets.is_empty();
        self.request.rows = tile::rows_for(self.request.numbers, Parting::of(pass));
    }

    pub fn shape(&self) -> Shape {
        self.layout.shape
    }

    /// A tape for its tiles, which may hold a share of `budget`.
    pub fn blank_tape(&self, settings: &Settings, budget: Budget) -> Result<Tape> {
        const SHARE: usize = 5;
        Tape::new(
            self.shape(),
            self.layout.label,
            self.request.rows,
            budget.free() / SHARE,
            settings.temp_dir.as_deref(),
        )
    }

    pub fn use_tape(&mut self, tape: Arc<Tape>) {
        self.request.rows = tape.tile_rows;
        self.tape = Some(tape);
    }

    pub fn parting(&self) -> Parting {
        Parting::of(&self.recipe.pass)
    }

    /// The parts that its moments are known to have.
    pub fn parts(&self) -> usize {
        self.recipe.pass.folds.as_ref().map_or(1, |folds| folds.count.into())
    }

    /// The tile's columns for the targets as they are read.
    pub(super) fn target_columns(&self) -> Range<usize> {
        self.first_target..self.first_target + self.recipe.pass.targets.len()
    }

    /// The tile's column that holds a numeric column.
    pub fn tile_column(&self, column: ColumnId) -> usize {
        match &self.arrivals[column.index()] {
            Arrival::Numbers(tile_columns) => tile_columns.start,
            Arrival::Array(_) => unreachable!("only numbers are in the tile"),
        }
    }

    /// The batch's array that holds a column of levels or of vectors.
    pub(super) fn array(&self, column: ColumnId) -> usize {
        match self.arrivals[column.index()] {
            Arrival::Array(array) => array,
            Arrival::Numbers(_) => unreachable!("numbers are in the tile"),
        }
    }

    /// The name of the dense feature or the target in a column of the tile.
    pub fn name_in_tile(&self, tile_column: usize) -> String {
        if let Some((number, _)) = self.layout.crossed.without_terms().find(|&(_, column)| column == tile_column) {
            return self.layout.terms.name_of_expression(number);
        }
        if let Some(target) = tile_column.checked_sub(self.shape().dense) {
            return self.recipe.pass.fitted_targets()[target].clone();
        }
        let levels = &Levels::default();
        let feature = self.layout.features(levels).find(|feature| feature.id.0 == tile_column);
        self.layout.name(feature.expect("every other dense column is a feature"), levels)
    }
}
