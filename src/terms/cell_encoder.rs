//! Finds each row's levels, its cells, and their values.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::cells::{GAP_CELL, knot_in, knot_part, partial_cell, push_part};
use super::context::Context;
use super::curve::{Curve, Knots, between_knots};
use super::encoding::CellTerm;
use super::evaluate::{OVERFLOW, evaluate};
use super::grid::in_interval;
use super::layout::Place;
use super::levels::{Combinations, Lookup, UNKNOWN};
use super::term::Factor;
use crate::runtime::error::Result;
use crate::source::Batch;
use crate::source::meaning::Cell;
use crate::tally::{Category, Extent, Extents, GridInterval, Interner, LevelId, Levels, Tally};
use crate::tile::{PartialCells, Tile};

/// One factor in the rows of a tile. It is worked out once, however many terms have it.
#[derive(Default)]
struct FactorRows {
    /// Each row's level, the knot on its left, or under an open curve the code of its interval.
    codes: Vec<u32>,
    /// Each row's number, or the hat of the knot on its right. NaN if it is missing.
    values: Vec<f64>,
    /// The unit's levels so far, by their codes: as names, or as the bits of numbers or of intervals' numbers.
    names: Interner,
    numbers: IndexSet<u64, RandomState>,
    lookup: Lookup,
}

#[derive(Default)]
pub(super) struct CellEncoder {
    /// For each category, if it is of a column's levels.
    lookups: Vec<Lookup>,
    factors: Vec<FactorRows>,
    /// For each term, the combinations of codes that it has met, and the cell of each in each of its categories.
    terms: Vec<(Combinations, Vec<u32>)>,
}

impl FactorRows {
    /// Finds each row's interval of a grid, and notes where the rows lie in those.
    fn set_intervals(&mut self, column: usize, step: f64, extents: &mut Extents) {
        let mut of_tile = Vec::new();
        let mut last = None;
        for value in &mut self.values {
            let (number, hat) = in_interval(*value, step);
            let code = match last {
                Some((known, code)) if known == number => code,
                _ => self.numbers.insert_full(number as u64).0,
            };
            last = Some((number, code));
            if !value.is_nan() {
                of_tile.resize(self.numbers.len(), Extent::EMPTY);
                of_tile[code].merge(Extent::of(*value + 0.0));
            }
            self.codes.push(code as u32);
            *value = hat;
        }
        for (&number, extent) in self.numbers.iter().zip(of_tile).filter(|(_, extent)| extent.rows > 0) {
            extents.add(GridInterval { column, step, number: number as i64 }, extent);
        }
    }

    fn set_numbers(&mut self, factor: &Factor, numbers: Vec<f64>, extents: &mut Extents) {
        self.values = numbers;
        self.codes.clear();
        match factor {
            Factor::Curve(curve @ Curve { knots: Knots::Grid(grid), .. }) if curve.is_open() => {
                self.set_intervals(factor.column().index(), grid.step.0, extents);
            }
            Factor::Curve(curve) => {
                let knots = curve.knots();
                self.codes.extend(self.values.iter_mut().map(|value| {
                    let (left, share) = between_knots(*value, knots);
                    *value = share;
                    left as u32
                }));
            }
            Factor::Codes(_) => {
                // Every NaN is one level, and so are 0 and -0.
                let bits =
                    self.values.drain(..).map(|value| if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits());
                self.codes.extend(bits.map(|bits| self.numbers.insert_full(bits).0 as u32));
            }
            _ => {}
        }
    }
}

/// A term's factors, each with its rows.
type Factors<'a> = [(&'a Factor, &'a FactorRows)];

