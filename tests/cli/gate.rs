//! What the quality gate refuses and what it lets pass: rare events, columns in every role, groups and classes.

#[cfg(target_os = "linux")]
pub mod kills;
mod luck;
mod publishing;

use arrow::array::ArrayRef;
use fastrand::Rng;
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::support::*;

type Columns = IndexMap<&'static str, ArrayRef>;

const ROWS: usize = 300;

fn deliver(folder: &Folder, day: u64, columns: Columns) {
    folder.parquet(&format!("days/{day:03}.parquet"), &batch(columns));
}

/// The options of a night that validates on the file of `day`.
fn night(day: u64, options: &str) -> String {
    format!("-i days --validate days/{day:03}.parquet {options}")
}

/// A folder in which a model has been published on the files before `day`, the last of which validated it.
fn published(day: u64, options: &str, make: impl Fn(u64) -> Columns) -> Folder {
    let folder = Folder::new();
    (0..day).for_each(|day| deliver(&folder, day, make(day)));
    folder.ok(&night(day - 1, options));
    folder
}

fn with(mut columns: Columns, name: &'static str, values: ArrayRef) -> Columns {
    columns.insert(name, values);
    columns
}

fn drawn(rng: &mut Rng, mut value: impl FnMut(&mut Rng) -> f64) -> Vec<f64> {
    (0..ROWS).map(|_| value(rng)).collect()
}

/// A day with a column for each role.
fn shops(day: u64) -> Columns {
    let rng = &mut Rng::with_seed(day);
    let x = drawn(rng, normal);
    let y = Vec::from_iter(x.iter().map(|x| 10.0 + x + normal(rng)));
    let mut levels = |prefix: &str| texts((0..ROWS).map(|_| format!("{prefix}{}", rng.u8(..3))));
    let mut columns = Columns::from([("shop", levels("s")), ("town", levels("t")), ("note", levels("many words w"))]);
    columns.insert("kind", texts(y.iter().map(|&y| if y > 10.0 { "high" } else { "low" })));
    columns.insert("w", numbers(drawn(rng, |rng| 1.0 + rng.f64())));
    columns.insert("v", vectors(5, &Vec::from_iter((0..ROWS).map(|_| vec![(rng.i32(0..5), rng.f64())]))));
    columns.extend([("x", numbers(x)), ("y", numbers(y))]);
    columns
}

#[test]
fn every_column_is_watched_in_whatever_role() {
    let empty = || texts([""; ROWS]);
    let renamed = || texts((0..ROWS).map(|row| format!("other{}", row % 3)));
    let of_levels = || vec![(empty(), "is empty"), (renamed(), "has new levels in 100%")];
    let roles = [
        ("-t y --features x --by shop", "shop", of_levels()),
        ("-t y --features x --by town,shop --state s", "shop", of_levels()),
        ("--formula y~x+x:town", "town", of_levels()),
        ("--formula y~shop:town+s(x,3):town --state s", "town", of_levels()),
        ("-t y --features x,town --hash town=1000", "town", of_levels()),
        ("-t kind --features x", "kind", of_levels()),
        ("-t kind --features x --solver dual", "kind", of_levels()),
        ("-t kind --features x --state s", "kind", vec![(texts(["low"; ROWS]), "is constant")]),
        ("--formula y~x+missing(town)", "town", vec![(empty(), "is empty")]),
        ("--formula y~x+words(note)", "note", vec![(empty(), "is empty")]),
        ("-t y --features x,v", "v", vec![(vectors(5, &vec![Vec::new(); ROWS]), "is empty")]),
        ("-t y --features x", "y", vec![(numbers([f64::NAN; ROWS]), "is empty")]),
        (
            "-t y --features x --weight w --state s",
            "w",
            vec![(numbers((0..ROWS).map(|k| 1e3 + k as f64)), "has a mean")],
        ),
    ];
    for (options, column, faults) in roles {
        let options = format!("{options} --max-regression 1");
        let folder = published(4, &options, shops);
        deliver(&folder, 5, shops(5));
        for (values, cause) in faults {
            deliver(&folder, 4, with(shops(4), column, values));
            let cause = format!("004.parquet, {column} {cause}");
            // With state, the second run has the file's tally from there.
            for _ in 0..1 + usize::from(options.contains("--state")) {
                folder.fails(&night(5, &options), 4, &[&cause]);
            }
        }
        deliver(&folder, 4, shops(4));
        assert_eq!(folder.json(&night(5, &options))["shifts"], json!([]), "{options}");
    }
}

