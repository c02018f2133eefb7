//! JSON lines: one object on each line, whose keys are the columns. Blocks are parsed in parallel, by Arrow's reader.

mod lines;
mod read;
mod shape;
mod survey;

use std::io::Cursor;
use std::sync::Arc;

use self::read::BlockReader;
use self::shape::Shape;
use self::survey::survey;
use super::breaks::Breaks;
use super::meaning::Meaning;
use super::opened::{Once, Opened, Table};
use super::selection::Selection;
use super::text::{Text, TextFile, block_bytes};
use super::unit::{Unit, Units};
use crate::runtime::error::{Error, Result};

/// The bytes at the start of some text that show whether it is JSON.
const TELLING_BYTES: usize = 64;
/// The bytes at the start of a stream in which all its keys must appear.
const STREAM_HEAD: usize = 8 << 20;

struct Json {
    file: TextFile,
    /// What its lines hold.
    shape: Shape,
    /// A pipe, with the text that was surveyed.
    pipe: Option<Once<Text>>,
}

/// Whether `text` starts as a JSON object does, and as no header of CSV does.
pub(super) fn starts_with_object(text: &mut Text) -> Result<bool> {
    let (bytes, _) = text.peek(TELLING_BYTES)?;
    let inside = bytes.trim_ascii_start().strip_prefix(b"{");
    Ok(inside.is_some_and(|inside| matches!(inside.trim_ascii_start(), [b'"' | b'}', ..])))
}

/// A copy of the whole lines in about the first `length` bytes of a stream, and whether they are all of it.
fn head_of(text: &mut Text, length: usize) -> Result<(Text, bool)> {
    let (bytes, is_all) = text.peek(length)?;
    let end = if is_all { bytes.len() } else { Breaks::of_lines(bytes).end.unwrap_or(0) };
    Ok((Text::new(Box::new(Cursor::new(bytes[..end].to_vec()))), is_all))
}

/// Reads the whole of a file, as a key may first appear on any line.
pub(super) fn open(file: TextFile, mut text: Text, is_pipe: bool, meaning: &Meaning) -> Result<Opened<'static>> {
    let (mut shape, is_all, pipe) = if is_pipe {
        let (head, is_all) = head_of(&mut text, STREAM_HEAD)?;
        (survey(head, meaning, file.budget)?, is_all, Some(Once::new(text)))
    } else {
        (survey(text, meaning, file.budget)?, true, None)
    };
    if shape.objects == 0 {
        let message = if is_all {
            "it has no rows; restore it, or remove it from the input"
        } else {
            "no line ends in the first 8M of this stream; give one JSON object on each line, or save the stream to a file"
        };
        return Err(Error::input(message));
    }
    if !is_all {
        shape.expect_other_values();
    }
    let rows = is_all.then_some(shape.objects);
    Ok(Opened { columns: shape.columns(), rows, table: Box::new(Json { file, shape, pipe }) })
}

impl Json {
    fn units_of(&self, mut text: Text, selection: Selection, refuses_new_keys: bool) -> Units<'_> {
        let reader = Arc::new(BlockReader::new(&self.shape, selection, refuses_new_keys));
        let length = block_bytes(self.shape.width());
        let blocks = std::iter::from_fn(move || lines::next_block(&mut text, length, self.file.budget).transpose());
        Box::new(blocks.map(move |block| {
            let block = block?;
            let reader = reader.clone();
            let memory = reader.memory(&block);
            Ok(Unit::new(memory, block.stored, block.lines, move |batch, sink| reader.read(&block, batch, sink)))
        }))
    }
}

impl Table for Json {
    fn units(&self, selection: Selection) -> Result<Units<'_>> {
        let text = match &self.pipe {
            Some(pipe) => pipe.take()?,
            None => self.file.open(None)?,
        };
        // The survey of a file has seen every key, and no new key changes a prediction.
        let refuses_new_keys = self.pipe.is_some() && !selection.is_every_row;
        Ok(self.units_of(text, selection, refuses_new_keys))
    }

    fn head(&self, selection: Selection, length: usize) -> Result<Units<'_>> {
        let Some(pipe) = &self.pipe else { return self.units(selection) };
        let mut text = pipe.take()?;
        let (head, _) = head_of(&mut text, length)?;
        pipe.put_back(text);
        Ok(self.units_of(head, selection, false))
    }

    fn is_text(&self) -> bool {
        true
    }

    fn is_replayable(&self) -> bool {
        self.pipe.is_none()
    }
}
