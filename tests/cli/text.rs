//! One value is one level, and one word is one feature, whatever its Unicode form, its apostrophe or its type.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Float32Array};
use arrow::datatypes::{DataType, TimeUnit};
use serde_json::json;
use unicode_normalization::UnicodeNormalization;

use crate::support::*;

fn decomposed(text: &str) -> String {
    text.nfd().collect()
}

/// Rows in NFC, with accents in their columns' names too.
fn rows() -> String {
    let row = |row: usize| {
        let town = ["Málaga", "São Paulo", "서울", "não há"][row % 4];
        let note = ["phim tốt", "phim dở", "Ärger"][row % 3];
        let x = if row == 7 { "não há".to_owned() } else { (row % 5).to_string() };
        format!("{town},{note},{x},{}\n", row % 4 * 10 + row % 3 + row % 7)
    };
    "région,note,año,y\n".to_owned() + &String::from_iter((0..96).map(row))
}

#[test]
fn the_unicode_form_changes_neither_the_fit_nor_the_predictions() {
    let folder = Folder::new();
    let rows = rows();
    let other = decomposed(&rows);
    folder.write("nfc.csv", &rows);
    folder.write("nfd.csv", &other);
    folder.write("copy.csv", &rows);
    for options in [
        "--features région,año",
        "--formula y~région:año+words(note,pairs)",
        "--features ré*,año --hash région=1000",
        "--features año --by région",
        "--features año --rename région=town --by town",
        "--features año --fold-column région --folds 2 -l cv",
    ] {
        let fit = |files: &str, form: fn(&str) -> String| {
            let mut command = folder.command(&form(&format!("-i {files} {options}")));
            Run::from(command.args(["--na-values", &form("não há")]).output().unwrap()).ok();
            let rename = if options.contains("--rename") { "--rename région=town" } else { "" };
            ["nfc.csv", "nfd.csv"].map(|name| folder.predict(&format!("-i {name} {rename}")).remove(0))
        };
        let [expected, found] = fit("nfc.csv copy.csv", str::to_owned);
        assert_eq!(found, expected, "{options}");
        for form in [str::to_owned, decomposed] {
            for found in fit("nfc.csv nfd.csv", form) {
                assert_close(&found, &expected, 1e-9);
            }
        }
    }
}

#[test]
fn a_class_is_the_same_in_any_unicode_form() {
    let rows = "x,y\n1,né\n2,né\n8,où\n9,où\n";
    let folder = Folder::with(&format!("{rows}{}", decomposed(&rows[4..])));
    assert_eq!(folder.fit("-i t.csv -l 1").summary["classes"]["rows"], json!({"né": 4, "où": 4}));
    assert_eq!(folder.json("evaluate -i t.csv")["accuracy"], 1.0);
}

#[test]
fn columns_that_differ_only_in_form_stay_apart_in_one_file() {
    let folder = Folder::with("é,e\u{301},y\n1,0,2\n0,1,5\n0,0,0\n1,1,7\n");
    assert_within(&folder.fit("-i t.csv --formula y~e\u{301}+é -l 0").answer(), &[5.0, 2.0, 0.0], 1e-12);
}

#[test]
fn a_word_is_the_same_with_any_apostrophe_and_unseen_words_are_counted() {
    let folder = Folder::with("t,y\nDon't go,1\ndon’t go,1\n‘donʼt’ go,1\ngo,5\n");
    let fit = folder.fit("-i t.csv --formula y~words(t,pairs) -l 1e-9");
    assert_eq!(fit.model["features"], json!(["words(t)[don't]", "words(t)[don't go]", "words(t)[go]"]));
    folder.write("new.csv", "t\ndon´t go\nDON`T GO\ndon＇t go\ngo far far away\n");
    assert_close(&folder.predict("-i new.csv")[0], &[1.0, 1.0, 1.0, 5.0], 1e-6);
    assert_eq!(folder.json("predict -i new.csv -o p.csv")["columns"], json!([{"name": "t", "filled": 0, "unseen": 3}]));
    assert!(folder.ok("predict -i new.csv -o p.csv").contains("t: 3 words"));
}