#[test]
fn a_file_with_no_usable_row_needs_one_force() {
    for (options, column) in [("", "y"), ("--missing drop", "x")] {
        let options = format!("-t y --features x {options}");
        let folder = published(4, &options, shops);
        deliver(&folder, 4, with(shops(4), column, numbers([f64::NAN; ROWS])));
        folder.fails(&night(3, &options), 4, &["004.parquet", "is empty"]);
        folder.ok(&night(3, &format!("{options} --force")));
        for day in 5..8 {
            deliver(&folder, day, shops(day));
            folder.ok(&night(day, &options));
        }
    }
}

#[test]
fn one_event_on_the_same_row_is_no_copy_unless_the_rest_agrees_too() {
    let of_numbers = || numbers((0..ROWS).map(|row| f64::from(row == 7)));
    let of_labels = || texts((0..ROWS).map(|row| if row == 7 { "fraud" } else { "fine" }));
    for target in [of_numbers(), of_labels()] {
        let day = |day: u64| with(shops(day), "y", target.clone());
        let options = "-t y --features x,town";
        let folder = published(2, options, day);
        deliver(&folder, 2, day(2));
        // Nor are they the same validation rows.
        assert_eq!(folder.json(&night(2, options))["validation"][0]["best_rmse"], Value::Null);
        deliver(&folder, 3, day(2));
        folder.fails(&night(3, options), 4, &["003.parquet, y is a copy"]);
    }
    // Targets that take many values are proof by themselves.
    let folder = published(3, "-t y --features x", shops);
    deliver(&folder, 3, with(shops(3), "y", shops(2)["y"].clone()));
    folder.fails(&night(3, "-t y --features x"), 4, &["003.parquet, y is a copy"]);
}

/// A month in which it rains in the share `wet` of the rows.
fn weather(month: u64, wet: f64) -> Columns {
    let rng = &mut Rng::with_seed(month);
    let rain = drawn(rng, |rng| if rng.f64() < wet { -3.0 * rng.f64().ln() } else { 0.0 });
    let calls = drawn(rng, |rng| (0..40).filter(|_| rng.f64() < 0.1).count() as f64);
    let sale = drawn(rng, |rng| f64::from(rng.f64() < 0.3));
    let y = numbers((0..ROWS).map(|row| 0.1 * rain[row] + calls[row] + sale[row] + normal(rng)));
    Columns::from([("rain", numbers(rain)), ("calls", numbers(calls)), ("sale", numbers(sale)), ("y", y)])
}

#[test]
fn a_dry_month_is_published_and_a_count_that_becomes_0_is_not() {
    const WET: [f64; 14] = [0.3, 0.45, 0.2, 0.12, 0.35, 0.25, 0.15, 0.4, 0.0, 0.004, 0.1, 0.0, 0.7, 0.3];
    let month = |month: u64| weather(month, WET[month as usize]);
    let folder = published(8, "--state s", month);
    for column in ["calls", "sale"] {
        deliver(&folder, 8, with(weather(8, 0.3), column, numbers([0.0; ROWS])));
        folder.fails(&night(8, "--state s"), 4, &[&format!("{column} is constant at 0")]);
    }
    let in_other_units = weather(8, 0.3)["rain"].clone();
    let in_other_units = arrow::compute::kernels::numeric::mul(&in_other_units, &numbers([25.4; ROWS])).unwrap();
    deliver(&folder, 8, with(weather(8, 0.3), "rain", in_other_units));
    folder.fails(&night(8, "--state s"), 4, &["rain has a spread", "another unit"]);
    for day in 8..14 {
        deliver(&folder, day, month(day));
        folder.ok(&night(day, "--state s"));
    }
}

