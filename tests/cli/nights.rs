//! Retraining that is left alone: tables that change, drift, the floor, forcing and rolling back.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Float64Type};
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::support::*;

type Columns = IndexMap<&'static str, ArrayRef>;

/// One day's trips. The noise differs from day to day by up to a factor of 2.
fn trips(day: u64, rows: usize) -> Columns {
    let mut rng = fastrand::Rng::with_seed(day);
    let noise = 1.0 + rng.f64();
    let [minutes, wind, load] = [(30.0, 10.0), (0.0, 1.0), (5.0, 2.0)]
        .map(|(mean, spread)| Vec::from_iter((0..rows).map(|_| mean + spread * normal(&mut rng))));
    let stops = Vec::from_iter((0..rows).map(|_| rng.i64(0..6)));
    let depots = Vec::from_iter((0..rows).map(|_| rng.u64(..4 + day % 100 / 5)));
    let y = (0..rows).map(|row| {
        minutes[row] + 2.0 * wind[row] + stops[row] as f64 + (depots[row] % 2) as f64 + noise * normal(&mut rng)
    });
    let y = numbers(y);
    Columns::from([
        ("minutes", numbers(minutes)),
        ("wind", numbers(wind)),
        ("load", numbers(load)),
        ("stops", Arc::new(Int64Array::from(stops))),
        ("depot", texts(depots.iter().map(|depot| format!("d{depot}")))),
        ("y", y),
    ])
}

fn times(column: &ArrayRef, factor: f64) -> ArrayRef {
    arrow::compute::kernels::numeric::mul(column, &arrow::array::Float64Array::new_scalar(factor)).unwrap()
}

fn delivered(day: u64) -> Columns {
    as_written_on(day, trips(day, if day == 11 { 0 } else { 300 }))
}

/// Trips as upstream writes them by that day: with a new column, then another type, another name, and a column less.
fn as_written_on(day: u64, mut columns: Columns) -> Columns {
    if day >= 7 {
        columns.insert("toll", trips(1000 + day, columns["y"].len())["load"].clone());
    }
    if day >= 9 {
        columns["stops"] = cast(&columns["stops"], DataType::Float32);
    }
    if day >= 14 {
        let wind = columns.shift_remove("wind").unwrap();
        columns.insert("gust", wind);
    }
    if day >= 17 {
        columns.shift_remove("load");
    }
    columns
}

/// The bad file that first comes on some days, and what its refusal must say.
fn spoilt(day: u64) -> Option<(Columns, &'static str)> {
    let good = delivered(day);
    let with = |name: &'static str, values: ArrayRef| good.clone().into_iter().chain([(name, values)]).collect();
    Some(match day {
        20 => (delivered(19), "20.parquet, y is a copy, in all 300 rows, of that of days/19.parquet"),
        23 => (with("minutes", times(&good["minutes"], 60.0)), "23.parquet, minutes has a mean of 1"),
        25 => (with("y", times(&good["y"], 0.01)), "25.parquet, y has a spread of 0.1"),
        28 => (with("minutes", numbers([f64::NAN; 300])), "28.parquet, minutes is empty"),
        30 => (good.into_iter().filter(|(name, _)| *name != "depot").collect(), "30.parquet, depot has vanished"),
        31 => (
            with("depot", texts((0..300).map(|row| format!("D{}", row % 5)))),
            "31.parquet, depot has new levels in 100%",
        ),
        32 => (with("stops", numbers([0.0; 300])), "32.parquet, stops is constant"),
        _ => return None,
    })
}

fn deliver(folder: &Folder, day: u64, columns: Columns) {
    folder.parquet(&format!("days/{day:02}.parquet"), &batch(columns));
}

