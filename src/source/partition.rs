//! `key=value` folders, as columns that are constant in each file.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array, StringArray};
use indexmap::IndexMap;

use super::{Batch, Column, Form, Kind, Locate, Origin, Unit};
use crate::error::{Error, Result};
use crate::time;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Debug, Clone, Default)]
pub struct Partitions {
    /// Each key, with its value or nothing for a null.
    pub values: Vec<(String, String)>,
    /// The values that a pass wants, as numbers or as text.
    wanted: Vec<(Form, f64, ArrayRef)>,
}

impl Partitions {
    pub fn of(path: &str) -> Self {
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = path.rsplit('/').skip(1).filter_map(|folder| folder.split_once('='));
        let pair =
            |(key, value)| (decode(key), if value == NULL || value == "NULL" { String::new() } else { decode(value) });
        Self { values: pairs.map(pair).collect(), wanted: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// A column for each key, of the kind that all its values have.
    pub fn columns<'a>(files: impl Iterator<Item = &'a Self>) -> Vec<Column> {
        let mut kinds = IndexMap::<&str, Kind>::new();
        for (key, value) in files.flat_map(|file| file.values.iter().rev()).filter(|(_, value)| !value.is_empty()) {
            let kind = match value.parse::<f64>() {
                Ok(number) if number.is_finite() => Kind::Number,
                _ if time::is_time(value) => Kind::Time,
                _ => Kind::Text,
            };
            let known = kinds.entry(key).or_insert(kind.clone());
            if *known != kind {
                *known = Kind::Text;
            }
        }
        kinds
            .into_iter()
            .map(|(name, kind)| Column { name: name.to_owned(), kind, origin: Origin::Partition })
            .collect()
    }

    /// Adds the key `name` to what `to` supplies, if this file has it.
    pub fn select(&self, name: &str, form: Form, to: &mut Self) -> Result<bool> {
        let Some((_, value)) = self.values.iter().find(|(key, _)| key == name) else { return Ok(false) };
        let number = match form {
            Form::Number(_) | Form::Time(_) if !value.is_empty() => value.parse().or_else(|_| time::parse(value, None)),
            Form::List { .. } => Err("a folder's name cannot hold a list".to_owned()),
            _ => Ok(f64::NAN),
        };
        let number = number.map_err(|message| Error::input(message).in_column(name))?;
        to.wanted.push((
            form,
            number,
            Arc::new(StringArray::from(vec![(!value.is_empty()).then_some(value.as_str())])),
        ));
        Ok(true)
    }

    /// Makes `unit` supply the wanted values with each batch.
    pub fn add_to<'a>(&self, unit: Unit<'a>) -> Unit<'a> {
        if self.wanted.is_empty() {
            return unit;
        }
        let (wanted, read) = (self.wanted.clone(), unit.read);
        let read = Box::new(move |batch: &mut Batch, sink: super::Sink| {
            read(batch, &mut |batch: &mut Batch, locate: Locate| {
                for (form, number, text) in &wanted {
                    match *form {
                        Form::Number(j) | Form::Time(j) | Form::List { first: j, .. } => {
                            batch.tile.numbers.column_mut(j).fill(*number);
                        }
                        Form::Levels(k) | Form::Raw(k) => {
                            let keys = Int32Array::from_value(0, batch.tile.rows);
                            batch.arrays[k] = Arc::new(DictionaryArray::new(keys, text.clone()));
                        }
                    }
                }
                sink(batch, locate)
            })
        });
        Unit { read, ..unit }
    }
}
