//! The facts of a tally that version 3 added. They follow the moments as JSON text, which can gain optional keys.

use serde::{Deserialize, Serialize};

use super::zones::StoredZonesSeen;
use crate::runtime::error::{Error, Result};
use crate::tally::Tally;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredExtras {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    zones: Vec<StoredZonesSeen>,
    has_normalised_hashes: bool,
}

impl StoredExtras {
    fn of(tally: &Tally) -> Self {
        Self { zones: StoredZonesSeen::of(&tally.zones), has_normalised_hashes: tally.has_normalised_hashes }
    }

    fn restore(self, tally: &mut Tally) -> Result<()> {
        tally.zones = StoredZonesSeen::restored(self.zones);
        tally.has_normalised_hashes = self.has_normalised_hashes;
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
