//! Tables with ids: elimination against dense algebra on the rows, its methods, its state, and its limits.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use faer::Mat;
use faer::linalg::solvers::DenseSolveCore;

use crate::support::*;

/// A row's worker and firm, its number, its weight and its target.
type Row = (usize, usize, f64, f64, f64);

/// `firm_of` gives a row's firm, from its number and a random one.
fn panel(seed: u64, rows: usize, workers: usize, firm_of: impl Fn(usize, usize) -> usize) -> Vec<Row> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let row = |k: usize| {
        let worker = k * workers / rows;
        let firm = firm_of(k, rng.usize(..));
        let x = normal(&mut rng) + (firm as f64).cos();
        let y = 2.0 * x + (worker as f64).powi(2).sin() + (firm as f64).cos() + normal(&mut rng);
        (worker, firm, x, 0.5 + rng.f64(), y)
    };
    (0..rows).map(row).collect()
}

fn integers(values: impl Iterator<Item = usize>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.map(|value| value as i64)))
}

fn table_of(rows: &[Row]) -> RecordBatch {
    batch([
        ("worker", integers(rows.iter().map(|row| row.0))),
        ("firm", texts(rows.iter().map(|row| format!("f{}", row.1)))),
        ("x", numbers(rows.iter().map(|row| row.2))),
        ("w", numbers(rows.iter().map(|row| row.3))),
        ("y", numbers(rows.iter().map(|row| row.4))),
    ])
}

const COLUMNS: &str = "--categorical worker --weight w";

fn method(fit: &Fitted) -> &str {
    fit.summary["targets"][0]["elimination"]["method"].as_str().unwrap_or("none")
}

/// Rows written out under a model's feature names, with a last column of ones.
fn features(rows: &[Row], fit: &Fitted) -> Mat<f64> {
    let names = Vec::from_iter(fit.model["features"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()));
    let mut x = Mat::zeros(rows.len(), names.len() + 1);
    for (i, row) in rows.iter().enumerate() {
        let entries = [(format!("worker={}", row.0), 1.0), (format!("firm=f{}", row.1), 1.0), ("x".into(), row.2)];
        for (name, value) in entries {
            if let Some(j) = names.iter().position(|known| *known == name) {
                x[(i, j)] = value;
            }
        }
        x[(i, names.len())] = 1.0;
    }
    x
}

