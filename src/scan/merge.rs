//! Merging scans. They must come from the same options, but their rows may have shown them
//! different things: another column order, a higher svmlight index, a column with no values.

use std::collections::HashSet;
use std::mem::take;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::Scan;
use super::rename::rename_levels;
use super::restate::{column_numbers, restate, rounded};
use super::zones::join_zones;
use crate::kernel::Real;
use crate::moments::{Moments, Precision};
use crate::runtime::error::{Error, Result};
use crate::settings::{Missing, PassSettings};
use crate::source::meaning::TimeNumbers;
use crate::terms::{Choice, Factor, Hashing, NO_VALUES, Role, TERM_OPTIONS, Term, Terms};

fn differs(what: &str) -> Error {
    Error::input(format!("the scans were made with different options: they differ in {what}; scan again with the same"))
}

/// Whether a scan may lack a column that another has, which it may only if it found no values there.
fn may_lack(choice: &Choice, name: &str, role: Role) -> bool {
    let is_imputed = choice.recipe.pass.missing == Missing::Mean && !role.is_sparse();
    is_imputed && choice.skipped.iter().any(|column| column.name == name && column.reason == NO_VALUES)
}

/// The columns of both, with no terms yet.
fn joint_columns(ours: &Choice, theirs: &Choice) -> Result<Terms> {
    let [our_columns, their_columns] = [ours, theirs]
        .map(|side| IndexMap::<_, _>::from_iter(side.recipe.terms.columns.iter().map(|column| (&column.name, column))));
    let mut joint = Terms { is_formula: ours.recipe.terms.is_formula, ..Terms::default() };
    for &name in IndexSet::<_>::from_iter(our_columns.keys().chain(their_columns.keys())) {
        let sides = [our_columns.get(name), their_columns.get(name)];
        let words = sides.map(|column| column?.words.as_ref());
        if words[0] != words[1] {
            return Err(Error::input("the scans have different words; scan each with --like").in_column(name));
        }
        let role = match sides.map(|column| Some(column?.role)).into() {
            (Some(Role::Vector { size, first }), Some(Role::Vector { size: their_size, first: their_first })) => {
                Role::Vector { size: size.max(their_size), first: first.min(their_first) }
            }
            (Some(role), Some(other)) if role == other => role,
            (Some(role), None) if may_lack(theirs, name, role) => role,
            (None, Some(role)) if may_lack(ours, name, role) => role,
            _ => return Err(differs(&format!("the column '{name}'"))),
        };
        if matches!(sides, [Some(ours), Some(theirs)] if ours.margin != theirs.margin) {
            return Err(differs(&format!("how '{name}' is bounded")));
        }
        let id = joint.add_column(name.clone(), role);
        joint.columns[id.index()].margin = sides.iter().find_map(|&column| column?.margin);
        joint.columns[id.index()].words = words[0].cloned();
    }
    Ok(joint)
}

/// Adds the terms of both to their joint columns: column by column, and the products last. Each must have every term
/// whose columns it has.
fn add_joint_terms(joint: &mut Terms, sides: [&Terms; 2], has_interactions: bool) -> Result<()> {
    let has_numbers = |side: &&Terms| side.columns.iter().any(|column| column.role.is_scalar());
    if sides[0].is_formula != sides[1].is_formula {
        return Err(differs("--formula"));
    }
    if !joint.is_formula && sides.iter().all(has_numbers) && sides[0].degree() != sides[1].degree() {
        return Err(differs("--degree"));
    }
    let numbers = sides.map(|side| column_numbers(side, joint));
    let renumbered = |side: usize| -> IndexSet<Term> {
        sides[side].terms.iter().map(|term| joint.adopted(term, &numbers[side])).collect()
    };
    let terms = [renumbered(0), renumbered(1)];
    for side in 0..2 {
        let columns = HashSet::<_>::from_iter(numbers[side].iter().copied());
        let mut lacking = terms[1 - side].difference(&terms[side]);
        let must_have =
            |term: &&Term| (joint.is_formula && !term.is_plain()) || term.columns().all(|id| columns.contains(&id));
        if let Some(term) = lacking.find(must_have) {
            let name = joint.name_of(term);
            if terms[side].iter().any(|other| joint.name_of(other) == name) && term.curves().next().is_some() {
                return Err(Error::input(format!(
                    "the scans have different knots for '{name}'; list the knots in the formula, or scan each with --like"
                )));
            }
            if term.kernel().is_some() && terms[side].iter().any(|other| joint.name_of(other) == name) {
                return Err(Error::input(format!(
                    "the scans have different centres for '{name}'; scan each with --like"
                )));
            }
            return Err(differs(&format!("the term '{name}', which {TERM_OPTIONS} sets")));
        }
    }
    let mut all: IndexSet<Term> = terms[0].union(&terms[1]).cloned().collect();
    // A product is in neither if each lacks one of its columns. It is then missing in every row.
    if has_interactions {
        joint.terms = all.iter().cloned().collect();
        all.extend(joint.products());
    }
    joint.terms = all.into_iter().collect();
    if !joint.is_formula {
        joint.terms.sort_by_cached_key(|term| (term.factors.len(), Vec::from_iter(term.columns())));
    }
    Ok(())
}

