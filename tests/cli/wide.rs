//! Gradient descent, the dual and sparse input.

use faer::Mat;
use fastrand::Rng;

use crate::formats::assert_threads_change_nothing;
use crate::oracle::{Oracle, Row, batch_of, mixed, plain};
use crate::support::*;

fn sparse_rows(seed: u64, rows: usize, size: i32) -> (Vec<Vec<(i32, f64)>>, Vec<f64>) {
    let mut rng = Rng::with_seed(seed);
    let row = |_| {
        let indices = std::collections::BTreeSet::from_iter((0..8).map(|_| f64::from(size).powf(rng.f64()) as i32));
        let entries = Vec::from_iter(indices.into_iter().map(|index| (index, f64::from(rng.u8(1..4)))));
        let y = entries.iter().map(|(index, x)| f64::from(*index).sin() * x).sum::<f64>() + normal(&mut rng);
        (entries, y)
    };
    (0..rows).map(row).collect()
}

fn svmlight(seed: u64, rows: usize, size: i32) -> String {
    let (rows, y) = sparse_rows(seed, rows, size);
    rows.iter()
        .zip(y)
        .map(|(row, y)| format!("{y}{}\n", String::from_iter(row.iter().map(|(index, x)| format!(" {index}:{x}")))))
        .collect()
}

#[test]
fn the_three_solvers_agree_on_mixed_tables() {
    for (seed, flags) in (0..).zip(["", "--no-standardize", "--no-intercept", "-t y,w", "--degree 2", "--missing drop"])
    {
        let (folder, count) = (Folder::new(), 200 + 150 * seed as usize);
        let (columns, vector) = (batch_of(&mixed(seed, count)), vectors(60, &sparse_rows(seed, count, 60).0));
        let named =
            columns.schema_ref().fields().iter().map(|field| field.name().as_str()).zip(columns.columns().to_vec());
        folder.parquet("t.parquet", &batch([("v", vector)].into_iter().chain(named)));
        let weight = if flags.contains('w') { "" } else { "--weight w" };
        let fit = |solver: &str| {
            folder.fit(&format!("-i t.parquet {weight} -l 5 {flags} --solver {solver} --tolerance 1e-18"))
        };
        let expected = fit("closed-form");
        for found in ["dual", "gradient"].map(fit) {
            assert_eq!(found.model["features"], expected.model["features"]);
            for (found, expected) in
                found.model["targets"].as_array().unwrap().iter().zip(expected.model["targets"].as_array().unwrap())
            {
                assert_close(&floats(&found["coefficients"]), &floats(&expected["coefficients"]), 1e-6);
                let figures = |target: &serde_json::Value| {
                    [&target["intercept"], &target["rmse"], &target["r2"], &target["insight"]["columns"][0]["spread"]]
                        .map(float)
                };
                assert_close(&figures(found), &figures(expected), 1e-6);
            }
        }
    }
}

/// Columns that share a few strong factors, and whose other directions fall off.
fn correlated(rows: usize, features: usize) -> Vec<Vec<f64>> {
    let mut rng = Rng::with_seed(3);
    let mixing = Mat::from_fn(features, features, |k, _| normal(&mut rng) / (1.0 + k as f64));
    let (x, truth) = (
        Mat::from_fn(rows, features, |_, _| normal(&mut rng)) * mixing,
        Mat::from_fn(features, 1, |_, _| normal(&mut rng)),
    );
    let y = &x * truth;
    (0..rows).map(|i| x.row(i).iter().copied().chain([y[(i, 0)] + normal(&mut rng)]).collect()).collect()
}

#[test]
fn the_bound_is_never_below_the_true_gap() {
    let rows = correlated(600, 60);
    let (folder, rows) = (Folder::with(&csv_of(&table(&rows))), plain(&rows));
    let oracle = Oracle::new(&rows, "");
    let optimum = oracle.objective(&oracle.fit(&rows, 2.0), &rows, 2.0);
    for tolerance in [1.0, 1e-1, 1e-2, 1e-4, 1e-6, 1e-9] {
        let fit = folder.fit(&format!("-i t.csv -l 2 --solver gradient --tolerance {tolerance}"));
        let (gap, bound) =
            (oracle.objective(&fit.answer(), &rows, 2.0) / optimum - 1.0, float(fit.get("objective_gap")));
        assert!(gap <= bound + 1e-13 && bound <= tolerance, "{gap} {bound} {tolerance}");
    }
}

/// The passes that Jacobi-preconditioned conjugate gradients take to prove the same bound.
/// Standardised columns all have one diagonal entry, so that preconditioner changes nothing.
fn conjugate_gradient_passes(rows: &[Row], lambda: f64, tolerance: f64) -> usize {
    let (oracle, mean) = (Oracle::new(rows, ""), crate::oracle::mean(rows, |row| row.y));
    let (z, optimum) = (oracle.design(rows).0, oracle.objective(&oracle.fit(rows, lambda), rows, lambda));
    let (gram, mut residual) =
        (z.transpose() * &z, z.transpose() * faer::Col::from_fn(rows.len(), |i| rows[i].y - mean));
    let mut direction = residual.clone();
    let mut step = || {
        let (image, before) = (&gram * &direction + &direction * faer::Scale(lambda), residual.squared_norm_l2());
        residual -= &image * faer::Scale(before / (direction.transpose() * &image));
        direction = &residual + &direction * faer::Scale(residual.squared_norm_l2() / before);
        residual.squared_norm_l2() / lambda
    };
    (1..).find(|_| step() <= tolerance * optimum).unwrap()
}

