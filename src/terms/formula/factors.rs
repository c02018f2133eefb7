//! The functions of a formula, and its arithmetic.

use std::ops::RangeInclusive;

use super::scope::Scope;
use crate::runtime::error::{Error, Result};
use crate::settings::formula::{Formula, Node, Operator, Syntax};
use crate::terms::calendar::CalendarPart;
use crate::terms::curve::{Curve, Knots, MOST_KNOTS, are_knots_valid};
use crate::terms::exact::Exact;
use crate::terms::expression::{ColumnId, Expression};
use crate::terms::function::{Function, MOST_POWER};
use crate::terms::matching::nearest;
use crate::terms::term::{Factor, Role};

/// The functions that are neither [`Function::NAMED`] nor parts of the calendar, each as it is used.
const OTHERS: [(&str, &str); 7] = [
    ("words", "words(text) or words(text, pairs)"),
    ("impute", "impute(x, 0)"),
    ("I", "I(a / b)"),
    ("C", "C(x)"),
    ("clip", "clip(x, 0, 100)"),
    ("poly", "poly(x, 3)"),
    ("s", "s(x), s(x, 8) or s(x, [0, 10, 50])"),
];
/// The names that R and formulaic users give to the arguments of `s`, `poly` and `clip`.
const KEYWORDS: [&str; 5] = ["k", "knots", "degree", "lower", "upper"];
/// The most columns, numbers and operators in one factor.
const MOST_PARTS: usize = 500;

/// A function's name without the prefix that it has in Python.
pub(super) fn bare(function: &str) -> &str {
    match function.strip_prefix("np.").unwrap_or(function) {
        "factor" | "as.factor" => "C",
        other => other,
    }
}

fn unknown_function(formula: &Formula, node: &Node, function: &str) -> Error {
    if let Some((_, usage)) = OTHERS.iter().find(|(name, _)| *name == function) {
        return formula.error(node, format!("{function} is written as {usage}"));
    }
    let named = Function::NAMED.map(|(name, _)| name).into_iter().chain(CalendarPart::ALL.map(CalendarPart::name));
    match nearest(named.chain(OTHERS.map(|(name, _)| name)), function).unwrap_or_default() {
        name if name == function => formula.error(node, format!("{function} takes one argument")),
        name => formula.error(node, format!("no function is named '{function}'; the nearest is {name}")),
    }
}

/// An argument without its keyword.
fn value_of(argument: &Node) -> &Node {
    match &argument.syntax {
        Syntax::Keyword(keyword, value) if KEYWORDS.contains(&keyword.as_str()) => value,
        _ => argument,
    }
}

fn has_keyword(argument: &Node, wanted: &str) -> bool {
    matches!(&argument.syntax, Syntax::Keyword(keyword, _) if keyword == wanted)
}

/// What the second argument of `words` says, if it is `pairs`, `pairs=true`, `pairs=false`, or the most words in a row.
fn asks_for_pairs(argument: &Node) -> Option<bool> {
    match &argument.syntax {
        Syntax::Name(name) if name == "pairs" => Some(true),
        Syntax::Number(length @ (1.0 | 2.0)) => Some(*length == 2.0),
        Syntax::Keyword(keyword, value) if keyword == "pairs" => match &value.syntax {
            Syntax::Name(truth) => truth.to_lowercase().parse().ok(),
            _ => None,
        },
        _ => None,
    }
}

fn constant(formula: &Formula, node: &Node) -> Result<f64> {
    match &value_of(node).syntax {
        Syntax::Number(number) => Ok(*number),
        Syntax::Name(name) if bare(name).eq_ignore_ascii_case("inf") => Ok(f64::INFINITY),
        Syntax::Negated(inner) => Ok(0.0 - constant(formula, inner)?),
        _ => Err(formula.error(node, "a number is needed here")),
    }
}

