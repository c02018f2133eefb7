//! What a formula means: its targets, and its terms with every `.`, `*` and `-` worked out.

mod algebra;
mod arguments;
mod factors;
mod scope;
#[cfg(test)]
mod tests;

use indexmap::IndexMap;

use self::algebra::{Algebra, MOST_CROSSED, Product, too_many_terms};
use self::arguments::{Call, bare};
pub use self::scope::{Candidate, Scope};
use super::curve::{Curve, Knots};
use super::expression::Expression;
use super::function::Function;
use super::term::{Factor, MOST_CURVES, Term, Terms};
use crate::runtime::error::Result;
use crate::runtime::hash::fingerprint;
use crate::settings::Transform;
use crate::settings::formula::{Formula, Node, Operator, Syntax};

/// A term, and the part of the formula that wrote it.
struct Written<'a> {
    factors: Vec<Factor>,
    node: &'a Node,
    /// Whether only `.` asked for it.
    is_from_dot: bool,
}

/// Terms in the order written. Two have the same key if they have the same factors in any order, whatever their knots.
type TermSet<'a> = IndexMap<Vec<u128>, Written<'a>>;

fn key_of(factor: &Factor) -> u128 {
    match factor {
        Factor::Curve(curve) => fingerprint(&Factor::Curve(Curve { knots: Knots::Usual, ..curve.clone() })),
        _ => fingerprint(factor),
    }
}

fn key_of_term(factors: &[Factor]) -> Vec<u128> {
    let mut key = Vec::from_iter(factors.iter().map(key_of));
    key.sort_unstable();
    key
}

fn squared(number: Expression) -> Expression {
    match number {
        Expression::Apply(Function::Power(power), base) if Function::Power(2 * power).is_valid() => {
            Expression::Apply(Function::Power(2 * power), base)
        }
        other => other.applied(Function::Power(2)),
    }
}

/// Multiplies `factors` by one more. A number that is among them already is squared, as in `x:I(x)`. Levels times
/// themselves are those levels.
fn multiply(factors: &mut Vec<Factor>, factor: Factor) {
    match (factors.iter().position(|known| *known == factor), factor) {
        (Some(place), Factor::Number(number)) => {
            factors.remove(place);
            multiply(factors, Factor::Number(squared(number)));
        }
        (None, factor) | (Some(_), factor @ (Factor::Curve(_) | Factor::Elements(_) | Factor::Words { .. })) => {
            factors.push(factor);
        }
        (Some(_), _) => {}
    }
}

/// The terms of a product: one for each way to take a factor from each of its variables.
fn multiplied_out(product: &Product, algebra: &Algebra) -> Vec<Vec<Factor>> {
    let mut terms = vec![Vec::new()];
    for &variable in &product.variables {
        for term in std::mem::take(&mut terms) {
            for factor in &algebra.variable(variable).factors {
                let mut longer = term.clone();
                multiply(&mut longer, factor.clone());
                terms.push(longer);
            }
        }
    }
    terms
}

/// The terms of a formula's right side, each once, and whether it has a `.`.
fn written_terms<'a>(formula: &'a Formula, scope: &Scope) -> Result<(TermSet<'a>, bool)> {
    let mut algebra = Algebra::new(formula, scope);
    let mut set = TermSet::new();
    let mut terms_from_powers: usize = 0;
    for product in algebra.right_side()? {
        let Product { node, is_from_dot, .. } = product;
        let counts = product.variables.iter().map(|&variable| algebra.variable(variable).factors.len());
        terms_from_powers = terms_from_powers.saturating_add(counts.fold(1, usize::saturating_mul) - 1);
        if terms_from_powers > MOST_CROSSED {
            return Err(too_many_terms(formula, node));
        }
        for factors in multiplied_out(&product, &algebra) {
            let key = key_of_term(&factors);
            let known = set.entry(key).or_insert_with(|| Written { factors: factors.clone(), node, is_from_dot });
            known.is_from_dot &= is_from_dot;
            if !factors.iter().all(|factor| known.factors.contains(factor)) {
                return Err(formula.error(node, "this term comes twice, with different knots; keep one"));
            }
        }
    }
    Ok((set, algebra.has_dot()))
}

