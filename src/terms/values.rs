//! Rows by their plain values: numbers, and the names of levels. They are taken out of a batch, can be changed, and are put back into
//! one to be encoded again. That is how a model is asked what it would predict if a column were different.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array};
use indexmap::IndexSet;

use super::CalendarPart;
use super::cells::cell_parts;
use super::context::Context;
use super::encoding::Encoding;
use super::expression::{ColumnId, Expression};
use super::levels::Lookup;
use super::term::{Factor, TermId, Terms};
use crate::runtime::error::{Place, Result};
use crate::source::Batch;
use crate::source::meaning::{Cell, KnownLevels, Meaning};
use crate::tally::{LevelId, Tally};

/// One value of a row. Sparse vectors and words have none.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Slot {
    /// A number, a time's instant, or that element of a list.
    Number(ColumnId, usize),
    /// A part of a time, which can be changed apart from its other parts.
    Part(CalendarPart, ColumnId),
    /// The level of a column that terms use, that has this place among those of `--by`, or both.
    Level(Option<ColumnId>, Option<usize>),
}

/// The values of one row, in the order of their slots.
#[derive(Clone, Default)]
pub struct Values {
    pub numbers: Vec<f64>,
    pub levels: Vec<Box<str>>,
}

/// All the values that a model takes of a row. The levels come last.
#[derive(Clone)]
pub struct Slots {
    pub all: IndexSet<Slot>,
    pub numbers: usize,
}

impl Slots {
    /// `by` are the names of the columns of the groups.
    pub fn new(terms: &Terms, by: &[&str]) -> Self {
        let mut all = IndexSet::new();
        for (id, column) in
            terms.each_column().filter(|(_, column)| !column.role.has_levels() && !column.role.is_sparse())
        {
            all.extend((0..column.role.elements().len().max(1)).map(|element| Slot::Number(id, element)));
        }
        for part in terms.calendar_parts() {
            if let &Expression::Calendar(part, column) = part {
                all.insert(Slot::Part(part, column));
            }
        }
        let numbers = all.len();
        let mut others = IndexSet::<usize>::from_iter(0..by.len());
        for (id, column) in terms.each_column().filter(|(_, column)| column.role.has_levels()) {
            let place = by.iter().position(|name| *name == column.name);
            others.retain(|&other| Some(other) != place);
            all.insert(Slot::Level(Some(id), place));
        }
        all.extend(others.into_iter().map(|place| Slot::Level(None, Some(place))));
        Self { all, numbers }
    }

    /// The values of some `rows` of a batch that has been encoded for scoring, and whose gaps are not filled yet.
    pub fn take(
        &self,
        (encoding, meaning, known): (&Encoding, &Meaning, &[Option<KnownLevels>]),
        batch: &Batch,
        tally: &Tally,
        rows: &[u32],
    ) -> Result<Vec<Values>> {
        let of_arrays =
            Vec::from_iter(rows.iter().map(|&row| batch.used_rows.get(row as usize).copied().unwrap_or(row)));
        let context = Context { encoding, meaning, known, rows: &of_arrays, locate: &|row| Place::Row(row as u64) };
        let blank = || Values {
            numbers: Vec::with_capacity(self.numbers),
            levels: Vec::with_capacity(self.all.len() - self.numbers),
        };
        let mut taken = Vec::from_iter(std::iter::repeat_with(blank).take(rows.len()));
        for slot in &self.all {
            let each = taken.iter_mut().zip(rows.iter().map(|&row| row as usize));
            match *slot {
                Slot::Number(column, element) => {
                    let values = batch.tile.numbers.column(encoding.tile_column(column) + element);
                    each.for_each(|(to, row)| to.numbers.push(values[row]));
                }
                Slot::Part(part, column) => {
                    let clocks = batch.tile.numbers.column(encoding.derived[&column]);
                    each.for_each(|(to, row)| to.numbers.push(part.of(clocks[row])));
                }
                Slot::Level(Some(column), _) => {
                    let (names, codes) = level_names(context, column, batch)?;
                    each.zip(codes).for_each(|((to, _), code)| to.levels.push(names[code as usize].clone()));
                }
                Slot::Level(None, place) => each.for_each(|(to, row)| {
                    let group = tally.groups.name(LevelId { category: Tally::GROUPS, code: batch.tile.groups[row] });
                    to.levels.push(cell_parts(group).nth(place.unwrap_or(0)).unwrap_or_default().into());
                }),
            }
        }
        Ok(taken)
    }

