//! `--backtest` and `--lambda forward`, against a fit and an evaluation of each period on its own.

use crate::support::*;

const DAYS: u32 = 6;

/// Shuffled days with weights, gaps and levels, of which some first appear late.
fn folder_with(levels: u32) -> Folder {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = "t,x,z,g,w,y\n".to_owned();
    for _ in 0..2000 + 4 * levels {
        let day = rng.u32(1..=DAYS);
        let (x, z, level) = (normal(&mut rng) + f64::from(day) / 3.0, normal(&mut rng), rng.u32(..levels + day));
        let y = x * f64::from(day) - z + f64::from(level % 3) + normal(&mut rng);
        let x = if rng.u8(..10) == 0 { String::new() } else { x.to_string() };
        text += &format!("2025-03-0{day},{x},{z},g{level},{},{y}\n", 0.5 + rng.f64());
    }
    Folder::with(&text)
}

/// The rows, the RMSE and the baseline of each day but the first, under a fit to the days before it.
fn refits(folder: &Folder, options: &str) -> Vec<[f64; 3]> {
    let of_day = |day: u32| {
        let score = |more: &str| {
            folder.ok(&format!("-i t.csv {options} --until 2025-03-0{day} -o refit.json {more}"));
            folder.json(&format!("evaluate -m refit.json -i t.csv --since 2025-03-0{day} --until 2025-03-0{}", day + 1))
        };
        let (fit, mean) = (score(""), score("--exclude x,z,g"));
        [&fit["rows"], &fit["targets"][0]["rmse"], &mean["targets"][0]["rmse"]].map(float)
    };
    (2..=DAYS).map(of_day).collect()
}

#[test]
fn each_figure_is_that_of_a_refit() {
    for (levels, more) in [
        (5, "-l 30"),
        (5, "--half-life 2d"),
        (5, "-l cv --lambda-grid 0.1,3,30,300 --fold-column w"),
        (5, "-l 30 --half-life 1d --precise"),
        (1500, "-l 3 --half-life 3d"),
    ] {
        let folder = folder_with(levels);
        let options = format!("--time-column t --weight w {more}");
        let nightly = format!("-i t.csv {options} --backtest 1d --state state");
        let summary = folder.json(&nightly);
        let periods = summary["backtest"].as_array().unwrap();
        assert_eq!((&periods[0]["start"], &periods[0]["target"]), (&"2025-03-02".into(), &"y".into()));
        let found = Vec::from_iter(
            periods.iter().flat_map(|own| ["rows", "rmse", "baseline_rmse"].map(|key| float(&own[key]))),
        );
        for (found, expected) in found.iter().zip(refits(&folder, &options).concat()) {
            assert_close(&[*found], &[expected], 1e-7);
        }
        assert_eq!(periods.len(), DAYS as usize - 1);
        let again = folder.json(&nightly);
        assert_eq!((&again["files_read"], &again["backtest"]), (&0.into(), &summary["backtest"]));
    }
}

#[test]
fn forward_chooses_by_the_error_over_all_periods() {
    for levels in [5, 1500] {
        let folder = folder_with(levels);
        let options = "--time-column t --half-life 2d";
        let fit = folder.fit(&format!("-i t.csv {options} --backtest 1d -l forward --lambda-grid 1,100"));
        let pooled = |lambda: u32| {
            let days = refits(&folder, &format!("{options} -l {lambda}"));
            days.iter().map(|[rows, rmse, _]| rows * rmse * rmse).sum::<f64>()
                / days.iter().map(|day| day[0]).sum::<f64>()
        };
        assert_close(&fit.scores(), &[pooled(1), pooled(100)], 1e-7);
        assert_eq!(fit.get("selected_by"), "forward");
        folder.ok("report -o r.html");
        assert!(folder.text("r.html").contains("<h3>Backtest</h3>"));
    }
}

/// Stores of many sizes, of which some open late and one closes early. Some have no gaps, or one level, until late.
fn stores() -> Folder {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut text = "t,store,x,g,w,kind,y\n".to_owned();
    for _ in 0..1500 {
        let store = rng.u32(..12).min(rng.u32(..12));
        let day = if store == 1 { rng.u32(1..=3) } else { rng.u32(1 + store / 2..=DAYS) };
        let (x, level) = (normal(&mut rng) + f64::from(store) / 3.0, rng.u32(..day));
        let y = x * f64::from(store % 4) + x.abs() + f64::from(level % 3) + normal(&mut rng);
        let kind = ["low", "middle", "high"][usize::from(y > 1.0) + usize::from(y > 4.0)];
        let x = if day > 1 + store % 3 && rng.u8(..10) == 0 { String::new() } else { x.to_string() };
        text += &format!("2025-03-0{day},s{store},{x},g{level},{},{kind},{y}\n", 0.5 + rng.f64());
    }
    Folder::with(&text)
}

fn figures(summary: &serde_json::Value, key: &str) -> Vec<f64> {
    summary["backtest"].as_array().unwrap().iter().map(|period| float(&period[key])).collect()
}

/// Fits the days before `day`, and returns the arguments that score that day.
fn refit_before(folder: &Folder, day: u32, options: &str) -> String {
    folder.ok(&format!("-i t.csv --time-column t {options} --until 2025-03-0{day} -o refit.json"));
    let text = folder.text("t.csv");
    let lines = text.lines().filter(|line| line.starts_with('t') || line.starts_with(&format!("2025-03-0{day}")));
    folder.write("day.csv", Vec::from_iter(lines).join("\n"));
    "-m refit.json -i day.csv".into()
}

