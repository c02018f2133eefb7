//! What is varied. That is a column, but a time is its trend and each of its cycles, as a curve through a few dates would show neither.

use indexmap::IndexMap;

use crate::model::Model;
use crate::terms::{CalendarPart, ColumnId, Expression, Factor, Role, Slot, Slots, TermId};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Number,
    /// The instant of a time, with its year and its date.
    Trend,
    Cycle(CalendarPart),
    Levels,
}

#[derive(Clone)]
pub(super) struct Variable {
    pub name: String,
    /// The name of its column, and its number if any term has it.
    pub column: String,
    pub id: Option<ColumnId>,
    pub kind: Kind,
    /// The slots that change with it. The first is the one that is shown.
    pub slots: Vec<usize>,
    /// The terms that change with it, ascending. All do if it chooses a row's group.
    pub terms: Vec<TermId>,
    pub is_of_groups: bool,
}

impl Variable {
    /// The factor that would give it a level for each of its values.
    pub fn as_levels(&self) -> Option<Factor> {
        let column = self.id?;
        Some(match self.kind {
            Kind::Levels => Factor::Levels(column),
            Kind::Cycle(part) => Factor::Codes(Expression::Calendar(part, column)),
            Kind::Number | Kind::Trend => Factor::Codes(Expression::Column(column)),
        })
    }
}

fn cycle_of(part: CalendarPart) -> Option<CalendarPart> {
    Some(part).filter(|part| !matches!(part, CalendarPart::Year | CalendarPart::Date))
}

/// The terms of each column, and for a time those of each cycle apart.
fn terms_by_variable(model: &Model) -> IndexMap<(ColumnId, Option<CalendarPart>), Vec<TermId>> {
    let mut found = IndexMap::<_, Vec<TermId>>::new();
    for (id, term) in model.terms.each_term() {
        let mut note = |key| {
            let terms = found.entry(key).or_default();
            terms.extend((terms.last() != Some(&id)).then_some(id));
        };
        for factor in term.factors.iter().flat_map(Factor::inputs) {
            let Some(expression) = factor.expression() else {
                note((factor.column(), None));
                continue;
            };
            expression.walk(&mut |part| match *part {
                Expression::Calendar(part, column) => note((column, cycle_of(part))),
                Expression::Column(column) | Expression::NoLevel(column) | Expression::IsLevel { column, .. } => {
                    note((column, None));
                }
                _ => {}
            });
        }
    }
    found
}

/// All the variables of a model. A list, a vector and a text have none.
pub(super) fn variables(model: &Model, slots: &Slots) -> Vec<Variable> {
    let by = Vec::from_iter(model.group_columns());
    let all_terms = || model.terms.each_term().map(|(id, _)| id).collect();
    let mut variables = Vec::new();
    for ((id, cycle), terms) in terms_by_variable(model) {
        let column = &model.terms[id];
        let place = by.iter().position(|name| *name == column.name).filter(|_| column.role.has_levels());
        let (kind, its_slots) = match (column.role, cycle) {
            (_, Some(part)) => (Kind::Cycle(part), vec![Slot::Part(part, id)]),
            (Role::Time, None) => {
                let [year, date] = [CalendarPart::Year, CalendarPart::Date].map(|part| Slot::Part(part, id));
                (Kind::Trend, vec![Slot::Number(id, 0), year, date])
            }
            (Role::Number | Role::Duration, None) => (Kind::Number, vec![Slot::Number(id, 0)]),
            (Role::Text | Role::Category, None) => (Kind::Levels, vec![Slot::Level(Some(id), place)]),
            _ => continue,
        };
        variables.push(Variable {
            name: cycle.map_or(column.name.clone(), |part| format!("{}({})", part.name(), column.name)),
            column: column.name.clone(),
            id: Some(id),
            kind,
            slots: its_slots.iter().filter_map(|slot| slots.all.get_index_of(slot)).collect(),
            terms: if place.is_some() { all_terms() } else { terms },
            is_of_groups: place.is_some(),
        });
    }
    for (place, name) in by.into_iter().enumerate() {
        variables.extend(slots.all.get_index_of(&Slot::Level(None, Some(place))).map(|slot| Variable {
            name: name.to_owned(),
            column: name.to_owned(),
            id: None,
            kind: Kind::Levels,
            slots: vec![slot],
            terms: all_terms(),
            is_of_groups: true,
        }));
    }
    variables.sort_by_key(|variable| (variable.id.is_none(), variable.id, matches!(variable.kind, Kind::Cycle(_))));
    variables
}
