//! Notes for drift the spread of each column as the rows go by. A large unit is only sampled, so this costs next to nothing.
//! In scoring, it also counts the rows that lie far from training's.

use xxhash_rust::xxh3::xxh3_64;

use super::encoding::{Arrival, Encoding};
use super::expression::ColumnId;
use super::layout::Place;
use super::term::TermId;
use crate::kernel::{NO_LIMITS, far_flag, may_be_far, vectorised};
use crate::source::Batch;
use crate::tally::{Spread, Tally};
use crate::tile::Tile;

/// The most targets and columns, together, whose spreads are kept.
pub const PROFILED: usize = 2000;
/// At least this many rows and tiles of a unit are looked at, and one tile in that many. They are spread evenly, as rows may be sorted.
const FEWEST_ROWS: usize = 4096;
const FEWEST_TILES: usize = 8;
const ONE_IN: usize = 32;

/// The watcher of one unit.
#[derive(Default)]
pub(super) struct Watcher {
    /// The tiles so far, and whether the latest is looked at.
    tiles: usize,
    is_sampled: bool,
    /// The groups before this number are known to have a target that varies.
    varied_groups: usize,
}

/// The sum of the absolute values in each row of a vector, or the number of known words in a text. A row with none is missing.
fn sizes(encoding: &Encoding, term: TermId, tile: &Tile) -> Vec<f64> {
    let mut sizes = vec![0.0; tile.rows];
    match encoding.layout.place(term) {
        Place::Sparse(features) => {
            for (row, _, value) in tile.sparse.iter().filter(|(_, feature, _)| features.contains(feature)) {
                sizes[row] += value.abs();
            }
        }
        _ => {
            for feature in encoding.layout.numbers_of(term) {
                for (size, value) in sizes.iter_mut().zip(tile.numbers.column(feature)) {
                    *size += value.abs();
                }
            }
        }
    }
    sizes.into_iter().map(|size| if size == 0.0 { f64::NAN } else { size }).collect()
}

fn note_sample(encoding: &Encoding, tile: &Tile, tally: &mut Tally) {
    let terms = &encoding.recipe.terms;
    let targets = encoding.recipe.pass.targets.len();
    for &term in &encoding.vectors {
        if let Some(spread) = tally.spreads.get_mut(targets + terms[term].factors[0].column().index()) {
            spread.add(&sizes(encoding, term, tile));
        }
    }
    // A formula may ask of a category only whether it is missing.
    for (&column, &flags) in encoding.derived.iter().filter(|(column, _)| terms[**column].role.has_levels()) {
        if let Some(spread) = tally.spreads.get_mut(targets + column.index()) {
            spread.rows += tile.rows as u64;
            spread.present +=
                tile.numbers.column(flags)[..tile.rows].iter().filter(|&&flag| flag == 0.0).count() as u64;
        }
    }
    if let Some(column) = encoding.weight {
        tally.watched.weights.add(&tile.numbers.column(column)[..tile.rows]);
    }
}

/// Counts the rows of a tile, as it was read, that have a value beyond its column's limits.
pub(super) fn count_far_rows(encoding: &Encoding, tile: &Tile, tally: &mut Tally) {
    let values = |column: usize| &tile.numbers.column(encoding.tile_column(ColumnId(column as u32)))[..tile.rows];
    let mut suspects = Vec::new();
    vectorised!(for (column, &limits) in encoding.limits.iter().enumerate() {
        if limits != NO_LIMITS && may_be_far(values(column).iter().fold(0, |flags, &x| flags | far_flag(x, limits))) {
            suspects.push((column, limits));
        }
    });
    tally.far.count(tile.rows, &suspects, |row, column| values(column)[row]);
}

/// Adds the first targets of a tile, as it was read, to the digest by which a copy of a file is known.
pub(super) fn note_targets(encoding: &Encoding, tile: &Tile, tally: &mut Tally) {
    tally.note_targets(xxh3_64(bytemuck::cast_slice(&tile.numbers.column(encoding.first_target)[..tile.rows])));
}

impl Watcher {
    /// Takes a tile as it was read. A list is judged by its first element, and a column of levels by those.
    pub fn note_numbers(&mut self, encoding: &Encoding, batch: &Batch, tally: &mut Tally) {
        let (tile, targets) = (&batch.tile, encoding.target_columns());
        let values = |tile_column: usize| &tile.numbers.column(tile_column)[..tile.rows];
        let fewest = FEWEST_ROWS.max(FEWEST_TILES * encoding.request.rows);
        let one_in = (batch.unit_rows as usize / fewest).clamp(1, ONE_IN);
        // A tile that a window or missing targets have thinned is cheap, and may be one of few.
        self.is_sampled = self.tiles.is_multiple_of(one_in) || ONE_IN * tile.rows <= encoding.request.rows;
        self.tiles += 1;
        if !self.is_sampled {
            return;
        }
        let of_columns = encoding.arrivals.iter().map(|arrival| match arrival {
            Arrival::Numbers(tile_columns) => tile_columns.clone().next(),
            Arrival::Array(_) => None,
        });
        tally.spreads.resize(PROFILED.min(targets.len() + encoding.arrivals.len()), Spread::default());
        for (spread, tile_column) in tally.spreads.iter_mut().zip(targets.map(Some).chain(of_columns)) {
            if let Some(tile_column) = tile_column {
                spread.add(values(tile_column));
            }
        }
    }

    /// Takes the same tile once it has its vectors, its classes and its groups.
    pub fn note_the_rest(&mut self, encoding: &Encoding, tile: &Tile, tally: &mut Tally) {
        if self.is_sampled {
            note_sample(encoding, tile, tally);
        }
        let pass = &encoding.recipe.pass;
        let target = |number: usize| &tile.numbers.column(encoding.shape().dense + number)[..tile.rows];
        let watched = &mut tally.watched;
        watched.class_rows.resize(pass.classes.len(), 0);
        for (class, rows) in watched.class_rows.iter_mut().enumerate() {
            *rows += target(class).iter().filter(|&&value| value > 0.0).count() as u64;
        }
        // Most groups vary within their first rows, and then the rest of the unit costs nothing.
        if pass.label.is_none() && self.varied_groups < tally.groups.total() {
            watched.note_groups(watched.group_constants.len(), &tile.groups, target(0).iter().copied());
            let rest = &watched.group_constants[self.varied_groups..];
            self.varied_groups += rest.iter().take_while(|constant| constant.is_nan()).count();
        }
    }
}
