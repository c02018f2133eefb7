//! Expressions: arithmetic and functions of columns, which give one number for each row.

use serde::Serialize;

use super::calendar::CalendarPart;
use super::exact::Exact;
use super::function::Function;
use crate::settings::formula::Operator;

/// A column, by its number among those that the terms use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ColumnId(pub u32);

impl ColumnId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub enum Expression {
    Column(ColumnId),
    Apply(Function, Box<Expression>),
    Constant(Exact),
    Combine(Operator, Box<[Expression; 2]>),
    /// A part of a time, in the zone that its column had in training.
    Calendar(CalendarPart, ColumnId),
    /// 1 where a categorical column is missing, and else 0.
    NoLevel(ColumnId),
    /// 1 where a categorical column has this level, or where it has any other if it is not to be equal. Else it is 0.
    IsLevel {
        column: ColumnId,
        level: Box<str>,
        is_equal: bool,
    },
}

impl Expression {
    pub fn applied(self, function: Function) -> Self {
        Self::Apply(function, self.into())
    }

    /// The power, if it is a column to a power or as it is.
    pub fn power_of_a_column(&self) -> Option<i32> {
        match self {
            Self::Column(_) => Some(1),
            Self::Apply(Function::Power(power), argument) => argument.power_of_a_column()?.checked_mul(*power as i32),
            _ => None,
        }
    }

    /// Whether it is a comparison, or joins some.
    pub fn is_condition(&self) -> bool {
        match self {
            Self::Combine(operator, _) => operator.is_comparison() || matches!(operator, Operator::And | Operator::Or),
            other => matches!(other, Self::IsLevel { .. }),
        }
    }

    /// Calls `visit` with itself and with everything inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        match self {
            Self::Apply(_, argument) => argument.walk(visit),
            Self::Combine(_, operands) => operands.iter().for_each(|operand| operand.walk(visit)),
            _ => {}
        }
    }

    pub fn columns(&self) -> Vec<ColumnId> {
        let mut columns = Vec::new();
        self.walk(&mut |part| {
            if let Self::Column(column)
            | Self::Calendar(_, column)
            | Self::NoLevel(column)
            | Self::IsLevel { column, .. } = part
            {
                columns.push(*column);
            }
        });
        columns
    }

    pub fn renumber(&mut self, number_of: &impl Fn(ColumnId) -> ColumnId) {
        match self {
            Self::Column(column) | Self::Calendar(_, column) | Self::NoLevel(column) | Self::IsLevel { column, .. } => {
                *column = number_of(*column)
            }
            Self::Apply(_, argument) => argument.renumber(number_of),
            Self::Combine(_, operands) => operands.iter_mut().for_each(|operand| operand.renumber(number_of)),
            Self::Constant(_) => {}
        }
    }

    /// Whether it is missing wherever `column` is.
    pub fn needs(&self, column: ColumnId) -> bool {
        match self {
            Self::Column(read) | Self::Calendar(_, read) | Self::IsLevel { column: read, .. } => *read == column,
            Self::Apply(Function::Missing | Function::Impute(_), _) | Self::Constant(_) | Self::NoLevel(_) => false,
            Self::Apply(_, argument) => argument.needs(column),
            Self::Combine(_, operands) => operands.iter().any(|operand| operand.needs(column)),
        }
    }

    /// The name of the level for one of its values. That of a missing value is empty.
    pub fn level_name(&self, value: f64) -> String {
        match self {
            _ if value.is_nan() => String::new(),
            Self::Calendar(part, _) => part.level_name(value),
            _ => value.to_string(),
        }
    }

    /// The value that has the level `name`.
    pub fn value_of(&self, name: &str) -> Option<f64> {
        if let Self::Calendar(part, _) = self { part.value_of(name) } else { name.parse().ok() }
    }
}