/// Fails unless the encoder can make `term`.
fn check(term: &Written, formula: &Formula, scope: &Scope) -> Result<()> {
    if term.factors.len() > 1 && term.factors.iter().any(Factor::has_elements) {
        return Err(formula.error(term.node, "a list, a vector or words cannot be crossed; use it alone"));
    }
    let curves = Vec::from_iter(term.factors.iter().filter(|factor| matches!(factor, Factor::Curve(_))).map(key_of));
    if curves.len() > MOST_CURVES {
        return Err(formula.error(term.node, format!("a cross can have at most {MOST_CURVES} curves")));
    }
    if (1..curves.len()).any(|place| curves[..place].contains(&curves[place])) {
        return Err(formula.error(term.node, "this crosses two curves of one number; keep one"));
    }
    match term.factors.iter().flat_map(Factor::columns).find_map(|column| scope.why_barred(column)) {
        Some(reason) => Err(formula.error(term.node, reason)),
        None => Ok(()),
    }
}

/// The terms of a formula's right side, whose curves may still need their knots, and whether it has a `.`.
pub fn terms_of(formula: &Formula, scope: &Scope) -> Result<(Terms, bool)> {
    let (set, has_dot) = written_terms(formula, scope)?;
    // A straight line beside a curve would go on where the curve is flat, so `.` leaves that column to its curve.
    let is_left_to_curve = |term: &Written| match &term.factors[..] {
        [Factor::Number(argument @ Expression::Column(_))] if term.is_from_dot => {
            set.contains_key(&key_of_term(&[Factor::Curve(Curve { argument: argument.clone(), knots: Knots::Usual })]))
        }
        _ => false,
    };
    let factors = || set.values().flat_map(|term| &term.factors);
    let of_words = Vec::from_iter(factors().filter(|factor| matches!(factor, Factor::Words { .. })));
    let rivals_words =
        |factor: &Factor| of_words.iter().any(|&words| words != factor && factor.columns().contains(&words.column()));
    let mut terms = Vec::new();
    for term in set.values().filter(|term| !is_left_to_curve(term)) {
        match term.factors.iter().any(rivals_words) {
            true if term.is_from_dot => continue,
            true => return Err(formula.error(term.node, "a column under words cannot be in another term; keep one")),
            false => check(term, formula, scope)?,
        }
        terms.push(Term { factors: term.factors.clone().into() });
    }
    Ok((scope.with_roles(terms), has_dot))
}

/// The names on a formula's left side, and the function that all of them are under.
pub fn targets_of<'a>(formula: &'a Formula, left: &'a Node) -> Result<(Vec<&'a Node>, Option<Transform>)> {
    let targets = match &left.syntax {
        Syntax::Chain(first, rest) if rest.iter().all(|(operator, _)| *operator == Operator::Plus) => {
            let summands = std::iter::once(&**first).chain(rest.iter().map(|(_, node)| node));
            let names = Vec::from_iter(summands.map(|summand| formula.text_of(summand))).join(", ");
            let message = format!("a target cannot be a sum; write cbind({names}) to fit each of them");
            return Err(formula.error(left, message));
        }
        Syntax::Call(function, targets) if function == "cbind" && !targets.is_empty() => targets.iter().collect(),
        _ => vec![left],
    };
    let mut names = Vec::new();
    let mut first = None;
    for target in targets {
        let named = |function: &str| Transform::ALL.into_iter().find(|known| known.name() == bare(function));
        let (name, transform) = match &target.syntax {
            Syntax::Call(function, arguments) if named(function).is_some() => {
                (Call::new(formula, target, function, arguments)?.required("x")?, named(function))
            }
            Syntax::Keyword(keyword, _) => {
                return Err(formula.error(target, format!("a target has its column's name; drop '{keyword}='")));
            }
            _ => (target, None),
        };
        if !matches!(name.syntax, Syntax::Name(_)) {
            return Err(formula.error(target, "a target must be a column, alone or under log, log1p or sqrt"));
        }
        if *first.get_or_insert(transform) != transform {
            return Err(formula.error(target, "all targets must be under the same function; fit this one on its own"));
        }
        names.push(name);
    }
    Ok((names, first.flatten()))
}