#[test]
fn the_fit_and_its_intervals_are_those_of_the_normal_equations() {
    let rows = panel(1, 4000, 1000, |_, random| random % 80);
    let folder = Folder::new();
    folder.parquet("t.parquet", &table_of(&rows));
    let options = format!("{COLUMNS} -l 3 --no-standardize --penalty-factor firm=0.5 --posterior");
    let fit = folder.fit(&format!("-i t.parquet {options}"));
    assert_eq!(method(&fit), "dense");

    let x = features(&rows, &fit);
    let weighted = Mat::from_fn(x.nrows(), x.ncols(), |i, j| rows[i].3 * x[(i, j)]);
    let gram = weighted.transpose() * &x;
    let mut matrix = gram.clone();
    for (j, name) in fit.model["features"].as_array().unwrap().iter().enumerate() {
        matrix[(j, j)] += if name.as_str().unwrap().starts_with("firm") { 1.5 } else { 3.0 };
    }
    let inverse = matrix.partial_piv_lu().inverse();
    let y = Mat::from_fn(rows.len(), 1, |i, _| rows[i].4);
    let theta = &inverse * (weighted.transpose() * &y);
    assert_close(&fit.answer(), theta.col_as_slice(0), 1e-9);
    let df = (&inverse * &gram).diagonal().column_vector().sum();
    assert_close(&[float(fit.get("effective_df"))], &[df], 1e-10);
    let residuals = &y - &x * &theta;
    let noise = (0..rows.len()).map(|i| rows[i].3 * residuals[(i, 0)].powi(2)).sum::<f64>() / (rows.len() as f64 - df);
    let errors = [floats(fit.get("std_errors")), vec![float(fit.get("intercept_std_error"))]].concat();
    assert_close(&errors, &Vec::from_iter((0..x.ncols()).map(|j| (noise * inverse[(j, j)]).sqrt())), 1e-9);

    // Most of these pairs were never seen, and nor were the last two rows' firm and worker.
    let mut new = panel(2, 50, 50, |_, random| random % 80);
    new.extend([(3, 999, 0.5, 1.0, 0.0), (5555, 7, 0.5, 1.0, 0.0)]);
    folder.parquet("new.parquet", &table_of(&new));
    let predicted = folder.predict("-i new.parquet --interval 0.9");
    let at = features(&new, &fit);
    let covariance = &at * &inverse * at.transpose();
    let of_a_row = rows.len() as f64 / rows.iter().map(|row| row.3).sum::<f64>();
    let unseen = |i: usize| f64::from(i == 50) / 1.5 + f64::from(i == 51) / 3.0;
    let deviations = (0..new.len()).map(|i| (noise * (of_a_row + covariance[(i, i)] + unseen(i))).sqrt());
    assert_close(&predicted[0], (&at * &theta).col_as_slice(0), 1e-9);
    assert_close(&predicted[1], &Vec::from_iter(deviations), 1e-9);

    // Shards give the same, in either precision.
    for precision in ["", "--precise"] {
        for (name, part) in ["a", "b"].into_iter().zip(rows.chunks(2300)) {
            folder.write(&format!("{name}.csv"), csv_of(&table_of(part)));
            folder.ok(&format!("scan -i {name}.csv {COLUMNS} {precision} -o {name}.moments"));
        }
        let merged = folder.fit(&format!("-i b.moments a.moments {options}"));
        assert_close(&merged.answer(), theta.col_as_slice(0), 1e-9);
    }
}

