//! The rows that are averaged over, by columns. They are in random order.

use indexmap::IndexSet;

use super::sample::Sample;
use crate::terms::Slots;

pub(super) struct Table {
    pub slots: Slots,
    pub rows: usize,
    /// For each slot. A level is its place among the slot's `names`, and a missing number is NaN.
    pub columns: Vec<Vec<f64>>,
    pub names: Vec<IndexSet<Box<str>>>,
    /// For each target, what each row's sparse features add. It is empty if there are none.
    pub of_sparse: Vec<Vec<f64>>,
}

impl Table {
    /// So many rows in which everything is missing.
    pub fn blank(slots: Slots, rows: usize) -> Self {
        let is_level = |slot: usize| slot >= slots.numbers;
        let columns =
            (0..slots.all.len()).map(|slot| vec![if is_level(slot) { 0.0 } else { f64::NAN }; rows]).collect();
        let names = (0..slots.all.len()).map(|slot| is_level(slot).then(Box::default).into_iter().collect()).collect();
        Self { slots, rows, columns, names, of_sparse: Vec::new() }
    }

    pub fn of_sample(slots: Slots, sample: Sample) -> Self {
        let mut table = Self::blank(slots, sample.rows.len());
        for (number, row) in sample.rows.into_iter().enumerate() {
            for (column, value) in table.columns.iter_mut().zip(row.values.numbers) {
                column[number] = value;
            }
            for (slot, name) in (table.slots.numbers..).zip(row.values.levels) {
                table.columns[slot][number] = table.code(slot, &name);
            }
            table.of_sparse.resize_with(row.of_sparse.len(), Vec::new);
            table.of_sparse.iter_mut().zip(row.of_sparse).for_each(|(column, effect)| column.push(effect));
        }
        table
    }

    /// What stands for a level in a slot's column.
    pub fn code(&mut self, slot: usize, name: &str) -> f64 {
        let names = &mut self.names[slot];
        names.get_index_of(name).unwrap_or_else(|| names.insert_full(name.into()).0) as f64
    }
}
