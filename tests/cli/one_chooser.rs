//! One rule for lambda is one estimator, whatever the solver and however many levels there are.

use crate::support::*;

/// Levels, numbers with gaps, weights, a key for the folds, a number to predict, and three classes.
fn rows_with(levels: usize, count: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let effects = Vec::from_iter((0..levels).map(|_| normal(&mut rng)));
    let mut text = "level,a,b,w,key,y,kind\n".to_owned();
    for row in 0..count {
        let [a, b, noise] = [(); 3].map(|()| normal(&mut rng));
        let y = effects[row % levels] + 0.5 * a + 0.1 * b + 1.5 * noise;
        let b = if rng.u8(..8) == 0 { String::new() } else { (100.0 + 30.0 * b).to_string() };
        let kind = ["low", "middle", "high"][usize::from(y > -1.0) + usize::from(y > 1.5)];
        text += &format!("l{},{a},{b},{},{},{y},{kind}\n", row % levels, 0.5 + rng.f64(), rng.u8(..20));
    }
    text
}

const FIT: &str = "-i t.csv --features level,a,b --weight w";
/// Bounds that hold nothing back send a small table to elimination.
const BY_ELIMINATION: &str = "--bounds a=-1e9:";

fn lambda(fit: &Fitted) -> f64 {
    float(fit.get("lambda"))
}

#[test]
fn every_rule_takes_the_least_of_its_score_with_few_levels_and_with_many() {
    for (levels, way, margin) in [(30, "", 1.001), (30, BY_ELIMINATION, 1.1), (1001, "", 1.1)] {
        let folder = Folder::with(&rows_with(levels, 3 * levels + 200));
        for rule in ["cv", "loo", "holdout", "gcv"] {
            let options = format!("{FIT} -t y -l {rule} {way}");
            let fit = folder.fit(&options);
            let best = lambda(&fit);
            let near = folder.fit(&format!("{options} --lambda-grid {},{best},{}", best / margin, best * margin));
            assert_eq!(lambda(&near), best, "{options}, {levels} levels: {:?}", near.scores());
            assert_close(&[float(fit.get("held_out_rmse")).powi(2)], &near.scores()[1..2], 1e-9);
        }
    }
}

#[test]
fn every_solver_holds_out_the_same_rows() {
    let folder = Folder::with(&rows_with(30, 600));
    for options in ["-t y", "-t y --seed 5 --no-intercept", "-t y --fold-column key", "-t y --folds 3", "-t kind"] {
        let scores = |solver: &str| {
            let fit = folder.fit(&format!("{FIT} {options} -l holdout --lambda-grid 3,30,3000 --solver {solver}"));
            assert_eq!(fit.get("selected_by"), "holdout");
            fit.scores()
        };
        let exact = scores("closed-form");
        assert_close(&scores("dual"), &exact, 1e-9);
        assert_close(&scores("gradient"), &exact, 5e-3);
    }
}

#[test]
fn holdout_scores_a_fit_to_the_other_nine_tenths() {
    let text = rows_with(30, 600);
    let folder = Folder::with(&text);
    let (header, rows) = text.split_once('\n').unwrap();
    for (name, is_held_out) in [("train.csv", false), ("test.csv", true)] {
        let has_key = |row: &&str| ["0", "10"].contains(&row.split(',').nth(4).unwrap()) == is_held_out;
        folder.write(name, format!("{header}\n{}\n", Vec::from_iter(rows.lines().filter(has_key)).join("\n")));
    }
    let options = "-t y --features level,a --weight w --no-standardize";
    for bounds in ["", "--bounds a=:0.1"] {
        folder.ok(&format!("-i train.csv {options} {bounds} -l 7"));
        let expected = float(&folder.json("evaluate -i test.csv")["targets"][0]["rmse"]).powi(2);
        let fit = folder.fit(&format!("-i t.csv {options} {bounds} -l holdout --lambda-grid 7 --fold-column key"));
        assert_close(&fit.scores(), &[expected], 1e-10);
    }
    Folder::with(T).fails("-i t.csv -l holdout", 1, &["rows", "a number for --lambda"]);
}

#[test]
fn classes_share_the_lambda_of_their_mean_error_in_every_solver() {
    let folder = Folder::with(&rows_with(100, 1500));
    let fit = |solver: &str| folder.fit(&format!("{FIT} -t kind -l holdout --solver {solver}"));
    let exact = lambda(&fit("closed-form"));
    let by_descent = fit("gradient");
    assert!((lambda(&by_descent) / exact).ln().abs() < 0.5, "{} and {exact}", lambda(&by_descent));
    let classes = by_descent.summary["targets"].as_array().unwrap();
    let mean = classes.iter().map(|class| float(&class["held_out_rmse"]).powi(2)).sum::<f64>() / 3.0;
    assert_close(&[by_descent.scores().into_iter().fold(f64::MAX, f64::min)], &[mean], 1e-12);
}

#[test]
fn held_out_choices_give_the_same_bytes_on_any_threads() {
    let folder = Folder::with(&rows_with(30, 300));
    for options in ["-l holdout", "-l holdout --solver dual", "--l1 cv --penalty-factor a=0 --bounds b=0:"] {
        let bytes = |threads: usize| {
            folder.ok(&format!("{FIT} -t y {options} --threads {threads}"));
            folder.read(MODEL)
        };
        let expected = bytes(1);
        assert!(bytes(8) == expected && bytes(64) == expected, "{options}");
    }
}

#[test]
fn every_rule_finds_a_parabola_in_the_year_for_each_unit() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = "unit,year,y\n".to_owned();
    for unit in 0..12 {
        let bend = normal(&mut rng);
        for year in (2018..=2022).cycle().take(20) {
            let y = bend * f64::from((year - 2020) * (year - 2020)) + 0.05 * normal(&mut rng);
            text += &format!("u{unit},{year},{y}\n");
        }
    }
    let folder = Folder::with(&text);
    for rule in ["gcv", "cv", "loo", "holdout", "evidence"] {
        let fit = folder.fit(&format!("-i t.csv --formula y~unit+unit:year+unit:I(year^2) -l {rule}"));
        assert!(float(fit.get("rmse")) < 0.06, "{rule}: {}", fit.get("rmse"));
    }
}
