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

/// The contribution of a categorical column. Databases spell a float in many ways, so codes that
/// are all numbers are compared as numbers.
fn choice(column: &ModelColumn, coefficients: &[f64]) -> Result<String> {
    let (text, is_coded) = (format!("CAST({} AS VARCHAR)", quoted(&column.name, '"')?), column.role == Role::Category);
    let as_number =
        |level: &str| level.parse::<f64>().ok().filter(|number| number.is_finite() && number.to_string() == level);
    let present = || column.levels.iter().zip(coefficients).filter(|(level, _)| !level.is_empty());
    let missing = column.levels.iter().position(String::is_empty).map_or(0.0, |k| coefficients[k]);
    let is_numeric = is_coded && present().all(|(level, _)| as_number(level).is_some());
    let mut cases = String::new();
    for (level, &coefficient) in present() {
        if is_coded && level.contains(':') && crate::time::is_time(level) {
            return Err(Error::input(
                "portable SQL cannot match a timestamp as a level; export CSV, or fit without it",
            )
            .in_column(&column.name));
        }
        let own = as_number(level)
            .filter(|_| is_numeric)
            .map_or_else(|| quoted(level, '\''), |number| Ok(literal(number)))?;
        // SQLite has no truth values.
        let digit =
            ["false", "true"].iter().position(|word| is_coded && word == level).map(|digit| format!("'{digit}'"));
        [own]
            .into_iter()
            .chain(digit)
            .for_each(|value| cases += &format!("\n      WHEN {value} THEN {}", literal(coefficient)));
    }
    let (value, nan) =
        if is_numeric { (format!("CAST({text} AS DOUBLE PRECISION)"), ", 'nan', 'NaN'") } else { (text.clone(), "") };
    let is_missing = format!("COALESCE({text}, '') IN ('', '{MISSING_LEVEL}'{nan})");
    Ok(format!("CASE WHEN {is_missing} THEN {} ELSE CASE {value}{cases}\n      ELSE 0e0 END END", literal(missing)))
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
