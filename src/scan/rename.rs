//! Gives the levels of a scan the names that they have today, so that they merge with those of a later one. Versions 1
//! and 2 of the stored formats kept a value's Unicode form, and named a midnight apart from its date.

use std::borrow::Cow;
use std::collections::HashSet;
use std::iter::repeat;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::kernel::Real;
use crate::moments::Moments;
use crate::settings::PassSettings;
use crate::source::meaning::Naming;
use crate::tally::{Category, Levels, Tally};
use crate::terms::{Factor, Layout, Recipe, Storage, Terms, cell_parts, group_name, is_whole_cell, naming_of};

/// The column whose value a name or a part of one is, and how that is named. A knot or a bucket has none.
type Source<'a> = Option<(&'a str, Naming)>;

/// What the names of one category are made of.
enum Names<'a> {
    Levels(Source<'a>),
    /// Cells or groups, which have a part for each of these.
    Joined(Vec<Source<'a>>),
}

impl<'a> Names<'a> {
    fn parts<'b>(&self, name: &'b str) -> Vec<(Source<'a>, Cow<'b, str>)> {
        match self {
            Self::Levels(source) => vec![(*source, name.into())],
            Self::Joined(sources) => sources.iter().copied().chain(repeat(None)).zip(cell_parts(name)).collect(),
        }
    }
}

/// The new name of each value that gets one, by its column and its old name.
type Renames<'a> = IndexMap<(&'a str, String), String>;

/// The column, the naming and the name of each value in `levels`.
fn values<'a, 'b>(levels: &'b Levels, names: &[Names<'a>]) -> impl Iterator<Item = (&'a str, Naming, Cow<'b, str>)> {
    let parts = levels.in_order().iter().flat_map(|&level| names[level.category.0].parts(levels.name(level)));
    parts.filter_map(|(source, part)| source.map(|(column, naming)| (column, naming, part)))
}

/// The same levels, with the same codes, under their new names.
fn renamed<'a>(levels: &Levels, categories: &[Names<'a>], renames: &Renames<'a>) -> Levels {
    let mut new = Levels::default();
    for &level in levels.in_order() {
        let names = &categories[level.category.0];
        let mut parts = Vec::new();
        for (source, part) in names.parts(levels.name(level)) {
            let new_part = source.and_then(|(column, _)| renames.get(&(column, part.to_string())));
            parts.push(new_part.cloned().unwrap_or_else(|| part.into_owned()));
        }
        let name = match names {
            Names::Levels(_) => parts.concat(),
            Names::Joined(_) if is_whole_cell(levels.name(level)) => group_name(parts),
            // The last part of any other cell has no end.
            Names::Joined(_) => {
                let last = parts.pop().unwrap_or_default();
                group_name(parts) + &last
            }
        };
        let moved = new.intern(level.category, &name);
        new.add_rows(moved, levels.rows(level));
    }
    new
}

/// What the names of each category of a pass are made of.
fn categories_of<'a>(terms: &'a Arc<Terms>, pass: &'a PassSettings) -> Vec<Names<'a>> {
    let layout = Layout::of_pass(terms.clone(), pass, Storage::Dense);
    let source = |factor: &Factor| match factor {
        Factor::Levels(column) => Some((terms[*column].name.as_str(), terms.naming(factor))),
        _ => None,
    };
    let of_term = |category: Category| {
        let term = &terms[layout.term_of(category)];
        if term.has_cells() {
            Names::Joined(term.cell_factors().map(source).collect())
        } else {
            Names::Levels(source(&term.factors[0]))
        }
    };
    let label = pass.label.iter().map(|label| Names::Levels(Some((label.name.as_str(), naming_of(label)))));
    layout.term_categories().map(of_term).chain(label).collect()
}

/// Whether any level of a stored tally has another name today.
pub fn has_old_names(tally: &Tally, recipe: &Recipe) -> bool {
    let categories = categories_of(&recipe.terms, &recipe.pass);
    values(&tally.levels, &categories).any(|(_, naming, name)| naming.renamed(&name).is_some())
}

pub(super) fn rename_levels<R: Real>(moments: &mut Moments<R>, terms: &Arc<Terms>, pass: &PassSettings) {
    let categories = categories_of(terms, pass);
    let by = pass.by.iter().map(|column| Some((column.name.as_str(), naming_of(column))));
    let groups = [Names::Joined(by.collect())];
    let all = || values(&moments.tally.levels, &categories).chain(values(&moments.tally.groups, &groups));

    let mut renames = Renames::new();
    for (column, naming, name) in all() {
        if let Some(new) = naming.renamed(&name) {
            renames.insert((column, name.into_owned()), new);
        }
    }
    if renames.is_empty() {
        return;
    }
    // Where one scan has two forms of a value, their sums are apart, and so their names stay apart.
    let mut taken = HashSet::<_>::from_iter(all().map(|(column, _, name)| (column, name.into_owned())));
    renames.retain(|(column, _), new| taken.insert((*column, new.clone())));

    moments.tally.levels = renamed(&moments.tally.levels, &categories, &renames);
    moments.tally.groups = renamed(&moments.tally.groups, &groups, &renames);
    for group in &mut moments.groups {
        group.tally.levels = renamed(&group.tally.levels, &categories, &renames);
    }
}
