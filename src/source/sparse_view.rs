//! A sparse matrix in memory.

/// A matrix in compressed sparse row (CSR) form, as SciPy keeps it.
#[derive(Debug, Clone, Copy)]
pub struct SparseView<'a> {
    /// The number of columns.
    pub columns: usize,
    /// Where each row's entries start, and then where the last row's end.
    pub starts: &'a [i64],
    /// Each entry's column.
    pub indices: &'a [i32],
    /// Each entry's value.
    pub values: &'a [f64],
}

impl SparseView<'_> {
    pub(crate) fn rows(&self) -> usize {
        self.starts.len().saturating_sub(1)
    }

    /// A row times `vector`. It is NaN if the row points outside the entries or the vector.
    pub(crate) fn dot(&self, row: usize, vector: &[f64]) -> f64 {
        let entries = self.starts[row] as usize..self.starts[row + 1] as usize;
        let Some((indices, values)) = self.indices.get(entries.clone()).zip(self.values.get(entries)) else {
            return f64::NAN;
        };
        indices.iter().zip(values).map(|(&j, value)| value * vector.get(j as usize).unwrap_or(&f64::NAN)).sum()
    }
}
