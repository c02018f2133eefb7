//! The model's JSON file: writing it, and reading it without trusting it.

use std::io::Write;
use std::path::Path;

use serde::Deserialize;

use super::{Model, Target};
use crate::output::{Output, check_not_data};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::settings::Reading;
use crate::source::blob::Found;
use crate::terms::Role;

pub(super) const FORMAT: &str = "ridge-stream-model";
pub(super) const VERSION: u32 = 2;
/// A model with more features than this is written without indentation.
const READABLE: usize = 2000;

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
        let has_matrix = self.targets.iter().any(|target| target.covariance.is_some());
        let written = match self.features.len().pow(if has_matrix { 2 } else { 1 }) <= READABLE {
            true => serde_json::to_writer_pretty(&mut writer, self),
            false => serde_json::to_writer(&mut writer, self),
        };
        written.map_err(std::io::Error::from)?;
        Ok(writer.write_all(b"\n")?)
    }

    /// Reads a model from its JSON.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: String,
            version: u64,
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let error = match serde_json::from_slice::<Self>(bytes) {
            Ok(model) if model.format == FORMAT && (1..=VERSION).contains(&model.version) => return model.checked(),
            other => other.err(),
        };
        Err(match serde_json::from_slice::<Head>(bytes) {
            Ok(head) if head.format == FORMAT && head.version > VERSION.into() => Error::input(format!(
                "the model's format is version {}, newer than the {VERSION} that this release reads; upgrade ridge-stream",
                head.version
            )),
            _ => Error::input(format!(
                "this is not a whole ridge-stream model ({}); fit one, or restore it",
                error.map_or("another format".into(), |error| error.to_string())
            )),
        })
    }

    pub(crate) fn locate(path: &str, reading: &Reading) -> Result<Found> {
        crate::source::find_one(path, reading)?
            .ok_or_else(|| Error::new(ErrorKind::Io, "no model file is there; check the path").in_file(path))
    }

    pub(crate) fn read(file: &Found, budget: Budget) -> Result<Self> {
        let read = || {
            budget.reserve((file.size as usize).saturating_mul(4), "reading this model")?;
            Self::from_json(&file.open()?.bytes(0..file.size)?)
        };
        read().map_err(|error| error.in_file(&file.name))
    }

    /// About the memory that it takes.
    pub(crate) fn bytes(&self) -> usize {
        let matrices = self.targets.iter().filter(|target| target.covariance.is_some()).count();
        self.features.len() * (64 + 8 * self.targets.len() + 16 * matrices * self.features.len())
    }

    /// Fails unless its parts line up, as everything that uses it assumes.
    fn checked(self) -> Result<Self> {
        let count = self.features.len();
        let width = |column: &super::ModelColumn| match column.role {
            Role::Number | Role::Time | Role::Duration => [self.degree as u128, 0],
            Role::List { width } => [width as u128, 0],
            Role::Vector { size, first } => [0, (size as u128).wrapping_sub(first as u128).min(1 << 64)],
            _ => [0, column.levels.len() as u128],
        };
        let scalars = self.columns.iter().filter(|column| column.role.is_scalar()).count() as u128;
        let products = if self.interactions { scalars * scalars.saturating_sub(1) / 2 } else { 0 };
        let [filled, others] = self.columns.iter().map(width).fold([products, 0], |a, b| [a[0] + b[0], a[1] + b[1]]);
        let is_sound = |target: &Target| {
            let intervals =
                target.intervals.iter().flat_map(|intervals| intervals.factor.iter().chain([&intervals.centres]));
            intervals.chain(&target.std_errors).chain([&target.coefficients]).all(|values| values.len() == count)
                && target.insight.features.iter().all(|leading| leading.feature < count)
                && target
                    .intervals
                    .as_ref()
                    .is_none_or(|intervals| intervals.freedom > 0.0 && target.noise_variance.is_some())
        };
        let has_twins = |column: &super::ModelColumn| {
            std::collections::HashSet::<_>::from_iter(&column.levels).len() < column.levels.len()
        };
        let is_whole = self.degree > 0 && filled == self.fills.len() as u128 && filled + others == count as u128;
        match is_whole
            && !self.targets.is_empty()
            && self.columns.iter().all(|column| column.role.buckets() != Some(0))
            && self.targets.iter().all(is_sound)
            && !self.columns.iter().any(has_twins)
        {
            true => Ok(self),
            false => Err(Error::damaged("its features, columns and coefficients do not line up")),
        }
    }
}
