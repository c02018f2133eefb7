//! A table of weights for the pairs of two sets of indicators. It is dense while it is small or well filled, and else
//! holds only the pairs that occur. Each cell is a sum in the order of the rows, so the form never changes a value.

use std::ops::Range;

use super::pair_list::{Pair, PairList};
use crate::kernel::{Real, prefetch_at};

/// A table of up to this many cells is always dense.
const TINY: usize = 1 << 12;
/// So is one of up to this many, if it has no more than `CELLS_PER_ROW` for each row of the input.
const SMALL: usize = 1 << 20;
const CELLS_PER_ROW: u64 = 16;
/// A larger one becomes dense once one cell in this many is filled, as a list then takes about as much memory.
const DENSE_FROM_ONE_IN: usize = 3;

/// In a table of more cells than this, those that are added to are prefetched that far ahead.
const CACHED_CELLS: usize = 1 << 12;
const CELLS_AHEAD: usize = 24;
const LINES_AHEAD: usize = 8;

/// Every cell, in lines along the shorter side. More indicators on the longer side then only add lines.
#[derive(Clone, Default)]
struct Grid<R> {
    /// Whether a line is a column of the table, not a row.
    is_transposed: bool,
    /// The cells of a line, which may be more than are in use.
    width: usize,
    values: Vec<R>,
}

#[derive(Clone)]
enum Cells<R> {
    Dense(Grid<R>),
    Sparse(PairList<R>),
}

#[derive(Clone)]
pub struct PairTable<R> {
    rows: usize,
    columns: usize,
    cells: Cells<R>,
}

impl<R: Real> Default for PairTable<R> {
    fn default() -> Self {
        Self { rows: 0, columns: 0, cells: Cells::Dense(Grid::default()) }
    }
}

impl<R: Real> Grid<R> {
    /// Turns (row, column) into (line, place in the line), and back.
    #[inline(always)]
    fn oriented<T>(&self, (row, column): (T, T)) -> (T, T) {
        if self.is_transposed { (column, row) } else { (row, column) }
    }

    #[inline(always)]
    fn cell(&self, pair: Pair) -> usize {
        let (line, place) = self.oriented(pair);
        line as usize * self.width + place as usize
    }

    #[inline(always)]
    fn add(&mut self, pair: Pair, weight: R) {
        let cell = self.cell(pair);
        self.values[cell] += weight;
    }

    fn entries(&self) -> impl Iterator<Item = (Pair, R)> {
        let lines = self.values.chunks(self.width.max(1)).zip(0..);
        lines.flat_map(move |(cells, line)| {
            cells.iter().zip(0..).map(move |(&weight, place)| (self.oriented((line, place)), weight))
        })
    }
}

impl<R: Real> PairTable<R> {
    /// Makes room for this many rows and columns, in the form that suits them after `input_rows` rows of input.
    pub fn grow(&mut self, rows: usize, columns: usize, input_rows: u64) {
        let cells = rows * columns;
        let is_small = cells <= TINY || (cells <= SMALL && cells as u64 <= CELLS_PER_ROW.saturating_mul(input_rows));
        let old_cells = self.rows * self.columns;
        self.rows = rows;
        self.columns = columns;
        match &mut self.cells {
            Cells::Sparse(list) => {
                list.settle_if_due();
                if is_small || DENSE_FROM_ONE_IN * list.distinct() >= cells {
                    self.make_dense();
                }
            }
            // The filled cells are counted only as the size doubles. The bar for staying dense is lower than that for
            // becoming so, so that a table does not go back and forth.
            Cells::Dense(_) => {
                let has_doubled = cells.checked_ilog2() > old_cells.checked_ilog2();
                let bar = 2 * DENSE_FROM_ONE_IN * cells.checked_div(old_cells).unwrap_or(1).min(2);
                if is_small || !has_doubled || bar * self.entries().count() >= cells {
                    self.make_dense();
                } else {
                    let mut list = PairList::default();
                    list.add_distinct(self.entries());
                    self.cells = Cells::Sparse(list);
                }
            }
        }
    }

    /// Makes room for this many rows and columns, in the dense form.
    pub fn grow_dense(&mut self, rows: usize, columns: usize) {
        self.rows = rows;
        self.columns = columns;
        self.make_dense();
    }

    pub fn make_dense(&mut self) {
        let mut width = self.rows.min(self.columns);
        if let Cells::Dense(grid) = &mut self.cells {
            let (lines, needed) = grid.oriented((self.rows, self.columns));
            if needed <= grid.width {
                grid.values.resize(lines * grid.width, R::default());
                return;
            }
            if !grid.values.is_empty() && width > grid.width {
                // With a quarter to spare, growing takes constant time for each cell.
                width += width / 4;
            }
        }
        let values = vec![R::default(); self.rows.max(self.columns) * width];
        let mut grid = Grid { is_transposed: self.columns > self.rows, width, values };
        self.entries().for_each(|(pair, weight)| grid.add(pair, weight));
        self.cells = Cells::Dense(grid);
    }

    /// Sums the weights of each pair, so that [`entries`](Self::entries) has it once.
    pub fn settle(&mut self) {
        if let Cells::Sparse(list) = &mut self.cells {
            list.settle();
        }
    }

    pub fn is_dense(&self) -> bool {
        matches!(self.cells, Cells::Dense(_))
    }

