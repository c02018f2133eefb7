//! The rows that a reader hands to a pass at one time.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray};

use super::meaning::Holder;
use super::projection::Projection;
use crate::kernel::Real;
use crate::runtime::error::{Place, Result};
use crate::tile::Tile;

/// Up to a tile of rows, and the buffers that are reused from unit to unit.
#[derive(Default)]
pub struct Batch {
    pub tile: Tile,
    pub arrays: Vec<ArrayRef>,
    /// What held each of the arrays.
    pub holders: Vec<Holder>,
    /// Once it is encoded, the row of the arrays for each row of the tile. It is empty if no row was left out.
    pub used_rows: Vec<u32>,
    /// The lines of this unit that were left out as they are not data, such as a line of totals.
    pub lines_left_out: u64,
    pub(super) buffers: VecDeque<Vec<u8>>,
    /// About how many rows its unit has.
    pub unit_rows: u64,
    /// How much of what the unit could map fits the budget.
    pub room: usize,
    /// Whether working on a tile takes longer than fetching the next.
    pub is_heavy: bool,
}

fn no_array() -> ArrayRef {
    Arc::new(NullArray::new(0))
}

impl Batch {
    pub fn new<R: Real>(projection: &Projection) -> Self {
        Self {
            tile: Tile::new::<R>(projection.rows, projection.numbers),
            arrays: vec![no_array(); projection.arrays],
            holders: vec![Holder::Typed; projection.arrays],
            ..Self::default()
        }
    }

    /// An array, and what held it.
    pub fn values(&self, array: usize) -> (&ArrayRef, Holder) {
        (&self.arrays[array], self.holders[array])
    }

    /// Drops what a unit has left in it, so that it can serve a unit of another file.
    pub fn clear(&mut self) {
        self.arrays.fill(no_array());
        self.holders.fill(Holder::Typed);
        self.lines_left_out = 0;
    }
}

/// Tells where a row of the batch is in its file.
pub type Locate<'a> = &'a dyn Fn(usize) -> Place;
/// Takes each batch of a unit.
pub type Sink<'a> = &'a mut dyn FnMut(&mut Batch, Locate) -> Result<()>;
