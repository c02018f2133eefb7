//! One objective gives one result, whatever the size and the order of the rows, and a part of the rows gets the fit that it
//! would get alone.

use std::fmt::Write;

use serde_json::Value;

use crate::support::*;

fn csv(header: &str, rows: impl IntoIterator<Item = String>) -> String {
    let mut text = format!("{header}\n");
    for row in rows {
        writeln!(text, "{row}").unwrap();
    }
    text
}

fn hints(fit: &Fitted) -> String {
    fit.summary["hints"].to_string()
}

/// The date of a day of 2021 to 2023.
fn date(day: usize) -> String {
    (chrono::NaiveDate::from_ymd_opt(2021, 1, 1).unwrap() + chrono::Days::new(day as u64)).to_string()
}

#[test]
fn a_number_that_the_levels_explain_gets_zero_and_a_hint() {
    let folder = Folder::with("day,post,y\na,0,1\na,0,2\nb,0,2\nb,0,3\nc,1,7\nc,1,8\n");
    for options in ["-l 0", "-l 0 --posterior", "-l 0 --no-standardize", "-l 1 --penalty-factor day,post=0"] {
        let fit = folder.fit(&format!("-i t.csv {options}"));
        let mean = 11.5 / 3.0;
        assert_close(&fit.answer(), &[1.5 - mean, 2.5 - mean, 7.5 - mean, 0.0, mean], 1e-12);
        assert!(hints(&fit).contains("explain all of post"), "{options}: {}", hints(&fit));
        assert!(!fit.summary["targets"][0]["important"].to_string().contains("post"));
    }
}

/// `born` is constant within units, and `start + tenure` is too. `double` is twice `x`.
#[test]
fn undetermined_numbers_get_the_same_coefficients_with_few_levels_and_with_many() {
    for units in [50, 1100] {
        let mut rng = fastrand::Rng::with_seed(1);
        let rows = (0..4 * units).map(|row| {
            let (unit, x, start) = (row / 4, rng.i32(0..20), [-3, -1, 1, 3][row % 4]);
            let tenure = (unit % 2) as i32 - start;
            let y = (unit % 7) as i32 + 4 * x + 3 * start;
            format!("u{unit},{},{x},{},{start},{tenure},{y}", 1950 + unit % 41, 2 * x)
        });
        let folder = Folder::with(&csv("unit,born,x,double,start,tenure,y", rows));
        let fit = folder.fit("-i t.csv -l 0 --no-standardize");
        assert_eq!(fit.summary["targets"][0]["elimination"].is_null(), units == 50);
        assert_close(&fit.answer()[units..units + 5], &[0.0, 0.8, 1.6, 1.5, -1.5], 1e-9);
        assert!(hints(&fit).contains("explain all of born,"), "{}", hints(&fit));
        assert!(hints(&fit).contains("determine the coefficients of x, double, start"), "{}", hints(&fit));
    }
}

#[test]
fn nested_columns_and_too_few_rows_are_named_and_a_sound_fit_is_not() {
    for units in [40, 1100] {
        let rows = (0..3 * units).map(|row| format!("u{},r{},m{},{}", row / 3, row / 3 % 4, row % 3, row * row % 11));
        let folder = Folder::with(&csv("unit,region,month,y", rows));
        assert!(hints(&folder.fit("-i t.csv -l 0")).contains("nested"));
        assert!(!hints(&folder.fit("-i t.csv -l 1")).contains("determine"));
        assert!(!hints(&folder.fit("-i t.csv -l 0 --exclude region")).contains("determine"));
        assert!(!hints(&folder.fit("-i t.csv -l 0 --exclude region --no-intercept")).contains("determine"));
    }
    let folder = Folder::with(&csv_of(&table(&noisy(1, 6, 9))));
    for solver in ["closed-form", "dual"] {
        let fit = folder.fit(&format!("-i t.csv -l 0 --solver {solver}"));
        assert!(hints(&fit).contains("6 rows do not determine the coefficients of 9 features"), "{}", hints(&fit));
    }
}

