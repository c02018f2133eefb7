//! Turns a batch into a tile: checks values, drops unusable rows, and adds weights, powers,
//! products, levels and folds.

use std::borrow::Cow;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::levels::Lookup;
use super::vectors::Vectors;
use super::{Encoding, Feature, Part, Role, Storage, hints};
use crate::kernel::{Double, Real};
use crate::runtime::error::{Error, Result};
use crate::settings::Missing;
use crate::source::meaning::{Cell, KnownLevels, Meaning, Naming};
use crate::source::{Batch, Form, Locate};
use crate::tally::{Group, Tally};
use crate::tile::{Gaps, Tile, power_of_two};

/// The encoder of one unit.
pub struct Encoder<'a> {
    encoding: &'a Encoding,
    namer: Namer<'a>,
    pub tally: Tally,
    /// The rows of the batch that are in the tile.
    kept: Vec<u32>,
    /// One for each array of the batch.
    lookups: Vec<Lookup>,
    /// The unit's place in its file.
    number: u64,
    /// Deals the folds, and those left of the present deal.
    dealer: Option<fastrand::Rng>,
    deck: Vec<u32>,
}

/// Gives the value of a categorical column the name of its level.
#[derive(Clone, Copy)]
struct Namer<'a> {
    meaning: &'a Meaning,
    /// In scoring, the model's levels for each categorical column. In training there are none.
    known: &'a [KnownLevels<'a>],
}

impl<'a> Namer<'a> {
    /// The name is empty for a missing value.
    fn name<'b>(self, role: Role, category: usize, cell: Cell<'b>) -> Result<Cow<'b, str>, String>
    where
        'a: 'b,
    {
        if let Some(known) = self.known.get(category).filter(|_| role.buckets().is_none()) {
            return known.resolve(cell, self.meaning);
        }
        let name = self.meaning.level_name(cell, role.naming());
        Ok(match role.buckets() {
            Some(buckets) if !name.is_empty() => format!("#{}", xxh3_64(name.as_bytes()) % u64::from(buckets)).into(),
            _ => name,
        })
    }
}

