//! Holds the validation files against the published model's profile, as the training files were.

use super::gate::Gate;
use crate::fit::Fit;
use crate::model::{Model, Reference, Shift, Watch, rows_digest};
use crate::pass::{Count, Done, Merger, Pass};
use crate::runtime::error::Result;
use crate::source::Source;
use crate::tally::{Tally, Ties};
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

/// The name and the higher value of each target of numbers that has just two values, both in `tally` and in training.
fn binary_targets(model: &Model, tally: &Tally) -> Vec<(String, f64)> {
    /// What a profile's rounding can change a variance by, as a share of it.
    const MARGIN: f64 = 1e-3;
    let mut binary = Vec::new();
    for (target, spread) in model.numeric_targets().iter().zip(&tally.spreads) {
        let Ties { values, least, greatest, .. } = spread.ties;
        let Some(usual) = model.profile.as_ref().and_then(|profile| profile.column(&target.name)) else { continue };
        // Only values that all lie at the ends of their range have this variance (Bhatia and Davis, 2000).
        let ends = model.response.on_fitted_scale(&[least.0, greatest.0]);
        let variance = (usual.centre - ends[0]) * (ends[1] - usual.centre);
        if least.1 + greatest.1 == values && (usual.spread.powi(2) - variance).abs() <= MARGIN * variance {
            binary.push((target.name.clone(), greatest.0));
        }
    }
    binary
}

impl Gate<'_> {
    /// The shifts in the validation files, and a number that stands for their rows.
    pub fn watch(&mut self, fit: &Fit, published: Option<&Reference>) -> Result<(Vec<Shift>, u64)> {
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
        self.binary = binary_targets(model, &files.all);
        Ok((files.watch.shifts, rows_digest(&files.all)))
    }
}
