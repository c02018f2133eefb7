//! A model as SQL that scores rows where they live. It gives what `predict` gives, or fails.
//!
//! An inner `SELECT` reads each column as `predict` would, whatever its type, and the outer one adds up the terms.

mod dialect;
mod levels;
mod query;

use std::collections::HashMap;

pub use self::dialect::Dialect;
use self::dialect::literal;
use self::levels::Levels;
use self::query::Query;
use crate::model::{Model, Target};
use crate::runtime::error::{Error, Result};
use crate::settings::{Reading, spelled};
use crate::source::meaning::Meaning;
use crate::terms::{Expression, Factor, Place, Role};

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

/// A term as the outer query uses it.
enum TermSql<'a> {
    /// A double, with the training mean where it is missing.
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
        check_distinct(self.terms.columns.iter().map(|column| &column.name), dialect)?;
        check_distinct(options.keep.iter().chain(&predictions), dialect)?;

        let meaning = Meaning::new(&Reading::default(), &self.reading);
        let mut query = Query { dialect, selected: Vec::new() };
        let mut results = Vec::new();
        for name in &options.keep {
            results.push(format!("{} AS {}", query.select(query.column(name)?), dialect.name(name)?));
        }
        let terms = self.terms_in_sql(&mut query, &meaning)?;
        for (target, name) in self.targets.iter().zip(predictions) {
            let name = if self.targets.len() == 1 { name } else { dialect.name(&name)? };
            results.push(format!("{} AS {name}", sum_of_terms(target, &terms, dialect)));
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

    /// Each term in SQL. What they need of the table is added to `query`.
    fn terms_in_sql(&self, query: &mut Query, meaning: &Meaning) -> Result<Vec<TermSql<'_>>> {
        let layout = self.layout();
        // Each numeric column is read once, when a term first needs it.
        let mut numbers: Vec<Option<String>> = vec![None; self.terms.columns.len()];
        let mut terms = Vec::new();
        for (id, term) in self.terms.each_term() {
            let mut factors = Vec::new();
            for factor in &term.factors {
                let column = &self.terms[factor.column()];
                match factor {
                    Factor::Number(expression) if column.role == Role::Number => {
                        let number = match &mut numbers[factor.column().index()] {
                            Some(number) => number,
                            unread => unread.insert(query.number(&column.name, meaning)?),
                        };
                        factors.push(expression_in_sql(expression, number, &column.name, query.dialect));
                    }
                    Factor::Levels(_) => terms.push(TermSql::Levels(Levels::new(self, factor, meaning, query)?)),
                    _ => {
                        let kind = self.terms.describe(factor);
                        let message = format!("portable SQL cannot express a {kind}; export CSV, or fit without it");
                        return Err(Error::input(message).in_column(&column.name));
                    }
                }
            }
            if let Place::Dense(features) = layout.place(id) {
                let mean = literal(self.means[features.start]);
                terms.push(TermSql::Number(format!("COALESCE({}, {mean})", factors.join(" * "))));
            }
        }
        Ok(terms)
    }
}

/// An expression of the column `name`, which is `number` in the outer query.
fn expression_in_sql(expression: &Expression, number: &str, name: &str, dialect: Dialect) -> String {
    let Expression::Apply(function, argument) = expression else { return number.to_owned() };
    let argument = expression_in_sql(argument, number, name, dialect);
    let value = function.sql(&argument);
    let Some(is_undefined) = function.sql_is_undefined(&argument) else { return format!("({value})") };
    let message = format!("{} is not defined for this value", function.name(name));
    format!("CASE WHEN {is_undefined} THEN {} ELSE {value} END", dialect.fail(&message, &dialect.to_text(number)))
}

fn sum_of_terms(target: &Target, terms: &[TermSql], dialect: Dialect) -> String {
    let mut summands = vec![dialect.to_double(&literal(target.intercept))];
    let mut coefficients = &target.coefficients[..];
    for term in terms {
        match term {
            TermSql::Number(value) => {
                if coefficients[0] != 0.0 {
                    summands.push(format!("{} * {value}", literal(coefficients[0])));
                }
                coefficients = &coefficients[1..];
            }
            TermSql::Levels(levels) => {
                summands.push(levels.effect(coefficients));
                coefficients = &coefficients[levels.names.len()..];
            }
        }
    }
    while summands.len() > GROUP {
        summands = summands.chunks(GROUP).map(|group| format!("({})", group.join("\n    + "))).collect();
    }
    summands.join("\n    + ")
}
