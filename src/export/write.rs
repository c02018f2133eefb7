//! Writes a model in another form: a table of coefficients, or SQL.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use clap::ValueEnum;

use super::sql::SqlOptions;
use crate::model::{Group, Model, Target};
use crate::output::table::{Table, TableFormat};
use crate::output::{Output, check_not_data};
use crate::runtime::error::Result;
use crate::settings::Reading;
use crate::terms::shown_group;

/// What the table of coefficients calls the group of the pooled model.
const POOLED: &str = "(pooled)";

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
                    for fit in self.fits() {
                        for target in &fit.targets {
                            table.add(TableFormat::Csv.piece(self.coefficient_table(fit, target)?)?)?;
                        }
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

    /// The rows for one target of a fit.
    fn coefficient_table(&self, fit: &Group, target: &Target) -> Result<RecordBatch> {
        let coefficients = &target.coefficients;
        let name = |j: usize| self.features[fit.features.as_ref().map_or(j, |places| places[j] as usize)].as_str();
        let names = std::iter::once("(intercept)").chain((0..coefficients.len()).map(name));
        let values = std::iter::once(target.intercept).chain(coefficients.iter().copied());
        let repeated = |text: &str| Arc::new(StringArray::from(vec![text; 1 + coefficients.len()])) as ArrayRef;
        let mut columns = vec![
            ("target".to_owned(), repeated(&target.name)),
            ("feature".to_owned(), Arc::new(StringArray::from_iter_values(names))),
            ("coefficient".to_owned(), Arc::new(Float64Array::from_iter_values(values))),
        ];
        for (place, column) in self.by().enumerate() {
            let value = fit.values.get(place..=place).map_or(POOLED.to_owned(), shown_group);
            columns.push((format!("group_{}", column.name), repeated(&value)));
        }
        Ok(RecordBatch::try_from_iter(columns)?)
    }
}
