//! Columns that have one value in each file: `key=value` folders, and a table's partition columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, Int32Array, StringArray, new_null_array};
use arrow::datatypes::DataType;
use indexmap::IndexMap;

use super::arrays::kind_of;
use super::batch::{Batch, Locate, Sink};
use super::cast::has_no_values;
use super::column::{Column, Kind, Origin};
use super::convert::put_numbers;
use super::meaning::{Holder, Meaning};
use super::projection::Form;
use super::unit::Unit;
use crate::runtime::error::{Error, Place, Result};
use crate::runtime::time::Spelled;

/// How Hive, Spark, pyarrow and DuckDB write a null in a folder's name.
const NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

/// A column's one value in a file.
#[derive(Debug, Clone)]
pub struct Constant {
    pub name: String,
    /// An array of one value.
    pub value: ArrayRef,
    pub holder: Holder,
}

/// The keys and the values of the `key=value` folders on the way to a file, innermost first. A null is empty.
pub fn folder_values(path: &str) -> Vec<(String, String)> {
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = path.rsplit('/').skip(1).filter_map(|folder| folder.split_once('='));
    pairs
        .map(|(key, value)| (decode(key), if NULLS.contains(&value) { String::new() } else { decode(value) }))
        .collect()
}

impl Constant {
    pub fn of_folder((name, value): (String, String)) -> Self {
        let value = Arc::new(StringArray::from(vec![Some(value).filter(|value| !value.is_empty())]));
        Self { name, value, holder: Holder::Folder }
    }

    pub fn null(name: &str, kind: &DataType) -> Self {
        Self { name: name.to_owned(), value: new_null_array(kind, 1), holder: Holder::Typed }
    }

    pub fn kind(&self, meaning: &Meaning) -> Kind {
        if has_no_values(&self.value) {
            return Kind::Empty;
        }
        let Some(text) = self.value.as_string_opt::<i32>().map(|texts| texts.value(0)) else {
            return kind_of(self.value.data_type());
        };
        let number = if self.holder == Holder::Folder { meaning.number_in_text(text, self.holder).ok() } else { None };
        match (number, Spelled::of(text)) {
            (Some(number), _) if number.is_nan() => Kind::Empty,
            (Some(number), _) if number.is_finite() => Kind::Number,
            (_, Spelled::NoTime) => Kind::Text,
            (_, spelled) => Kind::Time { needs_order: spelled.needs_order() },
        }
    }

    /// A column for each name, of the kind that all its values have.
    pub fn columns<'a>(constants: impl Iterator<Item = &'a Self>, meaning: &Meaning) -> Vec<Column> {
        let mut kinds = IndexMap::<&str, Kind>::new();
        for constant in constants {
            let known = kinds.entry(&constant.name).or_insert(Kind::Empty);
            *known = match (known.clone(), constant.kind(meaning)) {
                (kind, Kind::Empty) | (Kind::Empty, kind) => kind,
                (Kind::Time { needs_order: a }, Kind::Time { needs_order: b }) => Kind::Time { needs_order: a || b },
                (a, b) if a == b => a,
                _ => Kind::Text,
            };
        }
        kinds.into_iter().map(|(name, kind)| Column::new(name, kind, Origin::Partition)).collect()
    }
}

/// The constants that a pass wants from one file, each with its number if it is wanted as one.
#[derive(Clone, Default)]
pub struct Supply(Vec<(Form, f64, Constant)>);

impl Supply {
    pub fn add(&mut self, constant: &Constant, form: Form, meaning: &Meaning) -> Result<()> {
        let mut number = [f64::NAN];
        match form {
            Form::Number(_) if constant.value.logical_null_count() > 0 => {}
            Form::Number(_) => put_numbers(&constant.value, constant.holder, meaning, &|_| Place::Row(1), &mut number)?,
            Form::List { .. } if !has_no_values(&constant.value) => {
                return Err(Error::input("a folder's name cannot hold a list"));
            }
            _ => {}
        }
        self.0.push((form, number[0], constant.clone()));
        Ok(())
    }

    /// Puts the values in a batch of any length.
    pub fn put(&self, batch: &mut Batch) {
        for (form, number, constant) in &self.0 {
            match *form {
                Form::Number(j) => batch.tile.numbers.column_mut(j).fill(*number),
                Form::List { first, width } => {
                    for j in first..first + width {
                        batch.tile.numbers.column_mut(j).fill(*number);
                    }
                }
                // Only a null can be nested, and vectors are not read from a dictionary.
                Form::Levels(k) | Form::Raw(k) if constant.value.data_type().is_nested() => {
                    batch.arrays[k] = new_null_array(constant.value.data_type(), batch.tile.rows);
                }
                Form::Levels(k) | Form::Raw(k) => {
                    let keys = Int32Array::from_value(0, batch.tile.rows);
                    batch.arrays[k] = Arc::new(DictionaryArray::new(keys, constant.value.clone()));
                    batch.holders[k] = constant.holder;
                }
            }
        }
    }

    /// Makes `unit` supply the values with each batch.
    pub fn add_to<'a>(&self, unit: Unit<'a>) -> Unit<'a> {
        if self.0.is_empty() {
            return unit;
        }
        let supply = self.clone();
        let read = unit.read;
        let read = Box::new(move |batch: &mut Batch, sink: Sink| {
            read(batch, &mut |batch: &mut Batch, locate: Locate| {
                supply.put(batch);
                sink(batch, locate)
            })
        });
        Unit { read, ..unit }
    }
}
