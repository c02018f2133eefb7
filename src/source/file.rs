//! One file of an input, or its data in memory: its columns matched to a projection, and its units.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::DataType;

use super::batch::Batch;
use super::blob::Found;
use super::cast::{has_no_values, plain};
use super::column::{Column, Kind};
use super::meaning::{Holder, Meaning};
use super::names::Names;
use super::opened::Table;
use super::partition::{Constant, Supply};
use super::projection::{Form, Projection};
use super::selection::{SelectedColumn, Selection, Window};
use super::unit::Units;
use crate::runtime::error::{Error, ErrorKind, Place, Result};
use crate::runtime::unicode::caseless;
use crate::settings::Rename;

/// The rows that are looked at together ahead of the pass.
const PEEKED_ROWS: usize = 1024;

pub struct Source<'a> {
    pub file: Option<Found>,
    pub(super) table: Box<dyn Table + 'a>,
    pub(super) columns: Arc<Vec<Column>>,
    pub(super) constants: Vec<Constant>,
    /// The names that the whole input has in more than one letter case.
    pub(super) twins: Arc<HashSet<String>>,
    pub(super) meaning: Arc<Meaning>,
    /// The columns that it lacks, and that are read as missing in all its rows. They are sorted.
    pub lacking: Arc<Vec<String>>,
    /// The columns in which it has no values, each as a null of the type that other files give it.
    pub(super) nulls: Vec<Constant>,
    /// Those of `--rename` that applied to it, with the old names as it spells them.
    pub renamed: Vec<Rename>,
}

/// Names `file` in `error`, or reports that it changed if that is the cause.
pub(super) fn blame(file: &Found, error: Error) -> Error {
    file.check_unchanged().err().unwrap_or(error).in_file(&file.name)
}

