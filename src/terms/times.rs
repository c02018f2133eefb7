//! The times of a batch. They are read before the rows are filtered, and those that are kept are put into their zone.

use super::encoding::{Encoding, TimeArrival};
use crate::runtime::error::{Error, Result};
use crate::runtime::time::{Period, TimeUse, ZonesSeen, Zoning};
use crate::source::meaning::{Meaning, Placer, ZoneRun};
use crate::source::{Batch, Locate};
use crate::tally::Tally;
use crate::tile::Tile;

#[derive(Default)]
pub(super) struct TimeEncoder {
    /// The zones in which the batch has each of the encoding's times.
    zones: Vec<Vec<ZoneRun>>,
    clocks: Vec<f64>,
}

impl TimeEncoder {
    /// Writes each time's instant to the tile, as if in UTC where it has no zone.
    pub fn read(&mut self, encoding: &Encoding, meaning: &Meaning, batch: &mut Batch, locate: Locate) -> Result<()> {
        self.zones.clear();
        for time in &encoding.times {
            let values = (&batch.arrays[time.array], batch.holders[time.array]);
            let instants = &mut batch.tile.numbers.column_mut(time.tile_column)[..batch.tile.rows];
            let zones = meaning.read_times(&time.name, values, time.column.is_some(), locate, instants);
            self.zones.push(zones.map_err(|error| error.in_column(&time.name))?);
        }
        Ok(())
    }

    /// Puts the times of the terms into their zones. The tile has only the `kept` rows of the batch.
    pub fn place(
        &mut self,
        encoding: &Encoding,
        tile: &mut Tile,
        rows: (&[u32], Locate),
        tally: &mut Tally,
    ) -> Result<()> {
        for (time, zones) in encoding.times.iter().zip(&self.zones) {
            let Some(column) = time.column else { continue };
            let placer = placer_of(time, &encoding.recipe.terms[column].zone, time.usage)?;
            let instants = &mut tile.numbers.column_mut(time.tile_column)[..tile.rows];
            let seen = tally.zones.entry(column.index()).or_default();
            place_runs(&placer, zones, rows, instants, &mut self.clocks, seen)
                .map_err(|error| error.in_column(&time.name))?;
            if let Some(&derived) = encoding.derived.get(&column) {
                tile.numbers.column_mut(derived)[..tile.rows].copy_from_slice(&self.clocks);
            }
        }
        Ok(())
    }

    /// The times by which the rows fall into periods, given the `instants` of the pass's time column. Months go by each
    /// row's own clock, or by that of `--time-zone`.
    pub fn times_for_periods<'a>(
        &'a mut self,
        encoding: &Encoding,
        instants: &'a [f64],
        rows: (&[u32], Locate),
    ) -> Result<&'a [f64]> {
        let pass = &encoding.recipe.pass;
        let of_pass = encoding.times.iter().zip(&self.zones).find(|(time, _)| time.column.is_none());
        let (Some(Period::Months(_)), Some((time, zones))) = (pass.period(), of_pass) else { return Ok(instants) };
        let zoning = pass.time_zone.clone().map_or(Zoning::Unknown, Zoning::Zone);
        let placer = placer_of(time, &zoning, TimeUse { clock: true, instant: false })?;
        place_runs(&placer, zones, rows, &mut instants.to_vec(), &mut self.clocks, &mut ZonesSeen::default())
            .map_err(|error| error.in_column(&time.name))?;
        Ok(&self.clocks)
    }
}

fn placer_of<'a>(time: &TimeArrival, zoning: &'a Zoning, usage: TimeUse) -> Result<Placer<'a>> {
    Placer::new(zoning, usage).map_err(|message| Error::input(message).in_column(&time.name))
}

/// `zones` are by the rows of the batch, and `instants` and `clocks` by those that were kept.
fn place_runs(
    placer: &Placer,
    zones: &[ZoneRun],
    (kept, locate): (&[u32], Locate),
    instants: &mut [f64],
    clocks: &mut Vec<f64>,
    seen: &mut ZonesSeen,
) -> Result<()> {
    clocks.resize(instants.len(), f64::NAN);
    let mut start = 0;
    for run in zones {
        let length = kept[start..].iter().take_while(|&&row| (row as usize) < run.end).count();
        let end = start + length;
        placer
            .place(&run.zone, &mut instants[start..end], &mut clocks[start..end], seen)
            .map_err(|misplaced| Error::input(misplaced.message).at(locate(kept[start + misplaced.row] as usize)))?;
        start = end;
    }
    Ok(())
}
