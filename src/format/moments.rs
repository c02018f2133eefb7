//! Moments as `.moments` files and state entries store them. They are read into structs of their own, and checked
//! before anything relies on them.
//!
//! Version 2 is version 1 with more values after it, so one set of structs reads both.

use serde::Deserialize;

use super::envelope::Body;
use crate::kernel::Real;
use crate::moments::{Moments, StoredSums};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::source::MAX_WIDTH;
use crate::tally::{Glance, Group, Indicator, Skipped, Tally};
use crate::terms::{Encoding, Recipe, Role, Storage};
use crate::tile::Shape;

/// No count of rows is this large, so sums of counts cannot overflow.
const MOST_ROWS: u64 = 1 << 56;

#[derive(Deserialize)]
struct StoredTally {
    rows: u64,
    skipped: Skipped,
    indicators: Vec<(Indicator, u64)>,
    /// These two follow from the indicators.
    _levels: Vec<usize>,
    _name_bytes: usize,
    newest: Option<f64>,
    times: Option<(f64, f64)>,
    glances: Vec<Glance>,
}

#[derive(Deserialize)]
#[serde(bound = "")]
struct StoredMoments<R: Real> {
    tally: StoredTally,
    parts: Vec<StoredSums<R>>,
}

fn inconsistent() -> Error {
    Error::damaged("its columns, counts and sums do not line up")
}

fn require(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(inconsistent()) }
}

/// The shape of the moments that `recipe` makes, if it is one that a run could have had.
fn shape_of(recipe: &Recipe) -> Result<Shape> {
    let is_sound = |role: Role| match role {
        Role::List { width } => width <= MAX_WIDTH,
        Role::Vector { size, first } => first <= size && size <= MAX_WIDTH,
        role => role.buckets() != Some(0),
    };
    let names = std::collections::HashSet::<_>::from_iter(recipe.terms.iter().map(|term| &term.name));
    require(recipe.terms.iter().all(|term| is_sound(term.role)) && names.len() == recipe.terms.len())?;
    require(!recipe.targets.is_empty() && recipe.degree > 0)?;
    require(recipe.folds.as_ref().is_none_or(|folds| folds.count >= 2))?;
    require(recipe.half_life().is_none_or(|span| span > 0.0 && span.is_finite()))?;
    Ok(Encoding::new(recipe.clone(), Storage::Dense, usize::MAX).shape)
}

impl StoredTally {
    fn checked(self, recipe: &Recipe, shape: Shape) -> Result<Tally> {
        let Skipped { missing_target, missing_feature, zero_weight } = self.skipped;
        require([self.rows, missing_target, missing_feature, zero_weight].iter().all(|&rows| rows < MOST_ROWS))?;
        require(self.glances.iter().all(|glance| (glance.term as usize) < recipe.terms.len()))?;
        let mut tally = Tally::default();
        for (number, (Indicator(group, name), count)) in self.indicators.into_iter().enumerate() {
            require(count < MOST_ROWS)?;
            require(match group {
                Group::Category(category) => (category as usize) < shape.categories,
                Group::Gaps(feature) => (feature as usize) < shape.dense && name.is_empty(),
                Group::Unseen(_) => false,
            })?;
            require(tally.intern(group, &name) as usize == number)?;
            tally.indicators[number] = count;
        }
        tally.rows = self.rows;
        tally.skipped = self.skipped;
        tally.newest = self.newest;
        tally.times = self.times;
        tally.glances = self.glances;
        Ok(tally)
    }
}

/// Reads the next values of `body` as moments that were made with `recipe`.
pub fn take_moments<R: Real>(body: &mut Body, recipe: &Recipe, budget: Budget) -> Result<Moments<R>> {
    let stored: StoredMoments<R> = body.take()?;
    let shape = shape_of(recipe)?;
    let mut tally = stored.tally.checked(recipe, shape)?;
    if body.version >= 2 {
        tally.extras = body.take()?;
        require(tally.extras.lines_left_out < MOST_ROWS)?;
    }
    let parts = recipe.folds.as_ref().map_or(1, |folds| folds.count.into());
    require(stored.parts.len() == parts || (stored.parts.is_empty() && tally.indicators.is_empty()))?;
    require(stored.parts.iter().map(|part| u128::from(part.rows)).sum::<u128>() == u128::from(tally.rows))?;
    // The table of counts is stored without its zeros, so it can be far larger than the file.
    let bytes = Moments::<R>::part_bytes(0, tally.indicators.len()).saturating_mul(stored.parts.len());
    budget.reserve(bytes, "reading these moments")?;
    let parts = stored.parts.into_iter().map(|part| part.checked(shape.numbers(), &tally).ok_or_else(inconsistent));
    Ok(Moments { parts: parts.collect::<Result<_>>()?, tally })
}
