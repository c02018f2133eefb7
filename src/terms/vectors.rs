//! Reads Spark ML vectors, sparse or dense, and checks each.

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int32Array, LargeListArray};
use arrow::datatypes::DataType;

use crate::kernel::all_finite;
use crate::runtime::error::{Error, Result};
use crate::source::{as_lists, as_numbers, strictly};

pub struct Vectors {
    whole: ArrayRef,
    is_dense: Float64Array,
    sizes: Float64Array,
    indices: Flat<Int32Array>,
    values: Flat<Float64Array>,
    /// The indices that are features.
    range: std::ops::Range<usize>,
    counting: Vec<i32>,
}

/// Lists, and the elements of those in this tile.
struct Flat<A>(LargeListArray, A);

impl<A> Flat<A> {
    fn new(array: &ArrayRef, convert: impl Fn(&ArrayRef) -> Result<A>) -> Result<Self> {
        let lists = as_lists(array)?;
        let (start, end) = (lists.value_offsets()[0] as usize, lists.value_offsets()[lists.len()] as usize);
        let elements = lists.values().slice(start, end - start);
        if elements.null_count() > 0 {
            return Err(Error::input("a vector holds a null element; fill it in"));
        }
        Ok(Self(lists, convert(&elements)?))
    }

    fn range(&self, row: usize) -> std::ops::Range<usize> {
        let offsets = self.0.value_offsets();
        (offsets[row] - offsets[0]) as usize..(offsets[row + 1] - offsets[0]) as usize
    }
}

impl Vectors {
    pub fn new(array: &ArrayRef, range: std::ops::Range<usize>) -> Result<Self> {
        let Some([kind, size, indices, values]) = array.as_struct_opt().map(|vectors| vectors.columns()) else {
            return Err(Error::input(
                "it does not hold the Spark vectors that are needed; convert it, or leave it out",
            ));
        };
        let as_indices = |array: &ArrayRef| Ok(strictly(array, &DataType::Int32)?.as_primitive().clone());
        let (indices, values) = (Flat::new(indices, as_indices)?, Flat::new(values, as_numbers)?);
        let is_dense = as_numbers(kind)?;
        let counting = if is_dense.values().contains(&1.0) {
            (0..range.end.min(values.1.len()) as i32).collect()
        } else {
            Vec::new()
        };
        Ok(Self { whole: array.clone(), is_dense, sizes: as_numbers(size)?, indices, values, range, counting })
    }

    pub fn is_missing(&self, row: usize) -> bool {
        self.whole.is_null(row) || self.values.1.values()[self.values.range(row)].iter().any(|x| x.is_nan())
    }

    /// A row's indices and values. With no declared size, as in svmlight, an index may be past the range.
    pub fn row(&self, row: usize) -> Result<(&[i32], &[f64])> {
        let values = &self.values.1.values()[self.values.range(row)];
        if self.whole.is_null(row) || !all_finite(values) {
            return Err(Error::input(match self.is_missing(row) {
                true => "the vector is null or holds NaN, and vectors are not filled; give --missing drop",
                false => "the vector holds infinity; correct it",
            }));
        }
        let is_dense = self.is_dense.value(row) == 1.0;
        let size = if is_dense {
            Some(values.len())
        } else {
            self.sizes.is_valid(row).then(|| self.sizes.value(row) as usize)
        };
        if let Some(size) = size.filter(|&size| size != self.range.end) {
            return Err(Error::input(format!(
                "this vector has size {size}, and others have {}; give all one size",
                self.range.end
            )));
        }
        if is_dense {
            return Ok((&self.counting[..values.len()], values));
        }
        let indices = &self.indices.1.values()[self.indices.range(row)];
        if indices.len() != values.len() {
            return Err(Error::input("the vector's indices and values differ in number; correct it"));
        }
        let ascends =
            |indices: &[i32]| indices.iter().zip(indices.iter().skip(1)).fold(true, |all, (a, b)| all & (a < b));
        let mut sorted = std::borrow::Cow::Borrowed(indices);
        if !ascends(indices) {
            sorted.to_mut().sort_unstable();
            if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(Error::input(format!("the index {} appears twice; correct the row", twice[0])));
            }
        }
        match [sorted.first(), sorted.last()]
            .into_iter()
            .flatten()
            .find(|&&index| size.is_some_and(|size| index as usize >= size))
        {
            Some(index) => {
                Err(Error::input(format!("the index {index} is out of range for size {}; correct it", self.range.end)))
            }
            None => Ok((indices, values)),
        }
    }
}
