//! φ(x): which columns are used, which features they become, and the encoding of a batch into a
//! tile. Fitting and prediction share all of it.

mod choose;
mod encoder;
mod encoding;
mod hints;
mod levels;
mod vectors;

use serde::{Deserialize, Serialize};

pub use choose::{Choice, NO_VALUES, SkippedColumn, choose, matching};
pub use encoder::Encoder;
pub use encoding::{Encoding, Feature, Part, Storage};
pub use hints::{check_levels, hints};

use crate::settings::Missing;
use crate::source::meaning::Naming;

/// What a column becomes. Stored files number the variants, so a new one goes last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Number,
    Time,
    List {
        width: usize,
    },
    /// One feature for each index from `first` up to `size`.
    Vector {
        size: usize,
        first: usize,
    },
    /// Text, or a dictionary.
    Text,
    /// Named in `--categorical`.
    Category,
    /// Hashed as version 1 of the stored formats has it: text that is not from a CSV file, just as it is spelled.
    #[serde(rename = "hashed")]
    HashedAsSpelled {
        buckets: u32,
    },
    /// Named in `--hash`.
    #[serde(rename = "buckets")]
    Hashed {
        buckets: u32,
    },
    /// A length of time, in seconds.
    Duration,
}

impl Role {
    pub fn is_scalar(self) -> bool {
        matches!(self, Self::Number | Self::Time | Self::Duration)
    }

    pub fn has_levels(self) -> bool {
        matches!(self, Self::Text | Self::Category) || self.buckets().is_some()
    }

    pub fn buckets(self) -> Option<u32> {
        match self {
            Self::Hashed { buckets } | Self::HashedAsSpelled { buckets } => Some(buckets),
            _ => None,
        }
    }

    pub fn naming(self) -> Naming {
        match self {
            Self::Text => Naming::Words,
            Self::Hashed { .. } => Naming::Hashes,
            _ => Naming::Codes,
        }
    }

    pub fn describe(self) -> String {
        match self {
            Self::Number => "number".into(),
            Self::Time => "time, as seconds since 1970".into(),
            Self::List { width } => format!("list of {width} numbers"),
            Self::Vector { size, first } => format!("vector of {} numbers", size - first),
            Self::Text | Self::Category => "category".into(),
            Self::Duration => "duration, in seconds".into(),
            Self::Hashed { buckets } | Self::HashedAsSpelled { buckets } => {
                format!("category, hashed into {buckets} buckets")
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub name: String,
    pub role: Role,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Folds {
    pub count: u16,
    pub column: Option<String>,
    pub seed: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    pub column: String,
    pub window: std::ops::Range<f64>,
    pub half_life: Option<f64>,
}

/// Everything that decides which tiles come from given rows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub terms: Vec<Term>,
    pub targets: Vec<String>,
    pub weight: Option<String>,
    pub degree: u32,
    pub interactions: bool,
    pub missing: Missing,
    pub clock: Option<Clock>,
    pub folds: Option<Folds>,
}

impl Recipe {
    pub fn half_life(&self) -> Option<f64> {
        self.clock.as_ref()?.half_life
    }

    /// The columns that are read as times.
    pub fn time_columns(&self) -> impl Iterator<Item = &String> {
        let features = self.terms.iter().filter(|term| term.role == Role::Time).map(|term| &term.name);
        features.chain(self.clock.iter().map(|clock| &clock.column))
    }

    /// The categorical columns, in the order of their numbers.
    pub fn categories(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().filter(|term| term.role.has_levels())
    }
}
