//! Holds each file against the profile of the published model. A file that the model was trained on lies within that
//! profile, so only the others can show a shift, and no list of files is needed.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Serialize;

use super::Model;
use super::drift_groups::stuck_groups;
use super::drift_rules::{Finding, LevelNames, ShiftKind, Usual};
use super::observed::{Observed, observe};
use super::profile::{ColumnProfile, Profile, Survey, lacks_a_feature};
use crate::runtime::unicode::composed;
use crate::runtime::words::{counted, listed};
use crate::settings::{Rename, Settings};
use crate::source::Source;
use crate::source::meaning::Naming;
use crate::tally::Tally;
use crate::terms::{Encoding, Factor, Terms, naming_of};

/// Copies are usual if the training files had this many.
const USUAL_COPIES: usize = 2;
/// The most shifts that are kept of each gravity.
const MOST_SHIFTS: usize = 500;
/// The most groups that a sentence names.
pub(crate) const GROUPS_NAMED: usize = 10;

/// One way in which one file differs from those that the published model was trained on.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Shift {
    /// The file.
    pub file: String,
    /// The column.
    pub column: String,
    /// What differs.
    pub kind: ShiftKind,
    /// The figure in this file.
    pub found: f64,
    /// The figure in training.
    pub usual: f64,
    /// Whether the quality gate refuses a model for it.
    pub gross: bool,
    /// All that in a sentence.
    pub description: String,
}

impl Shift {
    /// `predicate` says what the column does.
    pub(super) fn new(file: &str, column: &str, finding: Finding, predicate: &str) -> Self {
        let Finding { kind, found, usual, is_gross: gross } = finding;
        let description = format!("in {file}, {column} {predicate}");
        Self { file: file.to_owned(), column: column.to_owned(), kind, found, usual, gross, description }
    }

    /// The description from its verb on, which names no file.
    pub(crate) fn predicate(&self) -> &str {
        self.description.strip_prefix(&format!("in {}, {} ", self.file, self.column)).unwrap_or(&self.description)
    }
}

/// A published model, as files are held against it.
pub struct Reference<'a> {
    model: &'a Model,
    profile: &'a Profile,
    columns: HashMap<&'a str, &'a ColumnProfile>,
    /// What training saw in each categorical column, in the label, and in each column of the groups.
    levels: HashMap<&'a str, LevelNames<'a>>,
}

/// The names that the levels of a model have today, however old it is.
fn known<'a>(names: impl IntoIterator<Item = &'a String>, naming: Naming) -> LevelNames<'a> {
    names.into_iter().map(|name| naming.renamed(name).map_or(name.into(), Cow::Owned)).collect()
}

/// How a column is hashed, if it is.
fn hashing_of(terms: &Terms, name: &str) -> Option<impl PartialEq + use<>> {
    terms.factors().find_map(|factor| match *factor {
        Factor::Buckets { column, count, hashing } if terms[column].name == name => Some((count, hashing)),
        _ => None,
    })
}

impl<'a> Reference<'a> {
    /// There is none if the model has no profile.
    pub fn new(model: &'a Model) -> Option<Self> {
        let profile = model.profile.as_ref()?;
        let mut levels = HashMap::new();
        for ((id, column), seen) in model.terms.each_column().zip(&model.seen) {
            if !seen.levels.is_empty() {
                levels.insert(column.name.as_str(), known(&seen.levels, model.terms.naming(&Factor::Levels(id))));
            }
        }
        for (column, names) in model.by().zip(model.groups.iter().flat_map(|groups| &groups.levels)) {
            levels.insert(&column.name, known(names, naming_of(column)));
        }
        if let Some(label) = model.label() {
            levels.insert(&label.name, known(model.targets.iter().map(|class| &class.name), naming_of(label)));
        }
        let columns = profile.columns.iter().map(|column| (column.name.as_str(), column)).collect();
        Some(Self { model, profile, columns, levels })
    }

