//! A penalty for each term: `--lambda by-term`, `--penalty-factor` and `--bounds`.

use serde_json::json;

use crate::support::*;

/// Two orthogonal columns, each with a sum of squares of 4, and y = 10 + 2a − 3b.
const ORTHOGONAL: &str = "lag_a,lag_b,y\n1,1,9\n1,-1,15\n-1,1,5\n-1,-1,11\n";

#[test]
fn a_factor_multiplies_its_columns_lambda_in_every_solver() {
    let folder = Folder::with(ORTHOGONAL);
    // A slope shrinks by 4/(4 + its lambda).
    for solver in ["closed-form", "dual", "gradient --tolerance 1e-14"] {
        let fit = folder.fit(&format!("-i t.csv -l 4 --penalty-factor lag_b=3 --solver {solver}"));
        assert_close(&fit.answer(), &[1.0, -0.75, 10.0], 1e-6);
    }
    let fit = folder.fit("-i t.csv -l 4 --penalty-factor lag_*=3 --penalty-factor LAG_A=0");
    assert_close(&fit.answer(), &[2.0, -0.75, 10.0], 1e-14);
    assert_close(&[float(fit.get("effective_df"))], &[2.25], 1e-14);
    assert_close(&folder.fit("-i t.csv --penalty-factor lag_a,lag_b=0").answer(), &[2.0, -3.0, 10.0], 1e-14);
    assert_close(&[float(folder.fit("-i t.csv --penalty-factor lag_a=0 --df 1.5").get("lambda"))], &[4.0], 1e-8);
}

#[test]
fn bounds_are_in_the_units_of_the_data() {
    let folder = Folder::with("a,b,fixed,y\n100,1,7,9\n100,-1,7,15\n-100,1,7,5\n-100,-1,7,11\n");
    let fit = |bounds: &str| folder.fit(&format!("-i t.csv -l 0 --bounds {bounds}")).answer();
    assert_eq!(fit("a=:0.013 --bounds b=-1:")[..2], [0.013, -1.0]);
    assert_close(&fit("*=0:"), &[0.02, 0.0, 0.0, 10.0], 1e-14);
    assert_close(&fit("a,b=-5:5"), &[0.02, -3.0, 0.0, 10.0], 1e-14);
    // A constant column takes the bound nearest 0, and the intercept makes up for it.
    assert_close(&fit("fixed=1:2"), &[0.02, -3.0, 1.0, 3.0], 1e-14);
}

#[test]
fn a_factor_multiplies_the_l1_penalty_too() {
    let folder = Folder::with(ORTHOGONAL);
    let fit = |options: &str| folder.fit(&format!("-i t.csv --l1 4 {options}")).answer();
    // With the factor f, a slope of size b becomes (4b − 2f)/(4 + f·lambda).
    assert_close(&fit("--penalty-factor lag_b=3"), &[1.5, -1.5, 10.0], 1e-13);
    assert_close(&fit("--penalty-factor lag_b=3 --penalty-factor lag_a=0 -l 2"), &[2.0, -0.6, 10.0], 1e-13);
    assert_close(&fit("--penalty-factor lag_a=1e-100 --penalty-factor lag_b=1e100"), &[2.0, 0.0, 10.0], 1e-13);
    assert_eq!(fit("--penalty-factor lag_a=9 --bounds lag_a=0.25: --bounds lag_b=-1:")[..2], [0.25, -1.0]);
}

#[test]
fn cross_validation_scores_the_fit_within_its_bounds() {
    let rows = noisy(1, 60, 1);
    let text = String::from_iter(rows.iter().enumerate().map(|(k, row)| format!("{},{},{}\n", k % 2, row[0], row[1])));
    let folder = Folder::with(&format!("half,x,y\n{text}"));
    let fit = folder.fit("-i t.csv -l cv --folds 2 --fold-column half --lambda-grid 0.1 --bounds x=:0");
    // The slope would be positive, so each half is predicted by the other's mean.
    let mean_of = |half: usize| rows.iter().skip(half).step_by(2).map(|row| row[1]).sum::<f64>() / 30.0;
    let error: f64 = rows.iter().enumerate().map(|(k, row)| (row[1] - mean_of(1 - k % 2)).powi(2)).sum();
    assert_close(&fit.scores(), &[error / 60.0], 1e-12);
}

