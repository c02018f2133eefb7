//! A scan, and what can be asked of one.

use crate::moments::Precision;
use crate::runtime::error::{Error, Result};
use crate::settings::{Flag, Settings};
use crate::source::meaning::Conventions;
use crate::terms::{Choice, SkippedColumn};

/// The moments of some rows. Scans of different rows merge exactly, and fit without the rows.
#[derive(Clone)]
pub struct Scan {
    pub(crate) choice: Choice,
    /// The options that shaped the pass, as given.
    pub(crate) flags: Vec<Flag>,
    /// A hash of each file's moments, by which one that comes twice is known.
    pub(crate) sources: Vec<u128>,
    pub(crate) moments: Precision,
    pub(crate) conventions: Conventions,
}

impl std::fmt::Debug for Scan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scan").field("targets", &self.targets()).field("rows", &self.rows()).finish_non_exhaustive()
    }
}

impl Scan {
    /// Whether its sums are in double-double. Only scans that agree in this merge.
    pub fn is_precise(&self) -> bool {
        matches!(self.moments, Precision::Precise(_))
    }

    /// Forgets which column its weights came from, so that it merges with scans weighted by another or by none.
    #[doc(hidden)]
    pub fn forget_weight(&mut self) {
        self.choice.recipe.pass.weight = None;
    }

    /// Stops it from guarding against a file that comes twice, for a caller that deals the files
    /// out itself, and may well have two with the same rows.
    #[doc(hidden)]
    pub fn forget_sources(&mut self) {
        self.sources.clear();
    }

    /// The rows that it stands for.
    pub fn rows(&self) -> u64 {
        self.moments.tally().rows
    }

    /// The names of its targets.
    pub fn targets(&self) -> &[String] {
        &self.choice.recipe.pass.targets
    }

    /// Its formula with every term and knot written out, if it has one. Other rows that are scanned with that merge with it.
    pub fn pinned_formula(&self) -> Option<String> {
        self.choice.pinned_formula()
    }

    /// The columns that it does not use although nothing excluded them.
    pub fn columns_skipped(&self) -> &[SkippedColumn] {
        &self.choice.skipped
    }

    /// Fails if the options ask of the pass what this scan's did not do.
    pub(crate) fn check_flags(&self, settings: &Settings) -> Result<()> {
        // An option that was not given to the scan is kept too if its value is what the scan had by default.
        let mut kept = [self.flags.clone(), self.choice.recipe.pass.flags()].concat();
        kept.push(("--degree".into(), self.choice.recipe.terms.degree().to_string()));
        kept.retain(|(name, _)| name != "--precise");
        kept.push(("--precise".into(), self.is_precise().to_string()));
        match settings.given_flags.iter().find(|flag| !kept.contains(flag)) {
            Some((name, _)) => {
                Err(Error::options(format!("moments cannot honour this {name}: it shapes the pass; give it to `scan`")))
            }
            None => Ok(()),
        }
    }
}