#[test]
fn by_term_finds_the_slopes_of_a_number_far_from_zero() {
    let mut rng = fastrand::Rng::with_seed(2);
    let rows = (0..33).map(|row| {
        let (shop, year) = (row / 11, 2014 + row % 11);
        let y = 10.0 + 0.5 * f64::from((shop - 1) * (year - 2019)) + 0.15 * normal(&mut rng);
        format!("s{shop},{year}-06-01,{year},{y}")
    });
    let folder = Folder::with(&csv("shop,date,yr,y", rows));
    let least = float(folder.fit("-i t.csv --formula y~shop*yr -l 0").get("rmse"));
    // The shops are alike in 2019, so two of the six coefficients are shrunk away.
    let centred = float(folder.fit("-i t.csv --formula y~shop*I(yr-2019)").get("rmse"));
    assert_close(&[centred], &[least], 0.04);
    for number in ["yr", "year(date)", "I(yr+1e4)", "I(yr+1e6)", "I(1e9+yr*1e3)", "log(yr)"] {
        let fit = folder.fit(&format!("-i t.csv --formula y~shop*{number}"));
        assert_eq!(fit.get("selected_by"), "by-term");
        assert_close(&[float(fit.get("rmse"))], &[centred], 0.02);
    }
}

#[test]
fn by_term_does_not_depend_on_the_order_of_the_rows() {
    let mut rng = fastrand::Rng::with_seed(3);
    let effects = Vec::from_iter((0..20).map(|_| normal(&mut rng)));
    let mut rows = Vec::from_iter((0..12_000).map(|row| {
        let (g, h, x, z) = (rng.usize(..8), rng.usize(8..20), 2000.0 + f64::from(row) / 600.0, 5.0 + normal(&mut rng));
        let y = 0.05 * effects[g] * (x - 2010.0) + 0.3 * z.sin() * effects[h] + normal(&mut rng);
        format!("g{g},h{h},{x},{z},{y}")
    }));
    let folder = Folder::with(&csv("g,h,x,z,y", rows.clone()));
    folder.write("new.csv", csv("g,h,x,z,y", rows.iter().step_by(40).cloned()));
    rng.shuffle(&mut rows);
    folder.write("shuffled.csv", csv("g,h,x,z,y", rows));
    for formula in ["y~g*x+h*z+g:h", "y~g*s(x,[2000,2005,2010,2020])+h*s(z,[2,4,5,6,8])+x:z"] {
        let [sorted, shuffled] = ["t.csv", "shuffled.csv"].map(|input| {
            folder.ok(&format!("-i {input} --formula {formula}"));
            folder.predict("-i new.csv").remove(0)
        });
        assert_within(&shuffled, &sorted, 1e-4);
    }
}

/// Rows with three classes, and a column of 1 and -1 for each.
fn classes(levels: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(4);
    let rows = (0..3 * levels + 200).map(|row| {
        let x = normal(&mut rng);
        let score = x + (row % levels % 3) as f64 + normal(&mut rng);
        let class = usize::from(score > 0.0) + usize::from(score > 2.5);
        let [a, b, c] = [0, 1, 2].map(|own| if own == class { 1 } else { -1 });
        format!("l{},{x},{},{},{a},{b},{c}", row % levels, row % 7, ["a", "b", "c"][class])
    });
    csv("level,x,fold,kind,a,b,c", rows)
}

fn of_targets(fit: &Fitted, key: &str) -> Vec<f64> {
    fit.summary["targets"].as_array().unwrap().iter().map(|target| float(&target[key])).collect()
}

