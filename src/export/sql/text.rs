//! Text in each database: its padding, its shape, and the number that it spells.

use super::dialect::Dialect::{self, *};

/// The characters that `predict` always trims off a value. Whether it trims other white space depends on the neighbours.
pub(super) const PADDING: &str = " \t\n\r\u{c}\u{a0}\u{202f}";
pub(super) const DIGITS: &str = "0123456789";
/// A number as programs write it.
const NUMBER_PATTERN: &str = "[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?";

impl Dialect {
    /// `text` without any of `characters` at its ends.
    pub(super) fn strip(self, text: &str, characters: &str) -> String {
        match self {
            PostgreSql | Spark => format!("BTRIM({text}, {})", self.string(characters)),
            // Its TRIM takes a word, not a set of characters.
            MySql => {
                let escaped = |c: char| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.to_string() };
                let class = String::from_iter(characters.chars().map(escaped));
                let pattern = self.string(&format!("^[{class}]+|[{class}]+\\z"));
                format!("REGEXP_REPLACE({text}, {pattern}, {})", self.string(""))
            }
            _ => format!("TRIM({text}, {})", self.string(characters)),
        }
    }

    pub(super) fn trim(self, text: &str) -> String {
        self.strip(text, PADDING)
    }

    /// Whether `text` has nothing but `characters`.
    pub(super) fn is_made_of(self, text: &str, characters: &str) -> String {
        format!("{} = ''", self.strip(text, characters))
    }

    /// Whether all of `text` matches a regular expression. DuckDB and SQLite share none.
    fn matches_regex(self, text: &str, pattern: &str) -> String {
        match self {
            PostgreSql => format!("{text} ~ '^{pattern}$'"),
            // Their $ also matches before a last line break.
            Spark => format!("{text} RLIKE '(?s)^{pattern}(?!.)'"),
            MySql => format!("REGEXP_LIKE({text}, '(?s)^{pattern}(?!.)')"),
            BigQuery => format!("REGEXP_CONTAINS({text}, '(?s)^{pattern}$')"),
            Snowflake => format!("REGEXP_LIKE({text}, '{pattern}', 's')"),
            DuckDb | Sqlite => unreachable!("they use GLOB"),
        }
    }

    /// Whether `text` has a shape, in which `#` is a digit, `*` is any text, and `[a-z]` is a class of characters.
    /// Letters, spaces and `-/.,:` stand for themselves.
    pub(super) fn has_shape(self, text: &str, shape: &str) -> String {
        let glob = shape.replace('#', "[0-9]");
        if matches!(self, DuckDb | Sqlite) {
            return format!("{text} GLOB '{glob}'");
        }
        let mut pattern = String::new();
        let mut is_in_class = false;
        for c in glob.chars() {
            match c {
                '*' => pattern.push_str(".*"),
                '.' if !is_in_class => pattern.push_str("[.]"),
                _ => pattern.push(c),
            }
            is_in_class = c == '[' || (is_in_class && c != ']');
        }
        self.matches_regex(text, &pattern)
    }

    /// The finite number that trimmed text spells, and null for any other text.
    pub(super) fn number_in(self, text: &str) -> String {
        let number = self.to_double(text);
        let is_finite = format!("ABS({number}) < 1e308");
        let (may_be_number, is_number) = match self {
            // DuckDB fails on what the GLOBs let through wrongly. SQLite casts any text, but compares text as a number
            // only if all of it is one.
            DuckDb | Sqlite => (
                format!(
                    "LTRIM({text}, '0123456789.eE+-') = '' AND {text} GLOB '*[0-9]*' \
                     AND NOT ({text} GLOB '*[0-9]-*' OR {text} GLOB '*[0-9]+*' OR {text} GLOB '*.*.*' OR {text} GLOB '[eE]*' \
                     OR {text} GLOB '*[eE]')"
                ),
                format!("{number} = {text} AND {is_finite}"),
            ),
            _ => (self.matches_regex(text, NUMBER_PATTERN), is_finite),
        };
        format!("CASE WHEN {may_be_number} THEN CASE WHEN {is_number} THEN {number} END END")
    }
}