    /// A cell of a table that has been made dense.
    #[inline]
    pub fn get(&self, pair: Pair) -> R {
        match &self.cells {
            Cells::Dense(grid) => grid.values[grid.cell(pair)],
            Cells::Sparse(_) => unreachable!("a table is made dense before its cells are looked up"),
        }
    }

    #[inline]
    pub fn add(&mut self, pair: Pair, weight: R) {
        match &mut self.cells {
            Cells::Dense(grid) => grid.add(pair, weight),
            Cells::Sparse(list) => list.add(pair, weight),
        }
    }

    /// Adds `weight(k)` to the cell (`rows[k]`, `columns[k]`), for each k.
    pub fn add_each(&mut self, rows: &[u32], columns: &[u32], weight: impl Fn(usize) -> R) {
        match &mut self.cells {
            Cells::Dense(grid) => {
                let (lines, places) = grid.oriented((rows, columns));
                let width = grid.width;
                let cells = lines.iter().zip(places).map(|(&line, &place)| line as usize * width + place as usize);
                let values = &mut grid.values[..];
                if values.len() <= CACHED_CELLS {
                    return cells.enumerate().for_each(|(k, cell)| values[cell] += weight(k));
                }
                let mut ahead = cells.clone().skip(CELLS_AHEAD);
                for (k, cell) in cells.enumerate() {
                    prefetch_at(values, ahead.next().unwrap_or(cell));
                    values[cell] += weight(k);
                }
            }
            Cells::Sparse(list) => list.add_each(rows, columns, weight),
        }
    }

    /// Adds a settled table. `rows` and `columns` give each of its own its number here.
    pub fn merge(&mut self, other: &Self, rows: &[u32], columns: &[u32]) {
        let renumbered = |((row, column), weight): (Pair, R)| ((rows[row as usize], columns[column as usize]), weight);
        let (ours, theirs) = match (&mut self.cells, &other.cells) {
            (Cells::Dense(ours), Cells::Dense(theirs)) => (ours, theirs),
            (_, Cells::Dense(_)) => return self.add_distinct(other.entries().map(renumbered)),
            (_, Cells::Sparse(list)) => return self.add_distinct(list.entries()[0].iter().copied().map(renumbered)),
        };
        let (lines, places) = theirs.oriented((rows, columns));
        let (line_step, place_step) =
            if ours.is_transposed == theirs.is_transposed { (ours.width, 1) } else { (1, ours.width) };
        for (k, (cells, &line)) in theirs.values.chunks(theirs.width.max(1)).zip(lines).enumerate() {
            if let Some(&soon) = lines.get(k + LINES_AHEAD) {
                prefetch_at(&ours.values, soon as usize * line_step);
                prefetch_at(&ours.values, soon as usize * line_step + ours.width.saturating_sub(1));
            }
            for (&weight, &place) in cells.iter().zip(places) {
                ours.values[line as usize * line_step + place as usize * place_step] += weight;
            }
        }
    }

    /// Adds weights to cells, of which none comes twice.
    pub fn add_distinct(&mut self, entries: impl Iterator<Item = (Pair, R)>) {
        match &mut self.cells {
            Cells::Dense(grid) => entries.for_each(|(pair, weight)| grid.add(pair, weight)),
            Cells::Sparse(list) => list.add_distinct(entries),
        }
    }

    /// The pairs whose weight is not 0, in no fixed order.
    pub fn entries(&self) -> impl Iterator<Item = (Pair, R)> {
        let (grid, list) = match &self.cells {
            Cells::Dense(grid) => (Some(grid), None),
            Cells::Sparse(list) => (None, Some(list)),
        };
        let all = grid
            .into_iter()
            .flat_map(Grid::entries)
            .chain(list.into_iter().flat_map(PairList::entries).flatten().copied());
        all.filter(|(_, weight)| weight.to_f64() != 0.0)
    }

    /// Calls `visit` with those of the [`entries`](Self::entries) that lie in these rows and columns.
    #[inline]
    pub fn each_in(&self, rows: Range<u32>, columns: Range<u32>, mut visit: impl FnMut(Pair, R)) {
        let mut visit_filled = |pair: Pair, weight: R| {
            if weight.to_f64() != 0.0 {
                visit(pair, weight);
            }
        };
        match &self.cells {
            Cells::Dense(grid) => {
                let rows = rows.start..rows.end.min(self.rows as u32);
                let columns = columns.start..columns.end.min(self.columns as u32);
                let (lines, places) = grid.oriented((rows, columns));
                for line in lines {
                    let cells = &grid.values[line as usize * grid.width..];
                    for place in places.clone() {
                        visit_filled(grid.oriented((line, place)), cells[place as usize]);
                    }
                }
            }
            Cells::Sparse(list) => {
                for entries in list.entries() {
                    for &((row, column), weight) in entries {
                        if rows.contains(&row) && columns.contains(&column) {
                            visit_filled((row, column), weight);
                        }
                    }
                }
            }
        }
    }

    pub fn scale(&mut self, factor: R) {
        match &mut self.cells {
            Cells::Dense(grid) => grid.values.iter_mut().for_each(|weight| *weight = *weight * factor),
            Cells::Sparse(list) => list.scale(factor),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.cells {
                Cells::Dense(grid) => size_of_val(&grid.values[..]),
                Cells::Sparse(list) => list.bytes(),
            }
    }

    /// The most memory that a table takes for each row of the input, unless it is small.
    pub const BYTES_PER_ROW: usize = 2 * size_of::<(Pair, R)>();
}
