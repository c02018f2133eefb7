//! The sparse form of a table of pairs: a list of the pairs that occur, with their weights.
//!
//! A new weight is only appended. Now and then a counting sort brings each pair's weights together, and they are summed
//! in the order in which they came. Unlike a hash table, that reads memory in order, and takes 16 bytes a pair.

use crate::kernel::Real;

/// A row and a column.
pub type Pair = (u32, u32);

/// Fewer pending weights than this are not worth a sort.
const FEWEST_PENDING: usize = 1 << 12;

/// A pair's line, and its place in that.
#[inline(always)]
fn oriented((row, column): Pair, is_transposed: bool) -> (usize, usize) {
    if is_transposed { (column as usize, row as usize) } else { (row as usize, column as usize) }
}

#[derive(Clone, Default)]
pub struct PairList<R> {
    /// No pair is here twice.
    settled: Vec<(Pair, R)>,
    /// Later weights, of pairs that may have come before.
    pending: Vec<(Pair, R)>,
    /// One more than the highest row and the highest column so far.
    extent: Pair,
}

impl<R: Real> PairList<R> {
    #[inline(always)]
    fn extend_to(&mut self, (row, column): Pair) {
        self.extent = (self.extent.0.max(row + 1), self.extent.1.max(column + 1));
    }

    #[inline(always)]
    pub fn add(&mut self, pair: Pair, weight: R) {
        self.extend_to(pair);
        self.pending.push((pair, weight));
    }

    /// Adds `weight(k)` to the pair (`rows[k]`, `columns[k]`), for each k.
    pub fn add_each(&mut self, rows: &[u32], columns: &[u32], weight: impl Fn(usize) -> R) {
        if let (Some(row), Some(column)) = (rows.iter().copied().max(), columns.iter().copied().max()) {
            self.extend_to((row, column));
        }
        self.pending
            .extend(rows.iter().zip(columns).enumerate().map(|(k, (&row, &column))| ((row, column), weight(k))));
    }

    /// Adds weights to pairs, of which none comes twice. A pair with a new row or column is then known to be new.
    pub fn add_distinct(&mut self, entries: impl Iterator<Item = (Pair, R)>) {
        let (rows, columns) = self.extent;
        entries.for_each(|(pair, weight)| {
            self.extend_to(pair);
            let is_new = pair.0 >= rows || pair.1 >= columns;
            if is_new { &mut self.settled } else { &mut self.pending }.push((pair, weight));
        });
    }

    /// Settles once that takes constant time for each pending weight.
    pub fn settle_if_due(&mut self) {
        let sides = (self.extent.0 + self.extent.1) as usize;
        if self.pending.len() >= self.settled.len().max(sides).max(FEWEST_PENDING) {
            self.settle();
        }
    }

    /// Adds each pending weight to its pair.
    pub fn settle(&mut self) {
        if self.pending.is_empty() {
            return;
        }
        // The pairs are brought together in lines along the longer side. Those of a panel come in such an order already.
        let sorted_side = [false, true].into_iter().find(|&is_transposed| self.is_in_lines(is_transposed));
        let is_transposed = sorted_side.unwrap_or(self.extent.1 > self.extent.0);
        let oriented = |pair: Pair| oriented(pair, is_transposed);
        let entries = if sorted_side.is_some() { self.take_last_lines(oriented) } else { self.take_sorted(oriented) };

        // For each place in a line, one more than where the last pair with that place went.
        let mut ends = vec![0; oriented(self.extent).1];
        for line in entries.chunk_by(|a, b| oriented(a.0).0 == oriented(b.0).0) {
            let start = self.settled.len();
            for &(pair, weight) in line {
                let end = &mut ends[oriented(pair).1];
                if *end > start {
                    self.settled[*end - 1].1 += weight;
                } else {
                    self.settled.push((pair, weight));
                    *end = self.settled.len();
                }
            }
        }
    }

    /// Whether the lines of all the entries ascend.
    fn is_in_lines(&self, is_transposed: bool) -> bool {
        let line = |&(pair, _): &(Pair, R)| oriented(pair, is_transposed).0;
        self.pending.is_sorted_by_key(line) && self.settled.iter().chain(&self.pending[..1]).is_sorted_by_key(line)
    }

    /// Takes out the lines that have a pending weight, which are the last.
    fn take_last_lines(&mut self, oriented: impl Fn(Pair) -> (usize, usize)) -> Vec<(Pair, R)> {
        let mut entries = std::mem::take(&mut self.pending);
        let start = self.settled.partition_point(|&(pair, _)| oriented(pair).0 < oriented(entries[0].0).0);
        entries.splice(..0, self.settled.drain(start..));
        entries
    }

    /// Takes out the lines that have a pending weight, and sorts them.
    fn take_sorted(&mut self, oriented: impl Fn(Pair) -> (usize, usize)) -> Vec<(Pair, R)> {
        let lines = oriented(self.extent).0;
        let mut counts = vec![0; lines];
        for &(pair, _) in &self.pending {
            counts[oriented(pair).0] += 1;
        }
        for &(pair, _) in &self.settled {
            let count = &mut counts[oriented(pair).0];
            *count += usize::from(*count > 0);
        }
        let mut next = Vec::with_capacity(lines);
        let mut total = 0;
        for count in &counts {
            next.push(total);
            total += count;
        }
        let mut sorted = vec![((0, 0), R::default()); total];
        let mut put = |entry: (Pair, R)| {
            let next = &mut next[oriented(entry.0).0];
            sorted[*next] = entry;
            *next += 1;
        };
        self.settled.retain(|&entry| {
            let takes_part = counts[oriented(entry.0).0] > 0;
            if takes_part {
                put(entry);
            }
            !takes_part
        });
        std::mem::take(&mut self.pending).into_iter().for_each(put);
        sorted
    }

    /// At least this many different pairs have come.
    pub fn distinct(&self) -> usize {
        self.settled.len()
    }

    /// Unless the list is settled, a pair may come again with a later weight.
    pub fn entries(&self) -> [&[(Pair, R)]; 2] {
        [&self.settled, &self.pending]
    }

    pub fn scale(&mut self, factor: R) {
        for (_, weight) in self.settled.iter_mut().chain(&mut self.pending) {
            *weight = *weight * factor;
        }
    }

    /// Its memory, with what settling may take.
    pub fn bytes(&self) -> usize {
        let copies = if self.pending.is_empty() { 1 } else { 2 };
        copies * (size_of_val(&self.settled[..]) + size_of_val(&self.pending[..]))
    }
}
