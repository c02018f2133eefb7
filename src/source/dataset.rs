//! An opened input: its files or arrays, the one set of columns that they share, and how their values are read.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::blob::Found;
use super::cast::{as_text, plain};
use super::column::{Column, Extent, Kind, check_columns};
use super::file::{Source, blame};
use super::input::{Data, Input};
use super::meaning::{Conventions, Meaning, TimeClues, TimeNumbers, TimeStyle};
use super::names::Names;
use super::open::Opener;
use super::opened::Opened;
use super::partition::{Constant, folder_values};
use super::projection::Projection;
use super::time_types::frequency_of;
use super::{arrays, matrix};
use crate::runtime::budget::ROOM_TO_READ;
use crate::runtime::error::{Error, Result};
use crate::runtime::unicode::caseless;
use crate::runtime::workers::Workers;
use crate::settings::{Reading, Rename};

/// The files that are opened at once, when none of them has to be sampled.
const OPENED_TOGETHER: usize = 16;
/// What is kept of each file and each column, by all that reads them, with names of the usual length.
const FILE_BYTES: usize = 1500;
const COLUMN_BYTES: usize = 1500;
/// Fewer files or columns than this are never what a budget is refused for.
const MANY: usize = 2000;
/// With their readers, columns take this many times as much.
const WITH_THEIR_READERS: usize = 4;

#[derive(Default)]
pub struct Dataset<'a> {
    pub sources: Vec<Source<'a>>,
    /// Every column of any file, in the order first seen.
    pub columns: Vec<Column>,
    /// The number of rows, if the formats tell it. That of a large CSV file is an estimate.
    pub rows: Option<u64>,
    pub meaning: Arc<Meaning>,
    /// The columns whose kind differs from file to file.
    disputed: BTreeSet<usize>,
    renames: Vec<Rename>,
}

impl<'a> Dataset<'a> {
    /// Opens `files`, or the data of `input` if that is in memory. `remembered` is from the model that will score it.
    pub fn open(
        input: &'a Input,
        files: Vec<Found>,
        reading: &Reading,
        remembered: &Conventions,
        workers: &Workers,
    ) -> Result<Self> {
        let meaning = Arc::new(Meaning::new(reading, remembered));
        let mut dataset = Self { rows: Some(0), meaning, renames: reading.rename.clone(), ..Self::default() };
        match &input.0 {
            Data::Paths(_) => dataset.survey(files, reading, workers)?,
            Data::Arrays(views) => dataset.add(None, matrix::of_views(views)?)?,
            Data::Batches(batches) => dataset.add(None, arrays::of_batches(batches)?)?,
            Data::Stream(reader) => {
                let reader = reader.take()?;
                dataset.add(None, arrays::of_stream(reader.schema(), Box::new(reader.map(|batch| Ok(batch?))))?)?;
            }
        }
        dataset.note_twins();
        dataset.settle_kinds();
        dataset.add_constants();
        Ok(dataset)
    }

    fn survey(&mut self, files: Vec<Found>, reading: &Reading, workers: &Workers) -> Result<()> {
        if reading.target_file.is_some() && files.len() > 1 {
            return Err(Error::options("--target-file goes with one .npy input, and there are several"));
        }
        if files.len() >= MANY {
            let bytes = FILE_BYTES * files.len();
            workers.budget.check(bytes, bytes + ROOM_TO_READ, &format!("opening {} files", files.len()))?;
        }
        let meaning = self.meaning.clone();
        let mut rest = &files[..];
        while !rest.is_empty() {
            workers.monitor.check()?;
            // Files are sampled one at a time until the data has shown what the schema does not.
            let is_sampled = self.rows == Some(0) || self.columns.iter().any(|column| lacks_width(&column.kind));
            let together = if is_sampled { 1 } else { OPENED_TOGETHER };
            let (some, later) = rest.split_at(together.min(rest.len()));
            rest = later;
            let opener = Opener { reading, meaning: &meaning, budget: workers.budget, is_sampled };
            let open = |file: &Found| opener.open(file).map_err(|error| blame(file, error));
            for (file, opened) in some.iter().zip(workers.install(|| some.par_iter().map(open).collect::<Vec<_>>())) {
                let mut opened = opened?;
                if !is_sampled && self.has_new_columns_to_sample(&opened) {
                    opened = Opener { is_sampled: true, ..opener }.open(file).map_err(|error| blame(file, error))?;
                }
                if opened.columns.len() >= MANY {
                    let bytes = COLUMN_BYTES * opened.columns.len() + opened.table.metadata_bytes();
                    let purpose = format!("a table of {} columns", opened.columns.len());
                    workers.budget.check(bytes, WITH_THEIR_READERS * bytes + ROOM_TO_READ, &purpose)?;
                }
                self.add(Some(file.clone()), opened).map_err(|error| error.in_file(&file.name))?;
            }
        }
        Ok(())
    }