impl Scan {
    /// Its terms as they join those of `other`. Versions 1 and 2 hashed some values in other ways, and a later scan agrees
    /// with them as long as it has no such value.
    fn terms_beside(&self, other: &Self) -> Result<Arc<Terms>> {
        let hashing_of =
            |factor: &Factor| if let Factor::Buckets { hashing, .. } = factor { Some(*hashing) } else { None };
        let mut terms = self.choice.recipe.terms.clone();
        let Some(theirs) = other.choice.recipe.terms.factors().find_map(hashing_of) else { return Ok(terms) };
        let tally = self.moments.tally();
        let differs =
            if theirs == Hashing::BySpelling { tally.has_respelled_hashes } else { tally.has_normalised_hashes };
        for factor in Arc::make_mut(&mut terms).terms.iter_mut().flat_map(|term| &mut term.factors) {
            if let Factor::Buckets { hashing, .. } = factor
                && theirs < *hashing
            {
                if differs {
                    return Err(Error::input(
                        "an earlier release hashed these values to other buckets; scan that one's rows again",
                    ));
                }
                *hashing = theirs;
            }
        }
        Ok(terms)
    }

    /// Its terms do not show this if it has fewer than two numeric columns.
    fn has_interactions(&self) -> bool {
        self.flags.iter().any(|(name, _)| name == "--interactions")
    }

    fn check_rows_can_join(&self, other: &Self) -> Result<()> {
        if self.has_source_of(other) {
            return Err(Error::input(
                "the scans hold the same source twice, so its rows would count twice; leave one out",
            ));
        }
        for (name, order) in &other.conventions.date_orders {
            if self.conventions.date_orders.get(name).is_some_and(|ours| ours != order) {
                let message = "one scan read its dates with the day first and another with the month; correct them, or give --date-order";
                return Err(Error::input(message).in_column(name));
            }
        }
        for (name, &theirs) in &other.conventions.time_numbers {
            let Some(&ours) = self.conventions.time_numbers.get(name) else { continue };
            let is_calendar = |numbers| matches!(numbers, TimeNumbers::Digits(_) | TimeNumbers::Periods(_));
            if [ours, theirs].contains(&TimeNumbers::FewSeconds) && (is_calendar(ours) || is_calendar(theirs)) {
                let message =
                    "one scan read its numbers as seconds and another as years or dates; store them as timestamps";
                return Err(Error::input(message).in_column(name));
            }
        }
        Ok(())
    }

    /// Gives it back the order of terms that it was asked for, which a merge may have changed.
    pub(crate) fn restate_for(&mut self, terms: &Arc<Terms>) {
        let recipe = &mut self.choice.recipe;
        let mut terms = terms.clone();
        for column in &mut Arc::make_mut(&mut terms).columns {
            let ours = recipe.terms.columns.iter().find(|ours| ours.name == column.name);
            column.zone = ours.map_or(&column.zone, |ours| &ours.zone).clone();
        }
        match &mut self.moments {
            Precision::Plain(moments) => *moments = restate(take(moments), &recipe.terms, &terms, &recipe.pass),
            Precision::Precise(moments) => *moments = restate(take(moments), &recipe.terms, &terms, &recipe.pass),
        }
        recipe.terms = terms;
    }

    /// Adds the rows of `other`, which must come from the same options and from other files.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        if let Some(option) = self.choice.recipe.pass.first_difference(&other.choice.recipe.pass) {
            return Err(differs(&option));
        }
        if let (Some(ours), Some(theirs)) = (&self.choice.like, &other.choice.like)
            && !ours.has_objective_of(theirs)
        {
            return Err(differs("what they took from --like"));
        }
        let ours = self.terms_beside(&other)?;
        let theirs = other.terms_beside(self)?;
        let mut joint = joint_columns(&self.choice, &other.choice)?;
        if self.has_interactions() != other.has_interactions() {
            return Err(differs("--interactions"));
        }
        add_joint_terms(&mut joint, [&ours, &theirs], self.has_interactions())?;
        join_zones(&mut joint, [&*self, &other])?;
        let joint = Arc::new(joint);
        self.check_rows_can_join(&other)?;

        fn join<R: Real>(
            total: &mut Moments<R>,
            mut more: Moments<R>,
            [ours, theirs, joint]: [&Arc<Terms>; 3],
            pass: &PassSettings,
        ) {
            rename_levels(total, ours, pass);
            rename_levels(&mut more, theirs, pass);
            *total = restate(take(total), ours, joint, pass);
            total.merge(restate(more, theirs, joint, pass));
        }
        let pass = &self.choice.recipe.pass;
        match (&mut self.moments, other.moments) {
            (Precision::Plain(total), Precision::Plain(more)) => join(total, more, [&ours, &theirs, &joint], pass),
            (Precision::Precise(total), Precision::Precise(more)) => join(total, more, [&ours, &theirs, &joint], pass),
            // Crosses of numbers are summed in double-double unasked, though not by every route.
            _ if joint.crossed_numbers().is_empty() => return Err(differs("--precise")),
            (Precision::Plain(total), Precision::Precise(more)) => {
                join(total, rounded(more, &other.choice.recipe.layout()), [&ours, &theirs, &joint], pass)
            }
            (Precision::Precise(total), Precision::Plain(more)) => {
                let mut total = rounded(take(total), &self.choice.recipe.layout());
                join(&mut total, more, [&ours, &theirs, &joint], pass);
                self.moments = Precision::Plain(total);
            }
        }
        self.choice.skipped.retain(|skipped| joint.columns.iter().all(|column| column.name != skipped.name));
        self.choice.recipe.terms = joint;
        self.choice.like = self.choice.like.take().or(other.choice.like);
        self.sources.extend(other.sources);
        self.conventions.date_orders.extend(other.conventions.date_orders);
        self.conventions.time_numbers.extend(other.conventions.time_numbers);
        Ok(())
    }
}