#[test]
fn thirty_nights_publish_what_is_ordinary_and_refuse_what_is_bad() {
    let folder = Folder::new();
    (1..=3).for_each(|day| deliver(&folder, day, delivered(day)));
    let mut options = "-i days --state state --validate latest.parquet".to_owned();
    let mut unread = 3;
    for night in 4..34 {
        // Day 12 comes a night late.
        let days = match night {
            12 => vec![],
            13 => vec![12, 13],
            _ => vec![night],
        };
        unread += days.len();
        days.into_iter().for_each(|day| deliver(&folder, day, delivered(day)));
        folder.parquet("latest.parquet", &batch(as_written_on(night, trips(night + 100, 300))));
        if night == 14 {
            folder.fails(&options, 1, &["14.parquet", "--rename gust=wind", "--exclude wind"]);
            options += " --rename gust=wind";
        }
        if night == 17 {
            folder.fails(&options, 4, &["17.parquet, load has vanished"]);
            options += " --exclude load";
            unread -= 1;
        }

        if let Some((bad, cause)) = spoilt(night) {
            deliver(&folder, night, bad);
            // The second time its moments come from the state.
            folder.fails(&options, 4, &[cause]);
            folder.fails(&options, 4, &[cause]);
            deliver(&folder, night, delivered(night));
        }

        let before = std::fs::read(folder.path(MODEL)).ok();
        let fit = folder.fit(&options);
        assert_eq!(fit.summary["files_read"], std::mem::take(&mut unread), "night {night}");
        assert_eq!(std::fs::read(folder.path(&format!("{MODEL}.previous"))).ok(), before);
        let fresh = options.replace("--state state --validate latest.parquet", "-o fresh.json");
        folder.ok(&fresh);
        let fresh: Value = serde_json::from_slice(&folder.read("fresh.json")).unwrap();
        assert_eq!(
            (&fresh["targets"], &fresh["profile"]),
            (&fit.model["targets"], &fit.model["profile"]),
            "night {night}"
        );
        if night == 8 {
            assert_eq!(fit.summary["columns_lacking"], json!([{"name": "toll", "files": 6}]));
        }
        if night == 17 {
            assert_eq!(fit.summary["validation"][0]["previous_lacked"], json!(["load"]));
        }
    }
    // The excluded column may leave the window altogether.
    (1..17).for_each(|day| std::fs::remove_file(folder.path(&format!("days/{day:02}.parquet"))).unwrap());
    assert_eq!(folder.fit(&options).summary["files_read"], 0);
}

#[test]
fn a_column_that_a_file_lacks_is_missing_there_in_every_solver() {
    let folder = Folder::new();
    for day in 1..=3 {
        let mut lacking = trips(day, 50);
        let mut nulls = lacking.clone();
        if day == 2 {
            lacking.retain(|name, _| !["wind", "depot"].contains(name));
            nulls.extend([("wind", numbers([f64::NAN; 50])), ("depot", texts([""; 50]))]);
        }
        folder.write(&format!("lacking/{day}.csv"), csv_of(&batch(lacking)));
        folder.parquet(&format!("nulls/{day}.parquet"), &batch(nulls));
    }
    for options in
        ["", "--solver dual", "--interactions", "--missing drop", "--formula y~.+s(wind,3)+missing(wind)+depot:load"]
    {
        let [lacking, nulls] = ["lacking", "nulls"].map(|input| folder.fit(&format!("-i {input} -l 2 {options}")));
        assert_close(&lacking.answer(), &nulls.answer(), 1e-9);
    }
    folder.fails("predict -i lacking -o -", 1, &["2.csv", "lacks the column"]);
}

#[test]
fn a_strange_file_is_an_error_unless_it_is_outside_the_window() {
    let folder = Folder::new();
    for day in 2..=3 {
        folder
            .write(&format!("d/{day}.csv"), format!("t,a,b,c,y\n2025-01-0{day},1,2,3,4\n2025-01-0{day},2,1,1,{day}\n"));
    }
    for (strange, cause) in
        [("t,a,b,c\n2025-01-01,1,2,3\n", "lacks the column"), ("t,y\n2025-01-01,1\n", "shares only 2 of 5")]
    {
        folder.write("d/1.csv", strange);
        folder.fails("-i d --time-column t -l 1", 1, &["1.csv", cause]);
        assert_eq!(folder.fit("-i d --time-column t -l 1 --since 2025-01-02").model["rows"], 4);
    }
}

