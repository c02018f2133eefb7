//! Crosses of numbers that are far from 0, or have gaps. `python/tests/test_crosses.py` holds them to NumPy's designs.

use serde_json::Value;

use crate::support::*;

fn first(summary: &Value, key: &str) -> f64 {
    float(&summary["targets"][0][key])
}

/// Five years of each of 334 units, with a parabola of its own.
fn parabolas() -> String {
    let mut text = "unit,year,y\n".to_owned();
    for unit in 0..334 {
        for year in 2018..=2022 {
            text += &format!("u{unit},{year},{}\n", unit % 3 * (year - 2020) * (year - 2020));
        }
    }
    text
}

#[test]
fn a_parabola_in_the_year_for_each_unit_is_exact_past_a_thousand_levels() {
    let folder = Folder::with(&parabolas());
    let expected = Vec::from_iter((0..334).flat_map(|unit| [4, 1, 0, 1, 4].map(|square| f64::from(unit % 3 * square))));
    for way in ["-i t.csv", "-i t.csv --precise", "-i - < t.csv"] {
        folder.shell(&format!("ridge-stream {way} --formula 'y~unit+unit:year+unit:I(year^2)' -l 0")).ok();
        assert_within(&folder.predict("-i t.csv")[0], &expected, 1e-7);
    }
}

#[test]
fn the_default_lambdas_go_low_enough_for_a_few_minutes_in_epoch_seconds() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = "t,g,h,y\n".to_owned();
    for _ in 0..3000 {
        let (second, g, h) = (rng.i32(-300..300), rng.i32(0..4), rng.i32(0..3));
        let y = f64::from(second * (g - h)) / 50.0 + normal(&mut rng);
        text += &format!("{},g{g},h{h},{y}\n", 1_700_000_000 + second);
    }
    let folder = Folder::with(&text);
    let fit = "--formula y~g*t+h*t --json";
    for run in [folder.run(&format!("-i t.csv {fit}")), folder.pipe(&format!("-i - {fit}"), text.as_bytes())] {
        assert_within(&[first(&serde_json::from_str(&run.ok()).unwrap(), "rmse")], &[1.0], 0.04);
    }
}

/// 5,000 rows with a slope in the year for each town, and noise of 1. The first `gaps` lack the year, which was 2005.
fn towns(gaps: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut text = "yr,town,y\n".to_owned();
    for row in 0..5000 {
        let (year, town) = (if row < gaps { 2005 } else { rng.i32(2000..=2010) }, rng.i32(0..3));
        let y = f64::from(10 * town + (year - 2005) * (town - 1)) + normal(&mut rng);
        text += &format!("{},t{town},{y}\n", if row < gaps { String::new() } else { year.to_string() });
    }
    text
}

#[test]
fn gaps_in_a_crossed_number_take_one_pass_by_every_route() {
    for gaps in [5, 250] {
        let folder = Folder::with(&towns(gaps));
        let fit = folder.fit("-i t.csv --formula y~yr*town");
        assert_eq!(fit.summary["passes"], 1);
        assert_eq!(fit.summary["targets"][0]["elimination"]["levels"], 3);
        assert_within(&[first(&fit.summary, "rmse")], &[1.0], 0.03);
        let expected = folder.predict("-i t.csv");

        folder.pipe("-i - --formula y~yr*town", &folder.read("t.csv")).ok();
        assert_within(&folder.predict("-i t.csv")[0], &expected[0], 1e-4);
        folder.ok("scan -i t.csv --formula y~yr*town -o t.moments");
        folder.fit("-i t.moments");
        assert_within(&folder.predict("-i t.csv")[0], &expected[0], 1e-4);
    }
}

#[test]
fn crosses_with_gaps_give_the_same_bytes_on_any_threads() {
    let folder = Folder::new();
    for (gaps, name) in [(4990, "a"), (0, "b"), (250, "c")] {
        folder.write(&format!("all/{name}.csv"), towns(gaps));
    }
    let fit = "-i all --formula y~yr*town+yr:log(yr) -l cv --lambda-grid 1e-6,1";
    folder.ok(&format!("{fit} --threads 1"));
    let bytes = folder.read(MODEL);
    for more in ["--threads 8 --state state", "--threads 64 --state state"] {
        folder.ok(&format!("{fit} {more}"));
        assert_eq!(folder.read(MODEL), bytes, "{more}");
    }
}

