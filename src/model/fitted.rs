//! The model: its terms, what training saw of their columns, and a list of fits.

use std::ops::{Deref, Range};
use std::sync::Arc;

use super::groups::{Group, Grouping};
use super::profile::{ColumnProfile, GateRecord, Profile};
use super::provenance::Provenance;
use super::quantiles::ErrorQuantiles;
use super::response::Response;
use super::target::Target;
use crate::settings::{Flag, KeyColumn, Loss, Rename, Solver, Transform};
use crate::source::meaning::{Conventions, KnownLevels};
use crate::tally::{Levels, Skipped};
use crate::terms::{Basis, Factor, Layout, SkippedColumn, Storage, TermId, Terms};

/// A fitted model.
///
/// The fields of its [`Contents`], and the `rows` and `targets` of its pooled fit, read as its own. None can be changed, so
/// its parts always line up:
///
/// ```compile_fail,E0596
/// fn spoil(model: &mut ridge_stream::Model) {
///     model.targets[0].coefficients.clear();
/// }
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    pub(crate) contents: Contents,
    pub(crate) response: Response,
    pub(crate) groups: Option<Grouping>,
    pub(crate) terms: Arc<Terms>,
    /// For each column of the terms.
    pub(crate) seen: Vec<Seen>,
    /// The names of the cells of each category that has any, in the order of their features.
    pub(crate) cells: Vec<Vec<String>>,
    /// The training rows of each level and cell, in the same order. Version 1 has none.
    pub(crate) level_rows: Vec<u64>,
    /// The number of each term that crosses levels with a number far from 0.
    pub(crate) far_from_zero: Vec<usize>,
    pub(crate) has_intercept: bool,
    pub(crate) standardized: bool,
    pub(crate) weight: Option<String>,
    pub(crate) time_column: Option<String>,
    pub(crate) reading: Conventions,
    pub(crate) training: Training,
    /// Version 1 has none.
    pub(crate) profile: Option<Profile>,
    /// Only a model that was published behind a gate has one.
    pub(crate) gate: Option<GateRecord>,
    /// Whether `demo` wrote it, and so may replace it.
    pub(crate) demo: bool,
    pub(crate) provenance: Option<Provenance>,
}

/// What can be read of a [`Model`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Contents {
    /// The solver that fitted it.
    pub solver: Solver,
    /// The formula that wrote its terms, as it was given or chosen.
    pub formula: Option<String>,
    /// The features' names.
    pub features: Vec<String>,
    pub(crate) fits: Vec<Group>,
}

impl Deref for Model {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.contents
    }
}

impl Deref for Contents {
    type Target = Group;

    fn deref(&self) -> &Group {
        &self.fits[0]
    }
}

/// What training saw of a column.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Seen {
    /// The rows in which it had no value.
    pub missing: u64,
    /// In the order of its features. A missing value's level has the empty name.
    pub levels: Vec<String>,
}

/// What the report tells of the rows.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Training {
    pub rows_skipped: Skipped,
    /// With fixed effects, the rows that those fit exactly. The pooled fit does not count them.
    pub singletons: Option<u64>,
    pub columns_skipped: Vec<SkippedColumn>,
    pub rank: Option<usize>,
    /// Some of the eigenvalues, each with its place counted from 1.
    pub spectrum: Vec<(usize, f64)>,
    /// Those of [`Self::KEPT_OPTIONS`] that were given, and those that define the objective. Only `--like` uses them.
    pub options: Vec<Flag>,
}

impl Training {
    pub const KEPT_OPTIONS: [&str; 4] = ["--delimiter", "--encoding", "--missing", "--time-zone"];
}

impl Model {
    /// The pooled fit to all the rows, and then its [`groups`](Self::groups).
    pub fn fits(&self) -> &[Group] {
        &self.fits
    }

    /// Under `--by`, the groups that have a fit of their own, sorted by their values.
    pub fn groups(&self) -> &[Group] {
        &self.fits[1..]
    }

