//! Gives each column its role, from what it holds and what the options name.

use serde::{Deserialize, Serialize};

use super::{Clock, Recipe, Role, Term};
use crate::runtime::error::{Error, Result};
use crate::settings::Options;
use crate::source::{Column, Kind, Names, Origin};

/// Why an empty column is skipped.
pub const NO_VALUES: &str = "no values";

/// A column that is not used although nothing excluded it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SkippedColumn {
    /// The column's name.
    pub name: String,
    /// Why it is not a feature.
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Choice {
    pub recipe: Recipe,
    pub skipped: Vec<SkippedColumn>,
    pub is_guessed: bool,
}

fn unknown(columns: &[Column], name: &str, option: &str) -> Error {
    let lower = name.to_lowercase();
    let distance = |column: &&Column| strsim::damerau_levenshtein(&lower, &column.name.to_lowercase());
    let nearest = columns.iter().take(100_000).min_by_key(distance);
    let nearest = nearest.map(|column| format!("; the nearest is '{}'", column.name)).unwrap_or_default();
    Error::input(format!("no column matches '{name}' of {option}{nearest}"))
}

/// The columns that a list of names and `*` patterns matches, each once, in the order named.
pub fn matching(columns: &[Column], list: &[String], option: &str) -> Result<Vec<usize>> {
    if list.is_empty() {
        return Ok(Vec::new());
    }
    let names = Names::of(columns);
    let mut found = indexmap::IndexSet::new();
    for item in list {
        let parts = if names.exact(item).is_some() { vec![item.as_str()] } else { item.split(',').collect() };
        for part in parts {
            let literal = part.trim().split('*').filter(|piece| !piece.is_empty()).map(glob::Pattern::escape);
            let edge = |is_open: bool| if is_open { "*" } else { "" };
            let middle = literal.collect::<Vec<_>>().join("*");
            let pattern = format!(
                "{}{middle}{}",
                edge(part.trim().starts_with('*')),
                edge(part.trim().ends_with('*') && !middle.is_empty())
            );
            let matched: Vec<usize> =
                match (names.exact(part).or_else(|| names.find(part.trim())), glob::Pattern::new(&pattern)) {
                    (Some(j), _) => vec![j],
                    (None, Ok(pattern)) => {
                        // Only a pattern with a dot, such as `s.*`, reaches into a struct.
                        let is_in_reach = |column: &Column| column.origin != Origin::Field || part.contains('.');
                        (0..columns.len())
                            .filter(|&j| is_in_reach(&columns[j]) && pattern.matches(&columns[j].name))
                            .collect()
                    }
                    (None, Err(_)) => Vec::new(),
                };
            if matched.is_empty() {
                return Err(unknown(columns, part, option));
            }
            found.extend(matched);
        }
    }
    Ok(found.into_iter().collect())
}

/// As [`matching`], with the numbers inside each struct in place of the struct, if it has any.
fn matching_with_fields(columns: &[Column], list: &[String], option: &str) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for j in matching(columns, list, option)? {
        let candidates = (0..columns.len()).take_while(|_| columns[j].kind == Kind::Struct);
        let fields = Vec::from_iter(candidates.filter(|&field| columns[field].is_field_of(&columns[j])));
        found.extend(if fields.is_empty() { vec![j] } else { fields });
    }
    Ok(found)
}

fn single(columns: &[Column], name: Option<&String>, option: &str) -> Result<Option<usize>> {
    name.map(|name| Names::of(columns).find(name).ok_or_else(|| unknown(columns, name, option))).transpose()
}

fn guess_targets(columns: &[Column]) -> Result<(Vec<usize>, bool)> {
    let those = |test: &dyn Fn(&Column) -> bool| Vec::from_iter((0..columns.len()).filter(|&j| test(&columns[j])));
    let marked = those(&|column| column.origin == Origin::Target);
    if !marked.is_empty() {
        return Ok((marked, false));
    }
    let is_usual = |name: &str| ["y", "target", "label"].iter().any(|usual| name.eq_ignore_ascii_case(usual));
    let likely = those(&|column| column.origin == Origin::Last || is_usual(&column.name));
    if likely.len() == 1 {
        return Ok((likely, true));
    }
    let numeric = those(&|column| column.kind == Kind::Number && column.origin == Origin::Stored);
    let names: Vec<&str> = numeric.iter().take(40).map(|&j| columns[j].name.as_str()).collect();
    let listed = match numeric.len() - names.len() {
        _ if names.is_empty() => "no column is numeric".to_owned(),
        0 => format!("the numeric columns are {}", names.join(", ")),
        more => format!("the numeric columns are {} and {more} more", names.join(", ")),
    };
    let count = if likely.is_empty() { "no" } else { "more than one" };
    Err(Error::input(format!("{count} column is named y, target or label; name the target with --target: {listed}")))
}

fn why_unused(column: &Column) -> String {
    match (&column.kind, column.origin) {
        (_, Origin::Index) => "an index".into(),
        (Kind::Empty, Origin::Partition) => NO_VALUES.into(),
        (_, Origin::Partition) => "a folder name; name it in --features to use it".into(),
        (_, Origin::Target) => "a target that --target does not name".into(),
        (Kind::Time { .. }, _) => "a date; name it in --features to use it".into(),
        (Kind::Duration, _) => "a duration or a time of day; name it in --features to use its seconds".into(),
        (Kind::Struct, _) => "a struct; name it in --features to use the numbers in it".into(),
        (Kind::Bytes, _) => "binary; name it in --categorical to use its values as levels".into(),
        (Kind::Other(kind), _) => format!("of type {kind}"),
        _ => NO_VALUES.into(),
    }
}

