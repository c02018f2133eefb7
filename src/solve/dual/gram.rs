//! Makes the rows × rows matrix from the stored rows.

use rayon::prelude::*;

use crate::kernel::{Block, Real, Sign, Triangle, vectorised};
use crate::runtime::error::Result;
use crate::solve::store::{STRIPES, Statistics, Store};

/// The features in one Gram update.
pub const BLOCK: usize = 256;
/// The bytes of dense columns that are read at once from a spill file.
pub const READ_BYTES: usize = 32 << 20;

/// K = ZZᵀ. The sparse features are not centred here: the reflection does that.
pub fn gram<R: Real>(
    store: &Store,
    statistics: &Statistics,
    root_weights: &[R],
    inverse_scales: &[f64],
) -> Result<Triangle<R>> {
    let mut gram = Triangle::zeros(root_weights.len());
    add_dense_features(&mut gram, store, statistics, root_weights, inverse_scales)?;
    if store.space.stripe > 0 {
        for stripe in 0..STRIPES {
            let entries = sparse_entries(store, statistics, stripe)?;
            add_sparse_entries(&mut gram, &entries, root_weights);
        }
    }
    Ok(gram)
}

/// Accumulates zzᵀ for the column z = √w·(x − offset)/s of each dense feature.
fn add_dense_features<R: Real>(
    gram: &mut Triangle<R>,
    store: &Store,
    statistics: &Statistics,
    root_weights: &[R],
    inverse_scales: &[f64],
) -> Result<()> {
    let rows = root_weights.len();
    let dense = store.space.dense;
    let blocks_per_read = if store.has_spilled() { (READ_BYTES / size_of::<f64>() / rows / BLOCK).max(1) } else { 1 };
    let mut values = Vec::new();
    let mut read = 0..0;
    // Fills a block with the features from `first` on, and returns how many it has.
    let mut fill = |block: &mut Block, first: usize| -> Result<usize> {
        let features = first..dense.min(first + BLOCK);
        if features.is_empty() {
            return Ok(0);
        }
        if !read.contains(&first) {
            read = first..dense.min(first + blocks_per_read * BLOCK);
            store.columns(read.clone(), &mut values)?;
        }
        let inverse_scales = &inverse_scales[features.clone()];
        let offsets = &statistics.offsets[features.clone()];
        // The block holds part of Zᵀ, so each row of the data is one of its columns.
        vectorised!(for (row, (values, &root)) in values.chunks(read.len()).zip(root_weights).enumerate() {
            let row_values = values[first - read.start..].iter().zip(offsets).zip(inverse_scales);
            let scaled = row_values
                .map(|((&x, &offset), &inverse_scale)| (R::from(x) - offset.into()) * inverse_scale.into() * root);
            R::set_column(block, row, scaled);
        });
        Ok(features.len())
    };
    // One block is filled while the last is multiplied.
    let [mut block, mut next] = [(); 2].map(|()| Block::new::<R>(BLOCK, rows));
    let mut count = fill(&mut block, 0)?;
    for first in (0..dense).step_by(BLOCK) {
        let multiply = || gram.add_gram(0, Sign::Plus, &mut block, count);
        count = rayon::join(|| fill(&mut next, first + BLOCK), multiply).0?;
        std::mem::swap(&mut block, &mut next);
    }
    Ok(())
}

/// A stored value of a sparse feature.
#[derive(Clone, Copy)]
struct Entry {
    /// The feature's place in its stripe.
    place: u32,
    row: u32,
    value: f64,
}

/// The entries of a stripe's features that take part, scaled, and sorted by feature and then by row.
fn sparse_entries(store: &Store, statistics: &Statistics, stripe: usize) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let mut first_row = 0;
    store.read(&statistics.chunks, |views| {
        for view in views {
            // No vector is read by place, so there is nothing to prefetch.
            view.entries(stripe, std::ptr::null::<()>(), |row, place, value| {
                entries.push(Entry { place: place as u32, row: (first_row + row) as u32, value })
            });
            first_row += view.rows.len();
        }
    })?;
    let first_position = store.space.dense + stripe * store.space.stripe;
    entries.retain(|entry| statistics.takes_part(first_position + entry.place as usize));
    for entry in &mut entries {
        entry.value /= statistics.scale(first_position + entry.place as usize);
    }
    entries.sort_by_key(|entry| entry.place);
    Ok(entries)
}

/// Accumulates Kᵢₖ += √wᵢxᵢ·√wₖxₖ for each pair of entries of one feature. Each row of K has one thread.
fn add_sparse_entries<R: Real>(gram: &mut Triangle<R>, entries: &[Entry], root_weights: &[R]) {
    let mut entries_by_row = vec![Vec::new(); root_weights.len()];
    for (at, entry) in entries.iter().enumerate() {
        entries_by_row[entry.row as usize].push(at);
    }
    gram.rows_mut().into_par_iter().zip(entries_by_row).for_each(|(sums, places)| {
        for at in places {
            let entry = entries[at];
            let factor = root_weights[entry.row as usize] * entry.value.into();
            for other in entries[..=at].iter().rev().take_while(|other| other.place == entry.place) {
                let row = other.row as usize;
                sums[row] += factor * root_weights[row] * other.value.into();
            }
        }
    });
}
