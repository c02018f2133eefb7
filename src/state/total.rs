//! The merged moments of all the files of the last run. Files merge in order, so if those are still the first files, a
//! run that goes on from their total gets the very bits that merging them again would give.
//! It is all that is kept of files that have only a few rows for each group.

use super::cache::{Cache, MOST_TIMES_THE_FILE, cut};
use super::folder::TOTAL;
use crate::format::{Body, TotalHeader, take_moments, with_moments};
use crate::kernel::Real;
use crate::model::Survey;
use crate::moments::Moments;
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::runtime::hash::fingerprint;
use crate::source::Source;
use crate::source::blob::Found;

#[derive(Default)]
pub struct Total<R: Real> {
    /// It has the first this many files.
    pub files: usize,
    pub moments: Moments<R>,
    /// A hash of the moments of each of them that has rows.
    pub digests: Vec<u128>,
    pub survey: Survey,
}

fn files_of<'a>(sources: &'a [Source]) -> Option<Vec<&'a Found>> {
    sources.iter().map(|source| source.file.as_ref()).collect()
}

/// Stands for these files, as they are now, in this order.
fn stamp_of(files: &[&Found]) -> u128 {
    fingerprint(&Vec::from_iter(files.iter().map(|file| (Cache::key(file), &file.stamp))))
}

impl Cache<'_> {
    /// Stands for how the first so many `sources` are read.
    fn total_key(&self, sources: &[Source], files: usize) -> u128 {
        let renames = sources.iter().take(files).map(|source| source.renamed.iter().map(|name| (&name.old, &name.new)));
        fingerprint(&(self.keys.current, &self.keys.terms, Vec::from_iter(renames.map(Vec::from_iter))))
    }

    /// The stored total, if its files are the first of `sources`, and are unchanged.
    pub fn recall_total<R: Real>(&self, sources: &[Source], budget: Budget) -> Option<Total<R>> {
        let files = files_of(sources)?;
        let read = |body: &mut Body| {
            let header: TotalHeader = body.take()?;
            // Before version 3, a survey had other fields.
            if body.version < 3
                || header.key != self.total_key(sources, header.files)
                || files.get(..header.files).map(stamp_of) != Some(header.stamp)
            {
                return Ok(None);
            }
            let survey = body.take()?;
            let moments = take_moments(body, &self.recipe, budget)?;
            let is_cut_alike = |times| cut(&self.window, times) == cut(&header.window, times);
            let has_same_rows = header.window == self.window || moments.tally.times.is_some_and(is_cut_alike);
            Ok(has_same_rows.then_some(Total { files: header.files, moments, digests: header.digests, survey }))
        };
        let total = self.state.load(TOTAL, self.variant, "the total of the files", budget, read).flatten()?;
        self.state.account().wanted.extend(files[..total.files].iter().map(|file| Self::key(file)));
        Some(total)
    }

    pub fn keep_total<R: Real>(&self, sources: &[Source], total: &Total<R>) -> Result<()> {
        let Some(files) = files_of(sources) else { return Ok(()) };
        let header = TotalHeader {
            key: self.total_key(sources, files.len()),
            files: files.len(),
            stamp: stamp_of(&files),
            window: self.window.clone(),
            digests: total.digests.clone(),
        };
        let limit = MOST_TIMES_THE_FILE * files.iter().map(|file| file.size).sum::<u64>();
        self.state.store(TOTAL, self.variant, &with_moments((header, &total.survey), &total.moments)?, limit)
    }
}
