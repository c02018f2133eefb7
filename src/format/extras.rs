//! The facts of a tally that version 3 added. They follow the moments as JSON text, which can gain optional keys.

use serde::{Deserialize, Serialize};

use super::moments::StoredSpread;
use super::terms::require;
use super::zones::StoredZonesSeen;
use crate::runtime::error::{Error, Result};
use crate::tally::{Spread, Tally, Ties};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredExtras {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    zones: Vec<StoredZonesSeen>,
    has_normalised_hashes: bool,
    has_unfilled_crosses: bool,
    /// Those of each of the tally's spreads.
    ties: Vec<StoredTies>,
    #[serde(skip_serializing_if = "Option::is_none")]
    weights: Option<(StoredSpread, StoredTies)>,
    /// For each group, the value of its first target, unless that varies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    group_constants: Vec<Option<f64>>,
}

/// The number of a column's values and of its zeros, and then its least and its greatest value, each with its count.
#[derive(Serialize, Deserialize)]
struct StoredTies(u64, u64, (f64, u64), (f64, u64));

impl StoredTies {
    fn of(ties: &Ties) -> Self {
        Self(ties.values, ties.zeros, ties.least, ties.greatest)
    }

    fn restored(self, spread: &Spread) -> Result<Ties> {
        let Self(values, zeros, least, greatest) = self;
        require(values <= spread.present && zeros.max(least.1).max(greatest.1) <= values)?;
        Ok(Ties { values, zeros, least, greatest })
    }
}

impl StoredExtras {
    fn of(tally: &Tally) -> Self {
        let weights = tally.watched.weights;
        Self {
            zones: StoredZonesSeen::of(&tally.zones),
            has_normalised_hashes: tally.has_normalised_hashes,
            has_unfilled_crosses: tally.has_unfilled_crosses,
            ties: tally.spreads.iter().map(|spread| StoredTies::of(&spread.ties)).collect(),
            weights: (weights.rows > 0 && weights.squares.is_finite())
                .then(|| (StoredSpread::of(&weights), StoredTies::of(&weights.ties))),
            group_constants: tally.watched.group_constants.iter().map(|&x| x.is_finite().then_some(x)).collect(),
        }
    }

    fn restore(self, tally: &mut Tally) -> Result<()> {
        tally.zones = StoredZonesSeen::restored(self.zones);
        tally.has_normalised_hashes = self.has_normalised_hashes;
        for (spread, ties) in tally.spreads.iter_mut().zip(self.ties) {
            spread.ties = ties.restored(spread)?;
        }
        if let Some((weights, ties)) = self.weights {
            let weights = weights.restored()?;
            require(weights.rows <= tally.rows)?;
            tally.watched.weights = Spread { ties: ties.restored(&weights)?, ..weights };
        }
        tally.watched.group_constants = self.group_constants.iter().map(|x| x.unwrap_or(f64::NAN)).collect();
        tally.has_unfilled_crosses = self.has_unfilled_crosses;
        Ok(())
    }
}

pub fn extras_to_text(tally: &Tally) -> Result<String> {
    serde_json::to_string(&StoredExtras::of(tally)).map_err(Error::input)
}

/// Checks the extras in `text`, and gives them to `tally`.
pub fn restore_extras(text: &str, tally: &mut Tally) -> Result<()> {
    serde_json::from_str::<StoredExtras>(text).map_err(Error::damaged)?.restore(tally)
}
