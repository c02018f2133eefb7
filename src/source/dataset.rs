//! An opened input: its files or arrays, and the one set of columns that they share.

use std::collections::HashMap;
use std::io::{Cursor, Read};
use std::sync::{Arc, Mutex};

use rayon::prelude::*;

use super::blob::{Found, Location};
use super::input::{Data, Input};
use super::partition::Partitions;
use super::{Column, Extent, Kind, Opened, Origin, Request, Selection, Table, Units};
use super::{arrays, check_columns, csv, ipc, matrix, parquet, svmlight, text};
use crate::budget::Budget;
use crate::error::{Error, Result, contain};
use crate::options::Reading;
use crate::time::DateOrder;
use crate::workers::Workers;

/// One file, or the data in memory.
pub struct Source<'a> {
    pub file: Option<Found>,
    table: Box<dyn Table + 'a>,
    columns: Arc<Vec<Column>>,
    pub partitions: Partitions,
    date_order: Option<DateOrder>,
}

pub struct Dataset<'a> {
    pub sources: Vec<Source<'a>>,
    /// Every column of any file, in the order first seen.
    pub columns: Vec<Column>,
    /// The number of rows, if the formats tell it. That of a large CSV file is an estimate.
    pub rows: Option<u64>,
}

impl<'a> Dataset<'a> {
    /// Opens `files`, or the data of `input` if that is in memory.
    pub fn open(input: &'a Input, files: Vec<Found>, reading: &Reading, workers: &Workers) -> Result<Self> {
        let mut dataset = Self { sources: Vec::new(), columns: Vec::new(), rows: Some(0) };
        match &input.0 {
            Data::Paths(_) => dataset.survey(files, reading, workers)?,
            Data::Arrays(views) => dataset.add(None, matrix::of_views(views)?)?,
            Data::Batches(batches) => dataset.add(None, arrays::of_batches(batches)?)?,
            Data::Stream(reader) => {
                let reader = take_once(reader)?;
                dataset.add(None, arrays::of_stream(reader.schema(), Box::new(reader.map(|batch| Ok(batch?))))?)?;
            }
        }
        dataset.add_partitions();
        dataset.sources.iter_mut().for_each(|source| source.date_order = reading.date_order);
        Ok(dataset)
    }

