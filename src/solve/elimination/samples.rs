//! Seeded tables for the tests, with weights, gaps, several categorical terms and a number that is constant within
//! levels, and the plain dense algebra that they are checked against.

use faer::Mat;
use fastrand::Rng;

use super::run::solve_as;
use crate::kernel::Real;
use crate::moments::{Accumulator, IndicatorSet, Moments};
use crate::runtime::monitor::Monitor;
use crate::runtime::workers::Workers;
use crate::settings::{Goal, Lambda, Options, Settings};
use crate::solve::leave_out::LeaveOut;
use crate::solve::system::Job;
use crate::solve::{Design, Level, LevelMethod, Solution, closed};
use crate::tally::{Category, Tally};
use crate::tile::{MissingValues, Shape, Tile};

pub const NUMBERS: usize = 3;
pub const SHAPE: Shape = Shape { dense: NUMBERS, targets: 2, categories: 3, has_values: false, sparse: 0 };
pub const METHODS: [LevelMethod; 3] = [LevelMethod::Dense, LevelMethod::Sparse, LevelMethod::ConjugateGradients];
/// The terms by their sizes, as a fit orders them.
pub const ALL_TERMS: [IndicatorSet; 3] = [IndicatorSet(2), IndicatorSet(1), IndicatorSet(3)];
const ROWS: usize = 400;
const FOLDS: usize = 3;

pub struct Table {
    /// The numbers, then the targets. The second number has gaps, and the third is constant within the widest term.
    numbers: Mat<f64>,
    codes: Vec<Vec<u32>>,
    pub weights: Vec<f64>,
    pub tally: Tally,
}

pub fn goal(lambda: Lambda, change: impl FnOnce(&mut Options)) -> Goal {
    let mut options = Options::default();
    options.penalty.lambda = Some(lambda);
    change(&mut options);
    Settings::for_fit(&options).unwrap().goal
}

impl Table {
    /// With `islands`, the two wide terms fall into that many parts that share no row.
    pub fn new(seed: u64, islands: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut tally = Tally { rows: ROWS as u64, ..Tally::default() };
        let mut codes = vec![Vec::new(); 3];
        let mut numbers = Mat::zeros(ROWS, SHAPE.numbers());
        for row in 0..ROWS {
            let widest = rng.usize(..60);
            let levels = [rng.usize(..24 / islands) * islands + widest % islands, widest, rng.usize(..4)];
            for (term, level) in levels.iter().enumerate() {
                codes[term].push(tally.levels.intern(Category(term), &level.to_string()).code);
            }
            let effects: f64 =
                levels.iter().zip([0.3, 1.0, 0.5]).map(|(&level, size)| size * (level.pow(2) as f64).sin()).sum();
            let x = [1000.0 + 5.0 * rng.f64() + effects, rng.f64(), (widest as f64).cos()];
            let y = 0.2 * x[0] - x[1] + x[2] + effects + 2.0 * rng.f64();
            let gap = if rng.u8(..8) == 0 { f64::NAN } else { x[1] };
            for (column, value) in [x[0], gap, x[2], y, x[1] + 0.3 * effects + rng.f64()].into_iter().enumerate() {
                numbers[(row, column)] = value;
            }
        }
        tally.add_missing(1, numbers.col_as_slice(1).iter().filter(|x| x.is_nan()).count() as u64);
        Self { numbers, codes, weights: (0..ROWS).map(|_| 0.2 + 3.0 * rng.f64()).collect(), tally }
    }

    pub fn tile<R: Real>(&self) -> Tile {
        let mut tile = Tile::new::<R>(ROWS, SHAPE.numbers());
        tile.rows = ROWS;
        for column in 0..SHAPE.numbers() {
            R::set_column(&mut tile.numbers, column, self.numbers.col_as_slice(column).iter().map(|&x| x.into()));
        }
        let rows = (0..ROWS as u32).filter(|&row| self.numbers[(row as usize, 1)].is_nan()).collect();
        tile.missing.push(MissingValues { feature: 1, indicator: 0, rows });
        tile.codes.clone_from(&self.codes);
        tile.weights.clone_from(&self.weights);
        tile
    }

    fn moments<R: Real>(&self, goal: &Goal) -> Moments<R> {
        let mut tile = self.tile::<R>();
        let parts = if goal.holds_parts_out() { FOLDS } else { 1 };
        if parts > 1 {
            tile.keys = (0..ROWS).map(|row| (row % FOLDS) as u32).collect();
        }
        let mut accumulator = Accumulator::new(SHAPE, crate::tile::Parting::Even(parts), ROWS);
        accumulator.add(&mut tile, &self.tally);
        Moments { tally: self.tally.clone(), parts: accumulator.parts, ..Moments::default() }
    }