    /// Whether a file that was not sampled has a column whose values must show its kind, as no earlier file's have.
    fn has_new_columns_to_sample(&self, opened: &Opened) -> bool {
        // Text and streams are always sampled.
        if opened.table.is_text() || !opened.table.is_replayable() {
            return false;
        }
        let names = std::cell::LazyCell::new(|| Names::of(&self.columns));
        opened.columns.iter().filter(|column| column.kind.needs_sample()).any(|column| {
            let known = names.find(Rename::apply(&self.renames, &column.name)).map(|j| &self.columns[j].kind);
            known.is_none_or(|kind| *kind == Kind::Empty || lacks_width(kind))
        })
    }

    fn add(&mut self, file: Option<Found>, mut opened: Opened<'a>) -> Result<()> {
        check_columns(opened.columns.len())?;
        let deleted = file.as_ref().and_then(|file| file.in_table.as_ref()?.deleted_rows.as_ref());
        let deleted = deleted.map_or(0, |rows| rows.count);
        self.rows = self.rows.zip(opened.rows).map(|(a, b)| a.saturating_add(b.saturating_sub(deleted)));
        let mut constants = match &file {
            Some(Found { in_table: Some(in_table), .. }) => in_table.constants(&opened.columns),
            Some(file) => folder_values(&file.name).into_iter().map(Constant::of_folder).collect(),
            None => Vec::new(),
        };
        let mut renamed = Vec::new();
        let names = opened.columns.iter_mut().map(|column| &mut column.name);
        for name in names.chain(constants.iter_mut().map(|constant| &mut constant.name)) {
            let new = Rename::apply(&self.renames, name);
            if new != name {
                let new = new.to_owned();
                renamed.push(Rename { old: std::mem::replace(name, new.clone()), new });
            }
        }
        let same = self.sources.last().map(|last| last.columns.clone()).filter(|last| **last == opened.columns);
        let columns = match same {
            Some(columns) => columns,
            None => {
                self.unify(&opened.columns)?;
                Arc::new(opened.columns)
            }
        };
        self.sources.push(Source {
            file,
            table: opened.table,
            columns,
            constants,
            twins: Arc::default(),
            meaning: self.meaning.clone(),
            lacking: Arc::default(),
            nulls: Vec::new(),
            renamed,
        });
        Ok(())
    }

    fn unify(&mut self, columns: &[Column]) -> Result<()> {
        let in_file = Names::of(columns);
        if let Some(twice) = columns.iter().enumerate().find(|(j, column)| in_file.find(&column.name) != Some(*j)) {
            return Err(Error::input("two columns have this name; rename one").in_column(&twice.1.name));
        }
        let known = Names::of(&self.columns);
        let place = |column: &Column| {
            // Names that differ in case alone are one column, unless this file has both.
            known.find(&column.name).filter(|&j| in_file.find(&self.columns[j].name) == in_file.find(&column.name))
        };
        let places: Vec<_> = columns.iter().map(place).collect();
        for (column, place) in columns.iter().zip(places) {
            let Some(j) = place else {
                self.columns.push(column.clone());
                continue;
            };
            if are_in_conflict(&self.columns[j].kind, &column.kind) {
                self.disputed.insert(j);
            }
            self.columns[j].kind = wider(&self.columns[j].kind, &column.kind);
        }
        Ok(())
    }

    /// Tells each file which names the input has in more than one letter case.
    fn note_twins(&mut self) {
        if self.sources.iter().all(|source| source.columns.len() == self.columns.len()) {
            return;
        }
        let mut counts = HashMap::<String, usize>::new();
        for column in &self.columns {
            *counts.entry(caseless(&column.name)).or_default() += 1;
        }
        let names = self.columns.iter().map(|column| &column.name);
        let twins: Arc<HashSet<String>> = Arc::new(names.filter(|name| counts[&caseless(name)] > 1).cloned().collect());
        for source in &mut self.sources {
            source.twins = twins.clone();
        }
    }