impl<'a> Encoder<'a> {
    /// `known` has a model's levels for each of its categorical columns, if the rows are to be scored.
    pub fn new(encoding: &'a Encoding, meaning: &'a Meaning, known: &'a [KnownLevels<'a>], unit: usize) -> Self {
        let lookups = (0..encoding.request.arrays).map(|_| Lookup::default()).collect();
        Self {
            encoding,
            namer: Namer { meaning, known },
            tally: Tally::default(),
            kept: Vec::new(),
            lookups,
            number: unit as u64,
            dealer: None,
            deck: Vec::new(),
        }
    }

    pub fn encode(&mut self, batch: &mut Batch, locate: Locate) -> Result<()> {
        self.read_values(batch, locate)?;
        self.kept.clear();
        self.kept.extend(0..batch.tile.rows as u32);
        self.keep_window(&batch.tile, locate)?;
        self.keep_weighted(&batch.tile, locate)?;
        self.keep_targeted(&batch.tile);
        self.keep_complete(batch, locate)?;
        let tile = &mut batch.tile;
        if self.kept.len() < tile.rows {
            tile.numbers.retain(&self.kept);
            tile.rows = self.kept.len();
        }
        if tile.rows == 0 {
            return Ok(());
        }
        match tile.numbers.is_precise() {
            true => self.expand::<Double>(tile),
            false => self.expand::<f64>(tile),
        }
        self.weigh(tile);
        self.add_vectors(batch, locate)?;
        self.find_gaps(&mut batch.tile, locate)?;
        self.add_levels(batch, locate)?;
        self.add_folds(batch, locate)?;
        if self.tally.rows == 0 {
            self.tally.glances = hints::glance(self.encoding, &batch.tile);
        }
        self.tally.rows += batch.tile.rows as u64;
        Ok(())
    }

    /// Writes the times to the tile, and turns the numbers of `--na-values` into NaN.
    fn read_values(&self, batch: &mut Batch, locate: Locate) -> Result<()> {
        let meaning = self.namer.meaning;
        let (numbers, rows) = (&mut batch.tile.numbers, batch.tile.rows);
        for slot in &self.encoding.times {
            let seconds = &mut numbers.column_mut(slot.column)[..rows];
            meaning
                .put_times(&slot.name, &batch.arrays[slot.array], batch.holders[slot.array], locate, seconds)
                .map_err(|error| error.in_column(&slot.name))?;
        }
        if meaning.missing_numbers.is_empty() {
            return Ok(());
        }
        for (_, form) in &self.encoding.request.columns {
            let columns = match *form {
                Form::Number(j) => j..j + 1,
                Form::List { first, width } => first..first + width,
                Form::Levels(_) | Form::Raw(_) => continue,
            };
            for j in columns {
                if meaning.blank_missing_numbers(&mut numbers.column_mut(j)[..rows]) {
                    numbers.note_finite(j..j + 1, false);
                }
            }
        }
        Ok(())
    }

    /// Keeps the rows that pass `test`, and returns how many did not.
    fn keep(&mut self, test: impl Fn(usize) -> bool) -> u64 {
        let before = self.kept.len();
        self.kept.retain(|&row| test(row as usize));
        (before - self.kept.len()) as u64
    }

    fn first_kept(&self, test: impl Fn(usize) -> bool) -> Option<usize> {
        self.kept.iter().map(|&row| row as usize).find(|&row| test(row))
    }

    fn keep_window(&mut self, tile: &Tile, locate: Locate) -> Result<()> {
        let (Some(j), Some(clock)) = (self.encoding.time, &self.encoding.recipe.clock) else { return Ok(()) };
        let times = &tile.numbers.column(j)[..tile.rows];
        if let Some(row) = times.iter().position(|time| time.is_nan()) {
            return Err(Error::input("the time is missing; give every row one")
                .in_column(&clock.column)
                .at(locate(row)));
        }
        let bounds = |(earliest, latest): (f64, f64), &time: &f64| (earliest.min(time), latest.max(time));
        self.tally.note_times(times.iter().fold((f64::INFINITY, f64::NEG_INFINITY), bounds));
        self.keep(|row| clock.window.contains(&times[row]));
        Ok(())
    }

    fn keep_weighted(&mut self, tile: &Tile, locate: Locate) -> Result<()> {
        let (Some(j), Some(name)) = (self.encoding.weight, &self.encoding.recipe.weight) else { return Ok(()) };
        let weights = tile.numbers.column(j);
        if let Some(row) = self.first_kept(|row| !(0.0..f64::INFINITY).contains(&weights[row])) {
            let fault = match weights[row] {
                weight if weight.is_nan() => "missing".to_owned(),
                weight if weight < 0.0 => format!("negative ({weight})"),
                _ => "infinite".to_owned(),
            };
            return Err(Error::input(format!("the weight is {fault}; give a number of 0 or more"))
                .in_column(name)
                .at(locate(row)));
        }
        self.tally.skipped.zero_weight += self.keep(|row| weights[row] > 0.0);
        Ok(())
    }

    fn keep_targeted(&mut self, tile: &Tile) {
        for j in self.encoding.shape.dense..self.encoding.shape.numbers() {
            if !tile.numbers.is_finite(j, tile.rows) {
                let target = tile.numbers.column(j);
                self.tally.skipped.missing_target += self.keep(|row| !target[row].is_nan());
            }
        }
    }

    fn keep_complete(&mut self, batch: &Batch, locate: Locate) -> Result<()> {
        let (recipe, tile) = (&self.encoding.recipe, &batch.tile);
        for (term, slot) in recipe.terms.iter().zip(&self.encoding.slots).filter(|_| recipe.missing != Missing::Mean) {
            let mut is_missing = Vec::new();
            let mut mark = |test: &dyn Fn(usize) -> bool| {
                is_missing.resize(tile.rows, 0);
                is_missing.iter_mut().enumerate().for_each(|(row, flag)| *flag |= u32::from(test(row)));
            };
            match term.role {
                Role::Vector { size, first } => {
                    let vectors = Vectors::new(&batch.arrays[slot.array], first..size)
                        .map_err(|error| error.in_column(&term.name))?;
                    mark(&|row| vectors.is_missing(row));
                }
                role if role.has_levels() => {
                    let is_empty = |cell: Cell| Ok(self.namer.name(role, slot.first, cell)?.is_empty().into());
                    let mut flags = Vec::new();
                    Lookup::default()
                        .map(batch.values(slot.array), &self.kept, locate, &mut flags, is_empty)
                        .map_err(|error| error.in_column(&term.name))?;
                    is_missing.resize(tile.rows, 0);
                    self.kept.iter().zip(flags).for_each(|(&row, flag)| is_missing[row as usize] = flag);
                }
                role => {
                    let width = if let Role::List { width } = role { width } else { 1 };
                    let columns = (slot.first..slot.first + width).filter(|&j| !tile.numbers.is_finite(j, tile.rows));
                    columns.for_each(|j| mark(&|row| tile.numbers.column(j)[row].is_nan()));
                }
            }
            match self.first_kept(|row| is_missing.get(row) == Some(&1)) {
                Some(row) if recipe.missing == Missing::Error => {
                    let message = "the value is missing; fill it in, or give --missing mean or --missing drop";
                    return Err(Error::input(message).in_column(&term.name).at(locate(row)));
                }
                Some(_) => self.tally.skipped.missing_feature += self.keep(|row| is_missing[row] == 0),
                None => {}
            }
        }
        Ok(())
    }

    /// Forms the powers and the products. A gap in a factor is a gap in them.
    fn expand<R: Real>(&self, tile: &mut Tile) {
        let (encoding, rows) = (self.encoding, tile.rows);
        if R::PRECISE {
            (0..tile.numbers.columns()).for_each(|j| tile.numbers.words_mut(j).1.fill(0.0));
        }
        let firsts = encoding.scalars.iter().map(|&term| encoding.slots[term].first);
        let powers = firsts
            .flat_map(|first| (first + 1..first + encoding.recipe.degree as usize).map(move |j| (j, j - 1, first)));
        let product = |((a, b), j): ((usize, usize), usize)| (j, encoding.slots[a].first, encoding.slots[b].first);
        for (j, a, b) in powers.chain(encoding.pairs().zip(encoding.first_product..).map(product)) {
            R::multiply_columns(&mut tile.numbers, rows, [a, b], j);
        }
    }

    fn weigh(&mut self, tile: &mut Tile) {
        tile.weights.clear();
        if let Some(j) = self.encoding.weight {
            tile.weights.extend(&tile.numbers.column(j)[..tile.rows]);
        }
        let Some(times) = self.encoding.time.map(|j| &tile.numbers.column(j)[..tile.rows]) else { return };
        let newest = times.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        self.tally.note_newest(newest);
        if let Some(half_life) = self.encoding.recipe.half_life() {
            self.tally.extras.periods.add(times, half_life);
            // A whole number of half-lives is split off, so that merging rescales exactly.
            let exponent = (newest / half_life).ceil();
            tile.weights.resize(tile.rows, 1.0);
            tile.weight_exponent = exponent as i64;
            let mut last = (f64::NAN, 0.0);
            for (weight, &time) in tile.weights.iter_mut().zip(times) {
                if time != last.0 {
                    last = (time, power_of_two((-exponent).mul_add(half_life, time) / half_life));
                }
                *weight *= last.1;
            }
        }
    }

    fn add_vectors(&mut self, batch: &mut Batch, locate: Locate) -> Result<()> {
        let tile = &mut batch.tile;
        tile.sparse.clear();
        tile.unseen_squares.clear();
        for (number, (term, slot)) in self.encoding.recipe.terms.iter().zip(&self.encoding.slots).enumerate() {
            let Role::Vector { size, first } = term.role else { continue };
            let vectors =
                Vectors::new(&batch.arrays[slot.array], first..size).map_err(|error| error.in_column(&term.name))?;
            let stride = tile.numbers.stride();
            if self.encoding.storage == Storage::Dense {
                tile.numbers.values_mut()[slot.first * stride..][..(size - first) * stride].fill(0.0);
            }
            for (row, &from) in self.kept.iter().enumerate() {
                let (indices, values) = vectors
                    .row(from as usize)
                    .map_err(|error| error.in_column(&term.name).at(locate(from as usize)))?;
                let is_known = |index: i32| (index as u32).wrapping_sub(first as u32) < (size - first) as u32;
                let feature = |index: i32| (index as u32).wrapping_add(slot.first.wrapping_sub(first) as u32);
                let unseen = indices.iter().filter(|&&index| !is_known(index)).count();
                if unseen > 0 {
                    let indicator = self.tally.intern(Group::Unseen(number as u32), "");
                    self.tally.indicators[indicator as usize] += unseen as u64;
                    let squares = indices.iter().zip(values).filter(|pair| !is_known(*pair.0)).map(|(_, x)| x * x);
                    tile.unseen_squares.push((row, squares.sum()));
                }
                let (known, entries) = (indices.iter().zip(values).filter(|pair| is_known(*pair.0)), &mut tile.sparse);
                match self.encoding.storage {
                    Storage::Dense => known
                        .for_each(|(&index, &x)| tile.numbers.values_mut()[feature(index) as usize * stride + row] = x),
                    Storage::Sparse if unseen == 0 => {
                        entries.features.extend(indices.iter().map(|&index| feature(index)));
                        entries.values.extend_from_slice(values);
                    }
                    Storage::Sparse => known.for_each(|(&index, &x)| {
                        entries.features.push(feature(index));
                        entries.values.push(x);
                    }),
                }
                entries.rows.resize(entries.values.len(), row as u16);
            }
        }
        Ok(())
    }

    fn find_gaps(&mut self, tile: &mut Tile, locate: Locate) -> Result<()> {
        tile.gaps.clear();
        for j in 0..self.encoding.shape.numbers() {
            if tile.numbers.is_finite(j, tile.rows) {
                continue;
            }
            let values = tile.numbers.column(j);
            let rows = Vec::from_iter((0..tile.rows as u32).filter(|&row| !values[row as usize].is_finite()));
            if let Some(&row) = rows.iter().find(|&&row| values[row as usize].is_infinite()) {
                let is_formed = |feature: Feature| {
                    feature.index == j && matches!(feature.part, Part::Power(2..) | Part::Product(_))
                };
                let error = Error::input(
                    match j < self.encoding.shape.dense && self.encoding.features(&Tally::default()).any(is_formed) {
                        true => "this overflows float64; lower --degree, or rescale the column",
                        false => "the value is infinite; correct it, or make it null to have it treated as missing",
                    },
                );
                return Err(error
                    .in_column(&self.encoding.number_name(j))
                    .at(locate(self.kept[row as usize] as usize)));
            }
            let indicator = self.tally.intern(Group::Gaps(j as u32), "");
            self.tally.indicators[indicator as usize] += rows.len() as u64;
            tile.gaps.push(Gaps { feature: j, indicator, rows });
        }
        Ok(())
    }

    fn add_levels(&mut self, batch: &mut Batch, locate: Locate) -> Result<()> {
        batch.tile.codes.resize_with(self.encoding.shape.categories, Vec::new);
        let terms = self.encoding.recipe.terms.iter().zip(&self.encoding.slots);
        for (term, slot) in terms.filter(|(term, _)| term.role.has_levels()) {
            let (group, codes) = (Group::Category(slot.first as u32), &mut batch.tile.codes[slot.first]);
            let intern = |cell: Cell| Ok(self.tally.intern(group, &self.namer.name(term.role, slot.first, cell)?));
            let values = (&batch.arrays[slot.array], batch.holders[slot.array]);
            self.lookups[slot.array]
                .map(values, &self.kept, locate, codes, intern)
                .map_err(|error| error.in_column(&term.name))?;
            codes.iter().for_each(|&code| self.tally.indicators[code as usize] += 1);
        }
        hints::check_levels(self.encoding, &self.tally, false)
    }

    fn add_folds(&mut self, batch: &mut Batch, locate: Locate) -> Result<()> {
        let Some(folds) = &self.encoding.recipe.folds else { return Ok(()) };
        let (tile, count) = (&mut batch.tile, folds.count);
        if let (Some(k), Some(column)) = (self.encoding.fold, &folds.column) {
            let fold = |cell: Cell| {
                let name = self.namer.meaning.level_name(cell, Naming::Codes);
                let number =
                    name.parse().unwrap_or_else(|_| i128::from(xxh3_64_with_seed(name.as_bytes(), folds.seed)));
                Ok(number.rem_euclid(count.into()) as u32)
            };
            return self.lookups[k]
                .map((&batch.arrays[k], batch.holders[k]), &self.kept, locate, &mut tile.folds, fold)
                .map_err(|error| error.in_column(column));
        }
        // Each K rows get the K folds in a fresh random order: balanced, and with no period.
        let dealer = self.dealer.get_or_insert_with(|| {
            let first_target = tile.numbers.column(self.encoding.shape.dense)[0].to_bits();
            fastrand::Rng::with_seed(xxh3_64(bytemuck::bytes_of(&[folds.seed, self.number, first_target])))
        });
        tile.folds.clear();
        while tile.folds.len() < tile.rows {
            if self.deck.is_empty() {
                self.deck.extend(0..u32::from(count));
            }
            tile.folds.push(self.deck.swap_remove(dealer.u32(..self.deck.len() as u32) as usize));
        }
        Ok(())
    }
}