#[test]
fn a_column_far_from_0_does_not_drift_by_rounding() {
    let day = |day: u64| with(shops(day), "x", numbers((0..ROWS).map(|row| 1_234_567_891.0 + (row % 7) as f64)));
    let folder = published(3, "-t y --features x", day);
    assert_eq!(folder.json(&night(2, "-t y --features x"))["shifts"], json!([]));
}

/// A month of 40 stores, of which the first three are small. Their sales are `factor` times what they should be.
fn stores(month: u64, factor: f64) -> Columns {
    let rng = &mut Rng::with_seed(month);
    let store = |row: usize| row % 40;
    let x = Vec::from_iter((0..1200).map(|_| normal(rng)));
    let size = |row: usize| if store(row) < 3 { factor } else { 100.0 };
    let y = numbers((0..1200).map(|row| size(row) * (20.0 + x[row] + normal(rng))));
    Columns::from([("store", texts((0..1200).map(|row| format!("s{}", store(row))))), ("x", numbers(x)), ("y", y)])
}

fn refused_groups(folder: &Folder, arguments: &str) -> Vec<String> {
    let run = folder.run(&format!("{arguments} --json"));
    let summary: Value = serde_json::from_str(&run.out).unwrap();
    run.failed(4, &["3 of 40 groups", "s0 (", "s1 (", "s2 ("]);
    let groups = summary["validation"][0]["groups_refused"].as_array().unwrap();
    let mut names = Vec::from_iter(groups.iter().map(|group| group["group"].as_str().unwrap().to_owned()));
    names.sort();
    names
}

#[test]
fn small_groups_that_go_wrong_are_refused_and_named() {
    let options = "--by store --state s";
    let folder = published(7, options, |month| stores(month, 1.0));
    deliver(&folder, 8, stores(8, 1.0));
    // As a training file and as the validation file.
    for validated in [8, 7] {
        deliver(&folder, 7, stores(7, 0.0));
        folder.fails(&night(validated, options), 4, &["007.parquet, y is constant", "3 groups: s0, s1, s2"]);
        deliver(&folder, 7, stores(7, 3.0));
        assert_eq!(refused_groups(&folder, &night(validated, options)), ["s0", "s1", "s2"]);
    }
    // Stores that did close are accepted once.
    deliver(&folder, 7, stores(7, 0.0));
    folder.ok(&night(8, &format!("{options} --force")));
    for month in 9..12 {
        deliver(&folder, month, stores(month, 1.0));
        assert_eq!(folder.json(&night(month, options))["validation"][0]["groups_judged"], 40);
    }
}

#[test]
fn a_group_is_held_to_its_best_on_the_same_rows() {
    let folder = published(7, "--by store", |month| stores(month, 1.0));
    // Each month adds less to the bias than chance allows.
    let is_refused = |&month: &u64| {
        deliver(&folder, month, stores(month, 1.0 + 0.02 * (month - 6) as f64));
        folder.run(&night(6, "--by store")).code == Some(4)
    };
    let refused = (7..30).find(is_refused).unwrap();
    assert!(refused > 8, "{refused}");
    folder.fails(&night(6, "--by store"), 4, &["of 40 groups"]);
}

#[test]
fn a_group_whose_labels_are_swapped_is_refused() {
    let month = |month: u64, is_swapped: bool| {
        let rng = &mut Rng::with_seed(month);
        let x = Vec::from_iter((0..2400).map(|_| normal(rng)));
        let y = texts((0..2400).map(|row| if (x[row] > 0.0) != (is_swapped && row % 80 < 3) { "up" } else { "down" }));
        let store = texts((0..2400).map(|row| format!("s{}", if row % 80 < 3 { row % 80 } else { 3 + row % 37 })));
        Columns::from([("store", store), ("x", numbers(x)), ("y", y)])
    };
    let folder = published(2, "--by store", |day| month(day, false));
    deliver(&folder, 0, month(0, true));
    assert_eq!(refused_groups(&folder, &night(1, "--by store")), ["s0", "s1", "s2"]);
}

