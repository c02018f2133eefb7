//! From the moments: how much each component of features matters to a fit, and whether one gives the target away.

use std::collections::{BTreeMap, BTreeSet};

use super::{Design, Fitted};
use crate::kernel::Real;
use crate::moments::{Indicator, IndicatorSet, Sums, Variable};

/// A component gives the target away when it alone leaves less than this share of its variance.
const GIVEAWAY: f64 = 1e-3;
/// With fewer rows than this for each feature, a component could explain that much by chance.
const ROWS_PER_FEATURE: f64 = 10.0;

/// From this many dense features on, a component's products are read a whole row at a time.
const MANY_FEATURES: usize = 32;

pub(super) struct Components<'a, R: Real> {
    sums: &'a Sums<R>,
    /// Each component's live features.
    members: Vec<Vec<(usize, Variable)>>,
}

impl<'a, R: Real> Components<'a, R> {
    pub fn new(sums: &'a Sums<R>, design: &Design, live: &[usize]) -> Self {
        let mut members = vec![Vec::new(); design.component_count];
        for &feature in live {
            if let Some(component) = design.components[feature] {
                members[component as usize].push((feature, design.variable(feature)));
            }
        }
        Self { sums, members }
    }

    /// Adds to the fit of the target `y` what the moments of `rows` rows say of it.
    pub fn describe(&self, fitted: &mut Fitted, y: Variable, rows: f64) {
        fitted.influence = self.influence(&fitted.coefficients);
        fitted.is_constant = matches!(y, Variable::Dense(column) if !self.sums.dense.varies[column]);
        fitted.giveaway = self.giveaway(y, rows);
    }

    fn comoment(&self, a: Variable, b: Variable) -> f64 {
        self.sums.comoment(a, b).to_f64()
    }

    /// The variance of each component's contribution to the prediction: θᵀGθ/Σw over its features.
    fn influence(&self, theta: &[f64]) -> Vec<f64> {
        let variance = |component: &Vec<(usize, Variable)>| {
            if component.iter().any(|(_, x)| matches!(x, Variable::Indicator(_))) {
                return self.variance_of_levels(component, theta);
            }
            if component.len() >= MANY_FEATURES {
                let mut padded = vec![R::default(); self.sums.numbers()];
                for &(j, _) in component {
                    padded[j] = theta[j].into();
                }
                return self.sums.dense.gram.form(&padded).to_f64().max(0.0) / self.sums.weight.to_f64();
            }
            let mut total = 0.0;
            for &(i, a) in component {
                total += theta[i] * component.iter().map(|&(j, b)| self.comoment(a, b) * theta[j]).sum::<f64>();
            }
            total.max(0.0) / self.sums.weight.to_f64()
        };
        self.members.iter().map(variance).collect()
    }

    /// The same for the levels or the cells of one term, in the time that their pairs take.
    fn variance_of_levels(&self, features: &[(usize, Variable)], theta: &[f64]) -> f64 {
        let indicators = &self.sums.indicators;
        let mut coefficients = BTreeMap::<IndicatorSet, Vec<f64>>::new();
        let mut sum = 0.0;
        let mut square = 0.0;
        for &(feature, variable) in features {
            let Variable::Indicator(level @ Indicator { set, code }) = variable else { continue };
            let of_term = coefficients.entry(set).or_insert_with(|| vec![0.0; indicators.squares(set).len()]);
            of_term[code as usize] = theta[feature];
            sum += theta[feature] * indicators.weight(level).to_f64();
            square += theta[feature].powi(2) * indicators.joint_weight(level, level).to_f64();
        }
        for (&a, of_a) in &coefficients {
            for (&b, of_b) in coefficients.range(..a) {
                // They are sorted, as their own order depends on how the moments were merged.
                let mut pairs = Vec::from_iter(indicators.pairs_of(a, b));
                pairs.sort_unstable_by_key(|&(i, j, _)| (i, j));
                for (i, j, weight) in pairs {
                    square += 2.0 * of_a[i as usize] * of_b[j as usize] * weight.to_f64();
                }
            }
        }
        let whole = self.sums.weight.to_f64();
        (square / whole - (sum / whole).powi(2)).max(0.0)
    }

    /// The sum of squares of `y` that a component explains: by its best single number, or by all its levels together.
    fn explained(&self, component: &[(usize, Variable)], y: Variable) -> f64 {
        let mut by_number = 0.0f64;
        let mut by_levels = 0.0;
        let mut categories = BTreeSet::new();
        for &(_, x) in component {
            let with_target = self.comoment(x, y);
            match x {
                Variable::Dense(_) => by_number = by_number.max(with_target * (with_target / self.comoment(x, x))),
                Variable::Indicator(level) => {
                    by_levels += with_target.powi(2) / self.sums.indicators.joint_weight(level, level).to_f64();
                    categories.insert(level.set);
                }
            }
        }
        // The cells of a curve overlap, so their shares would count twice.
        if categories.len() <= 1 { by_number.max(by_levels) } else { by_number }
    }

    /// The first component that alone predicts `y` all but perfectly, in `rows` rows.
    fn giveaway(&self, y: Variable, rows: f64) -> Option<u32> {
        let gives_away = |component: &Vec<(usize, Variable)>| {
            rows > ROWS_PER_FEATURE * component.len() as f64
                && self.explained(component, y) > (1.0 - GIVEAWAY) * self.comoment(y, y)
        };
        self.members.iter().position(gives_away).map(|component| component as u32)
    }
}
