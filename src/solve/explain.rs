//! From the moments: how much each column matters to a fit, and whether a component gives the target away.

use std::collections::{BTreeMap, BTreeSet};

use super::{Design, Fitted};
use crate::kernel::{Double, Real};
use crate::moments::{Indicator, IndicatorSet, Sums, Variable};

/// A component gives the target away when it alone leaves less than this share of its variance.
const GIVEAWAY: f64 = 1e-3;
/// With fewer rows than this for each feature, a component could explain that much by chance.
const ROWS_PER_FEATURE: f64 = 10.0;

/// From this many dense features on, and a quarter of all, a column's products are read a whole row at a time.
const MANY_FEATURES: usize = 32;

pub(super) struct Components<'a, R: Real> {
    sums: &'a Sums<R>,
    design: &'a Design<'a>,
    /// Each component's live features.
    members: Vec<Vec<(usize, Variable)>>,
}

impl<'a, R: Real> Components<'a, R> {
    pub fn new(sums: &'a Sums<R>, design: &'a Design, live: &[usize]) -> Self {
        let mut members = vec![Vec::new(); design.component_count];
        for &feature in live {
            if let Some(component) = design.components[feature] {
                members[component as usize].push((feature, design.variable(feature)));
            }
        }
        Self { sums, design, members }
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

    /// The variance of each column's contribution to the prediction.
    fn influence(&self, theta: &[f64]) -> Vec<f64> {
        let design = self.design;
        if design.columns.is_empty() {
            let of_members = |members: &Vec<_>| self.variance(members.iter().map(|&(j, x)| (x, theta[j])));
            return self.members.iter().map(of_members).collect();
        }
        let mean = |feature: usize| self.sums.mean(Variable::Dense(feature)).high;
        let multiples = design.columns.iter().map(|column| column.multiples(|feature| theta[feature], mean));
        multiples.map(|multiples| self.variance(multiples.iter().map(|&(j, by)| (design.variable(j), by)))).collect()
    }

    /// The variance of a sum of variables, each times a multiple: θᵀGθ/Σw.
    fn variance(&self, sum: impl Iterator<Item = (Variable, f64)> + Clone) -> f64 {
        let sum = sum.filter(|&(_, multiple)| multiple != 0.0);
        let dense = sum.clone().filter_map(|(x, by)| if let Variable::Dense(j) = x { Some((j, by)) } else { None });
        let count = dense.clone().count();
        let mut total = 0.0;
        if count >= MANY_FEATURES.max(self.sums.numbers() / 4) {
            let mut padded = vec![R::default(); self.sums.numbers()];
            dense.clone().for_each(|(j, multiple)| padded[j] += multiple.into());
            total += self.sums.dense.gram.form(&padded).to_f64();
        } else {
            for (i, multiple) in dense.clone() {
                total +=
                    multiple * dense.clone().map(|(j, by)| self.sums.dense.gram.get(i, j).to_f64() * by).sum::<f64>();
            }
        }
        let mut levels = BTreeMap::<IndicatorSet, Vec<f64>>::new();
        for (x, multiple) in sum {
            let Variable::Indicator(Indicator { set, code }) = x else { continue };
            let size = self.sums.indicators.squares(set).len();
            levels.entry(set).or_insert_with(|| vec![0.0; size])[code as usize] += multiple;
        }
        if !levels.is_empty() {
            total += self.squares_of_levels(&levels, &Vec::from_iter(dense));
        }
        total.max(0.0) / self.sums.weight.to_f64()
    }

    /// What some `levels` add to the sum of squares of some `dense` features, in the time that their pairs take.
    fn squares_of_levels(&self, levels: &BTreeMap<IndicatorSet, Vec<f64>>, dense: &[(usize, f64)]) -> f64 {
        let indicators = &self.sums.indicators;
        let (mut sum, mut square) = (0.0, 0.0);
        for (&set, multiples) in levels {
            for (&multiple, code) in multiples.iter().zip(0..) {
                let level = Indicator { set, code };
                let with = |&(j, by): &(usize, f64)| by * self.comoment(Variable::Dense(j), Variable::Indicator(level));
                let with_dense: f64 = dense.iter().map(with).sum();
                sum += multiple * indicators.weight(level).to_f64();
                square += multiple * (multiple * indicators.joint_weight(level, level).to_f64() + 2.0 * with_dense);
            }
            for (&earlier, of_earlier) in levels.range(..set) {
                // The pairs' order depends on how the moments were merged. Twice the digits leave no trace of that.
                let mut shared = Double::default();
                indicators.each_pair_of(set, 0..u32::MAX, earlier, |i, j, weight| {
                    shared += (multiples[i as usize] * of_earlier[j as usize] * weight.to_f64()).into();
                });
                square += 2.0 * shared.high;
            }
        }
        square - sum * (sum / self.sums.weight.to_f64())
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