#[test]
fn the_verdict_does_not_depend_on_the_threads() {
    let folder = Folder::new();
    (0..40).for_each(|day| folder.parquet(&format!("v/{day}.parquet"), &batch(shops(day))));
    folder.parquet("t.parquet", &batch(shops(100)));
    let models = [1, 8, 64].map(|threads| {
        let options = "-t kind --features x,town --by shop --weight w";
        folder.ok(&format!("-i t.parquet --validate v {options} --threads {threads} -o {threads}.json"));
        folder.text(&format!("{threads}.json"))
    });
    assert!(models[0].contains("best_auc") && models.iter().all(|model| *model == models[0]));
}

#[test]
fn a_model_of_version_1_serves_as_the_old_model() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1");
    let folder = Folder::new();
    folder.shell(&format!("cp {stored}/tables/*.csv . && cp {stored}/models/levels.json {MODEL}")).ok();
    let (old, night) = (folder.read(MODEL), format!("-i first.csv --validate second.csv --like {MODEL}"));
    folder.fails(&format!("{night} -l 1e9"), 4, &["the old model's"]);
    folder.ok(&format!("{night} --max-regression 1"));
    assert!(folder.read(&format!("{MODEL}.previous")) == old);
}

#[test]
fn a_profile_of_version_2_still_tells_good_files_from_bad() {
    let folder = published(8, "", |month| weather(month, 0.05 + 0.05 * month as f64));
    let mut model: Value = serde_json::from_slice(&folder.read(MODEL)).unwrap();
    model["version"] = json!(2);
    model["profile"].as_object_mut().unwrap().remove("oddities").unwrap();
    for column in model["profile"]["columns"].as_array_mut().unwrap() {
        column.as_object_mut().unwrap().remove("varying").unwrap();
    }
    folder.write(MODEL, model.to_string());
    for column in ["calls", "sale"] {
        deliver(&folder, 8, with(weather(8, 0.3), column, numbers([0.0; ROWS])));
        folder.fails(&night(8, ""), 4, &[&format!("{column} is constant at 0")]);
    }
    deliver(&folder, 8, weather(8, 0.0));
    folder.ok(&night(8, ""));
}

#[test]
fn groups_with_a_skewed_target_raise_no_false_alarm() {
    let folder = Folder::new();
    let mut rng = fastrand::Rng::with_seed(11);
    for night in 0..14 {
        let rows = (0..1500).map(|_| {
            let x = normal(&mut rng);
            format!("s{},{x},{}\n", rng.u32(..40), (1.5 * normal(&mut rng) + 0.5 * x).exp())
        });
        folder.write(&format!("days/{night:02}.csv"), format!("store,x,y\n{}", String::from_iter(rows)));
        if night >= 3 {
            let run = folder.run(&format!("-i days --by store --validate days/{night:02}.csv --force --json"));
            let summary: serde_json::Value = serde_json::from_str(&run.ok()).unwrap();
            assert_eq!(summary["validation"][0]["groups_judged"], 40);
            let refused = &summary["validation"][0]["groups_refused"];
            assert!(refused.as_array().is_none_or(Vec::is_empty), "night {night}: {refused}");
        }
    }
}

#[test]
fn the_best_score_is_not_held_against_a_model_with_other_weights() {
    let folder = Folder::new();
    for (name, seed) in [("t.csv", 1), ("v.csv", 2)] {
        let mut rng = fastrand::Rng::with_seed(seed);
        let rows = (0..400).map(|row| {
            let (x, weight) = (normal(&mut rng), if row % 2 == 0 { 10.0 } else { 1.0 });
            format!("{x},{weight},{}\n", 9.0 * x + weight / 10.0 * normal(&mut rng))
        });
        folder.write(name, format!("x,w,y\n{}", String::from_iter(rows)));
    }
    folder.ok("-i t.csv --exclude w --validate v.csv");
    folder.ok("-i t.csv --weight w --validate v.csv");
}
