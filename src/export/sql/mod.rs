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