    /// The slots that an encoding [of values](Encoding::of_values) needs for some `terms`.
    pub fn needed_for(&self, encoding: &Encoding, terms: &[TermId]) -> Vec<usize> {
        let mut is_used = vec![false; encoding.recipe.terms.columns.len()];
        for column in terms.iter().flat_map(|&term| encoding.recipe.terms[term].columns()) {
            is_used[column.index()] = true;
        }
        let is_needed = |&slot: &usize| match self.all[slot] {
            Slot::Number(column, _) | Slot::Part(_, column) => is_used[column.index()],
            Slot::Level(..) => true,
        };
        (0..self.all.len()).filter(is_needed).collect()
    }

    /// Readies a batch of that encoding for so many rows. Only the columns that are about to be written will be looked through for gaps.
    pub fn clear(encoding: &Encoding, terms: &[TermId], batch: &mut Batch, rows: usize) {
        let (numbers, dense) = (&mut batch.tile.numbers, encoding.shape().dense);
        numbers.note_finite(0..numbers.columns(), true);
        let features =
            terms.iter().map(|&term| encoding.layout.numbers_of(term)).filter(|features| features.end <= dense);
        let others = encoding.crossed.iter().map(|(_, column)| column).chain(encoding.compared.values());
        features
            .chain(others.map(|&column| column..column + 1))
            .for_each(|columns| numbers.note_finite(columns, false));
        batch.tile.rows = rows;
    }

    /// Puts one slot's values into such a batch. Those of levels are places among their `names`.
    pub fn put(
        &self,
        slot: usize,
        values: impl Iterator<Item = f64>,
        names: &ArrayRef,
        encoding: &Encoding,
        batch: &mut Batch,
    ) {
        let tile_column = match self.all[slot] {
            Slot::Number(column, element) => encoding.tile_column(column) + element,
            Slot::Part(part, column) => encoding.given_parts[&Expression::Calendar(part, column)],
            Slot::Level(column, place) => {
                let keys = Int32Array::from_iter_values(values.map(|code| code as i32));
                let levels: ArrayRef = Arc::new(DictionaryArray::new(keys, names.clone()));
                let arrays =
                    column.map(|column| encoding.array(column)).into_iter().chain(place.map(|at| encoding.keys[at]));
                return arrays.for_each(|array| batch.arrays[array] = levels.clone());
            }
        };
        batch.tile.numbers.column_mut(tile_column).iter_mut().zip(values).for_each(|(to, value)| *to = value);
        batch.tile.numbers.note_finite(tile_column..tile_column + 1, false);
    }
}

/// The names of a column's levels in some rows, and each row's place among them. A value that is hashed keeps its own name.
fn level_names(context: Context, column: ColumnId, batch: &Batch) -> Result<(IndexSet<Box<str>>, Vec<u32>)> {
    let terms = &context.encoding.recipe.terms;
    let factor = terms.level_factor(column);
    let (mut names, mut codes) = (IndexSet::new(), Vec::new());
    Lookup::default().map(context, batch, context.encoding.array(column), &mut codes, |cell: Cell| {
        let name = match factor {
            Factor::Buckets { .. } => context.meaning.level_name(cell, terms.naming(&factor)),
            _ => context.level_name(&factor, cell)?,
        };
        Ok(names.insert_full(name.into()).0 as u32)
    })?;
    Ok((names, codes))
}