#[test]
fn a_word_needs_three_rows_unless_the_formula_says_otherwise() {
    let folder = Folder::new();
    let card = "4111111111111111";
    folder.write("all/1.csv", format!("t,y\n{card} {card} {card} thrice,1\ntwice,2\n"));
    folder.write("all/2.csv", "t,y\ntwice thrice,3\nthrice,5\n");
    assert_eq!(folder.fit("-i all --formula y~words(t)").model["features"], json!(["words(t)[thrice]"]));
    assert!(!folder.text(MODEL).contains(card));
    let features = |options: &str| folder.fit(&format!("-i all {options}")).model["features"].as_array().unwrap().len();
    assert_eq!(features("--formula y~words(t,min_rows=2)"), 2);
    assert_eq!(features("--formula y~words(t,min_rows=1)"), 3);
    assert_eq!(features(&format!("--like {MODEL}")), 3);
    folder.fails("-i all/1.csv --formula y~words(t)", 1, &["'t'", "3 rows", "words(t, min_rows=1)"]);
}

/// y is a curve of x, and 1 more where the review has "good". The other words are noise.
fn reviews(rows: usize, words: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(2);
    let row = |_| {
        let (x, is_good) = (6.0 * rng.f64(), rng.bool());
        let noise = String::from_iter((0..10).map(|_| format!(" w{}", rng.usize(..words))));
        let y = x.sin() + f64::from(is_good) + 0.1 * normal(&mut rng);
        format!("{x},{}{noise},{y}\n", if is_good { "good" } else { "bad" })
    };
    "x,review,y\n".to_owned() + &String::from_iter((0..rows).map(row))
}

#[test]
fn a_curve_goes_with_a_vocabulary_of_any_size() {
    let folder = Folder::new();
    folder.write("new.csv", reviews(500, 20_000));
    for (rows, words, method) in [(13_000, 20_000, "holdout"), (2000, 300, "by-term")] {
        folder.write("t.csv", reviews(rows, words));
        let fit = folder.fit("-i t.csv --formula y~s(x)+words(review) --memory 256M --threads 8");
        assert_eq!(fit.get("selected_by"), method);
        assert!(float(&folder.json("evaluate -i new.csv")["targets"][0]["rmse"]) < 0.15);
    }
}

#[test]
fn a_value_is_one_level_in_files_of_different_types() {
    let singles: ArrayRef = Arc::new(Float32Array::from(vec![0.1, 0.7, 12_345.6, 1_000_000.1, 123_456_792.0, 1e20]));
    let dates: ArrayRef = Arc::new(Date32Array::from_iter_values(19_000..19_006));
    let stamps = DataType::Timestamp(TimeUnit::Microsecond, None);
    for (narrow, wider_type) in [(singles, DataType::Float64), (dates, stamps)] {
        let folder = Folder::new();
        let table = |values: ArrayRef| batch([("k", values), ("y", numbers((1..=6).map(f64::from)))]);
        let wide = cast(&narrow, wider_type);
        folder.parquet("all/narrow.parquet", &table(narrow));
        folder.parquet("all/wide.parquet", &table(wide));
        for options in ["--categorical k", "--hash k=1000", "--formula y~C(k)", "--by k --min-group-rows 1"] {
            let fit = folder.fit(&format!("-i all {options} -l 1e-9"));
            let found = fit.model["groups"]["fits"].as_array().or(fit.model["features"].as_array());
            assert_eq!(found.unwrap().len(), 6, "{options}");
            for name in ["narrow", "wide"] {
                let predictions = folder.predict(&format!("-i all/{name}.parquet"));
                assert_close(&predictions[0], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 1e-6);
            }
        }
    }
}

#[test]
fn doubles_that_a_float32_cannot_tell_apart_are_still_different_levels() {
    let values = [1_000_000.1, 1_000_000.125, 123_456_790.0, 123_456_792.0, 0.1, 0.100_000_001];
    let folder = Folder::new();
    folder.parquet("t.parquet", &batch([("k", numbers(values)), ("y", numbers((1..=6).map(f64::from)))]));
    folder.fit("-i t.parquet --categorical k -l 1e-9");
    assert_close(&folder.predict("-i t.parquet")[0], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 1e-6);
}

