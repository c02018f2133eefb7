//! Turns a batch of decoded columns into a tile: reads its times, drops the rows that are not used, and adds the
//! computed terms, the weights, the vectors, the levels, the cells, the classes, the groups and the folds.

use std::ops::Range;

use super::cell_encoder::CellEncoder;
use super::encoding::Encoding;
use super::evaluate::{compute_terms, find_missing};
use super::folds::{RandomFolds, fold_of_value};
use super::hints;
use super::keys::KeyEncoder;
use super::layout::Place;
use super::levels::{Lookup, Namer};
use super::periods::find_periods;
use super::rows::RowFilter;
use super::spreads::{is_sampled, note_spreads};
use super::term::{Factor, TermId};
use super::times::TimeEncoder;
use super::vectors::Vectors;
use super::watching::Watcher;
use super::word_encoder::WordEncoder;
use crate::kernel::Double;
use crate::runtime::error::Result;
use crate::source::meaning::{Cell, KnownLevels, Meaning, Naming};
use crate::source::{Batch, Form, Locate};
use crate::tally::Tally;
use crate::tile::Tile;

/// The encoder of one unit.
pub struct Encoder<'a> {
    encoding: &'a Encoding,
    namer: Namer<'a>,
    pub tally: Tally,
    /// The rows of the batch that are in the tile.
    kept: Vec<u32>,
    /// One for each array of the batch.
    lookups: Vec<Lookup>,
    times: TimeEncoder,
    cells: CellEncoder,
    words: WordEncoder,
    keys: KeyEncoder<'a>,
    watcher: Watcher,
    /// The unit's place in its file.
    unit: usize,
    tiles: usize,
    random_folds: Option<RandomFolds>,
}

