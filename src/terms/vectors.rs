//! Reads Spark ML vectors, sparse or dense, and checks each.

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int32Array, LargeListArray};
use arrow::datatypes::DataType;

use crate::kernel::all_finite;
use crate::runtime::error::{Error, Result};
use crate::source::{as_lists, as_numbers, strictly};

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
