//! Text that is none of the listed spellings, but that `predict` might still take for a level or for a missing value.
//! Each function gives a condition that holds for all such text of one kind, and for little else. The query fails on it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::canonical_combining_class;

use super::dialect::{Dialect, any};
use super::text::{DIGITS, PADDING};
use crate::runtime::unicode::composed;

/// What a number may have beside its digits, as a spreadsheet shows it.
const NUMBER_SIGNS: &str = "+-−().,%$€£¥₹eEdD'’";
/// A time has nothing but digits and these, in lower case, or else one of the shapes or the words below.
const DATE_SIGNS: &str = " -/.,mqw";
const DATE_SHAPES: [&str; 4] = ["*#[-/:.]*#[-/:.]*#*", "*########[- :,_Tt]*", "*####*W##*", "[FMSTWfmstw]*[ ,]*####*"];
const DATE_WORDS: [&str; 13] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec", "年"];

/// The white space that the SQL does not trim.
static RARE_SPACES: LazyLock<String> =
    LazyLock::new(|| ('\0'..='\u{3000}').filter(|&c| c.is_whitespace() && !PADDING.contains(c)).collect());

/// The characters that NFC always replaces, such as the ångström sign, each with its decomposition.
static REPLACED: LazyLock<Vec<(char, String)>> = LazyLock::new(|| {
    let is_replaced = |c: &char| {
        let mut bytes = [0; 4];
        let text = &*c.encode_utf8(&mut bytes);
        composed(text) != text
    };
    ('\u{80}'..'\u{30000}').filter(is_replaced).map(|c| (c, c.nfd().collect())).collect()
});

/// Text with rare white space at an end, or with padding around quotes.
pub(super) fn other_padding(dialect: Dialect, text: &str, trimmed: &str) -> String {
    let mut conditions = vec![
        format!("{} <> {trimmed}", dialect.strip(trimmed, &RARE_SPACES)),
        format!("({trimmed} LIKE '\"%\"' AND {text} <> {trimmed})"),
    ];
    // These two have no escapes, and reading the query as lines of text loses its carriage returns.
    if matches!(dialect, Dialect::DuckDb | Dialect::Sqlite) {
        conditions.push(dialect.has_shape(trimmed, "*[\u{c}-\u{e}]*"));
    }
    any(conditions)
}

/// Text that may be one of `names` in a mixture of Unicode forms. Few databases can normalise text. But such text has
/// an accent apart from its letter, two marks out of order, or a character that NFC replaces.
pub(super) fn other_unicode_form<'a>(
    dialect: Dialect,
    trimmed: &str,
    names: impl Iterator<Item = &'a String>,
) -> Option<String> {
    let mut characters = BTreeSet::new();
    for name in names {
        characters.extend(composed(name).chars());
    }
    let pieces = BTreeSet::from_iter(characters.iter().flat_map(|c| c.nfd()));
    let mut signs = BTreeSet::from_iter(characters.iter().flat_map(|c| c.nfd().skip(1)).map(String::from));
    let marks = Vec::from_iter(pieces.iter().copied().filter(|&c| canonical_combining_class(c) > 0));
    for &first in &marks {
        for &second in &marks {
            if canonical_combining_class(first) > canonical_combining_class(second) {
                signs.insert(format!("{first}{second}"));
            }
        }
    }
    for (c, decomposed) in REPLACED.iter() {
        if decomposed.chars().all(|piece| pieces.contains(&piece)) {
            signs.insert(c.to_string());
        }
    }
    if signs.is_empty() {
        return None;
    }
    Some(any(signs.iter().map(|sign| format!("{trimmed} LIKE {}", dialect.string(&format!("%{sign}%"))))))
}

/// Text such as `(1)` or `$1,200`.
pub(super) fn formatted_number(dialect: Dialect, trimmed: &str) -> String {
    let characters = format!("{DIGITS}{NUMBER_SIGNS}{PADDING}{}", *RARE_SPACES);
    let is_code = any(["[A-Za-z]*", "*[A-Za-z]", "*#-#*"].map(|shape| dialect.has_shape(trimmed, shape)));
    format!("{} AND {} AND NOT {is_code}", dialect.has_shape(trimmed, "*#*"), dialect.is_made_of(trimmed, &characters))
}

/// Text such as `13/03/2024`, `13 March 2024` or `2024-03-13T00:00Z`.
pub(super) fn other_time(dialect: Dialect, trimmed: &str) -> String {
    let lower = format!("LOWER({trimmed})");
    let mut signs = vec![dialect.is_made_of(&lower, &format!("{DIGITS}{DATE_SIGNS}"))];
    signs.extend(DATE_SHAPES.map(|shape| dialect.has_shape(trimmed, shape)));
    signs.extend(DATE_WORDS.map(|word| format!("{lower} LIKE {}", dialect.string(&format!("%{word}%")))));
    format!("{} AND {}", dialect.has_shape(trimmed, "*##*"), any(signs))
}
