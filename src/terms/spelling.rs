//! Terms as text: their names, and their spelling in a formula that reads back as the same terms.

use std::collections::HashSet;

use super::calendar::CalendarPart;
use super::curve::{Curve, Grid, Knots};
use super::exact::Exact;
use super::expression::{ColumnId, Expression};
use super::function::Function;
use super::term::{Effect, Factor, Kernel, Role, Term, Terms};
use super::words::USUAL_MIN_ROWS;
use crate::settings::Transform;
use crate::settings::formula::{Operator, quoted, quoted_text};

/// What the spelling of a fixed effect starts with.
const BAR: &str = "| ";

/// How tightly an expression holds together. One that is looser than its place needs brackets.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Sign,
    Power,
    Atom,
}

fn binding(expression: &Expression) -> Binding {
    match expression {
        Expression::Combine(Operator::Or, _) => Binding::Or,
        Expression::Combine(Operator::And, _) => Binding::And,
        Expression::Combine(operator, _) if operator.is_comparison() => Binding::Comparison,
        Expression::IsLevel { .. } => Binding::Comparison,
        Expression::Combine(Operator::Plus | Operator::Minus, _) => Binding::Sum,
        Expression::Combine(Operator::Power, _) | Expression::Apply(Function::Power(_), _) => Binding::Power,
        Expression::Combine(..) => Binding::Product,
        Expression::Apply(Function::Negative, _) => Binding::Sign,
        Expression::Constant(value) if value.0.is_sign_negative() => Binding::Sign,
        _ => Binding::Atom,
    }
}

/// The date that the date of a time is compared with, in quotes.
fn date_compared(operands: &[Expression; 2]) -> Option<String> {
    let [Expression::Calendar(part @ CalendarPart::Date, _), Expression::Constant(days)] = operands else {
        return None;
    };
    let date = part.level_name(days.0);
    (days.0.fract() == 0.0 && part.value_of(&date) == Some(days.0)).then(|| quoted_text(&date))
}

#[derive(Clone, Copy)]
struct Speller<'a> {
    terms: &'a Terms,
    /// Whether the text must read back: with backticks, knots, `I` and `C` wherever they are needed.
    is_pinned: bool,
    /// The columns that the formula also uses as numbers or times, so that a plain `C` cannot make them categorical.
    numbers: Option<&'a HashSet<&'a str>>,
}

