//! Shares each term's effect among its columns, so that the columns' effects still add up to the prediction.
//!
//! The columns of a cross get equal shares. But in `town:year` nearly all of the cross is the town's slope times the mean year, which
//! only cancels the town's own effect. So a number that is far from 0 first takes what it moves the cross by, from its mean.

use super::Model;
use crate::kernel::Real;
use crate::terms::{Encoding, Factor};
use crate::tile::Tile;

/// A number is far from 0 if its mean is over this many of its standard deviations from there.
const FAR: f64 = 3.0;

/// A crossed column that is far from 0.
struct FarNumber {
    /// Its number among the effects, and its column in a tile.
    effect: usize,
    tile_column: usize,
    mean: f64,
    /// The cross is in proportion to it to this power.
    power: i32,
}

#[derive(Default)]
struct Shares {
    far: Vec<FarNumber>,
    /// The effects that share the rest.
    equal: Vec<usize>,
}

pub(super) struct Sharing {
    /// Those of the columns, and of any kernels.
    pub names: Vec<String>,
    by_term: Vec<Shares>,
}

impl Sharing {
    pub fn new(model: &Model, encoding: &Encoding) -> Self {
        let (columns, profiles) = (model.terms.by_column(), Vec::from_iter(model.profiles()));
        let mut by_term = Vec::from_iter(model.terms.terms.iter().map(|_| Shares::default()));
        for (effect, of_column) in columns.iter().enumerate() {
            for &id in &of_column.terms {
                let far = of_column.column.and_then(|column| {
                    let profile = profiles[column.index()].filter(|of| of.centre.abs() > FAR * of.spread)?;
                    let uses_it = |factor: &&Factor| factor.columns().contains(&column);
                    let power_of = |factor: &Factor| match factor {
                        Factor::Number(number) => number.power_of_a_column(),
                        _ => None,
                    };
                    let power = model.terms[id].factors.iter().filter(uses_it).map(power_of).sum::<Option<i32>>()?;
                    Some(FarNumber { effect, tile_column: encoding.tile_column(column), mean: profile.centre, power })
                });
                match far {
                    Some(far) => by_term[id.index()].far.push(far),
                    None => by_term[id.index()].equal.push(effect),
                }
            }
        }
        for shares in by_term.iter_mut().filter(|shares| shares.equal.is_empty()) {
            shares.equal.extend(shares.far.pop().map(|last| last.effect));
        }
        Self { names: columns.into_iter().map(|column| column.name).collect(), by_term }
    }

    /// Appends the rows of a tile to `effects`, from those `of_terms`. `mean` gives a term's mean contribution under a row's fit.
    pub fn add(
        &self,
        tile: &Tile,
        of_terms: &mut [Vec<f64>],
        mean: impl Fn(usize, usize) -> f64,
        effects: &mut [Vec<f64>],
    ) {
        let start = effects.first().map_or(0, Vec::len);
        effects.iter_mut().for_each(|effect| effect.resize(start + tile.rows, 0.0));
        for (term, (left, shares)) in of_terms.iter_mut().zip(&self.by_term).enumerate() {
            for far in &shares.far {
                for (row, (left, &x)) in left.iter_mut().zip(tile.numbers.column(far.tile_column)).enumerate() {
                    let moved = (*left + mean(row, term)) * (1.0 - (far.mean / x).powi(far.power));
                    if moved.is_finite() {
                        effects[far.effect][start + row] += moved;
                        *left -= moved;
                    }
                }
            }
            for &effect in &shares.equal {
                f64::axpy(&mut effects[effect][start..], (shares.equal.len() as f64).recip(), left);
            }
        }
    }
}