    fn survey(&mut self, files: Vec<Found>, reading: &Reading, workers: &Workers) -> Result<()> {
        if reading.target_file.is_some() && files.len() > 1 {
            return Err(Error::options("--target-file goes with one .npy input, and there are several"));
        }
        let mut rest = &files[..];
        while !rest.is_empty() {
            workers.monitor.check()?;
            // Files are sampled one at a time until the data has shown what the schema does not.
            let unsettled = |column: &Column| matches!(column.kind, Kind::List(None) | Kind::Vector(None));
            let sample = self.rows == Some(0) || self.columns.iter().any(unsettled);
            let some;
            (some, rest) = rest.split_at(rest.len().min(if sample { 1 } else { 16 }));
            let open = |file: &Found| {
                contain(|| open_file(file, reading, sample, workers.budget)).map_err(|error| blame(file, error))
            };
            for (file, opened) in some.iter().zip(workers.install(|| some.par_iter().map(open).collect::<Vec<_>>())) {
                self.add(Some(file.clone()), opened?).map_err(|error| error.in_file(&file.name))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, file: Option<Found>, opened: Opened<'a>) -> Result<()> {
        check_columns(opened.columns.len())?;
        self.rows = self.rows.zip(opened.rows).map(|(a, b)| a.saturating_add(b));
        let same = self.sources.last().map(|last| last.columns.clone()).filter(|last| **last == opened.columns);
        let columns = match same {
            Some(columns) => columns,
            None => {
                self.unify(&opened.columns)?;
                Arc::new(opened.columns)
            }
        };
        let partitions = file.as_ref().map(|file| Partitions::of(&file.name)).unwrap_or_default();
        self.sources.push(Source { file, table: opened.table, columns, partitions, date_order: None });
        Ok(())
    }

    fn unify(&mut self, columns: &[Column]) -> Result<()> {
        let own = Names::of(columns);
        if let Some(twice) = columns.iter().enumerate().find(|(j, column)| own.find(&column.name) != Some(*j)) {
            return Err(Error::input("two columns have this name; rename one").in_column(&twice.1.name));
        }
        let known = Names::of(&self.columns);
        let place = |column: &Column| {
            // Names that differ in case alone are one column, unless this file has both.
            known.find(&column.name).filter(|&j| own.find(&self.columns[j].name) == own.find(&column.name))
        };
        let places: Vec<_> = columns.iter().map(place).collect();
        for (column, place) in columns.iter().zip(places) {
            match place {
                Some(j) => self.columns[j].kind = wider(&self.columns[j].kind, &column.kind),
                None => self.columns.push(column.clone()),
            }
        }
        Ok(())
    }

    fn add_partitions(&mut self) {
        for column in Partitions::columns(self.sources.iter().map(|source| &source.partitions)) {
            if self.columns.iter().all(|stored| stored.name != column.name) {
                self.columns.push(column);
            }
        }
    }

    pub fn is_replayable(&self) -> bool {
        self.sources.iter().all(|source| source.table.is_replayable())
    }

    /// Fails if the options say how to read CSV, and none is there.
    pub fn check_reading(&self, reading: &Reading) -> Result<()> {
        let is_asked = reading.delimiter.is_some() || reading.decimal.is_some() || !reading.na_values.is_empty();
        match is_asked && !self.sources.iter().any(|source| source.table.is_csv()) {
            true => Err(Error::options(
                "--delimiter, --decimal and --na-values apply to CSV, and the input has none; drop them",
            )),
            false => Ok(()),
        }
    }

    /// The memory that reading the first unit takes. A stream cannot be asked.
    pub fn unit_memory(&self, request: &Request) -> Result<usize> {
        let Some(source) = self.sources.first().filter(|source| source.table.is_replayable()) else { return Ok(0) };
        let first = source.units(request, usize::MAX).and_then(|mut units| units.next().transpose());
        Ok(first.map_err(|error| source.blame(error))?.map_or(0, |unit| unit.memory))
    }

    /// Fails if a file lacks a column of `request`.
    pub fn check(&self, request: &Request) -> Result<()> {
        let differ = |a: &Source, b: &Source| !Arc::ptr_eq(&a.columns, &b.columns) || !a.partitions.is_empty();
        let distinct = self.sources.chunk_by(|a, b| !differ(a, b));
        distinct
            .into_iter()
            .try_for_each(|same| same[0].select(request).map(drop).map_err(|error| same[0].blame(error)))
    }
}

/// The kind of a column that is `a` in one file and `b` in another. Where they conflict, reading
/// fails at the file that differs; numbers and dates never give way to text.
fn wider(a: &Kind, b: &Kind) -> Kind {
    match (a, b) {
        (Kind::Vector(Some(a)), Kind::Vector(Some(b))) => {
            Kind::Vector(Some(Extent { size: a.size.max(b.size), first: a.first.min(b.first), density: a.density }))
        }
        (Kind::Empty, _) | (Kind::Text, Kind::Number | Kind::Time) => b.clone(),
        (Kind::List(None), Kind::List(_)) | (Kind::Vector(None), Kind::Vector(_)) => b.clone(),
        _ => a.clone(),
    }
}

impl<'a> Source<'a> {
    /// Names this file in `error`, or reports that it changed if that is the cause.
    pub fn blame(&self, error: Error) -> Error {
        self.file.iter().fold(error, |error, file| blame(file, error))
    }

    fn select(&self, request: &Request) -> Result<(Selection, Partitions)> {
        let names = Names::of(&self.columns);
        let window = request.window.as_ref().and_then(|(name, range)| Some((names.find(name)?, range.clone())));
        let mut selection = Selection {
            columns: Vec::new(),
            rows: request.rows,
            numbers: request.numbers,
            window,
            coded: request.coded.clone(),
            is_every_row: request.is_every_row,
            date_order: self.date_order,
            first_read: 0,
        };
        let mut constants = Partitions::default();
        for (name, form) in &request.columns {
            match names.find(name) {
                Some(j) => selection.columns.push((j, *form)),
                None if self.partitions.select(name, *form, &mut constants)? => {}
                None => return Err(Error::input("this file lacks the column; add it, or leave it out").in_column(name)),
            }
        }
        Ok((selection, constants))
    }

    /// Its units, of which those from `first_read` on are going to be read.
    pub fn units(&self, request: &Request, first_read: usize) -> Result<Units<'_>> {
        let (selection, constants) = self.select(request)?;
        let mut units = contain(|| self.table.units(Selection { first_read, ..selection }))?;
        let contained = std::iter::from_fn(move || contain(|| units.next().transpose()).transpose());
        Ok(Box::new(contained.map(move |unit| Ok(constants.add_to(unit?)))))
    }
}

fn blame(file: &Found, error: Error) -> Error {
    file.check_unchanged().err().unwrap_or(error).in_file(&file.name)
}

/// Finds a column by its name, or by its name in another letter case if only one has that.
pub struct Names<'a> {
    columns: &'a [Column],
    exact: HashMap<&'a str, usize, foldhash::fast::RandomState>,
    folded: std::cell::OnceCell<HashMap<String, Option<usize>>>,
}

