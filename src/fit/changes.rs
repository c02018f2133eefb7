//! Tables whose columns change from file to file. A feature that a file lacks is missing in its rows, but some changes are
//! more likely mistakes, and are refused.

use std::collections::BTreeMap;
use std::mem::discriminant;

use serde::Serialize;

use crate::runtime::error::{Error, Result};
use crate::settings::Settings;
use crate::source::{Column, Dataset, Origin, Source};
use crate::terms::Recipe;

/// A feature that some files lack.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Lacking {
    /// The column's name.
    pub name: String,
    /// The files that lack it.
    pub files: usize,
}

pub(super) fn lacking(dataset: &Dataset, recipe: &Recipe) -> Vec<Lacking> {
    let mut counts = BTreeMap::new();
    for name in dataset.sources.iter().flat_map(|source| source.lacking.iter()) {
        *counts.entry(name).or_insert(0) += 1;
    }
    let columns = recipe.terms.columns.iter();
    columns
        .filter_map(|column| Some(Lacking { name: column.name.clone(), files: *counts.get(&column.name)? }))
        .collect()
}

/// Whether a file is wholly outside the window, and so is not judged.
fn is_outside(source: &Source, recipe: &Recipe) -> Result<bool> {
    let clock = recipe.pass.clock.as_ref().filter(|clock| clock.has_window());
    clock.map_or(Ok(false), |clock| source.is_outside(&clock.column, &clock.window))
}

/// What is wrong with going from the files `before` to those `after`, of which each run has one set of columns.
fn fault(columns: &[&Column], before: &[Source], after: &[Source], recipe: &Recipe) -> Option<Error> {
    let (last, first) = (before.last()?, after.first()?);
    let (had, has) = (last.finder(), first.finder());
    let those = |test: &dyn Fn(&str) -> bool| Vec::from_iter(columns.iter().filter(|column| test(&column.name)));
    let shared = those(&|name| had(name) && has(name)).len();
    let gone = those(&|name| had(name) && !has(name));
    let come = those(&|name| !had(name) && has(name));
    let most = shared + gone.len().max(come.len());
    if 2 * shared < most {
        let (odd, usual) = if before.len() < after.len() { (last, first) } else { (first, last) };
        let message =
            format!("it shares only {shared} of {most} columns with {}; leave it out, or give --rename", usual.name());
        return Some(Error::input(message).naming([usual.name()]).in_file(odd.name()));
    }
    let is_used = |column: &Column| recipe.terms.columns.iter().any(|used| used.name == column.name);
    gone.into_iter().filter(|old| is_used(old)).find_map(|old| {
        let new = &come.iter().find(|new| discriminant(&new.kind) == discriminant(&old.kind))?.name;
        let old = &old.name;
        let message = format!(
            "this file lacks the column, and has '{new}' of the same type, which {} lacks; give --rename {new}={old} if \
             they are one column, or else --exclude {old}",
            last.name()
        );
        Some(Error::input(message).naming([new.as_str(), last.name()]).in_column(old).in_file(first.name()))
    })
}

/// Lets the files lack features, unless the change looks like a mistake.
pub(super) fn allow(dataset: &mut Dataset, recipe: &Recipe, settings: &Settings) -> Result<()> {
    dataset.allow_lacking(recipe.terms.columns_that_can_be_missing());
    if dataset.sources.windows(2).all(|pair| pair[0].is_like(&pair[1])) {
        return Ok(());
    }
    let is_judged = |column: &&Column| {
        !settings.excluded.contains(&column.name) && !matches!(column.origin, Origin::Index | Origin::Field)
    };
    let columns = Vec::from_iter(dataset.columns.iter().filter(is_judged));
    let runs = Vec::from_iter(dataset.sources.chunk_by(|a, b| a.is_like(b)));
    let needed = || recipe.pass.targets.iter().chain(&recipe.pass.weight);
    for pair in runs.windows(2) {
        // A file that lacks a target is refused for that.
        let is_whole = pair.iter().all(|run| needed().map(String::as_str).all(run[0].finder()));
        let differs = || pair[0][0].lacking != pair[1][0].lacking;
        if is_whole
            && differs()
            && let Some(error) = fault(&columns, pair[0], pair[1], recipe)
            && !is_outside(&pair[0][pair[0].len() - 1], recipe)?
            && !is_outside(&pair[1][0], recipe)?
        {
            return Err(error);
        }
    }
    allow_as_judged(dataset, recipe)
}

/// The same for files whose changes have been judged already. One outside the window may lack a target or the weight too.
pub(super) fn allow_as_judged(dataset: &mut Dataset, recipe: &Recipe) -> Result<()> {
    dataset.allow_lacking(recipe.terms.columns_that_can_be_missing());
    for source in &mut dataset.sources {
        let has = source.finder();
        let needed = recipe.pass.targets.iter().chain(&recipe.pass.weight);
        let absent = Vec::from_iter(needed.filter(move |name| !has(name)));
        if !absent.is_empty() && is_outside(source, recipe)? {
            for name in absent {
                source.go_without(name);
            }
        }
    }
    Ok(())
}
