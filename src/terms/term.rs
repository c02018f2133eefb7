//! Terms. A term is a product of factors, and a factor is an expression of a column that gives numbers or levels.
//!
//! `x` is a term of one factor, and so are `x^2` and `city`. `a*b` has two. The options that users write terms with are
//! turned into these in `choose.rs`.

use std::ops::Index;

use serde::Serialize;

use super::function::Function;
use crate::source::MAX_WIDTH;
use crate::source::meaning::Naming;

/// A column, by its number among those that the terms use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ColumnId(pub u32);

/// A term, by its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TermId(pub u32);

impl ColumnId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl TermId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How a column's values are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Role {
    Number,
    /// As seconds since 1970.
    Time,
    /// As seconds.
    Duration,
    List {
        width: usize,
    },
    /// A Spark or svmlight vector, with an element for each index from `first` up to `size`.
    Vector {
        size: usize,
        first: usize,
    },
    /// Words: text, or a dictionary.
    Text,
    /// Codes, of any type.
    Category,
}

impl Role {
    pub fn is_scalar(self) -> bool {
        matches!(self, Self::Number | Self::Time | Self::Duration)
    }

    pub fn has_levels(self) -> bool {
        matches!(self, Self::Text | Self::Category)
    }

    /// The indices of a list's or a vector's elements.
    pub fn elements(self) -> std::ops::Range<usize> {
        match self {
            Self::List { width } => 0..width,
            Self::Vector { size, first } => first..size,
            _ => 0..0,
        }
    }

    pub fn describe(self) -> String {
        match self {
            Self::Number => "number".into(),
            Self::Time => "time, as seconds since 1970".into(),
            Self::Duration => "duration, in seconds".into(),
            Self::List { width } => format!("list of {width} numbers"),
            Self::Vector { .. } => format!("vector of {} numbers", self.elements().len()),
            Self::Text | Self::Category => "category".into(),
        }
    }
}

/// A column of the input that some term uses.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Column {
    pub name: String,
    pub role: Role,
}

/// One number for each row.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub enum Expression {
    Column(ColumnId),
    Apply(Function, Box<Expression>),
}

impl Expression {
    pub fn column(&self) -> ColumnId {
        match self {
            Self::Column(column) => *column,
            Self::Apply(_, argument) => argument.column(),
        }
    }

    fn column_mut(&mut self) -> &mut ColumnId {
        match self {
            Self::Column(column) => column,
            Self::Apply(_, argument) => argument.column_mut(),
        }
    }
}

/// What of a value is hashed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub enum Hashing {
    /// The value, whatever its type or its padding.
    ByValue,
    /// Its spelling, as in version 1 of the stored formats.
    BySpelling,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub enum Factor {
    Number(Expression),
    /// A number for each element of a list or a vector.
    Elements(ColumnId),
    /// An indicator for each value.
    Levels(ColumnId),
    /// An indicator for each of the buckets that the values are hashed into.
    Buckets {
        column: ColumnId,
        count: u32,
        hashing: Hashing,
    },
}

impl Factor {
    /// The factor that a column with this role gives as it is.
    pub fn plain(column: ColumnId, role: Role) -> Self {
        match role {
            Role::Number | Role::Time | Role::Duration => Self::Number(Expression::Column(column)),
            Role::List { .. } | Role::Vector { .. } => Self::Elements(column),
            Role::Text | Role::Category => Self::Levels(column),
        }
    }

    pub fn column(&self) -> ColumnId {
        match self {
            Self::Number(expression) => expression.column(),
            Self::Elements(column) | Self::Levels(column) | Self::Buckets { column, .. } => *column,
        }
    }

    fn column_mut(&mut self) -> &mut ColumnId {
        match self {
            Self::Number(expression) => expression.column_mut(),
            Self::Elements(column) | Self::Levels(column) | Self::Buckets { column, .. } => column,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Term {
    pub factors: Box<[Factor]>,
}

impl Term {
    pub fn single(factor: Factor) -> Self {
        Self { factors: [factor].into() }
    }

    /// A function of a numeric column.
    pub fn applied(function: Function, column: ColumnId) -> Self {
        Self::single(Factor::Number(Expression::Apply(function, Box::new(Expression::Column(column)))))
    }

    /// The product of two numeric columns.
    pub fn product(a: ColumnId, b: ColumnId) -> Self {
        Self { factors: [a, b].map(|column| Factor::Number(Expression::Column(column))).into() }
    }

    /// Its factor, if it has only one.
    pub fn only_factor(&self) -> Option<&Factor> {
        if let [factor] = &self.factors[..] { Some(factor) } else { None }
    }

    pub fn columns(&self) -> impl Iterator<Item = ColumnId> {
        self.factors.iter().map(Factor::column)
    }

    /// The expressions of those of its factors that are numbers.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.factors
            .iter()
            .filter_map(|factor| if let Factor::Number(expression) = factor { Some(expression) } else { None })
    }

    /// Whether its values must be computed, as it is not a column as it is.
    pub fn is_computed(&self) -> bool {
        matches!(self.only_factor(), None | Some(Factor::Number(Expression::Apply(..))))
    }

    /// The same term of the same columns under other numbers, with its factors in the order of those.
    pub fn renumbered(&self, number_of: impl Fn(ColumnId) -> ColumnId) -> Self {
        let mut factors = self.factors.clone();
        for factor in &mut factors {
            *factor.column_mut() = number_of(factor.column());
        }
        factors.sort_by_key(Factor::column);
        Self { factors }
    }
}

/// All the terms of a model, in the order of its features, and the columns that they use.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Terms {
    pub columns: Vec<Column>,
    pub terms: Vec<Term>,
}

impl Index<ColumnId> for Terms {
    type Output = Column;
    fn index(&self, column: ColumnId) -> &Column {
        &self.columns[column.index()]
    }
}

impl Index<TermId> for Terms {
    type Output = Term;
    fn index(&self, term: TermId) -> &Term {
        &self.terms[term.index()]
    }
}

impl Terms {
    /// About the memory that a term takes, with all that is kept about it.
    pub const TERM_BYTES: usize = 160;

