//! Turns a batch of decoded columns into a tile: reads its times, drops the rows that are not used, and adds the
//! computed terms, the kernels, the weights, the vectors, the levels, the cells, the classes, the groups and the folds.

use super::cell_encoder::CellEncoder;
use super::clusters::ClusterEncoder;
use super::comparisons::compare_levels;
use super::context::Context;
use super::encoding::Encoding;
use super::evaluate::{compute_terms, find_missing};
use super::folds::{RandomFolds, fold_of_value};
use super::hints;
use super::kernel::KernelEncoder;
use super::keys::KeyEncoder;
use super::levels::Lookup;
use super::ranges::hold_or_note;
use super::rows::RowFilter;
use super::sampling::Thinning;
use super::subset::SubsetFilter;
use super::term::Factor;
use super::times::TimeEncoder;
use super::vectors::add_vectors;
use super::watching::{Watcher, count_far_rows, note_targets};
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
    meaning: &'a Meaning,
    known: &'a [Option<KnownLevels<'a>>],
    /// The unit's place in its file.
    unit: usize,
    pub tally: Tally,
    /// What draws the rows, if the pass is over a sample.
    pub thinning: Option<Thinning>,
    steps: Steps,
}

/// What the steps keep from one batch of a unit to the next.
#[derive(Default)]
struct Steps {
    /// 0, 1, 2 and so on, and those of them that are in the tile.
    all_rows: Vec<u32>,
    kept_rows: Vec<u32>,
    subset: SubsetFilter,
    times: TimeEncoder,
    kernels: KernelEncoder,
    cells: CellEncoder,
    words: WordEncoder,
    keys: KeyEncoder,
    clusters: ClusterEncoder,
    watcher: Watcher,
    fold_lookup: Lookup,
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
        Self { encoding, meaning, known, unit, tally: Tally::default(), thinning: None, steps: Steps::default() }
    }

    pub fn encode(&mut self, batch: &mut Batch, locate: Locate) -> Result<()> {
        let Self { encoding, meaning, known, unit, ref mut tally, ref mut thinning, ref mut steps } = *self;
        steps.all_rows.extend(steps.all_rows.len() as u32..batch.tile.rows as u32);
        let context = Context { encoding, meaning, known, rows: &steps.all_rows[..batch.tile.rows], locate };
        steps.times.read(context, batch)?;
        blank_declared_missing(context, &mut batch.tile);
        steps.keys.read_label(context, batch)?;
        RowFilter { context, tally, kept: &mut steps.kept_rows }.run(batch)?;
        if let Some(subset) = &encoding.recipe.pass.subset {
            let is_in = steps.subset.test(context, subset, unit, batch)?;
            steps.kept_rows.retain(|&row| is_in[row as usize]);
        }
        if let Some(thinning) = thinning {
            thinning.apply(&mut steps.kept_rows, &batch.tile.numbers.column(encoding.first_target)[..batch.tile.rows]);
        }

        let context = Context { rows: &steps.kept_rows, ..context };
        batch.used_rows.clear();
        if context.rows.len() < batch.tile.rows {
            batch.used_rows.extend(context.rows);
            batch.tile.numbers.retain(context.rows);
            batch.tile.rows = context.rows.len();
        }
        if batch.tile.rows == 0 {
            return Ok(());
        }
        steps.times.place(context, &mut batch.tile, tally)?;
        let is_training = encoding.shape().targets > 0 && known.is_empty();
        if is_training {
            note_targets(encoding, &batch.tile, tally);
        }
        if is_training || !encoding.limits.is_empty() {
            steps.watcher.note_numbers(encoding, batch, tally);
        }
        count_far_rows(encoding, &batch.tile, tally);
        hold_or_note(encoding, &mut batch.tile, &mut tally.extents);
        mark_missing_levels(context, batch)?;
        compare_levels(context, batch)?;
        let compute = if batch.tile.numbers.is_precise() { compute_terms::<Double> } else { compute_terms::<f64> };
        compute(context, &mut batch.tile)?;
        steps.kernels.write(context, batch, tally)?;
        add_weights(encoding, &mut batch.tile, tally);
        batch.tile.sparse.clear();
        batch.tile.unseen_squares.clear();
        for &term in &encoding.vectors {
            match encoding.layout.terms[term].factors[0] {
                Factor::Words { .. } => steps.words.add(context, term, batch, tally)?,
                _ => add_vectors(context, term, batch, tally)?,
            }
        }
        steps.cells.write(context, batch, tally)?;
        hints::check_levels(encoding, tally, false)?;
        steps.keys.write_classes(context, &mut batch.tile, tally)?;
        steps.keys.write_groups(context, batch, tally)?;
        steps.clusters.write(context, batch)?;
        if is_training {
            steps.watcher.note_the_rest(encoding, &batch.tile, tally);
        }
        find_missing(context, &mut batch.tile, tally)?;
        steps.times.write_periods(context, &mut batch.tile, tally)?;
        match (&encoding.recipe.pass.folds, encoding.fold) {
            (Some(folds), Some(array)) => {
                let fold_of = |cell: Cell| Ok(fold_of_value(&meaning.level_name(cell, Naming::Codes), folds));
                let mut keys = std::mem::take(&mut batch.tile.keys);
                steps.fold_lookup.map(context, batch, array, &mut keys, fold_of)?;
                batch.tile.keys = keys;
            }
            (Some(folds), None) => {
                let targets = &batch.tile.numbers.column(encoding.first_target)[..batch.tile.rows];
                let random = steps.random_folds.get_or_insert_with(|| RandomFolds::new(folds, unit, targets));
                batch.tile.keys.clear();
                batch.tile.keys.extend((0..batch.tile.rows).map(|_| random.next_fold()));
            }
            (None, _) => {}
        }
        if tally.rows == 0 {
            tally.glances = hints::glance(encoding, &batch.tile);
            tally.has_few_targets = hints::has_few_targets(encoding, &batch.tile);
        }
        tally.rows += batch.tile.rows as u64;
        Ok(())
    }
}

/// Writes `missing(column)` for each categorical column of which a term has that.
fn mark_missing_levels(context: Context, batch: &mut Batch) -> Result<()> {
    let Encoding { derived, recipe, .. } = context.encoding;
    for (&column, &tile_column) in derived.iter().filter(|(column, _)| recipe.terms[**column].role.has_levels()) {
        let flags = context.are_missing(column, batch)?;
        for (value, is_missing) in batch.tile.numbers.column_mut(tile_column).iter_mut().zip(flags) {
            *value = is_missing.into();
        }
    }
    Ok(())
}

/// Turns the numbers of `--na-values` into NaN.
fn blank_declared_missing(Context { encoding, meaning, .. }: Context, tile: &mut Tile) {
    if meaning.missing_numbers.is_empty() {
        return;
    }
    for (_, form) in &encoding.request.columns {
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

fn add_weights(encoding: &Encoding, tile: &mut Tile, tally: &mut Tally) {
    tile.weights.clear();
    if let Some(column) = encoding.weight {
        tile.weights.extend(&tile.numbers.column(column)[..tile.rows]);
    }
    let Some(column) = encoding.time else { return };
    let times = &tile.numbers.column(column)[..tile.rows];
    let newest = times.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    tally.note_newest(newest);
    let Some(half_life) = encoding.recipe.pass.half_life() else { return };
    tally.stretches.add(times, half_life);
    tile.decay.half_life = Some(half_life);
    tile.decay.times.clear();
    tile.decay.times.extend(times);
    tile.decay.weights.clone_from(&tile.weights);
    tile.apply_decay();
}
