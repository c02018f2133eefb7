//! What a pass counts beside its sums: rows used and skipped, levels, missing values and times.

mod counts;
mod gaps;
mod levels;
mod names;
mod periods;
mod spread;
mod ties;
mod watched;
mod words;

pub use counts::{Glance, Renumbering, Skipped, Tally};
pub use gaps::{Gap, PartialCell, Product, ProductGap};
pub use levels::{Category, LevelId, Levels};
pub use names::Names;
pub use periods::{Period, Periods};
pub use spread::Spread;
pub use ties::Ties;
pub use words::WordCounts;