#[test]
fn files_that_differ_by_nature_raise_no_alarm() {
    let folder = Folder::new();
    for (number, currency) in [1.0, 150.0, 0.8, 20.0, 1300.0, 7.0, 0.3, 90.0].into_iter().enumerate() {
        let mut columns = trips(number as u64, 200);
        columns["load"] = times(&columns["load"], currency);
        columns["depot"] = texts((0..200).map(|row| format!("{number}-{}", row % 3)));
        columns.insert("country", texts(vec![format!("c{number}"); 200]));
        deliver(&folder, number as u64, columns);
        if number >= 3 {
            folder.ok(&format!("-i days --validate days/{number:02}.parquet --max-regression 0.5"));
        }
    }
}

#[test]
fn the_floor_holds_on_the_first_night_and_force_goes_past_it() {
    let folder = Folder::new();
    deliver(&folder, 1, trips(1, 300));
    let mut noisy = trips(2, 300);
    noisy["y"] = arrow::compute::kernels::numeric::add(&noisy["y"], &times(&trips(3, 300)["wind"], 12.0)).unwrap();
    let mut unrelated = trips(2, 300);
    unrelated["y"] = trips(3, 300)["y"].clone();
    for (rows, code, cause) in
        [(noisy, 4, "over 5 times"), (unrelated, 4, "the training mean's"), (trips(2, 29), 1, "--validate has 29")]
    {
        folder.parquet("v.parquet", &batch(rows));
        folder.fails("-i days --validate v.parquet", code, &[cause]);
        if code == 4 {
            assert!(folder.ok("-i days --validate v.parquet --force -o forced.json").contains("FORCED"));
        }
    }
}

#[test]
fn small_steps_do_not_add_up_until_force_resets_the_best() {
    let folder = Folder::new();
    deliver(&folder, 1, trips(1, 1000));
    folder.parquet("v.parquet", &batch(trips(2, 1000)));
    let fit = |lambda: u32| format!("-i days --validate v.parquet --max-regression 0.1 -l {lambda}");
    let error_of =
        |lambda: u32| float(&folder.json(&format!("{} -o alone{lambda}.json", fit(lambda)))["validation"][0]["rmse"]);
    let steps = Vec::from_iter((0..16).map(|step| (10 * step, error_of(10 * step))));
    assert!(steps.windows(2).all(|pair| pair[1].1 < 1.1 * pair[0].1));
    let best = steps.iter().map(|step| step.1).fold(f64::INFINITY, f64::min);
    let refused = steps.iter().position(|step| step.1 > 1.1 * best).unwrap();
    steps[..refused].iter().for_each(|step| drop(folder.ok(&fit(step.0))));
    folder.fails(&fit(steps[refused].0), 4, &["the best published", "--force"]);
    assert_eq!(folder.json(&(fit(steps[refused].0) + " --force"))["forced"], true);
    folder.ok(&fit(steps[refused + 1].0));
}

/// A folder with a model published on days 1 to 5, and the options for a night.
fn published(options: &str) -> (Folder, impl Fn(u64) -> String) {
    let folder = Folder::new();
    let night = move |day: u64| format!("-i days --validate days/{day:02}.parquet --max-regression 0.5 {options}");
    for day in 1..=6 {
        deliver(&folder, day, trips(day, 300));
        if day > 4 {
            folder.ok(&night(day));
        }
    }
    (folder, night)
}

fn in_seconds(day: u64) -> Columns {
    let mut columns = trips(day, 300);
    columns["load"] = times(&columns["load"], 60.0);
    columns
}

#[test]
fn a_standing_rename_excuses_nothing_and_one_force_is_enough() {
    let (folder, night) = published("--rename cargo=load");
    deliver(&folder, 7, in_seconds(7));
    folder.fails(&night(7), 4, &["07.parquet, load has a mean"]);
    folder.ok(&format!("{} --force", night(7)));
    for day in 8..=10 {
        deliver(&folder, day, in_seconds(day));
        folder.ok(&night(day));
    }
}

