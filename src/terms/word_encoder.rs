//! Writes the counts of a text's words to a tile. While the vocabulary is not known, it counts them in the tally.

use arrow::array::{Array, ArrayRef, StringArray};

use super::context::Context;
use super::layout::Place;
use super::term::{Factor, TermId, UsedColumn};
use super::words::Splitter;
use crate::runtime::error::Result;
use crate::source::meaning::Meaning;
use crate::source::{Batch, as_text, plain};
use crate::tally::Tally;
use crate::tile::Entries;

/// The texts of a column.
pub(super) struct Texts<'a> {
    texts: StringArray,
    meaning: &'a Meaning,
}

impl<'a> Texts<'a> {
    pub fn new(array: &ArrayRef, meaning: &'a Meaning) -> Result<Self> {
        Ok(Self { texts: as_text(&plain(array)?)?, meaning })
    }

    /// A row's text, unless it is missing.
    pub fn get(&self, row: usize) -> Option<&str> {
        let text = self.texts.is_valid(row).then(|| self.texts.value(row).trim())?;
        (!text.is_empty() && !self.meaning.is_declared_word(text.as_bytes())).then_some(text)
    }
}

#[derive(Default)]
pub(super) struct WordEncoder {
    splitter: Splitter,
    /// For each word, where its entry was last put. That is of the present row if the entry there says so.
    latest: Vec<u32>,
    /// The entries of a tile whose features are dense.
    entries: Entries,
}

impl WordEncoder {
    /// Adds a term of words to the tile.
    pub fn add(&mut self, context: Context, term: TermId, batch: &mut Batch, tally: &mut Tally) -> Result<()> {
        let Context { encoding, meaning, rows: kept, .. } = context;
        let layout = &encoding.layout;
        let Factor::Words { column, has_pairs, .. } = layout.terms[term].factors[0] else {
            unreachable!("it is of words")
        };
        let UsedColumn { name, words, .. } = &layout.terms[column];
        let texts =
            Texts::new(&batch.arrays[encoding.array(column)], meaning).map_err(|error| error.in_column(name))?;
        let rows = kept.iter().enumerate().filter_map(|(row, &in_batch)| Some((row, texts.get(in_batch as usize)?)));
        let Some(vocabulary) = words else {
            let counts = tally.words.entry(column.index()).or_default();
            for (_, text) in rows {
                self.splitter.split(text, has_pairs, false, |word| counts.see(word));
                counts.end_row(encoding.max_levels);
            }
            return Ok(());
        };

        let (features, entries) = match layout.place(term) {
            Place::Sparse(features) => (features, &mut batch.tile.sparse),
            Place::Dense(features) => (features, &mut self.entries),
            Place::Levels(_) | Place::Cells { .. } => unreachable!("words have no levels"),
        };
        self.latest.resize(self.latest.len().max(vocabulary.size()), 0);
        let mut missing = kept.len() as u64;
        let mut unseen = 0;
        for (row, text) in rows {
            missing -= 1;
            let first = entries.features.len();
            self.splitter.split(text, has_pairs, vocabulary.is_as_written(), |word| {
                let Some(number) = vocabulary.find(word) else {
                    let is_pair = has_pairs && word.contains(' ');
                    unseen += u64::from(!is_pair);
                    return;
                };
                let feature = features.start as u32 + number;
                let latest = &mut self.latest[number as usize];
                if *latest as usize >= first && entries.features.get(*latest as usize) == Some(&feature) {
                    entries.values[*latest as usize] += 1.0;
                } else {
                    *latest = entries.features.len() as u32;
                    entries.features.push(feature);
                    entries.values.push(1.0);
                }
            });
            entries.rows.resize(entries.features.len(), row as u16);
        }
        *tally.missing_texts.entry(term.index()).or_default() += missing;
        *tally.unseen_indices.entry(term.index()).or_default() += unseen;
        if let Place::Dense(features) = layout.place(term) {
            let stride = batch.tile.numbers.stride();
            let values = batch.tile.numbers.values_mut();
            values[features.start * stride..features.end * stride].fill(0.0);
            self.entries.iter().for_each(|(row, feature, count)| values[feature * stride + row] = count);
            self.entries.clear();
        }
        Ok(())
    }
}
