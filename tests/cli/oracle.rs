//! An independent answer: the design matrix written out, and solved by its SVD.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use faer::Mat;

use crate::support::{batch, normal, numbers};

/// The level of a missing value. It sorts last, as that level does in a model.
pub const MISSING: &str = "~";

#[derive(Clone)]
pub struct Row {
    /// NaN is missing.
    pub x: Vec<f64>,
    /// The level in each categorical column.
    pub levels: Vec<&'static str>,
    pub y: f64,
    pub weight: f64,
}

pub fn plain(rows: &[Vec<f64>]) -> Vec<Row> {
    let row = |values: &Vec<f64>| {
        let (&y, x) = values.split_last().unwrap();
        Row { x: x.to_vec(), levels: Vec::new(), y, weight: 1.0 }
    };
    rows.iter().map(row).collect()
}

/// The features of [`mixed`] rows: 3 numbers, and 4, 3 and 2 levels.
pub const MIXED_FEATURES: usize = 12;

/// Rows with missing values, weights, numbers in very different units, and three categorical columns.
///
/// The second of those depends on the first, so the pairs of their levels have unequal counts and one pair never
/// occurs. The columns also have levels of the same name, which must not be taken for each other.
pub fn mixed(seed: u64, count: usize) -> Vec<Row> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let row = |_| {
        let z = [(); 3].map(|()| normal(&mut rng));
        let g = rng.usize(..4);
        let h = rng.usize(..if g == 0 { 2 } else { 3 });
        let m = usize::from(rng.u8(..3) == 0);
        let effects = g as f64 - 0.7 * h as f64 + 0.8 * m as f64;
        let y = 1.0 + z[0] - 0.5 * z[1] + effects + normal(&mut rng);
        let x = [z[0], 1000.0 + 50.0 * (z[1] + 0.5 * z[0]), 0.01 * z[2]]
            .map(|x| if rng.u8(..8) == 0 { f64::NAN } else { x });
        let levels = vec![["b", "a", "c", MISSING][g], ["u", MISSING, "a"][h], ["v", "u"][m]];
        Row { x: x.to_vec(), levels, y, weight: 0.2 + 2.0 * rng.f64() }
    };
    (0..count).map(row).collect()
}

/// [`mixed`] rows as the columns `x0`, `x1`, `x2`, `g`, `y`, `w`, `h` and `m`.
pub fn batch_of(rows: &[Row]) -> RecordBatch {
    let categorical = |column: usize| -> ArrayRef {
        let levels = rows.iter().map(|row| Some(row.levels[column]).filter(|&level| level != MISSING));
        Arc::new(StringArray::from_iter(levels))
    };
    let x = (0..rows[0].x.len()).map(|j| (format!("x{j}"), numbers(rows.iter().map(|row| row.x[j]))));
    let rest = [
        ("g", categorical(0)),
        ("y", numbers(rows.iter().map(|row| row.y))),
        ("w", numbers(rows.iter().map(|row| row.weight))),
        ("h", categorical(1)),
        ("m", categorical(2)),
    ];
    batch(x.chain(rest.map(|(name, array)| (name.to_owned(), array))))
}

/// The encoding that some training rows give.
pub struct Oracle {
    fills: Vec<f64>,
    pub scales: Vec<f64>,
    /// Each indicator's categorical column and level.
    levels: Vec<(usize, &'static str)>,
    has_intercept: bool,
}

pub fn mean(rows: &[Row], value: impl Fn(&Row) -> f64) -> f64 {
    let present = || rows.iter().filter(|row| !value(row).is_nan());
    present().map(|row| row.weight * value(row)).sum::<f64>() / present().map(|row| row.weight).sum::<f64>()
}

impl Oracle {
    /// `flags` may hold `--no-intercept` and `--no-standardize`.
    pub fn new(rows: &[Row], flags: &str) -> Self {
        let (has_intercept, width) = (!flags.contains("--no-intercept"), rows[0].x.len());
        let fills = Vec::from_iter((0..width).map(|j| mean(rows, |row| row.x[j])));
        let mut levels = Vec::from_iter(rows.iter().flat_map(|row| row.levels.iter().copied().enumerate()));
        levels.sort_unstable();
        levels.dedup();
        let mut oracle = Self { scales: vec![1.0; width + levels.len()], fills, levels, has_intercept };
        for j in (0..width).filter(|_| !flags.contains("--no-standardize")) {
            let centre = if has_intercept { oracle.fills[j] } else { 0.0 };
            oracle.scales[j] =
                mean(rows, |row| ((if row.x[j].is_nan() { oracle.fills[j] } else { row.x[j] }) - centre).powi(2))
                    .sqrt();
        }
        oracle
    }

