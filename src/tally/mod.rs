//! What a pass counts beside its sums: rows used and skipped, levels, missing values and times.

mod counts;
mod periods;

pub use counts::{Glance, Group, Indicator, Skipped, Tally};
