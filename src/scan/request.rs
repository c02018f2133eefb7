//! A pass as a value: what is to be made of the rows, with all that has been learnt of them so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::shard::Scan;
use crate::kernel::Real;
use crate::model::UnitCodes;
use crate::moments::Precision;
use crate::settings::{Flag, Goal, Reading};
use crate::source::meaning::Conventions;
use crate::tally::{Levels, Tally};
use crate::terms::{Choice, Encoding, Recipe, Storage};
use crate::tile::Tile;

/// What the codes of one unit stand for.
#[derive(Default)]
pub struct Codes {
    /// By category and code, a level's place among those of the fit.
    pub places: Vec<Vec<usize>>,
    /// Kept from tile to tile for a measure of all the rows that has a [`Linear`](crate::model::Linear).
    pub of_linear: UnitCodes,
}

/// Numbers that a pass takes of the rows at some fit, such as the sums of its squared leave-one-out errors.
pub trait Measure: Send + Sync {
    /// How many numbers there are. Each starts at 0.
    fn count(&self) -> usize;
    /// The memory that it holds.
    fn bytes(&self) -> usize;
    /// The memory that `add` takes for a tile of `rows` rows.
    fn scratch(&self, rows: usize) -> usize;
    /// Takes in a tile, which it may change. `tally` and `codes` are those of the tile's unit.
    fn add(&self, tile: &mut Tile, tally: &Tally, codes: &mut Codes, numbers: &mut [f64]);
    /// Takes in the numbers of other rows.
    fn merge(&self, numbers: &mut [f64], more: &[f64]) {
        f64::axpy(numbers, 1.0, more);
    }
}

/// A measure, with the levels of the fit that it is taken at.
#[derive(Clone)]
pub struct AtFit {
    pub measure: Arc<dyn Measure>,
    pub levels: Arc<Levels>,
}

/// What a pass makes of the rows.
#[derive(Clone)]
pub enum Wanted {
    /// Only their tally.
    Counts,
    /// Their moments. With a goal, room is left for its solve.
    Moments { is_precise: bool, goal: Option<Goal> },
    /// A measure of all of them.
    Measure(AtFit),
    /// A measure of the rows of each of these groups, by their names in a tally.
    MeasureByGroup(BTreeMap<String, AtFit>),
}

/// A pass that is yet to be made. It has the terms with their knots, words and time zones, and the way to read the rows,
/// so it gives the same features wherever it is run.
#[derive(Clone)]
pub struct Request {
    pub(crate) choice: Choice,
    /// The options that shape the pass, as given.
    pub(crate) flags: Vec<Flag>,
    pub(crate) reading: Reading,
    pub(crate) conventions: Conventions,
    pub(crate) max_levels: usize,
    pub(crate) wanted: Wanted,
}

impl std::fmt::Debug for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Request").field("targets", &self.choice.recipe.pass.targets).finish_non_exhaustive()
    }
}

impl Request {
    /// A request for the moments of more rows like those of `scan`.
    pub(crate) fn like(scan: &Scan, reading: Reading, max_levels: usize) -> Self {
        Self {
            choice: scan.choice.clone(),
            flags: scan.flags.clone(),
            reading,
            conventions: scan.conventions.clone(),
            max_levels,
            wanted: Wanted::Moments { is_precise: scan.is_precise(), goal: None },
        }
    }

    /// Another request of the same rows.
    pub(crate) fn asking(&self, recipe: &Recipe, wanted: Wanted) -> Self {
        Self { choice: Choice { recipe: recipe.clone(), ..self.choice.clone() }, wanted, ..self.clone() }
    }

    pub(crate) fn encoding(&self) -> Encoding {
        Encoding::new(self.choice.recipe.clone(), Storage::Dense, self.max_levels)
    }

    /// The scan that it gave. `sources` has a hash of each file's moments.
    pub(crate) fn scan_of(&self, moments: Precision, sources: Vec<u128>) -> Scan {
        let conventions = self.conventions.clone();
        Scan { choice: self.choice.clone(), flags: self.flags.clone(), sources, moments, conventions }
    }

    /// The columns that it reads, under every name that an input may have for them.
    pub fn columns(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.encoding().request.columns.into_iter().map(|(name, _)| name));
        for rename in &self.reading.rename {
            if names.contains(&rename.new) {
                names.push(rename.old.clone());
            }
        }
        names
    }

    /// The features that are not levels. Its moments grow with the square of these.
    pub fn dense_features(&self) -> usize {
        self.choice.recipe.layout().shape.dense
    }
}
