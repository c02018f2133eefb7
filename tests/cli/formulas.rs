//! `--formula` and `--like`. The values of each term are held to NumPy's and formulaic's in `python/tests`.

use crate::support::*;

/// Six numbers and a town. With `is_planted`, y has a curve in x0, a cross of x1 and x2, and a slope of x3 for each town.
fn rows(seed: u64, count: usize, is_planted: bool) -> arrow::array::RecordBatch {
    let mut rng = fastrand::Rng::with_seed(seed);
    let x = [(); 6].map(|()| Vec::from_iter((0..count).map(|_| normal(&mut rng))));
    let towns = Vec::from_iter((0..count).map(|_| rng.u8(..5)));
    let planted =
        |row: usize| (2.0 * x[0][row]).sin() + x[1][row] * x[2][row] + (f64::from(towns[row]) - 2.0) * x[3][row] / 2.0;
    let y = numbers((0..count).map(|row| if is_planted { planted(row) } else { 0.0 } + normal(&mut rng) / 2.0));
    let columns = x.iter().enumerate().map(|(j, values)| (format!("x{j}"), numbers(values.iter().copied())));
    batch(columns.chain([("town".into(), texts(towns.iter().map(|town| format!("t{town}")))), ("y".into(), y)]))
}

#[test]
fn auto_finds_what_is_planted_and_its_formula_gives_the_same_model() {
    let folder = Folder::new();
    folder.parquet("t.parquet", &rows(1, 20_000, true));
    folder.parquet("new.parquet", &rows(2, 5000, true));
    let fit = folder.fit("-i t.parquet --formula auto --threads 1");
    let formula = fit.model["formula"].as_str().unwrap();
    assert_eq!(fit.summary["formula"], formula);
    let has = |a: &str, b: &str| formula.split(" + ").any(|term| term.contains(a) && term.contains(b));
    assert!(has("s(x0", "") && has("x1", "x2") && has("x3", "town") && !has("x4", "") && !has("x5", ""), "{formula}");
    assert!(float(&folder.json("evaluate -i new.parquet")["targets"][0]["rmse"]) < 0.53);

    let bytes = folder.read(MODEL);
    folder.fit("-i t.parquet --formula auto --threads 3");
    assert_eq!(folder.read(MODEL), bytes);
    // Only the search knows which rows it set aside, so the others have another estimate of the error.
    for way in [format!("--formula '{formula}'"), format!("--like {MODEL}")] {
        folder.shell(&format!("ridge-stream -i t.parquet {way} -o same.json")).ok();
        let same: serde_json::Value = serde_json::from_slice(&folder.read("same.json")).unwrap();
        assert_eq!(same["columns"], fit.model["columns"], "{way}");
        assert_eq!(&same["targets"][0]["coefficients"], fit.get("coefficients"), "{way}");
    }
}

#[test]
fn auto_adds_nothing_to_noise() {
    let folder = Folder::new();
    for (seed, count) in [60, 300, 300, 2000, 2000, 2000, 30_000].into_iter().enumerate() {
        folder.parquet("t.parquet", &rows(seed as u64, count, false));
        assert_eq!(folder.fit("-i t.parquet --formula auto").model["formula"], "y ~ bounded(.)");
    }
}

#[test]
fn a_curve_is_flat_beyond_its_knots_and_takes_its_column_from_the_dot() {
    let folder = Folder::with(T);
    assert_eq!(folder.fit("-i t.csv --formula y~.+s(x)").get("selected_by"), "by-term");
    folder.fit("-i t.csv --formula y~.+s(x,[1,3,5]) -l 0");
    folder.write("new.csv", "x\n-1e9\n2\n1e9\n");
    assert_close(&folder.predict("-i new.csv")[0], &[3.0, 5.0, 11.0], 1e-12);
}

#[test]
fn a_gap_that_training_never_saw_gets_the_mean() {
    let folder = Folder::with("g,x,y\na,2000,1\na,2002,3\nb,2000,5\nb,2004,7\n");
    folder.fit("-i t.csv --formula y~g:x -l 1e-9");
    folder.write("new.csv", "g,x\na,\na,2001.5\n");
    let predictions = &folder.predict("-i new.csv")[0];
    assert_close(&predictions[..1], &predictions[1..], 1e-9);
}

#[test]
fn like_reuses_the_state_and_lets_shards_merge() {
    let folder = Folder::new();
    for day in 1..=3 {
        folder.write(&format!("all/{day}.csv"), csv_of(&rows(day, 1500, true)).replace(',', "|"));
    }
    let formula = "--formula y~s(x0)+town:s(x3)-1 --delimiter | --na-values 0.5";
    folder.fit(&format!("-i all/1.csv all/2.csv {formula} --state state"));
    let nightly = folder.fit(&format!("-i all --like {MODEL} --state state"));
    assert_eq!((&nightly.summary["files_read"], &nightly.model["has_intercept"]), (&1.into(), &false.into()));

    for day in 1..=3 {
        folder.ok(&format!("scan -i all/{day}.csv --like {MODEL} -o {day}.moments"));
    }
    assert_close(&folder.fit("-i 1.moments 2.moments 3.moments").answer(), &nightly.answer(), 1e-7);
    folder.ok(&format!("scan -i all/3.csv {formula} -o own.moments"));
    folder.fails("-i 1.moments own.moments", 1, &["different knots", "--like"]);
    folder.fails(&format!("-i own.moments --like {MODEL}"), 2, &["--like"]);
}

