//! Reads JSON lines ahead of the pass, on all threads, to learn their keys and what each holds.
//!
//! Arrow's own inference takes one thread, sorts the keys, and makes text of a column of numbers that has one `"NA"`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{ArrayRef, NullArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::error::ArrowError;
use arrow::json::reader::{ArrayDecoder, DecoderContext, DecoderFactory, ReaderBuilder, Tape, TapeElement};
use rayon::prelude::*;

use super::lines::{Lines, decoding_bytes, next_block};
use super::shape::Shape;
use crate::runtime::budget::{Budget, ROOM_TO_READ};
use crate::runtime::error::Result;
use crate::source::column::check_columns;
use crate::source::meaning::Meaning;
use crate::source::text::{Text, TextBlock};

/// The bytes of text that one thread takes, and the lines of them that are decoded at a time.
const BLOCK: usize = 256 << 10;
const ROWS: usize = 64;
/// The blocks that are surveyed side by side take this part of the budget, as many files are opened at once, and at
/// most this many bytes.
const BUDGET_SHARE: usize = 64;
const MOST_TOGETHER: usize = 64 << 20;
/// What is kept of a key, with a name of the usual length.
const KEY_BYTES: usize = 1000;

/// A decoder that counts what it is shown, and makes nothing.
#[derive(Clone)]
struct Counter {
    shape: Arc<Mutex<Shape>>,
    meaning: Arc<Meaning>,
}

impl Counter {
    fn shape(&self) -> MutexGuard<'_, Shape> {
        self.shape.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::fmt::Debug for Counter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Counter")
    }
}

impl ArrayDecoder for Counter {
    fn decode(&mut self, tape: &Tape, rows: &[u32]) -> Result<ArrayRef, ArrowError> {
        let mut shape = self.shape();
        for &row in rows {
            if !matches!(tape.get(row), TapeElement::StartObject(_)) {
                return Err(ArrowError::JsonError("another value follows the object".into()));
            }
            shape.add(tape, row, 0, &self.meaning)?;
        }
        Ok(Arc::new(NullArray::new(rows.len())))
    }
}

impl DecoderFactory for Counter {
    fn make_default_decoder(
        &self,
        _: &DecoderContext,
        _: &FieldRef,
        _: bool,
    ) -> Result<Option<Box<dyn ArrayDecoder>>, ArrowError> {
        Ok(Some(Box::new(self.clone())))
    }
}

fn shape_of(block: &TextBlock, meaning: &Arc<Meaning>) -> Result<Shape> {
    let counter = Arc::new(Counter { shape: Arc::default(), meaning: meaning.clone() });
    let builder = ReaderBuilder::new_with_field(Field::new("", DataType::Null, true));
    let mut lines = Lines::new(block, builder.with_decoder_factory(counter.clone()), ROWS)?;
    while lines.next_batch()?.is_some() {}
    Ok(std::mem::take(&mut counter.shape()))
}

/// As many blocks as are surveyed side by side. There are none at the end of the text.
fn next_blocks(text: &mut Text, budget: Budget) -> Result<Vec<TextBlock>> {
    let mut blocks = Vec::new();
    let mut taken = 0;
    while taken <= (budget.free() / BUDGET_SHARE).min(MOST_TOGETHER)
        && let Some(block) = next_block(text, BLOCK, budget)?
    {
        let bytes = block.bytes.len() + decoding_bytes(&block, ROWS);
        let fits = budget.check(bytes, bytes + ROOM_TO_READ, "a line of this length");
        fits.map_err(|error| error.at(block.place(0)))?;
        taken += bytes;
        blocks.push(block);
    }
    Ok(blocks)
}

/// The shape of all the lines of `text`.
pub fn survey(mut text: Text, meaning: &Meaning, budget: Budget) -> Result<Shape> {
    let meaning = Arc::new(meaning.clone());
    let mut shape = Shape::default();
    let mut blocks = next_blocks(&mut text, budget)?;
    while !blocks.is_empty() {
        // All results are kept, so that the error is that of the first bad line whichever thread is first.
        let (next, parts) = rayon::join(
            || next_blocks(&mut text, budget),
            || Vec::from_par_iter(blocks.par_iter().map(|block| shape_of(block, &meaning))),
        );
        for part in parts {
            shape.merge(part?, 0);
        }
        check_columns(shape.keys.len())?;
        let keys = shape.count_keys();
        budget.check(KEY_BYTES * keys, KEY_BYTES * keys + ROOM_TO_READ, &format!("a table of {keys} keys so far"))?;
        blocks = next?;
    }
    Ok(shape)
}