    pub fn features(&self, row: &Row) -> Vec<f64> {
        let filled = row.x.iter().zip(&self.fills).map(|(&x, &fill)| if x.is_nan() { fill } else { x });
        filled.chain(self.levels.iter().map(|&(column, level)| f64::from(row.levels[column] == level))).collect()
    }

    /// √w(φ − its mean)/s, and those means.
    pub fn design(&self, rows: &[Row]) -> (Mat<f64>, Vec<f64>) {
        let (features, total) =
            (Vec::from_iter(rows.iter().map(|row| self.features(row))), rows.iter().map(|row| row.weight).sum::<f64>());
        let centre = |j: usize| {
            if self.has_intercept {
                rows.iter().zip(&features).map(|(row, x)| row.weight * x[j]).sum::<f64>() / total
            } else {
                0.0
            }
        };
        let means = Vec::from_iter((0..self.scales.len()).map(centre));
        (
            Mat::from_fn(rows.len(), means.len(), |i, j| {
                rows[i].weight.sqrt() * (features[i][j] - means[j]) / self.scales[j]
            }),
            means,
        )
    }

    /// The coefficients, then the intercept.
    pub fn fit(&self, rows: &[Row], lambda: f64) -> Vec<f64> {
        let ((z, means), centre) = (self.design(rows), if self.has_intercept { mean(rows, |row| row.y) } else { 0.0 });
        let (svd, y) =
            (z.thin_svd().unwrap(), Mat::from_fn(rows.len(), 1, |i, _| rows[i].weight.sqrt() * (rows[i].y - centre)));
        let (s, along) = (svd.S().column_vector(), svd.U().transpose() * y);
        let u = svd.V()
            * Mat::from_fn(s.nrows(), 1, |k, _| {
                if s[k] > 1e-11 * s[0] { along[(k, 0)] * s[k] / (s[k] * s[k] + lambda) } else { 0.0 }
            });
        let mut answer = Vec::from_iter((0..means.len()).map(|j| u[(j, 0)] / self.scales[j]));
        answer.push(centre - answer.iter().zip(&means).map(|(theta, mean)| theta * mean).sum::<f64>());
        answer
    }

    pub fn df(&self, rows: &[Row], lambda: f64) -> f64 {
        f64::from(u8::from(self.has_intercept))
            + self.design(rows).0.singular_values().unwrap().iter().map(|s| s * s / (s * s + lambda)).sum::<f64>()
    }

    pub fn predict(&self, answer: &[f64], row: &Row) -> f64 {
        self.features(row).iter().chain([&1.0]).zip(answer).map(|(x, theta)| x * theta).sum()
    }

    pub fn rss(&self, answer: &[f64], rows: &[Row]) -> f64 {
        rows.iter().map(|row| row.weight * (row.y - self.predict(answer, row)).powi(2)).sum()
    }

    pub fn objective(&self, answer: &[f64], rows: &[Row], lambda: f64) -> f64 {
        self.rss(answer, rows)
            + lambda * answer.iter().zip(&self.scales).map(|(theta, scale)| (theta * scale).powi(2)).sum::<f64>()
    }
}

/// The answer for `rows`, encoded by themselves.
pub fn answer(rows: &[Row], flags: &str, lambda: f64) -> Vec<f64> {
    Oracle::new(rows, flags).fit(rows, lambda)
}
