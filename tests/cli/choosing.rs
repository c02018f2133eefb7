//! Every score against a brute-force refit, the posterior, the lasso, and the second pass.

use faer::Mat;
use faer::linalg::solvers::DenseSolveCore;

use crate::oracle::{MIXED_FEATURES, Oracle, Row, answer, batch_of, mean, mixed, plain};
use crate::support::*;

const GRID: [f64; 3] = [0.1, 3.0, 200.0];
const VARIANTS: [&str; 3] = ["", "--no-standardize", "--no-intercept"];

fn folder_of(rows: &[Row]) -> Folder {
    let folder = Folder::new();
    folder.parquet("t.parquet", &batch_of(rows));
    folder
}

fn weight(rows: &[Row]) -> f64 {
    rows.iter().map(|row| row.weight).sum()
}

fn scores(folder: &Folder, flags: &str) -> Vec<f64> {
    folder.fit(&format!("-i t.parquet --weight w --lambda-grid 0.1,3,200 {flags}")).scores()
}

#[test]
fn mixed_tables_equal_the_oracle() {
    for (seed, flags) in (0..).zip(VARIANTS.repeat(2)) {
        let (rows, lambda, precise) =
            (mixed(seed, 1500), [7.0, 0.0][seed as usize / 3], ["", "--precise"][seed as usize % 2]);
        let (fit, oracle) = (
            folder_of(&rows).fit(&format!("-i t.parquet --weight w -l {lambda} {flags} {precise}")),
            Oracle::new(&rows, flags),
        );
        let expected = oracle.fit(&rows, lambda);
        assert_close(&fit.answer(), &expected, 1e-9);
        assert_close(&[float(fit.get("rmse")).powi(2)], &[oracle.rss(&expected, &rows) / weight(&rows)], 1e-9);
        let features = "x0 x1 x2 g=a g=b g=c g=(missing) h=a h=u h=(missing) m=u m=v";
        assert_eq!(fit.model["features"], serde_json::json!(Vec::from_iter(features.split(' '))));
    }
}

#[test]
fn least_squares_with_more_features_than_rows_has_the_least_norm() {
    let rows = noisy(1, 40, 150);
    let folder = Folder::with(&csv_of(&table(&rows)));
    for solver in ["closed-form", "dual"] {
        assert_close(
            &folder.fit(&format!("-i t.csv -l 0 --solver {solver}")).answer(),
            &answer(&plain(&rows), "", 0.0),
            1e-9,
        );
        assert!(float(folder.fit(&format!("-i t.csv -l gcv --solver {solver}")).get("effective_df")) <= 38.0 + 1e-9);
    }
}

#[test]
fn gcv_and_leave_one_out_equal_their_definitions() {
    for (seed, flags) in (0..).zip(VARIANTS) {
        let rows = mixed(seed, 60);
        let (folder, oracle) = (folder_of(&rows), Oracle::new(&rows, flags));
        let gcv = |lambda| {
            oracle.rss(&oracle.fit(&rows, lambda), &rows)
                / weight(&rows)
                / (1.0 - oracle.df(&rows, lambda) / 60.0).powi(2)
        };
        let left_out =
            |k: usize, lambda| oracle.rss(&oracle.fit(&[&rows[..k], &rows[k + 1..]].concat(), lambda), &rows[k..=k]);
        let loo = |lambda| (0..60).map(|k| left_out(k, lambda)).sum::<f64>() / weight(&rows);
        for solver in ["closed-form", "dual"] {
            assert_close(&scores(&folder, &format!("-l gcv {flags} --solver {solver}")), &GRID.map(gcv), 1e-6);
            assert_close(&scores(&folder, &format!("-l loo {flags} --solver {solver}")), &GRID.map(loo), 1e-6);
        }
    }
}

