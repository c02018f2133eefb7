//! Holds the validation files against the published model's profile, as the training files were.

use super::gate::Gate;
use crate::fit::Fit;
use crate::model::{Reference, Shift, Watch, rows_digest};
use crate::pass::{Count, Done, Merger, Pass};
use crate::runtime::error::Result;
use crate::source::Source;
use crate::tally::Tally;
use crate::terms::{Encoding, Recipe, Storage};

struct Files<'a> {
    encoding: &'a Encoding,
    watch: Watch<'a>,
    file: Tally,
    all: Tally,
}

impl Merger<()> for Files<'_> {
    fn held(&self) -> usize {
        self.file.bytes()
    }

    fn result_bytes(&self, _: u64) -> usize {
        0
    }

    fn merge(&mut self, _: &Source, done: Done<()>) -> Result<()> {
        self.file.merge(&done.tally);
        Ok(())
    }

    fn close(&mut self, source: &Source, _: bool) -> Result<()> {
        self.all.merge_rows(&self.file);
        self.watch.see(self.encoding, source, &std::mem::take(&mut self.file));
        Ok(())
    }
}

impl Gate<'_> {
    /// The shifts in the validation files, and a number that stands for their rows.
    pub fn watch(&self, fit: &Fit, published: Option<&Reference>) -> Result<(Vec<Shift>, u64)> {
        let model = &fit.model;
        let trail = fit.trail.as_ref();
        let terms = trail.map_or(&model.terms, |trail| &trail.recipe.terms).clone();
        let recipe = Recipe { terms, ..model.recipe_with_targets() };
        let (input, reading) = self.input();
        let mut dataset = model.open(&input, self.files.clone(), &recipe, &reading, self.workers)?;
        dataset.allow_lacking(recipe.terms.columns_that_can_be_missing());
        let encoding = &Encoding::new(recipe, Storage::Sparse, usize::MAX);
        dataset.check(&encoding.request)?;

        let mut watch = Watch::new(published, trail.map_or(self.settings, |trail| &trail.settings));
        if let Some(trail) = trail {
            watch.survey = trail.survey.clone();
            watch.names = trail.names.clone();
        }
        let mut files = Files { encoding, watch, file: Tally::default(), all: Tally::default() };
        let pass = Pass { dataset: &dataset, encoding, workers: self.workers, budget: self.workers.budget };
        pass.run("checking the validation rows", &Count::default(), &mut files)?;
        Self::check_rows(files.all.rows)?;
        Ok((files.watch.shifts, rows_digest(&files.all)))
    }
}