#[test]
fn descent_takes_a_third_of_the_passes_of_conjugate_gradients() {
    let (mut rows, folder) = (correlated(6000, 600), Folder::new());
    let peer = conjugate_gradient_passes(&plain(&rows), 1.0, 1e-8);
    for order in ["shuffled", "sorted"] {
        folder.parquet("t.parquet", &table(&rows));
        let passes = float(&folder.json("-i t.parquet -l 1 --solver gradient --tolerance 1e-8")["passes"]);
        println!("{order}: {passes} passes against {peer}");
        assert!(3.0 * passes <= peer as f64);
        rows.sort_by(|a, b| a[600].total_cmp(&b[600]));
    }
}

#[test]
fn neither_threads_nor_spilling_change_a_byte() {
    let folder = Folder::new();
    folder.write("t.svm", svmlight(1, 60_000, 50_000));
    folder.parquet("t.parquet", &table(&noisy(1, 300, 1500)));
    for arguments in ["-i t.svm", "-i t.parquet", "-i t.parquet --solver gradient -l 50"] {
        assert_threads_change_nothing(&folder, arguments);
    }
    folder.ok("demo --rows 400000 --features 20 -o demo.json");
    folder.write("spill/keep", "");
    let fit = |memory: &str| {
        (
            folder.ok(&format!("-i demo.parquet --solver gradient -l 9 --temp-dir spill --memory {memory}")),
            folder.read(MODEL),
        )
            .1
    };
    assert!(fit("80M") == fit("1G") && folder.names("spill") == ["keep"]);
    folder
        .shell("ulimit -f 1000; ridge-stream -i demo.parquet --solver gradient --temp-dir spill --memory 80M")
        .failed(1, &["spill", "--temp-dir"]);
}

#[test]
fn auto_picks_by_shape_and_restarts_when_levels_outgrow_it() {
    let folder = Folder::new();
    folder.write("tall.svm", svmlight(2, 15_000, 50_000));
    folder.write("short.svm", svmlight(2, 300, 50_000));
    // Nearly every row brings each two of these columns a new pair.
    let mut rng = fastrand::Rng::with_seed(0);
    let mut row = || String::from_iter((0..16).map(|_| format!("u{},", rng.u32(..1000)))) + &format!("{}\n", rng.f64());
    let header = String::from_iter((0..16).map(|j| format!("g{j},")));
    folder.write("levels.csv", format!("{header}y\n{}", String::from_iter((0..60_000).map(|_| row()))));
    for (input, solver, method) in [
        ("tall.svm", "gradient", "holdout"),
        ("short.svm", "dual", "loo"),
        ("levels.csv --memory 130M", "gradient", "holdout"),
    ] {
        let fit = folder.fit(&format!("-i {input}"));
        assert_eq!([&fit.model["solver"], fit.get("selected_by")], [solver, method]);
    }
    folder.fails("-i levels.csv --memory 130M --solver closed-form", 1, &["needs a budget of", "--hash g"]);
}

#[test]
fn an_unconverged_run_keeps_its_work_apart() {
    let folder = Folder::with(&csv_of(&table(&correlated(300, 60))));
    folder.ok("-i t.csv");
    folder.fails("-i t.csv -l 0.01 --solver gradient --max-passes 5", 3, &["--max-passes", ".unconverged"]);
    assert!(float(&folder.json(&format!("evaluate -m {MODEL}.unconverged -i t.csv"))["targets"][0]["r2"]) > 0.5);
}

#[test]
fn svmlight_ignores_comments_and_unseen_indices() {
    let folder = Folder::new();
    folder.write("t.svm", "# header\r\n3 qid:1 2:1  1:1 # note\r\n\r\n+1\t1:1\r\n0\r\n");
    assert_eq!(folder.fit("-i t.svm -l 0").model["features"], serde_json::json!(["x[1]", "x[2]"]));
    folder.write("new.svm", "0 0:9 2:2 900:5\n");
    assert_close(&folder.predict("-i new.svm")[0], &[4.0], 1e-12);
    assert_eq!(folder.json("evaluate -i new.svm")["columns"][0]["unseen"], 2);
}

#[test]
fn bad_vectors_are_named() {
    let folder = Folder::new();
    for (line, words) in [
        ("1 2", "index:value"),
        ("1 -2:1", "index:value"),
        ("a 2:1", "target"),
        ("1 2:1 2:3", "twice"),
        ("1 2:inf", "infinity"),
        ("1 99999999999:1", "limit"),
    ] {
        folder.write("t.svm", format!("1 1:1\n{line}\n"));
        folder.fails("-i t.svm", 1, &["t.svm", "line 2", words]);
    }
    folder.write("t.svm", "1 1:1\n2 2000000000:1\n");
    folder.fails("-i t.svm --memory 1G", 1, &["2000000000 features", "needs a budget"]);
    folder.parquet(
        "t.parquet",
        &batch([("v", vectors(5, &[vec![(1, 1.0)], vec![(5, 1.0)]])), ("y", numbers([1.0, 2.0]))]),
    );
    folder.fails("-i t.parquet", 1, &["row 2", "'v'", "out of range"]);
}

#[test]
fn a_search_that_runs_out_of_passes_while_gaining_is_not_converged() {
    let folder = Folder::with(&csv_of(&table(&correlated(1500, 150))));
    folder.fails("-i t.csv --solver gradient --max-passes 12", 3, &["--max-passes"]);
    let rmse = |solver: &str| float(folder.fit(&format!("-i t.csv --solver {solver}")).get("rmse"));
    assert!(rmse("gradient") < 1.05 * rmse("closed-form"));
}