#[test]
fn a_day_that_comes_twice_or_all_but_empty_is_refused_at_once() {
    let (folder, night) = published("");
    let before = folder.read(&format!("{MODEL}.previous"));
    folder.ok(&night(6));
    assert!(folder.read(&format!("{MODEL}.previous")) == before);
    deliver(&folder, 7, trips(6, 300));
    folder.fails(&night(7), 4, &["07.parquet, y is a copy"]);
    let mut columns = trips(7, 300);
    columns["load"] = numbers((0..300).map(|row| if row < 2 { 5.0 } else { f64::NAN }));
    deliver(&folder, 7, columns);
    folder.fails(&night(7), 4, &["07.parquet, load is missing in 99%"]);
}

/// One day's sales, with so many rows for each of so many stores. Some stores have no price on some days.
fn sales(day: u64, stores: usize, rows_each: usize) -> Columns {
    let mut rng = fastrand::Rng::with_seed(day);
    let rows = stores * rows_each;
    let prices = Vec::from_iter((0..rows).map(|_| 10.0 + normal(&mut rng)));
    let y = Vec::from_iter((0..rows).map(|row| (row % stores % 3) as f64 * prices[row] + normal(&mut rng)));
    Columns::from([
        ("t", texts(vec![format!("2025-01-{day:02}"); rows])),
        ("store", texts((0..rows).map(|row| format!("s{}", row % stores)))),
        ("price", numbers(prices.into_iter().map(|price| if rng.u8(..20) == 0 { f64::NAN } else { price }))),
        ("sky", texts((0..rows).map(|_| ["sun", "rain", "snow"][rng.usize(..3)]))),
        ("w", numbers((0..rows).map(|_| 0.5 + rng.f64()))),
        ("y", numbers(y)),
    ])
}

#[test]
fn a_night_of_one_row_for_each_store_reads_one_file_and_keeps_only_sums() {
    // The stores and the rows of each, on the nights after the 12th. Files that are cached come between those that are not.
    let nights = [(110, 1), (120, 1), (110, 66), (120, 1), (20, 2), (120, 7), (120, 1)];
    for options in [
        "--features price",
        "--features price,sky --weight w --precise",
        "--features price,sky --time-column t --half-life 3d",
        "--formula y~price*w+sky:price --time-column t --backtest 1w",
        "--features price --folds 2 -l cv",
    ] {
        let folder = Folder::new();
        let lambda = if options.contains("-l ") { "" } else { "-l 1" };
        let options = format!("-i days -t y --by store {lambda} {options}");
        (1..=12).for_each(|day| deliver(&folder, day, sales(day, 110, 1)));
        folder.ok(&format!("{options} --state state"));
        for (day, (stores, rows_each)) in (13..).zip(nights) {
            deliver(&folder, day, sales(day, stores, rows_each));
            let summary = folder.json(&format!("{options} --state state --threads 8"));
            assert_eq!((&summary["files_read"], &summary["files_reused"]), (&json!(1), &json!(day - 1)), "{options}");
            if day == 14 {
                assert_eq!(folder.names("state").len(), 2, "the lock and the total: {options}");
            }
        }
        assert_eq!(folder.json(&format!("{options} --state state -o again.json"))["files_read"], 0);
        folder.ok(&format!("{options} --threads 1 -o fresh.json"));
        assert!(folder.read("fresh.json") == folder.read(MODEL), "{options}");

        // A group's origin is one of its values, so a few targets are there. The rows would bring all of them.
        let state = Vec::from_iter(folder.names("state").iter().flat_map(|name| folder.read(&format!("state/{name}"))));
        let stored = HashSet::<&[u8]>::from_iter(state.windows(8));
        let last = sales(19, 120, 1)["y"].as_primitive::<Float64Type>().clone();
        let found = last.values().iter().filter(|y| stored.contains(&y.to_le_bytes()[..])).count();
        assert!(found < 30 || options.contains("--half-life"), "{found} targets: {options}");

        // A file that changes is read again, with the others that only the total had.
        deliver(&folder, 2, sales(22, 110, 1));
        folder.ok(&format!("{options} --state state"));
        folder.ok(&format!("{options} -o fresh.json"));
        assert!(folder.read("fresh.json") == folder.read(MODEL), "{options}");
    }
}