impl Source<'_> {
    pub fn blame(&self, error: Error) -> Error {
        match &self.file {
            Some(file) => blame(file, error),
            None => error,
        }
    }

    /// Whether all its values have types, and are taken as they are stored.
    pub fn is_plainly_typed(&self) -> bool {
        !self.table.is_csv() && self.meaning.missing_words.is_empty()
    }

    fn constant(&self, name: &str) -> Option<&Constant> {
        let in_any_case = || self.constants.iter().find(|constant| caseless(&constant.name) == caseless(name));
        self.constants.iter().find(|constant| constant.name == name).or_else(in_any_case)
    }

    /// Has a column read as missing in all its rows, whether it is there or not.
    pub fn go_without(&mut self, name: &str) {
        if let Err(place) = self.lacking.binary_search_by(|own| own.as_str().cmp(name)) {
            Arc::make_mut(&mut self.lacking).insert(place, name.to_owned());
        }
    }

    /// Its name in a message.
    pub fn name(&self) -> &str {
        self.file.as_ref().map_or("the input", |file| &file.name)
    }

    /// Whether it is known to have the same columns as `other`, under the same names.
    pub fn is_like(&self, other: &Self) -> bool {
        let names = |source: &'_ Self| Vec::from_iter(source.constants.iter().map(|constant| constant.name.clone()));
        Arc::ptr_eq(&self.columns, &other.columns) && self.renamed == other.renamed && names(self) == names(other)
    }

    /// Says whether it has a column, in any letter case that the whole input leaves no doubt about.
    pub fn finder(&self) -> impl Fn(&str) -> bool {
        let names = Names::of(&self.columns);
        move |name| {
            let is_it = |own: &str| own == name || !self.twins.contains(own);
            names.find(name).is_some_and(|j| is_it(&self.columns[j].name))
                || self.constant(name).is_some_and(|own| is_it(&own.name))
        }
    }

    /// Whether none of its rows has a time in `window`. This reads the column `name` until one has.
    pub fn is_outside(&self, name: &str, window: &std::ops::Range<f64>) -> Result<bool> {
        let mut is_outside = self.table.is_replayable();
        self.peek(name, |values, holder| {
            let mut times = vec![0.0; values.len()];
            self.meaning.put_times(name, values, holder, &|row| Place::Row(row as u64 + 1), &mut times)?;
            is_outside &= !times.iter().any(|time| window.contains(time));
            Ok(if is_outside { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(is_outside)
    }

    /// What the column `name` holds in this file.
    pub(super) fn kind_of(&self, name: &str) -> Option<Kind> {
        let exact = self.columns.iter().position(|column| column.name == name);
        let stored = exact.or_else(|| Names::of(&self.columns).find(name)).map(|j| self.columns[j].kind.clone());
        stored.or_else(|| Some(self.constant(name)?.kind(&self.meaning)))
    }

    /// The type of the column `name`, if it has any values in this file. A stream is taken to have some.
    pub(super) fn type_of_values(&self, name: &str) -> Result<Option<DataType>> {
        let mut found = None;
        if self.finder()(name) {
            self.peek(name, |values, _| {
                if has_no_values(values) && self.table.is_replayable() {
                    return Ok(ControlFlow::Continue(()));
                }
                found = Some(plain(values)?.data_type().clone());
                Ok(ControlFlow::Break(()))
            })?;
        }
        Ok(found)
    }

    pub(super) fn select(&self, projection: &Projection) -> Result<(Selection, Supply)> {
        let names = Names::of(&self.columns);
        let distinct = std::cell::LazyCell::new(|| {
            let asked = projection.columns.iter().map(|(name, _)| name);
            HashSet::<&str>::from_iter(asked.chain(&projection.other_names).map(String::as_str))
        });
        // `T` may stand for `t`, but not where the table is known to have both.
        let may_stand_for =
            |own: &str, name: &str| own == name || !(distinct.contains(own) || self.twins.contains(own));
        let stored = |name: &str| names.find(name).filter(|&j| may_stand_for(&self.columns[j].name, name));
        let wanted = |j: usize, form: Form| match self.columns[j].path.split_first() {
            Some((&column, fields)) => SelectedColumn { column, fields: fields.into(), form },
            None => SelectedColumn::new(j, form),
        };
        let window = projection.window.as_ref().and_then(|(name, range)| {
            let time = wanted(stored(name)?, Form::Raw(0));
            time.fields.is_empty().then(|| Window { name: name.clone(), column: time.column, range: range.clone() })
        });
        let mut selection = Selection {
            columns: Vec::new(),
            rows: projection.rows,
            numbers: projection.numbers,
            window,
            is_every_row: projection.is_every_row,
            meaning: self.meaning.clone(),
            first_read: 0,
        };
        let mut supply = Supply::default();
        for (name, form) in &projection.columns {
            if let Some(null) = self.nulls.iter().find(|null| null.name == *name) {
                supply.add(null, *form, &self.meaning)?;
            } else if self.lacking.binary_search(name).is_ok() {
                let nulls =
                    Constant { name: name.clone(), value: new_null_array(&DataType::Utf8, 1), holder: Holder::Typed };
                supply.add(&nulls, *form, &self.meaning)?;
            } else if let Some(j) = stored(name) {
                selection.columns.push(wanted(j, *form));
            } else if let Some(constant) = self.constant(name).filter(|constant| may_stand_for(&constant.name, name)) {
                supply.add(constant, *form, &self.meaning).map_err(|error| error.in_column(name))?;
            } else {
                return Err(Error::input("this file lacks the column; add it, or leave it out").in_column(name));
            }
        }
        Ok((selection, supply))
    }

    /// Its units, of which those from `first_read` on are going to be read.
    pub fn units(&self, projection: &Projection, first_read: usize) -> Result<Units<'_>> {
        let (selection, supply) = self.select(projection)?;
        let units = self.table.units(Selection { first_read, ..selection })?;
        Ok(Box::new(units.map(move |unit| Ok(supply.add_to(unit?)))))
    }

    /// Shows `visit` the values of the column `name` as they are stored, until it has seen enough. A stream shows
    /// only its start, and is not used up.
    pub(super) fn peek(
        &self,
        name: &str,
        mut visit: impl FnMut(&ArrayRef, Holder) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let columns = vec![(name.to_owned(), Form::Raw(0))];
        let projection = Projection { columns, rows: PEEKED_ROWS, arrays: 1, ..Projection::default() };
        let mut has_seen_enough = false;
        let mut read = || {
            let (selection, _) = self.select(&projection)?;
            if let Some(constant) = self.constant(name).filter(|_| selection.columns.is_empty()) {
                return visit(&constant.value, constant.holder).map(drop);
            }
            let mut batch = Batch::new::<f64>(&projection);
            for unit in self.table.head(Selection { first_read: usize::MAX, ..selection })? {
                (unit?.read)(&mut batch, &mut |batch, _| {
                    has_seen_enough = visit(&batch.arrays[0], batch.holders[0])?.is_break();
                    if has_seen_enough { Err(Error::new(ErrorKind::Cancelled, "enough was seen")) } else { Ok(()) }
                })?;
            }
            Ok(())
        };
        match read() {
            Err(error) if !has_seen_enough => Err(self.blame(error.in_column(name))),
            _ => Ok(()),
        }
    }
}
