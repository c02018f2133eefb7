//! How many rows each word of a column is in, in bounded memory: when there are too many, the rarest are forgotten.

use std::cmp::Reverse;

use super::interner::Interner;

#[derive(Debug, Clone, Copy, Default)]
struct Occurrences {
    rows: u64,
    /// The last row that it was seen in, counted from 1.
    last_row: u64,
}

#[derive(Debug, Clone, Default)]
pub struct WordCounts {
    names: Interner,
    counts: Vec<Occurrences>,
    rows_ended: u64,
}

impl WordCounts {
    /// About the most memory that a word takes.
    pub const BYTES_EACH: usize = Interner::BYTES_EACH + 2 * size_of::<Occurrences>() + 24;

    #[inline]
    fn count_of(&mut self, word: &str) -> &mut Occurrences {
        let number = self.names.intern(word) as usize;
        if number == self.counts.len() {
            self.counts.push(Occurrences::default());
        }
        &mut self.counts[number]
    }

    /// Notes that the present row has `word`. A row counts once, however often it has it.
    #[inline]
    pub fn see(&mut self, word: &str) {
        let row = self.rows_ended + 1;
        let count = self.count_of(word);
        count.rows += u64::from(count.last_row != row);
        count.last_row = row;
    }

    /// Goes on to the next row. At least the `most` commonest words are kept.
    pub fn end_row(&mut self, most: usize) {
        self.rows_ended += 1;
        self.limit(most);
    }

    pub fn merge(&mut self, other: &Self, most: usize) {
        for (count, number) in other.counts.iter().zip(0..) {
            self.count_of(other.names.get(number)).rows += count.rows;
        }
        self.limit(most);
    }

    /// The numbers of the `most` commonest words. Of those that are as common, the earlier ones are taken.
    fn commonest(&self, most: usize) -> Vec<u32> {
        let mut numbers = Vec::from_iter(0..self.counts.len() as u32);
        if numbers.len() > most {
            numbers.select_nth_unstable_by_key(most, |&number| (Reverse(self.counts[number as usize].rows), number));
            numbers.truncate(most);
            numbers.sort_unstable();
        }
        numbers
    }

    /// Keeps only the `most` commonest words, if there are over twice as many.
    fn limit(&mut self, most: usize) {
        if self.counts.len() / 2 > most {
            let all = std::mem::take(self);
            for number in all.commonest(most) {
                self.count_of(all.names.get(number)).rows = all.counts[number as usize].rows;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    /// The `most` commonest of the words that are in `min_rows` rows or more, sorted by their spelling.
    pub fn sorted(&self, most: usize, min_rows: u64) -> Vec<&str> {
        let numbers = self.commonest(most).into_iter().filter(|&number| self.counts[number as usize].rows >= min_rows);
        let mut words = Vec::from_iter(numbers.map(|number| self.names.get(number)));
        words.sort_unstable();
        words
    }
}
