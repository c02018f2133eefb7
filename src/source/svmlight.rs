//! svmlight and libsvm files: a target, then `index:value` pairs. The pairs become the vector
//! column `x`, in the layout that Spark gives a sparse vector.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int8Array, Int32Array, ListArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use rayon::prelude::*;

use super::batch::{Batch, Sink};
use super::column::{Column, Extent, Kind, MAX_WIDTH, Origin};
use super::excerpt::excerpt;
use super::opened::{Opened, Table};
use super::projection::Form;
use super::selection::Selection;
use super::text::{TextBlock, TextFile};
use super::unit::{Unit, Units};
use crate::runtime::error::{Error, Result};

/// The bytes of text in a unit.
const BLOCK: usize = 4 << 20;
/// When a file is opened, that much text is measured at a time, in this many parts side by side.
const MEASURED_TOGETHER: usize = 8;
/// The memory that a unit takes, as a multiple of its text.
const MEMORY_PER_BYTE: usize = 4;
/// The places of the file's two columns.
const VECTOR: usize = 0;
const TARGET: usize = 1;
/// The `type` of a sparse vector in Spark's layout.
const SPARSE: i8 = 0;

struct Svmlight {
    file: TextFile,
}

/// Parsed lines.
#[derive(Default)]
struct Rows {
    /// Where each starts in its block.
    offsets: Vec<usize>,
    targets: Vec<f64>,
    /// The number of pairs in each.
    lengths: Vec<usize>,
    indices: Vec<i32>,
    values: Vec<f64>,
}

fn pair(word: &[u8]) -> Result<(i32, f64)> {
    let malformed = || Error::input(format!("{} is not an index:value pair; correct the line", excerpt(word)));
    let colon = memchr::memchr(b':', word).filter(|&at| at > 0).ok_or_else(malformed)?;
    let mut index = 0u64;
    for byte in &word[..colon] {
        if !byte.is_ascii_digit() {
            return Err(malformed());
        }
        index = index.saturating_mul(10).saturating_add((byte - b'0').into());
    }
    if index >= MAX_WIDTH as u64 {
        let limit = MAX_WIDTH - 1;
        return Err(Error::input(format!(
            "the index in {} is past the limit of {limit}; hash the indices",
            excerpt(word)
        )));
    }
    let value = fast_float2::parse(&word[colon + 1..]).map_err(|_| malformed())?;
    Ok((index as i32, value))
}

impl Rows {
    fn add(&mut self, line: &[u8], offset: usize) -> Result<()> {
        let line = &line[..memchr::memchr(b'#', line).unwrap_or(line.len())];
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let Some(target) = words.next() else { return Ok(()) };
        let not_target =
            |_| Error::input(format!("the line starts with {}, not with a target; correct it", excerpt(target)));
        self.targets.push(fast_float2::parse(target).map_err(not_target)?);
        let first = self.indices.len();
        for word in words.filter(|word| !word.starts_with(b"qid:")) {
            let (index, value) = pair(word)?;
            self.indices.push(index);
            self.values.push(value);
        }
        self.offsets.push(offset);
        self.lengths.push(self.indices.len() - first);
        Ok(())
    }

    /// Parses up to `count` rows from `offset` on, and moves that past them.
    fn parse(block: &TextBlock, offset: &mut usize, count: usize) -> Result<Self> {
        let mut rows = Self::default();
        while *offset < block.bytes.len() && rows.targets.len() < count {
            let rest = &block.bytes[*offset..];
            let line = &rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())];
            rows.add(line, *offset).map_err(|error| error.at(block.place(*offset)))?;
            *offset += line.len() + 1;
        }
        Ok(rows)
    }

    /// The vectors declare no size, which tells the encoder that any index may appear.
    fn vectors(&mut self) -> Result<ArrayRef> {
        let rows = self.targets.len();
        let offsets = OffsetBuffer::from_lengths(self.lengths.iter().copied());
        let list = |values: ArrayRef| -> ArrayRef {
            let field = Field::new_list_field(values.data_type().clone(), false);
            Arc::new(ListArray::new(field.into(), offsets.clone(), values, None))
        };
        Ok(Arc::new(StructArray::try_from(vec![
            ("type", Arc::new(Int8Array::from_value(SPARSE, rows)) as ArrayRef),
            ("size", Arc::new(Int32Array::new_null(rows))),
            ("indices", list(Arc::new(Int32Array::from(std::mem::take(&mut self.indices))))),
            ("values", list(Arc::new(Float64Array::from(std::mem::take(&mut self.values))))),
        ])?))
    }
}

