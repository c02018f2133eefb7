//! The effects of an unpenalised term are moved to a mean of 0, and the intercept takes up their mean. This is what that
//! does to their variances.
//!
//! With m the vector that takes a term's mean and h = H⁻¹m, the variance of an effect less the mean is
//! H⁻¹ₗₗ − 2hₗ + mᵀh.

use super::panel::{LANES, Lanes, zeros};
use super::schur::Schur;
use super::solver::{LevelSolver, Rights, Wanted};
use crate::kernel::Real;
use crate::runtime::error::Result;

#[derive(Default)]
pub struct Means {
    /// What is added to the variance of each level, and to that of the intercept.
    pub levels: Vec<f64>,
    pub intercept: f64,
}

impl Means {
    pub fn new<R: Real>(solver: &mut LevelSolver, schur: &Schur<R>, has_intercept: bool) -> Result<Self> {
        let block = schur.block;
        let centred = Vec::from_iter(schur.fixed_effects().filter(|_| has_intercept));
        let mut means = Self { levels: vec![0.0; block.size()], intercept: 0.0 };
        for terms in centred.chunks(LANES) {
            let mut panel = zeros::<R>(block.size());
            let mut squares = Lanes::default();
            for (lane, term) in terms.iter().enumerate() {
                let share = (term.levels.len() as f64).recip();
                for level in term.levels.clone() {
                    panel[level].0[lane] = share.into();
                    squares.0[lane] += share * share / block.weights[level].to_f64();
                }
            }
            let rights = Rights { panel: schur.reduce(&panel), squares, start: None };
            let solved = solver.solve(schur, &[rights], Wanted::References)?;
            panel[block.eliminated()..].copy_from_slice(&solved.solutions[0]);
            schur.back_substitute(&mut panel);
            for (lane, term) in terms.iter().enumerate() {
                let mean_over = |levels: &std::ops::Range<usize>| {
                    panel[levels.clone()].iter().map(|row| row.0[lane].to_f64()).sum::<f64>() / levels.len() as f64
                };
                let of_mean = mean_over(&term.levels);
                for level in term.levels.clone() {
                    means.levels[level] = of_mean - 2.0 * panel[level].0[lane].to_f64();
                }
                means.intercept += centred.iter().map(|other| mean_over(&other.levels)).sum::<f64>();
            }
        }
        Ok(means)
    }
}