impl<'a> Names<'a> {
    pub fn of(columns: &'a [Column]) -> Self {
        let exact = columns.iter().enumerate().map(|(j, column)| (column.name.as_str(), j)).collect();
        Self { columns, exact, folded: Default::default() }
    }

    pub fn exact(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied()
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let fold = || {
            let mut folded = HashMap::new();
            for (j, column) in self.columns.iter().enumerate() {
                folded.entry(column.name.to_lowercase()).and_modify(|only| *only = None).or_insert(Some(j));
            }
            folded
        };
        self.exact(name).or_else(|| *self.folded.get_or_init(fold).get(&name.to_lowercase())?)
    }
}

pub(super) fn take_once<T>(slot: &Mutex<Option<T>>) -> Result<T> {
    let taken = slot.lock().ok().and_then(|mut slot| slot.take());
    taken.ok_or_else(|| Error::input("a stream can be read only once; save it to a file"))
}

/// Tells the format by a file's first bytes, and by its extension where those say nothing.
fn open_file(file: &Found, reading: &Reading, sample: bool, budget: Budget) -> Result<Opened<'static>> {
    let mut head = Vec::new();
    let mut pipe = None;
    if let Location::Pipe(_) = file.location {
        let mut stream = file.stream()?;
        stream.by_ref().take(8).read_to_end(&mut head)?;
        pipe = Some(Box::new(Cursor::new(head.clone()).chain(stream)) as Box<dyn Read + Send>);
    } else {
        head = file.open()?.bytes(0..file.size.min(8))?;
    }
    let name = file.name.to_ascii_lowercase();
    let compression = text::Compression::of(&head);
    let named = |extensions: &[&str]| name.rsplit('.').take(2).any(|extension| extensions.contains(&extension));
    if reading.target_file.is_some() && !head.starts_with(b"\x93NUMPY") {
        return Err(Error::options("--target-file goes with a .npy input; name the target column with --target"));
    }
    match &head[..] {
        [b'P', b'A', b'R', b'1', 0..0x20, ..] | b"PAR1" => parquet::open(file, sample),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => matrix::open(file, reading),
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0] => ipc::open_file(file, budget),
        [0xff, 0xff, 0xff, 0xff, ..] => ipc::open_stream(file, pipe, budget),
        [b'P', b'K', 3, 4, ..] => {
            Err(Error::input("this is a zip archive or a workbook; unpack it, or save it as CSV"))
        }
        [b'F', b'E', b'A', b'1', ..] => Err(Error::input("Feather version 1 is not read; save it again as version 2")),
        [] => Err(Error::input("the file is empty; restore it, or remove it from the input")),
        _ if named(&["svm", "libsvm", "svmlight"]) => svmlight::open(file, compression),
        _ if named(&["csv", "tsv", "txt"]) => csv::open(file, pipe, compression, reading),
        _ if named(&["moments"]) => {
            Err(Error::input("moments hold no rows, and go only with other .moments files in a fit"))
        }
        _ if head.starts_with(b"PAR1") => parquet::open(file, sample),
        _ if named(&["parquet", "pq", "npy", "arrow", "feather"]) => {
            Err(Error::damaged("it does not start as its format does"))
        }
        _ => csv::open(file, pipe, compression, reading),
    }
}

impl Column {
    /// Whether it is a feature unless it is excluded.
    pub fn is_default_feature(&self) -> bool {
        let usable = matches!(self.kind, Kind::Number | Kind::Text | Kind::List(Some(_)) | Kind::Vector(Some(_)));
        usable && matches!(self.origin, Origin::Stored | Origin::Last)
    }
}
