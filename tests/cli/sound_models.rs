//! The default lambda is safe, the saved model is the solved one, and its figures say what they are.

use arrow::array::new_null_array;
use arrow::datatypes::DataType;
use fastrand::Rng;
use serde_json::json;

use crate::support::*;

#[test]
fn the_default_is_the_evidence_and_runs_on_an_exact_fit_that_cannot_be_read_again() {
    let folder = Folder::with(&csv_of(&table(&noisy(1, 50, 3))));
    assert_eq!(folder.fit("-i t.csv").substance(), folder.fit("-i t.csv -l evidence").substance());
    assert_eq!(folder.fit("-i t.csv --lambda-grid 0,1").get("selected_by"), "gcv");
    folder.write("t.csv", T);
    folder.ok("scan -i t.csv -o t.moments");
    for input in ["t.csv", "t.moments", "- < t.csv"] {
        folder.shell(&format!("ridge-stream -i {input}")).ok();
        assert_close(&folder.predict("-i t.csv")[0], &[3.0, 5.0, 7.0, 9.0, 11.0], 1e-9);
    }
}

#[test]
fn only_rows_that_were_held_out_give_a_held_out_figure() {
    let folder = Folder::with(&csv_of(&table(&noisy(1, 200, 3))));
    for (lambda, method) in
        [("auto", "gcv"), ("gcv", "gcv"), ("1", "gcv"), ("cv", "cv"), ("loo", "loo"), ("holdout", "holdout")]
    {
        let summary = folder.ok(&format!("-i t.csv -l {lambda}"));
        for text in [summary, folder.ok("report -o -")] {
            assert_eq!(text.contains("held-out"), method != "gcv", "{text}");
            assert_eq!(text.contains("estimated by GCV"), method == "gcv", "{text}");
        }
        assert_eq!(folder.json(&format!("-i t.csv -l {lambda}"))["targets"][0]["estimated_by"], method);
    }
}

/// A table with gaps, weights and levels, and with columns that are empty or constant.
fn awkward_table(rng: &mut Rng) -> arrow::array::RecordBatch {
    let rows = rng.usize(40..120);
    let mut column = |gaps: f64, mean: f64| {
        Vec::from_iter((0..rows).map(|_| if rng.f64() < gaps { f64::NAN } else { mean + normal(rng) }))
    };
    let [a, b, noise, weights] =
        [(0.0, 0.0), (0.2, 5.0), (0.05, 10.0), (0.0, 0.0)].map(|(gaps, mean)| column(gaps, mean));
    let levels = Vec::from_iter((0..rows).map(|_| ["p", "q", "r", ""][rng.usize(..4)]));
    let y = (0..rows).map(|row| noise[row] + 2.0 * a[row] + levels[row].len() as f64);
    batch([
        ("y", numbers(y)),
        ("z", numbers(a.iter().map(|a| a * a))),
        ("a", numbers(a)),
        ("b", numbers(b)),
        ("g", texts(levels)),
        ("k", numbers((0..rows).map(|row| (row % 3) as f64))),
        ("w", numbers(weights.into_iter().map(|weight| weight.max(-1.0) + 1.0))),
        ("no_text", new_null_array(&DataType::Utf8, rows)),
        ("no_number", new_null_array(&DataType::Float64, rows)),
        ("one_level", texts(vec!["only"; rows])),
        ("one_number", numbers(vec![4.0; rows])),
        ("e", lists(numbers((0..2 * rows).map(|k| (k as f64).sin())), vec![2; rows])),
    ])
}

#[test]
fn evaluating_the_training_rows_gives_the_error_that_the_fit_reported() {
    let solvers = [
        "-l 0.5",
        "-l 0",
        "-l auto",
        "-l cv",
        "-l loo",
        "--l1 3",
        "--precise",
        "--solver dual",
        "--solver dual -l 0.1",
        "--solver gradient -l 2",
    ];
    let options = [
        "--no-intercept",
        "--no-standardize",
        "--weight w",
        "--degree 2",
        "--interactions",
        "--categorical k",
        "--hash g=2",
        "--na-values 1,q",
        "--target y,z",
    ];
    let folder = Folder::new();
    for seed in 0..120 {
        let mut rng = Rng::with_seed(seed);
        folder.parquet("t.parquet", &awkward_table(&mut rng));
        let chosen = Vec::from_iter(options.into_iter().filter(|_| rng.u8(..3) == 0));
        let flags = format!("{} {}", solvers[seed as usize % solvers.len()], chosen.join(" "));
        let errors = |summary: serde_json::Value| {
            Vec::from_iter(summary["targets"].as_array().unwrap().iter().map(|target| float(&target["rmse"])))
        };
        println!("seed {seed}: {flags}");
        let reported = errors(folder.json(&format!("-i t.parquet {flags}")));
        // A perfect fit reports the square root of a rounding error, about 1e-8, so the margin is absolute.
        assert_within(&errors(folder.json("evaluate -i t.parquet")), &reported, 1e-6);
    }
}