/// A folder with the files that `tests/stored/2/text/write.sh` made, and `today.csv`, which is `one.csv` in today's forms.
fn stored() -> Folder {
    let folder = Folder::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/2/text")).unwrap() {
        let entry = entry.unwrap();
        std::fs::copy(entry.path(), folder.path(entry.file_name().to_str().unwrap())).unwrap();
    }
    let today = String::from_iter(folder.text("one.csv").nfc()).replace('’', "'").replace(" 00:00:00", "");
    folder.write("today.csv", today);
    folder
}

fn stored_predictions(folder: &Folder, name: &str) -> Vec<f64> {
    folder.text(&format!("{name}.csv")).lines().skip(1).map(|line| line.parse().unwrap()).collect()
}

#[test]
fn version_2_predicts_as_it_did_with_text_in_any_form() {
    let folder = stored();
    for table in ["one", "both"] {
        for kind in ["levels", "hashed", "words", "groups"] {
            let name = format!("{table}-{kind}");
            let expected = stored_predictions(&folder, &name);
            assert_close(&folder.predict(&format!("-i {table}.csv -m {name}.json"))[0], &expected, 1e-12);
            let small_groups = if kind == "groups" { "--min-group-rows 2" } else { "" };
            folder.ok(&format!("-i {name}.moments -l 1 {small_groups}"));
            assert_close(&folder.predict(&format!("-i {table}.csv"))[0], &expected, 1e-9);
        }
    }
    for name in ["one-levels", "one-words", "one-groups"] {
        let found = folder.predict(&format!("-i today.csv -m {name}.json"));
        assert_close(&found[0], &stored_predictions(&folder, name), 1e-12);
    }
}

#[test]
fn moments_of_version_2_merge_with_new_ones_into_one_level_for_one_value() {
    let folder = stored();
    for (kind, options) in [("levels", ""), ("groups", "--min-group-rows 2")] {
        let like = format!("--like one-{kind}.json");
        folder.ok(&format!("scan -i today.csv {like} -o today.moments"));
        let whole = folder.fit(&format!("-i one.csv today.csv {like} -l 1"));
        let expected = folder.predict("-i both.csv");
        let merged = folder.fit(&format!("-i one-{kind}.moments today.moments -l 1 {options}"));
        assert_eq!(merged.model["features"], whole.model["features"]);
        assert_close(&folder.predict("-i both.csv")[0], &expected[0], 1e-9);
    }
    folder.ok("scan -i today.csv --like one-hashed.json -o today.moments");
    folder.ok("-i one-hashed.moments today.moments");
    folder.ok("scan -i both.csv --like one-hashed.json -o today.moments");
    folder.fails("-i one-hashed.moments today.moments", 1, &["other buckets"]);

    let words = folder.fit("-i both.csv --like both-words.json").model["columns"][0]["words"].clone();
    assert_eq!(words, json!(["bad", "can", "can't", "don't", "t", "tốt"]));
}

#[test]
fn the_gate_knows_levels_and_columns_in_their_other_forms() {
    let folder = stored();
    let one = folder.text("one.csv");
    let (header, rows) = one.split_once('\n').unwrap();
    folder.write("tonight.csv", format!("{header}\n{}", rows.repeat(100)));
    folder.write("check.csv", format!("{header}\n{}", rows.repeat(70)));
    // Six rows were too few for its levels to be watched.
    folder.write(MODEL, folder.text("one-levels.json").replace("own_levels\": true", "own_levels\": false"));
    let summary = folder.json(&format!("-i tonight.csv --like {MODEL} -l 1 --validate check.csv"));
    assert_eq!(summary["shifts"], json!([]));

    folder.write("check.csv", folder.text("check.csv").replace("town", "région"));
    folder.write("tonight.csv", folder.text("tonight.csv").replace("town", "région"));
    let nightly = "-i tonight.csv --exclude note,day -l 1 --validate check.csv -o new.json";
    folder.ok(nightly);
    let renamed = decomposed(&folder.text("tonight.csv")).replace("Oslo", "Bergen").replace("laga", "n");
    folder.write("tonight.csv", renamed);
    let run = folder.run(&format!("{nightly} --json"));
    assert!(run.code != Some(0) && run.out.contains("has new levels"), "{}", run.out);
}