    /// The numbers are the components 0 to 2, and the terms 3 to 5.
    pub fn design(&self) -> Design<'static> {
        let levels = self.tally.levels.in_order();
        Design {
            shape: SHAPE,
            levels: levels
                .iter()
                .map(|&level| Level {
                    indicator: level.into(),
                    is_everywhere: false,
                    has_values: false,
                    has_numbers: false,
                })
                .collect(),
            words: Vec::new(),
            kernels: Vec::new(),
            standardised: vec![true; NUMBERS],
            penalty_factors: Vec::new(),
            bounds: Vec::new(),
            l1_factors: Vec::new(),
            frozen: None,
            is_rough: false,
            crosses: Vec::new(),
            effects: Default::default(),
            nestings: &[],
            partial_cells: Vec::new(),
            design_effects: Vec::new(),
            lambda_numbers: Vec::new(),
            components: (0..NUMBERS)
                .chain(levels.iter().map(|level| NUMBERS + level.category.0))
                .map(|component| Some(component as u32))
                .collect(),
            component_count: 6,
            columns: &[],
            decay: None,
            name: &|column| column.to_string(),
        }
    }

    /// The place of each level among all, by term and code.
    pub fn places(&self) -> Vec<Vec<usize>> {
        let mut places = Vec::new();
        self.tally.levels.extend_places(&self.tally.levels, &mut places, Option::unwrap);
        places
    }

    fn leave_out(&self, errors: LeaveOut) -> Vec<f64> {
        let mut sums = vec![0.0; errors.sums()];
        errors.add(&mut self.tile::<f64>(), &self.places(), &mut sums);
        sums
    }

    pub fn by_spectrum(&self, design: &Design, goal: &Goal) -> Solution {
        let workers = Workers::new(Some(2), Some(1 << 30), Monitor::default()).unwrap();
        let pass = &mut |errors, _| Ok(self.leave_out(errors));
        closed::solve(
            Job { moments: &self.moments::<f64>(goal), design, goal, workers: &workers },
            workers.budget,
            pass,
        )
        .unwrap()
    }

    pub fn by_elimination<R: Real>(
        &self,
        design: &Design,
        goal: &Goal,
        terms: &[IndicatorSet],
        method: LevelMethod,
    ) -> Solution {
        let workers = Workers::new(Some(2), Some(1 << 30), Monitor::default()).unwrap();
        let job = Job { moments: &self.moments::<R>(goal), design, goal, workers: &workers };
        solve_as(job, terms, Some(method), workers.budget, &mut |errors, _| Ok(self.leave_out(errors))).unwrap()
    }

    pub fn target(&self, target: usize) -> Mat<f64> {
        self.numbers.subcols(NUMBERS + target, 1).to_owned()
    }

    /// The weighted mean of those of `values` that are not missing.
    pub fn mean(&self, values: impl Iterator<Item = f64>) -> f64 {
        let present = Vec::from_iter(values.zip(&self.weights).filter(|(x, _)| !x.is_nan()));
        present.iter().map(|(x, w)| x * *w).sum::<f64>() / present.iter().map(|(_, w)| *w).sum::<f64>()
    }

    pub fn number_mean(&self, column: usize) -> f64 {
        self.mean(self.numbers.col_as_slice(column).iter().copied())
    }

    /// Φ written out, with the means imputed, and a last column of ones.
    pub fn features(&self) -> Mat<f64> {
        let levels = self.tally.levels.in_order();
        let means = Vec::from_iter((0..NUMBERS).map(|column| self.number_mean(column)));
        Mat::from_fn(ROWS, NUMBERS + levels.len() + 1, |row, column| match column.checked_sub(NUMBERS) {
            None => Some(self.numbers[(row, column)]).filter(|x| !x.is_nan()).unwrap_or(means[column]),
            Some(place) => {
                levels.get(place).map_or(1.0, |level| f64::from(self.codes[level.category.0][row] == level.code))
            }
        })
    }

    /// The square of each feature's scale.
    pub fn variances(&self) -> Vec<f64> {
        let x = self.features();
        let variance = |j: usize| self.mean(x.col_as_slice(j).iter().map(|x| (x - self.number_mean(j)).powi(2)));
        (0..x.ncols() - 1).map(|j| if j < NUMBERS { variance(j) } else { 1.0 }).collect()
    }
}
