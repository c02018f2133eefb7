//! Each column that a model uses, in whatever role, as the tally of some rows shows it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;

use foldhash::fast::RandomState;

use crate::tally::{Category, Levels, Spread, Tally};
use crate::terms::{Encoding, PROFILED, Role, cell_parts};

/// The figures of a file with fewer values than this are too rough to go by.
pub(super) const FEWEST_VALUES: u64 = 30;

/// The rows of each value of a categorical column. The empty name stands for a missing value.
pub(super) enum LevelRows<'a> {
    /// The column is a term of its own, or the label.
    Tallied(&'a Levels, Category),
    Listed(HashMap<Cow<'a, str>, u64, RandomState>),
}

impl<'a> LevelRows<'a> {
    /// Those of the part at `place` in the names of some cells or groups.
    fn of_part(levels: &'a Levels, category: Category, place: usize) -> Self {
        let mut rows = HashMap::default();
        for level in levels.of(category) {
            if let Some(part) = cell_parts(levels.name(level)).nth(place) {
                *rows.entry(part).or_default() += levels.rows(level);
            }
        }
        Self::Listed(rows)
    }

    /// Each name with its rows, in no particular order.
    pub fn each(&self) -> Box<dyn Iterator<Item = (&str, u64)> + '_> {
        match self {
            Self::Tallied(levels, category) => {
                Box::new(levels.of(*category).map(|level| (levels.name(level), levels.rows(level))))
            }
            Self::Listed(rows) => Box::new(rows.iter().map(|(name, &rows)| (&**name, rows))),
        }
    }
}

pub(super) struct Observed<'a> {
    pub name: &'a str,
    pub role: Role,
    pub is_target: bool,
    /// The rows that were looked at, and those of them that have a value.
    pub rows: u64,
    pub present: u64,
    /// Of a number.
    pub spread: Spread,
    /// Of a category: its levels, their number, and the commonest with its rows.
    pub level_rows: Option<LevelRows<'a>>,
    pub levels: usize,
    pub commonest: Option<(String, u64)>,
}

impl<'a> Observed<'a> {
    pub fn new(name: &'a str, role: Role, spread: Spread) -> Self {
        let Spread { rows, present, .. } = spread;
        let spread = if role.has_levels() { Spread::default() } else { spread };
        Self { name, role, is_target: false, rows, present, spread, level_rows: None, levels: 0, commonest: None }
    }

    fn set_levels(&mut self, level_rows: LevelRows<'a>) {
        self.rows = 0;
        self.present = 0;
        let mut commonest = None;
        for (name, rows) in level_rows.each() {
            self.rows += rows;
            if !name.is_empty() && rows > 0 {
                self.present += rows;
                self.levels += 1;
                commonest = commonest.max(Some((rows, Reverse(name))));
            }
        }
        self.commonest = commonest.map(|(rows, Reverse(name))| (name.to_owned(), rows));
        self.level_rows = Some(level_rows);
    }

    pub fn is_number(&self) -> bool {
        !self.role.has_levels()
    }

    /// The values that its spread or its levels are of.
    pub fn values(&self) -> u64 {
        if self.is_number() { self.spread.present } else { self.present }
    }

    pub fn is_constant(&self) -> bool {
        self.values() > 1 && if self.is_number() { self.spread.squares == 0.0 } else { self.levels == 1 }
    }

    pub fn share_missing(&self) -> f64 {
        (self.rows - self.present) as f64 / self.rows.max(1) as f64
    }

    /// The share of its values that differ from the commonest one, if that is known.
    pub fn share_varying(&self) -> Option<f64> {
        let ties = &self.spread.ties;
        match &self.commonest {
            Some((_, rows)) => Some((self.present - rows) as f64 / self.present as f64),
            None if ties.values > 0 => Some(ties.varying() as f64 / ties.values as f64),
            None => None,
        }
    }
}

/// Gives the columns of the terms their levels: from a term of their own, or else from the first cross that has them.
fn add_levels<'a>(columns: &mut [Observed<'a>], encoding: &Encoding, tally: &'a Tally) {
    let layout = &encoding.layout;
    for (category, factor) in layout.categories() {
        if let Some(column) = columns.get_mut(factor.column().index()) {
            column.set_levels(LevelRows::Tallied(&tally.levels, category));
        }
    }
    for (category, term) in layout.cell_categories() {
        for (place, factor) in layout.terms[term].cell_factors().enumerate() {
            if factor.is_categorical()
                && let Some(column) = columns.get_mut(factor.column().index())
                && column.level_rows.is_none()
            {
                column.set_levels(LevelRows::of_part(&tally.levels, category, place));
            }
        }
    }
}

/// The targets and the columns of the terms, as far as they are profiled, then the columns of the groups, and last the weight.
pub(super) fn observe<'a>(encoding: &'a Encoding, tally: &'a Tally) -> Vec<Observed<'a>> {
    let pass = &encoding.recipe.pass;
    let target_role = if pass.label.is_some() { Role::Category } else { Role::Number };
    let targets = pass.targets.iter().map(|name| (name, target_role));
    let columns = encoding.recipe.terms.columns.iter().map(|column| (&column.name, column.role));
    let mut all = Vec::new();
    for (number, (name, role)) in targets.chain(columns).take(PROFILED).enumerate() {
        all.push(Observed::new(name, role, tally.spreads.get(number).copied().unwrap_or_default()));
    }
    if let Some(columns) = all.get_mut(pass.targets.len()..) {
        add_levels(columns, encoding, tally);
    }

    let target = &mut all[0];
    if let Some(category) = encoding.layout.label {
        target.set_levels(LevelRows::Tallied(&tally.levels, category));
    } else if pass.label.is_some() {
        let names = pass.classes.iter().map(|name| Cow::from(name.as_str()));
        target.set_levels(LevelRows::Listed(names.zip(tally.watched.class_rows.iter().copied()).collect()));
    }
    // A row that lacks any target is skipped, so the first stands for them all.
    target.is_target = true;
    target.present = tally.rows;
    target.rows = tally.rows + tally.skipped.missing_target;

    for (place, column) in pass.by.iter().enumerate() {
        let mut by = Observed::new(&column.name, Role::Category, Spread::default());
        by.set_levels(LevelRows::of_part(&tally.groups, Tally::GROUPS, place));
        all.push(by);
    }
    if let Some(name) = &pass.weight
        && all.iter().all(|other| other.name != name)
    {
        all.push(Observed::new(name, Role::Number, tally.watched.weights));
    }
    all
}

/// A group with fewer rows than this says nothing by being constant.
const FEWEST_GROUP_ROWS: u64 = 5;

/// The name, the rows and the value of each group whose first target has one value throughout.
pub(super) fn constant_groups(tally: &Tally) -> impl Iterator<Item = (&str, u64, f64)> {
    let groups = tally.groups.of(Tally::GROUPS).zip(&tally.watched.group_constants);
    groups
        .filter(|&(group, value)| !value.is_nan() && tally.groups.rows(group) >= FEWEST_GROUP_ROWS)
        .map(|(group, &value)| (tally.groups.name(group), tally.groups.rows(group), value))
}
