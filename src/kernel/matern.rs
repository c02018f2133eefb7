//! The Matérn kernel of smoothness 5/2, which at the distance d is (1 + d + d²/3)·exp(−d).
//!
//! Every row goes through the same arithmetic, so a value does not depend on the row's place in a tile.

use pulp::Simd;

use super::Isa;
use super::elementary::exp_of_minus_by;
use super::float::multiply_add;

/// The rows whose squared distances stay in registers.
const ROWS: usize = 32;
/// The kernel is constant beyond this distance, where it is below 1e-39. The products of its values then never underflow.
pub const REACH: f64 = 100.0;

/// The kernel at a squared distance.
#[inline(always)]
fn matern_at<S: Simd>(simd: S, square: f64) -> f64 {
    let square = if square < REACH * REACH { square } else { REACH * REACH };
    let distance = square.sqrt();
    multiply_add(simd, square, 1.0 / 3.0, 1.0 + distance) * exp_of_minus_by(simd, distance)
}

/// Sets `to` to the squared distances from `centre` of the `N` points from `first` on. They are sums of squared differences:
/// |z|² + |c|² − 2z·c would lose half the digits of a short distance.
#[inline(always)]
fn squared_distances<S: Simd, const N: usize>(
    simd: S,
    points: &[Vec<f64>],
    first: usize,
    centre: &[f64],
    to: &mut [f64; N],
) {
    let mut sums = [0.0; N];
    for (column, &coordinate) in points.iter().zip(centre) {
        let column = &column[first..first + N];
        for row in 0..N {
            let difference = column[row] - coordinate;
            sums[row] = multiply_add(simd, difference, difference, sums[row]);
        }
    }
    *to = sums;
}

/// Sets `to` to the kernel between each point and `centre`. `points` has a column for each coordinate, and the
/// points are those from the row `first` on.
pub fn matern(points: &[Vec<f64>], first: usize, centre: &[f64], to: &mut [f64]) {
    matern_by(Isa::best(), points, first, centre, to);
}

fn matern_by(isa: Isa, points: &[Vec<f64>], first: usize, centre: &[f64], to: &mut [f64]) {
    with_isa!(isa, |simd| {
        let (runs, rest) = to.as_chunks_mut::<ROWS>();
        let after_runs = first + runs.len() * ROWS;
        for (number, run) in runs.iter_mut().enumerate() {
            squared_distances(simd, points, first + number * ROWS, centre, run);
        }
        for (number, square) in rest.iter_mut().enumerate() {
            squared_distances(simd, points, after_runs + number, centre, std::array::from_mut(square));
        }
        for value in to {
            *value = matern_at(simd, *value);
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_equal_the_plain_formula_wherever_a_row_is() {
        let mut rng = fastrand::Rng::with_seed(1);
        let rows = 3 * ROWS + 5;
        let centre = [0.3, -1.0, 2.0];
        // The first point is the centre, and some of the last are out of reach.
        let points = centre.map(|middle| Vec::from_iter((0..rows).map(|row| middle + row as f64 * rng.f64())));
        for isa in Isa::all() {
            let mut found = vec![0.0; rows];
            matern_by(isa, &points, 0, &centre, &mut found);
            for (row, &value) in found.iter().enumerate() {
                let square: f64 =
                    points.iter().zip(centre).map(|(column, middle)| (column[row] - middle).powi(2)).sum();
                let d = square.sqrt().min(REACH);
                let expected = (1.0 + d + d * d / 3.0) * (-d).exp();
                // Rounding the distance moves the kernel by about d times as much.
                assert!((value - expected).abs() <= 1e-15 * (1.0 + d) * expected, "{value} is not {expected} at {d}");
                let mut alone = [0.0];
                matern_by(isa, &points, row, &centre, &mut alone);
                assert_eq!(alone, [value]);
            }
        }
    }
}