#[test]
fn by_term_on_balanced_groups_is_the_analysis_of_variance() {
    for groups in [40, 1500] {
        let size = 6;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = "group,y\n".to_owned();
        let mut means = Vec::new();
        let mut within = 0.0;
        for group in 0..groups {
            let effect = normal(&mut rng);
            let values = Vec::from_iter((0..size).map(|_| effect + 2.0 * normal(&mut rng)));
            let mean = values.iter().sum::<f64>() / size as f64;
            within += values.iter().map(|y| (y - mean).powi(2)).sum::<f64>() / (groups * (size - 1)) as f64;
            text.extend(values.iter().map(|y| format!("g{group},{y}\n")));
            means.push(mean);
        }
        let mean = means.iter().sum::<f64>() / groups as f64;
        let between =
            means.iter().map(|own| (own - mean).powi(2)).sum::<f64>() / (groups - 1) as f64 - within / size as f64;
        let fit = Folder::with(&text).fit("-i t.csv -l by-term");
        assert_close(&[float(&fit.get("lambdas")["group"]), float(fit.get("lambda"))], &[within / between; 2], 1e-3);
        assert_close(&[float(fit.get("noise_precision"))], &[within.recip()], 1e-4);
    }
}

#[test]
fn by_term_has_a_lambda_for_each_column_of_levels_and_each_list_and_one_for_the_numbers() {
    let rows = noisy(1, 600, 2);
    let mut rng = fastrand::Rng::with_seed(2);
    let folder = Folder::new();
    let columns = [
        ("a", numbers(rows.iter().map(|row| row[0]))),
        ("town", texts((0..600).map(|row| format!("t{}", row % 12)))),
        ("noise", lists(numbers((0..600 * 30).map(|_| normal(&mut rng))), [30; 600])),
        ("b", numbers(rows.iter().map(|row| row[1]))),
        ("y", numbers(rows.iter().enumerate().map(|(k, row)| row[2] + (k % 12) as f64))),
    ];
    folder.parquet("t.parquet", &batch(columns));
    let fit = folder.fit("-i t.parquet -l by-term --posterior");
    let lambdas = fit.get("lambdas").as_object().unwrap();
    assert_eq!(Vec::from_iter(lambdas.keys()), ["(numbers)", "noise", "town"]);
    assert!(float(&lambdas["town"]) < 0.2 && float(&lambdas["(numbers)"]) < 5.0 && float(&lambdas["noise"]) > 500.0);
    assert_eq!(
        (fit.get("selected_by"), &fit.summary["targets"][0]["lambdas"]),
        (&json!("by-term"), fit.get("lambdas"))
    );

    // Those lambdas, as factors, give the same fit and the same covariance.
    let factors = format!(
        "--penalty-factor a,b={} --penalty-factor town={} --penalty-factor noise={}",
        lambdas["(numbers)"], lambdas["town"], lambdas["noise"]
    );
    let fixed = folder.fit(&format!("-i t.parquet -l 1 {factors} --posterior"));
    assert_close(&fixed.answer(), &fit.answer(), 1e-9);
    let scaled = |fit: &Fitted| {
        let noise = float(fit.get("noise_variance"));
        Vec::from_iter(floats(&fit.get("covariance")[1]).into_iter().map(|entry| entry / noise))
    };
    assert_close(&scaled(&fixed), &scaled(&fit), 1e-8);
}

#[test]
fn what_cannot_be_honoured_is_refused_and_the_old_model_stays() {
    let folder = Folder::with(ORTHOGONAL);
    folder.ok("-i t.csv");
    for (options, code, words) in [
        ("--penalty-factor lag_a=-1", 2, ["'lag_a'", "the factor -1"]),
        ("--penalty-factor lag_a=nan", 2, ["'lag_a'", "the factor NaN"]),
        ("--penalty-factor lag_a", 2, ["--penalty-factor", "price=0"]),
        ("--penalty-factor lag_c=2", 1, ["'lag_c'", "the nearest is 'lag_a'"]),
        ("--bounds y=0:", 1, ["'y'", "among the features"]),
        ("--bounds lag_a=2:1", 2, ["'lag_a'", "cross"]),
        ("--bounds lag_a=nan:1", 2, ["'lag_a'", "cross"]),
        ("--bounds lag_a=2", 2, ["--bounds", "share=0:1"]),
        ("--bounds lag_a=0: --solver dual", 2, ["--bounds cannot go with --solver dual", "closed-form"]),
        (
            "--bounds lag_a=0: -l holdout --solver gradient",
            2,
            ["--bounds cannot go with --solver gradient", "closed-form"],
        ),
        ("--bounds lag_a=0: --posterior", 2, ["--bounds", "--posterior"]),
        ("--bounds lag_a=5: --max-norm 1", 1, ["--bounds", "--max-norm 1"]),
        (
            "--penalty-factor lag_a=0 -l 1 --solver gradient",
            2,
            ["a --penalty-factor of zero cannot go with", "closed-form"],
        ),
        ("--penalty-factor lag_a=0 --df 0.5", 1, ["--df 0.5", "keeps 1.00"]),
        ("-l by-term --solver dual", 2, ["--lambda by-term cannot go with", "closed-form"]),
        ("-l by-term --lambda-grid 1,2", 2, ["by-term", "--lambda-grid"]),
    ] {
        folder.fails(&format!("-i t.csv {options}"), code, &words);
    }
}
