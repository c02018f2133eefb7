//! Computes the terms that are numbers or curves, and finds the values that are missing or not finite.

use super::context::Context;
use super::curve::ramp;
use super::encoding::Encoding;
use super::expression::{ColumnId, Expression};
use super::function::Function;
use super::layout::Place;
use super::term::{Factor, Term};
use crate::kernel::{Real, vectorised};
use crate::runtime::error::{self, Result};
use crate::settings::Link;
use crate::settings::formula::Operator;
use crate::source::meaning::Meaning;
use crate::tally::Tally;
use crate::tile::{MissingValues, Tile};

const INFINITE: &str = "the value is infinite; correct it, or make it null to have it treated as missing";
pub(super) const OVERFLOW: &str = "this product overflows float64; rescale its columns";

/// The first row that has no finite result, although none of its arguments is missing.
fn first_fault<R: Real>(results: &[R], arguments: &[&[R]]) -> Option<usize> {
    let is_finite = |result: &R| result.to_f64().is_finite();
    if vectorised!(results.iter().fold(true, |all, result| all & is_finite(result))) {
        return None;
    }
    let is_given = |row: usize| arguments.iter().all(|argument| !argument[row].to_f64().is_nan());
    (0..results.len()).find(|&row| !is_finite(&results[row]) && is_given(row))
}

fn applied<R: Real>(
    function: Function,
    arguments: &[R],
    context: Context,
    name: impl Fn() -> String,
) -> Result<Vec<R>> {
    let results = vectorised!(function.apply(arguments));
    match first_fault(&results, &[arguments]) {
        Some(row) => Err(context.error(row, &name(), function.why_not_finite(arguments[row].to_f64()))),
        None => Ok(results),
    }
}

fn combined<R: Real>(operator: Operator, left: &[R], right: &[R]) -> Vec<R> {
    let pairs = left.iter().zip(right);
    // Unlike `powf`, this keeps a missing value missing.
    let power = |a: f64, b: f64| if a.is_nan() || b.is_nan() { f64::NAN } else { a.powf(b) };
    let truths = |holds: fn(f64, f64) -> bool| {
        let truth = |a: f64, b: f64| if a.is_nan() || b.is_nan() { f64::NAN } else { holds(a, b).into() };
        pairs.clone().map(|(a, b)| truth(a.to_f64(), b.to_f64()).into()).collect()
    };
    match operator {
        Operator::Or | Operator::DoubleBar => truths(|a, b| a != 0.0 || b != 0.0),
        Operator::And => truths(|a, b| a != 0.0 && b != 0.0),
        Operator::Equal => truths(|a, b| a == b),
        Operator::NotEqual => truths(|a, b| a != b),
        Operator::Less => truths(|a, b| a < b),
        Operator::LessOrEqual => truths(|a, b| a <= b),
        Operator::Greater => truths(|a, b| a > b),
        Operator::GreaterOrEqual => truths(|a, b| a >= b),
        Operator::Plus => pairs.map(|(&a, &b)| a + b).collect(),
        Operator::Minus => pairs.map(|(&a, &b)| a - b).collect(),
        Operator::Times | Operator::Colon | Operator::In => vectorised!(pairs.map(|(&a, &b)| a * b).collect()),
        Operator::Over => pairs.map(|(&a, &b)| a / b).collect(),
        Operator::Power => pairs.map(|(a, b)| power(a.to_f64(), b.to_f64()).into()).collect(),
    }
}

/// The values that `column` has in a column of the tile, unless any is infinite.
pub(super) fn finite_or_missing<'a>(
    column: ColumnId,
    tile_column: usize,
    context: Context,
    tile: &'a Tile,
) -> Result<&'a [f64]> {
    let values = &tile.numbers.column(tile_column)[..tile.rows];
    if !tile.numbers.is_finite(tile_column, tile.rows)
        && let Some(row) = values.iter().position(|value| value.is_infinite())
    {
        return Err(context.error(row, &context.encoding.layout.terms[column].name, INFINITE));
    }
    Ok(values)
}