#[test]
fn a_text_column_of_nulls_is_no_intercept() {
    let folder = Folder::new();
    let columns =
        [("x", numbers([1.0, 2.0, 3.0, 4.0])), ("g", texts([""; 4])), ("y", numbers([11.0, 12.0, 13.0, 14.0]))];
    folder.parquet("t.parquet", &batch(columns));
    for solver in ["closed-form", "dual", "gradient"] {
        let fit = folder.fit(&format!("-i t.parquet --no-intercept -l 1e-9 --solver {solver}"));
        assert_close(&fit.answer(), &[130.0 / 30.0, 0.0], 1e-6);
        assert_close(
            &[float(&folder.json("evaluate -i t.parquet")["targets"][0]["rmse"])],
            &[float(fit.get("rmse"))],
            1e-6,
        );
    }
}

#[test]
fn intervals_cover_rows_with_an_unseen_level() {
    let mut rng = Rng::with_seed(0);
    let mut rows = |levels: std::ops::Range<u32>, each: usize| {
        let mut text = String::from("x,g,y\n");
        for level in levels {
            let effect = 5.0 * normal(&mut rng);
            for _ in 0..each {
                let x = normal(&mut rng);
                text += &format!("{x},g{level},{}\n", x + effect + normal(&mut rng));
            }
        }
        text
    };
    let folder = Folder::with(&rows(0..200, 10));
    folder.ok("-i t.csv --posterior");
    folder.write("new.csv", rows(200..2200, 1));
    let [y, _, _, lower, upper] = &folder.predict("-i new.csv --keep y --interval 0.95")[..] else { panic!() };
    let covered = (0..2000).filter(|&row| (lower[row]..upper[row]).contains(&y[row])).count();
    assert!((1840..1960).contains(&covered), "{covered}");
}

#[test]
fn an_unseen_index_is_as_uncertain_as_an_index_that_is_always_zero() {
    let folder = Folder::new();
    folder.write("t.svm", "1 1:1\n2 1:2 3:1\n4 1:3\n3 3:2\n6 1:5\n");
    folder.ok("-i t.svm -l 2 --posterior");
    folder.write("new.svm", "0 1:1 2:3\n0 1:1 9:3\n");
    let deviations = &folder.predict("-i new.svm --interval 0.9")[1];
    assert_close(&deviations[1..], &deviations[..1], 1e-12);
}

#[test]
fn a_few_rows_far_in_the_future_cannot_take_all_the_weight() {
    let hourly = String::from_iter((0..5000).map(|hour| format!("{},{}\n", 1_700_000_000 + 3600 * hour, hour % 5)));
    let folder = Folder::with(&format!("t,y\n2099-01-01,7\n{hourly}"));
    let decay = "--time-column t --half-life 30d";
    folder.ok(&format!("scan -i t.csv {decay} -o t.moments"));
    for input in [format!("t.csv {decay}"), format!("t.csv {decay} --solver gradient"), "t.moments".into()] {
        folder.fails(&format!("-i {input}"), 1, &["'t'", "2099-01-01", "--until"]);
    }
    // The second run takes the file's moments from the state.
    for _ in 0..2 {
        folder.fails(&format!("-i t.csv {decay} --state s"), 1, &["2099-01-01"]);
    }
    let summary = folder.json(&format!("-i t.csv {decay} --until 2030-01-01"));
    let weights = || (0..5000).map(|hour| 0.5f64.powf(f64::from(hour) / 720.0));
    let effective = weights().sum::<f64>().powi(2) / weights().map(|weight| weight * weight).sum::<f64>();
    assert_close(&[float(&summary["effective_rows"])], &[effective], 1e-9);
    assert!(folder.ok(&format!("-i t.csv {decay} --until 2030-01-01")).contains("2,044 effective"));
    folder.write("t.csv", format!("t,y\n{hourly}{}", "2099-01-01,7\n".repeat(60)));
    assert_eq!(folder.json(&format!("-i t.csv {decay}"))["rows"], json!(5060));
}
