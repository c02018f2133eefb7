//! Fits arrays in memory, which are read in place, with one coefficient kept from going below 0.
//!
//! `cargo run --release --example arrays`

use ndarray::{Array2, array};
use ridge_stream::options::Bounds;
use ridge_stream::{Input, Lambda, Model, Options, Result, fit};

fn main() -> Result<()> {
    let model = run()?;
    let target = &model.targets[0];
    println!("intercept {:.3}, coefficients {:.3?}", target.intercept, target.coefficients);

    let predictions = model.predict(&Input::matrix(array![[0.5, 0.5]].view()))?;
    println!("prediction {:.3}", predictions[[0, 0]]);
    Ok(())
}

pub fn run() -> Result<Model> {
    // A grid of 10 by 10 points, on which y = 1 + 2 x0 - 3 x1.
    let x = Array2::from_shape_fn((100, 2), |(row, column)| [row % 10, row / 10][column] as f64);
    let y = x.dot(&array![2.0, -3.0]) + 1.0;

    let mut options = Options::default();
    options.penalty.lambda = Some(Lambda::Fixed(100.0));
    // The columns of an array are called x0, x1 and so on.
    options.penalty.bounds = vec![Bounds { columns: "x1".into(), low: 0.0, high: f64::INFINITY }];
    Ok(fit(&Input::arrays(x.view(), y.view())?, &options)?.model)
}
