//! `--like` keeps all that defines a model, and says what it took.

use serde_json::json;

use crate::support::*;

/// y falls with x, so a bound at 0 shows.
fn folder() -> Folder {
    let mut rng = fastrand::Rng::with_seed(1);
    let row = |row: usize| {
        let [x, z, noise] = [(); 3].map(|()| normal(&mut rng));
        let group = if row < 6 { "small" } else { ["a", "b"][row % 2] };
        format!("{x},{},{},{group},{}\n", 10.0 * z, 1 + row % 3, 5.0 - x + z + noise)
    };
    Folder::with(&("x,z,w,g,y\n".to_owned() + &String::from_iter((0..80).map(row))))
}

/// Fits `first.json` with these options.
fn first(folder: &Folder, options: &str) -> Fitted {
    let fit = folder.fit(&format!("-i t.csv {options}"));
    folder.write("first.json", folder.read(MODEL));
    fit
}

#[test]
fn the_objective_is_kept_by_fits_streams_and_scans() {
    let folder = folder();
    folder.ok("scan -i t.csv --features x,z -o plain.moments");
    for (options, said) in [
        ("--bounds x=0:", vec!["--bounds x=0:"]),
        ("--penalty-factor *=30 --penalty-factor z=0", vec!["--penalty-factor x=30", "--penalty-factor z=0"]),
        ("--no-intercept", vec!["--no-intercept"]),
        ("--no-standardize", vec!["--no-standardize"]),
        ("--weight w --frequency-weights", vec!["--weight w", "--frequency-weights"]),
        ("--by g --min-group-rows 5", vec!["--by g", "--min-group-rows 5"]),
        ("--missing drop --na-values ?", vec!["--missing drop", "--na-values ?"]),
    ] {
        let expected = first(&folder, &format!("--features x,z {options}"));
        let said = json!([vec!["the target", "the terms"], said].concat());
        let again = folder.fit("-i t.csv --like first.json");
        assert_eq!(
            (again.clone().substance(), &again.summary["like"]),
            (expected.clone().substance(), &said),
            "{options}"
        );

        folder.pipe("-i - --like first.json -o piped.json", &folder.read("t.csv")).ok();
        assert_close(&folder.predict("-i t.csv -m piped.json")[0], &folder.predict("-i t.csv")[0], 1e-9);

        folder.ok("scan -i t.csv --like first.json -o t.moments");
        let scanned = folder.fit("-i t.moments");
        assert_close(&scanned.answer(), &expected.answer(), 1e-9);
        assert_eq!(scanned.summary["like"], said, "{options}");
        assert_eq!(scanned.model["groups"]["min_rows"], expected.model["groups"]["min_rows"]);
    }
    let bounded = first(&folder, "--features x,z --bounds x=0: --no-intercept");
    assert_eq!(bounded.answer()[0], 0.0);
    assert_close(&folder.fit("-i plain.moments --like first.json").answer(), &bounded.answer(), 1e-9);
    let text = folder.ok("-i t.csv --like first.json");
    assert!(text.contains("the target, the terms, --bounds x=0:, --no-intercept\n"), "{text}");
}

#[test]
fn what_is_given_again_holds_for_its_own_columns() {
    let folder = folder();
    first(&folder, "--features x,z --bounds x=0: --bounds z=:0.05");
    let expected = folder.fit("-i t.csv --features x,z --bounds z=:0.05 -l 2").answer();
    let lifted = folder.fit("-i t.csv --like first.json --bounds x=: -l 2");
    assert_close(&lifted.answer(), &expected, 1e-12);
    assert_eq!(lifted.summary["like"], json!(["the target", "the terms", "--bounds z=:0.05"]));

    assert_eq!(folder.fit("-i t.csv --like first.json --exclude x -l 2").answer()[0], 0.05);
    let renamed = folder.fit("-i t.csv --like first.json --rename x=price -l 2");
    assert_eq!((renamed.answer()[0], &renamed.summary["like"][2]), (0.0, &json!("--bounds price=0:")));
    folder.fails("-i t.csv --like first.json --posterior", 2, &["--like has --bounds x=0:", "--posterior"]);
    assert_eq!(folder.fit("-i t.csv --like first.json --l1 0.01").answer()[..2], [0.0, 0.05]);
}

#[test]
fn scans_with_different_objectives_do_not_merge() {
    let folder = folder();
    folder.write("u.csv", "x,y\n1,2\n2,5\n");
    for (name, options) in [("t", "--bounds x=0:"), ("u", "")] {
        first(&folder, &format!("--features x {options}"));
        folder.ok(&format!("scan -i {name}.csv --like first.json -o {name}.moments"));
    }
    folder.fails("-i t.moments u.moments", 1, &["--like"]);
}

#[test]
fn what_is_not_kept_is_told() {
    let folder = folder();
    first(&folder, "--features x --weight w --l1 1");
    folder.write("u.csv", "x,y\n1,2\n2,5\n3,5\n");
    let hints = folder.fit("-i u.csv --like first.json").summary["hints"].to_string();
    assert!(hints.contains("weighted by 'w'") && hints.contains("consider --l1"), "{hints}");
}
