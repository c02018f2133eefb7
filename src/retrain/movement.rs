//! How far the coefficients have moved from those of the model that is replaced.

use std::collections::HashMap;

use crate::fit::{Fit, Movement};
use crate::model::{Model, Target};

/// How far the coefficients have moved, for each target that the old model also has.
pub(super) fn movement(old: &Model, fit: &Fit) -> Vec<Movement> {
    let old_index: HashMap<&String, usize, foldhash::fast::RandomState> = old.features.iter().zip(0..).collect();
    let old_indices: Vec<Option<usize>> = fit.model.features.iter().map(|name| old_index.get(name).copied()).collect();
    let shared = old_indices.iter().flatten().count();
    let mut movements = Vec::new();
    for target in &fit.model.targets {
        let Some(earlier) = old.targets.iter().find(|earlier| earlier.name == target.name) else { continue };
        let old_coefficient = |feature: usize| old_indices[feature].map_or(0.0, |index| earlier.coefficients[index]);
        let change = Change::measure(target, old_coefficient, fit);
        let largest = change.largest.map(|feature| {
            let name = fit.model.features[feature].clone();
            (name, old_coefficient(feature), target.coefficients[feature])
        });
        movements.push(Movement {
            target: target.name.clone(),
            previous_lambda: earlier.lambda,
            change: change.relative,
            largest,
            features_added: old_indices.len() - shared,
            features_removed: old.features.len().saturating_sub(shared),
        });
    }
    movements
}

/// The change in a target's coefficients θ, each scaled by its feature's spread s so that units do not matter.
struct Change {
    /// ‖s(θ_new − θ_old)‖ / ‖sθ_old‖, unless that divides a change by 0.
    relative: Option<f64>,
    /// The feature that moved most, if any moved.
    largest: Option<usize>,
}

impl Change {
    fn measure(target: &Target, old_coefficient: impl Fn(usize) -> f64, fit: &Fit) -> Self {
        let features = 0..fit.model.features.len();
        let squared_shift = |j: usize| ((target.coefficients[j] - old_coefficient(j)) * fit.spreads[j]).powi(2);
        let squared_size = |j: usize| (old_coefficient(j) * fit.spreads[j]).powi(2);
        let moved: f64 = features.clone().map(squared_shift).sum();
        let size: f64 = features.clone().map(squared_size).sum();
        let relative = if moved == 0.0 { Some(0.0) } else { (size > 0.0).then(|| (moved / size).sqrt()) };
        let largest = features.max_by(|&a, &b| squared_shift(a).total_cmp(&squared_shift(b)));
        Self { relative, largest: largest.filter(|&j| squared_shift(j) > 0.0) }
    }
}