/// An expression in the rows of a tile. Each value is finite, or NaN where it is missing.
pub(super) fn evaluate<R: Real>(expression: &Expression, context: Context, tile: &Tile) -> Result<Vec<R>> {
    let encoding = context.encoding;
    let terms = &encoding.layout.terms;
    let in_tile = |tile_column: usize| tile.numbers.column(tile_column)[..tile.rows].iter().copied();
    match expression {
        Expression::Constant(value) => Ok(vec![value.0.into(); tile.rows]),
        &Expression::Column(column) => {
            let values = finite_or_missing(column, encoding.tile_column(column), context, tile)?;
            Ok(values.iter().copied().map(R::from).collect())
        }
        Expression::NoLevel(column) => Ok(in_tile(encoding.derived[column]).map(R::from).collect()),
        Expression::IsLevel { .. } => Ok(in_tile(encoding.compared[expression]).map(R::from).collect()),
        Expression::Calendar(..) if !encoding.given_parts.is_empty() => {
            Ok(in_tile(encoding.given_parts[expression]).map(R::from).collect())
        }
        Expression::Calendar(part, column) => {
            Ok(in_tile(encoding.derived[column]).map(|seconds| part.of(seconds).into()).collect())
        }
        Expression::Apply(function, argument) => {
            let about = if matches!(function, Function::Power(_)) { expression } else { argument };
            applied(*function, &evaluate(argument, context, tile)?, context, || terms.name_of_expression(about))
        }
        Expression::Combine(operator, operands) => {
            let left = evaluate::<R>(&operands[0], context, tile)?;
            let right = evaluate::<R>(&operands[1], context, tile)?;
            let results = combined(*operator, &left, &right);
            let Some(row) = first_fault(&results, &[&left, &right]) else { return Ok(results) };
            let [left, right] = [left[row], right[row]].map(R::to_f64);
            let message =
                format!("{left} {} {right} is not a finite number; correct it, or use clip", operator.symbol());
            Err(context.error(row, &terms.name_of_expression(expression), message))
        }
    }
}

/// The value of a term whose factors are all numbers.
pub(super) fn product<R: Real>(term: &Term, context: Context, tile: &Tile) -> Result<Vec<R>> {
    let mut factors = term.expressions().map(|expression| evaluate::<R>(expression, context, tile));
    let mut product = factors.next().expect("a term has a factor")?;
    for factor in factors {
        let factor = factor?;
        let next = combined(Operator::Times, &product, &factor);
        if let Some(row) = first_fault(&next, &[&product, &factor]) {
            return Err(context.error(row, &context.encoding.layout.terms.name_of(term), OVERFLOW));
        }
        product = next;
    }
    Ok(product)
}

/// Writes every computed term to its columns of the tile, and puts the targets on the scale that is fitted.
pub(super) fn compute_terms<R: Real>(context: Context, tile: &mut Tile) -> Result<()> {
    let encoding = context.encoding;
    if R::PRECISE {
        // Sources write only the high part of each double-double.
        for column in 0..tile.numbers.columns() {
            tile.numbers.words_mut(column).1.fill(0.0);
        }
    }
    for &id in &encoding.computed {
        let term = &encoding.layout.terms[id];
        let Place::Dense(features) = encoding.layout.place(id) else { unreachable!("only numbers are computed") };
        if let Some(Factor::Curve(curve)) = term.only_factor() {
            let arguments = evaluate::<f64>(&curve.argument, context, tile)?;
            for (feature, ends) in features.clone().zip(curve.knots().windows(2)) {
                let ramps = tile.numbers.column_mut(feature).iter_mut().zip(&arguments);
                let (low, high) = (ends[0], ends[1]);
                vectorised!(ramps.for_each(|(to, &x)| *to = ramp(x, low, high)));
            }
            continue;
        }
        if let Some(columns) = columns_of_plain_product(encoding, term)
            && columns.iter().all(|&column| column < features.start)
        {
            R::multiply_columns(&mut tile.numbers, tile.rows, columns, features.start);
            // Otherwise only the plain evaluation tells a missing value from a fault.
            if tile.numbers.is_finite(features.start, tile.rows) {
                tile.numbers.note_finite(features.clone(), true);
                continue;
            }
        }
        let values = product::<R>(term, context, tile)?;
        R::set_column(&mut tile.numbers, features.start, values.into_iter());
    }
    for (number, column) in &encoding.crossed {
        let values = evaluate::<R>(number, context, tile)?;
        R::set_column(&mut tile.numbers, *column, values.into_iter());
    }
    check_range(context, tile)?;
    let Some(transform) = encoding.recipe.pass.transform else { return Ok(()) };
    for (name, column) in encoding.recipe.pass.targets.iter().zip(encoding.shape().dense..) {
        let values = &mut tile.numbers.column_mut(column)[..tile.rows];
        if let Some(row) = values.iter().position(|value| value.is_infinite()) {
            return Err(context.error(row, name, INFINITE));
        }
        let transformed = applied(transform.into(), values, context, || name.clone())?;
        values.copy_from_slice(&transformed);
    }
    Ok(())
}

