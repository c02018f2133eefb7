//! Which rows of a batch are used: those inside the time window, with a weight, with every target, and under
//! `--missing drop` with every column.

use super::context::Context;
use super::encoding::Arrival;
use super::expression::ColumnId;
use super::term::Role;
use super::vectors::Vectors;
use super::word_encoder::Texts;
use crate::runtime::error::Result;
use crate::settings::Missing;
use crate::source::Batch;
use crate::tally::Tally;
use crate::tile::Tile;

pub(super) struct RowFilter<'a> {
    /// That of all the batch's rows.
    pub context: Context<'a>,
    pub tally: &'a mut Tally,
    /// The rows of the batch that are still in, ascending.
    pub kept: &'a mut Vec<u32>,
}

impl RowFilter<'_> {
    pub fn run(&mut self, batch: &Batch) -> Result<()> {
        self.kept.clear();
        self.kept.extend(self.context.rows);
        self.keep_window(&batch.tile)?;
        self.keep_weighted(&batch.tile)?;
        self.keep_with_targets(&batch.tile);
        if self.context.encoding.recipe.pass.missing != Missing::Mean {
            self.keep_complete(batch)?;
        }
        Ok(())
    }

    /// Keeps the rows that pass `test`, and returns how many did not.
    fn keep(&mut self, test: impl Fn(usize) -> bool) -> u64 {
        let before = self.kept.len();
        self.kept.retain(|&row| test(row as usize));
        (before - self.kept.len()) as u64
    }

    fn keep_window(&mut self, tile: &Tile) -> Result<()> {
        let encoding = self.context.encoding;
        let (Some(column), Some(clock)) = (encoding.time, &encoding.recipe.pass.clock) else { return Ok(()) };
        let times = &tile.numbers.column(column)[..tile.rows];
        // In scoring, a time that picks no rows is only drawn.
        if !clock.has_window() && !self.context.known.is_empty() {
            return Ok(());
        }
        if let Some(row) = times.iter().position(|time| time.is_nan()) {
            return Err(self.context.error(row, &clock.column, "the time is missing; give every row one"));
        }
        let earliest = times.iter().copied().fold(f64::INFINITY, f64::min);
        let latest = times.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        self.tally.note_times((earliest, latest));
        self.keep(|row| clock.window.contains(&times[row]));
        Ok(())
    }

    fn keep_weighted(&mut self, tile: &Tile) -> Result<()> {
        let encoding = self.context.encoding;
        let (Some(column), Some(name)) = (encoding.weight, &encoding.recipe.pass.weight) else { return Ok(()) };
        let weights = tile.numbers.column(column);
        if let Some(row) =
            self.kept.iter().map(|&row| row as usize).find(|&row| !(0.0..f64::INFINITY).contains(&weights[row]))
        {
            let fault = match weights[row] {
                weight if weight.is_nan() => "missing".to_owned(),
                weight if weight < 0.0 => format!("negative ({weight})"),
                _ => "infinite".to_owned(),
            };
            return Err(self.context.error(row, name, format!("the weight is {fault}; give a number of 0 or more")));
        }
        self.tally.skipped.zero_weight += self.keep(|row| weights[row] > 0.0);
        Ok(())
    }

    fn keep_with_targets(&mut self, tile: &Tile) {
        for column in self.context.encoding.target_columns() {
            if !tile.numbers.is_finite(column, tile.rows) {
                let target = tile.numbers.column(column);
                self.tally.skipped.missing_target += self.keep(|row| !target[row].is_nan());
            }
        }
    }

    fn keep_complete(&mut self, batch: &Batch) -> Result<()> {
        let recipe = &self.context.encoding.recipe;
        for (id, column) in recipe.terms.each_column() {
            let missing_rows = self.rows_without(id, batch).map_err(|error| error.in_column(&column.name))?;
            let Some(&first) = missing_rows.first() else { continue };
            if recipe.pass.missing == Missing::Error {
                let message = "the value is missing; fill it in, or give --missing mean or --missing drop";
                return Err(self.context.error(first as usize, &column.name, message));
            }
            self.tally.skipped.missing_feature += self.keep(|row| missing_rows.binary_search(&(row as u32)).is_err());
        }
        Ok(())
    }

    /// The kept rows in which a column is missing, or any element of it is.
    fn rows_without(&self, column: ColumnId, batch: &Batch) -> Result<Vec<u32>> {
        let those = |is_missing: &dyn Fn(usize) -> bool| {
            self.kept.iter().copied().filter(|&row| is_missing(row as usize)).collect()
        };
        let tile = &batch.tile;
        match (&self.context.encoding.arrivals[column.index()], self.context.encoding.recipe.terms[column].role) {
            (Arrival::Numbers(columns), _) => {
                let suspects = Vec::from_iter(columns.clone().filter(|&j| !tile.numbers.is_finite(j, tile.rows)));
                if suspects.is_empty() {
                    return Ok(Vec::new());
                }
                Ok(those(&|row| suspects.iter().any(|&j| tile.numbers.column(j)[row].is_nan())))
            }
            (&Arrival::Array(array), role @ Role::Vector { .. }) => {
                let vectors = Vectors::new(&batch.arrays[array], role.elements())?;
                Ok(those(&|row| vectors.is_missing(row)))
            }
            (&Arrival::Array(array), Role::Words { .. }) => {
                let texts = Texts::new(&batch.arrays[array], self.context.meaning)?;
                Ok(those(&|row| texts.get(row).is_none()))
            }
            (Arrival::Array(_), _) => {
                let flags = Context { rows: self.kept, ..self.context }.are_missing(column, batch)?;
                Ok(self.kept.iter().zip(flags).filter(|&(_, flag)| flag == 1).map(|(&row, _)| row).collect())
            }
        }
    }
}
