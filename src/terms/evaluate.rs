//! Computes the terms that are functions or products of columns, and finds the values that are missing or not finite.

use super::encoding::Encoding;
use super::layout::Place;
use super::term::{Expression, Term};
use crate::kernel::{Block, Real, vectorised};
use crate::runtime::error::Error;
use crate::tally::Tally;
use crate::tile::{MissingValues, Tile};

const INFINITE: &str = "the value is infinite; correct it, or make it null to have it treated as missing";
const OVERFLOWS: &str = "this product overflows float64; rescale its columns";

/// Writes every computed term to its column of the tile. It is missing wherever any of its columns is.
pub(super) fn compute_terms<R: Real>(encoding: &Encoding, tile: &mut Tile) {
    if R::PRECISE {
        // Sources write only the first word of each value.
        for column in 0..tile.numbers.columns() {
            tile.numbers.words_mut(column).1.fill(0.0);
        }
    }
    let mut values = Vec::<R>::new();
    for &id in &encoding.computed {
        let term = &encoding.layout.terms[id];
        let Place::Dense(features) = encoding.layout.place(id) else { unreachable!("only numbers are computed") };
        match columns_of_plain_product(encoding, term).filter(|columns| columns.iter().all(|&j| j < features.start)) {
            Some(columns) => R::multiply_columns(&mut tile.numbers, tile.rows, columns, features.start),
            None => vectorised!({
                evaluate_term(encoding, term, &tile.numbers, tile.rows, &mut values);
                R::set_column(&mut tile.numbers, features.start, values.iter().copied());
            }),
        }
    }
}

/// The tile's columns of a product of two columns as they are, which is computed in place.
fn columns_of_plain_product(encoding: &Encoding, term: &Term) -> Option<[usize; 2]> {
    let mut expressions = term.expressions();
    match (expressions.next()?, expressions.next()?, expressions.next()) {
        (&Expression::Column(a), &Expression::Column(b), None) => {
            Some([a, b].map(|column| encoding.tile_column(column)))
        }
        _ => None,
    }
}

/// Sets `product` to the value of a term in each row.
#[inline(always)]
pub(super) fn evaluate_term<R: Real>(
    encoding: &Encoding,
    term: &Term,
    numbers: &Block,
    rows: usize,
    product: &mut Vec<R>,
) {
    let mut factor = Vec::new();
    for (place, expression) in term.expressions().enumerate() {
        let values = if place == 0 { &mut *product } else { &mut factor };
        values.clear();
        values.extend(numbers.column(encoding.tile_column(expression.column()))[..rows].iter().map(|&x| R::from(x)));
        apply_functions(expression, values);
        for (product, &value) in product.iter_mut().zip(&factor) {
            *product = *product * value;
        }
    }
}

/// Turns the values of an expression's column into those of the expression.
fn apply_functions<R: Real>(expression: &Expression, values: &mut [R]) {
    if let Expression::Apply(function, argument) = expression {
        apply_functions(argument, values);
        vectorised!(function.apply(values));
    }
}

/// A value of a tile that cannot be used.
pub(super) struct BadValue {
    pub row: usize,
    pub error: Error,
}

/// Lists the tile's missing values, and counts them. Infinity is an error, and so is a computed term that has no
/// finite value although its columns do.
pub(super) fn find_missing(encoding: &Encoding, tile: &mut Tile, tally: &mut Tally) -> Result<(), BadValue> {
    tile.missing.clear();
    for feature in 0..encoding.shape().numbers() {
        if tile.numbers.is_finite(feature, tile.rows) {
            continue;
        }
        let values = tile.numbers.column(feature);
        let rows = Vec::from_iter((0..tile.rows as u32).filter(|&row| !values[row as usize].is_finite()));
        let term = computed_term_at(encoding, feature);
        for row in rows.iter().map(|&row| row as usize) {
            let message = match term {
                Some(term) => why_not_computed(encoding, term, &tile.numbers, row),
                None => values[row].is_infinite().then_some(INFINITE),
            };
            if let Some(message) = message {
                return Err(BadValue { row, error: Error::input(message).in_column(&encoding.name_in_tile(feature)) });
            }
        }
        let indicator = tally.add_missing(feature, rows.len() as u64);
        tile.missing.push(MissingValues { feature, indicator, rows });
    }
    Ok(())
}

fn computed_term_at(encoding: &Encoding, feature: usize) -> Option<&Term> {
    let first_feature = |&id: &_| match encoding.layout.place(id) {
        Place::Dense(features) => features.start,
        _ => unreachable!("only numbers are computed"),
    };
    let place = encoding.computed.binary_search_by_key(&feature, first_feature).ok()?;
    Some(&encoding.layout.terms[encoding.computed[place]])
}

/// Why a term has no finite value in a row. There is no fault if one of its columns is missing there.
fn why_not_computed(encoding: &Encoding, term: &Term, numbers: &Block, row: usize) -> Option<&'static str> {
    let inputs = || term.columns().map(|column| numbers.column(encoding.tile_column(column))[row]);
    if inputs().any(f64::is_infinite) {
        Some(INFINITE)
    } else if inputs().any(f64::is_nan) {
        None
    } else if let Some(Expression::Apply(function, _)) = term.expressions().next().filter(|_| term.factors.len() == 1) {
        Some(function.why_not_finite())
    } else {
        Some(OVERFLOWS)
    }
}
