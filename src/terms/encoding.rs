//! What a pass asks of each file, and where in the batch each column arrives.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexSet;

use super::crosses::Crossing;
use super::expression::{ColumnId, Expression};
use super::layout::{Layout, Place, Storage};
use super::term::{Factor, Role, TermId, Terms};
use crate::runtime::time::TimeUse;
use crate::settings::{Missing, PassSettings, Rename};
use crate::source::{Form, Projection};
use crate::tally::{Levels, Product};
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
                let needs_it = term.factors.iter().filter_map(Factor::expression).any(|own| own.needs(column));
                let is_cross = term.has_cells() || self.terms.crossed_in(term).next().is_some();
                is_dropped[column.index()] &= needs_it && !is_cross;
            }
        }
        Self { terms: self.terms.without(|column| is_dropped[column.index()]).into(), pass: self.pass.clone() }
    }

    /// That of its moments.
    pub fn layout(&self) -> Layout {
        Layout::of_pass(self.terms.clone(), &self.pass, Storage::Dense)
    }

    /// The same with these classes known, or with none.
    pub fn with_classes(&self, classes: Vec<String>) -> Self {
        Self { terms: self.terms.clone(), pass: PassSettings { classes, ..self.pass.clone() } }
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

pub struct Encoding {
    pub recipe: Recipe,
    pub layout: Layout,
    pub request: Projection,
    pub max_levels: usize,
    /// For each column of the terms.
    pub(super) arrivals: Vec<Arrival>,
    pub(super) times: Vec<TimeArrival>,
    /// The terms whose values are computed, and those that are vectors.
    pub(super) computed: Vec<TermId>,
    pub(super) vectors: Vec<TermId>,
    pub(super) products: Vec<Product>,
    pub(super) cell_terms: Vec<CellTerm>,
    pub(super) cell_factors: Vec<Factor>,
    /// The tile's column for what expressions need of a column beside its values: of a time, the wall-clock time, and of
    /// a categorical column, whether it is missing.
    pub(super) derived: BTreeMap<ColumnId, usize>,
    /// The tile's columns for the weight and the time, and the batch's array for the fold column.
    pub(super) weight: Option<usize>,
    pub time: Option<usize>,
    pub(super) fold: Option<usize>,
    /// The batch's array for each of the pass's key columns.
    pub(super) keys: Vec<usize>,
    /// The tile's column for the first target as it is read. For a label it holds a number that stands for the class.
    pub(super) first_target: usize,
}

/// A request while it is being made.
struct Asking {
    request: Projection,
    times: Vec<TimeArrival>,
}

impl Asking {
    /// A column of the tile that is no feature.
    fn spare_tile_column(&mut self) -> usize {
        let column = self.request.numbers;
        self.request.numbers = column.saturating_add(1);
        column
    }

    fn array(&mut self, name: &str, form: fn(usize) -> Form) -> usize {
        let array = self.request.arrays;
        self.request.arrays += 1;
        self.request.columns.push((name.to_owned(), form(array)));
        array
    }

    fn number(&mut self, name: &str, tile_column: usize) {
        self.request.columns.push((name.to_owned(), Form::Number(tile_column)));
    }

    fn time(&mut self, name: &str, tile_column: usize, column: Option<ColumnId>) {
        let array = self.array(name, Form::Raw);
        self.times.push(TimeArrival { name: name.to_owned(), array, tile_column, column, usage: TimeUse::default() });
    }

    /// Asks for a column of the terms. `own` is where its features are, if it is a dense term as it is.
    fn column(&mut self, id: ColumnId, name: &str, role: Role, own: Option<Range<usize>>) -> Arrival {
        match role {
            Role::Text | Role::Category => Arrival::Array(self.array(name, Form::Levels)),
            Role::Vector { .. } | Role::Words { .. } => Arrival::Array(self.array(name, Form::Raw)),
            Role::List { width } => {
                let features = own.unwrap_or_default();
                self.request.columns.push((name.to_owned(), Form::List { first: features.start, width }));
                Arrival::Numbers(features)
            }
            Role::Number | Role::Duration | Role::Time => {
                let tile_column = own.map_or_else(|| self.spare_tile_column(), |features| features.start);
                if role == Role::Time {
                    self.time(name, tile_column, Some(id));
                } else {
                    self.number(name, tile_column);
                }
                Arrival::Numbers(tile_column..tile_column.saturating_add(1))
            }
        }
    }
}

impl Encoding {
    pub fn new(recipe: Recipe, storage: Storage, max_levels: usize) -> Self {
        Self::with_crossing(recipe, storage, max_levels, Crossing::Summed)
    }

    pub fn with_crossing(recipe: Recipe, storage: Storage, max_levels: usize, crossing: Crossing) -> Self {
        let Recipe { terms, pass } = &recipe;
        let layout = Layout::with_crossing(terms.clone(), pass, storage, crossing);
        let shape = layout.shape;

        // A column that is a term as it is, is decoded straight to its features.
        let mut own_features = vec![None; terms.columns.len()];
        for (id, term) in terms.each_term().filter(|(_, term)| term.is_plain()) {
            if let Place::Dense(features) = layout.place(id) {
                own_features[term.factors[0].column().index()] = Some(features.clone());
            }
        }
        let mut asking = Asking { request: Projection::default(), times: Vec::new() };
        asking.request.numbers = shape.numbers().max(layout.crossed.own_columns.end);
        let columns = terms.each_column().zip(own_features);
        let arrivals = columns.map(|((id, column), own)| asking.column(id, &column.name, column.role, own)).collect();
        let mut derived = BTreeMap::new();
        terms.walk_expressions(|part| {
            if let Expression::Calendar(_, column) | Expression::NoLevel(column) = *part {
                derived.entry(column).or_insert_with(|| asking.spare_tile_column());
            }
        });

        for (offset, name) in pass.targets.iter().enumerate().filter(|_| pass.label.is_none()) {
            asking.number(name, shape.dense.saturating_add(offset));
        }
        let first_target = if pass.classes.is_empty() { shape.dense } else { asking.spare_tile_column() };
        let keys = pass.key_columns().map(|column| asking.array(&column.name, Form::Levels)).collect();
        let weight = pass.weight.as_ref().map(|name| {
            let tile_column = asking.spare_tile_column();
            asking.number(name, tile_column);
            tile_column
        });
        let time = pass.clock.as_ref().map(|clock| {
            let tile_column = asking.spare_tile_column();
            asking.time(&clock.column, tile_column, None);
            tile_column
        });
        let fold_column = pass.folds.as_ref().and_then(|folds| folds.column.as_ref());
        let fold = fold_column.map(|name| asking.array(name, Form::Levels));

        let Asking { mut request, mut times } = asking;
        for time in &mut times {
            time.usage = time.column.map(|column| terms.time_use(column)).unwrap_or_default();
        }
        let windowed = pass.clock.as_ref().filter(|clock| clock.has_window());
        request.window = windowed.map(|clock| (clock.column.clone(), clock.window.clone()));
        request.is_every_row = pass.targets.is_empty();
        request.rows = tile::rows_for(request.numbers, Parting::of(pass));
        let computed = terms.each_term().filter(|(_, term)| !term.is_plain() && !term.has_cells());
        let computed = computed.map(|(id, _)| id).collect();
        let mut factors = IndexSet::new();
        let mut cell_terms = Vec::new();
        for (id, term) in terms.each_term().filter(|(_, term)| term.has_cells()) {
            let factors = term.factors.iter().map(|own| factors.insert_full(own).0).collect();
            cell_terms.push(CellTerm { id, factors, numbers: layout.crossed_columns(id) });
        }
        let cell_factors = factors.into_iter().cloned().collect();
        let vectors = terms.each_term().map(|(id, _)| id).filter(|&id| layout.is_vector(id)).collect();
        Self {
            recipe,
            products: layout.products(),
            layout,
            request,
            max_levels,
            arrivals,
            times,
            computed,
            vectors,
            cell_terms,
            cell_factors,
            derived,
            weight,
            time,
            fold,
            keys,
            first_target,
        }
    }

    pub fn shape(&self) -> Shape {
        self.layout.shape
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
    pub(super) fn tile_column(&self, column: ColumnId) -> usize {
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
        match self.layout.dense_feature(tile_column) {
            Some(feature) => self.layout.name(feature, &Levels::default()),
            None => self.recipe.pass.fitted_targets()[tile_column - self.shape().dense].clone(),
        }
    }
}