fn cell_name(factors: &Factors, row: usize, category: usize) -> String {
    let mut name = String::new();
    let mut curves = 0..;
    for (factor, rows) in factors {
        match factor {
            Factor::Number(_) => {}
            Factor::Curve(curve) if curve.is_open() => {
                curves.next();
                push_part(&mut name, &(rows.numbers[rows.codes[row] as usize] as i64).to_string());
            }
            Factor::Curve(_) => {
                let knot = knot_in(category, curves.next().unwrap_or(0), rows.codes[row]);
                push_part(&mut name, &knot_part(knot as usize));
            }
            Factor::Codes(codes) => {
                push_part(&mut name, &codes.level_name(f64::from_bits(rows.numbers[rows.codes[row] as usize])));
            }
            _ => push_part(&mut name, rows.names.get(rows.codes[row])),
        }
    }
    name
}

/// The value of each row's cell in one category, which is NaN where a factor is missing.
fn cell_values(factors: &Factors, category: usize, to: &mut [f64]) {
    let mut curves = 0..;
    for (factor, rows) in factors {
        match factor {
            Factor::Number(_) => to.iter_mut().zip(&rows.values).for_each(|(to, value)| *to *= value),
            Factor::Curve(curve) if curve.is_open() => {
                let is_right = (category >> curves.next().unwrap_or(0)) & 1 == 1;
                for (to, &share) in to.iter_mut().zip(&rows.values) {
                    *to *= if is_right { share } else { 1.0 - share };
                }
            }
            Factor::Curve(_) => {
                let curve = curves.next().unwrap_or(0);
                for ((to, &share), &left) in to.iter_mut().zip(&rows.values).zip(&rows.codes) {
                    *to *= if knot_in(category, curve, left) == left { 1.0 - share } else { share };
                }
            }
            _ => {}
        }
    }
}

/// Moves each row of a category that lacks a number to a partial cell. `numbers` are the tile's columns of those.
fn move_to_partial_cells(tile: &mut Tile, category: Category, numbers: &[usize], levels: &mut Levels) {
    for (missing, rows) in tile.rows_by_missing(numbers) {
        let gap_cell = levels.find(category, GAP_CELL).map(|cell| cell.code);
        let codes = &mut tile.codes[category.0];
        let rows = rows.into_iter().map(|row| (row, codes[row as usize]));
        let rows = Vec::from_iter(rows.filter(|&(_, whole)| Some(whole) != gap_cell));
        let mut partial_codes = HashMap::<_, _, RandomState>::default();
        for &(row, code) in &rows {
            codes[row as usize] = *partial_codes.entry(code).or_insert_with(|| {
                let places = (0..numbers.len()).filter(|&place| missing.contains(&numbers[place]));
                let name = partial_cell(levels.name(LevelId { category, code }), places);
                levels.intern(category, &name).code
            });
        }
        tile.partial_cells.push(PartialCells { category: category.0, missing, rows });
    }
}

impl CellEncoder {
    /// Writes the levels and the cells of a batch to its tile, and counts them.
    pub fn write(&mut self, context: Context, batch: &mut Batch, tally: &mut Tally) -> Result<()> {
        let encoding = context.encoding;
        let categories = encoding.shape().categories;
        self.lookups.resize_with(categories, Lookup::default);
        batch.tile.codes.resize_with(categories, Vec::new);
        batch.tile.values.resize_with(categories, Vec::new);
        let layout = &encoding.layout;
        for (category, factor) in layout.categories().filter(|&(category, _)| encoding.makes(layout.term_of(category)))
        {
            let mut codes = std::mem::take(&mut batch.tile.codes[category.0]);
            self.lookups[category.0].prefetcher = tally.levels.prefetcher(category);
            let code_of = |cell: Cell| {
                context.note_hashing(factor, cell, tally);
                Ok(tally.levels.intern(category, &context.level_name(factor, cell)?).code)
            };
            self.lookups[category.0].map(context, batch, encoding.array(factor.column()), &mut codes, code_of)?;
            tally.levels.count_rows(category, &codes);
            batch.tile.codes[category.0] = codes;
        }
        self.read_factors(context, batch, tally)?;
        self.write_cells(context, &mut batch.tile, &mut tally.levels)
    }

