//! Reads Spark ML vectors, sparse or dense, checks each, and writes it to a tile.

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int32Array, LargeListArray};
use arrow::datatypes::DataType;

use super::context::Context;
use super::layout::Place;
use super::term::TermId;
use crate::kernel::all_finite;
use crate::runtime::error::{Error, Result};
use crate::source::{Batch, as_lists, as_numbers, strictly};
use crate::tally::Tally;

/// The value of a vector's `type` field if it is dense.
const DENSE: f64 = 1.0;

pub struct Vectors {
    whole: ArrayRef,
    types: Float64Array,
    sizes: Float64Array,
    indices: Lists<Int32Array>,
    values: Lists<Float64Array>,
    /// The size that every vector must have.
    size: usize,
    /// 0, 1, 2, ..., which are the indices of a dense vector.
    dense_indices: Vec<i32>,
}

/// Lists, with the elements of those in this tile converted.
struct Lists<A> {
    lists: LargeListArray,
    elements: A,
}

impl<A> Lists<A> {
    fn new(array: &ArrayRef, convert: impl Fn(&ArrayRef) -> Result<A>) -> Result<Self> {
        let lists = as_lists(array)?;
        let start = lists.value_offsets()[0] as usize;
        let end = lists.value_offsets()[lists.len()] as usize;
        let elements = lists.values().slice(start, end - start);
        if elements.null_count() > 0 {
            return Err(Error::input("a vector holds a null element; fill it in"));
        }
        Ok(Self { elements: convert(&elements)?, lists })
    }

    /// Where a row's list is among the elements.
    fn range(&self, row: usize) -> Range<usize> {
        let offsets = self.lists.value_offsets();
        (offsets[row] - offsets[0]) as usize..(offsets[row + 1] - offsets[0]) as usize
    }
}

/// It has no early exit, so that it is vectorised.
fn ascends(indices: &[i32]) -> bool {
    let mut ascends = true;
    for (before, after) in indices.iter().zip(indices.iter().skip(1)) {
        ascends &= before < after;
    }
    ascends
}

impl Vectors {
    /// `known` has the indices that are features.
    pub fn new(array: &ArrayRef, known: Range<usize>) -> Result<Self> {
        let Some([types, sizes, indices, values]) = array.as_struct_opt().map(|vectors| vectors.columns()) else {
            let message = "it does not hold the Spark vectors that are needed; convert it, or leave it out";
            return Err(Error::input(message));
        };
        let indices = Lists::new(indices, |array| Ok(strictly(array, &DataType::Int32)?.as_primitive().clone()))?;
        let values = Lists::new(values, as_numbers)?;
        let types = as_numbers(types)?;
        let dense_size = if types.values().contains(&DENSE) { known.end.min(values.elements.len()) } else { 0 };
        Ok(Self {
            whole: array.clone(),
            types,
            sizes: as_numbers(sizes)?,
            indices,
            values,
            size: known.end,
            dense_indices: (0..dense_size as i32).collect(),
        })
    }

    fn values_of(&self, row: usize) -> &[f64] {
        &self.values.elements.values()[self.values.range(row)]
    }

    pub fn is_missing(&self, row: usize) -> bool {
        self.whole.is_null(row) || self.values_of(row).iter().any(|value| value.is_nan())
    }

    /// A row's indices and values. With no declared size, as in svmlight, an index may be one that is not known.
    pub fn row(&self, row: usize) -> Result<(&[i32], &[f64])> {
        let values = self.values_of(row);
        if self.whole.is_null(row) || !all_finite(values) {
            return Err(Error::input(if self.is_missing(row) {
                "the vector is null or holds NaN, and vectors are not filled; give --missing drop"
            } else {
                "the vector holds infinity; correct it"
            }));
        }
        let is_dense = self.types.value(row) == DENSE;
        let declared = self.sizes.is_valid(row).then(|| self.sizes.value(row) as usize);
        let size = if is_dense { Some(values.len()) } else { declared };
        if let Some(size) = size.filter(|&size| size != self.size) {
            let message = format!("this vector has size {size}, and others have {}; give all one size", self.size);
            return Err(Error::input(message));
        }
        if is_dense {
            return Ok((&self.dense_indices[..values.len()], values));
        }
        let indices = &self.indices.elements.values()[self.indices.range(row)];
        if indices.len() != values.len() {
            return Err(Error::input("the vector's indices and values differ in number; correct it"));
        }
        check_indices(indices, size)?;
        Ok((indices, values))
    }
}

