//! Notes the spread of each column as the rows go by. A large unit is only sampled, so this costs next to nothing.

use xxhash_rust::xxh3::xxh3_64;

use super::encoding::{Arrival, Encoding};
use crate::tally::{Spread, Tally};
use crate::tile::Tile;

/// The most targets and columns, together, whose spreads are kept.
pub const PROFILED: usize = 2000;
/// All of this many rows at the start of a unit are looked at, and then one tile in that many.
const FIRST_ROWS: u64 = 4096;
const ONE_IN: usize = 32;

/// Whether the tile with this `number` in its unit is looked at, after the rows of `tally`.
pub(super) fn is_sampled(number: usize, tally: &Tally) -> bool {
    tally.rows < FIRST_ROWS || number.is_multiple_of(ONE_IN)
}

/// `number` counts the unit's tiles. A list is judged by its first element, and a column of levels by those.
pub(super) fn note_spreads(encoding: &Encoding, tile: &Tile, number: usize, tally: &mut Tally) {
    let targets = encoding.target_columns();
    let values = |tile_column: usize| &tile.numbers.column(tile_column)[..tile.rows];
    tally.note_targets(xxh3_64(bytemuck::cast_slice(values(targets.start))));
    if !is_sampled(number, tally) {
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
