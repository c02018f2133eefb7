//! Notes for drift what `spreads.rs` cannot see in a tile as it is read: vectors, texts, weights, classes and groups.

use super::encoding::Encoding;
use super::layout::Place;
use super::term::TermId;
use crate::tally::Tally;
use crate::tile::Tile;

/// The watcher of one unit.
#[derive(Default)]
pub(super) struct Watcher {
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

impl Watcher {
    /// Takes a tile that has its vectors, its classes and its groups.
    pub fn note(&mut self, encoding: &Encoding, tile: &Tile, is_sampled: bool, tally: &mut Tally) {
        if is_sampled {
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
