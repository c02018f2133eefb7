//! One file of an input, or its data in memory: its columns matched to a request, and its units.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::batch::Batch;
use super::blob::Found;
use super::column::{Column, Kind};
use super::meaning::{Holder, Meaning};
use super::names::Names;
use super::opened::Table;
use super::partition::{Constant, Supply};
use super::request::{Form, Request};
use super::selection::{Selection, Wanted, Window};
use super::tables::without_rows;
use super::unit::Units;
use crate::runtime::error::{Error, ErrorKind, Result};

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
        let in_any_case = || self.constants.iter().find(|constant| constant.name.eq_ignore_ascii_case(name));
        self.constants.iter().find(|constant| constant.name == name).or_else(in_any_case)
    }

    /// What the column `name` holds in this file.
    pub(super) fn kind_of(&self, name: &str) -> Option<Kind> {
        let exact = self.columns.iter().position(|column| column.name == name);
        let stored = exact.or_else(|| Names::of(&self.columns).find(name)).map(|j| self.columns[j].kind.clone());
        stored.or_else(|| Some(self.constant(name)?.kind(&self.meaning)))
    }

    pub(super) fn select(&self, request: &Request) -> Result<(Selection, Supply)> {
        let names = Names::of(&self.columns);
        let distinct = std::cell::LazyCell::new(|| {
            let asked = request.columns.iter().map(|(name, _)| name);
            HashSet::<&str>::from_iter(asked.chain(&request.other_names).map(String::as_str))
        });
        // `T` may stand for `t`, but not where the table is known to have both.
        let may_stand_for =
            |own: &str, name: &str| own == name || !(distinct.contains(own) || self.twins.contains(own));
        let stored = |name: &str| names.find(name).filter(|&j| may_stand_for(&self.columns[j].name, name));
        let wanted = |j: usize, form: Form| match self.columns[j].path.split_first() {
            Some((&column, fields)) => Wanted { column, fields: fields.into(), form },
            None => Wanted::new(j, form),
        };
        let window = request.window.as_ref().and_then(|(name, range)| {
            let time = wanted(stored(name)?, Form::Raw(0));
            time.fields.is_empty().then(|| Window { name: name.clone(), column: time.column, range: range.clone() })
        });
        let mut selection = Selection {
            columns: Vec::new(),
            rows: request.rows,
            numbers: request.numbers,
            window,
            is_every_row: request.is_every_row,
            meaning: self.meaning.clone(),
            first_read: 0,
        };
        let mut supply = Supply::default();
        for (name, form) in &request.columns {
            if let Some(j) = stored(name) {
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
    pub fn units(&self, request: &Request, first_read: usize) -> Result<Units<'_>> {
        let (selection, supply) = self.select(request)?;
        let mut units = self.table.units(Selection { first_read, ..selection })?;
        if let Some(deleted) = self.file.as_ref().and_then(|file| file.in_table.as_ref()?.deleted_rows.as_ref()) {
            units = without_rows(units, deleted()?);
        }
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
        let request = Request { columns, rows: PEEKED_ROWS, arrays: 1, ..Request::default() };
        let mut has_seen_enough = false;
        let mut read = || {
            let (selection, _) = self.select(&request)?;
            if let Some(constant) = self.constant(name).filter(|_| selection.columns.is_empty()) {
                return visit(&constant.value, constant.holder).map(drop);
            }
            let mut batch = Batch::new::<f64>(&request);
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