/// Fails if an index comes twice, or is outside a vector of a declared size.
fn check_indices(indices: &[i32], size: Option<usize>) -> Result<()> {
    let mut sorted = Cow::Borrowed(indices);
    if !ascends(indices) {
        sorted.to_mut().sort_unstable();
        if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::input(format!("the index {} appears twice; correct the row", twice[0])));
        }
    }
    let Some(size) = size else { return Ok(()) };
    for &index in [sorted.first(), sorted.last()].into_iter().flatten() {
        if index as usize >= size {
            return Err(Error::input(format!("the index {index} is out of range for size {size}; correct it")));
        }
    }
    Ok(())
}

/// Adds a term of vectors to the tile.
pub(super) fn add_vectors(context: Context, term: TermId, batch: &mut Batch, tally: &mut Tally) -> Result<()> {
    let layout = &context.encoding.layout;
    let id = layout.terms[term].factors[0].column();
    let column = &layout.terms[id];
    let known = column.role.elements();
    let vectors = Vectors::new(&batch.arrays[context.encoding.array(id)], known.clone())
        .map_err(|error| error.in_column(&column.name))?;
    let tile = &mut batch.tile;
    let stride = tile.numbers.stride();
    let place = layout.place(term);
    let (Place::Dense(features) | Place::Sparse(features)) = place else { unreachable!("a vector has no levels") };
    let is_dense = matches!(place, Place::Dense(_));
    if is_dense {
        tile.numbers.values_mut()[features.start * stride..features.end * stride].fill(0.0);
    }
    let indexing = Indexing::new(known, features.start);
    for (row, &batch_row) in context.rows.iter().enumerate() {
        let (indices, values) = vectors
            .row(batch_row as usize)
            .map_err(|error| error.in_column(&column.name).at((context.locate)(batch_row as usize)))?;
        let entries = || indices.iter().copied().zip(values.iter().copied());
        let unseen = indices.iter().filter(|&&index| !indexing.is_known(index)).count();
        if unseen > 0 {
            *tally.unseen_indices.entry(term.index()).or_default() += unseen as u64;
            let squares = entries().filter(|&(index, _)| !indexing.is_known(index)).map(|(_, x)| x * x);
            tile.unseen_squares.push((row, squares.sum()));
        }
        if !is_dense && unseen == 0 {
            tile.sparse.features.extend(indices.iter().map(|&index| indexing.feature(index)));
            tile.sparse.values.extend_from_slice(values);
        } else {
            for (index, value) in entries().filter(|&(index, _)| indexing.is_known(index)) {
                if is_dense {
                    tile.numbers.values_mut()[indexing.feature(index) as usize * stride + row] = value;
                } else {
                    tile.sparse.features.push(indexing.feature(index));
                    tile.sparse.values.push(value);
                }
            }
        }
        tile.sparse.rows.resize(tile.sparse.values.len(), row as u16);
    }
    Ok(())
}

/// Turns a vector's indices into features. The arithmetic wraps, so that each test is one comparison.
struct Indexing {
    first_index: u32,
    count: u32,
    first_feature: u32,
}

impl Indexing {
    fn new(known: Range<usize>, first_feature: usize) -> Self {
        Self { first_index: known.start as u32, count: known.len() as u32, first_feature: first_feature as u32 }
    }

    #[inline(always)]
    fn is_known(&self, index: i32) -> bool {
        (index as u32).wrapping_sub(self.first_index) < self.count
    }

    #[inline(always)]
    fn feature(&self, index: i32) -> u32 {
        (index as u32).wrapping_sub(self.first_index).wrapping_add(self.first_feature)
    }
}