#[test]
fn each_class_has_the_held_out_error_that_its_label_says() {
    for levels in [20, 1010] {
        let folder = Folder::with(&classes(levels));
        for (method, folds) in [("cv", "--fold-column fold --folds 3"), ("loo", "")] {
            let options = format!("-i t.csv --features level,x -l {method} {folds}");
            let shared = folder.fit(&format!("{options} -t kind"));
            let lambda = of_targets(&shared, "lambda")[0];
            let apart = folder.fit(&format!("{options} -t a,b,c --lambda-grid {lambda}"));
            assert_eq!(shared.summary["targets"][0]["estimated_by"], method);
            assert_close(&of_targets(&shared, "held_out_rmse"), &of_targets(&apart, "held_out_rmse"), 1e-9);
        }
    }
}

#[test]
fn classes_choose_their_lambda_together_with_few_levels_and_with_many() {
    let folder = Folder::with(&classes(30));
    for method in ["evidence", "gcv"] {
        // A factor of 0 for a constant column changes nothing but the solver.
        let options = format!("-i t.csv -t kind -l {method}");
        let by_spectrum = folder.fit(&format!("{options} --formula kind~level+x"));
        let by_elimination = folder.fit(&format!("{options} --formula kind~level+x+I(0*fold) --penalty-factor fold=0"));
        assert!(by_elimination.summary["condition"].is_null() && by_elimination.scores().len() < 50);
        assert_close(&of_targets(&by_elimination, "lambda"), &of_targets(&by_spectrum, "lambda"), 2e-3);
    }
}

#[test]
fn a_small_group_or_period_gets_the_degrees_of_freedom_that_it_can_reach() {
    let rows = noisy(5, 210, 25).into_iter().enumerate().map(|(row, values)| {
        let day = if row < 10 { 0 } else { 1 + row / 110 };
        format!("{},d{day},{}", date(day), Vec::from_iter(values.iter().map(f64::to_string)).join(","))
    });
    let names = String::from_iter((0..25).map(|j| format!("x{j},")));
    let folder = Folder::with(&csv(&format!("t,store,{names}y"), rows));
    for options in ["", "--bounds x0=-1000:"] {
        let options = format!("-i t.csv --features x* --df 20 {options}");
        let fit = folder.fit(&format!("{options} --time-column t --backtest 1d"));
        assert_eq!(fit.summary["backtest"].as_array().unwrap().len(), 2);

        let fit = folder.fit(&format!("{options} --by store"));
        let of_group = |group: usize| &fit.model["groups"]["fits"][group]["targets"][0];
        assert_eq!(float(&of_group(0)["lambda"]), 0.0);
        assert!(float(&of_group(0)["rmse"]) < 1e-6 && float(&of_group(1)["lambda"]) > 0.0);
    }
    folder.fails("-i t.csv --features x* --df 30", 1, &["rank 25"]);
}

/// Three years of days. One store closes after 60, and `promo` is 0 from then on. Each slope changes with time.
fn stores() -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(6);
    let mut rows = Vec::new();
    for day in 0..1095 {
        for store in ["open", "shut", "shut", "shut"].into_iter().take(if day < 60 { 4 } else { 1 }) {
            let (x, promo) = (normal(&mut rng), u8::from(day < 60 && rng.bool()));
            let y = x * (day as f64 / 10.0).sin() + f64::from(promo) + 0.1 * normal(&mut rng);
            rows.push(format!("{},{store},{x},{promo},{},{y}", date(day), 0.5 + rng.f64()));
        }
    }
    rows
}

const STORES: &str = "t,store,x,promo,w,y";

#[test]
fn a_store_that_closed_long_ago_gets_the_fit_of_its_own_rows() {
    let folder = Folder::with(&csv(STORES, stores()));
    folder.write("shut.csv", csv(STORES, stores().into_iter().filter(|row| row.contains("shut"))));
    for weight in ["", "--weight w"] {
        let options = format!("--features x,promo --time-column t --half-life 1d -l 0.1 {weight}");
        let alone = folder.fit(&format!("-i shut.csv {options}"));
        let grouped = folder.fit(&format!("-i t.csv --by store {options}"));
        let shut = &grouped.model["groups"]["fits"][1]["targets"][0];
        assert_close(&[floats(&shut["coefficients"]), vec![float(&shut["intercept"])]].concat(), &alone.answer(), 1e-9);
    }
}

