//! Unattended retraining: a fit, the quality gate, and publishing a model only when it has earned it.

mod chance;
mod comparison;
mod gate;
mod groups;
mod labels;
mod movement;
mod numbers;
mod ranking;
mod watching;

use std::path::Path;
use std::time::Instant;

use self::gate::Gate;
use crate::fit::{self, Fit, Outcome};
use crate::model::{GateRecord, Model, Reference, ShiftKind};
use crate::output::{Publication, REJECTED, UNCONVERGED, check_not_data, check_not_input};
use crate::runtime::error::Result;
use crate::runtime::hash::fingerprint;
use crate::settings::{Options, Settings};
use crate::source::Input;
use crate::state::State;

/// Without a gate, the old model may take one part in this many of the budget.
const MOST_SHARE_UNGATED: usize = 50;

/// Fits a model and publishes it at `output`, which may be an address in an object store.
///
/// A model that did not converge, or that the quality gate refuses, is saved beside `output`
/// instead: see the summary's `outcome`, or its [`failure`](crate::summary::Summary::failure).
pub fn retrain(input: &Input, options: &Options, output: impl AsRef<Path>) -> Result<Fit> {
    publish(input, options, &output.as_ref().display().to_string(), |_| Ok(()))
}

/// Puts a fit to the gate, which may refuse it. The model then holds what the next gate must know.
fn submit(fit: &mut Fit, mut gate: Gate, old: Option<&Model>, published: Option<&Reference>) -> Result<()> {
    let (mut shifts, rows) = gate.watch(fit, published)?;
    let record = old.and_then(|old| old.gate.as_ref()).filter(|record| record.rows == rows);
    let names = Vec::from_iter(gate.files.iter().map(|file| file.name.rsplit('/').next()));
    let files = fingerprint(&names) as u64;
    let mut accepted =
        Vec::from_iter(fit.summary.shifts.iter().filter(|shift| shift.gross).map(|shift| shift.column.clone()));
    // What was accepted of these very rows, in files of these names, stays so.
    let of_same_files = record.filter(|record| record.files == files);
    accepted.extend(of_same_files.iter().flat_map(|record| record.accepted.clone()));
    for shift in shifts.iter_mut().filter(|shift| shift.gross) {
        // Rows that an earlier gate has seen can be older than a column, or can since have joined the training files.
        let is_known = |record: &GateRecord| {
            let is_expected = matches!(shift.kind, ShiftKind::Vanished | ShiftKind::Copy);
            is_expected || record.accepted.contains(&shift.column)
        };
        shift.gross = !of_same_files.is_some_and(is_known);
        accepted.push(shift.column.clone());
    }
    accepted.sort();
    accepted.dedup();
    fit.summary.shifts.extend(shifts);
    let (verdicts, best_scores) = gate.judge(&fit.model, old, record)?;
    fit.summary.validation = verdicts;

    let is_refused = !fit.summary.objections().is_empty();
    let was_forced = is_refused && gate.settings.is_forced;
    fit.summary.forced = was_forced;
    if is_refused && !was_forced {
        fit.summary.outcome = Outcome::Rejected;
    }
    let renamed = gate.settings.reading.rename.iter().map(|rename| rename.old.clone()).collect();
    let excluded = fit.trail.as_ref().map(|trail| trail.settings.excluded.clone()).unwrap_or_default();
    fit.model.gate = Some(GateRecord { rows, files, accepted, was_forced, renamed, excluded, ..best_scores });
    Ok(())
}

/// As [`retrain`], with a last word on the model before it is judged. Nothing is saved if that fails.
#[doc(hidden)]
pub fn publish(
    input: &Input,
    options: &Options,
    output: &str,
    amend: impl FnOnce(&mut Model) -> Result<()>,
) -> Result<Fit> {
    let started = Instant::now();
    let mut settings = Settings::for_fit(options)?;
    let reading = &options.reading;
    let state = settings.state.as_deref().map(State::open).transpose()?;
    let mut workers = options.resources.start_workers()?;
    let listing = input.list_for_training(options)?;
    let held_out = crate::source::find(&settings.validation, reading)?.files;
    check_not_input(output, listing.files.iter().chain(&held_out), reading)?;
    check_not_data(output, Model::START, reading)?;
    // Whatever would keep the model from being saved or judged is found before the work is done.
    let has_gate = !held_out.is_empty();
    let publication = Publication::begin(output, has_gate, reading, &options.resources.monitor)?;
    let mut old = gate::previous(output, &settings, workers.budget)?;
    // A look at the old model must not cost a run without a gate the memory that it needs.
    old.take_if(|old| !has_gate && old.bytes() > workers.budget.free() / MOST_SHARE_UNGATED);
    workers.budget = workers.budget.less(old.as_ref().map_or(0, |old| 2 * old.bytes()));
    settings.former_columns.extend(old.iter().flat_map(Model::known_columns));
    let published = old.as_ref().and_then(Reference::new);

    let mut fit = fit::attempt(input, listing, &settings, &workers, state.as_ref(), published.as_ref())?;
    amend(&mut fit.model)?;
    let targets = fit.model.target_columns();
    let is_of_target = |old: &Model| old.target_columns().iter().any(|name| targets.contains(name));
    if !old.as_ref().is_some_and(is_of_target) {
        fit.summary.shifts.clear();
    }
    if fit.summary.outcome == Outcome::Fitted {
        fit.summary.movement = old.iter().flat_map(|old| movement::movement(old, &fit)).collect();
        if has_gate {
            let gate = Gate { files: held_out, settings: &settings, workers: &workers, binary: Vec::new() };
            submit(&mut fit, gate, old.as_ref(), published.as_ref())?;
        }
    }
    workers.monitor.check()?;
    let ending = match fit.summary.outcome {
        Outcome::Fitted => "",
        Outcome::Unconverged => UNCONVERGED,
        Outcome::Rejected => REJECTED,
    };
    // Running a night twice must not cost the way back.
    let keeps_previous = has_gate && !(old.as_ref() == Some(&fit.model) && publication.has_previous()?);
    if keeps_previous && fit.summary.outcome == Outcome::Fitted {
        fit.summary.notes.extend(publication.replace_and_keep(|writer| fit.model.write(writer))?);
    } else {
        publication.save(ending, |writer| fit.model.write(writer))?;
    }
    fit.summary.saved_as = Some(format!("{output}{ending}"));
    fit.summary.note_time(started);
    Ok(fit)
}
