//! The model's JSON file. Each version is the one before with more optional keys, so one struct reads them all.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::terms::{StoredColumn, StoredFactor, StoredRole, StoredTerms, require};
use super::zones::StoredZone;
use crate::model::{GateRecord, Groups, Model, Profile, Seen, Target, Training};
use crate::output::{Output, check_not_data};
use crate::runtime::budget::{Budget, ROOM_TO_READ};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::settings::{Flag, KeyColumn, Reading, Solver, Transform};
use crate::source::blob::Found;
use crate::source::meaning::Conventions;
use crate::tally::Skipped;
use crate::terms::SkippedColumn;

const FORMAT: &str = "ridge-stream-model";
const VERSION: u64 = 3;
/// A model with more coefficients than this is written without indentation.
const READABLE: usize = 2000;
/// Reading a model takes this many times the size of its file. Predicting with it takes up to that many.
const READING_COPIES: usize = 4;
const USING_COPIES: usize = 12;

/// The keys that every version has.
#[derive(Deserialize)]
struct Head {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct StoredModel<'a> {
    format: String,
    version: u64,
    rows: u64,
    solver: Solver,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    formula: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    transform: Option<Transform>,
    features: Cow<'a, [String]>,
    targets: Cow<'a, [Target]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    label: Option<KeyColumn>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    groups: Option<Cow<'a, Groups>>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    shared_factor: Cow<'a, [Vec<f64>]>,
    columns: Vec<ModelColumn<'a>>,
    degree: u32,
    interactions: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    terms: Option<Vec<Vec<StoredFactor>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    formula_terms: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    cells: Cow<'a, [Vec<String>]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    level_rows: Cow<'a, [u64]>,
    fills: Cow<'a, [f64]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    crossed_fills: Cow<'a, [f64]>,
    has_intercept: bool,
    standardized: bool,
    weight: Option<String>,
    time_column: Option<String>,
    #[serde(default, skip_serializing_if = "Conventions::is_empty")]
    reading: Conventions,
    training: StoredTraining,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    profile: Option<Cow<'a, Profile>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gate: Option<GateRecord>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    demo: bool,
}

#[derive(Serialize, Deserialize)]
struct ModelColumn<'a> {
    name: String,
    role: StoredRole,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    hashes_spelling: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    as_written: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    zone: Option<StoredZone>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    words: Vec<String>,
    missing: u64,
    #[serde(default, skip_serializing_if = "<[String]>::is_empty")]
    levels: Cow<'a, [String]>,
}

#[derive(Serialize, Deserialize)]
struct StoredTraining {
    rows_skipped: Skipped,
    columns_skipped: Vec<SkippedColumn>,
    rank: Option<usize>,
    spectrum: Vec<(usize, f64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    options: Vec<Flag>,
}

impl<'a> StoredModel<'a> {
    fn of(model: &'a Model) -> Self {
        let StoredTerms { columns, degree, interactions, terms, formula_terms } = StoredTerms::of(&model.terms);
        let column = |(StoredColumn { name, role, hashes_spelling, as_written, zone, words }, seen): (
            StoredColumn,
            &'a Seen,
        )| ModelColumn {
            name,
            role,
            hashes_spelling,
            as_written,
            zone,
            words,
            missing: seen.missing,
            levels: Cow::Borrowed(&seen.levels),
        };
        let Training { rows_skipped, columns_skipped, rank, spectrum, options } = model.training.clone();
        Self {
            format: FORMAT.into(),
            version: VERSION,
            rows: model.rows,
            solver: model.solver,
            formula: model.formula.clone(),
            transform: model.transform,
            features: Cow::Borrowed(&model.features),
            targets: Cow::Borrowed(&model.targets),
            label: model.label.clone(),
            groups: model.groups.as_ref().map(Cow::Borrowed),
            shared_factor: Cow::Borrowed(&model.shared_factor),
            columns: columns.into_iter().zip(&model.seen).map(column).collect(),
            degree,
            interactions,
            terms,
            formula_terms,
            cells: Cow::Borrowed(&model.cells),
            level_rows: Cow::Borrowed(&model.level_rows),
            fills: Cow::Borrowed(&model.means),
            crossed_fills: Cow::Borrowed(&model.crossed_fills),
            has_intercept: model.has_intercept,
            standardized: model.standardized,
            weight: model.weight.clone(),
            time_column: model.time_column.clone(),
            reading: model.reading.clone(),
            training: StoredTraining { rows_skipped, columns_skipped, rank, spectrum, options },
            profile: model.profile.as_ref().map(Cow::Borrowed),
            gate: model.gate.clone(),
            demo: model.demo,
        }
    }

