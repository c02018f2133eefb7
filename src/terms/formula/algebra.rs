//! The operators of a formula, as Wilkinson and Rogers (1973) defined them and R's `terms()` applies them.
//!
//! They work on *variables*: the names and the calls, as they are written. `x`, `I(x)` and `poly(x, 2)` are three
//! variables, although all of them give the factor x.

use indexmap::{IndexMap, IndexSet};

use super::arguments::{bare, whole_number};
use super::scope::Scope;
use crate::runtime::error::{Error, Result};
use crate::runtime::hash::fingerprint;
use crate::settings::formula::{Formula, MOST_NESTED, Node, Operator, Syntax, quoted};
use crate::terms::term::Factor;

/// The most terms that crossing may give.
pub const MOST_CROSSED: usize = 100_000;

pub struct Variable<'a> {
    /// Each gives a term of its own. Only `poly` has several.
    pub factors: Vec<Factor>,
    /// Where it was last written.
    node: &'a Node,
}

/// A product of variables, and the part of the formula that wrote it.
#[derive(Clone)]
pub struct Product<'a> {
    /// Their numbers, in the order written.
    pub variables: Vec<usize>,
    pub node: &'a Node,
    /// Whether only `.` asked for it.
    pub is_from_dot: bool,
}

/// Products in the order written, by their sorted variables.
type ProductSet<'a> = IndexMap<Vec<usize>, Product<'a>>;

fn add_all<'a>(set: &mut ProductSet<'a>, products: impl IntoIterator<Item = Product<'a>>) {
    for product in products {
        let mut key = product.variables.clone();
        key.sort_unstable();
        let is_from_dot = product.is_from_dot;
        set.entry(key).or_insert(product).is_from_dot &= is_from_dot;
    }
}

fn set_of<'a>(products: impl IntoIterator<Item = Product<'a>>) -> ProductSet<'a> {
    let mut set = ProductSet::new();
    add_all(&mut set, products);
    set
}

fn are_same(a: &ProductSet, b: &ProductSet) -> bool {
    a.len() == b.len() && a.keys().all(|key| b.contains_key(key))
}

/// The one product of all the variables in `set`.
fn all_in_one<'a>(set: &ProductSet<'a>, node: &'a Node) -> ProductSet<'a> {
    let variables = IndexSet::<usize>::from_iter(set.values().flat_map(|own| own.variables.clone()));
    set_of([Product { variables: variables.into_iter().collect(), node, is_from_dot: false }])
}

pub struct Algebra<'a, 'b> {
    formula: &'a Formula,
    scope: &'b Scope<'b>,
    /// By a hash of the function's name and the factors.
    variables: IndexMap<u128, Variable<'a>>,
    /// The dots so far.
    dots: usize,
}

impl<'a, 'b> Algebra<'a, 'b> {
    pub fn new(formula: &'a Formula, scope: &'b Scope<'b>) -> Self {
        Self { formula, scope, variables: IndexMap::new(), dots: 0 }
    }

