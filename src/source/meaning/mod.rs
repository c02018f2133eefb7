//! What a value means: as a number, a time, a level or a missing value. Every format asks here, in
//! training and in scoring, and exported SQL is written from the same answers.

mod holder;
mod known;
mod levels;
pub mod numbers;
mod precision;
mod rules;
mod times;
mod wall_clock;

pub use self::holder::Holder;
pub use self::known::{KnownLevels, Value};
pub use self::levels::{Cell, Cells, MISSING_LEVEL, Naming, Stored};
pub use self::precision::{EXACT_IN_DOUBLE, EXACT_IN_SINGLE, widened_from_single};
pub use self::rules::{Conventions, Meaning, TimeNumbers, TimeStyle};
pub use self::times::TimeClues;
pub use self::wall_clock::{Placer, ZoneRun};
