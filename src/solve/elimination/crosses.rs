//! How nearly crosses repeat each other. With a number far from 0, `town:year` is nearly a multiple of `town`, and
//! `town:I(year^2)` is even more nearly a combination of the two. What a cross adds is then a tiny share of its sum of
//! squares. Rounding is that much larger beside it, and only a penalty that much smaller lets it show.

use indexmap::IndexSet;

use crate::kernel::{Real, Triangle};
use crate::moments::{Sums, Variable};
use crate::solve::Design;
use crate::solve::cholesky::Cholesky;

/// About the least such share of any cross, from imputed sums. It is 1 if no number is crossed.
pub fn least_added_share<R: Real>(sums: &Sums<R>, design: &Design) -> f64 {
    let all = design.crosses.iter().flat_map(|cross| &cross.numbers).copied();
    let numbers = IndexSet::<_>::from_iter(all.filter(|&column| sums.dense.varies[column]));
    if numbers.is_empty() {
        return 1.0;
    }
    // What the other numbers leave of a number's sum of squares is one over its entry in the inverse of their Gram matrix.
    let gram = Triangle::from_fn(numbers.len(), |i, j| sums.dense.gram.get(numbers[i], numbers[j]));
    let (_, inverse) = Cholesky::factor(gram, 0.0).inverse_factor();
    let share_of = |&column: &usize| {
        let Some(place) = numbers.get_index_of(&column) else { return 1.0 };
        let mean = sums.mean(Variable::Dense(column)).high;
        let square = sums.dense.gram.get(column, column).to_f64() + sums.weight.to_f64() * mean * mean;
        (inverse[place] * square).recip().min(1.0)
    };
    let mut least = 1.0f64;
    for cross in &design.crosses {
        let shares = cross.numbers.iter().map(share_of);
        // Cells are not centred, so each of their numbers adds to the likeness.
        least = least.min(if cross.has_cells { shares.product() } else { shares.fold(1.0, f64::min) });
    }
    least
}