impl Speller<'_> {
    fn is_also_number(self, column: ColumnId) -> bool {
        self.numbers.is_some_and(|numbers| numbers.contains(self.terms[column].name.as_str()))
    }

    fn column(self, column: ColumnId) -> String {
        let name = &self.terms[column].name;
        if self.is_pinned { quoted(name).into() } else { name.clone() }
    }

    /// An expression in a place that needs it to bind at least so tightly.
    fn expression(self, expression: &Expression, least: Binding) -> String {
        let text = match expression {
            Expression::Column(column) => self.column(*column),
            Expression::Constant(value) => value.to_string(),
            Expression::Calendar(part, column) => format!("{}({})", part.name(), self.column(*column)),
            Expression::NoLevel(column) => Function::Missing.name(&self.column(*column)),
            Expression::IsLevel { column, level, is_equal } => {
                let operator = if *is_equal { Operator::Equal } else { Operator::NotEqual };
                format!("{} {} {}", self.column(*column), operator.symbol(), quoted_text(level))
            }
            Expression::Combine(operator, operands) if operator.is_comparison() => {
                let right = date_compared(operands).unwrap_or_else(|| self.expression(&operands[1], Binding::Sum));
                format!("{} {} {right}", self.expression(&operands[0], Binding::Sum), operator.symbol())
            }
            Expression::Apply(function, argument) => {
                let least = match function {
                    Function::Power(_) => Binding::Atom,
                    Function::Negative => Binding::Sign,
                    _ => Binding::Or,
                };
                function.name(&self.expression(argument, least))
            }
            Expression::Combine(operator, operands) => {
                let (left, right, space) = match binding(expression) {
                    Binding::Or => (Binding::Or, Binding::And, " "),
                    Binding::And => (Binding::And, Binding::Comparison, " "),
                    Binding::Sum => (Binding::Sum, Binding::Product, " "),
                    Binding::Product => (Binding::Product, Binding::Sign, " "),
                    _ => (Binding::Atom, Binding::Sign, ""),
                };
                [&self.expression(&operands[0], left), operator.symbol(), &self.expression(&operands[1], right)]
                    .join(space)
            }
        };
        if binding(expression) < least { format!("({text})") } else { text }
    }

    fn curve(self, curve: &Curve) -> String {
        let argument = self.expression(&curve.argument, Binding::Or);
        let listed = |knots: &[Exact]| Vec::from_iter(knots.iter().map(ToString::to_string)).join(", ");
        match &curve.knots {
            Knots::Count(count) if self.is_pinned => format!("s({argument}, {count})"),
            Knots::Pinned(knots) if self.is_pinned => format!("s({argument}, [{}])", listed(knots)),
            Knots::Grid(Grid { step, count, placed }) if self.is_pinned => match placed.len() {
                0 => format!("s({argument}, {count}, step={step})"),
                _ => format!("s({argument}, {count}, step={step}, knots=[{}])", listed(placed)),
            },
            _ => format!("s({argument})"),
        }
    }

    fn kernel(self, kernel: &Kernel) -> String {
        /// The name of a kernel with more inputs than this shows half as many.
        const MOST_NAMED: usize = 6;
        let mut arguments = Vec::from_iter(kernel.inputs.iter().map(|input| self.factor(input)));
        if self.is_pinned {
            arguments.extend(kernel.centres.map(|count| count.to_string()));
        } else if arguments.len() > MOST_NAMED {
            let (named, others) = arguments.split_at(MOST_NAMED / 2);
            return format!("kernel({} and {} more)", named.join(", "), others.len());
        }
        format!("kernel({})", arguments.join(", "))
    }

    fn factor(self, factor: &Factor) -> String {
        let bare = |expression| self.expression(expression, Binding::Or);
        let is_levels =
            |expression: &Expression| matches!(expression, Expression::Calendar(part, _) if part.is_levels());
        match factor {
            // A cross has one name, whether or not its training rows had gaps.
            Factor::Number(Expression::Apply(Function::Impute(_), number)) if !self.is_pinned => {
                self.factor(&Factor::Number((**number).clone()))
            }
            Factor::Number(power @ Expression::Apply(Function::Power(_), _)) if !self.is_pinned => bare(power),
            Factor::Number(number) if binding(number) < Binding::Atom || is_levels(number) => {
                format!("I({})", bare(number))
            }
            Factor::Number(number) => bare(number),
            Factor::Codes(codes) if is_levels(codes) => bare(codes),
            // `C` of a bare column would make that column categorical.
            &Factor::Codes(Expression::Column(column)) if self.is_pinned && !self.is_also_number(column) => {
                format!("C(I({}))", self.column(column))
            }
            Factor::Codes(codes) => format!("C({})", bare(codes)),
            Factor::Curve(curve) => self.curve(curve),
            Factor::Kernel(kernel) => self.kernel(kernel),
            &Factor::Words { column, has_pairs, min_rows } => {
                let mut arguments = self.column(column);
                if has_pairs {
                    arguments += ", pairs";
                }
                if self.is_pinned && min_rows != USUAL_MIN_ROWS {
                    arguments += &format!(", min_rows={min_rows}");
                }
                format!("words({arguments})")
            }
            Factor::Levels(column) if self.is_pinned && self.terms[*column].role == Role::Category => {
                format!("C({})", self.column(*column))
            }
            _ => self.column(factor.column()),
        }
    }

    fn term(self, term: &Term) -> String {
        let between = if self.terms.is_formula { ":" } else { "*" };
        Vec::from_iter(term.factors.iter().map(|factor| self.factor(factor))).join(between)
    }

    /// A factor of levels after a bar, where a column needs no `C`.
    fn grouping(self, factor: &Factor) -> String {
        match *factor {
            Factor::Codes(Expression::Column(column)) if self.is_also_number(column) => self.column(column),
            _ if factor.is_categorical() => self.column(factor.column()),
            _ => self.factor(factor),
        }
    }

    fn with_reference(self, factor: &Factor, level: &str) -> String {
        let levels = self.grouping(factor);
        let argument = levels.strip_prefix("C(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(&levels);
        format!("C({argument}, ref={})", quoted_text(level))
    }

    /// A term with its reference levels, and with the bar of a fixed or a random effect.
    fn pinned_term(self, term: &Term) -> String {
        let groupings = || Vec::from_iter(term.cell_factors().map(|factor| self.grouping(factor)));
        match term.effect {
            Effect::Absorbed => format!("{BAR}{}", groupings().join("^")),
            Effect::Random => {
                let numbers = term.factors.iter().filter(|factor| !factor.has_levels());
                let slope = Vec::from_iter(numbers.map(|number| self.factor(number))).join(":");
                let varying = if slope.is_empty() { "1" } else { "0 + " };
                format!("({varying}{slope} | {})", groupings().join(":"))
            }
            Effect::Ordinary => {
                let spelled = |(place, factor)| match term.reference(place) {
                    Some(level) => self.with_reference(factor, level),
                    None => self.factor(factor),
                };
                Vec::from_iter(term.factors.iter().enumerate().map(spelled)).join(":")
            }
        }
    }
}