/// Fails if a target of numbers has a value that the loss does not admit.
fn check_range(context: Context, tile: &Tile) -> Result<()> {
    let pass = &context.encoding.recipe.pass;
    if pass.label.is_some() || pass.loss.link() == Link::Identity {
        return Ok(());
    }
    for (name, column) in pass.targets.iter().zip(context.encoding.target_columns()) {
        let values = &tile.numbers.column(column)[..tile.rows];
        if let Some(row) = values.iter().position(|&value| !pass.loss.admits(value)) {
            return Err(context.error(row, name, pass.loss.why_not(values[row])));
        }
    }
    Ok(())
}

/// The value of each crossed number that is not a term too, in a row that has `value_of` each column. It is 0 if it has none.
pub fn crossed_numbers_at(encoding: &Encoding, value_of: impl Fn(ColumnId) -> f64) -> Vec<f64> {
    let mut tile = Tile { rows: 1, ..Tile::new::<f64>(1, encoding.request.numbers) };
    for (column, _) in encoding.layout.terms.each_column().filter(|(_, column)| column.role.is_scalar()) {
        for &tile_column in encoding.derived.get(&column).into_iter().chain([&encoding.tile_column(column)]) {
            tile.numbers.set(0, tile_column, value_of(column));
        }
    }
    let meaning = &Meaning::default();
    let context = Context { encoding, meaning, known: &[], rows: &[0], locate: &|_| error::Place::Row(1) };
    let value = |(number, _)| match evaluate::<f64>(number, context, &tile) {
        Ok(values) if values[0].is_finite() => values[0],
        _ => 0.0,
    };
    encoding.layout.crossed.without_terms().map(value).collect()
}

/// The tile's columns of a product of two columns as they are, which is computed in place.
fn columns_of_plain_product(encoding: &Encoding, term: &Term) -> Option<[usize; 2]> {
    let [Factor::Number(Expression::Column(a)), Factor::Number(Expression::Column(b))] = term.factors[..] else {
        return None;
    };
    Some([a, b].map(|column| encoding.tile_column(column)))
}

/// Lists the tile's missing values, and counts them. Infinity is an error.
pub(super) fn find_missing(context: Context, tile: &mut Tile, tally: &mut Tally) -> Result<()> {
    let encoding = context.encoding;
    tile.missing.clear();
    tile.partial_products.clear();
    for product in &encoding.products {
        if !tile.numbers.is_finite(product.column, tile.rows) {
            tally.add_product_gaps(product, tile);
        }
    }
    let numbers = encoding.shape().numbers();
    for feature in 0..numbers.max(encoding.layout.crossed.own_columns.end) {
        if tile.numbers.is_finite(feature, tile.rows) {
            continue;
        }
        let values = tile.numbers.column(feature);
        let rows = Vec::from_iter((0..tile.rows as u32).filter(|&row| !values[row as usize].is_finite()));
        if let Some(&row) = rows.iter().find(|&&row| values[row as usize].is_infinite()) {
            return Err(context.error(row as usize, &encoding.name_in_tile(feature), INFINITE));
        }
        let indicator = tally.add_missing(feature, rows.len() as u64);
        if feature < numbers {
            tile.missing.push(MissingValues { feature, indicator, rows });
        }
    }
    Ok(())
}
