//! The programs of `examples/` do what they say.

#![allow(dead_code, reason = "each program's `main` only reads its arguments")]

#[path = "../../examples/arrays.rs"]
mod arrays;
#[path = "../../examples/fit_and_predict.rs"]
mod fit_and_predict;
#[path = "../../examples/nightly.rs"]
mod nightly;
#[path = "../../examples/scan_and_merge.rs"]
mod scan_and_merge;

use std::path::Path;

use ridge_stream::{ErrorKind, Model};

/// Writes rows on which sales are about `slope` times x, and returns the file's path.
fn write(folder: &Path, name: &str, seed: u64, slope: f64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut text = String::from("x,sales\n");
    for _ in 0..500 {
        let x = random.f64() * 10.0;
        text += &format!("{x},{}\n", slope * x + random.f64() - 0.5);
    }
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(folder.join(name), text).unwrap();
    folder.join(name).display().to_string()
}

#[test]
fn arrays_are_fitted_within_bounds() {
    // The columns are orthogonal, and lambda equals the rows, so the free coefficient is halved.
    let model = arrays::run().unwrap();
    assert!((model.targets[0].coefficients[0] - 1.0).abs() < 1e-9);
    assert_eq!(model.targets[0].coefficients[1], 0.0);
}

#[test]
fn files_are_fitted_predicted_and_merged() {
    let folder = tempfile::tempdir().unwrap();
    let [a, b] = [("a.csv", 1), ("b.csv", 2)].map(|(name, seed)| write(folder.path(), name, seed, 2.0));
    let out = folder.path().join("out");
    fit_and_predict::run(&a, "sales", &b, &out).unwrap();
    assert_eq!(std::fs::read_to_string(out.join("predictions.csv")).unwrap().lines().count(), 501);

    let merged = scan_and_merge::run("sales", &a, &[b]).unwrap();
    assert_eq!(merged.rows, 1000);
    assert!((merged.targets[0].coefficients[0] - 2.0).abs() < 0.02);
}

#[test]
fn the_nightly_job_keeps_the_old_model_after_a_bad_day() {
    let folder = tempfile::tempdir().unwrap();
    let (events, out) = (folder.path().join("events"), folder.path().join("out"));
    let today = write(folder.path(), "today.csv", 0, 2.0);
    let night = || nightly::run(events.to_str().unwrap(), "sales", &today, &out);
    write(&events, "1.csv", 1, 2.0);
    night().unwrap();
    write(&events, "2.csv", 2, -2.0);
    assert_eq!(night().unwrap_err().kind(), ErrorKind::Rejected);
    assert_eq!(Model::load(out.join("model.json")).unwrap().rows, 500);
}