    /// The products that the formula's right side comes to.
    pub fn right_side(&mut self) -> Result<Vec<Product<'a>>> {
        let formula = self.formula;
        Ok(self.products(&formula.right, true)?.into_values().collect())
    }

    pub fn variable(&self, number: usize) -> &Variable<'a> {
        &self.variables[number]
    }

    pub fn has_dot(&self) -> bool {
        self.dots > 0
    }

    /// The product of the one variable that `node` gives.
    fn single(&mut self, node: &'a Node, factors: Vec<Factor>) -> Product<'a> {
        let function = if let Syntax::Call(function, _) = &node.syntax { bare(function) } else { "" };
        let (number, _) = self.variables.insert_full(fingerprint(&(function, &factors)), Variable { factors, node });
        Product { variables: vec![number], node, is_from_dot: matches!(node.syntax, Syntax::Dot) }
    }

    /// The products that `node` stands for. Only a summand can be the intercept.
    fn products(&mut self, node: &'a Node, is_summand: bool) -> Result<ProductSet<'a>> {
        let is_intercept = |node: &Node| is_summand && matches!(node.syntax, Syntax::Number(0.0 | 1.0));
        let scope = self.scope;
        match &node.syntax {
            _ if is_intercept(node) => Ok(ProductSet::new()),
            Syntax::Negated(inner) if is_intercept(inner) => Ok(ProductSet::new()),
            Syntax::Dot => {
                self.dots += 1;
                Ok(set_of(scope.dot().map(|factor| self.single(node, vec![factor]))))
            }
            Syntax::Name(_) | Syntax::Call(..) => {
                let factors = scope.factors(self.formula, node)?;
                Ok(set_of([self.single(node, factors)]))
            }
            Syntax::Chain(first, rest) => self.chain(node, first, rest, is_summand),
            Syntax::Text(text) => {
                let name = quoted(text);
                Err(self.formula.error(node, format!("a column's name takes no quotes; write {name}")))
            }
            _ => Err(self.formula.error(node, "a term is needed here; put arithmetic inside I(...)")),
        }
    }

    fn chain(
        &mut self,
        whole: &'a Node,
        first: &'a Node,
        rest: &'a [(Operator, Node)],
        is_summand: bool,
    ) -> Result<ProductSet<'a>> {
        let dots_before = self.dots;
        let is_sum = matches!(rest[0].0, Operator::Plus | Operator::Minus);
        let mut set = self.products(first, is_summand && is_sum)?;
        for (operator, node) in rest {
            if *operator == Operator::Power {
                set = self.power(&set, node, whole, self.dots > dots_before)?;
                continue;
            }
            let right = self.products(node, is_summand && is_sum)?;
            match operator {
                Operator::Plus => add_all(&mut set, right.into_values()),
                Operator::Minus => set.retain(|key, _| !right.contains_key(key)),
                _ => {
                    let crossed = self.cross(&set, *operator, &right, whole)?;
                    // What `.` stands for depends on the input, so it may well add nothing.
                    if self.dots == dots_before {
                        self.check_nothing_vanished([&set, &right], &crossed, whole)?;
                    }
                    set = crossed;
                }
            }
        }
        Ok(set)
    }

    /// Each product of `left` times each of `right`. A variable times itself is itself.
    fn pairs(&self, left: &ProductSet<'a>, right: &ProductSet<'a>, node: &'a Node) -> Result<Vec<Product<'a>>> {
        if left.len().saturating_mul(right.len()) > MOST_CROSSED {
            return Err(too_many_terms(self.formula, node));
        }
        let mut pairs = Vec::new();
        for a in left.values() {
            for b in right.values() {
                let mut variables = a.variables.clone();
                variables.extend(b.variables.iter().filter(|variable| !a.variables.contains(variable)));
                pairs.push(Product { variables, node, is_from_dot: false });
            }
        }
        Ok(pairs)
    }

    /// Applies `*`, `/`, `%in%` or `:`.
    fn cross(
        &self,
        left: &ProductSet<'a>,
        operator: Operator,
        right: &ProductSet<'a>,
        node: &'a Node,
    ) -> Result<ProductSet<'a>> {
        let mut set = ProductSet::new();
        match operator {
            Operator::Times => {
                add_all(&mut set, left.values().chain(right.values()).cloned());
                add_all(&mut set, self.pairs(left, right, node)?);
            }
            Operator::Over => {
                add_all(&mut set, left.values().cloned());
                add_all(&mut set, self.pairs(&all_in_one(left, node), right, node)?);
            }
            Operator::In => add_all(&mut set, self.pairs(left, &all_in_one(right, node), node)?),
            _ => add_all(&mut set, self.pairs(left, right, node)?),
        }
        Ok(set)
    }

    /// `base` crossed with itself, as often as `exponent` says.
    fn power(&self, base: &ProductSet<'a>, exponent: &Node, whole: &'a Node, has_dot: bool) -> Result<ProductSet<'a>> {
        if matches!(exponent.syntax, Syntax::Number(1.0)) {
            return Ok(base.clone());
        }
        let written = self.formula.text_of(exponent);
        let power = if let Syntax::Chain(..) = exponent.syntax { format!("({written})") } else { written.to_owned() };
        if base.len() <= 1 && !has_dot {
            return Err(self.vanished(base, &power, whole));
        }
        let mut set = base.clone();
        for _ in 1..whole_number(self.formula, exponent, 1..=MOST_NESTED)? {
            let pairs = self.pairs(&set, base, whole)?;
            add_all(&mut set, pairs);
        }
        if are_same(&set, base) && !has_dot {
            return Err(self.vanished(base, &power, whole));
        }
        Ok(set)
    }

    /// Fails if a crossing gave just one of its operands back. R does so with `x * x`, whose writer meant something else.
    fn check_nothing_vanished(&self, [left, right]: [&ProductSet; 2], crossed: &ProductSet, node: &Node) -> Result<()> {
        if left.is_empty() || right.is_empty() {
            return Err(self.formula.error(node, "one side of this cross has no terms left; take it out"));
        }
        if are_same(crossed, left) {
            return Err(self.vanished(right, "2", node));
        }
        if are_same(crossed, right) {
            return Err(self.vanished(left, "2", node));
        }
        Ok(())
    }

    /// The error for products that were crossed with themselves. If they are numbers, it shows how to write their power.
    fn vanished(&self, repeated: &ProductSet, power: &str, node: &Node) -> Error {
        let longest = repeated.values().max_by_key(|product| product.variables.len());
        let variables = Vec::from_iter(longest.iter().flat_map(|own| &own.variables).map(|&own| self.variable(own)));
        let are_numbers = variables.iter().all(|variable| matches!(variable.factors[..], [Factor::Number(_)]));
        let names = Vec::from_iter(variables.iter().map(|variable| self.formula.text_of(variable.node)));
        let remedy = match &names[..] {
            [name] if are_numbers => format!("write I({name}^{power}) for its power"),
            [_, ..] if are_numbers => format!("write I(({})^{power}) for its power", names.join(" * ")),
            _ => "write it once".to_owned(),
        };
        self.formula.error(node, format!("a term that is crossed with itself stays as it is; {remedy}"))
    }
}

pub fn too_many_terms(formula: &Formula, node: &Node) -> Error {
    formula.error(node, format!("this gives more than {MOST_CROSSED} terms; cross fewer"))
}
