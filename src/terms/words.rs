//! The words of a text, and the vocabulary of those that are features.
//!
//! A text is put in lower case and in NFC, with one apostrophe for all, and is split at ASCII white space. Each piece is
//! then cut by the word boundaries of Unicode (UAX #29), and the parts that have a letter or a digit are its words.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use serde::{Serialize, Serializer};
use unicode_segmentation::UnicodeSegmentation;

use crate::runtime::unicode::composed;
use crate::tally::Interner;

/// The fewest rows that a word must be in, unless the formula says otherwise. A rarer one teaches next to nothing, and may
/// well be somebody's name or card number.
pub const USUAL_MIN_ROWS: u32 = 3;
/// What people and their programs write for `'`.
const APOSTROPHES: [char; 9] = ['’', '‘', '‛', 'ʼ', 'ʻ', '′', '＇', '´', '`'];

/// Text in NFC, and with `'` for every apostrophe.
#[inline]
fn normal(text: &str) -> Cow<'_, str> {
    if text.is_ascii() && !text.contains('`') {
        return text.into();
    }
    let text = composed(text);
    if text.contains(APOSTROPHES) { text.replace(APOSTROPHES, "'").into() } else { text }
}

/// The same for a word that was cut from a text as it was written.
fn normal_word(word: &str) -> Cow<'_, str> {
    match normal(word) {
        Cow::Owned(word) => Vec::from_iter(word.split(' ').map(|part| part.trim_matches('\''))).join(" ").into(),
        unchanged => unchanged,
    }
}

/// The words and the pairs that are features, numbered as those are.
#[derive(Debug, Default)]
pub struct Vocabulary {
    names: Interner,
    /// Version 2 of the stored formats cut texts as they were written, and so may have several forms of a word. For such a
    /// vocabulary, this leads from the normal form to the first of the others.
    written_forms: Option<HashMap<String, u32>>,
}

impl Vocabulary {
    /// A word that comes twice counts once.
    pub fn new<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        let mut names = Interner::default();
        for word in words {
            names.intern(word);
        }
        Self { names, written_forms: None }
    }

    /// The same for words that were cut from texts as they were written.
    pub fn of_written<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        let vocabulary = Self::new(words);
        let mut forms = HashMap::new();
        for (word, number) in vocabulary.words().zip(0..) {
            if let Cow::Owned(normal) = normal_word(word) {
                forms.entry(normal).or_insert(number);
            }
        }
        Self { written_forms: Some(forms), ..vocabulary }
    }

    pub fn is_as_written(&self) -> bool {
        self.written_forms.is_some()
    }

    /// The same words, each in its normal form alone.
    pub fn normalised(&self) -> Self {
        let words = BTreeSet::from_iter(self.words().map(normal_word));
        Self::new(words.iter().map(|word| &**word))
    }

    pub fn size(&self) -> usize {
        self.names.count()
    }

    pub fn word(&self, number: usize) -> &str {
        self.names.get(number as u32)
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        (0..self.size()).map(|number| self.word(number))
    }

    #[inline]
    pub(super) fn find(&self, word: &str) -> Option<u32> {
        self.names.find(word).or_else(|| {
            let forms = self.written_forms.as_ref()?;
            let normal = normal_word(word);
            self.names.find(&normal).or_else(|| forms.get(&*normal).copied())
        })
    }
}

impl PartialEq for Vocabulary {
    fn eq(&self, other: &Self) -> bool {
        self.words().eq(other.words())
    }
}

impl Serialize for Vocabulary {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.words())
    }
}

/// Calls `visit` with each word of a text in lower case. Most pieces are ASCII letters and digits with punctuation at
/// most around them, which is one word.
#[inline]
fn each_word<'a>(text: &'a str, mut visit: impl FnMut(&'a str)) {
    let bytes = text.as_bytes();
    let end_of =
        |from: usize, is_in: fn(&u8) -> bool| from + bytes[from..].iter().take_while(|&byte| is_in(byte)).count();
    // An underscore joins a word, unlike any other punctuation.
    let is_mark: fn(&u8) -> bool = |byte| byte.is_ascii_punctuation() && *byte != b'_';
    let mut piece = 0;
    while piece < bytes.len() {
        let start = end_of(piece, is_mark);
        let end = end_of(start, u8::is_ascii_alphanumeric);
        let mut after = end_of(end, is_mark);
        if bytes.get(after).is_some_and(|byte| !byte.is_ascii_whitespace()) {
            after = end_of(after, |byte| !byte.is_ascii_whitespace());
            text[piece..after].unicode_words().for_each(&mut visit);
        } else if end > start {
            visit(&text[start..end]);
        }
        piece = after + 1;
    }
}

/// Cuts texts into words, in buffers that it keeps.
#[derive(Default)]
pub(super) struct Splitter {
    lower: String,
    pair: String,
}

impl Splitter {
    /// Calls `visit` with each word, and if asked with each two in a row, which have a space between them. The text is
    /// first put in its normal form, unless the words are wanted `as_written`.
    #[inline]
    pub fn split(&mut self, text: &str, has_pairs: bool, as_written: bool, mut visit: impl FnMut(&str)) {
        let Self { lower, pair } = self;
        if text.is_ascii() {
            text.clone_into(lower);
            lower.make_ascii_lowercase();
        } else {
            *lower = text.to_lowercase();
        }
        if !as_written && let Cow::Owned(normal) = normal(lower) {
            *lower = normal;
        }
        let mut before = None;
        each_word(lower, |word| {
            visit(word);
            if has_pairs && let Some(before) = before.replace(word) {
                pair.clear();
                pair.extend([before, " ", word]);
                visit(pair);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use unicode_normalization::UnicodeNormalization;

    use super::*;

    fn split(text: &str, has_pairs: bool) -> Vec<String> {
        let mut words = Vec::new();
        Splitter::default().split(text, has_pairs, false, |word| words.push(word.to_owned()));
        words
    }

    #[test]
    fn words_are_in_lower_case_and_pairs_follow_them() {
        assert_eq!(
            split("Don't  PAY 3.50, (Ärger)—ΟΔΟΣ 東京!", false),
            ["don't", "pay", "3.50", "ärger", "οδος", "東", "京"]
        );
        assert_eq!(split("Not good. At all", true), ["not", "good", "not good", "at", "good at", "all", "at all"]);
    }

    #[test]
    fn the_shortcut_gives_the_words_of_the_library() {
        let alphabet = Vec::from_iter("aZk09  \n\t_'.,:;\"-(!é’`´ß\u{301}\u{a0}東😀".chars());
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text = String::from_iter((0..rng.usize(..14)).map(|_| alphabet[rng.usize(..alphabet.len())]));
            let lower = String::from_iter(text.to_lowercase().nfc()).replace(APOSTROPHES, "'");
            let plain = Vec::from_iter(lower.split_ascii_whitespace().flat_map(str::unicode_words));
            assert_eq!(split(&text, false), plain, "{text:?}");
        }
    }
}
