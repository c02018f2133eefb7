//! Gradient descent's progress, kept from run to run. Coefficients are matched by feature, so any
//! earlier solution can be a start.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use xxhash_rust::xxh3::xxh3_64;

use super::State;
use super::cache::Keys;
use crate::format::DescentEntry;
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::runtime::hash::fingerprint;
use crate::settings::Settings;
use crate::solve::gradient::{Checkpoint, Journal};
use crate::source::Dataset;
use crate::tally::Tally;
use crate::terms::Encoding;

pub struct DescentJournal<'a> {
    state: &'a State,
    targets: Vec<String>,
    /// Stands for the rows and the objective that scores belong to.
    job: u128,
    /// A hash of each feature's name.
    names: Vec<u64>,
    limit: u64,
    due: Mutex<Instant>,
}

impl State {
    pub fn journal(
        &self,
        dataset: &Dataset,
        encoding: &Encoding,
        tally: &Tally,
        settings: &Settings,
    ) -> Result<DescentJournal<'_>> {
        let Encoding { layout, recipe, .. } = encoding;
        let mut names = vec![0; layout.feature_count(&tally.levels)];
        for feature in layout.features(&tally.levels) {
            names[feature.id.0] = xxh3_64(layout.name(feature, &tally.levels).as_bytes());
        }
        let files = || dataset.sources.iter().filter_map(|source| source.file.as_ref());
        let stamps = Vec::from_iter(files().map(|file| (&file.identity, &file.stamp)));
        let key = Keys::new(recipe, &dataset.meaning, &settings.reading)?.current;
        let objective = (settings.goal.intercept, settings.standardizes, &settings.goal.grid);
        let job = fingerprint(&(key, recipe.pass.flags(), stamps, objective));
        let targets = recipe.pass.fitted_targets().to_vec();
        let limit = files().map(|file| file.size).sum::<u64>() / targets.len() as u64;
        Ok(DescentJournal { state: self, targets, job, names, limit, due: Mutex::new(Instant::now()) })
    }
}

impl DescentJournal<'_> {
    fn key(&self, target: usize) -> u128 {
        fingerprint(&("descent", &self.targets[target]))
    }
}

impl Journal for DescentJournal<'_> {
    fn recall(&self, target: usize) -> Option<Checkpoint> {
        let subject = format!("the descent of {}", self.targets[target]);
        // The run has set memory aside for its journal.
        let unlimited = Budget::new(Some(usize::MAX));
        let entry: DescentEntry = self.state.load(self.key(target), 0, &subject, unlimited, |body| body.take())?;
        let known = HashMap::<_, _, foldhash::fast::RandomState>::from_iter(entry.coefficients);
        let saved = |name| known.get(name).copied().filter(|value: &f64| value.is_finite()).unwrap_or(0.0);
        self.state.account().notes.push(format!("{subject} started from the saved solution"));
        Some(Checkpoint {
            scores: if entry.job == self.job { entry.scores } else { Vec::new() },
            is_searching: entry.is_searching,
            coefficients: self.names.iter().map(saved).collect(),
        })
    }

    fn keep(&self, target: usize, is_last: bool, progress: &dyn Fn() -> Checkpoint) -> Result<()> {
        let (started, Ok(mut due)) = (Instant::now(), self.due.lock()) else { return Ok(()) };
        if is_last || started >= *due {
            let Checkpoint { scores, is_searching, coefficients } = progress();
            let coefficients = self.names.iter().copied().zip(coefficients).filter(|pair| pair.1 != 0.0).collect();
            let entry = DescentEntry { job: self.job, scores, is_searching, coefficients };
            self.state.store(self.key(target), 0, &entry, self.limit)?;
            // Saving takes at most a fortieth of the time.
            *due = started + 40 * started.elapsed();
        }
        Ok(())
    }
}