    /// The profile of a column, whose name may have had another Unicode form in training.
    fn profile_of(&self, name: &str) -> Option<&'a ColumnProfile> {
        self.columns.get(name).copied().or_else(|| {
            let name = composed(name);
            self.profile.columns.iter().find(|column| composed(&column.name) == name)
        })
    }

    /// The levels that training saw of the column that is now called `name`, if `terms` name them in the same way.
    fn levels_of(&self, usual: &ColumnProfile, name: &str, terms: &Terms) -> Option<&LevelNames<'a>> {
        let levels = self.levels.get(usual.name.as_str())?;
        (hashing_of(&self.model.terms, &usual.name) == hashing_of(terms, name)).then_some(levels)
    }
}

/// Takes the tally of each file in turn. It makes their profile, and holds each against the published model.
pub struct Watch<'a> {
    pub survey: Survey,
    pub shifts: Vec<Shift>,
    /// Those of the files so far.
    pub names: Vec<String>,
    reference: Option<&'a Reference<'a>>,
    settings: &'a Settings,
}

impl<'a> Watch<'a> {
    pub fn new(reference: Option<&'a Reference<'a>>, settings: &'a Settings) -> Self {
        Self { survey: Survey::default(), shifts: Vec::new(), names: Vec::new(), reference, settings }
    }

    /// Forgets the files so far.
    pub fn start_again(&mut self) {
        *self = Self::new(self.reference, self.settings);
    }

    /// Whether files with this survey need not be seen, as they are those of the published model, or there is none.
    pub fn knows(&self, survey: &Survey, encoding: &Encoding, total: &Tally) -> bool {
        self.reference.is_none_or(|reference| *reference.profile == survey.profile(encoding, total))
    }

    /// Whether the quality gate may refuse the model of these files.
    pub fn is_gated(&self) -> bool {
        !self.settings.validation.is_empty()
    }

    fn note(&mut self, source: &Source, column: &str, mut finding: Finding, is_number: bool, ending: &str) {
        // A rename excuses a column once. It has to stay in the options for as long as the files have both names.
        let record = self.reference.and_then(|reference| reference.model.gate.as_ref());
        let is_new = |rename: &&Rename| record.is_none_or(|record| !record.renamed.contains(&rename.old));
        let mut renames = self.settings.reading.rename.iter().filter(is_new);
        let is_renamed = renames.any(|rename| rename.old == column || rename.new == column);
        let was_forced =
            record.is_some_and(|record| record.was_forced && record.accepted.iter().any(|name| name == column));
        finding.is_gross &= !(is_renamed || was_forced);
        if self.shifts.iter().filter(|shift| shift.gross == finding.is_gross).count() < MOST_SHIFTS {
            self.shifts.push(Shift::new(source.name(), column, finding, &(finding.describe(is_number) + ending)));
        }
    }

    /// The features of the published model that a file lacks, although nothing says that they are to go.
    fn note_vanished(&mut self, reference: &Reference, source: &Source, observed: &[Observed]) {
        let options = &self.settings.columns;
        let takes_all = options.features.is_empty() && options.formula.is_none() && options.like.is_none();
        let has = source.finder();
        for usual in &reference.profile.columns {
            // Validation rows need no weights.
            let is_weight = reference.model.weight.as_ref() == Some(&usual.name);
            if usual.among_files.lacking > 0 || is_weight || has(&usual.name) {
                continue;
            }
            let is_wanted = takes_all || observed.iter().any(|seen| seen.name == usual.name);
            if is_wanted && !self.settings.excluded.contains(&usual.name) {
                let finding = Finding { kind: ShiftKind::Vanished, found: 1.0, usual: usual.missing, is_gross: true };
                self.note(source, &usual.name, finding, true, "");
            }
        }
    }

