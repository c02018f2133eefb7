//! Where an array of values came from, which decides how its text is read.

use crate::settings::Decimal;

/// What held an array of values before it was decoded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Holder {
    /// A format with types, so that the array's type is the writer's own.
    #[default]
    Typed,
    /// CSV cells, padding and all, with their column's decimal mark if that is known.
    Csv(Option<Decimal>),
    /// The name of a `key=value` folder.
    Folder,
}