    pub fn each_column(&self) -> impl Iterator<Item = (ColumnId, &Column)> {
        (0..).map(ColumnId).zip(&self.columns)
    }

    pub fn each_term(&self) -> impl Iterator<Item = (TermId, &Term)> {
        (0..).map(TermId).zip(&self.terms)
    }

    /// Adds a column, which no term uses yet.
    pub fn add_column(&mut self, name: String, role: Role) -> ColumnId {
        self.columns.push(Column { name, role });
        ColumnId(self.columns.len() as u32 - 1)
    }

    /// A term's name, such as `x`, `x^2` or `a*b`.
    pub fn name_of(&self, term: &Term) -> String {
        let name = |factor: &Factor| match factor {
            Factor::Number(expression) => self.name_of_expression(expression),
            _ => self[factor.column()].name.clone(),
        };
        Vec::from_iter(term.factors.iter().map(name)).join("*")
    }

    fn name_of_expression(&self, expression: &Expression) -> String {
        match expression {
            Expression::Column(column) => self[*column].name.clone(),
            Expression::Apply(function, argument) => function.name(&self.name_of_expression(argument)),
        }
    }

    /// What a factor is, in words.
    pub fn describe(&self, factor: &Factor) -> String {
        match factor {
            Factor::Buckets { count, .. } => format!("category, hashed into {count} buckets"),
            _ => self[factor.column()].role.describe(),
        }
    }

    /// How the values of a categorical factor are named.
    pub fn naming(&self, factor: &Factor) -> Naming {
        match factor {
            Factor::Buckets { hashing: Hashing::ByValue, .. } => Naming::Values,
            Factor::Buckets { hashing: Hashing::BySpelling, .. } => Naming::Spellings,
            _ if self[factor.column()].role == Role::Text => Naming::Words,
            _ => Naming::Codes,
        }
    }

    /// The highest power of any column.
    pub fn degree(&self) -> u32 {
        let power = |expression: &Expression| match expression {
            Expression::Apply(Function::Power(power), _) => *power,
            _ => 1,
        };
        self.terms.iter().flat_map(Term::expressions).map(power).max().unwrap_or(1)
    }

    /// The product of each two numeric columns.
    pub fn products(&self) -> Vec<Term> {
        let scalars =
            Vec::from_iter(self.each_column().filter(|(_, column)| column.role.is_scalar()).map(|(id, _)| id));
        let later = |place: usize| scalars[place + 1..].iter().copied();
        scalars.iter().enumerate().flat_map(|(place, &a)| later(place).map(move |b| Term::product(a, b))).collect()
    }

    pub fn has_products(&self) -> bool {
        self.terms.iter().any(|term| term.factors.len() > 1)
    }

    /// The same without some columns, or any term that uses one of them.
    pub fn without(&self, is_dropped: impl Fn(ColumnId) -> bool) -> Self {
        let mut kept = Self::default();
        let mut numbers = Vec::new();
        for (id, column) in self.each_column() {
            numbers.push(ColumnId(kept.columns.len() as u32));
            if !is_dropped(id) {
                kept.columns.push(column.clone());
            }
        }
        let terms = self.terms.iter().filter(|term| !term.columns().any(&is_dropped));
        kept.terms = terms.map(|term| term.renumbered(|column| numbers[column.index()])).collect();
        kept
    }

    /// Whether the encoder can make every term. Only numbers can be multiplied so far, and a column that is not a
    /// single number is the whole of one term. Terms from a stored file are checked by this.
    pub fn are_valid(&self) -> bool {
        let mut uses = vec![0usize; self.columns.len()];
        for term in &self.terms {
            let are_numbers = term.expressions().count() == term.factors.len();
            if term.factors.is_empty() || !(are_numbers || term.factors.len() == 1) {
                return false;
            }
            for factor in &term.factors {
                if !self.columns.get(factor.column().index()).is_some_and(|column| suits(factor, column.role)) {
                    return false;
                }
                uses[factor.column().index()] += 1;
            }
        }
        let is_used_rightly = |(column, &uses): (&Column, &usize)| uses == 1 || (uses > 1 && column.role.is_scalar());
        let names = std::collections::HashSet::<_>::from_iter(self.columns.iter().map(|column| &column.name));
        names.len() == self.columns.len() && self.columns.iter().zip(&uses).all(is_used_rightly)
    }
}

fn suits(factor: &Factor, role: Role) -> bool {
    fn is_valid(expression: &Expression) -> bool {
        match expression {
            Expression::Column(_) => true,
            Expression::Apply(function, argument) => function.is_valid() && is_valid(argument),
        }
    }
    match (factor, role) {
        (Factor::Number(expression), _) => role.is_scalar() && is_valid(expression),
        (Factor::Elements(_), Role::List { width }) => width <= MAX_WIDTH,
        (Factor::Elements(_), Role::Vector { size, first }) => first <= size && size <= MAX_WIDTH,
        (Factor::Elements(_), _) => false,
        (Factor::Levels(_), _) => role.has_levels(),
        (Factor::Buckets { count, .. }, _) => role.has_levels() && *count > 0,
    }
}