impl<'a> Encoder<'a> {
    /// `known` has a model's levels for each of its categorical columns, and then for each key column, if the rows are to be scored.
    pub fn new(
        encoding: &'a Encoding,
        meaning: &'a Meaning,
        known: &'a [Option<KnownLevels<'a>>],
        unit: usize,
    ) -> Self {
        let namer = Namer { terms: &encoding.recipe.terms, meaning, known };
        Self {
            encoding,
            namer,
            keys: KeyEncoder::new(encoding, namer),
            watcher: Watcher::default(),
            tally: Tally::default(),
            kept: Vec::new(),
            lookups: (0..encoding.request.arrays).map(|_| Lookup::default()).collect(),
            times: TimeEncoder::default(),
            cells: CellEncoder::default(),
            words: WordEncoder::default(),
            unit,
            tiles: 0,
            random_folds: None,
        }
    }

    pub fn encode(&mut self, batch: &mut Batch, locate: Locate) -> Result<()> {
        let encoding = self.encoding;
        self.times.read(encoding, self.namer.meaning, batch, locate)?;
        self.blank_declared_missing(&mut batch.tile);
        self.keys.read_label(batch, locate)?;
        RowFilter { encoding, namer: self.namer, locate, tally: &mut self.tally, kept: &mut self.kept }.run(batch)?;
        let tile = &mut batch.tile;
        if self.kept.len() < tile.rows {
            tile.numbers.retain(&self.kept);
            tile.rows = self.kept.len();
        }
        if tile.rows == 0 {
            return Ok(());
        }
        self.times.place(encoding, tile, (&self.kept, locate), &mut self.tally)?;
        let is_training = encoding.shape().targets > 0 && self.namer.known.is_empty();
        if is_training {
            note_spreads(encoding, tile, self.tiles, &mut self.tally);
        }
        self.mark_missing_levels(batch, locate)?;
        let tile = &mut batch.tile;
        let compute = if tile.numbers.is_precise() { compute_terms::<Double> } else { compute_terms::<f64> };
        compute(encoding, tile).map_err(|bad| bad.located(&self.kept, locate))?;
        self.add_weights(tile);
        tile.sparse.clear();
        tile.unseen_squares.clear();
        for &term in &encoding.vectors {
            match encoding.layout.terms[term].factors[0] {
                Factor::Words { .. } => {
                    self.words.add((encoding, self.namer.meaning), term, batch, &self.kept, &mut self.tally)?
                }
                _ => self.add_vectors(term, batch, locate)?,
            }
        }
        self.add_levels(batch, locate)?;
        self.keys.write_classes(&mut batch.tile, &self.kept, &mut self.tally)?;
        self.keys.write_groups(batch, &self.kept, locate, &mut self.tally)?;
        if is_training {
            self.watcher.note(encoding, &batch.tile, is_sampled(self.tiles, &self.tally), &mut self.tally);
            self.tiles += 1;
        }
        find_missing(encoding, &mut batch.tile, &mut self.tally).map_err(|bad| bad.located(&self.kept, locate))?;
        self.add_keys(batch, locate)?;
        if self.tally.rows == 0 {
            self.tally.glances = hints::glance(encoding, &batch.tile);
            self.tally.has_few_targets = hints::has_few_targets(encoding, &batch.tile);
        }
        self.tally.rows += batch.tile.rows as u64;
        Ok(())
    }

    /// Writes `missing(column)` for each categorical column of which a term has that.
    fn mark_missing_levels(&self, batch: &mut Batch, locate: Locate) -> Result<()> {
        let terms = self.namer.terms;
        for (&column, &derived) in self.encoding.derived.iter().filter(|(column, _)| terms[**column].role.has_levels())
        {
            let flags =
                self.namer.are_missing(column, batch.values(self.encoding.array(column)), &self.kept, locate)?;
            for (value, is_missing) in batch.tile.numbers.column_mut(derived).iter_mut().zip(flags) {
                *value = is_missing.into();
            }
        }
        Ok(())
    }

    /// Turns the numbers of `--na-values` into NaN.
    fn blank_declared_missing(&self, tile: &mut Tile) {
        let meaning = self.namer.meaning;
        if meaning.missing_numbers.is_empty() {
            return;
        }
        for (_, form) in &self.encoding.request.columns {
            let columns = match *form {
                Form::Number(column) => column..column + 1,
                Form::List { first, width } => first..first + width,
                Form::Levels(_) | Form::Raw(_) => continue,
            };
            for column in columns {
                if meaning.blank_missing_numbers(&mut tile.numbers.column_mut(column)[..tile.rows]) {
                    tile.numbers.note_finite(column..column + 1, false);
                }
            }
        }
    }

    fn add_weights(&mut self, tile: &mut Tile) {
        tile.weights.clear();
        if let Some(column) = self.encoding.weight {
            tile.weights.extend(&tile.numbers.column(column)[..tile.rows]);
        }
        let Some(column) = self.encoding.time else { return };
        let times = &tile.numbers.column(column)[..tile.rows];
        let newest = times.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        self.tally.note_newest(newest);
        let Some(half_life) = self.encoding.recipe.pass.half_life() else { return };
        self.tally.periods.add(times, half_life);
        tile.decay.half_life = Some(half_life);
        tile.decay.times.clear();
        tile.decay.times.extend(times);
        tile.decay.weights.clone_from(&tile.weights);
        tile.apply_decay();
    }

    fn add_vectors(&mut self, term: TermId, batch: &mut Batch, locate: Locate) -> Result<()> {
        let layout = &self.encoding.layout;
        let id = layout.terms[term].factors[0].column();
        let column = &layout.terms[id];
        let known = column.role.elements();
        let vectors = Vectors::new(&batch.arrays[self.encoding.array(id)], known.clone())
            .map_err(|error| error.in_column(&column.name))?;
        let tile = &mut batch.tile;
        let stride = tile.numbers.stride();
        let place = layout.place(term);
        let (Place::Dense(features) | Place::Sparse(features)) = place else { unreachable!("a vector has no levels") };
        let is_dense = matches!(place, Place::Dense(_));
        if is_dense {
            tile.numbers.values_mut()[features.start * stride..features.end * stride].fill(0.0);
        }
        let indexing = Indexing::new(known, features.start);
        for (row, &batch_row) in self.kept.iter().enumerate() {
            let (indices, values) = vectors
                .row(batch_row as usize)
                .map_err(|error| error.in_column(&column.name).at(locate(batch_row as usize)))?;
            let entries = || indices.iter().copied().zip(values.iter().copied());
            let unseen = indices.iter().filter(|&&index| !indexing.is_known(index)).count();
            if unseen > 0 {
                *self.tally.unseen_indices.entry(term.index()).or_default() += unseen as u64;
                let squares = entries().filter(|&(index, _)| !indexing.is_known(index)).map(|(_, x)| x * x);
                tile.unseen_squares.push((row, squares.sum()));
            }
            if !is_dense && unseen == 0 {
                tile.sparse.features.extend(indices.iter().map(|&index| indexing.feature(index)));
                tile.sparse.values.extend_from_slice(values);
            } else {
                for (index, value) in entries().filter(|&(index, _)| indexing.is_known(index)) {
                    if is_dense {
                        tile.numbers.values_mut()[indexing.feature(index) as usize * stride + row] = value;
                    } else {
                        tile.sparse.features.push(indexing.feature(index));
                        tile.sparse.values.push(value);
                    }
                }
            }
            tile.sparse.rows.resize(tile.sparse.values.len(), row as u16);
        }
        Ok(())
    }

    fn add_levels(&mut self, batch: &mut Batch, locate: Locate) -> Result<()> {
        let encoding = self.encoding;
        let namer = self.namer;
        batch.tile.codes.resize_with(encoding.shape().categories, Vec::new);
        batch.tile.values.resize_with(encoding.shape().categories, Vec::new);
        for (category, factor) in encoding.layout.categories() {
            let array = encoding.array(factor.column());
            let codes = &mut batch.tile.codes[category.0];
            let tally = &mut self.tally;
            let code_of = |cell: Cell| {
                namer.note_hashing(factor, cell, tally);
                Ok(tally.levels.intern(category, &namer.name(factor, cell)?).code)
            };
            self.lookups[array]
                .map((&batch.arrays[array], batch.holders[array]), &self.kept, locate, codes, code_of)
                .map_err(|error| error.in_column(&namer.terms[factor.column()].name))?;
            self.tally.levels.count_rows(category, codes);
        }
        self.cells.read(encoding, namer, batch, &self.kept, locate, &mut self.tally)?;
        self.cells
            .write(encoding, &mut batch.tile, &mut self.tally.levels)
            .map_err(|bad| bad.located(&self.kept, locate))?;
        hints::check_levels(encoding, &self.tally, false)
    }

    /// Gives each row its period and its fold.
    fn add_keys(&mut self, batch: &mut Batch, locate: Locate) -> Result<()> {
        if let Some((period, column)) = self.encoding.recipe.pass.period().zip(self.encoding.time) {
            let Tile { numbers, periods, rows, .. } = &mut batch.tile;
            let instants = &numbers.column(column)[..*rows];
            let times = self.times.times_for_periods(self.encoding, instants, (&self.kept, locate))?;
            find_periods(times, instants, period, periods, &mut self.tally)?;
        }
        let Some(folds) = &self.encoding.recipe.pass.folds else { return Ok(()) };
        let tile = &mut batch.tile;
        if let (Some(array), Some(column)) = (self.encoding.fold, &folds.column) {
            let fold_of = |cell: Cell| Ok(fold_of_value(&self.namer.meaning.level_name(cell, Naming::Codes), folds));
            return self.lookups[array]
                .map((&batch.arrays[array], batch.holders[array]), &self.kept, locate, &mut tile.keys, fold_of)
                .map_err(|error| error.in_column(column));
        }
        let targets = &tile.numbers.column(self.encoding.first_target)[..tile.rows];
        let random = self.random_folds.get_or_insert_with(|| RandomFolds::new(folds, self.unit, targets));
        random.assign(targets, &mut tile.keys);
        Ok(())
    }
}

/// Turns a vector's indices into features. The arithmetic wraps, so that each test is one comparison.
struct Indexing {
    first_index: u32,
    count: u32,
    first_feature: u32,
}

impl Indexing {
    fn new(known: Range<usize>, first_feature: usize) -> Self {
        Self { first_index: known.start as u32, count: known.len() as u32, first_feature: first_feature as u32 }
    }

    #[inline(always)]
    fn is_known(&self, index: i32) -> bool {
        (index as u32).wrapping_sub(self.first_index) < self.count
    }

    #[inline(always)]
    fn feature(&self, index: i32) -> u32 {
        (index as u32).wrapping_sub(self.first_index).wrapping_add(self.first_feature)
    }
}
