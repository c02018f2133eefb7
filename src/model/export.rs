//! A model as a table of coefficients, or as SQL that scores rows where they live.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use clap::ValueEnum;

use super::table::{Table, TableFormat};
use super::{Model, ModelColumn, Target};
use crate::error::{Error, Result};
use crate::features::{Encoding, MISSING_LEVEL, Part, Role, Storage};
use crate::options::Reading;
use crate::output::Output;

/// Databases limit how deep an expression goes, so long sums are bracketed in groups of this size.
const GROUP: usize = 16;

/// What a model can be exported as.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// A table of target, feature and coefficient
    Csv,
    /// One SELECT that gives the prediction
    Sql,
}

fn quoted(text: &str, quote: char) -> Result<String> {
    if text.contains('\0') {
        return Err(Error::input(format!("SQL cannot spell the NUL in '{text}'; rename it, or export CSV")));
    }
    Ok(format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}"))))
}

/// With an exponent, a literal is a double in every database, not a decimal.
fn literal(value: f64) -> String {
    if value.is_sign_negative() { format!("({value:e})") } else { format!("{value:e}") }
}

/// A numeric column as a double that is null where it is missing. A database that has no NaN
/// finds no number equal to the text.
fn number(name: &str) -> Result<String> {
    Ok(format!("NULLIF(CAST({} AS DOUBLE PRECISION), 'NaN')", quoted(name, '"')?))
}

fn choice(column: &ModelColumn, coefficients: &[f64]) -> Result<String> {
    let (name, mut cases) = (quoted(&column.name, '"')?, String::new());
    let text = format!("COALESCE(CAST({name} AS VARCHAR), '')");
    for (level, &coefficient) in column.levels.iter().zip(coefficients) {
        // Databases spell a whole float as 7.0 and a truth value in several ways, where a level is 7 or true.
        let others: &[&str] = match level.as_str() {
            "" if column.role == Role::Category => &[MISSING_LEVEL, "nan", "NaN"],
            "" => &[MISSING_LEVEL],
            "true" if column.role == Role::Category => &["1"],
            "false" if column.role == Role::Category => &["0"],
            _ => &[],
        };
        let as_float = (column.role == Role::Category && level.parse::<i64>().is_ok()).then(|| format!("{level}.0"));
        let others = others
            .iter()
            .copied()
            .chain(as_float.as_deref())
            .filter(|other| !column.levels.iter().any(|level| level == other));
        for spelling in std::iter::once(level.as_str()).chain(others) {
            cases += &format!("\n      WHEN {} THEN {}", quoted(spelling, '\'')?, literal(coefficient));
        }
    }
    Ok(format!("CASE {text}{cases}\n      ELSE 0e0 END"))
}

impl Model {
    /// Writes the model to `output` in another form. SQL selects from `table`, which dots may qualify.
    pub fn export(&self, format: Format, table: &str, output: &str, reading: &Reading) -> Result<()> {
        Output::create(output, reading)?.finish(|writer| match format {
            Format::Sql => Ok(writer.write_all(self.to_sql(table)?.as_bytes())?),
            Format::Csv => {
                let mut table = Table::new(writer);
                self.targets
                    .iter()
                    .try_for_each(|target| table.add(TableFormat::Csv.piece(self.coefficient_table(target)?)?))
            }
        })
    }

    fn coefficient_table(&self, target: &Target) -> Result<RecordBatch> {
        let names = std::iter::once("(intercept)").chain(self.features.iter().map(String::as_str));
        let values = std::iter::once(target.intercept).chain(target.coefficients.iter().copied());
        Ok(RecordBatch::try_from_iter([
            ("target", Arc::new(StringArray::from(vec![target.name.as_str(); 1 + self.features.len()])) as ArrayRef),
            ("feature", Arc::new(StringArray::from_iter_values(names))),
            ("coefficient", Arc::new(Float64Array::from_iter_values(values))),
        ])?)
    }

    /// One `SELECT` that gives what [`predict`](Self::predict) gives.
    pub fn to_sql(&self, table: &str) -> Result<String> {
        if let Some(column) =
            self.columns.iter().find(|column| !matches!(column.role, Role::Number | Role::Text | Role::Category))
        {
            let message =
                format!("portable SQL cannot express a {}; export CSV, or fit without it", column.role.describe());
            return Err(Error::input(message).in_column(&column.name));
        }
        let select = |target: &Target| {
            let name = if self.targets.len() == 1 {
                "prediction".to_owned()
            } else {
                quoted(&format!("prediction_{}", target.name), '"')?
            };
            Ok(format!("  {} AS {name}", self.expression(target)?))
        };
        let selected = self.targets.iter().map(select).collect::<Result<Vec<_>>>()?;
        let table = table.split('.').map(|part| quoted(part, '"')).collect::<Result<Vec<_>>>()?;
        Ok(format!("SELECT\n{}\nFROM {};\n", selected.join(",\n"), table.join(".")))
    }

    fn expression(&self, target: &Target) -> Result<String> {
        let (encoding, levels) = (Encoding::new(self.recipe(), Storage::Sparse, usize::MAX), self.levels());
        let (mut terms, mut last_category) = (vec![literal(target.intercept)], None);
        for (place, feature) in encoding.features(&levels).enumerate() {
            let (column, coefficient) = (&self.columns[feature.term], target.coefficients[place]);
            let factors = match feature.part {
                Part::Power(power) if coefficient != 0.0 => vec![number(&column.name)?; power as usize],
                Part::Product(other) if coefficient != 0.0 => {
                    vec![number(&column.name)?, number(&self.columns[other as usize].name)?]
                }
                Part::Level(_) if last_category.replace(feature.term) != Some(feature.term) => {
                    terms.push(choice(column, &target.coefficients[place..])?);
                    continue;
                }
                _ => continue,
            };
            terms.push(format!(
                "{} * COALESCE({}, {})",
                literal(coefficient),
                factors.join(" * "),
                literal(self.fills[feature.index])
            ));
        }
        while terms.len() > GROUP {
            terms = terms.chunks(GROUP).map(|group| format!("({})", group.join("\n    + "))).collect();
        }
        Ok(terms.join("\n    + "))
    }
}
