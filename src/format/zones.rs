//! The zones of times, as files store them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::runtime::time::Zoning;

/// What stands for the zone of times that had none. No zone has this name.
const NO_ZONE: &str = "none";

/// A column's `zone`. Version 2 has only names.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum StoredZone {
    Name(String),
    /// In seconds east of UTC.
    Offsets(BTreeSet<i32>),
}

impl StoredZone {
    pub fn of(zoning: &Zoning) -> Option<Self> {
        match zoning {
            Zoning::Unknown => None,
            Zoning::WallClock => Some(Self::Name(NO_ZONE.into())),
            Zoning::Zone(name) => Some(Self::Name(name.clone())),
            Zoning::Offsets(offsets) => Some(Self::Offsets(offsets.iter().copied().collect())),
        }
    }

    pub fn restored(stored: Option<&Self>) -> Zoning {
        match stored {
            Some(Self::Name(name)) if name == NO_ZONE => Zoning::WallClock,
            Some(Self::Name(name)) => Zoning::Zone(name.clone()),
            Some(Self::Offsets(offsets)) if !offsets.is_empty() => Zoning::Offsets(offsets.iter().copied().collect()),
            _ => Zoning::Unknown,
        }
    }
}