#[test]
fn an_early_period_of_a_backtest_keeps_its_own_decay() {
    let folder = Folder::with(&csv(STORES, stores()));
    let options = "-i t.csv --features x,promo --time-column t --half-life 1d --backtest 4w -l 0.1";
    let errors = |fit: Fitted| {
        let first_three = &fit.summary["backtest"].as_array().unwrap()[..3];
        Vec::from_iter(first_three.iter().map(|period: &Value| float(&period["rmse"])))
    };
    let early = errors(folder.fit(&format!("{options} --until 2021-07-01")));
    assert_close(&errors(folder.fit(options)), &early, 1e-9);
}

#[test]
fn a_column_that_varied_only_long_ago_keeps_its_effect_until_no_weight_is_left() {
    let mut rng = fastrand::Rng::with_seed(8);
    let rows = Vec::from_iter((0..8 * 400).map(|row| {
        let (x, promo) = (normal(&mut rng), if row < 200 && rng.f64() < 0.8 { 1.4 } else { 0.1 });
        format!("{},{x},{promo},{}", date(row / 8), x + promo + 0.01 * normal(&mut rng))
    }));
    let folder = Folder::with(&csv("t,x,promo,y", rows.clone()));
    for (file, rows) in rows.chunks(100).enumerate() {
        folder.write(&format!("files/{file:02}.csv"), csv("t,x,promo,y", rows.iter().cloned()));
    }
    folder.write("few.csv", csv("t,x,promo,y", rows.iter().step_by(8).cloned()));
    for (input, solver) in
        [("t.csv", "closed-form"), ("files", "closed-form"), ("few.csv", "dual"), ("files", "gradient")]
    {
        let options = format!("-i {input} --time-column t -l 0.001 --solver {solver}");
        assert_close(&folder.fit(&format!("{options} --half-life 10d")).answer()[..2], &[1.0, 1.0], 0.03);
        let promo = if solver == "closed-form" { 1.0 } else { 0.0 };
        assert_within(&folder.fit(&format!("{options} --half-life 3d")).answer()[..2], &[1.0, promo], 0.03);
        let faded = folder.fit(&format!("{options} --half-life 6h")).answer();
        assert!((faded[0] - 1.0).abs() < 0.1 && faded[1].abs() < 2.0, "{options}: {faded:?}");
    }
}

#[test]
fn a_group_that_lies_in_one_fold_is_fitted_by_the_evidence() {
    let rows = noisy(7, 100, 1).into_iter().enumerate().map(|(row, values)| {
        let (store, year) = if row < 20 { ("new", 2024) } else { ("old", 2021 + row % 4) };
        format!("{store},{year},{},{}", values[0], values[1])
    });
    let folder = Folder::with(&csv("store,year,x,y", rows));
    let lambda_of_new = |options: &str| {
        let fit = folder.fit(&format!("-i t.csv --features x --by store {options}"));
        float(&fit.model["groups"]["fits"][0]["targets"][0]["lambda"])
    };
    assert_close(&[lambda_of_new("-l cv --fold-column year")], &[lambda_of_new("-l evidence")], 1e-6);
    assert!(lambda_of_new("-l cv --folds 40") > 0.0);
}

#[test]
fn a_column_that_is_dropped_from_cached_moments_takes_no_count_of_missing_texts_with_it() {
    let rows = (0..300).map(|row| format!("{},{},{},{}", row % 7, ["good", "bad", ""][row % 3], row % 11, row % 5));
    let folder = Folder::with(&csv("a,note,b,y", rows));
    folder.ok("-i t.csv --formula y~a+words(note)+b --state s -o first.json");
    let cached = folder.fit("-i t.csv --like first.json --exclude a --state s");
    assert_eq!(cached.summary["files_read"], 0);
    assert_eq!(cached.model, folder.fit("-i t.csv --like first.json --exclude a").model);
}