#[test]
fn cross_validation_equals_refitting_each_fold() {
    for (seed, flags) in (0..).zip(VARIANTS) {
        let mut rows = mixed(seed, 900);
        rows[7].levels[0] = "rare";
        rows[8].levels[1] = "rare";
        let (folder, columns) = (Folder::new(), batch_of(&rows));
        let named =
            columns.schema_ref().fields().iter().map(|field| field.name().as_str()).zip(columns.columns().to_vec());
        folder.parquet("t.parquet", &batch(named.chain([("f", numbers((0..900).map(|k| f64::from(k - 300))))])));
        let error = |fold: usize, lambda| {
            let part =
                |is_in: bool| Vec::from_iter((0..900).filter(|k| (k % 4 == fold) == is_in).map(|k| rows[k].clone()));
            let oracle = Oracle::new(&part(false), flags);
            oracle.rss(&oracle.fit(&part(false), lambda), &part(true))
        };
        let expected = GRID.map(|lambda| (0..4).map(|fold| error(fold, lambda)).sum::<f64>() / weight(&rows));
        assert_close(&scores(&folder, &format!("-l cv --folds 4 --fold-column f {flags}")), &expected, 1e-9);
    }
}

#[test]
fn folds_are_balanced_seeded_and_follow_no_period() {
    let few = Folder::with(T);
    let score = |folder: &Folder, flags: &str| {
        folder.fit(&format!("-i t.csv --lambda-grid 1 --no-standardize {flags}")).scores()
    };
    assert_close(&score(&few, "-l cv"), &score(&few, "-l loo"), 1e-12);
    // Were a row's fold its number mod 5, each level would be unseen when it is tested.
    let periodic = Folder::with(&format!("g,y\n{}", "a,0\nb,10\nc,20\nd,30\ne,40\n".repeat(200)));
    assert!(score(&periodic, "-l cv")[0] < 0.1);
    assert_ne!(score(&periodic, "-l cv"), score(&periodic, "-l cv --seed 1"));
}

#[test]
fn the_evidence_equals_its_n_by_n_definition() {
    let rows = mixed(4, 50);
    let (folder, oracle) = (folder_of(&rows), Oracle::new(&rows, ""));
    let x = Mat::from_fn(50, MIXED_FEATURES, |i, j| oracle.features(&rows[i])[j] / oracle.scales[j]);
    // y ~ N(b1, C/β) with C = W⁻¹ + XXᵀ/λ; b is integrated out, and β is at its best.
    let definition = |lambda: f64| {
        let c = &x * x.transpose() * faer::Scale(1.0 / lambda)
            + Mat::from_fn(50, 50, |i, j| if i == j { 1.0 / rows[i].weight } else { 0.0 });
        let (factor, sides) = (c.llt(faer::Side::Lower).unwrap(), Mat::from_fn(50, 2, |i, j| [1.0, rows[i].y][j]));
        let forms = sides.transpose() * factor.inverse() * &sides;
        let (beta, log_det) = (
            49.0 / (forms[(1, 1)] - forms[(0, 1)].powi(2) / forms[(0, 0)]),
            (0..50).map(|i| 2.0 * factor.L()[(i, i)].ln()).sum::<f64>(),
        );
        (0.5 * (49.0 * (1.0 + (std::f64::consts::TAU / beta).ln()) + log_det + forms[(0, 0)].ln()), beta)
    };
    for solver in ["closed-form", "dual"] {
        assert_close(
            &scores(&folder, &format!("-l evidence --solver {solver}")),
            &GRID.map(|lambda| definition(lambda).0),
            1e-9,
        );
    }
    let fit = folder.fit("-i t.parquet --weight w -l evidence");
    let (lambda, precisions) =
        (float(fit.get("lambda")), ["noise_precision", "prior_precision"].map(|key| float(fit.get(key))));
    assert_close(&precisions, &[definition(lambda).1, lambda * definition(lambda).1], 1e-9);
    assert!([0.999, 1.001].iter().all(|factor| definition(lambda * factor).0 > definition(lambda).0));
}