fn role_of(column: &Column, categorical: Option<Role>) -> Option<Role> {
    match (&column.kind, categorical) {
        (Kind::Number | Kind::Text | Kind::Time { .. } | Kind::Duration | Kind::Bytes | Kind::Empty, Some(role)) => {
            Some(role)
        }
        (_, Some(_)) => None,
        (Kind::Number | Kind::Empty, _) => Some(Role::Number),
        (Kind::Text, _) => Some(Role::Text),
        (Kind::Time { .. }, _) => Some(Role::Time),
        (Kind::Duration, _) => Some(Role::Duration),
        (&Kind::List(width), _) => Some(Role::List { width: width? }),
        (&Kind::Vector(extent), _) => extent.map(|extent| Role::Vector { size: extent.size, first: extent.first }),
        (Kind::Bytes | Kind::Struct | Kind::Other(_), _) => None,
    }
}

/// The recipe has no folds yet: those depend on the solver.
pub fn choose(columns: &[Column], options: &Options) -> Result<Choice> {
    let wanted = &options.columns;
    let (targets, is_guessed) = match &wanted.target[..] {
        [] => guess_targets(columns)?,
        named => (matching(columns, named, "--target")?, false),
    };
    let weight = single(columns, wanted.weight.as_ref(), "--weight")?;
    let time = single(columns, options.window.time_column.as_ref(), "--time-column")?;
    let fold = single(columns, options.folding.fold_column.as_ref(), "--fold-column")?;
    let (name, count) = (|j: usize| columns[j].name.clone(), columns.len());
    if let Some(&j) = targets
        .iter()
        .chain(&weight)
        .find(|&&j| !matches!(columns[j].kind, Kind::Number | Kind::Duration | Kind::Empty | Kind::Text))
    {
        return Err(
            Error::input("a target or a weight must hold numbers, and this does not; name another").in_column(&name(j))
        );
    }
    if let Some(&j) = weight.iter().chain(&time).find(|j| targets.contains(j)) {
        return Err(Error::options("a target cannot also be the weight or the time; name another").in_column(&name(j)));
    }
    let flags = |chosen: &[usize]| {
        let mut flags = vec![false; count];
        chosen.iter().for_each(|&j| flags[j] = true);
        flags
    };
    let taken = flags(&Vec::from_iter(targets.iter().chain(&weight).chain(&time).chain(&fold).copied()));
    let features = matching_with_fields(columns, &wanted.features, "--features")?;
    let excluded = matching(columns, &wanted.exclude, "--exclude")?;
    let excluded = flags(&[excluded, matching_with_fields(columns, &wanted.exclude, "--exclude")?].concat());
    let mut categorical = vec![None; count];
    matching(columns, &wanted.categorical, "--categorical")?
        .into_iter()
        .for_each(|j| categorical[j] = Some(Role::Category));
    for hashed in &wanted.hash {
        let chosen = matching(columns, std::slice::from_ref(&hashed.column), "--hash")?;
        chosen.into_iter().for_each(|j| categorical[j] = Some(Role::Hashed { buckets: hashed.buckets }));
    }
    // A pattern may sweep up the target or a column of no use. A name may not.
    let lists =
        wanted.features.iter().chain(&wanted.categorical).chain(wanted.hash.iter().map(|hashed| &hashed.column));
    let spelled: std::collections::HashSet<&str> =
        lists.flat_map(|item| item.split(',').map(str::trim).chain([item.as_str()])).collect();
    let (is_named, mut terms, mut skipped) = (flags(&features), Vec::new(), Vec::new());
    for (j, column) in columns.iter().enumerate().filter(|&(j, _)| !excluded[j]) {
        let is_spelled = spelled.contains(column.name.as_str());
        let is_wanted =
            is_named[j] || (features.is_empty() && (column.is_default_feature() || categorical[j].is_some()));
        match role_of(column, categorical[j]).filter(|_| is_wanted) {
            _ if taken[j] && is_spelled => {
                let message = "it is the target, the weight, the time or the fold, and so cannot be a feature";
                return Err(Error::options(message).in_column(&column.name));
            }
            _ if taken[j] => {}
            Some(role) => terms.push(Term { name: name(j), role }),
            None if is_wanted && is_spelled && !matches!(column.kind, Kind::List(None) | Kind::Vector(None)) => {
                return Err(
                    Error::input("its type cannot be used so; convert it, or leave it out").in_column(&column.name)
                );
            }
            None if is_wanted || (features.is_empty() && column.origin != Origin::Field) => {
                skipped.push(SkippedColumn { name: name(j), reason: why_unused(column) })
            }
            None => {}
        }
    }
    let window = options.window.range();
    let recipe = Recipe {
        terms,
        targets: targets.into_iter().map(name).collect(),
        weight: weight.map(name),
        degree: wanted.degree.unwrap_or(1),
        interactions: wanted.interactions,
        missing: wanted.missing.unwrap_or_default(),
        clock: time.map(|j| Clock { column: name(j), window, half_life: options.window.half_life }),
        folds: None,
    };
    Ok(Choice { recipe, skipped, is_guessed })
}