fn clip(formula: &Formula, node: &Node, bounds: &[Node]) -> Result<Function> {
    let mut ends = [f64::NEG_INFINITY, f64::INFINITY];
    for (place, bound) in bounds.iter().enumerate() {
        let is_upper = has_keyword(bound, "upper") || (place == 1 && !has_keyword(bound, "lower"));
        if !matches!(&value_of(bound).syntax, Syntax::Name(name) if name == "None") {
            ends[usize::from(is_upper)] = constant(formula, bound)?;
        }
    }
    let function = Function::Clip(Exact(ends[0]), Exact(ends[1]));
    if function.is_valid() { Ok(function) } else { Err(formula.error(node, "the lower bound must be below the upper")) }
}

impl Scope<'_> {
    pub(super) fn whole_number(&self, formula: &Formula, node: &Node, range: RangeInclusive<usize>) -> Result<usize> {
        let number = constant(formula, node)?;
        if number.fract() == 0.0 && number >= 0.0 && range.contains(&(number as usize)) {
            return Ok(number as usize);
        }
        Err(formula.error(node, format!("a whole number from {} to {} is needed here", range.start(), range.end())))
    }

    /// The factors that a name or a call stands for, each a term of its own. Only `poly` gives several.
    pub(super) fn factors(&self, formula: &Formula, node: &Node) -> Result<Vec<Factor>> {
        if let Some(column) = self.column(formula, node)? {
            return Ok(vec![self.plain(column)]);
        }
        let Syntax::Call(function, arguments) = &node.syntax else { unreachable!("a factor is a name or a call") };
        let of_columns = |node: &Node| {
            let expression = self.expression(formula, node, &mut 0)?;
            if expression.columns().is_empty() {
                Err(formula.error(node, "this uses no column"))
            } else {
                Ok(expression)
            }
        };
        let factor = match (bare(function), &arguments[..]) {
            ("C", [argument]) => match self.column(formula, argument)?.map(|column| self.plain(column)) {
                Some(Factor::Number(Expression::Column(column))) => Factor::Levels(column),
                Some(factor) if factor.is_categorical() => factor,
                _ => Factor::Codes(of_columns(argument)?),
            },
            ("s", [argument, knots @ ..]) => {
                Factor::Curve(Curve { argument: of_columns(argument)?, knots: self.knots(formula, node, knots)? })
            }
            ("poly", [argument, degree, rest @ ..]) if rest.iter().all(|more| has_keyword(more, "raw")) => {
                let base = of_columns(argument)?;
                let degree = self.whole_number(formula, degree, 1..=MOST_POWER as usize)? as u32;
                let powers = (2..=degree).map(|power| base.clone().applied(Function::Power(power)));
                return Ok(std::iter::once(base.clone()).chain(powers).map(Factor::Number).collect());
            }
            ("words", [argument, pairs @ ..]) if pairs.len() <= 1 => {
                let is_text = |column: &ColumnId| {
                    matches!(self.role(*column), Some(Role::Text | Role::Category | Role::Words { .. }))
                };
                let column = self.column(formula, argument)?.filter(is_text);
                let has_pairs = pairs.first().map_or(Some(false), asks_for_pairs);
                Factor::Words {
                    column: column.ok_or_else(|| formula.error(argument, "words needs a column of text"))?,
                    has_pairs: has_pairs.ok_or_else(|| unknown_function(formula, node, "words"))?,
                }
            }
            ("s" | "C" | "poly" | "words", _) => return Err(unknown_function(formula, node, bare(function))),
            _ => match of_columns(node)? {
                levels @ Expression::Calendar(part, _) if part.is_levels() && function != "I" => Factor::Codes(levels),
                number => Factor::Number(number),
            },
        };
        Ok(vec![factor])
    }

    fn knots(&self, formula: &Formula, call: &Node, arguments: &[Node]) -> Result<Knots> {
        let listed = match arguments {
            [] => return Ok(Knots::Usual),
            [only] => match &value_of(only).syntax {
                Syntax::List(listed) => listed,
                Syntax::Call(function, listed) if function == "c" => listed,
                _ => return Ok(Knots::Count(self.whole_number(formula, only, 2..=MOST_KNOTS)?)),
            },
            several => several,
        };
        let knots: Box<[Exact]> =
            listed.iter().map(|knot| constant(formula, knot).map(Exact)).collect::<Result<_>>()?;
        if !are_knots_valid(&knots) {
            return Err(formula.error(call, format!("a curve needs from 2 to {MOST_KNOTS} knots, in ascending order")));
        }
        Ok(Knots::Pinned(knots))
    }

    /// `parts` counts the size of the factor so far.
    fn expression(&self, formula: &Formula, node: &Node, parts: &mut usize) -> Result<Expression> {
        *parts += 1;
        if *parts > MOST_PARTS {
            return Err(formula.error(node, format!("a factor can have at most {MOST_PARTS} parts; split it")));
        }
        if let Some(column) = self.column(formula, node)? {
            return match self.role(column) {
                Some(role) if !role.is_scalar() => {
                    let name = self.name(column);
                    Err(formula.error(node, format!("a number is needed here, and '{name}' is a {}", role.describe())))
                }
                _ => Ok(Expression::Column(column)),
            };
        }
        match &node.syntax {
            Syntax::Number(number) => Ok(Expression::Constant(Exact(*number))),
            Syntax::Negated(inner) => Ok(match self.expression(formula, inner, parts)? {
                Expression::Constant(Exact(number)) => Expression::Constant(Exact(0.0 - number)),
                other => other.applied(Function::Negative),
            }),
            Syntax::Chain(first, rest) if rest[0].0 != Operator::Colon => {
                let mut left = self.expression(formula, first, parts)?;
                for (operator, right) in rest {
                    left = match (operator, self.expression(formula, right, parts)?) {
                        (Operator::Power, Expression::Constant(Exact(power)))
                            if power.fract() == 0.0 && Function::Power(power as u32).is_valid() =>
                        {
                            left.applied(Function::Power(power as u32))
                        }
                        (_, right) => Expression::Combine(*operator, [left, right].into()),
                    };
                }
                Ok(left)
            }
            Syntax::Call(function, arguments) => self.call(formula, node, bare(function), arguments, parts),
            _ => Err(formula.error(node, "a column, a number or arithmetic is needed here")),
        }
    }

    fn call(
        &self,
        formula: &Formula,
        node: &Node,
        name: &str,
        arguments: &[Node],
        parts: &mut usize,
    ) -> Result<Expression> {
        let function = Function::NAMED.into_iter().find(|(known, _)| *known == name).map(|(_, function)| function);
        let part = CalendarPart::ALL.into_iter().find(|part| part.name() == name);
        match (name, arguments, function, part) {
            ("I", [argument], ..) => self.expression(formula, argument, parts),
            ("clip", [argument, bounds @ ..], ..) if (1..=2).contains(&bounds.len()) => {
                Ok(self.expression(formula, argument, parts)?.applied(clip(formula, node, bounds)?))
            }
            ("impute", [argument, value], ..) if constant(formula, value)?.is_finite() => {
                let function = Function::Impute(Exact(constant(formula, value)?));
                Ok(self.expression(formula, argument, parts)?.applied(function))
            }
            (_, [argument], Some(function), _) => match self.column(formula, argument)? {
                Some(column) if function == Function::Missing && self.role(column).is_some_and(Role::has_levels) => {
                    Ok(Expression::NoLevel(column))
                }
                _ => Ok(self.expression(formula, argument, parts)?.applied(function)),
            },
            (_, [argument], _, Some(part)) => match self.column(formula, argument)? {
                Some(column) if matches!(self.role(column), Some(Role::Time | Role::Number | Role::Text)) => {
                    Ok(Expression::Calendar(part, column))
                }
                _ => Err(formula.error(argument, format!("{name} needs a column of dates or times"))),
            },
            ("s" | "C" | "poly" | "words", ..) => {
                Err(formula.error(node, format!("{name} cannot be inside another function")))
            }
            _ => Err(unknown_function(formula, node, name)),
        }
    }
}
