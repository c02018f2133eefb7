//! Where each column's features sit in a tile, and their names and order in a model.

use super::{Recipe, Role};
use crate::source::meaning::MISSING_LEVEL;
use crate::source::{Form, Request};
use crate::tally::{Group, Indicator, Tally};
use crate::tile::{self, Shape};

/// How vectors are kept in a tile.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Dense,
    Sparse,
}

/// Which of a column's features one is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Power(u32),
    Element(u32),
    /// The level with this indicator.
    Level(u32),
    /// The product with this later column.
    Product(u32),
}

#[derive(Debug, Clone, Copy)]
pub struct Feature {
    /// Its number in the solvers' order.
    pub index: usize,
    /// Its column's number among the recipe's terms.
    pub term: usize,
    pub part: Part,
}

/// Where a term goes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slot {
    /// Its first dense or sparse feature, or its number among the categories.
    pub first: usize,
    /// Its array in the batch, if it has one.
    pub array: usize,
}

/// A column of times. It arrives as an array, and is then written to the tile as seconds.
#[derive(Debug, Clone)]
pub(super) struct TimeSlot {
    pub name: String,
    pub array: usize,
    pub column: usize,
}

pub struct Encoding {
    pub recipe: Recipe,
    pub storage: Storage,
    pub shape: Shape,
    pub request: Request,
    pub max_levels: usize,
    pub(super) slots: Vec<Slot>,
    /// The terms that are single numbers.
    pub(super) scalars: Vec<usize>,
    pub(super) first_product: usize,
    pub(super) times: Vec<TimeSlot>,
    /// The tile's columns for the weight and the time, and the batch's array for the fold.
    pub(super) weight: Option<usize>,
    pub(super) time: Option<usize>,
    pub(super) fold: Option<usize>,
}

/// Takes `count` places from `next`.
fn take(next: &mut usize, count: usize) -> usize {
    std::mem::replace(next, next.saturating_add(count))
}

impl Encoding {
    pub fn new(recipe: Recipe, storage: Storage, max_levels: usize) -> Self {
        let (mut shape, mut request) =
            (Shape { targets: recipe.targets.len(), ..Shape::default() }, Request::default());
        let mut slots = Vec::new();
        let mut times = Vec::new();
        for term in &recipe.terms {
            let (array, degree) = (request.arrays, recipe.degree as usize);
            let first = match term.role {
                Role::Number | Role::Time | Role::Duration => take(&mut shape.dense, degree),
                Role::List { width } => take(&mut shape.dense, width),
                Role::Vector { size, first } if storage == Storage::Dense => take(&mut shape.dense, size - first),
                Role::Vector { size, first } => take(&mut shape.sparse, size - first),
                _ => take(&mut shape.categories, 1),
            };
            let form = match term.role {
                Role::Number | Role::Duration => Form::Number(first),
                Role::List { width } => Form::List { first, width },
                Role::Time | Role::Vector { .. } => Form::Raw(take(&mut request.arrays, 1)),
                _ => Form::Levels(take(&mut request.arrays, 1)),
            };
            if term.role == Role::Time {
                times.push(TimeSlot { name: term.name.clone(), array, column: first });
            }
            request.columns.push((term.name.clone(), form));
            slots.push(Slot { first, array });
        }
        let scalars = Vec::from_iter((0..slots.len()).filter(|&term| recipe.terms[term].role.is_scalar()));
        let products = if recipe.interactions { scalars.len() * scalars.len().saturating_sub(1) / 2 } else { 0 };
        let first_product = take(&mut shape.dense, products);
        request.numbers = shape.dense;
        let mut add = |name: &String, form: fn(usize) -> Form| {
            let next = if matches!(form(0), Form::Number(_)) { &mut request.numbers } else { &mut request.arrays };
            request.columns.push((name.clone(), form(*next)));
            take(next, 1)
        };
        recipe.targets.iter().for_each(|name| _ = add(name, Form::Number));
        let weight = recipe.weight.as_ref().map(|name| add(name, Form::Number));
        let clock = recipe.clock.as_ref().map(|clock| (clock.column.clone(), add(&clock.column, Form::Raw)));
        let fold = recipe.folds.as_ref().and_then(|folds| folds.column.as_ref()).map(|name| add(name, Form::Levels));
        let time = clock.map(|(name, array)| {
            let column = take(&mut request.numbers, 1);
            times.push(TimeSlot { name, array, column });
            column
        });
        let is_bounded = |window: &std::ops::Range<f64>| window.start.is_finite() || window.end.is_finite();
        request.window =
            recipe.clock.clone().filter(|clock| is_bounded(&clock.window)).map(|clock| (clock.column, clock.window));
        request.is_every_row = recipe.targets.is_empty();
        request.rows = tile::rows_for(request.numbers, recipe.folds.is_some());
        Self { recipe, storage, shape, request, max_levels, slots, scalars, first_product, times, weight, time, fold }
    }

