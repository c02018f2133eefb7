//! Every solver against the normal equations, solved densely, with a penalty factor of its own for each feature.

use faer::Mat;

use super::cholesky::samples::{assert_near, dense_solve, random};
use super::leave_out::LeaveOut;
use super::store::{Intake, Store};
use super::*;
use crate::kernel::Real;
use crate::moments::{Accumulator, Moments};
use crate::runtime::monitor::Monitor;
use crate::runtime::workers::Workers;
use crate::settings::{Lambda, Method, Options, Settings};
use crate::tally::{Category, Tally};
use crate::tile::{Shape, Tile};

const ROWS: usize = 30;
const SHAPE: Shape = Shape { dense: 2, targets: 1, categories: 1, has_values: false, sparse: 0 };
const LEVELS: usize = 3;
const FACTORS: [f64; 5] = [0.25, 9.0, 4.0, 1.0, 0.01];
const LAMBDA: f64 = 2.0;

/// Two numbers and the target in each row. The rows take the levels in turn.
fn numbers() -> Mat<f64> {
    let noise = random(ROWS, 3, 7);
    Mat::from_fn(ROWS, 3, |row, column| (column + 1) as f64 * noise[(row, column)] + (row % LEVELS) as f64)
}

fn tile_and_tally() -> (Tile, Tally) {
    let numbers = numbers();
    let mut tile = Tile::new::<f64>(ROWS, 3);
    let mut tally = Tally { rows: ROWS as u64, ..Tally::default() };
    tile.rows = ROWS;
    for column in 0..3 {
        f64::set_column(&mut tile.numbers, column, numbers.col_as_slice(column).iter().copied());
    }
    tile.codes =
        vec![(0..ROWS).map(|row| tally.levels.intern(Category(0), &(row % LEVELS).to_string()).code).collect()];
    (tile, tally)
}

fn design(tally: &Tally) -> Design<'static> {
    let levels = tally.levels.in_order().iter().map(|&level| Level {
        indicator: level.into(),
        is_everywhere: false,
        has_values: false,
        has_numbers: false,
    });
    Design {
        shape: SHAPE,
        levels: levels.collect(),
        words: Vec::new(),
        kernels: Vec::new(),
        standardised: vec![true, false],
        penalty_factors: FACTORS.to_vec(),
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
        components: [0, 1, 2, 2, 2].map(Some).to_vec(),
        component_count: 3,
        columns: &[],
        decay: None,
        name: &|column| column.to_string(),
    }
}

fn goal(lambda: Lambda) -> Goal {
    let mut options = Options::default();
    options.penalty.lambda = Some(lambda);
    options.penalty.lambda_grid = matches!(lambda, Lambda::By(_)).then(|| vec![LAMBDA]);
    Settings::for_fit(&options).unwrap().goal
}

/// Φ with a last column of ones, and ΦᵀΦ plus the penalty, over the rows but `left_out`.
fn normal_equations(left_out: Option<usize>) -> (Mat<f64>, Mat<f64>) {
    let numbers = numbers();
    let x = Mat::from_fn(ROWS, 6, |row, column| match column {
        _ if Some(row) == left_out => 0.0,
        0 | 1 => numbers[(row, column)],
        5 => 1.0,
        _ => f64::from(row % LEVELS == column - 2),
    });
    let first = numbers.col_as_slice(0);
    let mean = first.iter().sum::<f64>() / ROWS as f64;
    let variance = first.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / ROWS as f64;
    let mut matrix = x.transpose() * &x;
    for (feature, factor) in FACTORS.iter().enumerate() {
        matrix[(feature, feature)] += LAMBDA * factor * if feature == 0 { variance } else { 1.0 };
    }
    (x, matrix)
}

/// The coefficients, and then the intercept.
fn expected(left_out: Option<usize>) -> Mat<f64> {
    let (x, matrix) = normal_equations(left_out);
    dense_solve(&matrix, 0.0, &(x.transpose() * numbers().subcols(2, 1)))
}

