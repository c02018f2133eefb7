//! The running sums of a CSV file's numeric columns, and how a line's numbers compare with them.

/// A sum of whole numbers may be off through rounding by at most this share of their absolute values.
const MAX_ROUNDED_SHARE: f64 = 0.02;
/// The relative error that adding in floating point may leave.
const FLOAT_ERROR: f64 = 1e-9;
/// Half a unit in the last place of a whole number.
const WHOLE: f64 = 0.5;

/// A number as a line shows it.
#[derive(Clone, Copy)]
pub struct Figure {
    pub value: f64,
    /// Half a unit in its last place.
    pub rounding: f64,
}

#[derive(Clone, Copy)]
struct ColumnSum {
    count: usize,
    sum: f64,
    /// The sum of the absolute values.
    size: f64,
    least: f64,
    most: f64,
}

impl ColumnSum {
    const EMPTY: Self = Self { count: 0, sum: 0.0, size: 0.0, least: f64::INFINITY, most: f64::NEG_INFINITY };

    /// A spreadsheet adds the values that it holds, and may show each of them rounded.
    fn has_sum(&self, figure: Figure, may_round_whole: bool) -> bool {
        let drift = figure.rounding * (self.count as f64).sqrt();
        let slack = if figure.rounding < WHOLE {
            drift
        } else if may_round_whole {
            (drift + WHOLE).min(MAX_ROUNDED_SHARE * self.size)
        } else {
            0.0
        };
        (figure.value - self.sum).abs() <= slack + FLOAT_ERROR * self.size
    }

    fn has_mean(&self, figure: Figure) -> bool {
        let count = self.count as f64;
        (figure.value - self.sum / count).abs() <= figure.rounding + FLOAT_ERROR * self.size / count
    }
}

/// How the numbers of a line compare with those of some rows. A constant column is no evidence, as a row of data has
/// its mean, so it counts only in `constant_sums`.
#[derive(Default)]
pub struct Comparison {
    /// The columns that vary and in which the line has a number.
    pub columns: usize,
    /// Those in which it has their sum, their mean, or another number within their range, as an overall rate is.
    pub sums: usize,
    pub means: usize,
    pub rates: usize,
    /// Those in which its number is over twice as large as any of theirs.
    pub outliers: usize,
    pub constant_sums: usize,
}

impl Comparison {
    /// Whether the line has sums, and nothing else but means and a minority of rates.
    pub fn is_total(&self) -> bool {
        let matches = self.sums + self.means;
        self.sums > 0 && matches + self.rates == self.columns && matches > self.rates
    }
}

#[derive(Clone)]
pub struct Sums {
    pub rows: usize,
    columns: Vec<ColumnSum>,
}

impl Sums {
    pub fn new(columns: usize) -> Self {
        Self { rows: 0, columns: vec![ColumnSum::EMPTY; columns] }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.columns.len());
    }

    pub fn add(&mut self, figures: &[Option<Figure>]) {
        self.rows += 1;
        for (column, figure) in self.columns.iter_mut().zip(figures) {
            let Some(Figure { value, .. }) = *figure else { continue };
            column.count += 1;
            column.sum += value;
            column.size += value.abs();
            column.least = column.least.min(value);
            column.most = column.most.max(value);
        }
    }

    /// `may_round_whole` says whether a sum of whole numbers may be slightly off.
    pub fn compare(&self, figures: &[Option<Figure>], may_round_whole: bool) -> Comparison {
        let mut comparison = Comparison::default();
        for (column, figure) in self.columns.iter().zip(figures).filter(|(column, _)| column.count > 0) {
            let Some(figure) = *figure else { continue };
            let is_sum = column.has_sum(figure, may_round_whole);
            if column.least == column.most {
                comparison.constant_sums += usize::from(is_sum);
                continue;
            }
            comparison.columns += 1;
            let largest = column.least.abs().max(column.most.abs());
            comparison.outliers += usize::from(figure.value.abs() > 2.0 * largest);
            if is_sum {
                comparison.sums += 1;
            } else if column.has_mean(figure) {
                comparison.means += 1;
            } else if (column.least..=column.most).contains(&figure.value) {
                comparison.rates += 1;
            }
        }
        comparison
    }
}