    fn restored(self) -> Result<Model> {
        check_head(&Head { format: self.format, version: self.version })?;
        let mut terms = StoredTerms {
            columns: Vec::new(),
            degree: self.degree,
            interactions: self.interactions,
            terms: self.terms,
            formula_terms: self.formula_terms,
        };
        let mut seen = Vec::new();
        for ModelColumn { name, role, hashes_spelling, as_written, zone, words, missing, levels } in self.columns {
            terms.columns.push(StoredColumn { name, role, hashes_spelling, as_written, zone, words });
            seen.push(Seen { missing, levels: levels.into_owned() });
        }
        if self.version == 1 {
            terms.migrate_from_v1();
        }
        if self.version == 2 {
            terms.migrate_from_v2();
        }
        let StoredTraining { rows_skipped, columns_skipped, rank, spectrum, options } = self.training;
        let model = Model {
            rows: self.rows,
            solver: self.solver,
            formula: self.formula,
            transform: self.transform,
            features: self.features.into_owned(),
            targets: self.targets.into_owned(),
            label: self.label,
            groups: self.groups.map(Cow::into_owned),
            terms: Arc::new(terms.restored()?),
            seen,
            cells: self.cells.into_owned(),
            level_rows: self.level_rows.into_owned(),
            means: self.fills.into_owned(),
            crossed_fills: self.crossed_fills.into_owned(),
            has_intercept: self.has_intercept,
            standardized: self.standardized,
            weight: self.weight,
            time_column: self.time_column,
            reading: self.reading,
            training: Training { rows_skipped, columns_skipped, rank, spectrum, options },
            profile: self.profile.map(Cow::into_owned),
            shared_factor: self.shared_factor.into_owned(),
            gate: self.gate,
            demo: self.demo,
        };
        check_parts(&model)?;
        Ok(model)
    }
}

fn not_a_model(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("this is not a whole ridge-stream model ({cause}); fit one, or restore it"))
}

fn check_head(&Head { ref format, version }: &Head) -> Result<()> {
    if format != FORMAT || version == 0 {
        return Err(not_a_model("another format"));
    }
    if version > VERSION {
        return Err(Error::input(format!(
            "the model's format is version {version}, newer than the {VERSION} that this release reads; upgrade ridge-stream"
        )));
    }
    Ok(())
}

/// Fails unless a model's parts line up, as everything that uses it assumes.
fn check_parts(model: &Model) -> Result<()> {
    let count = model.features.len();
    let layout = model.layout();
    let mut levels = 0;
    for (_, factor) in layout.categories() {
        let names = model.level_names(factor);
        require(HashSet::<_>::from_iter(names).len() == names.len())?;
        levels += names.len();
    }
    require(layout.cell_categories().count() == model.cells.len())?;
    for ((_, term), cells) in layout.cell_categories().zip(&model.cells) {
        require(cells.is_sorted_by(|a, b| a < b) && cells.iter().all(|cell| layout.terms[term].can_have_cell(cell)))?;
        levels += cells.len();
    }
    require([0, model.terms.crossed_numbers().len()].contains(&model.crossed_fills.len()))?;
    require([0, levels].contains(&model.level_rows.len()))?;
    require(layout.shape.dense == model.means.len() && layout.shape.first_indicator().saturating_add(levels) == count)?;
    require(!model.targets.is_empty() && model.shared_factor.iter().all(|row| row.len() == count))?;
    for target in &model.targets {
        require(target.std_errors.iter().chain([&target.coefficients]).all(|values| values.len() == count))?;
        require(target.insight.features.iter().all(|leading| leading.feature < count))?;
        if let Some(intervals) = &target.intervals {
            require(intervals.factor.iter().chain([&intervals.centres]).all(|values| values.len() == count))?;
            require([0, intervals.factor.len()].contains(&intervals.offsets.len()))?;
            require([0, model.shared_factor.len()].contains(&intervals.row_scales.len()))?;
            require(intervals.levels.iter().all(|levels| levels.is_valid(count)))?;
            require(intervals.freedom > 0.0 && target.noise_variance.is_some())?;
        }
    }
    let names = HashSet::<_>::from_iter(model.targets.iter().map(|target| &target.name));
    require(model.label.is_none() || names.len() == model.targets.len())?;
    model.groups.iter().try_for_each(|groups| check_groups(groups, model))
}

