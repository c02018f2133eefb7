//! A tile: a few hundred rows of Φ and the targets, small enough to stay in cache. Sources fill
//! its numbers, `features` completes it, and the solvers consume it.

use crate::kernel::{Block, Real};

/// The most values in a tile that has more than the fewest rows.
const VALUES: usize = 1 << 21;

/// The rows of a tile with `columns` dense columns. It depends on nothing about the machine, so
/// that sums are taken in the same order on every run.
pub fn rows_for(columns: usize, is_in_folds: bool) -> usize {
    let rows = match columns {
        // Each fold gets only a share, and a few columns stay in cache at any height.
        _ if is_in_folds || columns < 32 => 1024,
        // Such a tile and the input of the next one fit in the level 2 cache together.
        ..192 => 384,
        _ => 512,
    };
    (VALUES / columns.max(1) / 8 * 8).clamp(7, rows)
}

/// What a tile's parts hold. Solvers number the features: dense, then sparse, then indicators.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Shape {
    /// Dense features. They are the first columns of the block.
    pub dense: usize,
    /// Targets, which follow the dense features.
    pub targets: usize,
    /// Categorical columns.
    pub categories: usize,
    /// Features that are stored sparsely.
    pub sparse: usize,
}

impl Shape {
    /// The columns of the augmented matrix: dense features, then targets.
    pub fn numbers(&self) -> usize {
        self.dense + self.targets
    }

    /// The number of the first indicator among the features.
    pub fn first_indicator(&self) -> usize {
        self.dense + self.sparse
    }
}

/// The stored entries of sparse rows.
#[derive(Clone, Default)]
pub struct Entries {
    pub rows: Vec<u16>,
    pub features: Vec<u32>,
    pub values: Vec<f64>,
}

impl Entries {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.features.clear();
        self.values.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        (self.rows.iter().zip(&self.features).zip(&self.values)).map(|((&row, &j), &x)| (row as usize, j as usize, x))
    }
}

/// The missing values of one dense feature in a tile.
#[derive(Clone)]
pub struct Gaps {
    pub feature: usize,
    /// The indicator that is 1 in these rows.
    pub indicator: u32,
    pub rows: Vec<u32>,
}

#[derive(Clone, Default)]
pub struct Tile {
    pub rows: usize,
    /// Dense features and targets, then any columns that only steer the encoding. NaN is a gap.
    pub numbers: Block,
    pub gaps: Vec<Gaps>,
    /// For each categorical column, the indicator of each row's level.
    pub codes: Vec<Vec<u32>>,
    pub sparse: Entries,
    /// The rows whose vectors have indices that the model does not know, each with the sum of those values' squares.
    pub unseen_squares: Vec<(usize, f64)>,
    /// Each row's weight, divided by 2^`weight_exponent`. Empty if all are 1.
    pub weights: Vec<f64>,
    pub weight_exponent: i64,
    /// Each row's fold. Empty if there are no folds.
    pub folds: Vec<u32>,
}

impl Tile {
    pub fn new<R: Real>(rows: usize, columns: usize) -> Self {
        Self { numbers: Block::new::<R>(rows, columns), ..Self::default() }
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.get(row).copied().unwrap_or(1.0)
    }

    /// Copies each list of rows, which ascend, to its own tile. A column is dealt to all while it is in cache.
    pub fn deal(&self, hands: &mut [(&[u32], &mut Self)]) {
        for j in 0..hands.first().map_or(0, |(_, to)| to.numbers.columns()) {
            hands.iter_mut().for_each(|(rows, to)| self.numbers.gather(j, rows, &mut to.numbers));
        }
        hands.iter_mut().for_each(|(rows, to)| self.gather_all_but_numbers(rows, to));
    }

    fn gather_all_but_numbers(&self, rows: &[u32], to: &mut Self) {
        fn pick<T: Copy>(from: &[T], rows: &[u32], to: &mut Vec<T>) {
            to.clear();
            if !from.is_empty() {
                to.extend(rows.iter().map(|&row| from[row as usize]));
            }
        }
        to.rows = rows.len();
        let kept =
            |gaps: &Gaps| gaps.rows.iter().filter_map(|row| Some(rows.binary_search(row).ok()? as u32)).collect();
        to.gaps = self.gaps.iter().map(|gaps| Gaps { rows: kept(gaps), ..*gaps }).collect();
        to.codes.resize_with(self.codes.len(), Vec::new);
        for (from, to) in self.codes.iter().zip(&mut to.codes) {
            pick(from, rows, to);
        }
        pick(&self.weights, rows, &mut to.weights);
        to.weight_exponent = self.weight_exponent;
    }

    /// Puts each dense feature's fill in its gaps.
    pub fn fill_gaps(&mut self, fill: impl Fn(usize) -> f64) {
        for gaps in &self.gaps {
            for &row in &gaps.rows {
                self.numbers.set(row as usize, gaps.feature, fill(gaps.feature));
            }
        }
    }
}

/// 2^`exponent`, for rescaling weights. Far below zero, it stays just above nothing.
pub fn power_of_two(exponent: f64) -> f64 {
    exponent.max(-400.0).exp2()
}
