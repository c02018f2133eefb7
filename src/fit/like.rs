//! `--like`: what a run takes from an earlier model.

use crate::format::reading_of;
use crate::model::Model;
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::scan::Scan;
use crate::settings::{Missing, ReadingSettings, Settings};
use crate::terms::Like;

/// The model that the settings name, if they name one.
pub(super) fn model_of(settings: &Settings, budget: Budget) -> Result<Option<Model>> {
    let read = |path: &std::path::PathBuf| {
        Model::read(&Model::locate(&path.display().to_string(), &settings.reading)?, budget)
    };
    Ok(settings.columns.like.as_ref().map(read).transpose()?.map(|model| model.renamed(&settings.reading.rename)))
}

pub(super) fn terms_of(model: &Model) -> Like {
    Like {
        terms: model.terms.clone(),
        targets: model.target_columns(),
        transform: model.transform,
        formula: model.formula.clone(),
    }
}

/// Has the rows sorted into classes if those of `model` were, and into its groups unless the options name others.
pub(super) fn sort_as(model: &Model, settings: &mut Settings) {
    settings.columns.classes |= model.label.is_some();
    if settings.columns.by.is_empty() {
        settings.columns.by = model.by().map(|column| column.name.clone()).collect();
    }
}

/// Gives the reading options that are not set the values that they had for `model`.
pub(super) fn read_as(model: &Model, settings: &mut Settings) {
    let kept = &model.training.options;
    let stored = reading_of(kept);
    let reading = &mut settings.reading;
    reading.delimiter = reading.delimiter.or(stored.delimiter);
    reading.encoding = reading.encoding.or(stored.encoding);
    reading.decimal = reading.decimal.or(model.reading.decimal);
    reading.date_order = reading.date_order.or(model.reading.date_order);
    let more = reading.na_values.iter().filter(|word| !model.reading.na_values.contains(word));
    reading.na_values = model.reading.na_values.iter().chain(more).cloned().collect();
    let missing = kept.iter().find(|(name, _)| name == "--missing");
    let missing = missing.and_then(|(_, value)| <Missing as clap::ValueEnum>::from_str(value, false).ok());

    let before = settings.pass.flags();
    settings.pass.reading = ReadingSettings::new(reading);
    settings.pass.missing = settings.columns.missing.or(missing).unwrap_or_default();
    for flag in settings.pass.flags().into_iter().filter(|flag| !before.contains(flag)) {
        settings.given_flags.retain(|(name, _)| *name != flag.0);
        settings.given_flags.push(flag);
    }
}

/// Fails unless moments have every term of `model`.
pub(super) fn check_scan(model: &Model, scan: &Scan) -> Result<()> {
    let recipe = &scan.choice.recipe;
    let own = std::collections::HashSet::<_>::from_iter(recipe.terms.pinned());
    if recipe.pass.transform == model.transform && model.terms.pinned().iter().all(|term| own.contains(term)) {
        return Ok(());
    }
    Err(Error::options("moments cannot honour this --like: it shapes the pass; give it to `scan`"))
}
