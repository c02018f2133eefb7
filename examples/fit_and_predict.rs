//! Fits files, saves the model, and writes a prediction with an interval for each row of other files.
//!
//! `cargo run --release --example fit_and_predict -- 'sales/*.parquet' revenue new.parquet out/`

use std::path::Path;

use ridge_stream::options::Method;
use ridge_stream::{Input, Lambda, Model, Options, Result, Scoring, fit};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [training, target, new_rows, folder] = &arguments[..] else {
        eprintln!("usage: fit_and_predict TRAINING_FILES TARGET NEW_FILES OUTPUT_FOLDER");
        std::process::exit(2);
    };
    run(training, target, new_rows, Path::new(folder))
}

pub fn run(training: &str, target: &str, new_rows: &str, folder: &Path) -> Result<()> {
    let mut options = Options::default();
    options.columns.target = vec![target.to_owned()];
    options.penalty.lambda = Some(Lambda::By(Method::Cv));
    options.penalty.posterior = true;

    let fitted = fit(&Input::paths([training]), &options)?;
    if let Some(error) = fitted.summary.failure() {
        return Err(error);
    }
    for (feature, coefficient) in fitted.model.features.iter().zip(&fitted.model.targets[0].coefficients) {
        println!("{feature:<24} {coefficient:>12.5}");
    }
    std::fs::create_dir_all(folder)?;
    fitted.model.save(folder.join("model.json"))?;

    // Another program, or the command, could go on from here.
    let model = Model::load(folder.join("model.json"))?;
    let output = folder.join("predictions.csv").display().to_string();
    model.predict_to(&Input::paths([new_rows]), &output, &[], Some(0.95), &Scoring::default())?;
    Ok(())
}