#[test]
fn df_and_max_norm_are_met() {
    let rows = mixed(5, 200);
    let (folder, oracle) = (folder_of(&rows), Oracle::new(&rows, ""));
    assert_close(
        &[oracle.df(&rows, float(folder.fit("-i t.parquet --weight w --df 2.5").get("lambda")))],
        &[3.5],
        1e-9,
    );
    let bounded = folder.fit("-i t.parquet --weight w --max-norm 0.7").answer();
    assert_close(&[oracle.objective(&bounded, &rows, 1.0) - oracle.rss(&bounded, &rows)], &[0.49], 1e-9);
    assert_eq!(folder.fit("-i t.parquet --weight w --max-norm 1e6").get("lambda"), 0.0);
    folder.fails("-i t.parquet --weight w --df 10", 1, &["--df", "rank 9"]);
}

#[test]
fn the_lasso_and_the_elastic_net_meet_their_optimality_conditions() {
    for (seed, penalty) in (0..).zip(["--l1 60", "--l1 0.5", "--l1 90 -l 30", "--l1 cv", "--l1 cv -l 5"]) {
        let rows = mixed(seed, 300);
        let (fit, oracle) =
            (folder_of(&rows).fit(&format!("-i t.parquet --weight w {penalty}")), Oracle::new(&rows, ""));
        let (found, lambda, l1) = (fit.answer(), float(fit.get("lambda")), float(fit.get("l1")));
        assert!(mean(&rows, |row| row.y - oracle.predict(&found, row)).abs() < 1e-9);
        for (j, scale) in oracle.scales.iter().enumerate() {
            let slope = weight(&rows)
                * mean(&rows, |row| oracle.features(row)[j] * (row.y - oracle.predict(&found, row)))
                / scale;
            let pull = 2.0 * (slope - lambda * scale * found[j]);
            assert!(
                if found[j] == 0.0 { pull.abs() <= l1 + 1e-6 } else { (pull - l1.copysign(found[j])).abs() < 1e-6 },
                "{penalty}: {j}"
            );
        }
        assert!(l1 < 50.0 || found[2] == 0.0);
    }
}

#[test]
fn powers_and_products_are_formed_before_filling() {
    let rows = mixed(6, 400);
    let expand = |row: &Row| Row {
        x: vec![row.x[0], row.x[0].powi(2), row.x[2], row.x[2].powi(2), row.x[0] * row.x[2]],
        levels: Vec::new(),
        ..*row
    };
    let (folder, expanded) = (folder_of(&rows), Vec::from_iter(rows.iter().map(expand)));
    let (fit, oracle) = (
        folder.fit("-i t.parquet --weight w --features x0,x2 --degree 2 --interactions -l 2"),
        Oracle::new(&expanded, ""),
    );
    assert_eq!(fit.model["features"], serde_json::json!(["x0", "x0^2", "x2", "x2^2", "x0*x2"]));
    assert_close(&fit.answer(), &oracle.fit(&expanded, 2.0), 1e-9);
    assert_close(
        &folder.predict("-i t.parquet")[0],
        &Vec::from_iter(expanded.iter().map(|row| oracle.predict(&fit.answer(), row))),
        1e-10,
    );
}

#[test]
fn the_posterior_equals_its_formula() {
    let rows = mixed(7, 80);
    let (fit, oracle) = (folder_of(&rows).fit("-i t.parquet --weight w -l 4 --posterior"), Oracle::new(&rows, ""));
    let ((z, means), unit_noise) =
        (oracle.design(&rows), oracle.rss(&fit.answer(), &rows) / (80.0 - oracle.df(&rows, 4.0)));
    let inverse = (z.transpose() * &z + Mat::<f64>::identity(MIXED_FEATURES, MIXED_FEATURES) * faer::Scale(4.0))
        .partial_piv_lu()
        .inverse();
    let covariance = |i: usize, j: usize| unit_noise * inverse[(i, j)] / oracle.scales[i] / oracle.scales[j];
    assert_close(
        &floats(fit.get("std_errors")),
        &Vec::from_iter((0..MIXED_FEATURES).map(|j| covariance(j, j).sqrt())),
        1e-9,
    );
    let mut at_zero = unit_noise / weight(&rows);
    for i in 0..MIXED_FEATURES {
        for j in 0..MIXED_FEATURES {
            at_zero += means[i] * covariance(i, j) * means[j];
        }
    }
    assert_close(
        &["intercept_std_error", "noise_variance"].map(|key| float(fit.get(key))),
        &[at_zero.sqrt(), unit_noise * 80.0 / weight(&rows)],
        1e-9,
    );
}