#[track_caller]
fn assert_optimal(solution: &Solution, tolerance: f64) {
    let fitted = &solution.targets[0];
    assert_near(&[&fitted.coefficients[..], &[fitted.intercept]].concat(), expected(None).col_as_slice(0), tolerance);
}

fn moments() -> Moments<f64> {
    let (mut tile, tally) = tile_and_tally();
    let mut accumulator = Accumulator::new(SHAPE, crate::tile::Parting::Even(1), ROWS);
    accumulator.add(&mut tile, &tally);
    Moments { tally, parts: accumulator.parts, ..Moments::default() }
}

fn closed_form(moments: &Moments<f64>, design: &Design, goal: &Goal) -> Solution {
    let workers = Workers::new(Some(1), Some(1 << 30), Monitor::default()).unwrap();
    let pass = &mut |leave_out: LeaveOut, _| {
        let mut sums = vec![0.0; leave_out.sums()];
        leave_out.add(&mut tile_and_tally().0, &[vec![0, 1, 2]], &mut sums);
        Ok(sums)
    };
    solve_moments(moments, design, goal, &workers, workers.budget, pass).unwrap()
}

fn store() -> (Store, Design<'static>) {
    let (tile, tally) = tile_and_tally();
    let intake = Intake::new(SHAPE, 1 << 20, None).unwrap();
    let mut chunks = Vec::new();
    intake.add(&tile, &mut chunks).unwrap();
    for chunk in &mut chunks {
        intake.renumber(chunk, &[vec![0, 1, 2]]).unwrap();
    }
    let design = design(&tally);
    (intake.finish(chunks, &tally, None, &[], 1 << 20, &Monitor::default()).unwrap(), design)
}

#[test]
fn the_closed_form_and_its_posterior_honour_each_factor() {
    let moments = moments();
    let design = design(&moments.tally);
    let goal = Goal { posterior: true, ..goal(Lambda::Fixed(LAMBDA)) };
    let solution = closed_form(&moments, &design, &goal);
    assert_optimal(&solution, 1e-12);

    let posterior = solution.targets[0].posterior.as_ref().unwrap();
    let inverse = dense_solve(&normal_equations(None).1, 0.0, &Mat::identity(6, 6));
    let mut variances = Vec::from_iter((0..5).map(|j| posterior.factor.iter().map(|row| row[j].powi(2)).sum::<f64>()));
    variances.push(posterior.intercept_std_error.powi(2));
    assert_near(&variances, &Vec::from_iter((0..6).map(|j| posterior.unit_variance * inverse[(j, j)])), 1e-11);
}

#[test]
fn leave_one_out_is_a_refit_without_each_row() {
    let moments = moments();
    let design = design(&moments.tally);
    let goal = goal(Lambda::By(Method::Loo));
    let errors = [closed_form(&moments, &design, &goal).targets[0].pick.path[0].score * ROWS as f64];

    let x = normal_equations(None).0;
    let error = |row: usize| (numbers()[(row, 2)] - (&x * expected(Some(row)))[(row, 0)]).powi(2);
    assert_near(&errors, &[(0..ROWS).map(error).sum()], 1e-11);
}

#[test]
fn the_dual_honours_each_factor() {
    let (store, design) = store();
    assert_optimal(&dual::solve::<f64>(&store, &design, &goal(Lambda::Fixed(LAMBDA))).unwrap(), 1e-10);
}

#[test]
fn gradient_descent_honours_each_factor() {
    let (store, design) = store();
    let limits = gradient::Limits { tolerance: 1e-13, max_passes: 1000, seed: 0 };
    assert_optimal(&gradient::solve(&store, &design, &goal(Lambda::Fixed(LAMBDA)), limits, None).unwrap(), 1e-5);
}

#[test]
fn the_solvers_agree_on_each_components_influence() {
    let moments = moments();
    let (store, design) = store();
    let goal = goal(Lambda::Fixed(LAMBDA));
    let from_moments = closed_form(&moments, &design, &goal);
    let from_rows = dual::solve::<f64>(&store, &design, &goal).unwrap();
    assert_near(&from_moments.targets[0].influence, &from_rows.targets[0].influence, 1e-10);
}
