//! The Gram update in single precision: a tile's products are taken in float32, and added to sums of float64.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Mat, MatRef, Par};
use rayon::prelude::*;

use super::{Block, Real, dot};

/// The rows of the result that one thread takes at once.
const BAND: usize = 192;
/// Each column starts on a cache line, and neighbours do not share cache sets.
const LINE: usize = 16;

/// As [`gram::update`](super::gram::update) with a plus sign. `singles` is scratch space.
pub(super) fn update<R: Real>(
    block: &mut Block,
    rows: usize,
    singles: &mut Vec<f32>,
    out: &mut [&mut [R]],
    mut finish: impl FnMut(&mut Block, usize),
) {
    let columns = out.len();
    let stride = rows.next_multiple_of(2 * LINE) + LINE;
    singles.resize(stride * columns, 0.0);
    // Each column is divided by a power of two near its norm, so that any unit fits the range of float32.
    let mut scales = Vec::with_capacity(columns);
    for (j, to) in singles.chunks_exact_mut(stride).enumerate() {
        finish(block, j);
        let column = &block.column(j)[..rows];
        let square = dot(column, column);
        let scale = if square.is_normal() { (0.5 * square.log2()).round().exp2() } else { 1.0 };
        let inverse = scale.recip();
        vectorised!(to.iter_mut().zip(column).for_each(|(to, value)| *to = (value * inverse) as f32));
        scales.push(scale);
    }
    let tile = MatRef::from_column_major_slice_with_stride(singles, rows, columns, stride);
    // The last bands are the longest, so they are started first.
    out.par_chunks_mut(BAND).enumerate().rev().with_max_len(1).for_each(|(index, out)| {
        let products = band(tile, index * BAND, out.len(), out[out.len() - 1].len());
        vectorised!(for (k, (row, &own_scale)) in out.iter_mut().zip(&scales[index * BAND..]).enumerate() {
            for ((entry, &product), &scale) in row.iter_mut().zip(products.col_as_slice(k)).zip(&scales) {
                *entry += (f64::from(product) * scale * own_scale).into();
            }
        });
    });
}

/// The products of `count` columns from `first` on with the first `width` columns, as far as they are not past the
/// diagonal. Each of the former gets a column of the result.
fn band(tile: MatRef<f32>, first: usize, count: usize, width: usize) -> Mat<f32> {
    let mut products = Mat::zeros(width, count);
    let own = tile.subcols(first, count);
    let before = if width == first + count { first } else { width };
    let (whole, square) = products.split_at_row_mut(before);
    matmul(whole, Accum::Replace, tile.subcols(0, before).transpose(), own, 1.0, Par::Seq);
    if before < width {
        let [upper, any] = [BlockStructure::TriangularUpper, BlockStructure::Rectangular];
        triangular::matmul(square, upper, Accum::Replace, own.transpose(), any, own, any, 1.0, Par::Seq);
    }
    products
}
