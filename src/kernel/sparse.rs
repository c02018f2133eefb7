//! A sparse matrix in compressed rows (CSR), with the columns of each row ascending.

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// The rows that one thread sorts at a time.
const SORTED_TOGETHER: usize = 1 << 12;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SparseRows<V> {
    /// Where each row starts in `columns` and `values`, and where the last one ends.
    pub starts: Vec<usize>,
    pub columns: Vec<u32>,
    pub values: Vec<V>,
}

/// The [`starts`](SparseRows::starts) of a matrix of `height` rows, given the row of each entry.
pub fn row_starts(height: usize, rows: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut starts = vec![0; height + 1];
    rows.for_each(|row| starts[row + 1] += 1);
    for row in 0..height {
        starts[row + 1] += starts[row];
    }
    starts
}

impl<V: Copy + Default + Send> SparseRows<V> {
    /// `entries` are rows, columns and values in any order, with no cell twice. `starts` are their [`row_starts`].
    pub fn new(starts: Vec<usize>, entries: impl Iterator<Item = (usize, u32, V)>) -> Self {
        let count = starts[starts.len() - 1];
        // Fresh pages cost as much as filling them, so all threads touch them first.
        let mut columns: Vec<u32> = rayon::iter::repeat_n(0, count).collect();
        let mut values: Vec<V> = rayon::iter::repeat_n(V::default(), count).collect();
        let mut next = starts.clone();
        entries.for_each(|(row, column, value)| {
            let place = next[row];
            next[row] += 1;
            columns[place] = column;
            values[place] = value;
        });
        let mut matrix = Self { starts, columns, values };
        matrix.sort_rows();
        matrix
    }

    fn sort_rows(&mut self) {
        let height = self.height();
        let mut columns = &mut self.columns[..];
        let mut values = &mut self.values[..];
        let mut pieces = Vec::new();
        for first in (0..height).step_by(SORTED_TOGETHER) {
            let starts = &self.starts[first..=height.min(first + SORTED_TOGETHER)];
            let count = starts[starts.len() - 1] - starts[0];
            pieces.extend(columns.split_off_mut(..count).zip(values.split_off_mut(..count)).map(|own| (starts, own)));
        }
        pieces.into_par_iter().for_each(|(starts, (columns, values))| {
            let mut keys = Vec::new();
            let mut unsorted = Vec::new();
            for ends in starts.windows(2) {
                let row = ends[0] - starts[0]..ends[1] - starts[0];
                let columns = &mut columns[row.clone()];
                if columns.is_sorted() {
                    continue;
                }
                // A key is a column above its place, as plain integers sort fastest.
                keys.clear();
                keys.extend(columns.iter().zip(0..).map(|(&column, place)| u64::from(column) << 32 | place));
                keys.sort_unstable();
                unsorted.clear();
                unsorted.extend_from_slice(&values[row.clone()]);
                for ((column, value), key) in columns.iter_mut().zip(&mut values[row]).zip(&keys) {
                    *column = (key >> 32) as u32;
                    *value = unsorted[*key as u32 as usize];
                }
            }
        });
    }

    pub fn height(&self) -> usize {
        self.starts.len() - 1
    }

    /// Cuts the rows into `count` runs with about as many entries each.
    pub fn even_runs(&self, count: usize) -> Vec<Range<usize>> {
        let start_of = |run: usize| match run {
            _ if run == count => self.height(),
            _ => self.starts.partition_point(|&start| start < self.columns.len() / count * run),
        };
        (0..count).map(|run| start_of(run)..start_of(run + 1)).collect()
    }

    /// The columns and the values of a row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> (&[u32], &[V]) {
        let entries = self.starts[row]..self.starts[row + 1];
        (&self.columns[entries.clone()], &self.values[entries])
    }

    #[inline(always)]
    pub fn entries(&self, row: usize) -> impl Iterator<Item = (usize, V)> {
        let (columns, values) = self.row(row);
        columns.iter().zip(values).map(|(&column, &value)| (column as usize, value))
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> Option<V> {
        let (columns, values) = self.row(row);
        columns.binary_search(&(column as u32)).ok().map(|place| values[place])
    }

    pub fn bytes(height: usize, entries: usize) -> usize {
        height * size_of::<usize>() + entries * (size_of::<u32>() + size_of::<V>())
    }

    /// Whether its parts line up, with no column of `width` or more. One from a stored file is checked by this.
    pub fn is_valid(&self, height: usize, width: usize) -> bool {
        self.starts.len() == height + 1
            && self.starts.is_sorted()
            && [self.columns.len(), self.values.len()] == [self.starts[height]; 2]
            && self.columns.iter().all(|&column| (column as usize) < width)
    }
}