fn check_groups(groups: &Groups, model: &Model) -> Result<()> {
    require(!groups.by.is_empty() && groups.by.len() == groups.levels.len())?;
    require(model.targets.iter().all(|target| target.intervals.is_none()))?;
    require(groups.fits.iter().map(|group| u128::from(group.rows)).sum::<u128>() <= model.rows.into())?;
    for group in &groups.fits {
        let count = group.features.as_ref().map_or(model.features.len(), Vec::len);
        require(group.values.len() == groups.by.len() && group.fills.len() == model.means.len())?;
        require(group.features.iter().all(|places| places.is_sorted_by(|a, b| a < b)))?;
        require(group.features.iter().flatten().all(|&place| (place as usize) < model.features.len()))?;
        require(group.crossed_fills.len() == model.crossed_fills.len())?;
        require(group.targets.len() == model.targets.len())?;
        require(group.targets.iter().all(|target| target.coefficients.len() == count))?;
    }
    Ok(())
}

impl Serialize for Model {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        StoredModel::of(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        StoredModel::deserialize(deserializer)?.restored().map_err(serde::de::Error::custom)
    }
}

impl Model {
    /// How a model's file starts.
    pub(crate) const START: &[u8] = b"{";

    /// Writes the model's file atomically. `path` may be an `s3://` address.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref().display().to_string();
        check_not_data(&path, Self::START, &Reading::default())?;
        Output::create(&path, &Reading::default())?.finish(|writer| self.write(writer))
    }

    /// Reads a model's file. `path` may be an `s3://` address.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(
            &Self::locate(&path.as_ref().display().to_string(), &Reading::default())?,
            Budget::new(Some(usize::MAX)),
        )
    }

    /// Writes the model as JSON.
    pub fn write(&self, mut writer: impl Write) -> Result<()> {
        let has_matrix = self.targets.iter().any(|target| target.intervals.is_some());
        let fits = (1 + self.groups().len()) * if self.label.is_some() { self.targets.len() } else { 1 };
        let written = match fits * self.features.len().pow(if has_matrix { 2 } else { 1 }) <= READABLE {
            true => serde_json::to_writer_pretty(&mut writer, self),
            false => serde_json::to_writer(&mut writer, self),
        };
        written.map_err(std::io::Error::from)?;
        Ok(writer.write_all(b"\n")?)
    }

    /// Reads a model from its JSON.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        match serde_json::from_slice::<StoredModel>(bytes) {
            Ok(stored) => stored.restored(),
            Err(error) => {
                // A later version need not have these keys.
                if let Ok(head) = serde_json::from_slice(bytes) {
                    check_head(&head)?;
                }
                Err(not_a_model(error))
            }
        }
    }

    pub(crate) fn locate(path: &str, reading: &Reading) -> Result<Found> {
        crate::source::find_one(path, reading)?
            .ok_or_else(|| Error::new(ErrorKind::Io, "no model file is there; check the path").in_file(path))
    }

    pub(crate) fn read(file: &Found, budget: Budget) -> Result<Self> {
        let read = || {
            let size = file.size as usize;
            let to_use = size.saturating_mul(USING_COPIES).saturating_add(ROOM_TO_READ);
            budget.check(size.saturating_mul(READING_COPIES), to_use, "using this model")?;
            Self::from_json(&file.open()?.bytes(0..file.size)?)
        };
        read().map_err(|error| error.in_file(&file.name))
    }
}