    fn note_columns(&mut self, reference: &Reference, encoding: &Encoding, source: &Source, observed: &[Observed]) {
        for (place, seen) in observed.iter().enumerate() {
            let Some(profile) = reference.profile_of(seen.name) else { continue };
            let levels = reference.levels_of(profile, seen.name, &encoding.recipe.terms);
            let was_number = !reference.levels.contains_key(profile.name.as_str());
            if source.lacking.iter().any(|name| name == seen.name) || (seen.is_number() && !was_number) {
                continue;
            }
            let varying = profile.varying.or(self.survey.varying(place));
            let usual = Usual { profile, files: reference.profile.files, varying, levels };
            let Some(mut finding) = usual.judge(seen) else { continue };
            // Version 2 did not note how often targets were missing, or whether a file had only one class.
            let is_unknown = finding.kind == ShiftKind::Missing || (finding.kind == ShiftKind::Constant && !was_number);
            finding.is_gross &= !(seen.is_target && is_unknown && reference.profile.oddities.is_none());
            self.note(source, seen.name, finding, seen.is_number(), "");
        }
    }

    fn note_groups(&mut self, reference: &Reference, encoding: &Encoding, source: &Source, tally: &Tally) {
        let (model, pass) = (reference.model, &encoding.recipe.pass);
        let Some(oddities) = reference.profile.oddities else { return };
        let has_same_groups = model.by().map(|by| &by.name).eq(pass.by.iter().map(|by| &by.name));
        if !has_same_groups || model.targets[0].name != pass.targets[0] {
            return;
        }
        let stuck = stuck_groups(model, tally, pass.transform, oddities.most_constant_groups);
        if !stuck.is_empty() {
            let (found, usual) = (stuck.len() as f64, oddities.most_constant_groups as f64);
            let groups = counted(stuck.len() as u64, "group");
            let ending = format!(" {groups}: {}", listed(stuck.into_iter(), GROUPS_NAMED));
            let finding = Finding { kind: ShiftKind::ConstantGroups, found, usual, is_gross: true };
            self.note(source, &pass.targets[0], finding, true, &ending);
        }
    }

    /// Takes the tally of the next file.
    pub fn see(&mut self, encoding: &Encoding, source: &Source, tally: &Tally) {
        let pass = &encoding.recipe.pass;
        let observed = observe(encoding, tally);
        let copy = self.survey.copies.add(self.names.len(), tally, pass.label.is_some());
        self.names.push(source.name().to_owned());
        if let Some(reference) = self.reference
            && !is_cut_short(reference, encoding, tally)
        {
            let copies = &reference.profile.copies;
            // Version 2 knew a copy by its targets alone.
            if let Some((digest, original)) = copy
                && copies.len() < USUAL_COPIES
                && !(copies.contains(&digest) || copies.contains(&tally.target_digest))
            {
                let rows = tally.rows as f64;
                let finding = Finding { kind: ShiftKind::Copy, found: rows, usual: rows, is_gross: true };
                self.note(source, &pass.targets[0], finding, true, &format!(" {}", self.names[original]));
            }
            if lacks_a_feature(tally) {
                let is_gross = reference.profile.oddities.is_none_or(|oddities| oddities.files_dropped == 0);
                let finding = Finding { kind: ShiftKind::Missing, found: 1.0, usual: 0.0, is_gross };
                self.note(source, "a feature", finding, true, "");
            } else if tally.rows == 0 {
                self.note_columns(reference, encoding, source, &observed[..1]);
            } else {
                self.note_vanished(reference, source, &observed);
                self.note_columns(reference, encoding, source, &observed);
                self.note_groups(reference, encoding, source, tally);
            }
        }
        self.survey.add(tally, &observed, &source.lacking);
    }
}

/// Whether a moving window has cut into an old file. What is left need not be like the whole of it.
fn is_cut_short(reference: &Reference, encoding: &Encoding, tally: &Tally) -> bool {
    let (Some(clock), Some((earliest, latest))) = (&encoding.recipe.pass.clock, tally.times) else { return false };
    earliest < clock.window.start && reference.profile.latest.is_none_or(|known| latest <= known)
}
