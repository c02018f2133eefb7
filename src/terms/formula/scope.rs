//! The columns that a formula can name, and the role that its use of each gives it.

use crate::runtime::error::Result;
use crate::settings::formula::{Formula, Node, Syntax, quoted};
use crate::source::{Column, Names};
use crate::terms::expression::{ColumnId, Expression};
use crate::terms::matching::{choices, names_of_choices, nearest};
use crate::terms::term::{Factor, Hashing, Role, Term, Terms};

/// What the input and the options say of one column.
#[derive(Clone)]
pub struct Candidate {
    /// How it is read if it is named alone, unless it cannot be.
    pub role: Option<Role>,
    pub buckets: Option<(u32, Hashing)>,
    /// Whether `.` stands for it.
    pub is_in_dot: bool,
    /// Whether it is the target, the weight or the fold.
    pub is_taken: bool,
}

/// While a formula is read, a column's number is its place among `columns`.
pub struct Scope<'a> {
    columns: &'a [Column],
    names: Names<'a>,
    candidates: Vec<Candidate>,
    /// The column of `--offset`.
    pub(super) given_offset: Option<ColumnId>,
}

impl<'a> Scope<'a> {
    pub fn new(columns: &'a [Column], candidates: Vec<Candidate>) -> Self {
        Self { columns, names: Names::of(columns), candidates, given_offset: None }
    }

    /// The same for a formula that gets the column at this `place` as an offset, beside what it writes.
    pub fn with_offset(self, place: Option<usize>) -> Self {
        Self { given_offset: place.map(|place| ColumnId(place as u32)), ..self }
    }

    /// The same, but `.` does not stand for these columns.
    pub(super) fn without_in_dot(&self, columns: &[ColumnId]) -> Self {
        let mut candidates = self.candidates.clone();
        for column in columns {
            candidates[column.index()].is_in_dot = false;
        }
        Self { given_offset: self.given_offset, ..Self::new(self.columns, candidates) }
    }

    /// The column that `node` names, if it is a name.
    pub fn column(&self, formula: &Formula, node: &Node) -> Result<Option<ColumnId>> {
        let Syntax::Name(name) = &node.syntax else { return Ok(None) };
        if let Some(place) = self.names.find(name) {
            return Ok(Some(ColumnId(place as u32)));
        }
        let advice = match nearest(self.columns, name) {
            Some(nearest) => format!("; the nearest is {}", quoted(nearest)),
            None => choices(self.columns),
        };
        let error = formula.error(node, format!("no column is named '{name}'{advice}"));
        Err(error.naming([name]).naming(names_of_choices(self.columns)))
    }

    pub(super) fn role(&self, column: ColumnId) -> Option<Role> {
        self.candidates[column.index()].role
    }

    pub(super) fn name(&self, column: ColumnId) -> &str {
        &self.columns[column.index()].name
    }

    /// The factor that a column gives as it is. One with no role of its own is taken for a number.
    pub(super) fn plain(&self, column: ColumnId) -> Factor {
        match self.candidates[column.index()].buckets {
            Some((count, hashing)) => Factor::Buckets { column, count, hashing },
            None => Factor::plain(column, self.role(column).unwrap_or(Role::Number)),
        }
    }

    pub(super) fn dot(&self) -> impl Iterator<Item = Factor> {
        let ids = (0..).map(ColumnId).zip(&self.candidates);
        ids.filter(|(_, candidate)| candidate.is_in_dot).map(|(id, _)| self.plain(id))
    }

    pub(super) fn is_taken(&self, column: ColumnId) -> bool {
        self.candidates[column.index()].is_taken
    }

    /// The terms with just the columns that they use. A column that is only ever under `C` is read as codes, whatever
    /// its type. If it is also needed as a number or a time, its levels are made from that.
    pub(super) fn with_roles(&self, terms: Vec<Term>) -> Terms {
        let mut all = Terms { terms, is_formula: true, ..Terms::default() };
        let mut roles = vec![None; self.columns.len()];
        all.walk_expressions(|part| match *part {
            Expression::Calendar(_, column) => roles[column.index()] = Some(Role::Time),
            Expression::Column(column) => {
                roles[column.index()].get_or_insert(self.role(column).unwrap_or(Role::Number));
            }
            _ => {}
        });
        for factor in all.terms.iter_mut().flat_map(|term| &mut term.factors).flat_map(Factor::inputs_mut) {
            if let Factor::Words { column, .. } = *factor {
                roles[column.index()] = Some(Role::Words { size: 0 });
            }
            if let Factor::Levels(column) = *factor
                && roles[column.index()].is_some()
            {
                *factor = Factor::Codes(Expression::Column(column));
            }
        }
        for ((column, candidate), role) in self.columns.iter().zip(&self.candidates).zip(roles) {
            let by_type = candidate.role.filter(|role| !role.is_scalar());
            all.add_column(column.name.clone(), role.or(by_type).unwrap_or(Role::Category));
        }
        all.without_unused_columns()
    }
}
