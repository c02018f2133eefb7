//! Files that earlier releases stored still open, and mean what they meant.
//!
//! `tests/stored/write.sh` made the files of each version with that release's binary, which also gave the expected values.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored");
const VERSIONS: [u32; 2] = [1, 2];
/// The two ways of setting lambda that `write.sh` uses.
const FIXED: &str = "-l 2";
const CV: &str = "-l cv --lambda-grid 0.01,0.1,0.3,1,3,10,100";

/// A line of `scans.txt`: the options of one stored `.moments` file and one stored state entry.
struct StoredScan {
    version: u32,
    name: String,
    flags: String,
}

impl StoredScan {
    fn all() -> Vec<Self> {
        let mut scans = Vec::new();
        for version in VERSIONS {
            for line in fs::read_to_string(format!("{STORED}/{version}/scans.txt")).unwrap().lines() {
                let (name, flags) = line.split_once(' ').unwrap();
                scans.push(Self { version, name: name.into(), flags: flags.into() });
            }
        }
        scans
    }

    fn has_folds(&self) -> bool {
        self.flags.contains("--folds")
    }

    /// Cross-validation if it has folds, and otherwise the fixed lambda.
    fn method(&self) -> &'static str {
        if self.has_folds() { CV } else { FIXED }
    }
}

/// A fresh folder with a copy of the files of one version.
fn stored_folder(version: u32) -> Folder {
    let folder = Folder::new();
    for part in ["tables", "models", "moments", "state"] {
        for entry in fs::read_dir(format!("{STORED}/{version}/{part}")).unwrap() {
            let entry = entry.unwrap();
            fs::copy(entry.path(), folder.path(&format!("{part}/{}", entry.file_name().display()))).unwrap();
        }
    }
    folder
}

/// Two CSV texts that have no quotes have the same words, and the same numbers but for rounding.
#[track_caller]
fn assert_same_table(found: &str, expected: &str) {
    let cells = |text: &str| Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split(',').map(String::from))));
    let (found, expected) = (cells(found), cells(expected));
    assert_eq!((&found[0], found.len()), (&expected[0], expected.len()));
    for index in 0..expected[1].len() {
        let column = |rows: &[Vec<String>]| Vec::from_iter(rows[1..].iter().map(|row| row[index].clone()));
        let numbers =
            |rows: &[Vec<String>]| column(rows).iter().map(|cell| cell.parse().ok()).collect::<Option<Vec<f64>>>();
        match (numbers(&found), numbers(&expected)) {
            (Some(found), Some(expected)) if expected.iter().any(|&value| value != 0.0) => {
                assert_close(&found, &expected, 1e-10);
            }
            _ => assert_eq!(column(&found), column(&expected)),
        }
    }
}

/// A fit with these arguments has the features and the coefficients of the stored table `expected`.
#[track_caller]
fn assert_fits(folder: &Folder, arguments: &str, expected: &str) {
    println!("{arguments}");
    folder.ok(arguments);
    assert_same_table(&folder.ok("export --format csv -o -"), &folder.text(expected));
}

/// The files at the top of the folder come from 200 copies of [`T`].
#[test]
fn what_earlier_releases_stored_still_opens() {
    let folder = Folder::with(T);
    let predictions = folder.predict(&format!("-m {STORED}/1/model.json -i t.csv --interval 0.9"));
    assert_close(&predictions[0], &[5.0, 6.0, 7.0, 8.0, 9.0], 1e-12);
    for name in ["plain", "precise"] {
        assert_close(&folder.fit(&format!("-i {STORED}/1/{name}.moments -l 1000")).answer(), &[1.0, 4.0], 1e-12);
    }
    folder.write("t.csv", format!("x,y\n{}", T[4..].repeat(200)));
    let entry = fs::read(format!("{STORED}/1/state.entry")).unwrap();
    assert_eq!(fit_with_entry(&folder, "-i t.csv", &entry).summary["notes"], json!([]));
}

#[test]
fn stored_models_predict_as_they_did() {
    for version in VERSIONS {
        let folder = stored_folder(version);
        for name in folder.names("models").iter().filter_map(|name| name.strip_suffix(".json")) {
            println!("{name} of version {version}");
            let expected = folder.text(&format!("models/{name}.csv"));
            let input = if name == "svmlight" { "new.svm" } else { "new.csv" };
            let interval = if expected.contains("_lower") { "--interval 0.9" } else { "" };
            let explain = if expected.contains("baseline") { "--explain" } else { "" };
            let model = format!("-m models/{name}.json -i tables/{input}");
            assert_same_table(&folder.ok(&format!("predict {model} -o - {interval} {explain}")), &expected);
            folder.ok(&format!("report {model} -o report.html"));
        }
    }
}

#[test]
fn stored_moments_fit_as_they_did() {
    for scan in StoredScan::all() {
        let folder = stored_folder(scan.version);
        let stem = format!("moments/{}", scan.name);
        assert_fits(&folder, &format!("-i {stem}.moments {FIXED}"), &format!("{stem}.fixed.csv"));
        if scan.has_folds() {
            assert_fits(&folder, &format!("-i {stem}.moments {CV}"), &format!("{stem}.cv.csv"));
        }
    }
}

#[test]
fn stored_moments_merge_with_new_ones() {
    for scan in StoredScan::all() {
        let folder = stored_folder(scan.version);
        let old = format!("moments/{}.moments", scan.name);
        let whole = format!("moments/{}.whole.csv", scan.name);
        folder.ok(&format!("scan -i tables/second.csv -o new.moments {}", scan.flags));
        // New rows get other random folds than they did, so the lambda that the old folds chose is given.
        let method = match scan.name.as_str() {
            _ if !scan.has_folds() || scan.flags.contains("--fold-column") => scan.method(),
            "decay" => "-l cv --lambda-grid 3",
            _ => "-l cv --lambda-grid 10",
        };
        assert_fits(&folder, &format!("-i {old} new.moments {method}"), &whole);
        assert_fits(&folder, &format!("-i new.moments {old} {method}"), &whole);
    }
}

#[test]
fn a_file_that_is_in_a_stored_scan_and_in_a_new_one_is_noticed() {
    for scan in StoredScan::all() {
        println!("{} of version {}", scan.name, scan.version);
        let folder = stored_folder(scan.version);
        let old = format!("moments/{}.moments", scan.name);
        folder.ok(&format!("scan -i tables/first.csv -o new.moments {}", scan.flags));
        folder.fails(&format!("-i {old} new.moments"), 1, &["same source twice"]);
        folder.fails(&format!("-i new.moments {old}"), 1, &["same source twice"]);
    }
}

/// If this fails, a change to the code has changed a stored format.
#[test]
fn files_of_the_current_version_are_written_again_byte_for_byte() {
    let paths = Vec::from_iter(glob::glob(&format!("{STORED}/3/*/*")).unwrap().map(Result::unwrap));
    assert!(paths.len() > 10);
    for path in paths {
        let stored = fs::read(&path).unwrap();
        let mut written = Vec::new();
        if path.extension().unwrap() == "json" {
            ridge_stream::Model::from_json(&stored).unwrap().write(&mut written).unwrap();
        } else {
            written = ridge_stream::Scan::from_bytes(&stored).unwrap().to_bytes().unwrap();
        }
        assert!(written == stored, "{}", path.display());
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
fn stored_state_entries_are_not_taken_for_damaged() {
    for scan in StoredScan::all() {
        let folder = stored_folder(scan.version);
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
