//! The passes at a fit: a measure of all the rows, or of each group's rows at that group's fit.

use std::collections::BTreeMap;

use crate::pass::{Done, Each, Merger, Pass, Task};
use crate::runtime::error::Result;
use crate::scan::{AtFit, Codes};
use crate::source::blob::changed;
use crate::source::{Batch, Source};
use crate::tally::{Category, LevelId, Levels, Tally};
use crate::tile::Tile;

const PURPOSE: &str = "scoring each row";
/// What a group's numbers take in a unit's map, beside themselves.
const ENTRY_BYTES: usize = 96;

/// The place of one of a unit's levels among those of a fit. The fit has it, unless the input has changed since.
fn place_in(fit: &AtFit, unit: &Levels, level: LevelId) -> Result<usize> {
    let same = fit.levels.find(level.category, unit.name(level)).ok_or_else(changed)?;
    Ok(fit.levels.place(same))
}

struct OfAll<'a> {
    fit: &'a AtFit,
    tile_rows: usize,
}

struct UnitOfAll {
    numbers: Vec<f64>,
    codes: Codes,
}

impl Task for OfAll<'_> {
    type Precision = f64;
    type Part = UnitOfAll;

    fn begin(&self) -> UnitOfAll {
        UnitOfAll { numbers: vec![0.0; self.fit.measure.count()], codes: Codes::default() }
    }

    fn add(&self, unit: &mut UnitOfAll, batch: &mut Batch, tally: &Tally) -> Result<()> {
        unit.codes.places.resize_with(batch.tile.codes.len(), Vec::new);
        for (category, places) in unit.codes.places.iter_mut().enumerate() {
            let category = Category(category);
            for code in places.len() as u32..tally.levels.count(category) as u32 {
                places.push(place_in(self.fit, &tally.levels, LevelId { category, code })?);
            }
        }
        self.fit.measure.add(&mut batch.tile, tally, &mut unit.codes, &mut unit.numbers);
        Ok(())
    }

    fn scratch(&self) -> usize {
        self.fit.measure.scratch(self.tile_rows) + size_of::<f64>() * self.fit.measure.count()
    }
}

pub fn measure_all(pass: Pass, fit: &AtFit) -> Result<Vec<f64>> {
    let mut numbers = vec![0.0; fit.measure.count()];
    let merge = |_, unit: UnitOfAll| {
        fit.measure.merge(&mut numbers, &unit.numbers);
        Ok(())
    };
    pass.run(PURPOSE, &OfAll { fit, tile_rows: pass.encoding.request.rows }, &mut Each { row_bytes: 0, merge })?;
    Ok(numbers)
}

struct ByGroup<'a> {
    /// The groups' names, which are sorted, and their fits.
    names: Vec<&'a str>,
    fits: Vec<&'a AtFit>,
    pass: Pass<'a>,
}

#[derive(Default)]
struct UnitByGroup {
    /// By the number of the group's fit.
    numbers: BTreeMap<usize, Vec<f64>>,
    /// One group's rows of a tile, and the places of the levels that those have.
    share: Tile,
    codes: Codes,
}

impl UnitByGroup {
    /// Finds the places of the share's levels among those of `fit`. The others keep what an earlier group left.
    fn find_places(&mut self, fit: &AtFit, levels: &Levels) -> Result<()> {
        self.codes.places.resize_with(self.share.codes.len(), Vec::new);
        for (number, (codes, places)) in self.share.codes.iter().zip(&mut self.codes.places).enumerate() {
            let category = Category(number);
            places.resize(levels.count(category), 0);
            let partial = self.share.partial_cells.iter().filter(|cells| cells.category == number);
            let whole_cells = partial.flat_map(|cells| &cells.rows).map(|(_, whole)| whole);
            for &code in codes.iter().chain(whole_cells) {
                places[code as usize] = place_in(fit, levels, LevelId { category, code })?;
            }
        }
        Ok(())
    }
}

impl Task for ByGroup<'_> {
    type Precision = f64;
    type Part = UnitByGroup;

    fn begin(&self) -> UnitByGroup {
        let request = &self.pass.encoding.request;
        UnitByGroup { share: Tile::new::<f64>(request.rows, request.numbers), ..UnitByGroup::default() }
    }

    fn add(&self, unit: &mut UnitByGroup, batch: &mut Batch, tally: &Tally) -> Result<()> {
        let tile = &batch.tile;
        let group_of = |row: &u32| tile.groups[*row as usize];
        let mut sorted = Vec::from_iter(0..tile.rows as u32);
        sorted.sort_by_key(group_of);
        for rows in sorted.chunk_by(|a, b| group_of(a) == group_of(b)) {
            let name = tally.groups.name(LevelId { category: Tally::GROUPS, code: group_of(&rows[0]) });
            let Ok(number) = self.names.binary_search(&name) else { continue };
            let fit = self.fits[number];
            tile.split(&mut [(rows, &mut unit.share)]);
            unit.find_places(fit, &tally.levels)?;
            let numbers = unit.numbers.entry(number).or_insert_with(|| vec![0.0; fit.measure.count()]);
            fit.measure.add(&mut unit.share, tally, &mut unit.codes, numbers);
        }
        Ok(())
    }

    fn end(&self, unit: &mut UnitByGroup) {
        unit.share = Tile::default();
        unit.codes = Codes::default();
    }

    fn scratch(&self) -> usize {
        let rows = self.pass.encoding.request.rows;
        let largest = self.fits.iter().map(|fit| fit.measure.scratch(rows)).max();
        Pass::tile_bytes::<f64>(self.pass.encoding) + largest.unwrap_or(0)
    }
}

struct GroupTotals<'a> {
    fits: &'a [&'a AtFit],
    numbers: Vec<Vec<f64>>,
    /// The most memory that one group's numbers take.
    group_bytes: usize,
}

impl Merger<UnitByGroup> for GroupTotals<'_> {
    fn held(&self) -> usize {
        self.fits.len() * self.group_bytes
    }

    fn result_bytes(&self, rows: u64) -> usize {
        self.fits.len().min(rows as usize) * self.group_bytes
    }

    fn merge(&mut self, _: &Source, done: Done<UnitByGroup>) -> Result<()> {
        for (number, more) in done.part.numbers {
            self.fits[number].measure.merge(&mut self.numbers[number], &more);
        }
        Ok(())
    }
}

/// The numbers of each group, in the order of their names. The rows of other groups are passed over.
pub fn measure_groups(pass: Pass, fits: &BTreeMap<String, AtFit>) -> Result<Vec<Vec<f64>>> {
    let task = ByGroup { names: fits.keys().map(String::as_str).collect(), fits: fits.values().collect(), pass };
    let numbers = Vec::from_iter(fits.values().map(|fit| vec![0.0; fit.measure.count()]));
    let group_bytes = ENTRY_BYTES + size_of::<f64>() * numbers.iter().map(Vec::len).max().unwrap_or(0);
    let mut totals = GroupTotals { fits: &task.fits, numbers, group_bytes };
    pass.run(PURPOSE, &task, &mut totals)?;
    Ok(totals.numbers)
}