impl Terms {
    fn namer(&self) -> Speller<'_> {
        Speller { terms: self, is_pinned: false, numbers: None }
    }

    /// A term's name, such as `x`, `x^2` or `town:s(year)`.
    pub fn name_of(&self, term: &Term) -> String {
        self.namer().term(term)
    }

    pub fn name_of_factor(&self, factor: &Factor) -> String {
        self.namer().factor(factor)
    }

    pub fn name_of_expression(&self, expression: &Expression) -> String {
        self.namer().expression(expression, Binding::Or)
    }

    /// Each term as a formula writes it, with its knots. [`right_side`] joins them. Stored files and the keys of the state
    /// hold this spelling, so it must not change.
    pub fn pinned(&self) -> Vec<String> {
        let speller = Speller { terms: self, is_pinned: true, numbers: None };
        self.terms.iter().map(|term| speller.pinned_term(term)).collect()
    }

    /// The same for people to read, with `C(x)` for `C(I(x))` wherever that means the same.
    pub fn shown(&self) -> Vec<String> {
        self.shown_beside(&Self::default())
    }

    /// The same in a formula that also has the `others`.
    pub fn shown_beside(&self, others: &Self) -> Vec<String> {
        let numbers = HashSet::from_iter(self.used_as_numbers().into_iter().chain(others.used_as_numbers()));
        let speller = Speller { terms: self, is_pinned: true, numbers: Some(&numbers) };
        self.terms.iter().map(|term| speller.pinned_term(term)).collect()
    }

    /// The names of the columns that are used as numbers or times, other than for their own levels.
    fn used_as_numbers(&self) -> Vec<&str> {
        let mut names = Vec::new();
        let factors = self.factors().filter(|factor| !matches!(factor, Factor::Codes(Expression::Column(_))));
        for expression in factors.filter_map(Factor::expression) {
            expression.walk(&mut |part| {
                if let Expression::Column(column) | Expression::Calendar(_, column) = *part {
                    names.push(self[column].name.as_str());
                }
            });
        }
        names
    }
}

/// The right side of a formula, from terms as [`Terms::pinned`] spells them.
pub fn right_side(spelled: &[String], has_intercept: bool) -> String {
    let mut summands = Vec::from_iter(spelled.iter().map(String::as_str).filter(|term| !term.starts_with(BAR)));
    if summands.is_empty() || !has_intercept {
        summands.push(if has_intercept { "1" } else { "0" });
    }
    let fixed_effects = Vec::from_iter(spelled.iter().filter_map(|term| term.strip_prefix(BAR)));
    if fixed_effects.is_empty() {
        return summands.join(" + ");
    }
    format!("{} {BAR}{}", summands.join(" + "), fixed_effects.join(" + "))
}

/// The left side of a formula for these targets.
pub fn left_side(targets: &[String], transform: Option<Transform>) -> String {
    let spelled = |name: &String| match transform {
        Some(transform) => format!("{}({})", transform.name(), quoted(name)),
        None => quoted(name).into(),
    };
    let list = Vec::from_iter(targets.iter().map(spelled)).join(", ");
    if targets.len() > 1 { format!("cbind({list})") } else { list }
}