    /// The function that the targets were fitted under. Coefficients and training errors are on that scale.
    pub fn transform(&self) -> Option<Transform> {
        self.response.transform
    }

    /// The loss that it minimises. Coefficients are on the scale of that loss's link.
    pub fn loss(&self) -> Loss {
        self.response.loss
    }

    /// What made it. A model of format version 1 or 2 does not say.
    pub fn provenance(&self) -> Option<&Provenance> {
        self.provenance.as_ref()
    }

    /// The column of the labels, if its targets are classes.
    pub(crate) fn label(&self) -> Option<&KeyColumn> {
        self.response.label.as_ref()
    }

    pub(crate) fn by(&self) -> impl Iterator<Item = &KeyColumn> {
        self.groups.iter().flat_map(|groups| &groups.by)
    }

    /// The columns that it predicts from.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.terms.columns.iter().map(|column| column.name.as_str())
    }

    /// The profile of each of its columns that has one. The profile has them in their order, among others.
    pub(super) fn profiles(&self) -> impl Iterator<Item = Option<&ColumnProfile>> {
        let mut rest = self.profile.as_ref().map_or(&[][..], |profile| &profile.columns);
        self.terms.columns.iter().map(move |column| {
            let place = rest.iter().position(|profile| profile.name == column.name)?;
            rest.split_off(..=place)?.last()
        })
    }

    /// The columns of `--by`, whose values choose a row's group.
    pub fn group_columns(&self) -> impl Iterator<Item = &str> {
        self.by().map(|column| column.name.as_str())
    }

    /// The columns that it uses, and those that were excluded from it behind a gate.
    pub(crate) fn known_columns(&self) -> impl Iterator<Item = String> {
        self.columns().map(str::to_owned).chain(self.gate.iter().flat_map(|gate| gate.excluded.clone()))
    }

    /// The same model for input that is read with these renames. A column keeps its name if the model has the new one too.
    pub(crate) fn renamed(mut self, renames: &[Rename]) -> Self {
        let renames =
            Vec::from_iter(renames.iter().filter(|rename| self.columns().all(|name| name != rename.new)).cloned());
        if renames.is_empty() {
            return self;
        }
        let rename = |name: &mut String| *name = Rename::apply(&renames, name).to_owned();
        match &mut self.response.label {
            Some(label) => rename(&mut label.name),
            None => {
                let mut names = self.target_columns();
                names.iter_mut().for_each(rename);
                self.rename_targets(names);
            }
        }
        let columns = Arc::make_mut(&mut self.terms).columns.iter_mut().map(|column| &mut column.name);
        let by = self.groups.iter_mut().flat_map(|groups| &mut groups.by).map(|column| &mut column.name);
        let profiled = self.profile.iter_mut().flat_map(|profile| &mut profile.columns).map(|column| &mut column.name);
        columns.chain(by).chain(profiled).chain(&mut self.weight).chain(&mut self.time_column).for_each(rename);
        self.reading.rename(&renames);
        self
    }

    pub(super) fn rename_targets(&mut self, names: Vec<String>) {
        let [pooled, groups @ ..] = &mut self.contents.fits[..] else { return };
        for (k, name) in names.into_iter().enumerate() {
            Arc::make_mut(&mut pooled.targets[k].details).name.clone_from(&name);
            let shared = pooled.targets[k].for_groups();
            for target in groups.iter_mut().map(|group| &mut group.targets[k]) {
                if target.std_errors.is_some() || target.intervals.is_some() {
                    Arc::make_mut(&mut target.details).name.clone_from(&name);
                } else {
                    target.details = shared.clone();
                }
            }
        }
    }

    /// Gives each target of the fit with this number the quantiles that it has learnt.
    pub(crate) fn set_error_quantiles(&mut self, fit: usize, learnt: Vec<Option<ErrorQuantiles>>) {
        for (target, quantiles) in self.contents.fits[fit].targets.iter_mut().zip(learnt) {
            if let Some(intervals) = &mut Arc::make_mut(&mut target.details).intervals {
                intervals.quantiles = quantiles.map(Box::new);
            }
        }
    }

    /// The columns that it was fitted to: its targets, or its labels.
    pub fn target_columns(&self) -> Vec<String> {
        match self.label() {
            Some(label) => vec![label.name.clone()],
            None => self.targets.iter().map(|target| target.name.clone()).collect(),
        }
    }

    /// The column that weighted its rows.
    pub fn weight_column(&self) -> Option<&str> {
        self.weight.as_deref()
    }

    /// That of `--time-column`.
    pub fn time_column(&self) -> Option<&str> {
        self.time_column.as_deref()
    }

    /// The targets that are columns of numbers. Classes are not.
    pub(crate) fn numeric_targets(&self) -> &[Target] {
        if self.label().is_some() { &[] } else { &self.targets }
    }

    /// The name of the output column for each target.
    pub(crate) fn output_names(&self) -> impl Iterator<Item = String> {
        self.targets.iter().map(|target| self.response.output_name(&target.name, self.targets.len()))
    }

    /// The layout of its features. The dense ones are those that have fills.
    pub(crate) fn layout(&self) -> Layout {
        Layout::new(self.terms.clone(), 0, Storage::Sparse)
    }

    /// The names of a categorical factor's levels.
    pub(crate) fn level_names(&self, factor: &Factor) -> &[String] {
        &self.seen[factor.column().index()].levels
    }

    /// The same, for finding the level of a value.
    pub(crate) fn known_levels(&self, factor: &Factor) -> KnownLevels<'_> {
        KnownLevels::new(self.level_names(factor), self.terms.naming(factor), self.reading.date_order)
    }

    /// The levels of all its terms.
    pub(crate) fn levels(&self, layout: &Layout) -> Levels {
        let mut levels = Levels::default();
        for (category, factor) in layout.categories() {
            for name in self.level_names(factor) {
                levels.intern(category, name);
            }
        }
        for ((category, _), cells) in layout.cell_categories().zip(&self.cells) {
            for name in cells {
                levels.intern(category, name);
            }
        }
        levels
    }

    /// Each term, with the places of its features.
    pub(crate) fn features_by_term(&self, layout: &Layout) -> Vec<(TermId, Range<usize>)> {
        let mut counts = Vec::from_iter(self.terms.each_term().map(|(term, _)| layout.numbers_of(term).len()));
        for (category, factor) in layout.categories() {
            counts[layout.term_of(category).index()] += self.level_names(factor).len();
        }
        for ((_, term), cells) in layout.cell_categories().zip(&self.cells) {
            counts[term.index()] += cells.len();
        }
        let mut next = 0;
        let places = counts.into_iter().map(|count| {
            next += count;
            next - count..next
        });
        (0..).map(TermId).zip(places).collect()
    }

    /// The same, each with the training rows of those of its features that are levels or cells.
    pub(crate) fn terms_with_rows(&self, layout: &Layout) -> Vec<(TermId, Range<usize>, &[u64])> {
        let mut rest = &self.level_rows[..];
        let with_rows = |(term, features): (TermId, Range<usize>)| {
            let levels = features.len() - layout.numbers_of(term).len();
            (term, features, rest.split_off(..levels).unwrap_or_default())
        };
        self.features_by_term(layout).into_iter().map(with_rows).collect()
    }

    /// The basis of each kernel, with the places of its features.
    pub(crate) fn bases(&self) -> Vec<(Range<usize>, &Basis)> {
        if self.terms.kernels().next().is_none() {
            return Vec::new();
        }
        let with_basis = |(term, features): (TermId, _)| Some((features, self.terms[term].kernel()?.basis.as_deref()?));
        self.features_by_term(&self.layout()).into_iter().filter_map(with_basis).collect()
    }

    /// The names of a term's cells, in the order of their features.
    pub(crate) fn cells_of<'a>(&'a self, layout: &'a Layout, term: TermId) -> impl Iterator<Item = &'a String> {
        layout.cell_categories().zip(&self.cells).filter(move |((_, of), _)| *of == term).flat_map(|(_, cells)| cells)
    }
}
