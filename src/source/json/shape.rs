//! What the values under a key are, over all the lines, and so the column that they make.

use arrow::datatypes::{DataType, Field, Fields, Schema};
use arrow::error::ArrowError;
use arrow::json::reader::{Tape, TapeElement};
use indexmap::IndexMap;

use super::lines::is_missing;
use crate::runtime::time::Spelled;
use crate::source::arrays::{VECTOR_FIELDS, describe};
use crate::source::column::{Column, Extent, Kind, MAX_WIDTH};
use crate::source::meaning::Meaning;
use crate::source::meaning::numbers::{is_number, trim_text};

/// The values of each key, in each block, that decide between numbers, times and words.
const VOTES: u64 = 64;
/// An object inside a line that has more keys than this, over all the lines, is a map: its keys are data.
const MAX_INNER_KEYS: usize = 10_000;

/// Counts of values. Those that are missing are not counted.
#[derive(Default)]
pub struct Shape {
    integers: u64,
    floats: u64,
    booleans: u64,
    texts: u64,
    /// Whether a number may be one that neither Int64 nor Float64 holds, or may be text.
    has_odd_numbers: bool,
    first_integer: Option<i64>,
    votes: Votes,
    lists: u64,
    first_length: usize,
    elements: Option<Box<Shape>>,
    pub objects: u64,
    /// In the order in which they first appear.
    pub keys: IndexMap<Box<str>, Shape, foldhash::fast::RandomState>,
    is_map: bool,
}

/// What some of the single values spell.
#[derive(Default)]
struct Votes {
    all: u64,
    numbers: u64,
    times: u64,
    needs_order: bool,
}

impl Votes {
    fn add_number(&mut self) {
        if self.all < VOTES {
            self.all += 1;
            self.numbers += 1;
        }
    }

    fn add_text(&mut self, text: &str, meaning: &Meaning) {
        if self.all >= VOTES || meaning.is_missing(trim_text(text).as_bytes()) {
            return;
        }
        let spelled = Spelled::of(trim_text(text));
        self.all += 1;
        self.numbers += u64::from(is_number(trim_text(text).as_bytes()));
        self.times += u64::from(spelled != Spelled::NoTime);
        self.needs_order |= spelled.needs_order();
    }
}

/// What most values of a key are. Any other is an error, if the key is used.
#[derive(PartialEq)]
enum Most {
    Nothing,
    Single,
    List,
    Object,
}

impl Shape {
    /// Counts the value at `position`, which lies inside `depth` objects and lists.
    pub fn add(&mut self, tape: &Tape, position: u32, depth: usize, meaning: &Meaning) -> Result<(), ArrowError> {
        match tape.get(position) {
            _ if is_missing(tape, position) => {}
            TapeElement::Number(text) => self.add_number(tape.get_string(text)),
            TapeElement::String(text) => {
                self.texts += 1;
                self.votes.add_text(tape.get_string(text), meaning);
            }
            TapeElement::StartList(end) => {
                let elements = self.elements.get_or_insert_default();
                let mut next = position + 1;
                let mut length = 0;
                while next < end {
                    elements.add(tape, next, depth + 1, meaning)?;
                    next = tape.next(next, "a value")?;
                    length += 1;
                }
                if self.first_length == 0 {
                    self.first_length = length;
                }
                self.lists += 1;
            }
            TapeElement::StartObject(end) => {
                self.objects += 1;
                let mut next = position + 1;
                while next < end
                    && !self.is_map
                    && let TapeElement::String(key) = tape.get(next)
                {
                    let key = tape.get_string(key);
                    let index = self.keys.get_index_of(key);
                    let index = index.unwrap_or_else(|| self.keys.insert_full(key.into(), Self::default()).0);
                    self.keys[index].add(tape, next + 1, depth + 1, meaning)?;
                    next = tape.next(next + 1, "a value")?;
                    self.drop_keys_of_map(depth);
                }
            }
            _ => {
                self.booleans += 1;
                self.votes.add_number();
            }
        }
        Ok(())
    }

