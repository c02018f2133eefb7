//! How far the coefficients have moved from those of the model that is replaced.

use std::collections::HashMap;

use crate::fit::{Fit, Movement};
use crate::model::Model;

/// How far the coefficients have moved, for each target that the old model also has.
pub(super) fn movement(old: &Model, fit: &Fit) -> Vec<Movement> {
    let old_index: HashMap<&String, usize, foldhash::fast::RandomState> = old.features.iter().zip(0..).collect();
    let old_indices: Vec<Option<usize>> = fit.model.features.iter().map(|name| old_index.get(name).copied()).collect();
    let shared = old_indices.iter().flatten().count();
    let mut movements = Vec::new();
    for target in &fit.model.targets {
        let Some(earlier) = old.targets.iter().find(|earlier| earlier.name == target.name) else { continue };
        let old_coefficient = |feature: usize| old_indices[feature].map_or(0.0, |index| earlier.coefficients[index]);
        // Each coefficient is scaled by its feature's spread, so that units do not matter.
        let squared_shift = |j: usize| ((target.coefficients[j] - old_coefficient(j)) * fit.spreads[j]).powi(2);
        let features = 0..fit.model.features.len();
        let moved: f64 = features.clone().map(squared_shift).sum();
        let size: f64 = features.clone().map(|j| (old_coefficient(j) * fit.spreads[j]).powi(2)).sum();
        let largest =
            features.filter(|&j| squared_shift(j) > 0.0).max_by(|&a, &b| squared_shift(a).total_cmp(&squared_shift(b)));
        movements.push(Movement {
            target: target.name.clone(),
            previous_lambda: earlier.lambda,
            change: if moved == 0.0 { Some(0.0) } else { (size > 0.0).then(|| (moved / size).sqrt()) },
            largest: largest.map(|j| (fit.model.features[j].clone(), old_coefficient(j), target.coefficients[j])),
            features_added: old_indices.len() - shared,
            features_removed: old.features.len().saturating_sub(shared),
        });
    }
    movements
}
