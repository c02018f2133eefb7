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
use super::request::Form;
use super::selection::Selection;
use super::text::{TextBlock, TextFile};
use super::unit::{Unit, Units};
use crate::runtime::error::{Error, Result};

const BLOCK: usize = 4 << 20;

struct Svmlight(TextFile);

/// Parsed lines.
#[derive(Default)]
struct Rows {
    /// Where each starts in its block.
    offsets: Vec<usize>,
    targets: Vec<f64>,
    lengths: Vec<usize>,
    indices: Vec<i32>,
    values: Vec<f64>,
}

fn pair(word: &[u8]) -> Result<(i32, f64)> {
    let malformed = || Error::input(format!("{} is not an index:value pair; correct the line", excerpt(word)));
    let (index, value) = word.split_at(memchr::memchr(b':', word).filter(|&at| at > 0).ok_or_else(malformed)?);
    let digit = |index: u64, byte: &u8| {
        byte.is_ascii_digit().then(|| index.saturating_mul(10).saturating_add((byte - b'0').into()))
    };
    match index.iter().try_fold(0, digit).ok_or_else(malformed)? {
        index if index < MAX_WIDTH as u64 => {
            Ok((index as i32, fast_float2::parse(&value[1..]).map_err(|_| malformed())?))
        }
        _ => Err(Error::input(format!(
            "the index in {} is past the limit of {}; hash the indices",
            excerpt(word),
            MAX_WIDTH - 1
        ))),
    }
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
        let (rows, offsets) = (self.targets.len(), OffsetBuffer::from_lengths(self.lengths.iter().copied()));
        let list = |values: ArrayRef| -> ArrayRef {
            Arc::new(ListArray::new(
                Field::new_list_field(values.data_type().clone(), false).into(),
                offsets.clone(),
                values,
                None,
            ))
        };
        Ok(Arc::new(StructArray::try_from(vec![
            ("type", Arc::new(Int8Array::from_value(0, rows)) as ArrayRef),
            ("size", Arc::new(Int32Array::new_null(rows))),
            ("indices", list(Arc::new(Int32Array::from(std::mem::take(&mut self.indices))))),
            ("values", list(Arc::new(Float64Array::from(std::mem::take(&mut self.values))))),
        ])?))
    }
}

/// Reads the whole file, as only that tells its highest index.
pub(super) fn open(file: TextFile) -> Result<Opened<'static>> {
    file.file.open()?;
    let mut text = file.open(None)?;
    let (mut rows, mut stored, mut first, mut size) = (0, 0, 1, 0);
    let measure = |block: &TextBlock| {
        let Rows { targets, indices, .. } = Rows::parse(block, &mut 0, usize::MAX)?;
        Ok((targets.len(), indices.len(), indices.iter().min().copied(), indices.iter().max().copied()))
    };
    loop {
        let blocks =
            std::iter::from_fn(|| text.block(BLOCK / 8, None).transpose()).take(8).collect::<Result<Vec<_>>>()?;
        if blocks.is_empty() {
            break;
        }
        for measured in blocks.par_iter().map(measure).collect::<Vec<Result<_>>>() {
            let (count, pairs, lowest, highest) = measured?;
            (rows, stored) = (rows + count, stored + pairs);
            (first, size) =
                (first.min(lowest.unwrap_or(1) as usize), size.max(highest.map_or(0, |index| index as usize + 1)));
        }
    }
    let extent = Extent { size: size.max(first), first, density: stored as f64 / (rows as f64 * size as f64).max(1.0) };
    let columns = vec![
        Column::new("x", Kind::Vector(Some(extent)), Origin::Stored),
        Column::new("y", Kind::Number, Origin::Target),
    ];
    Ok(Opened { table: Box::new(Svmlight(file)), columns, rows: Some(rows as u64) })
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
                (0, Form::Raw(k)) => batch.arrays[k] = vectors.clone(),
                (1, Form::Raw(k) | Form::Levels(k)) => {
                    batch.arrays[k] = Arc::new(Float64Array::from(rows.targets.clone()))
                }
                (1, Form::Number(j)) => {
                    batch.tile.numbers.column_mut(j)[..rows.targets.len()].copy_from_slice(&rows.targets)
                }
                _ => return Err(Error::input("an svmlight file holds only the vector x and the number y")),
            }
        }
        batch.tile.rows = rows.targets.len();
        sink(batch, &|row| block.place(rows.offsets[row]))?;
    }
}

impl Table for Svmlight {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        let (mut text, selection) = (self.0.open(None)?, Arc::new(selection));
        let blocks = std::iter::from_fn(move || text.block(BLOCK, None).transpose());
        Ok(Box::new(blocks.map(move |block| {
            let (block, selection) = (block?, selection.clone());
            let (size, stored, lines) = (block.bytes.len(), block.stored, block.lines);
            Ok(Unit::new(4 * size, stored, lines, move |batch, sink| read(&block, &selection, batch, sink)))
        })))
    }
}
