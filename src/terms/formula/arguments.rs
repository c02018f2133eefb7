//! The arguments of a formula's functions. They are matched to parameters as in R: by name first, and then by place.
//!
//! To add a function or an argument, list it in [`SIGNATURES`], and read it in `factors.rs`.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::runtime::error::{Error, Result};
use crate::settings::formula::{Formula, Node, Syntax};
use crate::terms::calendar::CalendarPart;
use crate::terms::function::Function;

#[derive(Clone, Copy)]
struct Signature {
    name: &'static str,
    /// The parameters that can be given by place or by name.
    by_place: &'static [&'static str],
    /// Those that can be given only by name.
    by_name: &'static [&'static str],
    /// Calls that show its use. A function of one argument needs none.
    usage: Option<&'static str>,
}

/// The functions that have more than one argument.
const SIGNATURES: [Signature; 6] = [
    Signature { name: "C", by_place: &["x"], by_name: &["ref"], usage: Some(r#"C(x) or C(x, ref="control")"#) },
    Signature {
        name: "words",
        by_place: &["text", "pairs"],
        by_name: &["min_rows"],
        usage: Some("words(text), words(text, pairs) or words(text, min_rows=1)"),
    },
    Signature { name: "impute", by_place: &["x", "value"], by_name: &[], usage: Some("impute(x, 0)") },
    Signature {
        name: "clip",
        by_place: &["x", "lower", "upper"],
        by_name: &[],
        usage: Some("clip(x, 0, 100) or clip(x, upper=100)"),
    },
    Signature { name: "poly", by_place: &["x", "degree"], by_name: &["raw"], usage: Some("poly(x, 3)") },
    Signature {
        name: "s",
        by_place: &["x", "k"],
        by_name: &["knots", "step"],
        usage: Some("s(x), s(x, k=8), s(x, step=7) or s(x, knots=[0, 10, 50]), and is straight between its knots"),
    },
];

/// Those of all the functions.
fn signatures() -> impl Iterator<Item = Signature> {
    let of_numbers = Function::NAMED.map(|(name, _)| name);
    let names = of_numbers.into_iter().chain(CalendarPart::ALL.map(CalendarPart::name)).chain(["I", "kernel"]);
    names.map(|name| Signature { name, by_place: &["x"], by_name: &[], usage: None }).chain(SIGNATURES)
}

/// A function's name without the prefix that it has in Python.
pub fn bare(function: &str) -> &str {
    match function.strip_prefix("np.").unwrap_or(function) {
        "factor" | "as.factor" => "C",
        other => other,
    }
}

/// What to write for a function that does not exist. The nearest name is no guide: `lag` and `log10` are not slips.
fn in_place_of(function: &str) -> String {
    match function {
        "i" | "relevel" => {
            r#"write C(arm, ref="control") for levels with a reference, and C(year, ref=2010):x for slopes"#.into()
        }
        "bs" | "ns" | "cr" => "write s(x) for a curve".into(),
        _ => {
            let mut names = Vec::from_iter(signatures().map(|signature| signature.name));
            names.sort_unstable();
            format!("compute it as a column of the input, or use one of {}", names.join(", "))
        }
    }
}

/// A call, with the parameter that each of its arguments is for.
pub struct Call<'a> {
    formula: &'a Formula,
    pub node: &'a Node,
    pub name: &'static str,
    usage: Option<&'static str>,
    /// Each parameter's value, and whether that was given by name.
    arguments: HashMap<&'static str, (&'a Node, bool)>,
}

impl<'a> Call<'a> {
    /// Fails unless the function exists, and has a parameter for each argument.
    pub fn new(formula: &'a Formula, node: &'a Node, function: &str, arguments: &'a [Node]) -> Result<Self> {
        let name = bare(function);
        let Some(signature) = signatures().find(|signature| signature.name == name) else {
            return Err(formula.error(node, format!("no function is named '{name}'; {}", in_place_of(name))));
        };
        let mut call = Self { formula, node, name: signature.name, usage: signature.usage, arguments: HashMap::new() };
        for argument in arguments {
            let Syntax::Keyword(keyword, value) = &argument.syntax else { continue };
            let mut parameters = signature.by_place.iter().chain(signature.by_name);
            let Some(&parameter) = parameters.find(|&&parameter| parameter == keyword) else {
                return Err(call.misuse(argument, &format!("has no argument named '{keyword}'")));
            };
            if call.arguments.insert(parameter, (value, true)).is_some() {
                return Err(call.misuse(argument, &format!("is given '{keyword}' twice")));
            }
        }
        for value in arguments.iter().filter(|argument| !matches!(argument.syntax, Syntax::Keyword(..))) {
            let Some(&parameter) = signature.by_place.iter().find(|parameter| call.get(parameter).is_none()) else {
                return Err(call.misuse(value, "has no place for this argument"));
            };
            call.arguments.insert(parameter, (value, false));
        }
        Ok(call)
    }

    pub fn get(&self, parameter: &str) -> Option<&'a Node> {
        self.arguments.get(parameter).map(|&(value, _)| value)
    }

    pub fn is_named(&self, parameter: &str) -> bool {
        self.arguments.get(parameter).is_some_and(|&(_, is_named)| is_named)
    }

    pub fn required(&self, parameter: &str) -> Result<&'a Node> {
        self.get(parameter).ok_or_else(|| self.misuse(self.node, &format!("needs its argument '{parameter}'")))
    }

    /// An error that says what is wrong with the call at `node`, and how the function is written.
    pub fn misuse(&self, node: &Node, fault: &str) -> Error {
        let name = self.name;
        let usage = self.usage.map_or_else(|| format!("{name}(x)"), str::to_owned);
        self.formula.error(node, format!("{name} {fault}; it is written as {usage}"))
    }
}

pub fn constant(formula: &Formula, node: &Node) -> Result<f64> {
    match &node.syntax {
        Syntax::Number(number) => Ok(*number),
        Syntax::Name(name) if bare(name).eq_ignore_ascii_case("inf") => Ok(f64::INFINITY),
        Syntax::Negated(inner) => Ok(0.0 - constant(formula, inner)?),
        Syntax::Keyword(keyword, _) => Err(formula.error(node, format!("a number is needed here, not '{keyword}='"))),
        _ => Err(formula.error(node, "a number is needed here")),
    }
}

pub fn whole_number(formula: &Formula, node: &Node, range: RangeInclusive<usize>) -> Result<usize> {
    let number = constant(formula, node)?;
    if number.fract() == 0.0 && number >= 0.0 && range.contains(&(number as usize)) {
        return Ok(number as usize);
    }
    Err(formula.error(node, format!("a whole number from {} to {} is needed here", range.start(), range.end())))
}

/// The truth value that `node` is, as R or Python spells it.
pub fn truth(node: &Node) -> Option<bool> {
    let Syntax::Name(name) = &node.syntax else { return None };
    match name.to_lowercase().as_str() {
        "true" | "t" => Some(true),
        "false" | "f" => Some(false),
        _ => None,
    }
}

/// The items of `[a, b]` or of `c(a, b)`.
pub fn list(node: &Node) -> Option<&[Node]> {
    match &node.syntax {
        Syntax::List(items) => Some(items),
        Syntax::Call(function, items) if function == "c" => Some(items),
        _ => None,
    }
}
