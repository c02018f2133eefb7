//! Estimates of the solvers' times, in seconds on two cores. They are rough and fixed, so that the choice of a solver is
//! the same on any machine.

use crate::tile::Shape;

/// The closed form, for each row: each two dense features, each categorical term with each dense feature, and each two
/// categorical terms. And once, the cube of the dense features.
const DENSE_PRODUCT: f64 = 1.1e-11;
const LEVEL_SUM: f64 = 2e-10;
const LEVEL_PAIR: f64 = 1e-9;
const SPECTRUM: f64 = 7e-11;
/// Gradient descent takes about this many passes, with its search for lambda. Dense features need up to that many times
/// more as the rows get as few as they.
const PASSES: f64 = 200.0;
const MORE_PASSES_IF_SQUARE: f64 = 10.0;
/// For each row and pass: a dense value, and a sparse value or a level.
const DENSE_VALUE: f64 = 3e-10;
const SPARSE_VALUE: f64 = 1e-9;
/// An exact answer is worth this many times the wait, and always that many seconds.
const EXACTNESS: f64 = 2.0;
const A_MOMENT: f64 = 2.5;

/// Whether gradient descent is so much quicker than the closed form that it is to be preferred. `shape` has every vector
/// dense, and `zeros` of a row's features would not be stored.
pub fn is_gradient_quicker(shape: Shape, rows: u64, zeros: f64) -> bool {
    let rows = rows as f64;
    let dense = shape.dense as f64;
    let terms = shape.categories as f64;
    let per_row = dense * dense * DENSE_PRODUCT + terms * dense * LEVEL_SUM + terms * terms / 2.0 * LEVEL_PAIR;
    let closed_form = rows * per_row + dense.powi(3) * SPECTRUM;

    let of_numbers = if zeros > 0.0 {
        (dense - zeros) * SPARSE_VALUE
    } else {
        dense * DENSE_VALUE * (1.0 + MORE_PASSES_IF_SQUARE * (dense / rows).min(1.0))
    };
    let gradient = PASSES * rows * (of_numbers + terms * SPARSE_VALUE) * shape.targets as f64;
    closed_form > A_MOMENT.max(EXACTNESS * gradient)
}

/// The same against the dual, for sparse rows. Gradient descent reads `stored` values of each, for all targets together.
pub fn is_gradient_quicker_than_dual(rows: u64, stored: f64) -> bool {
    let rows = rows as f64;
    rows.powi(3) * SPECTRUM > A_MOMENT.max(EXACTNESS * PASSES * rows * stored * SPARSE_VALUE)
}
