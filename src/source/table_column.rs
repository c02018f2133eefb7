//! A column as a table's schema has it now. An older file may store it under another name, in a narrower type, or with
//! other fields.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::cast::{is_text, strictly};
use crate::runtime::error::{Error, Result};

/// A column of a table, or a field of a struct in one.
#[derive(Debug)]
pub struct TableColumn {
    pub name: String,
    /// Its name in the table's files.
    pub stored_name: String,
    pub kind: TableType,
}

#[derive(Debug)]
#[cfg_attr(not(feature = "delta"), expect(dead_code, reason = "no table is ever read"))]
pub enum TableType {
    /// A type with no named parts.
    Plain(DataType),
    Struct(Vec<TableColumn>),
    List(Box<TableType>),
    /// The keys and the values.
    Map(Box<TableType>, Box<TableType>),
}

impl TableColumn {
    pub fn field(&self) -> Field {
        Field::new(&self.name, self.kind.arrow_type(), true)
    }
}

impl TableType {
    pub fn arrow_type(&self) -> DataType {
        match self {
            Self::Plain(kind) => kind.clone(),
            Self::Struct(fields) => DataType::Struct(fields.iter().map(TableColumn::field).collect()),
            Self::List(element) => DataType::new_list(element.arrow_type(), true),
            Self::Map(key, value) => DataType::Map(map_entry(map_fields(key, value)), false),
        }
    }

    /// The values of a stored column, in this type. Text is left as it is, as a dictionary is the quickest to read.
    pub fn read(&self, stored: &ArrayRef) -> Result<ArrayRef> {
        match self {
            Self::Plain(DataType::Utf8) if is_text(stored.data_type()) => Ok(stored.clone()),
            _ => self.convert(stored),
        }
    }

    fn convert(&self, stored: &ArrayRef) -> Result<ArrayRef> {
        match (self, stored.data_type()) {
            (_, DataType::Null) => Ok(new_null_array(&self.arrow_type(), stored.len())),
            (Self::Plain(kind), _) => strictly(stored, kind),
            (Self::Struct(fields), DataType::Struct(_)) => convert_struct(stored.as_struct(), fields),
            (
                Self::List(element),
                DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _),
            ) => {
                let lists = strictly(stored, &DataType::List(item.clone()))?;
                let (_, offsets, elements, nulls) = lists.as_list::<i32>().clone().into_parts();
                let field = Arc::new(Field::new_list_field(element.arrow_type(), true));
                Ok(Arc::new(ListArray::try_new(field, offsets, element.convert(&elements)?, nulls)?))
            }
            (Self::Map(key, value), DataType::Map(..)) => {
                let maps = stored.as_map();
                let fields = map_fields(key, value);
                let parts = vec![key.convert(maps.keys())?, value.convert(maps.values())?];
                let entries = StructArray::try_new(fields.clone(), parts, None)?;
                let nulls = maps.nulls().cloned();
                Ok(Arc::new(MapArray::try_new(map_entry(fields), maps.offsets().clone(), entries, nulls, false)?))
            }
            (_, found) => Err(Error::input(format!(
                "this file holds {found}, and its table has {}; rewrite the file, or leave the column out",
                self.arrow_type()
            ))),
        }
    }
}

/// Fields are found by their stored names. One that was added since is null, and one that was dropped is left out.
fn convert_struct(stored: &StructArray, fields: &[TableColumn]) -> Result<ArrayRef> {
    let names = stored.column_names();
    let mut columns = Vec::with_capacity(fields.len());
    for field in fields {
        let exact = names.iter().position(|name| *name == field.stored_name);
        let place = exact.or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case(&field.stored_name)));
        columns.push(match place {
            Some(place) => field.kind.convert(stored.column(place))?,
            None => new_null_array(&field.kind.arrow_type(), stored.len()),
        });
    }
    let fields = fields.iter().map(TableColumn::field).collect();
    Ok(Arc::new(StructArray::try_new_with_length(fields, columns, stored.nulls().cloned(), stored.len())?))
}

fn map_fields(key: &TableType, value: &TableType) -> Fields {
    Fields::from(vec![Field::new("key", key.arrow_type(), false), Field::new("value", value.arrow_type(), true)])
}

fn map_entry(fields: Fields) -> FieldRef {
    Arc::new(Field::new("key_value", DataType::Struct(fields), false))
}
