//! A sparse matrix in compressed rows (CSR), with the columns of each row ascending.

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// The rows that one thread sorts at a time.
const SORTED_TOGETHER: usize = 1 << 12;
/// A row of up to this many entries is sorted by counting the columns below each, which takes no branches.
const SHORT_ROW: usize = 32;
/// Each thread that makes a matrix may have to look through all its entries, so more than this many gain little. Each takes
/// that many rows at least.
const MOST_MAKERS: usize = 8;
const ROWS_WORTH_A_THREAD: usize = 1 << 10;

/// The entries of a matrix that is yet to be made. No cell comes twice.
pub trait Unsorted<V>: Sync {
    fn height(&self) -> usize;
    /// Calls `visit` with the row, the column and the value of each entry of some rows, in any order.
    fn each_in(&self, rows: Range<usize>, visit: impl FnMut(usize, u32, V));

    /// The [`starts`](SparseRows::starts) of the matrix.
    fn starts(&self) -> Vec<usize> {
        let height = self.height();
        let mut starts = vec![0; height + 1];
        let run = height.div_ceil(makers(height)).max(1);
        starts[1..].par_chunks_mut(run).enumerate().for_each(|(number, counts)| {
            let first = number * run;
            self.each_in(first..first + counts.len(), |row, _, _| counts[row - first] += 1);
        });
        for row in 0..height {
            starts[row + 1] += starts[row];
        }
        starts
    }
}

/// The threads that share the making of a matrix. The matrix does not depend on their number.
fn makers(height: usize) -> usize {
    (height / ROWS_WORTH_A_THREAD).clamp(1, rayon::current_num_threads().min(MOST_MAKERS))
}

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

#[inline(always)]
fn sort_short_row<V: Copy + Default>(columns: &mut [u32], values: &mut [V]) {
    let count = columns.len();
    let (mut old_columns, mut old_values) = ([0; SHORT_ROW], [V::default(); SHORT_ROW]);
    old_columns[..count].copy_from_slice(columns);
    old_values[..count].copy_from_slice(values);
    let mut places = [0; SHORT_ROW];
    for &column in &*columns {
        places = std::array::from_fn(|k| places[k] + u32::from(old_columns[k] > column));
    }
    for (k, &place) in places[..count].iter().enumerate() {
        columns[place as usize] = old_columns[k];
        values[place as usize] = old_values[k];
    }
}

/// Sorts each of some rows, whose entries are all of `columns` and `values`.
fn sort_rows<V: Copy + Default>(starts: &[usize], columns: &mut [u32], values: &mut [V]) {
    let (mut keys, mut unsorted) = (Vec::new(), Vec::new());
    vectorised!(for ends in starts.windows(2) {
        let row = ends[0] - starts[0]..ends[1] - starts[0];
        let (columns, values) = (&mut columns[row.clone()], &mut values[row]);
        if columns.is_sorted() {
            continue;
        }
        if columns.len() <= SHORT_ROW {
            sort_short_row(columns, values);
            continue;
        }
        // A key is a column above its place, as plain integers sort fastest.
        keys.clear();
        keys.extend(columns.iter().zip(0..).map(|(&column, place)| u64::from(column) << 32 | place));
        keys.sort_unstable();
        unsorted.clear();
        unsorted.extend_from_slice(values);
        for ((column, value), key) in columns.iter_mut().zip(values).zip(&keys) {
            *column = (key >> 32) as u32;
            *value = unsorted[*key as u32 as usize];
        }
    })
}

impl<V: Copy + Default + Send> SparseRows<V> {
    /// `starts` are those that `entries` give.
    pub fn new(starts: Vec<usize>, entries: &impl Unsorted<V>) -> Self {
        let count = starts[starts.len() - 1];
        let mut matrix = Self { starts, columns: vec![0; count], values: vec![V::default(); count] };
        let height = matrix.height();
        matrix.change_runs(matrix.even_runs(makers(height)), |rows, starts, columns, values| {
            let mut next = Vec::from_iter(starts.iter().map(|start| start - starts[0]));
            entries.each_in(rows.clone(), |row, column, value| {
                let place = &mut next[row - rows.start];
                columns[*place] = column;
                values[*place] = value;
                *place += 1;
            });
        });
        let runs = (0..height).step_by(SORTED_TOGETHER).map(|first| first..height.min(first + SORTED_TOGETHER));
        matrix.change_runs(runs.collect(), |_, starts, columns, values| sort_rows(starts, columns, values));
        matrix
    }

    /// Calls `change` in parallel with each run of rows, and with its starts, its columns and its values. The runs are in
    /// order, and have every row.
    fn change_runs(
        &mut self,
        runs: Vec<Range<usize>>,
        change: impl Fn(Range<usize>, &[usize], &mut [u32], &mut [V]) + Sync,
    ) {
        let (mut columns, mut values) = (&mut self.columns[..], &mut self.values[..]);
        let mut pieces = Vec::new();
        for rows in runs {
            let starts = &self.starts[rows.start..=rows.end];
            let count = self.starts[rows.end] - self.starts[rows.start];
            let (run_columns, run_values);
            (run_columns, columns) = columns.split_at_mut(count);
            (run_values, values) = values.split_at_mut(count);
            pieces.push((rows, starts, run_columns, run_values));
        }
        pieces.into_par_iter().for_each(|(rows, starts, columns, values)| change(rows, starts, columns, values));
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    const HEIGHT: usize = 5000;

    impl Unsorted<f64> for Vec<((usize, u32), f64)> {
        fn height(&self) -> usize {
            HEIGHT
        }

        fn each_in(&self, rows: Range<usize>, mut visit: impl FnMut(usize, u32, f64)) {
            for &((row, column), value) in self.iter().filter(|((row, _), _)| rows.contains(row)) {
                visit(row, column, value);
            }
        }
    }

    #[test]
    fn a_matrix_has_its_entries_in_order_on_any_number_of_threads() {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut sorted = BTreeMap::new();
        for row in 0..HEIGHT {
            sorted.extend((0..row % (SHORT_ROW + 9)).map(|_| ((row, rng.u32(..900)), rng.f64())));
        }
        let mut entries = Vec::from_iter(sorted.clone());
        rng.shuffle(&mut entries);
        for threads in [1, 3, 64] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let matrix = pool.install(|| SparseRows::new(entries.starts(), &entries));
            let of_row = |row| matrix.entries(row).map(move |(column, value)| ((row, column as u32), value));
            assert!((0..HEIGHT).flat_map(of_row).eq(sorted.clone()));
        }
    }
}
