//! The head of a `.moments` file: all that it holds but the moments.

use std::ops::Range;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::terms::{StoredTerms, require};
use crate::moments::Precision;
use crate::runtime::error::Result;
use crate::runtime::time::Period;
use crate::scan::Scan;
use crate::settings::{Clock, Flag, Folds, KeyColumn, Missing, PassSettings, ReadingSettings, Transform};
use crate::source::meaning::Conventions;
use crate::terms::like::Taken;
use crate::terms::{Choice, Recipe, SkippedColumn};

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoredMissing {
    Mean,
    Drop,
    Error,
}

#[derive(Serialize, Deserialize)]
pub struct StoredClock {
    column: String,
    since: Option<f64>,
    until: Option<f64>,
    half_life: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    period: Option<f64>,
    /// Whether the periods follow the calendar.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_calendar: bool,
}

#[derive(Serialize, Deserialize)]
pub struct StoredFolds {
    count: u16,
    column: Option<String>,
    seed: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ScanHead {
    pub terms: StoredTerms,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub formula: Option<String>,
    /// The options that `--like` gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub like: Option<Vec<Flag>>,
    pub targets: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<KeyColumn>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by: Vec<KeyColumn>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transform: Option<Transform>,
    pub weight: Option<String>,
    pub missing: StoredMissing,
    pub clock: Option<StoredClock>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    pub folds: Option<StoredFolds>,
    /// Each skipped column's name, and the reason.
    pub skipped: Vec<(String, String)>,
    pub is_guessed: bool,
    pub flags: Vec<Flag>,
    pub conventions: Conventions,
    pub sources: Vec<u128>,
    pub is_precise: bool,
}

impl From<Missing> for StoredMissing {
    fn from(missing: Missing) -> Self {
        match missing {
            Missing::Mean => Self::Mean,
            Missing::Drop => Self::Drop,
            Missing::Error => Self::Error,
        }
    }
}

impl StoredClock {
    pub fn new(column: String, window: &Range<f64>, half_life: Option<f64>, period: Option<Period>) -> Self {
        let bound = |time: f64| time.is_finite().then_some(time);
        let is_calendar = matches!(period, Some(Period::Months(_)));
        let period = period.map(Period::span);
        Self { column, since: bound(window.start), until: bound(window.end), half_life, period, is_calendar }
    }
}

impl StoredFolds {
    pub fn of(folds: &Folds) -> Self {
        Self { count: folds.count, column: folds.column.clone(), seed: folds.seed }
    }
}

/// The reading options among stored flags.
pub fn reading_of(flags: &[Flag]) -> ReadingSettings {
    let flag = |wanted: &str| flags.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str());
    ReadingSettings {
        delimiter: flag("--delimiter").and_then(|byte| byte.parse().ok()),
        encoding: flag("--encoding").and_then(|label| label.parse().ok()),
        decimal: flag("--decimal").and_then(|mark| ValueEnum::from_str(mark, false).ok()),
        date_order: flag("--date-order").and_then(|order| ValueEnum::from_str(order, false).ok()),
        na_values: flag("--na-values").into_iter().flat_map(|words| words.split(',')).map(str::to_owned).collect(),
    }
}

impl ScanHead {
    pub fn of(scan: &Scan) -> Self {
        let Choice { recipe: Recipe { terms, pass }, skipped, is_guessed, formula, like } = &scan.choice;
        Self {
            terms: StoredTerms::of(terms),
            formula: formula.clone(),
            like: like.as_ref().map(|taken| taken.options.clone()),
            targets: pass.targets.clone(),
            label: pass.label.clone(),
            by: pass.by.clone(),
            transform: pass.transform,
            weight: pass.weight.clone(),
            missing: pass.missing.into(),
            clock: pass
                .clock
                .as_ref()
                .map(|clock| StoredClock::new(clock.column.clone(), &clock.window, clock.half_life, clock.period)),
            time_zone: pass.time_zone.clone(),
            folds: pass.folds.as_ref().map(StoredFolds::of),
            skipped: skipped.iter().map(|column| (column.name.clone(), column.reason.clone())).collect(),
            is_guessed: *is_guessed,
            flags: scan.flags.clone(),
            conventions: scan.conventions.clone(),
            sources: scan.sources.clone(),
            is_precise: scan.is_precise(),
        }
    }

    /// The scan that has this head, and the moments that `moments_for` gives for its recipe.
    pub fn restored(self, moments_for: impl FnOnce(&Recipe) -> Result<Precision>) -> Result<Scan> {
        let clock = |StoredClock { column, since, until, half_life, period, is_calendar }| Clock {
            column,
            window: since.unwrap_or(f64::NEG_INFINITY)..until.unwrap_or(f64::INFINITY),
            half_life,
            period: period.map(if is_calendar { Period::of } else { Period::Seconds }),
        };
        let pass = PassSettings {
            targets: self.targets,
            label: self.label,
            classes: Vec::new(),
            by: self.by,
            transform: self.transform,
            is_single: false,
            weight: self.weight,
            missing: match self.missing {
                StoredMissing::Mean => Missing::Mean,
                StoredMissing::Drop => Missing::Drop,
                StoredMissing::Error => Missing::Error,
            },
            clock: self.clock.map(clock),
            time_zone: self.time_zone,
            folds: self.folds.map(|StoredFolds { count, column, seed }| Folds { count, column, seed }),
            reading: reading_of(&self.flags),
        };
        require(!pass.targets.is_empty() && pass.folds.as_ref().is_none_or(|folds| folds.count >= 2))?;
        require(
            pass.half_life()
                .into_iter()
                .chain(pass.period().map(Period::span))
                .all(|span| span > 0.0 && span.is_finite()),
        )?;
        require(pass.label.iter().all(|label| pass.targets == [label.name.as_str()]))?;
        let recipe = Recipe { terms: self.terms.restored()?.into(), pass };
        let moments = moments_for(&recipe)?;
        let skipped = self.skipped.into_iter().map(|(name, reason)| SkippedColumn { name, reason }).collect();
        let like = self.like.map(|options| Taken { options, hints: Vec::new() });
        let choice = Choice { recipe, skipped, is_guessed: self.is_guessed, formula: self.formula, like };
        Ok(Scan { choice, flags: self.flags, sources: self.sources, moments, conventions: self.conventions })
    }
}
