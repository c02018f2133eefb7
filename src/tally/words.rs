//! How often each word of a column occurs, in bounded memory: when there are too many, the rarest are forgotten.

use std::cmp::Reverse;

use super::names::Names;

#[derive(Debug, Clone, Default)]
pub struct WordCounts {
    names: Names,
    counts: Vec<u64>,
}

impl WordCounts {
    /// About the most memory that a word takes.
    pub const BYTES_EACH: usize = Names::BYTES_EACH + 40;

    #[inline]
    pub fn add(&mut self, word: &str, count: u64) {
        let number = self.names.intern(word) as usize;
        match self.counts.get_mut(number) {
            Some(own) => *own += count,
            None => self.counts.push(count),
        }
    }

    pub fn merge(&mut self, other: &Self, most: usize) {
        other.counts.iter().zip(0..).for_each(|(&count, number)| self.add(other.names.get(number), count));
        self.limit(most);
    }

    /// The numbers of the `most` commonest words. Of those that are as common, the earlier ones are taken.
    fn commonest(&self, most: usize) -> Vec<u32> {
        let mut numbers = Vec::from_iter(0..self.counts.len() as u32);
        if numbers.len() > most {
            numbers.select_nth_unstable_by_key(most, |&number| (Reverse(self.counts[number as usize]), number));
            numbers.truncate(most);
            numbers.sort_unstable();
        }
        numbers
    }

    /// Keeps only the `most` commonest words, if there are over twice as many.
    pub fn limit(&mut self, most: usize) {
        if self.counts.len() / 2 > most {
            let all = std::mem::take(self);
            all.commonest(most)
                .into_iter()
                .for_each(|number| self.add(all.names.get(number), all.counts[number as usize]));
        }
    }

    /// The `most` commonest words, sorted by their spelling.
    pub fn sorted(&self, most: usize) -> Vec<&str> {
        let mut words = Vec::from_iter(self.commonest(most).into_iter().map(|number| self.names.get(number)));
        words.sort_unstable();
        words
    }
}
