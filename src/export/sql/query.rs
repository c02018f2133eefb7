//! The chain of `SELECT`s. The innermost reads each column as `predict` would, whatever its type.

use super::dialect::{Dialect, literal};
use crate::runtime::error::Result;
use crate::settings::Decimal;
use crate::source::meaning::Meaning;
use crate::source::meaning::numbers::MISSING_WORDS;

/// A value that the steps after its own can use.
#[derive(Clone)]
pub(super) struct Selected {
    text: String,
    step: usize,
}

impl Selected {
    /// An expression that is repeated wherever it is used.
    pub fn inline<const N: usize>(expression: String, uses: [&Self; N]) -> Self {
        Self { text: format!("({expression})"), step: uses.iter().map(|used| used.step).max().unwrap_or(0) }
    }
}

impl std::fmt::Display for Selected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

pub(super) struct Query {
    pub dialect: Dialect,
    /// What each `SELECT` adds, from the innermost outwards.
    steps: Vec<Vec<String>>,
    count: usize,
}

impl Query {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, steps: vec![Vec::new()], count: 0 }
    }

    fn add(&mut self, expression: String, step: usize) -> Selected {
        self.count += 1;
        let text = format!("v{}", self.count);
        self.steps.resize_with(self.steps.len().max(step + 1), Vec::new);
        self.steps[step].push(format!("{expression} AS {text}"));
        Selected { text, step }
    }

    /// Selects an expression of the innermost step's values, and of those in `uses` or before them.
    pub fn derive<const N: usize>(&mut self, expression: String, uses: [&Selected; N]) -> Selected {
        self.add(expression, 1 + uses.iter().map(|used| used.step).max().unwrap_or(0))
    }

    /// Selects an expression of any values so far.
    pub fn derive_last(&mut self, expression: String) -> Selected {
        self.add(expression, self.steps.len())
    }

    /// The whole query, which selects `results` from `table`.
    pub fn finish(mut self, results: &[String], table: &str) -> String {
        if self.steps[0].is_empty() {
            self.select("1".into());
        }
        let fence = if self.steps.len() > 1 { self.dialect.fence() } else { "" };
        let mut inner = format!("  SELECT\n    {}\n  FROM {table} AS source{fence}", self.steps[0].join(",\n    "));
        // The steps are named and not nested, as SQLite's parser has a short stack.
        let mut named = Vec::new();
        for (number, step) in self.steps[1..].iter().enumerate() {
            named.push(format!("ridge_step{number} AS (\n{inner}\n)"));
            inner = format!("  SELECT *,\n    {}\n  FROM ridge_step{number}{fence}", step.join(",\n    "));
        }
        let with = if named.is_empty() { String::new() } else { format!("WITH {}\n", named.join(", ")) };
        format!("SELECT\n  {}\nFROM (\n{with}{inner}\n) AS inputs;\n", results.join(",\n  "))
    }

    /// A column of the table. SQLite takes a quoted name that it does not know for a string, unless it is qualified.
    pub fn column(&self, name: &str) -> Result<String> {
        Ok(format!("source.{}", self.dialect.name(name)?))
    }

    /// Selects an expression of the table's columns.
    pub fn select(&mut self, expression: String) -> Selected {
        self.add(expression, 0)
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
    pub fn number(&mut self, name: &str, meaning: &Meaning) -> Result<Selected> {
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
        Ok(match Self::is_declared_number(&number.text, meaning) {
            Some(is_declared) => {
                Selected::inline(format!("CASE WHEN {is_declared} THEN NULL ELSE {number} END"), [&number])
            }
            None => number,
        })
    }
}