#[test]
fn a_stream_takes_only_pinned_knots() {
    let folder = Folder::new();
    for formula in ["auto", "y~s(x)"] {
        folder.pipe(&format!("-i - --formula {formula}"), T.as_bytes()).failed(2, &["only once", "--like"]);
    }
    folder.pipe("-i - --formula y~s(x,[1,5])", T.as_bytes()).ok();
    folder.pipe(&format!("-i - --like {MODEL}"), T.as_bytes()).ok();
}

#[test]
fn bad_formulas_and_values_are_refused() {
    let folder = Folder::with("x,z,y\n1,1,3\n2,1,5\n0,,7\n4,2,-1\n");
    folder.fit("-i t.csv");
    folder.fails("-i t.csv --formula y~x+zz", 2, &["the nearest is z", "\n    y~x+zz\n        ^^"]);
    for formula in ["y~log(x):z", "y~missing(log(x))", "y~s(log(x))", "y~C(z):log(x)"] {
        folder.fails(&format!("-i t.csv --formula {formula}"), 1, &["line 4", "log needs a positive value"]);
    }
    folder.fails("-i t.csv --formula log(y)~x", 1, &["line 5", "column 'y'", "positive"]);
    folder.fails("-i t.csv --formula y~I(1/x)", 1, &["line 4", "1 / 0"]);
    folder.fails("-i t.csv --formula y~x+y", 2, &["is the target"]);
    folder.fails("-i t.csv --formula y~x --target z", 2, &["--target"]);
    folder.fails("-i t.csv --formula y~x --degree 2", 2, &["poly"]);

    folder.parquet("t.parquet", &rows(1, 300_000, true));
    folder.fails("-i t.parquet --formula y~C(x0):s(x1) --memory 96M", 1, &["x0:s(x1)", "out of the formula"]);
}

#[test]
fn the_report_draws_curves_and_does_not_lead_with_a_level_of_one_row() {
    let lines = (0..400)
        .map(|k| format!("{},{},{}\n", k % 20, ["a", "b"][k % 7 % 2], (k % 20usize).pow(2) / 50 + k % 7 % 2 + k % 3));
    let folder = Folder::with(&format!("x,g,y\n3,lone,900\n{}", String::from_iter(lines)));
    folder.fit("-i t.csv --formula y~s(x)+g -l 0.1 --posterior");
    folder.ok("report -o r.html");
    let page = folder.text("r.html");
    assert!(page.contains("the effect of x"));
    let levels = &page[page.find("<h3>g</h3>").unwrap()..];
    assert!(levels.contains(">lone<") && levels.contains(">0.2%<"));
    // Only the table of all the coefficients has it too.
    assert_eq!(page.matches("g=lone").count(), 1);
    assert!(page.contains("<td>g=lone, against mean of g</td>") && page.contains("<td>&lt;1e-16</td>"));
}

/// Sales that follow the year, with a slope for each town. The first `gaps` rows lack the year.
fn sales(gaps: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(4);
    let row = |row: usize| {
        let (year, town, size) = (rng.i32(2000..=2010), rng.i32(0..3), rng.f64());
        let y =
            f64::from(100 + 10 * town + (year - 2005) * (town - 1)) + size * f64::from(year - 2000) + normal(&mut rng);
        format!("{},t{town},{size},{y}\n", if row < gaps { String::new() } else { year.to_string() })
    };
    "year,town,size,y\n".to_owned() + &String::from_iter((0..3000).map(row))
}

#[test]
fn a_number_far_from_zero_is_crossed_well_with_or_without_gaps() {
    let folder = Folder::new();
    folder.write("new.csv", "year,town,size,y\n,t0,0.5,102.5\n,t2,0,120\n2005,t1,1,115\n");
    for gaps in [0, 3] {
        folder.write("t.csv", sales(gaps));
        for lambda in ["", "-l 0"] {
            let fit = folder.fit(&format!("-i t.csv --formula y~year*town+year*size {lambda}"));
            assert!(float(&fit.summary["targets"][0]["rmse"]) < 1.05, "{gaps} {lambda}");
            assert!(float(&folder.json("evaluate -i new.csv")["targets"][0]["rmse"]) < 3.0, "{gaps} {lambda}");
        }
    }
    folder.fails("-i t.csv --formula y~month(year)", 1, &["'year'", "needs a date"]);
    folder.fails("-i t.csv --formula y~s(size) --bounds size=:0", 2, &["'size'", "--bounds"]);
}
