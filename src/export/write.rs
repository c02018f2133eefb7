//! Writes a model in another form: a table of coefficients, or SQL.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use clap::ValueEnum;

use super::sql::SqlOptions;
use crate::model::{Model, Target};
use crate::output::table::{Table, TableFormat};
use crate::output::{Output, check_not_data};
use crate::runtime::error::Result;
use crate::settings::Reading;

/// What a model can be exported as.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// A table of target, feature and coefficient
    Csv,
    /// One SELECT that gives the prediction
    Sql,
}

impl Model {
    /// Writes the model to `output` in another form. SQL selects from `table`, which dots may qualify.
    pub fn export(&self, format: Format, table: &str, output: &str, reading: &Reading) -> Result<()> {
        match format {
            Format::Sql => self.export_sql(&SqlOptions::new(table), output, reading),
            Format::Csv => {
                check_not_data(output, b"target,feature,coefficient", reading)?;
                Output::create(output, reading)?.finish(|writer| {
                    let mut table = Table::new(writer);
                    for target in &self.targets {
                        table.add(TableFormat::Csv.piece(self.coefficient_table(target)?)?)?;
                    }
                    Ok(())
                })
            }
        }
    }

    /// Writes [`to_sql_with`](Self::to_sql_with) to `output`.
    pub fn export_sql(&self, options: &SqlOptions, output: &str, reading: &Reading) -> Result<()> {
        let sql = self.to_sql_with(options)?;
        check_not_data(output, b"SELECT", reading)?;
        Output::create(output, reading)?.finish(|writer| Ok(writer.write_all(sql.as_bytes())?))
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
}
