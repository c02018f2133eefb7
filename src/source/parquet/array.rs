//! Times and dictionary text from the fast decoder, as the arrays that the Arrow reader would give.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryBuilder, Date32Array, DictionaryArray, Int32Array, Int64Array, StringArray, make_array,
};
use arrow::datatypes::DataType;
use parquet::basic::Type;

use super::contents::overrun;
use super::decode::{Decoder, Shared};
use super::pages::Chunk;
use crate::kernel::vectorised;
use crate::runtime::error::{Error, Result};

/// Added to a whole number of 32 bits, this leaves that number in the low bits of the sum.
const TO_LOW_BITS: f64 = (3u64 << 51) as f64;

pub struct ArrayDecoder<'a> {
    pub decoder: Decoder<'a>,
    kind: &'a DataType,
    /// The entries of a dictionary of text. All the arrays share them, so that each is looked up once.
    texts: Option<ArrayRef>,
    values: Vec<f64>,
}

impl<'a> ArrayDecoder<'a> {
    pub fn can_read(chunk: &Chunk, kind: &DataType) -> bool {
        let is_known = match (chunk.physical, kind) {
            (Type::INT32, DataType::Date32) | (Type::INT64, DataType::Timestamp(..)) => true,
            (Type::BYTE_ARRAY, DataType::Dictionary(keys, values)) => {
                **keys == DataType::Int32 && **values == DataType::Utf8
            }
            _ => false,
        };
        is_known && Decoder::can_read(chunk)
    }

    pub fn new(decoder: Decoder<'a>, kind: &'a DataType) -> Self {
        Self { decoder: decoder.for_arrays(), kind, texts: None, values: Vec::new() }
    }

    pub fn read(&mut self, shared: &mut Shared<'a>, rows: usize) -> Result<ArrayRef> {
        self.values.resize(rows, 0.0);
        self.decoder.read(shared, &mut self.values)?;
        let nulls = self.decoder.take_nulls();
        if let DataType::Timestamp(..) = self.kind {
            let ticks = Int64Array::new(bytemuck::cast_slice(&self.values).to_vec().into(), nulls);
            return Ok(make_array(ticks.into_data().into_builder().data_type(self.kind.clone()).build()?));
        }
        // The NaN of a null has no low bits, and becomes 0.
        let numbers = vectorised!(Vec::from_iter(self.values.iter().map(|x| (x + TO_LOW_BITS).to_bits() as i32)));
        if *self.kind == DataType::Date32 {
            return Ok(Arc::new(Date32Array::new(numbers.into(), nulls)));
        }
        let texts = match &self.texts {
            Some(texts) => texts,
            None => self.texts.insert(texts_of(self.decoder.dictionary_page(shared)?)?),
        };
        // SAFETY: the decoder has checked each index against the number of entries, and there is a text for each. Arrow
        // allows any key for a null.
        Ok(Arc::new(unsafe { DictionaryArray::new_unchecked(Int32Array::new(numbers.into(), nulls), texts.clone()) }))
    }
}

/// In a dictionary's page, each text comes after its length.
fn texts_of((entries, mut page): (usize, &[u8])) -> Result<ArrayRef> {
    let mut texts = BinaryBuilder::with_capacity(entries, page.len());
    for _ in 0..entries {
        let (length, rest) = page.split_first_chunk().ok_or_else(overrun)?;
        let (text, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(overrun)?;
        texts.append_value(text);
        page = rest;
    }
    Ok(Arc::new(StringArray::try_from_binary(texts.finish()).map_err(Error::damaged)?))
}
