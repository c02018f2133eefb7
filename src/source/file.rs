//! One file of an input, or its data in memory: its columns matched to a projection, and its units.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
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
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::unicode::caseless;
use crate::settings::Rename;

/// The rows that are looked at together ahead of the pass.
const PEEKED_ROWS: usize = 1024;
/// The bytes at the start of a stream that are looked at ahead of the pass: a few, and then more if those leave a doubt.
const STREAM_HEAD: [usize; 2] = [1 << 20, 16 << 20];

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
        if let Err(place) = self.lacking.binary_search_by(|lacked| lacked.as_str().cmp(name)) {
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
            let is_it = |found: &str| found == name || !self.twins.contains(found);
            names.find(name).is_some_and(|j| is_it(&self.columns[j].name))
                || self.constant(name).is_some_and(|constant| is_it(&constant.name))
        }
    }

    /// Whether none of its rows has a time in `window`. This reads the column `name` until one has.
    pub fn is_outside(&self, name: &str, window: &std::ops::Range<f64>) -> Result<bool> {
        let has_time_inside = |values: &ArrayRef, holder| {
            Ok(self.meaning.instants(name, values, holder)?.iter().any(|time| window.contains(time)))
        };
        Ok(self.table.is_replayable() && !self.peek(name, has_time_inside)?)
    }

    /// The column `name`, if this file stores it.
    pub(super) fn column(&self, name: &str) -> Option<&Column> {
        let exact = self.columns.iter().position(|column| column.name == name);
        Some(&self.columns[exact.or_else(|| Names::of(&self.columns).find(name))?])
    }

    /// What the column `name` holds in this file.
    pub(super) fn kind_of(&self, name: &str) -> Option<Kind> {
        let stored = self.column(name).map(|column| column.kind.clone());
        stored.or_else(|| Some(self.constant(name)?.kind(&self.meaning)))
    }

    /// Whether the column `name` has any values. Writers give one that has none any type.
    pub(super) fn has_values(&self, name: &str) -> Result<bool> {
        self.peek(name, |values, holder| Ok(!has_no_values(values) && !self.meaning.are_all_missing(values, holder)))
    }

    /// The type of the column `name`, if it has any values in this file. A stream is taken to have some.
    pub(super) fn type_of_values(&self, name: &str) -> Result<Option<DataType>> {
        let mut found = None;
        if self.finder()(name) {
            self.peek(name, |values, _| {
                if !has_no_values(values) || !self.table.is_replayable() {
                    found = Some(plain(values)?.data_type().clone());
                }
                Ok(found.is_some())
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
            |found: &str, name: &str| found == name || !(distinct.contains(found) || self.twins.contains(found));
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
                supply.add(&Constant::null(name, &DataType::Utf8), *form, &self.meaning)?;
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

    /// Shows `is_enough` the values of the column `name` as they are stored until it says so, and returns whether it did.
    /// A stream shows only its start, and is not used up.
    pub(super) fn peek(
        &self,
        name: &str,
        mut is_enough: impl FnMut(&ArrayRef, Holder) -> Result<bool>,
    ) -> Result<bool> {
        let columns = vec![(name.to_owned(), Form::Raw(0))];
        let projection = Projection { columns, rows: PEEKED_ROWS, arrays: 1, ..Projection::default() };
        let mut has_seen_enough = false;
        let mut read = || {
            let (selection, _) = self.select(&projection)?;
            if selection.columns.is_empty()
                && let Some(constant) = self.constant(name)
            {
                return is_enough(&constant.value, constant.holder);
            }
            let mut batch = Batch::new::<f64>(&projection);
            let looks = if self.table.is_replayable() { &[usize::MAX][..] } else { &STREAM_HEAD };
            for &bytes in looks {
                for unit in self.table.head(Selection { first_read: usize::MAX, ..selection.clone() }, bytes)? {
                    (unit?.read)(&mut batch, &mut |batch, _| {
                        has_seen_enough = is_enough(&batch.arrays[0], batch.holders[0])?;
                        if has_seen_enough { Err(Error::new(ErrorKind::Cancelled, "enough was seen")) } else { Ok(()) }
                    })?;
                }
            }
            Ok(false)
        };
        let outcome = read();
        if has_seen_enough { Ok(true) } else { outcome.map_err(|error| self.blame(error.in_column(name))) }
    }
}
