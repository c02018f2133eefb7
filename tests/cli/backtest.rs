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
    for (levels, more) in
        [(5, "-l 30"), (5, "--half-life 2d"), (5, "-l 30 --half-life 1d --precise"), (1500, "-l 3 --half-life 3d")]
    {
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

#[test]
fn a_backtest_that_cannot_be_made_is_refused() {
    let folder = folder_with(5);
    folder.fails("-i t.csv --backtest 1d", 2, &["--time-column"]);
    folder.fails("-i t.csv --time-column t -l forward", 2, &["--backtest"]);
    folder.fails("-i t.csv --time-column t --backtest 1d -l cv", 2, &["--lambda forward"]);
    folder.fails("-i t.csv --time-column t --backtest 1y", 1, &["one period"]);
    folder.write(
        "t.csv",
        String::from_iter((0..3000).map(|k| if k == 0 { "t,x,y\n".into() } else { format!("{k},1,{k}\n") })),
    );
    folder.fails("-i t.csv --time-column t --backtest 1s", 1, &["2000 periods"]);
}