/// The share of `rows` that lies inside the 95% intervals of the folder's model.
pub fn coverage(folder: &Folder, rows: &[Vec<f64>]) -> f64 {
    folder.parquet("new.parquet", &table(rows));
    let columns = folder.predict("-i new.parquet --interval 0.95");
    (0..rows.len()).filter(|&k| (columns[2][k]..columns[3][k]).contains(rows[k].last().unwrap())).count() as f64
        / rows.len() as f64
}

#[test]
fn intervals_cover_95_percent_of_new_rows() {
    let trial = |seed: u64| {
        let folder = Folder::with(&csv_of(&table(&noisy(seed, 25, 5))));
        folder.fit("-i t.csv -l 0.1 --posterior");
        coverage(&folder, &noisy(1000 + seed, 200, 5))
    };
    let covered = (0..150).map(trial).sum::<f64>() / 150.0;
    assert!((0.94..=0.96).contains(&covered), "{covered}");
}

#[test]
fn the_rows_are_folded_again_only_when_rounding_would_show() {
    let ordinary = folder_of(&mixed(8, 50_000));
    for lambda in ["auto", "0", "0.001"] {
        assert_eq!(ordinary.fit(&format!("-i t.parquet --weight w -l {lambda}")).summary["passes"], 1, "{lambda}");
    }
    let text = csv_of(&table(&Vec::from_iter(
        (0..21).map(|x| vec![f64::from(x), (0..8).map(|power| f64::from(x).powi(power)).sum()]),
    )));
    let folder = Folder::with(&text);
    let fit = folder.fit("-i t.csv -l 0 --degree 7");
    assert_close(&fit.answer(), &[1.0; 8], 1e-13);
    assert_eq!((&fit.summary["passes"], &fit.summary["precise"]), (&2.into(), &true.into()));
    folder.pipe("-i - -l 0 --degree 7", text.as_bytes()).failed(1, &["--precise"]);
    folder.pipe("-i - -l 0 --degree 7 --precise", text.as_bytes()).ok();
}

#[test]
fn each_target_gets_its_own_lambda() {
    let folder = Folder::with(&csv_of(&table(&noisy(9, 300, 12))));
    let both = folder.fit("-i t.csv -t y,x11");
    for (k, flags) in ["-t y --exclude x11", "-t x11 --exclude y"].into_iter().enumerate() {
        assert_close(
            &floats(&both.model["targets"][k]["coefficients"]),
            &folder.fit(&format!("-i t.csv {flags}")).answer()[..11],
            1e-6,
        );
    }
    assert!(float(&both.model["targets"][1]["lambda"]) > 10.0 * float(both.get("lambda")));
}

#[test]
fn frequency_weights_stand_for_repeated_rows() {
    let rows = Vec::from_iter(mixed(10, 40).into_iter().map(|row| Row { weight: row.weight.ceil(), ..row }));
    let repeated = Vec::from_iter(rows.iter().flat_map(|row| vec![row.clone(); row.weight as usize]));
    let expected = folder_of(&repeated).fit("-i t.parquet --exclude w").answer();
    assert_close(&folder_of(&rows).fit("-i t.parquet --weight w --frequency-weights").answer(), &expected, 1e-6);
}

#[test]
fn dependent_columns_in_large_units_hide_no_small_one() {
    for unit in [1e6, 1e8] {
        let rows = Vec::from_iter(
            noisy(11, 2000, 3).iter().map(|z| vec![unit * z[0], 2.0 * unit * z[0], z[1], z[0] + z[1] + 0.1 * z[2]]),
        );
        let folder = Folder::with(&csv_of(&table(&rows)));
        for method in ["-l gcv", "-l cv", "-l loo", "-l evidence", "--l1 cv --exclude x1"] {
            let rmse = float(folder.fit(&format!("-i t.csv --no-standardize {method}")).get("rmse"));
            assert!(rmse < 0.11, "{unit} {method}: {rmse}");
        }
    }
}
