//! The columns that `predict` copies to its output. A dictionary's values are spelled out only a few rows at a time.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::concat;
use arrow::compute::kernels::length::length;
use arrow::datatypes::{DataType, Int64Type};

use crate::runtime::error::Result;
use crate::source::strictly;

/// One column, in the pieces in which it was read.
#[derive(Clone, Default)]
pub struct Kept {
    pieces: std::collections::VecDeque<ArrayRef>,
    /// About the memory that it holds.
    pub bytes: usize,
    /// No row takes more than this once it is spelled out, or if the column is no dictionary, no piece's rows on average.
    pub row_bytes: usize,
    /// The values of the last piece's dictionary, which the next is likely to share.
    dictionary: Option<ArrayRef>,
}

fn bytes_of(array: &dyn Array) -> usize {
    array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size())
}

impl Kept {
    pub fn push(&mut self, piece: ArrayRef) -> Result<()> {
        match piece.as_any_dictionary_opt() {
            Some(coded) => {
                let values = coded.values();
                self.bytes += bytes_of(coded.keys());
                if !self.dictionary.as_ref().is_some_and(|last| last.to_data().ptr_eq(&values.to_data())) {
                    self.bytes += bytes_of(values);
                    let lengths =
                        length(values).ok().map(|lengths| strictly(&lengths, &DataType::Int64)).transpose()?;
                    let longest = lengths.and_then(|lengths| arrow::compute::max(lengths.as_primitive::<Int64Type>()));
                    self.row_bytes = self.row_bytes.max(size_of::<u64>() + longest.unwrap_or(0) as usize);
                    self.dictionary = Some(values.clone());
                }
            }
            None => {
                self.bytes += bytes_of(&piece);
                self.row_bytes = self.row_bytes.max(bytes_of(&piece) / piece.len().max(1));
            }
        }
        self.pieces.push_back(piece);
        Ok(())
    }

    /// Takes the next `rows` rows, as one array with no dictionary.
    pub fn take(&mut self, mut rows: usize) -> Result<ArrayRef> {
        let mut taken = Vec::new();
        while rows > 0
            && let Some(mut piece) = self.pieces.pop_front()
        {
            if piece.len() > rows {
                self.pieces.push_front(piece.slice(rows, piece.len() - rows));
                piece = piece.slice(0, rows);
            }
            rows -= piece.len();
            taken.push(match piece.data_type() {
                DataType::Dictionary(_, values) => strictly(&piece, values)?,
                _ => piece,
            });
        }
        if taken.is_empty() {
            return Ok(arrow::array::new_empty_array(&DataType::Utf8));
        }
        Ok(concat(&Vec::from_iter(taken.iter().map(|array| array.as_ref())))?)
    }
}
