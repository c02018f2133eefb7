//! The times of a batch. They are read before the rows are filtered, and those that are kept are put into their zone.

use super::context::Context;
use super::periods::find_periods;
use crate::runtime::error::{Error, Result};
use crate::runtime::time::{Period, ZonesSeen, Zoning};
use crate::source::Batch;
use crate::source::meaning::{Placer, ZoneRun};
use crate::tally::Tally;
use crate::tile::Tile;

#[derive(Default)]
pub(super) struct TimeEncoder {
    /// The zones in which the batch has each of the encoding's times, by the rows of the batch.
    zones: Vec<Vec<ZoneRun>>,
    clocks: Vec<f64>,
}

impl TimeEncoder {
    /// Writes each time's instant to the tile, as if in UTC where it has no zone.
    pub fn read(&mut self, context: Context, batch: &mut Batch) -> Result<()> {
        self.zones.clear();
        for time in &context.encoding.times {
            let values = (&batch.arrays[time.array], batch.holders[time.array]);
            let instants = &mut batch.tile.numbers.column_mut(time.tile_column)[..batch.tile.rows];
            let zones = context.meaning.read_times(&time.name, values, time.column.is_some(), context.locate, instants);
            self.zones.push(zones.map_err(|error| error.in_column(&time.name))?);
        }
        Ok(())
    }

    /// Puts the times of the terms into their zones.
    pub fn place(&mut self, context: Context, tile: &mut Tile, tally: &mut Tally) -> Result<()> {
        let encoding = context.encoding;
        for (number, time) in encoding.times.iter().enumerate() {
            let Some(column) = time.column else { continue };
            let instants = &mut tile.numbers.column_mut(time.tile_column)[..tile.rows];
            let seen = tally.zones.entry(column.index()).or_default();
            self.place_one(context, number, &encoding.recipe.terms[column].zone, instants, seen)?;
            if let Some(&derived) = encoding.derived.get(&column) {
                tile.numbers.column_mut(derived)[..tile.rows].copy_from_slice(&self.clocks);
            }
        }
        Ok(())
    }

    /// Gives each row its period of the backtest. Months go by each row's own clock, or by that of `--time-zone`.
    pub fn write_periods(&mut self, context: Context, tile: &mut Tile, tally: &mut Tally) -> Result<()> {
        let encoding = context.encoding;
        let Some((period, column)) = encoding.recipe.pass.period().zip(encoding.time) else { return Ok(()) };
        let instants = &tile.numbers.column(column)[..tile.rows];
        if !matches!(period, Period::Months(_)) {
            return find_periods(instants, instants, period, &mut tile.periods, tally);
        }
        let zoning = encoding.recipe.pass.time_zone.clone().map_or(Zoning::Unknown, Zoning::Zone);
        // The pass's time column is the last of the times.
        self.place_one(context, encoding.times.len() - 1, &zoning, &mut instants.to_vec(), &mut ZonesSeen::default())?;
        find_periods(&self.clocks, instants, period, &mut tile.periods, tally)
    }

    /// Puts the `instants` of the time with this number into `zoning`, and sets `clocks` to what they show there.
    fn place_one(
        &mut self,
        context: Context,
        number: usize,
        zoning: &Zoning,
        instants: &mut [f64],
        seen: &mut ZonesSeen,
    ) -> Result<()> {
        let time = &context.encoding.times[number];
        let placer = Placer::new(zoning, time.usage).map_err(|message| Error::input(message).in_column(&time.name))?;
        self.clocks.resize(instants.len(), f64::NAN);
        let mut start = 0;
        for run in &self.zones[number] {
            let end = start + context.rows[start..].iter().take_while(|&&row| (row as usize) < run.end).count();
            let placed = placer.place(&run.zone, &mut instants[start..end], &mut self.clocks[start..end], seen);
            placed.map_err(|misplaced| context.error(start + misplaced.row, &time.name, misplaced.message))?;
            start = end;
        }
        Ok(())
    }
}
