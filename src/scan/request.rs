//! A pass as a value: what is to be made of the rows, with all that has been learnt of them so far.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::shard::Scan;
use crate::measure::{AnyMeasure, Measured};
use crate::model::Working;
use crate::moments::Precision;
use crate::runtime::error::{Error, Result};
use crate::settings::{Flag, Goal, Reading};
use crate::source::meaning::Conventions;
use crate::tally::Levels;
use crate::terms::{Choice, Encoding, Recipe, SampleSize, Storage};

/// A measure, with the levels of the fit that it is taken at.
#[derive(Clone, Serialize, Deserialize)]
pub struct AtFit {
    pub measure: Arc<AnyMeasure>,
    pub levels: Arc<Levels>,
    /// The group whose rows it is taken of, by its name in a tally, unless it is taken of all the rows.
    pub group: Option<String>,
}

impl AtFit {
    pub fn bytes(&self) -> usize {
        self.measure.bytes() + self.levels.bytes() + size_of::<f64>() * self.measure.count()
    }
}

/// What a pass makes of the rows.
#[derive(Clone, Serialize, Deserialize)]
pub enum Wanted {
    /// Their moments. With a goal, room is left for its solve, which other machines do not make.
    Moments {
        is_precise: bool,
        #[serde(skip)]
        goal: Option<Box<Goal>>,
    },
    /// One measure of all of them, or one for each of some groups, in the order of their names.
    Measures(Vec<AtFit>),
}

/// The result of a [`Request`] on some rows.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "there is one for each pass")]
pub enum Partial {
    /// Their moments.
    Moments(Scan),
    /// What each measure has taken of them at a fit.
    Measures(Vec<Measured>),
}

fn of_another_request() -> Error {
    Error::input("this is the result of another request; run the same request on all the rows")
}

impl Partial {
    /// The result of a request for moments.
    pub fn into_scan(self) -> Result<Scan> {
        let Self::Moments(scan) = self else { return Err(of_another_request()) };
        Ok(scan)
    }

    pub(crate) fn into_numbers(self) -> Result<Vec<Vec<f64>>> {
        let Self::Measures(measured) = self else { return Err(of_another_request()) };
        Ok(measured.into_iter().map(Measured::into_numbers).collect())
    }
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
    /// The size of the sample that it is made of, unless it is made of all the rows.
    pub(crate) sample: Option<SampleSize>,
    /// Under Newton's method, the model that it is made at.
    pub(crate) working: Option<Arc<Working>>,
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
            sample: None,
            working: None,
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

    /// Adds its result for more rows to `total`.
    pub fn merge(&self, total: &mut Partial, more: Partial) -> Result<()> {
        match (&self.wanted, total, more) {
            (Wanted::Moments { .. }, Partial::Moments(total), Partial::Moments(more)) => total.merge(more),
            (Wanted::Measures(fits), Partial::Measures(total), Partial::Measures(more)) => {
                let is_its = |all: &[Measured]| {
                    all.len() == fits.len()
                        && all.iter().zip(fits).all(|(measured, fit)| measured.is_of(&**fit.measure))
                };
                if !is_its(total) || !is_its(&more) {
                    return Err(of_another_request());
                }
                for ((fit, total), more) in fits.iter().zip(total).zip(more) {
                    total.merge(&**fit.measure, more);
                }
                Ok(())
            }
            _ => Err(of_another_request()),
        }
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

    /// Whether its fit takes a pass for each step of Newton's method.
    pub fn is_iterated(&self) -> bool {
        self.choice.recipe.is_iterated()
    }

    /// The features that are not levels. Its moments grow with the square of these.
    pub fn dense_features(&self) -> usize {
        self.choice.recipe.layout().shape.dense
    }
}
