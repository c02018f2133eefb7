//! Finds the columns that an option names, by their names or by `*` patterns.

use indexmap::IndexSet;

use crate::runtime::error::{Error, Result};
use crate::runtime::unicode::composed;
use crate::runtime::words::listed;
use crate::source::{Column, Kind, Names, Origin};

/// The columns that are searched for the name nearest to a wrong one.
const MOST_COMPARED: usize = 100_000;
/// A slip changes one letter, or up to one in this many.
const LETTERS_PER_SLIP: usize = 4;
/// A shorter name than this starts or ends another by chance.
const SHORTEST_PART: usize = 3;
/// The most columns that a message lists.
const MOST_LISTED: usize = 12;

/// The name of the column that `wrong` is a slip for, or else a shorter or a longer form of, if there is one.
pub(super) fn nearest<'a>(columns: &'a [Column], wrong: &str) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let letters = wrong.chars().count();
    let is_part = |part: &str, whole: &str| {
        part.chars().count() >= SHORTEST_PART && (whole.starts_with(part) || whole.ends_with(part))
    };
    let likely = columns.iter().take(MOST_COMPARED).filter_map(|column| {
        let name = column.name.to_lowercase();
        let distance = strsim::damerau_levenshtein(&wrong, &name);
        let is_slip = distance < letters && distance <= (letters / LETTERS_PER_SLIP).max(1);
        (is_slip || is_part(&wrong, &name) || is_part(&name, &wrong)).then_some((distance, column.name.as_str()))
    });
    likely.min_by_key(|&(distance, _)| distance).map(|(_, name)| name)
}

/// How a message ends about a name that no column is near.
pub(super) fn choices(columns: &[Column]) -> String {
    if columns.is_empty() {
        return String::new();
    }
    format!("; choose among {}", listed(columns.iter().map(|column| format!("'{}'", column.name)), MOST_LISTED))
}

/// The names that [`choices`] shows.
pub(super) fn names_of_choices(columns: &[Column]) -> impl Iterator<Item = &str> {
    columns.iter().take(MOST_LISTED).map(|column| column.name.as_str())
}

fn unknown(columns: &[Column], name: &str, option: &str) -> Error {
    let nearest = nearest(columns, name);
    let advice = nearest.map_or_else(|| choices(columns), |name| format!("; the nearest is '{name}'"));
    let error = Error::input(format!("no column matches '{name}' of {option}{advice}"));
    error.naming([name]).naming(nearest).naming(names_of_choices(columns))
}

/// The columns that a pattern matches. Only `*` is special in it.
fn matched_by(columns: &[Column], pattern: &str) -> Vec<usize> {
    let mut escaped = Vec::from_iter(composed(pattern).split('*').map(glob::Pattern::escape)).join("*");
    while escaped.contains("**") {
        escaped = escaped.replace("**", "*");
    }
    let Ok(glob) = glob::Pattern::new(&escaped) else { return Vec::new() };
    // Only a pattern with a dot, such as `s.*`, reaches into a struct.
    let is_in_reach = |column: &Column| column.origin != Origin::Field || pattern.contains('.');
    (0..columns.len()).filter(|&j| is_in_reach(&columns[j]) && glob.matches(&composed(&columns[j].name))).collect()
}

/// The columns that a list of names and patterns matches, each once, in the order named. An item that is not itself
/// a column's name is split at its commas.
pub fn matching(columns: &[Column], list: &[String], option: &str) -> Result<Vec<usize>> {
    if list.is_empty() {
        return Ok(Vec::new());
    }
    let names = Names::of(columns);
    let mut found = IndexSet::new();
    for item in list {
        let parts = if names.exact(item).is_some() { vec![item.as_str()] } else { item.split(',').collect() };
        for part in parts {
            let matched = match names.exact(part).or_else(|| names.find(part.trim())) {
                Some(column) => vec![column],
                None => matched_by(columns, part.trim()),
            };
            if matched.is_empty() {
                return Err(unknown(columns, part, option));
            }
            found.extend(matched);
        }
    }
    Ok(found.into_iter().collect())
}

/// The names that `--exclude` matches, among `columns` and the `former` ones, which the input need not have any more.
pub fn excluded(columns: &[Column], former: &[String], list: &[String]) -> Result<Vec<String>> {
    if list.is_empty() {
        return Ok(Vec::new());
    }
    let names = Names::of(columns);
    let gone = IndexSet::<_>::from_iter(former.iter().filter(|name| names.find(name).is_none()));
    let all = Vec::from_iter(columns.iter().cloned().chain(gone.into_iter().map(|name| Column::named(name))));
    Ok(matching(&all, list, "--exclude")?.into_iter().map(|place| all[place].name.clone()).collect())
}

/// The numbers inside the column `parent`, if it is a struct.
pub(super) fn fields_of(columns: &[Column], parent: usize) -> Vec<usize> {
    if columns[parent].kind != Kind::Struct {
        return Vec::new();
    }
    (0..columns.len()).filter(|&field| columns[field].is_field_of(&columns[parent])).collect()
}

/// The one column that an option names, if the option is given.
pub(super) fn single(columns: &[Column], name: Option<&String>, option: &str) -> Result<Option<usize>> {
    name.map(|name| Names::of(columns).find(name).ok_or_else(|| unknown(columns, name, option))).transpose()
}