/// The size of some lines.
struct Summary {
    rows: usize,
    pairs: usize,
    /// The first index: 1, unless a pair has the index 0.
    first: usize,
    /// One more than the highest index.
    size: usize,
}

impl Summary {
    const EMPTY: Self = Self { rows: 0, pairs: 0, first: 1, size: 0 };

    fn of(block: &TextBlock) -> Result<Self> {
        let Rows { targets, indices, .. } = Rows::parse(block, &mut 0, usize::MAX)?;
        Ok(Self {
            rows: targets.len(),
            pairs: indices.len(),
            first: if indices.contains(&0) { 0 } else { 1 },
            size: indices.iter().max().map_or(0, |&highest| highest as usize + 1),
        })
    }

    fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.pairs += other.pairs;
        self.first = self.first.min(other.first);
        self.size = self.size.max(other.size);
    }

    fn extent(&self) -> Extent {
        let elements = (self.rows as f64 * self.size as f64).max(1.0);
        Extent { size: self.size.max(self.first), first: self.first, density: self.pairs as f64 / elements }
    }
}

/// Reads the whole file, as only that tells its highest index.
pub(super) fn open(file: TextFile) -> Result<Opened<'static>> {
    // This refuses a pipe, which could not be read a second time.
    file.file.open()?;
    let mut text = file.open(None)?;
    let mut summary = Summary::EMPTY;
    loop {
        let mut blocks = Vec::new();
        while blocks.len() < MEASURED_TOGETHER
            && let Some(block) = text.block(BLOCK / MEASURED_TOGETHER, None)?
        {
            blocks.push(block);
        }
        if blocks.is_empty() {
            break;
        }
        // All results are kept, so that the error is that of the first bad line whichever thread is first.
        let parts: Vec<Result<Summary>> = blocks.par_iter().map(Summary::of).collect();
        for part in parts {
            summary.merge(part?);
        }
    }
    let columns = vec![
        Column::new("x", Kind::Vector(Some(summary.extent())), Origin::Stored),
        Column::new("y", Kind::Number, Origin::Target),
    ];
    Ok(Opened { table: Box::new(Svmlight { file }), columns, rows: Some(summary.rows as u64) })
}

fn read(block: &TextBlock, selection: &Selection, batch: &mut Batch, sink: Sink) -> Result<()> {
    let mut offset = 0;
    loop {
        let mut rows = Rows::parse(block, &mut offset, selection.rows)?;
        if rows.targets.is_empty() {
            return Ok(());
        }
        let vectors = rows.vectors()?;
        for wanted in &selection.columns {
            match (wanted.column, wanted.form) {
                (VECTOR, Form::Raw(k)) => batch.arrays[k] = vectors.clone(),
                (TARGET, Form::Raw(k) | Form::Levels(k)) => {
                    batch.arrays[k] = Arc::new(Float64Array::from(rows.targets.clone()))
                }
                (TARGET, Form::Number(j)) => {
                    batch.tile.numbers.column_mut(j)[..rows.targets.len()].copy_from_slice(&rows.targets)
                }
                _ => {
                    return Err(Error::input(
                        "an svmlight file holds only the vector x and the number y; use them only as such",
                    ));
                }
            }
        }
        batch.tile.rows = rows.targets.len();
        sink(batch, &|row| block.place(rows.offsets[row]))?;
    }
}

impl Table for Svmlight {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        let mut text = self.file.open(None)?;
        let selection = Arc::new(selection);
        let blocks = std::iter::from_fn(move || text.block(BLOCK, None).transpose());
        Ok(Box::new(blocks.map(move |block| {
            let block = block?;
            let selection = selection.clone();
            let memory = MEMORY_PER_BYTE * block.bytes.len() + block.window;
            Ok(Unit::new(memory, block.stored, block.lines, move |batch, sink| read(&block, &selection, batch, sink)))
        })))
    }
}
