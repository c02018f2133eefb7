//! The model's JSON file. Each version is the one before with more optional keys, so one struct reads them all.

mod checks;
mod fits;
mod packed;
mod posterior;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use self::checks::check_model;
use self::fits::{StoredGroup, StoredTarget};
use self::packed::Packed;
use self::posterior::{Listed, StoredIntervals, listed_or_packed, rows_of};
use super::envelope::check_version;
use super::kernels::StoredBasis;
use super::streamed::Streamed;
use super::terms::{StoredColumn, StoredTerms};
use crate::model::{Contents, GateRecord, Group, Grouping, Model, Profile, Provenance, Response, Seen, Training};
use crate::output::{Output, check_not_data};
use crate::runtime::budget::{Budget, ROOM_TO_READ};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::settings::{KeyColumn, Loss, Reading, Solver, Transform};
use crate::solve::elimination::LISTED_FEATURES;
use crate::source::blob::Found;
use crate::source::meaning::Conventions;

const FORMAT: &str = "ridge-stream-model";
const VERSION: u32 = 3;
/// A model with more coefficients than this is written without indentation.
const READABLE: usize = 2000;
/// Reading a model takes this many times the size of its file. Predicting with it takes up to that many.
const READING_COPIES: usize = 4;
const USING_COPIES: usize = 12;

/// The keys that every version has.
#[derive(Deserialize)]
struct Head {
    format: String,
    version: u32,
}

/// `G` is the list of its groups.
#[derive(Serialize, Deserialize)]
struct StoredModel<'a, G = Vec<StoredGroup<'a>>> {
    format: String,
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    fitted_with: Option<Provenance>,
    rows: u64,
    solver: Solver,
    #[serde(skip_serializing_if = "Option::is_none")]
    formula: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    transform: Option<Transform>,
    #[serde(default, skip_serializing_if = "Loss::is_squared")]
    loss: Loss,
    features: Cow<'a, [String]>,
    targets: Vec<StoredTarget<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<KeyColumn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<StoredGrouping<'a, G>>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    shared_factor: Listed<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    packed_shared_factor: Option<Packed>,
    columns: Vec<ModelColumn<'a>>,
    degree: u32,
    interactions: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    formula_terms: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kernels: Vec<StoredBasis>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    cells: Cow<'a, [Vec<String>]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    level_rows: Cow<'a, [u64]>,
    fills: Cow<'a, [f64]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    crossed_fills: Cow<'a, [f64]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    far_from_zero: Vec<usize>,
    has_intercept: bool,
    standardized: bool,
    weight: Option<String>,
    time_column: Option<String>,
    #[serde(default, skip_serializing_if = "Conventions::is_empty")]
    reading: Conventions,
    training: Training,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<Profile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gate: Option<GateRecord>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    demo: bool,
}

#[derive(Serialize, Deserialize)]
struct ModelColumn<'a> {
    #[serde(flatten)]
    column: StoredColumn,
    missing: u64,
    #[serde(default, skip_serializing_if = "<[String]>::is_empty")]
    levels: Cow<'a, [String]>,
}

#[derive(Serialize, Deserialize)]
struct StoredGrouping<'a, G> {
    by: Vec<KeyColumn>,
    levels: Cow<'a, [Vec<String>]>,
    min_rows: u64,
    too_small: u64,
    fits: G,
}

impl<'a> StoredModel<'a> {
    fn of(model: &'a Model) -> StoredModel<'a, impl Serialize> {
        let StoredTerms { columns, degree, interactions, formula_terms, kernels } = StoredTerms::of(&model.terms);
        let column = |(column, seen): (_, &'a Seen)| ModelColumn {
            column,
            missing: seen.missing,
            levels: Cow::Borrowed(&seen.levels),
        };
        let is_listed = model.features.len() <= LISTED_FEATURES;
        let (shared_factor, packed_shared_factor) = listed_or_packed(model.shared_factor(), is_listed);
        let grouping = |groups: &'a Grouping| StoredGrouping {
            by: groups.by.clone(),
            levels: Cow::Borrowed(&groups.levels),
            min_rows: groups.min_rows,
            too_small: groups.too_small,
            fits: Streamed(model.groups().iter().map(|group| StoredGroup::of(group, &model.fits()[0]))),
        };
        StoredModel {
            format: FORMAT.into(),
            version: VERSION,
            fitted_with: model.provenance.clone(),
            rows: model.rows,
            solver: model.solver,
            formula: model.formula.clone(),
            transform: model.transform(),
            loss: model.loss(),
            features: Cow::Borrowed(&model.features),
            targets: model.targets.iter().map(|target| StoredTarget::of(target, is_listed)).collect(),
            label: model.label().cloned(),
            groups: model.groups.as_ref().map(grouping),
            shared_factor,
            packed_shared_factor,
            columns: columns.into_iter().zip(&model.seen).map(column).collect(),
            degree,
            interactions,
            formula_terms,
            kernels,
            cells: Cow::Borrowed(&model.cells),
            level_rows: Cow::Borrowed(&model.level_rows),
            far_from_zero: model.far_from_zero.clone(),
            fills: Cow::Borrowed(&model.fills),
            crossed_fills: Cow::Borrowed(&model.crossed_fills),
            has_intercept: model.has_intercept,
            standardized: model.standardized,
            weight: model.weight.clone(),
            time_column: model.time_column.clone(),
            reading: model.reading.clone(),
            training: model.training.clone(),
            profile: model.profile.clone(),
            gate: model.gate.clone(),
            demo: model.demo,
        }
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        serde_json::from_slice(bytes).or_else(|error| {
            // A later version need not have these keys.
            if let Ok(Head { format, version }) = serde_json::from_slice(bytes) {
                check_head(&format, version)?;
            }
            Err(not_a_model(error))
        })
    }

