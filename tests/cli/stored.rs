//! Files that earlier releases stored still open, and mean what they meant.
//!
//! `tests/stored/1/write.sh` made the files of version 1 with that release's binary, which also gave the expected values.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1");
/// The two ways of setting lambda that `write.sh` uses.
const FIXED: &str = "-l 2";
const CV: &str = "-l cv --lambda-grid 0.01,0.1,0.3,1,3,10,100";

/// A line of `scans.txt`: the options of one stored `.moments` file and one stored state entry.
struct StoredScan {
    name: &'static str,
    flags: String,
}

impl StoredScan {
    fn all() -> Vec<Self> {
        let parse = |line: &'static str| {
            let (name, flags) = line.split_once(' ').unwrap();
            Self { name, flags: format!("-t y {flags}") }
        };
        include_str!("../stored/1/scans.txt").lines().map(parse).collect()
    }

    fn has_folds(&self) -> bool {
        self.flags.contains("--folds")
    }

    /// Cross-validation if it has folds, and otherwise the fixed lambda.
    fn method(&self) -> &'static str {
        if self.has_folds() { CV } else { FIXED }
    }
}

/// A fresh folder with a copy of the stored files.
fn stored_folder() -> Folder {
    let folder = Folder::new();
    for part in ["tables", "models", "moments", "state"] {
        for entry in fs::read_dir(Path::new(STORED).join(part)).unwrap() {
            let entry = entry.unwrap();
            fs::copy(entry.path(), folder.path(&format!("{part}/{}", entry.file_name().display()))).unwrap();
        }
    }
    folder
}

/// The cells of one column of a CSV text that has no quotes, without the header.
fn column(text: &str, index: usize) -> Vec<&str> {
    text.lines().skip(1).map(|line| line.split(',').nth(index).unwrap()).collect()
}

fn numeric_column(text: &str, index: usize) -> Vec<f64> {
    column(text, index).iter().map(|cell| cell.parse().unwrap()).collect()
}

/// A fit with these arguments has the features and the coefficients of the stored table `expected`.
#[track_caller]
fn assert_fits(folder: &Folder, arguments: &str, expected: &str) {
    println!("{arguments}");
    folder.ok(arguments);
    let found = folder.ok("export --format csv -o -");
    let expected = folder.text(expected);
    assert_eq!(column(&found, 1), column(&expected, 1));
    assert_close(&numeric_column(&found, 2), &numeric_column(&expected, 2), 1e-10);
}

/// The files at the top of the folder come from 200 copies of [`T`].
#[test]
fn what_earlier_releases_stored_still_opens() {
    let folder = Folder::with(T);
    let predictions = folder.predict(&format!("-m {STORED}/model.json -i t.csv --interval 0.9"));
    assert_close(&predictions[0], &[5.0, 6.0, 7.0, 8.0, 9.0], 1e-12);
    for name in ["plain", "precise"] {
        assert_close(&folder.fit(&format!("-i {STORED}/{name}.moments -l 1000")).answer(), &[1.0, 4.0], 1e-12);
    }
    folder.write("t.csv", format!("x,y\n{}", T[4..].repeat(200)));
    let entry = fs::read(format!("{STORED}/state.entry")).unwrap();
    assert_eq!(fit_with_entry(&folder, "-i t.csv", &entry).summary["notes"], json!([]));
}

#[test]
fn models_of_version_1_predict_as_they_did() {
    let folder = stored_folder();
    for name in ["levels", "codes", "powers", "posterior", "targets", "time", "svmlight"] {
        println!("{name}");
        let expected = folder.text(&format!("models/{name}.csv"));
        let header = expected.lines().next().unwrap();
        let input = if name == "svmlight" { "new.svm" } else { "new.csv" };
        let interval = if header.contains("_lower") { "--interval 0.9" } else { "" };
        let found = folder.ok(&format!("predict -m models/{name}.json -i tables/{input} -o - {interval}"));
        assert_eq!(found.lines().next(), Some(header));
        for index in 0..header.split(',').count() {
            assert_close(&numeric_column(&found, index), &numeric_column(&expected, index), 1e-10);
        }
    }
}

#[test]
fn moments_of_version_1_fit_as_they_did() {
    let folder = stored_folder();
    for scan in StoredScan::all() {
        let stem = format!("moments/{}", scan.name);
        assert_fits(&folder, &format!("-i {stem}.moments {FIXED}"), &format!("{stem}.fixed.csv"));
        if scan.has_folds() {
            assert_fits(&folder, &format!("-i {stem}.moments {CV}"), &format!("{stem}.cv.csv"));
        }
    }
}

#[test]
fn moments_of_version_1_merge_with_new_ones() {
    let folder = stored_folder();
    for scan in StoredScan::all() {
        let old = format!("moments/{}.moments", scan.name);
        let whole = format!("moments/{}.whole.csv", scan.name);
        folder.ok(&format!("scan -i tables/second.csv -o new.moments {}", scan.flags));
        assert_fits(&folder, &format!("-i {old} new.moments {}", scan.method()), &whole);
        assert_fits(&folder, &format!("-i new.moments {old} {}", scan.method()), &whole);
    }
}

/// Fits with a state folder whose only entry is `entry`.
fn fit_with_entry(folder: &Folder, arguments: &str, entry: &[u8]) -> Fitted {
    let arguments = format!("{arguments} --state s");
    // An entry is named for its file's path, so the given one takes the place of a fresh one.
    folder.ok(&arguments);
    let fresh = folder.names("s").into_iter().find(|name| name.ends_with(".entry")).unwrap();
    folder.write(&format!("s/{fresh}"), entry);
    folder.fit(&arguments)
}

fn tells_of_damage(summary: &Value) -> bool {
    summary["notes"].to_string().contains("damaged")
}

#[test]
fn state_entries_of_version_1_are_not_taken_for_damaged() {
    for scan in StoredScan::all() {
        let folder = stored_folder();
        // An entry is kept only if it is smaller than its file.
        let table = folder.text("tables/first.csv");
        let (header, rows) = table.split_once('\n').unwrap();
        folder.write("long.csv", format!("{header}\n{}", rows.repeat(10)));
        let arguments = format!("-i long.csv {} {}", scan.flags, scan.method());
        let entry = folder.read(&format!("state/{}.entry", scan.name));

        let fit = fit_with_entry(&folder, &arguments, &entry);
        assert!(!tells_of_damage(&fit.summary), "{}: {}", scan.name, fit.summary["notes"]);
        assert_close(&fit.answer(), &folder.fit(&arguments).answer(), 1e-10);

        // The run does look at the entry: one that is cut short is noticed.
        let cut = fit_with_entry(&folder, &arguments, &entry[..entry.len() - 1]);
        assert!(tells_of_damage(&cut.summary), "{}", scan.name);
    }
}