/// Tables for each method: few firms, many that mix, and many in a ring.
fn by_method() -> [(&'static str, Vec<Row>); 3] {
    [
        ("dense", panel(1, 30_000, 6000, |_, random| random % 300)),
        ("conjugate-gradients", panel(2, 60_000, 6000, |_, random| random % 2500)),
        ("sparse", panel(3, 30_000, 6000, |row, _| row % 2501)),
    ]
}

#[test]
fn each_method_gives_least_squares_at_a_lambda_of_zero() {
    for (expected, rows) in by_method() {
        let folder = Folder::new();
        folder.parquet("t.parquet", &table_of(&rows));
        let fit = folder.fit(&format!("-i t.parquet {COLUMNS} -l 0"));
        assert_eq!((method(&fit), &fit.summary["precise"]), (expected, &false.into()));
        assert_eq!(float(&fit.summary["rank"]), float(&fit.summary["features"]) - 2.0);
        // The residuals are orthogonal to every feature, which is what makes a fit least squares.
        let mut sums = vec![0.0; 6000 + 2501 + 1];
        for (&(worker, firm, x, w, y), predicted) in rows.iter().zip(&folder.predict("-i t.parquet")[0]) {
            sums[worker] += w * (y - predicted);
            sums[6000 + firm] += w * (y - predicted);
            sums[8501] += w * x * (y - predicted);
        }
        assert_zero(&sums, 1e-7);
        assert_zero(&[fit.answer()[..6000].iter().sum()], 1e-8);
    }
}

#[test]
fn a_number_that_is_constant_within_levels_gets_no_slope_without_a_penalty() {
    let mut rows = panel(1, 6000, 1500, |_, random| random % 20);
    rows.iter_mut().for_each(|row| row.2 = 1e3 + (row.0 as f64).sqrt());
    let folder = Folder::with(&csv_of(&table_of(&rows)));
    let fit = folder.fit(&format!("-i t.csv {COLUMNS} -l 0"));
    assert_zero(&fit.answer()[1520..1521], 1e-15);
    assert!(fit.summary["hints"].to_string().contains("explain all of x"));
}

#[test]
fn bytes_depend_on_neither_threads_nor_state() {
    for ((_, rows), lambda) in by_method().into_iter().zip(["cv --folds 3", "by-term --posterior", "1e-4"]) {
        let folder = Folder::new();
        let mut days = rows.chunks(rows.len() / 6).enumerate();
        let mut add_day =
            || days.next().map(|(day, rows)| folder.parquet(&format!("days/{day}.parquet"), &table_of(rows)));
        let fit = |options: &str| {
            let summary = folder.json(&format!("-i days {COLUMNS} -l {lambda} {options}"));
            (folder.read(MODEL), float(&summary["files_read"]))
        };
        (0..5).for_each(|_| add_day().unwrap());
        let plain = fit("--threads 1").0;
        assert!(fit("--threads 5 --state state") == (plain.clone(), 5.0) && fit("--state state") == (plain, 0.0));
        add_day();
        assert!(fit("--state state") == (fit("--threads 3").0, 1.0));
        // The stored total then no longer serves, but each file's moments do.
        std::fs::remove_file(folder.path("days/0.parquet")).unwrap();
        assert!(fit("--state state") == (fit("").0, 0.0));
        folder.parquet("days/2.parquet", &table_of(&rows[..100]));
        assert!(fit("--state state") == (fit("").0, 1.0));
    }
}

#[test]
fn a_nightly_run_goes_on_from_the_stored_total() {
    let folder = Folder::new();
    for day in 0..4 {
        let mut table = csv_of(&table_of(&panel(day, 3000, 1500, |_, random| random % 50)));
        table = table.replace('\n', &format!(",2025-01-0{}\n", day + 1)).replacen(
            &format!("2025-01-0{}", day + 1),
            "day",
            1,
        );
        folder.write(&format!("days/{day}.csv"), table);
    }
    let options = format!("-i days {COLUMNS} --time-column day --half-life 2d");
    let first = folder.fit(&format!("{options} --state state")).substance();
    let total = "ridge-stream-00000000000000000000000000000001-0.entry";
    for name in folder.names("state").into_iter().filter(|name| name.ends_with(".entry") && name != total) {
        std::fs::remove_file(folder.path(&format!("state/{name}"))).unwrap();
    }
    let again = folder.fit(&format!("{options} --state state --until 2026-01-01"));
    assert!(again.summary["files_reused"] == 4 && again.substance() == first);
    // A window that cuts its rows cannot use it.
    let later = format!("{options} --since 2025-01-02");
    assert!(folder.fit(&format!("{later} --state state")).model == folder.fit(&later).model);
    folder.write(&format!("state/{total}"), "damaged");
    let rebuilt = folder.fit(&format!("{later} --state state"));
    assert!(rebuilt.summary["notes"].to_string().contains("damaged") && rebuilt.model == folder.fit(&later).model);
}

#[test]
fn a_key_is_limited_by_the_budget_alone_and_an_id_is_refused() {
    let rows = 450_000;
    let folder = Folder::new();
    let keys = texts((0..rows).map(|row| format!("customer-{}", row * 7 % 150_000)));
    let ids = texts((0..rows).map(|row| format!("order-{row}")));
    folder.parquet(
        "t.parquet",
        &batch([("key", keys), ("id", ids), ("y", numbers((0..rows).map(|row| (row % 150_000 % 7) as f64)))]),
    );
    let fit = folder.fit("-i t.parquet --exclude id -l 1 --memory 160M");
    assert_eq!((method(&fit), float(&fit.summary["features"])), ("dense", 150_000.0));
    assert!(float(&fit.summary["peak_memory_bytes"]) < 160.0 * 1024.0 * 1024.0);
    assert_eq!(folder.fit("-i t.parquet --categorical id -l 1").summary["features"], 600_000);

    folder.fails("-i t.parquet --exclude id --max-levels 100000", 1, &["'key'", "--max-levels"]);
    for memory in ["4G", "80M"] {
        folder.fails(&format!("-i t.parquet --exclude key --memory {memory}"), 1, &["'id'", "as an ID would"]);
    }
    folder.fails(
        "-i t.parquet --exclude key --categorical id -l 0 --memory 80M",
        1,
        &["needs a budget of", "--memory"],
    );
}

#[test]
fn the_moments_follow_the_pairs_that_occur() {
    // Every pair of these 40,000 levels would take gigabytes.
    let rows = panel(1, 60_000, 20_000, |row, _| row / 3);
    let folder = Folder::new();
    folder.parquet("t.parquet", &table_of(&rows));
    folder.ok(&format!("scan -i t.parquet {COLUMNS} -o t.moments --memory 80M"));
    assert!(folder.read("t.moments").len() < 2_000_000);
    assert_eq!(folder.fit("-i t.moments --memory 100M").summary["features"], 40_001);
}

#[test]
fn a_dry_run_counts_or_estimates_the_levels() {
    let folder = Folder::new();
    folder.parquet("small.parquet", &table_of(&panel(1, 3000, 700, |row, _| row % 30)));
    assert_eq!(folder.json(&format!("-i small.parquet {COLUMNS} --dry-run"))["features"], 731);
    folder.parquet("large.parquet", &table_of(&panel(1, 1_000_000, 100_000, |_, random| random % 5000)));
    assert_close(
        &[float(&folder.json(&format!("-i large.parquet {COLUMNS} --dry-run"))["levels"])],
        &[105_000.0],
        0.02,
    );
}

#[test]
fn serial_ids_get_a_hint_and_so_does_a_model_that_is_no_better_than_the_mean() {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut row = || {
        let lecturer = rng.u32(1..=1200);
        // A distance has a long tail, which ids do not.
        let distance = (300.0 * (0.5 * normal(&mut rng)).exp()).round();
        format!("{lecturer},{distance},{}\n", f64::from(lecturer).powi(2).sin() + rng.f64())
    };
    let folder = Folder::with(&format!("d,distance,y\n{}", String::from_iter((0..20_000).map(|_| row()))));
    let hints = folder.fit("-i t.csv").summary["hints"].to_string();
    assert!(hints.contains("--categorical d\"") && hints.contains("no better than the mean"), "{hints}");
    assert_eq!(folder.fit("-i t.csv --categorical d").summary["hints"], serde_json::json!([]));
}

#[test]
fn a_group_whose_levels_are_eliminated_for_speed_has_the_fit_of_the_whole_system() {
    let rows = panel(5, 1500, 200, |_, random| random % 5);
    let lines = rows.iter().map(|(worker, firm, x, w, y)| format!("all,{worker},f{firm},{x},{w},{y}\n"));
    let folder = Folder::with(&("part,worker,firm,x,w,y\n".to_owned() + &String::from_iter(lines)));
    for (lambda, tolerance) in [("3", 1e-10), ("evidence", 1e-4)] {
        // The pooled fit has a report to draw, and so keeps its spectrum.
        let fit = folder.fit(&format!("-i t.csv {COLUMNS} --by part -l {lambda}"));
        assert_eq!(method(&fit), "none");
        let of_group = &fit.model["groups"]["fits"][0]["targets"][0];
        assert_within(&floats(&of_group["coefficients"]), &floats(fit.get("coefficients")), tolerance);
    }
    assert!(folder.fit(&format!("-i t.csv {COLUMNS} --exclude part -l cv --posterior")).get("covariance").is_array());
}

#[test]
fn a_search_by_estimates_ends_in_an_exact_fit_near_the_greatest_evidence() {
    let folder = Folder::new();
    folder.parquet("t.parquet", &table_of(&panel(6, 16_000, 1600, |_, random| random % 1250)));
    let fit = |more: String| folder.fit(&format!("-i t.parquet {COLUMNS} {more}"));
    let searched = fit(String::new());
    assert_eq!(method(&searched), "dense");
    let lambda = float(searched.get("lambda"));
    let exact = fit(format!("-l evidence --lambda-grid {},{lambda},{}", lambda / 1.02, lambda * 1.02));
    assert_eq!(float(exact.get("lambda")), lambda);
    assert_close(&searched.answer(), &exact.answer(), 1e-10);
    assert_close(&[float(searched.get("held_out_rmse"))], &[float(exact.get("held_out_rmse"))], 1e-10);
}
