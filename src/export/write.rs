//! Writes a model in another form: a table of coefficients, or SQL.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use clap::ValueEnum;

use super::sql::SqlOptions;
use crate::model::{Group, Model};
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
                    for group in std::iter::once(None).chain(self.groups().iter().map(Some)) {
                        for target in 0..self.targets.len() {
                            table.add(TableFormat::Csv.piece(self.coefficient_table(target, group)?)?)?;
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

    /// The rows for one target of a group, or of the pooled model.
    fn coefficient_table(&self, target: usize, group: Option<&Group>) -> Result<RecordBatch> {
        let pooled = &self.targets[target];
        let (intercept, coefficients) = match group.map(|group| &group.targets[target]) {
            Some(own) => (own.intercept, &own.coefficients),
            None => (pooled.intercept, &pooled.coefficients),
        };
        let places = group.and_then(|group| group.features.as_ref());
        let name = |own: usize| self.features[places.map_or(own, |places| places[own] as usize)].as_str();
        let names = std::iter::once("(intercept)").chain((0..coefficients.len()).map(name));
        let values = std::iter::once(intercept).chain(coefficients.iter().copied());
        let repeated = |text: &str| Arc::new(StringArray::from(vec![text; 1 + coefficients.len()])) as ArrayRef;
        let mut columns = vec![
            ("target".to_owned(), repeated(&pooled.name)),
            ("feature".to_owned(), Arc::new(StringArray::from_iter_values(names))),
            ("coefficient".to_owned(), Arc::new(Float64Array::from_iter_values(values))),
        ];
        for (place, column) in self.by().enumerate() {
            let value = group.map_or(POOLED.to_owned(), |group| shown_group(&group.values[place..=place]));
            columns.push((format!("group_{}", column.name), repeated(&value)));
        }
        Ok(RecordBatch::try_from_iter(columns)?)
    }
}
