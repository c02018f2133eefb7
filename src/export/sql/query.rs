//! The inner `SELECT`, which reads each column as `predict` would.

use super::dialect::{Dialect, literal};
use crate::runtime::error::Result;
use crate::settings::Decimal;
use crate::source::meaning::Meaning;
use crate::source::meaning::numbers::MISSING_WORDS;

pub struct Query {
    pub dialect: Dialect,
    pub selected: Vec<String>,
}

impl Query {
    /// A column of the table. SQLite takes a quoted name that it does not know for a string, unless it is qualified.
    pub fn column(&self, name: &str) -> Result<String> {
        Ok(format!("source.{}", self.dialect.name(name)?))
    }

    /// Selects `expression`, and returns the outer query's name for it.
    pub fn select(&mut self, expression: String) -> String {
        let alias = format!("v{}", self.selected.len() + 1);
        self.selected.push(format!("{expression} AS {alias}"));
        alias
    }

    pub fn is_missing_word(&self, trimmed: &str) -> String {
        let words = MISSING_WORDS.map(|word| self.dialect.string(&word.to_lowercase()));
        format!("LOWER({trimmed}) IN ({})", words.join(", "))
    }

    pub fn is_declared_word(&self, trimmed: &str, meaning: &Meaning) -> Result<Option<String>> {
        meaning.missing_words.iter().try_for_each(|word| Dialect::check_text(word))?;
        let words = Vec::from_iter(meaning.missing_words.iter().map(|word| self.dialect.string(word)));
        Ok((!words.is_empty()).then(|| format!("{trimmed} IN ({})", words.join(", "))))
    }

    pub fn is_declared_number(number: &str, meaning: &Meaning) -> Option<String> {
        let finite = meaning.missing_numbers.iter().copied().filter(|number| number.is_finite());
        let numbers = Vec::from_iter(finite.map(literal));
        (!numbers.is_empty()).then(|| format!("{number} IN ({})", numbers.join(", ")))
    }

    /// A numeric column as a double that is null where it is missing. NaN and infinity are judged by their text.
    pub fn number(&mut self, name: &str, meaning: &Meaning) -> Result<String> {
        let dialect = self.dialect;
        let column = self.column(name)?;
        let stored = dialect.stored_number(&column);
        let text = dialect.to_text(&column);
        let trimmed = dialect.trim(&text);
        let spelled = match meaning.decimal() {
            // A point may then mark thousands or a fraction, so text that has one is made no number.
            Some(Decimal::Comma) => format!(
                "CASE WHEN {} THEN REPLACE(REPLACE({trimmed}, '.', '?'), ',', '.') ELSE {trimmed} END",
                dialect.is_text(&column)
            ),
            _ => trimmed.clone(),
        };
        let is_missing = [
            Some(format!("{column} IS NULL")),
            Some(self.is_missing_word(&trimmed)),
            self.is_declared_word(&trimmed, meaning)?,
        ];
        let cases = [
            format!("CASE WHEN ABS({stored}) < 1e308 THEN {stored}"),
            format!("WHEN {} THEN NULL", Vec::from_iter(is_missing.into_iter().flatten()).join(" OR ")),
            format!("WHEN LOWER({trimmed}) = 'true' THEN 1e0 WHEN LOWER({trimmed}) = 'false' THEN 0e0"),
            format!("ELSE COALESCE({},", dialect.number_in(&spelled)),
            format!("  {}) END", dialect.fail(&format!("this value of {name} is not a finite number"), &text)),
        ];
        let number = self.select(cases.join("\n      "));
        Ok(match Self::is_declared_number(&number, meaning) {
            Some(is_declared) => format!("CASE WHEN {is_declared} THEN NULL ELSE {number} END"),
            None => number,
        })
    }
}