    /// What its factors take once they are unpacked.
    fn unpacked_bytes(&self) -> usize {
        let of_targets = self.targets.iter().flat_map(|target| &target.intervals).map(StoredIntervals::unpacked_bytes);
        let of_groups = self.groups.iter().flat_map(|groups| &groups.fits).map(StoredGroup::unpacked_bytes);
        of_targets.chain(of_groups).chain(self.packed_shared_factor.iter().map(Packed::unpacked_bytes)).sum()
    }

    fn restored(self) -> Result<Model> {
        check_head(&self.format, self.version)?;
        let Self { degree, interactions, formula_terms, kernels, .. } = self;
        let mut terms = StoredTerms { columns: Vec::new(), degree, interactions, formula_terms, kernels };
        let mut seen = Vec::new();
        for ModelColumn { column, missing, levels } in self.columns {
            terms.columns.push(column);
            seen.push(Seen { missing, levels: levels.into_owned() });
        }
        terms.migrate_from(self.version);
        let shared_factor = Arc::new(rows_of(self.shared_factor, self.packed_shared_factor)?);
        let targets: Vec<_> =
            self.targets.into_iter().map(|target| target.restored(&shared_factor)).collect::<Result<_>>()?;
        let shared = Vec::from_iter(targets.iter().map(|target| (target.l1, target.for_groups())));
        let (fills, crossed_fills) = (self.fills.into(), self.crossed_fills.into());
        let mut fits =
            vec![Group { values: Vec::new(), rows: self.rows, features: None, fills, crossed_fills, targets }];
        let mut groups = None;
        if let Some(StoredGrouping { by, levels, min_rows, too_small, fits: stored }) = self.groups {
            groups = Some(Grouping { by, levels: levels.into(), min_rows, too_small });
            fits.reserve_exact(stored.len());
            for group in stored {
                fits.push(group.restored(&shared)?);
            }
        }
        let model = Model {
            contents: Contents { solver: self.solver, formula: self.formula, features: self.features.into(), fits },
            response: Response { loss: self.loss, transform: self.transform, label: self.label },
            groups,
            terms: Arc::new(terms.restored()?),
            seen,
            cells: self.cells.into_owned(),
            level_rows: self.level_rows.into_owned(),
            far_from_zero: self.far_from_zero,
            has_intercept: self.has_intercept,
            standardized: self.standardized,
            weight: self.weight,
            time_column: self.time_column,
            reading: self.reading,
            training: self.training,
            profile: self.profile,
            gate: self.gate,
            demo: self.demo,
            provenance: self.fitted_with,
        };
        check_model(&model)?;
        Ok(model)
    }
}

fn not_a_model(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("this is not a whole ridge-stream model ({cause}); fit one, or restore it"))
}

fn check_head(format: &str, version: u32) -> Result<()> {
    if format != FORMAT || version == 0 {
        return Err(not_a_model("another format"));
    }
    check_version("the model's", version, VERSION)
}

impl Serialize for Model {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        <StoredModel>::of(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        <StoredModel>::deserialize(deserializer)?.restored().map_err(serde::de::Error::custom)
    }
}

impl Model {
    /// How a model's file starts.
    pub(crate) const START: &[u8] = b"{";

    /// Writes the model's file atomically. `path` may be an address in an object store.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref().display().to_string();
        check_not_data(&path, Self::START, &Reading::default())?;
        Output::create(&path, &Reading::default())?.finish(|writer| self.write(writer))
    }

    /// Reads a model's file. `path` may be an address in an object store.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let file = Self::locate(&path.as_ref().display().to_string(), &Reading::default())?;
        Self::read(&file, Budget::new(Some(usize::MAX)))
    }

    /// Writes the model as JSON.
    pub fn write(&self, mut writer: impl Write) -> Result<()> {
        let has_matrix = self.targets.iter().any(|target| target.intervals.is_some());
        let fits = self.fits().len() * if self.label().is_some() { self.targets.len() } else { 1 };
        let written = match fits * self.features.len().pow(if has_matrix { 2 } else { 1 }) <= READABLE {
            true => serde_json::to_writer_pretty(&mut writer, self),
            false => serde_json::to_writer(&mut writer, self),
        };
        written.map_err(std::io::Error::from)?;
        Ok(writer.write_all(b"\n")?)
    }

    /// Reads a model from its JSON.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        StoredModel::parse(bytes)?.restored()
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
            let stored = StoredModel::parse(&file.open()?.bytes(0..file.size)?)?;
            let unpacked = stored.unpacked_bytes();
            budget.check(2 * size + unpacked, to_use.saturating_add(2 * unpacked), "using this model")?;
            stored.restored()
        };
        read().map_err(|error| error.in_file(&file.name))
    }
}
