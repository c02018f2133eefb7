//! Merging scans. They must come from the same options, but their rows may have shown them
//! different things: another column order, a higher svmlight index, a column with no values.

use std::collections::{HashMap, HashSet};

use super::Scan;
use crate::kernel::Real;
use crate::moments::{Moments, Precision};
use crate::runtime::error::{Error, Result};
use crate::settings::Missing;
use crate::tally::{Group, Tally};
use crate::terms::{Choice, Encoding, Feature, NO_VALUES, Part, Recipe, Role, Storage, Term};

fn differs(what: &str) -> Error {
    Error::input(format!("the scans were made with different options: they differ in {what}; scan again with the same"))
}

/// The columns of both. One may lack a column only if it found no values there.
fn joint_terms(ours: &Choice, theirs: &Choice) -> Result<Vec<Term>> {
    let mut terms = indexmap::IndexMap::<&String, (Role, bool)>::from_iter(
        ours.recipe.terms.iter().map(|term| (&term.name, (term.role, false))),
    );
    let may_lack = |choice: &Choice, name: &String, role: Role| {
        let is_filled = choice.recipe.missing == Missing::Mean && !matches!(role, Role::Vector { .. });
        is_filled && choice.skipped.iter().any(|column| column.name == *name && column.reason == NO_VALUES)
    };
    let conflict = |name: &String| differs(&format!("the column '{name}'"));
    for Term { name, role } in &theirs.recipe.terms {
        let role =
            match (terms.get(name).map(|known| known.0), *role) {
                (Some(Role::Vector { size: a, first: b }), Role::Vector { size, first }) => {
                    Role::Vector { size: size.max(a), first: first.min(b) }
                }
                (Some(known), role) if known.buckets().is_some() && known.buckets() == role.buckets() => {
                    if known == role { role } else { Role::Hashed { buckets: role.buckets().unwrap_or(1) } }
                }
                (known, role) if known == Some(role) || (known.is_none() && may_lack(ours, name, role)) => role,
                _ => return Err(conflict(name)),
            };
        terms.insert(name, (role, true));
    }
    let term = |(name, (role, is_theirs)): (&String, (Role, bool))| {
        (is_theirs || may_lack(theirs, name, role))
            .then(|| Term { name: name.clone(), role })
            .ok_or_else(|| conflict(name))
    };
    terms.into_iter().map(term).collect()
}

/// Restates moments for a recipe that has their columns, and perhaps more, in any order.
fn restate<R: Real>(mut moments: Moments<R>, from: &Recipe, to: &Recipe) -> Moments<R> {
    if from == to {
        return moments;
    }
    let ([from, to], none) =
        ([from, to].map(|recipe| Encoding::new(recipe.clone(), Storage::Dense, usize::MAX)), Tally::default());
    let key = |encoding: &Encoding, feature: Feature| {
        let name = |term: usize| encoding.recipe.terms[term].name.clone();
        match (name(feature.term), feature.part) {
            (own, Part::Product(other)) => (own.clone().min(name(other as usize)), own.max(name(other as usize)), None),
            (own, part) => (own, String::new(), Some(part)),
        }
    };
    let places = HashMap::<_, _>::from_iter(from.features(&none).map(|feature| (key(&from, feature), feature.index)));
    // An index that a shard never saw is 0 in all its rows. Any other column that it lacks is all gaps.
    let (mut order, mut moved, mut lacking) = (Vec::new(), vec![0; from.shape.dense], Vec::new());
    for feature in to.features(&none) {
        let (old, is_vector) = (
            places.get(&key(&to, feature)).copied(),
            matches!(to.recipe.terms[feature.term].role, Role::Vector { .. }),
        );
        old.into_iter().for_each(|old| moved[old] = feature.index as u32);
        lacking.extend((old.is_none() && !is_vector).then_some(Group::Gaps(feature.index as u32)));
        order.push(old.ok_or(if is_vector { 0.0 } else { f64::NAN }));
    }
    order.extend((from.shape.dense..from.shape.numbers()).map(Ok));
    let category = |old: &Term| to.recipe.categories().position(|new| new.name == old.name).unwrap_or(0) as u32;
    let categories = Vec::from_iter(from.recipe.categories().map(category));
    lacking.extend((0..to.shape.categories as u32).filter(|new| !categories.contains(new)).map(Group::Category));
    moments.parts.iter_mut().for_each(|part| part.rearrange(&order));
    moments.tally = moments.tally.regrouped(|group| match group {
        Group::Category(old) => Group::Category(categories[old as usize]),
        Group::Gaps(old) => Group::Gaps(moved[old as usize]),
        other => other,
    });
    for group in lacking.into_iter().filter(|_| moments.tally.rows > 0).collect::<Vec<_>>() {
        let number = moments.tally.intern(group, "") as usize;
        moments.tally.indicators[number] = moments.tally.rows;
        moments.parts.iter_mut().for_each(|part| part.add_everywhere(&moments.tally));
    }
    moments
}

impl Scan {
    /// Adds the rows of `other`, which must come from the same options and from other files.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        let (ours, theirs) = (&self.choice.recipe, &other.choice.recipe);
        let flag = |scan: &Self, name: &str| scan.flags.iter().find(|flag| flag.0 == name).cloned();
        let reading = ["--delimiter", "--decimal", "--date-order", "--na-values"]
            .map(|name| (flag(self, name) != flag(&other, name), name));
        let options = [
            (ours.targets != theirs.targets, "--target"),
            (ours.weight != theirs.weight, "--weight"),
            (ours.degree != theirs.degree, "--degree"),
            (ours.interactions != theirs.interactions, "--interactions"),
            (ours.missing != theirs.missing, "--missing"),
            (ours.clock != theirs.clock, "--time-column, --since, --until or --half-life"),
            (ours.folds != theirs.folds, "--folds, --fold-column or --seed"),
        ];
        if let Some((_, option)) = options.iter().chain(&reading).find(|(differs, _)| *differs) {
            return Err(differs(option));
        }
        let sources: HashSet<&u128> = self.sources.iter().collect();
        if other.sources.iter().any(|source| sources.contains(source)) {
            return Err(Error::input(
                "the scans hold the same source twice, so its rows would count twice; leave one out",
            ));
        }
        let orders = &self.conventions.date_orders;
        let is_opposite = |(name, order): &(&String, _)| orders.get(*name).is_some_and(|own| own != *order);
        if let Some((name, _)) = other.conventions.date_orders.iter().find(is_opposite) {
            let message = "one scan read its dates with the day first and another with the month; correct them, or give --date-order";
            return Err(Error::input(message).in_column(name));
        }
        let joint = Recipe { terms: joint_terms(&self.choice, &other.choice)?, ..ours.clone() };
        fn join<R: Real>(total: &mut Moments<R>, more: Moments<R>, [ours, theirs, joint]: [&Recipe; 3]) {
            *total = restate(std::mem::take(total), ours, joint);
            total.merge(restate(more, theirs, joint));
        }
        match (&mut self.moments, other.moments) {
            (Precision::Plain(total), Precision::Plain(more)) => join(total, more, [ours, theirs, &joint]),
            (Precision::Precise(total), Precision::Precise(more)) => join(total, more, [ours, theirs, &joint]),
            _ => return Err(differs("--precise")),
        }
        self.choice.skipped.retain(|column| joint.terms.iter().all(|term| term.name != column.name));
        self.choice.recipe = joint;
        self.sources.extend(other.sources);
        self.conventions.date_orders.extend(other.conventions.date_orders);
        Ok(())
    }
}