    /// Writers give a column with no values any type. So where files disagree, only those with values have a say.
    fn settle_kinds(&mut self) {
        for j in std::mem::take(&mut self.disputed) {
            let name = &self.columns[j].name;
            let mut settled = Kind::Empty;
            for source in &self.sources {
                let Some(kind) = source.kind_of(name).filter(|kind| wider(&settled, kind) != settled) else { continue };
                // A column that cannot be read fails the pass, if it is used at all.
                if source.has_values(name).unwrap_or(true) {
                    settled = wider(&settled, &kind);
                }
            }
            self.columns[j].kind = settled;
        }
    }

    fn add_constants(&mut self) {
        let constants = self.sources.iter().flat_map(|source| source.constants.iter().rev());
        for column in Constant::columns(constants, &self.meaning) {
            if self.columns.iter().all(|stored| stored.name != column.name) {
                self.columns.push(column);
            }
        }
    }

    /// Learns how these columns write their times, so that all rows of a column are read in one way.
    pub fn settle_times<'b>(&mut self, names: impl IntoIterator<Item = &'b String>) -> Result<()> {
        let mut meaning = (*self.meaning).clone();
        meaning.times.clear();
        for name in names {
            meaning.times.insert(name.clone(), self.time_style(name)?);
        }
        self.meaning = Arc::new(meaning);
        for source in &mut self.sources {
            source.meaning = self.meaning.clone();
        }
        Ok(())
    }

    /// Reads no more of the column than it takes: nothing if it holds timestamps or ISO dates, the first rows if it
    /// holds numbers, and as far as some days past the twelfth if it holds dates such as 03/04/2024.
    fn time_style(&self, name: &str) -> Result<TimeStyle> {
        let meaning = &self.meaning;
        let lacks_order = |clues: &TimeClues| meaning.given_order.is_none() && !clues.has_settled_order();
        let mut clues = TimeClues::default();
        let mut has_plain_times = false;
        for source in &self.sources {
            let is_telling = match source.kind_of(name) {
                Some(Kind::Number) => clues.numbers == 0,
                Some(Kind::Time { needs_order }) => {
                    has_plain_times |= !needs_order;
                    needs_order && lacks_order(&clues)
                }
                // Only the first Parquet file is sampled, so the others' text may be anything.
                Some(Kind::Text) if clues.needs_order() => lacks_order(&clues),
                Some(Kind::Text) => clues.values == 0 && !has_plain_times,
                _ => false,
            };
            if !is_telling {
                continue;
            }
            let values_before = clues.values;
            source.peek(name, |values, holder| {
                clues.add(values, holder, meaning)?;
                Ok(clues.values > values_before && !(clues.needs_order() && lacks_order(&clues)))
            })?;
        }
        let mut found = clues.style(meaning.remembered.time_numbers.get(name).copied());
        found.numbers = frequency_of(&self.sources, name)?.map(TimeNumbers::Periods).or(found.numbers);
        let remembered = meaning.remembered.date_order.or(meaning.remembered.date_orders.get(name).copied());
        let of_other_columns = || self.sources.iter().find_map(|source| source.table.date_order());
        let order = meaning.given_order.or(found.order).or(remembered);
        Ok(TimeStyle { order: order.or_else(|| clues.needs_order().then(of_other_columns).flatten()), ..found })
    }

    /// Some of the first values of the text column `name` that are not missing, each with whether it spells a number.
    pub fn first_texts(&self, name: &str) -> Result<Vec<(String, bool)>> {
        const ENOUGH: usize = 1000;
        let mut found = Vec::new();
        for source in &self.sources {
            if found.len() >= ENOUGH || !matches!(source.kind_of(name), Some(Kind::Text | Kind::Number)) {
                continue;
            }
            source.peek(name, |values, holder| {
                for text in as_text(&plain(values)?)?.iter().flatten() {
                    let number = self.meaning.number_in_text(text, holder);
                    if !number.as_ref().is_ok_and(|number| number.is_nan()) {
                        found.push((text.into(), number.is_ok()));
                    }
                }
                Ok(found.len() >= ENOUGH)
            })?;
        }
        Ok(found)
    }

    /// Has each file that lacks any of these columns read it as missing.
    pub fn allow_lacking<'b>(&mut self, names: impl Iterator<Item = &'b String> + Clone) {
        for alike in self.sources.chunk_by_mut(|a, b| a.is_like(b)) {
            let has = alike[0].finder();
            let lacking =
                Arc::new(Vec::from_iter(BTreeSet::from_iter(names.clone().filter(move |name| !has(name)).cloned())));
            for source in alike {
                source.lacking = lacking.clone();
            }
        }
    }

    /// Has each file that lacks the column `name`, or has no values in it, read it as nulls of the type that it has in
    /// the other files. The column can then be copied to one output.
    pub fn fill_with_nulls(&mut self, name: &str) -> Result<()> {
        let kinds = self.sources.iter().map(|source| source.kind_of(name).as_ref().map(std::mem::discriminant));
        if HashSet::<_>::from_iter(kinds).len() <= 1 {
            return Ok(());
        }
        let types = self.sources.iter().map(|source| source.type_of_values(name)).collect::<Result<Vec<_>>>()?;
        let Some(kind) = types.iter().flatten().next() else { return Ok(()) };
        for (source, found) in self.sources.iter_mut().zip(&types) {
            if found.is_none() {
                source.nulls.push(Constant::null(name, kind));
            }
        }
        Ok(())
    }

    pub fn is_replayable(&self) -> bool {
        self.sources.iter().all(|source| source.table.is_replayable())
    }

    /// Whether any of it is a stream or text, so that keeping its encoded rows is needed, or is quicker than another pass.
    pub fn is_slow_to_read_again(&self) -> bool {
        self.sources.iter().any(|source| !source.table.is_replayable() || source.table.is_text())
    }

    /// Fails if the options say how to read CSV, and none is there.
    pub fn check_reading(&self, reading: &Reading) -> Result<()> {
        let has_text = self.sources.iter().any(|source| source.table.is_text());
        let is_asked =
            reading.delimiter.is_some() || reading.decimal.is_some() || (reading.encoding.is_some() && !has_text);
        if is_asked && !self.sources.iter().any(|source| source.table.is_csv()) {
            let message = "--delimiter, --decimal and --encoding apply to CSV, and the input has none; drop them";
            return Err(Error::options(message));
        }
        Ok(())
    }

    /// About the memory that it holds while it is read.
    pub fn bytes(&self) -> usize {
        let metadata = self.sources.iter().map(|source| source.table.metadata_bytes()).max().unwrap_or(0);
        let files = self.sources.iter().filter(|source| source.file.is_some()).count();
        // One file's metadata is read while the last units of the one before are.
        FILE_BYTES * files + COLUMN_BYTES * self.columns.len() + metadata * files.min(2)
    }

    /// The memory that reading the first unit takes. A stream cannot be asked.
    pub fn unit_memory(&self, projection: &Projection) -> Result<usize> {
        let Some(source) = self.sources.first().filter(|source| source.table.is_replayable()) else { return Ok(0) };
        let first = source.units(projection, usize::MAX).and_then(|mut units| units.next().transpose());
        Ok(first.map_err(|error| source.blame(error))?.map_or(0, |unit| unit.memory))
    }

    /// Fails if a file lacks a column of `projection`.
    pub fn check(&self, projection: &Projection) -> Result<()> {
        let are_alike = |a: &Source, b: &Source| {
            Arc::ptr_eq(&a.columns, &b.columns)
                && a.constants.is_empty()
                && b.constants.is_empty()
                && a.lacking == b.lacking
                && a.nulls.len() == b.nulls.len()
        };
        for alike in self.sources.chunk_by(are_alike) {
            alike[0].select(projection).map_err(|error| alike[0].blame(error))?;
        }
        Ok(())
    }
}

fn lacks_width(kind: &Kind) -> bool {
    matches!(kind, Kind::List(None) | Kind::Vector(None))
}

fn are_in_conflict(a: &Kind, b: &Kind) -> bool {
    // Text that was not sampled is no argument against dates.
    let agree = matches!((a, b), (Kind::Empty, _) | (_, Kind::Empty) | (Kind::Time { .. }, Kind::Text));
    !agree && std::mem::discriminant(a) != std::mem::discriminant(b)
}

/// The kind of a column that is `a` in one file and `b` in another. Where they conflict, reading
/// fails at the file that differs; numbers and dates never give way to text.
fn wider(a: &Kind, b: &Kind) -> Kind {
    match (a, b) {
        (Kind::Vector(Some(a)), Kind::Vector(Some(b))) => {
            Kind::Vector(Some(Extent { size: a.size.max(b.size), first: a.first.min(b.first), density: a.density }))
        }
        (Kind::Empty, _) | (Kind::Text, Kind::Number | Kind::Time { .. }) | (Kind::Bytes, Kind::Text) => b.clone(),
        (Kind::List(None), Kind::List(_)) | (Kind::Vector(None), Kind::Vector(_)) => b.clone(),
        _ => a.clone(),
    }
}
