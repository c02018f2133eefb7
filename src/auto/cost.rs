//! What the fit of all rows would take with some terms. The times are in seconds on two cores. They are rough and fixed,
//! so that the same terms are chosen on any machine.

/// For each row: each two dense features, each category with each dense feature, and each two categories, whose table is
/// a grid or a list.
const DENSE_PRODUCT: f64 = 1.5e-11;
const LEVEL_SUM: f64 = 3e-10;
const PAIR_IN_GRID: f64 = 1e-9;
const PAIR_IN_LIST: f64 = 3e-8;
/// A table of pairs with more cells than this is a list.
const LARGEST_GRID: f64 = 1e6;
/// The fits that finding the lambdas takes. For each: the cube of what is not eliminated, each two pairs of an eliminated
/// level, and each level and pair with the dense features.
const FITS: f64 = 6.0;
const CUBE: f64 = 2e-11;
const PAIR_PRODUCT: f64 = 1e-9;
const BORDER_PRODUCT: f64 = 2.5e-10;
/// The memory of a pair: in a unit, in the total, and in the solver. And the copies of the dense matrices.
const PAIR_BYTES: f64 = 80.0;
const MATRIX_COPIES: f64 = 5.0;

/// The features of some terms.
#[derive(Clone, Default)]
pub struct Size {
    pub dense: usize,
    /// The levels of each category.
    pub categories: Vec<usize>,
}

pub struct Cost {
    pub seconds: f64,
    pub bytes: f64,
}

impl Size {
    pub fn with(&self, more: &Self) -> Self {
        Self { dense: self.dense + more.dense, categories: [&self.categories[..], &more.categories].concat() }
    }

    pub fn cost(&self, rows: f64) -> Cost {
        let dense = self.dense as f64 + 2.0;
        let mut sizes = Vec::from_iter(self.categories.iter().map(|&size| size as f64));
        sizes.sort_by(|a, b| b.total_cmp(a));
        let mut per_row = dense * dense * DENSE_PRODUCT + sizes.len() as f64 * dense * LEVEL_SUM;
        let mut pairs = 0.0;
        for (place, own) in sizes.iter().enumerate() {
            for cells in sizes[..place].iter().map(|other| own * other) {
                per_row += if cells > LARGEST_GRID { PAIR_IN_LIST } else { PAIR_IN_GRID };
                pairs += cells.min(rows);
            }
        }
        let levels: f64 = sizes.iter().sum();
        let eliminated = sizes.first().copied().unwrap_or(1.0);
        let rest = levels - eliminated + dense;
        let pairs_of_level: f64 = sizes.iter().skip(1).map(|size| size.min(rows / eliminated)).sum();
        let per_fit = rest.powi(3) * CUBE
            + eliminated * pairs_of_level.powi(2) * PAIR_PRODUCT
            + (levels * dense + pairs) * dense * BORDER_PRODUCT;
        let matrices = (rest * rest + levels * dense) * MATRIX_COPIES * size_of::<f64>() as f64;
        Cost { seconds: rows * per_row + FITS * per_fit, bytes: pairs * PAIR_BYTES + matrices }
    }
}
