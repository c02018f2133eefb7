//! Places the knots that a formula does not list.

use indexmap::IndexSet;
use rayon::prelude::*;

use super::sample::{Sampler, sorted};
use crate::runtime::error::{Error, Result};
use crate::terms::{Curve, Factor, KNOTS_ALONE, KNOTS_IN_A_CROSS, Knots, Term, Terms, are_knots_valid, place_knots};

/// Pins every curve's knots. If all are pinned already, nothing is read.
pub fn pin_knots(terms: &mut Terms, sampler: Sampler) -> Result<()> {
    let unpinned = terms.terms.iter().flat_map(Term::curves).filter(|curve| curve.knots().is_empty());
    let arguments = IndexSet::<_>::from_iter(unpinned.map(|curve| curve.argument.clone()));
    if arguments.is_empty() {
        return Ok(());
    }
    let wanted = arguments.iter().map(|argument| Term::single(Factor::Number(argument.clone()))).collect();
    let wanted = Terms { terms: wanted, ..terms.clone() };
    let sample = sampler.draw(wanted.without_unused_columns(), "placing the knots of a curve")?;
    let values: Vec<_> = sampler.workers.install(|| sample.columns.par_iter().map(|values| sorted(values)).collect());
    for term in &mut terms.terms {
        let usual = if term.factors.len() == 1 { KNOTS_ALONE } else { KNOTS_IN_A_CROSS };
        for factor in &mut term.factors {
            let Factor::Curve(Curve { argument, knots }) = factor else { continue };
            let count = match *knots {
                Knots::Usual => usual,
                Knots::Count(count) => count,
                Knots::Pinned(_) => continue,
            };
            let placed = place_knots(&values[arguments.get_index_of(argument).expect("it was sampled")], count);
            if !are_knots_valid(&placed) {
                let message = "its values are too far apart, or too close together, for a curve; rescale it";
                return Err(Error::input(message).in_column(&wanted.name_of_expression(argument)));
            }
            *knots = Knots::Pinned(placed);
        }
    }
    Ok(())
}