    /// The pairs of terms whose products are features, in order.
    pub(super) fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        let scalars = if self.recipe.interactions { &self.scalars[..] } else { &[] };
        scalars.iter().enumerate().flat_map(|(k, &a)| scalars[k + 1..].iter().map(move |&b| (a, b)))
    }

    /// Every feature, in a model's order: by column, powers after it, levels sorted with the
    /// missing one last, and products at the end.
    pub fn features(&self, tally: &Tally) -> impl Iterator<Item = Feature> {
        let mut levels = vec![Vec::new(); self.shape.categories];
        for (number, Indicator(group, name)) in tally.indicators.keys().enumerate() {
            if let Group::Category(category) = *group {
                levels[category as usize].push((name.is_empty(), name, number as u32));
            }
        }
        levels.iter_mut().for_each(|levels| levels.sort_unstable());
        let of_term = move |(term, slot): (usize, &Slot)| -> Box<dyn Iterator<Item = Feature>> {
            let run = |start: usize, parts: std::ops::Range<usize>, part: fn(u32) -> Part| {
                Box::new(parts.zip(start..).map(move |(k, index)| Feature { index, term, part: part(k as u32) }))
            };
            match self.recipe.terms[term].role {
                Role::Number | Role::Time | Role::Duration => {
                    run(slot.first, 1..self.recipe.degree as usize + 1, Part::Power)
                }
                Role::List { width } => run(slot.first, 0..width, Part::Element),
                Role::Vector { size, first } if self.storage == Storage::Dense => {
                    run(slot.first, first..size, Part::Element)
                }
                Role::Vector { size, first } => run(self.shape.dense + slot.first, first..size, Part::Element),
                _ => {
                    let level = |&(_, _, k): &(_, _, u32)| Feature {
                        index: self.shape.first_indicator() + k as usize,
                        term,
                        part: Part::Level(k),
                    };
                    Box::new(Vec::from_iter(levels[slot.first].iter().map(level)).into_iter())
                }
            }
        };
        let product = |((term, other), index): ((usize, usize), usize)| Feature {
            index,
            term,
            part: Part::Product(other as u32),
        };
        self.slots.iter().enumerate().flat_map(of_term).chain(self.pairs().zip(self.first_product..).map(product))
    }

    /// The features of a fit, in the same order. Only the pass shows that a column has no values, and it then has none.
    pub fn features_with_values(&self, tally: &Tally) -> impl Iterator<Item = Feature> {
        let is_empty = Vec::from_iter(self.gaps(tally).into_iter().map(|(fewest, _)| fewest == tally.rows));
        self.features(tally).filter(move |feature| {
            !is_empty[feature.term] && !matches!(feature.part, Part::Product(other) if is_empty[other as usize])
        })
    }

    pub fn name(&self, feature: Feature, tally: &Tally) -> String {
        let column = &self.recipe.terms[feature.term].name;
        match feature.part {
            Part::Power(1) => column.clone(),
            Part::Power(power) => format!("{column}^{power}"),
            Part::Element(k) => format!("{column}[{k}]"),
            Part::Product(other) => format!("{column}*{}", self.recipe.terms[other as usize].name),
            Part::Level(k) => {
                let name = tally.since(k as usize).next().map(|level| level.1.as_str()).filter(|name| !name.is_empty());
                format!("{column}={}", name.unwrap_or(MISSING_LEVEL))
            }
        }
    }

    /// The name of a tile's column `j`: a dense feature or a target.
    pub fn number_name(&self, j: usize) -> String {
        let none = Tally::default();
        match j.checked_sub(self.shape.dense) {
            Some(target) => self.recipe.targets[target].clone(),
            None => self
                .features(&none)
                .filter(|feature| feature.index == j)
                .map(|feature| self.name(feature, &none))
                .take(1)
                .collect(),
        }
    }

    /// For each term, the gaps in its fullest feature, and in all its features together.
    pub fn gaps(&self, tally: &Tally) -> Vec<(u64, u64)> {
        let of_term = |(term, slot): (&super::Term, &Slot)| {
            let over = |width: usize| {
                let counts = (slot.first..slot.first + width).map(|j| tally.count(Group::Gaps(j as u32), ""));
                counts.fold((u64::MAX, 0), |(fewest, all), count| (fewest.min(count), all + count))
            };
            match term.role {
                Role::Number | Role::Time | Role::Duration => over(1),
                Role::List { width: width @ 1.. } => over(width),
                Role::List { .. } | Role::Vector { .. } => (0, 0),
                _ => [tally.count(Group::Category(slot.first as u32), ""); 2].into(),
            }
        };
        self.recipe.terms.iter().zip(&self.slots).map(of_term).collect()
    }
}