/// The error of the default fit on the truth behind `training`, whose rows are a unit, a year, the truth and its noise.
fn default_error(training: &[(usize, f64, f64, f64)], new: &[(usize, f64, f64, f64)], shift: f64, fit: &str) -> f64 {
    let table = |rows: &[(usize, f64, f64, f64)]| {
        let lines = rows.iter().map(|(unit, x, truth, noise)| format!("u{unit},{},{}\n", x + shift, truth + noise));
        "unit,year,y\n".to_owned() + &String::from_iter(lines)
    };
    let folder = Folder::with(&table(training));
    folder.write("new.csv", table(new));
    folder.shell(fit).ok();
    let errors = folder.predict("-i new.csv").remove(0).into_iter().zip(new).map(|(found, row)| found - row.2);
    (errors.map(|error| error * error).sum::<f64>() / new.len() as f64).sqrt()
}

#[test]
fn the_default_fits_noisy_parabolas_in_the_year_by_every_route() {
    let mut rng = fastrand::Rng::with_seed(4);
    for units in [30, 334] {
        let mut rows = Vec::new();
        for (unit, x) in (0..units).flat_map(|unit| [-2.0, -1.0, 0.0, 1.0, 2.0].map(|x| (unit, x))) {
            rows.push((unit, x, (unit % 3) as f64 * x * x, 0.05 * normal(&mut rng)));
        }
        let formula = "--formula 'y~unit+unit:year+unit:I(year^2)'";
        for fit in [
            format!("ridge-stream -i t.csv {formula}"),
            format!("ridge-stream -i - {formula} < t.csv"),
            format!("ridge-stream scan -i t.csv {formula} -o t.moments && ridge-stream -i t.moments"),
        ] {
            assert!(default_error(&rows, &rows, 2020.0, &fit) < 0.04, "{fit}");
        }
    }
}

#[test]
fn the_default_predicts_alike_wherever_a_crossed_number_has_its_zero() {
    let mut rng = fastrand::Rng::with_seed(5);
    for (units, slope) in [(40, 1.0), (40, 0.0), (520, 1.0)] {
        let lines = Vec::from_iter((0..units).map(|_| (0.3 * normal(&mut rng), slope * normal(&mut rng))));
        let row = |number: usize| {
            let (x, (level, slope)) = (normal(&mut rng), lines[number % units]);
            (number % units, x, level + (1.0 + slope) * x, normal(&mut rng))
        };
        let rows = Vec::from_iter((0..6 * units).map(row));
        let (training, new) = rows.split_at(3 * units);
        let errors = [0.0, 3.0, 2020.0, 1e6]
            .map(|shift| default_error(training, new, shift, "ridge-stream -i t.csv --formula y~unit*year"));
        assert_close(&errors, &[errors[0]; 4], 0.01);
    }
}

#[test]
fn the_solvers_with_one_lambda_refuse_to_search_for_it_with_a_cross_far_from_zero() {
    let folder = Folder::with(&towns(0));
    for solver in ["dual", "gradient"] {
        folder.fails(&format!("-i t.csv --formula y~town:yr --solver {solver}"), 1, &["yr is far from 0", "I(year"]);
    }
}

#[test]
fn a_curve_crossed_with_a_year_predicts_as_with_the_year_centred() {
    let rows = |seed: u64, count: usize, origin: f64| {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut text = "a,x,y\n".to_owned();
        for _ in 0..count {
            let (a, x) = (normal(rng), f64::from(rng.i8(-4..=4)));
            text += &format!("{a},{},{}\n", origin + x, (2.0 * a).sin() + 0.3 * a.cos() * x + 0.2 * normal(rng));
        }
        text
    };
    for count in [150, 3000] {
        let [centred, errors @ ..] = [0.0, 2020.0, -1e9].map(|origin| {
            let folder = Folder::with(&rows(1, count, origin));
            folder.write("new.csv", rows(2, 1000, origin));
            let features = folder.fit("-i t.csv --formula y~s(a)*x").model["features"].to_string();
            assert_eq!(features.contains("I(x"), origin != 0.0, "{features}");
            float(&folder.json("evaluate -i new.csv")["targets"][0]["rmse"])
        });
        assert!(centred < 0.3);
        assert_close(&errors, &[centred; 2], 0.03);
    }
}