#[test]
fn with_groups_each_figure_is_that_of_a_refit() {
    let folder = stores();
    for (formula, more) in [
        ("x+g", "-l 3"),
        ("x+g", "--weight w --half-life 2d --min-group-rows 25"),
        ("x*g+s(x,[-1,0,1,4])", "-l 2 --min-group-rows 3"),
        ("x+g", "-l cv --lambda-grid 0.1,3,30 --precise --fold-column w"),
        ("x+g", "-l holdout --lambda-grid 0.1,3,30 --solver closed-form --fold-column w"),
    ] {
        let refits = |formula: &str| {
            let of_day = |day| {
                let scored = refit_before(&folder, day, &format!("--by store --formula y~{formula} {more}"));
                float(&folder.json(&format!("evaluate {scored}"))["targets"][0]["rmse"])
            };
            Vec::from_iter((2..=DAYS).map(of_day))
        };
        let options = format!("-i t.csv --time-column t --backtest 1d --by store --formula y~{formula} {more}");
        let summary = folder.json(&format!("{options} --threads 1 -o first.json"));
        assert_close(&figures(&summary, "rmse"), &refits(formula), 1e-7);
        assert_close(&figures(&summary, "baseline_rmse"), &refits("1"), 1e-7);
        for threads in [8, 64] {
            folder.ok(&format!("{options} --state state --threads {threads}"));
            assert!(folder.read(MODEL) == folder.read("first.json"));
        }
    }
}

#[test]
fn under_forward_each_group_has_the_lambda_and_the_errors_of_a_separate_fit() {
    let folder = stores();
    let text = folder.text("t.csv");
    let write = |name: &str, stores: &[&str]| {
        let lines =
            text.lines().filter(|line| line.starts_with('t') || stores.iter().any(|&store| line.contains(store)));
        folder.write(name, Vec::from_iter(lines).join("\n"));
    };
    let options = "--formula y~x+g --time-column t --half-life 2d --backtest 1d";
    write("two.csv", &[",s0,", ",s1,"]);
    folder.ok(&format!("scan -i two.csv --by store {options} -o two.moments"));
    let together = folder.fit("-i two.moments -l forward");
    let mut squares = [0.0; DAYS as usize - 1];
    for (number, store) in [",s0,", ",s1,"].into_iter().enumerate() {
        write("one.csv", &[store]);
        let alone = folder.fit(&format!("-i one.csv {options} -l forward"));
        let lambda = &together.model["groups"]["fits"][number]["targets"][0]["lambda"];
        assert_close(&[float(lambda)], &[float(alone.get("lambda"))], 1e-9);
        let days = figures(&alone.summary, "rows").into_iter().zip(figures(&alone.summary, "rmse"));
        squares.iter_mut().zip(days).for_each(|(sum, (rows, rmse))| *sum += rows * rmse * rmse);
    }
    let expected = squares.iter().zip(figures(&together.summary, "rows")).map(|(sum, rows)| (sum / rows).sqrt());
    assert_close(&figures(&together.summary, "rmse"), &Vec::from_iter(expected), 1e-8);
    // The last stores have only one period, and so nothing to choose by.
    folder.ok(&format!("-i t.csv --by store {options} -l forward"));
}

#[test]
fn each_class_is_scored_as_a_target_of_one_and_minus_one() {
    let folder = stores();
    let classes = ["high", "low", "middle"];
    let text = folder.text("t.csv");
    let signs = |line: &str| classes.map(|class| if line.contains(class) { "1" } else { "-1" }).join(",");
    let rows = text.lines().skip(1).map(|line| format!("{line},{}\n", signs(line)));
    folder.write("signs.csv", format!("t,store,x,g,w,kind,y,high,low,middle\n{}", String::from_iter(rows)));
    for more in ["", "--by store"] {
        let options = format!("--features x,g --weight w --time-column t --backtest 1d {more}");
        let found = folder.json(&format!("-i t.csv -t kind {options} -l 3"));
        let expected = folder.json(&format!("-i signs.csv -t high,low,middle {options} -l 3"));
        assert_eq!(found["backtest"][1]["target"], "low");
        for key in ["rows", "rmse", "baseline_rmse"] {
            assert_close(&figures(&found, key), &figures(&expected, key), 1e-9);
        }
        for rule in ["auto", "forward"] {
            assert!(folder.ok(&format!("-i t.csv -t kind {options} -l {rule}")).contains("low: RMSE"));
        }
    }
}

#[test]
fn a_backtest_that_cannot_be_made_is_refused() {
    let folder = folder_with(5);
    folder.fails("-i t.csv --backtest 1d", 2, &["--time-column"]);
    folder.fails("-i t.csv --time-column t -l forward", 2, &["--backtest"]);
    folder.fails("-i t.csv --time-column t --backtest 1d -l loo", 2, &["--lambda forward"]);
    folder.fails("-i t.csv --time-column t --backtest 1y", 1, &["one period"]);
    folder.write(
        "t.csv",
        String::from_iter((0..3000).map(|k| if k == 0 { "t,x,y\n".into() } else { format!("{k},1,{k}\n") })),
    );
    folder.fails("-i t.csv --time-column t --backtest 1s", 1, &["2000 periods"]);
}