    fn add_number(&mut self, text: &str) {
        self.votes.add_number();
        if !text.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit()) {
            self.floats += 1;
            return;
        }
        self.integers += 1;
        match text.parse() {
            Ok(integer) => _ = self.first_integer.get_or_insert(integer),
            Err(_) => self.has_odd_numbers = true,
        }
    }

    fn drop_keys_of_map(&mut self, depth: usize) {
        self.is_map |= depth > 0 && self.keys.len() > MAX_INNER_KEYS;
        if self.is_map {
            self.keys = IndexMap::default();
        }
    }

    /// Takes in the counts of later lines.
    pub fn merge(&mut self, later: Self, depth: usize) {
        self.integers += later.integers;
        self.floats += later.floats;
        self.booleans += later.booleans;
        self.texts += later.texts;
        self.has_odd_numbers |= later.has_odd_numbers;
        self.first_integer = self.first_integer.or(later.first_integer);
        self.votes.all += later.votes.all;
        self.votes.numbers += later.votes.numbers;
        self.votes.times += later.votes.times;
        self.votes.needs_order |= later.votes.needs_order;
        self.lists += later.lists;
        if self.first_length == 0 {
            self.first_length = later.first_length;
        }
        if let Some(elements) = later.elements {
            self.elements.get_or_insert_default().merge(*elements, depth + 1);
        }
        self.objects += later.objects;
        self.is_map |= later.is_map;
        for (key, shape) in later.keys {
            self.keys.entry(key).or_default().merge(shape, depth + 1);
        }
        self.drop_keys_of_map(depth);
    }

    /// Allows for lines that have not been seen. An integer may yet turn out a float, and a key that has had no value is
    /// taken to hold numbers, as in CSV.
    pub fn expect_other_values(&mut self) {
        for shape in self.keys.values_mut() {
            if shape.most() == Most::Nothing {
                shape.floats = 1;
            }
            shape.has_odd_numbers = true;
            if !shape.is_vector() {
                shape.expect_other_values();
            }
        }
    }

    /// The keys at every depth.
    pub fn count_keys(&self) -> usize {
        self.keys.len() + self.keys.values().chain(self.elements.as_deref()).map(Self::count_keys).sum::<usize>()
    }

    /// About how many values a line can hold.
    pub fn width(&self) -> usize {
        self.first_length.max(self.keys.values().map(Self::width).sum()).max(1)
    }

    fn singles(&self) -> u64 {
        self.integers + self.floats + self.booleans + self.texts
    }

    fn most(&self) -> Most {
        match self.singles().max(self.lists).max(self.objects) {
            0 => Most::Nothing,
            most if most == self.objects => Most::Object,
            most if most == self.lists => Most::List,
            _ => Most::Single,
        }
    }

    /// Numbers stay so among stray words, which then are errors. Text alone is text, whatever it spells.
    fn holds_numbers(&self) -> bool {
        self.most() == Most::Single && self.texts < self.singles() && 2 * self.votes.numbers >= self.votes.all
    }

    /// Whether it holds numbers that no one type can be sure to hold, as among `"NA"`. They are read as CSV cells are.
    pub fn is_read_as_cells(&self) -> bool {
        let has_one_type = self.booleans == self.singles() || self.integers + self.floats == self.singles();
        self.holds_numbers() && (self.has_odd_numbers || !has_one_type)
    }

    /// Whether it holds Spark ML vectors. Spark leaves out the size and the indices of one that is dense.
    pub fn is_vector(&self) -> bool {
        let has_values = self.keys.get("values").is_some_and(|values| values.most() == Most::List);
        let has_type = self.keys.get("type").is_some_and(Self::holds_numbers);
        has_values && has_type && self.keys.keys().all(|key| VECTOR_FIELDS.contains(&&**key))
    }

    /// The type of its values. Numbers that are read as cells are given `cells`.
    pub fn data_type(&self, cells: &DataType) -> DataType {
        let list = |elements| DataType::new_list(elements, true);
        match self.most() {
            Most::Nothing => DataType::Null,
            Most::Single if self.is_read_as_cells() => cells.clone(),
            Most::Single if !self.holds_numbers() => DataType::Utf8,
            Most::Single if self.booleans > 0 => DataType::Boolean,
            Most::Single if self.floats > 0 => DataType::Float64,
            Most::Single => DataType::Int64,
            Most::List => list(match self.elements.as_deref() {
                Some(elements) if elements.holds_numbers() && elements.booleans == 0 => DataType::Float64,
                Some(elements) => elements.data_type(cells),
                None => DataType::Null,
            }),
            // Nothing can be made of a map, so each of its values is an error.
            Most::Object if self.is_map => DataType::Utf8,
            Most::Object if self.is_vector() => {
                let types = [DataType::Int8, DataType::Int32, list(DataType::Int32), list(DataType::Float64)];
                DataType::Struct(
                    VECTOR_FIELDS.iter().zip(types).map(|(key, kind)| Field::new(*key, kind, true)).collect(),
                )
            }
            Most::Object => DataType::Struct(self.fields(cells)),
        }
    }

    fn fields(&self, cells: &DataType) -> Fields {
        self.keys.iter().map(|(key, shape)| Field::new(&**key, shape.data_type(cells), true)).collect()
    }

    fn extent(&self) -> Extent {
        let values = &self.keys["values"];
        let declared = self.keys.get("size").and_then(|size| usize::try_from(size.first_integer?).ok());
        let size = declared.unwrap_or(values.first_length).min(MAX_WIDTH);
        let stored = values.elements.as_deref().map_or(0, Self::singles);
        Extent { size, first: 0, density: stored as f64 / (size.max(1) as f64 * values.lists as f64) }
    }

    /// The columns of lines that have this shape.
    pub fn columns(&self) -> Vec<Column> {
        let mut columns = describe(&Schema::new(self.fields(&DataType::Float64)));
        for (column, shape) in columns.iter_mut().zip(self.keys.values()) {
            column.kind = match column.kind {
                Kind::Text if shape.most() == Most::Object => Kind::Other("map".into()),
                Kind::Text if 2 * shape.votes.times > shape.votes.all => {
                    Kind::Time { needs_order: shape.votes.needs_order }
                }
                Kind::List(_) => Kind::List(Some(shape.first_length)),
                Kind::Vector(_) if shape.is_vector() => Kind::Vector(Some(shape.extent())),
                _ => continue,
            };
        }
        columns
    }
}
