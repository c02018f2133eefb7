//! What the gate puts down to the luck of the validation rows, and what it does not.

use fastrand::Rng;

use crate::support::*;

/// Rows in which a high x makes an event likely, which is spelled `yes`. With `is_damaged`, the file has another x.
fn events(seed: u64, rows: usize, [no, yes]: [&str; 2], is_damaged: bool) -> String {
    let rng = &mut Rng::with_seed(seed);
    let mut text = "x,z,y\n".to_owned();
    for _ in 0..rows {
        let [x, z, noise, other] = [(); 4].map(|()| normal(rng));
        let y = if x + 0.4 * z + 0.5 * noise > 2.1 { yes } else { no };
        text += &format!("{},{z},{y}\n", if is_damaged { other } else { x });
    }
    text
}

#[test]
fn a_target_with_two_values_is_ranked_however_it_is_written() {
    let mut aucs = Vec::new();
    for (values, ranked) in [(["no", "yes"], "yes"), (["0", "1"], "y"), (["false", "true"], "y"), (["-3", "8"], "y")] {
        let folder = Folder::new();
        folder.write("t.csv", events(1, 3000, values, false));
        folder.write("v.csv", events(2, 300, values, false));
        aucs.push(float(&folder.json("-i t.csv --validate v.csv")["validation"][0]["auc"][ranked]));
        for seed in 3..6 {
            folder.write("t.csv", events(seed, 3000, values, true));
            folder.fails("-i t.csv --validate v.csv", 4, &["is worse"]);
            folder.write("t.csv", events(seed, 3000, values, false));
            folder.ok("-i t.csv --validate v.csv");
        }
    }
    assert!(aucs[0] > 0.9 && aucs.iter().all(|auc| (auc - aucs[0]).abs() < 1e-12), "{aucs:?}");
}

/// A day of 60 rows. Its x has a level of its own, and its errors have one with the spread `common`.
fn day(seed: u64, common: f64, slope: f64) -> String {
    let rng = &mut Rng::with_seed(seed);
    let (level, error) = (normal(rng), common * normal(rng));
    let mut text = "x,y\n".to_owned();
    for _ in 0..60 {
        let x = level + normal(rng);
        text += &format!("{x},{}\n", slope * x + error + normal(rng));
    }
    text
}

#[test]
fn days_whose_rows_err_together_raise_no_false_alarm() {
    let folder = Folder::new();
    let mut unlucky = 0;
    for night in 0..40 {
        folder.write(&format!("days/{night:02}.csv"), day(night, 2.0, 1.0));
        if night >= 6 {
            let verdict = &folder.json(&format!("-i days --validate days/{night:02}.csv"))["validation"][0];
            let best_rival = float(&verdict["mean_rmse"]).min(verdict["previous_rmse"].as_f64().unwrap_or(f64::MAX));
            unlucky += usize::from(float(&verdict["rmse"]) > 1.05 * best_rival);
        }
    }
    assert!(unlucky >= 5, "{unlucky}");
    for night in 0..39 {
        folder.write(&format!("days/{night:02}.csv"), day(night, 2.0, -2.0));
    }
    folder.fails("-i days --validate days/39.csv", 4, &["is worse"]);
}

#[test]
fn no_luck_of_a_day_excuses_an_error_that_is_far_greater() {
    let mut far_worse = 0;
    for seed in 0..12 {
        let folder = Folder::new();
        for night in 0..6 {
            folder.write(&format!("days/{night}.csv"), day(10 * seed + night, 4.0, 3.0));
        }
        let usual = float(folder.fit("-i days").get("rmse"));
        folder.write("days/6.csv", day(10 * seed + 6, 20.0, 3.0));
        folder.write("v.csv", day(10 * seed + 7, 4.0, 3.0));
        let run = folder.run("-i days --validate v.csv --json");
        let verdict = &serde_json::from_str::<serde_json::Value>(&run.out).unwrap()["validation"][0];
        let previous = float(&verdict["previous_rmse"]);
        if float(&verdict["rmse"]) > previous + 0.21 * previous.max(usual) {
            far_worse += 1;
            assert_eq!(verdict["passed"], false, "{verdict}");
        }
    }
    assert!(far_worse >= 2, "{far_worse}");
}

#[test]
fn independent_rows_get_just_the_tolerance_however_few_they_are() {
    let mut refused = 0;
    for seed in 0..12 {
        let folder = Folder::new();
        for night in 0..5 {
            folder.write(&format!("days/{night}.csv"), day(10 * seed + night, 0.0, 3.0));
        }
        folder.ok("-i days --validate days/4.csv");
        folder.write("days/4.csv", day(10 * seed + 4, 0.0, 1.5));
        folder.write("days/5.csv", day(10 * seed + 5, 0.0, 3.0));
        let run = folder.run("-i days --validate days/5.csv --json");
        let verdict = &serde_json::from_str::<serde_json::Value>(&run.out).unwrap()["validation"][0];
        let is_worse = float(&verdict["rmse"]) > 1.05 * float(&verdict["previous_rmse"]);
        assert_eq!(verdict["passed"], !is_worse, "{verdict}");
        refused += usize::from(is_worse);
    }
    assert!(refused >= 4, "{refused}");
}
