//! What a formula means: its targets, and its terms with every `.`, `*` and `-` worked out.

mod factors;
mod scope;
#[cfg(test)]
mod tests;

use indexmap::IndexMap;

pub use self::scope::{Candidate, Scope};
use super::curve::{Curve, Knots};
use super::expression::Expression;
use super::term::{Factor, MOST_CURVES, Term, Terms};
use crate::runtime::error::Result;
use crate::runtime::hash::fingerprint;
use crate::settings::Transform;
use crate::settings::formula::{Formula, MOST_NESTED, Node, Operator, Syntax};

/// The most terms that crossing may give.
const MOST_CROSSED: usize = 100_000;

/// A term, and the part of the formula that wrote it.
#[derive(Clone)]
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

struct Expander<'a, 'b> {
    formula: &'a Formula,
    scope: &'b Scope<'b>,
    has_dot: bool,
}

impl<'a> Expander<'a, '_> {
    fn add(&self, set: &mut TermSet<'a>, term: Written<'a>) -> Result<()> {
        let known = set.entry(key_of_term(&term.factors)).or_insert_with(|| term.clone());
        known.is_from_dot &= term.is_from_dot;
        if term.factors.iter().all(|factor| known.factors.contains(factor)) {
            return Ok(());
        }
        Err(self.formula.error(term.node, "this term comes twice, with different knots; keep one"))
    }

    fn set_of(&self, terms: impl IntoIterator<Item = Written<'a>>) -> Result<TermSet<'a>> {
        let mut set = TermSet::new();
        terms.into_iter().try_for_each(|term| self.add(&mut set, term))?;
        Ok(set)
    }

    /// Each term of `left` times each of `right`. A factor times itself is itself.
    fn crossed(&self, left: &TermSet<'a>, right: &TermSet<'a>, node: &'a Node) -> Result<Vec<Written<'a>>> {
        if left.len().saturating_mul(right.len()) > MOST_CROSSED {
            return Err(self.formula.error(node, format!("this gives more than {MOST_CROSSED} terms; cross fewer")));
        }
        let mut products = Vec::new();
        for (key, a) in left {
            for b in right.values() {
                let more = b.factors.iter().filter(|factor| !key.contains(&key_of(factor)));
                products.push(Written {
                    factors: a.factors.iter().chain(more).cloned().collect(),
                    node,
                    is_from_dot: false,
                });
            }
        }
        Ok(products)
    }

    fn combine(&mut self, set: &mut TermSet<'a>, operator: Operator, right: &'a Node, whole: &'a Node) -> Result<()> {
        if operator == Operator::Power {
            let power = self.scope.whole_number(self.formula, right, 1..=MOST_NESTED)?;
            let base = set.clone();
            for _ in 1..power {
                self.crossed(set, &base, whole)?.into_iter().try_for_each(|term| self.add(set, term))?;
            }
            return Ok(());
        }
        let other = self.terms(right, matches!(operator, Operator::Plus | Operator::Minus))?;
        let added = match operator {
            Operator::Minus => {
                set.retain(|key, _| !other.contains_key(key));
                Vec::new()
            }
            Operator::Colon => self.crossed(&std::mem::take(set), &other, whole)?,
            Operator::Times => [other.values().cloned().collect(), self.crossed(set, &other, whole)?].concat(),
            Operator::Over => {
                let all = IndexMap::<_, _>::from_iter(
                    set.values().flat_map(|term| &term.factors).map(|own| (key_of(own), own)),
                );
                let outer = Written { factors: all.into_values().cloned().collect(), node: whole, is_from_dot: false };
                self.crossed(&self.set_of([outer])?, &other, whole)?
            }
            _ => other.into_values().collect(),
        };
        added.into_iter().try_for_each(|term| self.add(set, term))
    }

    /// The terms that `node` stands for. Only a summand can be the intercept.
    fn terms(&mut self, node: &'a Node, is_summand: bool) -> Result<TermSet<'a>> {
        let is_intercept = |node: &Node| is_summand && matches!(node.syntax, Syntax::Number(0.0 | 1.0));
        let single = |is_from_dot: bool| move |factor| Written { factors: vec![factor], node, is_from_dot };
        match &node.syntax {
            _ if is_intercept(node) => Ok(TermSet::new()),
            Syntax::Negated(inner) if is_intercept(inner) => Ok(TermSet::new()),
            Syntax::Dot => {
                self.has_dot = true;
                self.set_of(self.scope.dot().map(single(true)))
            }
            Syntax::Chain(first, rest) => {
                let mut set = self.terms(first, is_summand && matches!(rest[0].0, Operator::Plus | Operator::Minus))?;
                for (operator, right) in rest {
                    self.combine(&mut set, *operator, right, node)?;
                }
                Ok(set)
            }
            Syntax::Name(_) | Syntax::Call(..) => {
                self.set_of(self.scope.factors(self.formula, node)?.into_iter().map(single(false)))
            }
            _ => Err(self.formula.error(node, "a term is needed here; put arithmetic inside I(...)")),
        }
    }

    fn check(&self, term: &Written) -> Result<()> {
        let count = |is_counted: fn(&&Factor) -> bool| term.factors.iter().filter(is_counted).count();
        if term.factors.len() > 1 && count(|factor| factor.has_elements()) > 0 {
            return Err(self.formula.error(term.node, "a list, a vector or words cannot be crossed; use it alone"));
        }
        if count(|factor| matches!(factor, Factor::Curve(_))) > MOST_CURVES {
            return Err(self.formula.error(term.node, format!("a cross can have at most {MOST_CURVES} curves")));
        }
        term.factors.iter().flat_map(Factor::columns).try_for_each(|column| {
            self.scope.why_barred(column).map_or(Ok(()), |reason| Err(self.formula.error(term.node, reason)))
        })
    }
}

/// The terms of a formula's right side, whose curves may still need their knots, and whether it has a `.`.
pub fn terms_of(formula: &Formula, scope: &Scope) -> Result<(Terms, bool)> {
    let mut expander = Expander { formula, scope, has_dot: false };
    let set = expander.terms(&formula.right, true)?;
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
            false => expander.check(term)?,
        }
        terms.push(Term { factors: term.factors.clone().into() });
    }
    Ok((scope.with_roles(terms), expander.has_dot))
}

/// The names on a formula's left side, and the function that all of them are under.
pub fn targets_of<'a>(formula: &Formula, left: &'a Node) -> Result<(Vec<&'a Node>, Option<Transform>)> {
    let summands = match &left.syntax {
        Syntax::Chain(first, rest) if rest.iter().all(|(operator, _)| *operator == Operator::Plus) => {
            std::iter::once(&**first).chain(rest.iter().map(|(_, node)| node)).collect()
        }
        Syntax::Call(function, arguments) if function == "cbind" && !arguments.is_empty() => arguments.iter().collect(),
        _ => vec![left],
    };
    let mut names = Vec::new();
    let mut first = None;
    for summand in summands {
        let named = |function: &str| Transform::ALL.into_iter().find(|known| known.name() == factors::bare(function));
        let (name, transform) = match &summand.syntax {
            Syntax::Call(function, arguments) if arguments.len() == 1 && named(function).is_some() => {
                (&arguments[0], named(function))
            }
            _ => (summand, None),
        };
        if !matches!(name.syntax, Syntax::Name(_)) {
            return Err(formula.error(summand, "a target must be a column, alone or under log, log1p or sqrt"));
        }
        if *first.get_or_insert(transform) != transform {
            return Err(formula.error(summand, "all targets must be under the same function; fit this one on its own"));
        }
        names.push(name);
    }
    Ok((names, first.flatten()))
}
