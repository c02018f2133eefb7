//! A table of weights for the pairs of two sets of indicators. It is dense while it is small or well filled, and else
//! holds only the pairs that occur. Each cell is a sum in the order of the rows, so the form never changes a value.

use std::collections::HashMap;

use crate::kernel::{Real, prefetch};

/// A table of up to this many cells is always dense.
const SMALL: usize = 1 << 20;
/// A larger one becomes dense once one cell in this many is filled, as a map then takes about as much memory.
const DENSE_FROM_ONE_IN: usize = 8;

type Pair = (u32, u32);

#[derive(Clone)]
enum Cells<R> {
    /// Row after row, each `stride` long. It has room for more rows and columns than are in use.
    Dense {
        stride: usize,
        values: Vec<R>,
    },
    Sparse(HashMap<Pair, R, foldhash::fast::RandomState>),
}

#[derive(Clone)]
pub struct PairTable<R>(Cells<R>);

impl<R> Default for PairTable<R> {
    fn default() -> Self {
        Self(Cells::Dense { stride: 0, values: Vec::new() })
    }
}

/// Room for `needed`, with a quarter more if it has grown, so that growing takes constant time for each cell.
fn with_slack(present: usize, needed: usize) -> usize {
    match present {
        0 => needed,
        _ if needed <= present => present,
        _ => needed + needed / 4,
    }
}

impl<R: Real> PairTable<R> {
    /// Makes room for this many rows and columns, in the form that suits them.
    pub fn grow(&mut self, rows: usize, columns: usize) {
        let cells = rows * columns;
        match &self.0 {
            _ if cells == 0 => {}
            Cells::Dense { stride, values } => {
                let height = values.len().checked_div(*stride).unwrap_or(0);
                if rows <= height && columns <= *stride {
                    return;
                }
                // The bar for staying dense is lower than that for becoming so, so that a table does not go back and forth.
                if cells <= SMALL || 2 * DENSE_FROM_ONE_IN * self.filled() >= cells {
                    self.make_dense(with_slack(height, rows), with_slack(*stride, columns));
                } else {
                    self.0 = Cells::Sparse(self.entries().collect());
                }
            }
            Cells::Sparse(pairs) if DENSE_FROM_ONE_IN * pairs.len() >= cells => self.make_dense(rows, columns),
            Cells::Sparse(_) => {}
        }
    }

    fn make_dense(&mut self, rows: usize, stride: usize) {
        let mut values = vec![R::default(); rows * stride];
        for ((row, column), weight) in self.entries() {
            values[row as usize * stride + column as usize] = weight;
        }
        self.0 = Cells::Dense { stride, values };
    }

    fn filled(&self) -> usize {
        self.entries().count()
    }

    #[cfg(test)]
    pub fn is_dense(&self) -> bool {
        matches!(self.0, Cells::Dense { .. })
    }

    #[inline]
    pub fn get(&self, (row, column): Pair) -> R {
        match &self.0 {
            Cells::Dense { stride, values } => values[row as usize * stride + column as usize],
            Cells::Sparse(pairs) => pairs.get(&(row, column)).copied().unwrap_or_default(),
        }
    }

    #[inline]
    pub fn add(&mut self, (row, column): Pair, weight: R) {
        match &mut self.0 {
            Cells::Dense { stride, values } => values[row as usize * *stride + column as usize] += weight,
            Cells::Sparse(pairs) => *pairs.entry((row, column)).or_default() += weight,
        }
    }

    /// Adds `weight(k)` to the cell (`rows[k]`, `columns[k]`), for each k.
    pub fn add_each(&mut self, rows: &[u32], columns: &[u32], weight: impl Fn(usize) -> R) {
        match &mut self.0 {
            Cells::Dense { stride, values } => {
                let stride = *stride;
                let cells = rows.iter().zip(columns).map(|(&row, &column)| row as usize * stride + column as usize);
                for cell in cells.clone() {
                    prefetch(values.as_ptr() as usize + cell * size_of::<R>());
                }
                for (k, cell) in cells.enumerate() {
                    values[cell] += weight(k);
                }
            }
            Cells::Sparse(pairs) => {
                for (k, (&row, &column)) in rows.iter().zip(columns).enumerate() {
                    *pairs.entry((row, column)).or_default() += weight(k);
                }
            }
        }
    }

    /// The pairs whose weight is not 0, in no fixed order.
    pub fn entries(&self) -> impl Iterator<Item = (Pair, R)> {
        let (stride, values, pairs) = match &self.0 {
            Cells::Dense { stride, values } => (*stride, &values[..], None),
            Cells::Sparse(pairs) => (0, &[][..], Some(pairs.iter())),
        };
        let rows = values.chunks(stride.max(1)).zip(0..);
        let dense =
            rows.flat_map(|(cells, row)| cells.iter().zip(0..).map(move |(&weight, column)| ((row, column), weight)));
        let sparse = pairs.into_iter().flatten().map(|(&pair, &weight)| (pair, weight));
        dense.chain(sparse).filter(|(_, weight)| weight.to_f64() != 0.0)
    }

    pub fn scale(&mut self, factor: R) {
        let scale = |weight: &mut R| *weight = *weight * factor;
        match &mut self.0 {
            Cells::Dense { values, .. } => values.iter_mut().for_each(scale),
            Cells::Sparse(pairs) => pairs.values_mut().for_each(scale),
        }
    }
}
