//! A model as SQL that scores rows where they live. It gives what `predict` gives, or fails.
//!
//! An inner `SELECT` reads each column as `predict` would, whatever its type, and the outer one adds up the terms.

mod dialect;
mod levels;

use std::collections::HashMap;

pub use self::dialect::Dialect;
use self::dialect::literal;
use self::levels::Levels;
use crate::model::{Model, Target};
use crate::runtime::error::{Error, Result};
use crate::settings::{Decimal, Reading, spelled};
use crate::source::meaning::Meaning;
use crate::source::meaning::numbers::MISSING_WORDS;
use crate::terms::{Encoding, Part, Role, Storage};

/// Databases limit how deep an expression goes, so long sums are bracketed in groups of this size.
const GROUP: usize = 16;

/// How a model is written as SQL.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SqlOptions {
    /// The table to select from. Dots may qualify it.
    pub table: String,
    /// The database that it is for.
    pub dialect: Dialect,
    /// The columns to select before the prediction, such as ids.
    pub keep: Vec<String>,
}

impl SqlOptions {
    /// SQL for DuckDB and SQLite that selects the prediction alone from `table`.
    pub fn new(table: impl Into<String>) -> Self {
        Self { table: table.into(), dialect: Dialect::default(), keep: Vec::new() }
    }
}

/// The inner `SELECT`.
struct Query {
    dialect: Dialect,
    selected: Vec<String>,
}

impl Query {
    /// A column of the table. SQLite takes a quoted name that it does not know for a string, unless it is qualified.
    fn column(&self, name: &str) -> Result<String> {
        Ok(format!("source.{}", self.dialect.name(name)?))
    }

    /// Selects `expression`, and returns the outer query's name for it.
    fn select(&mut self, expression: String) -> String {
        let alias = format!("v{}", self.selected.len() + 1);
        self.selected.push(format!("{expression} AS {alias}"));
        alias
    }

    fn is_missing_word(&self, trimmed: &str) -> String {
        let words = MISSING_WORDS.map(|word| self.dialect.string(&word.to_lowercase()));
        format!("LOWER({trimmed}) IN ({})", words.join(", "))
    }

    fn is_declared_word(&self, trimmed: &str, meaning: &Meaning) -> Result<Option<String>> {
        meaning.missing_words.iter().try_for_each(|word| Dialect::check_text(word))?;
        let words = Vec::from_iter(meaning.missing_words.iter().map(|word| self.dialect.string(word)));
        Ok((!words.is_empty()).then(|| format!("{trimmed} IN ({})", words.join(", "))))
    }

    fn is_declared_number(number: &str, meaning: &Meaning) -> Option<String> {
        let finite = meaning.missing_numbers.iter().copied().filter(|number| number.is_finite());
        let numbers = Vec::from_iter(finite.map(literal));
        (!numbers.is_empty()).then(|| format!("{number} IN ({})", numbers.join(", ")))
    }

    /// A numeric column as a double that is null where it is missing. NaN and infinity are judged by their text.
    fn number(&mut self, name: &str, meaning: &Meaning) -> Result<String> {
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

/// A column as the outer query uses it.
enum Read<'a> {
    Number(String),
    Levels(Levels<'a>),
}

/// Fails if the database would take two of these names for one.
fn check_distinct<'a>(names: impl Iterator<Item = &'a String>, dialect: Dialect) -> Result<()> {
    let mut seen = HashMap::new();
    for name in names {
        if let Some(other) = seen.insert(dialect.name_as_compared(name), name).filter(|&other| other != name) {
            let message = format!("{} cannot tell this name from '{other}'; rename one of them", spelled(dialect));
            return Err(Error::input(message).in_column(name));
        }
    }
    Ok(())
}

impl Model {
    /// One `SELECT` for DuckDB and SQLite that gives what [`predict`](Self::predict) gives, or fails.
    pub fn to_sql(&self, table: &str) -> Result<String> {
        self.to_sql_with(&SqlOptions::new(table))
    }

    /// As [`to_sql`](Self::to_sql), for any database, and with other columns beside the prediction.
    pub fn to_sql_with(&self, options: &SqlOptions) -> Result<String> {
        let dialect = options.dialect;
        let predictions = Vec::from_iter(self.targets.iter().map(|target| self.prediction_name(target)));
        if let Some(name) = options.keep.iter().find(|name| predictions.contains(name)) {
            return Err(
                Error::options("the output has a column of this name already; leave it out of --keep").in_column(name)
            );
        }
        check_distinct(self.columns.iter().map(|column| &column.name), dialect)?;
        check_distinct(options.keep.iter().chain(&predictions), dialect)?;

        let meaning = Meaning::new(&Reading::default(), &self.reading);
        let mut query = Query { dialect, selected: Vec::new() };
        let mut results = Vec::new();
        for name in &options.keep {
            results.push(format!("{} AS {}", query.select(query.column(name)?), dialect.name(name)?));
        }
        let mut columns = Vec::new();
        for column in &self.columns {
            columns.push(match column.role {
                Role::Number => Read::Number(query.number(&column.name, &meaning)?),
                Role::Text | Role::Category => Read::Levels(Levels::new(self, column, &meaning, &mut query)?),
                role => {
                    let message =
                        format!("portable SQL cannot express a {}; export CSV, or fit without it", role.describe());
                    return Err(Error::input(message).in_column(&column.name));
                }
            });
        }
        for (target, name) in self.targets.iter().zip(predictions) {
            let name = if self.targets.len() == 1 { name } else { dialect.name(&name)? };
            results.push(format!("{} AS {name}", self.sum_of_terms(target, &columns, dialect)));
        }
        if query.selected.is_empty() {
            query.select("1".into());
        }
        let table = options.table.split('.').map(|part| dialect.name(part)).collect::<Result<Vec<_>>>()?;
        Ok(format!(
            "SELECT\n  {}\nFROM (\n  SELECT\n    {}\n  FROM {} AS source\n) AS inputs;\n",
            results.join(",\n  "),
            query.selected.join(",\n    "),
            table.join(".")
        ))
    }

    fn sum_of_terms(&self, target: &Target, columns: &[Read], dialect: Dialect) -> String {
        let encoding = Encoding::new(self.recipe(), Storage::Sparse, usize::MAX);
        let mut terms = vec![dialect.to_double(&literal(target.intercept))];
        let mut last_category = None;
        for (place, feature) in encoding.features(&self.levels()).enumerate() {
            let coefficient = target.coefficients[place];
            let factors = match (&columns[feature.term], feature.part) {
                (Read::Levels(levels), _) => {
                    if last_category.replace(feature.term) != Some(feature.term) {
                        terms.push(levels.effect(&target.coefficients[place..]));
                    }
                    continue;
                }
                _ if coefficient == 0.0 => continue,
                (Read::Number(number), Part::Power(power)) => vec![number.as_str(); power as usize],
                (Read::Number(number), Part::Product(other)) => match &columns[other as usize] {
                    Read::Number(other) => vec![number.as_str(), other],
                    Read::Levels(_) => unreachable!("only numbers are multiplied"),
                },
                (Read::Number(_), Part::Element(_) | Part::Level(_)) => {
                    unreachable!("a number has only powers and products")
                }
            };
            let fill = self.fills[feature.index];
            terms.push(format!("{} * COALESCE({}, {})", literal(coefficient), factors.join(" * "), literal(fill)));
        }
        while terms.len() > GROUP {
            terms = terms.chunks(GROUP).map(|group| format!("({})", group.join("\n    + "))).collect();
        }
        terms.join("\n    + ")
    }
}
