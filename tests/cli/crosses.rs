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