    fn read_factors(&mut self, context: Context, batch: &Batch, tally: &mut Tally) -> Result<()> {
        let encoding = context.encoding;
        self.factors.resize_with(encoding.cell_factors.len(), FactorRows::default);
        for (factor, rows) in encoding.cell_factors.iter().zip(&mut self.factors) {
            if let Some(expression) = factor.expression() {
                rows.set_numbers(factor, evaluate(expression, context, &batch.tile)?, &mut tally.extents);
                if matches!(factor, Factor::Number(_)) && !encoding.layout.crossed.is_empty() {
                    // A partial cell has the product of the other numbers.
                    rows.values.iter_mut().for_each(|value| *value = if value.is_nan() { 1.0 } else { *value });
                }
                continue;
            }
            let FactorRows { codes, names, lookup, .. } = rows;
            lookup.map(context, batch, encoding.array(factor.column()), codes, |cell| {
                context.note_hashing(factor, cell, tally);
                Ok(names.intern(&context.level_name(factor, cell)?))
            })?;
        }
        Ok(())
    }

    fn write_cells(&mut self, context: Context, tile: &mut Tile, levels: &mut Levels) -> Result<()> {
        let encoding = context.encoding;
        self.terms.resize_with(encoding.cell_terms.len(), Default::default);
        tile.partial_cells.clear();
        let terms = &encoding.layout.terms;
        for (CellTerm { id, factors, numbers }, (combinations, cells)) in
            encoding.cell_terms.iter().zip(&mut self.terms)
        {
            let Place::Cells { categories, gap } = encoding.layout.place(*id) else { unreachable!("it has cells") };
            let factors = Vec::from_iter(factors.iter().map(|&k| (&encoding.cell_factors[k], &self.factors[k])));
            let mut gaps = Vec::new();
            if let Some(gap) = *gap {
                for (place, values) in tile.values[categories.clone()].iter_mut().enumerate() {
                    values.clear();
                    values.resize(tile.rows, 1.0);
                    cell_values(&factors, place, values);
                    if let Some(row) = values.iter().position(|value| value.is_infinite()) {
                        return Err(context.error(row, &terms.name_of(&terms[*id]), OVERFLOW));
                    }
                }
                gaps.extend((0..tile.rows).filter(|&row| tile.values[categories.start][row].is_nan()));
                let is_gap = tile.numbers.column_mut(gap);
                is_gap.fill(0.0);
                gaps.iter().for_each(|&row| is_gap[row] = 1.0);
            }

            // The gaps of an open curve that stands alone are to become those of its ramps, so their cell keeps their sums.
            let in_gap = f64::from(factors.len() == 1);
            let keyed = factors.iter().filter(|(factor, _)| !matches!(factor, Factor::Number(_)));
            let mut of_rows = Vec::new();
            combinations.find(keyed.map(|(_, rows)| &rows.codes), &mut of_rows);
            let count = of_rows.iter().max().map_or(0, |&last| last as usize + 1);
            cells.resize(cells.len().max(count * categories.len()), UNKNOWN);
            for (place, category) in categories.clone().map(Category).enumerate() {
                let mut gaps = gaps.iter().copied().peekable();
                let values = &mut tile.values[category.0];
                let codes = &mut tile.codes[category.0];
                codes.clear();
                codes.extend(of_rows.iter().enumerate().map(|(row, &combination)| {
                    if gaps.next_if_eq(&row).is_some() {
                        values[row] = in_gap;
                        return levels.intern(category, GAP_CELL).code;
                    }
                    let cell = &mut cells[combination as usize * categories.len() + place];
                    if *cell == UNKNOWN {
                        *cell = levels.intern(category, &cell_name(&factors, row, place)).code;
                    }
                    *cell
                }));
                levels.count_rows(category, codes);
                move_to_partial_cells(tile, category, numbers, levels);
            }
        }
        Ok(())
    }
}
