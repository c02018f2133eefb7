//! Gradient descent's progress, kept from run to run. Coefficients are matched by feature, so any
//! earlier solution can be a start.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::State;
use crate::runtime::error::Result;
use crate::runtime::hash::fingerprint;
use crate::settings::Options;
use crate::solve::gradient::{Checkpoint, Journal};
use crate::source::Dataset;
use crate::tally::Tally;
use crate::terms::Encoding;

pub struct Kept<'a> {
    state: &'a State,
    targets: Vec<String>,
    /// Stands for the rows and the objective that scores belong to.
    job: u128,
    /// A hash of each feature's name.
    names: Vec<u64>,
    limit: u64,
    due: Mutex<Instant>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    job: u128,
    scores: Vec<(f64, f64)>,
    is_searching: bool,
    coefficients: Vec<(u64, f64)>,
}

impl State {
    pub fn journal(
        &self,
        dataset: &Dataset,
        encoding: &Encoding,
        tally: &Tally,
        options: &Options,
    ) -> Result<Kept<'_>> {
        let mut names = vec![0; encoding.shape.first_indicator() + tally.indicators.len()];
        encoding
            .features(tally)
            .for_each(|feature| names[feature.index] = xxh3_64(encoding.name(feature, tally).as_bytes()));
        let (files, penalty) = (|| dataset.sources.iter().filter_map(|source| source.file.as_ref()), &options.penalty);
        let rows = (
            super::cache::recipe_of(encoding, &dataset.meaning, options)?,
            &encoding.recipe.clock,
            Vec::from_iter(files().map(|file| (&file.identity, &file.stamp))),
        );
        let job = fingerprint(&(rows, penalty.no_intercept, penalty.no_standardize, &penalty.lambda_grid));
        let targets = encoding.recipe.targets.clone();
        let limit = files().map(|file| file.size).sum::<u64>() / targets.len() as u64;
        Ok(Kept { state: self, targets, job, names, limit, due: Mutex::new(Instant::now()) })
    }
}

impl Kept<'_> {
    fn key(&self, target: usize) -> u128 {
        fingerprint(&("descent", &self.targets[target]))
    }
}

impl Journal for Kept<'_> {
    fn recall(&self, target: usize) -> Option<Checkpoint> {
        let subject = format!("the descent of {}", self.targets[target]);
        let entry: Entry = self.state.load(self.key(target), 0, &subject, |body| body.take())?;
        let known = HashMap::<_, _, foldhash::fast::RandomState>::from_iter(entry.coefficients);
        let coefficients = self
            .names
            .iter()
            .map(|name| known.get(name).copied().filter(|value: &f64| value.is_finite()).unwrap_or(0.0))
            .collect();
        self.state
            .account()
            .notes
            .push(format!("the descent of {} started from the saved solution", self.targets[target]));
        Some(Checkpoint {
            scores: if entry.job == self.job { entry.scores } else { Vec::new() },
            is_searching: entry.is_searching,
            coefficients,
        })
    }

    fn keep(&self, target: usize, is_last: bool, progress: &dyn Fn() -> Checkpoint) -> Result<()> {
        let (started, Ok(mut due)) = (Instant::now(), self.due.lock()) else { return Ok(()) };
        if is_last || started >= *due {
            let Checkpoint { scores, is_searching, coefficients } = progress();
            let coefficients = self.names.iter().copied().zip(coefficients).filter(|pair| pair.1 != 0.0).collect();
            self.state.store(
                self.key(target),
                0,
                &Entry { job: self.job, scores, is_searching, coefficients },
                self.limit,
            )?;
            // Saving takes at most a fortieth of the time.
            *due = started + Duration::mul_f64(started.elapsed(), 40.0);
        }
        Ok(())
    }
}
